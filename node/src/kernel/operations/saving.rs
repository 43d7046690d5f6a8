//! The kernel in a checkpoint, which is taken when every process waits and only time can end a wait. The explorer
//! also saves it at other quiescences.
//!
//! A process and each end of a channel is a piece of its own, so any node can load it. What only speeds the kernel up,
//! such as a selector, is left out and is built anew. The executor saves the bodies.

use std::task::Poll;

use anyhow::{Context, Error, Result, ensure};
use tryst_common::level::Level;
use tryst_common::mapping::Name;
use tryst_common::model::{ActorId, ChannelId, Side};
use tryst_common::results::Tally;
use tryst_common::rungs::Instant;
use tryst_common::saved::{Pieces, Reader, SavedRun, SavedShare, Subject, Writer};
use tryst_common::setup::Setup;
use tryst_common::stats::Samples;
use tryst_common::time::InstantKey;
use tryst_common::time::Ticks;

use super::Kernel;
use crate::kernel::channels::Request;
use crate::kernel::ids::{ChannelIndex, Pid, Serial};
use crate::kernel::numbering::Numbering;
use crate::kernel::output::{LevelId, SamplesId};
use crate::kernel::processes::State;
use crate::kernel::support::PackedValue;
use crate::kernel::tasks::{TaskSet, WaitError};
use crate::kernel::timers::Due;

/// Why a Rust body is polled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Its wait has ended.
    Running,
    /// It is to save its state. Its wait ends with an error for that, though in the kernel it goes on.
    Unwinding,
    /// It goes on from its saved state. Its first operation is the wait that it is in already.
    Resuming,
}

/// What a body may change by the way as it comes back to its wait, and is put back afterwards.
pub struct Undisturbed {
    is_idle: bool,
    is_unawaited: bool,
    history: u64,
    tally: Tally,
}

/// The statistics of a process that is being restored. They get their figures once its body has set itself up.
pub struct SavedStatistics {
    samples: Vec<(SamplesId, Samples)>,
    levels: Vec<(LevelId, Name, Level)>,
}

/// The time at which a process's delay ends, and whether that delay is the cost of an event.
pub type Sleep = Option<(Ticks, bool)>;

/// Unwinding and resuming bodies.
impl Kernel {
    /// Why a Rust body is polled.
    #[inline]
    pub fn pass(&self) -> Pass {
        self.pass
    }

    pub(crate) fn set_pass(&mut self, pass: Pass) {
        self.pass = pass;
    }

    /// What a Rust body is told of a wait that has not ended: nothing, unless it is to save its state.
    #[cold]
    pub fn poll_unfinished(&mut self) -> Poll<WaitError> {
        if self.pass != Pass::Unwinding {
            return Poll::Pending;
        }
        self.pass = Pass::Resuming;
        Poll::Ready(WaitError::Refused(Error::msg("a checkpoint is due; pass this error to `Actor::save`")))
    }

    /// Prepares a process for its body to come back to a wait that has begun already.
    pub(crate) fn begin_resuming(&mut self, pid: Pid) -> Undisturbed {
        let process = &mut self.processes[pid];
        let is_unawaited = std::mem::replace(&mut process.is_unawaited, true);
        Undisturbed { is_idle: process.is_idle, is_unawaited, history: process.history(), tally: self.tally }
    }

    /// Says whether the body has left the process's history as it was.
    pub(crate) fn end_resuming(&mut self, pid: Pid, before: Undisturbed) -> bool {
        self.pass = Pass::Running;
        self.show_first_ports(false);
        self.tally = before.tally;
        let process = &mut self.processes[pid];
        process.is_idle = before.is_idle;
        process.is_unawaited = before.is_unawaited;
        process.history() == before.history
    }

    /// Whether a process has begun and has not ended.
    pub(crate) fn is_under_way(&self, pid: Pid) -> bool {
        !matches!(self.processes[pid].state(), State::Finished | State::Dormant)
    }

    /// Whether a process has ended.
    pub(crate) fn is_finished(&self, pid: Pid) -> bool {
        self.processes[pid].state() == State::Finished
    }

