//! The calls that a script has.

use tryst::{Deadlock, End};

use crate::support::{assert_has, run, run_script};

fn pair(a: &str, b: &str, channel: &str) -> String {
    format!(
        "[actors.a]\ncode = '''{a} '''\n[actors.b]\ncode = '''{b} '''\n[[channels]]\nfrom = 'a.out'\nto = 'b.in'\n{channel}"
    )
}

#[test]
fn each_sort_of_channel_holds_its_sender_as_it_should() {
    let (sender, receiver) = (
        "for i = 1, 3 do send('out', i) end print('sent')",
        "for i = 1, 3 do delay(1) print(recv('in')) end",
    );
    for (channel, sent, first) in
        [("", 3, 1), ("capacity = 2", 1, 1), ("capacity = inf", 0, 1), ("latency = 5", 0, 5)]
    {
        let lines = run(&pair(sender, receiver, channel)).lines();
        assert!(
            lines.contains(&format!("{sent} a \"sent\"")) && lines.contains(&format!("{first} b \"1\\t0\"")),
            "{lines:?}"
        );
    }
}

#[test]
fn values_are_copied_whole() {
    let sender = r"local t = {1, 2.5, {x = true}, big = math.maxinteger, [0.5] = '\0\255', [false] = -0.0}
        send('out', t) t[1] = 'changed' send('out')";
    let receiver = "local t = recv('in') delay(0) print(t[1], t[2], t[3].x, t.big, t[false], t[0.5]:byte(1, -1)) print((recv('in')))";
    assert_eq!(
        run(&pair(sender, receiver, "")).values(),
        ["1\t2.5\ttrue\t9223372036854775807\t-0.0\t0\t255", "nil"]
    );
}

