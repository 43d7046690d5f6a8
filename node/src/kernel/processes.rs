//! A node's processes: what each is doing, which are ready to run, and how much fuel each has left.
//!
//! Fuel limits the operations that a process may start in one instant, so that one which never
//! waits cannot keep the others from their turn.

use std::cmp::Reverse;
use std::mem::{replace, take};
use std::ops::{Index, IndexMut, Range};

use anyhow::Error;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::hash;
use tryst_common::model::ActorId;
use tryst_common::rounding::Carry;
use tryst_common::saved::{Reader, Writer};
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::ids::{ChannelIndex, NOBODY, Pid};
use super::support::{PackedValue, SparseTable, item, item_mut};

/// A process counts as busy if it has used fuel in this many of the last instants.
const RECENT_INSTANTS: u64 = 8;
/// The most actors that are named as busy.
const MOST_BUSY: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Runnable,
    /// Its running task has begun to wait, and another task may run.
    Switching,
    /// Its running task's wait has ended in an error.
    WaitFailed,
    /// It needs only its turn: it is out of fuel, makes way for messages, or has just been started.
    Paused,
    /// It is inside a composite that has not yet fired.
    Dormant,
    /// It is in a plain send or receive.
    Communicating,
    /// It receives on several channels, and keeps every value.
    Gathering,
    Choosing,
    Proposing,
    Delayed,
    /// It is a composite, and waits until its inside is in real deadlock.
    AwaitingInside,
    Finished,
}

/// What goes into a process's history for an operation that has no port. Digests depend on these numbers.
pub enum Operation {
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
    Draw,
    Publish,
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
pub fn unawaited() -> Error {
    Error::msg("it went on without waiting for an operation's end; add `.await`")
}

/// What every process has. Other parts keep what only some need.
#[derive(Serialize, Deserialize)]
pub struct Process {
    actor: ActorId,
    state: State,
    /// Its next or present wait is a proper place for the run to end.
    pub is_idle: bool,
    /// A Rust actor has begun an operation, and has not yet awaited its end.
    pub is_unawaited: bool,
    /// Its operations are those of one task among several, and so must not block the whole process.
    pub is_multiplexed: bool,
    /// How far it has come on the scale of [`Processes::fuel`].
    #[serde(skip)]
    fuel: u64,
    /// A Lamport clock, which orders the output of one instant.
    stamp: u64,
    /// A hash of its operations and their times.
    history: u64,
    /// When its last operation ended, and so when its present one began.
    pub since: Ticks,
    /// What rounding has left over from its waits for time, or from those of its running task.
    pub carry: Carry,
    /// How many transfers its present operation still waits for.
    outstanding: u32,
    /// The number, within its port, of the channel that it last used.
    channel_number: u32,
    received: PackedValue,
}

impl Process {
    #[inline(always)]
    pub fn actor(&self) -> ActorId {
        self.actor
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        self.state
    }

    /// To end a process, use [`Processes::finish`].
    #[inline(always)]
    pub fn set_state(&mut self, state: State) {
        debug_assert_ne!(state, State::Finished);
        self.state = state;
    }

    #[inline(always)]
    pub fn stamp(&self) -> u64 {
        self.stamp
    }

    pub fn history(&self) -> u64 {
        self.history
    }

    /// Adds a word to its history.
    #[inline(always)]
    pub fn note(&mut self, word: u64) {
        self.history = hash::absorb(self.history, word);
    }

    /// Begins an operation that has no port.
    #[inline(always)]
    pub fn begin_wait(&mut self, operation: Operation, state: State) {
        self.note(operation as u64);
        self.set_state(state);
    }

    /// Does an operation that never waits but has a place in the order of output, and gives that place.
    #[inline]
    pub fn take_stamp(&mut self, operation: Operation) -> u64 {
        self.stamp += 1;
        self.note(operation as u64);
        self.stamp
    }

