//! The MoML format itself: parameters, classes, relations and hierarchy.

use super::{CSP, RENDEZVOUS, desk, moml, run, run_and_import};
use crate::support::{Desk, assert_has};

#[test]
fn a_name_resolves_in_its_owner_and_then_outward() {
    let ran = run(
        CSP,
        "n = 2
        base = 10 * n
        step = 3
        box {
            n = base + 5
            out y
            r: Ramp; init = n; step = step + 1; firingCountLimit = 2
            r.output > y
        }
        c: Const; value = {n, base}; firingCountLimit = 1
        a: Recorder
        b: Recorder
        box.y > a.input
        c.output > b.input",
    );
    assert_eq!([ran.shown("a"), ran.shown("b")], ["25 29", "[2,20]"]);
}

#[test]
fn the_models_parameters_stay_parameters_of_its_import() {
    let desk = desk(
        CSP,
        "n = 2
        halves = 7
        r: Ramp; init = 10 * n - 1; step = halves / 2; firingCountLimit = n
        show: Recorder
        r.output > show.input",
    );
    assert_eq!(run_and_import(&desk, "--set halves=9 --set r.init=1").shown("show"), "1 5");
    assert_eq!(desk.tryst("import m.xml --out m.toml").status, Some(0));
    let [xml, toml] = ["m.xml", "m.toml"].map(|file| desk.tryst(&format!("run {file} --set n=3")).stdout);
    assert_has(&xml, "= 29\n[0] show: show = 32\n[0] show: show = 35\n");
    assert_eq!(xml, toml);
    // Lua divides whole numbers differently, so the import folds this parameter into a constant.
    assert_eq!(desk.tryst("run m.toml --set halves=9").status, Some(2));
    assert_has(&desk.tryst("import m.xml --out m.toml").stderr, "cannot write `m.toml`");
    assert_has(&desk.tryst("run m.xml --set halfes=9").stderr, "did you mean `halves`");
}

