//! Which task runs next, and the actor's one choice when none can.

use std::cell::RefCell;
use std::mem::take;
use std::task::Poll;

use anyhow::Result;
use tryst_common::choice::Policy;

use super::{Scheduler, Serial, Team, Timer, Waiter, Want};
use crate::kernel::branches::Reach;
use crate::kernel::choice::{OpenBranch, Outcome};
use crate::kernel::process::State;
use crate::kernel::request::Request;
use crate::kernel::timers::Expiry;
use crate::kernel::{Kernel, Pid};

pub enum Turn {
    Run(Serial),
    /// The actor waits.
    Wait,
    /// Every task has ended.
    Over,
}

/// A branch of the actor's choice.
#[derive(Clone, Copy)]
pub(super) enum Offered {
    Arm(Waiter, Serial),
    /// The answers of a shared resource.
    Answers(u32),
    /// A masked branch, which becomes an arm when it is taken.
    Lanes,
}

#[derive(Default)]
pub(super) struct Turns {
    pub offered: Vec<Offered>,
    /// While the actor waits: whether it does so up to a timeout, after which nothing else can happen at that time.
    waiting: Option<bool>,
    /// Since it last waited.
    switches: u32,
}

impl Turn {
    /// Runs tasks for as long as any can. `step` is how the one that has just run came back, if one has.
    pub fn drive(
        kernel: &RefCell<Kernel>,
        pid: Pid,
        mut step: Option<Poll<Result<()>>>,
        mut run: impl FnMut(Serial) -> Poll<Result<()>>,
    ) -> Poll<Result<()>> {
        loop {
            let mut kernel = kernel.borrow_mut();
            match step {
                Some(Poll::Ready(Ok(()))) => kernel.end_task(pid),
                Some(Poll::Pending) if kernel.process(pid).state == State::Switching => {}
                Some(other) => return other,
                None => {}
            }
            let turn = kernel.with_team(pid, |scheduler| scheduler.next_turn());
            drop(kernel);
            step = match turn {
                Self::Run(task) => Some(run(task)),
                Self::Wait => return Poll::Pending,
                Self::Over => return Poll::Ready(Ok(())),
            };
        }
    }
}

