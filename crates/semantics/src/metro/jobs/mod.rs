//! Turns meetings with resources into jobs for their schedulers, and follows each job to its end.
//!
//! A resource proposes `FIRE_BEGIN` and `FIRE_END` once, for good. A meeting with the first is a job, and
//! waits until the scheduler starts it. A meeting with the second waits until that job has ended.
//!
//! Two sorts of job need more. A *firing* runs its task's code between the two meetings, and each event
//! that it proposes there needs a core. An *access* is a job at a bus or a memory that a task waits for; a
//! firing keeps its processor's core during one.

mod by_task;
mod locks;
mod saving;
mod steps;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::{replace, take};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::mapping::{Matching, Role, Rule};
use tryst_common::model::{ActorId, Model};
use tryst_common::ordered::Ordered;
use tryst_common::rounding::Carry;
use tryst_common::scheduling::{Fact, Rules};
use tryst_common::spans::Owner;
use tryst_common::sparse::SparseTable;
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::{Decision, JobDetails, Proposed};

use self::by_task::ByTask;
use super::pool::{Candidate, Pool};
use super::proposal::Place;
use super::solver::Meeting;
use crate::scheduling::{Account, Body, Ending, Job, JobId, Next, Scheduler, TieBreak};

/// The position of `FIRE_BEGIN` in a resource's proposal.
const BEGIN: u32 = 0;
/// The position of `FIRE_END` in a resource's proposal.
const END: u32 = 1;

/// A scheduler's report seldom has more facts than this.
const USUAL_FACTS: usize = 6;

#[derive(Serialize, Deserialize)]
struct Resource {
    scheduler: Scheduler,
    /// Whether the resource is listed in [`Jobs::changed`].
    is_changed: bool,
    /// The time under which it is listed in [`Jobs::alarms`].
    alarm: Option<Ticks>,
    /// By actor: the jobs that have ended, but whose end has not met the resource's `FIRE_END` yet.
    ended: FxHashMap<ActorId, VecDeque<Box<Job>>>,
}

/// A meeting that waits until a resource's scheduler starts its job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub resource: ActorId,
    pub job: JobId,
    pub candidate: Candidate,
}

/// What a task is told as its firing begins, or as a job that it waits for ends.
#[derive(Clone, Copy)]
pub struct Handover {
    /// At a job's end: the task whose job it was.
    pub ended_task: Option<u64>,
    /// The carry with which the task goes on.
    pub carry: Carry,
    /// At the end of a job with steps: what has delayed it.
    pub account: Option<Account>,
}

#[derive(Default)]
pub struct Jobs {
    resources: SparseTable<ActorId, Resource>,
    /// The resources whose schedulers may have something to decide.
    changed: SmallVec<[ActorId; 4]>,
    /// When each scheduler next has work, with its resource.
    alarms: Ordered<(Ticks, ActorId)>,
    /// The requests, under each actor whose proposal takes part in one.
    requests: SparseTable<ActorId, SmallVec<[Request; 1]>>,
    /// When each job that has not started times out, with its resource.
    expiries: BTreeSet<(Ticks, ActorId, JobId)>,
    /// By task: the resource and the job of a firing that has started and has not proposed its end.
    firings: ByTask<(ActorId, JobId)>,
    /// By actor: the resources on which it has such firings, each with their number.
    firing_counts: SparseTable<ActorId, SmallVec<[(ActorId, u32); 1]>>,
    accesses: Accesses,
    /// The whole jobs that have ended, and whose actors have not been told.
    #[allow(clippy::vec_box, reason = "a job stays in the box that it was made in")]
    pub ended_whole: Vec<Box<Job>>,
    /// By resource and job: the rank to which locks have raised it.
    raised: BTreeMap<(ActorId, JobId), i128>,
}

/// How many accesses each task waits for. A task that waits for none is not listed.
#[derive(Default)]
struct Accesses(ByTask<u32>);

impl Accesses {
    fn begin(&mut self, task: Owner) {
        self.0.set(task, Some(self.0.get(task).unwrap_or(0) + 1));
    }

    fn end(&mut self, task: Owner) {
        self.0.set(task, self.0.get(task).map(|count| count - 1).filter(|&count| count > 0));
    }
}

/// Whether a job is an access, so that a firing keeps its core while it waits for the job.
fn is_access(rules: &Rules, job: &Job) -> bool {
    !rules.is_processor() && matches!(job.ending, Some(Ending::OfEvent(_)))
}

