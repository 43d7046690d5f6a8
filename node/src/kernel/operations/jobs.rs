//! A node's side of scheduling. A processor, a bus or a memory hands its rules to a scheduler in the ladder,
//! and from then on only keeps the statistics of what that reports.

use anyhow::{Error, Result};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END, overlay, term};
use tryst_common::model::ActorId;
use tryst_common::results::Cutoff;
use tryst_common::scheduling::{Fact, Rules};
use tryst_common::stats::OpenAges;
use tryst_common::wire::ProposedEvent;

use super::Kernel;
use crate::kernel::builders::Proposal;
use crate::kernel::ids::Pid;
use crate::kernel::resources::ProcessorMeters;

impl Kernel {
    /// Makes a process a resource with a scheduler. It proposes its two events for good, and never runs
    /// again. `power` is that of each core, while it is busy and while it is idle.
    pub(crate) fn serve_jobs(&mut self, pid: Pid, rules: Rules, cores: u32, power: [f64; 2]) -> Result<()> {
        let name = self.model.name(self.actor_of(pid));
        let own = |figure: &str| format!("{name}.{figure}");
        let meters = ProcessorMeters {
            cores,
            power,
            utilisation: self.level_id(pid, &own("utilisation")),
            energy: [self.level_id(pid, &own("energy")), self.level_id(pid, "energy")],
            response: self.samples_id(pid, &own("response")),
            missed: self.samples_id(pid, &own("missed")),
        };
        self.set_busy_cores(pid, &meters, 0);
        self.idle(pid);
        let begin = Proposal::from(FIRE_BEGIN).mapped(true).serves(true);
        self.propose(pid, begin.event(FIRE_END).mapped(true).several(true))?;
        if let Some((_, Some(proposed))) = self.outbox.ladder_input().proposals.last_mut() {
            proposed.rules = Some(Box::new(rules));
        }
        self.processors.insert(pid, Box::new(meters));
        Ok(())
    }

    /// The first resource with a scheduler that an event can meet, and the position of that line in the mapping.
    pub(crate) fn resource_of(&self, actor: ActorId, event: &str) -> Option<(ActorId, usize)> {
        self.events.resource_of(actor, event)
    }

    /// Puts a scheduler's report into its resource's statistics and timeline.
    pub(super) fn hear_scheduler(&mut self, pid: Pid, facts: Vec<Fact>) {
        // A resource that has refused a job has failed, and keeps no more statistics.
        let Some(meters) = self.processors.take(pid) else { return };
        for fact in facts {
            match fact {
                Fact::Span(span) => {
                    if let Some(mut tracing) = self.tracing() {
                        tracing.job(pid, meters.cores > 1, span);
                    }
                }
                Fact::Refused(why) => return self.fail_without_line(pid, Error::msg(why)),
                Fact::BusyCores(busy) => self.set_busy_cores(pid, &meters, busy),
                Fact::Ended { response, is_missed, energy, work } => {
                    self.tally.count_duration(work);
                    self.add_sample(pid, meters.response, self.model.resolution.time(response));
                    if let Some(is_missed) = is_missed {
                        self.add_sample(pid, meters.missed, u8::from(is_missed).into());
                    }
                    if energy > 0.0 {
                        for level in meters.energy {
                            self.add_to_level(pid, level, energy);
                        }
                    }
                }
                Fact::Unfinished { responses, missed } => {
                    self.add_unfinished(pid, self.actor_of(pid), responses, missed);
                }
            }
        }
        self.processors.insert(pid, meters);
    }

    fn set_busy_cores(&mut self, pid: Pid, meters: &ProcessorMeters, busy: u32) {
        self.set_usage(pid, meters.utilisation, busy.into(), meters.cores.into());
        if let Some(power) = meters.power_with(busy) {
            for level in meters.energy {
                self.set_level(pid, level, power);
            }
        }
    }

    /// Adds jobs that have not ended to a resource's `response` and `missed`, among the statistics of process
    /// `pid`. `missed` is `None` if the jobs have no deadlines.
    fn add_unfinished(&mut self, pid: Pid, resource: ActorId, responses: OpenAges, missed: Option<u64>) {
        let name = self.model.name(resource);
        let id = self.samples_id(pid, &format!("{name}.response"));
        self.samples_mut(id).open.pool(responses);
        if let Some(missed) = missed {
            let id = self.samples_id(pid, &format!("{name}.missed"));
            let samples = self.samples_mut(id);
            samples.add_repeated(1.0, missed);
            samples.is_always_shown = true;
        }
    }

    /// As the run ends: counts an event as an unfinished job, if it is one. It has waited behind those of
    /// the actor's other tasks, so its scheduler does not know of it.
    pub(super) fn count_unproposed_job(&mut self, pid: Pid, event: &ProposedEvent, cutoff: Cutoff) {
        let Some((resource, line)) = self.resource_of(self.actor_of(pid), &event.name) else { return };
        let (line, released) = (&self.model.mapping[line], event.not_before);
        let begins_job = line.events.iter().any(|own| own.actor == resource && own.event == FIRE_BEGIN);
        if !begins_job || released > cutoff.time {
            return;
        }
        let resolution = self.model.resolution;
        let is_missed = |deadline: f64| {
            resolution
                .ticks(deadline.max(0.0), released)
                .is_ok_and(|ticks| released + ticks < cutoff.missed_before)
        };
        let missed =
            term(&overlay(&line.terms, &event.terms), "deadline").map(|deadline| is_missed(deadline).into());
        self.add_unfinished(pid, resource, OpenAges::aged(resolution.time(cutoff.time - released)), missed);
    }
}
