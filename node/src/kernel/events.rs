//! A process's side of Metro II: it proposes events, the coordinator notifies them, and it spends their cost.

use std::mem::take;

use anyhow::{Result, anyhow, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::choice::Policy;
use tryst_common::mapping::{END_SUFFIX, EventRef, FIRE_BEGIN, Name, Rule, check_term, overlay, term};
use tryst_common::model::{ActorId, TASK_KINDS};
use tryst_common::time::InstantKey;
use tryst_common::value::Value;
use tryst_common::wire::{JobDetails, Notification, Proposed, ProposedEvent};
use tryst_common::{hash, mistake};

use super::process::{Operation, Process, State};
use super::proposal::{Event, Notified, Proposal};
use super::request::Request;
use super::team::{Timer, Want};
use super::timers::Expiry;
use super::{Kernel, Pid};

/// What a node looks up about events.
#[derive(Default)]
pub(super) struct Directory {
    /// This node's events that some constraint names.
    constrained: FxHashSet<EventRef>,
    /// For those with a `.end` that some constraint names: its name.
    endings: FxHashMap<EventRef, Name>,
    /// For those that can meet a resource with a scheduler: the first such, and the position of its line.
    pub scheduled: FxHashMap<EventRef, (ActorId, usize)>,
    /// The events whose `time` no resource took, by group, each with its first actor.
    pub unmapped: FxHashMap<(u32, Name), ActorId>,
    /// Filled on first use.
    actors: FxHashMap<Name, ActorId>,
    /// Kept for its room.
    name: String,
}

/// What a process still has to do once its events are notified, before it runs on.
#[derive(Default)]
pub(super) struct Sequel {
    pub notifications: Vec<Notification>,
    endings: Vec<Name>,
    is_ending: bool,
    /// The send that the event stands for.
    send: Option<Request>,
}

fn can_be_mapped(name: &str) -> bool {
    !name.is_empty()
        && !name.contains(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '#' | '"' | '='))
}

fn in_order(actors: &FxHashMap<Name, ActorId>) -> impl Iterator<Item = &str> + Clone {
    let mut names: Vec<_> = actors.iter().map(|(name, &actor)| (actor, &**name)).collect();
    names.sort_unstable();
    names.into_iter().map(|(_, name)| name)
}

impl Kernel {
    /// Takes note of the mapping from this line on.
    pub(super) fn note_constraints(&mut self, first: usize) {
        for (position, line) in self.model.mapping.iter().enumerate().skip(first) {
            let resource = line.events.iter().find(|event| self.model.group_of(event.actor).schedules);
            let Some(resource) = resource.filter(|_| line.rule == Rule::Together) else { continue };
            for name in line
                .events
                .iter()
                .filter(|name| name.actor != resource.actor && self.homes[name.actor as usize] == self.node)
            {
                self.directory.scheduled.entry(name.clone()).or_insert((resource.actor, position));
            }
        }
        let events = self.model.mapping[first..].iter().flat_map(|line| &line.events);
        for name in events.filter(|name| self.homes[name.actor as usize] == self.node) {
            self.directory.constrained.insert(name.clone());
            if let Some(beginning) = name.event.strip_suffix(END_SUFFIX) {
                self.directory
                    .endings
                    .insert(EventRef { actor: name.actor, event: beginning.into() }, name.event.clone());
            }
        }
    }

    pub(super) fn note_actor(&mut self, actor: ActorId) {
        if !self.directory.actors.is_empty() {
            self.directory.actors.insert(self.model.name(actor).into(), actor);
        }
    }

    /// Whether the mapping or the cost table names the event.
    pub fn is_mapped(&self, actor: ActorId, event: &str) -> bool {
        !self.directory.constrained.is_empty()
            && self.directory.constrained.contains(&EventRef { actor, event: event.into() })
            || self.annotator.covers(self.model.actor(actor), event)
    }

    pub fn propose(&mut self, pid: Pid, mut proposal: Proposal) -> Result<()> {
        let deadline = self.expiry(pid, proposal.timeout)?;
        let events = self.annotate_all(pid, &mut proposal, deadline)?;
        if self.process(pid).is_multiplexed {
            let wants: Vec<_> = events.into_iter().map(|event| (0, Want::Event(event))).collect();
            return self.wait_in_team(
                pid,
                wants,
                deadline.map(|time| (time, Timer::Timeout)),
                proposal.policy,
            );
        }
        self.wait_for_events(pid, events, proposal.several, proposal.policy);
        deadline.into_iter().for_each(|time| self.set_deadline(pid, time, true));
        Ok(())
    }

