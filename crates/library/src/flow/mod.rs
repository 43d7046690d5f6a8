//! Kinds through which values flow: they make, hold, route and take them.

mod durations;
pub mod endpoints;
pub mod multiway;
pub mod player;
pub mod queueing;
mod rates;
pub mod routing;
mod stage;

/// The `count` or the `capacity` of an actor that has no limit.
const FOREVER: u64 = u64::MAX;
