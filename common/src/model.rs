//! A model with every file read and every expression evaluated: all that a node needs to run it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::hash;
pub use crate::ids::{ActorId, ChannelId, NodeId, PortId};
use crate::mapping::{Constraint, Cost, FIRE_BEGIN, GroupConstraint, Matching};
use crate::mistake::Location;
use crate::property::Property;
use crate::ptides::Platform;
use crate::rounding::Latency;
use crate::schedule::Schedule;
use crate::time::{Resolution, Ticks};
use crate::time_unit::TimeUnit;
use crate::timing::{Chain, DeclaredTask, Requirement};
use crate::value::Table;

/// How many operations a process may start between two rungs, unless the model says otherwise.
const FUEL: u32 = 65_536;
/// The default of [`Model::backlog`].
const LONGEST_BACKLOG: u32 = 10_000_000;

/// A loaded model. Actors, channels and ports are numbered, and refer to each other by those numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    /// The name that summaries show.
    pub name: String,
    /// A few sentences on the model, which summaries show.
    pub about: String,
    /// What a time of 1 stands for, if the model says.
    pub time_unit: Option<TimeUnit>,
    /// The root of every random stream and of every tie.
    pub seed: u64,
    /// The length of a tick.
    pub resolution: Resolution,
    /// The last time that the run may reach.
    pub stop_time: Option<Ticks>,
    /// Statistics begin at this time.
    pub warmup: Ticks,
    /// The run ends after this many Metro II iterations.
    pub iterations: Option<u64>,
    /// How many operations a process may start between two rungs.
    pub fuel: u32,
    /// The most values that an unbounded channel may hold.
    pub backlog: u32,
    /// How an iteration picks among meetings that compete.
    pub matching: Matching,
    /// Whether to print each event as it is notified.
    pub print_trace: bool,
    /// Whether to print each event also as it is proposed, and as it is left waiting.
    pub print_debug: bool,
    /// The model's own parameters.
    pub params: Arc<Table>,
    /// One for each `[actors.NAME]` table.
    pub groups: Vec<Group>,
    /// Every actor, in actor order.
    pub actors: Vec<ActorSpec>,
    /// The parameters and pins of the actors.
    pub settings: Vec<ActorSettings>,
    /// The name of every port, once.
    pub port_names: IndexSet<Arc<str>, FxBuildHasher>,
    /// Every channel.
    pub channels: Vec<ChannelSpec>,
    /// The Metro II constraints.
    pub mapping: Vec<Constraint>,
    /// The constraints that also cover actors which are created during the run.
    pub group_constraints: Vec<GroupConstraint>,
    /// The rows of the cost tables.
    pub costs: Vec<Cost>,
    /// What scripts can `require`, by name.
    pub modules: BTreeMap<String, Script>,
    /// The Python files that actors are in or import, by their names as modules.
    pub python_modules: BTreeMap<String, Script>,
    /// What is wanted of statistics, by a statistic's name or by [`EVERY_STATISTIC`].
    pub details: BTreeMap<String, Detail>,
    /// The conditions that a run's figures must meet.
    pub requirements: Vec<Requirement>,
    /// The conditions on what actors publish.
    pub properties: Vec<Property>,
    /// Whether the explorer takes a loop for a fault if nobody calls `progress` in it.
    pub demands_progress: bool,
    /// The most faults that the explorer lets happen in one run, if there is a limit.
    pub fault_budget: Option<u64>,
    /// The ways in which links are unreliable. A link names its own by a position here, counted from 1.
    pub link_flaws: Vec<LinkFlaws>,
    /// The actors that summaries list as tasks.
    pub tasks: Vec<DeclaredTask>,
    /// The cause-effect chains.
    pub chains: Vec<Chain>,
    /// What to trace, if the run is traced.
    pub trace: Option<TraceScope>,
    /// The order in which to take steps, if not the usual one.
    pub schedule: Option<Schedule>,
    /// If the statistics are also wanted by slices of time: the ticks of which a slice's length is a multiple.
    pub slice_grain: Option<Ticks>,
    /// What the loader found that is likely to make a result misleading.
    pub warnings: BTreeSet<String>,
}

