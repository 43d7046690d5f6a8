//! A model with every file read and every expression evaluated: all that a node needs to run it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::hash;
use crate::mapping::{Constraint, Cost, FIRE_BEGIN, Matching, OpenLine};
use crate::mistake::Location;
use crate::ptides::Platform;
use crate::rounding::Latency;
use crate::schedule::Schedule;
use crate::time::{Resolution, Ticks};
use crate::value::Table;

/// A position in [`Model::actors`], so also actor order.
pub type ActorId = u32;
/// A position in [`Model::channels`].
pub type ChannelId = u32;
pub type NodeId = u32;
/// A position in [`Model::port_names`].
pub type PortId = u32;

/// Operations that a process may start between two rungs.
pub const FUEL: u32 = 65_536;
const LONGEST_BACKLOG: u32 = 10_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub seed: u64,
    pub resolution: Resolution,
    pub stop_time: Option<Ticks>,
    /// Statistics begin at this time.
    pub warmup: Ticks,
    pub iterations: Option<u64>,
    pub fuel: u32,
    /// The most values that an unbounded channel may hold.
    pub backlog: u32,
    pub matching: Matching,
    pub print_trace: bool,
    pub print_debug: bool,
    pub params: Arc<Table>,
    pub groups: Vec<Group>,
    pub actors: Vec<ActorSpec>,
    pub traits: Vec<Traits>,
    pub port_names: IndexSet<Arc<str>, FxBuildHasher>,
    pub channels: Vec<ChannelSpec>,
    pub mapping: Vec<Constraint>,
    pub open_lines: Vec<OpenLine>,
    pub costs: Vec<Cost>,
    /// What scripts can `require`, by name.
    pub modules: BTreeMap<String, Script>,
    /// By a statistic's name, or by [`EVERY_STATISTIC`].
    pub details: BTreeMap<String, Detail>,
    pub trace: Option<TraceScope>,
    pub schedule: Option<Schedule>,
    /// What the loader found that is likely to make a result misleading.
    pub warnings: BTreeSet<String>,
}

/// What a trace covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceScope {
    /// Each stands also for all of its `count` and all inside it. With none, every actor is covered.
    pub actors: Vec<String>,
    pub from: Ticks,
    pub until: Ticks,
    /// Without it only events are traced.
    pub has_timeline: bool,
}

impl TraceScope {
    pub fn covers(pattern: &str, actor: &str) -> bool {
        actor.strip_prefix(pattern).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '.']))
    }

    pub fn shows(&self, actor: &str) -> bool {
        self.actors.is_empty() || self.actors.iter().any(|pattern| Self::covers(pattern, actor))
    }
}

pub const EVERY_STATISTIC: &str = "*";

