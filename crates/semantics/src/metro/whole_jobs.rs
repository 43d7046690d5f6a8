//! Takes the commonest jobs straight to their scheduler, past the pool and the solvers.
//!
//! A *whole job* is a `FIRE_BEGIN` after which its actor only waits for `FIRE_END`. If each of the two can meet just
//! one resource, and no rule names them, no solver has a say. The iterations, their instants and all results are
//! those of the general way, but the actor hears of the job only as it ends.
//!
//! In an iteration that has other proposals too, the whole jobs that arrive or end join those in the pool, and so
//! keep their order among them. Only an island that lists no events has whole jobs.

use std::mem::take;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::mapping::{FIRE_END, Matching, Name, Role};
use tryst_common::model::{ActorId, Model};
use tryst_common::rounding::Carry;
use tryst_common::saved::{Pieces, Subject};
use tryst_common::sparse::SparseTable;
use tryst_common::terms::{Layers, Term};
use tryst_common::time::InstantKey;
use tryst_common::value::Value;
use tryst_common::wire::{Decision, JobDetails, Proposed, ProposedEvent};

use super::Metro;
use super::mapping::{ConstraintId, EventId, Mapping};
use super::proposal::{OpenProposal, urgency};
use crate::scheduling::{Ending, Job, JobId, TieBreak};

/// A job of less work could round to none, and end in the instant in which it starts.
const LEAST_TICKS: u64 = 2;

#[derive(Default)]
pub struct WholeJobs {
    /// Whether the model lets any job take this way.
    is_possible: bool,
    by_actor: SparseTable<ActorId, Option<Stage>>,
    /// The jobs that were proposed since the last iteration.
    arrived: Vec<Arrival>,
}

/// How far an actor's whole job has come.
#[derive(Serialize, Deserialize)]
enum Stage {
    /// It has not started.
    Proposed(Proposed),
    Started(Start),
}

/// All that the actor has not been told, and that its `FIRE_END` would have been proposed with.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Start {
    resource: ActorId,
    task: u64,
    instant: InstantKey,
    /// The greatest Lamport stamp in the meeting that started it.
    stamp: u64,
    carry: Carry,
    tie_of_end: u64,
}

struct Arrival {
    line: ConstraintId,
    resource: ActorId,
    job: Box<Job>,
    tie_break: TieBreak,
}

impl WholeJobs {
    pub fn new(model: &Model) -> Self {
        let is_plain = model.groups.iter().all(|group| !group.rewires && group.csp_composite.is_none());
        let is_possible =
            is_plain && model.matching == Matching::Fair && model.schedule.is_none() && model.trace.is_none();
        Self { is_possible, ..Self::default() }
    }

    #[inline]
    pub fn has_arrivals(&self) -> bool {
        !self.arrived.is_empty()
    }

    pub fn save(&self, pieces: &mut Pieces) -> Result<()> {
        let mut under_way = self.by_actor.iter().filter(|(_, stage)| stage.is_some());
        under_way.try_for_each(|(actor, stage)| pieces.add(Subject::WholeJob, actor, stage))
    }

    pub fn restore(&mut self, pieces: &Pieces) -> Result<()> {
        pieces.each(Subject::WholeJob, |actor, stage| *self.by_actor.entry(actor) = stage)
    }
}

/// An event's only partner with their line, if nothing else bears on their meetings.
#[inline]
fn only_partner(mapping: &Mapping, id: EventId) -> Option<(EventId, ConstraintId)> {
    let event = mapping.event(id);
    let [(partner, line)] = event.partners[..] else { return None };
    let is_free = event.multiway_lines.is_empty()
        && (!mapping.has_rules || event.rules.is_empty() && mapping.event(partner).rules.is_empty());
    is_free.then_some((partner, line))
}

