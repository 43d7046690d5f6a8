//! A member's work that goes on side by side.

use std::future::poll_fn;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

/// They are polled in the order begun. `FuturesUnordered` goes by the order of waking, which tokio's
/// channels draw at random, and then no seed would replay a simulated cluster.
pub struct Duties<'a, T>(Vec<LocalBoxFuture<'a, T>>);

impl<T> Default for Duties<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, T> Duties<'a, T> {
    pub fn begin(&mut self, duty: impl Future<Output = T> + 'a) {
        self.0.push(duty.boxed_local());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits for ever if there is none. Cancelling this loses nothing.
    pub async fn next_done(&mut self) -> T {
        poll_fn(|context| {
            for position in 0..self.0.len() {
                if let Poll::Ready(done) = self.0[position].poll_unpin(context) {
                    drop(self.0.remove(position));
                    return Poll::Ready(done);
                }
            }
            Poll::Pending
        })
        .await
    }
}