    /// What it does next comes after whatever has this stamp.
    #[inline(always)]
    pub fn catch_up(&mut self, stamp: u64) {
        self.stamp = self.stamp.max(stamp);
    }

    /// Notes that an operation uses this channel of the port whose name has the hash `tag`.
    #[inline(always)]
    pub fn note_channel(&mut self, tag: u64, channel_number: u32) {
        self.channel_number = channel_number;
        self.note(tag.wrapping_add(channel_number.into()));
    }

    /// Blocks it until so many transfers have been counted.
    #[inline(always)]
    pub fn await_transfers(&mut self, state: State, count: u32) {
        self.state = state;
        self.outstanding = count;
    }

    /// Says whether this transfer was the last that its operation waited for.
    #[inline(always)]
    fn count_transfer(&mut self, stamp: u64, now: Ticks) -> bool {
        self.outstanding -= 1;
        if self.outstanding == 0 {
            self.end_operation(stamp, now);
            true
        } else {
            self.catch_up(stamp);
            false
        }
    }

    /// `stamp` is what came with the value, or from the partner.
    #[inline(always)]
    pub fn end_operation(&mut self, stamp: u64, now: Ticks) {
        self.stamp = self.stamp.max(stamp) + 1;
        self.note(now);
        self.since = now;
        self.state = State::Runnable;
        self.is_idle = false;
    }

    /// Keeps a value until the process runs. It must have taken the one before.
    #[inline(always)]
    pub fn receive(&mut self, value: PackedValue) {
        self.received.fill(value);
    }

    /// Makes it seem that its last operation received this value on this channel.
    #[inline]
    pub fn set_received(&mut self, value: Value, channel_number: u32) {
        self.received = value.into();
        self.channel_number = channel_number;
    }

    /// The value that its last operation received, and the number of that value's channel.
    #[inline(always)]
    pub fn take_received(&mut self) -> (Value, u32) {
        (take(&mut self.received).unpack(), self.channel_number)
    }

    /// Its next unit of the instant's `fuel`, if it has not had all.
    #[inline(always)]
    fn next_fuel(&self, fuel: &Range<u64>) -> Option<Fuel> {
        let used = self.fuel.max(fuel.start);
        (used != fuel.end).then_some(Fuel(used + 1))
    }

    #[inline(always)]
    pub fn spend(&mut self, fuel: Fuel) {
        self.fuel = fuel.0;
    }
}

/// The fuel for one operation, which its process has yet to spend.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub struct Fuel(u64);

/// All the processes of a node.
pub struct Processes {
    /// In the order of their actors, so that a binary search finds an actor's process.
    list: Vec<Process>,
    running: Pid,
    ready: Vec<Pid>,
    /// The processes that wait for the next round to give them more fuel.
    out_of_fuel: Vec<Pid>,
    /// How many have not finished.
    active: u64,
    has_started: bool,
    /// They come from a checkpoint, and so wait already when the run starts.
    are_restored: bool,
    /// Fuel is counted on a scale that never goes back, so a new instant need not touch any process.
    /// This is the stretch of the scale that belongs to the present instant.
    fuel: Range<u64>,
    fuel_per_instant: u64,
    /// The values that each gathering process has had so far.
    gathered: SparseTable<Pid, Vec<(ChannelIndex, Value)>>,
    /// The script that was last set aside, and its place on the scale of fuel then.
    last_set_aside: Option<(Pid, u64)>,
    /// A script that was set aside twice with no operation between, and so loops by itself.
    spinning: Option<Pid>,
}

impl Index<Pid> for Processes {
    type Output = Process;

