//! Ties the schedulers to the board. A resource proposes `FIRE_BEGIN` and `FIRE_END` once, for good. A
//! meeting with the first is a job, which waits until its scheduler starts it. A meeting with the second
//! waits until that job has ended.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::mapping::{END_SUFFIX, FIRE_BEGIN, FIRE_END, Matching, Name, Rule};
use tryst_common::model::{ActorId, Model};
use tryst_common::rounding::Carry;
use tryst_common::scheduling::{Fact, Rules};
use tryst_common::spans::Owner;
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::{JobDetails, Proposed};

use super::board::{Board, Candidate, Place};
use super::chain::{Iteration, Meeting};
use crate::scheduling::{Body, Job, JobId, Order, Scheduler};

/// The positions of the two events in a resource's proposal.
const BEGIN: u32 = 0;
const END: u32 = 1;

pub(super) struct Resource {
    pub scheduler: Scheduler,
    /// It is in [`Jobs::changed`].
    is_changed: bool,
    /// Its time in [`Jobs::alarms`].
    alarm: Option<Ticks>,
    /// By actor: the jobs that have ended, until their ends have met.
    ended: FxHashMap<ActorId, VecDeque<Job>>,
}

/// A meeting that waits for a scheduler.
#[derive(Clone)]
pub(super) struct Request {
    pub resource: ActorId,
    pub job: JobId,
    pub candidate: Candidate,
}

#[derive(Default)]
pub struct Jobs {
    pub(super) resources: FxHashMap<ActorId, Resource>,
    /// The resources whose schedulers may have something to decide.
    pub(super) changed: Vec<ActorId>,
    alarms: BTreeSet<(Ticks, ActorId)>,
    /// Under each actor whose proposal they rest on.
    pub(super) requests: FxHashMap<ActorId, SmallVec<[Request; 1]>>,
    /// When the jobs that have not started time out, and at which resource.
    pub(super) expiries: BTreeSet<(Ticks, ActorId, JobId)>,
    /// The firings that have started and have not proposed their end.
    firings: FxHashMap<Owner, (ActorId, JobId)>,
    /// How many of those each actor has on each resource.
    firing_on: FxHashMap<ActorId, SmallVec<[(ActorId, u32); 1]>>,
    /// How many jobs each task is waiting for at buses and memories.
    pub(super) accesses: FxHashMap<Owner, u32>,
}

fn is_resource(board: &Board, &(actor, _): &Place) -> bool {
    board.open[&actor].is_resource
}

/// The first member that is no resource.
pub(super) fn client_of(board: &Board, candidate: &Candidate) -> Option<Place> {
    candidate.members.iter().copied().find(|place| !is_resource(board, place))
}

fn resources_at(board: &Board, candidate: &Candidate, position: u32) -> SmallVec<[ActorId; 1]> {
    let own = candidate.members.iter().filter(|place| place.1 == position && is_resource(board, place));
    own.map(|place| place.0).collect()
}

