//! Recovery is replay: a new attempt starts from time 0, must reproduce the output already
//! delivered, and delivers only the rest.

use std::io;

use serde::{Deserialize, Serialize};
use tryst_common::hash;
use tryst_coordinator::{Director, Observer, Outcome, Record, TracedEvent};

/// How many faults a run outlives, unless its cluster says otherwise.
pub const RETRIES: u32 = 3;

/// A point in a run's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub count: u64,
    pub hash: u64,
}

impl Mark {
    fn pass(&mut self, time: f64, actor: &str, name: &str) {
        self.count += 1;
        self.hash = hash::named(hash::named(hash::absorb(self.hash, time.to_bits()), actor), name);
    }

    pub fn pass_record(&mut self, record: &Record) {
        self.pass(record.time, record.actor, record.name);
        self.hash = record.value.absorb_into(self.hash);
    }

    pub fn pass_event(&mut self, event: &TracedEvent) {
        self.pass(event.time, event.actor, event.event);
        self.hash = hash::absorb(self.hash, event.iteration);
    }
}

pub struct Replay<'a> {
    observer: &'a mut dyn Observer,
    delivered: Mark,
    reached: Mark,
    has_diverged: bool,
}

/// How an attempt ended that met no fault.
pub enum Finish {
    Whole(Outcome),
    /// The workers failed, not the model.
    Broken(Outcome),
}

impl<'a> Replay<'a> {
    pub fn new(observer: &'a mut dyn Observer, delivered: Mark) -> Self {
        Self { observer, delivered, reached: Mark::default(), has_diverged: false }
    }

    /// All that this attempt and those before it have delivered.
    pub fn delivered(&self) -> Mark {
        if self.reached.count > self.delivered.count { self.reached } else { self.delivered }
    }

    /// For another attempt.
    pub fn rewind(&mut self) {
        (self.delivered, self.reached) = (self.delivered(), Mark::default());
    }

    fn is_new(&mut self) -> io::Result<bool> {
        self.has_diverged = self.reached.count == self.delivered.count && self.reached != self.delivered;
        if self.has_diverged {
            Err(io::Error::other("diverged"))
        } else {
            Ok(self.reached.count > self.delivered.count)
        }
    }

    /// `directed` is how the director's output went. The error is the observer's.
    pub fn finish(&mut self, mut director: Director, directed: io::Result<()>) -> io::Result<Finish> {
        let delivered = directed.and_then(|()| director.deliver_rest(self));
        if !self.has_diverged {
            delivered?;
        }
        if (self.has_diverged || self.reached.count < self.delivered.count) && !director.is_cut_short() {
            return Ok(Finish::Broken(director.abandon(format!(
                "the replay diverged: it did not reproduce the {} records and events already delivered; \
                 does a Rust actor or solver read a clock, a file or shared state?",
                self.delivered.count
            ))));
        }
        director.finish(&mut ()).map(Finish::Whole)
    }
}

impl Observer for Replay<'_> {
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
