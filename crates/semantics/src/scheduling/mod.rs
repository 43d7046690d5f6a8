//! The scheduling of processors, buses and memories.
//!
//! As in Metro II, a scheduler is part of the constraint solving: it sees every job that waits, and its
//! resource meets the one that it picks. This module knows only jobs, cores and time. `metro/jobs/`
//! connects it to proposals and meetings.

mod job;
mod scheduler;
mod slots;
mod spans;

pub use self::job::{Account, Body, Ending, Job};
pub use self::scheduler::{JobId, Next, Scheduler, TieBreak};
