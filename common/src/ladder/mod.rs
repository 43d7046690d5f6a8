//! The ladder: what happens next when no process can run. The coordinator climbs it for a whole
//! run, or each node for its own islands.

mod crossing;
mod enclosures;
mod rungs;
mod state;
pub mod steering;
mod topology;

pub use self::rungs::{Leave, Moment, Pending, Rung, Stage, earliest};
pub use self::state::{Halt, Ladder, Standing};
pub use steering::Schedule;