/// What a trace covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceScope {
    /// The names of the actors that are covered. Each also covers all of its `count` and all inside it. If
    /// there are none, every actor is covered.
    pub actors: Vec<String>,
    /// The first time that is covered.
    pub from: Ticks,
    /// The last time that is covered.
    pub until: Ticks,
    /// Whether to trace what actors and cores do, and not only events.
    pub has_timeline: bool,
}

impl TraceScope {
    /// Whether `pattern` names the actor, its group, or a composite around it.
    pub fn covers(pattern: &str, actor: &str) -> bool {
        actor.strip_prefix(pattern).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '.']))
    }

    /// Whether the trace covers the actor with this name.
    pub fn shows(&self, actor: &str) -> bool {
        self.actors.is_empty() || self.actors.iter().any(|pattern| Self::covers(pattern, actor))
    }
}

/// The key of [`Model::details`] that applies to all statistics.
pub const EVERY_STATISTIC: &str = "*";

/// What is wanted of a statistic beyond its pooled figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Detail {
    /// The edges of its histogram, rising.
    pub histogram: Option<Arc<[f64]>>,
    /// Whether to show each actor's figures too.
    pub per_actor: Option<bool>,
    /// Where the model asks for this.
    pub declared: Location,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            name: String::new(),
            about: String::new(),
            time_unit: None,
            requirements: Vec::new(),
            properties: Vec::new(),
            demands_progress: false,
            fault_budget: None,
            link_flaws: Vec::new(),
            tasks: Vec::new(),
            chains: Vec::new(),
            seed: 1,
            resolution: Resolution::default(),
            stop_time: None,
            warmup: 0,
            trace: None,
            schedule: None,
            slice_grain: None,
            warnings: BTreeSet::new(),
            modules: BTreeMap::new(),
            python_modules: BTreeMap::new(),
            details: BTreeMap::new(),
            iterations: None,
            fuel: FUEL,
            backlog: LONGEST_BACKLOG,
            params: Arc::default(),
            groups: Vec::new(),
            actors: Vec::new(),
            settings: Vec::new(),
            port_names: IndexSet::default(),
            channels: Vec::new(),
            mapping: Vec::new(),
            group_constraints: Vec::new(),
            costs: Vec::new(),
            matching: Matching::default(),
            print_trace: false,
            print_debug: false,
        }
    }
}

impl Model {
    /// The unit to which times with a unit convert.
    pub fn unit(&self) -> TimeUnit {
        self.time_unit.unwrap_or_default()
    }

