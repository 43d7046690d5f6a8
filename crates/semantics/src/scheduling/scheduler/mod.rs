//! One resource's scheduler: it decides which job runs on which core, and until when.

mod entries;
mod ranks;
mod reports;
mod steps;

use std::cmp::Reverse;
use std::ops::Bound::{Excluded, Included};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tryst_common::mapping::priority_rank;
use tryst_common::model::ActorId;
use tryst_common::ordered::Ordered;
use tryst_common::rounding::{Carry, Exact};
use tryst_common::scheduling::{Discipline, Fact, Rules, Step};
use tryst_common::spans::{Activity, Owner, Span};
use tryst_common::time::{InstantKey, Ticks};

use self::entries::Entries;
pub use self::entries::JobId;
use self::ranks::Ranks;
use super::job::{Body, Job};
use super::slots::Frame;
use super::spans::{extend_timeline, span_of_job};

/// Orders the jobs that have the same rank and join the queue at the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TieBreak {
    /// What the model says: the job's priority, and then its position on a `priority:` line.
    pub stated: (Reverse<i128>, u32),
    /// The order that the rule for choices gives. A schedule may set it aside.
    pub by_choice_rule: (InstantKey, u64),
}

/// Sorts a queue. The fields are in the order that they sort by, and the least key goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct QueueKey {
    /// What the discipline orders by, such as the priority or the deadline. Only a lower rank preempts.
    rank: i128,
    /// When the job arrived, or last used up its quantum.
    joined: Ticks,
    precedence: Precedence,
    tie_break: TieBreak,
    id: JobId,
}

/// Which of the jobs that joined the queue at the same time goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Precedence {
    /// It has had a core before, and was preempted or suspended.
    Started,
    New,
    /// It has just used up its quantum.
    Rotated,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum JobState {
    Queued,
    /// It has not started, and waits for a lock or for a solver's consent.
    Blocked,
    OnCore,
    /// It is a firing that waits for something other than a core.
    Suspended,
}

/// A job, and where it stands with the scheduler.
#[derive(Serialize, Deserialize)]
struct Entry {
    job: Box<Job>,
    key: QueueKey,
    /// What the rank in its key is made of.
    ranks: Ranks,
    state: JobState,
    /// When it came into that state.
    since: Ticks,
    /// The work that is left when it next gets a core; `None` until it starts.
    left: Option<Exact>,
}

/// One core. Most of its times are ticks with the carry that makes them exact, so that rounding does not add
/// up from job to job.
#[derive(Default, Serialize, Deserialize)]
struct Core {
    job: Option<JobId>,
    /// The ticks that are left of the switch to its job.
    switching: Ticks,
    work_left: (Ticks, Carry),
    quantum_left: Option<(Ticks, Carry)>,
    /// When its last job left it, or its present one came.
    changed: Option<(Ticks, Carry)>,
    last_owner: Option<Owner>,
    /// The span of its timeline that is still open.
    span: Option<Box<Span>>,
    /// What the last [`Fact::CoreLoad`] said of it.
    is_reported_busy: bool,
}

/// What a scheduler wants next.
pub enum Next {
    /// No job can start now.
    Nothing,
    /// This job can start, on a core that is free or by preempting another.
    Start { job: JobId, preempts: bool },
    /// This firing has a core again, and its task must go on before anything else is decided.
    Resume(ActorId),
}

#[derive(Serialize, Deserialize)]
pub struct Scheduler {
    pub rules: Rules,
    /// The slots, under time division.
    frame: Option<Frame>,
    is_traced: bool,
    /// The time up to which the cores have run.
    now: Ticks,
    cores: Vec<Core>,
    entries: Entries,
    /// The jobs that are ready: a queue for each slot, or just one.
    queues: Vec<Ordered<QueueKey>>,
    /// Numbers the jobs, and the turns under round robin.
    serial: u64,
    /// Under round robin: the serial number of each actor's last turn.
    last_turns: FxHashMap<ActorId, u64>,
    /// The number in the last [`Fact::BusyCores`].
    reported_busy_cores: u32,
    /// What the resource has yet to be told.
    pub facts: Vec<Fact>,
    /// The jobs that have ended, until the caller takes them.
    #[allow(clippy::vec_box, reason = "a job stays in the box that it was made in")]
    pub ended: Vec<Box<Job>>,
    /// The actors whose jobs have done a step, until the caller takes them.
    pub stepped: Vec<ActorId>,
    /// Whether any job has asked for an account. Keeping those costs time.
    keeps_accounts: bool,
    /// A core has been given work that takes no time, and so ends before time has moved on.
    has_instant_work: bool,
}

