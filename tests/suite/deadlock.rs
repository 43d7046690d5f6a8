//! The verdict on the tasks that a run leaves waiting. `random/deadlock.rs` checks it on random models.

use tryst::{Actor, Deadlock, End, Kind, Kinds, Loader, Outcome, Result};

use crate::support::{Desk, assert_has, everywhere, run, signal, wires};

const CLOCK: &str = "model.stop_time = 50\nactors.clock = { kind = 'clock', params.period = 1 }\n";

/// A model that comes to rest must get the same verdict when an unrelated clock keeps the run going.
fn judged(model: &str) -> Outcome {
    let (alone, beside) = (run(model).outcome, run(&format!("{CLOCK}{model}")).outcome);
    assert_eq!((&alone.error, alone.end, beside.end), (&None, End::Deadlock, End::StopTime));
    let verdict = |outcome: &Outcome| {
        let waits = outcome.blocked.iter().filter(|wait| wait.is_left_waiting());
        (outcome.cycle.clone(), waits.map(|wait| (wait.name(), wait.in_circle)).collect::<Vec<_>>())
    };
    assert_eq!(verdict(&alone), verdict(&beside));
    assert_eq!(beside.deadlock, alone.deadlock.filter(|&sort| sort == Deadlock::Cycle));
    alone
}

fn script(code: &str) -> String {
    format!("actors.a.code = '''{code} '''\n")
}

fn left_waiting(outcome: &Outcome) -> Vec<String> {
    outcome.blocked.iter().filter(|wait| wait.is_left_waiting()).map(|wait| wait.name()).collect()
}

const OPPOSITE: &str = "local r, s = resource('r'), resource('s')
    local one = spawn(function() r:acquire() delay(1) s:acquire() end)
    local two = spawn(function() s:acquire() delay(1) r:acquire() end)";

#[test]
fn a_circle_names_each_task_with_its_line_and_what_it_holds_and_wants() {
    let model = format!(
        "model.stop_time = 9\n{}",
        script(&format!("{OPPOSITE}\nwhile true do delay(2) spawn(r.acquire, r) end"))
    );
    let ran = Desk::new()
        .with("m.toml", model)
        .tryst("run m.toml --fail-on-deadlock --nodes 2 --placement round-robin");
    assert_eq!(ran.status, Some(3));
    assert_has(
        &ran.stdout,
        "Reached the stop time, 9.
Deadlock since time 1: these tasks wait for each other in a circle.
  a task 1 waits for a task 2: acquire s at m.toml:3, holding r
  a task 2 waits for a task 1: acquire r at m.toml:4, holding s
Also waiting:
  a task 3 and 3 more wait for a task 1: acquire r
",
    );
}

