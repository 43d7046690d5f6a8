//! The slots of a TDMA frame. Their edges are rounded from exact times, so the frame does not drift.

use serde::{Deserialize, Serialize};
use tryst_common::rounding::{Exact, end_of_tick, nearest_tick};
use tryst_common::time::Ticks;

/// A sequence of slots, which repeats from time 0 on.
#[derive(Serialize, Deserialize)]
pub struct Frame {
    /// Where each slot ends within the frame, in parts of a tick.
    ends: Vec<i128>,
}

impl Frame {
    /// The frame with slots of these lengths, or `None` if there are no slots.
    pub fn new(lengths: &[Exact]) -> Option<Self> {
        let ends = lengths.iter().scan(0, |end, length| {
            *end += length.at_least_a_tick().parts();
            Some(*end)
        });
        (!lengths.is_empty()).then(|| Self { ends: ends.collect() })
    }

    /// The slot at this time, and the ticks that are left of it.
    pub fn at(&self, now: Ticks) -> (usize, Ticks) {
        let time = end_of_tick(now.into());
        let within = time % self.ends[self.ends.len() - 1];
        let slot = self.ends.partition_point(|&end| end <= within);
        let left = nearest_tick(time - within + self.ends[slot]) - i128::from(now);
        (slot, left.try_into().unwrap_or(Ticks::MAX))
    }
}
