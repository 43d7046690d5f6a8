//! FMUs that run, against the closed forms of their equations.

use std::process::Stdio;

use tryst::Model;

use super::tank::{RETURNS_EARLY, REWINDS, SAVES, VARIABLE_STEP, compile, library_path, pack, tank};
use super::{await_death, await_no_folders, in_private, tidily, trusted};
use crate::network::checkpoints::{Tally, check_checkpoints};
use crate::network::{Run, across_nodes, in_one_process};
use crate::support::{Desk, Ran, assert_has, child_of, everywhere, project, signal, wires};
use tryst_coordinator::Placement;

/// A model of the tank with these parameters, and of a script whose port `out` leads to its `input`.
fn tank_model(stop_time: f64, params: &str, input: &str, script: &str) -> String {
    format!(
        "model.stop_time = {stop_time}
        actors.tank = {{ kind = 'fmu', params = {{ file = 'tank.fmu', {params} }} }}
        actors.script.code = '{script}'{}",
        wires(&format!("script.out tank.{input}"))
    )
}

fn desk_with(fmu: Vec<u8>, toml: &str) -> Desk {
    Desk::new().with("tank.fmu", fmu).with("m.toml", toml)
}

fn load(fmu: Vec<u8>, toml: &str) -> Model {
    trusted(desk_with(fmu, toml).loader("m.toml"))
}

/// The times and values of the records with a name.
fn course(run: &Run, name: &str) -> Vec<(f64, f64)> {
    assert_eq!(run.outcome.error, None);
    let own = run.transcript.records.iter().filter(|(_, _, own, _)| own == name);
    own.map(|(time, .., value)| (*time, value.as_float().unwrap())).collect()
}

#[track_caller]
fn assert_follows(course: &[(f64, f64)], times: &[f64], formula: impl Fn(f64) -> f64) {
    assert_eq!(Vec::from_iter(course.iter().map(|&(time, _)| time)), times);
    for &(time, value) in course {
        assert!((value - formula(time)).abs() < 1e-9, "at {time} it is {value}, not {}", formula(time));
    }
}

