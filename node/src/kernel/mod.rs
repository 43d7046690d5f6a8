//! The state of one node's processes, channels and timers, and the operations on them.
//!
//! An operation takes three steps, the same from Lua and from Rust: [`Kernel::start`] takes fuel,
//! a call such as [`Kernel::send`] does what can be done at once, and if the process
//! [`Kernel::is_waiting`] then, it suspends until the kernel makes it ready.

mod channel;
mod choice;
mod closing;
mod enclosure;
mod events;
mod output;
mod port;
mod process;
mod proposal;
mod request;
mod round;
mod timers;
mod topology;
mod transfer;

use std::sync::Arc;

use tryst_common::ladder::{Pending, Rung};
use tryst_common::model::{ChannelId, Model, NodeId};
use tryst_common::results::Tally;
use tryst_common::time::{Instant, Ticks};
use tryst_common::wire::{Census, Decision, News, Notice, Setup};

use self::channel::Channel;
pub use self::choice::{Choice, Chosen};
use self::events::Directory;
pub use self::port::{Port, PortName};
use self::port::{PortState, Shortcut};
pub use self::process::Pid;
use self::process::{Process, State};
pub use self::proposal::{Notified, Proposal};
use self::round::Choosers;
use self::timers::Timers;
pub use self::topology::Connection;
use self::topology::Rewiring;
use crate::annotator::Annotator;

/// The weight of unsent output, or of unsent notices, at which processes pause so that it can leave.
const CONGESTED: usize = 256 << 10;

#[derive(Default)]
pub struct Kernel {
    /// It gains the actors that are created. Its channels are those that the run began with.
    model: Arc<Model>,
    node: NodeId,
    /// Each actor's node.
    homes: Vec<NodeId>,
    next_channel: ChannelId,
    is_rewirable: bool,
    has_enclosures: bool,
    instant: Instant,
    /// Counts the instants that this node has seen. Fuel is renewed when it changes.
    epoch: u64,
    /// Both in the model's order, which lets a binary search find them by id.
    processes: Vec<Process>,
    channels: Vec<Channel>,
    ports: Vec<PortState>,
    shortcuts: Vec<Option<Shortcut>>,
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
    news: Option<Box<News>>,
    line_weight: usize,
    congested: bool,
    tally: Tally,
}

impl Kernel {
    pub fn new(setup: &Setup, node: NodeId) -> Self {
        let model = &setup.model;
        let mut kernel = Self {
            model: model.clone(),
            node,
            homes: setup.placement.to_vec(),
            is_rewirable: model.groups.iter().any(|group| group.rewires),
            has_enclosures: model.groups.iter().any(|group| group.enclosure.is_some()),
            running: process::NOBODY,
            annotator: Annotator::new(model),
            ..Self::default()
        };
        kernel.note_constraints(0);
        for (actor, _) in (0..).zip(setup.placement.iter()).filter(|(_, home)| **home == node) {
            kernel.add_process(actor);
        }
        for (id, channel) in (0..).zip(&model.channels) {
            kernel.add_channel(id, channel);
        }
        kernel
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    #[inline]
    pub fn instant(&self) -> Instant {
        self.instant
    }

    /// Model time, in the model's unit.
    #[inline]
    pub fn now(&self) -> f64 {
        self.model.resolution.time(self.instant.time)
    }

    #[inline]
    pub fn enter(&mut self, instant: Instant) {
        self.instant = instant;
        self.epoch += 1;
    }

    /// Does this node's part of a rung. No process runs until all of it is done.
    #[inline]
    pub fn take_rung(&mut self, rung: Rung, decisions: Vec<Decision>) {
        match rung {
            Rung::Start => self.start_all(),
            Rung::Round => {
                self.commit_local_choices();
                self.release_parked();
            }
            Rung::Iteration | Rung::Change | Rung::Firing => {}
            Rung::Rejoin => self.rejoin(),
            Rung::Settle => self.settle(),
            Rung::Advance => self.wake_due(),
        }
        for decision in decisions {
            match decision {
                Decision::Commit { actor, alternative } => self.commit(self.pid_of(actor), alternative),
                Decision::Wake(actor) => self.wake(actor),
                Decision::Edit(edit) => self.edit(*edit),
                Decision::Notify { actor, stamp, events } => self.notify(actor, stamp, events),
            }
        }
    }

    /// With nothing to run: what this node would do if the others were quiescent too.
    #[inline]
    pub fn survey(&mut self) -> (Census, Pending, Option<Box<News>>) {
        let delayed = self.timers.delayed();
        let census = Census { active: self.active, blocked: self.active - delayed, delayed };
        let round = self.find_possible_choices() || !self.parked.is_empty();
        let pending = Pending { round, ..self.timers.pending(self.instant.time) };
        self.line_weight = 0;
        (census, pending, self.news.take())
    }

    #[inline]
    pub fn transfers(&self) -> [u64; 2] {
        [self.tally.transfers, self.tally.remote_transfers]
    }

    fn news(&mut self) -> &mut News {
        self.news.get_or_insert_default()
    }

    fn tell(&mut self, node: NodeId, channel: ChannelId, notice: Notice) {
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
    pub fn is_waiting(&self, pid: Pid) -> bool {
        self.process(pid).state != State::Runnable
    }
}