    #[inline(always)]
    fn index(&self, pid: Pid) -> &Process {
        item(&self.list, pid)
    }
}

impl IndexMut<Pid> for Processes {
    #[inline(always)]
    fn index_mut(&mut self, pid: Pid) -> &mut Process {
        item_mut(&mut self.list, pid)
    }
}

impl Processes {
    pub fn new(capacity: usize, fuel_per_instant: u32) -> Self {
        Self {
            list: Vec::with_capacity(capacity),
            running: NOBODY,
            ready: Vec::new(),
            out_of_fuel: Vec::new(),
            active: 0,
            has_started: false,
            are_restored: false,
            fuel: 0..0,
            fuel_per_instant: fuel_per_instant.into(),
            gathered: SparseTable::default(),
            last_set_aside: None,
            spinning: None,
        }
    }

    /// Actors must be added in the order of their ids. The new process is not yet ready.
    pub fn add(&mut self, actor: ActorId, now: Ticks) -> Pid {
        self.active += 1;
        self.list.push(Process {
            actor,
            state: State::Runnable,
            is_idle: false,
            is_unawaited: false,
            is_multiplexed: false,
            fuel: 0,
            stamp: 0,
            history: 0,
            since: now,
            carry: Carry::default(),
            outstanding: 0,
            channel_number: 0,
            received: PackedValue::default(),
        });
        self.count() - 1
    }

    pub fn count(&self) -> Pid {
        self.list.len() as Pid
    }

    /// How many have not finished.
    #[inline]
    pub fn active(&self) -> u64 {
        self.active
    }

    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.list.iter()
    }

    /// The process of an actor, if that is on this node.
    #[inline]
    pub fn find(&self, actor: ActorId) -> Option<Pid> {
        if self.list.get(actor as usize).is_some_and(|process| process.actor == actor) {
            return Some(actor);
        }
        self.list.binary_search_by_key(&actor, |process| process.actor).ok().map(|pid| pid as Pid)
    }

    /// Makes every process ready or dormant. Gives `false`, and does nothing, the second time.
    pub fn start_all(&mut self, is_dormant: impl Fn(ActorId) -> bool) -> bool {
        if replace(&mut self.has_started, true) {
            return false;
        }
        if self.are_restored {
            return true;
        }
        for (pid, process) in self.list.iter_mut().enumerate().rev() {
            if is_dormant(process.actor) {
                process.state = State::Dormant;
            } else {
                self.ready.push(pid as Pid);
            }
        }
        true
    }

    pub fn finish(&mut self, pid: Pid) {
        let process = item_mut(&mut self.list, pid);
        process.note(Operation::Finish as u64);
        if replace(&mut process.state, State::Finished) != State::Finished {
            self.active -= 1;
        }
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline(always)]
    pub fn make_ready(&mut self, pid: Pid) {
        self.ready.push(pid);
    }

    /// The running process goes straight on when its operation ends, so it must not be queued as well.
    #[inline(always)]
    pub fn make_ready_unless_running(&mut self, pid: Pid) {
        if pid != self.running {
            self.ready.push(pid);
        }
    }

    /// Makes a ready process the running one. Any order gives the same result.
    #[inline(always)]
    pub fn run_next(&mut self) -> Option<(Pid, ActorId)> {
        let pid = self.ready.pop()?;
        self.running = pid;
        let process = &mut self[pid];
        process.state = State::Runnable;
        Some((pid, process.actor))
    }

    #[inline]
    pub fn is_running(&self, pid: Pid) -> bool {
        self.running == pid
    }

    /// Lets a body that is being restored do what only a running one may, such as start a task.
    pub fn pose_as_running(&mut self, pid: Pid) {
        self.running = pid;
    }

    /// The running process has handed control back.
    #[inline(always)]
    pub fn stop_running(&mut self) {
        self.running = NOBODY;
    }

    /// Ends a process's wait. `stamp` is what came with the value, or from the partner.
    #[inline(always)]
    pub fn resume(&mut self, pid: Pid, stamp: u64, now: Ticks) {
        self[pid].end_operation(stamp, now);
        self.make_ready_unless_running(pid);
    }