    /// What summaries call the unit of time. It is empty if the model does not say.
    pub fn unit_symbol(&self) -> &'static str {
        self.time_unit.map_or("", TimeUnit::symbol)
    }

    /// The actor with this id.
    pub fn actor(&self, actor: ActorId) -> &ActorSpec {
        &self.actors[actor as usize]
    }

    /// The group that an actor belongs to.
    pub fn group_of(&self, actor: ActorId) -> &Group {
        &self.groups[self.actor(actor).group as usize]
    }

    /// The first group of the kind `processor`, if the model has one.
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

    /// The node of an actor that is created in a group while the run goes on.
    pub fn home_of_created(&self, group: u32, actor: ActorId, nodes: u32) -> NodeId {
        self.groups[group as usize].template.1.unwrap_or(actor) % nodes
    }

    /// The flaws that a link names by this number.
    pub fn flaws(&self, number: u16) -> LinkFlaws {
        number.checked_sub(1).map_or(LinkFlaws::default(), |position| self.link_flaws[usize::from(position)])
    }

    /// Whether any actor may call `stop()`.
    pub fn may_stop(&self) -> bool {
        self.groups.iter().any(|group| group.stops)
    }

    /// The first time that a run does not reach.
    pub fn horizon(&self) -> Ticks {
        self.stop_time.map_or(Ticks::MAX, |time| time + 1)
    }

    fn details_of(&self, statistic: &str) -> impl Iterator<Item = &Detail> {
        [statistic, EVERY_STATISTIC].map(|name| self.details.get(name)).into_iter().flatten()
    }

    /// The edges of the histogram that is wanted of a statistic, if one is.
    pub fn histogram(&self, statistic: &str) -> Option<&Arc<[f64]>> {
        self.details_of(statistic).find_map(|detail| detail.histogram.as_ref())
    }

    /// Whether each actor's own figures are wanted of a statistic.
    pub fn is_per_actor(&self, statistic: &str) -> bool {
        self.details_of(statistic).find_map(|detail| detail.per_actor).unwrap_or(false)
    }

    /// The rows of the cost table for an actor's event: its own first, and then its group's.
    pub fn costs_of(&self, actor: ActorId, event: &str) -> impl Iterator<Item = &Cost> {
        let ActorSpec { group, index, .. } = *self.actor(actor);
        let row = move |index| {
            self.costs.iter().rfind(|row| (row.group, row.index) == (group, index) && row.event == event)
        };
        [Some(index), None].into_iter().filter_map(row)
    }

    /// An actor's parameters and pin.
    pub fn settings_of(&self, actor: ActorId) -> &ActorSettings {
        &self.settings[self.actor(actor).settings as usize]
    }

    /// An actor's full name, such as `fork[2]`.
    pub fn name(&self, actor: ActorId) -> String {
        self.name_in(actor, &mut String::new()).to_owned()
    }

    /// A task's name. An actor's body has the actor's name, and the tasks that it spawns are `shop task 1`
    /// and so on.
    pub fn task_name(&self, actor: ActorId, task: u64) -> String {
        task_name(&self.name(actor), task)
    }

    /// The same as [`Self::name`], but it allocates nothing if `buffer` has room.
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

    /// A port's name, without its actor's.
    pub fn port_name(&self, port: PortId) -> &Arc<str> {
        &self.port_names[port as usize]
    }

    /// The id of a port's name, which is added if it is new.
    pub fn intern_port(&mut self, name: &str) -> PortId {
        self.port_names.get_index_of(name).unwrap_or_else(|| self.port_names.insert_full(name.into()).0)
            as PortId
    }

    /// A port as a model file writes it, such as `fork[2].left`.
    pub fn describe_port(&self, end: PortRef) -> String {
        format!("{}.{}", self.name(end.actor), self.port_name(end.port))
    }

    /// Adds an actor to a model that is being built.
    pub fn add_actor(&mut self, group: u32, index: u32, params: &Arc<Table>, pin: Option<u32>) {
        if self.settings.last().is_none_or(|last| !Arc::ptr_eq(&last.params, params) || last.pin != pin) {
            self.settings.push(ActorSettings { params: params.clone(), pin });
        }
        self.actors.push(ActorSpec { group, index, settings: self.settings.len() as u32 - 1 });
    }

    /// Adds an actor to a running model, and the mapping lines that cover its whole group.
    pub fn create(&mut self, group: u32, index: u32, params: &Arc<Table>) -> ActorId {
        let actor = self.actors.len() as ActorId;
        for GroupConstraint { constraint, position, .. } in
            self.group_constraints.iter().filter(|line| line.group == group)
        {
            let mut constraint = constraint.clone();
            constraint.events[*position].actor = actor;
            self.mapping.push(constraint);
        }
        self.add_actor(group, index, params, None);
        actor
    }

    /// The root of an actor's random streams and ties. It follows from the seed and the actor's name alone,
    /// so adding other actors does not change it.
    pub fn actor_key(&self, actor: ActorId) -> u64 {
        hash::named(self.seed, self.name_in(actor, &mut String::new()))
    }
}

/// One `[actors.NAME]` table: an actor, or with `count` several alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// Its full name, without an index.
    pub name: Arc<str>,
    /// What its actors do.
    pub behaviour: Behaviour,
    /// Whether it has a `count`, so that actors can be created in it.
    pub is_counted: bool,
    /// Whether its actors may call `stop()`.
    pub stops: bool,
    /// Whether its actors may change the topology.
    pub rewires: bool,
    /// Whether its actors may wait inside a firing.
    pub resumable: bool,
    /// Whether a firing proposes its events even if nothing maps them, as it does under the Metro II
    /// director.
    pub always_proposes: bool,
    /// Whether its actors are resources, whose jobs a scheduler picks.
    pub schedules: bool,
    /// Whether its actors rely on the usual order of their tasks and timeouts, so that no schedule may vary it.
    pub keeps_order: bool,
    /// Whether a checkpoint cannot hold its actors, though it can hold others of their kind.
    pub cannot_save: bool,
    /// The innermost composite around its actors that runs them in firings.
    pub csp_composite: Option<ActorId>,
    /// The parameters of the model and of the composites around its actors.
    pub shared: Arc<Table>,
    /// The default parameters and the pin of an actor that is created in it during the run.
    pub template: (Arc<Table>, Option<u32>),
    /// Its actors' ports, or `None` if their kind does not declare them.
    pub ports: Option<Vec<(Arc<str>, Side)>>,
    /// Where its table is.
    pub declared: Location,
}

