//! `tryst search`, and the tables that its designs are written with.

mod answers;
mod designs;
mod field;
mod mistakes;
mod repeating;

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::support::Desk;

/// Four tasks whose loads add up to 1.4, and some identical cores.
const TASKS: &str = r#"
model.stop_time = 40
params = { cores = 2, costs = [4, 3, 2, 5] }
[actors]
core = { kind = "processor", count = "cores" }
task = { kind = "task", count = 4, params = { period = 10, cost = "=costs[index + 1]" } }
"#;

/// Searches into the folder `search`, and gives the summary. The status must be the one that goes with that.
fn search(desk: &Desk, line: &str) -> Json {
    let ran = desk.tryst(&format!("search {line} --json"));
    assert!(matches!(ran.status, Some(0 | 3)), "{line}: {ran:?}");
    let summary: Json = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(ran.status == Some(3), summary["front"] == Json::Array(Vec::new()));
    summary
}

/// The figures of each design on the front.
fn front(summary: &Json) -> Vec<Vec<f64>> {
    let figures = |design: &Json| {
        design["figures"].as_object().unwrap().values().map(|value| value.as_f64().unwrap()).collect()
    };
    summary["front"].as_array().unwrap().iter().map(figures).collect()
}

/// How many designs the space has, for a search that is complete.
fn size(summary: &Json) -> u64 {
    assert_eq!(summary["complete"], true, "{summary}");
    summary["designs"].as_u64().unwrap() + summary["discarded"].as_u64().unwrap()
}

fn sheet(desk: &Desk, name: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(desk.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
}
