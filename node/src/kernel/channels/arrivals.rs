//! A running count of the values that have arrived on a port's links, so that `available` does not
//! cost more as the links grow many.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tryst_common::time::Ticks;

#[derive(Default)]
pub struct Arrivals {
    /// The values that the links hold, whether they have arrived or not.
    held: usize,
    /// When values arrive. A time that has come stays until the next call that knows the present time.
    coming: BinaryHeap<Reverse<Ticks>>,
}

impl Arrivals {
    /// How many values have arrived and not been received.
    pub fn arrived(&mut self, now: Ticks) -> usize {
        self.forget_up_to(now);
        self.held - self.coming.len()
    }

    #[inline(never)]
    pub fn count_sent(&mut self, arrival: Ticks, now: Ticks) {
        self.held += 1;
        self.coming.push(Reverse(arrival));
        self.forget_up_to(now);
    }

    #[inline]
    pub fn count_received(&mut self) {
        self.held -= 1;
    }

    fn forget_up_to(&mut self, now: Ticks) {
        while self.coming.peek().is_some_and(|&Reverse(time)| time <= now) {
            self.coming.pop();
        }
    }
}