impl Group {
    /// A group with no `count`, no parameters, and every flag off.
    pub fn new(name: &str, behaviour: Behaviour, declared: Location) -> Self {
        Self {
            name: name.into(),
            keeps_order: !matches!(behaviour, Behaviour::Script(_) | Behaviour::Python(_)),
            behaviour,
            is_counted: false,
            stops: false,
            rewires: false,
            resumable: false,
            always_proposes: false,
            schedules: false,
            cannot_save: false,
            csp_composite: None,
            shared: Arc::default(),
            template: Default::default(),
            ports: None,
            declared,
        }
    }

    /// Whether its actors are of one of these kinds.
    pub fn is_of_kind(&self, kinds: &[&str]) -> bool {
        matches!(&self.behaviour, Behaviour::Kind(kind) if kinds.contains(&kind.as_str()))
    }

    /// For processors: the name under which tasks give their costs there. That is the parameter `type`, or else
    /// the group's name without the composites around it.
    pub fn processor_type(&self) -> &str {
        let stated = self.template.0.get("type").and_then(|name| name.as_str());
        stated.unwrap_or_else(|| self.name.rsplit('.').next().unwrap_or_default())
    }

    /// The full name of the actor that is called `name` in the same composite as this group.
    pub fn neighbour(&self, name: &str) -> String {
        format!("{}{name}", &self.name[..self.name.rfind('.').map_or(0, |dot| dot + 1)])
    }
}

/// The kinds whose `cost` is the `time` of each firing.
pub const TASK_KINDS: [&str; 2] = ["periodic", "sporadic"];

/// The first character of the names that are tryst's own. Users cannot write such a name.
pub const HIDDEN: char = '(';
/// The port on which a Ptides platform hands an event to one of its actors.
pub const DISPATCH: &str = "(dispatch)";
/// The port on which that actor answers the platform.
pub const DONE: &str = "(done)";

/// The port on which a shared resource receives requests.
pub const ASKS: &str = "(asks)";
/// The port on which a shared resource answers them.
pub const ANSWERS: &str = "(answers)";
/// Begins the name of the port on which a client sends requests. The client's name for the resource follows.
pub const USED_ASKS: &str = "(to)";
/// Begins the name of the port on which a client receives the answers.
pub const USED_ANSWERS: &str = "(from)";

/// Begins the name of the inner side of a composite's port.
pub const INSIDE: &str = "(inside)";

/// The name of an actor's task: the actor's own for task 0, and otherwise such as `shop task 1`.
pub fn task_name(actor: &str, task: u64) -> String {
    if task == 0 { actor.to_owned() } else { format!("{actor} task {task}") }
}

/// The name of the inner side of a composite's port.
pub fn inner_port(port: &str) -> String {
    format!("{INSIDE}{port}")
}

/// Whether this can name an actor or a port.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

/// The most actors that a run may have, counting those that it creates.
pub const MOST_ACTORS: u64 = 10_000_000;
/// The most channels that a run may have, counting those that it connects.
pub const MOST_CHANNELS: u64 = 20_000_000;

/// What an actor does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Behaviour {
    /// The name of a built-in kind, or of one that the user's binary adds.
    Kind(String),
    /// A Lua script.
    Script(Script),
    /// An `async def` in Python.
    Python(PythonFunction),
    /// A composite that runs its inside in firings. The strings are its outputs.
    CspComposite(Vec<String>),
    /// A composite under the Ptides director.
    Platform(Arc<Platform>),
    /// A composite under the dataflow director.
    Dataflow(Arc<Dataflow>),
}

