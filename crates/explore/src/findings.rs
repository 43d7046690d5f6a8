//! What a search has found.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tryst_common::habits::{Habit, Habits};
use tryst_common::schedule::Schedule;
use tryst_coordinator::{Blocked, Outcome};

/// The sorts of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// An actor fails, as by an `assert`.
    Failure,
    /// Tasks wait for each other in a circle.
    Circle,
    /// Tasks are left waiting that another run frees.
    LeftWaiting,
    /// The property at this position is broken.
    Property(usize),
    /// The requirement at this position is not met.
    Requirement(usize),
    /// There is a fair loop in which the `then` of the property at this position is awaited throughout.
    NeverServed(usize),
    /// There is a fair loop in which nobody calls `progress`.
    NoProgress,
    /// Something waits for a later time, but the run can only go round at the present one.
    TimeStandsStill,
}

/// A run that has a fault.
pub struct Counterexample {
    /// The fault.
    pub fault: Fault,
    /// The schedule under which a run shows it.
    pub schedule: Schedule,
    /// The outcome of that run, but for its digest.
    pub outcome: Outcome,
    /// For tasks left waiting: the outcome of a run that frees them.
    pub other: Option<Outcome>,
    /// For a loop: after how many rungs it begins. The schedule goes round it once.
    pub loop_begins: Option<u64>,
}

/// The result of a search.
#[derive(Default)]
pub struct Findings {
    /// How many different states it has visited.
    pub states: u64,
    /// How many passages between them it has tried.
    pub passages: u64,
    /// Whether it has visited every state that the model's seed and the tried durations lead to.
    pub has_all_states: bool,
    /// How many runs it has followed to an end, the sampled ones included.
    pub runs: u64,
    /// How many runs picked at random.
    pub sampled: u64,
    /// How many of those had seeds of their own.
    pub seeds: u64,
    /// The most different steps that a sampled run has had, and the forks of the usual run.
    pub widest: [u64; 2],
    /// How many runs were stopped for their length.
    pub cut_short: u64,
    /// Whether some runs go on for ever, through states that have all been visited.
    pub has_endless_runs: bool,
    /// Whether some runs reach the model's `stop_time` or `iterations`.
    pub reaches_limit: bool,
    /// A bit for each property whose `then` has been awaited in some state or passage.
    pub awaited: u64,
    /// A bit for each that was still awaited as some run ended.
    pub awaited_at_end: u64,
    /// If some range has too many durations to try all: how many were tried beside the ends.
    pub inner_durations: Option<u64>,
    /// What actors were seen to do.
    pub habits: Habits,
    /// The first fault that was found. The search ends there.
    pub counterexample: Option<Counterexample>,
    /// The waits that some run leaves, other than in a circle. The key is the actor, task, line and operation.
    pub left_waiting: IndexMap<Place, Blocked>,
    /// The least and the greatest value of each figure, each with a schedule that gives it.
    pub ranges: BTreeMap<String, [(f64, Schedule); 2]>,
    /// Whether those take in every run with the model's seed and the tried durations.
    pub has_all_figures: bool,
}

/// An actor, the number of one of its tasks, and the line and the operation at which that waits.
pub type Place = (String, u64, Option<String>, String);

impl Findings {
    /// Whether it has shown that the model has no fault.
    pub fn is_proof(&self) -> bool {
        self.counterexample.is_none()
            && self.has_all_states
            && self.inner_durations.is_none()
            && !self.habits.has(Habit::DrawsRandomly)
    }
}