#[test]
fn a_communication_beats_a_timeout_of_the_same_time() {
    let receiver =
        "for _, t in ipairs{2, 5, 1} do print(choose{ {recv = 'in'}, timeout = t }, remaining()) end";
    let lines = run(&pair("delay(2) send('out') delay(0.3) send('out')", receiver, "")).lines();
    assert_eq!(lines, [r#"2 b "1\t0.0""#, r#"2.3 b "1\t4.7""#, r#"3.3 b "nil\t0.0""#]);
}

#[test]
fn a_choice_without_an_open_branch_returns_at_once_and_uses_no_port() {
    assert_eq!(
        run_script("print(choose{ {recv = 'none', when = false} }, width('none'), now())").values(),
        ["nil\t0\t0.0"]
    );
}

#[test]
fn decimal_times_add_up_and_vanishing_ones_are_warned_of() {
    assert_eq!(run_script("delay(0.1) delay(0.2) print(now() == 0.3)").values(), ["true"]);
    assert_has(&run_script("delay(1e-12)").outcome.warnings[0], "1 of 1 durations were rounded to zero");
}

#[test]
fn a_loop_that_never_waits_for_time_cannot_starve_a_stop() {
    let model = "[actors.busy]\ncode = 'while true do delay(0) end'
        [actors.watch]\nstops = true\ncode = 'stop() print(1)'";
    let stopped = run(model);
    assert_eq!(
        (stopped.outcome.end, stopped.outcome.counts.delays, stopped.lines().len()),
        (End::Stopped, 65_536, 0)
    );
}

#[test]
fn what_is_due_at_the_stop_time_runs_and_nothing_later() {
    let limited = run("[model]\nstop_time = 2\n[actors.a]\ncode = 'while true do print(now()) delay(1) end'");
    assert_eq!(limited.values(), ["0.0", "1.0", "2.0"]);
    assert_eq!((limited.outcome.processes.active, limited.outcome.processes.delayed), (1, 1));
}

#[test]
fn waits_that_are_all_idle_are_no_cycle() {
    let ring = |code: &str| {
        let model = format!(
            "[actors.a]\ncount = 2\ncode = '{code} recv(\"in\")'\n[[channels]]\neach = 2\nfrom = 'a[i].out'\nto = 'a[1 - i].in'"
        );
        run(&model).outcome.deadlock
    };
    assert_eq!(
        [ring("idle()"), ring("if index == 0 then idle() end")],
        [Some(Deadlock::Drained), Some(Deadlock::Cycle)]
    );
}

#[test]
fn a_wait_passes_through_coroutines_pcall_and_iterators() {
    let code = "local numbers = coroutine.wrap(function()
          for i = 1, 2 do assert(pcall(delay, 1)) coroutine.yield(i, coroutine.wrap(function() delay(1) return 'inner' end)()) end
        end)
        for i, word in numbers do print(now(), i, word) end
        print(coroutine.resume(coroutine.create(function() delay(1) error('no', 0) end)))";
    assert_eq!(run_script(code).values(), ["2.0\t1\tinner", "4.0\t2\tinner", "false\tno"]);
}

#[test]
fn every_process_is_unwound_at_the_end() {
    let guard = "local _ <close> = setmetatable({}, { __close = function() print('closed') end })";
    assert_eq!(run(&pair("delay(4)", &format!("{guard} recv('in')"), "")).lines(), [r#"4 b "closed""#]);
    let waiting = "local _ <close> = setmetatable({}, { __close = function() delay(1) end }) recv('in')";
    assert_has(&run(&pair("", waiting, "")).outcome.warnings[0], "`b` failed as the run ended");
}

#[test]
fn a_stream_depends_on_the_seed_and_its_names_alone() {
    let draws = |head: &str, between: &str| {
        run(&format!(
            "{head}\n[actors.a]\ncode = 'print(rand.uniform()) {between} print(math.random(1000000))'"
        ))
        .values()
    };
    let plain = draws("", "");
    assert_eq!(draws("[actors.z]\ncode = 'rand.uniform()'", "rand.stream(\"s\"):normal(0, 1)"), plain);
    assert_ne!(draws("[model]\nseed = 2", ""), plain);
    let continued = run_script("print(rand.stream('s').uniform() ~= rand.stream('s').uniform())");
    assert_eq!(continued.values(), ["true"]);
}

#[test]
fn actors_see_their_own_parameters_before_the_models() {
    let model =
        "[params]\nx = 1\ny = '=x + 1'\n[actors.a]\ncount = 'y'\nparams = { x = '=10 * index', s = '==1' }
        code = 'print(name, index, params.x, params.y, params.s) params.y = 0'";
    assert_eq!(run(model).values(), ["a[0]\t0\t0\t2\t=1", "a[1]\t1\t10\t2\t=1"]);
}

#[test]
fn samples_pool_and_levels_add_up() {
    let pooled =
        run("[actors.a]\ncount = 2\ncode = 'observe(\"s\", index) delay(index) level(\"l\", 4) delay(1)'");
    assert_eq!((pooled.mean("s"), pooled.mean("l")), (0.5, 6.0));
}

#[test]
fn a_failure_names_the_actor_time_line_and_cure_and_keeps_the_output() {
    let failed = run_script("print('before')\ndelay(2.5)\nprint('too')\nsnd('out', 1)");
    let expected = "`a` failed at time 2.5: model.toml:5: attempt to call a nil value (global 'snd'); did you mean `send`?";
    assert_eq!((failed.error(), failed.transcript.records.len()), (expected, 2));
    for (code, wanted) in [
        ("delay(-1)", "negative"),
        ("delay(0/0)", "NaN"),
        ("delay(1e30)", "`resolution`"),
        ("delay()", "must be a number, not nil"),
        ("recv('in')", "no ports"),
        ("stop()", "`stops = true`"),
        ("choose{ {recieve = 'a'} }", "unknown key `recieve`"),
        ("choose{ timout = 1 }", "did you mean `timeout`?"),
        ("choose{ policy = 'prio' }", "did you mean `priority`?"),
        ("choose{ 'in' }", "branch 1 must be a table"),
        ("propose{ 'e', with = 'bb' }", "did you mean `b`?"),
        ("propose{}", "at least one event"),
        ("record('f', {print})", "a function cannot leave its actor"),
        ("observe('x', 1/0)", "finite"),
        ("rand.exponental(1)", "did you mean `exponential`?"),
        ("rand.integer(3, 1)", "no integer"),
        ("io.write('x')", "scripts have no `io`"),
        ("error({code = 3})", r#"raised {"code":3}"#),
        ("error('bare', 0)", "bare"),
        ("coroutine.yield()", "outside a coroutine"),
        ("table.sort({1, 2}, function() delay(1) end)", "cannot wait inside"),
        ("for _ in pairs(nil) do end", "must be a table"),
        ("local function f() return 1 + f() end f()", "stack overflow"),
    ] {
        let failed = run_script(code);
        assert_has(failed.error(), "`a` failed at time 0: model.toml:2: ");
        assert_has(failed.error(), wanted);
    }
    assert_has(run(&pair("send('ot')", "", "")).error(), "did you mean `out`?");
    assert_has(run(&pair("recv('out')", "", "")).error(), "which is an output");
}
