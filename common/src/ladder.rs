//! The ladder: what happens next when no process can run.

use serde::{Deserialize, Serialize};

use crate::time::{Instant, Ticks};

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
    Advance,
}

/// The work that waits for quiescence, on one node or on all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub round: bool,
    pub settle: bool,
    /// The earliest delay, timeout, timed event or link arrival.
    pub wake: Option<Ticks>,
}

impl Pending {
    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self {
            round: self.round || other.round,
            settle: self.settle || other.settle,
            wake: earliest(self.wake, other.wake),
        }
    }

    /// The first rung that has work, and the instant that it begins; `None` at a real deadlock.
    /// `directed` is a rung between the round and the settling, if the coordinator has work for one.
    #[inline]
    pub fn climb(self, now: Instant, directed: Option<Rung>) -> Option<(Rung, Instant)> {
        if self.round {
            Some((Rung::Round, now.next()))
        } else if let Some(rung) = directed {
            Some((rung, now.next()))
        } else if self.settle {
            Some((Rung::Settle, now.next()))
        } else {
            self.wake.map(|time| (Rung::Advance, Instant::at(time)))
        }
    }

    /// Whether a node with this work takes part in a rung. So does one that has a decision to apply.
    #[inline]
    pub fn takes_part(self, rung: Rung, instant: Instant) -> bool {
        match rung {
            Rung::Start | Rung::Change | Rung::Rejoin => true,
            Rung::Round => self.round,
            Rung::Iteration | Rung::Firing => false,
            Rung::Settle => self.settle,
            Rung::Advance => self.wake == Some(instant.time),
        }
    }
}

#[inline]
pub fn earliest(a: Option<Ticks>, b: Option<Ticks>) -> Option<Ticks> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
