//! Resources, containers and stores. Each case runs inside an actor and against a shared one.

use tryst::{Deadlock, Loader};

use crate::network::Run;
use crate::support::{assert_has, run};

/// The script has it as `r`, and `at(time, function)` to start a task then.
fn both_ways(sort: &str, options: &str, code: &str) -> [Run; 2] {
    let script = |make: &str| {
        format!(
            "code = '''local r = {make} local function at(t, f) return spawn(function() delay(t) f() end) end\n{code} '''"
        )
    };
    let own = format!("[actors.a]\n{}", script(&format!("{sort}('r', {{ {options} }})")));
    let shared = format!(
        "[actors.a]\n{}\nuses = ['r']\n[actors.r]\nkind = '{sort}'\nparams = {{ {options} }}",
        script("shared('r')")
    );
    [run(&own), run(&shared)]
}

fn check(sort: &str, options: &str, code: &str, timeline: &str) -> Run {
    let [own, shared] = both_ways(sort, options, code);
    assert_eq!((&*own.timeline(), &*shared.timeline()), (timeline, timeline));
    let means = |run: &Run| {
        run.outcome.stats.iter().map(|(name, figures)| (name.clone(), figures.mean())).collect::<Vec<_>>()
    };
    assert_eq!(means(&own), means(&shared));
    own
}

#[test]
fn slots_go_by_priority_then_in_turn_and_patience_runs_out() {
    let code = "for n, o in ipairs{ {}, {}, {}, { priority = 1 }, { timeout = 2 }, { deadline = 14 } } do
        at(n, function() print(n, r:occupy(10, o)) end) end at(6.5, function() print(r:count(), r:queued()) end)";
    let timeline = "6.5 2 4, 7 5 false, 11 1 true, 12 2 true, 14 6 false, 21 4 true, 22 3 true";
    let ran = check("resource", "capacity = 2", code, timeline);
    let figures = ["wait", "gave_up", "queue", "utilisation"].map(|figure| ran.mean(&format!("r.{figure}")));
    assert_eq!(figures, [16.0 / 4.0, 10.0 / 2.0, 26.0 / 22.0, 20.0 / 22.0]);
}

#[test]
fn a_release_beats_a_timeout_of_the_same_time() {
    let code =
        "at(0, function() r:occupy(5) end) at(1, function() print(r:acquire{ timeout = 4 } and 'in') end)";
    check("resource", "", code, "5 in");
}

#[test]
fn the_lowest_and_latest_holder_is_preempted_and_keeps_its_place() {
    let code = "at(0, function() r:occupy(10) print('old') end)
        at(1, function() r:occupy(10) print('young') end)
        at(2, function() r:occupy(1) print('behind') end)
        at(3, function() r:occupy(2, { priority = 5 }) print('urgent') end)
        at(20, function() local slot <close> = r:acquire() r:acquire{ priority = 1 } print(select(2, try(delay, 9)).preempted) end)
        at(21, function() r:acquire{ priority = 1 } delay(1) print(r:count()) end)";
    check(
        "resource",
        "capacity = 2, preemptive = true",
        code,
        "5 urgent, 10 old, 11 behind, 13 young, 21 r, 22 1",
    );
}

#[test]
fn one_that_is_preempted_just_as_it_is_done_is_not_disturbed() {
    let code = "at(5, function() r:occupy(1, { priority = 1 }) print('urgent') end)
        at(1, function() r:acquire() delay(4) r:release() delay(2) print('calm') end)";
    check("resource", "preemptive = true", code, "6 urgent, 7 calm");
}

#[test]
fn a_container_serves_in_turn_and_one_that_gives_up_lets_the_next_through() {
    let code = "at(1, function() print('big', r:get(8, { timeout = 3 })) end)
        at(2, function() print('small', r:get(2.5)) end)
        at(5, function() print(r:put(9), r:count()) end)
        at(7, function() r:get(2) end)";
    let ran = check("container", "capacity = 10, initial = 5", code, "4 big nil, 4 small 2.5, 7 true 9.5");
    assert_eq!((ran.mean("r.level"), ran.mean("r.put_wait")), (27.5 / 7.0, 2.0));
}

