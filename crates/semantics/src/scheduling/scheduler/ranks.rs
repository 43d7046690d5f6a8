//! What makes a job more urgent than it is by itself: its preemption threshold, and the locks that it holds.

use std::ops::Bound::Unbounded;

use serde::{Deserialize, Serialize};
use tryst_common::mapping::priority_rank;
use tryst_common::scheduling::Discipline;
use tryst_common::time::Ticks;

use super::{Body, JobId, JobState, Scheduler};

/// Stands for no raise. As everywhere in a scheduler, a lower rank is more urgent.
const LAST: i128 = i128::MAX;

/// The ranks that a job can have. The most urgent of those that apply counts.
#[derive(Serialize, Deserialize)]
pub(super) struct Ranks {
    own: i128,
    threshold: i128,
    /// The job has had a core, and has not yielded or waited since.
    pub is_at_threshold: bool,
    of_locks: i128,
}

impl Ranks {
    pub fn new(own: i128, threshold: Option<i128>) -> Self {
        Self { own, threshold: threshold.unwrap_or(LAST), is_at_threshold: false, of_locks: LAST }
    }

    pub fn present(&self) -> i128 {
        self.own.min(self.of_locks).min(if self.is_at_threshold { self.threshold } else { LAST })
    }
}

impl Scheduler {
    /// The rank of a job that is raised to a priority. Where priorities do not decide, nothing preempts it.
    pub fn rank_of_ceiling(&self, priority: f64) -> i128 {
        if self.rules.discipline == Discipline::Priority { -priority_rank(priority) } else { i128::MIN }
    }

    /// A job's rank without any raise, or `None` once it has ended.
    pub fn own_rank(&self, id: JobId) -> Option<i128> {
        self.entries.get(&id).map(|entry| entry.ranks.own)
    }

    /// Sets the rank that a job has from its locks.
    pub fn raise(&mut self, id: JobId, rank: Option<i128>) {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.ranks.of_locks = rank.unwrap_or(LAST);
            self.update_rank(id);
        }
    }

    /// Moves a job to the place in the queue that its ranks now give it.
    pub(super) fn update_rank(&mut self, id: JobId) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let old = entry.key;
        entry.key.rank = entry.ranks.present();
        if entry.state == JobState::Queued {
            self.queues[entry.job.slot].remove(&old);
            self.queues[entry.job.slot].insert(entry.key);
        }
    }

    /// Adds time to the account of each ready job that a less urgent one has kept from a core.
    pub(super) fn count_blocking(&mut self, elapsed: Ticks) {
        let running = || {
            let jobs = self.cores.iter().enumerate().filter_map(|(number, core)| Some((number, core.job?)));
            jobs.map(|(number, id)| (number, self.entries[&id].ranks.own))
        };
        let Some(least_urgent) = running().map(|(_, rank)| rank).max() else { return };
        let queue = &self.queues[self.slot().0];
        if queue.first().is_none_or(|key| key.rank >= least_urgent) {
            return;
        }
        let outranking = queue.starting_at(Unbounded).take_while(|key| key.rank < least_urgent);
        let is_blocked = |id: &JobId| {
            let entry = &self.entries[id];
            // A task that needs a core to take a lock counts that time itself, as a part of its wait for the lock.
            entry.job.body != Body::NeedsCore
                && running().any(|(core, rank)| rank > entry.ranks.own && entry.job.may_use(core))
        };
        let blocked: Vec<_> = outranking.map(|key| key.id).filter(is_blocked).collect();
        for id in blocked {
            if let Some(steps) = &mut self.entry(id).job.steps {
                steps.account.blocked += elapsed;
            }
        }
    }
}
