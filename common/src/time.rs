//! Model time, counted in whole ticks so that it adds up exactly.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

/// A model time or a duration, in the ticks that a model's [`Resolution`] defines.
pub type Ticks = u64;

/// The last tick that a run can reach.
pub const END_OF_TIME: Ticks = u64::MAX - 1;

/// An instant in 16 bytes, for sorting waits by their age. Only keys from one ladder can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InstantKey {
    /// The model time.
    pub time: Ticks,
    /// How many rungs the ladder has taken since time last advanced.
    pub step: u64,
}

impl InstantKey {
    /// The first instant at a time.
    pub fn at(time: Ticks) -> Self {
        Self { time, step: 0 }
    }
}

/// The length of a tick, kept as a fraction because 1e-10 has no exact binary form and 1e10 has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    numerator: f64,
    denominator: f64,
}

impl Default for Resolution {
    fn default() -> Self {
        Self { numerator: 1.0, denominator: 1e10 }
    }
}

impl Resolution {
    /// The resolution whose tick is this long, in the model's unit of time.
    pub fn new(tick: f64) -> Result<Self> {
        if !(1e-18..=1e18).contains(&tick) {
            bail!("`resolution` must be between 1e-18 and 1e18, not {tick:?}");
        }
        let decimals = tick.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let denominator: f64 = format!("1e{decimals}").parse()?;
        Ok(Self { numerator: (tick * denominator).round(), denominator })
    }

    /// The length of a tick, in the model's unit of time.
    pub fn tick(self) -> f64 {
        self.numerator / self.denominator
    }

    /// Turns a figure in ticks into one in the model's unit of time.
    #[inline]
    pub fn scale(self, in_ticks: f64) -> f64 {
        in_ticks * self.numerator / self.denominator
    }

    #[inline]
    pub(crate) fn in_ticks(self, duration: f64) -> f64 {
        let scaled = duration * self.denominator;
        if self.numerator == 1.0 { scaled } else { scaled / self.numerator }
    }

    /// Rounds a duration that starts at `now` to the nearest tick; half a tick rounds up. It fails if the
    /// duration is negative or NaN, or ends after [`END_OF_TIME`].
    #[inline]
    pub fn ticks(self, duration: f64, now: Ticks) -> Result<Ticks> {
        /// From this float to twice it, consecutive floats are consecutive whole numbers.
        const WHOLE: f64 = (1u64 << 52) as f64;
        let scaled = duration * self.denominator;
        // Negative floats and NaN have greater bits than `WHOLE`, so one comparison checks the range.
        let is_small = scaled.to_bits() < WHOLE.to_bits();
        // The usual resolutions are powers of ten, which can do without the slow division.
        if self.numerator == 1.0 && is_small && now < 1 << 63 {
            // The addition rounds to a whole number, which is cheaper than a cast. It rounds a half to
            // the even side, so one that went down is put right.
            let shifted = scaled + WHOLE;
            let is_half_down = scaled - (shifted - WHOLE) >= 0.5;
            return Ok(shifted.to_bits() - WHOLE.to_bits() + Ticks::from(is_half_down));
        }
        self.unusual_ticks(duration, now)
    }

    #[inline(never)]
    fn unusual_ticks(self, duration: f64, now: Ticks) -> Result<Ticks> {
        let exact = self.in_ticks(duration);
        // The cast saturates, so an overflow lands past the end of time.
        let whole = exact as Ticks;
        let ticks = whole.saturating_add(Ticks::from(exact - whole as f64 >= 0.5));
        if duration >= 0.0 && ticks <= END_OF_TIME - now { Ok(ticks) } else { Err(self.refuse(duration)) }
    }

    #[cold]
    fn refuse(self, duration: f64) -> anyhow::Error {
        anyhow::Error::msg(if duration.is_nan() {
            "a duration is NaN; look for 0/0 in what computes it".to_owned()
        } else if duration < 0.0 {
            format!("a duration is negative ({duration:?}); time cannot go back, so clamp it at 0")
        } else {
            format!(
                "a duration of {duration:?} goes past the last model time, {:.3e}; \
                 shorten it, or set a coarser `resolution` than {:?} in [model]",
                self.time(END_OF_TIME),
                self.tick()
            )
        })
    }

    /// A count of ticks in the model's own unit of time.
    #[inline]
    pub fn time(self, ticks: Ticks) -> f64 {
        if ticks < 1 << f64::MANTISSA_DIGITS || self.denominator > 1e18 {
            return self.scale(ticks as i64 as f64);
        }
        // A float cannot hold this many ticks, so the whole units are taken out first.
        if self.numerator == 1.0 {
            let unit = self.denominator as i64 as u64;
            return (ticks / unit) as f64 + (ticks % unit) as i64 as f64 / self.denominator;
        }
        let (scaled, unit) = (u128::from(ticks) * self.numerator as u128, self.denominator as u128);
        (scaled / unit) as f64 + (scaled % unit) as f64 / self.denominator
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_durations_add_up_exactly() {
        for (tick, a, b, sum) in
            [(1e-10, 0.1, 0.2, 0.3), (0.3, 0.3, 0.6, 0.9), (1e-10, 1e8, 0.1, 100_000_000.1)]
        {
            let resolution = Resolution::new(tick).unwrap();
            let ticks = resolution.ticks(a, 0).unwrap() + resolution.ticks(b, 0).unwrap();
            assert_eq!(resolution.time(ticks), sum);
        }
    }

    #[test]
    fn durations_round_to_the_nearest_tick() {
        let resolution = Resolution::new(10.0).unwrap();
        assert_eq!([4.9, 5.0, 14.9, 26.0].map(|d| resolution.ticks(d, 0).unwrap()), [0, 1, 1, 3]);
    }

    #[test]
    fn the_fast_rounding_agrees_with_the_general_one() {
        let resolution = Resolution::new(1.0).unwrap();
        let wholes = (0..62).flat_map(|power| [(1u64 << power) - 1, 1 << power, (1 << power) + 1]);
        for near in wholes.flat_map(|whole| [whole as f64, whole as f64 + 0.5]) {
            for duration in [near.next_down(), near, near.next_up(), -near] {
                let general = resolution.unusual_ticks(duration, 0).ok();
                assert_eq!(resolution.ticks(duration, 0).ok(), general, "{duration}");
            }
        }
    }

    #[test]
    fn impossible_durations_say_why() {
        let refusal = |duration, now| Resolution::default().ticks(duration, now).unwrap_err().to_string();
        assert!(refusal(-1e-30, 0).contains("negative"));
        assert!(refusal(f64::NAN, 0).contains("NaN"));
        assert!(refusal(f64::INFINITY, 0).contains("resolution"));
        assert!(refusal(1.0, END_OF_TIME - 5).contains("resolution"));
    }
}
