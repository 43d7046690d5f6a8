//! Statistics, kept for each actor and pooled in actor order so that rounding is the same everywhere.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::time::{Resolution, Ticks};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Statistic {
    Samples(Samples),
    Level(Level),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extremes {
    pub min: f64,
    pub max: f64,
}

impl Default for Extremes {
    fn default() -> Self {
        Self { min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Extremes {
    /// Not `f64::min`, which may take either of 0 and -0.
    #[inline]
    fn cover(&mut self, min: f64, max: f64) {
        if min < self.min {
            self.min = min;
        }
        if max > self.max {
            self.max = max;
        }
    }
}

/// How many samples, or for a level how many ticks, fall below the first edge, from each edge up to
/// the next, and from the last on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bins {
    pub edges: Arc<[f64]>,
    pub weights: Vec<u128>,
}

impl Bins {
    fn new(edges: &Arc<[f64]>) -> Box<Self> {
        Box::new(Self { edges: edges.clone(), weights: vec![0; edges.len() + 1] })
    }

    #[inline(never)]
    fn add(&mut self, figure: f64, weight: u64) {
        self.weights[self.edges.partition_point(|&edge| edge <= figure)] += u128::from(weight);
    }

    fn pool(own: &mut Option<Box<Self>>, other: &Option<Box<Self>>) {
        if let Some(other) = other {
            let own = own.get_or_insert_with(|| Self::new(&other.edges));
            own.weights.iter_mut().zip(&other.weights).for_each(|(own, other)| *own += other);
        }
    }
}

/// A bucket is a float cut to 9 significant bits, so quantiles are within 0.2% and need no logarithm.
const DROPPED_BITS: u32 = 44;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Samples {
    pub count: u64,
    pub sum: f64,
    pub extremes: Extremes,
    running_mean: f64,
    squared_deviations: f64,
    buckets: FxHashMap<u32, u64>,
    pub bins: Option<Box<Bins>>,
}

impl Samples {
    pub fn new(edges: Option<&Arc<[f64]>>) -> Self {
        Self { bins: edges.map(Bins::new), ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, sample: f64) {
        self.count += 1;
        self.sum += sample;
        self.extremes.cover(sample, sample);
        let deviation = sample - self.running_mean;
        self.running_mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (sample - self.running_mean);
        let bucket = (sample.to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
        *self.buckets.entry(bucket as u32).or_default() += 1;
        self.bins.iter_mut().for_each(|bins| bins.add(sample, 1));
    }

    pub fn pool(&mut self, other: &Self) {
        let share = other.count as f64 / (self.count + other.count) as f64;
        let gap = other.running_mean - self.running_mean;
        self.squared_deviations += other.squared_deviations + gap * self.count as f64 * gap * share;
        self.running_mean += gap * share;
        self.count += other.count;
        self.sum += other.sum;
        self.extremes.cover(other.extremes.min, other.extremes.max);
        Bins::pool(&mut self.bins, &other.bins);
        for (&bucket, count) in &other.buckets {
            *self.buckets.entry(bucket).or_default() += count;
        }
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// The sample standard deviation; 0 for one sample.
    pub fn deviation(&self) -> f64 {
        (self.squared_deviations / (self.count.max(2) - 1) as f64).sqrt()
    }

    /// For each percentage, the least sample that at least so many do not exceed.
    pub fn percentiles<const N: usize>(&self, percentages: [u64; N]) -> [f64; N] {
        let middle = |bucket: u32| f64::from_bits(u64::from(bucket) << DROPPED_BITS);
        let mut buckets: Vec<_> =
            self.buckets.iter().map(|(&bucket, &count)| (middle(bucket), count)).collect();
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        percentages.map(|percentage| {
            let mut seen = 0;
            let reached = buckets.iter().find(|(_, count)| {
                seen += count;
                seen * 100 >= percentage * self.count
            });
            reached.map_or(f64::NAN, |(value, _)| value.clamp(self.extremes.min, self.extremes.max))
        })
    }
}

/// A quantity that is 0 until it is first set, and keeps each value until the next. It is measured from a start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Level {
    pub count: u64,
    pub extremes: Extremes,
    pub last: f64,
    /// Amounts added at once, beside those that build up over time.
    spent: f64,
    start: Ticks,
    since: Ticks,
    area: f64,
    pub is_set: bool,
    pub bins: Option<Box<Bins>>,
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

    pub fn spend(&mut self, now: Ticks, amount: f64) {
        self.is_set = true;
        if now >= self.start {
            self.count += 1;
            self.spent += amount;
            self.extremes.cover(self.last, self.last);
        }
    }

    #[inline]
    fn hold_until(&mut self, now: Ticks) {
        if now > self.since {
            self.area += self.last * (now - self.since) as f64;
            self.extremes.cover(self.last, self.last);
            self.bins.iter_mut().for_each(|bins| bins.add(self.last, now - self.since));
            self.since = now;
        }
    }

    /// Adds another actor's level to this one, both held until the run's end.
    pub fn pool(&mut self, mut other: Self, end: Ticks) {
        other.hold_until(end);
        other.extremes.cover(other.last, other.last);
        (self.start, self.since) = (other.start, other.since);
        Bins::pool(&mut self.bins, &other.bins);
        self.area += other.area;
        self.spent += other.spent;
        self.last += other.last;
        self.count += other.count;
        self.extremes.cover(other.extremes.min, other.extremes.max);
    }

    /// The mean over time; the last value, if no time has passed.
    pub fn mean(&self, resolution: Resolution) -> f64 {
        match self.since - self.start {
            0 => self.last,
            span => self.area / span as f64 + self.spent / resolution.time(span),
        }
    }

    /// The integral over time: energy, if the level is power.
    pub fn sum(&self, resolution: Resolution) -> f64 {
        resolution.scale(self.area) + self.spent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pooled_samples_have_the_moments_and_percentiles_of_them_all() {
        let mut parts = [Samples::default(), Samples::default()];
        (-49..=50).for_each(|n| parts[usize::from(n > 20)].add(n.into()));
        let mut all = Samples::default();
        parts.iter().for_each(|part| all.pool(part));
        assert_eq!((all.count, all.mean(), all.extremes.min, all.extremes.max), (100, 0.5, -49.0, 50.0));
        assert!((all.deviation() - (100.0 * 101.0 / 12.0_f64).sqrt()).abs() < 1e-9);
        assert_eq!(all.percentiles([10, 50, 99]), [-40.0, 0.0, 49.0]);
    }

    #[test]
    fn levels_are_weighted_by_time_and_add_up() {
        let (mut early, mut late, mut both) = (Level::default(), Level::default(), Level::default());
        early.set(0, 4.0);
        early.set(5, 2.0);
        late.set(8, 10.0);
        both.pool(early, 10);
        both.pool(late, 10);
        assert_eq!(
            (both.mean(Resolution::default()), both.extremes.min, both.extremes.max),
            (5.0, 0.0, 10.0)
        );
    }
}
