//! Levels: quantities that are weighted by time, such as a queue's length or a resource's utilisation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::distribution::{Bins, Extremes};
use crate::time::{Resolution, Ticks};
use crate::totals::{EXACT_SIZES, Total};

/// A quantity that is 0 until it is first set, and keeps each value until the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Level {
    /// How often it was set or spent while it was measured.
    count: u64,
    extremes: Extremes,
    /// The present value.
    pub last: f64,
    /// Amounts added at once, beside those that build up over time.
    spent: f64,
    /// When measuring begins: the end of the warm-up.
    start: Ticks,
    /// The time up to which `area`, `extremes` and `bins` are complete.
    since: Ticks,
    /// The integral of the value, over ticks.
    area: f64,
    /// Whether anything has set or spent it. If not, it is left out of the summary.
    pub is_set: bool,
    /// Which of its node's [`Total`]s follows its changes, if one does.
    pub total: Option<u32>,
    usage: Option<Box<Usage>>,
    bins: Option<Box<Bins>>,
}

/// What a utilisation is the ratio of. Each pair is the amount in use, and then the amount on offer.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Usage {
    present: [f64; 2],
    areas: [f64; 2],
}

fn ratio([used, offered]: [f64; 2]) -> f64 {
    if offered > 0.0 { used / offered } else { 0.0 }
}

impl Level {
    /// A level that is measured from `start` on. With `edges` it also keeps a histogram.
    pub fn new(start: Ticks, edges: Option<&Arc<[f64]>>) -> Self {
        Self { start, since: start, bins: edges.map(Bins::new), ..Self::default() }
    }

    /// Gives the level a new value from `now` on.
    #[inline]
    pub fn set(&mut self, now: Ticks, value: f64) {
        self.hold_until(now);
        self.last = value;
        self.is_set = true;
        if now >= self.start {
            self.count += 1;
            self.extremes.cover(value, value);
        }
    }

    /// Sets the level to `used / capacity`. If the capacity has fallen below what is in use, the ratio is 1.
    pub fn set_usage(&mut self, now: Ticks, used: f64, capacity: f64) {
        let present = [used, capacity.max(used)];
        self.usage.get_or_insert_with(|| Box::new(Usage { present: [0.0, capacity], ..Usage::default() }));
        self.set(now, ratio(present));
        if let Some(usage) = &mut self.usage {
            usage.present = present;
        }
    }

    /// Adds an amount to the integral at once, such as the energy of one job.
    pub fn spend(&mut self, now: Ticks, amount: f64) {
        self.is_set = true;
        if now >= self.start {
            self.count += 1;
            self.spent += amount;
        }
    }

    /// Counts the present value as having lasted until `now`.
    #[inline]
    pub fn hold_until(&mut self, now: Ticks) {
        if now > self.since {
            let span = (now - self.since) as f64;
            self.area += self.last * span;
            self.extremes.cover(self.last, self.last);
            if let Some(bins) = &mut self.bins {
                bins.add(self.last, now - self.since);
            }
            if let Some(usage) = &mut self.usage {
                usage.areas[0] += usage.present[0] * span;
                usage.areas[1] += usage.present[1] * span;
            }
            self.since = now;
        }
    }

    /// The integral of the value over ticks, up to a time that is not before its last change.
    pub fn area_until(&self, time: Ticks) -> f64 {
        self.area + self.last * time.saturating_sub(self.since) as f64
    }

    pub(crate) fn is_well_formed(&self) -> bool {
        self.start <= self.since && self.bins.as_deref().is_none_or(Bins::is_well_formed)
    }

    /// The extremes, widened by a last value that has not lasted any time yet.
    fn whole_range(&self) -> Extremes {
        let mut extremes = self.extremes;
        extremes.cover(self.last, self.last);
        extremes
    }
}

/// The figures of the levels that share a name.
pub struct PooledLevel {
    /// How often they were set or spent.
    pub count: u64,
    /// The mean over time.
    pub mean: f64,
    /// The least and the greatest value.
    pub extremes: Extremes,
    /// The integral over time: energy, if the level is power.
    pub sum: f64,
    /// The value at the end.
    pub last: f64,
    /// The ticks spent in each bin, if the model asks for a histogram.
    pub bins: Option<Box<Bins>>,
}

impl PooledLevel {
    /// Pools levels by adding them up. Utilisations instead give the ratio of all that they use to all that
    /// they offer.
    ///
    /// There must be at least one level, and all must have been held until the same time.
    pub fn of(levels: &[Level], total: Option<&Total>, resolution: Resolution) -> Self {
        let span = levels[0].since - levels[0].start;
        let sum_of = |figure: fn(&Level) -> f64| levels.iter().fold(0.0, |sum, level| sum + figure(level));
        let mut area = sum_of(|level| level.area);
        let mut last = sum_of(|level| level.last);
        let mut mean = if span == 0 { last } else { area / span as f64 };
        let mut extremes = Extremes::default();
        match pooled_usage(levels) {
            Some(usage) => {
                last = ratio(usage.present);
                mean = if span == 0 { last } else { ratio(usage.areas) };
                area = mean * span as f64;
                for range in levels.iter().map(Level::whole_range) {
                    extremes.cover(range.min, range.max);
                }
            }
            None => extremes = extremes_of_sum(levels, total),
        }
        // An amount spent at once has no height, so it counts as spread evenly over the time.
        let spent = sum_of(|level| level.spent);
        let rate = if span == 0 { 0.0 } else { spent / resolution.time(span) };
        let mut bins = None;
        for level in levels {
            Bins::pool(&mut bins, &level.bins);
        }
        Self {
            count: levels.iter().map(|level| level.count).fold(0, u64::saturating_add),
            mean: extremes.confine(mean) + rate,
            extremes: Extremes { min: extremes.min + rate, max: extremes.max + rate },
            sum: resolution.scale(area) + spent,
            last,
            bins,
        }
    }
}

/// The sum of the levels' usages, or `None` unless every level is a utilisation.
fn pooled_usage(levels: &[Level]) -> Option<Usage> {
    let mut all = Usage::default();
    for level in levels {
        let own = level.usage.as_deref()?;
        for side in 0..2 {
            all.present[side] += own.present[side];
            all.areas[side] += own.areas[side];
        }
    }
    Some(all)
}

/// The extremes of the levels' sum. They are exact if `total` has followed all the levels; otherwise the sums
/// of the levels' own extremes are given, which bound them.
fn extremes_of_sum(levels: &[Level], total: Option<&Total>) -> Extremes {
    let mut bounds = Extremes { min: 0.0, max: 0.0 };
    let mut size = 0.0;
    for own in levels.iter().map(Level::whole_range) {
        bounds.min += own.min;
        bounds.max += own.max;
        size += own.min.abs().max(own.max.abs());
    }
    let is_followed =
        levels.len() > 1 && EXACT_SIZES.contains(&size) && levels.iter().all(|level| level.total.is_some());
    total.filter(|_| is_followed).map_or(bounds, Total::extremes)
}
