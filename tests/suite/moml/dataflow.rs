//! Composites under an SDF or SR director.

use super::{CSP, RENDEZVOUS, desk, run};
use crate::support::assert_has;

const SDF: &str = "inner: domains.sdf.kernel.SDFDirector";

/// A ramp of 7 values into `box.x`, and `box.y` into `show`.
fn around(inside: &str) -> String {
    format!(
        "box {{\n{inside}\n in x\n out y\n}}\n r: Ramp; firingCountLimit = 7\n show: Recorder\n r.output > box.x\n box.y > show.input"
    )
}

#[test]
fn a_firing_moves_as_many_values_as_balance_the_rates() {
    let inside = format!(
        "{SDF}
        thin: domains.sdf.lib.DownSample; factor = 3
        twice: domains.sdf.lib.Repeat
        tens: Ramp; init = 10; step = 10
        sum: AddSubtract
        x > thin.input\n thin.output > twice.input\n twice.output > sum.plus\n tens.output > sum.plus\n sum.output > y"
    );
    for director in [CSP, RENDEZVOUS] {
        assert_eq!(run(director, &around(&inside)).shown("show"), "12 22 35 45");
    }
}

#[test]
fn a_loop_with_a_delay_keeps_its_state_between_firings() {
    for (director, delay) in [
        (SDF, "domains.sdf.lib.SampleDelay; initialOutputs = {100}"),
        ("inner: domains.sr.kernel.SRDirector", "domains.sr.lib.Pre; initialValue = 100"),
    ] {
        let inside = format!(
            "{director}\n sum: AddSubtract\n last: {delay}\n x > sum.plus\n last.output > sum.plus\n sum.output > y, last.input"
        );
        assert_eq!(run(CSP, &around(&inside)).shown("show"), "100 101 103 106 110 115 121");
    }
}

#[test]
fn a_composite_finishes_with_its_iterations_or_with_an_actor() {
    let inside = |director: &str, limit: u32| {
        format!(
            "{director}\n c: Const; firingCountLimit = {limit}\n sum: AddSubtract\n x > sum.plus\n c.output > sum.plus\n sum.output > y"
        )
    };
    assert_eq!(run(CSP, &around(&inside(&format!("{SDF}; iterations = 2"), 0))).shown("show"), "1 2");
    assert_eq!(run(CSP, &around(&inside(SDF, 3))).shown("show"), "1 2 3");
}

#[test]
fn a_composite_without_inputs_fires_as_its_outputs_are_taken() {
    let sketch = format!(
        "box {{\n {SDF}\n out y\n r: Ramp\n r.output > y\n}}\n s: domains.csp.lib.CSPSink; tokenLimit = 3\n box.y > s.input"
    );
    assert_eq!(run(CSP, &sketch).shown("s"), "0 1 2");
}

#[test]
fn what_has_no_schedule_is_refused() {
    for (inside, problem) in [
        (
            "sum: AddSubtract\n x > sum.plus\n sum.output > y, sum.plus",
            "m.xml:4: `sum` waits on a loop that has no delay",
        ),
        (
            "sum: AddSubtract\n thin: domains.sdf.lib.DownSample\n x > sum.plus, thin.input\n thin.output > sum.plus\n sum.output > y",
            "m.xml:3: the rates under this director do not balance",
        ),
        (
            "b: domains.csp.lib.Buffer\n x > b.input\n b.output > y",
            "m.xml:4: the class `ptolemy.domains.csp.lib.Buffer` is supported only under",
        ),
    ] {
        assert_has(&desk(CSP, &around(&format!("{SDF}\n{inside}"))).tryst("run m.xml").stderr, problem);
    }
}
