//! What a node produces: the items and messages that wait to leave it, its statistics, and its timeline.

mod outbox;
mod slicer;
mod statistics;
mod totals;
mod tracer;

pub use self::outbox::Outbox;
pub use self::statistics::{LevelId, SamplesId, Statistics};
pub use self::tracer::{Figure, Passage, Tracer, Tracing, Transfer};