/// What is wanted of a statistic beyond its pooled figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detail {
    /// Its edges, rising.
    pub histogram: Option<Arc<[f64]>>,
    pub per_actor: Option<bool>,
    pub declared: Location,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            name: String::new(),
            seed: 1,
            resolution: Resolution::default(),
            stop_time: None,
            warmup: 0,
            trace: None,
            schedule: None,
            warnings: BTreeSet::new(),
            modules: BTreeMap::new(),
            details: BTreeMap::new(),
            iterations: None,
            fuel: FUEL,
            backlog: LONGEST_BACKLOG,
            params: Arc::default(),
            groups: Vec::new(),
            actors: Vec::new(),
            traits: Vec::new(),
            port_names: IndexSet::default(),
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

    pub fn first_processor(&self) -> Option<&Group> {
        self.groups.iter().find(|group| group.schedules && group.is_of_kind(&["processor"]))
    }

    /// The warning for an event whose actor spends its `time` itself, though there is a processor.
    pub fn unmapped_warning(&self, actor: ActorId, event: &str) -> Option<String> {
        let processor = &self.first_processor()?.name;
        let name =
            if event == FIRE_BEGIN { self.name(actor) } else { format!("{}.{event}", self.name(actor)) };
        Some(format!(
            "{}: `{name}` has a cost but is mapped to no processor, so it competes with nothing; add a line such as `{name} {processor}` to the mapping",
            self.group_of(actor).declared
        ))
    }

    /// The first time that a run does not reach.
    pub fn horizon(&self) -> Ticks {
        self.stop_time.map_or(Ticks::MAX, |time| time + 1)
    }

    fn details_of(&self, statistic: &str) -> impl Iterator<Item = &Detail> {
        [statistic, EVERY_STATISTIC].map(|name| self.details.get(name)).into_iter().flatten()
    }

    pub fn histogram(&self, statistic: &str) -> Option<&Arc<[f64]>> {
        self.details_of(statistic).find_map(|detail| detail.histogram.as_ref())
    }

    pub fn is_per_actor(&self, statistic: &str) -> bool {
        self.details_of(statistic).find_map(|detail| detail.per_actor).unwrap_or(false)
    }

    pub fn traits_of(&self, actor: ActorId) -> &Traits {
        &self.traits[self.actor(actor).traits as usize]
    }

    /// The full name, such as `fork[2]`.
    pub fn name(&self, actor: ActorId) -> String {
        self.name_in(actor, &mut String::new()).to_owned()
    }

    /// An actor's body has the actor's name, and the tasks that it spawns are `shop task 1` and so on.
    pub fn task_name(&self, actor: ActorId, task: u64) -> String {
        task_name(&self.name(actor), task)
    }

    /// As [`Self::name`], with a buffer that can be used again.
    pub fn name_in<'a>(&'a self, actor: ActorId, buffer: &'a mut String) -> &'a str {
        let group = self.group_of(actor);
        if !group.is_counted {
            return &group.name;
        }
        buffer.clear();
        buffer.reserve(group.name.len() + 12);
        buffer.extend([&group.name, "[", itoa::Buffer::new().format(self.actor(actor).index), "]"]);
        buffer
    }

    pub fn port_name(&self, port: PortId) -> &Arc<str> {
        &self.port_names[port as usize]
    }

    pub fn intern_port(&mut self, name: &str) -> PortId {
        self.port_names.get_index_of(name).unwrap_or_else(|| self.port_names.insert_full(name.into()).0)
            as PortId
    }

    /// As a model file writes it.
    pub fn describe_port(&self, end: PortRef) -> String {
        format!("{}.{}", self.name(end.actor), self.port_name(end.port))
    }

    pub fn add_actor(&mut self, group: u32, index: u32, params: &Arc<Table>, pin: Option<u32>) {
        if self.traits.last().is_none_or(|last| !Arc::ptr_eq(&last.params, params) || last.pin != pin) {
            self.traits.push(Traits { params: params.clone(), pin });
        }
        self.actors.push(ActorSpec { group, index, traits: self.traits.len() as u32 - 1 });
    }

    /// Adds an actor to a running model, and the mapping lines that cover its whole group.
    pub fn create(&mut self, group: u32, index: u32, params: &Arc<Table>) -> ActorId {
        let actor = self.actors.len() as ActorId;
        for OpenLine { constraint, position, .. } in self.open_lines.iter().filter(|line| line.group == group)
        {
            self.mapping.push(constraint.clone());
            self.mapping.last_mut().into_iter().for_each(|line| line.events[*position].actor = actor);
        }
        self.add_actor(group, index, params, None);
        actor
    }

    /// The root of an actor's random streams and ties. It depends on no other actor.
    pub fn actor_key(&self, actor: ActorId) -> u64 {
        hash::named(self.seed, self.name_in(actor, &mut String::new()))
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
    /// They are resources, whose jobs a scheduler picks.
    pub schedules: bool,
    /// The innermost composite around them that runs them in firings.
    pub csp_composite: Option<ActorId>,
    /// The parameters of the model and of the composites around them.
    pub shared: Arc<Table>,
    /// The own parameters and the pin of an actor that is created while running.
    pub template: (Arc<Table>, Option<u32>),
    /// `None` if its kind declares none.
    pub ports: Option<Vec<(Arc<str>, Side)>>,
    pub declared: Location,
}

