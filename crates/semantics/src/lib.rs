//! The rules of a tryst run, which `docs/semantics.md` states in words.
//!
//! Nodes and the coordinator both apply these rules, which is why a result does not depend on where
//! actors run. Everything here is a function of what it is given: it reads no clock and no file, and
//! sends no message.
//!
//! Start with [`ladder::Ladder::climb`], which decides what happens next when no process can run. It draws on
//! [`metro`] for Metro II events and the scheduling of resources, and on `steering` when a run follows a
//! schedule. Nodes use [`choice`] for the choices that they decide alone, and [`termination`] to find out
//! together when no process can run.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod choice;
pub mod guide;
pub mod ladder;
pub mod metro;
pub mod monitor;
mod scheduling;
mod steering;
pub mod termination;

/// Reads a monotonic clock: it gives the time since some fixed start. A caller that wants to know how
/// long solving takes hands one to [`ladder::Ladder::set_clock`]. No result depends on it.
pub type Clock = fn() -> std::time::Duration;
