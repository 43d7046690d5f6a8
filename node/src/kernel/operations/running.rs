//! A process's life: taking turns, taking fuel, and ending.

use std::task::Poll;

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;
use tryst_common::model::ActorId;
use tryst_common::results::{End, Failure};

use super::Kernel;
use crate::kernel::ids::Pid;
use crate::kernel::processes::{Fuel, NotBegun, State};
use crate::kernel::tasks::WaitError;

impl Kernel {
    /// How many processes this node has had, finished or not.
    pub(crate) fn process_count(&self) -> Pid {
        self.processes.count()
    }

    /// Whether a process is ready, or the node may take a rung by itself.
    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        self.processes.has_ready() || self.solo.delegation().is_some()
    }

    /// Whether processes must pause, so that messages can leave.
    #[inline]
    pub(crate) fn is_congested(&self) -> bool {
        self.outbox.is_congested()
    }

    /// The next process to run, and its actor, unless messages must leave first.
    #[inline(always)]
    pub(crate) fn resume_next(&mut self) -> Option<(Pid, ActorId)> {
        if self.is_congested() {
            return None;
        }
        self.processes.run_next()
    }

    /// The running process has handed control back. Says whether it waits for something that will make it ready.
    #[inline(always)]
    pub(crate) fn suspend(&mut self, pid: Pid) -> bool {
        self.processes.stop_running();
        !matches!(self.processes[pid].state(), State::Runnable | State::Switching)
    }

    /// For a process that has been given a new body.
    pub(crate) fn run_again(&mut self, pid: Pid) {
        self.processes.make_ready(pid);
    }

    /// Takes fuel for one operation. On `false`, call [`Self::wait_for_fuel`].
    #[inline(always)]
    pub fn take_fuel(&mut self, pid: Pid) -> bool {
        !self.is_congested() && self.processes.take_fuel(pid)
    }

    /// For an operation that cannot wait for fuel: takes some if there is any.
    pub fn take_spare_fuel(&mut self, pid: Pid) {
        self.processes.take_fuel(pid);
    }

    /// The process must suspend, and ask for fuel again when it is resumed.
    pub fn wait_for_fuel(&mut self, pid: Pid) {
        self.processes.pause(pid);
    }

    /// Whether a Rust actor can begin an operation. If so, the operation must spend this fuel.
    #[inline(always)]
    pub(crate) fn admit_operation(&mut self, pid: Pid) -> Result<Fuel, NotBegun> {
        self.processes.admit_operation(pid, self.outbox.is_congested())
    }

    #[inline(always)]
    pub(crate) fn spend_fuel(&mut self, pid: Pid, fuel: Fuel) {
        self.processes[pid].spend(fuel);
    }

    /// Says whether the operation that a Rust actor has just begun has to wait. If so, the actor must await
    /// it with [`Self::poll_operation`].
    #[inline(always)]
    pub(crate) fn must_await(&mut self, pid: Pid) -> bool {
        let process = &mut self.processes[pid];
        if process.state() == State::Runnable {
            return false;
        }
        process.is_unawaited = true;
        true
    }

    /// Whether a Rust actor's operation has ended, and how.
    #[inline(always)]
    pub(crate) fn poll_operation(&mut self, pid: Pid) -> Poll<Result<(), WaitError>> {
        let process = &mut self.processes[pid];
        match process.state() {
            State::Runnable => {
                process.is_unawaited = false;
                Poll::Ready(Ok(()))
            }
            State::WaitFailed => Poll::Ready(Err(self.take_wait_error(pid))),
            _ => self.poll_unfinished().map(Err),
        }
    }

    /// Whether a Rust actor has begun an operation, and has not yet awaited its end.
    #[inline(always)]
    pub(crate) fn is_unawaited(&mut self, pid: Pid) -> &mut bool {
        &mut self.processes[pid].is_unawaited
    }

    /// Whether the process must suspend before it can have the outcome of its operation.
    #[inline(always)]
    pub fn is_waiting(&self, pid: Pid) -> bool {
        self.processes[pid].state() != State::Runnable
    }

    /// Marks the process's next wait as a proper place for the run to end.
    #[inline(always)]
    pub fn idle(&mut self, pid: Pid) {
        self.processes[pid].is_idle = true;
    }

    /// The running script makes way for messages, between two of its instructions.
    pub fn set_aside(&mut self, pid: Pid) {
        self.processes.set_aside(pid);
    }

    /// The few actors that have run last, for a message about a run that does not get on.
    pub(crate) fn busy_actors(&self) -> Vec<ActorId> {
        let settling: FxHashSet<_> = self.timers.awaiting_deadlock().iter().collect();
        self.processes
            .busy_actors(|pid| self.processes[pid].state() == State::Delayed && !settling.contains(&pid))
    }

    /// Ends a process's wait. `stamp` is that of whatever has ended it.
    #[inline(always)]
    pub(super) fn resume(&mut self, pid: Pid, stamp: u64) {
        self.processes.resume(pid, stamp, self.instant.time);
    }

    /// Ends the run at the next quiescence. The caller runs no further.
    pub fn stop(&mut self, pid: Pid) -> Result<()> {
        let group = self.model.group_of(self.actor_of(pid));
        ensure!(
            group.stops,
            "only an actor declared with `stops = true` may stop the run; add that at {}",
            group.declared
        );
        self.outbox.ladder_input().end = Some(End::Stopped);
        self.finish(pid);
        Ok(())
    }

    /// The process's body has returned.
    pub(crate) fn finish(&mut self, pid: Pid) {
        self.processes.finish(pid);
    }

    /// Ends a process, and fails the run at the next quiescence. The message names its own line.
    pub(crate) fn fail(&mut self, pid: Pid, message: String) {
        self.finish(pid);
        let process = &self.processes[pid];
        let failure = Failure { stamp: process.stamp() + 1, actor: process.actor(), message };
        failure.keep_first(&mut self.outbox.ladder_input().failure);
    }

    /// As [`Self::fail`], for an error that names no line. It gets the line that declares the actor.
    #[cold]
    pub(crate) fn fail_without_line(&mut self, pid: Pid, error: anyhow::Error) {
        self.fail(pid, format!("{}: {error:#}", self.model.group_of(self.actor_of(pid)).declared));
    }
}
