//! Levels: quantities that are weighted by time, such as a queue's length or a resource's utilisation.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::stats::{Bins, Extremes};
use crate::time::{Resolution, Ticks};
use crate::totals::{EXACT_SIZES, Total};

/// A quantity that is 0 until it is first set, and keeps each value until the next. It is measured from a start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Level {
    count: u64,
    extremes: Extremes,
    pub last: f64,
    /// Amounts added at once, beside those that build up over time.
    spent: f64,
    start: Ticks,
    since: Ticks,
    area: f64,
    pub is_set: bool,
    /// The position, on its node, of the [`Total`] that follows its changes.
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
    pub fn new(start: Ticks, edges: Option<&Arc<[f64]>>) -> Self {
        Self { start, since: start, bins: edges.map(Bins::new), ..Self::default() }
    }

    #[inline]
    pub fn set(&mut self, now: Ticks, value: f64) {
        self.hold_until(now);
        (self.last, self.is_set) = (value, true);
        if now >= self.start {
            self.count += 1;
            self.extremes.cover(value, value);
        }
    }

    /// Sets it as a utilisation. What is still in use after the capacity has fallen counts as on offer.
    pub fn set_usage(&mut self, now: Ticks, used: f64, capacity: f64) {
        let present = [used, capacity.max(used)];
        self.usage.get_or_insert_with(|| Box::new(Usage { present: [0.0, capacity], ..Usage::default() }));
        self.set(now, ratio(present));
        if let Some(usage) = &mut self.usage {
            usage.present = present;
        }
    }

    pub fn spend(&mut self, now: Ticks, amount: f64) {
        self.is_set = true;
        if now >= self.start {
            self.count += 1;
            self.spent += amount;
        }
    }

    #[inline]
    pub fn hold_until(&mut self, now: Ticks) {
        if now > self.since {
            let span = (now - self.since) as f64;
            self.area += self.last * span;
            self.extremes.cover(self.last, self.last);
            self.bins.iter_mut().for_each(|bins| bins.add(self.last, now - self.since));
            if let Some(usage) = &mut self.usage {
                usage.areas[0] += usage.present[0] * span;
                usage.areas[1] += usage.present[1] * span;
            }
            self.since = now;
        }
    }

    fn whole_range(&self) -> Extremes {
        let mut extremes = self.extremes;
        extremes.cover(self.last, self.last);
        extremes
    }
}

/// The figures of the levels that share a name.
pub struct PooledLevel {
    pub count: u64,
    pub mean: f64,
    pub extremes: Extremes,
    /// The integral over time: energy, if the level is power.
    pub sum: f64,
    pub last: f64,
    pub bins: Option<Box<Bins>>,
}

impl PooledLevel {
    /// Levels add up, but utilisations pool what they use and what they have on offer. There must be
    /// one level at least, and all must have been held until the same end.
    pub fn of(levels: &[Level], total: Option<&Total>, resolution: Resolution) -> Self {
        let span = levels[0].since - levels[0].start;
        let sum_of = |figure: fn(&Level) -> f64| levels.iter().fold(0.0, |sum, level| sum + figure(level));
        let (mut area, mut last) = (sum_of(|level| level.area), sum_of(|level| level.last));
        let mut mean = if span == 0 { last } else { area / span as f64 };
        let mut extremes = Extremes::default();
        match pooled_usage(levels) {
            Some(usage) => {
                last = ratio(usage.present);
                mean = if span == 0 { last } else { ratio(usage.areas) };
                area = mean * span as f64;
                levels.iter().map(Level::whole_range).for_each(|own| extremes.cover(own.min, own.max));
            }
            None => extremes = extremes_of_sum(levels, total),
        }
        // An amount spent at once has no height, so it counts as spread evenly over the time.
        let spent = sum_of(|level| level.spent);
        let rate = if span == 0 { 0.0 } else { spent / resolution.time(span) };
        let mut bins = None;
        levels.iter().for_each(|level| Bins::pool(&mut bins, &level.bins));
        Self {
            count: levels.iter().map(|level| level.count).sum(),
            mean: extremes.confine(mean) + rate,
            extremes: Extremes { min: extremes.min + rate, max: extremes.max + rate },
            sum: resolution.scale(area) + spent,
            last,
            bins,
        }
    }
}

/// `None` unless all are utilisations.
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

/// Where no total has followed all the levels, the sums of their own extremes bound the true ones.
fn extremes_of_sum(levels: &[Level], total: Option<&Total>) -> Extremes {
    let (mut bounds, mut size) = (Extremes { min: 0.0, max: 0.0 }, 0.0);
    for own in levels.iter().map(Level::whole_range) {
        bounds.min += own.min;
        bounds.max += own.max;
        size += own.min.abs().max(own.max.abs());
    }
    let is_followed =
        levels.len() > 1 && EXACT_SIZES.contains(&size) && levels.iter().all(|level| level.total.is_some());
    total.filter(|_| is_followed).map_or(bounds, Total::extremes)
}
