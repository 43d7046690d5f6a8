//! The messages of a run. Those from one sender to one receiver must arrive, once and in order.
//!
//! `tests/suite/network/transcripts.rs` shows them at work.

use std::fmt;
use std::sync::Arc;

use crate::results::{Closing, End, Failure, IterationCount, OutputItem};
use crate::saved::SavedShare;
use serde::{Deserialize, Serialize};

use crate::choice::{Contender, OwnStep, Policy};
pub use crate::edit::Edit;
use crate::mapping::{Name, Role};
use crate::model::{ActorId, ChannelId, ChannelKind, NodeId};
use crate::node_set::NodeSet;
use crate::rounding::Carry;
use crate::rungs::{Delegation, Instant, Pending, Rung};
use crate::scheduling::{Fact, Rules, Step};
use crate::setup::{Setup, SharedTime};
use crate::terms::EventTerms;
use crate::time::{InstantKey, Ticks};
use crate::totals::TotalChange;
use crate::value::{Table, Value};

/// The version of the protocol. Processes work together only if it is the same for all. Raise its last number
/// with any change to a message, or to what a model does.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+10");

/// The sender or the receiver of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Address {
    /// The run's director.
    Coordinator,
    /// One of the run's nodes.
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

/// Names one attempt at a run. The epochs of a later leader are greater than all of an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch {
    /// The leader's term of office.
    pub term: i64,
    /// Tells the attempts of one term apart.
    pub attempt: u64,
}

impl fmt::Display for Epoch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.term, self.attempt)
    }
}

/// All that the director and the nodes of a run say to each other.
///
/// The first seven are for the loops that carry messages. The others are the protocol proper: a run is a
/// sequence of [commands](Self::Command), each of which is [acknowledged](Self::Ack) once all that it caused
/// is done.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// A worker is listening. It could run this many nodes, each on a thread of its own.
    Hello(u32),
    /// The next message is from the first of these to the second, one of which is a further thread of a worker.
    Relay(Address, Address),
    /// Gives a worker its share of a run. The worker drops any run that it had.
    Setup(Box<Setup>),
    /// Asks a worker for its [`Self::Load`].
    Poll,
    /// The microseconds for which a worker has run processes.
    Load(u64),
    /// Asks a worker which actors keep it [`Self::Busy`] at this model time.
    Who(f64),
    /// The actors that a worker ran last.
    Busy(Vec<ActorId>),
    /// Has a node take part in a rung or a window.
    Command(Command),
    /// Tells a node what has happened at the far ends of its channels.
    Batch(Batch),
    /// Output that is too large or too old to wait for a report, and the instant that its node is at.
    Output(Vec<OutputItem>, Instant),
    /// Acknowledges a command, a batch or output. A node acknowledges the message that set it to work last of
    /// all, and adds its own report and those that it has collected from other nodes.
    Ack(Vec<Report>),
    /// A node cannot go on, for this reason, which lies with the node and not with the model. The run ends at
    /// once.
    Abort(String),
    /// Asks a node for its state, at a quiescence after which time must advance.
    Save,
    /// The node's state, or why it cannot be saved now.
    Saved(Result<Box<SavedShare>, String>),
    /// The first message of a node whose setup has a saved run: whether it could load its share.
    Restored(Result<(), String>),
    /// The run is over. The node answers with [`Self::Closed`].
    Close {
        /// The last model time.
        time: Ticks,
        /// Why the run ended.
        end: End,
        /// The schedulers' last reports to the node's resources.
        decisions: Vec<Decision>,
    },
    /// A node's last message.
    Closed(Box<Closing>),
}

/// The most nodes that a user can ask for.
pub const MOST_NODES: u32 = 128;

/// How many nodes the coordinator commands itself, and each of those in turn.
const FAN_OUT: usize = 4;

/// Has some nodes take part in a rung or a window. It goes to the first of them, which passes it on to the others.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    /// Counts the director's commands from 1.
    pub number: u64,
    /// What to do.
    pub directive: Directive,
    /// All the nodes that get this command.
    pub commanded: NodeSet,
    /// Those of them that this copy is for.
    pub receivers: NodeSet,
    /// What the ladder has decided for the actors of those nodes, in the order of the nodes.
    pub decisions: Vec<(NodeId, Decision)>,
}

