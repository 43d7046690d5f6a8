//! What a task can ask of a resource, a container or a store.

use serde::{Deserialize, Serialize};
use tryst_common::value::Value;

/// The operation that a task asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verb {
    /// Takes slots of a resource.
    Acquire,
    /// Adds an amount to a container, or an item to a store.
    Put,
    /// Takes an amount from a container, or the next item from a store.
    Get,
    /// Acquires for a job that goes on after each preemption, and whose waits count as one.
    Occupy,
    /// Shows a store's next item. Nobody else gets any until the task looks further, takes it or withdraws.
    Look,
    /// Gives the item that was last shown.
    Take,
    /// Tells the slots in use, the level, or the number of items.
    Count,
    /// Tells how many asks wait.
    Queued,
    /// Tells the capacity.
    Capacity,
    /// Changes the capacity.
    SetCapacity,
}

impl Verb {
    /// Every verb, in the order of their numbers.
    pub const ALL: [Self; 10] = [
        Self::Acquire,
        Self::Put,
        Self::Get,
        Self::Occupy,
        Self::Look,
        Self::Take,
        Self::Count,
        Self::Queued,
        Self::Capacity,
        Self::SetCapacity,
    ];

    /// The name of the call in which a user meets it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Acquire | Self::Occupy => "acquire",
            Self::Put => "put",
            Self::Get | Self::Look | Self::Take => "get",
            Self::Count => "count",
            Self::Queued => "queued",
            Self::Capacity => "capacity",
            Self::SetCapacity => "set_capacity",
        }
    }

    /// Whether it takes slots of a resource.
    pub fn wants_slots(self) -> bool {
        matches!(self, Self::Acquire | Self::Occupy)
    }

    /// Whether the task holds something once it is granted, until it releases that.
    pub fn is_held(self) -> bool {
        self.wants_slots() || self == Self::Look
    }
}

/// What a task wants of a resource, a container or a store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ask {
    /// The operation.
    pub verb: Verb,
    /// An item, an amount, a number of slots or a capacity.
    pub value: Value,
    /// The highest is served first.
    pub priority: f64,
    /// The ticket of an earlier ask that was preempted or was shown an item. This one takes over its place
    /// in the queue, and the time that it has waited.
    pub resumes: Option<u64>,
}
