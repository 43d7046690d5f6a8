//! Signals that are absent under an SR director. The answers are Ptolemy II 11.0's.

use super::dataflow::around;
use super::{CSP, assert_refused, desk, run};

/// `s` is absent from the third tick on.
const SR: &str = "inner: domains.sr.kernel.SRDirector\n s: Sequence; values = {10, 20}";

#[test]
fn each_actor_meets_absence_as_its_class_does() {
    for (actor, links, shown) in [
        ("AddSubtract", "x > f.plus\n s.output > f.minus", "-10 -19 2 3 4 5 6"),
        ("MultiplyDivide", "x > f.multiply\n s.output > f.multiply", "0 20 2 3 4 5 6"),
        ("Expression; in a; in b; expression = a + b", "x > f.a\n s.output > f.b", "10 21"),
        ("Scale; factor = 2", "s.output > f.input", "20 40"),
        ("Ramp", "s.output > f.trigger", "0 1"),
        ("Ramp", "s.output > f.step", "0 10 30 50 70 90 110"),
        ("domains.sr.lib.NonStrictDelay", "s.output > f.input", "10 20"),
        ("domains.sr.lib.NonStrictDelay; initialValue = 5", "s.output > f.input", "5 10 20"),
        ("domains.sr.lib.Pre", "x > f.input", "0 1 2 3 4 5"),
        ("domains.sr.lib.Pre; initialValue = 5", "s.output > f.input", "5 10"),
        ("AddSubtract", "a: domains.sr.lib.Absent\n x > f.plus\n a.output > f.plus", "0 1 2 3 4 5 6"),
        ("Test; correctValues = {10, 20}", "s.output > f.input", "false true true true true true true"),
    ] {
        let inside = format!("{SR}\n f: {actor}\n {links}\n f.output > y");
        assert_eq!(run(CSP, &around(&inside)).shown("show"), shown, "{actor}");
    }
}

#[test]
fn a_composite_without_inputs_ends_once_nothing_can_be_present() {
    let sketch = format!(
        "box {{\n {SR}\n out y\n c: Const\n e: Expression; in a; in b; expression = a + b\n z: domains.sr.lib.NonStrictDelay
        own: Recorder\n s.output > e.a\n c.output > e.b\n e.output > z.input\n z.output > y, own.input\n}}
        show: Recorder\n box.y > show.input"
    );
    let ran = run(CSP, &sketch);
    assert_eq!([ran.shown("show"), ran.shown("box.own")], ["11 21", "11 21"]);
}

#[test]
fn an_actor_that_cannot_meet_absence_is_refused() {
    let inside = format!("{SR}\n f: Sleep\n s.output > f.input\n f.output > y");
    assert_refused(
        &desk(CSP, &around(&inside)),
        "m.xml:5: an input that may be absent is not supported by tryst",
    );
}
