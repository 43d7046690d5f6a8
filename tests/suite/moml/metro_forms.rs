//! The Metro II forms of the inner directors, and architectures that their events are mapped onto.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use super::machines::platform;
use super::{METRO, assert_refused, desk, run_and_import};
use crate::support::{Desk, assert_has, everywhere, project, run_to_end};

const KERNEL: &str = "domains.metroII.kernel.MetroII";
const WORK: &str = ".function.board.PtidesPlatformContents.work";

/// The example of a program that speaks the protocol of Ptolemy II's director for SystemC.
pub static PROCESSOR: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let desk = Desk::new();
    let source = project("examples/ptolemy/processor.c");
    let built = run_to_end(Command::new("cc").arg(source).arg("-o").arg(desk.path("processor")));
    assert_eq!(built.status, Some(0), "{built:?}");
    fs::read(desk.path("processor")).unwrap()
});

/// A sensor reads every second, and its platform has 2.5 s to actuate. The firings of `work` are mapped onto `cpu`.
fn mapped(architecture: &str) -> Desk {
    let sketch = format!(
        "function: {KERNEL}CompositeActor {{
          d: {KERNEL}DEDirector
          source: DiscreteClock
          {}
        }}
        cpu: {KERNEL}CompositeActor {{
          d: {KERNEL}SystemCDirector{architecture}
        }}",
        platform(&format!("{KERNEL}Ptides"), "", 2.5)
    );
    let mapping = format!("Work on the processor\n{WORK}.FIRE_BEGIN, Task.Begin\n{WORK}.FIRE_END Task.End\n");
    desk(&format!("{METRO}; stopTime = 6; mappingFileName = 'm.csv'"), &sketch).with("m.csv", mapping)
}

fn script(seconds: f64) -> String {
    format!(r#"while true do propose("Task.Begin"); delay({seconds}); propose("Task.End") end"#)
}

#[test]
fn a_mapped_firing_takes_its_architectures_time_until_a_deadline_is_missed() {
    let on = |seconds| run_and_import(&mapped("").with("cpu.lua", script(seconds)), "--bind cpu=cpu.lua");
    assert_eq!(on(0.25).timed("function.R"), "2@0.25 2@1.25 2@2.25 2@3.25 2@4.25 2@5.25");
    // The first result cannot leave while a job with an earlier timestamp is under way, and the second ends at 3.
    assert_has(
        on(1.5).error(),
        "a deadline is missed at `actuator`: the event of timestamp 2.5 is there at 3",
    );
}

#[test]
fn a_program_that_speaks_ptolemys_protocol_gives_the_same_times_as_a_script() {
    let desk = mapped("; modelFileName = processor; configFileName = costs.csv")
        .with("processor", &*PROCESSOR)
        .with("costs.csv", "Task, 0.25");
    let [alone, shared] = ["", "--nodes 3 --placement round-robin"]
        .map(|flags| desk.tryst(&format!("run m.xml --trust {flags}")));
    for ran in [&alone, &shared] {
        let times: Vec<_> =
            ran.stdout.lines().filter_map(|line| line.strip_suffix("] function: function.R = 2")).collect();
        assert_eq!(times, ["[0.25", "[1.25", "[2.25", "[3.25", "[4.25", "[5.25"], "{ran:?}");
    }
    let untrusted = run_to_end(desk.command("run m.xml").env_remove("TRYST_TRUST"));
    assert_has(&untrusted.stderr, "--trust");
    assert_eq!(untrusted.stdout, "");
}

#[test]
fn a_program_that_dies_stalls_or_talks_nonsense_is_that_actors_error() {
    for (body, problem) in [
        ("echo no licence; exit 3", "no licence"),
        ("echo thinking; exec sleep 600", "thinking"),
        ("echo nonsense >\"$METRO_TEMP/m2event_metro_buffer\"; exec sleep 600", "has sent a bad message"),
    ] {
        let patience = if problem == "thinking" { 1 } else { 60 };
        let desk = mapped(&format!("; modelFileName = broken; timeout = {patience}"))
            .with("broken", format!("#!/bin/sh\n{body}\n"));
        let ran = desk.tryst("run m.xml --trust");
        assert_eq!(ran.status, Some(1), "{ran:?}");
        assert_has(&ran.stderr, "`cpu` failed");
        assert_has(&ran.stderr, problem);
    }
}

#[test]
fn a_firing_that_no_architecture_serves_is_reported_as_stuck() {
    let ran = mapped("").with("cpu.lua", "").tryst("run m.xml --bind cpu=cpu.lua");
    assert_has(&format!("{}{}", ran.stdout, ran.stderr), "board.PtidesPlatformContents.work.FIRE_BEGIN");
}

#[test]
fn an_event_that_the_composite_lacks_is_refused_by_its_line() {
    let desk =
        mapped("; modelFileName = processor").with("m.csv", format!("\n{WORK}s.FIRE_BEGIN, Task.Begin"));
    assert_refused(
        &desk,
        "m.csv:2: `function` has no event `board.PtidesPlatformContents.works.FIRE_BEGIN`; did you mean",
    );
}

#[test]
fn work_that_is_past_its_deadline_shows_even_if_it_never_ends() {
    let run = run_and_import(&mapped("").with("cpu.lua", script(100.0)), "--bind cpu=cpu.lua");
    assert_eq!(run.timed("function.R"), "");
    assert_eq!(run.timed("function.board.PtidesPlatformContents.overdue"), "3.5@6");
}

#[test]
fn a_job_on_a_built_in_processor_keeps_its_place_while_its_composite_goes_on() {
    let desk = mapped("").with("cpu.lua", "").with("m.csv", "");
    let imported = desk.tryst("import m.xml --bind cpu=cpu.lua").stdout;
    let added = "[actors.core]\nkind = 'processor'\n[actors.hog]\ncode = 'propose(\"work\")'";
    let lines = format!(
        "hog.work core time=1.5 priority=5\n{WORK}.FIRE_BEGIN core.FIRE_BEGIN time=0.25\n{WORK}.FIRE_END core.FIRE_END"
    );
    let desk = desk.with("m.toml", format!("{imported}\n{added}")).with("core.map", lines);
    let run = everywhere(&desk.loader("m.toml").mapping(desk.path("core.map")).load().unwrap());
    // The first result, of timestamp 2.5, cannot leave until the job of timestamp 1 has ended.
    assert_eq!(run.timed("function.R"), "2@2 2@2 2@2.25 2@3.25 2@4.25 2@5.25");
    // The first of six jobs has waited from 0 to 1.5, through the sensor's event at 1. Each takes 0.25.
    assert_eq!(run.mean("function.response"), 0.5);
}

/// The events are those that Ptolemy II 11.0 notifies, in its order.
#[test]
fn the_sdf_and_sr_forms_wrap_their_actors_in_events() {
    let events = |director: &str| {
        let sketch = format!(
            "c: {KERNEL}CompositeActor {{\n d: {KERNEL}{director}\n R: Recorder\n a: Ramp\n a.output > R.input\n }}"
        );
        let run = run_and_import(&desk(&format!("{METRO}; iterations = 7"), &sketch), "");
        run.events()
            .iter()
            .filter_map(|event| event.rsplit_once(" c."))
            .map(|(_, name)| name)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        events("SequentialSDFDirector"),
        "FIRE_BEGIN PROCESS a.FIRE_BEGIN a.FIRE_END PROCESS R.FIRE_BEGIN R.FIRE_END"
    );
    assert_eq!(events("SRDirector"), "FIRE_BEGIN PROCESS a R FIRE_END FIRE_BEGIN PROCESS");
}
