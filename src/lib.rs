#![doc = include_str!("../docs/rust.md")]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "report")]
mod cli;
#[cfg(feature = "cluster")]
mod job;
mod kinds;
mod loader;
#[cfg(feature = "report")]
mod search;
#[cfg(feature = "report")]
mod sweep;

pub use anyhow::{Error, Result, anyhow, bail, ensure};
#[cfg(feature = "report")]
pub use cli::{main, main_in_host, main_with};
pub use kinds::Kinds;
pub use loader::Loader;
pub use tryst_common::mapping::Name;
pub use tryst_common::schedule::Schedule;
pub use tryst_common::value::{Key, Table};
pub use tryst_common::wire::Census;
pub use tryst_coordinator::{
    ActorFigures, Blocked, Counts, Deadlock, End, Event, Figures, Histogram, Iteration, Meeting, Need,
    Observer, Outcome, PropertyVerdict, Record, Solver, TaskSummary, TracedEvent, Verdict, Window,
};
pub use tryst_formats::Mistake;
pub use tryst_node::Interrupt;
pub use tryst_node::api::*;
pub use tryst_runtime::{Model, Pause, Progress, Simulation};
