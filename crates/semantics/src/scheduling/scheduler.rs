//! Which of a resource's jobs runs on which core, and until when. It knows nothing of meetings.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tryst_common::mapping::priority_rank;
use tryst_common::model::ActorId;
use tryst_common::results::Cutoff;
use tryst_common::rounding::{Carry, Exact};
use tryst_common::scheduling::{Discipline, Fact, Rules};
use tryst_common::spans::{Activity, Owner, Span};
use tryst_common::stats::Open;
use tryst_common::time::{InstantKey, Resolution, Ticks};

use super::slots::Frame;
use super::spans::{extend_timeline, span_of_job};
use super::{Body, Job};

/// Counts a resource's jobs.
pub type JobId = u64;

/// What orders jobs of one rank that arrive at one time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    /// What the model says: the priority, and the place in a `priority:` line.
    pub stated: (Reverse<i128>, u32),
    /// The rule for choices, which an explorer may set aside.
    pub tie: (InstantKey, u64),
}

/// A job's place in the queue. The least goes first, and only a lower rank preempts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    rank: i128,
    joined: Ticks,
    node_state: NodeState,
    order: Order,
    id: JobId,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NodeState {
    Started,
    New,
    /// Its quantum is used up.
    Rotated,
}

#[derive(Clone, Copy, PartialEq)]
enum Whereabouts {
    Queued,
    /// It has not started, and waits for a lock or for a solver's consent.
    Blocked,
    OnCore,
    /// Its firing waits for something else than a core.
    Suspended,
}

struct Entry {
    job: Job,
    place: Place,
    whereabouts: Whereabouts,
    /// When it came there.
    since: Ticks,
    /// The work that is left when it next gets a core; `None` until it starts.
    left: Option<Exact>,
}

/// Its times are ticks, each with the carry that makes it exact, so that rounding does not add up from job to job.
#[derive(Default)]
struct Core {
    job: Option<JobId>,
    switching: Ticks,
    work_left: (Ticks, Carry),
    quantum_left: Option<(Ticks, Carry)>,
    /// When its last job left it, or its present one came.
    changed: Option<(Ticks, Carry)>,
    last_owner: Option<Owner>,
    span: Option<Span>,
}

/// What a scheduler wants next.
pub enum Next {
    Nothing,
    /// This job can start, on a core that is free or by preempting another.
    Start {
        job: JobId,
        preempts: bool,
    },
    /// This firing has a core again, and its task must go on before anything else is decided.
    Resume(ActorId),
}

pub struct Scheduler {
    pub rules: Rules,
    frame: Option<Frame>,
    is_traced: bool,
    now: Ticks,
    cores: Vec<Core>,
    entries: FxHashMap<JobId, Entry>,
    /// One for each slot, or just one.
    queues: Vec<BTreeSet<Place>>,
    serial: u64,
    last_turns: FxHashMap<ActorId, u64>,
    told_busy: u32,
    pub facts: Vec<Fact>,
    /// The jobs that have ended, until the caller takes them.
    pub ended: Vec<Job>,
}

impl Scheduler {
    pub fn new(rules: Rules, now: Ticks, is_traced: bool) -> Self {
        Self {
            frame: Frame::new(&rules.slots),
            is_traced,
            now,
            cores: (0..rules.cores).map(|_| Core::default()).collect(),
            entries: FxHashMap::default(),
            queues: vec![BTreeSet::new(); rules.slots.len().max(1)],
            serial: 0,
            last_turns: FxHashMap::default(),
            told_busy: 0,
            facts: Vec::new(),
            ended: Vec::new(),
            rules,
        }
    }

