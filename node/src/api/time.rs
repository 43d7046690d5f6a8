//! Model time without floats, for actors whose own arithmetic must not drift.

use std::ops::{Add, AddAssign, Mul, Sub};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::habits::Habit;
use tryst_common::rounding::{Carry, end_of_tick, nearest_tick};

use super::actor::Actor;

/// A time or a duration before it is rounded to ticks. Sums and multiples of these are exact.
///
/// ```
/// # use tryst_node::api::*;
/// # use anyhow::Result;
/// /// Keeps to 60 frames in a unit of time, however long a send has waited.
/// async fn frames(mut actor: Actor) -> Result<()> {
///     let period = actor.to_exact(1.0 / 60.0)?;
///     for frame in 0..600 {
///         actor.delay_until(period * frame).await?;
///         actor.send("out", ()).await?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExactTime(i128);

impl ExactTime {
    /// Time 0, or no duration.
    pub const ZERO: Self = Self(0);
    /// The shortest duration above zero, which is a tiny part of a tick.
    pub const SHORTEST: Self = Self(1);

    /// The last time that rounds to this tick.
    pub fn end_of_tick(tick: i128) -> Self {
        Self(end_of_tick(tick))
    }

    /// The tick that this time rounds to.
    #[inline]
    pub fn nearest_tick(self) -> i128 {
        nearest_tick(self.0)
    }

    /// How many whole periods fit in this duration, rounded down.
    ///
    /// # Panics
    /// If the period is zero.
    pub fn whole_periods(self, period: Self) -> i128 {
        self.0.div_euclid(period.0)
    }
}

impl Add for ExactTime {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for ExactTime {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for ExactTime {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<i128> for ExactTime {
    type Output = Self;

    fn mul(self, factor: i128) -> Self {
        Self(self.0 * factor)
    }
}

impl Actor {
    /// The model time in ticks. The model's `resolution` is the length of a tick.
    #[inline]
    pub fn tick(&self) -> u64 {
        self.with_kernel(|kernel, _| {
            kernel.note_habit(Habit::ReadsClock);
            kernel.instant().time
        })
    }

    /// Rounds a duration to the nearest number of ticks. It is an error if it is negative or too long.
    pub fn to_ticks(&self, duration: f64) -> Result<u64> {
        self.with_kernel(|kernel, _| kernel.model().resolution.ticks(duration, 0))
    }

    /// Turns a number of ticks, which may be negative, into the model's unit of time.
    #[inline]
    pub fn to_duration(&self, ticks: impl Into<i128>) -> f64 {
        let ticks = ticks.into();
        let magnitude = ticks.unsigned_abs().try_into().unwrap_or(u64::MAX);
        let length = self.with_kernel(|kernel, _| kernel.model().resolution.time(magnitude));
        if ticks < 0 { -length } else { length }
    }

    /// How many seconds a model time of 1 stands for. That is 1 unless the model has a `time_unit`.
    pub fn seconds_per_unit(&self) -> f64 {
        self.with_kernel(|kernel, _| kernel.model().unit().to_seconds(1.0))
    }

    /// Takes a duration as it is, without rounding it to ticks. It is an error if it is negative or too long.
    ///
    /// The duration counts towards the run's warning about a `resolution` that is too coarse.
    pub fn to_exact(&self, duration: f64) -> Result<ExactTime> {
        let exact = self.with_kernel(|kernel, _| kernel.exact(duration))?;
        Ok(ExactTime(exact.parts()))
    }

    /// Waits until the tick nearest to a time, or not at all if that has passed.
    ///
    /// The actor's next durations count from the exact time, so the rounding does not add up.
    pub async fn delay_until(&mut self, time: ExactTime) -> Result<()> {
        let wait = time.nearest_tick() - i128::from(self.tick());
        self.delay(self.to_duration(wait.max(0))).await?;
        // An actor that is late goes on from its own exact time. None can be late at time 0.
        if wait > 0 || self.tick() == 0 {
            self.with_kernel(|kernel, pid| kernel.set_carry(pid, Carry::at(time.0)));
        }
        Ok(())
    }
}
