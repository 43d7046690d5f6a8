//! Ports resolve their types and convert what they take. The answers are Ptolemy II 11.0's.

use super::{CSP, RENDEZVOUS, assert_refused, desk, run, run_and_import};

const DOUBLE_X: &str =
    r#"<port name="x"><property name="_type" class="ptolemy.actor.TypeAttribute" value="double"/></port>"#;

/// A sequence of values through some actors, into `show`.
fn chain(values: &str, actors: &[&str]) -> String {
    let mut sketch = format!("f0: Sequence; values = {values}\n");
    for (before, actor) in actors.iter().enumerate() {
        sketch += &format!("f{own}: {actor}\n f{before}.output > f{own}.input\n", own = before + 1);
    }
    sketch + &format!("show: Recorder\n f{}.output > show.input", actors.len())
}

#[test]
fn a_value_takes_the_type_of_each_port_on_its_way() {
    for (values, actors, shown) in [
        (
            "{1, 3}",
            &[
                "Expression; in input; expression = input > 2 ? 0.5 : input",
                "Expression; in input; expression = input / 2",
            ][..],
            "0.5 0.25",
        ),
        ("{1, 3}", &["Scale; output: double", "Expression; in input; expression = input / 2"], "0.5 1.5"),
        ("{1, 3}", &["Scale; input: double"], "1.0 3.0"),
        (
            "{1, 3}",
            &["Scale; output: string", "Expression; in input; expression = input + 1"],
            r#""11" "31""#,
        ),
        (
            "{1, 3}",
            &["Scale; output: long", r#"Expression; in input; expression = "" + input"#],
            r#""1L" "3L""#,
        ),
        (
            "{1, 3}",
            &["Scale; output: long", "Expression; in input; input: string; expression = input"],
            r#""1" "3""#,
        ),
        ("{1, 3}", &["domains.sdf.lib.SampleDelay; initialOutputs = {0.5}"], "0.5 1.0 3.0"),
        (
            "{1.5}",
            &["domains.sdf.lib.SampleDelay", "Expression; in input; expression = (input + 1) / 2"],
            "0.5 1.25",
        ),
        (
            "{1, 3}",
            &[
                "domains.sdf.lib.SampleDelay; initialOutputs = {0.5}",
                "domains.sdf.lib.SequenceToArray; arrayLength = 3",
            ],
            "[0.5,1.0,3.0]",
        ),
        (
            "{1, 3}",
            &[
                "domains.csp.lib.Buffer; input: double; output: double",
                "Expression; in input; input: string; expression = input",
            ],
            r#""1.0" "3.0""#,
        ),
        (
            "{1, 3}",
            &["domains.csp.lib.Buffer; input: double; output: double", "domains.csp.lib.CSPBuffer"],
            "1.0 3.0",
        ),
        ("{1, 3}", &["Expression; in input; input: general; expression = true ? input : 0.5"], "1.0 3.0"),
        ("{1, 3}", &["Limiter; bottom = 2; top = 2.5"], "2.0 2.5"),
        ("{65536, 3}", &["Scale; factor = 65536"], "0 196608"),
        ("{65536, 3}", &["Scale; factor = 65536L"], "4294967296 196608"),
        (
            "{65536L, 3}",
            &["domains.csp.lib.CSPBuffer", "Expression; in input; expression = input * input"],
            "4294967296 9",
        ),
        ("{1.5}", &["Expression; in input; expression = round(input) * 2147483647"], "4294967294"),
        ("{1.5}", &["actor.lib.conversions.Round", "Scale; factor = 2147483647"], "-2"),
    ] {
        assert_eq!(run(CSP, &chain(values, actors)).shown("show"), shown, "{actors:?}");
    }
}

#[test]
fn the_channels_of_a_port_share_its_type() {
    for (actor, inputs, shown) in [
        ("Commutator", &["input {1}", "input {2.5}"][..], "1.0 2.5"),
        ("Commutator", &["input {1}", r#"input {"a"}"#], r#""1" "a""#),
        ("Commutator", &["input {1}", "input {{2.5, 3}}"], "[1.0] [2.5,3.0]"),
        ("MultiplyDivide", &["multiply {7}", "multiply {1.0}", "divide {2}"], "3.5"),
        ("MultiplyDivide", &["multiply {7}", "divide {2}", "divide {1.0}"], "3.5"),
        ("MultiplyDivide", &["multiply {1.0}", "divide {0.1}", "divide {0.7}"], "14.285714285714286"),
        ("AddSubtract", &["plus {1}", "plus {2}", r#"plus {"a"}"#], r#""3a""#),
        ("AddSubtract", &["plus {2147483647}", "plus {1}", "plus {0L}"], "-2147483648"),
        ("AddSubtract", &["plus {2147483647}", "plus {1L}"], "2147483648"),
        ("Ramp; init = 2147483647", &["trigger {0, 0}"], "2147483647 -2147483648"),
        ("Ramp; init = 2147483647; step = 1L", &["trigger {0, 0}"], "2147483647 2147483648"),
        ("Ramp", &["step {0.5}"], "0.0 0.5"),
        ("OrderedMerge", &["inputA {1, 3}", "inputB {2.5, 4}"], "1.0 2.5 3.0"),
    ] {
        let mut sketch = format!("f: {actor}\n show: Recorder\n f.output > show.input\n");
        for (number, input) in inputs.iter().enumerate() {
            let (port, values) = input.split_once(' ').unwrap();
            sketch += &format!("s{number}: Sequence; values = {values}\n s{number}.output > f.{port}\n");
        }
        assert_eq!(run(CSP, &sketch).shown("show"), shown, "{actor} {inputs:?}");
    }
}

#[test]
fn a_type_goes_round_a_loop_and_through_a_merge() {
    let sketch =
        "s: Sequence; values = {1, 3}\n sum: AddSubtract\n half: Scale; factor = 0.5\n show: Recorder
        b: domains.csp.lib.Buffer\n z: domains.sdf.lib.SampleDelay\n s.output > sum.plus\n z.output > sum.plus
        sum.output > half.input, show.input\n half.output > b.input\n b.output > z.input";
    assert_eq!(run(CSP, sketch).shown("show"), "1.0 3.5");
    let sketch = "a: Sequence; values = {1}\n never: Scale; factor = 0.5\n m: domains.rendezvous.lib.Merge
        sum: AddSubtract\n b: Sequence; values = {\"a\"}\n show: Recorder\n never.output > never.input, m.input
        a.output > m.input\n m.output > sum.plus\n b.output > sum.plus\n sum.output > show.input";
    assert_eq!(run(RENDEZVOUS, sketch).shown("show"), r#""1.0a""#);
}

#[test]
fn only_a_composite_with_a_director_converts_at_its_ports() {
    for (director, shown) in [("", "1"), ("inner: domains.sdf.kernel.SDFDirector", "1.0")] {
        let sketch = format!(
            "box {{\n {director}\n in x\n out y\n {DOUBLE_X}\n x > y\n}}\n s: Sequence\n show: Recorder
            s.output > box.x\n box.y > show.input"
        );
        assert_eq!(run(CSP, &sketch).shown("show"), shown);
    }
}

#[test]
fn a_parameter_overflows_in_the_import_as_it_does_in_the_file() {
    let sketch = "n = 65536\n c: Const; value = n * n + 1; firingCountLimit = 1\n show: Recorder\n c.output > show.input";
    assert_eq!(run(CSP, sketch).shown("show"), "1");
    assert_eq!(run_and_import(&desk(CSP, sketch), "--set n=65536L").shown("show"), "4294967297");
}

#[test]
fn types_that_conflict_are_refused() {
    for (values, actor, problem) in [
        (
            "{1.5}",
            "Scale; input: int",
            "m.xml:4: `f1.input`: its type is int, and double does not convert to that",
        ),
        (
            "{1}",
            "Scale; factor = 0.5; output: int",
            "m.xml:6: `f1.output`: its type is int, and double does not",
        ),
        ("{1L}", "TrigFunction", "m.xml:4: `f1.input`: its type is double, and long does not"),
        (
            "{1L}",
            "Expression; in input; expression = input + 0.5",
            "`+` is not supported on the types long and double",
        ),
        ("{1L}", "Scale; output: general", "longs in a port of the type general are not supported by tryst"),
    ] {
        assert_refused(&desk(CSP, &chain(values, &[actor])), problem);
    }
    let wrapping = "e: Expression; in x; expression = {x}\n z: domains.sdf.lib.SampleDelay\n e.output > z.input\n z.output > e.x";
    assert_refused(&desk(CSP, wrapping), "nest at most 30 deep");
}
