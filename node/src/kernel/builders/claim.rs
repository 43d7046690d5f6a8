//! A claim on a resource, a container or a store, as a task makes it.

use serde::{Deserialize, Serialize};
use tryst_common::value::Value;

use crate::kernel::ids::Serial;

/// A resource, a container or a store, and the terms on which a task waits for it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Claim {
    /// A position among the actor's supplies.
    pub(crate) supply: u32,
    pub(crate) priority: f64,
    pub(crate) amount: Option<f64>,
    pub(crate) timeout: Option<f64>,
    pub(crate) deadline: Option<f64>,
    /// The ticket of the earlier ask that it goes on from.
    pub(crate) resumes: Option<Serial>,
}

impl Claim {
    pub(crate) fn on(supply: u32) -> Self {
        Self { supply, priority: 0.0, amount: None, timeout: None, deadline: None, resumes: None }
    }

    /// The highest is served first. An item that is put with it also leaves a store first.
    pub fn priority(self, priority: f64) -> Self {
        Self { priority, ..self }
    }

    /// How much to get from a container.
    pub fn amount(self, amount: f64) -> Self {
        Self { amount: Some(amount), ..self }
    }

    /// How many slots of a resource to take at once. They are released together.
    pub fn slots(self, slots: u32) -> Self {
        self.amount(slots.into())
    }

    /// Whether it has a timeout or a deadline.
    pub fn has_time_limit(self) -> bool {
        self.timeout.or(self.deadline).is_some()
    }

    /// The amount or the number of slots, or nil.
    pub(crate) fn wanted(self) -> Value {
        self.amount.map_or(Value::Nil, Value::Float)
    }

    /// The task gives up after this much time. In a choice, only that choice's own timeout counts.
    pub fn timeout(self, duration: impl Into<Option<f64>>) -> Self {
        Self { timeout: duration.into(), ..self }
    }

    /// The task gives up at this model time. In a choice, only that choice's own deadline counts.
    pub fn deadline(self, time: impl Into<Option<f64>>) -> Self {
        Self { deadline: time.into(), ..self }
    }
}

/// A claim on the actor's supply at this position, which may go on from an earlier ask.
pub fn claim_on(supply: u32, resumes: Option<Serial>) -> Claim {
    Claim { resumes, ..Claim::on(supply) }
}
