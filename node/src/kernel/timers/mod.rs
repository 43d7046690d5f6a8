//! Who waits for which time: delays, the costs of events, arrivals on links, timeouts, and waits for a deadlock.

mod wheel;

use std::collections::BTreeSet;
use std::mem::take;

use serde::{Deserialize, Serialize};
use tryst_common::rounding::Carry;
use tryst_common::rungs::{Pending, earliest};
use tryst_common::time::Ticks;

use self::wheel::{Alarm, Wheel};
use super::ids::{ChannelIndex, Pid};
use super::support::SparseTable;

/// What an alarm is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// The end of a process's delay.
    Delay(Pid),
    /// The end of the time that a notified event costs.
    Cost(Pid),
    /// A value's arrival on a link.
    Arrival(ChannelIndex),
}

/// When a wait ends by itself, and the carry that its process or task then has.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Expiry {
    pub time: Ticks,
    pub carry: Carry,
}

/// The rung in which a timeout ends a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EndsOn {
    /// As soon as time comes to it. Such a timeout stands for a delay: of one task among several, or beside a choice.
    Advance,
    /// Once nothing else can happen at its time.
    Settle,
}

#[derive(Default)]
struct Timeout {
    running: Option<(Expiry, EndsOn)>,
    /// What was left of the last one when its wait ended.
    remaining: Ticks,
}

/// The timers of one node.
#[derive(Default)]
pub struct Timers {
    alarms: Wheel<Due>,
    /// The time of the arrival alarm that was set last. Time will advance to it, if it has not yet.
    last_arrival: Ticks,
    /// How many processes wait for an alarm.
    sleepers: u64,
    /// How many alarms are those of removed processes. Finding one would take long, so each stays until
    /// it would be the next.
    orphans: usize,
    /// Timeouts are kept apart from the alarms because most are cancelled.
    timeouts: BTreeSet<(Ticks, EndsOn, Pid)>,
    timeout_of: SparseTable<Pid, Timeout>,
    awaiting_deadlock: Vec<Pid>,
}

impl Timers {
    /// How many processes will go on by themselves.
    #[inline]
    pub fn delayed(&self) -> u64 {
        self.sleepers + (self.timeouts.len() + self.awaiting_deadlock.len()) as u64
    }

    /// The rungs for which the timers have work.
    #[inline(always)]
    pub fn pending(&self, now: Ticks) -> Pending {
        let timeout = self.timeouts.first().map(|&(time, ..)| time);
        Pending {
            round: false,
            settle: timeout == Some(now) || !self.awaiting_deadlock.is_empty(),
            wake: earliest(self.alarms.first().map(|alarm| alarm.time), timeout),
        }
    }

    #[inline(always)]
    pub fn set_alarm(&mut self, time: Ticks, due: Due) {
        match due {
            Due::Delay(_) | Due::Cost(_) => self.sleepers += 1,
            Due::Arrival(_) => self.last_arrival = time,
        }
        self.alarms.push(Alarm { time, due });
    }

    /// Whether the arrival alarm that was set last is for this time.
    #[inline(always)]
    pub fn is_last_arrival(&self, time: Ticks) -> bool {
        self.last_arrival == time
    }

    /// Takes an alarm that is due now. `is_removed` tells the processes whose alarms no longer count.
    #[inline(always)]
    pub fn next_due(&mut self, now: Ticks, is_removed: impl Fn(Pid) -> bool) -> Option<Due> {
        if self.alarms.first()?.time != now {
            return None;
        }
        let due = self.alarms.pop()?.due;
        if let Due::Delay(_) | Due::Cost(_) = due {
            self.sleepers -= 1;
        }
        self.drop_leading_orphans(is_removed);
        Some(due)
    }

    /// Makes sure that the next alarm is no orphan, so that time does not advance to one.
    #[inline(always)]
    pub fn drop_leading_orphans(&mut self, is_removed: impl Fn(Pid) -> bool) {
        while self.orphans > 0
            && let Some(Due::Delay(pid) | Due::Cost(pid)) = self.alarms.first().map(|alarm| alarm.due)
            && is_removed(pid)
        {
            self.alarms.pop();
            self.orphans -= 1;
        }
    }

    /// Ends the waits of so many removed processes, each of which waited for an alarm or for a deadlock.
    pub fn cancel_sleepers(&mut self, count: usize, is_removed: impl Fn(Pid) -> bool) {
        let awaiting = self.awaiting_deadlock.len();
        self.awaiting_deadlock.retain(|&pid| !is_removed(pid));
        let orphans = count - (awaiting - self.awaiting_deadlock.len());
        self.sleepers -= orphans as u64;
        self.orphans += orphans;
    }

    /// Drops the alarms for arrivals on removed links, and gives the link of each.
    pub fn cancel_arrivals(&mut self, is_removed: impl Fn(ChannelIndex) -> bool) -> Vec<ChannelIndex> {
        let mut cancelled = Vec::new();
        for alarm in take(&mut self.alarms).into_items() {
            match alarm.due {
                Due::Arrival(link) if is_removed(link) => cancelled.push(link),
                _ => self.alarms.push(alarm),
            }
        }
        cancelled
    }