/// Whether this is a resource that proposes just these two events, with no terms of its own.
#[inline]
fn serves_plainly(open: &OpenProposal, begin: EventId, end: EventId) -> bool {
    open.is_resource
        && open.ids[..] == [Some(begin), Some(end)]
        && open.proposed.events.iter().all(|event| event.terms.is_none())
}

impl Metro {
    /// Takes a proposal as a whole job, or gives it back if it must go the general way.
    #[inline]
    pub(super) fn take_whole_job(
        &mut self,
        model: &Model,
        actor: ActorId,
        proposed: Proposed,
    ) -> Option<Proposed> {
        let may_be_whole = proposed.tie_of_end.is_some() && self.whole_jobs.is_possible;
        let Some(arrival) = may_be_whole.then(|| self.arrival(model, actor, &proposed)).flatten() else {
            return Some(proposed);
        };
        self.whole_jobs.arrived.push(arrival);
        *self.whole_jobs.by_actor.entry(actor) = Some(Stage::Proposed(proposed));
        None
    }

    fn arrival(&mut self, model: &Model, actor: ActorId, proposed: &Proposed) -> Option<Arrival> {
        let event = proposed.events.first()?;
        let id = self.pool.mapping.propose(actor, event)?;
        let mapping = &self.pool.mapping;
        // An actor's first job goes the general way, which notes that its events have been proposed.
        let ending = mapping.event(id).ending.filter(|&ending| mapping.event(ending).was_proposed)?;
        let ((begin, line), (end, line_of_end)) =
            (only_partner(mapping, id)?, only_partner(mapping, ending)?);
        let resource = mapping.event(begin).name.actor;
        if !serves_plainly(self.pool.open.get(resource)?, begin, end)
            || mapping.attributes(Some(line_of_end)).is_some()
        {
            return None;
        }
        let scheduler = self.jobs.scheduler(resource);
        let terms = Layers { line: mapping.attributes(Some(line)), own: event.terms.as_deref() };
        let mut job = Job::new(model, &scheduler.rules, actor, event, terms).ok()?;
        job.is_whole = true;
        job.ending = Some(Ending::OfFiring);
        let tie_break = TieBreak {
            stated: (urgency(mapping, None, || terms.get(Term::Priority)), u32::MAX),
            by_choice_rule: (proposed.since, proposed.tie),
        };
        let is_plain =
            job.work.ticks >= LEAST_TICKS && scheduler.can_run(&job) && !self.jobs.is_firing(actor);
        is_plain.then_some(Arrival { line, resource, job, tie_break })
    }

    /// An iteration with nothing but whole jobs: it queues those that have arrived, and at each resource notifies the
    /// end of one. Says whether it has notified any.
    pub(super) fn iterate_whole_jobs(&mut self, decide: &mut impl FnMut(ActorId, Decision)) -> bool {
        let mut ended = take(&mut self.jobs.ended_whole);
        if self.whole_jobs.has_arrivals() {
            self.whole_jobs.arrived.sort_unstable_by_key(|arrival| arrival.line);
            for Arrival { resource, job, tie_break, .. } in self.whole_jobs.arrived.drain(..) {
                if let Some(scheduler) = self.jobs.change(&mut self.pool, resource) {
                    scheduler.add(job, tie_break);
                }
            }
        }
        let has_ended = !ended.is_empty();
        if ended.len() > 1 {
            // By the rule for choices, a resource meets the proposal that has waited longest.
            ended.sort_by_cached_key(|job| {
                self.start_of(job.owner.actor).map(|start| (start.resource, start.instant, start.tie_of_end))
            });
        }
        let mut last_resource = None;
        ended.retain(|job| {
            let actor = job.owner.actor;
            let Some(start) = self.start_of(actor) else { return false };
            let must_wait = last_resource.replace(start.resource) == Some(start.resource);
            if !must_wait {
                self.tell_of_start(actor, start, decide);
                decide(actor, Decision::JobEnded { actor, carry: job.carry });
                self.jobs.report(start.resource, decide);
                self.events += 2;
            }
            must_wait
        });
        ended.append(&mut self.jobs.ended_whole);
        self.jobs.ended_whole = ended;
        if has_ended {
            self.end_iteration();
        }
        has_ended
    }

