//! Reads this process's processor time.

use rustix::time::{ClockId, clock_gettime};

/// A stopwatch for the processor time of all this process's threads.
#[derive(Default)]
pub struct BusyClock {
    last_seconds: f64,
}

impl BusyClock {
    /// The seconds used since the last call, or at the first call since the process started.
    pub fn lap(&mut self) -> f64 {
        let used = clock_gettime(ClockId::ProcessCPUTime);
        let seconds = used.tv_sec as f64 + used.tv_nsec as f64 / 1e9;
        seconds - std::mem::replace(&mut self.last_seconds, seconds)
    }
}
