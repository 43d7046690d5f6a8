//! Decides when a director's output is delivered.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tryst_coordinator::{Observer, Record, TracedEvent};

use crate::delivery::{Delivery, PendingOutput};
use crate::storage::records::Run;

/// How often the output of a young run is delivered.
pub const DELIVERY_INTERVAL: Duration = Duration::from_millis(250);
/// The most intervals between two deliveries of an old run.
const LONGEST_STRIDE: u64 = 32;
/// A run without output makes an empty delivery after this many intervals, which updates its record.
const QUIET_INTERVALS: u64 = 8;

/// An observer that gathers a director's output into deliveries. Clones share the pending output.
pub struct Batcher<F> {
    /// Stays locked while a delivery is sent, so that deliveries from two threads keep their order.
    pending: Arc<Mutex<PendingOutput>>,
    batch_bytes: usize,
    pub(super) send: Arc<F>,
}

impl<F> Clone for Batcher<F> {
    fn clone(&self) -> Self {
        Self { pending: self.pending.clone(), send: self.send.clone(), ..*self }
    }
}

impl<F: Fn(Delivery) -> io::Result<()>> Batcher<F> {
    /// It calls `send` whenever `batch_bytes` of output are pending, and at the end of an interval.
    pub fn new(run: &Run, batch_bytes: usize, send: F) -> Self {
        Self { pending: Arc::new(Mutex::new(PendingOutput::new(run))), batch_bytes, send: Arc::new(send) }
    }

    /// Call this after each [`DELIVERY_INTERVAL`], with the number of intervals so far.
    pub fn end_interval(&self, intervals: u64) -> io::Result<()> {
        let mut pending = self.pending();
        // Each delivery is an object in the storage, so they come less often as the run grows older.
        let stride = (intervals / 128).next_power_of_two().min(LONGEST_STRIDE);
        if intervals.is_multiple_of(stride)
            && (pending.bytes() > 0 || intervals.is_multiple_of(QUIET_INTERVALS))
        {
            (self.send)(pending.deliver())?;
        }
        Ok(())
    }

    /// Delivers what `make` takes from the pending output.
    pub fn deliver(&self, make: impl FnOnce(&mut PendingOutput) -> Delivery) -> io::Result<()> {
        let mut pending = self.pending();
        (self.send)(make(&mut pending))
    }

    /// The output that has not been delivered yet.
    pub fn pending(&self) -> MutexGuard<'_, PendingOutput> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, add: impl FnOnce(&mut PendingOutput) -> io::Result<()>) -> io::Result<()> {
        let mut pending = self.pending();
        add(&mut pending)?;
        if pending.bytes() >= self.batch_bytes {
            (self.send)(pending.deliver())?;
        }
        Ok(())
    }
}

impl<F: Fn(Delivery) -> io::Result<()>> Observer for Batcher<F> {
    fn record(&mut self, record: Record) -> io::Result<()> {
        self.add(|pending| pending.record(record))
    }

    fn activity(&mut self, line: Record) -> io::Result<()> {
        self.add(|pending| pending.activity(line))
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.add(|pending| pending.event(event))
    }
}
