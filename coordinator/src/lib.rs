//! The director of a tryst run: it finds quiescence, climbs the ladder, solves Metro II's
//! constraints, and puts the output in order.

mod crossing;
mod deadlock;
mod director;
mod enclosures;
mod ladder;
mod metro;
mod outcome;
mod output;
mod placement;
mod topology;

pub use director::Director;
pub use metro::{Event, Iteration, Meeting, Solver};
pub use outcome::{Blocked, Counts, Deadlock, End, Figures, Need, Outcome};
pub use output::{Observer, Record, TracedEvent};
pub use placement::Placement;
