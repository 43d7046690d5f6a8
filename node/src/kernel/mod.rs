//! The state of one node's processes, channels and timers, and the operations on them.
//!
//! An operation takes three steps, the same from Lua and from Rust: [`Kernel::take_fuel`] takes fuel,
//! a call such as [`Kernel::send`] does what can be done at once, and if the process
//! [`Kernel::is_waiting`] then, it suspends until the kernel makes it ready.

mod agenda;
mod alone;
mod arrivals;
mod backlog;
mod branches;
mod channel;
mod choice;
mod closing;
mod csp_composite;
mod events;
mod fan;
mod flight;
mod holdings;
mod jobs;
mod output;
mod parcel;
mod port;
mod process;
mod processor_meters;
mod proposal;
mod request;
pub mod resources;
mod round;
mod slab;
mod suitors;
mod team;
mod timers;
mod topology;
mod totals;
mod tracer;
mod transfer;
mod waiting;
mod wheel;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::level::Level;
use tryst_common::model::{ActorId, ChannelId, Model, NodeId, PortId};
use tryst_common::results::{Cutoff, OutputItem, Tally};
use tryst_common::rungs::{Delegation, Instant, Pending, Rung};
use tryst_common::setup::Setup;
use tryst_common::stats::Samples;
use tryst_common::time::Ticks;
use tryst_common::waits::{Supply, Waits};
use tryst_common::wire::{Census, Decision, LadderInput, NodeStatus, Notice, Totals};

use self::backlog::Backlogs;
use self::channel::{Channel, Queue};
use self::events::Directory;
use self::fan::Fan;
use self::port::{Bundle, PortState};
use self::process::{NOBODY, Process, State};
pub use self::processor_meters::Meters as ProcessorMeters;
use self::round::Choosers;
use self::slab::Slab;
use self::timers::Timers;
use self::topology::Rewiring;
use self::totals::LevelTotals;
use self::tracer::Tracer;
use crate::annotator::{Annotator, NewCostEvaluator};

pub use self::branches::{Choice, Chosen, Claim, add_claim, add_signal, claim_on, only_claim};
pub use self::output::{LevelId, SamplesId};
pub use self::parcel::Parcel;
pub use self::port::{Port, PortName};
pub use self::process::{NotBegun, Pid, unawaited};
pub use self::proposal::{Notified, Proposal};
pub use self::team::{Interrupted, MAIN, Serial, Trouble, Turn, lost_ticket, plain_interrupt};
pub use self::topology::Connection;
pub use self::waiting::Whereabouts;

/// The weight of unsent output, or of unsent notices, at which processes pause so that it can leave.
const CONGESTED: usize = 256 << 10;

/// The kernel, as the executor and the bodies of its processes share it.
pub type SharedKernel = Rc<RefCell<Kernel>>;

