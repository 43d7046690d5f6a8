//! Tells how far a run's output has come.

use serde::{Deserialize, Serialize};
use tryst_common::hash;
use tryst_coordinator::{Record, TracedEvent};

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
