//! Exports a run in Chrome's Trace Event format, which Perfetto opens. Each row of the timeline becomes a
//! thread.

use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use super::time_scale::{RunTimes, TimeScale};
use crate::folder::{Activity, Folder, display};

struct Trace<'a> {
    out: &'a mut dyn Write,
    scale: TimeScale,
    /// The thread id of each row that has appeared so far.
    threads: FxHashMap<String, usize>,
}

/// The time scales to try, the best first: one unit of model time as a second, then the nearest powers of a
/// thousand, then the other powers of ten.
///
/// The format gives times in microseconds, and Perfetto keeps them as 64 bits of nanoseconds. A fraction of a
/// microsecond passes through a float, so each scale comes twice: in nanoseconds up to what a float holds
/// exactly, and in whole microseconds for longer runs.
fn scales() -> Vec<TimeScale> {
    let mut exponents: Vec<i32> = (-30..=12).collect();
    exponents.sort_by_key(|exponent| (exponent % 3 != 0, exponent.abs()));
    let mut scales = Vec::new();
    for exponent in exponents {
        for (second_places, most_ticks) in [(9, 1 << 50), (6, i64::MAX as u64 / 1000)] {
            scales.push(TimeScale {
                unit: None,
                tick_places: second_places + exponent,
                second_places,
                most_ticks,
            });
        }
    }
    scales
}

fn microseconds(scale: TimeScale, ticks: u64) -> Json {
    if scale.second_places == 6 { ticks.into() } else { (ticks as f64 / 1e3).into() }
}

impl Trace<'_> {
    /// Writes an event on the thread of `actor`, declaring that thread first if it is new. The event's `ph`
    /// is its type: `M` for metadata, `X` for a span, `C` for a counter and `i` for an instant.
    fn add(&mut self, actor: &str, time: f64, mut event: Json) -> Result<()> {
        if !self.threads.contains_key(actor) {
            self.threads.insert(actor.to_owned(), self.threads.len() + 1);
            self.add(actor, 0.0, json!({ "ph": "M", "name": "thread_name", "args": { "name": actor } }))?;
        }
        event["pid"] = 1.into();
        event["tid"] = self.threads[actor].into();
        event["ts"] = microseconds(self.scale, self.scale.ticks(time));
        Ok(write!(self.out, ",\n{event}")?)
    }
}

pub fn write(folder: &Folder, out: &mut dyn Write) -> Result<Vec<String>> {
    let times = RunTimes::of(folder)?;
    let scale = times.choose(&scales(), RunTimes::is_nearly_exact_in)?;
    let mut model = display(&folder.summary["run"]["model"]);
    model.extend(scale.scaling_remark().map(|remark| format!(" ({remark})")));
    let title = json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": model } });
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{title}")?;
    let mut trace = Trace { out, scale, threads: FxHashMap::default() };
    // A transfer is drawn as an arrow, which Perfetto calls a flow, between two events that share its number.
    let mut flows = 0u64;
    folder.each_activity(|Activity { time, actor, name, value }| match &*name {
        "span" => {
            let name = match value.counterpart() {
                None => value.state.to_string(),
                Some(task) if value.is_of_core() && value.state == "running" => task,
                Some(task) if value.is_of_core() => format!("{task}: {}", value.state),
                Some(counterpart) => format!("{} {counterpart}", value.state),
            };
            let duration = microseconds(scale, scale.ticks(value.to).saturating_sub(scale.ticks(value.from)));
            trace.add(&value.row_name(&actor), value.from, json!({ "ph": "X", "cat": value.state, "name": name, "dur": duration, "args": { "operation": value.what } }))
        }
        "transfer" => {
            flows += 1;
            let end = |name, way: &str| json!({ "ph": "X", "cat": "transfer", "name": name, "dur": 0, "bind_id": format!("{flows:#x}"), way: true });
            trace.add(&value.sender, value.sent, end(format!("send to {actor}"), "flow_out"))?;
            trace.add(&actor, time, end(format!("recv {}", value.port), "flow_in"))
        }
        "level" => trace.add(&actor, time, json!({ "ph": "C", "name": format!("{actor}: {}", value.name), "args": { "value": value.value } })),
        _ => Ok(()),
    })?;
    folder.each_record(|record| {
        trace.add(&record.actor, record.time, json!({ "ph": "i", "s": "t", "cat": "record", "name": record.name, "args": { "value": record.text() } }))
    })?;
    writeln!(trace.out, "\n]}}")?;
    Ok(times.remarks(scale))
}