impl Scheduler {
    pub fn new(rules: Rules, now: Ticks, is_traced: bool) -> Self {
        Self {
            frame: Frame::new(&rules.slots),
            is_traced,
            now,
            cores: (0..rules.cores).map(|_| Core::default()).collect(),
            entries: Entries::default(),
            queues: vec![Ordered::default(); rules.slots.len().max(1)],
            serial: 0,
            last_turns: FxHashMap::default(),
            reported_busy_cores: 0,
            facts: Vec::new(),
            ended: Vec::new(),
            stepped: Vec::new(),
            keeps_accounts: false,
            has_instant_work: false,
            rules,
        }
    }

    /// A job, or `None` once it has ended or been cancelled.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.entries.get(&id).map(|entry| &*entry.job)
    }

    fn entry(&mut self, id: JobId) -> &mut Entry {
        self.entries.get_mut(&id).expect("queues and cores have only jobs that are there")
    }

    /// How many jobs are ready and have no core.
    pub fn queued(&self) -> usize {
        self.queues.iter().map(Ordered::len).sum()
    }

    /// Whether the job could ever run: one that cannot be preempted must fit its slot.
    pub fn can_run(&self, job: &Job) -> bool {
        let work = if self.rules.is_preemptive { 1 } else { job.work.ticks };
        let needed = self.rules.switch_cost.ticks.saturating_add(work);
        self.frame.is_none()
            || self.rules.slots.get(job.slot).is_some_and(|length| length.ticks.max(1) >= needed)
    }

    /// Queues a job. [`Self::can_run`] must hold for it.
    pub fn add(&mut self, job: Box<Job>, tie_break: TieBreak) -> JobId {
        self.serial += 1;
        let rank = match self.rules.discipline {
            Discipline::Priority => -priority_rank(job.priority),
            Discipline::EarliestDeadline => job.deadline.unwrap_or(i128::MAX),
            Discipline::RoundRobin if self.rules.quantum.is_none() => {
                self.last_turns.get(&job.owner.actor).map_or(0, |&turn| turn.into())
            }
            _ => 0,
        };
        let id = self.entries.next_id(self.serial);
        let key = QueueKey { rank, joined: job.arrived, precedence: Precedence::New, tie_break, id };
        self.queues[job.slot].insert(key);
        self.keeps_accounts |= job.steps.is_some();
        let ranks = Ranks::new(rank, job.threshold.map(|priority| self.rank_of_ceiling(priority)));
        let entry = Entry { since: job.arrived, job, key, ranks, state: JobState::Queued, left: None };
        self.entries.insert(entry);
        id
    }

    /// Moves a job into or out of its queue as the new state needs, and ends its span in the old state.
    fn set_state(&mut self, id: JobId, to: JobState) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let from = std::mem::replace(&mut entry.state, to);
        let since = std::mem::replace(&mut entry.since, self.now);
        let queue = &mut self.queues[entry.job.slot];
        if from == JobState::Queued {
            queue.remove(&entry.key);
        }
        if to != JobState::Queued {
            entry.ranks.is_at_threshold = to == JobState::OnCore;
            entry.key.rank = entry.ranks.present();
        } else {
            queue.insert(entry.key);
        }
        if let Some(steps) = &mut entry.job.steps {
            let was_preempted = steps.is_preempted;
            steps.is_preempted = to == JobState::Queued && (was_preempted || from == JobState::OnCore);
            // A job that has a core again at the same time has lost nothing.
            steps.account.preemptions += u32::from(was_preempted && !steps.is_preempted && since < self.now);
        }
        let activity = match from {
            JobState::Queued if entry.left.is_none() => Activity::Ready,
            // A firing that is under way has the spans of what it waits for.
            JobState::Queued if entry.job.body.is_at_work() || entry.job.body == Body::Yielding => {
                Activity::Preempted
            }
            JobState::Blocked => Activity::Blocked,
            _ => return,
        };
        if self.is_traced && since < self.now && !entry.job.is_duplicate {
            self.facts.push(Fact::Span(Box::new(span_of_job(&entry.job, activity, None, since, self.now))));
        }
    }

    /// Drops a job, unless it has started. If it `has_started_elsewhere`, that resource draws its wait.
    pub fn cancel(&mut self, id: JobId, has_started_elsewhere: bool) -> Option<Box<Job>> {
        let job = &mut self.entries.get_mut(&id).filter(|entry| entry.left.is_none())?.job;
        job.is_duplicate |= has_started_elsewhere || job.is_among_tasks;
        self.set_state(id, JobState::Suspended);
        self.entries.remove(&id).map(|entry| entry.job)
    }

    /// Takes a job that has not started out of the queue, or puts it back in its place. Says whether that is a change.
    pub fn set_blocked(&mut self, id: JobId, is_blocked: bool) -> bool {
        let to = if is_blocked { JobState::Blocked } else { JobState::Queued };
        let is_change = self.entries.get(&id).is_some_and(|entry| entry.left.is_none() && entry.state != to);
        if is_change {
            self.set_state(id, to);
        }
        is_change
    }

    pub fn is_blocked(&self, id: JobId) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.state == JobState::Blocked)
    }

    pub fn has_core(&self, id: JobId) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.state == JobState::OnCore)
    }

    /// Notes that a firing has come to an event or to its end, for either of which it needs a core. `carry`
    /// is its task's.
    pub fn set_body(&mut self, id: JobId, body: Body, carry: Carry) {
        if self.entries[&id].job.steps.is_some() {
            return self.set_body_after_steps(id, body, carry);
        }
        match self.core_of(id) {
            Some(core) => self.plan_work(id, core, carry),
            None => self.set_state(id, JobState::Queued),
        }
        self.entry(id).job.body = body;
    }

    fn core_of(&self, id: JobId) -> Option<usize> {
        self.cores.iter().position(|core| core.job == Some(id))
    }

    /// Lets the cores run until `now`, which must not be after [`Self::next_change`].
    #[inline]
    pub fn run_until(&mut self, now: Ticks) {
        if now > self.now || self.has_instant_work {
            self.run_cores(now);
        }
    }

    fn run_cores(&mut self, now: Ticks) {
        self.has_instant_work = false;
        let before = self.now;
        self.now = now.max(before);
        let now = self.now;
        let elapsed = now - before;
        if self.keeps_accounts && elapsed > 0 {
            self.count_blocking(elapsed);
        }
        for (number, core) in (0..).zip(&mut self.cores) {
            let Some(entry) = core.job.and_then(|id| self.entries.get_mut(&id)) else {
                if self.is_traced {
                    let idle = Span {
                        from: before,
                        to: now,
                        activity: Activity::Idle,
                        core: Some(number),
                        job: None,
                        shows_task: false,
                    };
                    extend_timeline(idle, &mut core.span, &mut self.facts);
                }
                continue;
            };
            let switched = elapsed.min(core.switching);
            let is_computing = entry.job.body.is_at_work();
            core.switching -= switched;
            if let Some((left, _)) = &mut core.quantum_left {
                *left = left.saturating_sub(elapsed - switched);
            }
            if is_computing {
                core.work_left.0 = core.work_left.0.saturating_sub(elapsed - switched);
            }
            if self.is_traced {
                let step = entry.job.steps.as_ref().and_then(|steps| steps.current);
                let is_stalled = !is_computing || matches!(step, Some((Step::Stall(_), _)));
                let work = if is_stalled { Activity::Stalled } else { Activity::Running };
                for (activity, from, to) in
                    [(Activity::Switching, before, before + switched), (work, before + switched, now)]
                {
                    let mut span = span_of_job(&entry.job, activity, Some(number), from, to);
                    span.shows_task = is_computing && entry.job.ending.is_some();
                    extend_timeline(span, &mut core.span, &mut self.facts);
                }
            }
            if !is_computing || core.work_left.0 > 0 || core.switching > 0 {
                continue;
            }
            entry.job.carry = core.work_left.1;
            core.changed = Some((now, entry.job.carry));
            if entry.job.body == Body::Working {
                entry.job.body = Body::StepDone;
                self.stepped.push(entry.job.owner.actor);
            } else if let Some(Entry { job, .. }) = core.job.take().and_then(|id| self.entries.remove(&id)) {
                self.facts.extend(core.span.take().map(Fact::Span));
                self.facts.push(reports::ended(&job, now, &self.rules));
                self.ended.push(job);
            }
        }
    }

    /// The present slot, and the ticks that are left of it. Without a frame there is one slot, which never ends.
    fn slot(&self) -> (usize, Option<Ticks>) {
        let Some(frame) = &self.frame else { return (0, None) };
        let (slot, left) = frame.at(self.now);
        (slot, Some(left))
    }

    /// Gives cores to the jobs that have started, and stops at the first that has not: the caller must start
    /// that one.
    ///
    /// Call it once every job that arrives at this time has been added. `is_stalled` says whether a task
    /// waits for a bus or a memory, in which case its firing keeps its core.
    pub fn next(&mut self, is_stalled: impl Fn(Owner) -> bool) -> Next {
        let (slot, slot_left) = self.slot();
        let is_processor = self.rules.is_processor();
        let waits_elsewhere = |job: &Job| {
            matches!(job.body, Body::UnderWay | Body::StepDone)
                && !(is_processor && is_stalled(job.owner))
                && !job.steps.as_ref().is_some_and(|steps| steps.is_spinning)
        };
        // First take the cores from jobs that wait for something else, or whose quantum or slot is over.
        for core in 0..self.cores.len() {
            let Some(id) = self.cores[core].job else { continue };
            let job = &self.entries[&id].job;
            let quantum_end =
                self.cores[core].quantum_left.filter(|&(left, _)| left == 0).map(|(_, carry)| carry);
            let to = if waits_elsewhere(job) {
                JobState::Suspended
            } else if quantum_end.is_some() || job.slot != slot {
                JobState::Queued
            } else {
                continue;
            };
            if quantum_end.is_some() {
                let now = self.now;
                let key = &mut self.entry(id).key;
                *key = QueueKey { joined: now, precedence: Precedence::Rotated, ..*key };
            }
            self.vacate(core, to, quantum_end.or(self.carry_of(core)).unwrap_or_default());
        }
        // Then hand cores out, in the order of the queue.
        let mut passed_over = None;
        while let Some(&key) = match passed_over {
            None => self.queues[slot].first(),
            Some(key) => self.queues[slot].starting_at(Excluded(key)).next(),
        } {
            let Entry { job, left, .. } = &self.entries[&key.id];
            if left.is_some() && waits_elsewhere(job) {
                self.set_state(key.id, JobState::Suspended);
                continue;
            }
            let Some(core) = self.core_for(&key, job) else {
                if job.affinity.is_none() {
                    break;
                }
                // A less urgent job may still fit a core that this one cannot use.
                passed_over = Some(key);
                continue;
            };
            let switching =
                if self.cores[core].last_owner == Some(job.owner) { 0 } else { self.rules.switch_cost.ticks };
            let needed = left.unwrap_or(job.work).ticks.saturating_add(switching);
            if !self.rules.is_preemptive && slot_left.is_some_and(|slot_left| needed > slot_left) {
                break;
            } else if left.is_none() {
                return Next::Start { job: key.id, preempts: self.cores[core].job.is_some() };
            }
            self.give_core(key.id, core);
            let job = &mut self.entry(key.id).job;
            if job.body == Body::NeedsCore {
                job.body = Body::UnderWay;
                return Next::Resume(job.owner.actor);
            }
        }
        if self.keeps_accounts { self.end_a_yield() } else { Next::Nothing }
    }

    /// This job, and those that nothing but the rule for choices puts behind it.
    pub fn tied_with(&self, id: JobId) -> impl Iterator<Item = JobId> {
        let Entry { key, job, .. } = &self.entries[&id];
        let stated = |key: &QueueKey| (key.rank, key.joined, key.precedence, key.tie_break.stated);
        let room = self.slot().1.filter(|_| !self.rules.is_preemptive).unwrap_or(Ticks::MAX);
        let fits = move |other: &JobId| {
            let Entry { key, job, .. } = &self.entries[other];
            let needed = job.work.ticks.saturating_add(self.rules.switch_cost.ticks);
            *other == id || needed <= room && self.core_for(key, job).is_some()
        };
        let tied = self.queues[job.slot]
            .starting_at(Included(*key))
            .take_while(move |other| stated(other) == stated(key));
        tied.map(|other| other.id).filter(fits)
    }

    /// Starts a job. With `takes_core` it gets a core at once, and must be the job that [`Self::next`] has
    /// named or one tied with that. Otherwise it stays in the queue.
    pub fn start(&mut self, id: JobId, takes_core: bool) {
        let Entry { key, job, .. } = self.entry(id);
        job.is_duplicate = false;
        let key = *key;
        let work = job.work;
        self.set_state(id, JobState::Suspended);
        let core = self.core_for(&key, &self.entries[&id].job).filter(|_| takes_core);
        let entry = self.entry(id);
        entry.left = Some(work);
        entry.key.precedence = Precedence::Started;
        match core {
            Some(core) => self.give_core(id, core),
            None => self.set_state(id, JobState::Queued),
        }
    }

    /// If a core has changed jobs at the present tick: the carry that says exactly when.
    fn carry_of(&self, core: usize) -> Option<Carry> {
        self.cores[core].changed.filter(|&(time, _)| time == self.now).map(|(_, carry)| carry)
    }

    /// Takes a core from its job, at the exact time that `carry` gives.
    fn vacate(&mut self, number: usize, to: JobState, carry: Carry) {
        let core = &mut self.cores[number];
        let Some(id) = core.job.take() else { return };
        core.changed = Some((self.now, carry));
        let (ticks, at_end) = core.work_left;
        let has_worked = core.switching == 0;
        let entry = self.entry(id);
        if has_worked && entry.job.body.is_at_work() {
            entry.left = Some(carry.until(ticks, at_end));
        }
        self.set_state(id, to);
    }

    fn give_core(&mut self, id: JobId, number: usize) {
        let job = &self.entries[&id].job;
        let owner = job.owner;
        let arrival = (job.arrived == self.now).then_some(job.carry);
        let mut carry = self.carry_of(number).or(arrival).unwrap_or_default();
        self.vacate(number, JobState::Queued, carry);
        self.set_state(id, JobState::OnCore);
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
        let job = &mut self.entry(id).job;
        job.carry = carry;
        if let Some(steps) = &mut job.steps {
            let last_core = steps.last_core.replace(number);
            steps.account.migrations += u32::from(last_core.is_some_and(|last| last != number));
        }
        self.plan_work(id, number, carry);
    }

    /// Works out when a job will end, if its work begins at the exact time that `carry` gives.
    fn plan_work(&mut self, id: JobId, number: usize, mut carry: Carry) {
        let mut ticks = carry.round(self.entry(id).left.unwrap_or_default());
        // Rounding up must not carry a job that cannot be preempted past the end of its slot.
        if let (_, Some(room)) = self.slot()
            && !self.rules.is_preemptive
            && self.entries[&id].job.work.ticks < ticks
            && ticks.saturating_add(self.cores[number].switching) > room
        {
            ticks -= 1;
        }
        self.cores[number].work_left = (ticks, carry);
        self.has_instant_work |= ticks == 0;
    }

    /// The core that a job could have now. That is a free one, if possible the one that its task last had.
    /// Failing that, it is the core of the least urgent job that this one can preempt.
    fn core_for(&self, key: &QueueKey, job: &Job) -> Option<usize> {
        let cores = || self.cores.iter().enumerate().filter(|&(number, _)| job.may_use(number));
        let mut first_free = None;
        for (number, core) in cores().filter(|(_, core)| core.job.is_none()) {
            if core.last_owner == Some(job.owner) {
                return Some(number);
            }
            first_free.get_or_insert(number);
        }
        if first_free.is_some() || !self.rules.is_preemptive {
            return first_free;
        }
        let running = cores().filter_map(|(number, core)| Some((&self.entries[&core.job?].key, number)));
        running.max().filter(|(worst, _)| key.rank < worst.rank).map(|(_, number)| number)
    }

    /// The next time at which a job, a quantum or a slot ends.
    pub fn next_change(&self) -> Option<Ticks> {
        let ends = self.cores.iter().filter_map(|core| {
            let entry = &self.entries[&core.job?];
            let work = entry.job.body.is_at_work().then_some(core.work_left.0);
            Some(core.switching.saturating_add(tryst_common::rungs::earliest(
                work,
                core.quantum_left.map(|(left, _)| left),
            )?))
        });
        let slot_end = self.slot().1.filter(|_| self.busy_cores() > 0 || self.queued() > 0);
        ends.chain(slot_end).min().map(|wait| self.now.saturating_add(wait))
    }
}
