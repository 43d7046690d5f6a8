//! The counts that monitoring shows of a run.

use serde::{Deserialize, Serialize};

/// How far one attempt at a run has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub time: f64,
    pub active: u64,
    pub blocked: u64,
    pub delayed: u64,
    pub rungs: u64,
    pub time_deadlocks: u64,
    pub transfers: u64,
    pub remote_transfers: u64,
    pub proposals: u64,
    pub iterations: u64,
    pub events: u64,
    pub solve_seconds: f64,
}
