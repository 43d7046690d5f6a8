//! The facts that a scheduler tells its resource, which keeps the statistics.

use tryst_common::model::ActorId;
use tryst_common::results::Cutoff;
use tryst_common::scheduling::{Fact, Rules};
use tryst_common::stats::OpenAges;
use tryst_common::time::{Resolution, Ticks};

use super::{Job, JobState, Scheduler};

/// The job's actor, if a processor should keep figures in its name.
fn reported_for(job: &Job, rules: &Rules) -> Option<ActorId> {
    (rules.is_processor() && !job.reports_itself).then_some(job.owner.actor)
}

/// The fact that a job has ended at the time `now`.
pub(super) fn ended(job: &Job, now: Ticks, rules: &Rules) -> Fact {
    Fact::Ended {
        reported_for: reported_for(job, rules),
        response: now.saturating_sub(job.released),
        is_missed: job.deadline.map(|deadline| i128::from(now) > deadline || job.is_aborted()),
        energy: job.energy,
        work: job.work,
    }
}

impl Scheduler {
    pub(super) fn busy_cores(&self) -> u32 {
        self.cores.iter().filter(|core| core.job.is_some()).count() as u32
    }

    /// Adds facts if cores have become busy or idle.
    pub fn note_load(&mut self) {
        let busy = self.busy_cores();
        if std::mem::replace(&mut self.reported_busy_cores, busy) != busy {
            self.facts.push(Fact::BusyCores(busy));
        }
        if self.cores.len() > 1 && self.rules.is_processor() {
            for (number, core) in (0..).zip(&mut self.cores) {
                let is_busy = core.job.is_some();
                if std::mem::replace(&mut core.is_reported_busy, is_busy) != is_busy {
                    self.facts.push(Fact::CoreLoad { core: number, is_busy });
                }
            }
        }
    }

    /// Adds the last facts: the spans under way at the `last` time, and the jobs that have not ended.
    pub fn close(&mut self, last: Ticks, cutoff: Cutoff, resolution: Resolution) {
        self.run_until(last);
        self.note_load();
        self.facts.extend(self.cores.iter_mut().filter_map(|core| core.span.take().map(Fact::Span)));
        let mut all_responses = OpenAges::default();
        let mut all_missed = None;
        let mut ids: Vec<_> = self.entries.ids().collect();
        ids.sort_unstable();
        for job in ids.iter().map(|id| &self.entries[id].job).filter(|job| !job.is_duplicate) {
            let responses = OpenAges::aged(resolution.time(cutoff.time.saturating_sub(job.released)));
            let missed = job.deadline.map(|deadline| u64::from(deadline < cutoff.missed_before.into()));
            all_responses.pool(responses);
            if let Some(missed) = missed {
                *all_missed.get_or_insert(0) += missed;
            }
            if let reported_for @ Some(_) = reported_for(job, &self.rules) {
                self.facts.push(Fact::Unfinished { reported_for, responses, missed });
            }
        }
        self.facts.push(Fact::Unfinished {
            reported_for: None,
            responses: all_responses,
            missed: all_missed,
        });
        for id in ids {
            self.set_state(id, JobState::Suspended);
        }
    }
}
