//! Filing a task's wait, and ending it.

use std::collections::BTreeMap;
use std::mem::replace;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::fingerprint::Fingerprint;
use tryst_common::mapping::{END_SUFFIX, FIRE_END, Name, priority_rank};
use tryst_common::model::ActorId;
use tryst_common::rounding::Carry;
use tryst_common::terms::{Term, figure};
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::{JobDetails, ProposedEvent};

use super::host::Host;
use super::interrupts::WaitError;
use super::{Ending, TaskSet};
use crate::kernel::channels::Request;
use crate::kernel::choices::{OpenBranch, Outcome, Reach};
use crate::kernel::ids::{ChannelIndex, PortIndex, Serial};
use crate::kernel::resources::{Ask, Verb};
use crate::kernel::timers::Expiry;

/// What one branch of a task's wait is for.
#[derive(Serialize, Deserialize)]
pub enum Want {
    Port(OpenBranch),
    Event(ProposedEvent),
    /// `None` if the signal is set already.
    Signal(Option<Serial>),
    /// Something of the supply at this position.
    Claim(u32, Ask),
}

/// The sorts of timer, in the order that they end at one time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Timer {
    Delay,
    Timeout,
    Deadlock,
}

/// What the process has kept for the running task, and the task must keep itself while it waits.
#[derive(Clone, Copy, Default)]
pub struct Caller {
    pub carry: Carry,
    /// What was left of its last timeout.
    pub remaining: Ticks,
    /// Its wait is a proper place for the run to end.
    pub is_idle: bool,
}

/// A task, and the position of one of its wait's branches.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Waiter {
    pub task: Serial,
    pub position: u32,
}

/// Branches that are alike but for their values share a queue. The first stands for them all in the actor's choice.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum QueueKey {
    /// A whole port, or a multiway branch.
    Port { port: PortIndex, only: Option<ChannelIndex>, reach: Reach<PortIndex> },
    Event {
        name: Name,
        /// The only partner that it accepts.
        with: Option<ActorId>,
        mapped: bool,
        serves: bool,
        /// What else sets it apart from others of its name, such as a job's slot.
        apart: Option<u64>,
        order: JobOrder,
    },
    /// One channel of a port. These sort last.
    Channel(PortIndex, ChannelIndex),
}

impl QueueKey {
    fn of_event(event: &ProposedEvent, apart: Option<u64>, order: JobOrder) -> Self {
        Self::Event {
            name: event.name.clone(),
            with: event.with,
            mapped: event.mapped,
            serves: event.serves,
            apart,
            order,
        }
    }
}

/// A job stands in one queue for each order in which a scheduler might pick it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum JobOrder {
    Arrival,
    Priority,
    Deadline,
}

/// Branches by rank, which is usually the time at which each falls due, and then by serial.
pub(super) type WaitQueue = BTreeMap<(i128, Serial), (Waiter, Want)>;

/// Where one branch of a wait is filed.
#[derive(Serialize, Deserialize)]
pub(super) enum Place {
    /// In this queue, with this rank.
    Queue(QueueKey, i128),
    Signal(Serial),
    /// At the supply with this position.
    Claim(u32, Verb),
    /// Nowhere, since it has been taken.
    Taken,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Wait {
    /// In the order of their serials. The serial of a claim is its ticket.
    pub branches: SmallVec<[(Serial, Place); 1]>,
    taken: usize,
    /// Its key in [`TaskSet::timers`].
    timer: Option<(Ticks, Timer, Serial)>,
    /// The carry with which its task goes on if the timer ends it.
    carry_at_timer: Carry,
    pub since: InstantKey,
    pub mode: WaitMode,
}

impl Wait {
    /// Whether the wait is over, now that a branch has been taken.
    pub fn is_satisfied(&self) -> bool {
        !self.mode.needs_all || self.taken == self.branches.len()
    }

    pub fn has_timer(&self) -> bool {
        self.timer.is_some()
    }

