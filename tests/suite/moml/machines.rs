//! State machines, modal models and Ptides platforms.
//!
//! The values that these tests expect are those that Ptolemy II 11.0 gives for the same models.

use super::{DE, SDF, SR, assert_refused, desk, run};
use crate::support::assert_has;

const STATE: &str = "domains.modal.kernel.State";

/// A modal model `modes` with the ports `a` and `b`. Its states are `first` and `second`, and each has a refinement of
/// that name, whose sketch is given.
fn modal(transitions: &str, refinements: [&str; 2]) -> String {
    let [first, second] = refinements;
    format!(
        "modes: domains.modal.modal.ModalModel {{
          in a
          out b
          _Controller: domains.modal.modal.ModalController {{
            in a
            out b
            first: {STATE}; isInitialState = true; refinementName = first
            second: {STATE}; refinementName = second
            {transitions}
          }}
          first: domains.modal.modal.Refinement {{
            in a
            out b
            {first}
          }}
          second: domains.modal.modal.Refinement {{
            in a
            out b
            {second}
          }}
          a > _Controller.a, first.a, second.a
          b > _Controller.b, first.b, second.b
        }}
        R: Recorder
        source.output > modes.a
        modes.b > R.input"
    )
}

#[test]
fn a_refinement_starts_again_unless_the_transition_has_history() {
    let counter = |init| format!("d: {SDF}\n count: Ramp; init = {init}\n count.output > b");
    let shown = |flags: &str| {
        let transitions = format!(
            "first -> second; guardExpression = a % 4 == 1\n second -> first; guardExpression = a % 4 == 3{flags}"
        );
        let sketch = format!("source: Ramp\n{}", modal(&transitions, [&counter(0), &counter(100)]));
        run(&format!("{SR}; iterations = 6"), &sketch).shown("R")
    };
    assert_eq!(shown(""), "0 1 100 101 0 1");
    assert_eq!(shown("; history = true"), "0 1 100 101 2 3");
    assert_eq!(shown("; preemptive = true; outputActions = b = -1"), "0 1 100 -1 0 1");
}

#[test]
fn time_stands_still_in_a_refinement_that_is_not_active() {
    let delay = format!("d: {DE}\n later: TimeDelay; delay = 3\n a > later.input\n later.output > b");
    let transitions = "first -> second; guardExpression = timeout(2)
        second -> first; guardExpression = timeout(0.5); history = true";
    let sketch =
        format!("source: SingleEvent; value = 7\n{}", modal(transitions, [&delay, &format!("d: {DE}")]));
    assert_eq!(run(&format!("{DE}; stopTime = 6"), &sketch).timed("R"), "7@3.5");
}

#[test]
fn an_error_transition_catches_what_a_refinement_throws() {
    let failing = format!(
        "d: {SDF}\n big: Expression; in x; expression = x > 1\n fail: ThrowException; message = too big
        a > big.x, b\n big.output > fail.input"
    );
    let transitions = r#"first -> second; error = true; guardExpression = errorMessage.startsWith("too"); outputActions = b = -1"#;
    let calm = format!("d: {SDF}\n zero: Const; value = 0\n zero.output > b");
    let sketch = format!("source: Ramp\n{}", modal(transitions, [&failing, &calm]));
    let director = format!("{SR}; iterations = 4");
    assert_eq!(run(&director, &sketch).shown("R"), "0 1 -1 0");
    assert_has(
        run(&director, &sketch.replace("\"too\"", "\"other\"")).error(),
        "`modes.first.fail` (line 18): too big",
    );
}

fn machine(transitions: &str) -> String {
    format!(
        "source: Ramp
        machine: domains.modal.kernel.FSMActor {{
          in a
          out b
          <property name='n' class='ptolemy.data.expr.Parameter' value='0'/>
          one: {STATE}; isInitialState = true
          two: {STATE}
          {transitions}
        }}
        R: Recorder
        source.output > machine.a
        machine.b > R.input"
    )
}

#[test]
fn a_default_transition_yields_and_an_immediate_one_follows_at_once() {
    let transitions = "one -> one; defaultTransition = true; outputActions = b = n; setActions = n = n + 10
        one -> two; guardExpression = a % 3 == 2
        two -> one; immediate = true; outputActions = b = -a";
    assert_eq!(run(&format!("{SR}; iterations = 6"), &machine(transitions)).shown("R"), "0 10 -2 20 30 -5");
}

#[test]
fn two_enabled_transitions_are_an_error_unless_the_seed_may_pick() {
    let both = |flag| {
        machine(&format!("one -> one; outputActions = b = 1{flag}\n one -> one; outputActions = b = 2{flag}"))
    };
    let director = format!("{SR}; iterations = 40");
    assert_has(run(&director, &both("")).error(), "are enabled together, and not all are nondeterministic");
    let picked = run(&director, &both("; nondeterministic = true")).shown("R");
    assert!(picked.contains('1') && picked.contains('2'), "{picked}");
}

#[test]
fn a_mistake_in_a_transition_is_refused_by_its_line() {
    for (transition, problem) in [
        ("one -> three", "m.xml:9: the transition `r8` must join two states"),
        ("one -> two; guardExpression = aa > 1", "m.xml:9: an expression of `machine`: `aa` is neither"),
        ("one -> two; outputActions = c = 1", "m.xml:9: the action sets `c`, which is no output"),
        ("one -> two; setActions = n == 1", "m.xml:9: an expression of `machine`: expected a value"),
    ] {
        assert_refused(&desk(SR, &machine(transition)), problem);
    }
}

/// A platform between the actor `source` and the recorder `R`. It adds 1 to what it senses, and delays that.
pub fn platform(package: &str, sensor: &str, delay: f64) -> String {
    let port_class = if package.contains("metroII") {
        format!("{package}Port")
    } else {
        "domains.ptides.lib.PtidesPort".into()
    };
    format!(
        r#"board: {package}Platform {{
          <port name="sensor" class="ptolemy.{package}Platform$PtidesMirrorPort"><property name="input"/></port>
          <port name="actuator" class="ptolemy.{package}Platform$PtidesMirrorPort"><property name="output"/></port>
          PtidesPlatformContents: {package}Platform$PtidesPlatformContents {{
            d: {package}Director
            <port name="sensor" class="ptolemy.{port_class}"><property name="input"/>{sensor}</port>
            <port name="actuator" class="ptolemy.{port_class}"><property name="output"/></port>
            work: Expression; in x; expression = x + 1
            later: TimeDelay; delay = {delay}
            sensor > work.x
            work.output > later.input
            later.output > actuator
          }}
        }}
        R: Recorder
        source.output > board.sensor
        board.actuator > R.input"#
    )
}

#[test]
fn a_platform_actuates_at_the_timestamp_or_misses_its_deadline() {
    let sensor =
        r#"<property name="deviceDelay" value="0.25"/><property name="deviceDelayBound" value="0.5"/>"#;
    let sketch = |delay| {
        format!(
            "source: DiscreteClock; period = 2\n{}",
            platform("domains.ptides.kernel.Ptides", sensor, delay)
        )
    };
    let director = format!("{DE}; stopTime = 5");
    assert_eq!(run(&director, &sketch(0.75)).timed("R"), "2@0.75 2@2.75 2@4.75");
    let late = run(&director, &sketch(0.3));
    assert_has(
        late.error(),
        "a deadline is missed at `actuator`: the event of timestamp 0.3 is there at 0.5",
    );
}
