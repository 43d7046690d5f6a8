//! What a resource and its scheduler tell each other.

use serde::{Deserialize, Serialize};

use crate::rounding::Exact;
use crate::spans::Span;
use crate::stats::Open;
use crate::time::Ticks;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Discipline {
    FirstCome,
    /// With a quantum, time slices; without, whole jobs, from whoever was served longest ago.
    RoundRobin,
    Priority,
    EarliestDeadline,
    Slots,
}

/// What a resource tells its scheduler. A job takes `latency + time / speed + size / bandwidth`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rules {
    pub discipline: Discipline,
    pub cores: u32,
    pub is_preemptive: bool,
    pub quantum: Option<Exact>,
    pub switch_cost: Exact,
    /// The length of each slot of the frame.
    pub slots: Vec<Exact>,
    /// Only a processor has one, and only a processor needs each job's `time`.
    pub speed: Option<f64>,
    pub latency: f64,
    pub bandwidth: Option<f64>,
    pub energy_per_unit: f64,
}

impl Rules {
    pub fn is_processor(&self) -> bool {
        self.speed.is_some()
    }
}

/// What a scheduler tells its resource, which keeps the statistics and writes the timeline.
#[derive(Debug, Serialize, Deserialize)]
pub enum Fact {
    BusyCores(u32),
    Ended {
        response: Ticks,
        /// `None` if it had no deadline.
        is_missed: Option<bool>,
        energy: f64,
        work: Exact,
    },
    /// As the run ends. `missed` is `None` if none of the jobs has a deadline.
    Unfinished {
        responses: Open,
        missed: Option<u64>,
    },
    Span(Span),
    /// A job that it cannot run, which fails the run.
    Refused(String),
}