impl Scheduler<'_> {
    fn next_turn(&mut self) -> Turn {
        if let Some(task) = self.team.current {
            return Turn::Run(task);
        } else if let Some(settles) = self.team.turns.waiting.take() {
            self.collect(settles);
        }
        let looks_outside = self.team.looks_outside();
        self.end_timers(Timer::Delay);
        if self.team.ready.is_empty() && !looks_outside {
            self.end_timers(Timer::Timeout);
        }
        // Like fuel, this keeps tasks that never wait for time from starving those that wait at ports.
        let must_look = looks_outside && self.team.turns.switches >= self.kernel.model.fuel;
        if !must_look && let Some(task) = self.team.ready.pop_front() {
            return self.switch_to(task);
        } else if self.team.members.is_empty() {
            self.team.begin_alone();
            return Turn::Over;
        }
        self.wait();
        Turn::Wait
    }

    /// Ends the waits whose timer is overdue, or is due and of this sort or an earlier one.
    fn end_timers(&mut self, latest: Timer) {
        while let Some((&(time, sort, _), &task)) = self.team.timers.first_key_value()
            && (time, sort) <= (self.kernel.instant.time, latest)
        {
            self.complete(task, Ok(None));
            self.grant();
        }
    }

    fn switch_to(&mut self, task: Serial) -> Turn {
        (self.team.current, self.team.turns.switches) =
            (Some(task), self.team.turns.switches.saturating_add(1));
        let (member, process) = (self.team.member(task), self.kernel.process_mut(self.pid));
        (process.state, process.idle, process.extra().remaining) = (State::Runnable, false, member.remaining);
        process.carry = member.carry;
        match member.ending.take() {
            Some(Err(error)) => (process.state, self.team.trouble) = (State::Troubled, Some(error)),
            Some(Ok(outcome)) => self.kernel.restore_outcome(self.pid, outcome),
            None => {}
        }
        *self.kernel.is_unawaited(self.pid) = false;
        Turn::Run(task)
    }

    fn wait(&mut self) {
        let &mut Self { ref mut kernel, ref mut team, pid } = self;
        let timer = match team.timers.keys().next() {
            _ if !team.ready.is_empty() => Some((kernel.instant.time, Timer::Timeout)),
            first => first.map(|&(time, sort, _)| (time, sort)),
        };
        team.turns.switches = 0;
        if let Some((time, _)) = timer.filter(|&(_, sort)| sort != Timer::Deadlock && !team.looks_outside()) {
            team.turns.waiting = Some(false);
            kernel.restore_outcome(pid, None);
            return kernel.sleep_until(pid, time);
        }
        let mut offered = take(&mut team.turns.offered);
        let (lines, masked) = team.split_lines(kernel.is_steered);
        let mut heads: Vec<_> = lines.into_iter().filter_map(|line| line.first_key_value()).collect();
        heads.sort_unstable_by_key(|&(&(_, serial), _)| serial);
        heads.dedup_by_key(|&mut (&(_, serial), _)| serial);
        let mut open = take(&mut kernel.offers(pid).open);
        let (mut events, mut since, mut are_events_idle) = (Vec::new(), kernel.instant.key(), true);
        offered.clear();
        open.clear();
        for (supply, port) in team.listening() {
            let request = Request::new(port, None, ().into());
            open.push(OpenBranch { position: offered.len() as u32, request, reach: Reach::One });
            offered.push(Offered::Answers(supply));
        }
        for port in masked {
            let request = Request { is_masked: true, ..Request::new(port, None, ().into()) };
            open.push(OpenBranch { position: offered.len() as u32, request, reach: Reach::One });
            offered.push(Offered::Lanes);
        }
        for (&(_, serial), (waiter, want)) in heads {
            let position = offered.len() as u32;
            offered.push(Offered::Arm(*waiter, serial));
            match want {
                Want::Port(branch) => open.push(OpenBranch { position, ..branch.clone() }),
                Want::Event(event) => {
                    // Other tasks' doings must not cost it its place in a queue.
                    if let Some(wait) = &team.members[&waiter.task].wait {
                        since = since.min(wait.since);
                        are_events_idle &= wait.manner.is_idle;
                    }
                    events.push((position, event.clone()));
                }
                Want::Signal(_) | Want::Claim(..) => {}
            }
        }
        let (policy, settles) = (
            if team.prioritised > 0 { Policy::Priority } else { Policy::Fair },
            timer.is_some_and(|(_, sort)| sort != Timer::Delay),
        );
        (team.turns.offered, team.turns.waiting) = (offered, Some(settles));
        kernel.begin_choice(pid, policy, open);
        kernel.process_mut(pid).idle = are_events_idle;
        kernel.offer_events(pid, events, since);
        kernel.process_mut(pid).idle = team.busy == 0;
        if let Some((time, _)) = timer {
            kernel.set_deadline(pid, Expiry { time, carry: kernel.process(pid).carry }, settles);
        }
    }

    /// Gives the outcome of the actor's choice to the task that it was for.
    fn collect(&mut self, settles: bool) {
        let Some(mut outcome) = self.kernel.take_outcome(self.pid) else {
            return self.end_timers(if settles { Timer::Deadlock } else { Timer::Delay });
        };
        match self.team.turns.offered[outcome.position as usize] {
            Offered::Answers(supply) => self.hear(supply, &outcome.value),
            Offered::Lanes => unreachable!("a masked branch is claimed as it is taken"),
            Offered::Arm(waiter, serial) => {
                let (Waiter { task, position }, serial) =
                    self.owner_of_end(&outcome).unwrap_or((waiter, serial));
                self.take_arm(task, serial).into_iter().for_each(|place| self.leave(serial, place));
                let member = self.team.member(task);
                if let Some(carry) = self.kernel.process_mut(self.pid).extra().carry_at_arrival.take() {
                    member.carry = carry;
                }
                if member.wait.as_ref().is_some_and(|wait| !wait.manner.needs_all || wait.is_served()) {
                    let number = member.number;
                    self.team.awaiting_ends.remove(&number);
                    outcome.position = position;
                    if let Some(mut branch) = self.kernel.offers(self.pid).unpaid.take() {
                        branch.position = position;
                        self.plan_chosen_send(task, branch);
                    }
                    let outcome = self.plan_sequel(task, outcome);
                    self.complete(task, Ok(Some(outcome)));
                }
            }
        }
        self.grant();
    }

    /// The first task that waits for a job's end stands for all, but jobs need not end in turn.
    fn owner_of_end(&self, outcome: &Outcome) -> Option<(Waiter, Serial)> {
        let task = *self.team.awaiting_ends.get(&outcome.notifications.first()?.task?)?;
        let (serial, _) = self.team.members.get(&task)?.wait.as_ref()?.arms.first()?;
        Some((Waiter { task, position: 0 }, *serial))
    }
}

impl Team {
    fn looks_outside(&self) -> bool {
        !self.lines.is_empty() || self.listening().next().is_some()
    }
}

impl Kernel {
    /// Whether the process's present wait is the one choice that it makes for its tasks.
    pub(in crate::kernel) fn is_waiting_for_tasks(&self, pid: Pid) -> bool {
        self.team(pid).is_some_and(|team| team.turns.waiting.is_some())
    }
}