    /// `None` once it has ended or is cancelled.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.entries.get(&id).map(|entry| &entry.job)
    }

    fn entry(&mut self, id: JobId) -> &mut Entry {
        self.entries.get_mut(&id).expect("queues and cores have only jobs that are there")
    }

    pub fn queued(&self) -> usize {
        self.queues.iter().map(BTreeSet::len).sum()
    }

    /// Whether the job could ever run: one that cannot be preempted must fit its slot.
    pub fn can_run(&self, job: &Job) -> bool {
        let work = if self.rules.is_preemptive { 1 } else { job.work.ticks };
        let needed = self.rules.switch_cost.ticks.saturating_add(work);
        self.frame.is_none()
            || self.rules.slots.get(job.slot).is_some_and(|length| length.ticks.max(1) >= needed)
    }

    pub fn add(&mut self, job: Job, order: Order) -> JobId {
        self.serial += 1;
        let rank = match self.rules.discipline {
            Discipline::Priority => -priority_rank(job.priority),
            Discipline::EarliestDeadline => job.deadline.unwrap_or(i128::MAX),
            Discipline::RoundRobin if self.rules.quantum.is_none() => {
                self.last_turns.get(&job.owner.actor).map_or(0, |&turn| turn.into())
            }
            _ => 0,
        };
        let place = Place { rank, joined: job.arrived, node_state: NodeState::New, order, id: self.serial };
        self.queues[job.slot].insert(place);
        let entry = Entry { since: job.arrived, job, place, whereabouts: Whereabouts::Queued, left: None };
        self.entries.insert(place.id, entry);
        place.id
    }

    /// Takes a job from where it is, and ends its span there.
    fn relocate(&mut self, id: JobId, to: Whereabouts) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let (from, since) =
            (std::mem::replace(&mut entry.whereabouts, to), std::mem::replace(&mut entry.since, self.now));
        let queue = &mut self.queues[entry.job.slot];
        if from == Whereabouts::Queued {
            queue.remove(&entry.place);
        }
        if to == Whereabouts::Queued {
            queue.insert(entry.place);
        }
        let activity = match from {
            Whereabouts::Queued if entry.left.is_none() => Activity::Ready,
            // A firing that is under way has the spans of what it waits for.
            Whereabouts::Queued if entry.job.body == Body::Ended => Activity::Preempted,
            Whereabouts::Blocked => Activity::Blocked,
            _ => return,
        };
        if self.is_traced && since < self.now && !entry.job.is_duplicate {
            self.facts.push(Fact::Span(span_of_job(&entry.job, activity, None, since, self.now)));
        }
    }

    /// Drops a job that has not started. With `has_started_elsewhere`, its wait is drawn there.
    pub fn cancel(&mut self, id: JobId, has_started_elsewhere: bool) -> Option<Job> {
        let job = &mut self.entries.get_mut(&id).filter(|entry| entry.left.is_none())?.job;
        job.is_duplicate |= has_started_elsewhere || job.is_among_tasks;
        self.relocate(id, Whereabouts::Suspended);
        self.entries.remove(&id).map(|entry| entry.job)
    }

    /// Takes a job that has not started out of the queue, or puts it back in its place. Says whether that is a change.
    pub fn set_blocked(&mut self, id: JobId, is_blocked: bool) -> bool {
        let to = if is_blocked { Whereabouts::Blocked } else { Whereabouts::Queued };
        let is_change =
            self.entries.get(&id).is_some_and(|entry| entry.left.is_none() && entry.whereabouts != to);
        if is_change {
            self.relocate(id, to);
        }
        is_change
    }

    pub fn is_blocked(&self, id: JobId) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.whereabouts == Whereabouts::Blocked)
    }

    pub fn has_core(&self, id: JobId) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.whereabouts == Whereabouts::OnCore)
    }

    /// A firing has come to an event or to its end, for either of which it needs a core. `carry` is its task's.
    pub fn set_body(&mut self, id: JobId, body: Body, carry: Carry) {
        match self.cores.iter().position(|core| core.job == Some(id)) {
            Some(core) => self.plan_work(id, core, carry),
            None => self.relocate(id, Whereabouts::Queued),
        }
        self.entry(id).job.body = body;
    }

    /// Lets time pass, no further than [`Self::next_change`].
    pub fn run_until(&mut self, now: Ticks) {
        let before = self.now;
        self.now = now.max(before);
        let (now, elapsed) = (self.now, self.now - before);
        for (number, core) in (0..).zip(&mut self.cores) {
            let Some(entry) = core.job.and_then(|id| self.entries.get_mut(&id)) else {
                if self.is_traced {
                    let idle = Span {
                        from: before,
                        to: now,
                        activity: Activity::Idle,
                        core: Some(number),
                        job: None,
                        is_tasks: false,
                    };
                    extend_timeline(idle, &mut core.span, &mut self.facts);
                }
                continue;
            };
            let (switched, is_computing) = (elapsed.min(core.switching), entry.job.body == Body::Ended);
            core.switching -= switched;
            if let Some((left, _)) = &mut core.quantum_left {
                *left = left.saturating_sub(elapsed - switched);
            }
            if is_computing {
                core.work_left.0 = core.work_left.0.saturating_sub(elapsed - switched);
            }
            if self.is_traced {
                let work = if is_computing { Activity::Running } else { Activity::Stalled };
                for (activity, from, to) in
                    [(Activity::Switching, before, before + switched), (work, before + switched, now)]
                {
                    let mut span = span_of_job(&entry.job, activity, Some(number), from, to);
                    span.is_tasks &= is_computing;
                    extend_timeline(span, &mut core.span, &mut self.facts);
                }
            }
            if is_computing
                && core.work_left.0 == 0
                && core.switching == 0
                && let Some(Entry { mut job, .. }) = core.job.take().and_then(|id| self.entries.remove(&id))
            {
                job.carry = core.work_left.1;
                core.changed = Some((now, job.carry));
                self.facts.extend(core.span.take().map(Fact::Span));
                self.facts.push(Fact::Ended {
                    response: now - job.released,
                    is_missed: job.deadline.map(|deadline| i128::from(now) > deadline),
                    energy: job.energy,
                    work: job.work,
                });
                self.ended.push(job);
            }
        }
    }

    /// The present slot, and what is left of it.
    fn slot(&self) -> (usize, Option<Ticks>) {
        self.frame
            .as_ref()
            .map(|frame| frame.at(self.now))
            .map_or((0, None), |(slot, left)| (slot, Some(left)))
    }

    /// Gives cores to the jobs that have started, up to the first that has not. Call it once every job
    /// that arrives at this time has been added. `is_stalled` says whether a task waits for a bus or a memory.
    pub fn next(&mut self, is_stalled: impl Fn(Owner) -> bool) -> Next {
        let (slot, slot_left) = self.slot();
        let is_processor = self.rules.is_processor();
        let is_away = |job: &Job| job.body == Body::UnderWay && !(is_processor && is_stalled(job.owner));
        for core in 0..self.cores.len() {
            let Some(id) = self.cores[core].job else { continue };
            let job = &self.entries[&id].job;
            let quantum_end =
                self.cores[core].quantum_left.filter(|&(left, _)| left == 0).map(|(_, carry)| carry);
            let to = match is_away(job) {
                true => Whereabouts::Suspended,
                false if quantum_end.is_some() || job.slot != slot => Whereabouts::Queued,
                false => continue,
            };
            if quantum_end.is_some() {
                let now = self.now;
                let place = &mut self.entry(id).place;
                *place = Place { joined: now, node_state: NodeState::Rotated, ..*place };
            }
            self.vacate(core, to, quantum_end.or(self.carry_of(core)).unwrap_or_default());
        }
        while let Some(&place) = self.queues[slot].first() {
            let Entry { job, left, .. } = &self.entries[&place.id];
            if left.is_some() && is_away(job) {
                self.relocate(place.id, Whereabouts::Suspended);
                continue;
            }
            let Some(core) = self.core_for(place, job.owner) else { break };
            let switching =
                if self.cores[core].last_owner == Some(job.owner) { 0 } else { self.rules.switch_cost.ticks };
            let needed = left.unwrap_or(job.work).ticks.saturating_add(switching);
            if !self.rules.is_preemptive && slot_left.is_some_and(|slot_left| needed > slot_left) {
                break;
            } else if left.is_none() {
                return Next::Start { job: place.id, preempts: self.cores[core].job.is_some() };
            }
            self.give_core(place.id, core);
            let job = &mut self.entry(place.id).job;
            if job.body == Body::NeedsCore {
                job.body = Body::UnderWay;
                return Next::Resume(job.owner.actor);
            }
        }
        Next::Nothing
    }

    /// The jobs that nothing but the rule for choices puts behind this one, and that one first.
    pub fn tied_with(&self, id: JobId) -> impl Iterator<Item = JobId> {
        let Entry { place, job, .. } = &self.entries[&id];
        let stated = |place: &Place| (place.rank, place.joined, place.node_state, place.order.stated);
        let room = self.slot().1.filter(|_| !self.rules.is_preemptive).unwrap_or(Ticks::MAX);
        let fits = move |other: &JobId| {
            *other == id
                || self.entries[other].job.work.ticks.saturating_add(self.rules.switch_cost.ticks) <= room
        };
        let tied =
            self.queues[job.slot].range(place..).take_while(move |other| stated(other) == stated(place));
        tied.map(|other| other.id).filter(fits)
    }

    /// Starts a job. It gets a core at once if it is the one that [`Self::next`] has named, or one tied with that.
    pub fn start(&mut self, id: JobId, takes_core: bool) {
        let Entry { place, job, .. } = self.entry(id);
        job.is_duplicate = false;
        let (place, owner, work) = (*place, job.owner, job.work);
        self.relocate(id, Whereabouts::Suspended);
        let core = self.core_for(place, owner).filter(|_| takes_core);
        let entry = self.entry(id);
        entry.left = Some(work);
        entry.place.node_state = NodeState::Started;
        match core {
            Some(core) => self.give_core(id, core),
            None => self.relocate(id, Whereabouts::Queued),
        }
    }

    /// If a core has changed jobs at the present tick: exactly when.
    fn carry_of(&self, core: usize) -> Option<Carry> {
        self.cores[core].changed.filter(|&(time, _)| time == self.now).map(|(_, carry)| carry)
    }

    /// Takes a core from its job, at the exact time that `carry` gives.
    fn vacate(&mut self, number: usize, to: Whereabouts, carry: Carry) {
        let core = &mut self.cores[number];
        let Some(id) = core.job.take() else { return };
        core.changed = Some((self.now, carry));
        let (ticks, at_end) = core.work_left;
        let (has_worked, entry) = (core.switching == 0, self.entry(id));
        if has_worked && entry.job.body == Body::Ended {
            entry.left = Some(carry.until(ticks, at_end));
        }
        self.relocate(id, to);
    }

    fn give_core(&mut self, id: JobId, number: usize) {
        let job = &self.entries[&id].job;
        let (owner, arrival) = (job.owner, (job.arrived == self.now).then_some(job.carry));
        let mut carry = self.carry_of(number).or(arrival).unwrap_or_default();
        self.vacate(number, Whereabouts::Queued, carry);
        self.relocate(id, Whereabouts::OnCore);
        if self.rules.discipline == Discipline::RoundRobin {
            self.serial += 1;
            self.last_turns.insert(owner.actor, self.serial);
        }
        let core = &mut self.cores[number];
        core.job = Some(id);
        core.changed = Some((self.now, carry));
        let is_switch = core.last_owner.replace(owner) != Some(owner);
        core.switching = if is_switch { carry.round(self.rules.switch_cost) } else { 0 };
        core.quantum_left = self.rules.quantum.map(|quantum| {
            let mut at_end = carry;
            (at_end.round(quantum.at_least_a_tick()), at_end)
        });
        self.entry(id).job.carry = carry;
        self.plan_work(id, number, carry);
    }

    /// Works out when a job will end, if its work begins at the exact time that `carry` gives.
    fn plan_work(&mut self, id: JobId, number: usize, mut carry: Carry) {
        let mut ticks = carry.round(self.entry(id).left.unwrap_or_default());
        // Rounding up must not carry a job that cannot be preempted past the end of its slot.
        if let Some(room) =
            self.slot().1.filter(|_| !self.rules.is_preemptive && self.entries[&id].job.work.ticks < ticks)
        {
            ticks -= u64::from(ticks + self.cores[number].switching > room);
        }
        self.cores[number].work_left = (ticks, carry);
    }

    /// A free core, the task's last if it can be; or else the one whose job this one most outranks.
    fn core_for(&self, place: Place, owner: Owner) -> Option<usize> {
        let cores = || self.cores.iter().enumerate();
        let free = cores()
            .filter(|(_, core)| core.job.is_none())
            .min_by_key(|(_, core)| core.last_owner != Some(owner));
        let outranked = || {
            let running = cores().filter_map(|(number, core)| Some((self.entries[&core.job?].place, number)));
            running.max().filter(|(worst, _)| self.rules.is_preemptive && place.rank < worst.rank)
        };
        free.map(|(number, _)| number).or_else(|| outranked().map(|(_, number)| number))
    }

    /// When a job next ends, or a quantum or slot does.
    pub fn next_change(&self) -> Option<Ticks> {
        let ends = self.cores.iter().filter_map(|core| {
            let entry = &self.entries[&core.job?];
            let work = (entry.job.body == Body::Ended).then_some(core.work_left.0);
            Some(core.switching.saturating_add(tryst_common::rungs::earliest(
                work,
                core.quantum_left.map(|(left, _)| left),
            )?))
        });
        let slot_end = self.slot().1.filter(|_| self.busy_cores() > 0 || self.queued() > 0);
        ends.chain(slot_end).min().map(|wait| self.now.saturating_add(wait))
    }

    fn busy_cores(&self) -> u32 {
        self.cores.iter().filter(|core| core.job.is_some()).count() as u32
    }

    pub fn note_load(&mut self) {
        let busy = self.busy_cores();
        if std::mem::replace(&mut self.told_busy, busy) != busy {
            self.facts.push(Fact::BusyCores(busy));
        }
    }

    /// Adds the last facts: the spans under way at the `last` time, and the jobs that have not ended.
    pub fn close(&mut self, last: Ticks, cutoff: Cutoff, resolution: Resolution) {
        self.run_until(last);
        self.note_load();
        self.facts.extend(self.cores.iter_mut().filter_map(|core| core.span.take().map(Fact::Span)));
        let (mut responses, mut missed) = (Open::default(), None);
        let mut ids: Vec<_> = self.entries.keys().copied().collect();
        ids.sort_unstable();
        for job in ids.iter().map(|id| &self.entries[id].job).filter(|job| !job.is_duplicate) {
            responses.pool(Open::aged(resolution.time(cutoff.time.saturating_sub(job.released))));
            if let Some(deadline) = job.deadline {
                *missed.get_or_insert(0) += u64::from(deadline < cutoff.missed_before.into());
            }
        }
        self.facts.push(Fact::Unfinished { responses, missed });
        for id in ids {
            self.relocate(id, Whereabouts::Suspended);
        }
    }
}
