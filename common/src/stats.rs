//! Statistics. Each actor keeps its own, and they are pooled in actor order, so that sums of floats round the
//! same on any number of nodes.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use crate::distribution::{Bins, Extremes};
use crate::level::Level;

/// What one actor has measured under one name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Statistic {
    /// Separate observations, such as waiting times.
    Samples(Samples),
    /// A quantity that lasts, such as a queue's length.
    Level(Level),
}

impl Statistic {
    /// Whether its parts fit together. The coordinator asks this of what a node has sent.
    pub fn is_well_formed(&self) -> bool {
        match self {
            Self::Samples(samples) => samples.bins.as_deref().is_none_or(Bins::is_well_formed),
            Self::Level(level) => level.is_well_formed(),
        }
    }
}

/// Waits or responses that had not ended when the run did. Each counts with its age at that time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct OpenAges {
    /// How many there were.
    pub count: u64,
    /// The greatest age.
    pub oldest: f64,
    /// The sum of the ages.
    pub sum: f64,
}

impl OpenAges {
    /// One unfinished wait. A wait that begins just as the run ends has no age, and is left out.
    pub fn aged(age: f64) -> Self {
        if age > 0.0 { Self { count: 1, oldest: age, sum: age } } else { Self::default() }
    }

    /// Adds the waits of `other`.
    pub fn pool(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.oldest = self.oldest.max(other.oldest);
        self.sum += other.sum;
    }
}

/// A bucket is a float cut to 9 significant bits, so quantiles are within 0.2% and need no logarithm.
const DROPPED_BITS: u32 = 44;

#[inline]
fn bucket_of(sample: f64) -> u32 {
    ((sample.to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS) as u32
}

/// A summary of observations, from which their mean, deviation and percentiles follow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Samples {
    /// How many samples there were.
    pub count: u64,
    /// The sum of the samples.
    pub sum: f64,
    /// The least and the greatest sample.
    pub extremes: Extremes,
    /// This and `squared_deviations` are the state of Welford's method for the variance.
    running_mean: f64,
    squared_deviations: f64,
    /// How many samples fell in each bucket; see [`DROPPED_BITS`].
    buckets: FxHashMap<u32, u64>,
    /// The histogram, if the model asks for one.
    pub bins: Option<Box<Bins>>,
    /// The observations that the end of the run cut short.
    pub open: OpenAges,
    /// The statistic has a row in the summary even if it has no sample.
    pub is_always_shown: bool,
}

impl Samples {
    /// No samples yet. With `edges` it also keeps a histogram.
    pub fn new(edges: Option<&Arc<[f64]>>) -> Self {
        Self { bins: edges.map(Bins::new), ..Self::default() }
    }

    /// Roughly the bytes that it takes, without its histogram.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.buckets.capacity() * size_of::<(u32, u64)>()
    }

    /// Adds one sample.
    #[inline]
    pub fn add(&mut self, sample: f64) {
        self.count += 1;
        self.sum += sample;
        self.extremes.cover(sample, sample);
        let deviation = sample - self.running_mean;
        self.running_mean += deviation / self.count as f64;
        self.squared_deviations += deviation * (sample - self.running_mean);
        *self.buckets.entry(bucket_of(sample)).or_default() += 1;
        if let Some(bins) = &mut self.bins {
            bins.add(sample, 1);
        }
    }

    /// Adds the same sample `count` times.
    pub fn add_repeated(&mut self, sample: f64, count: u64) {
        if count == 0 {
            return;
        }
        if let Some(bins) = &mut self.bins {
            bins.add(sample, count);
        }
        self.pool(&Self {
            count,
            sum: sample * count as f64,
            extremes: Extremes { min: sample, max: sample },
            running_mean: sample,
            buckets: [(bucket_of(sample), count)].into_iter().collect(),
            ..Self::default()
        });
    }

    /// Whether the statistic has a row in the summary.
    pub fn is_shown(&self) -> bool {
        self.count > 0 || self.open.count > 0 || self.is_always_shown
    }

    /// Adds all the samples of `other`.
    pub fn pool(&mut self, other: &Self) {
        self.open.pool(other.open);
        if other.count == 0 {
            return;
        }
        let count = self.count.saturating_add(other.count);
        let share = other.count as f64 / count as f64;
        let gap = other.running_mean - self.running_mean;
        self.squared_deviations += other.squared_deviations + gap * self.count as f64 * gap * share;
        self.running_mean += gap * share;
        self.count = count;
        self.sum += other.sum;
        self.extremes.cover(other.extremes.min, other.extremes.max);
        Bins::pool(&mut self.bins, &other.bins);
        for (&bucket, &count) in &other.buckets {
            let sum = self.buckets.entry(bucket).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    /// The mean, or NaN if there is no sample.
    pub fn mean(&self) -> f64 {
        self.extremes.confine(self.sum / self.count as f64)
    }

    /// The sample standard deviation; 0 for one sample.
    pub fn deviation(&self) -> f64 {
        (self.squared_deviations / (self.count.max(2) - 1) as f64).sqrt()
    }

    /// For each percentage, the least sample that at least that share of the samples do not exceed.
    pub fn percentiles<const N: usize>(&self, percentages: [u64; N]) -> [f64; N] {
        let middle = |bucket: u32| f64::from_bits(u64::from(bucket) << DROPPED_BITS);
        let mut buckets: Vec<_> =
            self.buckets.iter().map(|(&bucket, &count)| (middle(bucket), count)).collect();
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        percentages.map(|percentage| {
            let mut seen = 0u64;
            let reached = buckets.iter().find(|(_, count)| {
                seen = seen.saturating_add(*count);
                u128::from(seen) * 100 >= u128::from(percentage) * u128::from(self.count)
            });
            reached.map_or(f64::NAN, |(value, _)| self.extremes.confine(*value))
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
