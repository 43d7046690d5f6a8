//! A run's statistics by slices of time, from which a sweep tells whether they have settled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The mean of each statistic in consecutive slices of equal length. A last slice that is not whole is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slices {
    /// The model time at which the first slice begins, which is the end of the warm-up.
    pub from: f64,
    /// The length of a slice. The lengths in two runs of one model differ by a power of two.
    pub length: f64,
    /// By statistic. A slice without a sample has no mean.
    pub means: BTreeMap<String, Vec<Option<f64>>>,
}