#[inline]
fn is_resource(pool: &Pool, place: Place) -> bool {
    pool.open[place.actor].is_resource
}

/// The resources that take part in a meeting with their event at `position`: [`BEGIN`] or [`END`].
#[inline]
fn resources_at(pool: &Pool, candidate: &Candidate, position: u32) -> impl Iterator<Item = ActorId> + use<> {
    let first = candidate.resources[position as usize];
    let mut further = Vec::new();
    if candidate.members.len() > 2 {
        let places =
            candidate.members.iter().filter(|&&place| place.position == position && is_resource(pool, place));
        further.extend(places.skip(1).map(|place| place.actor));
    }
    first.into_iter().chain(further)
}

/// The event with which the client will wait for the end of its job, if a line has such an event meet the
/// resource's `FIRE_END`.
fn ending_of(pool: &Pool, resource: ActorId, client: Place) -> Option<Ending> {
    let end = pool.open[resource].ids[END as usize]?;
    let ending = pool.mapped(client)?.ending?;
    let is_firing = pool.event(client).role == Role::FireBegin;
    let meets_resource = pool.mapping.partners_in(ending, resource).iter().any(|&(other, _)| other == end);
    meets_resource.then_some(if is_firing { Ending::OfFiring } else { Ending::OfEvent(ending) })
}

