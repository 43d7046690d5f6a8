//! The two ways to carry a run's messages. The director and the nodes are the same in both.

mod local;
pub mod workers;

pub use local::{Pause, Progress, Simulation};
