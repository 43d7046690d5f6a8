//! What is still waiting when a run ends, as nodes describe it for the judgement on deadlock.

use serde::{Deserialize, Serialize};

use crate::mapping::Name;
use crate::model::{ActorId, ChannelId, Side};
use crate::time::Ticks;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Waits {
    pub waits: Vec<Wait>,
    /// The actors that can go on by themselves, in one task at least.
    pub running: Vec<ActorId>,
    pub supplies: Vec<Supply>,
}

impl Waits {
    pub fn append(&mut self, mut other: Self) {
        self.waits.append(&mut other.waits);
        self.running.append(&mut other.running);
        self.supplies.append(&mut other.supplies);
    }
}

/// A task that waits for others, or that holds slots.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    pub actor: ActorId,
    /// The actor's body is 0, and the tasks that it spawns count from 1.
    pub task: u64,
    /// The operation, in words. It is empty for a task that waits only for time.
    pub operation: String,
    pub since: Ticks,
    pub idle: bool,
    /// It will go on whatever others do, as it does at a timeout.
    pub goes_on: bool,
    /// It can go on once all the conditions of one alternative are met. Those of an alternative stand together.
    pub conditions: Vec<Condition>,
    /// The line of its script.
    pub location: Option<String>,
    pub details: Option<Box<Details>>,
}

/// What few waits have.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Details {
    /// The events that it proposes, whose conditions only the solvers know. With none listed, all its actor's.
    pub events: Option<Vec<Name>>,
    pub needs: Vec<Need>,
    /// The tickets of the slots that it holds.
    pub tickets: Vec<u64>,
    /// The `exclusive:` lines whose sections it is in.
    pub locks: Vec<String>,
    /// It would catch the interrupt if it were preempted, and one from another of its actor's tasks.
    pub catches_preemption: bool,
    pub catches_interrupt: bool,
}

impl Wait {
    pub fn details(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    pub fn add_alternative(&mut self, causes: impl IntoIterator<Item = Cause>) {
        let (before, alternative) =
            (self.conditions.len(), self.conditions.last().map_or(0, |last| last.alternative + 1));
        self.conditions.extend(causes.into_iter().map(|cause| Condition { alternative, cause }));
        self.goes_on |= self.conditions.len() == before;
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Condition {
    pub alternative: u32,
    pub cause: Cause,
}

/// What could meet a condition.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// This actor has done its part already.
    Ready(ActorId),
    /// Any task of this actor.
    Actor(ActorId),
    /// The same, or else a wait at the channel's other end. One that `is_joint` is part of a multiway step.
    Rendezvous { channel: ChannelId, side: Side, partner: ActorId, is_joint: bool },
    /// The end of the task of its own actor that has this number.
    Task(u64),
    /// Any task of its own actor, though no one can be blamed: nothing shows which is to set a signal.
    Signal,
    /// The resource, container or store at which its actor has this ticket.
    Ticket(u64),
    /// The end of the firing inside the composite that it stands for.
    Inside,
}

/// A resource, a container or a store at which tasks wait or hold slots.
#[derive(Debug, Serialize, Deserialize)]
pub struct Supply {
    pub name: Name,
    /// The actor that it is, if it is shared.
    pub server: Option<ActorId>,
    pub users: Vec<ActorId>,
    /// Only a resource has one here. Others wait for whoever may put or get.
    pub slots: Option<f64>,
    pub is_preemptive: bool,
    /// Its capacity has changed before, and so may again.
    pub is_resized: bool,
    /// It has messages that it has not read, so what it will grant is unknown.
    pub is_unsettled: bool,
    /// The most urgent first, and so for the queue.
    pub holders: Vec<Claim>,
    pub queue: Vec<Claim>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub actor: ActorId,
    pub ticket: u64,
    pub slots: f64,
}

/// A waiting event, a partner that it lacks, and the line of the mapping that joins them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Need {
    pub event: String,
    pub partner: String,
    pub line: String,
}

impl Need {
    /// `event` needs `partner`, because of the constraint at `line`.
    pub fn new(event: String, partner: String, line: String) -> Self {
        Self { event, partner, line }
    }
}
