//! Filing a task's wait, and ending it.

use std::collections::BTreeMap;
use std::mem::take;

use anyhow::Result;
use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::mapping::Name;
use tryst_common::model::{ActorId, Side, UNBOUNDED};
use tryst_common::rounding::Carry;
use tryst_common::time::{Instant, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::ProposedEvent;

use super::{Ending, Scheduler, Serial, Trouble, Waiter};
use crate::kernel::branches::Reach;
use crate::kernel::choice::{OpenBranch, Outcome};
use crate::kernel::process::State;
use crate::kernel::request::Request;
use crate::kernel::timers::Expiry;
use crate::kernel::{Kernel, Pid};
use crate::resources::{Ask, Verb};

/// One branch of a task's wait.
pub(in crate::kernel) enum Want {
    Port(OpenBranch),
    Event(ProposedEvent),
    /// `None` if it is set already.
    Signal(Option<Serial>),
    Claim(u32, Ask),
}

/// In the order that they end at one time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::kernel) enum Timer {
    Delay,
    Timeout,
    Deadlock,
}

/// Wants that are alike but for their values. The first stands for them all in the actor's choice.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LineKey {
    Port(u32, Option<u32>, Reach<u32>),
    Event(Name, Option<ActorId>, [bool; 2]),
}

/// By the time at which each falls due, and then in order.
pub(super) type Line = BTreeMap<(Ticks, Serial), (Waiter, Want)>;

pub(super) enum Place {
    Line(LineKey, Ticks),
    Signal(Serial),
    Claim(u32, Verb),
}

pub(super) struct Wait {
    pub arms: SmallVec<[(Serial, Place); 1]>,
    timer: Option<(Ticks, Timer, Serial)>,
    carry_at_timer: Carry,
    /// It is a send to several, and ends with the last.
    pub needs_all: bool,
    pub since: Instant,
    is_busy: bool,
    is_prioritised: bool,
}

impl Kernel {
    /// The running task waits for the first of these, each with its position.
    pub(in crate::kernel) fn wait_in_team(
        &mut self,
        pid: Pid,
        wants: impl AsRef<[(u32, Want)]> + IntoIterator<Item = (u32, Want)>,
        timer: Option<(Expiry, Timer)>,
        policy: Policy,
    ) -> Result<()> {
        self.with_team(pid, |scheduler| scheduler.file(wants, timer, policy, false))
    }

    /// A plain send or receive.
    #[inline(never)]
    pub(in crate::kernel) fn transfer_in_team(&mut self, pid: Pid, request: Request) -> Result<()> {
        let (port, channels) = (&self.ports[request.port as usize], self.channels_of(&request));
        let never_waits = |&channel: &u32| {
            self.channels[channel as usize]
                .queue()
                .is_some_and(|queue| self.queues[queue].capacity == UNBOUNDED)
        };
        let is_send = port.side == Side::Send && !channels.is_empty();
        if is_send && !port.is_event && channels.iter().all(never_waits) {
            return self.pursue(pid, request);
        }
        let want = |only| {
            (
                0,
                Want::Port(OpenBranch {
                    position: 0,
                    request: Request { only, ..request.clone() },
                    reach: Reach::One,
                }),
            )
        };
        let wants: SmallVec<[_; 1]> = match channels {
            [_, _, ..] if is_send => channels.iter().map(|&channel| want(Some(channel))).collect(),
            _ => [want(request.only)].into(),
        };
        self.with_team(pid, |scheduler| scheduler.file(wants, None, Policy::Fair, true))
    }
}

