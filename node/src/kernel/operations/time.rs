//! Waiting for time: delays, timeouts, arrivals on links, and waiting for a deadlock.

use anyhow::Result;
use tryst_common::choice::Policy;
use tryst_common::habits::Habit;
use tryst_common::model::Side;
use tryst_common::rounding::{Carry, Exact};
use tryst_common::time::Ticks;

use super::Kernel;
use crate::kernel::ids::{ChannelIndex, Pid};
use crate::kernel::processes::{Operation, State};
use crate::kernel::tasks::Timer;
use crate::kernel::timers::{Due, EndsOn, Expiry};

impl Kernel {
    /// A duration that starts now, in ticks before rounding. It counts towards the warning about rounding.
    #[inline(always)]
    pub(crate) fn exact(&mut self, duration: f64) -> Result<Exact> {
        let exact = self.model.resolution.exact(duration, self.instant.time)?;
        self.tally.count_duration(exact);
        Ok(exact)
    }

    /// The ticks that a process takes for a duration, with what rounding has left over from its earlier ones.
    #[inline(always)]
    pub(super) fn ticks_for(&mut self, pid: Pid, duration: f64) -> Result<Ticks> {
        let exact = self.exact(duration)?;
        Ok(if exact.is_whole() { exact.ticks } else { self.processes[pid].carry.round(exact) })
    }

    /// For an actor that keeps its own exact time.
    pub(crate) fn set_carry(&mut self, pid: Pid, carry: Carry) {
        self.processes[pid].carry = carry;
    }

    /// When a timeout that starts now ends. Its rounding is carried over only if it does expire.
    #[inline]
    pub(super) fn expiry(&mut self, pid: Pid, timeout: Option<f64>) -> Result<Option<Expiry>> {
        let Some(duration) = timeout else { return Ok(None) };
        let mut carry = self.processes[pid].carry;
        let time = self.instant.time + carry.round(self.exact(duration)?);
        Ok(Some(Expiry { time, carry }))
    }

    /// Waits for so much model time.
    #[inline(always)]
    pub fn delay(&mut self, pid: Pid, duration: f64) -> Result<()> {
        let exact = self.exact(duration)?;
        self.tally.delays += 1;
        let process = &mut self.processes[pid];
        let ticks = if exact.is_whole() { exact.ticks } else { process.carry.round(exact) };
        if process.is_multiplexed {
            return self.delay_task(pid, ticks, Timer::Delay);
        }
        process.begin_wait(Operation::Delay, State::Delayed);
        if ticks == 0 {
            self.resume(pid, 0);
        } else {
            self.sleep(pid, self.instant.time + ticks, Due::Delay(pid));
        }
        Ok(())
    }

    /// Waits until nothing else can happen at the present time.
    pub fn wait_for_deadlock(&mut self, pid: Pid) -> Result<()> {
        let process = &mut self.processes[pid];
        if process.is_multiplexed {
            return self.delay_task(pid, 0, Timer::Deadlock);
        }
        process.begin_wait(Operation::WaitForDeadlock, State::Delayed);
        self.timers.await_deadlock(pid);
        self.count_timed_waits(pid, 1);
        Ok(())
    }

    #[inline(never)]
    fn delay_task(&mut self, pid: Pid, ticks: Ticks, timer: Timer) -> Result<()> {
        let expiry = Expiry { time: self.instant.time + ticks, carry: self.processes[pid].carry };
        self.wait_in_task(pid, [], Some((expiry, timer)), Policy::Fair)
    }

    /// Sets the alarm of a process that is delayed.
    #[inline(always)]
    pub(super) fn sleep(&mut self, pid: Pid, until: Ticks, due: Due) {
        self.timers.set_alarm(until, due);
        self.count_timed_waits(pid, 1);
    }

    /// Sets the alarm for a value's arrival on a link.
    #[inline]
    pub(super) fn expect_arrival(&mut self, time: Ticks, link: ChannelIndex) {
        self.timers.set_alarm(time, Due::Arrival(link));
        self.count_arrivals(link, 1);
    }

    /// An arrival counts as a timed wait of its receiver.
    #[inline(always)]
    pub(super) fn count_arrivals(&mut self, link: ChannelIndex, change: i64) {
        if self.has_csp_composites {
            self.count_timed_waits(self.channels[link].pid(Side::Recv), change);
        }
    }

    #[inline]
    pub(super) fn set_timeout(&mut self, pid: Pid, expiry: Expiry, ends_on: EndsOn) {
        self.timers.set_timeout(pid, expiry, ends_on);
        self.count_timed_waits(pid, 1);
    }

    #[inline(always)]
    pub(super) fn cancel_timeout(&mut self, pid: Pid) {
        if self.timers.cancel_timeout(pid, self.instant.time).is_some() {
            self.count_timed_waits(pid, -1);
        }
    }

    /// What was left of the process's last timeout when that wait ended.
    pub fn remaining(&self, pid: Pid) -> f64 {
        self.note_habit(Habit::ReadsRemaining);
        self.model.resolution.time(self.timers.remaining(pid))
    }

    /// Time has advanced: ends the waits that are due.
    #[inline(always)]
    pub(super) fn wake_due(&mut self) {
        let now = self.instant.time;
        while let Some(due) = self.timers.next_due(now, |pid| self.processes[pid].state() == State::Finished)
        {
            match due {
                Due::Delay(pid) => {
                    self.count_timed_waits(pid, -1);
                    self.resume(pid, 0);
                }
                Due::Cost(pid) => {
                    self.count_timed_waits(pid, -1);
                    self.end_span(pid);
                    self.follow_up(pid);
                    self.begin_span(pid, false);
                }
                Due::Arrival(link) => {
                    self.count_arrivals(link, -1);
                    self.offer_head(link);
                }
            }
        }
        if self.timers.has_any_timeout() {
            self.time_out(EndsOn::Advance);
        }
    }

    /// Nothing else can happen at this time: ends the waits for that, and the timeouts that are due.
    pub(super) fn settle(&mut self) {
        while let Some(pid) = self.timers.next_awaiting_deadlock() {
            self.count_timed_waits(pid, -1);
            self.resume(pid, 0);
        }
        self.time_out(EndsOn::Settle);
    }

    #[inline(never)]
    fn time_out(&mut self, rung: EndsOn) {
        while let Some((pid, carry)) = self.timers.next_expired(self.instant.time, rung) {
            self.count_timed_waits(pid, -1);
            self.processes[pid].carry = carry;
            if self.tells_steps()
                && self.is_varied(pid)
                && rung == EndsOn::Settle
                && !self.is_waiting_for_tasks(pid)
            {
                self.tell_timeout(pid, 0);
            }
            self.end_timed_wait(pid);
        }
    }

    /// Ends a choice or a proposal, none of whose branches is taken.
    #[inline(always)]
    pub(super) fn end_timed_wait(&mut self, pid: Pid) {
        if self.processes[pid].state() == State::Proposing {
            self.withdraw_proposal(pid);
        } else {
            self.end_choice(pid);
        }
        self.resume(pid, 0);
    }
}
