//! A model with every file read and every expression evaluated: all that a node needs to run it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::hash;
use crate::mapping::{Constraint, Cost, Matching, OpenLine};
use crate::mistake::Location;
use crate::ptides::Platform;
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
    pub matching: Matching,
    pub print_trace: bool,
    pub print_debug: bool,
    pub params: Arc<Table>,
    pub groups: Vec<Group>,
    pub actors: Vec<ActorSpec>,
    pub channels: Vec<ChannelSpec>,
    pub mapping: Vec<Constraint>,
    pub open_lines: Vec<OpenLine>,
    pub costs: Vec<Cost>,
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
            open_lines: Vec::new(),
            costs: Vec::new(),
            matching: Matching::default(),
            print_trace: false,
            print_debug: false,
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

    /// Adds an actor to a running model, and the mapping lines that cover its whole group.
    pub fn create(&mut self, spec: ActorSpec) -> ActorId {
        let actor = self.actors.len() as ActorId;
        for OpenLine { constraint, position, .. } in
            self.open_lines.iter().filter(|line| line.group == spec.group)
        {
            self.mapping.push(constraint.clone());
            self.mapping.last_mut().into_iter().for_each(|line| line.events[*position].actor = actor);
        }
        self.actors.push(spec);
        actor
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
    /// Whether it has a `count`, so that actors can be created in it.
    pub is_counted: bool,
    /// Whether its actors may call `stop()`.
    pub stops: bool,
    /// Whether they may change the topology.
    pub rewires: bool,
    /// Whether they may wait inside a firing.
    pub resumable: bool,
    /// Under the Metro II director a firing proposes its events even if nothing maps them.
    pub always_proposes: bool,
    /// The innermost composite around them that runs them in firings.
    pub enclosure: Option<ActorId>,
    /// The parameters of the model and of the composites around them.
    pub shared: Arc<Table>,
    /// The own parameters and the pin of an actor that is created while running.
    pub template: (Arc<Table>, Option<u32>),
    /// `None` if its kind declares none.
    pub ports: Option<Vec<(Arc<str>, Side)>>,
    pub declared: Location,
}

impl Group {
    /// A name as its actors would write that of a neighbour in the same composite, in full.
    pub fn neighbour(&self, name: &str) -> String {
        format!("{}{name}", &self.name[..self.name.rfind('.').map_or(0, |dot| dot + 1)])
    }
}

/// Names that start with this are tryst's own: users cannot write them.
pub const HIDDEN: char = '(';
/// The ports between a Ptides platform and each of its actors.
pub const DISPATCH: &str = "(dispatch)";
pub const DONE: &str = "(done)";

/// The inner side of a composite's port.
pub fn inner_port(port: &str) -> String {
    format!("(inside){port}")
}

/// Whether this can name an actor or a port.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

pub const MOST_ACTORS: u64 = 10_000_000;
pub const MOST_CHANNELS: u64 = 20_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Behaviour {
    /// A built-in kind, or one that the user's binary adds.
    Kind(String),
    Script(Script),
    /// A composite that runs its inside in firings. These are its outputs.
    Enclosure(Vec<String>),
    Platform(Arc<Platform>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

impl ChannelKind {
    /// The kind of channel with this `capacity`, if that is one.
    pub fn holding(capacity: f64) -> Option<Self> {
        match capacity {
            0.0 => Some(Self::Rendezvous),
            // The cast saturates, so `inf` is unbounded.
            _ => (capacity > 0.0 && capacity.floor() == capacity)
                .then_some(Self::Buffer { capacity: capacity as u64 }),
        }
    }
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
