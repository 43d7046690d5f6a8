//! `[properties]` in a run and under the explorer, and the loops that are faults.

use super::{fault_of, model, replay};
use crate::support::{assert_has, project, run, wires};

/// Two actors that only a link joins, so that they can run as islands. The first publishes at time 2, and the second at 5.
fn question_and_answer(properties: &str, settings: &str) -> String {
    let actors = "actors.a.code = 'delay(2) publish(\"asked\", true) send(\"out\") delay(9)'
        actors.b.code = 'publish(\"answered\", false) recv(\"in\") publish(\"answered\", true)'";
    format!("{settings}\n{actors}\n[properties]\n{properties}\n{}", wires("a.out b.in latency=3"))
}

#[test]
fn a_run_says_when_each_property_is_broken() {
    let properties = "silent = 'not any(asked)'\nmodest = 'count(answered) <= 1'
        in_time = { when = 'any(asked)', then = 'all(answered)', within = 3 }
        late = { when = 'any(asked)', then = 'answered.b', within = 2.5 }
        never = { when = 'any(asked)', then = 'count(answered) == 2' }";
    let broken_at = |settings| {
        let verdicts = run(&question_and_answer(properties, settings)).outcome.properties;
        verdicts.iter().map(|verdict| verdict.time).collect::<Vec<_>>()
    };
    assert_eq!(broken_at(""), [Some(2.0), None, None, Some(4.5), Some(11.0)]);
    // What is awaited as a run is stopped is broken only if its time is up.
    assert_eq!(broken_at("model.stop_time = 4.5"), [Some(2.0), None, None, Some(4.5), None]);
    assert_eq!(broken_at("model.stop_time = 4"), [Some(2.0), None, None, None, None]);

    let ran = model(question_and_answer(properties, "model.stop_time = 4")).tryst("run m.toml");
    assert_eq!(ran.status, Some(3));
    assert_has(
        &ran.stdout,
        "Property `silent` is broken at time 2: `not any(asked)` is false, with asked = {\"a\":true}.",
    );
    assert_has(&ran.stdout, "Property `late` is undecided");
}

#[test]
fn sweeps_and_searches_take_a_broken_property_for_an_unmet_requirement() {
    let late = "p = { when = 'any(asked)', then = 'all(answered)', within = 'limit' }";
    let desk = model(question_and_answer(late, "params.limit = 3"));
    let swept = desk.tryst("sweep m.toml --vary limit=2,3 --seeds 2 --figure time --out swept");
    assert_eq!(swept.status, Some(3));
    assert_has(&(swept.stdout + &swept.stderr), "1 of 2 points met every requirement");
    let searched = desk.tryst("search m.toml --vary limit=1,2,3,4 --minimise limit --out searched");
    assert_has(&searched.stdout, "limit=3");
}

#[test]
fn an_invariant_sees_only_quiescences() {
    let toml = "properties.conserved = 'sum(money) == 10'
        actors.a.code = 'publish(\"money\", 10) send(\"out\", 4) publish(\"money\", 6)'
        actors.b.code = 'publish(\"money\", 0) publish(\"money\", (recv(\"in\")))'";
    assert_eq!(fault_of(&(toml.to_owned() + &wires("a.out b.in"))), None);
    assert_eq!(fault_of(&(toml.to_owned() + &wires("a.out b.in latency=1"))).as_deref(), Some("property"));
}

#[test]
fn a_property_that_could_never_fail_or_be_judged_is_a_mistake() {
    for (property, problem) in [
        ("p = 'any(askd)'", "m.toml:5: no actor publishes `askd`; did you mean `asked`?"),
        ("p = '1 < 2'", "m.toml:5: this property reads nothing"),
        ("p = 'any(asked'", "m.toml:5: `any(asked` is not a condition"),
        ("p = { when = 'any(asked)' }", "m.toml:5: a property needs both"),
    ] {
        assert_has(&model(question_and_answer(property, "")).tryst("check m.toml").stderr, problem);
    }
    let ran = model(question_and_answer("p = 'count(asked)'", "")).tryst("explore m.toml");
    assert_eq!(ran.status, Some(3));
    assert_has(&ran.stdout, "m.toml:5: `count(asked)` must be true or false, but is 1");
}

/// Two clients that ask a server again and again, which takes them by this policy.
fn rivals(policy: &str, client: &str, properties: &str) -> String {
    let actors = format!(
        "actors.client = {{ count = 2, code = '''while true do {client} end''' }}
        actors.server.code = '''while true do choose{{ {{recv = 'in'}}, policy = '{policy}' }} end'''"
    );
    format!("{actors}\n[properties]\n{properties}\n{}", wires("client[i].out server.in each=2"))
}

#[test]
fn only_a_fair_loop_starves_a_property() {
    let client = "if index == 1 then publish('asks', true) end send('out') if index == 1 then publish('asks', false) send('out') end";
    let served = "served = { when = 'any(asks)', then = 'not any(asks)' }";
    assert_eq!(fault_of(&rivals("fair", client, served)), None);
    let desk = model(rivals("priority", client, served));
    let found = desk.tryst("explore m.toml");
    assert_has(&found.stdout, "and then again and again:\n  [0]  client[0]  hands nil to server");
    assert_has(&found.stdout, "in this loop `not any(asks)` never follows");
    assert_has(replay(&desk, &found).summary()["properties"][0]["why"].as_str().unwrap(), "did not follow");
}

