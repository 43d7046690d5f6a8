//! The director of a tryst run: it finds quiescence, climbs the ladder, solves Metro II's
//! constraints, and puts the output in order.

mod deadlock;
mod director;
mod metro;
mod outcome;
mod output;
mod placement;

pub use director::Director;
pub use outcome::{Blocked, Counts, Deadlock, End, Figures, Need, Outcome};
pub use output::{Observer, Record, TracedEvent};
pub use placement::Placement;
