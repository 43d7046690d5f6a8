//! A process's life: fuel, stamps, becoming ready, and ending.

use std::sync::Arc;
use std::task::Poll;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use tryst_common::hash;
use tryst_common::model::ActorId;
use tryst_common::results::{End, Failure};
use tryst_common::rounding::Carry;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::choice::Offers;
use super::events::Sequel;
use super::request::Request;
use super::team::Team;
use super::timers::Expiry;
use super::{Kernel, Parcel, Trouble};
use crate::api::OnFinish;
use crate::kernel::ProcessorMeters as Meters;

/// A process's position on its node.
pub type Pid = u32;
/// Stands for no process, or for one on another node.
pub(super) const NOBODY: Pid = Pid::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Runnable,
    /// Its running task has begun to wait, and another may run.
    Switching,
    /// Its running task's wait has ended in an error.
    Troubled,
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
    AwaitingInside,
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
    is_unawaited: bool,
    /// Its operations are those of one task among others.
    pub is_multiplexed: bool,
    /// How far it has come on the kernel's scale.
    fuel: u64,
    pub stamp: u64,
    /// A hash of its operations and their times.
    pub history: u64,
    /// When its last operation ended, and so when its present one began.
    pub since: Ticks,
    /// What rounding has left over from its waits for time; in a team, from those of the running task.
    pub carry: Carry,
    /// How many channels its send still waits for.
    pub outstanding: u32,
    /// The number, within its port, of the channel last used.
    pub lane: u32,
    pub received: Parcel,
    /// The head of a list.
    pub first_port: u32,
    pub extra: Option<Box<Extra>>,
}

/// What processes that only send, receive and delay do without.
#[derive(Default)]
pub(super) struct Extra {
    pub offers: Offers,
    /// The source of its ties: its actor's key plus the number of its choices and proposals.
    pub ties: Option<u64>,
    pub deadline: Option<(Expiry, bool)>,
    /// For the task that has just received from a link.
    pub carry_at_arrival: Option<Carry>,

    pub remaining: Ticks,
    pub sequel: Sequel,
    pub team: Option<Box<Team>>,
    /// A Rust actor's last words.
    pub finish: Option<OnFinish>,
    /// Of a processor, a bus or a memory.
    pub meters: Option<Box<Meters>>,
    /// Its last plain operation, kept only if the topology can change.
    pub request: Option<Request>,
    /// Each value with its channel.
    pub gathered: Vec<(u32, Value)>,
    /// The weight of the items in its stores.
    pub stored: usize,
    /// By name, positions in the kernel's `samples` and `levels`.
    pub samples: FxHashMap<Arc<str>, u32>,
    pub levels: FxHashMap<Arc<str>, u32>,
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
    fn gather(&mut self, channel: u32, value: Parcel) {
        self.extra().gathered.push((channel, value.open()));
    }

    #[inline(always)]
    pub fn accept(&mut self, channel: u32, value: Parcel) {
        if self.state == State::Gathering { self.gather(channel, value) } else { self.received.fill(value) }
    }

    /// Says whether it was the last that its operation waited for.
    #[inline(always)]
    pub fn count_transfer(&mut self, stamp: u64, now: Ticks) -> bool {
        self.outstanding -= 1;
        if self.outstanding == 0 {
            self.proceed(stamp, now)
        } else {
            self.stamp = self.stamp.max(stamp)
        }
        self.outstanding == 0
    }

    /// Its operation is over.
    #[inline]
    pub fn proceed(&mut self, stamp: u64, now: Ticks) {
        self.stamp = self.stamp.max(stamp) + 1;
        self.note(now);
        self.since = now;
        self.state = State::Runnable;
        self.idle = false;
    }
}

impl Kernel {
    pub(super) fn add_process(&mut self, actor: ActorId) -> Pid {
        self.active += 1;
        self.processes.push(Process {
            actor,
            state: State::Runnable,
            idle: false,
            is_unawaited: false,
            is_multiplexed: false,
            fuel: 0,
            stamp: 0,
            history: 0,
            since: self.instant.time,
            carry: Carry::default(),
            outstanding: 0,
            lane: 0,
            received: Parcel::default(),
            first_port: super::port::NO_PORT,
            extra: None,
        });
        self.process_count() - 1
    }

    #[inline]
    pub(super) fn process(&self, pid: Pid) -> &Process {
        &self.processes[pid as usize]
    }

    #[inline]
    pub(super) fn process_mut(&mut self, pid: Pid) -> &mut Process {
        &mut self.processes[pid as usize]
    }

    #[inline]
    pub(super) fn pid_of(&self, actor: ActorId) -> Pid {
        if self.processes.get(actor as usize).is_some_and(|process| process.actor == actor) {
            return actor;
        }
        self.processes.binary_search_by_key(&actor, |process| process.actor).map_or(NOBODY, |pid| pid as Pid)
    }

    /// For an actor that a message names.
    #[inline]
    pub(super) fn own_pid(&self, actor: ActorId) -> Pid {
        Some(self.pid_of(actor)).filter(|&pid| pid != NOBODY).expect("a decision goes to its actor's node")
    }

    #[inline]
    pub fn actor_of(&self, pid: Pid) -> ActorId {
        self.process(pid).actor
    }