/// The resources, and the passing of their time.
impl Jobs {
    /// Whether no scheduler has anything to decide.
    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.changed.is_empty()
    }

    /// The next time at which a scheduler has work.
    #[inline]
    pub fn wake(&self) -> Option<Ticks> {
        self.alarms.first().map(|&(time, _)| time)
    }

    pub fn add_resource(&mut self, model: &Model, actor: ActorId, rules: Rules, now: Ticks) {
        let is_traced = model.trace.as_ref().is_some_and(|scope| scope.has_timeline);
        let scheduler = Scheduler::new(rules, now, is_traced);
        let resource = Resource { scheduler, is_changed: false, alarm: None, ended: FxHashMap::default() };
        self.resources.insert(actor, Box::new(resource));
    }

    /// Drops a resource with all its jobs.
    #[cold]
    pub fn remove_resource(&mut self, pool: &mut Pool, actor: ActorId) {
        self.set_alarm(actor, None);
        self.resources.take(actor);
        self.firings.retain(|(resource, _)| resource != actor);
        // A job that waits at another resource, on a line that needs this one too, can no longer start.
        let mut stranded = Vec::new();
        for (client, requests) in self.requests.iter_mut() {
            requests.retain(|request| request.resource != actor);
            if requests
                .iter()
                .flat_map(|request| &request.candidate.members)
                .any(|place| place.actor == actor)
            {
                stranded.push(client);
            }
        }
        for client in stranded {
            self.cancel_requests(pool, client, None);
            pool.fresh.push(client);
        }
    }

    #[inline]
    pub fn scheduler(&self, resource: ActorId) -> &Scheduler {
        &self.resources[resource].scheduler
    }

    /// Each resource with its scheduler, in actor order.
    pub fn schedulers(&mut self) -> impl Iterator<Item = (ActorId, &mut Scheduler)> {
        self.resources.iter_mut().map(|(actor, own)| (actor, &mut own.scheduler))
    }

    fn set_alarm(&mut self, actor: ActorId, time: Option<Ticks>) {
        let Some(resource) = self.resources.get_mut(actor) else { return };
        let old = replace(&mut resource.alarm, time);
        if old == time {
            return;
        }
        if let Some(old) = old {
            self.alarms.remove(&(old, actor));
        }
        if let Some(time) = time {
            self.alarms.insert((time, actor));
        }
    }

    /// Takes the `wanted` resources off the list of those that have changed, and gives them in actor order.
    #[inline]
    pub fn take_changed(&mut self, wanted: impl Fn(&Self, ActorId) -> bool) -> SmallVec<[ActorId; 4]> {
        let mut taken = take(&mut self.changed);
        taken.retain(|&mut actor| {
            if !wanted(self, actor) {
                self.changed.push(actor);
                return false;
            }
            self.resources.get_mut(actor).map(|resource| resource.is_changed = false).is_some()
        });
        taken.sort_unstable();
        taken
    }

    /// Gives a resource's scheduler for a change: it is brought up to the present first, and will be asked
    /// in the next dispatch.
    #[inline]
    pub fn change(&mut self, pool: &mut Pool, actor: ActorId) -> Option<&mut Scheduler> {
        self.catch_up(pool, actor);
        let resource = self.resources.get_mut(actor)?;
        if !replace(&mut resource.is_changed, true) {
            self.changed.push(actor);
        }
        Some(&mut resource.scheduler)
    }

    /// Brings a resource's scheduler up to the present, and says whether jobs or steps have ended. The
    /// proposals of their actors become fresh, so that they can be notified.
    #[inline]
    pub fn catch_up(&mut self, pool: &mut Pool, actor: ActorId) -> bool {
        let Some(Resource { scheduler, .. }) = self.resources.get_mut(actor) else { return false };
        scheduler.run_until(pool.now);
        let has_ended = !scheduler.ended.is_empty() || !scheduler.stepped.is_empty();
        if has_ended {
            self.collect_ended(pool, actor);
        }
        has_ended
    }

    /// Has each resource that has changed catch up, and gives those at which jobs or steps have ended.
    pub fn catch_up_changed(&mut self, pool: &mut Pool) -> FxHashSet<ActorId> {
        self.changed.clone().into_iter().filter(|&resource| self.catch_up(pool, resource)).collect()
    }

    fn collect_ended(&mut self, pool: &mut Pool, actor: ActorId) {
        let Resource { scheduler, ended, .. } = &mut self.resources[actor];
        pool.fresh.append(&mut scheduler.stepped);
        for job in scheduler.ended.drain(..) {
            if job.is_whole {
                self.ended_whole.push(job);
                continue;
            }
            if is_access(&scheduler.rules, &job) {
                self.accesses.end(job.owner);
            }
            let end = pool.open.get(actor).and_then(|open| open.ids[END as usize]);
            let can_meet = |end| {
                job.ending.is_some()
                    || !pool.mapping.partners_in(end, job.owner.actor).is_empty()
                    || !pool.mapping.event(end).multiway_lines.is_empty()
            };
            if end.is_some_and(can_meet) {
                pool.fresh.push(job.owner.actor);
                ended.entry(job.owner.actor).or_default().push_back(job);
            }
        }
    }

    /// Keeps a job that has ended until its end meets the resource's `FIRE_END`.
    pub fn note_ended(&mut self, resource: ActorId, job: Box<Job>) {
        if let Some(Resource { ended, .. }) = self.resources.get_mut(resource) {
            ended.entry(job.owner.actor).or_default().push_back(job);
        }
    }

    /// Whether an actor has a firing that has started and has not proposed its end.
    #[inline]
    pub fn is_firing(&self, actor: ActorId) -> bool {
        self.firing_counts.get(actor).is_some_and(|counts| !counts.is_empty())
    }

    /// After time has advanced: lists the resources whose alarms are due as changed.
    #[inline]
    pub fn advance(&mut self, pool: &mut Pool) {
        while let Some(&(time, actor)) = self.alarms.first()
            && time <= pool.now
        {
            self.set_alarm(actor, None);
            self.change(pool, actor);
        }
    }

    /// What a resource's scheduler wants next.
    pub fn next_at(&mut self, resource: ActorId) -> Option<Next> {
        let scheduler = &mut self.resources.get_mut(resource)?.scheduler;
        Some(scheduler.next(|task| self.accesses.0.get(task).is_some()))
    }

    /// For a scheduler that has nothing more to start now: notes its load, and sets its alarm.
    pub fn rest(&mut self, resource: ActorId) {
        let Some(Resource { scheduler, .. }) = self.resources.get_mut(resource) else { return };
        scheduler.note_load();
        let time = scheduler.next_change();
        self.set_alarm(resource, time);
    }

    /// Whether a job at this resource times out now.
    pub fn is_urgent(&self, resource: ActorId, now: Ticks) -> bool {
        self.expiries.range((now, resource, JobId::MIN)..=(now, resource, JobId::MAX)).next().is_some()
    }

    /// Whether any job times out now.
    #[inline]
    pub fn has_expiring(&self, now: Ticks) -> bool {
        !self.expiries.is_empty() && self.expiries.first().is_some_and(|&(time, ..)| time <= now)
    }

    /// Whether a job times out now at a resource that has something to decide.
    #[inline]
    pub fn has_urgent(&self, now: Ticks) -> bool {
        !self.expiries.is_empty() && self.changed.iter().any(|&resource| self.is_urgent(resource, now))
    }

    /// Sends a resource its scheduler's facts, and says whether it did. Spans of the timeline wait until
    /// there is another fact, so that tracing adds no rung.
    pub fn report(&mut self, resource: ActorId, decide: &mut impl FnMut(ActorId, Decision)) -> bool {
        let Some(Resource { scheduler, .. }) = self.resources.get_mut(resource) else { return false };
        let is_due = scheduler.facts.iter().any(|fact| !matches!(fact, Fact::Span(_)));
        if is_due {
            let facts = replace(&mut scheduler.facts, Vec::with_capacity(USUAL_FACTS));
            decide(resource, Decision::Report { resource, facts });
        }
        is_due
    }
}

