//! The ladder: what happens next when no process can run. The coordinator climbs it for a whole run, or
//! each node for its own islands.
//!
//! A caller gives the [`Ladder`] what each node reports, calls [`Ladder::climb`] for the next rung, and hands
//! each node its decisions. The other files each do the work of one rung: `contenders.rs` the round,
//! `topology.rs` the change, and `csp_composites.rs` the firing.

mod contenders;
mod csp_composites;
mod state;
mod steered_round;
mod topology;

pub use self::state::{Halt, Ladder};
pub use self::steered_round::RoundStep;
