//! Filing a task's wait, and ending it.

use std::collections::BTreeMap;
use std::mem::take;

use anyhow::Result;
use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::mapping::{END_SUFFIX, FIRE_END, Name, priority_rank, term};
use tryst_common::model::{ActorId, Side, UNBOUNDED};
use tryst_common::rounding::Carry;
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::{JobDetails, ProposedEvent};

use super::sequels::Step;
use super::{Ending, Scheduler, Serial, Trouble, Waiter};
use crate::kernel::branches::Reach;
use crate::kernel::choice::{OpenBranch, Outcome};
use crate::kernel::process::State;
use crate::kernel::request::Request;
use crate::kernel::resources::{Ask, Verb};
use crate::kernel::timers::Expiry;
use crate::kernel::{Kernel, Pid, Proposal};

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
    /// Its name, its only partner, `mapped` and `serves`; what else sets it apart, such as a job's slot; and the line's order.
    Event(Name, Option<ActorId>, [bool; 2], Option<u64>, Sorting),
    /// A port, and one of its channels. These sort last.
    Lane(u32, u32),
}

/// A job stands in a line for each order in which a scheduler might pick it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sorting {
    Arrival,
    Priority,
    Deadline,
}

/// By rank, which is usually the time at which each falls due, and then in order.
pub(super) type Line = BTreeMap<(i128, Serial), (Waiter, Want)>;

pub(super) enum Place {
    Line(LineKey, i128),
    Signal(Serial),
    Claim(u32, Verb),
    /// The arm has been served.
    Taken,
}

pub(super) struct Wait {
    /// In the order of their serials.
    pub arms: SmallVec<[(Serial, Place); 1]>,
    arms_taken: usize,
    timer: Option<(Ticks, Timer, Serial)>,
    carry_at_timer: Carry,
    pub since: InstantKey,
    pub manner: Manner,
}

impl Wait {
    pub fn is_served(&self) -> bool {
        self.arms_taken == self.arms.len()
    }

    pub fn has_timer(&self) -> bool {
        self.timer.is_some()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub policy: Policy,
    /// It is a send to several, and ends with the last.
    pub needs_all: bool,
    /// It is the rest of an operation that has succeeded, so no interrupt ends it.
    pub is_certain: bool,
    pub is_idle: bool,
    /// It makes the timeline show its actor as blocked.
    pub is_busy: bool,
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
        if port.is_event {
            let name = self.port_name(request.port).clone();
            let events =
                self.annotate_all(pid, &mut Proposal::from(&*name).value(request.value.clone()), None)?;
            let wants: Vec<_> = events.into_iter().map(|event| (0, Want::Event(event))).collect();
            return self.with_team(pid, |scheduler| {
                let task = scheduler.team.current()?;
                scheduler
                    .team
                    .member(task)
                    .sequel
                    .push_back(Step::Send(Request { is_paid: true, ..request }));
                scheduler.file(wants, None, Policy::Fair, false)
            });
        } else if port.side == Side::Send && !channels.is_empty() && channels.iter().all(never_waits) {
            return self.pursue(pid, request);
        }
        let wants = self.wants_of(request);
        self.with_team(pid, |scheduler| scheduler.file(wants, None, Policy::Fair, true))
    }

    /// A send to several channels waits for each.
    pub(super) fn wants_of(&self, request: Request) -> SmallVec<[(u32, Want); 1]> {
        let want = |only| {
            let request = Request { only, ..request.clone() };
            (0, Want::Port(OpenBranch { position: 0, request, reach: Reach::One }))
        };
        match self.channels_of(&request) {
            channels @ [_, _, ..] if self.ports[request.port as usize].side == Side::Send => {
                channels.iter().map(|&channel| want(Some(channel))).collect()
            }
            _ => [want(request.only)].into(),
        }
    }
}

fn line_of(event: &ProposedEvent, apart: Option<u64>, sorting: Sorting) -> LineKey {
    LineKey::Event(event.name.clone(), event.with, [event.mapped, event.serves], apart, sorting)
}

