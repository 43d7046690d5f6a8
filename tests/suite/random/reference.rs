//! `docs/semantics.md` as a plain, slow interpreter of plans. It looks at everything at every step,
//! and shares only the hash functions with tryst.

use std::collections::VecDeque;

use tryst::End;
use tryst_common::hash;
use tryst_common::model::{ChannelKind, Side};

use super::plan::{EVENTS, Event, Last, Op, Plan, Target, actor_name, mix};
use crate::network::Transcript;

/// The time, and the counts of settlings, iterations and rounds.
type Instant = [u64; 4];

#[derive(Clone, Copy)]
struct Branch {
    channel: usize,
    side: Side,
    lane: usize,
    /// The branch's place in its choice, counted from 1.
    position: Option<usize>,
}

#[derive(Clone, Default)]
enum Wait {
    #[default]
    Nothing,
    Parked,
    /// It waits until all of these are done.
    Transfers(Vec<Branch>),
    Choice {
        branches: Vec<Branch>,
        priority: bool,
    },
    Proposal {
        events: Vec<Event>,
        priority: bool,
        several: bool,
    },
    Until(u64),
    Deadlock,
    Finished,
}

#[derive(Clone, Default)]
struct Process {
    seen: i64,
    steps: i64,
    /// Its operation has begun; the flag is whether a record follows.
    within: Option<bool>,
    owes_record: bool,
    reads_remaining: bool,
    wait: Wait,
    since: Instant,
    deadline: Option<u64>,
    remaining: u64,
    stamp: u64,
    offered_stamp: u64,
    operations: u32,
    choices: u64,
    began_with: Option<usize>,
}

#[derive(Clone, Default)]
struct Channel {
    /// When each value is ready, its stamp, and the value.
    held: VecDeque<(Instant, u64, i64)>,
    last_send: Instant,
    transfers: [u64; 2],
}

/// One who chooses in a round or an iteration: an actor, and which of its events if it has `several`.
type Unit = (usize, usize);

struct Contender<T> {
    unit: Unit,
    priority: bool,
    /// The possible branches, each with when it became ready, its tie-break, and the other chooser that it binds.
    options: Vec<(T, Instant, u64, Option<Unit>)>,
}

pub struct Reference<'a> {
    plan: &'a Plan,
    processes: Vec<Process>,
    channels: Vec<Channel>,
    pub now: Instant,
    lines: Vec<(Instant, u64, usize, i64)>,
    pub failures: Vec<(u64, usize)>,
    stopped: bool,
    pub transfers: u64,
    pub iterations: u64,
    pub observed: u64,
    pub transcript: Transcript,
}

impl<'a> Reference<'a> {
    pub fn run(plan: &'a Plan) -> (End, Self) {
        let mut run = Self {
            plan,
            processes: vec![Process { seen: 1, ..Process::default() }; plan.actors.len()],
            channels: vec![Channel::default(); plan.channels.len()],
            now: Instant::default(),
            lines: Vec::new(),
            failures: Vec::new(),
            stopped: false,
            transfers: 0,
            iterations: 0,
            observed: 0,
            transcript: Transcript::default(),
        };
        let end = run.climb();
        run.lines.sort();
        let records = run
            .lines
            .iter()
            .map(|&(at, _, actor, seen)| (at[0] as f64, actor_name(actor), "seen".into(), seen.into()));
        run.transcript.records = records.collect();
        (end, run)
    }

    fn everyone(&self) -> std::ops::Range<usize> {
        0..self.processes.len()
    }

    fn climb(&mut self) -> End {
        loop {
            while self.everyone().any(|actor| self.step(actor)) {}
            if !self.failures.is_empty() {
                return End::Error;
            } else if self.stopped {
                return End::Stopped;
            } else if self.plan.iterations == Some(self.iterations) {
                return End::Iterations;
            } else if self.round() || self.iteration() || self.settle() {
                continue;
            }
            let all_finished = self.processes.iter().all(|process| matches!(process.wait, Wait::Finished));
            let Some(time) = self.next_time() else {
                return if all_finished { End::Finished } else { End::Deadlock };
            };
            if let Some(stop_time) = self.plan.stop_time.filter(|&stop_time| time > stop_time) {
                self.now[0] = stop_time;
                return End::StopTime;
            }
            self.take_rung(0);
            self.now[0] = time;
            for actor in self.everyone() {
                if matches!(self.processes[actor].wait, Wait::Until(due) if due == time) {
                    self.resume(actor, 0, &[]);
                }
            }
        }
    }