#[test]
fn a_store_gives_items_by_priority_or_by_a_filter() {
    let code = "at(0, function() print(r:get{ where = function(item) return item.size > 2 end }.size) end)
        at(0.5, function() print(r:get{ where = function() return false end, timeout = 5 }) end)
        for size = 1, 4 do at(size, function() r:put({ size = size }, { priority = size % 2 == 0 and 1 or 0 }) end) end
        at(6, function() print(r:put({}, { timeout = 1 })) for _ = 1, 3 do print(r:get().size) end end)";
    check("store", "capacity = 3", code, "3 3, 5.5 nil, 7 false, 7 2, 7 4, 7 1");
}

#[test]
fn a_wait_that_ends_otherwise_takes_nothing() {
    let code = "local bell = signal()
        local waiter = at(0, function() print(try(r.get, r)) print(choose{ { get = r }, { wait = bell } }) end)
        at(1, function() waiter:interrupt('no') end)
        at(2, function() bell:set() r:put('kept') end)
        at(3, function() print(choose{ { wait = signal() }, { get = r } }) print(r:count()) end)";
    check("store", "", code, "1 false no, 2 2 nil 0, 3 2 kept 0, 3 0");
}

#[test]
fn misuse_is_an_error_at_its_line() {
    let cases = [
        ("resource", "", "r:release()", "cannot release `r`, which this task does not hold"),
        ("resource", "", "r:acquire() at(0, function() r:release() end) delay(1)", "does not hold"),
        ("container", "capacity = 5", "r:get(6)", "6 is more than `r` can ever hold, which is 5"),
        ("container", "capacity = 5", "r:put(5.5)", "more than `r` can ever hold"),
        ("container", "", "r:get()", "give an amount of 0 or more"),
        ("store", "", "r:acquire()", "`r` is a store; use `put` and `get`"),
        ("store", "", "r:put()", "must not be nil"),
    ];
    for (sort, options, line, message) in cases {
        for ran in both_ways(sort, options, line) {
            assert!(
                ran.error().contains("model.toml:3: ") && ran.error().contains(message),
                "{}",
                ran.error()
            );
        }
    }
}

#[test]
fn uses_reaches_counted_resources_and_those_outside_a_composite() {
    let ran = run("actors.team = { composite = 'team', count = 2 }
        composites.team.actors.hand = { count = 2, uses = ['desk[index]', 'fork'], code = '''
          shared('desk'):occupy(1) shared('fork[1]'):occupy(0.25) print(name) ''' }
        actors.desk = { kind = 'resource', count = 2 }\nactors.fork = { kind = 'resource', count = 2 }");
    assert!(ran.transcript.records.iter().map(|record| record.0).eq([1.25, 1.5, 2.25, 2.5]));
    assert_eq!((ran.outcome.deadlock, ran.mean("desk[1].wait")), (Some(Deadlock::Drained), 0.5));
    for (uses, message) in [
        ("['rr']", "did you mean `r`"),
        ("['a']", "must be of the kind"),
        ("['r', 'r']", "listed twice"),
        ("'r'", "must be a list"),
    ] {
        let model = format!("actors.r.kind = 'store'\nactors.a = {{ code = '', uses = {uses} }}");
        let mistake = Loader::text(model).load().err().unwrap();
        assert_eq!(mistake.line, Some(2));
        assert_has(&mistake.message, message);
    }
}

#[test]
fn actors_that_take_two_resources_in_opposite_orders_are_a_cycle() {
    let outcome = run("actors.fork = { kind = 'resource', count = 2 }
        actors.diner = { count = 2, uses = ['fork'], code = '''
          shared('fork[' .. index .. ']'):acquire() delay(1) shared('fork[' .. 1 - index .. ']'):acquire() ''' }")
    .outcome;
    assert_eq!(outcome.deadlock, Some(Deadlock::Cycle));
    assert_eq!(
        (&*outcome.blocked[2].waits, &outcome.blocked[2].on[..]),
        ("acquire fork[1]", &["fork[1]".to_owned()][..])
    );
}