    pub fn process_count(&self) -> Pid {
        self.processes.len() as Pid
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() || self.delegation.is_some()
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

    /// Takes fuel for one operation. On `false`, call [`Self::wait_for_fuel`].
    #[inline(always)]
    pub fn take_fuel(&mut self, pid: Pid) -> bool {
        let process = &mut self.processes[pid as usize];
        let fuel = process.fuel.max(self.fuel.start);
        if fuel == self.fuel.end || self.congested {
            return false;
        }
        process.fuel = fuel + 1;
        true
    }

    /// The process must suspend, and then ask again.
    #[cold]
    pub fn wait_for_fuel(&mut self, pid: Pid) {
        let process = &mut self.processes[pid as usize];
        process.state = State::Paused;
        if process.fuel == self.fuel.end { &mut self.parked } else { &mut self.ready }.push(pid);
    }

    /// Whether a Rust actor has begun an operation and not yet awaited its end.
    #[inline(always)]
    pub fn is_unawaited(&mut self, pid: Pid) -> &mut bool {
        &mut self.process_mut(pid).is_unawaited
    }

    /// The running script makes way for messages, between two of its instructions.
    pub fn set_aside(&mut self, pid: Pid) {
        let place = Some((pid, self.process(pid).fuel));
        // Found twice with no operation between, it spins by itself.
        self.hog = (std::mem::replace(&mut self.last_aside, place) == place).then_some(pid);
        self.process_mut(pid).state = State::Paused;
        self.ready.push(pid);
    }

    /// The few actors that have run last.
    pub fn busy_actors(&self) -> Vec<ActorId> {
        let hog = self.hog.filter(|hog| self.ready.last() == Some(hog));
        let lately = self.fuel.start.saturating_sub(8 * u64::from(self.model.fuel));
        let settling: rustc_hash::FxHashSet<_> = self.timers.awaiting_deadlock.iter().collect();
        let is_asleep = |pid| self.process(pid).state == State::Delayed && !settling.contains(&pid);
        let recent = (0..).zip(self.processes.iter()).filter(|&(pid, process)| {
            process.fuel > lately && process.state != State::Finished && !is_asleep(pid)
        });
        let mut recent: Vec<_> =
            recent.map(|(_, process)| (std::cmp::Reverse(process.fuel), process.actor)).collect();
        recent.sort_unstable();
        hog.map_or_else(
            || recent.into_iter().take(4).map(|(_, actor)| actor).collect(),
            |hog| vec![self.actor_of(hog)],
        )
    }

    /// Ends a process's wait. `stamp` is what came with the value or from the partner.
    #[inline(always)]
    pub(super) fn resume(&mut self, pid: Pid, stamp: u64) {
        self.processes[pid as usize].proceed(stamp, self.instant.time);
        if pid != self.running {
            self.ready.push(pid);
        }
    }

    #[inline]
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
        self.ladder_input().end = Some(End::Stopped);
        self.finish(pid);
        Ok(())
    }

    pub fn finish(&mut self, pid: Pid) {
        let process = &mut self.processes[pid as usize];
        process.state = State::Finished;
        process.note(Operation::Finish as u64);
        self.active -= 1;
    }

    pub fn on_finish(&mut self, pid: Pid, report: OnFinish) -> Option<OnFinish> {
        self.process_mut(pid).extra().finish.replace(report)
    }

    pub fn take_on_finish(&mut self, pid: Pid) -> Option<OnFinish> {
        self.process_mut(pid).extra.as_mut()?.finish.take()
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
            match self.model.group_of(process.actor).csp_composite {
                Some(_) => process.state = State::Dormant,
                None => self.ready.push(pid as Pid),
            }
        }
    }

    pub fn fail(&mut self, pid: Pid, message: String) {
        self.finish(pid);
        let process = self.process(pid);
        Failure { stamp: process.stamp + 1, actor: process.actor, message }
            .keep_first(&mut self.ladder_input().failure);
    }
}

/// Why an operation could not begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotBegun {
    /// The process has not awaited the end of its last operation.
    Unawaited,
    /// The process must suspend, and try again when it is resumed.
    OutOfFuel,
}

/// The error of a Rust actor that has not awaited an operation.
#[cold]
pub fn unawaited() -> anyhow::Error {
    anyhow::Error::msg("it went on without waiting for an operation's end; add `.await`")
}

impl Kernel {
    #[inline(always)]
    pub fn begin_operation(&mut self, pid: Pid) -> Result<(), NotBegun> {
        if self.process(pid).is_unawaited {
            return Err(NotBegun::Unawaited);
        } else if !self.take_fuel(pid) {
            self.wait_for_fuel(pid);
            return Err(NotBegun::OutOfFuel);
        }
        self.process_mut(pid).is_unawaited = true;
        Ok(())
    }

    #[inline(always)]
    pub fn poll_operation(&mut self, pid: Pid) -> Poll<Result<(), Trouble>> {
        let process = self.process_mut(pid);
        match process.state {
            State::Runnable => {
                process.is_unawaited = false;
                Poll::Ready(Ok(()))
            }
            State::Troubled => Poll::Ready(Err(self.take_trouble(pid))),
            _ => Poll::Pending,
        }
    }

    #[inline(always)]
    pub fn resume_next(&mut self) -> Option<(Pid, ActorId)> {
        self.next_ready().map(|pid| (pid, self.actor_of(pid)))
    }

    #[inline(always)]
    pub fn suspend(&mut self, pid: Pid) -> bool {
        self.suspended();
        self.is_suspended(pid)
    }

    #[inline]
    pub fn has_tasks(&self, pid: Pid) -> bool {
        self.process(pid).is_multiplexed
    }
}