impl Scheduler<'_> {
    /// The running task begins to wait.
    fn file(
        &mut self,
        wants: impl AsRef<[(u32, Want)]> + IntoIterator<Item = (u32, Want)>,
        timer: Option<(Expiry, Timer)>,
        policy: Policy,
        needs_all: bool,
    ) -> Result<()> {
        let task = self.team.current()?;
        let mut is_busy = false;
        for (_, want) in wants.as_ref() {
            is_busy |= match want {
                Want::Claim(supply, ask) => self.check(*supply, ask).map(|()| true)?,
                // One that joins another task is as idle as that.
                Want::Signal(signal) => signal.is_some_and(|signal| !self.team.members.contains_key(&signal)),
                Want::Port(_) | Want::Event(_) => true,
            };
        }
        let (process, member) = (self.kernel.process_mut(self.pid), self.team.member(task));
        member.remaining = process.extra().remaining;
        member.carry = process.carry;
        let is_idle = take(&mut process.idle);
        let manner = Manner { policy, needs_all, is_certain: false, is_idle, is_busy: is_busy && !is_idle };
        self.begin_wait(task, wants, timer, manner);
        self.team.current = None;
        self.kernel.process_mut(self.pid).state = State::Switching;
        Ok(())
    }

    pub(super) fn begin_wait(
        &mut self,
        task: Serial,
        wants: impl IntoIterator<Item = (u32, Want)>,
        timer: Option<(Expiry, Timer)>,
        manner: Manner,
    ) {
        let expiry = timer.map(|(expiry, _)| expiry);
        let timer = timer.map(|(expiry, sort)| (expiry.time, sort, self.team.next_serial()));
        timer.and_then(|timer| self.team.timers.insert(timer, task));
        self.team.busy += usize::from(manner.is_busy);
        self.team.prioritised += usize::from(manner.policy == Policy::Priority);
        let (member, since) = (self.team.member(task), self.kernel.instant.key());
        let carry_at_timer = expiry.map_or(member.carry, |expiry| expiry.carry);
        member.wait =
            Some(Wait { arms: SmallVec::new(), arms_taken: 0, timer, carry_at_timer, since, manner });
        if let Some(interrupt) = member.take_interrupt() {
            self.complete(task, Err(Trouble::Interrupted(interrupt)));
        }
        for (position, want) in wants {
            if self.team.member(task).wait.is_some() {
                self.add_arm(Waiter { task, position }, want);
                self.grant();
            }
        }
    }

    fn add_arm(&mut self, waiter: Waiter, mut want: Want) {
        let serial = self.team.next_serial();
        let (key, due) = match &mut want {
            &mut Want::Port(OpenBranch {
                request: Request { port, only: Some(channel), .. },
                reach: Reach::One,
                ..
            }) => {
                self.want_lane(port, channel, true);
                (LineKey::Lane(port, channel), 0)
            }
            Want::Port(OpenBranch { request, reach, .. }) => {
                (LineKey::Port(request.port, request.only, *reach), 0)
            }
            Want::Event(event) => {
                let member = self.team.member(waiter.task);
                event.job = JobDetails {
                    task: member.number,
                    carry: member.carry,
                    is_among_tasks: true,
                    ..event.job
                };
                let apart = self.sort_job(waiter, serial, event);
                (line_of(event, apart, Sorting::Arrival), event.not_before.into())
            }
            Want::Signal(None) => {
                return self.complete(waiter.task, Ok(Some(Outcome::at(waiter.position, Value::Nil))));
            }
            &mut Want::Signal(Some(signal)) => {
                self.team.listeners.insert((signal, serial), waiter);
                return self.note_arm(waiter, serial, Place::Signal(signal));
            }
            Want::Claim(supply, ask) => {
                self.team.tickets.insert(serial, waiter);
                self.note_arm(waiter, serial, Place::Claim(*supply, ask.verb));
                return self.ask(*supply, serial, ask.clone());
            }
        };
        self.join_line(key, due, serial, waiter, want);
    }

    fn join_line(&mut self, key: LineKey, rank: i128, serial: Serial, waiter: Waiter, want: Want) {
        self.team.lines.entry(key.clone()).or_default().insert((rank, serial), (waiter, want));
        self.note_arm(waiter, serial, Place::Line(key, rank));
    }

    /// If an event begins a job, puts it in the lines by priority and by deadline. Gives what sets it apart from others of its name.
    fn sort_job(&mut self, waiter: Waiter, serial: Serial, event: &ProposedEvent) -> Option<u64> {
        self.kernel.resource_of(self.kernel.actor_of(self.pid), &event.name)?;
        if event.name.ends_with(END_SUFFIX) {
            return None;
        } else if event.name == FIRE_END || event.not_before > self.kernel.instant.time {
            // Each firing ends by itself, and a job that is not yet due stands for no other. No slot has these bits.
            return Some(!serial);
        }
        let figure = |name| term(&event.terms, name);
        let deadline = figure("deadline").map(|left| (left / self.kernel.model.resolution.tick()) as i128);
        let deadline = deadline.map(|left| (Sorting::Deadline, left.saturating_add(event.not_before.into())));
        let priority = (Sorting::Priority, -priority_rank(figure("priority").unwrap_or(0.0)));
        let slot = figure("slot").map(f64::to_bits);
        for (sorting, rank) in [priority].into_iter().chain(deadline) {
            self.join_line(line_of(event, slot, sorting), rank, serial, waiter, Want::Event(event.clone()));
        }
        slot
    }

    fn note_arm(&mut self, waiter: Waiter, serial: Serial, place: Place) {
        if let Some(wait) = &mut self.team.member(waiter.task).wait {
            wait.arms.push((serial, place));
        }
    }

    /// Takes one branch out of a task's wait.
    pub(super) fn take_arm(&mut self, task: Serial, serial: Serial) -> Option<Place> {
        let wait = self.team.member(task).wait.as_mut()?;
        let position = wait.arms.partition_point(|(own, _)| *own < serial);
        let (_, place) = wait.arms.get_mut(position).filter(|(own, _)| *own == serial)?;
        wait.arms_taken += 1;
        Some(std::mem::replace(place, Place::Taken))
    }

    pub(super) fn leave(&mut self, serial: Serial, place: Place) {
        match place {
            Place::Taken => {}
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
                    if let LineKey::Lane(port, channel) = key {
                        self.want_lane(port, channel, false);
                    }
                }
            }
        }
    }

    /// Ends a task's wait. Others may then be granted what it asked for, so call [`Self::grant`].
    pub(super) fn complete(&mut self, task: Serial, mut ending: Ending) {
        // A task that another wakes goes on from that one's exact time, so jobs in a queue keep their rate.
        let waker = self.team.current.filter(|&current| current != task);
        let handed_over = waker.map(|_| self.kernel.process(self.pid).carry);
        let member = self.team.member(task);
        let Some(Wait { arms, timer, carry_at_timer, manner, .. }) = member.wait.take() else {
            return;
        };
        member.carry = match ending {
            Ok(None) => carry_at_timer,
            Ok(Some(_)) => handed_over.unwrap_or(member.carry),
            Err(_) => member.carry,
        };
        if let Some(timer) = timer {
            if !manner.is_certain {
                member.remaining = timer.0.saturating_sub(self.kernel.instant.time);
            }
            self.team.timers.remove(&timer);
        }
        self.team.busy -= usize::from(manner.is_busy);
        self.team.prioritised -= usize::from(manner.policy == Policy::Priority);
        arms.into_iter().for_each(|(serial, place)| self.leave(serial, place));
        if let Some(step) = self.team.member(task).sequel.pop_front().filter(|_| ending.is_ok()) {
            ending = match self.take_step(task, step) {
                Ok(None) => return,
                taken => taken.map_err(Trouble::Refused),
            };
        }
        let member = self.team.member(task);
        member.sequel.clear();
        member.ending = Some(ending);
        // A task that need not wait after all goes straight on.
        if self.team.current == Some(task) {
            self.team.ready.push_front(task)
        } else {
            self.team.ready.push_back(task)
        }
    }
}
