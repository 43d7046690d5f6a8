//! A model that is wrong, unsupported or too large is refused, with the reason and the line.

use super::{CSP, assert_refused, desk, moml};
use crate::support::Desk;

#[test]
fn a_mistake_has_a_line_and_a_hint() {
    for (sketch, problem) in [
        (
            "count = 1\n r: Ramp; init = cuont",
            "m.xml:3: parameter `r.init`: `cuont` is neither a parameter nor a function that tryst has; did you mean `count`?",
        ),
        ("a = b\n b = a\n r: Ramp; init = a", "m.xml:2: parameter `a`: it depends on itself"),
        ("r: Ramp; init = 2 + 3i", "m.xml:2: parameter `r.init`"),
        ("r: Ramp; init = true", "m.xml:2: "),
        (
            "r: Ramp\n d: Discard\n r.outptu > d.input",
            "m.xml:4: `r` has no port `outptu` that tryst supports; did you mean `output`?",
        ),
        ("r: Ramp\n r.output > nobody.input", "m.xml:3: `nobody.input` is not a port"),
        ("s: Scale", "m.xml:2: `s.input` is not connected"),
        (
            "a: Ramp\n b: Ramp\n d: Discard\n a.output > b.output, d.input",
            "m.xml:5: `a` and `b` send on one relation",
        ),
        (
            "a: Ramp\n b: Ramp\n s: Scale\n a.output > s.input\n b.output > s.input",
            "m.xml:5: `s.input` is not a multiport",
        ),
        (
            "r: Ramp\n t: Test; trainingMode = true\n r.output > t.input",
            "m.xml:3: the class `ptolemy.actor.lib.Test` is supported only with `!trainingMode`",
        ),
        ("e: Expression; expression = x +", "m.xml:2: the expression of `e`"),
        ("r: Ramp\n <input source=\"other.xml\"/>", "m.xml:3: the tag `<input>` is not supported"),
        (
            "r: Ramp\n <property name=\"p\" class=\"org.example.Hook\"/>",
            "m.xml:3: the attribute class `org.example.Hook`",
        ),
        (
            "r: Ramp\n <property name=\"director.startTime\" value=\"1.0\"/>",
            "m.xml:3: here `startTime` is supported only as 0.0",
        ),
        (
            "box {\n inner: domains.csp.kernel.CSPDirector\n r: Ramp\n }",
            "m.xml:3: the director `ptolemy.domains.csp.kernel.CSPDirector` is not supported for a composite",
        ),
        (
            "<class name=\"A\" extends=\"ptolemy.actor.TypedCompositeActor\">\n<entity name=\"a\" class=\"A\"/></class>",
            "m.xml:3: the class `A` contains itself",
        ),
        ("box {\n r: Ramp\n </port>", "m.xml:4: this is not well-formed XML"),
        ("", "m.xml:1: the model has no actors"),
    ] {
        assert_refused(&desk(CSP, sketch), problem);
    }
    assert_refused(&Desk::new().with("m.xml", moml("r: Ramp")), "the model has no director");
    assert_refused(&Desk::new().with("m.xml", "<html/>"), "a MoML model is an `<entity>`");
    assert_refused(
        &Desk::new().with("m.xml", "<entity name='a' class='b'>\n<port>"),
        "m.xml:2: `<port>` is never closed",
    );
}

