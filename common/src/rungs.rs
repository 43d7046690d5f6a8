//! The rungs of the ladder, their order, and the instants that they begin.
//!
//! When no process can run, the run takes the first rung that has work. [`Pending::climb`] is the one place
//! that states this order.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::time::{END_OF_TIME, InstantKey, Ticks};

/// One step that a run takes when no process can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rung {
    /// Not a rung proper: every process runs for the first time.
    Start,
    /// Commit the possible choices, and release processes that ran out of fuel.
    Round,
    /// Notify proposed events.
    Iteration,
    /// Apply the queued topology changes. Waits that they touch are withdrawn, and no process runs.
    Change,
    /// Always follows a change: those waits begin again, and new actors start.
    Rejoin,
    /// Start the insides of composites, and end the firings of those that are in real deadlock.
    Firing,
    /// Wake those that wait for a deadlock, or whose timeout is now.
    Settle,
    /// Have the schedulers start jobs, now that they have seen all that arrive at this time.
    Dispatch,
    /// Move time on to the earliest wake-up.
    Advance,
}

/// A stretch of a run between two rungs of the ladder. Instants compare in the order of output.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Instant {
    /// The model time.
    pub time: Ticks,
    /// The dispatches, settlings, changes, iterations and rounds taken at this time. A rung resets the
    /// counts after its own, so an island comes to the same counts alone as among others.
    counts: [u64; 5],
    /// All the rungs that this ladder has taken at this time. Each island has its own count, so
    /// comparisons leave it out.
    step: u64,
}

impl Instant {
    /// Later than any instant that a run can reach.
    pub const NEVER: Self = Self::after_all_at(Ticks::MAX);

    /// The first instant at a time.
    #[inline]
    pub fn at(time: Ticks) -> Self {
        Self { time, counts: [0; 5], step: 0 }
    }

    /// Later than any instant at this time, and earlier than all at later times.
    pub const fn after_all_at(time: Ticks) -> Self {
        Self { time, counts: [u64::MAX; 5], step: 0 }
    }

    /// Whether a run could come to it. The coordinator and nodes ask this of the instants in messages.
    #[inline]
    pub fn is_reachable(&self) -> bool {
        let all_bits = self.counts.iter().fold(self.step, |bits, count| bits | count);
        self.time <= END_OF_TIME && all_bits < 1 << 63
    }

    /// The earliest instant that can follow.
    pub fn next(self) -> Self {
        self.after(Rung::Round)
    }

    /// A shorter form, which orders the instants of one ladder as they are ordered themselves.
    #[inline]
    pub fn key(&self) -> InstantKey {
        InstantKey { time: self.time, step: self.step }
    }

    /// The instant that a rung begins, if time stays.
    #[inline]
    pub fn after(mut self, rung: Rung) -> Self {
        let level = match rung {
            Rung::Start | Rung::Advance | Rung::Dispatch => 0,
            Rung::Settle => 1,
            Rung::Change | Rung::Rejoin | Rung::Firing => 2,
            Rung::Iteration => 3,
            Rung::Round => 4,
        };
        self.counts[level] += 1;
        self.counts[level + 1..].fill(0);
        Self { step: self.step + 1, ..self }
    }
}

impl Ord for Instant {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.time, &self.counts).cmp(&(other.time, &other.counts))
    }
}

impl PartialOrd for Instant {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Instant {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.time == other.time && self.counts == other.counts
    }
}

impl Eq for Instant {}

/// Lets the only node with work take further rungs by itself, until another must hear of something.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Delegation {
    /// The node may take rounds at any time, but may settle or advance only at times before this one.
    pub horizon: Ticks,
    /// The delegation also ends as soon as the node has output.
    pub until_output: bool,
}

/// The work that waits for quiescence, on one node or on all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    /// A choice is possible, or a process has run out of fuel.
    pub round: bool,
    /// A process waits for a deadlock, or its timeout is now.
    pub settle: bool,
    /// The earliest delay, timeout, timed event or link arrival.
    pub wake: Option<Ticks>,
}

impl Pending {
    /// The work of two nodes together.
    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self {
            round: self.round || other.round,
            settle: self.settle || other.settle,
            wake: earliest(self.wake, other.wake),
        }
    }

    /// The first rung that has work, and the instant that it begins; `None` at a real deadlock.
    ///
    /// `directed` is the iteration, change, firing or dispatch whose turn it is, if any has work. Nodes do
    /// not know of that work; only the ladder does.
    #[inline]
    pub fn climb(self, now: &Instant, directed: Option<Rung>) -> Option<(Rung, Instant)> {
        if self.round {
            Some((Rung::Round, now.after(Rung::Round)))
        } else if let Some(rung) = directed {
            Some((rung, now.after(rung)))
        } else if self.settle {
            Some((Rung::Settle, now.after(Rung::Settle)))
        } else {
            self.wake.map(|time| (Rung::Advance, Instant::at(time)))
        }
    }

    /// Whether a node with this work takes part in a rung at `time`. A node that has a decision to apply
    /// takes part in any case.
    #[inline]
    pub fn takes_part(self, rung: Rung, time: Ticks) -> bool {
        match rung {
            Rung::Start | Rung::Change | Rung::Rejoin => true,
            Rung::Round => self.round,
            Rung::Iteration | Rung::Firing | Rung::Dispatch => false,
            Rung::Settle => self.settle,
            Rung::Advance => self.wake == Some(time),
        }
    }
}

/// The earlier of two times, where `None` stands for never.
#[inline]
pub fn earliest(a: Option<Ticks>, b: Option<Ticks>) -> Option<Ticks> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