    /// One of a sender's channels has taken its value. Says whether that ends the send.
    #[inline(always)]
    pub fn count_sent(&mut self, pid: Pid, stamp: u64, now: Ticks) -> bool {
        self[pid].count_transfer(stamp, now)
    }

    /// Gives a waiting receiver a value. Says whether that ends its operation.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        pid: Pid,
        from: ChannelIndex,
        value: PackedValue,
        stamp: u64,
        now: Ticks,
    ) -> bool {
        #[cold]
        fn gather(
            all: &mut SparseTable<Pid, Vec<(ChannelIndex, Value)>>,
            pid: Pid,
            from: ChannelIndex,
            value: PackedValue,
        ) {
            all.entry(pid).push((from, value.unpack()));
        }
        let process = item_mut(&mut self.list, pid);
        if process.state == State::Gathering {
            gather(&mut self.gathered, pid, from, value);
        } else {
            process.receive(value);
        }
        process.count_transfer(stamp, now)
    }

    /// The values that a process has gathered, each with its channel, in the order that they came.
    pub fn take_gathered(&mut self, pid: Pid) -> Vec<(ChannelIndex, Value)> {
        self.gathered.get_mut(pid).map(take).unwrap_or_default()
    }

    /// Gives every process the fuel of a new instant.
    #[inline(always)]
    pub fn refuel(&mut self) {
        self.fuel = self.fuel.end..self.fuel.end + self.fuel_per_instant;
    }

    /// Takes fuel for one operation, if the process has any left.
    #[inline(always)]
    pub fn take_fuel(&mut self, pid: Pid) -> bool {
        let process = item_mut(&mut self.list, pid);
        let Some(fuel) = process.next_fuel(&self.fuel) else { return false };
        process.spend(fuel);
        true
    }

    /// Takes one of so many parts of an instant's fuel, or what is left.
    pub fn take_share_of_fuel(&mut self, pid: Pid, parts: u64) {
        let fuel = &mut item_mut(&mut self.list, pid).fuel;
        *fuel = ((*fuel).max(self.fuel.start) + self.fuel_per_instant.div_ceil(parts)).min(self.fuel.end);
    }

    /// Finds the fuel for an operation of a Rust actor. If there is none, or if it `must_pause`, the process
    /// is paused. Otherwise nothing is written, so the operation itself can share this look-up of the process.
    #[inline(always)]
    pub fn admit_operation(&mut self, pid: Pid, must_pause: bool) -> Result<Fuel, NotBegun> {
        let process = &self[pid];
        if process.is_unawaited {
            return Err(NotBegun::Unawaited);
        }
        match process.next_fuel(&self.fuel) {
            Some(fuel) if !must_pause => Ok(fuel),
            _ => {
                self.pause(pid);
                Err(NotBegun::OutOfFuel)
            }
        }
    }

    /// Pauses the running process: until the next round if it is out of fuel, and else until its next turn.
    #[cold]
    pub fn pause(&mut self, pid: Pid) {
        let process = item_mut(&mut self.list, pid);
        process.state = State::Paused;
        if process.fuel == self.fuel.end {
            self.out_of_fuel.push(pid);
        } else {
            self.ready.push(pid);
        }
    }

    #[inline(always)]
    pub fn is_any_out_of_fuel(&self) -> bool {
        !self.out_of_fuel.is_empty()
    }

    /// In a round: makes the processes ready that ran out of fuel.
    #[inline(always)]
    pub fn release_out_of_fuel(&mut self) {
        if self.is_any_out_of_fuel() {
            self.ready.append(&mut self.out_of_fuel);
        }
    }

    /// Pauses the running script between two of its instructions.
    pub fn set_aside(&mut self, pid: Pid) {
        let place = Some((pid, self[pid].fuel));
        let has_done_nothing = replace(&mut self.last_set_aside, place) == place;
        self.spinning = has_done_nothing.then_some(pid);
        self[pid].state = State::Paused;
        self.ready.push(pid);
    }

    /// The values that a process has gathered so far.
    pub fn gathered(&self, pid: Pid) -> &[(ChannelIndex, Value)] {
        self.gathered.get(pid).map_or(&[], Vec::as_slice)
    }

    pub fn save(&self, pid: Pid, writer: &mut Writer) -> Result<()> {
        writer.put(&(&self[pid], self.gathered.get(pid)))
    }

    pub fn restore(&mut self, pid: Pid, reader: &mut Reader) -> Result<()> {
        let (process, gathered): (Process, Option<_>) = reader.get()?;
        self.active += u64::from(process.state != State::Finished);
        self.active -= u64::from(self[pid].state != State::Finished);
        if process.state == State::Paused {
            self.out_of_fuel.push(pid);
        }
        self[pid] = process;
        if let Some(gathered) = gathered {
            self.gathered.insert(pid, gathered);
        }
        Ok(())
    }

    /// Every process has been restored, and none is ready.
    pub fn note_restored(&mut self) {
        self.are_restored = true;
        self.ready.clear();
    }

    /// The actor that spins by itself, or else the few that have run last and are not asleep.
    pub fn busy_actors(&self, is_asleep: impl Fn(Pid) -> bool) -> Vec<ActorId> {
        if let Some(pid) = self.spinning.filter(|pid| self.ready.last() == Some(pid)) {
            return vec![self[pid].actor];
        }
        let lately = self.fuel.start.saturating_sub(RECENT_INSTANTS * self.fuel_per_instant);
        let mut recent: Vec<_> = (0..)
            .zip(&self.list)
            .filter(|&(pid, process)| {
                process.fuel > lately && process.state != State::Finished && !is_asleep(pid)
            })
            .map(|(_, process)| (Reverse(process.fuel), process.actor))
            .collect();
        recent.sort_unstable();
        recent.into_iter().take(MOST_BUSY).map(|(_, actor)| actor).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Actors 5 and 9, with fuel for two operations an instant. Process 0 is running.
    fn started() -> Processes {
        let mut processes = Processes::new(2, 2);
        processes.add(5, 0);
        processes.add(9, 0);
        processes.refuel();
        assert!(processes.start_all(|actor| actor == 9));
        assert_eq!(processes.run_next(), Some((0, 5)));
        processes
    }

    #[test]
    fn only_its_own_actors_are_found() {
        let processes = started();
        assert_eq!(
            [0, 5, 9, ActorId::MAX].map(|actor| processes.find(actor)),
            [None, Some(0), Some(1), None]
        );
    }

    #[test]
    fn a_process_that_is_out_of_fuel_waits_for_the_round() {
        let mut processes = started();
        assert_eq!([(); 3].map(|()| processes.take_fuel(0)), [true, true, false]);
        processes.pause(0);
        assert!(!processes.has_ready());
        processes.refuel();
        processes.release_out_of_fuel();
        assert_eq!(processes.run_next(), Some((0, 5)));
        assert!(processes.admit_operation(0, false).is_ok());
        assert_eq!(processes.admit_operation(0, true), Err(NotBegun::OutOfFuel));
        assert!(processes.has_ready(), "it has fuel, and so waits only for its turn");
    }

    #[test]
    fn gathering_ends_with_the_last_value_and_after_the_latest_stamp() {
        let mut processes = started();
        processes[0].await_transfers(State::Gathering, 2);
        assert!(!processes.deliver(0, ChannelIndex(3), Value::Int(30).into(), 7, 0));
        assert!(processes.deliver(0, ChannelIndex(1), Value::Int(10).into(), 2, 0));
        assert_eq!((processes[0].state(), processes[0].stamp()), (State::Runnable, 8));
        assert_eq!(processes.take_gathered(0), [(ChannelIndex(3), 30.into()), (ChannelIndex(1), 10.into())]);
    }
}
