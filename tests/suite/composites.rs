//! Hierarchy: composites that are only structure, and those with a director.

use tryst::{Deadlock, Loader};

use crate::support::{Desk, assert_has, everywhere, run, run_mapped, wires};

const ENDS: &str = r#"
    actors.source = { kind = "source", params = { count = 2, period = 1 } }
    actors.sink = { kind = "sink", params = { record = true } }
"#;

fn between_ends(composite: &str, rest: &str) -> String {
    format!(
        "{ENDS}actors.box = {{ composite = '{composite}' }}\n{rest}{}",
        wires("source.out box.in, box.out sink.in")
    )
}

const SCALE: &str = r#"
    inputs = ["in"]
    outputs = ["out"]
    params = { factor = 2 }
    actors.times.code = 'print(name) while true do send("out", recv("in") * params.factor) end'
    channels = [{ from = "in", to = "times.in" }, { from = "times.out", to = "out" }]
"#;

#[test]
fn composites_nest_take_parameters_and_come_from_files() {
    let pair = r#"
        inputs = ["in"]
        outputs = ["out"]
        actors.half = { composite = "scale.toml", count = 2, params = { factor = "=10 + index" } }
        channels = [{ from = "in", to = "half[0].in" }, { from = "half[0].out", to = "half[1].in" },
                    { from = "half[1].out", to = "out" }]"#;
    let desk = Desk::new().with("m.toml", between_ends("parts/pair.toml", ""));
    let desk = desk.with("parts/pair.toml", pair).with("parts/scale.toml", SCALE);
    let ran = everywhere(&desk.loader("m.toml").load().unwrap());
    assert_eq!(ran.values(), ["box.half[0].times", "box.half[1].times", "110", "220"]);
    assert_eq!(ran.outcome.counts.actors, 4, "a plain composite is only structure");
}

/// A composite that sends twice for each input, with a delay between.
fn directed(director: &str, inner: &str) -> String {
    let definition = format!(
        r#"[composites.twice]
        director = "{director}"
        inputs = ["in"]
        outputs = ["out"]
        actors.inner = {{ resumable = true, code = '{inner}' }}
        channels = [{{ from = "in", to = "inner.in" }}, {{ from = "inner.out", to = "out" }}]"#
    );
    between_ends("twice", &definition)
}

const TWICE: &str = r#"function fire() send("out", recv("in")) delay(2) send("out", -recv("in")) end"#;

#[test]
fn a_firing_lasts_until_the_inside_is_in_real_deadlock() {
    let inner = r#"while true do local v = recv("in") send("out", v) delay(2) send("out", -v) end"#;
    let ran = run(&directed("csp", inner));
    assert_eq!(ran.lines(), ["3 sink 1", "3 sink -1", "5 sink 2", "5 sink -2"]);
    assert_eq!(ran.outcome.deadlock, Some(Deadlock::Drained));
}

#[test]
fn a_composite_and_the_events_inside_it_can_be_mapped() {
    let model = directed("csp", TWICE) + "[actors.cpu]\nkind = 'processor'";
    // Each of the two firings takes its delay of 2 and then its cost, as it would without a processor.
    assert_eq!(run_mapped(&model, "box.inner cpu time=5").lines()[3], "15 sink -2");
    assert_eq!(run_mapped(&model, "box cpu time=4").lines()[3], "13 sink -2");
}

#[test]
fn the_director_of_a_composite_says_whether_its_actors_propose() {
    assert!(run(&directed("csp", TWICE)).events().is_empty());
    assert_eq!(
        run(&directed("metro2", TWICE)).events()[..2],
        ["1 1 box.inner.FIRE_BEGIN", "2 3 box.inner.FIRE_END"]
    );
}

#[test]
fn an_inner_composite_ends_its_firing_before_the_outer() {
    let model = r#"
        actors.outer.composite = "outer"
        actors.sink = { kind = "sink", params = { record = true } }
        channels = [{ from = "outer.out", to = "sink.in" }]
        [composites.outer]
        director = "csp"
        outputs = ["out"]
        actors.inner.composite = "inner"
        actors.slow = { kind = "relay", params = { delay = 1 } }
        channels = [{ from = "inner.out", to = "slow.in" }, { from = "slow.out", to = "out" }]
        [composites.inner]
        director = "csp"
        outputs = ["out"]
        actors.source = { kind = "source", params = { count = 2, period = 5 } }
        channels = [{ from = "source.out", to = "out" }]"#;
    assert_eq!(run(model).lines(), ["12 sink 1", "12 sink 2"]);
}

#[test]
fn mistakes_in_a_hierarchy_are_named() {
    let scale = format!("[composites.scale]{SCALE}");
    for (model, problem) in [
        (
            "actors.a.composite = 'c'\ncomposites.c.actors.a.composite = 'c'".to_owned(),
            "does one contain itself?",
        ),
        (between_ends("scael", &scale), "did you mean `scale`?"),
        (between_ends("missing.toml", ""), "missing.toml"),
        (between_ends("scale", &scale).replace("box.in", "box.times.in"), "cannot reach inside"),
        (between_ends("scale", &scale).replace("box.in", "box.inn"), "did you mean `in`?"),
        (
            format!("actors.a = {{ composite = 'scale', params = {{ factr = 1 }} }}\n{scale}"),
            "did you mean `factor`?",
        ),
        (
            "actors.a.composite = 'c'\ncomposites.c.actors.a = { composite = 'c', count = 1000 }".to_owned(),
            "model.toml:2",
        ),
    ] {
        assert_has(&Loader::text(model).load().err().unwrap().to_string(), problem);
    }
}