impl Command {
    /// Sends a few copies, from which a tree of relays reaches all but the first `kept` of the receivers. This one is
    /// left with the decisions of those.
    #[inline]
    pub fn pass_on(&mut self, kept: usize, mut send: impl FnMut(NodeId, Message)) {
        let mut left = self.receivers.count().saturating_sub(kept);
        for branches in (1..=FAN_OUT.min(left)).rev() {
            // Each branch takes an even share of those that are left.
            let receivers = self.receivers.split_off(left / branches);
            left -= left / branches;
            let Some(first) = receivers.first() else { return };
            let decisions = match self.decisions.partition_point(|&(node, _)| node < first) {
                0 => std::mem::take(&mut self.decisions),
                position => self.decisions.split_off(position),
            };
            let commanded = self.commanded.clone();
            send(first, Message::Command(Self { commanded, receivers, decisions, ..*self }));
        }
    }
}

/// What a command has a node do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Directive {
    /// Take this rung, which begins this instant. With a delegation, go on to further rungs alone.
    Rung(Rung, Instant, Option<Delegation>),
    /// Climb the island's own ladder, at times before this one. If the run is known to end at an instant, go
    /// no further than that.
    Window(SharedTime, Option<Instant>),
}

/// Something that the ladder has decided, for a node to carry out in a rung.
#[derive(Debug, Serialize, Deserialize)]
pub enum Decision {
    /// Ends the choice of a [`Contender`].
    Commit {
        /// The chooser.
        actor: ActorId,
        /// The number of the alternative that it takes.
        alternative: u32,
    },
    /// Has a [`Contender`] go on by itself.
    TakeOwnStep {
        /// The actor.
        actor: ActorId,
        /// One of the steps that it has reported.
        step: OwnStep,
    },
    /// Ends a proposal.
    Notify {
        /// The actor that proposed.
        actor: ActorId,
        /// The greatest Lamport stamp among all that take part in its meetings.
        stamp: u64,
        /// The events that are notified, in the order proposed.
        events: Vec<Notification>,
    },
    /// Tells an actor that has proposed a whole job, late, that its `FIRE_BEGIN` was notified. The ladder has
    /// taken its `FIRE_END` as proposed since then.
    JobBegan {
        /// The actor.
        actor: ActorId,
        /// When that was.
        time: Ticks,
        /// The greatest Lamport stamp in that meeting.
        stamp: u64,
        /// The carry with which the job began.
        carry: Carry,
    },
    /// Notifies the `FIRE_END` of such a job.
    JobEnded {
        /// The actor.
        actor: ActorId,
        /// The carry with which it goes on.
        carry: Carry,
    },
    /// Tells a resource what its scheduler has done.
    Report {
        /// The resource.
        resource: ActorId,
        /// What has happened since its last report, in order.
        facts: Vec<Fact>,
    },
    /// Starts an actor inside a composite, or ends the firing of a composite.
    Wake(ActorId),
    /// Changes the topology. Every node gets every edit, so that all number new actors and channels alike.
    Edit(Box<Edit>),
}

/// A topology change, as an actor asks for it: by names, which have not been checked yet.
#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    /// Adds an actor to a group that has a `count`.
    Create {
        /// The new actor's name, such as `stage[7]`.
        name: String,
        /// Its parameters, which are laid over the group's.
        params: Arc<Table>,
    },
    /// Removes an actor and its channels.
    Remove {
        /// The actor's name.
        name: String,
    },
    /// Adds a channel.
    Connect {
        /// The port that sends, as `actor.port`.
        from: String,
        /// The port that receives.
        to: String,
        /// How the channel carries values.
        kind: ChannelKind,
    },
    /// Removes every channel between two ports.
    Disconnect {
        /// The port that sends, as `actor.port`.
        from: String,
        /// The port that receives.
        to: String,
    },
}

/// A topology change that waits for its rung.
#[derive(Debug, Serialize, Deserialize)]
pub struct QueuedChange {
    /// The Lamport stamp of the request, which orders the changes of one instant.
    pub stamp: u64,
    /// The actor that asked.
    pub actor: ActorId,
    /// The line of the script that asked.
    pub location: Option<String>,
    /// What it asked for.
    pub change: Change,
}

/// Tells an actor that one of its events has taken place.
#[derive(Debug, Serialize, Deserialize)]
pub struct Notification {
    /// The event's name.
    pub event: Name,
    /// The event's position in the actor's proposal.
    pub position: u32,
    /// The actor that the event met, if it met one.
    pub partner: Option<ActorId>,
    /// If a scheduler has ended a job: the task whose job that was.
    pub task: Option<u64>,
    /// If a scheduler has started or ended a job that the task waits for: the carry with which the task goes
    /// on.
    pub carry: Option<Carry>,
    /// The value that the partner proposed.
    pub value: Value,
    /// The terms of the partner's event.
    pub partners_terms: EventTerms,
    /// The cost that the actor must now spend: the event's own terms, or none if a partner serves the event.
    pub charge: Charge,
}