/// The input of a dataflow composite on which its inside gets the number of each firing.
pub const TICK: &str = "tick";
/// The event that Ptolemy II's resumable actors propose between `FIRE_BEGIN` and `FIRE_END`.
pub const PROCESS: &str = "PROCESS";

/// A composite that takes and gives a fixed number of values at each port in a firing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dataflow {
    /// Each input, with the number of values that a firing takes from it.
    pub inputs: Vec<(String, u64)>,
    /// Each output, with the number of values that a firing gives to it.
    pub outputs: Vec<(String, u64)>,
    /// The most firings that the composite makes.
    pub firings: i64,
    /// Whether a firing lasts until the inside is in real deadlock.
    pub settles: bool,
    /// Whether each firing proposes [`PROCESS`].
    pub process: bool,
    /// By output: how many values it sends before the first firing.
    pub initial: BTreeMap<String, u64>,
    /// The outputs on which `true` makes a firing the last.
    pub until: Vec<String>,
    /// Whether nil at an output stands for a value that is absent, and is not sent.
    pub has_absence: bool,
}

/// The text of a Lua script or module.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    /// The code.
    pub source: Arc<str>,
    /// Where the source begins: in a file of its own, or inside the model.
    pub start: Location,
}

/// The function that a Python actor runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PythonFunction {
    /// One of [`Model::python_modules`].
    pub module: String,
    /// Its name there.
    pub name: String,
}

/// One actor. It is small, since a model may have millions.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ActorSpec {
    /// Its position in [`Model::groups`].
    pub group: u32,
    /// Its place in a `count`; 0 without one.
    pub index: u32,
    /// The position of its parameters and pin in [`Model::settings`]. Consecutive actors that are alike share
    /// one entry.
    pub settings: u32,
}

/// What can differ between the actors of a group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ActorSettings {
    /// The actor's own parameters.
    pub params: Arc<Table>,
    /// The node that the actor must run on, modulo the number of nodes.
    pub pin: Option<u32>,
}

/// One channel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ChannelSpec {
    /// The port that sends.
    pub from: PortRef,
    /// The port that receives.
    pub to: PortRef,
    /// How it carries values.
    pub kind: ChannelKind,
}

/// One actor's port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PortRef {
    /// The actor.
    pub actor: ActorId,
    /// The port's name.
    pub port: PortId,
}

/// How a channel carries values, which decides when its ends wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelKind {
    /// The sender and the receiver wait for each other.
    Rendezvous,
    /// The sender waits while it is full, and the receiver while it is empty.
    Buffer {
        /// How many values it holds: at least 1, or [`UNBOUNDED`].
        capacity: u64,
    },
    /// The sender never waits, and each value arrives some time later.
    Link {
        /// How much later, at the least.
        latency: Latency,
        /// A position in [`Model::link_flaws`], or [`RELIABLE`].
        flaws: u16,
    },
}

/// The flaws of a link that has none.
pub const RELIABLE: u16 = 0;

/// How a link is unreliable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkFlaws {
    /// By how much a value may take longer than the link's least latency.
    pub spread: Ticks,
    /// The chance that a value is lost.
    pub loss: f64,
    /// The chance that a value arrives twice.
    pub duplicate: f64,
    /// The chance that a value is held back, so that later ones can overtake it.
    pub reorder: f64,
}

impl LinkFlaws {
    /// Whether the link can do worse than be late.
    pub fn can_fail(&self) -> bool {
        self.loss > 0.0 || self.duplicate > 0.0 || self.reorder > 0.0
    }
}

impl ChannelKind {
    /// A link that loses nothing, keeps its order, and always takes the same time.
    pub fn link(latency: Latency) -> Self {
        Self::Link { latency, flaws: RELIABLE }
    }

    /// Whether it is a link that no change of topology can make: one that is unreliable, or takes less than a tick.
    pub fn is_impossible_link(&self) -> bool {
        let Self::Link { latency, flaws } = self else { return false };
        *flaws != RELIABLE || latency.exact() != latency.exact().at_least_a_tick()
    }

    /// The kind of channel that has this `capacity`: a rendezvous for 0, and otherwise a buffer. `None` if
    /// the number cannot be a capacity.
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
    /// The end that sends.
    Send,
    /// The end that receives.
    Recv,
}

impl Side {
    /// The opposite end.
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
