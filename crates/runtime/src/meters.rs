//! Measurements for monitoring. None of them reaches a model.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use tryst_common::progress::Progress;

/// Counts of whole numbers. Bucket `n` has those up to 4ⁿ, and the last all the larger.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spread {
    pub buckets: [u64; 13],
    pub sum: u64,
}

impl Spread {
    pub fn observe(&mut self, sample: u64) {
        let bucket = sample.next_power_of_two().ilog2().div_ceil(2) as usize;
        self.buckets[bucket.min(self.buckets.len() - 1)] += 1;
        self.sum += sample;
    }

    pub fn add(&mut self, other: &Self) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(own, more)| *own += more);
        self.sum += other.sum;
    }
}

/// What a process has done since it last told.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Readings {
    pub sent_bytes: u64,
    pub received_bytes: u64,
    pub batch_notices: Spread,
    pub detection_micros: Spread,
    pub busy_seconds: f64,
    /// A director's latest.
    pub progress: Option<Progress>,
}

/// Clones share their readings, so that another thread can take them.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Readings>>);

impl Meter {
    pub fn readings(&self) -> MutexGuard<'_, Readings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self) -> Readings {
        std::mem::take(&mut self.readings())
    }
}