    #[inline]
    fn start_of(&self, actor: ActorId) -> Option<Start> {
        if let Some(Stage::Started(start)) = self.whole_jobs.by_actor.get(actor)? {
            Some(*start)
        } else {
            None
        }
    }

    #[inline]
    fn tell_of_start(&mut self, actor: ActorId, start: Start, decide: &mut impl FnMut(ActorId, Decision)) {
        *self.whole_jobs.by_actor.entry(actor) = None;
        let Start { instant, stamp, carry, .. } = start;
        decide(actor, Decision::JobBegan { actor, time: instant.time, stamp, carry });
    }

    /// Starts a whole job that its scheduler has picked.
    pub(super) fn start_whole_job(&mut self, resource: ActorId, id: JobId) {
        let Some(scheduler) = self.jobs.change(&mut self.pool, resource) else { return };
        scheduler.start(id, true);
        scheduler.note_load();
        let Some(job) = scheduler.job(id) else { return };
        let stage = self.whole_jobs.by_actor.entry(job.owner.actor);
        if let Some(Stage::Proposed(proposed)) = stage {
            *stage = Some(Stage::Started(Start {
                resource,
                task: job.owner.task,
                instant: self.next_instant,
                stamp: proposed.stamp.max(self.pool.open[resource].proposed.stamp),
                carry: job.carry,
                tie_of_end: proposed.tie_of_end.unwrap_or(0),
            }));
        }
        self.events += 2;
        self.proposals += 1;
    }

    /// Puts the whole jobs that have arrived or ended into the pool, for an iteration that takes the general way.
    pub(super) fn pool_whole_jobs(&mut self, model: &Model, decide: &mut impl FnMut(ActorId, Decision)) {
        for Arrival { job, .. } in take(&mut self.whole_jobs.arrived) {
            self.pool_whole_job(model, job.owner.actor, decide);
        }
        for job in take(&mut self.jobs.ended_whole) {
            if let Some(start) = self.start_of(job.owner.actor) {
                self.pool_whole_job(model, job.owner.actor, decide);
                self.jobs.note_ended(start.resource, job);
            }
        }
    }

    /// As the run ends: puts every whole job into the pool, where its wait can be described.
    pub(super) fn close_whole_jobs(&mut self, model: &Model, decide: &mut impl FnMut(ActorId, Decision)) {
        let actors: Vec<_> = self.whole_jobs.by_actor.iter_mut().map(|(actor, _)| actor).collect();
        for actor in actors {
            self.pool_whole_job(model, actor, decide);
        }
    }

    /// Opens the proposal that an actor would have on the general way.
    fn pool_whole_job(&mut self, model: &Model, actor: ActorId, decide: &mut impl FnMut(ActorId, Decision)) {
        let proposed = match self.whole_jobs.by_actor.entry(actor).take() {
            None => return,
            Some(Stage::Proposed(proposed)) => proposed,
            Some(Stage::Started(start)) => {
                self.tell_of_start(actor, start, decide);
                start.proposal_of_end()
            }
        };
        self.pool.propose(model, actor, proposed);
    }
}

impl Start {
    fn proposal_of_end(self) -> Proposed {
        let end = ProposedEvent {
            name: Name::new(FIRE_END),
            role: Role::FireEnd,
            value: Value::Nil,
            not_before: self.instant.time,
            mapped: false,
            with: Some(self.resource),
            serves: false,
            terms: None,
            job: JobDetails { task: self.task, carry: self.carry, ..JobDetails::default() },
        };
        Proposed {
            events: vec![end],
            rules: None,
            several: false,
            idle: false,
            policy: Default::default(),
            since: self.instant,
            stamp: self.stamp.saturating_add(1),
            tie: self.tie_of_end,
            tie_of_end: None,
        }
    }
}
