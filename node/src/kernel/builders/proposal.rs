//! Proposals, as an actor makes them and learns their outcome.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::mapping::Name;
use tryst_common::scheduling::Step;
use tryst_common::terms::{EventTerms, Terms};
use tryst_common::time::Ticks;
use tryst_common::value::Value;

/// Events to propose together. Of these one is notified, or with [`Self::several`] all that can be.
#[derive(Debug, Default)]
#[must_use]
pub struct Proposal<'a> {
    pub(in crate::kernel) events: SmallVec<[Event<'a>; 1]>,
    pub(in crate::kernel) value: Value,
    pub(in crate::kernel) timeout: Option<f64>,
    pub(in crate::kernel) several: bool,
    pub(in crate::kernel) policy: Policy,
}

/// One of a proposal's events. The methods of [`Proposal`] say what the fields mean.
#[derive(Debug, Default)]
pub(in crate::kernel) struct Event<'a> {
    pub name: &'a str,
    pub after: f64,
    pub mapped: bool,
    pub with: Option<&'a str>,
    pub serves: bool,
    pub terms: EventTerms,
    pub released: Option<Ticks>,
    pub is_stepped: bool,
    pub step: Option<Step>,
}

impl<'a> Proposal<'a> {
    /// A proposal of no events yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event, by its short name.
    #[inline]
    pub fn event(mut self, name: &'a str) -> Self {
        self.events.push(Event { name, ..Event::default() });
        self
    }

    #[inline]
    fn amend_last(mut self, amend: impl FnOnce(&mut Event<'a>)) -> Self {
        if let Some(event) = self.events.last_mut() {
            amend(event);
        }
        self
    }

    /// The event added last is not notified before this much time has passed.
    #[inline]
    pub fn after(self, duration: f64) -> Self {
        self.amend_last(|event| event.after = duration)
    }

    /// Whether the event added last needs a partner even if the mapping does not name it.
    #[inline]
    pub fn mapped(self, mapped: bool) -> Self {
        self.amend_last(|event| event.mapped = mapped)
    }

    /// The event added last accepts only this actor as its partner.
    #[inline]
    pub fn with(self, actor: impl Into<Option<&'a str>>) -> Self {
        self.amend_last(|event| event.with = actor.into())
    }

    /// Whether this actor spends the cost of whoever meets the event added last, as a processor does.
    #[inline]
    pub fn serves(self, serves: bool) -> Self {
        self.amend_last(|event| event.serves = serves)
    }

    /// A table of terms, such as `time` and `priority`, for the event added last. The cost table
    /// and the mapping line override them.
    #[inline]
    pub fn terms(self, terms: Value) -> Self {
        self.amend_last(|event| {
            event.terms =
                if let Value::Table(table) = &terms { Some(Box::new(Terms::of_table(table))) } else { None }
        })
    }

    /// As [`Self::terms`], but faster, since it builds no table.
    #[inline]
    pub fn figures(self, terms: Terms) -> Self {
        self.amend_last(|event| event.terms = Some(Box::new(terms)))
    }

    /// The event added last is a job that was released at this earlier time, in ticks. Its actor is then taken to
    /// keep its own `NAME.response`, which a processor otherwise does for it.
    #[inline]
    pub fn released(self, time: Ticks) -> Self {
        self.amend_last(|event| event.released = Some(time))
    }

    /// The event added last begins a job that is carried out in steps.
    #[inline]
    pub(crate) fn stepped(self) -> Self {
        self.amend_last(|event| event.is_stepped = true)
    }

    /// A proposal of one step of such a job.
    #[inline]
    pub(crate) fn of_step(step: Step) -> Self {
        Self::from(step.event()).amend_last(|event| event.step = Some(step))
    }

    /// The value that a partner gets.
    #[inline]
    pub fn value(self, value: impl Into<Value>) -> Self {
        Self { value: value.into(), ..self }
    }

    /// The proposal is withdrawn if no event has been notified after this much time.
    #[inline]
    pub fn timeout(self, duration: impl Into<Option<f64>>) -> Self {
        Self { timeout: duration.into(), ..self }
    }

    /// Whether all the events that can be are notified together, and not just one.
    #[inline]
    pub fn several(self, several: bool) -> Self {
        Self { several, ..self }
    }

    /// How one event is picked when several could be notified.
    #[inline]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }
}

impl<'a> From<&'a str> for Proposal<'a> {
    #[inline]
    fn from(event: &'a str) -> Self {
        Self { events: SmallVec::from_buf([Event { name: event, ..Event::default() }]), ..Self::default() }
    }
}

/// An event that was notified.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notified {
    /// Its short name.
    pub event: Name,
    /// The partner's value; nil without a partner.
    pub value: Value,
    /// The partner actor's name.
    pub partner: Option<Name>,
    /// The terms of the partner's event: a table, or nil.
    pub terms: Value,
}
