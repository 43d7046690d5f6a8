//! The director of a tryst run: it places the actors, finds quiescence, commands each rung or window,
//! and puts the output in order.

mod deadlock;
mod director;
mod observer;
mod outcome;
mod output;
mod placement;
pub mod plain;
mod spill;
mod statistics;
pub mod summary;
mod totals;
pub mod waits;
mod windows;

pub use deadlock::Blocked;
pub use director::Director;
pub use observer::{Observer, Record, TracedEvent};
pub use outcome::{Counts, Deadlock, Outcome, Window};
pub use placement::{Placement, Profile, advise, set_up};
pub use statistics::{ActorFigures, Figures, Histogram};
pub use tryst_common::results::End;
pub use tryst_common::waits::Need;
pub use tryst_semantics::metro::{Event, Iteration, Meeting, Solver};