    fn take_rung(&mut self, place: usize) {
        self.now[place] += 1;
        self.now[place + 1..].fill(0);
        self.processes.iter_mut().for_each(|process| process.operations = 0);
    }

    fn resume(&mut self, actor: usize, stamp: u64, news: &[i64]) {
        self.end_timeout(actor);
        let process = &mut self.processes[actor];
        process.stamp = process.stamp.max(stamp) + 1;
        process.seen = news.iter().copied().fold(process.seen, mix);
        process.wait = Wait::Nothing;
    }

    fn end_timeout(&mut self, actor: usize) {
        if let Some(deadline) = self.processes[actor].deadline.take() {
            self.processes[actor].remaining = deadline - self.now[0];
        }
    }

    /// Does one thing that needs no rung, if there is one.
    fn step(&mut self, actor: usize) -> bool {
        match self.processes[actor].wait.clone() {
            Wait::Nothing => self.proceed(actor),
            Wait::Transfers(branches) => {
                return branches.into_iter().any(|branch| self.transfer(actor, branch));
            }
            _ => return false,
        }
        true
    }

    fn proceed(&mut self, actor: usize) {
        let (process, program) = (&mut self.processes[actor], &self.plan.actors[actor]);
        if let Some(recorded) = process.within.take() {
            let remaining = process.reads_remaining.then_some(process.remaining);
            process.seen = remaining
                .into_iter()
                .chain([self.now[0]])
                .fold(process.seen, |seen, news| mix(seen, news as i64));
            process.owes_record = recorded;
        }
        let (op, recorded) = &program.ops[process.seen as usize % program.ops.len()];
        let is_over = process.steps == program.steps;
        let takes_fuel = process.owes_record
            || if is_over { program.last == Last::Stop } else { !matches!(op, Op::Observe) };
        process.operations += u32::from(takes_fuel);
        if process.operations > self.plan.fuel {
            process.wait = Wait::Parked;
        } else if std::mem::take(&mut process.owes_record) {
            process.stamp += 1;
            self.lines.push((self.now, process.stamp, actor, process.seen));
        } else if is_over {
            process.wait = Wait::Finished;
            self.stopped |= program.last == Last::Stop;
            self.failures.extend((program.last == Last::Fail).then_some((process.stamp, actor)));
        } else {
            (process.steps, process.within) = (process.steps + 1, Some(*recorded));
            (process.since, process.offered_stamp) = (self.now, process.stamp);
            process.reads_remaining = matches!(op, Op::Choose { .. } | Op::Propose { .. });
            self.begin(actor, op);
        }
    }

    fn branches(&self, actor: usize, target: Target, position: Option<usize>) -> Vec<Branch> {
        let lanes = self.plan.lanes(actor, target).into_iter();
        lanes.map(|(channel, lane)| Branch { channel, side: target.side, lane, position }).collect()
    }

