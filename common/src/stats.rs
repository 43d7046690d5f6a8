//! Statistics, kept for each actor and pooled in actor order so that rounding is the same everywhere.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::level::Level;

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
    pub fn cover(&mut self, min: f64, max: f64) {
        if min < self.min {
            self.min = min;
        }
        if max > self.max {
            self.max = max;
        }
    }

    /// A mean that rounding has put beside them is moved back.
    pub(crate) fn confine(self, mean: f64) -> f64 {
        if self.min <= self.max { mean.clamp(self.min, self.max) } else { mean }
    }
}

/// Waits or responses that had not ended when the run did, by their ages then.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Open {
    pub count: u64,
    pub oldest: f64,
    pub sum: f64,
}

impl Open {
    /// What begins just as the run ends has not waited, and is left out.
    pub fn aged(age: f64) -> Self {
        if age > 0.0 { Self { count: 1, oldest: age, sum: age } } else { Self::default() }
    }

    pub fn pool(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.oldest = self.oldest.max(other.oldest);
        self.sum += other.sum;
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
    pub(crate) fn new(edges: &Arc<[f64]>) -> Box<Self> {
        Box::new(Self { edges: edges.clone(), weights: vec![0; edges.len() + 1] })
    }

    #[inline(never)]
    pub(crate) fn add(&mut self, figure: f64, weight: u64) {
        self.weights[self.edges.partition_point(|&edge| edge <= figure)] += u128::from(weight);
    }

    pub(crate) fn pool(own: &mut Option<Box<Self>>, other: &Option<Box<Self>>) {
        if let Some(other) = other {
            let own = own.get_or_insert_with(|| Self::new(&other.edges));
            own.weights.iter_mut().zip(&other.weights).for_each(|(own, other)| *own += other);
        }
    }
}

/// A bucket is a float cut to 9 significant bits, so quantiles are within 0.2% and need no logarithm.
const DROPPED_BITS: u32 = 44;

#[inline]
fn bucket_of(sample: f64) -> u32 {
    ((sample.to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS) as u32
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Samples {
    pub count: u64,
    pub sum: f64,
    pub extremes: Extremes,
    running_mean: f64,
    squared_deviations: f64,
    buckets: FxHashMap<u32, u64>,
    pub bins: Option<Box<Bins>>,
    pub open: Open,
    /// It has a row in the summary even if it is empty.
    pub is_always_shown: bool,
}

impl Samples {
    pub fn new(edges: Option<&Arc<[f64]>>) -> Self {
        Self { bins: edges.map(Bins::new), ..Self::default() }
    }

    /// In bytes, roughly, without its bins.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.buckets.capacity() * size_of::<(u32, u64)>()
    }

    #[inline]
    pub fn add(&mut self, sample: f64) {
        self.count += 1;
        self.sum += sample;
        self.extremes.cover(sample, sample);
        let deviation = sample - self.running_mean;
        self.running_mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (sample - self.running_mean);
        *self.buckets.entry(bucket_of(sample)).or_default() += 1;
        self.bins.iter_mut().for_each(|bins| bins.add(sample, 1));
    }

    /// Adds the same sample so many times.
    pub fn add_repeated(&mut self, sample: f64, count: u64) {
        if count == 0 {
            return;
        }
        self.bins.iter_mut().for_each(|bins| bins.add(sample, count));
        self.pool(&Self {
            count,
            sum: sample * count as f64,
            extremes: Extremes { min: sample, max: sample },
            running_mean: sample,
            buckets: [(bucket_of(sample), count)].into_iter().collect(),
            ..Self::default()
        });
    }

    pub fn is_shown(&self) -> bool {
        self.count > 0 || self.open.count > 0 || self.is_always_shown
    }

    pub fn pool(&mut self, other: &Self) {
        self.open.pool(other.open);
        if other.count == 0 {
            return;
        }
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

    /// NaN without a sample.
    pub fn mean(&self) -> f64 {
        self.extremes.confine(self.sum / self.count as f64)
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
            let mut seen = 0u64;
            let reached = buckets.iter().find(|(_, count)| {
                seen += count;
                u128::from(seen) * 100 >= u128::from(percentage) * u128::from(self.count)
            });
            reached.map_or(f64::NAN, |(value, _)| value.clamp(self.extremes.min, self.extremes.max))
        })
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
}
