//! Each row of `docs/limits.md`, tried under caps that the operating system keeps.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::support::{Desk, Ran, assert_has, signal, wires};

/// The caps are for each process. The one on time counts processor time, so a busy machine cannot fail a test.
const MEBIBYTES: u64 = 3072;
const SECONDS: u64 = 30;
const PLACEMENTS: [&str; 2] = ["", "--nodes 2 --placement round-robin"];

fn capped(desk: &Desk, line: &str) -> Command {
    let set_caps = || {
        for (resource, cap) in [(libc::RLIMIT_DATA, MEBIBYTES << 20), (libc::RLIMIT_CPU, SECONDS)] {
            // SAFETY: it only reads the limit.
            if unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: cap, rlim_max: cap }) } != 0 {
                return Err(std::io::Error::last_os_error());
            }
        }
        Ok(())
    };
    let mut command = desk.command(line);
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(set_caps) };
    command
}

#[track_caller]
fn expect(desk: &Desk, line: &str, status: i32, parts: &[&str]) -> Ran {
    let ran = Ran::from(capped(desk, line).output().unwrap());
    assert_eq!(ran.status, Some(status), "{parts:?}: {ran:?}");
    parts.iter().for_each(|part| assert_has(&ran.stderr, part));
    ran
}

fn with_model(toml: &str) -> Desk {
    Desk::new().with("m.toml", toml)
}

/// The script is on line 2, and runs at time 1.
fn with_script(code: &str) -> Desk {
    with_model(&format!("actors.quiet.code = 'delay(2)'\nactors.hog.code = '''delay(1) {code} '''"))
}

fn with_channel(code: &str, options: &str) -> Desk {
    let actors = format!("actors.idle.code = ''\nactors.hog.code = '''{code} '''");
    with_model(&(actors + &wires(&format!("hog.out idle.in {options}"))))
}

#[test]
fn a_model_past_a_limit_is_refused_at_its_line() {
    let param = |expression: &str| format!("actors.a.code = ''\nparams.x = '''={expression} '''");
    let kind =
        |kind: &str, params: &str| format!("\nactors.a = {{ kind = '{kind}', params = {{ {params} }} }}");
    let cases = [
        ("\nactors.a.script = '/dev/zero'".into(), "larger than 64 MiB"),
        (format!("\nparams.x = {}", "[".repeat(99_999)), "recurs"),
        (format!("\nactors.a.code = 'x = {}'", "(".repeat(9999)), "nests too deeply"),
        ("actors.a.code = ''\nactors.b = { code = '', count = 10000000 }".into(), "at most 10000000 actors"),
        (
            "actors.a.code = ''\nchannels = [{ from = 'a.x', to = 'a.y', each = { i = 1e9, j = 1e9, k = 1e9 } }]".into(),
            "at most 20000000 channels",
        ),
        ("composites.c = {}\nactors.a = { composite = 'c', count = 200001 }".into(), "at most 200000 instances"),
        (
            "composites.c = {}\ncomposites.d.actors.c = { composite = 'c', count = 150000 }\nactors.d = { composite = 'd', count = 999 }".into(),
            "at most 200000 instances",
        ),
        ("actors.a.composite = 'c'\ncomposites.c.actors.a = { composite = 'c', count = 9 }".into(), "32 deep"),
        ("\nactors.a.composite = 'm.toml'".into(), "does one contain itself?"),
        (
            "composites.c = { inputs = ['i'], outputs = ['o'], channels = [{ from = 'i', to = 'o' }] }
             channels = [{ from = 'a.o', to = 'c[0].i' }, { each = 300, from = 'c[i].o', to = 'c[i + 1].i' }]
             actors = { a.code = '', c = { composite = 'c', count = 301 } }".into(),
            "more than 256 ports",
        ),
        (
            "actors.p.composite = 'p'\ncomposites.p = { director = 'ptides', actors.a = { code = '', count = 401 } }".into(),
            "at most 400 actors and ports",
        ),
        ("actors.a.code = ''\nstatistics.x.histogram = { to = 1, bins = 1001 }".into(), "1 to 1000 bins"),
        (kind("processor", "cores = 4097"), "from 1 to 4096"),
        (kind("mesh_router", "side = 257, load = 0"), "from 2 to 256"),
        (param("(function() while true do end end)()"), "20000000 steps"),
        (param("('x'):rep(1 << 30)"), "1024 MiB"),
        (param("('x'):rep(1 << 26)"), "larger than 64 MiB"),
    ];
    for (model, limit) in cases {
        expect(&with_model(&model), "run m.toml", 2, &["error: m.toml:2: ", limit]);
    }
}

