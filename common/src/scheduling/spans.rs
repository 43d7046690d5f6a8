//! What a scheduler gives to the timeline.

use serde::{Deserialize, Serialize};

use super::{Fact, Job, Owner};
use crate::mapping::Name;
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

impl Span {
    pub(super) fn of_job(job: &Job, activity: Activity, core: Option<u32>, from: Ticks, to: Ticks) -> Self {
        let is_tasks = job.ending.is_some() && activity != Activity::Stalled;
        Self { from, to, activity, core, job: Some((job.owner, job.event.clone())), is_tasks }
    }

    /// Makes this the last span of a core, or a part of it. One that it follows is added to the facts.
    pub(super) fn extend(self, last: &mut Option<Self>, facts: &mut Vec<Fact>) {
        match last {
            _ if self.from == self.to => {}
            Some(last) if (last.activity, &last.job) == (self.activity, &self.job) => last.to = self.to,
            _ => facts.extend(last.replace(self).map(Fact::Span)),
        }
    }
}
