//! Recovery by replay: a new attempt starts from the last checkpoint, or else from time 0. It must reproduce the
//! output that earlier attempts delivered, and delivers only the rest.

use std::io;
use std::sync::Arc;

use tryst_common::setup::Setup;
use tryst_coordinator::{Director, End, Observer, Outcome, Reached, Record, TracedEvent};

use crate::checkpoint::{Checkpoint, Checkpoints, Halt};
pub use crate::mark::Mark;

/// How many faults a run outlives, unless its cluster's config says otherwise.
pub const RETRIES: u32 = 3;

/// How an attempt ended, if no fault cut it short.
pub enum AttemptEnd {
    /// The run came to an end of its own, which may be an actor's failure or an interrupt.
    Completed(Outcome),
    /// The run cannot be finished: its replay diverged, or its retries are used up.
    Abandoned(Outcome),
}

/// An observer that checks and drops the output of earlier attempts, and passes on what is new.
pub struct Replay<'a> {
    observer: &'a mut dyn Observer,
    /// Where the output of earlier attempts ends.
    delivered: Mark,
    /// How far this attempt has come.
    reached: Mark,
    has_diverged: bool,
    checkpoints: Option<&'a mut dyn Checkpoints>,
    /// Whether a checkpoint has been taken since [`Self::take_has_saved`].
    has_saved: bool,
}

impl<'a> Replay<'a> {
    /// The observer has already been given the output up to `delivered`.
    pub fn new(observer: &'a mut dyn Observer, delivered: Mark) -> Self {
        Self {
            observer,
            delivered,
            reached: Mark::default(),
            has_diverged: false,
            checkpoints: None,
            has_saved: false,
        }
    }

    /// The same, for a run that takes checkpoints and starts from the latest.
    pub fn with_checkpoints(self, checkpoints: &'a mut dyn Checkpoints) -> Self {
        Self { checkpoints: Some(checkpoints), ..self }
    }

    /// Whether the run takes checkpoints.
    pub(crate) fn has_checkpoints(&self) -> bool {
        self.checkpoints.is_some()
    }

    /// Whether a state has been saved since the last call. A run that has got so far may use its retries anew.
    pub fn take_has_saved(&mut self) -> bool {
        std::mem::take(&mut self.has_saved)
    }

    /// The observer itself, for a run that will never be replayed.
    pub(crate) fn observer(&mut self) -> &mut dyn Observer {
        self.observer
    }

    /// The end of all that this attempt and those before it have delivered.
    pub fn delivered(&self) -> Mark {
        if self.reached.count > self.delivered.count { self.reached } else { self.delivered }
    }

    /// Prepares for the run to start again, and tells a setup where to start and where to pause.
    pub(crate) fn rewind(&mut self, setup: &mut Setup) {
        let latest = self.checkpoints.as_mut().and_then(|checkpoints| checkpoints.latest());
        self.delivered = self.delivered();
        self.reached = latest.as_ref().map_or(Mark::default(), |latest| latest.mark);
        setup.saved = latest.map(|latest| latest.run);
        setup.pause_after = self.checkpoints.as_ref().and_then(|checkpoints| checkpoints.pause_after());
        setup.list_events(self.wants_events());
    }

    /// Says whether the run is over because it could not load its checkpoint, which is then not tried again.
    pub(crate) fn discard_if_refused(&mut self, director: &Director) -> bool {
        let refusal = director.refusal_to_restore();
        if let Some((why, checkpoints)) = refusal.zip(self.checkpoints.as_mut()) {
            checkpoints.discard_latest(why);
        }
        refusal.is_some()
    }

    /// Has the run halt soon, if a checkpoint is due.
    pub(crate) fn ask_if_due(&mut self, director: &mut Director) {
        if self.checkpoints.as_mut().is_some_and(|checkpoints| checkpoints.is_due()) {
            director.save_soon();
        }
    }

    /// For a run that has halted: keeps its checkpoint once that is complete, and lets the run go on or ends it.
    pub(crate) fn attend_halt(&mut self, director: &mut Director) -> io::Result<()> {
        director.deliver(self)?;
        let (mark, delivered) = (self.reached, self.delivered());
        let Some(checkpoints) = self.checkpoints.as_mut().filter(|_| !director.is_closing()) else {
            return Ok(());
        };
        checkpoints.note_halt();
        let Some(reached) = director.take_reached() else { return Ok(()) };
        let Reached { time, is_pause, state } = *reached;
        self.has_saved |= state.is_ok();
        let checkpoint = state.map(|run| Checkpoint { mark, run: Arc::new(run) });
        match checkpoints
            .keep(Halt { time, is_pause, delivered, checkpoint })?
            .or(is_pause.then_some(End::Paused))
        {
            Some(end) => director.end_early(end),
            None => director.resume(self)?,
        }
        Ok(())
    }

    /// Whether the line just passed is beyond the earlier output. Fails if the replay has diverged from that.
    fn is_new(&mut self) -> io::Result<bool> {
        self.has_diverged = self.reached.count == self.delivered.count && self.reached != self.delivered;
        if self.has_diverged {
            Err(io::Error::other("diverged"))
        } else {
            Ok(self.reached.count > self.delivered.count)
        }
    }

    /// Delivers the last output, and gives the outcome.
    ///
    /// `output` is the error, if any, with which the output ended the director's loop. A divergence
    /// becomes [`AttemptEnd::Abandoned`], and an error of the observer's own is returned.
    pub fn finish(&mut self, mut director: Director, output: io::Result<()>) -> io::Result<AttemptEnd> {
        let output = output.and_then(|()| director.deliver_rest(self));
        if !self.has_diverged {
            output?;
        }
        let is_incomplete = self.reached.count < self.delivered.count;
        if (self.has_diverged || is_incomplete) && !director.is_cut_short() {
            return Ok(AttemptEnd::Abandoned(director.abandon(format!(
                "the replay diverged: it did not reproduce the {} records and events already delivered; \
                 does a Rust actor or solver read a clock, a file or shared state?",
                self.delivered.count
            ))));
        }
        director.finish(&mut ()).map(AttemptEnd::Completed)
    }
}

impl Observer for Replay<'_> {
    fn wants_events(&self) -> bool {
        self.observer.wants_events()
    }

    fn record(&mut self, record: Record) -> io::Result<()> {
        self.reached.pass_record(&record);
        if self.is_new()? { self.observer.record(record) } else { Ok(()) }
    }

    fn activity(&mut self, line: Record) -> io::Result<()> {
        self.reached.pass_record(&line);
        if self.is_new()? { self.observer.activity(line) } else { Ok(()) }
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.reached.pass_event(&event);
        if self.is_new()? { self.observer.event(event) } else { Ok(()) }
    }
}
