//! Applies the nodes' changes to the totals of levels, in the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use tryst_common::mapping::Name;
use tryst_common::time::Ticks;
use tryst_common::totals::{Total, TotalChange};

/// While more changes than this wait, the islands that are ahead must wait for the others.
const MOST_WAITING: usize = 1 << 20;

#[derive(Default)]
pub struct LevelTotals {
    /// The changes that an earlier one from another node could still come before, the earliest first.
    waiting: BinaryHeap<Reverse<TotalChange>>,
    pub by_name: FxHashMap<Name, Total>,
}

impl LevelTotals {
    #[inline]
    pub fn add(&mut self, changes: Vec<TotalChange>) {
        if !changes.is_empty() {
            self.waiting.extend(changes.into_iter().map(Reverse));
        }
    }

    pub fn is_backlogged(&self) -> bool {
        self.waiting.len() > MOST_WAITING
    }

    /// Applies the changes up to `time`. No node may still have one from before that.
    #[inline]
    pub fn apply_until(&mut self, time: Ticks, warmup: Ticks) {
        while self.waiting.peek().is_some_and(|first| first.0.time <= time)
            && let Some(Reverse(change)) = self.waiting.pop()
        {
            self.by_name.entry(change.name).or_insert(Total::new(warmup)).add(change.time, change.growth);
        }
    }
}
