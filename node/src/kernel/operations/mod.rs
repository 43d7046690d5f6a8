//! [`Kernel`], and all that spans several of its parts. Each file here is one subject, as an `impl Kernel`.
//!
//! An actor's operation takes three steps, the same from Lua and from Rust. [`Kernel::take_fuel`] takes
//! fuel. A call such as [`Kernel::send`] does what can be done at once. If the process
//! [`Kernel::is_waiting`] then, it suspends until the kernel makes it ready.

// What actors call.
mod choice;
mod composite;
mod draws;
mod events;
mod jobs;
mod ports;
mod resources;
mod statistics;
mod tasks;
mod time;
mod topology;
mod transfer;
mod unreliable;
mod whole_jobs;

// What the executor and the node call.
mod closing;
mod fingerprint;
mod habits;
mod limits;
mod messages;
mod own_steps;
mod rungs;
mod running;
mod saving;
mod telling;
mod tracing;

use std::cell::Cell;
use std::sync::Arc;

use tryst_common::habits::{Habit, Habits};
use tryst_common::model::{ActorId, ChannelId, ChannelKind, ChannelSpec, Model, NodeId, PortRef, Side};
use tryst_common::results::{Cutoff, Tally};
use tryst_common::rungs::Instant;
use tryst_common::setup::Setup;
use tryst_common::waits::Waits;
use tryst_common::wire::Notice;

pub use self::fingerprint::{Figures, View};
pub use self::saving::Pass;
pub use self::topology::Connection;
use super::channels::{Channel, Channels, End, Ports, Way};
use super::choices::Choices;
use super::draws::Draws;
use super::events::{Events, NewCostEvaluator};
use super::ids::{ChannelIndex, Pid};
use super::output::{Outbox, Statistics, Tracer};
use super::processes::Processes;
use super::resources::ProcessorMeters;
use super::solo::Solo;
use super::support::SparseTable;
use super::tasks::TaskSet;
use super::timers::Timers;
use super::topology::Topology;

/// One node's share of a running model. It runs no process itself: the executor asks it who is ready.
pub struct Kernel {
    /// It gains the actors that are created. Its channels are those that the run began with.
    model: Arc<Model>,
    instant: Instant,

    processes: Processes,
    ports: Ports,
    channels: Channels,
    choices: Choices,
    timers: Timers,
    events: Events,
    draws: Draws,
    /// For each process that has ever had a task, a signal or a supply.
    tasks: SparseTable<Pid, TaskSet>,
    outbox: Outbox,
    statistics: Statistics,
    tracer: Option<Box<Tracer>>,
    topology: Topology,
    solo: Solo,

    /// For each process that is a processor, a bus or a memory.
    processors: SparseTable<Pid, ProcessorMeters>,
    /// The bytes that the items in each process's stores take, roughly.
    store_weights: SparseTable<Pid, usize>,
    /// Whether any composite runs its inside in firings.
    has_csp_composites: bool,
    tally: Tally,
    /// What its actors have been seen to do, for the explorer.
    habits: Cell<Habits>,
    /// Under a schedule: the processes that take every value, and in whatever order.
    absorbing: SparseTable<Pid, ()>,
    pass: Pass,
    /// Why a message from another process made no sense, until the node has been told.
    protocol_error: Option<String>,
    /// Set once the run has ended.
    cutoff: Option<Cutoff>,
    /// What is still waiting, once the run has ended.
    final_waits: Waits,
}

/// Sends another node a notice. It takes only the parts that it needs, so that a caller can hold on to a channel.
#[inline(never)]
fn tell(outbox: &mut Outbox, solo: &mut Solo, node: NodeId, channel: ChannelId, notice: Notice) {
    solo.note_notice();
    outbox.add_notice(node, channel, notice);
}

