//! Resources, containers and stores. Each case runs inside an actor and against a shared one.

use tryst::{Deadlock, Figures, Loader};

use crate::network::Run;
use crate::support::{assert_has, run};

/// The script sees the resource as `r`, and can call `at(time, function)` to start a task at that time.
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
        ("resource", "", "r.capacity = 3", "call `set_capacity`"),
        ("container", "", "r.level = 3", "no field to assign"),
        ("resource", "", "r:set_capacity(1.5)", "must be a whole number"),
        ("store", "", "r:set_capacity(-1)", "0 or more"),
        ("resource", "capacity = 2", "r:acquire(3)", "3 is more than `r` can ever hold"),
        ("resource", "", "r:acquire{ slots = 0 }", "1 or more"),
        ("resource", "", "r:acquire() r:release(1)", "takes no argument"),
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
fn a_filtered_get_keeps_its_place() {
    let code = "local function wants(sort) return function(bed) return bed == sort end end
        at(0, function() print('icu', r:get{ where = wants('icu') }) end)
        at(0, function() print('also icu', r:get{ where = wants('icu') }) end)
        at(1, function() print('any', r:get()) end)
        at(2, function() print('urgent', r:get{ where = wants('icu'), priority = 1 }) end)
        for t, bed in ipairs{ 'icu', 'icu', 'plain', 'icu' } do at(2 + t, function() r:put(bed) end) end";
    let ran = check("store", "", code, "3 urgent icu, 4 icu icu, 5 any plain, 6 also icu icu");
    assert_eq!(ran.mean("r.wait"), (1.0 + 4.0 + 4.0 + 6.0) / 4.0);
}

#[test]
fn a_filter_that_fails_or_gives_up_lets_the_next_have_the_item() {
    let code =
        "at(0, function() print((pcall(r.get, r, { where = function() error('broken') end }))) delay(9) end)
        at(0, function() print(r:get{ where = function() return false end, timeout = 2 }) end)
        at(1, function() print(r:get()) end) at(2, function() r:put('kept') end)";
    let [own, shared] = both_ways("store", "", code);
    for ran in [own, shared] {
        let mut lines = ran.lines();
        lines.sort();
        assert_eq!(lines, ["2 a \"false\"", "2 a \"kept\"", "2 a \"nil\""]);
    }
}

#[test]
fn shifts_change_the_capacity_and_utilisation_counts_against_it() {
    let code = "for n = 1, 5 do at(0, function() r:occupy(3) print(n) end) end
        at(4, function() r:set_capacity(0) delay(6) r:set_capacity(1) delay(5) print(r:capacity()) end)";
    let ran = check("resource", "capacity = 2", code, "3 1, 3 2, 6 3, 6 4, 13 5, 15 1");
    // Two slots until 6, when the last two jobs of their shift end, and one from 10 to 15.
    assert_eq!((ran.mean("r.wait"), ran.mean("r.utilisation")), (3.2, 15.0 / 17.0));
    assert_eq!(ran.outcome.stats["r.utilisation"].max(), 1.0);
    let opening = "at(0, function() r:put('a') print('in') end) at(2, function() r:set_capacity(1) end)";
    check("store", "capacity = 0", opening, "2 in");
}

#[test]
fn several_slots_are_taken_at_once_and_nobody_overtakes() {
    let code = "at(0, function() r:occupy(4, { slots = 2 }) print('two') end)
        at(1, function() r:acquire(3) print('three', r:count()) delay(1) r:release() end)
        at(2, function() print(choose{ { acquire = r, slots = 1 } }, r:count()) end)";
    check("resource", "capacity = 3", code, "4 two, 4 three 3, 5 1 1");
    let code = "for n = 1, 3 do at(n, function() r:occupy(10) print(n) end) end
        at(5, function() r:occupy(2, { slots = 2, priority = 1 }) print('wide') end)";
    check("resource", "capacity = 3, preemptive = true", code, "7 wide, 11 1, 14 2, 15 3");
}

#[test]
fn a_job_has_one_wait_however_often_it_is_preempted() {
    let code = "at(0, function() r:occupy(10) print('long') end)
        at(0, function() for _ = 1, 3 do delay(1) r:occupy(2, { priority = 1 }) end end)";
    let wait = check("resource", "preemptive = true", code, "16 long").outcome.stats["r.wait"];
    assert!(matches!(wait, Figures::Samples { count: 4, mean: 1.5, max: 6.0, .. }), "{wait:?}");
}

#[test]
fn amounts_add_up_as_they_are_written() {
    let code = "at(0, function() r:get(0.3) r:get(0.7) print(r:count()) end)
        for t = 1, 10 do at(t, function() r:put(0.1) end) end";
    check("container", "capacity = 0.7", code, "10 0.0");
}

#[test]
fn an_interrupt_during_a_handler_is_handled_after_it() {
    let code = "local worker = at(0, function()
          delay_through(10, function(cause) r:occupy(3) print(cause) end) print('done') end)
        at(2, function() worker:interrupt('a') delay(1) worker:interrupt('b') end)
        at(6, function() r:occupy(1, { priority = 1 }) end)";
    check("resource", "preemptive = true", code, "5 a, 9 b, 17 done");
}
