//! Resources, containers and stores: inside an actor, or as an actor that others share.

mod amounts;
pub mod message;
mod meters;
mod stock;

use anyhow::Result;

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

    fn check_capacity(self, capacity: f64) -> Result<(), &'static str> {
        match self {
            _ if capacity.is_nan() || capacity < 0.0 => Err("it must be 0 or more"),
            Self::Resource | Self::Store if capacity.floor() != capacity => Err("it must be a whole number"),
            _ => Ok(()),
        }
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
        self.check().map_err(|(param, problem)| ParamError::new(param, problem))?;
        Ok(self)
    }

    /// The error is the name of the parameter that is wrong, and what is wrong with it.
    pub fn check(&self) -> Result<(), (&'static str, &'static str)> {
        self.sort.check_capacity(self.capacity).map_err(|problem| ("capacity", problem))?;
        if !self.initial.is_finite() || !(0.0..=self.capacity).contains(&self.initial) {
            return Err(("initial", "it must be from 0 to the capacity"));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Acquire,
    Put,
    Get,
    /// Acquires for a job that goes on after each preemption, and whose waits count as one.
    Occupy,
    /// Shows a store's next item. Nobody else gets any until the task looks further, takes it or leaves.
    Look,
    /// Gives the item that was last shown.
    Take,
    Count,
    Queued,
    Capacity,
    SetCapacity,
}

impl Verb {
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

    pub fn wants_slots(self) -> bool {
        matches!(self, Self::Acquire | Self::Occupy)
    }

    /// Whether the task holds something once it is granted, until it releases that.
    pub fn is_held(self) -> bool {
        self.wants_slots() || self == Self::Look
    }
}

/// What a task wants of a resource.
#[derive(Clone, Debug)]
pub struct Ask {
    pub verb: Verb,
    /// An item, an amount, a number of slots or a capacity.
    pub value: Value,
    pub priority: f64,
    /// The ticket of the earlier ask whose place and wait it takes over: one that was preempted, or was shown an item.
    pub resumes: Option<u64>,
}