    /// Whether none of a process's operations has ended yet.
    pub(crate) fn is_setting_up(&self, pid: Pid) -> bool {
        self.processes[pid].stamp() == 0
    }

    /// A process's tasks that have not ended, if something switches between them.
    pub(crate) fn driven_tasks(&self, pid: Pid) -> Option<Vec<Serial>> {
        Some(self.tasks.get(pid)?.driven()?.collect())
    }

    /// `fresh_seed` is mixed into every random stream that is loaded.
    pub(crate) fn begin_numbering(&self, fresh_seed: Option<u64>) -> Numbering {
        Numbering::begin(self.channels.iter().map(|(_, channel)| channel.id()).collect(), fresh_seed)
    }
}

/// Saving.
impl Kernel {
    /// Whether every process waits for something that cannot come at the present time.
    pub(crate) fn is_between_times(&self) -> bool {
        let pending = self.timers.pending(self.instant.time);
        !self.processes.has_ready() && !self.processes.is_any_out_of_fuel() && !pending.settle
    }

    /// By process, the delay that it is in.
    pub(crate) fn sleeps(&self) -> Vec<Sleep> {
        let mut sleeps = vec![None; self.processes.count() as usize];
        for (time, due) in self.timers.alarms() {
            // A removed process leaves its alarm behind.
            if let Due::Delay(pid) | Due::Cost(pid) = due
                && !self.is_finished(pid)
            {
                sleeps[pid as usize] = Some((time, matches!(due, Due::Cost(_))));
            }
        }
        sleeps
    }

    /// From now on a process's ports and statistics can be written.
    pub(crate) fn number_process(&self, pid: Pid, numbering: &Numbering) {
        numbering.change(|numbers| {
            numbers.ports.set(self.ports.of_process(pid).into_iter().map(u32::from));
            numbers.samples.set(self.statistics.samples_of(pid).map(|(_, id, _)| id.0));
            numbers.levels.set(self.statistics.levels_of(pid).map(|(_, id, _)| id.0));
        });
    }

    /// Whether a process has a task that is ready, or is out of fuel. A future cannot be saved then.
    pub(crate) fn awaits_turn(&self, pid: Pid) -> bool {
        self.processes[pid].state() == State::Paused
            || self.tasks.get(pid).is_some_and(|tasks| !tasks.is_at_rest())
    }

    /// Writes the first part of a process's piece, and numbers the process.
    pub(crate) fn save_statistics(&self, pid: Pid, numbering: &Numbering, writer: &mut Writer) -> Result<()> {
        let samples = || self.statistics.samples_of(pid);
        let levels = || self.statistics.levels_of(pid);
        self.number_process(pid, numbering);
        writer.put(&self.topology.first_ports.get(&pid))?;
        writer.put(&samples().map(|(name, _, samples)| (name, samples)).collect::<Vec<_>>())?;
        writer.put(&levels().map(|(name, _, level)| (name, level)).collect::<Vec<_>>())
    }

    pub(crate) fn save_process(&self, pid: Pid, sleep: Sleep, writer: &mut Writer) -> Result<()> {
        ensure!(
            self.is_finished(pid) || self.is_steered() || !self.awaits_turn(pid),
            "`{}` has a task that waits for its turn",
            self.model.name(self.actor_of(pid))
        );
        self.processes.save(pid, writer)?;
        self.choices.save(pid, writer)?;
        self.events.save(pid, writer)?;
        self.draws.save(pid, writer)?;
        writer.put(&(self.tasks.get(pid), self.processors.get(pid), self.store_weights.get(pid)))?;
        writer.put(&self.topology.request(pid, self.processes[pid].history()))?;
        writer.put(&(sleep, self.timers.timeout(pid), self.timers.remaining(pid)))?;
        self.tracer.as_ref().map_or(Ok(()), |tracer| tracer.save(pid, writer))
    }