impl Group {
    pub fn new(name: &str, behaviour: Behaviour, declared: Location) -> Self {
        Self {
            name: name.into(),
            behaviour,
            is_counted: false,
            stops: false,
            rewires: false,
            resumable: false,
            always_proposes: false,
            schedules: false,
            csp_composite: None,
            shared: Arc::default(),
            template: Default::default(),
            ports: None,
            declared,
        }
    }

    pub fn is_of_kind(&self, kinds: &[&str]) -> bool {
        matches!(&self.behaviour, Behaviour::Kind(kind) if kinds.contains(&kind.as_str()))
    }

    /// A name as its actors would write that of a neighbour in the same composite, in full.
    pub fn neighbour(&self, name: &str) -> String {
        format!("{}{name}", &self.name[..self.name.rfind('.').map_or(0, |dot| dot + 1)])
    }
}

/// The kinds whose `cost` is the `time` of each firing.
pub const TASK_KINDS: [&str; 2] = ["periodic", "sporadic"];

/// Names that start with this are tryst's own: users cannot write them.
pub const HIDDEN: char = '(';
/// The ports between a Ptides platform and each of its actors.
pub const DISPATCH: &str = "(dispatch)";
pub const DONE: &str = "(done)";

/// A shared resource's ports, and how those of its clients begin: they end with their name for it.
pub const ASKS: &str = "(asks)";
pub const ANSWERS: &str = "(answers)";
pub const USED_ASKS: &str = "(to)";
pub const USED_ANSWERS: &str = "(from)";

pub const INSIDE: &str = "(inside)";

pub fn task_name(actor: &str, task: u64) -> String {
    if task == 0 { actor.to_owned() } else { format!("{actor} task {task}") }
}

/// The inner side of a composite's port.
pub fn inner_port(port: &str) -> String {
    format!("{INSIDE}{port}")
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
    CspComposite(Vec<String>),
    Platform(Arc<Platform>),
    Dataflow(Arc<Dataflow>),
}

/// The input of a dataflow composite on which its inside gets the number of each firing.
pub const TICK: &str = "tick";
/// The event between the two of a firing, in Ptolemy II's resumable actors.
pub const PROCESS: &str = "PROCESS";

/// A composite that takes and gives a fixed number of values at each port in a firing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dataflow {
    pub inputs: Vec<(String, u64)>,
    pub outputs: Vec<(String, u64)>,
    pub firings: i64,
    /// A firing lasts until the inside is in real deadlock.
    pub settles: bool,
    /// It proposes [`PROCESS`] in each firing.
    pub process: bool,
    /// How many values each of some outputs sends before the first firing.
    pub initial: BTreeMap<String, u64>,
    /// The outputs on which `true` makes a firing the last.
    pub until: Vec<String>,
    /// Nil at an output stands for a value that is absent, and is not sent.
    pub has_absence: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub source: Arc<str>,
    /// Where the source begins: in a file of its own, or inside the model.
    pub start: Location,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ActorSpec {
    pub group: u32,
    /// Its place in a `count`; 0 without one.
    pub index: u32,
    /// A position in [`Model::traits`], which neighbours that are alike share.
    pub traits: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traits {
    pub params: Arc<Table>,
    /// The node that it must run on, modulo the node count.
    pub pin: Option<u32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ChannelSpec {
    pub from: PortRef,
    pub to: PortRef,
    pub kind: ChannelKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PortRef {
    pub actor: ActorId,
    pub port: PortId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelKind {
    Rendezvous,
    Buffer { capacity: u64 },
    Link { latency: Latency },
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

impl<T> std::ops::Index<Side> for [T; 2] {
    type Output = T;

    #[inline(always)]
    fn index(&self, side: Side) -> &T {
        &self[side as usize]
    }
}

impl<T> std::ops::IndexMut<Side> for [T; 2] {
    #[inline(always)]
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self[side as usize]
    }
}
