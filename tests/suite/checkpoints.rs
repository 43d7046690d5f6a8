//! Checkpoints: what they hold, and `--pause-at`, `tryst resume` and recovery from them. Every model that a test runs
//! `everywhere` goes through checkpoints too.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::Result;
use tryst::{Actor, Kind, Kinds, Loader, Model};

use crate::network::checkpoints::{Tally, check_checkpoints};
use crate::network::in_one_process;
use crate::support::{Desk, Ran, assert_has, child_of, project, run, signal, until, wires};

/// Takes a model through many checkpoints.
fn travel(model: &Model) -> Tally {
    let (undisturbed, mut tally) = (in_one_process(model), Tally::default());
    assert_eq!(undisturbed.outcome.error, None);
    for seed in 0..8 {
        check_checkpoints(model, &undisturbed, seed, &mut tally);
    }
    tally
}

#[track_caller]
fn assert_is_saved(model: &Model) {
    let tally = travel(model);
    assert_eq!((tally.restored >= 4, tally.refusals), (true, Vec::new()), "{}", tally.restored);
}

#[test]
fn a_script_goes_on_from_inside_whatever_it_waits_in() {
    let code = r##"
        local module = require "counter"
        function string.shout(text) return text:upper() end
        params.big[3].mark = "kept"
        local words, shared, keys = ("one two three four"):gmatch("%a+"), 0, {}
        local function add(amount) shared = shared + amount return shared end
        local broken = coroutine.create(function() local inside = 5 keys.get = function() return inside end error("no") end)
        coroutine.resume(broken)
        local numbers = coroutine.wrap(function(...)
          local guard <close> = setmetatable({}, { __close = function() delay(1) record("closed", add(100)) end })
          for position = 1, select("#", ...) do delay(1) coroutine.yield(add((select(position, ...)))) end
          return 1, 2, 3
        end)
        local slow = setmetatable({}, { __index = function(_, key) delay(1) return key .. "!" end })
        for turn = 1, 4 do
          keys[{}], keys[function() end] = turn, -turn
          record("numbers", { numbers(1, 2, 3) })
          record("caught", { xpcall(function() delay(1) error({ turn }) end, function(problem) return problem[1] end) })
          record("rest", { words(), slow.key, ("a"):shout(), module.next(), rand.stream("s").integer(1, 1000), keys.get() })
        end
        for key, value in pairs(keys) do delay(1) record(tostring(key), tostring(value)) end
        record("end", { coroutine.status(broken), params.big[3].mark, params.big[400][1], tostring({}), math.random(1000) })"##;
    let big: Vec<_> = (0..500).map(|number| format!("[{number}]")).collect();
    let toml = format!("[actors.a]\ncount = 2\nparams.big = [{}]\ncode = '''{code}'''", big.join(","));
    let module = "local count = 0 return { next = function() count = count + 1 return count end }";
    let desk = Desk::new().with("m.toml", toml).with("counter.lua", module);
    assert_is_saved(&desk.loader("m.toml").load().unwrap());
}

#[test]
fn the_examples_are_saved() {
    for (path, size) in [
        ("video/model", "frames=12"),
        ("gallery/bank", "horizon=300"),
        ("gallery/shop", "horizon=400"),
        ("bench/mm1", "n=100"),
        ("bench/noc", "cycles=20"),
        ("bench/edf", "duration=100"),
        ("bench/vehicle", "milliseconds=12"),
    ] {
        let (name, value) = size.split_once('=').unwrap();
        let mut loader = Loader::file(project(&format!("configs/{path}.toml"))).set(name, value);
        if path.ends_with("vehicle") {
            loader = loader.set("units", 3);
        }
        assert_is_saved(&loader.load().unwrap());
    }
}

