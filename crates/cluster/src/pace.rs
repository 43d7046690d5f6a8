//! Fits the calls that carry a run's pieces to the speed of the link to etcd.

use std::time::Duration;

use anyhow::Result;

use super::host::Clock;

const MOST_PIECES: usize = 8;
/// The longest wait for one piece, in timeouts.
const MOST_PATIENCE: u32 = 64;

/// A call that times out looks the same on a slow link as on a dead one. So the next call asks for
/// less and waits longer, and a slow link gets through in the end.
pub struct Pace {
    timeout: Duration,
    patience: Duration,
    pieces: usize,
}

impl Pace {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, patience: timeout, pieces: 1 }
    }

    /// Makes one call, which is told how many pieces to ask for and how long to wait.
    pub async fn call<T>(
        &mut self,
        clock: &impl Clock,
        call: impl AsyncFnOnce(usize, Duration) -> Result<T>,
    ) -> Result<T> {
        let began = clock.uptime();
        let result = call(self.pieces, self.patience).await;
        let took = clock.uptime() - began;
        if result.is_err() && took >= self.patience {
            self.pieces = 1;
            self.patience = (2 * self.patience).min(MOST_PATIENCE * self.timeout);
        } else if result.is_ok() && took < self.timeout / 4 {
            self.pieces = (2 * self.pieces).min(MOST_PIECES);
        }
        result
    }
}
