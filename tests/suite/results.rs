//! The timeline, and what the commands make of a result folder. `tests/readers` has other programs read the exports.

use serde_json::{Value as Json, json};

use crate::support::{Desk, assert_has, wires};

const MAPPED: &str = "model.mapping = 'm.map'
[actors.feed]\ncode = 'for i = 1, 3 do send(\"out\", i) end delay(1) level(\"left\", 0)'
[actors.task]\ncode = 'function fire() record(\"got\", recv(\"in\")) end function postfire() return now() < 4 end'
[actors.cpu]\nkind = 'processor'";

fn mapped() -> Desk {
    Desk::new()
        .with("m.toml", MAPPED.to_owned() + &wires("feed.out task.in capacity=5"))
        .with("m.map", "task cpu time=2")
}

fn timeline(desk: &Desk, flags: &str) -> Vec<Json> {
    assert_eq!(desk.tryst(&format!("run m.toml --out out {flags}")).status, Some(0));
    desk.read("out/timeline.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn of(lines: &[Json], actor: &str, name: &str) -> Json {
    lines
        .iter()
        .filter(|line| line["actor"] == actor && line["name"] == name)
        .map(|line| line["value"].clone())
        .collect()
}

#[test]
fn the_timeline_has_waits_firings_transfers_and_levels() {
    let lines = timeline(&mapped(), "--trace");
    let firing = |from: f64| json!({ "from": from, "on": "cpu", "state": "running", "to": from + 2.0, "what": "FIRE_BEGIN" });
    assert_eq!(of(&lines, "task", "span"), json!([firing(0.0), firing(2.0)]));
    assert_eq!(
        of(&lines, "feed", "span"),
        json!([{ "from": 0.0, "state": "delayed", "to": 1.0, "what": "delay" }])
    );
    let sent = json!({ "port": "in", "sender": "feed", "sent": 0.0 });
    assert_eq!(
        (of(&lines, "task", "transfer"), of(&lines, "task", "unreceived")),
        (json!([sent, sent]), json!([sent]))
    );
    assert_eq!(of(&lines, "feed", "level"), json!([{ "name": "left", "value": 0.0 }]));
}

#[test]
fn a_trace_can_be_limited_by_actor_and_time() {
    let desk = mapped();
    let lines = timeline(
        &desk,
        "--trace-actors task --trace-from 2500ms --trace-until 3 --nodes 2 --placement round-robin",
    );
    assert!(lines.iter().all(|line| line["actor"] == "task"));
    let spans = of(&lines, "task", "span");
    assert_eq!((&spans[0]["from"], &spans[0]["to"], &spans[1]), (&json!(2.5), &json!(3.0), &Json::Null));
    timeline(&desk, "--trace-actors task --trace-from 4");
    assert_eq!(desk.read("out/events.jsonl"), "{\"iteration\":4,\"time\":4.0,\"event\":\"task.FIRE_END\"}\n");
    assert_has(&desk.tryst("run m.toml --trace-actors tsak").stderr, "did you mean `task`?");
    assert_has(&desk.tryst("run m.toml --trace-from 3 --trace-until 1").stderr, "end before it starts");
}

#[test]
fn a_report_names_the_bottleneck_and_does_without_a_trace() {
    let desk = mapped();
    assert_has(
        &desk.tryst("run m.toml --report --nodes 2 --placement round-robin").stderr,
        "out/report.html",
    );
    for part in [
        "bottleneck is <b>cpu</b>, which is busy 100%",
        "node 1",
        "out to in, holds 5: 2",
        "values between feed and task.in",
    ] {
        assert_has(&desk.read("out/report.html"), part);
    }
    desk.tryst("run m.toml --out out");
    assert!(!desk.path("out/report.html").exists());
    assert_eq!(desk.tryst("report out").stdout, "out/report.html\n");
    assert_has(&desk.read("out/report.html"), "run with --trace or --report");
    assert_has(&desk.tryst("export out --format vcd").stderr, "run the model with --trace");
}

#[test]
fn a_folder_that_is_missing_damaged_or_from_the_future_is_refused() {
    let desk = mapped();
    desk.tryst("run m.toml --out out --trace");
    let later = desk.read("out/summary.json").replace("\"format\": 1", "\"format\": 99");
    let desk = desk.with("later/summary.json", later).with("out/timeline.jsonl", "{\"time\":");
    for (line, message) in [
        ("report .", "not a result folder"),
        ("report out", "timeline.jsonl:1: this line is damaged"),
        ("diff out later", "upgrade"),
    ] {
        let ran = desk.tryst(line);
        assert_eq!(ran.status, Some(2));
        assert_has(&ran.stderr, message);
    }
}

#[test]
fn diff_finds_the_first_parting_even_between_records() {
    let model = "params.late = 2\nactors.a.code = 'delay(1) record(\"x\", 1) delay(params.late) observe(\"t\", now()) delay(9 - now()) record(\"x\", 2)'";
    let desk = Desk::new().with("m.toml", model);
    for flags in ["a", "b --nodes 2 --placement round-robin", "c --set late=4"] {
        desk.tryst(&format!("run m.toml --trace --out {flags}"));
    }
    let (same, other) = (desk.tryst("diff a b"), desk.tryst("diff a c"));
    assert_eq!((same.status, other.status), (Some(0), Some(1)));
    assert_has(&other.stdout, "They first part at time 3, in line 2 of timeline.jsonl");
    assert!(
        other.stdout.lines().any(|line| line.split_whitespace().eq(["t.mean", "3", "5", "+66.67%"])),
        "{other:?}"
    );
}
