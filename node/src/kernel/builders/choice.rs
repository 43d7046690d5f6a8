//! A choice, as an actor makes it and learns its outcome.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::mapping::Name;
use tryst_common::model::Side;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::claim::Claim;
use super::proposal::Proposal;
use crate::kernel::channels::PortName;
use crate::kernel::choices::Reach;
use crate::kernel::ids::Serial;
use crate::kernel::resources::Verb;

/// The branches of a choice, and how to pick among them.
///
/// A buffer of one place, which gives up when nothing has happened for a while:
///
/// ```no_run
/// # use tryst_node::api::{Actor, Choice};
/// async fn buffer(mut actor: Actor) -> anyhow::Result<()> {
///     let mut held = None;
///     loop {
///         let choice = Choice::new()
///             .recv("in").when(held.is_none())
///             .send("out", held.clone().unwrap_or_default()).when(held.is_some())
///             .timeout(10.0);
///         match actor.choose(choice).await? {
///             Some(chosen) if chosen.branch == 0 => held = Some(chosen.value),
///             Some(_) => held = None,
///             None => return Ok(()),
///         }
///     }
/// }
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Choice<'a> {
    pub(in crate::kernel) branches: SmallVec<[Branch<'a>; 2]>,
    pub(in crate::kernel) timeout: Option<f64>,
    pub(in crate::kernel) deadline: Option<f64>,
    pub(in crate::kernel) until: Option<Ticks>,
    pub(in crate::kernel) policy: Policy,
}

#[derive(Debug)]
pub(in crate::kernel) struct Branch<'a> {
    pub action: Action<'a>,
    pub value: Value,
    pub guard: bool,
}

#[derive(Debug)]
pub(in crate::kernel) enum Action<'a> {
    Transfer(PortName<'a>, Side, Reach<PortName<'a>>),
    Propose(Box<Proposal<'a>>),
    /// `None` if the signal is set already.
    Signal(Option<Serial>),
    Claim(Claim, Verb),
}

impl<'a> Choice<'a> {
    /// A choice with no branches yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    fn add(mut self, action: Action<'a>, value: Value) -> Self {
        self.branches.push(Branch { action, value, guard: true });
        self
    }

    #[inline]
    fn branch(self, port: PortName<'a>, side: Side, value: Value, reach: Reach<PortName<'a>>) -> Self {
        self.add(Action::Transfer(port, side, reach), value)
    }

    /// Adds a branch that receives from any one of the port's channels.
    #[inline]
    pub fn recv(self, port: impl Into<PortName<'a>>) -> Self {
        self.branch(port.into(), Side::Recv, Value::Nil, Reach::One)
    }

    /// Adds a branch that sends to any one of the port's channels.
    #[inline]
    pub fn send(self, port: impl Into<PortName<'a>>, value: impl Into<Value>) -> Self {
        self.branch(port.into(), Side::Send, value.into(), Reach::One)
    }

    /// Adds a branch that receives from all the port's channels in one step, and gives a list.
    pub fn recv_all(self, port: impl Into<PortName<'a>>) -> Self {
        self.branch(port.into(), Side::Recv, Value::Nil, Reach::All { is_itemised: true })
    }

    /// Adds a branch that sends to all the port's channels in one step.
    pub fn send_all(self, port: impl Into<PortName<'a>>, value: impl Into<Value>) -> Self {
        self.branch(port.into(), Side::Send, value.into(), Reach::All { is_itemised: false })
    }

    /// As [`Self::send_all`], with a list that has a value for each channel.
    pub fn send_each(self, port: impl Into<PortName<'a>>, values: impl Into<Value>) -> Self {
        self.branch(port.into(), Side::Send, values.into(), Reach::All { is_itemised: true })
    }

    /// Adds a branch that receives from any one channel of `port`, in a step in which every
    /// receiver of `output` commits to take the next value that is sent there.
    pub fn recv_reserving(self, port: impl Into<PortName<'a>>, output: impl Into<PortName<'a>>) -> Self {
        self.branch(port.into(), Side::Recv, Value::Nil, Reach::Reserving(output.into()))
    }

    /// Adds a branch that is taken when one of the proposal's events is notified.
    pub fn event(self, proposal: impl Into<Proposal<'a>>) -> Self {
        self.add(Action::Propose(Box::new(proposal.into())), Value::Nil)
    }

    /// Adds a branch that takes a slot of a resource.
    pub fn acquire(self, resource: Claim) -> Self {
        self.claim(resource, Verb::Acquire, resource.wanted())
    }

    /// Adds a branch that puts an item in a store, or an amount in a container.
    pub fn put(self, place: Claim, value: impl Into<Value>) -> Self {
        self.claim(place, Verb::Put, value.into())
    }

    /// Adds a branch that gets an item from a store, or the claim's amount from a container.
    pub fn get(self, place: Claim) -> Self {
        self.claim(place, Verb::Get, place.wanted())
    }

    pub(crate) fn claim(self, claim: Claim, verb: Verb, value: Value) -> Self {
        self.add(Action::Claim(claim, verb), value)
    }

    pub(crate) fn only(claim: Claim, verb: Verb, value: Value) -> Self {
        Self::new().claim(claim, verb, value).timeout(claim.timeout).deadline(claim.deadline)
    }

    pub(crate) fn signal(self, signal: Serial, is_set: bool) -> Self {
        self.add(Action::Signal((!is_set).then_some(signal)), Value::Nil)
    }

    /// The branch added last counts only if `guard` holds.
    #[inline]
    pub fn when(mut self, guard: bool) -> Self {
        if let Some(branch) = self.branches.last_mut() {
            branch.guard = guard;
        }
        self
    }

    /// The choice takes no branch if none has become possible after this much time.
    #[inline]
    pub fn timeout(self, duration: impl Into<Option<f64>>) -> Self {
        Self { timeout: duration.into(), ..self }
    }

    /// A timeout at this model time, or now if that is past. With a timeout as well, the earlier counts.
    #[inline]
    pub fn deadline(self, time: impl Into<Option<f64>>) -> Self {
        Self { deadline: time.into(), ..self }
    }

    /// Ends the choice at this time in ticks, in place of any timeout. It ends as a delay does: before any branch
    /// that becomes possible only then. If the time has come already, this is a timeout of 0.
    #[inline]
    pub fn until(self, tick: impl Into<Option<Ticks>>) -> Self {
        Self { until: tick.into(), ..self }
    }

    /// How one branch is picked when several are possible.
    #[inline]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }
}

/// The branch that a choice took.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Chosen {
    /// Its position among the branches, from 0.
    pub branch: usize,
    /// The value received or got, or that of an event's partner.
    pub value: Value,
    /// The channel's number within its port.
    pub channel: usize,
    /// For an event, the partner actor's name.
    pub partner: Option<Name>,
}

/// Adds a branch that asks anything of a resource.
pub fn add_claim(choice: Choice<'_>, claim: Claim, verb: Verb, value: Value) -> Choice<'_> {
    choice.claim(claim, verb, value)
}

/// A choice of nothing but this ask, with the claim's timeout and deadline.
pub fn only_claim(claim: Claim, verb: Verb, value: Value) -> Choice<'static> {
    Choice::only(claim, verb, value)
}

/// Adds a branch that is taken once the signal is set.
pub fn add_signal(choice: Choice<'_>, signal: Serial, is_set: bool) -> Choice<'_> {
    choice.signal(signal, is_set)
}
