//! The counts that monitoring shows of a run.

use serde::{Deserialize, Serialize};

/// How far one attempt at a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The model time.
    pub time: f64,
    /// Processes that have not finished.
    pub active: u64,
    /// Active processes that wait to communicate, or for an event.
    pub blocked: u64,
    /// Active processes that wait for time, with a timeout, or for a deadlock.
    pub delayed: u64,
    /// Rungs taken, by the coordinator and by nodes.
    pub rungs: u64,
    /// Those rungs that settled or advanced time.
    pub time_deadlocks: u64,
    /// Values received.
    pub transfers: u64,
    /// Values received from another node.
    pub remote_transfers: u64,
    /// Metro II proposals made.
    pub proposals: u64,
    /// Metro II iterations.
    pub iterations: u64,
    /// Metro II events notified.
    pub events: u64,
    /// The wall time spent in the solvers and schedulers.
    pub solve_seconds: f64,
}
