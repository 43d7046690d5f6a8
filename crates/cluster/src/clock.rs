//! The cluster's source of time, which a test replaces with a simulated one.
#![allow(async_fn_in_trait, reason = "a member is one thread")]

use std::time::Duration;

/// Tells the time and waits. The cluster's logic reads no other clock.
pub trait Clock {
    /// The time since some fixed moment. It never decreases.
    fn uptime(&self) -> Duration;

    /// The wall-clock time, in milliseconds since 1970.
    fn date(&self) -> u64;

    /// Waits for `duration`.
    async fn sleep(&self, duration: Duration);

    /// Runs `work`, and drops it and returns `None` if it is not done within `time_limit`.
    async fn within<T>(&self, time_limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.sleep(time_limit) => None,
        }
    }
}