#[test]
fn a_mapping_past_the_limit_is_refused_at_its_line() {
    let desk = with_model("model.mapping = 'm.map'\nactors.a = { code = '', count = 1000000 }");
    let desk = desk.with("m.map", format!("\npriority: {}", "a ".repeat(1000)));
    expect(&desk, "run m.toml", 2, &["m.map:2: ", "at most 20000000 channels and constraints"]);
}

#[test]
fn a_command_past_a_limit_is_refused() {
    let desk = with_model("params = { a = 1, b = 1 }\nactors.a.code = ''");
    expect(&desk, "run m.toml --nodes 129", 2, &["--nodes", "128"]);
    expect(&desk, "sweep m.toml --vary a=1..1000 --vary b=0..100", 2, &["at most 100000 points"]);
}

#[test]
fn a_script_past_a_limit_fails_at_its_line() {
    for (code, limit) in [
        ("record('x', ('x'):rep(1 << 26))", "larger than 64 MiB"),
        ("local t = {} for i = 1, 60 do t = {t, t} end record('x', t)", "larger than 64 MiB"),
        ("local t = {} for i = 1, 64 do t = {t} end record('x', t)", "more than 64 deep"),
        ("local t = {} t.t = t record('x', t)", "does a table contain itself?"),
        ("delay(2e9)", "`resolution`"),
        ("local _ = ('x'):rep(3 << 30)", "too large"),
        ("local function f() return 1 + f() end f()", "stack overflow"),
        (
            "local function f() error(select(2, coroutine.resume(coroutine.create(f))), 0) end f()",
            "nest too deeply",
        ),
        ("local function f() ('x'):gsub('.', f) end f()", "nest too deeply"),
    ] {
        expect(&with_script(code), "run m.toml", 1, &["`hog` failed at time 1: m.toml:2: ", limit]);
    }
}

#[test]
fn a_multiway_rendezvous_with_too_many_combinations_fails() {
    // Only after guessing for each of `either` does the search find that `torn` cannot take both.
    let model = r#"actors.hub.code = 'send_all("out")'
        actors.either = { count = 30, code = 'choose{ {recv = "in", all = true}, {recv = "in", all = true} }' }
        actors.torn.code = 'choose{ {recv = "a"}, {recv = "b"} }'"#;
    let desk = with_model(
        &(model.to_owned() + &wires("hub.out either[i].in each=30, hub.out torn.a, hub.out torn.b")),
    );
    expect(&desk, "run m.toml", 1, &["failed at time 0: m.toml:", "too many combinations"]);
}

#[test]
fn a_script_cannot_pass_the_cap_on_memory_or_catch_it() {
    let hoard = "local t = {} while true do t[#t + 1] = ('x'):rep(1000) .. #t end";
    let scripts = [
        hoard.to_owned(),
        format!("while true do pcall(function() {hoard} end) end"),
        format!("while true do coroutine.resume(coroutine.create(function() {hoard} end)) end"),
        format!("table.sort({{1, 2}}, function() {hoard} end)"),
        format!("xpcall(function() {hoard} end, function() {hoard} end)"),
        format!(
            "local held = setmetatable({{}}, {{ __close = function() {hoard} end }})
             local thread = coroutine.create(function() local _ <close> = held coroutine.yield() end)
             coroutine.resume(thread) coroutine.close(thread)"
        ),
        "table.sort({1, 2}, function() while true do record('x', 1) end end)".to_owned(),
        "print(pcall(string.rep, 'x', 1 << 30))".to_owned(),
        "local s = 'x' while true do s = s .. s end".to_owned(),
    ];
    for (code, flags) in scripts.iter().flat_map(|code| PLACEMENTS.map(|flags| (code, flags))) {
        let line = format!("run m.toml --script-memory 16 {flags}");
        let ran = expect(&with_script(code), &line, 1, &["`hog`", "16 MiB"]);
        assert!(!ran.stdout.contains("false"), "{ran:?}");
    }
}

