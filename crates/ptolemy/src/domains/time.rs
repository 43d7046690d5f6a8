//! Model time as Ptolemy II keeps it: a whole number of ticks, read from a clock that each director has for itself.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// A time or a duration in ticks. The greatest and the least value stand for the two infinities.
pub type Time = i64;
pub const NEVER: Time = Time::MAX;

/// The length of a tick in seconds.
#[derive(Clone, Copy)]
pub struct Resolution(pub f64);

impl Resolution {
    pub fn ticks(self, seconds: f64) -> Time {
        crate::expression::round(seconds / self.0)
    }

    pub fn seconds(self, time: Time) -> f64 {
        if time == NEVER { f64::INFINITY } else { time as f64 * self.0 }
    }

    /// The time that is so many seconds after `time`.
    pub fn after(self, time: Time, seconds: f64) -> Time {
        time.saturating_add(self.ticks(seconds))
    }
}

/// A director's clock. It may run at another rate than the clock around it, and it stands still while its refinement is
/// not active.
#[derive(Clone, Serialize, Deserialize)]
pub struct Clock {
    pub now: Time,
    pub rate: f64,
    /// The local and the outer time at which the two clocks were last compared.
    local_mark: Time,
    outer_mark: Time,
}

impl Default for Clock {
    fn default() -> Self {
        Self { now: 0, rate: 1.0, local_mark: 0, outer_mark: 0 }
    }
}

impl Clock {
    /// Has the clock run on from its present reading, at the time `outer`.
    pub fn mark(&mut self, outer: Time) {
        self.local_mark = self.now;
        self.outer_mark = outer;
    }

    pub fn to_local(&self, outer: Time, resolution: Resolution) -> Result<Time> {
        ensure!(outer >= self.outer_mark, "its clock cannot be read at a time before it was last set");
        Ok(convert(outer, self.outer_mark, self.local_mark, |passed| passed * self.rate, resolution))
    }

    pub fn to_outer(&self, local: Time, resolution: Resolution) -> Result<Time> {
        ensure!(local >= self.local_mark, "it asks to fire at a time before its clock was last set");
        Ok(convert(local, self.local_mark, self.outer_mark, |passed| passed / self.rate, resolution))
    }
}

fn convert(
    time: Time,
    mark: Time,
    other_mark: Time,
    scale: impl Fn(f64) -> f64,
    resolution: Resolution,
) -> Time {
    let passed = time.saturating_sub(mark);
    if time == NEVER {
        NEVER
    } else if scale(1.0) == 1.0 {
        other_mark.saturating_add(passed)
    } else {
        resolution.after(other_mark, scale(resolution.seconds(passed)))
    }
}