    /// Adds all but its branches.
    pub fn fingerprint(&self, print: &mut Fingerprint, now: Ticks) {
        let WaitMode { policy, needs_all, is_certain, is_idle, is_busy } = self.mode;
        for flag in [policy == Policy::Priority, needs_all, is_certain, is_idle, is_busy] {
            print.number(flag);
        }
        print.optional(self.timer.map(|(time, ..)| time.saturating_sub(now)));
        if let Some((time, sort, serial)) = self.timer {
            print.number(sort as u8);
            print.number(time <= now && self.since.time == now);
            print.number(self.carry_at_timer.0 as u64);
            print.ranked(serial);
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct WaitMode {
    pub policy: Policy,
    /// It is a send to several channels, and ends with the last.
    pub needs_all: bool,
    /// It is the rest of an operation that has succeeded, so no interrupt ends it.
    pub is_certain: bool,
    /// It is a proper place for the run to end.
    pub is_idle: bool,
    /// It makes the timeline show its actor as blocked.
    pub is_busy: bool,
}

/// The branches of a plain send or receive. A send to several channels waits for each.
pub(super) fn wants_of(host: &impl Host, request: &Request) -> SmallVec<[(u32, Want); 1]> {
    let want = |only| (0, Want::Port(OpenBranch::simple(0, Request { only, ..request.clone() })));
    match host.channels_to_send_on(request) {
        [] => [want(request.only)].into(),
        several => several.iter().map(|&channel| want(Some(channel))).collect(),
    }
}

impl TaskSet {
    /// The running task begins to wait for the first of these branches, each with its position, or for the timer.
    #[inline]
    pub fn wait_for_any(
        &mut self,
        host: &mut impl Host,
        caller: Caller,
        wants: impl AsRef<[(u32, Want)]> + IntoIterator<Item = (u32, Want)>,
        timer: Option<(Expiry, Timer)>,
        policy: Policy,
    ) -> Result<()> {
        self.file(host, caller, wants, timer, policy, false)
    }

    /// The running task begins a plain send or receive.
    pub fn wait_for_transfer(
        &mut self,
        host: &mut impl Host,
        caller: Caller,
        request: &Request,
    ) -> Result<()> {
        let wants = wants_of(host, request);
        self.file(host, caller, wants, None, Policy::Fair, true)
    }

    fn file(
        &mut self,
        host: &mut impl Host,
        caller: Caller,
        wants: impl AsRef<[(u32, Want)]> + IntoIterator<Item = (u32, Want)>,
        timer: Option<(Expiry, Timer)>,
        policy: Policy,
        needs_all: bool,
    ) -> Result<()> {
        let task = self.require_current()?;
        let mut is_busy = false;
        for (_, want) in wants.as_ref() {
            is_busy |= match want {
                Want::Claim(supply, ask) => {
                    self.check_claim(*supply, ask)?;
                    true
                }
                // A task that joins another is as idle as that one.
                Want::Signal(signal) => signal.is_some_and(|signal| !self.tasks.contains_key(&signal)),
                Want::Port(_) | Want::Event(_) => true,
            };
        }
        let own = self.task(task);
        own.remaining = caller.remaining;
        own.carry = caller.carry;
        let is_idle = caller.is_idle;
        let mode = WaitMode { policy, needs_all, is_certain: false, is_idle, is_busy: is_busy && !is_idle };
        self.begin_wait(host, task, wants, timer, mode);
        self.current = None;
        Ok(())
    }

    /// The wait may end at once, and then its later branches are never filed.
    pub(super) fn begin_wait(
        &mut self,
        host: &mut impl Host,
        task: Serial,
        wants: impl IntoIterator<Item = (u32, Want)>,
        timer: Option<(Expiry, Timer)>,
        mode: WaitMode,
    ) {
        let timer_key = timer.map(|(expiry, sort)| (expiry.time, sort, self.next_serial()));
        if let Some(key) = timer_key {
            self.timers.insert((key, task));
        }
        self.busy += usize::from(mode.is_busy);
        self.prioritised += usize::from(mode.policy == Policy::Priority);
        let own = self.task(task);
        own.wait = Some(Wait {
            branches: SmallVec::new(),
            taken: 0,
            timer: timer_key,
            carry_at_timer: timer.map_or(own.carry, |(expiry, _)| expiry.carry),
            since: host.now(),
            mode,
        });
        if let Some(interrupt) = own.take_interrupt() {
            self.complete(host, task, Err(WaitError::Interrupted(interrupt)));
        }
        for (position, want) in wants {
            if self.task(task).wait.is_some() {
                self.add_branch(host, Waiter { task, position }, want);
                self.grant(host);
            }
        }
    }

    fn add_branch(&mut self, host: &mut impl Host, waiter: Waiter, want: Want) {
        let serial = self.next_serial();
        match want {
            Want::Port(OpenBranch { request: Request { port, only, .. }, reach, .. }) => {
                let key = match (only, reach) {
                    (Some(channel), Reach::One) => {
                        self.want_channel(host, port, channel, true);
                        QueueKey::Channel(port, channel)
                    }
                    _ => QueueKey::Port { port, only, reach },
                };
                self.join_queue(key, 0, serial, waiter, want);
            }
            Want::Event(mut event) => {
                let own = self.task(waiter.task);
                event.job =
                    JobDetails { task: own.number, carry: own.carry, is_among_tasks: true, ..event.job };
                let apart = self.queue_job(host, waiter, serial, &event);
                let key = QueueKey::of_event(&event, apart, JobOrder::Arrival);
                self.join_queue(key, event.not_before.into(), serial, waiter, Want::Event(event));
            }
            Want::Signal(None) => {
                self.complete(host, waiter.task, Ok(Some(Outcome::at(waiter.position, Value::Nil))));
            }
            Want::Signal(Some(signal)) => {
                self.listeners.insert((signal, serial), waiter);
                self.note_place(waiter, serial, Place::Signal(signal));
            }
            Want::Claim(supply, ask) => {
                self.tickets.insert(serial, waiter);
                self.note_place(waiter, serial, Place::Claim(supply, ask.verb));
                self.ask(host, supply, serial, ask);
            }
        }
    }

    fn join_queue(&mut self, key: QueueKey, rank: i128, serial: Serial, waiter: Waiter, want: Want) {
        self.queues.entry(key.clone()).or_default().insert((rank, serial), (waiter, want));
        self.note_place(waiter, serial, Place::Queue(key, rank));
    }

    /// If an event begins a job, puts it in the queues by priority and by deadline. Gives what sets the
    /// event apart from others of its name.
    fn queue_job(
        &mut self,
        host: &impl Host,
        waiter: Waiter,
        serial: Serial,
        event: &ProposedEvent,
    ) -> Option<u64> {
        if !host.is_scheduled(&event.name) || event.name.ends_with(END_SUFFIX) {
            return None;
        }
        if event.name == FIRE_END || event.not_before > host.now().time {
            // Each firing ends by itself, and a job that is not yet due stands for no other. No slot has these bits.
            return Some(!serial);
        }
        let figure = |term| figure(&event.terms, term);
        let slot = figure(Term::Slot).map(f64::to_bits);
        let mut join = |order, rank| {
            self.join_queue(
                QueueKey::of_event(event, slot, order),
                rank,
                serial,
                waiter,
                Want::Event(event.clone()),
            );
        };
        join(JobOrder::Priority, -priority_rank(figure(Term::Priority).unwrap_or(0.0)));
        if let Some(deadline) = figure(Term::Deadline) {
            let ticks = (deadline / host.resolution().tick()) as i128;
            join(JobOrder::Deadline, ticks.saturating_add(event.not_before.into()));
        }
        slot
    }

    fn note_place(&mut self, waiter: Waiter, serial: Serial, place: Place) {
        if let Some(wait) = &mut self.task(waiter.task).wait {
            wait.branches.push((serial, place));
        }
    }

    /// Marks one branch of a task's wait as taken, and gives the place where that is still filed.
    pub(super) fn take_branch(&mut self, task: Serial, serial: Serial) -> Option<Place> {
        let wait = self.task(task).wait.as_mut()?;
        let position = wait.branches.partition_point(|(own, _)| *own < serial);
        let (_, place) = wait.branches.get_mut(position).filter(|(own, _)| *own == serial)?;
        wait.taken += 1;
        Some(replace(place, Place::Taken))
    }

    /// Takes a branch out of the place where it is filed.
    pub(super) fn unfile(&mut self, host: &mut impl Host, serial: Serial, place: Place) {
        match place {
            Place::Taken => {}
            Place::Signal(signal) => _ = self.listeners.remove(&(signal, serial)),
            Place::Claim(supply, _) => self.withdraw_claim(host, supply, serial, false),
            Place::Queue(key, rank) => {
                let Some(queue) = self.queues.get_mut(&key) else { return };
                if queue.remove(&(rank, serial)).is_some() && queue.is_empty() {
                    self.queues.remove(&key);
                    if let QueueKey::Channel(port, channel) = key {
                        self.want_channel(host, port, channel, false);
                    }
                }
            }
        }
    }

    /// Ends a task's wait. Others may then be granted what it asked for, so call [`Self::grant`] afterwards.
    pub(super) fn complete(&mut self, host: &mut impl Host, task: Serial, mut ending: Ending) {
        let is_woken_by_another = self.current.is_some_and(|current| current != task);
        let own = self.task(task);
        let Some(Wait { branches, timer, carry_at_timer, mode, .. }) = own.wait.take() else { return };
        match ending {
            Ok(None) => own.carry = carry_at_timer,
            // It goes on from the exact time of the task that wakes it, so jobs in a queue keep their rate.
            Ok(Some(_)) if is_woken_by_another => own.carry = host.carry(),
            _ => {}
        }
        if let Some(timer @ (time, ..)) = timer {
            if !mode.is_certain {
                own.remaining = time.saturating_sub(host.now().time);
            }
            self.timers.remove(&(timer, task));
        }
        self.busy -= usize::from(mode.is_busy);
        self.prioritised -= usize::from(mode.policy == Policy::Priority);
        for (serial, place) in branches {
            self.unfile(host, serial, place);
        }
        if ending.is_ok()
            && let Some(step) = self.task(task).steps.pop_front()
        {
            ending = match self.take_step(host, task, step) {
                Ok(None) => return,
                taken => taken.map_err(WaitError::Refused),
            };
        }
        let own = self.task(task);
        own.steps.clear();
        own.ending = Some(ending);
        // A task that need not wait after all goes straight on.
        if self.current == Some(task) {
            self.ready.push_front(task);
        } else {
            self.ready.push_back(task);
        }
    }
}