    /// The next step of an actor that has no other task.
    fn propose_outright(&mut self, pid: Pid, event: &str, value: Value) -> Result<()> {
        let events = self.annotate_all(pid, &mut Proposal::from(event).value(value), None)?;
        self.wait_for_events(pid, events, false, Policy::Fair);
        Ok(())
    }

    #[inline]
    fn wait_for_events(&mut self, pid: Pid, events: Vec<ProposedEvent>, several: bool, policy: Policy) {
        if self.is_traced() {
            self.trace_operation(pid, format!("propose {}", events[0].name).into());
        }
        let turn = (self.instant.key(), self.next_tie(pid));
        let process = self.process_mut(pid);
        process.note(Operation::Propose as u64);
        process.state = State::Proposing;
        self.submit(pid, events, several, policy, turn);
    }

    #[inline]
    pub(super) fn submit(
        &mut self,
        pid: Pid,
        events: Vec<ProposedEvent>,
        several: bool,
        policy: Policy,
        (since, tie): (InstantKey, u64),
    ) {
        if self.is_traced() {
            self.trace_proposal(pid, &events);
        }
        let &Process { actor, stamp, idle, .. } = self.process(pid);
        self.ladder_input()
            .proposals
            .push((actor, Some(Proposed { events, rules: None, several, idle, policy, since, stamp, tie })));
    }

    /// It takes the events and the value out of the proposal.
    #[inline]
    pub(super) fn annotate_all(
        &mut self,
        pid: Pid,
        proposal: &mut Proposal,
        timeout: Option<Expiry>,
    ) -> Result<Vec<ProposedEvent>> {
        ensure!(!proposal.events.is_empty(), "a proposal needs at least one event");
        proposal.value.check_limits()?;
        let mut events = Vec::with_capacity(proposal.events.len());
        let is_only = proposal.events.len() == 1;
        while let Some(event) = proposal.events.pop() {
            let value =
                if proposal.events.is_empty() { take(&mut proposal.value) } else { proposal.value.clone() };
            let mut event = self.annotate(pid, event, value, is_only)?;
            event.job.expires = timeout.map(|expiry| expiry.time);
            events.push(event);
        }
        events.reverse();
        Ok(events)
    }

    fn annotate(&mut self, pid: Pid, event: Event, value: Value, is_only: bool) -> Result<ProposedEvent> {
        let Event { name, after, mapped, with, serves, terms, released } = event;
        ensure!(
            can_be_mapped(name),
            "{name:?} cannot name an event in a mapping file; use letters, digits and `_`"
        );
        let (name, actor) = (Name::new(name), self.actor_of(pid));
        let terms = overlay(&self.annotator.terms(&self.model, actor, &name, &value)?, &terms);
        terms
            .iter()
            .flat_map(|terms| terms.named())
            .try_for_each(|(name, value)| check_term(name, value))
            .map_err(anyhow::Error::msg)?;
        // Of several events only one may happen, so none can leave its rounding to the next wait.
        let after = match after {
            0.0 => 0,
            _ if is_only => self.ticks_for(pid, after)?,
            _ => self.exact(after)?.ticks,
        };
        let not_before = self.instant.time + after;
        let with = with.map(|partner| self.actor_named(actor, partner)).transpose()?;
        let job = JobDetails {
            task: self.running_task(pid),
            carry: self.process(pid).carry,
            released,
            ..JobDetails::default()
        };
        Ok(ProposedEvent { name, value, not_before, mapped, with, serves, terms, job })
    }

    pub(super) fn propose_send(&mut self, pid: Pid, request: Request) -> Result<()> {
        let event = self.port_name(request.port).clone();
        self.propose_outright(pid, &event, request.value.clone())?;
        self.process_mut(pid).extra().sequel.send = Some(request);
        Ok(())
    }

    /// A name is that of a neighbour in the asker's composite, or else a full one.
    fn actor_named(&mut self, asker: ActorId, name: &str) -> Result<ActorId> {
        let (actors, known) = (0..self.model.actors.len() as ActorId, &mut self.directory.actors);
        if known.is_empty() {
            known.extend(actors.map(|actor| (self.model.name(actor).into(), actor)));
        }
        let group = self.model.group_of(asker);
        let neighbour = group.name.contains('.').then(|| known.get(&*group.neighbour(name))).flatten();
        let unknown = || anyhow!("no actor is named `{name}`; {}", mistake::hint(name, in_order(known)));
        neighbour.or_else(|| known.get(name)).copied().ok_or_else(unknown)
    }