    fn begin(&mut self, actor: usize, op: &Op) {
        let (wait, timeout) = match op {
            Op::Observe => return self.observed += 1,
            Op::Delay(0) => return self.resume(actor, 0, &[]),
            Op::Delay(ticks) => (Wait::Until(self.now[0] + ticks), None),
            Op::WaitForDeadlock => (Wait::Deadlock, None),
            Op::Plain(target) => match self.branches(actor, *target, None) {
                branches if target.side == Side::Recv && branches.len() > 1 => {
                    (Wait::Choice { branches, priority: false }, None)
                }
                branches => (Wait::Transfers(branches), None),
            },
            Op::Choose { branches: listed, timeout, priority } => {
                let mut branches = Vec::<Branch>::new();
                for (position, (target, divisor)) in (1..).zip(listed) {
                    for branch in self.branches(actor, *target, Some(position)) {
                        let repeats = branches
                            .iter()
                            .any(|known| (known.channel, known.side) == (branch.channel, branch.side));
                        branches.extend(
                            (self.processes[actor].seen % divisor != 0 && !repeats).then_some(branch),
                        );
                    }
                }
                (Wait::Choice { branches, priority: *priority }, *timeout)
            }
            Op::Propose { events, timeout, priority, several } => {
                (Wait::Proposal { events: events.clone(), priority: *priority, several: *several }, *timeout)
            }
        };
        let process = &mut self.processes[actor];
        process.choices += u64::from(matches!(wait, Wait::Choice { .. } | Wait::Proposal { .. }));
        process.deadline = timeout.map(|ticks| self.now[0] + ticks);
        process.wait = wait;
        if timeout.is_none() && matches!(&process.wait, Wait::Choice { branches, .. } if branches.is_empty())
        {
            self.resume(actor, 0, &[]);
        }
    }

    /// The actor at a rendezvous's far end, its branch, and whether that is plain, if it is waiting there.
    fn partner(&self, branch: Branch) -> Option<(usize, Branch, bool)> {
        let (actor, _) = self.plan.channels[branch.channel].ends[branch.side.other() as usize];
        let wait = &self.processes[actor].wait;
        let (Wait::Transfers(branches) | Wait::Choice { branches, .. }) = wait else { return None };
        let theirs =
            branches.iter().find(|other| other.channel == branch.channel && other.side != branch.side)?;
        Some((actor, *theirs, matches!(wait, Wait::Transfers(_))))
    }

    fn ready_since(&self, branch: Branch) -> Option<Instant> {
        let channel = &self.channels[branch.channel];
        match (self.plan.channels[branch.channel].kind, branch.side) {
            (ChannelKind::Rendezvous, _) => {
                self.partner(branch).map(|(actor, ..)| self.processes[actor].since)
            }
            (_, Side::Recv) => channel.held.front().map(|held| held.0).filter(|&ready| ready <= self.now),
            (ChannelKind::Buffer { capacity }, _) if channel.held.len() as u64 == capacity => None,
            _ => Some(channel.last_send),
        }
    }

    fn transfer(&mut self, actor: usize, branch: Branch) -> bool {
        let Process { seen, offered_stamp, .. } = self.processes[actor];
        match (self.plan.channels[branch.channel].kind, branch.side) {
            _ if self.ready_since(branch).is_none() => return false,
            (ChannelKind::Rendezvous, _) => {
                let Some((partner, theirs, true)) = self.partner(branch) else { return false };
                let other = self.processes[partner].clone();
                self.complete(partner, theirs, offered_stamp, seen);
                self.complete(actor, branch, other.offered_stamp, other.seen);
            }
            (_, Side::Recv) => {
                let (_, stamp, value) = self.channels[branch.channel].held.pop_front().unwrap();
                self.complete(actor, branch, stamp, value);
            }
            (kind, Side::Send) => {
                let ready = if let ChannelKind::Link { latency, .. } = kind {
                    [self.now[0] + latency.exact().ticks, 0, 0, 0]
                } else {
                    self.now
                };
                self.channels[branch.channel].held.push_back((ready, offered_stamp + 1, seen));
                self.channels[branch.channel].last_send = self.now;
                self.complete(actor, branch, 0, 0);
            }
        }
        true
    }

    fn complete(&mut self, actor: usize, branch: Branch, stamp: u64, value: i64) {
        let (process, receives) = (&mut self.processes[actor], branch.side == Side::Recv);
        self.channels[branch.channel].transfers[branch.side as usize] += 1;
        self.transfers += u64::from(receives);
        process.stamp = process.stamp.max(stamp);
        let Wait::Transfers(branches) = &mut process.wait else { unreachable!() };
        branches.retain(|other| other.channel != branch.channel);
        if branches.is_empty() {
            let lane = (receives || branch.position.is_some()).then_some(branch.lane as i64);
            let news = [branch.position.map(|position| position as i64), receives.then_some(value), lane];
            self.resume(actor, 0, &news.into_iter().flatten().collect::<Vec<_>>());
        }
    }