#[derive(Default)]
pub struct Kernel {
    /// It gains the actors that are created. Its channels are those that the run began with.
    model: Arc<Model>,
    node: NodeId,
    /// Each actor's node.
    homes: Arc<Vec<NodeId>>,
    next_channel: ChannelId,
    is_rewirable: bool,
    /// Every operation then takes the general way.
    is_rewirable_or_traced: bool,
    tracer: Option<Box<Tracer>>,
    /// The ladder decides every choice.
    is_steered: bool,
    /// The script that was last set aside.
    hog: Option<Pid>,
    last_aside: Option<(Pid, u64)>,
    warmup: Ticks,
    has_csp_composites: bool,
    instant: Instant,
    /// Fuel is counted on a scale that never goes back. This stretch of it is the present instant's.
    fuel: std::ops::Range<u64>,
    pub delegation: Option<Delegation>,
    /// Both are for a node that is an island.
    lookahead: Option<Ticks>,
    pub window_end: Ticks,
    /// Both in the model's order, which lets a binary search find them by id.
    processes: Slab<Process>,
    channels: Slab<Channel>,
    queues: Slab<Queue>,
    backlogs: Backlogs,
    /// Each channel that crosses nodes: its position, and the actor at its far end.
    crossing: FxHashMap<ChannelId, (u32, ActorId)>,
    tie_keys: Vec<[Option<u64>; 2]>,
    ports: Vec<PortState>,
    bundles: Slab<Bundle>,
    fans: Slab<Fan>,
    /// The ports that are too far down their process's list to be searched for there.
    further_ports: FxHashMap<(Pid, PortId), u32>,
    /// Each port's name, and what stands for that in histories.
    port_names: Slab<(Arc<str>, u64)>,
    running: Pid,
    ready: Vec<Pid>,
    parked: Vec<Pid>,
    active: u64,
    timers: Timers,
    choosers: Choosers,
    longest_latency: Ticks,
    directory: Directory,
    annotator: Annotator,
    rewiring: Rewiring,
    notices: Vec<(NodeId, ChannelId, Notice)>,
    notice_weight: usize,
    ladder_input: Option<Box<LadderInput>>,
    lines: Vec<OutputItem>,
    line_weight: usize,
    samples: Vec<Samples>,
    levels: Vec<Level>,
    level_totals: LevelTotals,
    /// They have passed the cap on memory, and a copy for the coordinator would take as much again.
    omits_statistics: bool,
    congested: bool,
    tally: Tally,
    /// Set once the run has ended.
    pub cutoff: Option<Cutoff>,
    pub left_waiting: Waits,
    /// Those that it took alone.
    rungs: u64,
    time_deadlocks: u64,
    protocol_error: Option<String>,
}