impl Kernel {
    /// `memory` is the bytes that the values in its channels may take.
    pub(crate) fn new(
        setup: &Setup,
        node: NodeId,
        memory: usize,
        new_cost_evaluator: NewCostEvaluator,
    ) -> Self {
        let model = &setup.model;
        let channel_id =
            |position: usize| setup.channel_ids.as_ref().map_or(position as ChannelId, |ids| ids[position]);
        let own_actors = setup.placement.iter().filter(|&&home| home == node).count();
        let is_rewirable = model.groups.iter().any(|group| group.rewires);
        let has_csp_composites = model.groups.iter().any(|group| group.csp_composite.is_some());
        let timeline = model.trace.as_ref().filter(|scope| scope.has_timeline);
        let next_channel = channel_id(model.channels.len());
        let topology = Topology::new(node, setup.nodes, setup.placement.clone(), next_channel, is_rewirable);
        // A removed link's alarms must be found again, and a composite counts each arrival inside it.
        // A schedule counts rungs, so those must not depend on which alarms were spared.
        let is_steered = model.schedule.is_some();
        let allows_lazy_alarms = !is_rewirable && !has_csp_composites && !is_steered;
        let mut statistics = Statistics::new(model.warmup, setup.nodes);
        if let Some(grain) = model.slice_grain.filter(|_| setup.nodes == 1) {
            statistics.keep_slices(grain);
        }
        let mut kernel = Self {
            model: model.clone(),
            instant: Instant::default(),
            processes: Processes::new(own_actors, model.fuel),
            ports: Ports::new(
                own_actors,
                2 * model.channels.len(),
                timeline.is_none() && !is_steered,
                is_rewirable,
            ),
            channels: Channels::new(model.channels.len(), model.backlog, memory, allows_lazy_alarms),
            choices: Choices::new(is_steered, is_rewirable),
            timers: Timers::default(),
            events: Events::new(model, new_cost_evaluator, |actor| topology.is_own(actor)),
            draws: Draws::default(),
            tasks: SparseTable::default(),
            outbox: Outbox::default(),
            statistics,
            tracer: timeline.map(|scope| Box::new(Tracer::new(scope.clone()))),
            topology,
            solo: Solo::new(node, setup.islands.clone()),
            processors: SparseTable::default(),
            store_weights: SparseTable::default(),
            has_csp_composites,
            tally: Tally::default(),
            habits: Cell::default(),
            absorbing: SparseTable::default(),
            pass: Pass::Running,
            protocol_error: None,
            cutoff: None,
            final_waits: Waits::default(),
        };
        kernel.ports.learn_names(&model.port_names);
        let add_if_own = |(actor, &home)| (home == node).then(|| kernel.processes.add(actor, 0));
        let pids: Vec<_> = (0..).zip(setup.placement.iter()).map(add_if_own).collect();
        for (position, channel) in model.channels.iter().enumerate() {
            let ends = [channel.from, channel.to].map(|end| pids[end.actor as usize]);
            kernel.add_channel(channel_id(position), channel, ends);
        }
        kernel
    }

    /// Adds a channel, if it has an end on this node. `pids` has the process of each such end.
    #[inline]
    fn add_channel(&mut self, id: ChannelId, spec: &ChannelSpec, pids: [Option<Pid>; 2]) {
        if pids == [None; 2] {
            return;
        }
        let index = self.channels.next_index();
        let way = match spec.kind {
            ChannelKind::Rendezvous if pids.contains(&None) => Way::RemoteRendezvous,
            ChannelKind::Rendezvous => Way::LocalRendezvous,
            ChannelKind::Buffer { .. } | ChannelKind::Link { .. } => Way::Queue,
        };
        let ends = [
            self.attach(index, spec.from, Side::Send, pids[Side::Send], way),
            self.attach(index, spec.to, Side::Recv, pids[Side::Recv], way),
        ];
        self.channels.add(id, spec.kind, ends, [spec.from.actor, spec.to.actor], self.instant.key());
    }

    /// Gives one end of a new channel to its port, if that is on this node.
    #[inline]
    fn attach(&mut self, index: ChannelIndex, end: PortRef, side: Side, pid: Option<Pid>, way: Way) -> End {
        let Some(pid) = pid else { return End::Remote(self.topology.home_of(end.actor)) };
        let is_event = |name: &str| self.events.is_mapped(&self.model, end.actor, name);
        let (port, number) = self.ports.attach((pid, end.port, side), index, way, is_event);
        if self.tasks.get(pid).is_some() {
            self.ports.close_shortcut(port);
        }
        End::Local { pid, port, number }
    }

    /// The model, with the actors that have been created so far.
    #[inline]
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    /// The instant that the node has come to.
    #[inline]
    pub fn instant(&self) -> &Instant {
        &self.instant
    }

    /// Model time, in the model's unit.
    #[inline]
    pub fn now(&self) -> f64 {
        self.note_habit(Habit::ReadsClock);
        self.model.resolution.time(self.instant.time)
    }

    /// Whether an actor runs on this node.
    pub(crate) fn is_own(&self, actor: ActorId) -> bool {
        self.topology.is_own(actor)
    }

    /// The actor that a process runs.
    #[inline]
    pub fn actor_of(&self, pid: Pid) -> ActorId {
        self.processes[pid].actor()
    }

    /// The actor at one end of a channel, on whichever node that is.
    fn actor_at(&self, channel: &Channel, side: Side) -> ActorId {
        self.channels.actor_at(channel, side, |pid| self.actor_of(pid))
    }
}
