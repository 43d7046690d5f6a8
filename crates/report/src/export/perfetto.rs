//! The Trace Event format, which Perfetto opens.

use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use super::clock::{Clock, Extent};
use crate::folder::{Activity, Folder, text};

struct Trace<'a> {
    out: &'a mut dyn Write,
    clock: Clock,
    threads: FxHashMap<String, usize>,
}

/// The format gives times in microseconds, and Perfetto keeps them as 64 bits of nanoseconds. A fraction passes
/// through a float, so long runs must do with whole microseconds. The first choice is to show a unit of model
/// time as a second, and the next to scale it by as few thousands as will do.
fn clocks() -> Vec<Clock> {
    let mut scales: Vec<i32> = (-30..=12).collect();
    scales.sort_by_key(|scale| (scale % 3 != 0, scale.abs()));
    let both = |scale| {
        [(9, 1 << 50), (6, i64::MAX as u64 / 1000)].map(|(shown_places, most_ticks)| Clock {
            places: shown_places + scale,
            shown_places,
            most_ticks,
        })
    };
    scales.into_iter().flat_map(both).collect()
}

fn microseconds(clock: Clock, ticks: u64) -> Json {
    if clock.shown_places == 6 { ticks.into() } else { (ticks as f64 / 1e3).into() }
}

impl Trace<'_> {
    fn add(&mut self, actor: &str, time: f64, mut event: Json) -> Result<()> {
        if !self.threads.contains_key(actor) {
            self.threads.insert(actor.to_owned(), self.threads.len() + 1);
            self.add(actor, 0.0, json!({ "ph": "M", "name": "thread_name", "args": { "name": actor } }))?;
        }
        event["pid"] = 1.into();
        event["tid"] = self.threads[actor].into();
        event["ts"] = microseconds(self.clock, self.clock.ticks(time));
        Ok(write!(self.out, ",\n{event}")?)
    }
}

pub fn write(folder: &Folder, out: &mut dyn Write) -> Result<Vec<String>> {
    let extent = Extent::of(folder)?;
    let clock = extent.choose(&clocks(), Extent::is_nearly_exact_in)?;
    let mut model = text(&folder.summary["run"]["model"]);
    model.extend(clock.scale().map(|scale| format!(" ({scale})")));
    let title = json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": model } });
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{title}")?;
    let (mut trace, mut flows) = (Trace { out, clock, threads: FxHashMap::default() }, 0u64);
    folder.each_activity(|Activity { time, actor, name, value }| match &*name {
        "span" => {
            let name = match value.whom() {
                None => value.state.to_string(),
                Some(task) if value.is_of_core() && value.state == "running" => task,
                Some(task) if value.is_of_core() => format!("{task}: {}", value.state),
                Some(whom) => format!("{} {whom}", value.state),
            };
            let duration = microseconds(clock, clock.ticks(value.to).saturating_sub(clock.ticks(value.from)));
            trace.add(&value.lane_name(&actor), value.from, json!({ "ph": "X", "cat": value.state, "name": name, "dur": duration, "args": { "operation": value.what } }))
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
    Ok(extent.remarks(clock))
}
