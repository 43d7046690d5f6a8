//! A process's side of Metro II: it proposes events, the ladder notifies them, and it spends their cost.

use std::mem::take;

use anyhow::{Error, Result, ensure};
use tryst_common::choice::Policy;
use tryst_common::hash;
use tryst_common::model::ActorId;
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::{JobDetails, Notification, Proposed, ProposedEvent};

use super::Kernel;
use crate::kernel::builders::{Event, Notified, Proposal};
use crate::kernel::channels::Request;
use crate::kernel::events::{KnownEvent, NextStep};
use crate::kernel::ids::Pid;
use crate::kernel::processes::{Operation, State};
use crate::kernel::tasks::{TaskSet, Timer, Want};
use crate::kernel::timers::{Due, EndsOn, Expiry};

impl Kernel {
    /// Whether the mapping or the cost table names the event.
    pub(crate) fn is_mapped(&self, actor: ActorId, event: &str) -> bool {
        self.events.is_mapped(&self.model, actor, event)
    }

    /// Proposes events. [`Self::take_notified`] gives those that were notified.
    pub fn propose(&mut self, pid: Pid, mut proposal: Proposal) -> Result<()> {
        let timeout = self.expiry(pid, proposal.timeout)?;
        let events = self.annotate_all(pid, &mut proposal, timeout)?;
        if self.processes[pid].is_multiplexed {
            let wants: Vec<_> = events.into_iter().map(|event| (0, Want::Event(event))).collect();
            return self.wait_in_task(
                pid,
                wants,
                timeout.map(|expiry| (expiry, Timer::Timeout)),
                proposal.policy,
            );
        }
        self.wait_for_events(pid, events, proposal.several, proposal.policy);
        if let Some(expiry) = timeout {
            self.set_timeout(pid, expiry, EndsOn::Settle);
        }
        Ok(())
    }

    /// Proposes the event that a send on a mapped port stands for. The send follows its notification.
    pub(super) fn propose_send(&mut self, pid: Pid, request: Request) -> Result<()> {
        let event = self.ports.name(request.port).clone();
        self.propose_for_process(pid, &event, request.value.clone())?;
        self.events.plan_send(pid, request);
        Ok(())
    }

    /// Blocks a whole process on one event.
    fn propose_for_process(&mut self, pid: Pid, event: &str, value: Value) -> Result<()> {
        let event = self.annotate_plain(pid, event, value)?;
        self.wait_for_events(pid, vec![event], false, Policy::Fair);
        Ok(())
    }

    #[inline(always)]
    fn wait_for_events(&mut self, pid: Pid, events: Vec<ProposedEvent>, several: bool, policy: Policy) {
        if self.is_traced() {
            self.trace_operation(pid, format!("propose {}", events[0].name).into());
        }
        let process = &mut self.processes[pid];
        process.begin_wait(Operation::Propose, State::Proposing);
        let tie = self.choices.next_tie(pid, || self.model.actor_key(process.actor()));
        self.submit(pid, events, several, policy, (self.instant.key(), tie));
    }

    /// Hands a proposal to the ladder.
    #[inline(always)]
    pub(super) fn submit(
        &mut self,
        pid: Pid,
        events: Vec<ProposedEvent>,
        several: bool,
        policy: Policy,
        (since, tie): (InstantKey, u64),
    ) {
        if let Some(mut tracing) = self.tracing() {
            tracing.proposal(pid, &events);
        }
        let process = &self.processes[pid];
        // The explorer writes no output, and stamps would only tell its states apart.
        let (idle, stamp) = (process.is_idle, if self.draws.guide.is_some() { 0 } else { process.stamp() });
        let proposed =
            Proposed { events, rules: None, several, idle, policy, since, stamp, tie, tie_of_end: None };
        self.outbox.ladder_input().proposals.push((process.actor(), Some(proposed)));
    }

    pub(super) fn withdraw_proposal(&mut self, pid: Pid) {
        let actor = self.actor_of(pid);
        self.outbox.ladder_input().proposals.push((actor, None));
    }

    /// Takes the events and the value out of a proposal, checks them, and gives them their terms.
    #[inline(always)]
    pub(super) fn annotate_all(
        &mut self,
        pid: Pid,
        proposal: &mut Proposal,
        timeout: Option<Expiry>,
    ) -> Result<Vec<ProposedEvent>> {
        ensure!(!proposal.events.is_empty(), "a proposal needs at least one event");
        proposal.value.check_limits()?;
        // A job with steps times out only at its deadline, when it is too late to start it.
        let expires = |event: &Event| timeout.filter(|_| !event.is_stepped).map(|expiry| expiry.time);
        if let [only] = &mut proposal.events[..] {
            let expires = expires(only);
            return Ok(vec![self.annotate(pid, only, take(&mut proposal.value), true, expires)?]);
        }
        let mut events = Vec::with_capacity(proposal.events.len());
        for event in proposal.events.iter_mut().rev() {
            let expires = expires(event);
            events.push(self.annotate(pid, event, proposal.value.clone(), false, expires)?);
        }
        events.reverse();
        Ok(events)
    }

    /// An event that has only a name and a value, which has been checked already.
    pub(super) fn annotate_plain(&mut self, pid: Pid, name: &str, value: Value) -> Result<ProposedEvent> {
        self.annotate(pid, &mut Event { name, ..Event::default() }, value, true, None)
    }