    /// Adds all that is not part of a process.
    pub(crate) fn save_rest(&self, mut pieces: Pieces) -> Result<SavedShare> {
        for (index, channel) in self.channels.iter().filter(|(_, channel)| !channel.is_removed()) {
            for side in [Side::Send, Side::Recv].into_iter().filter(|&side| channel.is_local(side)) {
                let actors = [side, side.other()].map(|side| self.actor_at(channel, side));
                pieces.write(Subject::ChannelEnd, actors, |writer| {
                    let (tie_key, branch) =
                        (self.choices.tie_key(index, side), self.choices.branch_at(channel, side));
                    writer.put(&(channel.id(), side, tie_key, branch))?;
                    self.channels.save_end(index, side, writer)
                })?;
            }
        }
        for (actor, event) in self.events.unmapped() {
            pieces.add(Subject::UnmappedEvent, actor, event)?;
        }
        Ok(SavedShare { pieces, totals: self.statistics.totals(), tally: self.tally })
    }
}

/// Restoring, in the order of these methods.
impl Kernel {
    /// Gives a new kernel the time and the topology of a saved run.
    pub(crate) fn restore_shape(&mut self, setup: &Setup, saved: &SavedRun) {
        for edit in setup.edits_of(saved) {
            self.edit(edit);
        }
        self.topology.take_created();
        self.topology.take_losses();
        self.instant = Instant::at(saved.time);
    }

    pub(crate) fn find_process(&self, actor: ActorId) -> Option<Pid> {
        self.processes.find(actor)
    }

    /// Reads the first part of a process's piece. Its body may then set itself up.
    pub(crate) fn name_statistics(
        &mut self,
        pid: Pid,
        numbering: &Numbering,
        reader: &mut Reader,
    ) -> Result<SavedStatistics> {
        match reader.get()? {
            Some(ports) => self.topology.first_ports.insert(pid, ports),
            None => self.topology.first_ports.remove(&pid),
        };
        let samples: Vec<(Name, Samples)> = reader.get()?;
        let levels: Vec<(Name, Level)> = reader.get()?;
        let saved = SavedStatistics {
            samples: samples
                .into_iter()
                .map(|(name, samples)| (self.samples_id(pid, &name), samples))
                .collect(),
            levels: levels
                .into_iter()
                .map(|(name, level)| (self.level_id(pid, &name), name, level))
                .collect(),
        };
        numbering.change(|numbers| {
            numbers.ports.set(self.ports.of_process(pid).into_iter().map(u32::from));
            numbers.samples.set(saved.samples.iter().map(|(id, _)| id.0));
            numbers.levels.set(saved.levels.iter().map(|(id, ..)| id.0));
        });
        self.processes.pose_as_running(pid);
        Ok(saved)
    }

    /// Loads a process, in place of whatever its body has done to it in setting itself up.
    pub(crate) fn restore_process(
        &mut self,
        pid: Pid,
        statistics: SavedStatistics,
        reader: &mut Reader,
    ) -> Result<()> {
        self.processes.stop_running();
        for (id, samples) in statistics.samples {
            *self.samples_mut(id) = samples;
        }
        for (id, name, level) in statistics.levels {
            self.statistics.restore_level(id, &name, level);
        }
        self.processes.restore(pid, reader)?;
        self.choices.restore(pid, reader)?;
        self.events.restore(pid, reader)?;
        self.draws.restore(pid, reader)?;
        self.restore_tables(pid, reader)?;
        if let Some(request) = reader.get()? {
            self.topology.remember_request(pid, &request, self.processes[pid].history());
        }
        self.restore_timers(pid, reader)?;
        self.tracing().map_or(Ok(()), |mut tracing| tracing.restore(pid, reader))
    }

    fn restore_tables(&mut self, pid: Pid, reader: &mut Reader) -> Result<()> {
        let (tasks, meters, store_weight): (Option<Box<TaskSet>>, Option<_>, Option<_>) = reader.get()?;
        let spawned = self.tasks.take(pid);
        if let Some(mut tasks) = tasks {
            tasks.take_handles(spawned.map(|spawned| *spawned).unwrap_or_default());
            self.ports.close_shortcuts(pid);
            self.tasks.insert(pid, tasks);
        }
        if let Some(meters) = meters {
            self.processors.insert(pid, meters);
        }
        if let Some(weight) = store_weight {
            self.store_weights.insert(pid, weight);
        }
        Ok(())
    }

