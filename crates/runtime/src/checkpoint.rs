//! Checkpoints, as the loops of a run see them. Whoever runs a model decides when they are due and where they go.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tryst_common::results::End;
use tryst_common::saved::SavedRun;
use tryst_common::time::Ticks;

use crate::mark::Mark;

/// The wall time between two checkpoints, unless the user says otherwise.
pub const INTERVAL: Duration = Duration::from_secs(180);

/// A state from which a run can go on.
#[derive(Clone)]
pub struct Checkpoint {
    /// The end of the output that came before it.
    pub mark: Mark,
    /// The state.
    pub run: Arc<SavedRun>,
}

/// A point between two model times at which a run has halted.
pub struct Halt {
    /// The last time at which anything has happened.
    pub time: Ticks,
    /// Whether it is the pause that [`Checkpoints::pause_after`] has named.
    pub is_pause: bool,
    /// The end of the output that the observer has had. A replay may not have come that far yet.
    pub delivered: Mark,
    /// The state, or why it cannot be saved here.
    pub checkpoint: Result<Checkpoint, String>,
}

/// Keeps the checkpoints of one run.
pub trait Checkpoints {
    /// Whether the run should halt soon. It is asked many times a second.
    fn is_due(&mut self) -> bool;

    /// The time after which the run must halt.
    fn pause_after(&self) -> Option<Ticks> {
        None
    }

    /// The run has halted, and its nodes are about to save their states.
    fn note_halt(&mut self) {}

    /// Keeps a checkpoint. The run then ends in the way that this gives, or goes on.
    fn keep(&mut self, halt: Halt) -> io::Result<Option<End>>;

    /// The newest state, from which an attempt is to start.
    fn latest(&mut self) -> Option<Checkpoint>;

    /// The nodes could not load that state, so it must not be given again.
    fn discard_latest(&mut self, why: &str);
}

/// Says when the next checkpoint is due.
pub struct Timer {
    interval: Duration,
    since: Instant,
}

impl Timer {
    /// The first is due after one interval from now.
    pub fn new(interval: Duration) -> Self {
        Self { interval, since: Instant::now() }
    }

    /// Whether the interval has passed.
    pub fn is_due(&self) -> bool {
        self.since.elapsed() >= self.interval
    }

    /// Call it once a checkpoint is stored, so that a slow one leaves the run its interval.
    pub fn restart(&mut self) {
        self.since = Instant::now();
    }
}

/// Keeps the newest state in memory, for a run that outlives its workers and has no folder.
pub struct InMemory {
    timer: Timer,
    latest: Option<Checkpoint>,
}

impl InMemory {
    /// Takes a checkpoint at this interval.
    pub fn every(interval: Duration) -> Self {
        Self { timer: Timer::new(interval), latest: None }
    }
}

impl Checkpoints for InMemory {
    fn is_due(&mut self) -> bool {
        self.timer.is_due()
    }

    fn keep(&mut self, halt: Halt) -> io::Result<Option<End>> {
        self.latest = halt.checkpoint.ok().or(self.latest.take());
        self.timer.restart();
        Ok(None)
    }

    fn latest(&mut self) -> Option<Checkpoint> {
        self.latest.clone()
    }

    fn discard_latest(&mut self, _: &str) {
        self.latest = None;
    }
}
