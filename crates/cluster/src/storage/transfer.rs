//! Moves a run's pieces to and from the storage, over a link of any speed.

use std::time::Duration;

use anyhow::Result;

use crate::clock::Clock;

/// The most pieces to ask for in one call.
const MOST_PIECES: usize = 8;
/// The longest time limit of one call, as a multiple of the cluster's timeout.
const LONGEST_TIME_LIMIT: u32 = 64;

/// How many pieces the next call asks for, and how long it may take.
///
/// A timeout looks the same on a slow link as on a dead one. So after one, the next call asks for less and
/// waits longer, and a slow link gets through in the end. After a quick answer it asks for more.
pub struct TransferLimits {
    timeout: Duration,
    time_limit: Duration,
    pieces: usize,
}

impl TransferLimits {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, time_limit: timeout, pieces: 1 }
    }

    /// Makes one call with the present number of pieces and time limit, and adjusts both by how it went.
    pub async fn call<T>(
        &mut self,
        clock: &impl Clock,
        call: impl AsyncFnOnce(usize, Duration) -> Result<T>,
    ) -> Result<T> {
        let began = clock.uptime();
        let result = call(self.pieces, self.time_limit).await;
        let took = clock.uptime() - began;
        if result.is_err() && took >= self.time_limit {
            self.pieces = 1;
            self.time_limit = (2 * self.time_limit).min(LONGEST_TIME_LIMIT * self.timeout);
        } else if result.is_ok() && took < self.timeout / 4 {
            self.pieces = (2 * self.pieces).min(MOST_PIECES);
        }
        result
    }
}
