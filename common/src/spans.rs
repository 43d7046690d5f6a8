//! What a scheduler gives to the timeline.

use serde::{Deserialize, Serialize};

use crate::mapping::Name;
use crate::model::ActorId;
use crate::time::Ticks;

/// What a core or a job does during a span.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    /// The core has no job.
    Idle,
    /// The core is changing from one task to another.
    Switching,
    /// The job is working on a core.
    Running,
    /// The job keeps its core while it waits for a bus or a memory.
    Stalled,
    /// The job waits for its first core.
    Ready,
    /// The job has lost its core, and waits for one again.
    Preempted,
    /// The job could have had a core, but a lock or a solver kept it from starting.
    Blocked,
}

impl Activity {
    /// The word that a timeline shows.
    pub fn name(self) -> &'static str {
        ["idle", "switching", "running", "stalled", "ready", "preempted", "blocked"][self as usize]
    }
}

/// A stretch of time in which a core or a job does one thing.
#[derive(Debug, Serialize, Deserialize)]
pub struct Span {
    /// When it begins.
    pub from: Ticks,
    /// When it ends.
    pub to: Ticks,
    /// What is done in it.
    pub activity: Activity,
    /// The core, or `None` for a job that has no core.
    pub core: Option<u32>,
    /// The job's task and the event that began the job, or `None` for an idle core.
    pub job: Option<(Owner, Name)>,
    /// The span also shows what the job's task is doing. This is false if the task does not wait for its job,
    /// and so has spans of its own.
    pub shows_task: bool,
}

/// The task that a job belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// The task's actor.
    pub actor: ActorId,
    /// The actor's body is 0, and the tasks that it spawns count from 1.
    pub task: u64,
}
