//! Scripts that stand in for actors under the inner directors.

use super::{DE, PN, SDF, SR, desk, run_and_import};
use crate::support::assert_has;

const TOTAL: &str = r#"local total = 0
function fire() total = total + params.factor * recv("input"); send("output", total) end"#;

#[test]
fn a_script_answers_within_the_firing_under_every_director() {
    let sketch = |source: &str| {
        format!(
            "{source}
            total: org.Total; factor = 10
            sum: AddSubtract
            R: Recorder
            count.output > total.input, sum.plus
            total.output > sum.plus
            sum.output > R.input"
        )
    };
    let counted = "count: Ramp; init = 1; firingCountLimit = 3";
    let clocked = &format!("{counted}\n clock: DiscreteClock\n clock.output > count.trigger");
    for (director, source) in [
        (format!("{DE}; stopTime = 5"), &**clocked),
        (format!("{SR}; iterations = 5"), counted),
        (format!("{SDF}; iterations = 5"), counted),
        (PN.to_owned(), counted),
    ] {
        let desk = desk(&director, &sketch(source)).with("total.lua", TOTAL);
        assert_eq!(run_and_import(&desk, "--bind Total=total.lua").shown("R"), "11 32 63", "{director}");
    }
}

#[test]
fn what_a_script_sends_in_its_own_time_is_an_event() {
    let sketch = format!(
        "inner {{\n d: {DE}\n out b\n source: org.Source\n now: CurrentTime\n source.output > now.trigger\n now.output > b\n }}
        R: Recorder\n inner.b > R.input"
    );
    let desk = desk(&format!("{DE}; stopTime = 4"), &sketch)
        .with("s.lua", r#"while true do delay(1.5); send("output", 1) end"#);
    assert_eq!(run_and_import(&desk, "--bind Source=s.lua").timed("R"), "1.5@1.5 3.0@3");
}

#[test]
fn a_script_that_does_not_answer_fails_a_schedule_that_counts_on_it() {
    let sketch = "source: org.Source\n next: Expression; in x; expression = x\n source.output > next.x";
    let desk = desk(&format!("{SDF}; iterations = 1"), sketch)
        .with("s.lua", r#"recv("trigger"); delay(1); send("output", 1)"#);
    assert_has(
        run_and_import(&desk, "--bind Source=s.lua").error(),
        "`next` (line 3): the SDF schedule fires it, but it is not ready",
    );
}