    /// The events of the last proposal that were notified, in the order listed. None were after a timeout.
    pub fn take_notified(&mut self, pid: Pid) -> impl Iterator<Item = Notified> {
        take(&mut self.process_mut(pid).extra().sequel.notifications).into_iter().map(|notification| {
            Notified {
                event: notification.event,
                value: notification.value,
                partner: notification
                    .partner
                    .map(|actor| self.model.name_in(actor, &mut self.directory.name).into()),
                terms: notification.partners_terms.map_or(Value::Nil, Value::Table),
            }
        })
    }

    pub(super) fn notify(&mut self, actor: ActorId, stamp: u64, events: Vec<Notification>) {
        let pid = self.own_pid(actor);
        self.clear_timeout(pid);
        if self.process(pid).state == State::Choosing {
            let offers = self.offers(pid);
            offers.taken = Some((take(&mut offers.events)[events[0].position as usize], false));
            self.tally.choices += 1;
            self.withdraw_branches(pid);
            (self.process_mut(pid).state, self.process_mut(pid).lane) = (State::Proposing, 0);
        }
        if let Err(error) = self.accept(pid, stamp, events) {
            self.fail_without_line(pid, error);
        }
    }

    /// The event that a task waits for once this one is notified, if the mapping names one.
    pub(super) fn ending_of(&self, actor: ActorId, event: &Name) -> Option<&Name> {
        let endings = &self.directory.endings;
        (!endings.is_empty()).then(|| endings.get(&EventRef { actor, event: event.clone() }))?
    }

    /// Notes a script's or a kind's own cost that takes time beside a processor. The loader has found those that it knows.
    #[inline(never)]
    fn note_unmapped(&mut self, actor: ActorId, event: &Name) {
        let spec = self.model.actor(actor);
        let is_known =
            self.annotator.covers(spec, event) || self.model.group_of(actor).is_of_kind(&TASK_KINDS);
        if !is_known && self.resource_of(actor, FIRE_BEGIN).is_none() {
            let first = self.directory.unmapped.entry((spec.group, event.clone())).or_insert(actor);
            *first = actor.min(*first);
        }
    }

    fn accept(&mut self, pid: Pid, stamp: u64, events: Vec<Notification>) -> Result<()> {
        let (actor, mut time) = (self.actor_of(pid), 0.0);
        if self.is_traced() {
            self.end_span(pid);
            self.trace_notified(pid, &events);
        }
        for Notification { event, charge, partner, carry, .. } in &events {
            if let Some(carry) = *carry {
                self.process_mut(pid).carry = carry;
            }
            self.process_mut(pid).note(hash::named(0, &**event));
            if let Some(cost) = term(charge, "time") {
                time = cost.max(time);
                if cost > 0.0 && partner.is_none() {
                    self.note_unmapped(actor, event);
                }
            }
            if let Some(energy) = term(charge, "energy") {
                let own = format!("{}.energy", self.model.group_of(actor).name);
                ["energy", &own].iter().try_for_each(|name| self.spend(pid, name, energy))?;
            }
        }
        if self.is_waiting_for_tasks(pid) {
            // The cost and the end are the business of the task alone.
            self.process_mut(pid).extra().sequel.notifications = events;
            self.resume(pid, stamp);
            return Ok(());
        }
        let process = &mut self.processes[pid as usize];
        (process.stamp, process.idle) = (process.stamp.max(stamp), false);
        let sequel = &mut process.extra().sequel;
        if !take(&mut sequel.is_ending) {
            let ending = |notified: &Notification| {
                self.directory.endings.get(&EventRef { actor, event: notified.event.clone() })
            };
            if !self.directory.endings.is_empty() {
                sequel.endings.extend(events.iter().rev().filter_map(ending).cloned());
            }
            sequel.notifications = events;
        }
        match self.ticks_for(pid, time)? {
            0 => self.follow_up(pid),
            ticks => self.spend_time(pid, ticks),
        }
        if self.is_traced() {
            self.begin_span(pid, true);
        }
        Ok(())
    }

    /// Takes the next step after a notification and its cost.
    pub(super) fn follow_up(&mut self, pid: Pid) {
        self.process_mut(pid).since = self.instant.time;
        let sequel = &mut self.process_mut(pid).extra().sequel;
        if let Some(ending) = sequel.endings.pop() {
            sequel.is_ending = true;
            if let Err(error) = self.propose_outright(pid, &ending, Value::Nil) {
                self.fail_without_line(pid, error);
            }
        } else if let Some(request) = sequel.send.take() {
            sequel.notifications.clear();
            self.carry_out(pid, request, &[]);
        } else {
            self.resume(pid, 0);
        }
    }

    pub(super) fn withdraw_proposal(&mut self, pid: Pid) {
        let actor = self.actor_of(pid);
        self.ladder_input().proposals.push((actor, None));
    }
}