impl Kernel {
    /// `memory` is the bytes that the values in its channels may take.
    pub fn new(setup: &Setup, node: NodeId, memory: usize, new_cost_evaluator: NewCostEvaluator) -> Self {
        let (model, own) = (&setup.model, setup.placement.iter().filter(|&&home| home == node).count());
        let id =
            |position: usize| setup.channel_ids.as_ref().map_or(position as ChannelId, |ids| ids[position]);
        let mut kernel = Self {
            model: model.clone(),
            node,
            homes: setup.placement.clone(),
            next_channel: id(model.channels.len()),
            is_rewirable: model.groups.iter().any(|group| group.rewires),
            has_csp_composites: model.groups.iter().any(|group| group.csp_composite.is_some()),
            warmup: model.warmup,
            lookahead: setup.lookahead,
            processes: Slab::with_capacity(own),
            channels: Slab::with_capacity(model.channels.len()),
            ports: Vec::with_capacity(2 * model.channels.len()),
            backlogs: Backlogs::new(model.backlog, memory),
            running: NOBODY,
            level_totals: LevelTotals::new(setup.nodes),
            annotator: Annotator::new(model, new_cost_evaluator),
            ..Self::default()
        };
        kernel.tracer = model.trace.as_ref().filter(|scope| scope.has_timeline).map(|_| Box::default());
        (kernel.is_rewirable_or_traced, kernel.is_steered) =
            (kernel.is_rewirable || kernel.is_traced(), model.schedule.is_some());
        kernel.note_constraints(0);
        kernel.note_port_names();
        let pid = |(actor, &home)| if home == node { kernel.add_process(actor) } else { NOBODY };
        let pids: Vec<_> = (0..).zip(setup.placement.iter()).map(pid).collect();
        for (position, channel) in model.channels.iter().enumerate() {
            let ends = [channel.from, channel.to].map(|end| pids[end.actor as usize]);
            if ends != [NOBODY; 2] {
                kernel.add_channel(id(position), channel, ends);
            }
        }
        kernel
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    pub fn set_delegation(&mut self, delegation: Option<Delegation>) {
        self.delegation = delegation;
    }

    pub fn window_end(&self) -> Ticks {
        self.window_end
    }

    pub fn set_window_end(&mut self, end: Ticks) {
        self.window_end = end;
    }

    pub fn cutoff(&self) -> Option<Cutoff> {
        self.cutoff
    }

    pub fn set_cutoff(&mut self, cutoff: Cutoff) {
        self.cutoff = Some(cutoff);
    }

    pub fn report_supply(&mut self, supply: Supply) {
        self.left_waiting.supplies.push(supply);
    }

    /// Why a message from another process made no sense, if one did not.
    #[inline]
    pub fn take_protocol_error(&mut self) -> Option<String> {
        self.protocol_error.take()
    }

    pub fn is_own(&self, actor: ActorId) -> bool {
        self.homes[actor as usize] == self.node
    }

    #[inline]
    pub fn instant(&self) -> &Instant {
        &self.instant
    }

    /// Model time, in the model's unit.
    #[inline]
    pub fn now(&self) -> f64 {
        self.model.resolution.time(self.instant.time)
    }

    #[inline(always)]
    pub fn enter(&mut self, instant: Instant) {
        self.instant = instant;
        self.fuel = self.fuel.end..self.fuel.end + u64::from(self.model.fuel);
    }

    /// Does this node's part of a rung. No process runs until all of it is done.
    #[inline]
    pub fn take_rung(&mut self, rung: Rung, decisions: Vec<Decision>) {
        match rung {
            Rung::Start => self.start_all(),
            Rung::Round => self.take_round(),
            Rung::Iteration | Rung::Change | Rung::Firing | Rung::Dispatch => {}
            Rung::Rejoin => self.rejoin(),
            Rung::Settle => self.settle(),
            Rung::Advance => self.wake_due(),
        }
        self.apply(decisions);
    }

    #[inline]
    pub fn apply(&mut self, decisions: Vec<Decision>) {
        for decision in decisions {
            match decision {
                Decision::Commit { actor, alternative } => self.commit(self.own_pid(actor), alternative),
                Decision::Report { resource, facts } => self.hear_scheduler(resource, facts),
                Decision::Wake(actor) => self.wake(actor),
                Decision::Edit(edit) => self.edit(*edit),
                Decision::Notify { actor, stamp, events } => self.notify(actor, stamp, events),
            }
        }
    }

    /// With nothing to run: what this node would do if the others were quiescent too.
    #[inline]
    pub fn status(&mut self) -> NodeStatus {
        let round = self.has_round();
        let partial_status = self.partial_status();
        NodeStatus {
            pending: Pending { round, ..partial_status.pending },
            ladder_input: self.ladder_input.take(),
            ..partial_status
        }
    }

    /// The part of a status that can be taken at any time.
    #[inline]
    pub fn partial_status(&self) -> NodeStatus {
        let delayed = self.timers.delayed();
        let census = Census { active: self.active, blocked: self.active - delayed, delayed };
        NodeStatus {
            instant: self.instant,
            census,
            pending: self.timers.pending(self.instant.time),
            ladder_input: None,
        }
    }

    #[inline]
    pub fn totals(&self) -> Totals {
        let Tally { transfers, remote_transfers, .. } = self.tally;
        Totals {
            transfers,
            remote_transfers,
            rungs: self.rungs,
            time_deadlocks: self.time_deadlocks,
            ..Totals::default()
        }
    }

    fn ladder_input(&mut self) -> &mut LadderInput {
        self.ladder_input.get_or_insert_default()
    }

    fn tell(&mut self, node: NodeId, channel: ChannelId, notice: Notice) {
        self.delegation.take_if(|_| self.lookahead.is_none());
        self.notice_weight += size_of::<Notice>();
        if let Notice::Waiting { value, .. } | Notice::Sent { value, .. } = &notice {
            self.notice_weight += value.weight();
        }
        self.congested |= self.notice_weight >= CONGESTED;
        self.notices.push((node, channel, notice));
    }

    /// The notices for other nodes, in the order made.
    #[inline]
    pub fn take_notices(&mut self) -> Vec<(NodeId, ChannelId, Notice)> {
        self.notice_weight = 0;
        self.congested = self.line_weight >= CONGESTED;
        std::mem::take(&mut self.notices)
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.congested
    }

    #[inline]
    pub fn is_waiting(&self, pid: Pid) -> bool {
        self.process(pid).state != State::Runnable
    }

    /// Whether a process that has handed control back waits for something that will make it ready.
    #[inline]
    pub fn is_suspended(&self, pid: Pid) -> bool {
        !matches!(self.process(pid).state, State::Runnable | State::Switching)
    }

    pub fn is_switching(&self, pid: Pid) -> bool {
        self.process(pid).state == State::Switching
    }
}