    #[inline(always)]
    fn annotate(
        &mut self,
        pid: Pid,
        event: &mut Event,
        value: Value,
        is_only: bool,
        expires: Option<Ticks>,
    ) -> Result<ProposedEvent> {
        let Event { name, after, mapped, with, serves, released, is_stepped, step, .. } = *event;
        let actor = self.actor_of(pid);
        let KnownEvent { name, role, rows } = self.events.look_up(&self.model, pid, actor, name)?;
        let terms = self.events.with_costs(&self.model, actor, rows, &value, event.terms.take())?;
        if let Some(terms) = &terms {
            terms.check().map_err(Error::msg)?;
        }
        let after = if after == 0.0 {
            0
        } else if is_only {
            self.ticks_for(pid, after)?
        } else {
            // Of several events only one may happen, so none can leave its rounding to the next wait.
            self.exact(after)?.ticks
        };
        let with = with.map(|partner| self.events.actor_named(&self.model, actor, partner)).transpose()?;
        let job = JobDetails {
            task: self.tasks.get(pid).map_or(0, TaskSet::current_number),
            carry: self.processes[pid].carry,
            released,
            expires,
            is_stepped,
            step,
            ..JobDetails::default()
        };
        Ok(ProposedEvent {
            name,
            role,
            value,
            not_before: self.instant.time + after,
            mapped,
            with,
            serves,
            terms,
            job,
        })
    }

    /// The ladder has notified some of the events that a process proposes, by themselves or in a choice.
    pub(super) fn notify(&mut self, pid: Pid, stamp: u64, events: Vec<Notification>) {
        self.cancel_timeout(pid);
        let process = &mut self.processes[pid];
        if process.state() == State::Choosing {
            process.set_state(State::Proposing);
            process.set_received(Value::Nil, 0);
            self.choices.take_event(pid, events[0].position);
            self.end_choice(pid);
        }
        if let Err(error) = self.accept(pid, stamp, events) {
            self.fail_without_line(pid, error);
        }
    }

    /// Spends the energy of notified events, and begins to spend their time.
    fn accept(&mut self, pid: Pid, stamp: u64, events: Vec<Notification>) -> Result<()> {
        if let Some(mut tracing) = self.tracing() {
            tracing.notified(pid, &events);
        }
        let actor = self.actor_of(pid);
        let mut time = 0.0;
        for Notification { event, charge, partner, carry, .. } in &events {
            let process = &mut self.processes[pid];
            if let Some(carry) = *carry {
                process.carry = carry;
            }
            process.note(hash::named(0, &**event));
            if let Some(cost) = charge.time {
                time = cost.max(time);
                if cost > 0.0 && partner.is_none() {
                    self.events.note_unmapped(&self.model, actor, event);
                }
            }
            if let Some(energy) = charge.energy {
                self.spend(pid, "energy", energy)?;
                self.spend(pid, &format!("{}.energy", self.model.group_of(actor).name), energy)?;
            }
        }
        if self.is_waiting_for_tasks(pid) {
            // The event's task waits for the cost and the end by itself, while the other tasks go on.
            self.events.set_notifications(pid, events);
            self.resume(pid, stamp);
            return Ok(());
        }
        let process = &mut self.processes[pid];
        process.catch_up(stamp);
        process.is_idle = false;
        self.events.plan_follow_up(pid, actor, events);
        let ticks = if time == 0.0 { 0 } else { self.ticks_for(pid, time)? };
        match ticks {
            0 => self.follow_up(pid),
            ticks => {
                self.processes[pid].set_state(State::Delayed);
                self.sleep(pid, self.instant.time + ticks, Due::Cost(pid));
            }
        }
        self.begin_span(pid, true);
        Ok(())
    }

    /// Takes a process's next step after a notification and its cost.
    pub(super) fn follow_up(&mut self, pid: Pid) {
        self.processes[pid].since = self.instant.time;
        match self.events.next_step(pid) {
            NextStep::ProposeEnd(end) => {
                if let Err(error) = self.propose_for_process(pid, &end, Value::Nil) {
                    self.fail_without_line(pid, error);
                }
            }
            NextStep::Send(request) => self.carry_out(pid, request, &[]),
            NextStep::Resume => self.resume(pid, 0),
        }
    }

    /// Whether the last proposal was notified, and if so the resource with a scheduler that it met, if any.
    pub(crate) fn take_scheduler_met(&mut self, pid: Pid) -> Option<Option<ActorId>> {
        let notification = self.events.take_notifications(pid).into_iter().next()?;
        Some(notification.partner.filter(|&partner| self.model.group_of(partner).schedules))
    }

    /// The notifications of the last proposal, in the order listed. After a timeout there are none.
    #[inline]
    pub(crate) fn take_notifications(&mut self, pid: Pid) -> Vec<Notification> {
        self.events.take_notifications(pid)
    }

    /// A notification as actors see it.
    pub(crate) fn spell_out(&mut self, notification: Notification) -> Notified {
        Notified {
            event: notification.event,
            value: notification.value,
            partner: notification.partner.map(|actor| self.events.name_of(&self.model, actor)),
            terms: notification.partners_terms.map_or(Value::Nil, |terms| terms.to_value()),
        }
    }

    /// The events of the last proposal that were notified, in the order listed. After a timeout there are none.
    pub fn take_notified(&mut self, pid: Pid) -> impl Iterator<Item = Notified> {
        self.take_notifications(pid).into_iter().map(|notification| self.spell_out(notification))
    }
}
