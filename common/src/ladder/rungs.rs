//! The rungs, their order, and the moments that they begin.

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
    /// Have the schedulers start jobs, now that they have seen all that arrive at this time.
    Dispatch,
    Advance,
}

/// A place in output order: the time, and the counts of dispatches, settlings, changes, iterations and rounds. Taking a rung resets
/// the counts below it, so an island comes to the same stage alone as among others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stage {
    pub time: Ticks,
    counts: [u64; 5],
}

impl Stage {
    pub const NEVER: Self = Self::after_all_at(Ticks::MAX);

    pub const fn after_all_at(time: Ticks) -> Self {
        Self { time, counts: [u64::MAX; 5] }
    }

    /// The earliest that can follow.
    pub fn next(self) -> Self {
        Moment { stage: self, step: 0 }.after(Rung::Round).stage
    }
}

/// How far a climb has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment {
    pub stage: Stage,
    /// Rungs taken since time last advanced.
    step: u64,
}

impl Moment {
    #[inline]
    pub fn at(time: Ticks) -> Self {
        Self { stage: Stage { time, counts: [0; 5] }, step: 0 }
    }

    pub fn closing(time: Ticks) -> Self {
        Self { stage: Stage::after_all_at(time), step: 0 }
    }

    #[inline]
    pub fn time(&self) -> Ticks {
        self.stage.time
    }

    /// It orders the moments of one climb as their stages do, in fewer bytes.
    #[inline]
    pub fn instant(&self) -> Instant {
        Instant { time: self.stage.time, step: self.step }
    }

    /// The moment that a rung begins, if time stays.
    #[inline]
    pub fn after(mut self, rung: Rung) -> Self {
        let level = match rung {
            Rung::Start | Rung::Advance | Rung::Dispatch => 0,
            Rung::Settle => 1,
            Rung::Change | Rung::Rejoin | Rung::Firing => 2,
            Rung::Iteration => 3,
            Rung::Round => 4,
        };
        self.stage.counts[level] += 1;
        self.stage.counts[level + 1..].fill(0);
        Self { step: self.step + 1, ..self }
    }
}

/// Lets the only node with work take further rungs by itself, until another must hear of something.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Leave {
    /// It may take rounds at any time, but settle and advance only before this one.
    pub horizon: Ticks,
    /// Output too ends it.
    pub until_output: bool,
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

    /// The first rung that has work, and the moment that it begins; `None` at a real deadlock.
    /// `directed` is a rung whose work only the ladder knows of, if it is the turn of one.
    #[inline]
    pub fn climb(self, now: &Moment, directed: Option<Rung>) -> Option<(Rung, Moment)> {
        if self.round {
            Some((Rung::Round, now.after(Rung::Round)))
        } else if let Some(rung) = directed {
            Some((rung, now.after(rung)))
        } else if self.settle {
            Some((Rung::Settle, now.after(Rung::Settle)))
        } else {
            self.wake.map(|time| (Rung::Advance, Moment::at(time)))
        }
    }

    /// Whether a node with this work takes part in a rung. So does one that has a decision to apply.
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

#[inline]
pub fn earliest(a: Option<Ticks>, b: Option<Ticks>) -> Option<Ticks> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
