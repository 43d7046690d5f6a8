//! Waiting for time: delays, timeouts, link arrivals, and waiting for a deadlock.

use std::collections::BTreeSet;
use std::mem::take;

use anyhow::Result;
use tryst_common::choice::Policy;
use tryst_common::model::Side;
use tryst_common::rounding::{Carry, Exact};
use tryst_common::rungs::{Pending, earliest};
use tryst_common::time::Ticks;

use super::process::{Operation, State};
use super::team::Timer;
use super::wheel::{Alarm, Wheel};
use super::{Kernel, Pid};

#[derive(Clone, Copy)]
enum Due {
    Delay(Pid),
    /// The time that a notified event costs.
    Cost(Pid),
    Arrival {
        channel: u32,
    },
}

/// When a wait ends by itself, and the carry that its process or task then has.
#[derive(Clone, Copy)]
pub(super) struct Expiry {
    pub time: Ticks,
    pub carry: Carry,
}

#[derive(Default)]
pub(super) struct Timers {
    alarms: Wheel<Due>,
    /// Time will advance to this one, if it has not yet.
    pub last_arrival: Ticks,
    sleepers: u64,
    /// Alarms of removed processes. Finding one would take long, so each stays until it would be the next.
    orphans: usize,
    /// Apart from the alarms, because most are cancelled. Those that do not settle stand for a task's
    /// delay, and so end as soon as time comes to them.
    timeouts: BTreeSet<(Ticks, bool, Pid)>,
    pub awaiting_deadlock: Vec<Pid>,
}

impl Timers {
    #[inline]
    pub fn delayed(&self) -> u64 {
        self.sleepers + (self.timeouts.len() + self.awaiting_deadlock.len()) as u64
    }

    #[inline(always)]
    pub fn pending(&self, now: Ticks) -> Pending {
        let timeout = self.timeouts.first().map(|&(time, ..)| time);
        Pending {
            round: false,
            settle: timeout == Some(now) || !self.awaiting_deadlock.is_empty(),
            wake: earliest(self.alarms.first().map(|alarm| alarm.time), timeout),
        }
    }
}

impl Kernel {
    #[inline(always)]
    pub fn exact(&mut self, duration: f64) -> Result<Exact> {
        let exact = self.model.resolution.exact(duration, self.instant.time)?;
        self.tally.count_duration(exact);
        Ok(exact)
    }

    /// The ticks that a process takes for a duration, with what its earlier ones have left over.
    #[inline(always)]
    pub(super) fn ticks_for(&mut self, pid: Pid, duration: f64) -> Result<Ticks> {
        let exact = self.exact(duration)?;
        Ok(if exact.is_whole() { exact.ticks } else { self.process_mut(pid).carry.round(exact) })
    }

    pub fn set_carry(&mut self, pid: Pid, carry: Carry) {
        self.process_mut(pid).carry = carry;
    }

    /// When a timeout that starts now ends. Its rounding is carried over only if it does expire.
    #[inline]
    pub(super) fn expiry(&mut self, pid: Pid, timeout: Option<f64>) -> Result<Option<Expiry>> {
        let Some(duration) = timeout else { return Ok(None) };
        let (exact, mut carry) = (self.exact(duration)?, self.process(pid).carry);
        let time = self.instant.time + carry.round(exact);
        Ok(Some(Expiry { time, carry }))
    }

    #[inline(always)]
    pub fn delay(&mut self, pid: Pid, duration: f64) -> Result<()> {
        let ticks = self.ticks_for(pid, duration)?;
        self.tally.delays += 1;
        let process = self.process_mut(pid);
        if process.is_multiplexed {
            return self.delay_task(pid, ticks, Timer::Delay);
        }
        process.note(Operation::Delay as u64);
        process.state = State::Delayed;
        if ticks == 0 {
            self.resume(pid, 0);
        } else {
            self.sleep(pid, ticks, Due::Delay(pid));
        }
        Ok(())
    }

    #[inline(never)]
    fn delay_task(&mut self, pid: Pid, ticks: Ticks, timer: Timer) -> Result<()> {
        let expiry = Expiry { time: self.instant.time + ticks, carry: self.process(pid).carry };
        self.wait_in_team(pid, [], Some((expiry, timer)), Policy::Fair)
    }

    /// For an actor whose tasks wait for nothing sooner.
    pub(super) fn sleep_until(&mut self, pid: Pid, time: Ticks) {
        let process = self.process_mut(pid);
        process.note(Operation::Delay as u64);
        process.state = State::Delayed;
        self.sleep(pid, time - self.instant.time, Due::Delay(pid));
    }

    #[inline(always)]
    fn sleep(&mut self, pid: Pid, ticks: Ticks, due: Due) {
        self.timers.sleepers += 1;
        self.timers.alarms.push(Alarm { time: self.instant.time + ticks, due });
        self.hold_open(pid, 1);
    }

    pub(super) fn spend_time(&mut self, pid: Pid, ticks: Ticks) {
        self.process_mut(pid).state = State::Delayed;
        self.sleep(pid, ticks, Due::Cost(pid));
    }

    /// A link's receiver begins to choose.
    pub(super) fn expect_every_arrival(&mut self, channel: u32, queue: usize) {
        let (queue, now) = (&mut self.queues[queue], self.instant.time);
        if take(&mut queue.is_quiet) {
            let times: Vec<_> = queue.values.iter().map(|held| held.ready_since.time).collect();
            times.into_iter().filter(|&time| time > now).for_each(|time| self.expect_arrival(time, channel));
        }
    }