/// The life of a job, from the proposal that asks for it to the meeting that ends it.
impl Jobs {
    /// Fills in what a new proposal's events owe to the firings that they are in: each has the priority of
    /// its firing's job, and a `FIRE_END` must meet the resource that runs that job.
    #[inline]
    pub fn annotate(&self, actor: ActorId, proposed: &mut Proposed) {
        if self.resources.is_unused() {
            return;
        }
        for event in &mut proposed.events {
            let Some((resource, job)) = self.firings.get(Owner { actor, task: event.job.task }) else {
                continue;
            };
            event.job.firing_priority = self.scheduler(resource).job(job).map(|job| job.priority);
            if event.role == Role::FireEnd {
                event.with = event.with.or(Some(resource));
            }
        }
    }

    /// Cancels the jobs that an actor's proposal has asked for, as that proposal goes. `notified` is its
    /// event that has taken place, if one has.
    #[inline]
    pub fn withdraw(&mut self, pool: &mut Pool, actor: ActorId, notified: Option<Place>) {
        if !self.resources.is_unused() {
            if self.requests.get(actor).is_some_and(|requests| !requests.is_empty()) {
                self.cancel_requests(pool, actor, notified);
            }
            self.review_firings(pool, actor);
        }
    }

    fn cancel_requests(&mut self, pool: &mut Pool, actor: ActorId, notified: Option<Place>) {
        for Request { resource, job: id, candidate } in take(self.requests.entry(actor)) {
            let Some(scheduler) = self.change(pool, resource) else { continue };
            let was_blocked = scheduler.is_blocked(id);
            let has_started = notified.is_some_and(|place| candidate.members.contains(&place));
            let Some(job) = scheduler.cancel(id, has_started) else { continue };
            if is_access(&scheduler.rules, &job) && !was_blocked {
                self.accesses.end(job.owner);
            }
            if let Some(time) = job.expires {
                self.expiries.remove(&(time, resource, id));
            }
        }
    }

    /// Has the schedulers of an actor's firings look again, since what the actor waits for decides whether
    /// those keep their cores.
    #[inline]
    fn review_firings(&mut self, pool: &mut Pool, actor: ActorId) {
        for position in 0..self.firing_counts.get(actor).map_or(0, SmallVec::len) {
            let (resource, _) = self.firing_counts[actor][position];
            self.change(pool, resource);
        }
    }

    /// Takes the meetings out of `candidates` that must wait for a scheduler, and queues their jobs.
    #[inline]
    pub fn sift(&mut self, model: &Model, pool: &mut Pool, candidates: &mut Vec<Candidate>) {
        if !self.resources.is_unused() {
            candidates.retain(|candidate| self.may_meet(model, pool, candidate));
        }
    }

    fn may_meet(&mut self, model: &Model, pool: &mut Pool, candidate: &Candidate) -> bool {
        let Some(client) = candidate.client else { return false };
        if candidate.resources[END as usize].is_some() {
            if pool.event(client).role == Role::FireEnd {
                self.end_body(pool, client);
            }
            let has_ended = resources_at(pool, candidate, END)
                .all(|resource| self.ended_job(pool, resource, client).is_some());
            if has_ended {
                // A resource's `FIRE_END` meets one task in an iteration, so any others must come up again.
                pool.held_back.push(client.actor);
            }
            return has_ended;
        }
        // Every member is asked, so that each firing that lacks a core joins its queue.
        let mut have_cores = true;
        for &place in &candidate.members {
            have_cores &= self.has_core_for(model, pool, place);
        }
        if have_cores && let Some(resource) = candidate.resources[BEGIN as usize] {
            self.request(model, pool, candidate, client, resource);
            return false;
        }
        have_cores
    }

