//! The coordinator's side of a tryst run. It places the actors on nodes, commands each rung or window,
//! puts the output in order, and works out the outcome.
//!
//! Start with [`Director`], which is a state machine: messages go in and come out. It opens no socket, and
//! reads no clock and no file; `tryst-runtime` has the loops that carry its messages, and lends it a clock
//! and a place to spill output.
//!
//! | stage | items |
//! |---|---|
//! | before a run | [`Placement`], [`set_up`], [`advise`] |
//! | during it | [`Director`], [`Observer`] |
//! | after it | [`Outcome`], which [`summary`] writes as JSON, and [`plain`] and [`waits`] as text |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod checks;
mod deadlock;
mod director;
pub mod figures;
mod iterations;
mod node_tree;
mod observer;
mod outcome;
mod output;
mod placement;
pub mod plain;
mod properties;
mod spill;
mod statistics;
pub mod summary;
mod totals;
mod verdict;
pub mod waits;
mod windows;

pub use deadlock::Blocked;
pub use director::{Director, Reached};
pub use observer::{Observer, Record, TracedEvent};
pub use outcome::{Counts, Deadlock, Ending, Outcome, Window, conclude, profile_of, slices_of};
pub use placement::{MOST_ACTORS_OF_A_NODE, Placement, Profile, advise, set_up};
pub use properties::PropertyVerdict;
pub use spill::{SpillFile, SpillStore};
pub use statistics::{ActorFigures, Figures, Histogram};
pub use tryst_common::results::End;
pub use tryst_common::waits::Need;
pub use tryst_semantics::Clock;
pub use tryst_semantics::metro::{Event, Iteration, Meeting, Solver};
pub use verdict::{TaskSummary, Verdict};