    /// Each timed wait is reported to the ladder again, which so counts the holds of its composites anew.
    fn restore_timers(&mut self, pid: Pid, reader: &mut Reader) -> Result<()> {
        let (sleep, timeout, remaining): (Sleep, Option<_>, _) = reader.get()?;
        if let Some((time, is_cost)) = sleep {
            self.sleep(pid, time, if is_cost { Due::Cost(pid) } else { Due::Delay(pid) });
        }
        if let Some((expiry, ends_on)) = timeout {
            self.set_timeout(pid, expiry, ends_on);
        }
        if remaining > 0 {
            self.timers.set_remaining(pid, remaining);
        }
        // Only the explorer saves a run while a process waits for a deadlock.
        let awaits_deadlock = self.processes[pid].state() == State::Delayed && sleep.is_none();
        if awaits_deadlock {
            self.timers.await_deadlock(pid);
        }
        if awaits_deadlock || self.processes[pid].state() == State::AwaitingInside {
            self.count_timed_waits(pid, 1);
        }
        Ok(())
    }

    /// Loads all that is not part of a process. One node of a run `takes_tally`.
    pub(crate) fn restore_rest(&mut self, share: &SavedShare, takes_tally: bool) -> Result<()> {
        for (_, mut reader) in share.pieces.about(Subject::ChannelEnd) {
            self.restore_end(&mut reader)?;
        }
        for pid in 0..self.processes.count() {
            if self.processes[pid].state() == State::Choosing {
                self.choices.offer_again(pid, &self.ports, &mut self.channels);
            }
        }
        self.fix_missing_tie_keys();
        share.pieces.each(Subject::UnmappedEvent, |actor, event| {
            self.events.note_unmapped(&self.model, actor, &event)
        })?;
        self.statistics.restore_totals(&share.totals);
        self.processes.note_restored();
        self.outbox.take_items();
        self.tally = if takes_tally { share.tally } else { Tally::default() };
        Ok(())
    }

    fn restore_end(&mut self, reader: &mut Reader) -> Result<()> {
        let (id, side, tie_key, branch): (ChannelId, Side, Option<u64>, Option<(bool, InstantKey)>) =
            reader.get()?;
        let index = self.channels.find(id).context("a saved channel is not in the model")?;
        let kept_elsewhere = self.channels.restore_end(index, side, reader)?;
        let channel = &mut self.channels[index];
        if channel.is_local(side) {
            if let Some(key) = tie_key {
                self.choices.tie_keys().set_key(index, side, key);
            }
            if side == Side::Recv {
                self.expect_arrivals(index);
            }
        } else if channel.is_rendezvous() {
            if let Some((is_joint, since)) = branch {
                self.choices.mirror_branch(channel, is_joint, since);
            }
            if let Some(value) = kept_elsewhere {
                self.remember_send(index, value);
            }
        }
        Ok(())
    }

    /// Sets an alarm for each time at which values on a link have yet to arrive.
    fn expect_arrivals(&mut self, index: ChannelIndex) {
        let Some(link) = self.channels[index].link() else { return };
        let times = link.values().iter().map(|held| held.ready_since.time);
        let mut coming: Vec<_> = times.filter(|&time| time > self.instant.time).collect();
        coming.dedup();
        for time in coming {
            self.expect_arrival(time, index);
        }
    }

    /// A send that began on one node needed no request to begin again after a topology change. Now its value is on
    /// another node, so it does.
    fn remember_send(&mut self, index: ChannelIndex, value: PackedValue) {
        let channel = &self.channels[index];
        let pid = channel.pid(Side::Send);
        let history = self.processes[pid].history();
        if self.topology.request(pid, history).is_none() {
            self.topology.remember_request(
                pid,
                &Request::new(channel.port(Side::Send), None, value.unpack()),
                history,
            );
        }
    }
}
