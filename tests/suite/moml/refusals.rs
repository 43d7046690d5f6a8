//! What is wrong, unsupported or too large is named, with its line.

use super::{CSP, desk, moml};
use crate::support::{Desk, assert_has};

#[track_caller]
fn assert_refused(desk: &Desk, problem: &str) {
    let ran = desk.tryst("run m.xml");
    assert_eq!(ran.status, Some(2), "{problem}: {ran:?}");
    assert_has(&ran.stderr, problem);
}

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