#[test]
fn a_wait_for_a_shared_resource_is_a_wait_for_its_holders() {
    let outcome = judged("actors.fork = { kind = 'resource', count = 2 }
        actors.diner = { count = 2, uses = ['fork'], code = '''
          shared('fork[' .. index .. ']'):acquire() delay(1) shared('fork[' .. 1 - index .. ']'):acquire() ''' }");
    assert_eq!((outcome.cycle.join(" "), outcome.blocked.len()), ("diner[0] diner[1]".to_owned(), 2));
    let first = &outcome.blocked[0];
    assert_eq!([&first.waits, &first.on[0], &first.holds[0]], ["acquire fork[1]", "diner[1]", "fork[0]"]);
}

#[test]
fn circles_go_through_joins_channels_locks_and_queues() {
    let tool = "actors.tool.kind = 'resource'\n";
    let user = |name, code| {
        format!("actors.{name} = {{ uses = ['tool'], code = '''local tool = shared('tool') {code} ''' }}\n")
    };
    for (model, circle) in [
        (script("local r = resource('r') r:acquire() r:acquire()"), "a"),
        (script("local r = resource('r') r:acquire() spawn(r.acquire, r):join()"), "a, a task 1"),
        (script("local one, two one = spawn(function() two:join() end) two = spawn(function() one:join() end)"), "a task 1, a task 2"),
        (tool.to_owned() + &user("a", "tool:acquire() send('out')") + &user("b", "delay(1) tool:acquire() recv('in')") + &wires("a.out b.in"), "a, b"),
        (
            "model.mapping = ['exclusive: a[0].p..q a[1].p..q', 'exclusive: a[0].x..y a[1].x..y']
            actors.a = { count = 2, code = '''propose(index == 0 and 'p' or 'x') delay(1) propose(index == 0 and 'x' or 'p')''' }".to_owned(),
            "a[0], a[1]",
        ),
        // The free slot is of no use to the first task, which is behind one that wants both.
        (
            script("local r = resource('r', { capacity = 2 })
                spawn(function() r:acquire() delay(2) r:acquire() end) spawn(function() delay(1) r:acquire(2) end)"),
            "a task 1, a task 2",
        ),
    ] {
        assert_eq!(judged(&model).cycle.join(", "), circle, "{model}");
    }
}

#[test]
fn a_circle_can_go_through_two_multiway_steps() {
    let model = script("send_all('out', 1)")
        + "actors.b.code = 'recv_all(\"in\")'\nactors.c.code = 'recv(\"in\")'\nactors.d.code = 'recv(\"in\")'";
    let outcome = judged(&(model + &wires("a.out b.in, a.out c.in, d.out b.in, a.late d.in")));
    assert_eq!(outcome.cycle, ["a", "d"]);
}

#[test]
fn work_that_has_run_out_is_left_waiting_in_no_circle() {
    let keeper = "actors.tool = { kind = 'resource', params.capacity = 2 }\nactors.orders.code = ''
        actors.keeper = { uses = ['tool'], code = '''shared('tool'):acquire() idle() recv('in')''' }
        actors.user = { uses = ['tool'], code = '''delay(1) shared('tool'):acquire() shared('tool'):acquire()''' }";
    let barrier = "actors.a.code = 'send(\"out\")'\nactors.b.code = ''\nactors.gate.kind = 'barrier'";
    let echo = script("spawn(function() idle() recv('in') end):join()") + "actors.b.kind = 'relay'";
    for (model, left) in [
        (keeper.to_owned() + &wires("orders.out keeper.in"), "user"),
        (barrier.to_owned() + &wires("a.out gate.in, b.out gate.in"), "a"),
        (echo + &wires("a.out b.in, b.out a.in"), ""),
        (
            script("local p, q = signal(), signal() spawn(function() p:wait() q:set() end) q:wait() p:set()"),
            "a, a task 1",
        ),
        (script("local s = store('s') spawn(s.get, s) idle() s:get()"), "a task 1"),
        (script("resource('r', { capacity = 0 }):acquire()"), "a"),
    ] {
        let outcome = judged(&model);
        assert_eq!(
            (outcome.deadlock, left_waiting(&outcome).join(", ")),
            (Some(Deadlock::Drained), left.to_owned()),
            "{model}"
        );
    }
}

#[test]
fn a_wait_that_something_may_still_end_is_not_stuck() {
    let late = "spawn(function() delay(99)";
    for code in [
        OPPOSITE.replace("s:acquire() end", "s:acquire{ timeout = 99 } end"),
        OPPOSITE.replace("s:acquire() end", "try(s.acquire, s) end") + late + " one:interrupt() end)",
        OPPOSITE
            .replace("s:acquire() end", "try(s.acquire, s) end")
            .replace("'r')", "'r', { preemptive = true })")
            + late
            + " r:acquire{ priority = 1 } end)",
        format!("{OPPOSITE} r:set_capacity(1) {late} r:set_capacity(2) end)"),
        OPPOSITE.replace("'r')", "'r', { capacity = 2 })") + " r:occupy(99)",
        OPPOSITE.replace("s:acquire() end", "choose{ {acquire = s}, {wait = bell} } end")
            + " bell = signal() delay(99) bell:set()",
    ] {
        let stopped = run(&format!("{CLOCK}{}", script(&code))).outcome;
        assert_eq!((stopped.deadlock, left_waiting(&stopped)), (None, vec![]), "{code}");
        assert_eq!(run(&script(&code)).outcome.end, End::Finished, "{code}");
    }
}

#[test]
fn a_circle_is_found_at_every_kind_of_end() {
    for (ending, end) in [
        ("actors.b = { stops = true, code = 'delay(5) stop()' }", End::Stopped),
        (
            "model.iterations = 3\nactors.b.code = 'while true do delay(1) propose(\"e\") end'",
            End::Iterations,
        ),
    ] {
        let outcome = run(&format!("{ending}\n{}", script(OPPOSITE))).outcome;
        assert_eq!((outcome.end, outcome.deadlock, outcome.cycle.len()), (end, Some(Deadlock::Cycle), 2));
    }
}

#[test]
fn a_circle_is_found_after_ctrl_c() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let model = "actors.a = { count = 2, code = 'send(\"out\")' }
        actors.b.code = 'for t = 1, math.huge do delay(1) if t % 1000 == 0 then print(t) end end'";
    let desk = Desk::new().with("m.toml", model.to_owned() + &wires("a[i].out a[1-i].in each=2"));
    for flags in ["", "--nodes 3 --placement round-robin"] {
        let mut child = desk.command(&format!("run m.toml {flags}")).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.nth(1000).unwrap();
        signal(child.id(), libc::SIGINT);
        let rest: Vec<_> = lines.filter(|line| !line.starts_with('[')).collect();
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert_has(&rest.join("\n"), "Deadlock since time 0: these actors wait for each other in a circle.");
    }
}

#[test]
fn tasks_in_rust_are_judged_alike() {
    async fn cell(mut actor: Actor) -> Result<()> {
        let pair = [actor.resource("r", 1)?, actor.resource("s", 1)?];
        for first in 0..2 {
            actor.spawn(async move |mut task| {
                task.acquire(pair[first]).await?;
                task.delay(1.0).await?;
                task.acquire(pair[1 - first]).await
            })?;
        }
        actor.delay(99.0).await
    }
    let kinds = Kinds::builtin().with(Kind::new("cell", cell));
    let model = Loader::text(format!("{CLOCK}actors.a.kind = 'cell'")).kinds(kinds).load().unwrap();
    assert_eq!(everywhere(&model).outcome.cycle, ["a task 1", "a task 2"]);
}

#[test]
fn an_error_in_finish_fails_the_run() {
    let ran = run(&script("function finish() assert(false, 'work is left') end"));
    assert_eq!(ran.error(), "`a` failed as the run ended: model.toml:1: work is left");
}
