//! `tryst explore`. In `tests/readers`, `spin` confirms its verdicts.

use crate::support::{Desk, Ran, assert_has, project, wires};

fn philosophers() -> Desk {
    Desk::new().with("m.toml", std::fs::read(project("configs/philosophers-untimed.toml")).unwrap())
}

/// It must give one result on any nodes.
fn replay(desk: &Desk, found: &Ran) -> Ran {
    let line = found.stdout.split_once("To replay it: tryst ").unwrap().1;
    let [alone, two, three] = ["", "--nodes 2", "--nodes 3 --placement round-robin"]
        .map(|flags| desk.tryst(&format!("{line} --json {flags}")));
    assert_eq!([two.result(), three.result()], [alone.result(), alone.result()]);
    alone
}

#[test]
fn it_finds_the_deadlock_that_the_usual_order_misses() {
    let desk = philosophers();
    for n in [2, 5, 12] {
        assert_eq!(desk.tryst(&format!("run m.toml --set n={n} --fail-on-deadlock")).status, Some(0));
        let found = desk.tryst(&format!("explore m.toml --set n={n} --runs 2000"));
        assert_eq!(found.status, Some(3), "{found:?}");
        assert_eq!(replay(&desk, &found).summary()["cycle"].as_array().unwrap().len(), 2 * n);
    }
}

#[test]
fn it_clears_the_cured_philosophers_and_says_how() {
    for (flags, verdict) in [("n=4", "Tried every order"), ("n=9 --runs 200", "Sampled the orders")] {
        let ran = philosophers().tryst(&format!("explore m.toml --set cured=true --set {flags}"));
        assert_eq!(ran.status, Some(0));
        assert_has(&ran.stdout, verdict);
    }
}

fn race(clients: &str, server: &str) -> Desk {
    let model = format!(
        "[actors.client]\ncount = 4\ncode = '''{clients} '''\n[actors.server]\ncode = '''local order = '' {server} '''"
    );
    Desk::new().with("m.toml", model + &wires("client[i].out server.in each=4"))
}

#[test]
fn it_reaches_each_order_of_a_race_and_shows_a_failed_assertion() {
    for rare in ["3210", "1302", "0123"] {
        let desk = race(
            "send('out', index)",
            &format!("for _ = 1, 4 do order = order .. recv('in') end assert(order ~= '{rare}', order)"),
        );
        let found = desk.tryst("explore m.toml");
        assert_eq!(found.status, Some(1));
        assert_has(replay(&desk, &found).summary()["error"].as_str().unwrap(), &format!("m.toml:5: {rare}"));
    }
}

#[test]
fn it_keeps_to_priorities_to_earlier_times_and_to_the_draws() {
    let take = |policy| {
        format!(
            "delay(9) for _ = 1, 4 do order = order .. select(2, choose{{{{recv = 'in'}}, policy = '{policy}'}}) end assert(order == '0123') observe('x', rand.uniform())"
        )
    };
    for desk in [
        race("send('out', index)", &take("priority")),
        race("delay(index) send('out', index)", &take("fair")),
    ] {
        assert_eq!(
            desk.tryst("explore m.toml").stdout,
            "Tried every order, in 1 run. None ends in a circle of waits or a failure.\n"
        );
    }
}

#[test]
fn it_shows_a_figure_that_hangs_on_a_tie_between_mapped_events() {
    let model = "model.mapping = 'm.map'\nactors.cpu.code = 'while true do idle() delay((select(2, propose(\"run\")))) end'
        actors.job = { count = 2, code = 'propose{ \"run\", value = 1 + 2 * index } observe(\"wait\", now())' }";
    let desk = Desk::new().with("m.toml", model).with("m.map", "job.run cpu.run");
    let ran = desk.tryst("explore m.toml");
    let row: Vec<_> =
        ran.stdout.lines().find(|line| line.starts_with("wait.mean")).unwrap().split_whitespace().collect();
    assert_eq!((ran.status, row[1], row[3]), (Some(0), "0.5", "1.5"));
    assert_eq!(
        desk.tryst(&format!("run m.toml --json --nodes 2 --schedule {}", row[4])).summary()["stats"]["wait"]
            ["mean"],
        1.5
    );
    assert_has(&desk.tryst("run m.toml --schedule 0:7").stderr, "the schedule does not fit");
}

#[test]
fn a_model_without_an_end_is_stopped_and_not_called_clear() {
    let ran = Desk::new()
        .with("m.toml", "actors.a.code = 'while true do delay(1) end'")
        .tryst("explore m.toml --runs 100");
    assert_has(&ran.stdout, "That is no proof");
    assert_has(&ran.stdout, "does the model need a `stop_time`?");
}
