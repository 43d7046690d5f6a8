//! Drawing the durations of delays.

use anyhow::Result;
use tryst_node::api::{Actor, Distribution};

const BATCH: usize = 8;

/// Durations that are drawn several at a time, which lets the processor overlap their logarithms.
///
/// They are the same as single draws only if the actor draws nothing else in between.
pub struct Durations {
    distribution: Distribution,
    drawn: [f64; BATCH],
    /// The position in `drawn` of the first that has not been used.
    next: usize,
}

impl Durations {
    pub fn new(distribution: Distribution) -> Self {
        Self { distribution, drawn: [0.0; BATCH], next: BATCH }
    }

    #[inline(always)]
    pub fn next(&mut self, actor: &mut Actor) -> f64 {
        if self.next >= BATCH {
            let random = actor.random();
            self.drawn = std::array::from_fn(|_| self.distribution.draw(random));
            self.next = 0;
        }
        self.next += 1;
        self.drawn[self.next - 1]
    }
}

/// Waits for one draw from a distribution.
#[inline(always)]
pub fn delay_by<'a>(
    actor: &'a mut Actor,
    distribution: &Distribution,
) -> impl Future<Output = Result<()>> + use<'a> {
    let duration = distribution.draw(actor.random());
    actor.delay(duration)
}
