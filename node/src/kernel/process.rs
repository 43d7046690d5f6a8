//! A process's life: fuel, stamps, becoming ready, and ending.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::hash;
use tryst_common::model::ActorId;
use tryst_common::results::Failure;
use tryst_common::stats::{Level, Samples};
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::Kernel;
use super::choice::Offers;
use super::events::Sequel;
use super::request::Request;

/// A process's position on its node.
pub type Pid = u32;
/// Stands for no process, or for one on another node.
pub(super) const NOBODY: Pid = Pid::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Runnable,
    /// Out of fuel, or making way for messages to leave.
    Paused,
    /// Inside a composite that has not yet fired.
    Dormant,
    Communicating,
    /// Receiving on several channels.
    Gathering,
    Choosing,
    Proposing,
    Delayed,
    /// A composite, waiting for its inside.
    Enclosing,
    Finished,
}

/// What goes into a process's history for operations that have no port.
pub(super) enum Operation {
    Choose = 1,
    Propose,
    Delay,
    WaitForDeadlock,
    Record,
    Observe,
    Level,
    Finish,
    Change,
    AwaitInside,
    Spend,
}

pub(super) struct Process {
    pub actor: ActorId,
    pub state: State,
    /// Its next or present wait is a proper place for the run to end.
    pub idle: bool,
    fuel: u32,
    fuelled_in: u64,
    pub stamp: u64,
    /// A hash of its operations and their times.
    pub history: u64,
    /// How many channels its send still waits for.
    pub outstanding: u32,
    /// The number, within its port, of the channel last used.
    pub lane: u32,
    pub received: Value,
    /// Sorted by name.
    pub ports: SmallVec<[u32; 4]>,
    pub extra: Option<Box<Extra>>,
}

/// What processes that only send, receive and delay do without.
#[derive(Default)]
pub(super) struct Extra {
    pub offers: Offers,
    /// The source of its ties: its actor's key plus the number of its choices and proposals.
    pub ties: Option<u64>,
    pub deadline: Option<Ticks>,
    pub remaining: Ticks,
    pub sequel: Sequel,
    /// Its last plain operation, kept only if the topology can change.
    pub request: Option<Request>,
    /// Each value with its channel.
    pub gathered: Vec<(u32, Value)>,
    pub samples: FxHashMap<Arc<str>, Samples>,
    pub levels: FxHashMap<Arc<str>, Level>,
}

impl Process {
    #[inline]
    pub fn extra(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    #[inline]
    pub fn note(&mut self, word: u64) {
        self.history = hash::absorb(self.history, word);
    }

    #[cold]
    pub fn gather(&mut self, channel: u32, value: Value) {
        self.extra().gathered.push((channel, value));
    }

    /// Its operation is over.
    #[inline]
    pub fn proceed(&mut self, stamp: u64, now: Ticks) {
        self.stamp = self.stamp.max(stamp) + 1;
        self.note(now);
        self.state = State::Runnable;
        self.idle = false;
    }
}

impl Kernel {
    pub(super) fn add_process(&mut self, actor: ActorId) {
        self.active += 1;
        self.processes.push(Process {
            actor,
            state: State::Runnable,
            idle: false,
            fuel: self.model.fuel,
            fuelled_in: self.epoch,
            stamp: 0,
            history: 0,
            outstanding: 0,
            lane: 0,
            received: Value::Nil,
            ports: SmallVec::new(),
            extra: None,
        });
    }

    #[inline]
    pub(super) fn process(&self, pid: Pid) -> &Process {
        &self.processes[pid as usize]
    }

    #[inline]
    pub(super) fn process_mut(&mut self, pid: Pid) -> &mut Process {
        &mut self.processes[pid as usize]
    }

    pub(super) fn pid_of(&self, actor: ActorId) -> Pid {
        self.processes.binary_search_by_key(&actor, |process| process.actor).map_or(NOBODY, |pid| pid as Pid)
    }

    pub fn actor_of(&self, pid: Pid) -> ActorId {
        self.process(pid).actor
    }

    pub fn process_count(&self) -> Pid {
        self.processes.len() as Pid
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The next process to run, unless messages must leave first. Any order gives the same result.
    #[inline]
    pub fn next_ready(&mut self) -> Option<Pid> {
        if self.congested {
            return None;
        }
        self.running = self.ready.pop()?;
        self.process_mut(self.running).state = State::Runnable;
        Some(self.running)
    }

    /// The running process has handed control back.
    #[inline]
    pub fn suspended(&mut self) {
        self.running = NOBODY;
    }

    /// Takes fuel for one operation. On `false` the process must suspend, and then ask again.
    #[inline]
    pub fn start(&mut self, pid: Pid) -> bool {
        let process = &mut self.processes[pid as usize];
        if process.fuelled_in != self.epoch {
            process.fuelled_in = self.epoch;
            process.fuel = self.model.fuel;
        }
        if process.fuel == 0 || self.congested {
            self.pause(pid);
            return false;
        }
        process.fuel -= 1;
        true
    }

    #[cold]
    fn pause(&mut self, pid: Pid) {
        let process = &mut self.processes[pid as usize];
        process.state = State::Paused;
        if process.fuel == 0 { &mut self.parked } else { &mut self.ready }.push(pid);
    }

    pub(super) fn release_parked(&mut self) {
        self.ready.append(&mut self.parked);
    }

    /// Ends a process's wait. `stamp` is what came with the value or from the partner.
    #[inline(always)]
    pub(super) fn resume(&mut self, pid: Pid, stamp: u64) {
        self.processes[pid as usize].proceed(stamp, self.instant.time);
        if pid != self.running {
            self.ready.push(pid);
        }
    }

    pub(super) fn next_tie(&mut self, pid: Pid) -> u64 {
        let process = &mut self.processes[pid as usize];
        let actor = process.actor;
        let ties = process.extra().ties.get_or_insert_with(|| self.model.actor_key(actor));
        *ties = ties.wrapping_add(1);
        hash::scramble(*ties)
    }

    #[inline]
    pub fn idle(&mut self, pid: Pid) {
        self.process_mut(pid).idle = true;
    }

    /// Ends the run at the next quiescence. The caller runs no further.
    pub fn stop(&mut self, pid: Pid) -> Result<()> {
        let group = self.model.group_of(self.actor_of(pid));
        ensure!(
            group.stops,
            "only an actor declared with `stops = true` may stop the run; add that at {}",
            group.declared
        );
        self.news().stopped = true;
        self.finish(pid);
        Ok(())
    }

    pub fn finish(&mut self, pid: Pid) {
        let process = &mut self.processes[pid as usize];
        process.state = State::Finished;
        process.note(Operation::Finish as u64);
        self.active -= 1;
    }

    pub fn run_again(&mut self, pid: Pid) {
        self.ready.push(pid);
    }

    /// The line of the actor's declaration stands in.
    #[cold]
    pub fn fail_without_line(&mut self, pid: Pid, error: anyhow::Error) {
        self.fail(pid, format!("{}: {error:#}", self.model.group_of(self.actor_of(pid)).declared));
    }

    pub(super) fn start_all(&mut self) {
        for (pid, process) in self.processes.iter_mut().enumerate().rev() {
            match self.model.group_of(process.actor).enclosure {
                Some(_) => process.state = State::Dormant,
                None => self.ready.push(pid as Pid),
            }
        }
    }

    pub fn fail(&mut self, pid: Pid, message: String) {
        self.finish(pid);
        let process = self.process(pid);
        Failure { stamp: process.stamp + 1, actor: process.actor, message }
            .keep_first(&mut self.news().failure);
    }
}
