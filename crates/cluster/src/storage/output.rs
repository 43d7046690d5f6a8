//! A run's output as it is stored: lines of JSON, gzipped a batch at a time.

use std::borrow::Cow;
use std::io;
use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};
use flate2::Compression;
use flate2::write::{GzEncoder, MultiGzDecoder};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tryst_common::hash;
use tryst_common::value::{Json, Value};
use tryst_coordinator::summary::Summary;
use tryst_coordinator::{End, Record, TracedEvent};
use tryst_runtime::replay::Mark;

use super::records::Run;

/// One line of stored output. `V` is the type that a value is written from or read into.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputLine<'a, V> {
    /// A value that an actor recorded or printed.
    Record {
        /// The model time.
        time: f64,
        /// The actor's name.
        actor: Cow<'a, str>,
        /// The name under which it was recorded.
        name: Cow<'a, str>,
        /// The value, as JSON.
        value: V,
        /// The text that a terminal shows for a value that JSON cannot express, such as `nil` or `nan`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shown: Option<String>,
    },
    /// An entry of the timeline.
    Activity {
        /// The model time.
        time: f64,
        /// The actor's name.
        actor: Cow<'a, str>,
        /// The type of entry, such as `span` or `transfer`.
        name: Cow<'a, str>,
        /// The entry's details.
        value: V,
    },
    /// A Metro II event that was notified.
    Event {
        /// The iteration in which it was notified.
        iteration: u64,
        /// The model time.
        time: f64,
        /// The event, as `actor.event`.
        event: String,
    },
    /// One run of a sweep, as the sweep's journal has it.
    Replication(V),
    /// The last line of a run.
    End {
        /// The text of `summary.json`.
        summary: String,
        /// The summary as a terminal shows it.
        report: String,
    },
}

/// A line as it is read back, with its value left as JSON text.
pub type StoredLine<'a> = OutputLine<'a, Box<RawValue>>;

impl<'a> OutputLine<'a, Json<'a>> {
    /// The line for a record.
    pub fn record(Record { time, actor, name, value, .. }: Record<'a>) -> Self {
        let fits_json = match value {
            Value::Nil => false,
            Value::Float(float) => float.is_finite(),
            Value::Text(_) => value.as_str().is_some(),
            _ => true,
        };
        Self::Record {
            time,
            actor: actor.into(),
            name: name.into(),
            value: Json(value),
            shown: (!fits_json).then(|| value.to_string()),
        }
    }

    /// The line for an entry of the timeline.
    pub fn activity(Record { time, actor, name, value, .. }: Record<'a>) -> Self {
        Self::Activity { time, actor: actor.into(), name: name.into(), value: Json(value) }
    }

    /// The line for a notified event.
    pub fn event(TracedEvent { iteration, time, actor, event, .. }: TracedEvent) -> Self {
        Self::Event { iteration, time, event: format!("{actor}.{event}") }
    }
}

impl<V: Serialize> OutputLine<'_, V> {
    /// Appends this line's JSON and a newline.
    pub(crate) fn append_to(&self, lines: &mut Vec<u8>) {
        serde_json::to_writer(&mut *lines, self).expect("a line is plain data");
        lines.push(b'\n');
    }
}

/// Gzips `bytes`. Packed batches may be concatenated, and still unpack as one stream.
pub fn pack(bytes: &[u8]) -> Vec<u8> {
    if bytes.is_empty() {
        return Vec::new();
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("it writes to memory")
}

/// The [`OutputLine::End`] of a run, gzipped.
pub(crate) fn packed_summary(summary: &Summary, report: &str) -> Vec<u8> {
    let mut line = Vec::new();
    let end: OutputLine<()> = OutputLine::End { summary: summary.json(), report: report.to_owned() };
    end.append_to(&mut line);
    pack(&line)
}

/// As [`packed_summary`], for a run that has no director to give its outcome.
pub(crate) fn packed_summary_without_outcome(run: &Run, end: End, error: &str, date: u64) -> Vec<u8> {
    let digest = format!("{:016x}", run.mark.hash);
    packed_summary(&Summary::short(end, error, run.progress.time, digest, run.facts(date)), "")
}

/// Turns the stored pieces back into lines. A piece may end anywhere, even in the middle of a line.
pub struct Unpacker {
    decoder: MultiGzDecoder<Vec<u8>>,
    /// The count and hash of the lines decoded since the first piece.
    reached: Mark,
    /// The count and hash of the lines handed to the caller. After a rewind, `reached` must come to the same.
    delivered: Mark,
}

impl Default for Unpacker {
    fn default() -> Self {
        Self {
            decoder: MultiGzDecoder::new(Vec::new()),
            reached: Mark::default(),
            delivered: Mark::default(),
        }
    }
}

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("the stored output is damaged: {error}")
}

impl Unpacker {
    /// Begins again at the first piece. The lines that were already handed over will be checked and skipped.
    pub fn rewind(&mut self) {
        *self = Self { delivered: self.delivered, ..Self::default() };
    }

    /// Decodes the next piece, and hands each new line that is complete to `take`.
    pub fn feed(&mut self, piece: &[u8], mut take: impl FnMut(StoredLine) -> io::Result<()>) -> Result<()> {
        // Decode in small parts to bound the memory, since gzip can expand a thousandfold.
        for part in piece.chunks(16 << 10) {
            let searched = self.decoder.get_ref().len();
            self.decoder.write_all(part).and_then(|()| self.decoder.flush()).map_err(damaged)?;
            let text = self.decoder.get_mut();
            let whole = text[searched..]
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |last| searched + last + 1);
            for line in text[..whole].split_inclusive(|&byte| byte == b'\n') {
                self.reached.count += 1;
                self.reached.hash = hash::named(self.reached.hash, line);
                if self.reached.count > self.delivered.count {
                    self.delivered = self.reached;
                    let line = serde_json::from_slice(line).map_err(damaged)?;
                    take(line).context("cannot write the output")?;
                }
                ensure!(
                    self.reached.count < self.delivered.count || self.reached == self.delivered,
                    "the stored output changed while it was being read; fetch it again"
                );
            }
            text.drain(..whole);
        }
        Ok(())
    }
}
