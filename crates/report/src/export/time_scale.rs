//! Chooses how to convert model time for another tool, which counts time in whole ticks of 64 bits.
//!
//! A tick must be long enough for the count to reach the run's end, and short enough to keep its instants
//! apart.

use anyhow::{Result, bail};
use tryst_common::time_unit::TimeUnit;

use crate::folder::{Activity, Folder};

/// What the choice of a tick needs to know about the times in a run.
pub struct RunTimes {
    /// The model's unit, if it names one. The times here are then in seconds.
    unit: Option<TimeUnit>,
    /// The latest time.
    last: f64,
    /// The most decimal places that any time has. It is negative if all are multiples of ten.
    places: i32,
    shortest_span: f64,
    /// The smallest gap between two different times, and the earlier of those two.
    closest: (f64, f64),
}

impl RunTimes {
    /// Reads through the run's timeline and records.
    pub fn of(folder: &Folder) -> Result<Self> {
        let mut times = Self {
            unit: TimeUnit::named(folder.unit()),
            last: 0.0,
            places: i32::MIN,
            shortest_span: f64::INFINITY,
            closest: (f64::INFINITY, 0.0),
        };
        let mut previous = 0.0;
        folder.each_activity(|Activity { time, name, value, .. }| {
            times.add(previous, time);
            previous = time;
            if name == "span" && value.from < value.to {
                times.add(value.from, value.to);
                times.shortest_span =
                    times.shortest_span.min(times.unit.unwrap_or_default().to_seconds(value.to - value.from));
            } else if name == "transfer" {
                times.add(value.sent, time);
            }
            Ok(())
        })?;
        previous = 0.0;
        folder.each_record(|record| {
            times.add(previous, record.time);
            previous = record.time;
            Ok(())
        })?;
        Ok(times)
    }

    /// Takes note of two times that must stay apart, if they differ.
    fn add(&mut self, one: f64, other: f64) {
        if one == other {
            return;
        }
        let [one, other] = [one, other].map(|time| self.unit.unwrap_or_default().to_seconds(time));
        for time in [one, other].into_iter().filter(|&time| time > 0.0) {
            self.last = self.last.max(time);
            self.places = self.places.max(-decimal(time).1);
        }
        let gap = (other - one).abs();
        if gap > 0.0 && gap < self.closest.0 {
            self.closest = (gap, one.min(other));
        }
    }

    /// Whether every time is a whole number of ticks.
    pub fn is_exact_in(&self, scale: TimeScale) -> bool {
        self.places <= scale.tick_places
    }

    /// Whether rounding keeps instants apart, and changes no span by more than a thousandth.
    pub fn is_nearly_exact_in(&self, scale: TimeScale) -> bool {
        self.is_exact_in(scale) || self.is_distinct_in(scale) && scale.ticks(self.shortest_span) >= 1000
    }

    /// Whether rounding to ticks keeps different times apart.
    fn is_distinct_in(&self, scale: TimeScale) -> bool {
        self.is_exact_in(scale) || self.closest.0 >= scale.tick()
    }

    /// The first of `scales` that reaches the run's end and `is_good`. Failing that, the finest that reaches
    /// the end, provided that it keeps instants apart.
    pub fn choose(&self, scales: &[TimeScale], is_good: fn(&Self, TimeScale) -> bool) -> Result<TimeScale> {
        let long_enough =
            || scales.iter().copied().filter(|scale| scale.ticks(self.last) <= scale.most_ticks);
        let finest = long_enough().min_by_key(|scale| -scale.tick_places);
        let good = long_enough().find(|&scale| is_good(self, scale));
        match good.or(finest.filter(|&scale| self.is_distinct_in(scale))) {
            Some(scale) => Ok(TimeScale { unit: self.unit, ..scale }),
            None => bail!(
                "no time unit of this format holds the run: it lasts until time {:e}, yet has two instants only {:e} apart, \
                 at time {:e}; set a coarser `resolution` in [model], or export a shorter run",
                self.last,
                self.closest.0,
                self.closest.1
            ),
        }
    }

    /// Notes for the user on how times are scaled and rounded, if they are.
    pub fn remarks(&self, scale: TimeScale) -> Vec<String> {
        let rounding = (!self.is_exact_in(scale))
            .then(|| format!("times are rounded to {:e} {}", scale.tick(), scale.counted()));
        scale.scaling_remark().into_iter().chain(rounding).collect()
    }
}

/// One way to count model time in another tool.
#[derive(Clone, Copy)]
pub struct TimeScale {
    /// The model's unit, if it names one. Model time is then converted to seconds first.
    pub unit: Option<TimeUnit>,
    /// A tick is 10 to the minus this, in units of model time.
    pub tick_places: i32,
    /// The tool shows a tick as 10 to the minus this, in seconds.
    pub second_places: i32,
    /// The largest count that the tool can hold.
    pub most_ticks: u64,
}

impl TimeScale {
    /// What model time is counted in.
    fn counted(self) -> &'static str {
        if self.unit.is_some() { "seconds of model time" } else { "units of model time" }
    }

    /// The length of a tick in model time.
    fn tick(self) -> f64 {
        format!("1e{}", -self.tick_places).parse().expect("it is a number")
    }

    /// Rounds a time to ticks, or gives `u64::MAX` if it is too large. This shifts decimal digits, because a
    /// product of floats is not exact for large counts.
    pub fn ticks(self, time: f64) -> u64 {
        if time == f64::INFINITY {
            return u64::MAX;
        } else if time <= 0.0 {
            return 0;
        }
        let (digits, exponent) = decimal(self.unit.unwrap_or_default().to_seconds(time));
        let shift = exponent + self.tick_places;
        let factor = 10u64.checked_pow(shift.unsigned_abs());
        if shift >= 0 {
            factor.map_or(u64::MAX, |factor| digits.saturating_mul(factor))
        } else {
            factor.map_or(0, |factor| (digits + factor / 2) / factor)
        }
    }

    /// Says what a second stands for, unless that is one unit of model time.
    pub fn scaling_remark(self) -> Option<String> {
        let exponent = self.second_places - self.tick_places;
        (exponent != 0).then(|| format!("a second here is 1e{exponent} {}", self.counted()))
    }
}

/// A positive time as `(digits, exponent)`, meaning `digits` times 10 to the `exponent`, with as few digits
/// as will do.
fn decimal(time: f64) -> (u64, i32) {
    let text = format!("{time:e}");
    let (mantissa, exponent) = text.split_once('e').expect("the format has an exponent");
    let mut digits = 0;
    let mut count = 0;
    for digit in mantissa.bytes().filter(u8::is_ascii_digit) {
        digits = 10 * digits + u64::from(digit - b'0');
        count += 1;
    }
    (digits, exponent.parse::<i32>().expect("an exponent is a number") + 1 - count)
}
