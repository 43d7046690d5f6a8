//! A model with every file read and every expression evaluated: all that a node needs to run it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::hash;
use crate::mistake::Location;
use crate::time::{Resolution, Ticks};
use crate::value::Table;

/// A position in [`Model::actors`], so also actor order.
pub type ActorId = u32;
/// A position in [`Model::channels`].
pub type ChannelId = u32;
pub type NodeId = u32;

/// Operations that a process may start between two rungs.
pub const FUEL: u32 = 65_536;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub seed: u64,
    pub resolution: Resolution,
    pub stop_time: Option<Ticks>,
    pub iterations: Option<u64>,
    pub fuel: u32,
    pub params: Arc<Table>,
    pub groups: Vec<Group>,
    pub actors: Vec<ActorSpec>,
    pub channels: Vec<ChannelSpec>,
    pub mapping: Vec<Constraint>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            name: String::new(),
            seed: 1,
            resolution: Resolution::default(),
            stop_time: None,
            iterations: None,
            fuel: FUEL,
            params: Arc::default(),
            groups: Vec::new(),
            actors: Vec::new(),
            channels: Vec::new(),
            mapping: Vec::new(),
        }
    }
}

impl Model {
    pub fn actor(&self, actor: ActorId) -> &ActorSpec {
        &self.actors[actor as usize]
    }

    pub fn group_of(&self, actor: ActorId) -> &Group {
        &self.groups[self.actor(actor).group as usize]
    }

    /// The root of an actor's random streams and ties. It depends on no other actor.
    pub fn actor_key(&self, actor: ActorId) -> u64 {
        hash::named(self.seed, &*self.actor(actor).name)
    }
}

/// One `[actors.NAME]` table: an actor, or with `count` several alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub name: Arc<str>,
    pub behaviour: Behaviour,
    /// Whether its actors may call `stop()`.
    pub stops: bool,
    pub declared: Location,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Behaviour {
    /// A built-in kind, or one that the user's binary adds.
    Kind(String),
    Script(Script),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    pub source: Arc<str>,
    /// Where the source begins: in a file of its own, or inside the model.
    pub start: Location,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ActorSpec {
    pub name: Arc<str>,
    pub group: u32,
    /// Its place in a `count`; 0 without one.
    pub index: u32,
    pub params: Arc<Table>,
    /// The node that it must run on, modulo the node count.
    pub pin: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChannelSpec {
    pub from: PortRef,
    pub to: PortRef,
    pub kind: ChannelKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PortRef {
    pub actor: ActorId,
    pub port: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelKind {
    Rendezvous,
    Buffer { capacity: u64 },
    Link { latency: Ticks },
}

/// The capacity of a buffer that is never full.
pub const UNBOUNDED: u64 = u64::MAX;

/// One of a channel's two ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Send,
    Recv,
}

impl Side {
    #[inline]
    pub fn other(self) -> Self {
        match self {
            Self::Send => Self::Recv,
            Self::Recv => Self::Send,
        }
    }
}

/// A line of the mapping file: neither event is notified without the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constraint {
    pub events: [EventRef; 2],
    pub declared: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventRef {
    pub actor: ActorId,
    pub event: Arc<str>,
}
