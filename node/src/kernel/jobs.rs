//! A node's side of scheduling: resources that hand their rules to a scheduler, and the jobs that never reached one.

use anyhow::Result;
use tryst_common::mapping::{EventRef, FIRE_BEGIN, FIRE_END, Name, overlay, term};
use tryst_common::model::ActorId;
use tryst_common::scheduling::{Fact, Rules};
use tryst_common::stats::Open;
use tryst_common::wire::ProposedEvent;

use super::{Kernel, Pid, Proposal};
use crate::kernel::ProcessorMeters as Meters;

impl Kernel {
    /// Makes a process a resource. It proposes its two events for good, and never runs again.
    pub fn serve(&mut self, pid: Pid, rules: Rules, meters: Meters) -> Result<()> {
        self.idle(pid);
        self.propose(
            pid,
            Proposal::from(FIRE_BEGIN).mapped(true).serves(true).event(FIRE_END).mapped(true).several(true),
        )?;
        if let Some((_, Some(proposed))) = self.ladder_input().proposals.last_mut() {
            proposed.rules = Some(Box::new(rules));
        }
        self.process_mut(pid).extra().meters = Some(Box::new(meters));
        Ok(())
    }

    /// `power` is that of each core, while it is busy and while it is idle.
    pub fn serve_jobs(&mut self, pid: Pid, rules: Rules, cores: u32, power: [f64; 2]) -> Result<()> {
        let meters = Meters::start(self, pid, cores, power);
        self.serve(pid, rules, meters)
    }

    pub(super) fn hear_scheduler(&mut self, resource: ActorId, facts: Vec<Fact>) {
        let pid = self.own_pid(resource);
        let Some(meters) = self.process_mut(pid).extra().meters.take() else { return };
        for fact in facts {
            match fact {
                Fact::Span(span) => self.trace_job(pid, meters.cores() > 1, span),
                Fact::Refused(why) => return self.fail_without_line(pid, anyhow::Error::msg(why)),
                Fact::BusyCores(busy) => meters.load(self, pid, busy),
                Fact::Ended { response, is_missed, energy, work } => {
                    self.tally.count_duration(work);
                    meters.end_job(self, pid, response, is_missed, energy);
                }
                Fact::Unfinished { responses, missed } => {
                    self.add_unfinished(pid, resource, responses, missed)
                }
            }
        }
        self.process_mut(pid).extra().meters = Some(meters);
    }

    /// Adds jobs that have not ended to the `response` and `missed` of a task or a resource. `missed` is
    /// `None` if they have no deadlines.
    pub fn add_unfinished(&mut self, pid: Pid, of: ActorId, responses: Open, missed: Option<u64>) {
        let name = self.model.name(of);
        let id = self.samples_id(pid, &format!("{name}.response"));
        self.samples_mut(id).open.pool(responses);
        if let Some(missed) = missed {
            let id = self.samples_id(pid, &format!("{name}.missed"));
            self.samples_mut(id).add_repeated(1.0, missed);
            self.samples_mut(id).is_always_shown = true;
        }
    }

    /// The first resource with a scheduler that an event can meet, and the position of that line.
    pub fn resource_of(&self, actor: ActorId, event: &str) -> Option<(ActorId, usize)> {
        let scheduled = &self.directory.scheduled;
        (!scheduled.is_empty())
            .then(|| scheduled.get(&EventRef { actor, event: Name::new(event) }).copied())?
    }

    /// Counts the jobs that wait behind those of the actor's other tasks, and so are unknown to their schedulers.
    pub(super) fn reckon_hidden_jobs(&mut self, pid: Pid, events: Vec<ProposedEvent>) {
        let Some(cutoff) = self.cutoff else { return };
        for event in events.into_iter().filter(|event| event.not_before <= cutoff.time) {
            let Some((resource, line)) = self.resource_of(self.actor_of(pid), &event.name) else { continue };
            let line = &self.model.mapping[line];
            if !line.events.iter().any(|own| own.actor == resource && own.event == FIRE_BEGIN) {
                continue;
            }
            let resolution = self.model.resolution;
            let is_missed = |left: f64| {
                resolution
                    .ticks(left.max(0.0), event.not_before)
                    .is_ok_and(|ticks| event.not_before + ticks < cutoff.missed_before)
            };
            let missed =
                term(&overlay(&line.terms, &event.terms), "deadline").map(|left| is_missed(left).into());
            self.add_unfinished(
                pid,
                resource,
                Open::aged(resolution.time(cutoff.time - event.not_before)),
                missed,
            );
        }
    }
}
