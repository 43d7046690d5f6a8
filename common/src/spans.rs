//! What a scheduler gives to the timeline.

use serde::{Deserialize, Serialize};

use crate::mapping::Name;
use crate::model::ActorId;
use crate::time::Ticks;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    Idle,
    Switching,
    Running,
    /// The job keeps its core while it waits for a bus or a memory.
    Stalled,
    /// It has not had a core yet.
    Ready,
    Preempted,
    /// It could have had a core, but a lock or a solver kept it from starting.
    Blocked,
}

impl Activity {
    pub fn name(self) -> &'static str {
        ["idle", "switching", "running", "stalled", "ready", "preempted", "blocked"][self as usize]
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Span {
    pub from: Ticks,
    pub to: Ticks,
    pub activity: Activity,
    /// `None` for a job that has none.
    pub core: Option<u32>,
    /// `None` for an idle core.
    pub job: Option<(Owner, Name)>,
    /// It is what the job's task is doing too. One that does not wait for its job has spans of its own.
    pub is_tasks: bool,
}

/// The task whose job it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub actor: ActorId,
    /// The actor's body is 0, and the tasks that it spawns count from 1.
    pub task: u64,
}