#[test]
fn an_input_acts_from_the_time_at_which_it_comes() {
    let params = "step = 0.5, level = 4, leak = 2, record = ['level']";
    let toml = tank_model(2.0, params, "inflow", r#"delay(0.7) send("out", 6)"#);
    for version in [2, 3] {
        let run = everywhere(&load(tank(version, &[]), &toml));
        assert_follows(&course(&run, "level"), &[0.0, 0.5, 1.0, 1.5, 2.0], |time| {
            4.0 * (-2.0 * time).exp() + 3.0 * (1.0 - (-2.0 * (time - 0.7).max(0.0)).exp())
        });
    }
}

#[test]
fn an_fmu_with_a_fixed_step_gets_an_input_at_its_next_step() {
    let script = r#"delay(0.1) send("out", 1) delay(0.12) send("out", 9) delay(0.01) send("out", 2)"#;
    let toml = tank_model(0.5, "step = 0.1, start.step = 0.1, record = ['level']", "inflow", script);
    for version in [2, 3] {
        let run = everywhere(&load(tank(version, &[VARIABLE_STEP]), &toml));
        assert_follows(&course(&run, "level"), &[0.0, 0.1, 0.2, 0.3, 0.4, 0.5], |time| {
            (time - 0.1).max(0.0) + (time - 0.3).max(0.0)
        });
    }
}

#[test]
fn the_models_unit_of_time_is_converted_to_seconds() {
    let toml = tank_model(2.0, "step = '30s', inflow = 1, record = ['level']", "leak", "");
    let run = in_one_process(&load(tank(2, &[]), &format!("model.time_unit = 'min'\n{toml}")));
    assert_follows(&course(&run, "level"), &[0.0, 0.5, 1.0, 1.5, 2.0], |minutes| 60.0 * minutes);
}

/// The tank would tip at 2.5, but the faster inflow from 2.25 brings that forward to 2.3125, and then to every 0.625.
#[test]
fn an_early_return_gives_outputs_at_the_event_and_an_earlier_input_moves_it() {
    let params = "step = 1, inflow = 1, brim = 2.5, alarm = 1.75, record = true";
    let toml = tank_model(3.0, params, "inflow", r#"delay(2.25) send("out", 4)"#);
    let poured = |time: f64| time + 3.0 * (time - 2.25).max(0.0);
    let with_events = [0.0, 1.0, 1.75, 2.0, 2.3125, 2.9375, 3.0];
    // An FMU that cannot be stepped ahead has its events all the same, but only the announced one is a stop.
    let without = [0.0, 1.0, 1.75, 2.0, 3.0];
    for (lacks, times) in [(&[][..], &with_events[..]), (&[REWINDS], &without), (&[RETURNS_EARLY], &without)]
    {
        let run = everywhere(&load(tank(3, lacks), &toml));
        assert_follows(&course(&run, "level"), times, |time| poured(time) % 2.5);
        assert_follows(&course(&run, "tips"), times, |time| (poured(time) / 2.5).floor());
        assert_follows(&course(&run, "rings"), times, |time| f64::from(time >= 1.75));
    }
}

#[test]
fn each_sort_of_variable_is_set_and_read() {
    let params = "step = 1, label = 'größe', record = ['open', 'label', 'note', 'clock.time(1)']";
    let toml = tank_model(1.0, params, "open", r#"delay(0.5) send("out", true)"#);
    for version in [2, 3] {
        assert_eq!(
            in_one_process(&load(tank(version, &[]), &toml)).values(),
            ["false", "größe", "from a file", "0.0", "true", "größe", "from a file", "1.0"]
        );
    }
    let toml = tank_model(0.0, "step = 1, size = 3, weights = [1, 2, 3.5], record = ['weights']", "open", "");
    assert_eq!(in_one_process(&load(tank(3, &[]), &toml)).values(), ["[1.0,2.0,3.5]"]);
}

#[test]
fn a_tunable_parameter_is_an_input() {
    let toml =
        tank_model(2.0, "step = 1, level = 1, record = ['level']", "leak", r#"delay(0.5) send("out", 3)"#);
    for version in [2, 3] {
        let run = in_one_process(&load(tank(version, &[]), &toml));
        assert_follows(&course(&run, "level"), &[0.0, 1.0, 2.0], |time| (-3.0 * (time - 0.5).max(0.0)).exp());
    }
}

#[test]
fn a_late_receiver_gets_the_newest_output_and_the_others_count_as_dropped() {
    let toml = "model.stop_time = 5
        actors.tank = { kind = 'fmu', params = { file = 'tank.fmu', step = 1 } }
        actors.late.code = 'while true do record(\"got\", (recv(\"in\"))) delay(2.5) end'";
    let run = everywhere(&load(tank(3, &[]), &(toml.to_owned() + &wires("tank.clock_time_1 late.in"))));
    assert_eq!(run.lines(), ["0 late 0.0", "2.5 late 2.0", "5 late 5.0"]);
    assert_eq!(run.mean("tank.dropped"), 0.5);
}

#[test]
fn an_fmu_that_ends_finishes_its_actor_and_is_shut_down() {
    let toml = "actors.tank.kind = 'fmu'
        actors.tank.params = { file = 'tank.fmu', step = 1, inflow = 1, fault = 4, onset = 1.5, record = ['level'], echo = true }";
    // FMI 2 says that it has ended only once the step has been asked for.
    for (version, last) in [(2, "[2]"), (3, "[1.5]")] {
        let ran = tidily(&desk_with(tank(version, &[]), toml), "run m.toml --trust");
        assert_has(&ran.stdout, &format!("[1] tank: level = 1.0\n{last} tank: level = 1.5\nFinished"));
        assert_has(&ran.stderr, "freed in mode 32");
    }
}

#[test]
fn an_fmu_is_shut_down_at_the_end_of_a_run() {
    let desk = desk_with(tank(3, &[]), &tank_model(1.0, "step = 1, echo = true", "inflow", ""));
    for flags in ["", "--threads 2", "--nodes 2"] {
        let ran = tidily(&desk, &format!("run m.toml --trust --placement round-robin {flags}"));
        assert_has(&ran.stderr, "freed in mode 32");
    }
}

#[test]
fn a_run_creates_actors_with_the_fmu_that_their_table_names() {
    let toml = r#"model.stop_time = 2.5
        actors.tank = { kind = "fmu", count = 0, params = { file = "tank.fmu", step = 1, record = ["level"] } }
        actors.a = { rewires = true, code = 'delay(1.5) create("tank[0]", { inflow = 2 })' }"#;
    let run = everywhere(&load(tank(3, &[]), toml));
    assert_follows(&course(&run, "level"), &[1.5, 2.5], |time| 2.0 * (time - 1.5));
}

#[test]
fn an_output_takes_a_bus_by_via_and_not_by_a_mapping() {
    let toml = "model.stop_time = 4
        actors.tank = { kind = 'fmu', params = { file = 'tank.fmu', step = 1, inflow = 1 } }
        actors.bus = { kind = 'bus', params.latency = 1.5 }
        actors.far = { kind = 'sink', params.record = true }\n";
    let carried = load(tank(2, &[]), &(toml.to_owned() + &wires("tank.level far.in via='bus'")));
    assert_eq!(in_one_process(&carried).lines(), ["1.5 far 0.0", "3 far 1.0"]);
    let mapped = format!("{toml}model.mapping = ['tank.level bus']{}", wires("tank.level far.in"));
    assert_has(in_one_process(&load(tank(2, &[]), &mapped)).error(), "give the channel a `via`");
}

const TIPPING: &str = "step = 1, inflow = 1, brim = 0.7, record = true";
const POURING: &str = r#"while true do delay(math.random()) send("out", math.random(3)) end"#;

#[test]
fn checkpoints_hold_an_fmu_only_if_it_can_save_its_state() {
    let toml = tank_model(12.0, TIPPING, "inflow", POURING);
    for (lacks, refusal) in [(&[][..], None), (&[SAVES], Some("the actor `tank` does not save its state"))] {
        let (model, mut tally) = (load(tank(3, lacks), &toml), Tally::default());
        let undisturbed = in_one_process(&model);
        assert!(course(&undisturbed, "tips").last().unwrap().1 > 20.0);
        for seed in 0..4 {
            check_checkpoints(&model, &undisturbed, seed, &mut tally);
        }
        assert_eq!(
            (tally.restored > 4, tally.refusals.first().map(String::as_str)),
            (refusal.is_none(), refusal)
        );
    }
}

#[test]
fn a_paused_run_takes_its_fmu_along_and_needs_trust_again() {
    for lacks in [&[][..], &[SAVES]] {
        let desk = desk_with(tank(3, lacks), &tank_model(12.0, TIPPING, "inflow", POURING));
        let whole = tidily(&desk, "run m.toml --trust --json --out whole");
        let paused = tidily(&desk, "run m.toml --trust --out out --pause-at 5.5");
        assert_eq!(paused.stderr.contains("will replay it"), !lacks.is_empty(), "{paused:?}");
        std::fs::remove_file(desk.path("tank.fmu")).unwrap();
        assert_has(&tidily(&desk, "resume out").stderr, "add --trust");
        let resumed = tidily(&desk, "resume out --trust --json --nodes 2 --placement round-robin");
        assert!(!resumed.stderr.contains("replaying"), "{resumed:?}");
        assert_eq!(resumed.result(), whole.result());
        assert_eq!(desk.read("out/records.jsonl"), desk.read("whole/records.jsonl"));
    }
}

#[test]
fn a_sweep_varies_an_fmus_parameters() {
    let toml = "model = { stop_time = 2, warmup = 1.5 }
        params.leak = 0
        actors.tank = { kind = 'fmu', params = { file = 'tank.fmu', step = 1, level = 1, leak = '=leak' } }
        actors.level.kind = 'sink'";
    let desk = desk_with(tank(2, &[]), &(toml.to_owned() + &wires("tank.level level.in")));
    assert_has(&tidily(&desk, "sweep m.toml --vary leak=1,2").stderr, "add --trust");
    for flags in ["--out cold --seeds 1", "--out warm --warm-once --seeds 2"] {
        let ran = tidily(&desk, &format!("sweep m.toml --trust --vary leak=1,2 --figure level {flags}"));
        assert_eq!(ran.status, Some(0), "{ran:?}");
    }
    for (folder, count) in [("cold", 2), ("warm", 4)] {
        let table = desk.read(&format!("{folder}/runs.csv"));
        let rows = csv::Reader::from_reader(table.as_bytes()).into_deserialize();
        let rows: Vec<std::collections::HashMap<String, String>> = rows.map(Result::unwrap).collect();
        assert_eq!(rows.len(), count);
        for row in rows {
            let [leak, level] = ["leak", "level"].map(|name| row[name].parse::<f64>().unwrap());
            assert!((level - (-2.0 * leak).exp()).abs() < 1e-12, "{row:?}");
        }
    }
}

fn faulty(fault: u32, more: &str) -> String {
    tank_model(
        9.0,
        &format!("step = 1, fault = {fault}, onset = 2, record = ['level'], {more}"),
        "inflow",
        "",
    )
}

#[test]
fn a_fault_of_an_fmu_is_its_actors_error_on_any_nodes() {
    let refused = tank_model(9.0, "step = 1", "inflow", r#"delay(1) send("out", -1)"#);
    for (version, toml, problem) in [
        (2, faulty(1, "level = 0"), "the FMU has died (signal: 6 (SIGABRT)"),
        (3, faulty(1, "level = 0"), "Its last output:\n    process 0 has a fault"),
        (2, faulty(3, "level = 0"), "the FMU answered `fmi2DoStep` with Error"),
        (
            3,
            faulty(5, "level = 0").replace("record = ['level'],", ""),
            "has returned 10000 times without advancing from 2 s",
        ),
        (3, refused.clone(), "answered `fmi3SetFloat64` with Error"),
        (3, refused.replace("-1", "{}"), "cannot set `inflow`: [] is no value of the type Float64"),
    ] {
        let model = load(tank(version, &[]), &toml);
        let run = in_one_process(&model);
        assert_has(run.error(), "tank");
        assert_has(run.error(), problem);
        assert_eq!(across_nodes(&model, 2, Placement::RoundRobin, 1), run);
    }
}

#[test]
fn an_fmu_that_hangs_is_reported_and_killed() {
    let desk = desk_with(tank(2, &[]), &faulty(2, "timeout = 2"));
    let ran = tidily(&desk, "run m.toml --trust --nodes 2 --placement round-robin");
    assert_eq!(ran.status, Some(1), "{ran:?}");
    assert_has(&ran.stdout, "[2] tank: level = 0.0");
    assert_has(&ran.stderr, "the FMU has not answered for 2 s; if it needs longer, raise `timeout`");
    await_death(ran.stderr.split("    process ").nth(1).unwrap().split(' ').next().unwrap());
}

#[test]
fn an_interrupt_does_not_wait_for_an_fmu_that_hangs() {
    let desk = desk_with(tank(2, &[]), &faulty(2, "timeout = inf, echo = true"));
    let mut tryst = in_private(&desk, "run m.toml --trust")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let host = child_of(tryst.id(), "tryst-fmu");
    std::io::Read::read_exact(tryst.stderr.as_mut().unwrap(), &mut [0; "process".len()]).unwrap();
    signal(tryst.id(), libc::SIGINT);
    let ran = Ran::from(tryst.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(130), "{ran:?}");
    assert_has(&ran.stdout, "[2] tank: level = 0.0\nInterrupted");
    await_death(&host.to_string());
    await_no_folders(&desk);
}

#[test]
fn in_the_example_scheduling_delay_makes_the_arm_overshoot() {
    let read = |name: &str| std::fs::read(project("examples/fmu").join(name)).unwrap();
    let library = compile("examples/fmu/servo.c", &[]);
    let fmu = pack(&[
        ("modelDescription.xml", &read("modelDescription.xml")),
        (&library_path(2, "servo"), &library),
    ]);
    let desk = Desk::new().with("servo.fmu", fmu).with("control.toml", read("control.toml"));
    let angles = |priority| {
        course(&everywhere(&trusted(desk.loader("control.toml").set("priority", priority))), "angle")
    };
    let (prompt, delayed) = (angles(2), angles(0));
    let peak = |angles: &[(f64, f64)]| angles.iter().map(|&(_, angle)| angle).fold(0.0, f64::max);
    assert_eq!([peak(&prompt), peak(&delayed)].map(|peak| format!("{peak:.2}")), ["1.05", "1.39"]);
    // The first voltage, 10, acts from the end of the controller's first job: at 2 ms, or after the video's 36 ms more.
    for (first, start) in [(&prompt[1..2], 2.0), (&delayed[4..5], 38.0)] {
        assert_follows(first, &[first[0].0], |time| {
            let seconds = (time - start) / 1000.0;
            200.0 * (seconds - 0.25 * (1.0 - (-seconds / 0.25).exp()))
        });
    }
}
