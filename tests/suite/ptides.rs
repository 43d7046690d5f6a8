//! Ptides platforms.

use tryst::Loader;

use crate::support::{assert_has, everywhere, project, run_mapped, wires};

#[test]
fn the_outputs_do_not_change_with_execution_times_while_deadlines_hold() {
    let run = |work: f64| {
        everywhere(&Loader::file(project("configs/ptides/model.toml")).set("work", work).load().unwrap())
    };
    let outputs = ["9 motor -10.0", "11 motor 10.0", "13 motor 9.0", "17 motor 0.5", "21 motor 1.0"];
    for work in [0.0, 0.1, 1.0, 1.4] {
        let ran = run(work);
        assert_eq!(
            (ran.lines(), ran.mean("controller.missed")),
            (outputs.map(String::from).into(), 0.0),
            "{work}"
        );
    }
    let late = run(3.0);
    assert_eq!(late.lines()[0], r#"10.5 controller {"late":1.5,"port":"drive","timestamp":9.0}"#);
    assert!(late.mean("controller.missed") > 0.0);
}

/// A reading taken at 1 on one platform crosses the network to another, which reads its own at 2.
fn networked(latency: f64, bound: f64, clock: &str) -> String {
    let text = format!(
        r#"
        actors.far = {{ kind = "source", params = {{ values = ["far"], period = 1 }} }}
        actors.near = {{ kind = "source", params = {{ values = ["near"], period = 2 }} }}
        actors.sender.composite = "sender"
        actors.receiver.composite = "receiver"
        [composites.sender]
        director = "ptides"
        inputs = ["in"]
        outputs = ["net"]
        ptides.ports.net.network = true
        actors.pass.code = 'function fire() send("out", (recv("in"))) end'
        channels = [{{ from = "in", to = "pass.in" }}, {{ from = "pass.out", to = "net" }}]
        [composites.receiver]
        director = "ptides"
        inputs = ["net", "own"]
        ptides = {{ ports.net = {{ network = true, network_delay_bound = {bound} }}, {clock} }}
        actors.log.code = 'function fire() print(timestamp(), recv("a") or recv("b")) end'
        channels = [{{ from = "net", to = "log.a" }}, {{ from = "own", to = "log.b" }}]"#
    );
    text + &wires(&format!(
        "far.out sender.in, near.out receiver.own, sender.net receiver.net latency={latency}"
    ))
}

#[test]
fn an_event_waits_until_nothing_earlier_can_come_over_the_network() {
    for latency in [0.5, 3.0] {
        let ran = run_mapped(&networked(latency, 3.0, ""), "");
        assert_eq!(ran.lines(), ["4 receiver.log \"1.0\\tfar\"", "5 receiver.log \"2.0\\tnear\""]);
    }
    let skewed = run_mapped(&networked(3.0, 3.0, "clock_error = 0.25, clock_error_bound = 0.5"), "");
    assert_eq!(skewed.lines(), ["4.25 receiver.log \"1.0\\tfar\"", "5.5 receiver.log \"2.25\\tnear\""]);
}

#[test]
fn a_network_that_breaks_its_bound_is_reported() {
    assert_has(
        &run_mapped(&networked(5.0, 3.0, ""), "").lines()[1],
        r#"{"late":2.0,"port":"net","timestamp":1.0}"#,
    );
}

#[test]
fn a_loop_needs_a_model_delay() {
    let model = networked(1.0, 1.0, "")
        .replace(r#"to = "pass.in" }"#, r#"to = "pass.in" }, { from = "pass.out", to = "pass.back" }"#);
    assert_has(&Loader::text(model).load().err().unwrap().to_string(), "on a loop without a model delay");
}
