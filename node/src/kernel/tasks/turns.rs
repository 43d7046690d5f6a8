//! Which task runs next, and the actor's one choice when none can.

use std::mem::take;

use serde::{Deserialize, Serialize};
use tryst_common::choice::Policy;
use tryst_common::rounding::Carry;
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::ProposedEvent;

use super::TaskSet;
use super::host::Host;
use super::waits::{QueueKey, Timer, Wait, WaitQueue, Waiter, Want};
use crate::kernel::channels::Request;
use crate::kernel::choices::{OpenBranch, Outcome};
use crate::kernel::ids::{ChannelIndex, PortIndex, Serial};
use crate::kernel::timers::EndsOn;

/// What an actor with tasks does next.
pub enum Turn {
    /// This task is now the running one.
    Run(Serial),
    /// No task is ready, so the actor waits.
    Wait,
    /// Every task has ended.
    Over,
}

/// What a task needs in its process when it runs again.
pub struct Resumption {
    pub carry: Carry,
    /// What was left of its last timeout.
    pub remaining: Ticks,
    /// How its wait has ended; `None` for a new task. After `Err`, [`TaskSet::take_failure`] says why.
    pub ending: Option<Result<Option<Outcome>, ()>>,
}

/// How an actor waits when none of its tasks can run.
pub enum ActorWait {
    /// Its tasks wait only for time, or for one another.
    SleepUntil(Ticks),
    Choose(ActorChoice),
}

/// One choice among all that an actor's tasks wait for.
pub struct ActorChoice {
    pub open: Vec<OpenBranch>,
    /// Each with the position of its branch.
    pub events: Vec<(u32, ProposedEvent)>,
    /// When the first of those events began to wait.
    pub events_since: InstantKey,
    pub are_events_idle: bool,
    pub is_idle: bool,
    pub policy: Policy,
    pub timeout: Option<(Ticks, EndsOn)>,
}

/// What a branch of the actor's choice stands for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Offered {
    /// The branch with this serial in a task's wait.
    Branch(Waiter, Serial),
    /// The answers of the shared supply at this position.
    Answers(u32),
    /// Every task that waits for one channel of a port. It becomes one task's branch when it is taken.
    Masked,
}

impl TaskSet {
    /// Whether the actor's present wait is the one that it makes for its tasks.
    pub fn is_actor_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// Whether anything but time could end a task's wait.
    pub(super) fn looks_outside(&self) -> bool {
        !self.queues.is_empty() || self.listening().next().is_some()
    }

    /// Picks the task to run, when none is running. After `fuel` switches the actor must wait even if a task
    /// is ready, so that tasks which never wait for time cannot starve those that wait at ports.
    #[inline]
    pub fn next(&mut self, host: &mut impl Host, fuel: u32) -> Turn {
        let looks_outside = self.looks_outside();
        self.end_timers(host, Timer::Delay);
        if self.ready.is_empty() && !looks_outside {
            self.end_timers(host, Timer::Timeout);
        }
        let must_look = looks_outside && self.switches >= fuel;
        self.give_turn((!must_look).then_some(0))
    }

    /// Runs the task at this position among those that are ready, if there is one.
    #[inline(always)]
    pub(super) fn give_turn(&mut self, position: Option<usize>) -> Turn {
        let task = match position {
            Some(0) => self.ready.pop_front(),
            _ => position.and_then(|position| self.ready.remove(position)),
        };
        if let Some(task) = task {
            self.current = Some(task);
            self.switches = self.switches.saturating_add(1);
            Turn::Run(task)
        } else if self.tasks.is_empty() {
            self.begin_alone();
            Turn::Over
        } else {
            Turn::Wait
        }
    }

    /// For a task that [`Self::next`] has just picked.
    #[inline]
    pub fn resumption(&mut self, task: Serial) -> Resumption {
        let own = self.task(task);
        let (carry, remaining, ending) = (own.carry, own.remaining, own.ending.take());
        let ending = ending.map(|ending| ending.map_err(|failure| self.failure = Some(failure)));
        Resumption { carry, remaining, ending }
    }

    /// Ends the waits whose timer is overdue, or is due and of this sort or an earlier one.
    pub(super) fn end_timers(&mut self, host: &mut impl Host, latest: Timer) {
        while let Some(&((time, sort, _), task)) = self.timers.first()
            && (time, sort) <= (host.now().time, latest)
        {
            self.complete(host, task, Ok(None));
            self.grant(host);
        }
    }

    /// After [`Turn::Wait`], says how the actor is to wait. `spare_branches` gives an empty list for the branches of a choice.
    #[inline]
    pub fn plan_wait(
        &mut self,
        now: InstantKey,
        is_steered: bool,
        is_varied: bool,
        spare_branches: impl FnOnce() -> Vec<OpenBranch>,
    ) -> ActorWait {
        self.switches = 0;
        let timer = if self.ready.is_empty() || is_varied {
            self.timers.first().map(|&((time, sort, _), _)| (time, sort))
        } else {
            // The ready tasks go on as soon as nothing else can happen now.
            Some((now.time, Timer::Timeout))
        };
        if let Some((time, sort)) = timer
            && sort != Timer::Deadlock
            && !self.looks_outside()
            && !(is_varied && self.has_own_steps(now.time))
        {
            self.waiting = Some(EndsOn::Advance);
            return ActorWait::SleepUntil(time);
        }
        let settles = timer.is_some_and(|(_, sort)| sort != Timer::Delay);
        let ends_on = if settles { EndsOn::Settle } else { EndsOn::Advance };
        self.waiting = Some(ends_on);
        let mut choice = ActorChoice {
            open: spare_branches(),
            events: Vec::new(),
            events_since: now,
            are_events_idle: true,
            is_idle: self.busy == 0,
            policy: if self.prioritised > 0 { Policy::Priority } else { Policy::Fair },
            timeout: timer.map(|(time, _)| (time, ends_on)),
        };
        self.add_branches(&mut choice, is_steered);
        ActorWait::Choose(choice)
    }

