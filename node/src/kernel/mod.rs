//! The state of one node's processes, channels and timers, and the operations on them.
//!
//! An operation takes three steps, the same from Lua and from Rust: [`Kernel::start`] takes fuel,
//! a call such as [`Kernel::send`] does what can be done at once, and if the process
//! [`Kernel::is_waiting`] then, it suspends until the kernel makes it ready.

mod channel;
mod choice;
mod closing;
mod output;
mod port;
mod process;
mod proposal;
mod timers;
mod transfer;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::ladder::{Pending, Rung};
use tryst_common::model::{ActorId, ChannelId, Model, NodeId};
use tryst_common::results::Tally;
use tryst_common::time::{Instant, Ticks};
use tryst_common::wire::{Census, Decision, News, Notice, Setup};

use self::channel::Channel;
use self::choice::Choosers;
pub use self::choice::{Choice, Chosen};
pub use self::port::{Port, PortName};
use self::port::{PortState, Shortcut};
pub use self::process::Pid;
use self::process::{Process, State};
pub use self::proposal::{Notified, Proposal};
use self::timers::Timers;

/// The weight of unsent output, or of unsent notices, at which processes pause so that it can leave.
const CONGESTED: usize = 256 << 10;

pub struct Kernel {
    model: Arc<Model>,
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
    actors_by_name: FxHashMap<Arc<str>, ActorId>,
    notices: Vec<(NodeId, ChannelId, Notice)>,
    notice_weight: usize,
    news: Option<Box<News>>,
    line_weight: usize,
    congested: bool,
    tally: Tally,
}

impl Kernel {
    pub fn new(setup: &Setup, node: NodeId) -> Self {
        let mut kernel = Self {
            model: setup.model.clone(),
            instant: Instant::default(),
            epoch: 0,
            processes: Vec::new(),
            channels: Vec::new(),
            ports: Vec::new(),
            shortcuts: Vec::new(),
            running: process::NOBODY,
            ready: Vec::new(),
            parked: Vec::new(),
            active: 0,
            timers: Timers::default(),
            choosers: Choosers::default(),
            longest_latency: 0,
            actors_by_name: FxHashMap::default(),
            notices: Vec::new(),
            notice_weight: 0,
            news: None,
            line_weight: 0,
            congested: false,
            tally: Tally::default(),
        };
        for (actor, _) in (0..).zip(setup.placement.iter()).filter(|(_, home)| **home == node) {
            kernel.add_process(actor);
        }
        for (id, channel) in (0..).zip(&setup.model.channels) {
            let homes = [&channel.from, &channel.to].map(|end| setup.placement[end.actor as usize]);
            if homes.contains(&node) {
                kernel.add_channel(id, channel, homes.into_iter().find(|&home| home != node));
            }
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
            Rung::Start => self.ready.extend((0..self.processes.len() as Pid).rev()),
            Rung::Round => {
                self.commit_local_choices();
                self.release_parked();
            }
            Rung::Iteration => {}
            Rung::Settle => self.settle(),
            Rung::Advance => self.wake_due(),
        }
        for decision in decisions {
            match decision {
                Decision::Commit(end) => self.commit_crossing(end),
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
