//! A director's checkpoints, which it hands to its coordinator in pieces.

use std::io::{self, Write};
use std::time::Duration;

use tryst_common::time::Resolution;
use tryst_coordinator::End;
use tryst_runtime::checkpoint::{Checkpoint, Checkpoints, Halt};
use tryst_runtime::checkpoint_file::{self, Stored};
use tryst_runtime::key::Key;

use super::batcher::Batcher;
use crate::delivery::{CheckpointPiece, Delivery, PendingOutput};
use crate::storage::records::Run;

/// What a director needs for its checkpoints.
pub struct Saving<'a> {
    /// The one to start from.
    pub stored: Option<Vec<u8>>,
    /// Seals them.
    pub key: Key,
    /// The size of their pieces.
    pub piece_size: usize,
    /// The time since the director started.
    pub uptime: &'a dyn Fn() -> Duration,
}

pub struct DeliveredCheckpoints<'a, F> {
    run: &'a Run,
    resolution: Resolution,
    saving: Saving<'a>,
    output: Batcher<F>,
    /// The uptime at the end of the last checkpoint.
    since: Duration,
    /// The attempt itself may have to go back to it.
    latest: Option<Checkpoint>,
}

impl<'a, F: Fn(Delivery) -> io::Result<()>> DeliveredCheckpoints<'a, F> {
    pub fn new(run: &'a Run, resolution: Resolution, mut saving: Saving<'a>, output: Batcher<F>) -> Self {
        let loaded =
            saving.stored.take().map(|bytes| Stored::<String>::read(bytes)?.checkpoint()).transpose();
        let mut own = Self { run, resolution, since: (saving.uptime)(), saving, output, latest: None };
        match loaded {
            Ok(latest) => own.latest = latest,
            Err(error) => own.discard_latest(&format!("{error:#}")),
        }
        own
    }
}

impl<F: Fn(Delivery) -> io::Result<()>> Checkpoints for DeliveredCheckpoints<'_, F> {
    fn is_due(&mut self) -> bool {
        self.run.checkpoint_every.is_some_and(|interval| (self.saving.uptime)() - self.since >= interval)
    }

    fn keep(&mut self, halt: Halt) -> io::Result<Option<End>> {
        if let Err(why) = &halt.checkpoint {
            self.output.pending().warning = Some(format!("no checkpoint could be taken, since {why}"));
        } else {
            // The output before a checkpoint must be stored first.
            self.output.deliver(PendingOutput::deliver)?;
            let mut pieces = Pieces { output: &self.output, size: self.saving.piece_size, bytes: Vec::new() };
            checkpoint_file::write(&mut pieces, &halt, &self.run.proof, &self.saving.key)?;
            pieces.send(Some(self.resolution.time(halt.time)))?;
            self.latest = halt.checkpoint.ok();
        }
        self.since = (self.saving.uptime)();
        Ok(None)
    }

    fn latest(&mut self) -> Option<Checkpoint> {
        self.latest.clone()
    }

    fn discard_latest(&mut self, why: &str) {
        self.latest = None;
        self.output.pending().warning =
            Some(format!("the replay starts at time 0 and not at the checkpoint, since {why}"));
    }
}

struct Pieces<'a, F> {
    output: &'a Batcher<F>,
    size: usize,
    bytes: Vec<u8>,
}

impl<F: Fn(Delivery) -> io::Result<()>> Pieces<'_, F> {
    fn send(&mut self, completes: Option<f64>) -> io::Result<()> {
        let checkpoint = Some(CheckpointPiece { bytes: std::mem::take(&mut self.bytes), completes });
        self.output.deliver(|_| Delivery { checkpoint, ..Delivery::default() })
    }
}

impl<F: Fn(Delivery) -> io::Result<()>> Write for Pieces<'_, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() == self.size {
            self.send(None)?;
        }
        let length = bytes.len().min(self.size - self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
