//! Other tools count time in whole ticks of 64 bits. This chooses a tick that holds a whole run.

use anyhow::{Result, bail};

use crate::folder::{Activity, Folder};

/// What a tick must hold of a run's times.
pub struct Extent {
    last: f64,
    /// The most decimal places that a time has; negative if all are multiples of ten.
    places: i32,
    shortest_span: f64,
    /// The least gap between two instants, and the earlier of them.
    closest: (f64, f64),
}

impl Extent {
    pub fn of(folder: &Folder) -> Result<Self> {
        let mut extent =
            Self { last: 0.0, places: i32::MIN, shortest_span: f64::INFINITY, closest: (f64::INFINITY, 0.0) };
        let mut previous = 0.0;
        folder.each_activity(|Activity { time, name, value, .. }| {
            extent.add(previous, time);
            previous = time;
            if name == "span" && value.from < value.to {
                extent.add(value.from, value.to);
                extent.shortest_span = extent.shortest_span.min(value.to - value.from);
            } else if name == "transfer" {
                extent.add(value.sent, time);
            }
            Ok(())
        })?;
        previous = 0.0;
        folder.each_record(|record| {
            extent.add(previous, record.time);
            previous = record.time;
            Ok(())
        })?;
        Ok(extent)
    }

    fn add(&mut self, one: f64, other: f64) {
        if one == other {
            return;
        }
        for time in [one, other].into_iter().filter(|&time| time > 0.0) {
            self.last = self.last.max(time);
            self.places = self.places.max(-decimal(time).1);
        }
        let gap = (other - one).abs();
        if gap < self.closest.0 {
            self.closest = (gap, one.min(other));
        }
    }

    pub fn is_exact_in(&self, clock: Clock) -> bool {
        self.places <= clock.places
    }

    /// Whether rounding keeps instants apart, and changes no span by more than a thousandth.
    pub fn is_nearly_exact_in(&self, clock: Clock) -> bool {
        self.is_exact_in(clock) || self.is_distinct_in(clock) && clock.ticks(self.shortest_span) >= 1000
    }

    fn is_distinct_in(&self, clock: Clock) -> bool {
        self.is_exact_in(clock) || self.closest.0 >= clock.tick()
    }

    /// The first of the clocks that reaches the run's end and `is_good`. Failing that it is the finest that
    /// reaches the end, provided that it keeps instants apart.
    pub fn choose(&self, clocks: &[Clock], is_good: fn(&Self, Clock) -> bool) -> Result<Clock> {
        let long_enough =
            || clocks.iter().copied().filter(|clock| clock.ticks(self.last) <= clock.most_ticks);
        let finest = long_enough().min_by_key(|clock| -clock.places);
        let good = long_enough().find(|&clock| is_good(self, clock));
        match good.or(finest.filter(|&clock| self.is_distinct_in(clock))) {
            Some(clock) => Ok(clock),
            None => bail!(
                "no time unit of this format holds the run: it lasts until time {:e}, yet has two instants only {:e} apart, \
                 at time {:e}; set a coarser `resolution` in [model], or export a shorter run",
                self.last,
                self.closest.0,
                self.closest.1
            ),
        }
    }

    /// What a reader of the export must know of its times.
    pub fn remarks(&self, clock: Clock) -> Vec<String> {
        let rounding = (!self.is_exact_in(clock))
            .then(|| format!("times are rounded to {:e} units of model time", clock.tick()));
        clock.scale().into_iter().chain(rounding).collect()
    }
}

/// A way to count model time in another tool.
#[derive(Clone, Copy)]
pub struct Clock {
    /// A tick is this decimal place of the model's unit of time.
    pub places: i32,
    /// The tool takes a tick for this decimal place of a second.
    pub shown_places: i32,
    /// The most that the tool can count.
    pub most_ticks: u64,
}

impl Clock {
    fn tick(self) -> f64 {
        format!("1e{}", -self.places).parse().expect("it is a number")
    }

    /// The nearest count, or `u64::MAX`. It works on decimal digits, as multiplying floats would miss large counts.
    pub fn ticks(self, time: f64) -> u64 {
        if time == f64::INFINITY {
            return u64::MAX;
        } else if time <= 0.0 {
            return 0;
        }
        let (digits, exponent) = decimal(time);
        let shift = exponent + self.places;
        let factor = 10u64.checked_pow(shift.unsigned_abs());
        if shift >= 0 {
            factor.map_or(u64::MAX, |factor| digits.saturating_mul(factor))
        } else {
            factor.map_or(0, |factor| (digits + factor / 2) / factor)
        }
    }

    /// Says how time is scaled, unless a unit of model time is shown as a second.
    pub fn scale(self) -> Option<String> {
        let exponent = self.shown_places - self.places;
        (exponent != 0).then(|| format!("a second here is 1e{exponent} units of model time"))
    }
}

/// The fewest digits that give a positive time, and the power of ten of the last one.
fn decimal(time: f64) -> (u64, i32) {
    let text = format!("{time:e}");
    let (mantissa, exponent) = text.split_once('e').expect("the format has an exponent");
    let (mut digits, mut count) = (0, 0);
    for digit in mantissa.bytes().filter(u8::is_ascii_digit) {
        digits = 10 * digits + u64::from(digit - b'0');
        count += 1;
    }
    (digits, exponent.parse::<i32>().expect("an exponent is a number") + 1 - count)
}
