//! Where figures fall: their extremes and their histogram. Samples and levels both keep these.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The least and the greatest of some figures. Before the first figure, `min` is above `max`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extremes {
    /// The least figure.
    pub min: f64,
    /// The greatest figure.
    pub max: f64,
}

impl Default for Extremes {
    fn default() -> Self {
        Self { min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Extremes {
    /// Widens the extremes to include a range.
    #[inline]
    pub fn cover(&mut self, min: f64, max: f64) {
        // `f64::min` may give either of 0 and -0, so its result would depend on the machine.
        if min < self.min {
            self.min = min;
        }
        if max > self.max {
            self.max = max;
        }
    }

    /// Moves a mean or a percentile back between the extremes, if rounding has put it just outside.
    pub(crate) fn confine(self, figure: f64) -> f64 {
        if self.min <= self.max { figure.clamp(self.min, self.max) } else { figure }
    }
}

/// The bins of a histogram.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bins {
    /// The edges between the bins, rising.
    pub edges: Arc<[f64]>,
    /// How many samples, or for a level how many ticks, fall below the first edge, from each edge up to
    /// the next, and from the last edge on.
    pub weights: Vec<u128>,
}

impl Bins {
    pub(crate) fn new(edges: &Arc<[f64]>) -> Box<Self> {
        Box::new(Self { edges: edges.clone(), weights: vec![0; edges.len() + 1] })
    }

    /// Whether there is a weight for each bin. Only a faulty message has bins without.
    pub(crate) fn is_well_formed(&self) -> bool {
        !self.edges.is_empty() && self.weights.len() == self.edges.len() + 1
    }

    #[inline(never)]
    pub(crate) fn add(&mut self, figure: f64, weight: u64) {
        let bin = &mut self.weights[self.edges.partition_point(|&edge| edge <= figure)];
        *bin = bin.saturating_add(weight.into());
    }

    /// Adds the weights of `other` to `pooled`, which starts as `None`.
    pub(crate) fn pool(pooled: &mut Option<Box<Self>>, other: &Option<Box<Self>>) {
        let Some(other) = other else { return };
        let pooled = pooled.get_or_insert_with(|| Self::new(&other.edges));
        for (sum, &weight) in pooled.weights.iter_mut().zip(&other.weights) {
            *sum = sum.saturating_add(weight);
        }
    }
}