#[test]
fn a_port_that_an_actor_with_tasks_gains_blocks_only_the_task_that_uses_it() {
    let ran = run("[actors.a]\nrewires = true\ncode = '''
        spawn(function() for tick = 1, 3 do delay(1) record('tick', tick) end end)
        connect('a.out', 'b.in') delay(0.5) send('out', 1)'''
        [actors.b]\ncode = 'delay(5) record(\"got\", (recv(\"in\")))'");
    assert_eq!(ran.lines(), ["1 a 1", "2 a 2", "3 a 3", "5 b 1"]);
}

async fn add_up(actor: &mut Actor, total: &mut i64) -> Result<()> {
    loop {
        *total += actor.recv("in").await?.as_int().unwrap_or(0);
        actor.record("total", *total).await?;
    }
}

fn model_with(kind: Kind) -> Model {
    let toml = "[actors.a]\nkind = 'source'\nparams = { count = 40, period = 1 }\n[actors.b]\nkind = 'sum'";
    Loader::text(toml.to_owned() + &wires("a.out b.in")).kinds(Kinds::builtin().with(kind)).load().unwrap()
}

#[test]
fn a_users_kind_is_saved_only_if_it_declares_its_state() {
    let saved = Kind::new("sum", async |mut actor: Actor| {
        let mut total = actor.restored()?.unwrap_or(0);
        while let Err(error) = add_up(&mut actor, &mut total).await {
            actor.save(error, &total)?;
        }
        Ok(())
    });
    assert_is_saved(&model_with(saved.saves_state()));

    let plain = Kind::new("sum", async |mut actor: Actor| add_up(&mut actor, &mut 0).await);
    let tally = travel(&model_with(plain));
    assert_eq!((tally.restored, &*tally.refusals[0]), (0, "the kind `sum` does not save its state"));
}

#[test]
#[should_panic(expected = "`b` is declared with `saves_state()`, but at a checkpoint it failed")]
fn a_kind_that_breaks_its_promise_fails_the_run() {
    travel(&model_with(
        Kind::new("sum", async |mut actor: Actor| add_up(&mut actor, &mut 0).await).saves_state(),
    ));
}

fn shop() -> String {
    format!("{} --set horizon=3000", project("configs/gallery/shop.toml").display())
}

/// The files of a result folder. The summary is left out, since it says how the run was made.
fn outputs(desk: &Desk, folder: &str) -> Vec<(String, String)> {
    let files = desk.contents(folder).into_iter();
    files.filter(|(name, _)| !["summary.json", "graph.json"].contains(&&**name)).collect()
}

#[track_caller]
fn assert_resumes(desk: &Desk, flags: &str, whole: &Ran) -> Ran {
    let resumed = desk.tryst(&format!("resume out --json {flags}"));
    assert_eq!((resumed.status, resumed.result()), (Some(0), whole.result()), "{resumed:?}");
    assert!(outputs(desk, "out") == outputs(desk, "whole"));
    resumed
}

#[test]
fn a_paused_run_is_finished_on_any_nodes_with_the_same_files() {
    let vehicle =
        format!("{} --set units=4 --set milliseconds=40", project("configs/bench/vehicle.toml").display());
    for (model, times) in [(shop() + " --trace", ["100", "1000.5"]), (vehicle, ["10ms", "0.0253"])] {
        let desk = Desk::new();
        let whole = desk.tryst(&format!("run {model} --json --out whole"));
        let paused = desk.tryst(&format!("run {model} --json --out out --pause-at {}", times[0]));
        assert_eq!(
            (paused.status, paused.summary()["end"].as_str()),
            (Some(0), Some("paused")),
            "{paused:?}"
        );
        let again =
            desk.tryst(&format!("resume out --nodes 3 --placement round-robin --pause-at {}", times[1]));
        assert_has(&again.stdout, &format!("Paused at time {}", times[1]));
        assert_has(&desk.tryst("resume out --pause-at 0").stderr, "which the run has passed");
        assert_eq!(assert_resumes(&desk, "--threads 2", &whole).stderr, "");
        assert_has(&desk.tryst("resume out").stderr, "`out` has no checkpoint; its run has ended");
    }
}

/// A desk with the whole run of the shop, and one that has been paused twice.
fn paused_twice() -> (Desk, Ran) {
    let desk = Desk::new();
    let whole = desk.tryst(&format!("run {} --json --out whole", shop()));
    desk.succeed(&format!("run {} --out out --pause-at 500", shop()));
    desk.succeed("resume out --pause-at 1500");
    (desk, whole)
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let flip = |bytes: &mut Vec<u8>| {
        let middle = bytes.len() - 100;
        bytes[middle] ^= 1;
    };
    for damage in [flip, |bytes: &mut Vec<u8>| bytes.truncate(bytes.len() / 2), Vec::clear] {
        let (desk, whole) = paused_twice();
        let mut bytes = fs::read(desk.path("out/checkpoint")).unwrap();
        damage(&mut bytes);
        fs::write(desk.path("out/checkpoint"), bytes).unwrap();
        assert_has(&assert_resumes(&desk, "", &whole).stderr, "the checkpoint before it is used");
    }
}

#[test]
fn a_folder_that_has_lost_output_is_not_resumed() {
    let (desk, _) = paused_twice();
    fs::write(desk.path("out/records.jsonl"), "").unwrap();
    let refused = desk.tryst("resume out");
    assert_eq!(refused.status, Some(2));
    assert_has(&refused.stderr, "`records.jsonl` has lost output");
}

#[test]
fn the_state_of_another_user_is_loaded_only_under_trust() {
    for (flags, is_replayed) in [("", true), ("--trust", false)] {
        let (desk, whole) = paused_twice();
        let mut command = desk.command(&format!("resume out --json {flags}"));
        let resumed = Ran::from(command.env("XDG_STATE_HOME", desk.path("stranger")).output().unwrap());
        assert_eq!(
            (resumed.result(), resumed.stderr.contains("another user")),
            (whole.result(), is_replayed)
        );
        assert!(outputs(&desk, "out") == outputs(&desk, "whole"));
    }
}

#[test]
fn a_run_that_cannot_be_saved_says_so_and_resumes_by_replay() {
    let (desk, model) = (Desk::new(), shop() + " --schedule 0:0");
    let whole = desk.tryst(&format!("run {model} --json --out whole"));
    assert_has(
        &desk.tryst(&format!("run {model} --out out --pause-at 20")).stderr,
        "resuming this run will replay it",
    );
    assert_resumes(&desk, "--nodes 2", &whole);
}

/// Two actors that take a while over each step, and print their first.
fn slow_model(steps: u32) -> String {
    let code = format!(
        "for step = 1, {steps} do for _ = 1, 2e4 do end send('out', rand.uniform(0, 1))
        record('got', (recv('in'))) if step == 2 then print('begun') end end"
    );
    format!("[actors.a]\ncount = 2\nnode = 'index'\ncode = '''{code}'''")
        + &wires("a[i].out a[1-i].in each=2 latency=1")
}

#[test]
fn an_interrupted_or_killed_run_is_resumed() {
    let desk = Desk::new().with("m.toml", slow_model(3000));
    let whole = desk.tryst("run m.toml --json --out whole");
    for (number, flags) in
        [(libc::SIGINT, ""), (libc::SIGTERM, "--nodes 2"), (libc::SIGKILL, "--checkpoint-every 10ms")]
    {
        // On a busy machine a run may fail to halt in time, or end before the signal.
        until("a run that leaves a checkpoint", || {
            let mut command = desk.command(&format!("run m.toml --json --out out {flags}"));
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
            if number == libc::SIGKILL {
                until("a checkpoint", || {
                    (desk.path("out/checkpoint").exists() || desk.path("out/summary.json").exists())
                        .then_some(())
                });
            }
            signal(child.id(), number);
            child.wait_with_output().unwrap();
            desk.path("out/checkpoint").exists().then_some(())
        });
        assert!(!assert_resumes(&desk, "", &whole).stderr.contains("replay"));
    }
}

#[test]
fn a_run_that_loses_a_worker_after_every_checkpoint_ends_all_the_same() {
    const KILLS: u32 = 20;
    let desk = Desk::new().with("m.toml", slow_model(1_000_000));
    let mut command = desk.command("run m.toml --json --out out --nodes 2 --checkpoint-every 20ms");
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let saved_time = || {
        let bytes = fs::read(desk.path("out/checkpoint")).ok()?;
        let header: serde_json::Value =
            serde_json::from_slice(bytes.split(|&byte| byte == b'\n').nth(1)?).ok()?;
        header["time"].as_u64()
    };
    let mut reached = 0;
    for attempt in 1..=KILLS + 1 {
        let worker = child_of(child.id(), &format!("worker 0.{attempt} {}$", attempt % 2));
        reached = reached.max(saved_time().unwrap_or(0));
        until("a later checkpoint", || saved_time().filter(|&time| time > reached));
        signal(
            if attempt <= KILLS { worker } else { child.id() },
            if attempt <= KILLS { libc::SIGKILL } else { libc::SIGINT },
        );
    }
    let interrupted = Ran::from(child.wait_with_output().unwrap());
    assert_eq!((interrupted.status, &interrupted.summary()["run"]["recoveries"]), (Some(130), &KILLS.into()));

    let end = interrupted.summary()["time"].as_f64().unwrap() + 10.0;
    let [resumed, whole] = ["resume out", "run m.toml --out whole"]
        .map(|start| desk.tryst(&format!("{start} --json --pause-at {end}")));
    assert_eq!(resumed.result(), whole.result());
    assert!(desk.read("out/records.jsonl") == desk.read("whole/records.jsonl"));
}

/// A column of a sweep's `runs.csv`.
fn column(desk: &Desk, name: &str) -> Vec<String> {
    let table = desk.read("sweep/runs.csv");
    let rows = csv::Reader::from_reader(table.as_bytes()).into_deserialize::<HashMap<String, String>>();
    rows.map(|row| row.unwrap()[name].clone()).collect()
}

#[test]
fn a_sweeps_runs_share_their_warm_up_and_then_draw_afresh() {
    // `early` is drawn within the warm-up, and each of the others after it from a stream that was in use before.
    let model = r#"model = { warmup = 5, stop_time = 50 }
        actors.a.code = """local own = rand.stream('own') local early = rand.uniform(0, 1) + own.uniform(0, 1) + math.random()
          delay(6) observe('early', early)
          observe('late', rand.uniform(0, 1)) observe('named', own.uniform(0, 1)) observe('lua', math.random())"""
        actors.b = { kind = 'source', params.period = { exponential = 1 } }
        actors.c.code = 'while true do recv("in") observe("arrival", now()) end'"#;
    let desk = Desk::new().with("m.toml", model.to_owned() + &wires("b.out c.in"));
    desk.succeed("sweep m.toml --seeds 8 --warm-once");
    let distinct = |name| HashSet::<String>::from_iter(column(&desk, name)).len();
    assert_eq!(["early", "late", "named", "lua", "arrival"].map(distinct), [1, 8, 8, 8, 8]);
}

#[test]
fn branches_of_a_queue_agree_with_its_formula() {
    let model = r#"model = { warmup = 500, stop_time = 3000 }
        actors.a.code = """local server = resource('server')
          local function visit()
            local came = now() server:acquire() delay(rand.exponential(1)) server:release() observe('stay', now() - came)
          end
          while true do delay(rand.exponential(2)) spawn(visit) end""""#;
    let desk = Desk::new().with("m.toml", model).with("cold.toml", "actors.a.code = ''");
    desk.succeed("sweep m.toml --seeds 30 --warm-once --figure stay");
    let mean = column(&desk, "stay").iter().map(|stay| stay.parse::<f64>().unwrap()).sum::<f64>() / 30.0;
    // In an M/M/1 queue at half load, a job stays twice its mean service.
    assert!((mean - 2.0).abs() < 0.1, "{mean}");
    assert_has(&desk.tryst("sweep cold.toml --warm-once").stderr, "needs a `warmup`");
}

#[test]
fn the_kinds_of_ptolemy_are_saved_in_the_middle_of_their_firings() {
    // Each stage waits for the slow one at the end, so checkpoints find it between its takes and its sends.
    let stages = [
        "kind = 'ramp'",
        "kind = 'scale', params.factor = 3",
        "kind = 'repeat'",
        "kind = 'sleep', params.ms = 300",
        "kind = 'down_sample', params = { factor = 3, phase = 1 }",
        "kind = 'pre'",
        "kind = 'sample_delay', params.initial = [7, 8]",
        "kind = 'expression', params.expression = 'in + time + iteration'",
        "kind = 'sequence_to_array', params.length = 3",
        "kind = 'array_sort', params.ascending = false",
        "kind = 'array_to_sequence'",
        "kind = 'buffer', params.capacity = 3",
        "kind = 'commutator'",
        "kind = 'distributor'",
        "kind = 'round'",
        "kind = 'sleep', params.ms = 1000",
        "kind = 'recorder'",
    ];
    let actors: String =
        stages.iter().enumerate().map(|(n, stage)| format!("actors.s{n} = {{ {stage} }}\n")).collect();
    let links: Vec<_> = (1..stages.len()).map(|n| format!("s{}.out s{n}.in", n - 1)).collect();
    let others = "actors.u.kind = 'uniform'\nactors.j = { kind = 'uniform', params.java_seed = 1 }\nactors.sum.kind = 'add_subtract'
        actors.q = { kind = 'sequence', params = { values = [1, 2, 3], then = 'repeat' } }\n";
    let more = ",u.out sum.plus,j.out sum.minus,q.out sum.plus,sum.out s12.in";
    assert_is_saved(
        &Loader::text(format!("model.stop_time = 60\n{actors}{others}{}", wires(&(links.join(",") + more))))
            .load()
            .unwrap(),
    );
}

#[test]
fn a_paused_run_claims_nothing_about_its_rest() {
    let desk = Desk::new();
    let pause = |model: &str, time| {
        desk.tryst(&format!("run {} --json --out out --pause-at {time}", project(model).display())).summary()
    };
    assert_eq!(pause("configs/video/model.toml", "0.05")["warnings"], serde_json::json!([]));
    let verdict = &pause("configs/realtime/cruise.amxmi", "3ms")["requirements"][0];
    assert_eq!(verdict["met"], false);
    assert_has(verdict["why"].as_str().unwrap(), "has not come to its end");
    assert_eq!(desk.tryst("resume out --json").summary()["requirements"][0]["met"], true);
}

#[test]
fn a_ptolemy_actor_that_loses_its_last_input_stops_firing() {
    let toml = r#"model.stop_time = 10
        actors.a = { rewires = true, code = 'send("out", 1) disconnect("a.out", "b.in") delay(1)' }
        actors.b = { kind = "sleep", params.ms = 500 }"#;
    assert_eq!(run(&(toml.to_owned() + &wires("a.out b.in"))).outcome.time, 1.0);
}

/// Each row has a kind, its parameters, its inputs and its outputs.
const REWIRED_KINDS: &[[&str; 4]] = &[
    ["ramp", "limit = 9", "trigger step init", "out"],
    ["const", "limit = 9", "trigger", "out"],
    ["uniform", "", "trigger", "out"],
    ["sample_delay", "", "in trigger", "out"],
    ["add_subtract", "", "plus minus", "out"],
    ["expression", "expression = 'a + b'", "a b", "out"],
    ["repeat", "times = 3", "in", "out"],
    ["commutator", "", "in in", "out"],
    ["distributor", "", "in", "out out"],
    ["sleep", "ms = 700", "in in", "out out"],
    ["ordered_merge", "", "a b", "out from_a"],
    ["recorder", "", "in in", ""],
    ["discard", "", "in in", ""],
    ["test", "values = [1, 2], tolerance = 99", "in", "done"],
    ["buffer", "capacity = 3", "in", "out out"],
    ["csp_source", "count = 9", "", "out"],
    ["csp_sieve", "", "in", "out"],
    ["barrier", "", "in in", "out out"],
    ["server", "service = 0.7", "in", "out"],
    ["clock", "period = 0.7", "", "out"],
    ["router", "", "in", "out out"],
    ["pool", "", "release", "grant"],
];

/// A kind between slow scripts, whose channels come and go while it waits.
fn rewired([kind, params, inputs, outputs]: [&str; 4], seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut toml =
        format!("model.stop_time = 12\nactors.it = {{ kind = '{kind}', params = {{ {params} }} }}\n");
    let mut channels = Vec::new();
    for (index, port) in inputs.split_whitespace().enumerate() {
        let code = "for n = 1, 12 do delay(math.random()) if width('out') > 0 then send('out', n) end end";
        toml += &format!("actors.from{index}.code = \"{code}\"\n");
        channels.push((format!("from{index}.out"), format!("it.{port}")));
    }
    for (index, port) in outputs.split_whitespace().enumerate() {
        let code = "while true do delay(math.random() * 2) if width('in') > 0 then print(recv('in')) end end";
        toml += &format!("actors.to{index}.code = \"{code}\"\n");
        channels.push((format!("it.{port}"), format!("to{index}.in")));
    }
    let mut is_connected = vec![true; channels.len()];
    // These kinds can start without their last channel.
    if ["server", "clock", "csp_sieve", "repeat", "ramp", "barrier"].contains(&kind) && random.bool() {
        is_connected[channels.len() - 1] = false;
    }
    let first = channels.iter().zip(&is_connected).filter(|(_, is_connected)| **is_connected);
    let first: String = first.map(|((from, to), _)| wires(&format!("{from} {to}"))).collect();
    let mut changes = String::new();
    for _ in 0..6 {
        let index = random.usize(..channels.len());
        let ((from, to), verb) =
            (&channels[index], if is_connected[index] { "disconnect" } else { "connect" });
        is_connected[index] ^= true;
        changes += &format!("delay({}) {verb}('{from}', '{to}') ", f64::from(random.u8(1..20)) / 10.0);
    }
    toml + &format!("actors.changer = {{ rewires = true, code = \"{changes}\" }}\n{first}")
}

#[test]
fn a_kind_whose_channels_change_is_resumed_as_it_was() {
    let mut tally = Tally::default();
    for (row, seed) in REWIRED_KINDS.iter().flat_map(|row| (0..12).map(move |seed| (row, seed))) {
        let toml = rewired(*row, seed);
        println!("{toml}");
        let model = Loader::text(toml).load().unwrap();
        let undisturbed = in_one_process(&model);
        for seed in 0..4 {
            check_checkpoints(&model, &undisturbed, seed, &mut tally);
        }
    }
    assert!(tally.restored > 1000, "{}", tally.restored);
}