    fn key(&self, actor: usize) -> u64 {
        hash::named(self.plan.seed, actor_name(actor))
    }

    fn tie(&self, actor: usize) -> u64 {
        hash::scramble(self.key(actor).wrapping_add(self.processes[actor].choices))
    }

    /// The rule for choices.
    fn decide<T: Copy>(&self, mut contenders: Vec<Contender<T>>) -> Vec<(usize, T)> {
        contenders.sort_by_key(|Contender { unit, options, .. }| {
            (options.len() < 2, self.processes[unit.0].since, self.tie(unit.0), *unit)
        });
        let (mut bound, mut taken) = (Vec::new(), Vec::new());
        for Contender { unit, priority, mut options } in contenders {
            options.retain(|option| {
                !bound.contains(&unit) && option.3.is_none_or(|partner| !bound.contains(&partner))
            });
            if !priority {
                options.sort_by_key(|&(_, ready_since, tie, _)| (ready_since, tie));
            }
            if let Some(&(option, _, _, partner)) = options.first() {
                bound.extend([Some(unit), partner].into_iter().flatten());
                taken.push((unit.0, option));
            }
        }
        taken
    }

    fn round(&mut self) -> bool {
        let contenders = self.everyone().filter_map(|actor| {
            let Wait::Choice { branches, priority } = &self.processes[actor].wait else { return None };
            let options = branches.iter().filter_map(|&branch| {
                let spec = &self.plan.channels[branch.channel];
                let partner = self
                    .partner(branch)
                    .filter(|&(.., plain)| spec.kind == ChannelKind::Rendezvous && !plain);
                let key = hash::named(
                    hash::absorb(self.key(actor), branch.lane as u64),
                    spec.ends[branch.side as usize].1,
                );
                let tie = hash::scramble(
                    key.wrapping_add(self.channels[branch.channel].transfers[branch.side as usize]),
                );
                let option = (
                    (branch, partner),
                    self.ready_since(branch)?,
                    tie,
                    partner.map(|(other, ..)| (other, 0)),
                );
                (option.3 != Some((actor, 0))).then_some(option)
            });
            Some(Contender { unit: (actor, 0), priority: *priority, options: options.collect() })
        });
        let taken = self.decide(contenders.collect());
        let parked: Vec<_> =
            self.everyone().filter(|&actor| matches!(self.processes[actor].wait, Wait::Parked)).collect();
        if taken.is_empty() && parked.is_empty() {
            return false;
        }
        self.take_rung(3);
        parked.into_iter().for_each(|actor| self.processes[actor].wait = Wait::Nothing);
        for (actor, (branch, partner)) in taken {
            for (actor, branch) in
                partner.map(|(other, theirs, _)| (other, theirs)).into_iter().chain([(actor, branch)])
            {
                self.end_timeout(actor);
                self.processes[actor].wait = Wait::Transfers(vec![branch]);
            }
        }
        true
    }

    /// The events that the mapping pairs with this one, in its order.
    fn mapped_to(&self, event: (usize, usize)) -> Vec<(usize, usize)> {
        let mut partners = Vec::new();
        for (own, other) in self.plan.mapping.iter().flat_map(|&[a, b]| [(a, b), (b, a)]) {
            partners.extend((own == event && !partners.contains(&other)).then_some(other));
        }
        partners
    }

