//! How a resource, a container or a store is set up.

use serde::{Deserialize, Serialize};

/// What a supply holds, and so which operations it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sort {
    /// Slots, which tasks acquire and release.
    Resource,
    /// A continuous amount, to which tasks put and from which they get.
    Container,
    /// Items, which tasks put and get.
    Store,
}

impl Sort {
    /// Every sort.
    pub const ALL: [Self; 3] = [Self::Resource, Self::Container, Self::Store];

    /// Its name in a model or a script.
    pub fn name(self) -> &'static str {
        match self {
            Self::Resource => "resource",
            Self::Container => "container",
            Self::Store => "store",
        }
    }

    /// The names of the parameters that it takes.
    pub fn params(self) -> &'static [&'static str] {
        match self {
            Self::Resource => &["capacity", "preemptive", "capacities", "repeat_every", "phase", "column"],
            Self::Container => &["capacity", "initial"],
            Self::Store => &["capacity"],
        }
    }

    pub(crate) fn check_capacity(self, capacity: f64) -> Result<(), &'static str> {
        if capacity.is_nan() || capacity < 0.0 {
            Err("it must be 0 or more")
        } else if self != Self::Container && capacity.floor() != capacity {
            Err("it must be a whole number")
        } else {
            Ok(())
        }
    }
}

/// The settings of a resource, a container or a store.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Spec {
    /// Which of the three it is.
    pub sort: Sort,
    /// Its slots, or the most that it can hold. It may be infinite.
    pub capacity: f64,
    /// What a container holds at the start.
    pub initial: f64,
    /// Whether a task can take a resource's slots from one of lower priority.
    pub is_preemptive: bool,
}

impl Spec {
    /// The error is the name of the parameter that is wrong, and what is wrong with it.
    pub(crate) fn check(&self) -> Result<(), (&'static str, &'static str)> {
        self.sort.check_capacity(self.capacity).map_err(|problem| ("capacity", problem))?;
        if !self.initial.is_finite() || !(0.0..=self.capacity).contains(&self.initial) {
            return Err(("initial", "it must be from 0 to the capacity"));
        }
        Ok(())
    }
}
