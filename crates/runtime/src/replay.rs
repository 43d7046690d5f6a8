//! Recovery by replay: a new attempt starts from time 0, must reproduce the output that earlier attempts
//! delivered, and delivers only the rest.

use std::io;

use serde::{Deserialize, Serialize};
use tryst_common::hash;
use tryst_coordinator::{Director, Observer, Outcome, Record, TracedEvent};

/// How many faults a run outlives, unless its cluster's config says otherwise.
pub const RETRIES: u32 = 3;

/// A position in a run's output. Two attempts that reach equal marks have given the same output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// How many records and events come before it.
    pub count: u64,
    /// The hash of those records and events.
    pub hash: u64,
}

impl Mark {
    fn pass(&mut self, time: f64, actor: &str, name: &str) {
        self.count += 1;
        self.hash = hash::absorb(self.hash, time.to_bits());
        self.hash = hash::named(self.hash, actor);
        self.hash = hash::named(self.hash, name);
    }

    /// Moves past a record, or a line of the timeline.
    pub fn pass_record(&mut self, record: &Record) {
        self.pass(record.time, record.actor, record.name);
        self.hash = record.value.absorb_into(self.hash);
    }

    /// Moves past an event.
    pub fn pass_event(&mut self, event: &TracedEvent) {
        self.pass(event.time, event.actor, event.event);
        self.hash = hash::absorb(self.hash, event.iteration);
    }
}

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
}

impl<'a> Replay<'a> {
    /// The observer has already been given the output up to `delivered`.
    pub fn new(observer: &'a mut dyn Observer, delivered: Mark) -> Self {
        Self { observer, delivered, reached: Mark::default(), has_diverged: false }
    }

    /// The observer itself, for a run that will never be replayed.
    pub(crate) fn observer(&mut self) -> &mut dyn Observer {
        self.observer
    }

    /// The end of all that this attempt and those before it have delivered.
    pub fn delivered(&self) -> Mark {
        if self.reached.count > self.delivered.count { self.reached } else { self.delivered }
    }

    /// Prepares for the run to start again from time 0.
    pub(crate) fn rewind(&mut self) {
        self.delivered = self.delivered();
        self.reached = Mark::default();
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
