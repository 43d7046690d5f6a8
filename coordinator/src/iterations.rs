//! Counts the iterations of islands. Those of several islands at one instant count as one, as they would on
//! one node.

use tryst_common::results::IterationCount;
use tryst_common::rungs::Instant;

/// With more iterations than this waiting to be counted, the islands that are ahead must wait.
const MOST_WAITING: usize = 500_000;

#[derive(Default)]
pub struct IslandIterations {
    /// Those that another island may yet have iterations before.
    waiting: Vec<IterationCount>,
    pub iterations: u64,
    pub events: u64,
    /// The instant of the last iteration that has been counted.
    pub last: Option<Instant>,
}

impl IslandIterations {
    #[inline]
    pub fn add(&mut self, more: Vec<IterationCount>) {
        if !more.is_empty() {
            self.waiting.extend(more);
        }
    }

    pub fn is_backlogged(&self) -> bool {
        self.waiting.len() > MOST_WAITING
    }

    /// Counts the iterations before the watermark, but no more than the model's `limit`.
    pub fn count_until(&mut self, watermark: Instant, limit: Option<u64>) {
        // Each island's are in order already, and a stable sort only merges such runs.
        self.waiting.sort_by_key(|count| count.instant);
        let mut counted = 0;
        for next in self.waiting.iter().take_while(|next| next.instant < watermark) {
            if self.last != Some(next.instant) {
                if limit.is_some_and(|limit| self.iterations >= limit) {
                    break;
                }
                self.last = Some(next.instant);
                self.iterations = self.iterations.saturating_add(next.iterations);
            }
            self.events = self.events.saturating_add(next.events);
            counted += 1;
        }
        self.waiting.drain(..counted);
    }
}
