//! The real clock, for directors and nodes, which read none of their own. They use it only for measurements.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// The time since the first call.
pub fn monotonic() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}
