//! `tryst explore`. In `tests/readers`, `spin` confirms its verdicts.

use crate::support::{Desk, Ran, assert_has, project, wires};

fn philosophers() -> Desk {
    Desk::new().with("m.toml", std::fs::read(project("configs/philosophers-untimed.toml")).unwrap())
}

/// The run must give the same result on any number of nodes.
fn replay(desk: &Desk, found: &Ran) -> Ran {
    let line = found.stdout.split_once("To replay it: tryst ").unwrap().1;
    let [alone, two, three] = ["", "--nodes 2 --placement round-robin", "--nodes 3 --placement round-robin"]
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
            "Tried every order, in 1 run. None ends in a circle of waits or a failure.\n\
             Not varied: the random draws; the order of an actor's own tasks; ties between a timeout and a message; how a multiway step is completed.\n"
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
        desk.tryst(&format!("run m.toml --json --nodes 2 --placement round-robin --schedule {}", row[4]))
            .summary()["stats"]["wait"]["mean"],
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

#[test]
fn it_finds_a_circle_beside_a_clock_and_an_error_in_finish() {
    let model = "model.stop_time = 5\nactors.tick = { kind = 'clock', params.period = 1 }
        actors.a = { count = 2, code = 'send(\"out\")' }";
    let desk = Desk::new().with("m.toml", model.to_owned() + &wires("a[i].out a[1-i].in each=2"));
    let found = desk.tryst("explore m.toml");
    assert_eq!((found.status, &replay(&desk, &found).summary()["deadlock"]), (Some(3), &"cycle".into()));
    let checked = |body| {
        Desk::new().with("m.toml", format!("actors.a.code = 'function finish() assert(done) end {body}'"))
    };
    assert_eq!(checked("delay(1)").tryst("explore m.toml").status, Some(1));
    // The explorer stops this one before it is done, which is no fault of the model.
    assert_eq!(
        checked("for _ = 1, 3e5 do delay(1) end done = true").tryst("explore m.toml --runs 1").status,
        Some(0)
    );
}

#[test]
fn a_task_that_only_some_orders_leave_waiting_is_a_fault() {
    let model = |first: &str| {
        format!(
            "actors.lock = {{ kind = 'container', params.initial = 1 }}\nactors.items.kind = 'store'
            actors.maker = {{ uses = ['lock', 'items'], code = '''shared('lock'):get(1) shared('items'):put(1) shared('lock'):put(1)''' }}
            actors.taker = {{ uses = ['lock', 'items'], code = '''{first} shared('lock'):put(1)''' }}"
        )
    };
    let desk = Desk::new().with("m.toml", model("shared('lock'):get(1) shared('items'):get()"));
    let found = desk.tryst("explore m.toml");
    assert_eq!(found.status, Some(3));
    assert_has(
        &found.stdout,
        "Only some orders leave these waiting:\n  maker waits for lock: get lock at m.toml:3\n  taker",
    );
    assert_eq!(replay(&desk, &found).summary()["blocked"].as_array().unwrap().len(), 2);
    let cured = Desk::new()
        .with("m.toml", model("shared('items'):get() shared('lock'):get(1)"))
        .tryst("explore m.toml");
    assert_eq!((cured.status, cured.stdout.contains("waiting")), (Some(0), false));
}

#[test]
fn one_that_every_order_leaves_waiting_is_named() {
    let model = "actors.server.code = 'recv(\"in\")'
        actors.client = { count = 2, code = '''if index == 1 then choose{ {send = 'out'}, timeout = 1 } return end
        send('out')
        recv('reply')''' }";
    let ran = Desk::new()
        .with(
            "m.toml",
            model.to_owned() + &wires("client[i].out server.in each=2, server.out client[0].reply"),
        )
        .tryst("explore m.toml");
    assert_eq!(ran.status, Some(0));
    for wait in ["send out at m.toml:3", "recv reply at m.toml:4"] {
        assert_has(&ran.stdout, &format!("client[0] waits for server: {wait}; server has finished"));
    }
}

#[test]
fn it_tries_each_order_of_jobs_that_tie_on_a_processor() {
    let model = "model.mapping = ['job.run cpu time=1']\nactors.cpu.kind = 'processor'
        actors.job = { count = 3, code = 'propose(\"run\") observe(name, now())' }";
    let ran = Desk::new().with("m.toml", model).tryst("explore m.toml");
    for job in 0..3 {
        let line = ran.stdout.lines().find(|line| line.starts_with(&format!("job[{job}].mean"))).unwrap();
        assert!(line.split_whitespace().skip(1).step_by(2).eq(["1", "3"]), "{line}");
    }
}
