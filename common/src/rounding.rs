//! Durations that are not whole ticks. What rounding takes from one is given to the next, so that a
//! sequence of them keeps its exact rate.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::time::{Resolution, Ticks};

/// The simple fractions of a tick. The number is divisible by 1 to 10, so thirds and sevenths are exact.
const FRACTIONS: i64 = 2520;
/// The parts of one simple fraction.
const FINE: i64 = 1 << 32;
/// A tick has this many parts.
const PARTS: i64 = FRACTIONS * FINE;
/// Adding this and taking it away rounds a small float to a whole number, faster than `round` does.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// The parts from which a time rounds up. They are just under half a tick, so that two clocks whose edges
/// meet halfway between ticks agree, whatever their last bits are.
const HALF: i64 = PARTS / 2 - (PARTS >> 20);
/// The share of a float that a few operations may have got wrong.
const FLOAT_NOISE: f64 = 4.0 * f64::EPSILON;

/// A duration before rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exact {
    /// The nearest number of ticks.
    pub ticks: Ticks,
    /// By how many parts of a tick the duration is longer than `ticks`; negative if it is shorter.
    excess: i64,
}

impl Exact {
    /// A duration that needs no rounding.
    pub fn whole(ticks: Ticks) -> Self {
        Self { ticks, excess: 0 }
    }

    /// Whether it is a whole number of ticks.
    #[inline]
    pub fn is_whole(self) -> bool {
        self.excess == 0
    }

    /// Whether rounding changes it by more than 1%.
    #[inline]
    pub fn is_distorted(self) -> bool {
        self.ticks <= 50 && 100 * self.excess.abs() > self.ticks as i64 * PARTS + self.excess
    }

    /// The duration of so many parts of a tick, or 0 if they are negative.
    #[inline]
    pub fn from_parts(parts: i128) -> Self {
        let ticks = nearest_tick(parts.max(0));
        Self {
            ticks: ticks.try_into().unwrap_or(Ticks::MAX),
            excess: (parts.max(0) - ticks * i128::from(PARTS)) as i64,
        }
    }

    /// Whether its excess is less than a tick. Only a faulty message has a duration with more.
    pub fn is_well_formed(self) -> bool {
        Carry(self.excess).is_well_formed() && self.parts() >= 0
    }

    /// The fewest ticks that it can take, whatever the carry.
    pub fn least_ticks(self) -> Ticks {
        self.ticks - u64::from(self.excess < 0)
    }

    /// The same duration, or one tick if it is shorter than that.
    #[must_use]
    pub fn at_least_a_tick(self) -> Self {
        if self.parts() < PARTS.into() { Self::whole(1) } else { self }
    }

    /// The duration in parts of a tick, in which sums and multiples are exact.
    pub fn parts(self) -> i128 {
        i128::from(self.ticks) * i128::from(PARTS) + i128::from(self.excess)
    }
}

/// A link's latency: an [`Exact`] in 12 bytes, since a model may have millions of channels. Simple fractions
/// of a tick stay exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(Rust, packed(4))]
pub struct Latency {
    ticks: Ticks,
    coarse_excess: i32,
}

impl Latency {
    const DROPPED_BITS: u32 = 12;

    /// The latency nearest to a duration, but at least one tick.
    pub fn new(duration: Exact) -> Self {
        let Exact { ticks, excess } = duration.at_least_a_tick();
        Self { ticks, coarse_excess: (excess >> Self::DROPPED_BITS) as i32 }
    }

    /// The latency as a duration.
    pub fn exact(self) -> Exact {
        Exact { ticks: self.ticks, excess: i64::from(self.coarse_excess) << Self::DROPPED_BITS }
    }
}

/// The tick nearest to a time that is given in parts.
#[inline]
pub fn nearest_tick(parts: i128) -> i128 {
    let fractions = (parts + i128::from(PARTS - HALF)) >> FINE.ilog2();
    // Nearly every time is small enough for a division in 64 bits, which is many times faster.
    match i64::try_from(fractions) {
        Ok(fractions) => fractions.div_euclid(FRACTIONS).into(),
        Err(_) => fractions.div_euclid(FRACTIONS.into()),
    }
}

/// The last time, in parts, that rounds to this tick.
pub fn end_of_tick(tick: i128) -> i128 {
    tick * i128::from(PARTS) + i128::from(HALF - 1)
}

/// What rounding has left over for a task or a core: how far its exact time is ahead of the present tick, in
/// parts of a tick.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Carry(pub i64);

impl Carry {
    /// Whether it is less than a tick. Only a faulty message has a carry that is more.
    pub fn is_well_formed(self) -> bool {
        (-PARTS..=PARTS).contains(&self.0)
    }

    /// The carry of a task or core whose exact time is so many parts.
    #[inline]
    pub fn at(parts: i128) -> Self {
        Self(Exact::from_parts(parts).excess)
    }