impl Jobs {
    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.changed.is_empty()
    }

    #[inline]
    pub fn wake(&self) -> Option<Ticks> {
        self.alarms.first().map(|&(time, _)| time)
    }

    pub fn add_resource(&mut self, model: &Model, actor: ActorId, rules: Rules, now: Ticks) {
        let is_traced = model.trace.as_ref().is_some_and(|scope| scope.has_timeline);
        let scheduler = Scheduler::new(rules, now, is_traced);
        self.resources.insert(
            actor,
            Resource { scheduler, is_changed: false, alarm: None, ended: FxHashMap::default() },
        );
    }

    pub fn remove_resource(&mut self, actor: ActorId) {
        self.set_alarm(actor, None);
        self.resources.remove(&actor);
        self.firings.retain(|_, (resource, _)| *resource != actor);
    }

    pub(super) fn set_alarm(&mut self, actor: ActorId, time: Option<Ticks>) {
        let Some(resource) = self.resources.get_mut(&actor) else { return };
        let old = std::mem::replace(&mut resource.alarm, time);
        if old != time {
            old.map(|time| self.alarms.remove(&(time, actor)));
            self.alarms.extend(time.map(|time| (time, actor)));
        }
    }

    pub(super) fn take_changed(&mut self, wanted: impl Fn(&Self, ActorId) -> bool) -> Vec<ActorId> {
        let (mut taken, kept): (Vec<_>, _) =
            std::mem::take(&mut self.changed).into_iter().partition(|&actor| wanted(self, actor));
        self.changed = kept;
        taken.retain(|actor| {
            self.resources.get_mut(actor).map(|resource| resource.is_changed = false).is_some()
        });
        taken.sort_unstable();
        taken
    }

    /// Brings a scheduler up to the present for a change, which it will then have to look at.
    pub(super) fn change(&mut self, board: &mut Board, actor: ActorId) -> Option<&mut Scheduler> {
        self.catch_up(board, actor);
        let resource = self.resources.get_mut(&actor)?;
        if !std::mem::replace(&mut resource.is_changed, true) {
            self.changed.push(actor);
        }
        Some(&mut resource.scheduler)
    }

    /// Lets a scheduler's time pass, and says whether jobs have ended. Their tasks' proposals are looked at again.
    pub(super) fn catch_up(&mut self, board: &mut Board, actor: ActorId) -> bool {
        let Some(Resource { scheduler, ended, .. }) = self.resources.get_mut(&actor) else { return false };
        scheduler.run_until(board.now);
        let has_ended = !scheduler.ended.is_empty();
        for job in scheduler.ended.drain(..) {
            if is_access(&scheduler.rules, &job) {
                count_access(&mut self.accesses, job.owner, false);
            }
            let end = board.open.get(&actor).and_then(|open| open.ids[END as usize]);
            let can_meet = |end| {
                !board.mapping.partners_in(end, job.owner.actor).is_empty()
                    || !board.mapping.event(end).parties.is_empty()
            };
            if end.is_some_and(can_meet) {
                board.fresh.push(job.owner.actor);
                ended.entry(job.owner.actor).or_default().push_back(job);
            }
        }
        has_ended
    }

    #[inline]
    pub fn advance(&mut self, board: &mut Board) {
        while let Some(&(_, actor)) = self.alarms.first().filter(|&&(time, _)| time <= board.now) {
            self.set_alarm(actor, None);
            self.change(board, actor);
        }
    }

    /// An event in a firing has the priority of that firing's job, and the firing's end goes to its resource.
    pub fn annotate(&self, actor: ActorId, proposed: &mut Proposed) {
        for event in proposed.events.iter_mut().filter(|_| !self.firings.is_empty()) {
            let Some(&(resource, job)) = self.firings.get(&Owner { actor, task: event.job.task }) else {
                continue;
            };
            event.job.firing_priority = self.resources[&resource].scheduler.job(job).map(|job| job.priority);
            if event.name == FIRE_END {
                event.with = event.with.or(Some(resource));
            }
        }
    }

    /// An actor's proposal is about to go. `started` is the position of the event whose job has started, if one has.
    #[inline]
    pub fn withdraw(&mut self, board: &mut Board, actor: ActorId, started: Option<Place>) {
        if !self.resources.is_empty() {
            self.cancel_requests(board, actor, started);
            self.review_firings(board, actor);
        }
    }

    fn cancel_requests(&mut self, board: &mut Board, actor: ActorId, started: Option<Place>) {
        for Request { resource, job: id, candidate } in self.requests.remove(&actor).unwrap_or_default() {
            let Some(scheduler) = self.change(board, resource) else { continue };
            let was_blocked = scheduler.is_blocked(id);
            let has_started = started.is_some_and(|place| candidate.members.contains(&place));
            let Some(job) = scheduler.cancel(id, has_started) else { continue };
            if is_access(&scheduler.rules, &job) && !was_blocked {
                count_access(&mut self.accesses, job.owner, false);
            }
            job.expires.map(|time| self.expiries.remove(&(time, resource, id)));
        }
    }

    /// What an actor waits for decides whether its firings keep their cores.
    fn review_firings(&mut self, board: &mut Board, actor: ActorId) {
        for (resource, _) in self.firing_on.get(&actor).cloned().unwrap_or_default() {
            self.change(board, resource);
        }
    }

    /// Takes out the meetings that must wait for a scheduler.
    #[inline]
    pub fn sift(&mut self, Iteration { model, board, candidates }: &mut Iteration) {
        if !self.resources.is_empty() {
            candidates.retain(|candidate| self.may_meet(model, board, candidate));
        }
    }

    fn may_meet(&mut self, model: &Model, board: &mut Board, candidate: &Candidate) -> bool {
        let Some(client) = client_of(board, candidate) else { return false };
        let ends = resources_at(board, candidate, END);
        if !ends.is_empty() {
            let event = board.event(client);
            if event.name == FIRE_END {
                self.end_body(board, client);
            }
            let has_ended = ends.iter().all(|&resource| self.ended_job(board, resource, client).is_some());
            // A resource's end meets one task in an iteration, so the others must come up again.
            board.held.extend(has_ended.then_some(client.0));
            return has_ended;
        }
        // Each is asked, so that all the firings join their queues.
        let lacking = candidate.members.iter().filter(|&&place| !self.has_core_for(board, place)).count();
        match resources_at(board, candidate, BEGIN).first() {
            Some(&resource) if lacking == 0 => self.request(model, board, candidate, client, resource),
            _ => return lacking == 0,
        }
        false
    }

    /// An event inside a firing waits until that has a core.
    fn has_core_for(&mut self, board: &mut Board, place: Place) -> bool {
        let event = board.event(place);
        let owner = Owner { actor: place.0, task: event.job.task };
        let Some(&(resource, job)) = self.firings.get(&owner) else { return true };
        if event.name == FIRE_BEGIN {
            self.end_body(board, place);
            return true;
        } else if event.name.ends_with(END_SUFFIX) || self.resources[&resource].scheduler.has_core(job) {
            return true;
        }
        // A job that has been handed in goes on without its firing's core.
        let is_handed_in = |request: &Request| {
            request.candidate.members.contains(&place)
                && self
                    .resources
                    .get(&request.resource)
                    .is_some_and(|own| !own.scheduler.is_blocked(request.job))
        };
        if self.requests.get(&place.0).is_some_and(|requests| requests.iter().any(is_handed_in)) {
            return true;
        }
        if let Some(scheduler) = self.change(board, resource) {
            scheduler.set_body(job, Body::NeedsCore, Carry::default());
        }
        false
    }

    /// Ends the body of the firing, if any, whose task has proposed this event.
    fn end_body(&mut self, board: &mut Board, place: Place) {
        let JobDetails { task, carry, .. } = board.event(place).job;
        let owner = Owner { actor: place.0, task };
        let Some((resource, job)) = self.firings.remove(&owner) else { return };
        let counts = self.firing_on.entry(owner.actor).or_default();
        counts.retain(|(other, count)| {
            *count -= u32::from(*other == resource);
            *count > 0
        });
        if let Some(scheduler) = self.change(board, resource) {
            scheduler.set_body(job, Body::Ended, carry);
        }
    }

    /// The position, among its actor's, of the ended job whose end this event meets.
    fn ended_job(&self, board: &Board, resource: ActorId, client: Place) -> Option<usize> {
        let event = board.event(client);
        // Of tasks that wait for the same `.end`, the first stands for all.
        let fits = |Job { owner, ending, .. }: &Job| {
            ending
                .as_ref()
                .is_none_or(|name| *name == event.name && (*name != FIRE_END || owner.task == event.job.task))
        };
        self.resources.get(&resource)?.ended.get(&client.0)?.iter().position(fits)
    }

    /// Queues a job, unless it is there already.
    fn request(
        &mut self,
        model: &Model,
        board: &mut Board,
        candidate: &Candidate,
        client: Place,
        resource: ActorId,
    ) {
        let is_alive = |request: &&Request| {
            self.resources.get(&request.resource).is_some_and(|own| own.scheduler.job(request.job).is_some())
        };
        let known = || self.requests.get(&client.0).into_iter().flatten().filter(is_alive);
        let is_duplicate = known().any(|request| request.candidate.members.contains(&client));
        if let Some(request) = known().find(|request| request.candidate == *candidate).cloned() {
            return self.set_blocked(board, &request, false);
        }
        let Some(job) = self.add_job(model, board, candidate, client, resource, is_duplicate) else { return };
        self.expiries.extend(board.event(client).job.expires.map(|time| (time, resource, job)));
        for place in candidate.members.iter().filter(|place| !is_resource(board, place)) {
            self.requests.entry(place.0).or_default().push(Request {
                resource,
                job,
                candidate: candidate.clone(),
            });
        }
    }

    fn add_job(
        &mut self,
        model: &Model,
        board: &mut Board,
        candidate: &Candidate,
        client: Place,
        resource: ActorId,
        is_duplicate: bool,
    ) -> Option<JobId> {
        self.change(board, resource);
        let scheduler = &mut self.resources.get_mut(&resource)?.scheduler;
        let (meeting, event) = (Meeting { model, board, candidate }, board.event(client));
        let terms = meeting.terms(candidate.members.iter().position(|&place| place == client)?);
        let attributes = &model.mapping[candidate.line? as usize].terms;
        let mut job = match Job::new(model, &scheduler.rules, client.0, event, &terms, attributes) {
            Ok(job) if scheduler.can_run(&job) => job,
            refused => {
                let no_slot = format!(
                    "the job of `{}` needs a `slot`, counted from 0, that is long enough for it",
                    model.name(client.0)
                );
                scheduler
                    .facts
                    .push(Fact::Refused(refused.map_or_else(|error| format!("{error:#}"), |_| no_slot)));
                return None;
            }
        };
        job.is_duplicate = is_duplicate;
        job.ending = ending_of(board, resource, client);
        if job.ending.as_deref() == Some(FIRE_END) {
            job.body = Body::UnderWay;
        }
        if is_access(&scheduler.rules, &job) {
            count_access(&mut self.accesses, job.owner, true);
        }
        let listed = meeting.under(Rule::Priority).map(|(_, position, _)| position).min();
        let tie = match model.matching {
            Matching::Fair => board.open[&client.0].readiness(client.1),
            Matching::Ptolemy => (InstantKey::default(), client.0.into()),
        };
        Some(
            scheduler.add(
                job,
                Order { stated: (board.urgency(model, candidate), listed.unwrap_or(u32::MAX)), tie },
            ),
        )
    }

    /// A job that a lock or a solver refuses leaves the queue, until its meeting comes up again.
    pub(super) fn set_blocked(&mut self, board: &mut Board, request: &Request, is_blocked: bool) {
        let Some(scheduler) = self.change(board, request.resource) else { return };
        if scheduler.set_blocked(request.job, is_blocked)
            && let Some(job) = scheduler.job(request.job).filter(|job| is_access(&scheduler.rules, job))
        {
            let owner = job.owner;
            count_access(&mut self.accesses, owner, !is_blocked);
            self.review_firings(board, owner.actor);
        }
    }

    /// The request's meeting takes place. Other resources on its line get the job too, as one that has started.
    pub(super) fn start(&mut self, model: &Model, board: &mut Board, request: &Request) {
        let Request { resource, job: id, ref candidate } = *request;
        let Some(client) = client_of(board, candidate) else { return };
        board.event(client).job.expires.map(|time| self.expiries.remove(&(time, resource, id)));
        for own in resources_at(board, candidate, BEGIN) {
            let id = if own == resource {
                Some(id)
            } else {
                self.add_job(model, board, candidate, client, own, false)
            };
            let Some((id, scheduler)) = id.zip(self.change(board, own)) else { continue };
            scheduler.start(id, own == resource);
            scheduler.note_load();
            let Some(job) = scheduler.job(id).filter(|job| job.body == Body::UnderWay) else { continue };
            let owner = job.owner;
            self.end_body(board, client);
            self.firings.insert(owner, (own, id));
            let counts = self.firing_on.entry(owner.actor).or_default();
            match counts.iter_mut().find(|(other, _)| *other == own) {
                Some((_, count)) => *count += 1,
                None => counts.push((own, 1)),
            }
        }
    }

    /// A meeting takes place. If it is the end of a job that a task waits for, gives that task. Also gives
    /// the carry with which the task goes on, after that or after the beginning of a firing.
    pub(super) fn hand_over(&mut self, board: &Board, candidate: &Candidate) -> Option<(Option<u64>, Carry)> {
        if self.resources.is_empty() {
            return None;
        }
        let (client, mut awaited) = (client_of(board, candidate)?, None);
        for resource in resources_at(board, candidate, END) {
            let position = self.ended_job(board, resource, client)?;
            let job = self.resources.get_mut(&resource)?.ended.get_mut(&client.0)?.remove(position)?;
            awaited = job.ending.map(|_| (Some(job.owner.task), job.carry));
        }
        let event = board.event(client);
        if event.name != FIRE_BEGIN {
            return awaited;
        }
        let &(resource, job) = self.firings.get(&Owner { actor: client.0, task: event.job.task })?;
        Some((None, self.resources[&resource].scheduler.job(job)?.carry))
    }
}

/// The event with which a task waits for the end of the job that this event begins, if a line has that meet the resource.
fn ending_of(board: &Board, resource: ActorId, client: Place) -> Option<Name> {
    let (end, beginning) = (board.open[&resource].ids[END as usize]?, &board.event(client).name);
    let names =
        board.mapping.partners_in(end, client.0).iter().map(|&(id, _)| &board.mapping.event(id).name.event);
    let is_its_end = |name: &&Name| match *beginning == FIRE_BEGIN {
        true => **name == FIRE_END,
        false => name.strip_suffix(END_SUFFIX) == Some(beginning),
    };
    names.into_iter().find(is_its_end).cloned()
}

/// Whether a firing that waits for this job keeps its core meanwhile.
fn is_access(rules: &Rules, job: &Job) -> bool {
    !rules.is_processor() && job.ending.as_deref().is_some_and(|ending| ending != FIRE_END)
}

fn count_access(accesses: &mut FxHashMap<Owner, u32>, owner: Owner, begins: bool) {
    let count = accesses.entry(owner).or_default();
    *count = if begins { *count + 1 } else { count.saturating_sub(1) };
    if *count == 0 {
        accesses.remove(&owner);
    }
}
