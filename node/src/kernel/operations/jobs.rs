//! A node's side of scheduling. A processor, a bus or a memory hands its rules to a scheduler in the ladder,
//! and from then on only keeps the statistics of what that reports.

use anyhow::{Error, Result};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END, term};
use tryst_common::model::{ActorId, HIDDEN};
use tryst_common::results::Cutoff;
use tryst_common::scheduling::{Fact, Rules};
use tryst_common::stats::OpenAges;
use tryst_common::terms::{Term, figure};
use tryst_common::time::Ticks;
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
        let listed_cores = if cores > 1 && rules.is_processor() { cores } else { 0 };
        let core_loads: Vec<_> =
            (0..listed_cores).map(|core| self.level_id(pid, &own(&format!("core{core}.load")))).collect();
        for &load in &core_loads {
            self.statistics.set_level(load, 0.0, self.instant.time);
        }
        let meters = ProcessorMeters {
            cores,
            core_loads,
            of_clients: Default::default(),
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
        let Some(mut meters) = self.processors.take(pid) else { return };
        for fact in facts {
            match fact {
                Fact::Span(span) => {
                    if let Some(mut tracing) = self.tracing() {
                        tracing.job(pid, meters.cores > 1, *span);
                    }
                }
                Fact::Refused(why) => return self.fail_without_line(pid, Error::msg(why)),
                Fact::BusyCores(busy) => self.set_busy_cores(pid, &meters, busy),
                Fact::CoreLoad { core, is_busy } => {
                    if let Some(&load) = meters.core_loads.get(core as usize) {
                        self.statistics.set_level(load, u8::from(is_busy).into(), self.instant.time);
                    }
                }
                Fact::Ended { reported_for, response, is_missed, energy, work } => {
                    if let Some(client) = reported_for {
                        self.add_job_of_client(pid, &mut meters, client, response, is_missed);
                    }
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
                Fact::Unfinished { reported_for, responses, missed } => {
                    let name = match reported_for {
                        Some(client) => self.model.group_of(client).name.to_string(),
                        None => self.model.name(self.actor_of(pid)),
                    };
                    self.add_unfinished(pid, &name, responses, missed);
                }
            }
        }
        self.processors.insert(pid, meters);
    }

    /// Adds an ended job to the figures that a processor keeps in the name of the job's group. They repeat what
    /// the processor's own figures say, so its history leaves them out.
    fn add_job_of_client(
        &mut self,
        pid: Pid,
        meters: &mut ProcessorMeters,
        client: ActorId,
        response: Ticks,
        is_missed: Option<bool>,
    ) {
        let ids = *meters.of_clients.entry(self.model.actor(client).group).or_insert_with(|| {
            let name = self.model.group_of(client).name.clone();
            ["response", "missed"].map(|figure| self.samples_id(pid, &format!("{name}.{figure}")))
        });
        let samples =
            [Some(self.model.resolution.time(response)), is_missed.map(|missed| u8::from(missed).into())];
        for (id, sample) in ids.into_iter().zip(samples) {
            if let Some(sample) = sample {
                self.add_unhashed_sample(pid, id, sample);
            }
        }
    }

    fn set_busy_cores(&mut self, pid: Pid, meters: &ProcessorMeters, busy: u32) {
        self.set_usage(pid, meters.utilisation, busy.into(), meters.cores.into());
        if let Some(power) = meters.power_with(busy) {
            for level in meters.energy {
                self.set_level(pid, level, power);
            }
        }
    }

    /// Adds jobs that have not ended to `NAME.response` and `NAME.missed`, among the statistics of process
    /// `pid`. `missed` is `None` if the jobs have no deadlines.
    fn add_unfinished(&mut self, pid: Pid, name: &str, responses: OpenAges, missed: Option<u64>) {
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
        let deadline = term(&line.terms, "deadline").or(figure(&event.terms, Term::Deadline));
        let missed = deadline.map(|deadline| is_missed(deadline).into());
        let responses = OpenAges::aged(resolution.time(cutoff.time - released));
        self.add_unfinished(pid, &self.model.name(resource), responses, missed);
        // These count as the processor's figures on its client, though the client's node keeps them.
        if event.job.released.is_none() && self.model.group_of(resource).is_of_kind(&["processor"]) {
            let name = format!("{HIDDEN}{}", self.model.group_of(self.actor_of(pid)).name);
            self.add_unfinished(pid, &name, responses, missed);
        }
    }
}