#[test]
fn whatever_takes_the_memory_is_capped_and_named() {
    for (code, culprit) in [
        (
            "local s = store('s') for i = 1, 1e9 do s:put(('x'):rep(1000)) end",
            "the items in the stores of `hog`",
        ),
        ("for i = 1, 1e9 do observe('name ' .. i, 1) end", "the many statistics of `hog`"),
        ("for i = 1, 1e9 do level('name ' .. i, 1) end", "the many statistics of `hog`"),
    ] {
        for flags in PLACEMENTS {
            expect(
                &with_script(code),
                &format!("run m.toml --script-memory 16 {flags}"),
                1,
                &["16 MiB", culprit],
            );
        }
    }
}

#[test]
fn a_process_that_cannot_be_broken_into_is_ended() {
    let desk = with_script(
        "local long = ('x'):rep(1e5) table.sort({1, 2}, function() for i = 1, 1e9 do observe(long .. i, 1) end end)",
    );
    let mut child = capped(&desk, "run m.toml --script-memory 16").stderr(Stdio::piped()).spawn().unwrap();
    assert_has(
        &std::io::read_to_string(child.stderr.take().unwrap()).unwrap(),
        "16 MiB of memory as `hog` ran",
    );
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn garbage_does_not_count_against_the_cap() {
    let desk =
        with_script("keep = ('k'):rep(5 << 20) for i = 1, 200000 do local s = ('x'):rep(1000) .. i end");
    expect(&desk, "run m.toml --script-memory 16", 0, &[]);
}

#[test]
fn values_in_channels_cannot_pass_the_cap_on_memory() {
    let code = "local s = ('x'):rep(1 << 18) while true do send('out', s) end";
    for options in ["capacity=inf", "capacity=1e9", "latency=1"] {
        for flags in PLACEMENTS {
            let line = format!("run m.toml --script-memory 16 {flags}");
            expect(&with_channel(code, options), &line, 1, &["16 MiB", "from `hog", "to `idle.in`"]);
        }
    }
}

#[test]
fn values_that_were_received_or_dropped_do_not_count_against_the_cap() {
    let actors = r#"actors.b.code = 'while true do recv("in") end'
        actors.a = { rewires = true, code = """for _ = 1, 100 do
          connect("a.lost", "b.deaf", { latency = 5 }) wait_for_deadlock()
          send("out", ("x"):rep(1 << 20)) send("lost", ("x"):rep(1 << 20))
          disconnect("a.lost", "b.deaf") delay(1)
        end""" }"#;
    let desk = with_model(&(actors.to_owned() + &wires("a.out b.in capacity=inf")));
    expect(&desk, "run m.toml --script-memory 16", 0, &[]);
}

/// `backlog.rs` shows that several nodes agree.
#[test]
fn an_unbounded_channel_that_only_grows_fails_its_sender() {
    for (options, problem) in [
        ("capacity=inf", "more than 10000000 of its values wait at `idle.in`"),
        ("latency=1", "it sent 10000000 values on `hog.out` before the first could arrive"),
    ] {
        let desk = with_channel("while true do send('out', 1) end", options);
        expect(&desk, "run m.toml", 1, &["`hog` failed at time 0: m.toml:2: ", problem]);
    }
}

#[test]
fn a_standstill_is_warned_of_with_the_busy_actors() {
    let cases = [
        ("while true do end", "stood at 2 for 10 s, busy with `a`;"),
        ("while true do send('out') end", "stood at 2 for 10 s, busy with `a`, `b`;"),
    ];
    let stuck = "table.sort({1, 2}, function() while true do end end)";
    let start = |(code, warning), flags| {
        let actors = format!(
            "actors.calm.code = 'delay(9)'\nactors.a.code = \"delay(2) {code}\"\nactors.b.kind = 'sink'"
        );
        let desk = with_model(&(actors + &wires("a.out b.in")));
        let child = capped(&desk, &format!("run m.toml {flags}"))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn();
        (child.unwrap(), warning, desk)
    };
    let mut runs: Vec<_> =
        cases.into_iter().flat_map(|case| PLACEMENTS.map(|flags| start(case, flags))).collect();
    runs.push(start((stuck, "`a` has been in one call of Lua's library for 10 s;"), PLACEMENTS[0]));
    runs.push(start((stuck, "an actor that does not answer; a run in one process names"), PLACEMENTS[1]));
    let warnings = runs.into_iter().map(|(mut child, expected, _desk)| {
        let mut warnings = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let warning = warnings.find(|warning| !warning.contains("this placement")).unwrap();
        signal(child.id(), libc::SIGINT);
        child.wait().unwrap();
        (warning, expected)
    });
    warnings.collect::<Vec<_>>().iter().for_each(|(warning, expected)| assert_has(warning, expected));
}