#[test]
fn a_misspelt_parameter_is_refused() {
    let parameter =
        |name: &str| format!(r#"<property name="{name}" class="ptolemy.data.expr.Parameter" value="3"/>"#);
    let class =
        format!(r#"<class name="C" extends="ptolemy.actor.TypedCompositeActor">{}"#, parameter("first"));
    for (sketch, problem) in [
        (
            "r: Ramp; firingCountLimt = 3",
            "m.xml:2: `r` has no parameter `firingCountLimt`; did you mean `firingCountLimit`?",
        ),
        (
            &format!("r: Ramp\n{}", parameter("r.stpe")),
            "m.xml:3: nothing uses the parameter `r.stpe`; did you mean `step`?",
        ),
        (
            "r: Ramp\n director.stoptime = 3",
            "m.xml:3: `director` has no parameter `stoptime`; did you mean `stopTime`?",
        ),
        (
            "r: Ramp\n <relation name='a'/>\n a.widht = 2",
            "m.xml:4: `a` has no parameter `widht`; did you mean `width`?",
        ),
        (
            &format!("{class}\n r: Ramp; init = first\n </class><entity name='c' class='C'/>\n c.frist = 1"),
            "m.xml:5: `c` has no parameter `frist`; did you mean `first`?",
        ),
    ] {
        assert_refused(&desk(CSP, sketch), problem);
    }
    let harmless = format!("r: Ramp; init = steps\n{}{}", parameter("r.steps"), parameter("r.author"));
    assert_eq!(desk(CSP, &harmless).tryst("run m.xml").status, Some(0));
}

#[test]
fn what_ptolemy_has_and_tryst_lacks_is_called_so() {
    for (sketch, problem) in [
        (
            "box {\n <port name='p' class='ptolemy.actor.SubscriberPort'/>\n r: Ramp\n }",
            "m.xml:3: the class `ptolemy.actor.SubscriberPort` is not supported by tryst",
        ),
        (
            "r: Ramp\n <relation name='a' class='org.example.LossyRelation'/>",
            "m.xml:3: the class `org.example.LossyRelation` is not supported by tryst",
        ),
        (
            "s: Sequence\n c: Const; value = true\n c.output > s.enable",
            "m.xml:4: the port `s.enable` is not supported by tryst",
        ),
        (
            "e: Expression; in x; expression = 1\n e.x.defaultValue = 1",
            "m.xml:3: a port's `defaultValue` is not supported by tryst",
        ),
        ("r: Ramp; output: complex", "m.xml:2: the type `complex` is not supported by tryst"),
        ("r: Ramp; init = 0.1f", "m.xml:2: parameter `r.init`: the number `0.1f` is not supported"),
        ("c: Const; value = nil", "m.xml:2: parameter `c.value`: `nil` is not supported by tryst"),
        ("c: Const; value = {|a = 1|}", "tryst lacks part of Ptolemy II's expression language"),
        (
            "r: Recorder; capacity = 2",
            "m.xml:2: the class `ptolemy.actor.lib.Recorder` is supported only with",
        ),
        (
            "r: Ramp\n enableBackwardTypeInference = true",
            "m.xml:3: backward type inference is not supported by tryst",
        ),
        (
            "e: Expression; expression = time\n s: Sleep",
            "m.xml:2: `time` in a model with a Sleep is not supported",
        ),
        (
            "a: Uniform; seed = 1L\n b: Uniform; seed = 2L",
            "m.xml:3: sources that differ in their shared `seed`",
        ),
    ] {
        assert_refused(&desk(CSP, sketch), problem);
    }
}

#[test]
fn all_problems_are_listed_at_once() {
    let desk = desk(CSP, "a: Gaussian\n r: Ramp; step = nothing\n b: Gaussian\n c: domains.de.lib.PID");
    let listed = [
        "m.xml:2: the class",
        "(also at line 4)\nm.xml:3: parameter `r.step`",
        "\nm.xml:5: the class",
        "--bind",
    ];
    listed.into_iter().for_each(|part| assert_refused(&desk, part));
}

#[test]
fn no_entity_is_expanded_and_no_other_file_is_read() {
    let model = moml(&format!("director: {CSP}\n<property name='p' value='&secret;'/>\n r: Ramp"));
    let with = |definition: &str| {
        let desk = Desk::new().with("secret.txt", "1").with("outer.dtd", "<!ENTITY secret '1'>");
        desk.with("m.xml", format!("<!DOCTYPE entity {definition}>{model}"))
    };
    assert_refused(
        &with("[<!ENTITY secret SYSTEM 'secret.txt'>]"),
        "m.xml:1: XML entities are not supported",
    );
    assert_refused(
        &with("[<!ENTITY a '11'><!ENTITY secret '&a;&a;'>]"),
        "m.xml:1: XML entities are not supported",
    );
    assert_refused(&with("SYSTEM 'outer.dtd'"), "m.xml:2: this is not well-formed XML");
}

#[test]
fn size_depth_and_expansion_are_bounded() {
    let lines =
        |count: usize, line: &dyn Fn(usize) -> String| (1..=count).map(line).collect::<Vec<_>>().join("\n");
    let class = |level: usize, members: &str| {
        let members =
            members.chars().map(|name| format!(r#"<entity name="{name}" class="c{}"/>"#, level - 1));
        format!(
            r#"<class name="c{level}" extends="ptolemy.actor.TypedCompositeActor">{}</class>"#,
            members.collect::<String>()
        )
    };
    let first = r#"<class name="c0" extends="ptolemy.actor.lib.Ramp"/>"#;
    let wide = r#"<relation name="bus"><property name="width" value="2000000000"/></relation><link port="d.input" relation="bus"/>"#;
    for (sketch, problem) in [
        ("box {\n".repeat(10_000), "m.xml:101: tags may nest at most 100 deep"),
        ("<doc/>".repeat(1_000_000), "at most 1000000 tags"),
        (format!("{first}\n{}", lines(60, &|level| class(level, "ab"))), "at most 500000 elements"),
        (format!("{first}\n{}", lines(200, &|level| class(level, "a"))), "may nest at most 100 deep"),
        (format!("d: Discard\n{wide}"), "at most 1000000 channels"),
        (
            format!("p0 = 1\n{}\nr: Ramp; init = p999", lines(999, &|n| format!("p{n} = p{}", n - 1))),
            "a chain of more than 200",
        ),
        (
            format!(
                "p0 = {{1}}\n{}\nr: Const; value = p60",
                lines(60, &|n| format!("p{n} = {{p{0}, p{0}}}", n - 1))
            ),
            "parameter `p",
        ),
        (
            format!(
                "p0 = \"x\"\n{}\nr: Const; value = p60",
                lines(60, &|n| format!("p{n} = p{0} + p{0}", n - 1))
            ),
            "parameter `p",
        ),
    ] {
        assert_refused(&desk(CSP, &sketch), problem);
    }
}