    /// The duration from this carry's exact time to that of `later`, which is `ticks` further on.
    pub fn until(self, ticks: Ticks, later: Self) -> Exact {
        Exact::from_parts(Exact { ticks, excess: later.0 - self.0 }.parts())
    }

    /// The ticks that a duration takes after this carry: its nearest number, or one more or fewer. The carry
    /// becomes what is then left over.
    #[inline]
    pub fn round(&mut self, duration: Exact) -> Ticks {
        let ahead = self.0 + duration.excess;
        let correction = i64::from(ahead >= HALF) - i64::from(ahead < HALF - PARTS);
        self.0 = ahead - correction * PARTS;
        duration.ticks.saturating_add_signed(correction)
    }
}

impl Resolution {
    /// A duration that starts at `now`, before rounding. An excess that is only the error of floats counts as
    /// none.
    #[inline(always)]
    pub fn exact(self, duration: f64, now: Ticks) -> Result<Exact> {
        let ticks = self.ticks(duration, now)?;
        let scaled = self.in_ticks(duration);
        let excess = scaled - ticks as i64 as f64;
        if excess == 0.0 || ticks >= 1 << f64::MANTISSA_DIGITS {
            return Ok(Exact { ticks, excess: 0 });
        }
        // A difference such as `noon - now()` has the error of its operands, which shows as zeros at its end.
        let lost_bits = (duration.to_bits() | 1 << f64::MANTISSA_DIGITS).trailing_zeros();
        let by_bits = scaled * (1i64 << lost_bits) as f64;
        let by_time = scaled + (now >> 1) as i64 as f64 * 2.0;
        let noise = FLOAT_NOISE * if by_bits < by_time { by_bits } else { by_time };
        let fractions = excess * FRACTIONS as f64;
        let simple = (fractions + ROUNDER) - ROUNDER;
        let fractions = match (fractions - simple).abs() <= noise * FRACTIONS as f64 {
            true if excess.abs() <= noise => 0.0,
            true => simple,
            false => fractions,
        };
        Ok(Exact { ticks, excess: (fractions * FINE as f64) as i64 })
    }
}

/// A time as people would write it. Where actors hand work to each other, their roundings can leave a
/// time a few ticks beside a round number: 2032.0050000002 stands for 2032.005.
pub fn tidy_text(time: f64) -> String {
    const LEAST_DIGITS: usize = 12;
    let text = time.to_string();
    let Some((_, fraction)) = text.split_once('.') else { return text };
    let before_last = &fraction[..fraction.len() - 1];
    let digits = || text.trim_start_matches(['0', '.']).bytes().filter(u8::is_ascii_digit).count();
    if !(before_last.ends_with("00000") || before_last.ends_with("99999")) || digits() < LEAST_DIGITS {
        return text;
    }
    format!("{time:.*}", before_last.len() - 1).trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The number that [`tidy_text`] shows.
pub fn tidy(time: f64) -> f64 {
    tidy_text(time).parse().unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exact(duration: f64, now: Ticks) -> Exact {
        Resolution::default().exact(duration, now).unwrap()
    }

    #[test]
    fn a_billion_steps_take_exactly_a_billion_times_one() {
        const STEPS: i128 = 1_000_000_000;
        for (duration, numerator, denominator) in [
            (0.07, 700_000_000, 1),
            (0.1 + 0.2, 3_000_000_000, 1),
            (1.0 / 3.0, 10_000_000_000, 3),
            (1.0 / 60.0, 500_000_000, 3),
            (1.0 / 44_100.0, 100_000_000, 441),
            (1.0 / 3e9, 10, 3),
        ] {
            let wanted = (2 * STEPS * numerator + denominator) / (2 * denominator);
            assert_eq!(nearest_tick(STEPS * exact(duration, 0).parts()), wanted, "{duration}");
        }
    }

    #[test]
    fn a_carry_keeps_each_step_at_its_nearest_tick() {
        for duration in [1.0 / 3.0, 1.25e-10, 3e-11, 1.0 / 5.12e9] {
            let (mut carry, mut now) = (Carry::default(), 0);
            for step in 1..10_000 {
                now += carry.round(exact(duration, now));
                assert_eq!(i128::from(now), nearest_tick(step * exact(duration, 0).parts()));
            }
        }
    }

    #[test]
    fn a_wait_until_a_whole_tick_has_no_excess() {
        for step in (1..10_000_000u64).step_by(997) {
            let now = step * 1_000_000_000;
            let left = (step + 1) as f64 * 0.1 - Resolution::default().time(now);
            assert!(step > 100_000 || exact(left, now).ticks == 1_000_000_000);
            assert!(exact(left, now).is_whole(), "{step}");
        }
    }

    #[test]
    fn only_a_stray_last_digit_is_tidied() {
        assert_eq!([2032.0050000002, 39.9999999998].map(tidy), [2032.005, 40.0]);
        for time in [196.4929634614, 1e-10, 1.0000001, 1_000_000_000_001.0, 2020.1666666667] {
            assert_eq!(tidy(time), time);
        }
    }
}
