//! A process's side of Metro II: it proposes events, and the coordinator notifies them.

use std::mem::take;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::model::ActorId;
use tryst_common::value::Value;
use tryst_common::wire::{Notification, Proposed, ProposedEvent};
use tryst_common::{hash, mistake};

use super::process::{Operation, State};
use super::{Kernel, Pid};

/// Events to propose together. Of these one is notified, or with [`Self::several`] all that can be.
#[derive(Debug, Default)]
#[must_use]
pub struct Proposal<'a> {
    events: SmallVec<[Event<'a>; 2]>,
    value: Value,
    timeout: Option<f64>,
    several: bool,
    policy: Policy,
}

#[derive(Debug, Default)]
struct Event<'a> {
    name: &'a str,
    after: f64,
    mapped: bool,
    with: Option<&'a str>,
}

impl<'a> Proposal<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event, by its short name.
    pub fn event(mut self, name: &'a str) -> Self {
        self.events.push(Event { name, ..Event::default() });
        self
    }

    fn amend_last(mut self, amend: impl FnOnce(&mut Event<'a>)) -> Self {
        self.events.last_mut().map(amend);
        self
    }

    /// The event added last is not notified before this much time has passed.
    pub fn after(self, duration: f64) -> Self {
        self.amend_last(|event| event.after = duration)
    }

    /// Whether the event added last needs a partner even if the mapping does not name it.
    pub fn mapped(self, mapped: bool) -> Self {
        self.amend_last(|event| event.mapped = mapped)
    }

    /// The event added last accepts only this actor as its partner.
    pub fn with(self, actor: impl Into<Option<&'a str>>) -> Self {
        self.amend_last(|event| event.with = actor.into())
    }

    /// The value that a partner gets.
    pub fn value(self, value: impl Into<Value>) -> Self {
        Self { value: value.into(), ..self }
    }

    pub fn timeout(self, duration: impl Into<Option<f64>>) -> Self {
        Self { timeout: duration.into(), ..self }
    }

    pub fn several(self, several: bool) -> Self {
        Self { several, ..self }
    }

    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }
}

impl<'a> From<&'a str> for Proposal<'a> {
    fn from(event: &'a str) -> Self {
        Self::new().event(event)
    }
}

/// An event that was notified.
#[derive(Debug)]
#[non_exhaustive]
pub struct Notified {
    /// Its short name.
    pub event: Arc<str>,
    /// The partner's value; nil without a partner.
    pub value: Value,
    /// The partner actor's name.
    pub partner: Option<Arc<str>>,
}

impl Kernel {
    pub fn propose(&mut self, pid: Pid, proposal: Proposal) -> Result<()> {
        let Proposal { events: listed, value, timeout, several, policy } = proposal;
        ensure!(!listed.is_empty(), "a proposal needs at least one event");
        value.check_limits()?;
        let timeout = timeout.map(|duration| self.ticks(duration)).transpose()?;
        let mut events = Vec::with_capacity(listed.len());
        for Event { name, after, mapped, with } in listed {
            ensure!(
                !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ",;#\"".contains(c)),
                "{name:?} cannot name an event in a mapping file; use letters, digits and `_`"
            );
            let not_before = self.instant.time + self.ticks(after)?;
            let with = with.map(|actor| self.actor_named(actor)).transpose()?;
            events.push(ProposedEvent { name: name.into(), not_before, mapped, with });
        }
        let (since, tie) = (self.instant, self.next_tie(pid));
        let process = self.process_mut(pid);
        process.note(Operation::Propose as u64);
        process.state = State::Proposing;
        let (actor, stamp) = (process.actor, process.stamp);
        self.news()
            .proposals
            .push((actor, Some(Proposed { events, value, several, policy, since, stamp, tie })));
        if let Some(ticks) = timeout {
            self.set_timeout(pid, ticks);
        }
        Ok(())
    }

    fn actor_named(&mut self, name: &str) -> Result<ActorId> {
        let actors = &self.model.actors;
        if self.actors_by_name.is_empty() {
            self.actors_by_name.extend(actors.iter().map(|actor| actor.name.clone()).zip(0..));
        }
        let unknown = || {
            anyhow!("no actor is named `{name}`; {}", mistake::hint(name, actors.iter().map(|a| &*a.name)))
        };
        self.actors_by_name.get(name).copied().ok_or_else(unknown)
    }

    /// The events of the last proposal that were notified, in the order listed. None were after a timeout.
    pub fn take_notified(&mut self, pid: Pid) -> impl Iterator<Item = Notified> {
        take(&mut self.process_mut(pid).extra().notifications).into_iter().map(|notification| Notified {
            event: notification.event,
            value: notification.value,
            partner: notification.partner.map(|actor| self.model.actor(actor).name.clone()),
        })
    }

    pub(super) fn notify(&mut self, actor: ActorId, stamp: u64, events: Vec<Notification>) {
        let pid = self.pid_of(actor);
        let process = self.process_mut(pid);
        for notification in &events {
            process.note(hash::named(0, &*notification.event));
        }
        process.extra().notifications = events;
        self.clear_timeout(pid);
        self.resume(pid, stamp);
    }

    pub(super) fn withdraw_proposal(&mut self, pid: Pid) {
        let actor = self.actor_of(pid);
        self.news().proposals.push((actor, None));
    }
}