#[test]
fn a_loop_without_progress_is_a_fault_once_progress_is_marked_or_demanded() {
    let marks = "send('out') if index == 1 then progress() end";
    let verdicts =
        [("fair", marks, ""), ("priority", marks, "progress = true"), ("priority", "send('out')", "")]
            .map(|(policy, client, properties)| fault_of(&rivals(policy, client, properties)));
    assert_eq!(verdicts, [None, Some("no_progress".to_owned()), None]);
    // They back off in step for ever.
    let polite = "actors.a.code = 'while true do delay(1) if either(true, false) then progress() end end'";
    assert_eq!(fault_of(polite).as_deref(), Some("no_progress"));
}

/// A Java monitor that wakes only one waiter. It is known to deadlock just if it has more threads than twice its capacity.
#[test]
fn a_deadlock_that_is_the_only_way_to_end_is_a_fault_if_a_run_could_go_on() {
    let toml = |producers: u32, capacity: u32| {
        format!(
            "actors.monitor.code = '''local held, sleepers = 0, {{}}
            local function notify()
              local places = {{}}
              for place = 1, #sleepers do places[place] = place end
              if #places > 0 then table.remove(sleepers, either(table.unpack(places))):set() end
            end
            local function work(limit, change)
              while true do
                if held == limit then table.insert(sleepers, signal()) sleepers[#sleepers]:wait()
                else held = held + change notify() delay(0) end
              end
            end
            for _ = 1, {producers} do spawn(work, {capacity}, 1) end
            spawn(work, 0, -1)'''"
        )
    };
    for (producers, capacity) in [(1, 1), (2, 1), (2, 2), (3, 1)] {
        let expected = (producers + 1 > 2 * capacity).then_some("left_waiting");
        assert_eq!(fault_of(&toml(producers, capacity)).as_deref(), expected, "{producers}, {capacity}");
    }
    // Polling is a loop too, but no fair one. So every run leaves this lock's memory waiting.
    let lock = std::fs::read_to_string(project("configs/protocols/peterson.toml")).unwrap();
    assert_has(&model(lock.replace("idle()", "")).tryst("explore m.toml").stdout, "Each run leaves");
}

#[test]
fn a_property_that_passes_without_a_test_is_pointed_out() {
    let verdict = |when: &str, answer: &str| {
        let toml = format!(
            "model.stop_time = 5\nproperties.p = {{ when = \"any(state, '{when}')\", then = \"any(state, 'served')\" }}
            actors.a.code = 'publish(\"state\", \"asking\") delay({answer}) publish(\"state\", \"served\")'"
        );
        model(toml).tryst("explore m.toml --json").summary()["doubts"].to_string()
    };
    assert_eq!(verdict("asking", "5"), "[]");
    assert_has(&verdict("asking", "either(5, 6)"), "`p` is undecided");
    assert_has(&verdict("askng", "5"), "`p` asks for nothing");
}

#[test]
fn time_that_can_never_pass_is_a_fault() {
    let toml = |leaves: &str| {
        format!(
            "actors.late.code = 'delay(5)'\nactors.busy.code = 'while {leaves} do choose{{ timeout = 0 }} end'"
        )
    };
    assert_eq!(fault_of(&toml("true")).as_deref(), Some("time_stands_still"));
    assert_eq!(fault_of(&toml("maybe(0.9)")), None);
}

#[test]
fn a_circle_is_found_beside_actors_that_loop_for_ever() {
    let toml = "actors.client.code = 'while true do send(\"out\") end'
        actors.server.code = 'while true do choose{ {recv = \"in\"} } end'
        actors.pair = { count = 2, code = 'choose{ {recv = \"go\"} } send(\"out\")' }
        actors.starter.code = 'send(\"go\")'";
    let desk = model(
        toml.to_owned()
            + &wires("client.out server.in, pair[i].out pair[1-i].in each=2, starter.go pair[i].go each=2"),
    );
    let found = desk.tryst("explore m.toml");
    assert_eq!((found.status, &replay(&desk, &found).summary()["deadlock"]), (Some(3), &"cycle".into()));
}

#[test]
fn a_requirement_is_held_in_every_run_though_they_come_to_one_state() {
    let toml = |requirement: &str| {
        format!(
            "requirements.r = '{requirement}'\nactors.a.code = 'for _ = 1, 5 do observe(\"x\", either(1, 3, 2)) delay(1) end'"
        )
    };
    for (met, unmet) in [
        ("x.sum <= 15", "x.sum < 15"),
        ("x.max <= 3", "x.max < 3"),
        ("x >= 1", "x > 1"),
        ("x.p50 <= 3", "x.p50 <= 2.5"),
    ] {
        assert_eq!(
            [fault_of(&toml(met)), fault_of(&toml(unmet))],
            [None, Some("requirement".to_owned())],
            "{met}"
        );
    }
    let verdict = model(toml("time <= 5")).tryst("explore m.toml --json").summary();
    let mean = verdict["ties"].as_array().unwrap().iter().find(|tie| tie["figure"] == "x.mean").unwrap();
    assert_eq!(
        (&mean["least"], &mean["greatest"], &verdict["ties_exhaustive"]),
        (&1.0.into(), &3.0.into(), &true.into())
    );
}
