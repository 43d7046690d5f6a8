//! Runs several futures side by side on one thread, in a repeatable order.

use std::future::poll_fn;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

/// Futures that are always polled in the order in which they were added.
///
/// `FuturesUnordered` polls in the order of waking, which tokio's channels choose at random. With that, a
/// seed would not replay a simulated cluster.
pub struct FutureSet<'a, T>(Vec<LocalBoxFuture<'a, T>>);

impl<T> Default for FutureSet<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, T> FutureSet<'a, T> {
    pub fn push(&mut self, future: impl Future<Output = T> + 'a) {
        self.0.push(future.boxed_local());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits until one future is done, and returns its result. With no futures it waits for ever. Dropping
    /// this call, as `select!` does, loses no result.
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