    /// Gives the actor's choice a branch for each shared supply that may answer, and for the head of each queue.
    fn add_branches(&mut self, choice: &mut ActorChoice, is_steered: bool) {
        let mut offered = take(&mut self.offered);
        offered.clear();
        let (queues, masked) = self.split_queues(is_steered);
        for (supply, port) in self.listening() {
            choice.open.push(OpenBranch::simple(offered.len() as u32, Request::new(port, None, Value::Nil)));
            offered.push(Offered::Answers(supply));
        }
        for port in masked {
            let request = Request { is_masked: true, ..Request::new(port, None, Value::Nil) };
            choice.open.push(OpenBranch::simple(offered.len() as u32, request));
            offered.push(Offered::Masked);
        }
        let mut heads: Vec<_> = queues.into_iter().filter_map(WaitQueue::first_key_value).collect();
        heads.sort_unstable_by_key(|&(&(_, serial), _)| serial);
        // A job can head several queues.
        heads.dedup_by_key(|&mut (&(_, serial), _)| serial);
        for (&(_, serial), (waiter, want)) in heads {
            let position = offered.len() as u32;
            offered.push(Offered::Branch(*waiter, serial));
            match want {
                Want::Port(branch) => choice.open.push(OpenBranch { position, ..branch.clone() }),
                Want::Event(event) => {
                    // The event is proposed anew whenever another task has run, which must not cost it its place.
                    if let Some(wait) = &self.tasks[&waiter.task].wait {
                        choice.events_since = choice.events_since.min(wait.since);
                        choice.are_events_idle &= wait.mode.is_idle;
                    }
                    choice.events.push((position, event.clone()));
                }
                Want::Signal(_) | Want::Claim(..) => {}
            }
        }
        self.offered = offered;
    }

    /// The masked branch at this position has taken a channel. That goes to the first task that wants it,
    /// whose request is returned.
    pub fn unmask(&mut self, position: u32, port: PortIndex, channel: ChannelIndex) -> Request {
        let first = self.queues.get(&QueueKey::Channel(port, channel)).and_then(WaitQueue::first_key_value);
        let Some((&(_, serial), (waiter, Want::Port(branch)))) = first else {
            unreachable!("a masked branch offers only the channels that have a queue");
        };
        self.offered[position as usize] = Offered::Branch(*waiter, serial);
        branch.request.clone()
    }

    /// The actor's choice has taken a send on a mapped port. Its task alone waits for the event, and then sends.
    pub fn note_chosen_send(&mut self, branch: OpenBranch) {
        self.chosen_send = Some(Box::new(branch));
    }

    /// The actor's choice has taken a value whose receiver goes on with this carry.
    pub fn note_carry_at_arrival(&mut self, carry: Carry) {
        self.carry_at_arrival = Some(carry);
    }

    /// The actor's wait has ended with this outcome, or by its timer. Passes that on to the tasks.
    #[inline]
    pub fn end_actor_wait(&mut self, host: &mut impl Host, outcome: Option<Outcome>) {
        let has_settled = self.waiting.take() == Some(EndsOn::Settle);
        let Some(outcome) = outcome else {
            self.end_timers(host, if has_settled { Timer::Deadlock } else { Timer::Delay });
            return;
        };
        match self.offered[outcome.position as usize] {
            Offered::Answers(supply) => self.hear_answer(host, supply, &outcome.value),
            Offered::Masked => unreachable!("a masked branch is unmasked as it is taken"),
            Offered::Branch(waiter, serial) => {
                let (waiter, serial) = self.owner_of_end(&outcome).unwrap_or((waiter, serial));
                self.pass_to_task(host, waiter, serial, outcome);
            }
        }
        self.grant(host);
    }

    /// The branch with this serial in a task's wait has been taken.
    fn pass_to_task(
        &mut self,
        host: &mut impl Host,
        Waiter { task, position }: Waiter,
        serial: Serial,
        outcome: Outcome,
    ) {
        if let Some(place) = self.take_branch(task, serial) {
            self.unfile(host, serial, place);
        }
        let carry_at_arrival = self.carry_at_arrival.take();
        let own = self.task(task);
        if let Some(carry) = carry_at_arrival {
            own.carry = carry;
        }
        if !own.wait.as_ref().is_some_and(Wait::is_satisfied) {
            return;
        }
        let number = own.number;
        self.awaiting_ends.remove(&number);
        if let Some(mut branch) = self.chosen_send.take() {
            branch.position = position;
            self.plan_chosen_send(host, task, branch);
        }
        let outcome = self.plan_cost_and_end(host, task, Outcome { position, ..outcome });
        self.complete(host, task, Ok(Some(outcome)));
    }

    /// The first task that waits for a job's end stands for all, but jobs need not end in turn. So a
    /// scheduler names the task whose job it has ended.
    fn owner_of_end(&self, outcome: &Outcome) -> Option<(Waiter, Serial)> {
        let task = *self.awaiting_ends.get(&outcome.notifications.first()?.task?)?;
        let (serial, _) = self.tasks.get(&task)?.wait.as_ref()?.branches.first()?;
        Some((Waiter { task, position: 0 }, *serial))
    }
}
