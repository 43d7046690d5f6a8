//! The messages of a run. Those from one sender to one receiver must arrive in order.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::choice::{Contender, Policy};
use crate::ladder::{Pending, Rung};
use crate::mapping::Terms;
use crate::model::{ActorId, ActorSpec, ChannelId, ChannelKind, ChannelSpec, Model, NodeId};
use crate::results::{Closing, Failure, Line};
use crate::time::{Instant, Ticks};
use crate::value::{Table, Value};

/// Processes work together only if this is the same for all. Raise its last number with any change to
/// a message, or to what a model does.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+1");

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

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// A worker is listening.
    Hello,
    Setup(Setup),
    Command(Command),
    Batch(Batch),
    /// Output that has grown too large to wait for a report.
    Output(Vec<Line>),
    /// Acknowledges a command, a batch or output. The one that disengages a node carries its report
    /// and those that it collected.
    Ack(Vec<Report>),
    /// A node has hit a limit that is its own, and cannot go on.
    Abort(String),
    /// The run is over. `orderly` is false after a failure or an interrupt.
    Close {
        time: Ticks,
        orderly: bool,
    },
    Closed(Box<Closing>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub model: Arc<Model>,
    pub nodes: u32,
    /// Each actor's node.
    pub placement: Arc<[NodeId]>,
}

/// The most nodes that one run can have.
pub const MOST_NODES: u32 = 128;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NodeSet([u64; MOST_NODES as usize / 64]);

impl NodeSet {
    #[inline]
    pub fn with(self, node: NodeId) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | u64::from(word == node as usize / 64) << (node % 64)))
    }

    #[inline]
    pub fn contains(self, node: NodeId) -> bool {
        self.0[node as usize / 64] >> (node % 64) & 1 == 1
    }
}

/// A node's part in a rung.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    pub rung: Rung,
    pub instant: Instant,
    pub commanded: NodeSet,
    pub decisions: Vec<Decision>,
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
    Create { spec: ActorSpec, home: NodeId },
    Remove(ActorId),
    Connect(ChannelSpec),
    Disconnect(ChannelId),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Notification {
    pub event: Arc<str>,
    pub partner: Option<ActorId>,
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

/// What happened at the sender's end of a channel, in the batch's instant.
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
    /// It put a value on a buffer or link.
    Sent {
        stamp: u64,
        value: Value,
    },
    /// It took a value from a bounded buffer.
    Freed,
}

/// A node's state as it went idle. A node can be engaged more than once in a rung.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub node: NodeId,
    /// Counts the node's reports, which may reach the coordinator by different paths.
    pub number: u64,
    pub census: Census,
    pub pending: Pending,
    pub news: Option<Box<News>>,
    /// For monitoring: all its transfers so far, and those from other nodes.
    pub transfers: [u64; 2],
    /// For monitoring: how long it ran processes. Whoever carries the message fills it in.
    pub busy_micros: u32,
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

/// The part of a report that most reports lack.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct News {
    /// A later report replaces these; all else adds up.
    pub contenders: Vec<Contender>,
    /// Proposals made, and with `None` those that timed out, in order.
    pub proposals: Vec<(ActorId, Option<Proposed>)>,
    pub changes: Vec<QueuedChange>,
    /// Composites that now wait for their inside to reach real deadlock.
    pub firing: Vec<ActorId>,
    /// For composites, changes in the number of things inside that wait for time.
    pub holds: Vec<(ActorId, i64)>,
    pub lines: Vec<Line>,
    pub failure: Option<Failure>,
    pub stopped: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Proposed {
    pub events: Vec<ProposedEvent>,
    pub value: Value,
    pub several: bool,
    pub idle: bool,
    pub policy: Policy,
    pub since: Instant,
    pub stamp: u64,
    pub tie: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProposedEvent {
    pub name: Arc<str>,
    pub not_before: Ticks,
    /// It needs a partner even if no constraint names it.
    pub mapped: bool,
    pub with: Option<ActorId>,
    /// Its actor will spend its partner's cost.
    pub serves: bool,
    pub terms: Terms,
}
