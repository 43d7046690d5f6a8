//! Records, traces, and output too large to hold.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Desk, Ran};

#[test]
fn records_and_events_are_json_lines() {
    let desk = Desk::new().with(
        "m.toml",
        r#"[actors.a]
        code = 'delay(0.5) record("say \"x\"\n", {1, {k = 0/0}}) propose("e") print("p", 1)'"#,
    );
    desk.tryst("run m.toml --out out --trace");
    let records = r#"{"time":0.5,"actor":"a","name":"say \"x\"\n","value":[1,{"k":"nan"}]}
{"time":0.5,"actor":"a","name":"print","value":"p\t1"}
"#;
    assert_eq!(desk.read("out/records.jsonl"), records);
    assert_eq!(desk.read("out/events.jsonl"), "{\"iteration\":1,\"time\":0.5,\"event\":\"a.e\"}\n");
    desk.tryst("run m.toml --out out");
    assert!(!desk.path("out/events.jsonl").exists(), "an earlier run's trace was left");
}

#[test]
fn an_instant_too_large_for_memory_and_large_values_both_ways_are_the_same_on_workers() {
    let model = "[actors.a]\ncount = 2\ncode = '''
        local filler = ('x'):rep(1000)
        for i = 1, 40 do send('out', filler:rep(500)) end
        for i = 1, 20000 do record('line', filler .. i) end
        for i = 1, 40 do record('length', #recv('in')) end'''
        [[channels]]\neach = 2\nfrom = 'a[i].out'\nto = 'a[1 - i].in'\ncapacity = inf";
    let desk = Desk::new().with("m.toml", model);
    let [alone, shared] = ["", "--nodes 2 --placement round-robin"].map(|flags| {
        (desk.tryst(&format!("run m.toml --json --out out {flags}")).result(), desk.read("out/records.jsonl"))
    });
    assert_eq!(alone.1.lines().count(), 40_080);
    assert!(alone == shared);
}

#[test]
fn an_endless_run_streams_and_ends_quietly_when_its_reader_leaves() {
    let desk = Desk::new()
        .with("m.toml", "[model]\nresolution = 1\n[actors.a]\ncode = 'while true do print(1) delay(1) end'");
    for flags in ["", "--nodes 2 --placement round-robin"] {
        let mut child = desk
            .command(&format!("run m.toml {flags}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().nth(2).unwrap().unwrap(), "[2] a: 1");
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
    }
}
