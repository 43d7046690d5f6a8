//! The measurements that a director or a worker collects for monitoring. None of them reaches a model.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use tryst_common::progress::Progress;

/// A histogram of whole numbers, small enough to send with every heartbeat.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Buckets {
    /// Entry `n` counts the samples above 4ⁿ⁻¹ and up to 4ⁿ. The last also counts all larger ones.
    pub counts: [u64; 13],
    /// The sum of all samples.
    pub sum: u64,
}

impl Buckets {
    /// Counts one sample.
    pub fn observe(&mut self, sample: u64) {
        let bucket = sample.next_power_of_two().ilog2().div_ceil(2) as usize;
        self.counts[bucket.min(self.counts.len() - 1)] += 1;
        self.sum += sample;
    }

    /// Counts all the samples of another histogram.
    pub fn add(&mut self, other: &Self) {
        for (count, more) in self.counts.iter_mut().zip(other.counts) {
            *count += more;
        }
        self.sum += other.sum;
    }
}

/// What a process has done since its readings were last taken.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Readings {
    /// The size of the messages that it sent.
    pub sent_bytes: u64,
    /// The size of the messages that it received.
    pub received_bytes: u64,
    /// The number of notices in each batch that a worker sent.
    pub batch_notices: Buckets,
    /// The time of each rung that a director took, less the longest that one node ran processes in it.
    pub detection_micros: Buckets,
    /// Processor time.
    pub busy_seconds: f64,
    /// How far a director's run had come at its latest rung.
    pub progress: Option<Progress>,
}

/// Collects [`Readings`]. Clones share them, so that one thread can add to them and another take them.
#[derive(Clone, Default)]
pub struct Meter(Arc<Mutex<Readings>>);

impl Meter {
    /// Locks the readings, to add to them.
    pub fn readings(&self) -> MutexGuard<'_, Readings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the readings, and starts them again from zero.
    pub fn take(&self) -> Readings {
        std::mem::take(&mut self.readings())
    }
}