    /// Whether an event has the core that it needs if it is inside a firing. If not, the firing queues for one.
    fn has_core_for(&mut self, model: &Model, pool: &mut Pool, place: Place) -> bool {
        let event = pool.event(place);
        let owner = Owner { actor: place.actor, task: event.job.task };
        let Some((resource, job)) = self.firings.get(owner) else { return true };
        if event.role == Role::FireBegin {
            // The task begins its next firing, so the last one's body is over.
            self.end_body(pool, place);
            return true;
        }
        if event.job.step.is_some() {
            return self.is_step_done(model, pool, place, resource, job);
        }
        let scheduler = self.scheduler(resource);
        if event.role == Role::Ending
            || scheduler.has_core(job)
            || scheduler.job(job).is_some_and(Job::is_aborted)
        {
            return true;
        }
        // An event whose own job is queued already no longer needs its firing's core.
        let is_queued = |request: &Request| {
            request.candidate.members.contains(&place)
                && self
                    .resources
                    .get(request.resource)
                    .is_some_and(|own| !own.scheduler.is_blocked(request.job))
        };
        if self.requests.get(place.actor).is_some_and(|requests| requests.iter().any(is_queued)) {
            return true;
        }
        if let Some(scheduler) = self.change(pool, resource) {
            scheduler.set_body(job, Body::NeedsCore, Carry::default());
        }
        false
    }

    /// If the task that has proposed this event is in a firing, tells the scheduler that its body has ended.
    fn end_body(&mut self, pool: &mut Pool, place: Place) {
        let JobDetails { task, carry, .. } = pool.event(place).job;
        let owner = Owner { actor: place.actor, task };
        let Some((resource, job)) = self.firings.get(owner) else { return };
        self.firings.set(owner, None);
        self.firing_counts.entry(place.actor).retain(|(other, count)| {
            *count -= u32::from(*other == resource);
            *count > 0
        });
        if let Some(scheduler) = self.change(pool, resource) {
            scheduler.set_body(job, Body::Ended, carry);
        }
    }

    /// The ended job that the client's event waits for, as a position among its actor's at this resource.
    fn ended_job(&self, pool: &Pool, resource: ActorId, client: Place) -> Option<usize> {
        let event = pool.event(client);
        // Of an actor's tasks that wait for the same `.end`, only the first proposes it, on behalf of all.
        let fits = |job: &Job| match job.ending {
            None => true,
            Some(Ending::OfFiring) => event.role == Role::FireEnd && job.owner.task == event.job.task,
            Some(Ending::OfEvent(id)) => pool.open[client.actor].ids[client.position as usize] == Some(id),
        };
        self.resources.get(resource)?.ended.get(&client.actor)?.iter().position(|job| fits(job))
    }

    /// Queues the job of a meeting, unless it is queued already.
    fn request(
        &mut self,
        model: &Model,
        pool: &mut Pool,
        candidate: &Candidate,
        client: Place,
        resource: ActorId,
    ) {
        let is_alive = |request: &&Request| {
            self.resources.get(request.resource).is_some_and(|own| own.scheduler.job(request.job).is_some())
        };
        let known = || self.requests.get(client.actor).into_iter().flatten().filter(is_alive);
        let is_duplicate = known().any(|request| request.candidate.members.contains(&client));
        if let Some(request) = known().find(|request| request.candidate == *candidate).cloned() {
            self.set_blocked(pool, &request, false);
            return;
        }
        let Some(job) = self.add_job(model, pool, candidate, client, resource, is_duplicate) else { return };
        if let Some(time) = pool.event(client).job.expires {
            self.expiries.insert((time, resource, job));
        }
        for place in candidate.members.iter().filter(|&&place| !is_resource(pool, place)) {
            let request = Request { resource, job, candidate: candidate.clone() };
            self.requests.entry(place.actor).push(request);
        }
    }

    /// The request that a queued job stands for.
    pub fn request_of(&self, resource: ActorId, job: JobId) -> Option<&Request> {
        let actor = self.scheduler(resource).job(job)?.owner.actor;
        self.requests.get(actor)?.iter().find(|request| request.resource == resource && request.job == job)
    }

