//! Resources, containers and stores: inside an actor, or as an actor that others share.

pub mod message;
mod meters;
pub mod server;
mod stock;

use anyhow::{Result, ensure};
use tryst_common::time::Ticks;
use tryst_common::value::Value;

pub use self::meters::Meters;
pub use self::stock::{Stock, Ticket};
use crate::{ParamError, Params};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Resource,
    Container,
    Store,
}

impl Sort {
    pub const ALL: [Self; 3] = [Self::Resource, Self::Container, Self::Store];

    pub fn name(self) -> &'static str {
        ["resource", "container", "store"][self as usize]
    }

    pub fn params(self) -> &'static [&'static str] {
        [&["capacity", "preemptive"][..], &["capacity", "initial"], &["capacity"]][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub sort: Sort,
    pub capacity: f64,
    pub initial: f64,
    pub is_preemptive: bool,
}

impl Spec {
    pub fn read(sort: Sort, params: &Params) -> Result<Self> {
        let params = params.own();
        let capacity =
            params.get("capacity")?.unwrap_or(if sort == Sort::Resource { 1.0 } else { f64::INFINITY });
        let (initial, is_preemptive) = (params.get("initial")?, params.get("preemptive")?);
        Self {
            sort,
            capacity,
            initial: initial.unwrap_or(0.0),
            is_preemptive: is_preemptive.unwrap_or(false),
        }
        .checked()
    }

    pub fn checked(self) -> Result<Self> {
        let Self { sort, capacity, initial, .. } = self;
        ensure!(capacity > 0.0, ParamError::new("capacity", "it must be above 0"));
        ensure!(
            sort == Sort::Container || capacity.floor() == capacity,
            ParamError::new("capacity", "it must be a whole number")
        );
        ensure!(
            initial.is_finite() && (0.0..=capacity).contains(&initial),
            ParamError::new("initial", "it must be from 0 to the capacity")
        );
        Ok(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Acquire,
    Put,
    Get,
    /// Gives the number and the value of a store's first item whose number is above the one given.
    Look,
    /// Gives the item with this number, or nil if it has gone.
    Take,
    Count,
    Queued,
}

impl Verb {
    pub const ALL: [Self; 7] =
        [Self::Acquire, Self::Put, Self::Get, Self::Look, Self::Take, Self::Count, Self::Queued];

    pub fn name(self) -> &'static str {
        ["acquire", "put", "get", "get", "get", "count", "queued"][self as usize]
    }
}

/// What a task wants of a resource.
#[derive(Clone, Debug)]
pub struct Ask {
    pub verb: Verb,
    pub value: Value,
    pub priority: f64,
    /// When it first wanted that, which gives its place among those of its priority.
    pub since: Ticks,
}
