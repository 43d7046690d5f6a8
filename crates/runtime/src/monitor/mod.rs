//! Prometheus metrics. No label holds anything that a model or its user chose, so the series stay few.

mod busy_clock;
pub mod http;
mod metrics;
mod slot;

pub use self::busy_clock::BusyClock;
pub use self::metrics::Metrics;
pub use self::slot::Slot;
