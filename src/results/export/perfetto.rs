//! The Trace Event format, which Perfetto opens. A unit of model time is shown as a second.

use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use crate::results::folder::{Activity, Folder};

struct Trace<'a> {
    out: &'a mut dyn Write,
    threads: FxHashMap<String, usize>,
}

fn nanoseconds(time: f64) -> f64 {
    (time * 1e9).round()
}

impl Trace<'_> {
    fn add(&mut self, actor: &str, time: f64, mut event: Json) -> Result<()> {
        if !self.threads.contains_key(actor) {
            self.threads.insert(actor.to_owned(), self.threads.len() + 1);
            self.add(actor, 0.0, json!({ "ph": "M", "name": "thread_name", "args": { "name": actor } }))?;
        }
        (event["pid"], event["tid"], event["ts"]) =
            (1.into(), self.threads[actor].into(), (nanoseconds(time) / 1e3).into());
        Ok(write!(self.out, ",\n{event}")?)
    }
}

pub fn write(folder: &Folder, out: &mut dyn Write) -> Result<()> {
    let title = json!({ "ph": "M", "name": "process_name", "pid": 1, "args": { "name": folder.summary["run"]["model"] } });
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{title}")?;
    let (mut trace, mut flows) = (Trace { out, threads: FxHashMap::default() }, 0u64);
    folder.each_activity(|Activity { time, actor, name, value }| match &*name {
        "span" => {
            let name = match value.whom() {
                None => value.state.to_string(),
                Some(task) if value.is_of_core() && value.state == "running" => task,
                Some(task) if value.is_of_core() => format!("{task}: {}", value.state),
                Some(whom) => format!("{} {whom}", value.state),
            };
            let duration = (nanoseconds(value.to) - nanoseconds(value.from)) / 1e3;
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
    Ok(writeln!(trace.out, "\n]}}")?)
}
