//! Firing actors, and modal models.

use tryst::{Actor, End, Fire, Firing, Kind, Kinds, Loader, Modal, Result};

use crate::network::Run;
use crate::support::{assert_has, everywhere, load_mapped, run, run_mapped, wires};

/// Actor `a` between a source of 1, 2, 3, 4 and a sink.
fn staged(actor: &str, settings: &str) -> String {
    let ends = r#"
        actors.source = { kind = "source", params = { count = 4, period = 1 } }
        actors.sink = { kind = "sink", params = { record = true } }"#;
    format!(
        "model = {{ {settings} }}{ends}\nactors.a = {{ {actor} }}{}",
        wires("source.out a.in, a.out sink.in")
    )
}

fn seen(run: Run) -> (Vec<String>, Vec<String>) {
    (run.lines(), run.events())
}

#[test]
fn a_firing_actor_is_the_same_in_lua_and_in_rust() {
    struct Total(i64, bool);
    impl Fire for Total {
        async fn prefire(&mut self, _: &mut Firing) -> Result<bool> {
            self.1 = !self.1;
            Ok(!self.1)
        }

        async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
            self.0 += firing.input("in")?.as_int().unwrap();
            firing.actor()?.delay(0.5).await?;
            firing.output("out", self.0)
        }

        async fn postfire(&mut self, _: &mut Firing) -> Result<bool> {
            Ok(self.0 < 3)
        }
    }
    let script = r#"resumable = true, code = '''total = 0
        function prefire() shy = not shy return not shy end
        function fire() total = total + recv("in") send("out", total) delay(0.5) end
        function postfire() return total < 3 end'''"#;
    let kinds =
        Kinds::builtin().with(Kind::new("total", |actor: Actor| actor.fire_repeatedly(Total(0, false))));
    for actor in [script, "resumable = true, kind = 'total'"] {
        let ran = everywhere(
            &Loader::text(staged(actor, "director = 'metro2'")).kinds(kinds.clone()).load().unwrap(),
        );
        assert_eq!(ran.lines(), ["1.5 sink 1", "2.5 sink 3"]);
        assert_eq!(
            ran.events(),
            ["2 1 a.FIRE_BEGIN", "3 1.5 a.FIRE_END", "5 2 a.FIRE_BEGIN", "6 2.5 a.FIRE_END"]
        );
    }
}

#[test]
fn a_blocking_actor_cannot_wait_while_it_fires() {
    let ran = run(&staged("code = 'function fire() delay(1) end'", ""));
    assert_has(ran.error(), "model.toml:4");
    assert_has(ran.error(), "`resumable = true`");
}

#[test]
fn under_csp_only_the_mapped_events_are_proposed() {
    let model = staged("code = 'function fire() end'", "") + "[actors.b]\ncode = 'propose(\"e\")'";
    assert_eq!(run_mapped(&model, "a.FIRE_END b.e").events(), ["1 1 a.FIRE_END", "1 1 b.e"]);
}

#[test]
fn the_order_in_which_inputs_come_cannot_block_a_firing() {
    let actors = r#"
        actors.both.code = 'send("y", 1) send("x", 2) send("x", 3) send("y", 4)'
        actors.a.code = 'function fire() print(recv("x") * 10 + recv("y")) end'"#;
    assert_eq!(run(&format!("{actors}{}", wires("both.x a.x, both.y a.y"))).values(), ["21", "34"]);
}

#[test]
fn print_debug_shows_each_status_and_print_trace_the_last() {
    let model = |key| {
        format!(
            "model.{key} = true\nactors.a.code = 'propose(\"e\")'\nactors.b.code = 'delay(1) propose(\"f\")'"
        )
    };
    let printed = |key| run_mapped(&model(key), "a.e b.f").lines().join("\n").replace('"', "");
    let notified = "1 a iteration 1: e NOTIFIED\n1 b iteration 1: f NOTIFIED";
    assert_eq!(printed("print_trace"), notified);
    let before = "0 a iteration 1: e PROPOSED\n0 a iteration 1: e WAITING\n1 b iteration 1: f PROPOSED\n";
    assert_eq!(printed("print_debug"), format!("{before}{notified}"));
}

#[test]
fn the_iteration_limit_ends_actors_that_fire_for_ever() {
    let ran = run("model = { director = 'metro2', iterations = 5 }\nactors.a.code = 'function fire() end'");
    assert_eq!((ran.outcome.end, ran.events().len()), (End::Iterations, 5));
}

const MODAL: &str = r#"code = '''modal{
    initial = "low",
    states = { low = function() send("out", recv("in")) end, high = function() delay(0.5) send("out", -recv("in")) end },
    transitions = {
      { from = "low", to = "high", guard = function() return recv("in") == 2 end, action = function() send("out", "up") end },
      { from = "high", to = "low", event = "relax" },
    } }'''"#;

#[test]
fn a_modal_model_proposes_its_states_and_transitions() {
    let machine = |actor: Actor| {
        let machine = Modal::new("low", ())
            .state("low", async |_: &mut (), firing: &mut Firing| {
                firing.output("out", firing.input("in")?.clone())
            })
            .state("high", async |_: &mut (), firing: &mut Firing| {
                firing.actor()?.delay(0.5).await?;
                firing.output("out", -firing.input("in")?.as_int().unwrap())
            })
            .transition("low", "high", |_, firing| Ok(firing.input("in")?.as_int() == Some(2)))
            .action(|_, firing| firing.output("out", "up"))
            .transition("high", "low", |_, _| Ok(true))
            .event("relax");
        actor.fire_repeatedly(machine)
    };
    let kinds = Kinds::builtin().with(Kind::new("machine", machine));
    let [script, rust] = [MODAL, "kind = 'machine'"].map(|actor| {
        let model = staged(actor, "") + "[actors.gate]\ncode = 'delay(7) propose(\"open\")'";
        seen(everywhere(&load_mapped(&model, "a.relax gate.open", kinds.clone()).unwrap()))
    });
    assert_eq!(script, rust);
    assert_eq!(script.0, ["1 sink 1", "2 sink 2", "2 sink \"up\"", "7 sink -3", "7 sink 4"]);
    let events = [
        "1 1 a.low",
        "2 2 a.low",
        "3 2 a.low_to_high",
        "4 3 a.high",
        "5 7 a.relax",
        "5 7 gate.open",
        "6 7 a.low",
    ];
    assert_eq!(script.1, events);
}

#[test]
fn a_modal_model_names_an_unknown_state() {
    let ran = run(&staged(&MODAL.replace("to = \"high\"", "to = \"hihg\""), ""));
    assert_has(ran.error(), "model.toml:4");
    assert_has(ran.error(), "there is no state `hihg`; did you mean `high`?");
}