/// What an event costs its own actor.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Charge {
    /// The term `time`.
    pub time: Option<f64>,
    /// The term `energy`.
    pub energy: Option<f64>,
}

/// What one node tells another about the channels between them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    /// The instant at which the sender made the notices.
    pub instant: Instant,
    /// The nodes that were commanded in this rung. A batch can overtake a command, so its receiver must know
    /// whether one is coming.
    pub commanded: NodeSet,
    /// What happened, in order, and on which channel.
    pub notices: Vec<(ChannelId, Notice)>,
}

/// What happened at the sender's end of a channel, at the batch's instant.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The process there waits on a rendezvous, and will not withdraw.
    Waiting {
        /// Its Lamport stamp.
        stamp: u64,
        /// The value that it sends, or nil if it receives.
        value: Value,
    },
    /// The process there offers a rendezvous as one branch of a choice.
    Choosing {
        /// Whether the branch is part of a multiway rendezvous.
        joint: bool,
    },
    /// The process there no longer offers the rendezvous.
    Withdrawn,
    /// The process there put a value on a buffer or a link.
    Sent {
        /// When the value arrives. Islands do not share instants, so the batch's instant does not tell.
        time: Ticks,
        /// The sender's Lamport stamp.
        stamp: u64,
        /// The value.
        value: Value,
        /// Only for a link whose latency is not whole ticks.
        departure: Option<Departure>,
    },
    /// The process there took a value from a bounded buffer, which has room for one more.
    Freed,
}

/// What goes with a value on a link whose latency is not whole ticks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Departure {
    /// When the value was sent.
    pub time: Ticks,
    /// How far the exact time of its arrival is from the tick.
    pub carry_at_arrival: Carry,
}

/// A node's state as it went idle, and what it has produced since its last report. A node can be set to work,
/// and so report, more than once in a rung. Reports that the director need not tell apart are combined on their way.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// The node that reports, or the nodes whose reports have been combined.
    pub nodes: NodeSet,
    /// The number of the last command that the node has had, and how many reports it has made since. Reports reach
    /// the director by different paths, and this gives their order.
    pub order: (u64, u64),
    /// What the ladder needs to pick the next rung.
    pub status: NodeStatus,
    /// By how much the numbers of active and of delayed processes have grown.
    pub census_change: [i64; 2],
    /// The node's new output.
    pub output: Vec<OutputItem>,
    /// The new iterations of an island.
    pub iterations: Vec<IterationCount>,
    /// How its actors have changed the totals of levels.
    pub total_changes: Vec<TotalChange>,
    /// What it has done since its last report, for monitoring.
    pub counts: NodeCounts,
    /// For how long the node ran processes, for monitoring. The loop that carries the message fills this in.
    pub busy_micros: u32,
}

impl Report {
    /// Whether it is the first report of its nodes since they got a command.
    #[inline]
    pub fn answers_command(&self) -> bool {
        self.order.1 == 0
    }

    /// Takes in the report of other nodes, which must have no input for the ladder.
    pub fn absorb(&mut self, other: &mut Self) {
        other.nodes.ranges().for_each(|range| self.nodes.insert(range));
        self.status.instant = self.status.instant.max(other.status.instant);
        self.status.pending = self.status.pending.join(other.status.pending);
        self.census_change =
            [0, 1].map(|count| self.census_change[count].saturating_add(other.census_change[count]));
        self.output.append(&mut other.output);
        self.iterations.append(&mut other.iterations);
        self.total_changes.append(&mut other.total_changes);
        self.counts = self.counts.combine(other.counts, u64::saturating_add);
        self.busy_micros = self.busy_micros.max(other.busy_micros);
    }
}

/// What a ladder must know of a node that is idle.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NodeStatus {
    /// The last instant that the node has been at.
    pub instant: Instant,
    /// The rungs in which it has work. An island reports a round for any work that it has at its present
    /// time.
    pub pending: Pending,
    /// What it cannot act on alone, if there is any.
    pub ladder_input: Option<Box<LadderInput>>,
}

