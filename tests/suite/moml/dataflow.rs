//! Composites under an SDF or SR director.

use super::{CSP, RENDEZVOUS, desk, run};
use crate::support::assert_has;

const SDF: &str = "inner: domains.sdf.kernel.SDFDirector";

/// A ramp of 7 values into `box.x`, and `box.y` into `show`.
pub fn around(inside: &str) -> String {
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

/// The answers from here on are Ptolemy II 11.0's.
#[test]
fn a_delay_at_an_output_sends_its_initial_values_before_the_first_firing() {
    let delay = "z: domains.sdf.lib.SampleDelay; initialOutputs = {8, 9}\n x > z.input";
    for (rest, shown) in [
        ("z.output > y", "8 9 0 1 2 3 4 5 6"),
        ("s: Scale\n z.output > s.input\n s.output > y", "8 9 0 1 2 3 4"),
        (
            "w: domains.sdf.lib.SampleDelay; initialOutputs = {7}\n z.output > w.input\n w.output > y",
            "7 8 9 0 1 2 3 4",
        ),
    ] {
        assert_eq!(run(RENDEZVOUS, &around(&format!("{SDF}\n{delay}\n{rest}"))).shown("show"), shown);
    }
    let forked = run(CSP, &around(&format!("{SDF}\n{delay}\n own: Recorder\n z.output > y, own.input")));
    assert_eq!([forked.shown("show"), forked.shown("box.own")], ["8 9 0 1 2 3 4 5 6", "8 9 0 1 2 3 4"]);
}

#[test]
fn a_loop_outside_runs_on_the_initial_values_of_a_delay_inside() {
    let sketch = format!(
        "box {{\n {SDF}\n in x\n out y\n z: domains.sdf.lib.SampleDelay; initialOutputs = {{1}}\n x > z.input\n z.output > y\n}}
        s: Sequence; values = {{2, 3, 4}}\n times: MultiplyDivide\n b: domains.csp.lib.Buffer\n show: Recorder
        s.output > times.multiply\n b.output > times.multiply\n times.output > box.x, show.input\n box.y > b.input"
    );
    assert_eq!(run(CSP, &sketch).shown("show"), "2 6 24");
}

#[test]
fn a_stop_finishes_only_its_composite_and_after_the_firing() {
    for director in [SDF, "inner: domains.sr.kernel.SRDirector"] {
        let inside = format!(
            "{director}\n e: Expression; in x; expression = x == 2\n s: Stop\n x > e.x, y\n e.output > s.input"
        );
        let others = "o: Ramp; firingCountLimit = 2\n nap: Sleep; sleepTime = 50L\n late: Recorder
            o.output > nap.input\n nap.output > late.input";
        let ran = run(RENDEZVOUS, &format!("{}\n{others}", around(&inside)));
        assert_eq!([ran.shown("show"), ran.shown("late")], ["0 1 2", "0 1"]);
    }
}

#[test]
fn a_ramp_goes_past_its_limit_to_the_end_of_a_firing() {
    let inside = format!(
        "{SDF}\n r: Ramp; firingCountLimit = 3\n twice: domains.sdf.lib.Repeat\n sum: AddSubtract
        x > twice.input\n twice.output > sum.plus\n r.output > sum.plus\n sum.output > y"
    );
    assert_eq!(run(CSP, &around(&inside)).shown("show"), "0 1 3 4");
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
            "sum: AddSubtract\n z: domains.sdf.lib.SampleDelay\n thin: domains.sdf.lib.DownSample\n twice: domains.sdf.lib.Repeat
            x > sum.plus\n sum.output > y, thin.input\n thin.output > twice.input\n twice.output > z.input\n z.output > sum.plus",
            "m.xml:4: `sum` waits on a loop that has no delay, or too few initial values",
        ),
        (
            "s: Scale\n x > s.input\n s.output > y\n <port name='y'><property name='tokenProductionRate' value='2'/></port>",
            "m.xml:7: here `tokenProductionRate` is supported by tryst only as 1",
        ),
        (
            "s: Sequence; values = {1, 2, 3}\n thin: domains.sdf.lib.DownSample\n s.output > thin.input\n thin.output > y",
            "m.xml:4: `s` finishes in the middle of its composite's firing",
        ),
        (
            "b: domains.csp.lib.Buffer\n x > b.input\n b.output > y",
            "m.xml:4: the class `ptolemy.domains.csp.lib.Buffer` is supported only under",
        ),
    ] {
        assert_has(&desk(CSP, &around(&format!("{SDF}\n{inside}"))).tryst("run m.xml").stderr, problem);
    }
}