    pub fn await_deadlock(&mut self, pid: Pid) {
        self.awaiting_deadlock.push(pid);
    }

    pub fn awaiting_deadlock(&self) -> &[Pid] {
        &self.awaiting_deadlock
    }

    /// The processes that a settle at this time would wake.
    pub fn settling(&self, now: Ticks) -> impl Iterator<Item = Pid> {
        let due = self.timeouts.iter().take_while(move |&&(time, ..)| time <= now);
        due.map(|&(.., pid)| pid).chain(self.awaiting_deadlock.iter().copied())
    }

    /// Takes one of the processes that wait for a deadlock.
    #[inline]
    pub fn next_awaiting_deadlock(&mut self) -> Option<Pid> {
        self.awaiting_deadlock.pop()
    }

    /// Every alarm, in no particular order.
    pub fn alarms(&self) -> impl Iterator<Item = (Ticks, Due)> {
        self.alarms.iter().map(|alarm| (alarm.time, alarm.due))
    }

    /// The timeout that a process has running.
    pub fn timeout(&self, pid: Pid) -> Option<(Expiry, EndsOn)> {
        self.timeout_of.get(pid)?.running
    }

    /// The process must have no timeout running.
    #[inline]
    pub fn set_timeout(&mut self, pid: Pid, expiry: Expiry, ends_on: EndsOn) {
        self.timeout_of.entry(pid).running = Some((expiry, ends_on));
        self.timeouts.insert((expiry.time, ends_on, pid));
    }

    pub fn has_timeout(&self, pid: Pid) -> bool {
        self.timeout_of.get(pid).is_some_and(|timeout| timeout.running.is_some())
    }

    #[inline(always)]
    pub fn has_any_timeout(&self) -> bool {
        !self.timeouts.is_empty()
    }

    /// Stops a process's timeout, if one is running, and gives it.
    #[inline(always)]
    pub fn cancel_timeout(&mut self, pid: Pid, now: Ticks) -> Option<Expiry> {
        let timeout = self.timeout_of.get_mut(pid)?;
        let (expiry, ends_on) = timeout.running.take()?;
        timeout.remaining = expiry.time.saturating_sub(now);
        self.timeouts.remove(&(expiry.time, ends_on, pid));
        Some(expiry)
    }

    /// Takes a timeout that ends now, in this rung. Gives its process, and the carry with which that goes on.
    #[inline]
    pub fn next_expired(&mut self, now: Ticks, rung: EndsOn) -> Option<(Pid, Carry)> {
        let &(time, ends_on, pid) = self.timeouts.first()?;
        if time != now || ends_on != rung {
            return None;
        }
        Some((pid, self.cancel_timeout(pid, now)?.carry))
    }

    /// What was left of a process's last timeout when that wait ended.
    #[inline]
    pub fn remaining(&self, pid: Pid) -> Ticks {
        self.timeout_of.get(pid).map_or(0, |timeout| timeout.remaining)
    }

    /// For a switch between tasks, each of which has its own last timeout.
    #[inline]
    pub fn set_remaining(&mut self, pid: Pid, remaining: Ticks) {
        self.timeout_of.entry(pid).remaining = remaining;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: Ticks) -> Expiry {
        Expiry { time, carry: Carry::default() }
    }

    #[test]
    fn time_never_advances_to_the_alarm_of_a_removed_process() {
        let (mut timers, is_removed) = (Timers::default(), |pid| pid == 1);
        for pid in 0..3 {
            timers.set_alarm(10 + Ticks::from(pid), Due::Delay(pid));
        }
        timers.cancel_sleepers(1, is_removed);
        assert_eq!(timers.next_due(9, is_removed), None);
        assert_eq!(timers.next_due(10, is_removed), Some(Due::Delay(0)));
        assert_eq!((timers.pending(10).wake, timers.delayed()), (Some(12), 1));
    }

    #[test]
    fn a_timeout_ends_only_in_its_own_rung() {
        let mut timers = Timers::default();
        timers.set_timeout(0, at(5), EndsOn::Settle);
        timers.set_timeout(1, at(5), EndsOn::Advance);
        let mut next = |rung| timers.next_expired(5, rung).map(|(pid, _)| pid);
        assert_eq!(
            [EndsOn::Advance, EndsOn::Advance, EndsOn::Settle].map(&mut next),
            [Some(1), None, Some(0)]
        );
    }

    #[test]
    fn a_cancelled_timeout_leaves_only_what_remained() {
        let mut timers = Timers::default();
        timers.set_timeout(0, at(5), EndsOn::Settle);
        assert!(timers.cancel_timeout(0, 2).is_some() && timers.cancel_timeout(0, 3).is_none());
        assert_eq!((timers.remaining(0), timers.pending(5)), (3, Pending::default()));
    }
}