    #[inline]
    pub(super) fn expect_arrival(&mut self, time: Ticks, channel: u32) {
        self.timers.last_arrival = time;
        self.timers.alarms.push(Alarm { time, due: Due::Arrival { channel } });
        self.hold_open(self.channels[channel as usize].pids[Side::Recv], 1);
    }

    /// An alarm has rung, or never will.
    #[inline]
    fn retire(&mut self, due: Due) {
        let pid = match due {
            Due::Delay(pid) | Due::Cost(pid) => {
                self.timers.sleepers -= 1;
                pid
            }
            Due::Arrival { channel } => self.channels[channel as usize].pids[Side::Recv],
        };
        self.hold_open(pid, -1);
    }

    /// Drops the arrivals on removed links.
    pub(super) fn cancel_lost_arrivals(&mut self) {
        for alarm in take(&mut self.timers.alarms).into_items() {
            match alarm.due {
                Due::Arrival { channel } if self.channels[channel as usize].is_removed => {
                    self.retire(alarm.due)
                }
                _ => self.timers.alarms.push(alarm),
            }
        }
    }

    /// Ends the waits of removed processes, each of which waited for an alarm or for a deadlock.
    pub(super) fn cancel_sleep(&mut self, removed: &[Pid]) {
        for &pid in removed {
            self.hold_open(pid, -1);
        }
        let awaiting = self.timers.awaiting_deadlock.len();
        self.timers.awaiting_deadlock.retain(|&pid| self.processes[pid as usize].state != State::Finished);
        let orphans = removed.len() - (awaiting - self.timers.awaiting_deadlock.len());
        self.timers.sleepers -= orphans as u64;
        self.timers.orphans += orphans;
    }

    /// Makes sure that the next alarm is no orphan, so that time does not advance to one.
    #[inline(always)]
    pub(super) fn drop_orphaned_alarms(&mut self) {
        while self.timers.orphans > 0
            && let Some(Due::Delay(pid) | Due::Cost(pid)) = self.timers.alarms.first().map(|alarm| alarm.due)
            && self.process(pid).state == State::Finished
        {
            self.timers.alarms.pop();
            self.timers.orphans -= 1;
        }
    }

    pub fn wait_for_deadlock(&mut self, pid: Pid) -> Result<()> {
        let process = self.process_mut(pid);
        if process.is_multiplexed {
            return self.delay_task(pid, 0, Timer::Deadlock);
        }
        process.note(Operation::WaitForDeadlock as u64);
        process.state = State::Delayed;
        self.timers.awaiting_deadlock.push(pid);
        self.hold_open(pid, 1);
        Ok(())
    }

    /// What was left of the process's last timeout when that wait ended.
    pub fn remaining(&self, pid: Pid) -> f64 {
        self.model.resolution.time(self.process(pid).extra.as_ref().map_or(0, |extra| extra.remaining))
    }

    pub(super) fn set_deadline(&mut self, pid: Pid, expiry: Expiry, settles: bool) {
        self.process_mut(pid).extra().deadline = Some((expiry, settles));
        self.timers.timeouts.insert((expiry.time, settles, pid));
        self.hold_open(pid, 1);
    }

    #[inline]
    pub(super) fn clear_timeout(&mut self, pid: Pid) {
        let extra = self.processes[pid as usize].extra();
        if let Some((Expiry { time: deadline, .. }, settles)) = extra.deadline.take() {
            extra.remaining = deadline - self.instant.time;
            self.timers.timeouts.remove(&(deadline, settles, pid));
            self.hold_open(pid, -1);
        }
    }

    pub(super) fn settle(&mut self) {
        while let Some(pid) = self.timers.awaiting_deadlock.pop() {
            self.hold_open(pid, -1);
            self.resume(pid, 0);
        }
        self.time_out(true);
    }

    #[inline(never)]
    fn time_out(&mut self, has_settled: bool) {
        while let Some(&(deadline, settles, pid)) = self.timers.timeouts.first()
            && (deadline, settles) == (self.instant.time, has_settled)
        {
            let process = self.process_mut(pid);
            if let Some((expiry, _)) = process.extra().deadline {
                process.carry = expiry.carry;
            }
            self.clear_timeout(pid);
            match self.process(pid).state {
                State::Proposing => self.withdraw_proposal(pid),
                _ => {
                    self.tally.choices += 1;
                    self.withdraw_branches(pid);
                    self.withdraw_events(pid);
                }
            }
            self.resume(pid, 0);
        }
    }

    #[inline(always)]
    pub(super) fn wake_due(&mut self) {
        while self.timers.alarms.first().is_some_and(|alarm| alarm.time == self.instant.time)
            && let Some(alarm) = self.timers.alarms.pop()
        {
            self.retire(alarm.due);
            self.drop_orphaned_alarms();
            match alarm.due {
                Due::Delay(pid) => self.resume(pid, 0),
                Due::Cost(pid) => {
                    self.end_span(pid);
                    self.follow_up(pid);
                    self.begin_span(pid, false);
                }
                Due::Arrival { channel } => self.offer_head(channel),
            }
        }
        if !self.timers.timeouts.is_empty() {
            self.time_out(false);
        }
    }
}
