//! The messages of a run. Those from one sender to one receiver must arrive in order.

use std::fmt;
use std::sync::Arc;

use crate::results::{Closing, End, Failure, OutputItem};
use serde::{Deserialize, Deserializer, Serialize};
use smallvec::{Array, SmallVec};

use crate::choice::{Contender, Policy};
use crate::mapping::{Name, Terms};
use crate::model::{ActorId, ChannelId, ChannelKind, NodeId};
use crate::rounding::Carry;
use crate::rungs::{Delegation, Instant, Pending, Rung};
use crate::scheduling::{Fact, Rules};
use crate::setup::Setup;
use crate::time::{InstantKey, Ticks};
use crate::totals::TotalChange;
use crate::value::{Table, Value};

/// Processes work together only if this is the same for all. Raise its last number with any change to
/// a message, or to what a model does.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+7");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Address {
    Coordinator,
    Node(NodeId),
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Coordinator => out.write_str("coordinator"),
            Self::Node(node) => write!(out, "node-{node}"),
        }
    }
}

/// Names one attempt at a run. A later leader's are all greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch {
    pub term: i64,
    pub attempt: u64,
}

impl fmt::Display for Epoch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.term, self.attempt)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// A worker is listening.
    Hello,
    /// A worker begins afresh with each.
    Setup(Box<Setup>),
    /// Asks a worker for its [`Self::Load`].
    Poll,
    /// The microseconds for which it has run processes.
    Load(u64),
    /// Asks a worker which actors keep it [`Self::Busy`] at this model time.
    Who(f64),
    Busy(Vec<ActorId>),
    Command(Command),
    Batch(Batch),
    /// Output that is too large or too old to wait for a report, and the instant that its node is at.
    Output(Vec<OutputItem>, Instant),
    /// Acknowledges a command, a batch or output. The one that disengages a node carries its report
    /// and those that it collected.
    Ack(Vec<Report>),
    /// A node has hit a limit that is its own, and cannot go on.
    Abort(String),
    /// The run is over.
    Close {
        time: Ticks,
        end: End,
        /// The schedulers' last reports.
        decisions: Vec<Decision>,
    },
    Closed(Box<Closing>),
}

/// The most nodes that a user can ask for.
pub const MOST_NODES: u32 = 128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeSet(#[serde(deserialize_with = "decode_small_vec")] SmallVec<[u64; 2]>);

impl NodeSet {
    #[inline]
    pub fn insert(&mut self, node: NodeId) {
        let word = node as usize / 64;
        while self.0.len() <= word {
            self.0.push(0);
        }
        self.0[word] |= 1 << (node % 64);
    }

    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.get(node as usize / 64).is_some_and(|word| word >> (node % 64) & 1 == 1)
    }
}

/// A `SmallVec` would allocate whatever length a damaged message claims, which a `Vec` does not.
pub(crate) fn decode_small_vec<'de, D: Deserializer<'de>, A: Array<Item: Deserialize<'de>>>(
    input: D,
) -> Result<SmallVec<A>, D::Error> {
    Vec::deserialize(input).map(SmallVec::from_vec)
}

/// How many nodes the coordinator commands itself, and each of those in turn.
const FAN_OUT: usize = 4;

/// A node's part in a rung or a window.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub task: Task,
    pub commanded: NodeSet,
    pub decisions: Vec<Decision>,
    /// The nodes to which it passes the task on.
    pub relayed: Vec<(NodeId, Vec<Decision>)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Task {
    Rung(Rung, Instant, Option<Delegation>),
    /// Its islands climb alone, at times before this one.
    Window(Ticks),
}