    /// Gives a meeting's job to a scheduler. If that could never run it, the resource is told why instead.
    fn add_job(
        &mut self,
        model: &Model,
        pool: &mut Pool,
        candidate: &Candidate,
        client: Place,
        resource: ActorId,
        is_duplicate: bool,
    ) -> Option<JobId> {
        self.change(pool, resource);
        let scheduler = &mut self.resources.get_mut(resource)?.scheduler;
        let meeting = Meeting { model, pool, candidate };
        let terms = meeting.terms(candidate.members.iter().position(|&place| place == client)?);
        let mut job = match Job::new(model, &scheduler.rules, client.actor, pool.event(client), terms) {
            Ok(job) if scheduler.can_run(&job) => job,
            Ok(_) => {
                let name = model.name(client.actor);
                let why =
                    format!("the job of `{name}` needs a `slot`, counted from 0, that is long enough for it");
                scheduler.facts.push(Fact::Refused(why));
                return None;
            }
            Err(error) => {
                scheduler.facts.push(Fact::Refused(format!("{error:#}")));
                return None;
            }
        };
        job.is_duplicate = is_duplicate;
        job.ending = ending_of(pool, resource, client);
        if job.ending == Some(Ending::OfFiring) {
            job.body = Body::UnderWay;
        }
        if is_access(&scheduler.rules, &job) {
            self.accesses.begin(job.owner);
        }
        let on_line = || meeting.mentions(Rule::Priority).map(|mention| mention.position).min();
        let position = if pool.mapping.has_rules { on_line() } else { None };
        let stated = (pool.urgency(candidate), position.unwrap_or(u32::MAX));
        let by_choice_rule = match model.matching {
            Matching::Fair => pool.readiness(client),
            Matching::Ptolemy => (InstantKey::default(), client.actor.into()),
        };
        Some(scheduler.add(job, TieBreak { stated, by_choice_rule }))
    }

    /// Takes a job out of its queue because a lock or a solver refuses it, or puts it back because its
    /// meeting has come up again.
    pub fn set_blocked(&mut self, pool: &mut Pool, request: &Request, is_blocked: bool) {
        let Some(scheduler) = self.change(pool, request.resource) else { return };
        if scheduler.set_blocked(request.job, is_blocked)
            && let Some(job) = scheduler.job(request.job)
            && is_access(&scheduler.rules, job)
        {
            let owner = job.owner;
            if is_blocked {
                self.accesses.end(owner);
            } else {
                self.accesses.begin(owner);
            }
            self.review_firings(pool, owner.actor);
        }
    }

    /// Starts a request's job, as its meeting takes place. Any other resource on the line gets the job too,
    /// as one that has started and waits for a core.
    pub fn start(&mut self, model: &Model, pool: &mut Pool, request: &Request) {
        let candidate = &request.candidate;
        let Some(client) = candidate.client else { return };
        if let Some(time) = pool.event(client).job.expires {
            self.expiries.remove(&(time, request.resource, request.job));
        }
        for resource in resources_at(pool, candidate, BEGIN) {
            let has_picked_it = resource == request.resource;
            let id = if has_picked_it {
                Some(request.job)
            } else {
                self.add_job(model, pool, candidate, client, resource, false)
            };
            let Some((id, scheduler)) = id.zip(self.change(pool, resource)) else { continue };
            scheduler.start(id, has_picked_it);
            scheduler.note_load();
            let Some(job) = scheduler.job(id).filter(|job| job.body == Body::UnderWay) else { continue };
            let owner = job.owner;
            self.end_body(pool, client);
            self.firings.set(owner, Some((resource, id)));
            let counts = self.firing_counts.entry(owner.actor);
            match counts.iter_mut().find(|(other, _)| *other == resource) {
                Some((_, count)) => *count += 1,
                None => counts.push((resource, 1)),
            }
        }
    }

    /// For a meeting that takes place: forgets the jobs that it ends, and gives what their task must be told.
    #[inline]
    pub fn hand_over(&mut self, pool: &Pool, candidate: &Candidate) -> Option<Handover> {
        if self.resources.is_unused() {
            return None;
        }
        let client = candidate.client?;
        let mut at_end = None;
        for resource in resources_at(pool, candidate, END) {
            let position = self.ended_job(pool, resource, client)?;
            let job = self.resources.get_mut(resource)?.ended.get_mut(&client.actor)?.remove(position)?;
            let account = job.steps.as_ref().map(|steps| steps.account);
            at_end =
                job.ending.map(|_| Handover { ended_task: Some(job.owner.task), carry: job.carry, account });
        }
        let event = pool.event(client);
        if event.job.step.is_some() {
            self.finish_step(Owner { actor: client.actor, task: event.job.task });
        }
        if event.role != Role::FireBegin {
            return at_end;
        }
        let (resource, job) = self.firings.get(Owner { actor: client.actor, task: event.job.task })?;
        Some(Handover { ended_task: None, carry: self.scheduler(resource).job(job)?.carry, account: None })
    }
}
