//! `tryst explore`: the orders that it tries, and what it says of them.

mod draws;
mod programs;
mod properties;
mod reductions;
mod spin;

use crate::support::{Desk, Ran, assert_has, project, wires};

fn philosophers() -> Desk {
    Desk::new().with("m.toml", std::fs::read(project("configs/philosophers-untimed.toml")).unwrap())
}

fn model(toml: impl AsRef<[u8]>) -> Desk {
    Desk::new().with("m.toml", toml)
}

/// The sort of fault that a model has. Without one, the search must be a proof.
#[track_caller]
fn fault_of(toml: &str) -> Option<String> {
    let verdict = model(toml).tryst("explore m.toml --json --runs 500").summary();
    assert_eq!(verdict["exhaustive"], verdict["fault"].is_null(), "{verdict}");
    verdict["fault"]["kind"].as_str().map(str::to_owned)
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
    for (flags, verdict) in [
        ("n=12", "No fault in any of"),
        ("n=9 --states 50 --runs 100", "That is no proof:\n  There are more states."),
    ] {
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
fn it_keeps_to_priorities_and_to_earlier_times() {
    let take = |policy| {
        format!(
            "delay(9) for _ = 1, 4 do order = order .. select(2, choose{{{{recv = 'in'}}, policy = '{policy}'}}) end assert(order == '0123')"
        )
    };
    for desk in [
        race("send('out', index)", &take("priority")),
        race("delay(index) send('out', index)", &take("fair")),
    ] {
        assert!(desk.tryst("explore m.toml").stdout.starts_with("No fault in "));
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
fn a_model_that_counts_without_end_is_stopped_and_not_called_clear() {
    let ran = Desk::new()
        .with("m.toml", "actors.a.code = 'for turn = 1, math.huge do delay(1) end'")
        .tryst("explore m.toml --runs 100");
    assert_has(&ran.stdout, "That is no proof");
    assert_has(&ran.stdout, "or need a `stop_time`?");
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
        "Only some runs leave these waiting:\n  maker waits for lock: get lock at m.toml:3\n  taker",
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

#[test]
fn each_protocol_is_proved_and_its_bug_is_found_and_replayed() {
    for (name, size, fault) in [
        ("peterson", "", "Property `exclusion` is broken"),
        ("alternating-bit", "--set messages=3 --set faults=2", "Property `in_order` is broken"),
        ("two-phase-commit", "--set n=2", "Property `agreement` is broken"),
        ("raft-election", "--set terms=1", "Property `one_leader_a_term` is broken"),
        ("lost-wake-up", "", "program waits: wait for a signal"),
    ] {
        let desk = model(std::fs::read(project(&format!("configs/protocols/{name}.toml"))).unwrap());
        let proved = desk.tryst(&format!("explore m.toml {size}"));
        assert!(proved.status == Some(0) && proved.stdout.starts_with("No fault in any of"), "{proved:?}");
        let [found, on_one_thread] =
            ["3", "1"].map(|jobs| desk.tryst(&format!("explore m.toml --set bug=true --jobs {jobs}")));
        assert_eq!((found.status, &found.stdout), (Some(3), &on_one_thread.stdout));
        assert_has(&found.stdout, fault);
        let replayed = replay(&desk, &found).summary();
        let is_broken =
            replayed["properties"].as_array().is_some_and(|all| all.iter().any(|own| own["holds"] == false));
        assert!(is_broken || replayed["blocked"][0]["stuck"] == true, "{replayed}");
    }
}

#[test]
fn tasks_take_turns_at_each_operation() {
    let code = |second: &str| {
        format!(
            "actors.app.code = '''local a, b = resource('a'), resource('b')
            local function use(one, other) while true do delay(1) one:acquire() other:acquire() delay(1) other:release() one:release() end end
            spawn(use, a, b) spawn(use, {second})'''"
        )
    };
    assert_eq!(fault_of(&code("b, a")).as_deref(), Some("circle"));
    // The tasks loop for ever, and use up tickets as they go.
    assert_eq!(fault_of(&code("a, b")), None);
    let desk = model(code("b, a"));
    assert_eq!(replay(&desk, &desk.tryst("explore m.toml")).summary()["deadlock"], "cycle");
}

#[test]
fn a_timeout_can_beat_a_message_of_its_own_time_but_no_earlier_one() {
    let race = |sent_at: u32, wait: &str| {
        let actors =
            format!("actors.a.code = 'delay({sent_at}) send(\"out\")'\nactors.b.code = '''{wait}'''");
        fault_of(&(actors + &wires("a.out b.in capacity=1")))
    };
    let (alone, in_task) = (
        "assert(choose{ {recv = 'in'}, timeout = 2 })",
        "spawn(delay, 9) assert(choose{ {recv = 'in'}, timeout = 2 })",
    );
    for wait in [alone, in_task] {
        assert_eq!([race(1, wait), race(2, wait)], [None, Some("failure".to_owned())], "{wait}");
        // A timeout of 0 finds what is there.
        assert_eq!(race(2, &format!("delay(2) {}", wait.replace("= 2", "= 0"))), None, "{wait}");
    }
}

#[test]
fn a_multiway_step_is_completed_in_every_way() {
    // Both relays can hand the value to either of two receivers.
    for pair in ["1 1", "1 2", "2 1", "2 2"] {
        let toml = format!(
            "actors.source.code = 'send_all(\"out\", 1)'
            actors.relay = {{ count = 2, code = '''send('tell', (choose{{ {{recv = 'in', reserve = 'x'}}, {{recv = 'in', reserve = 'y'}} }}))''' }}
            actors.drain = {{ count = 4, code = 'idle() recv(\"in\")' }}
            actors.judge.code = '''assert(recv('told[0]') .. ' ' .. recv('told[1]') ~= '{pair}')'''"
        );
        let list = "source.out relay[i].in each=2, relay[i].x drain[i].in each=2, relay[i].y drain[2+i].in each=2, relay[i].tell judge.told each=2";
        assert_eq!(fault_of(&(toml + &wires(list))).as_deref(), Some("failure"), "{pair}");
    }
}

#[test]
fn other_seeds_are_tried_and_the_schedule_names_the_one_that_fails() {
    let desk = model("actors.a.code = 'assert(rand.integer(1, 200) > 1)'");
    let found = desk.tryst("explore m.toml");
    assert_has(&found.stdout, "--schedule seed:");
    assert_eq!((found.status, replay(&desk, &found).status), (Some(1), Some(1)));
    let verdict =
        model("actors.a.code = 'rand.uniform()'").tryst("explore m.toml --runs 50 --json").summary();
    assert_eq!((&verdict["exhaustive"], &verdict["seeds"]), (&false.into(), &41.into()));
    assert_has(verdict["text"].as_str().unwrap(), verdict["gaps"][0].as_str().unwrap());
}

#[test]
fn the_least_budget_gives_a_verdict() {
    let desk = model("actors.a.code = 'for _ = 1, 5 do delay(either(1, 2)) end assert(now() > 0)'");
    assert_has(&desk.tryst("explore m.toml --states 1 --runs 1").stdout, "That is no proof");
}

#[test]
fn actors_that_are_alike_are_taken_for_one_another_unless_anybody_can_tell() {
    let states = |client: &str, take: &str| {
        let toml = format!(
            "actors.client = {{ count = 8, code = '{client}' }}\nactors.server.code = 'for _ = 1, 8 do {take} end'"
        );
        let verdict =
            model(toml + &wires("client[i].out server.in each=8")).tryst("explore m.toml --json").summary();
        verdict["states"].as_u64().unwrap()
    };
    let (send, recv) = ("send(\"out\")", "recv(\"in\")");
    // How many have been served, or which. Once all have, the run has ended, which is no state.
    assert_eq!(states(send, recv), 8);
    assert_eq!(states("send(\"out\", index)", recv), 255);
    assert_eq!(states(send, "local _, channel = recv(\"in\")"), 255);
}

#[test]
fn a_report_draws_the_steps_and_keeps_their_text_as_text() {
    let toml = "actors.a.code = 'send(\"out\", \"<b>\") send(\"post\", 7)'\nactors.b.code = 'recv(\"in\") assert(recv(\"mail\") ~= 7)'";
    let desk = model(toml.to_owned() + &wires("a.out b.in, a.post b.mail latency=2"));
    let found = desk.tryst("explore m.toml");
    let steps = "  [0]  a  hands \"<b>\" to b  m.toml:1 → 2\n  [0]  a  sends 7 to b      m.toml:1\n  [2]  b  receives 7 from a  m.toml:2\n";
    assert_has(&found.stdout.replace("  ", "").replace(' ', ""), &steps.replace(' ', ""));
    desk.tryst("run m.toml --schedule 0:0 --report --nodes 2 --placement round-robin");
    let page = desk.read("out/report.html");
    assert_eq!((page.matches("class=\"step\"").count(), page.matches("class=\"message\"").count()), (3, 2));
    assert_has(&page, "hands &quot;&lt;b&gt;&quot; to b");
}
