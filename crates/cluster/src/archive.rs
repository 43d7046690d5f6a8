//! A run's output as etcd holds it: lines of JSON, gzipped a batch at a time.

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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line<'a, V> {
    Record {
        time: f64,
        actor: Cow<'a, str>,
        name: Cow<'a, str>,
        value: V,
        /// How people see the value, where its JSON does not tell.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shown: Option<String>,
    },
    /// A line of the timeline.
    Activity {
        time: f64,
        actor: Cow<'a, str>,
        name: Cow<'a, str>,
        value: V,
    },
    Event {
        iteration: u64,
        time: f64,
        event: String,
    },
    /// The last: `summary.json`, and the summary for people.
    End {
        summary: String,
        report: String,
    },
}

pub type StoredLine<'a> = Line<'a, Box<RawValue>>;

impl<'a> Line<'a, Json<'a>> {
    pub fn record(Record { time, actor, name, value, .. }: Record<'a>) -> Self {
        let is_plain = match value {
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
            shown: (!is_plain).then(|| value.to_string()),
        }
    }

    pub fn activity(Record { time, actor, name, value, .. }: Record<'a>) -> Self {
        Self::Activity { time, actor: actor.into(), name: name.into(), value: Json(value) }
    }

    pub fn event(TracedEvent { iteration, time, actor, event, .. }: TracedEvent) -> Self {
        Self::Event { iteration, time, event: format!("{actor}.{event}") }
    }

    pub fn append_to(&self, lines: &mut Vec<u8>) {
        serde_json::to_writer(&mut *lines, self).expect("a line is plain data");
        lines.push(b'\n');
    }
}

pub fn pack(bytes: &[u8]) -> Vec<u8> {
    if bytes.is_empty() {
        return Vec::new();
    }
    let mut packer = GzEncoder::new(Vec::new(), Compression::new(2));
    packer.write_all(bytes).and_then(|()| packer.finish()).expect("it writes to memory")
}

/// Packed.
pub fn closing_lines(summary: &Summary, report: &str) -> Vec<u8> {
    let mut line = Vec::new();
    Line::End { summary: summary.json(), report: report.to_owned() }.append_to(&mut line);
    pack(&line)
}

/// For a run that no director can sum up.
pub fn closing_without_outcome(run: &Run, end: End, error: &str, date: u64) -> Vec<u8> {
    let digest = format!("{:016x}", run.mark.hash);
    closing_lines(&Summary::short(end, error, run.progress.time, digest, run.facts(date)), "")
}

/// Takes the pieces in order, wherever they were cut.
pub struct Unpacker {
    decoder: MultiGzDecoder<Vec<u8>>,
    /// The lines since the first piece.
    reached: Mark,
    /// The lines that have been handed over. After a rewind, `reached` must come to the same mark.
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
    /// Begins again at the first piece. No line is handed over twice.
    pub fn rewind(&mut self) {
        *self = Self { delivered: self.delivered, ..Self::default() };
    }

    pub fn feed(&mut self, piece: &[u8], mut take: impl FnMut(StoredLine) -> io::Result<()>) -> Result<()> {
        // A little at a time, since it may swell a thousandfold.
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
