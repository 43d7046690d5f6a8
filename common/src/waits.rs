//! What is still waiting when a run ends. Nodes describe it, and the coordinator judges from it whether there
//! is a deadlock.

use serde::{Deserialize, Serialize};

use crate::mapping::Name;
use crate::model::{ActorId, ChannelId, Side};
use crate::time::Ticks;

/// The state of some or all actors at the end of a run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Waits {
    /// The tasks that wait or hold slots.
    pub waits: Vec<Wait>,
    /// The actors with at least one task that can go on by itself.
    pub running: Vec<ActorId>,
    /// The resources, containers and stores at which tasks wait or hold slots.
    pub supplies: Vec<Supply>,
}

impl Waits {
    /// Adds the waits of another node.
    pub fn append(&mut self, mut other: Self) {
        self.waits.append(&mut other.waits);
        self.running.append(&mut other.running);
        self.supplies.append(&mut other.supplies);
    }
}

/// A task that waits for others, or that holds slots.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    /// The task's actor.
    pub actor: ActorId,
    /// The actor's body is 0, and the tasks that it spawns count from 1.
    pub task: u64,
    /// The operation, in words. It is empty for a task that waits only for time.
    pub operation: String,
    /// When the wait began.
    pub since: Ticks,
    /// Whether the task has marked this wait as a proper place to end.
    pub idle: bool,
    /// The task will go on whatever others do, as it does at a timeout.
    pub goes_on: bool,
    /// The task can go on once all the conditions of one alternative are met. The conditions of each
    /// alternative are next to each other.
    pub conditions: Vec<Condition>,
    /// The line of its script at which it waits.
    pub location: Option<String>,
    /// The parts that few waits have.
    pub details: Option<Box<Details>>,
}

/// The parts of a [`Wait`] that few have, which are boxed to keep the others small.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Details {
    /// The events that the task proposes; an empty list stands for all that its actor proposes. Only the
    /// solvers know their conditions, and they fill those in.
    pub events: Option<Vec<Name>>,
    /// The partners that its events lack.
    pub needs: Vec<Need>,
    /// The tickets of the slots that the task holds.
    pub tickets: Vec<u64>,
    /// The `exclusive:` lines whose sections the task is in.
    pub locks: Vec<String>,
    /// The task would catch the interrupt that a preemption raises, and so go on.
    pub catches_preemption: bool,
    /// The task would catch an interrupt from another task of its actor.
    pub catches_interrupt: bool,
}

impl Wait {
    /// The details, which are added if the wait had none.
    pub fn details(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    /// Adds a way in which the wait could end: when all these causes act. With no cause, it will end in any
    /// case.
    pub fn add_alternative(&mut self, causes: impl IntoIterator<Item = Cause>) {
        let before = self.conditions.len();
        let alternative = self.conditions.last().map_or(0, |last| last.alternative.wrapping_add(1));
        self.conditions.extend(causes.into_iter().map(|cause| Condition { alternative, cause }));
        self.goes_on |= self.conditions.len() == before;
    }
}

/// One thing that must happen for a wait to end in one way.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Condition {
    /// Numbers that way among the wait's others.
    pub alternative: u32,
    /// What could make it happen.
    pub cause: Cause,
}

/// What could meet a condition.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// This actor has done its part already.
    Ready(ActorId),
    /// Any task of this actor.
    Actor(ActorId),
    /// A wait at the other end of a rendezvous, or failing that any task of the partner.
    Rendezvous {
        /// The channel.
        channel: ChannelId,
        /// The end at which this task waits.
        side: Side,
        /// The actor at the other end.
        partner: ActorId,
        /// Whether the rendezvous is part of a multiway step.
        is_joint: bool,
    },
    /// The end of the task with this number, in the waiting task's own actor.
    Task(u64),
    /// A signal, which any task of the same actor could set. Nothing shows which task is meant to, so none is
    /// blamed.
    Signal,
    /// The resource, container or store at which the task's actor has this ticket.
    Ticket(u64),
    /// The end of the firing inside the composite that the waiting actor stands for.
    Inside,
}

/// A resource, a container or a store at which tasks wait or hold slots.
#[derive(Debug, Serialize, Deserialize)]
pub struct Supply {
    /// The name that a report of waits shows.
    pub name: Name,
    /// If it is shared: the actor that it is.
    pub server: Option<ActorId>,
    /// The actors that can use it.
    pub users: Vec<ActorId>,
    /// The capacity of a resource. It is `None` for a container or a store, where tasks wait for whoever may
    /// put or get.
    pub slots: Option<f64>,
    /// Whether a more urgent claim takes slots from their holder.
    pub is_preemptive: bool,
    /// Its capacity has changed before, and so may again.
    pub is_resized: bool,
    /// It has messages that it has not read, so what it will grant is unknown.
    pub is_unsettled: bool,
    /// The claims that have been granted, the most urgent first.
    pub holders: Vec<Claim>,
    /// The claims that wait, the most urgent first.
    pub queue: Vec<Claim>,
}

/// A task's request at a [`Supply`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Claim {
    /// The task's actor.
    pub actor: ActorId,
    /// Tells the claim from that actor's others.
    pub ticket: u64,
    /// How many slots it is for.
    pub slots: f64,
}

/// A partner that a waiting event lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Need {
    /// The event that waits, such as `task.run`.
    pub event: String,
    /// The event that must be proposed for it to go on, such as `cpu.FIRE_BEGIN`.
    pub partner: String,
    /// The line of the mapping that joins the two, as `file:line`.
    pub line: String,
}

impl Need {
    /// Says that `event` needs `partner`, because of the constraint at `line`.
    pub fn new(event: String, partner: String, line: String) -> Self {
        Self { event, partner, line }
    }
}
