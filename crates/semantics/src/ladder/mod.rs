//! The ladder: what happens next when no process can run. The coordinator climbs it for a whole
//! run, or each node for its own islands.

mod crossing;
mod csp_composites;
mod state;
pub mod steering;
mod topology;

pub use self::state::{Halt, Ladder, NodeState};