    /// An actor's events that are due: position, event, chooser, and since when each is ready.
    fn due_events(&self, actor: usize) -> Vec<(usize, Event, Unit, Instant)> {
        let Process { wait: Wait::Proposal { events, several, .. }, since, began_with, .. } =
            &self.processes[actor]
        else {
            return Vec::new();
        };
        let due =
            events.iter().copied().enumerate().filter(|(_, event)| since[0] + event.after <= self.now[0]);
        let described = due.map(|(position, mut event)| {
            let reachable =
                |other: &usize| self.mapped_to((actor, event.name)).iter().any(|partner| partner.0 == *other);
            event.with = event
                .with
                .or(began_with.filter(|other| EVENTS[event.name] == "FIRE_END" && reachable(other)));
            (
                position,
                event,
                (actor, if *several { position } else { 0 }),
                [since[0] + event.after, 0, 0, 0].max(*since),
            )
        });
        described.collect()
    }

    fn iteration(&mut self) -> bool {
        let mut contenders = Vec::<Contender<_>>::new();
        let tie = |actor, position: usize| self.tie(actor).wrapping_add(position as u64);
        for actor in self.everyone() {
            for (position, event, unit, ready_since) in self.due_events(actor) {
                let (mut options, own, partners) =
                    (Vec::new(), (position, event.name), self.mapped_to((actor, event.name)));
                if partners.is_empty() && !event.mapped && event.with.is_none() {
                    options.push(((own, None), ready_since, tie(actor, position), None));
                }
                for (other, name) in
                    partners.into_iter().filter(|partner| event.with.is_none_or(|with| with == partner.0))
                {
                    for (place, theirs, their_unit, ready_since) in self.due_events(other) {
                        if theirs.name == name && theirs.with.is_none_or(|with| with == actor) {
                            options.push((
                                (own, Some((other, (place, name)))),
                                ready_since,
                                tie(other, place),
                                Some(their_unit),
                            ));
                        }
                    }
                }
                let priority = matches!(self.processes[actor].wait, Wait::Proposal { priority: true, .. });
                match contenders.last_mut().filter(|last| last.unit == unit) {
                    Some(last) => last.options.extend(options),
                    None => contenders.push(Contender { unit, priority, options }),
                }
            }
        }
        let mut notified = Vec::new();
        for (actor, (own, partner)) in self.decide(contenders) {
            notified.push((actor, own, partner.map(|(other, _)| other)));
            notified.extend(partner.map(|(other, theirs)| (other, theirs, Some(actor))));
        }
        if notified.is_empty() {
            return false;
        }
        self.take_rung(2);
        self.iterations += 1;
        notified.sort();
        let before = self.processes.clone();
        for events in notified.chunk_by(|a, b| a.0 == b.0) {
            let (actor, mut news, mut stamp) = (events[0].0, Vec::new(), 0);
            for &(_, (_, name), partner) in events {
                self.transcript.events.push((
                    self.iterations,
                    self.now[0] as f64,
                    format!("{}.{}", actor_name(actor), EVENTS[name]),
                ));
                news.push(EVENTS[name].len() as i64);
                news.extend(partner.into_iter().flat_map(|other| [before[other].seen, other as i64]));
                stamp = stamp.max(partner.map_or(0, |other| before[other].stamp));
                if EVENTS[name] == "FIRE_BEGIN" {
                    self.processes[actor].began_with = partner;
                }
            }
            self.resume(actor, stamp, &news);
        }
        true
    }

    fn settle(&mut self) -> bool {
        let settles = |process: &Process| {
            matches!(process.wait, Wait::Deadlock) || process.deadline == Some(self.now[0])
        };
        let settling: Vec<_> = self.everyone().filter(|&actor| settles(&self.processes[actor])).collect();
        if !settling.is_empty() {
            self.take_rung(1);
        }
        settling.iter().for_each(|&actor| self.resume(actor, 0, &[]));
        !settling.is_empty()
    }

    fn next_time(&self) -> Option<u64> {
        let mut times: Vec<_> =
            self.channels.iter().flat_map(|channel| &channel.held).map(|held| held.0[0]).collect();
        for process in &self.processes {
            times.extend(process.deadline);
            match &process.wait {
                Wait::Until(time) => times.push(*time),
                Wait::Proposal { events, .. } => {
                    times.extend(events.iter().map(|event| process.since[0] + event.after))
                }
                _ => {}
            }
        }
        times.into_iter().filter(|&time| time > self.now[0]).min()
    }
}