impl Scheduler<'_> {
    fn file(
        &mut self,
        wants: impl AsRef<[(u32, Want)]> + IntoIterator<Item = (u32, Want)>,
        timer: Option<(Expiry, Timer)>,
        policy: Policy,
        needs_all: bool,
    ) -> Result<()> {
        let (task, mut is_busy) = (self.team.current()?, false);
        for (_, want) in wants.as_ref() {
            // One that waits for another task, or for supplies, is held up only if those are.
            is_busy |= match want {
                Want::Claim(supply, ask) => self.check(*supply, ask).map(|()| ask.verb.wants_slots())?,
                _ => !matches!(want, Want::Signal(_)),
            };
        }
        let process = self.kernel.process_mut(self.pid);
        let (is_busy, is_prioritised) = (!take(&mut process.idle) && is_busy, policy == Policy::Priority);
        let carry_at_timer = timer.map_or(process.carry, |(expiry, _)| expiry.carry);
        let timer = timer.map(|(expiry, sort)| (expiry.time, sort, self.team.next_serial()));
        timer.and_then(|timer| self.team.timers.insert(timer, task));
        self.team.busy += usize::from(is_busy);
        self.team.prioritised += usize::from(is_prioritised);
        let member = self.team.member(task);
        member.remaining = process.extra().remaining;
        member.carry = process.carry;
        let since = self.kernel.moment.instant();
        member.wait = Some(Wait {
            arms: SmallVec::new(),
            timer,
            carry_at_timer,
            needs_all,
            since,
            is_busy,
            is_prioritised,
        });
        if let Some(interrupt) = member.take_interrupt() {
            self.complete(task, Err(Trouble::Interrupted(interrupt)));
        }
        for (position, want) in wants {
            if self.team.member(task).wait.is_some() {
                self.add_arm(Waiter { task, position }, want);
                self.grant();
            }
        }
        self.team.current = None;
        self.kernel.process_mut(self.pid).state = State::Switching;
        Ok(())
    }

    fn add_arm(&mut self, waiter: Waiter, want: Want) {
        let serial = self.team.next_serial();
        let (key, due) = match &want {
            Want::Port(OpenBranch { request, reach, .. }) => {
                (LineKey::Port(request.port, request.only, *reach), 0)
            }
            Want::Event(ProposedEvent { name, with, mapped, serves, not_before, .. }) => {
                (LineKey::Event(name.clone(), *with, [*mapped, *serves]), *not_before)
            }
            Want::Signal(None) => {
                return self.complete(waiter.task, Ok(Some(Outcome::at(waiter.position, Value::Nil))));
            }
            &Want::Signal(Some(signal)) => {
                self.team.listeners.insert((signal, serial), waiter);
                return self.note_arm(waiter, serial, Place::Signal(signal));
            }
            Want::Claim(supply, ask) => {
                self.team.tickets.insert(serial, waiter);
                self.note_arm(waiter, serial, Place::Claim(*supply, ask.verb));
                return self.ask(*supply, serial, ask.clone());
            }
        };
        self.team.lines.entry(key.clone()).or_default().insert((due, serial), (waiter, want));
        self.note_arm(waiter, serial, Place::Line(key, due));
    }

    fn note_arm(&mut self, waiter: Waiter, serial: Serial, place: Place) {
        if let Some(wait) = &mut self.team.member(waiter.task).wait {
            wait.arms.push((serial, place));
        }
    }

    /// Takes one branch out of a task's wait.
    pub(super) fn take_arm(&mut self, task: Serial, serial: Serial) -> Option<Place> {
        let arms = &mut self.team.member(task).wait.as_mut()?.arms;
        Some(arms.remove(arms.iter().position(|(own, _)| *own == serial)?).1)
    }

    pub(super) fn leave(&mut self, serial: Serial, place: Place) {
        match place {
            Place::Signal(signal) => _ = self.team.listeners.remove(&(signal, serial)),
            Place::Claim(supply, _) => self.withdraw(supply, serial, false),
            Place::Line(key, due) => {
                if self
                    .team
                    .lines
                    .get_mut(&key)
                    .is_some_and(|line| line.remove(&(due, serial)).is_some() && line.is_empty())
                {
                    self.team.lines.remove(&key);
                }
            }
        }
    }

    /// Ends a task's wait. Others may then be granted what it asked for, so call [`Self::grant`].
    pub(super) fn complete(&mut self, task: Serial, ending: Ending) {
        // A task that another wakes goes on from that one's exact time, so jobs in a queue keep their rate.
        let waker = self.team.current.filter(|&current| current != task);
        let handed_over = waker.map(|_| self.kernel.process(self.pid).carry);
        let member = self.team.member(task);
        let Some(Wait { arms, timer, carry_at_timer, is_busy, is_prioritised, .. }) = member.wait.take()
        else {
            return;
        };
        member.carry = match ending {
            Ok(None) => carry_at_timer,
            Ok(Some(_)) => handed_over.unwrap_or(member.carry),
            Err(_) => member.carry,
        };
        member.ending = Some(ending);
        if let Some(timer) = timer {
            member.remaining = timer.0.saturating_sub(self.kernel.moment.time());
            self.team.timers.remove(&timer);
        }
        self.team.busy -= usize::from(is_busy);
        self.team.prioritised -= usize::from(is_prioritised);
        arms.into_iter().for_each(|(serial, place)| self.leave(serial, place));
        // A task that need not wait after all goes straight on.
        if self.team.current == Some(task) {
            self.team.ready.push_front(task)
        } else {
            self.team.ready.push_back(task)
        }
    }
}
