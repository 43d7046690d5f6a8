//! Traces recorded from Ptolemy II's Metro II director.

use std::fs;

use tryst::End;

use crate::network::Run;
use crate::support::{project, run_mapped};

fn read(case: &str, file: &str) -> String {
    fs::read_to_string(project("../shared/ptolemy/traces").join(case).join(file)).unwrap()
}

fn script(actor: &toml::Value) -> String {
    let steps = actor.get("steps").map(|steps| {
        let proposals = steps.as_array().unwrap().iter().map(|step| {
            let events = step.as_array().unwrap().iter().map(|event| {
                format!("{{ {}, after = {} }}, ", event["event"], event.get("delay").unwrap_or(&0.into()))
            });
            format!("propose{{ {} several = true }} ", events.collect::<String>())
        });
        format!("propose('PROCESS') {}", proposals.collect::<String>())
    });
    format!(
        "fired = 0
        function prefire() return {} end
        function fire() {} end
        function postfire() fired = fired + 1 return fired ~= {} end",
        actor.get("prefire").unwrap_or(&true.into()),
        steps.unwrap_or_default(),
        actor.get("firings").unwrap_or(&0.into())
    )
}

fn run(name: &str) -> Run {
    let mut case: toml::Table = read(name, "case.toml").parse().unwrap();
    let actors = case.remove("actors").unwrap();
    let mut model = format!("[model]\ndirector = 'metro2'\nmatching = 'ptolemy'\n{case}");
    for actor in actors.as_array().unwrap() {
        let resumable = actor["kind"].as_str() == Some("resumable");
        model +=
            &format!("[actors.{}]\nresumable = {resumable}\ncode = '''{}'''\n", actor["name"], script(actor));
    }
    run_mapped(&model, &read(name, "mapping.txt"))
}

fn trace(run: &Run) -> Vec<String> {
    run.transcript
        .events
        .iter()
        .map(|(iteration, time, event)| format!("{iteration} {time:?} .{event}"))
        .collect()
}

#[test]
#[ignore = "it needs ../shared"]
fn seven_traces_match_event_for_event() {
    for case in [
        "begin-end-pairs",
        "finished-partner",
        "no-mapping",
        "pair-begin",
        "pipeline",
        "shared-resource",
        "two-proposals",
    ] {
        assert_eq!(trace(&run(case)), read(case, "expected.txt").lines().collect::<Vec<_>>(), "{case}");
    }
}

#[test]
#[ignore = "it needs ../shared"]
fn a_false_prefire_holds_the_actor_back() {
    let ran = run("prefire-false");
    assert_eq!((ran.outcome.end, ran.events().len()), (End::Iterations, 0));
}

#[test]
#[ignore = "it needs ../shared"]
fn a_timed_event_is_never_notified_early() {
    let ran = run("timed-periods");
    let ticks = |name: &str| -> Vec<f64> {
        ran.transcript.events.iter().filter(|event| event.2 == name).map(|event| event.1).collect()
    };
    assert_eq!((ticks("Fast.tick"), ticks("Slow.tick")), (vec![2.0, 4.0, 6.0, 8.0], vec![3.0, 6.0, 9.0]));
}

#[test]
#[ignore = "it needs ../shared"]
fn nothing_runs_past_the_stop_time() {
    let (ran, upstream) = (run("stop-time"), read("stop-time", "expected.txt"));
    assert_eq!(trace(&ran), upstream.lines().filter(|line| !line.contains("4.5")).collect::<Vec<_>>());
    assert_eq!((ran.outcome.end, ran.outcome.time), (End::StopTime, 3.0));
}
