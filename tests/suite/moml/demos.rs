//! Ptolemy II's Metro II demos, run from their own files.

use std::fs;
use std::process::Command;

use super::metro_forms::PROCESSOR;
use super::run_and_import;
use super::upstream::read;
use crate::cosim::{library_path, pack};
use crate::support::{Desk, project, run_to_end};

fn demo(path: &str) -> Desk {
    Desk::new().with("m.xml", read(&format!("models/metroII/{path}.xml")))
}

#[test]
#[ignore = "it needs ../shared"]
fn the_timed_demos_display_what_ptolemy_does() {
    let run = run_and_import(&demo("demo/VariableDelay/VariableDelay"), "");
    assert_eq!(run.timed("MetroIICompositeActor.TimedPlotter[0]"), "0.0@0 1.0@1 2.0@2 3.0@3");
    assert_eq!(run.timed("MetroIICompositeActor.TimedPlotter[1]"), "0.0@0 1.0@2 2.0@4 3.0@6");
    let run = run_and_import(&demo("demo/MetroIIPtidesMulticoreDirector"), "");
    assert_eq!(run.timed("MetroIICompositeActor.Display"), "10.0@10");
    assert_eq!(run.timed("MetroIICompositeActor.Display2"), "15.0@15");
    // So many events does Ptolemy II notify, before it moves on to an infinite time.
    assert_eq!(run.events().len(), 78);
}

#[test]
#[ignore = "it needs ../shared"]
fn a_mapping_holds_two_state_machines_together() {
    let desk =
        demo("test/FSM2FSM").with("FSM2FSM-Mapping.csv", read("models/metroII/test/FSM2FSM-Mapping.csv"));
    let free = run_and_import(&desk, "");
    assert_eq!(free.shown("Display[0]"), ["1", "2", "3"].repeat(84)[..250].join(" "));
    assert_eq!(free.shown("Display[1]"), ["1 2"; 125].join(" "));

    // The shorter cycle must now wait for the longer.
    let desk =
        desk.with("tied.csv", ".MetroModalModel2._Controller.state, .MetroModalModel._Controller.state");
    let tied = run_and_import(&desk, "--mapping tied.csv --set iterations=120");
    assert_eq!(tied.shown("Display[0]"), ["1 2 3"; 10].join(" "));
    assert_eq!(tied.shown("Display[1]"), ["1 2"; 10].join(" "));
}

#[test]
#[ignore = "it needs ../shared"]
fn a_mapping_has_two_processes_take_turns() {
    let folder = "test/nonTerminatingTests";
    let desk = demo(&format!("{folder}/PNModel"))
        .with("turns.txt", read(&format!("models/metroII/{folder}/PNModelMapping.txt")));
    let flags = "--set printDebug=false --set iterations=20";
    let free = run_and_import(&desk, flags);
    assert!(free.shown("MetroIICompositeActor.Display").starts_with("0 1 2 3 4 5 "));
    assert!(
        free.shown("MetroIICompositeActor.Display2")
            .starts_with("100000 100001 100002 100003 100004 100005 ")
    );
    // The machine is in the state that lets Ramp2 send for three firings, and in the other for one.
    assert_eq!(
        run_and_import(&desk, &format!("{flags} --mapping turns.txt")).values().join(" "),
        "100000 100001 100002 0 100003"
    );
}

/// The commands are those that Ptolemy II 11.0 sends to the third of the demo's Python actors.
#[test]
#[ignore = "it needs ../shared"]
fn the_aircraft_controller_runs_with_a_script_for_its_python_actor() {
    let script = r#"function fire() send("output", string.format("%X", recv("input"))) end"#;
    let desk = demo("demo/AircraftEPSController/AircraftEPSControllerWithoutSystemC").with("hex.lua", script);
    let commands = run_and_import(&desk, "--bind PythonScript=hex.lua").shown("Display[3]").replace('"', "");
    assert_eq!(commands, "440000 440000 420000 120000 120000 8044 4022 422 321 440000");
}

/// MotorControl, with the example's processor where the demo looks for its architecture.
fn motor_control() -> Desk {
    let example = |name: &str| fs::read(project("examples/ptolemy").join(name)).unwrap();
    let desk = demo("demo/MotorControl/MotorControl")
        .with("MotorControl-Mapping.csv", read("models/metroII/demo/MotorControl/MotorControl-Mapping.csv"))
        .with("roller.lua", example("roller.lua"))
        .with("examples/single-processor-platform/processor-configuration.csv", example("costs.csv"))
        .with("examples/single-processor-platform/single-processor-platform", &*PROCESSOR);
    let program = desk.path("examples/single-processor-platform/single-processor-platform");
    assert_eq!(run_to_end(Command::new("chmod").arg("+x").arg(program)).status, Some(0));
    desk
}

fn roller_fmu() -> Vec<u8> {
    let desk = Desk::new().with("roller.c", include_str!("roller.c"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-I"]).arg(project("examples/fmu")).arg(desk.path("roller.c"));
    let built = run_to_end(compiler.args(["-lm", "-o"]).arg(desk.path("roller.so")));
    assert_eq!(built.status, Some(0), "{built:?}");
    let description = fs::read_to_string(project("examples/fmu/modelDescription.xml")).unwrap();
    let description = description.replace("\"angle\"", "\"paperVelocity\"").replace("\"gain\"", "\"K\"");
    let library = fs::read(desk.path("roller.so")).unwrap();
    pack(&[("modelDescription.xml", description.as_bytes()), (&library_path(2, "servo"), &library)])
}

/// Ptolemy II 11.0 has given these velocities, with its own solver and the same processor.
#[test]
#[ignore = "it needs ../shared"]
fn motor_control_closes_its_loop_on_a_script_or_an_fmu() {
    let desk = motor_control().with("roller.fmu", roller_fmu());
    for flags in ["roller.lua", "roller.fmu", "roller.fmu --nodes 3 --placement round-robin"] {
        let line = format!("run m.xml --trust --set stopTime=1 --bind FunctionalModel.driveRoller={flags}");
        let ran = run_to_end(desk.command(&line).env("METROII", desk.path("")));
        let plotted = |time: &str, channel: usize| -> f64 {
            let start = format!(
                "[{time}] FunctionalModel: FunctionalModel.driveMonitor.reserveFeedPaperRadius[{channel}] = "
            );
            let found = ran.stdout.lines().find_map(|line| line.strip_prefix(&start));
            found.unwrap_or_else(|| panic!("{flags}: {}", ran.stderr)).parse().unwrap()
        };
        // The three jobs of a sample take 4 ms, and only then does the voltage change.
        assert_eq!(plotted("0.004", 0), 640.0);
        for (time, velocity) in [("0.5", 4.4749), ("1", 13.3872)] {
            assert!((plotted(time, 1) - velocity).abs() < 0.001, "{flags}: {}", plotted(time, 1));
        }
    }
}
