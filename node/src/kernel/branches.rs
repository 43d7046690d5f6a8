//! A choice, as an actor makes it and learns its outcome.

use smallvec::SmallVec;
use tryst_common::choice::Policy;
use tryst_common::mapping::Name;
use tryst_common::model::Side;
use tryst_common::value::Value;

use super::{PortName, Proposal, Serial};
use crate::kernel::resources::Verb;

/// The branches of a choice, and how to pick among them.
#[derive(Debug, Default)]
#[must_use]
pub struct Choice<'a> {
    pub(super) branches: SmallVec<[Branch<'a>; 2]>,
    pub(super) timeout: Option<f64>,
    pub(super) deadline: Option<f64>,
    pub(super) policy: Policy,
}

#[derive(Debug)]
pub(super) struct Branch<'a> {
    pub action: Action<'a>,
    pub value: Value,
    pub guard: bool,
}

#[derive(Debug)]
pub(super) enum Action<'a> {
    Transfer(PortName<'a>, Side, Reach<PortName<'a>>),
    Propose(Box<Proposal<'a>>),
    /// `None` if it is set already.
    Signal(Option<Serial>),
    Claim(Claim, Verb),
}

/// A resource, a container or a store, and the terms on which a task waits for it.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Claim {
    pub supply: u32,
    pub priority: f64,
    pub amount: Option<f64>,
    pub timeout: Option<f64>,
    pub deadline: Option<f64>,
    /// The ticket of the earlier ask that it goes on from.
    pub resumes: Option<Serial>,
}

impl Claim {
    pub fn on(supply: u32) -> Self {
        Self { supply, priority: 0.0, amount: None, timeout: None, deadline: None, resumes: None }
    }

    /// The highest is served first. An item that is put with it also leaves a store first.
    pub fn priority(self, priority: f64) -> Self {
        Self { priority, ..self }
    }

    /// How much to get from a container.
    pub fn amount(self, amount: f64) -> Self {
        Self { amount: Some(amount), ..self }
    }

    /// How many slots of a resource to take at once. They are released together.
    pub fn slots(self, slots: u32) -> Self {
        self.amount(slots.into())
    }

    pub fn wanted(self) -> Value {
        self.amount.map_or(Value::Nil, Value::Float)
    }

    /// In a [`Choice`], only that choice's own counts.
    pub fn timeout(self, duration: impl Into<Option<f64>>) -> Self {
        Self { timeout: duration.into(), ..self }
    }

    pub fn deadline(self, time: impl Into<Option<f64>>) -> Self {
        Self { deadline: time.into(), ..self }
    }
}

/// How many channels a branch involves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach<Port> {
    One,
    All {
        itemised: bool,
    },
    /// One, and with it all those of this output.
    Reserving(Port),
}

impl<'a> Choice<'a> {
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
        self.branch(port.into(), Side::Recv, Value::Nil, Reach::All { itemised: true })
    }

    /// Adds a branch that sends to all the port's channels in one step.
    pub fn send_all(self, port: impl Into<PortName<'a>>, value: impl Into<Value>) -> Self {
        self.branch(port.into(), Side::Send, value.into(), Reach::All { itemised: false })
    }

    /// As [`Self::send_all`], with a list that has a value for each channel.
    pub fn send_each(self, port: impl Into<PortName<'a>>, values: impl Into<Value>) -> Self {
        self.branch(port.into(), Side::Send, values.into(), Reach::All { itemised: true })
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

    pub fn claim(self, claim: Claim, verb: Verb, value: Value) -> Self {
        self.add(Action::Claim(claim, verb), value)
    }

    /// A choice of nothing else, on the claim's terms.
    pub fn only(claim: Claim, verb: Verb, value: Value) -> Self {
        Self::new().claim(claim, verb, value).timeout(claim.timeout).deadline(claim.deadline)
    }

    pub fn signal(self, signal: Serial, is_set: bool) -> Self {
        self.add(Action::Signal((!is_set).then_some(signal)), Value::Nil)
    }

    /// Guards the branch added last.
    #[inline]
    pub fn when(mut self, guard: bool) -> Self {
        if let Some(branch) = self.branches.last_mut() {
            branch.guard = guard;
        }
        self
    }

    #[inline]
    pub fn timeout(self, duration: impl Into<Option<f64>>) -> Self {
        Self { timeout: duration.into(), ..self }
    }

    /// A timeout at this model time, or now if that is past. Of the two, the earlier counts.
    #[inline]
    pub fn deadline(self, time: impl Into<Option<f64>>) -> Self {
        Self { deadline: time.into(), ..self }
    }

    #[inline]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }
}

/// The branch that a choice took.
#[derive(Debug)]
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

/// A claim on the actor's resource with this number, which may go on from an earlier ask.
pub fn claim_on(supply: u32, resumes: Option<Serial>) -> Claim {
    Claim { resumes, ..Claim::on(supply) }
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
