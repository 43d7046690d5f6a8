//! Kinds for an architecture: processors, buses and memories that serve the events mapped to them, and tasks to
//! load them.

pub mod servers;
pub mod tasks;