impl Task {
    /// Takes the nodes that have a part, and sends a few commands from which a tree reaches them all.
    #[inline]
    pub fn spread(
        self,
        commanded: &NodeSet,
        parts: &mut Vec<(NodeId, Vec<Decision>)>,
        mut send: impl FnMut(NodeId, Message),
    ) {
        for branches in (1..=FAN_OUT.min(parts.len())).rev() {
            let relayed = parts.split_off(parts.len() - (parts.len() / branches - 1));
            let Some((node, decisions)) = parts.pop() else { return };
            send(
                node,
                Message::Command(Command { task: self, commanded: commanded.clone(), decisions, relayed }),
            );
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Decision {
    Commit {
        actor: ActorId,
        alternative: u32,
    },
    Notify {
        actor: ActorId,
        stamp: u64,
        events: Vec<Notification>,
    },
    /// From a resource's scheduler.
    Report {
        resource: ActorId,
        facts: Vec<Fact>,
    },
    /// Starts an actor inside a composite, or ends the firing of a composite.
    Wake(ActorId),
    /// Every node applies every edit.
    Edit(Box<Edit>),
}

/// A topology change, as an actor asks for it.
#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Create { name: String, params: Arc<Table> },
    Remove { name: String },
    Connect { from: String, to: String, kind: ChannelKind },
    Disconnect { from: String, to: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct QueuedChange {
    pub stamp: u64,
    pub actor: ActorId,
    /// The line of the script that asked.
    pub location: Option<String>,
    pub change: Change,
}

/// A topology change that the coordinator has found to apply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    Create { group: u32, index: u32, params: Arc<Table>, home: NodeId },
    Remove(ActorId),
    Connect { ends: [(ActorId, Arc<str>); 2], kind: ChannelKind },
    Disconnect(ChannelId),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Notification {
    pub event: Name,
    /// In its proposal.
    pub position: u32,
    pub partner: Option<ActorId>,
    /// If a scheduler has ended a job: the task whose job that was.
    pub task: Option<u64>,
    /// If a scheduler has started or ended a job that the task waits for: the carry with which that goes on.
    pub carry: Option<Carry>,
    pub value: Value,
    pub partners_terms: Terms,
    /// Its own terms, unless a partner serves it: the cost that its actor must now spend.
    pub charge: Terms,
}

/// What one node tells another about the channels between them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    pub instant: Instant,
    /// A batch can overtake a command, so it tells its receiver whether one is coming.
    pub commanded: NodeSet,
    pub notices: Vec<(ChannelId, Notice)>,
}

/// What happened at the sender's end of a channel, at the batch's instant.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// It waits on a rendezvous and will not withdraw. A receiver's value is nil.
    Waiting {
        stamp: u64,
        value: Value,
    },
    /// It offers a rendezvous as one branch of a choice, which may be a multiway one.
    Choosing {
        joint: bool,
    },
    Withdrawn,
    /// It put a value on a buffer or link. Islands do not share instants, so this has its own time.
    Sent {
        time: Ticks,
        stamp: u64,
        value: Value,
        departure: Option<Departure>,
    },
    /// It took a value from a bounded buffer.
    Freed,
}

/// What goes with a value on a link whose latency is not whole ticks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Departure {
    pub time: Ticks,
    pub carry_at_arrival: Carry,
}

/// A node's state as it went idle. A node can be engaged more than once in a rung.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub node: NodeId,
    /// Counts the node's reports, which may reach the coordinator by different paths.
    pub number: u64,
    pub status: NodeStatus,
    pub lines: Vec<OutputItem>,
    pub total_changes: Vec<TotalChange>,
    pub totals: Totals,
    /// For monitoring: how long it ran processes. Whoever carries the message fills it in.
    pub busy_micros: u32,
}

/// What a ladder must know of a node. Of islands, a pending round stands for any work at their time.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NodeStatus {
    pub instant: Instant,
    pub census: Census,
    pub pending: Pending,
    pub ladder_input: Option<Box<LadderInput>>,
}

/// For monitoring: all that a node has done so far. Rungs and events are those that it decided itself.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub transfers: u64,
    pub remote_transfers: u64,
    pub rungs: u64,
    pub time_deadlocks: u64,
    pub proposals: u64,
    pub solve_micros: u64,
}

/// How many processes have not finished, and how those are waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    pub active: u64,
    pub blocked: u64,
    pub delayed: u64,
}

impl std::iter::Sum for Census {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            active: a.active + b.active,
            blocked: a.blocked + b.blocked,
            delayed: a.delayed + b.delayed,
        })
    }
}

/// What a node cannot act on without a ladder.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LadderInput {
    /// A later report replaces these; all else adds up.
    pub contenders: Vec<Contender>,
    /// Proposals made, and with `None` those that timed out, in order.
    pub proposals: Vec<(ActorId, Option<Proposed>)>,
    pub changes: Vec<QueuedChange>,
    /// Composites that now wait for their inside to reach real deadlock.
    pub firing: Vec<ActorId>,
    /// For composites, changes in the number of things inside that wait for time.
    pub holds: Vec<(ActorId, i64)>,
    pub failure: Option<Failure>,
    pub end: Option<End>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Proposed {
    pub events: Vec<ProposedEvent>,
    /// From a resource: how to schedule the jobs that meet it.
    pub rules: Option<Box<Rules>>,
    pub several: bool,
    pub idle: bool,
    pub policy: Policy,
    pub since: InstantKey,
    pub stamp: u64,
    pub tie: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProposedEvent {
    pub name: Name,
    pub value: Value,
    pub not_before: Ticks,
    /// It needs a partner even if no constraint names it.
    pub mapped: bool,
    pub with: Option<ActorId>,
    /// Its actor will spend its partner's cost.
    pub serves: bool,
    pub terms: Terms,
    pub job: JobDetails,
}

/// What a scheduler must know of an event, beside its terms.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct JobDetails {
    /// The number of the task that proposes it; 0 for the actor's body.
    pub task: u64,
    /// The actor has other tasks, and proposes it anew whenever one of them has run.
    pub is_among_tasks: bool,
    /// When it was released, if that was before it was proposed.
    pub released: Option<Ticks>,
    /// How far its task is ahead of the present tick.
    pub carry: Carry,
    /// When its task's wait times out.
    pub expires: Option<Ticks>,
    /// The priority of the firing that it is in. The solver fills it in.
    #[serde(skip)]
    pub firing_priority: Option<f64>,
}