/// What a node has done, for monitoring.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NodeCounts {
    /// Values received.
    pub transfers: u64,
    /// Values received from another node.
    pub remote_transfers: u64,
    /// Rungs that the node took without the coordinator.
    pub rungs: u64,
    /// Those of them that settled or advanced time.
    pub time_deadlocks: u64,
    /// Proposals that an island's own solvers have seen.
    pub proposals: u64,
    /// The wall time that an island's own solvers have taken.
    pub solve_micros: u64,
}

impl NodeCounts {
    /// Applies an operation, such as adding, to each pair of counts.
    #[inline]
    #[must_use]
    pub fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            transfers: operation(self.transfers, other.transfers),
            remote_transfers: operation(self.remote_transfers, other.remote_transfers),
            rungs: operation(self.rungs, other.rungs),
            time_deadlocks: operation(self.time_deadlocks, other.time_deadlocks),
            proposals: operation(self.proposals, other.proposals),
            solve_micros: operation(self.solve_micros, other.solve_micros),
        }
    }
}

/// How many processes have not finished, and how those are waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    /// Processes that have not finished.
    pub active: u64,
    /// Active processes that wait to communicate, or for an event.
    pub blocked: u64,
    /// Active processes that wait for time, with a timeout, or for a deadlock.
    pub delayed: u64,
}

/// What a node cannot act on without a ladder. Each report has only what is new, except for `contenders`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LadderInput {
    /// All the node's choosers that the ladder must decide for. They replace those of earlier reports.
    pub contenders: Vec<Contender>,
    /// The proposals that actors have made, in order. `None` withdraws an actor's proposal, as at a timeout.
    pub proposals: Vec<(ActorId, Option<Proposed>)>,
    /// The topology changes that actors have asked for.
    pub changes: Vec<QueuedChange>,
    /// Composites that now wait for their inside to reach real deadlock.
    pub firing: Vec<ActorId>,
    /// By composite: the change in the number of *holds*, which are the things inside it that wait for time
    /// and so keep its firing from ending.
    pub holds: Vec<(ActorId, i64)>,
    /// The first failure of an actor, in output order.
    pub failure: Option<Failure>,
    /// An actor has stopped the run, or an island's ladder has come to this end.
    pub end: Option<End>,
}

/// An actor's Metro II proposal, as the solvers see it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Proposed {
    /// The events, in the order listed.
    pub events: Vec<ProposedEvent>,
    /// Only from a resource: how to schedule the jobs that meet it.
    pub rules: Option<Box<Rules>>,
    /// Whether several of the events may be notified in one iteration.
    pub several: bool,
    /// Whether the actor has marked this wait as a proper place to end.
    pub idle: bool,
    /// How the actor picks among its events' meetings.
    pub policy: Policy,
    /// When the proposal was made.
    pub since: InstantKey,
    /// The actor's Lamport stamp.
    pub stamp: u64,
    /// A hash that orders the proposals which were made in the same instant.
    pub tie: u64,
    /// If it is a *whole job*, a `FIRE_BEGIN` after which the actor does nothing but propose `FIRE_END`: the tie
    /// that this second proposal will have.
    pub tie_of_end: Option<u64>,
}

/// One event of a proposal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProposedEvent {
    /// Its name, without the actor's.
    pub name: Name,
    /// What that name means to the solvers.
    pub role: Role,
    /// The value that its partner gets.
    pub value: Value,
    /// The earliest time at which it may be notified. It is never before the time of the proposal.
    pub not_before: Ticks,
    /// Whether it needs a partner even if no constraint names it.
    pub mapped: bool,
    /// The only actor that it may meet, if it insists on one.
    pub with: Option<ActorId>,
    /// Whether its actor will spend the partner's cost.
    pub serves: bool,
    /// Its cost and other figures.
    pub terms: EventTerms,
    /// What a scheduler needs if the event meets a resource.
    pub job: JobDetails,
}

/// What a scheduler must know of an event, beside its terms.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct JobDetails {
    /// The number of the task that proposes it; 0 for the actor's body.
    pub task: u64,
    /// The actor has other tasks, and makes its proposal anew whenever one of them has run.
    pub is_among_tasks: bool,
    /// When the job was released, if that was before the event was proposed.
    pub released: Option<Ticks>,
    /// How far the task is ahead of the present tick.
    pub carry: Carry,
    /// When the task's wait times out.
    pub expires: Option<Ticks>,
    /// The job that it begins will be carried out in steps, and its task wants an account of it.
    pub is_stepped: bool,
    /// If it is a step of a job that has begun: which.
    pub step: Option<Step>,
    /// The priority of the firing that the event is proposed in. The solvers fill this in.
    pub firing_priority: Option<f64>,
}