#[test]
fn texts_stay_texts() {
    let ran = run(
        CSP,
        r#"n = 2
        <property name="label" class="ptolemy.data.expr.StringParameter" value="n is $n, $(n + 1)$$"/>
        c: Const; value = {label, "=1+1", "5 ms", "é\n'"}; firingCountLimit = 1
        show: Recorder
        c.output > show.input"#,
    );
    assert_eq!(ran.shown("show"), r#"["n is 2, 3$","=1+1","5 ms","é\n'"]"#);
}

#[test]
fn an_instance_copies_its_class_and_a_subclass_adds_to_it() {
    let ran = run(
        RENDEZVOUS,
        r#"<class name="Counter" extends="ptolemy.actor.TypedCompositeActor">
            first = 1
            out y
            r: Ramp; init = first; firingCountLimit = 2
            r.output > y
        </class>
        <class name="Leaper" extends="Counter"><entity name="r"><property name="step" value="10"/></entity></class>
        <entity name="plain" class="Counter"/>
        <entity name="late" class=".model.Counter"><property name="first" value="5"/></entity>
        <entity name="far" class="Leaper"><property name="r.firingCountLimit" value="3"/></entity>
        a: Recorder
        b: Recorder
        c: Recorder
        plain.y > a.input
        late.y > b.input
        far.y > c.input"#,
    );
    assert_eq!(["a", "b", "c"].map(|name| ran.shown(name)), ["1 2", "5 6", "1 11 21"]);
}

const THREE: &str = "one: Const; value = 1; firingCountLimit = 1
    two: Const; value = 2; firingCountLimit = 1
    three: Const; value = 3; firingCountLimit = 1
    turns: Commutator
    show: Recorder
    turns.output > show.input";

#[test]
fn a_multiports_channels_are_in_the_order_of_its_links() {
    let links = r#"three.output > turns.input
        one.output > turns.input
        <relation name="r"/><link port="two.output" relation="r"/>"#;
    for (place, order) in [("", "3 1 2"), (r#"insertAt="0""#, "2 3 1"), (r#"insertAt="1""#, "3 2 1")] {
        let link = format!(r#"<link port="turns.input" relation="r" {place}/>"#);
        assert_eq!(run(CSP, &format!("{THREE}\n{links}\n{link}")).shown("show"), order);
    }
}

#[test]
fn a_bus_keeps_its_order_through_composites_and_groups_of_relations() {
    let ran = run(
        RENDEZVOUS,
        &format!(
            r#"{THREE}
            a box {{
                in x*
                out y*
                x > y
            }}
            two.output > a box.x
            three.output > a box.x
            <relation name="left"/><relation name="middle"/><relation name="right"/>
            <link port="a box.y" relation="left"/><link port="turns.input" relation="right"/>
            <link relation1="left" relation2="middle"/><link relation1="right" relation2="middle"/>
            one.output > turns.input"#
        ),
    );
    assert_eq!(ran.shown("show"), "2 3 1");
}

#[test]
fn before_version_7_2_a_width_of_0_is_inferred_and_none_is_1() {
    let passed = |version: &str, width: &str| {
        let sketch = format!(
            r#"<property name="_createdBy" class="ptolemy.kernel.attributes.VersionAttribute" value="{version}"/>
            one: Const; value = 1; firingCountLimit = 1
            two: Const; value = 2; firingCountLimit = 1
            box {{
                in x*
                sum: AddSubtract
                ten: Const; value = 10; firingCountLimit = 1
                show: Recorder
                <relation name="bus" class="ptolemy.actor.TypedIORelation">{width}</relation>
                <link port="x" relation="bus"/><link port="sum.plus" relation="bus"/>
                ten.output > sum.plus
                sum.output > show.input
            }}
            one.output > box.x
            two.output > box.x"#
        );
        run(CSP, &sketch).shown("box-show")
    };
    let zero = r#"<property name="width" value="0"/>"#;
    assert_eq!(["7.0.1", "7.2.devel", "10.0"].map(|version| passed(version, zero)), ["13", "10", "10"]);
    assert_eq!(["5.1-alpha", "8.0.beta"].map(|version| passed(version, "")), ["11", "13"]);
}

#[test]
fn a_parameter_may_begin_with_an_underscore() {
    let sketch = r#"<property name="_k" class="ptolemy.data.expr.Parameter" value="7"/>
        <property name="_name" class="ptolemy.data.expr.StringParameter" value="k is $_k"/>
        c: Const; value = _name; firingCountLimit = 1
        show: Recorder
        c.output > show.input"#;
    assert_eq!(run(CSP, sketch).shown("show"), r#""k is 7""#);
}

#[test]
fn names_that_differ_only_in_what_tryst_cannot_spell_stay_apart() {
    let ran = run(
        CSP,
        "a b: Const; value = 1; firingCountLimit = 1
        a_b: Const; value = 2; firingCountLimit = 1
        température (°C): Recorder
        a b.output > température (°C).input
        a_b.output > température (°C).input",
    );
    assert_eq!(ran.lines(), ["0 température___C_ 1", "0 température___C_ 2"]);
}

#[test]
fn the_directors_times_apply() {
    let sketch = "r: Ramp\n nap: Sleep; sleepTime = 1400L\n show: Recorder\n r.output > nap.input\n nap.output > show.input";
    assert_eq!(run(&format!("{CSP}; stopTime = 3.0"), sketch).lines(), ["1.4 show 0", "2.8 show 1"]);
    assert_eq!(run(&format!("{CSP}; stopTime = 2; timeResolution = 0.5"), sketch).lines(), ["1.5 show 0"]);
}

#[test]
fn a_file_may_be_saved_in_many_ways() {
    let text = moml(&format!("director: {CSP}\n{THREE}\none.output > turns.input"));
    let declared =
        format!("<?xml version=\"1.0\"?>\n<!DOCTYPE entity SYSTEM \"absent.dtd\">\n<!-- é -->\n{text}");
    let wide: Vec<_> = format!("\u{feff}{declared}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let clean = Desk::new().with("m.xml", &text).tryst("run m.xml").stdout;
    assert_has(&clean, "show = 1");
    for (name, bytes) in [
        ("m.XML", format!("\u{feff}{}", declared.replace('\n', "\r\n")).into_bytes()),
        ("m.moml", text.replace('"', "'").replace(" class", "\n\tclass").into_bytes()),
        ("m.xml", wide),
    ] {
        assert_eq!(Desk::new().with(name, bytes).tryst(&format!("run {name}")).stdout, clean, "{name}");
    }
}
