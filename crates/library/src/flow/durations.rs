//! Drawing the durations of delays.

use serde::{Deserialize, Serialize};

use tryst_node::api::{Actor, Distribution};

const BATCH: usize = 8;

/// Durations that are drawn several at a time, which lets the processor overlap their logarithms.
///
/// They are the same as single draws only if the actor draws nothing else in between.
#[derive(Default, Serialize, Deserialize)]
pub struct Durations {
    drawn: [f64; BATCH],
    /// How many at the end of `drawn` have not been used.
    left: usize,
}

impl Durations {
    #[inline(always)]
    pub fn next(&mut self, actor: &mut Actor, distribution: &Distribution) -> f64 {
        if !(1..=BATCH).contains(&self.left) {
            let random = actor.random();
            self.drawn = std::array::from_fn(|_| distribution.draw(random));
            self.left = BATCH;
        }
        self.left -= 1;
        self.drawn[BATCH - 1 - self.left]
    }

    /// Call this once they have been restored. Each branch of a sweep must draw its own.
    pub fn drop_if_shared(&mut self, actor: &Actor) {
        if actor.has_fresh_streams() {
            self.left = 0;
        }
    }
}
