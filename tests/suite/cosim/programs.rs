//! The protocol of the kind `program`, as shell scripts speak it.

use std::process::Stdio;

use tryst::Loader;

use super::{await_death, await_no_folders, in_private, tidily, trusted};
use crate::network::in_one_process;
use crate::support::{Desk, Ran, assert_has, everywhere, project, signal, until, wires};

/// A model whose actor `it` runs a script. `say` in the script sends a line, and `turn` waits for the next turn.
fn desk_with(script: &str, rest: &str) -> Desk {
    let helpers = r#"say() { printf '%s\n' "$@" >&0; }
        turn() { while read -r verb rest; do case $verb in run | end) return ;; *) last=$rest ;; esac; done; exit; }"#;
    let toml = format!("[actors.it]\nkind = 'program'\nparams.command = './it.sh'\n{rest}");
    Desk::new().with("it.sh", format!("#!/bin/sh\n{helpers}\n{script}")).with("m.toml", toml)
}

#[test]
fn the_manuals_script_doubles_what_it_receives() {
    let page = std::fs::read_to_string(project("docs/systemc.md")).unwrap();
    let block = |name: &str| {
        format!("# {name}{}", page.split(&format!("# {name}")).nth(1).unwrap().split("```").next().unwrap())
    };
    let desk = Desk::new().with("double.sh", block("double.sh")).with("m.toml", block("double.toml"));
    assert_eq!(everywhere(&trusted(desk.loader("m.toml"))).lines(), ["1 results 6", "2 results 8"]);
}

#[test]
fn a_program_learns_who_it_is_and_the_length_of_a_tick() {
    let rest = "count = 2\nparams.size = [1, 2.5]\nparams.timeout = 99\n[model]\ntime_unit = 'min'\nresolution = 0.25";
    let desk = desk_with(r#"turn; say "record facts ${last#1 }" wait"#, rest);
    let run = everywhere(&trusted(desk.loader("m.toml")));
    let facts: Vec<serde_json::Value> = run.values().iter().map(|text| text.parse().unwrap()).collect();
    let seed = &facts[1]["seed"];
    let expected = serde_json::json!({
        "name": "it[1]", "index": 1, "seed": seed, "unit": 60.0, "tick": 15.0, "params": { "size": [1, 2.5] }
    });
    assert_eq!(facts[1], expected);
    assert_ne!(&facts[0]["seed"], seed);
}

#[test]
fn threads_wait_apart_and_the_program_is_woken_at_its_own_times() {
    let script = r#"turn; say 'recv 7 in' 'propose 8 never {"mapped": true, "timeout": 3}' 'level busy 1' 'wait 1'
        turn; say "record \"woken at\" $rest" 'wait 9'
        turn; say "record got \"$last\"" 'level busy 0' 'wait 9'
        turn; say "record got \"$last\"" 'observe sample 4' 'wait 9'
        turn; say "record \"$verb\" $rest" 'open sample 6'"#;
    let rest = "[actors.a]\ncode = 'delay(2) send(\"out\", 5)'\n[model]\nresolution = 1\nstop_time = 8";
    let desk = desk_with(script, &(rest.to_owned() + &wires("a.out it.in")));
    let run = everywhere(&trusted(desk.loader("m.toml")));
    assert_eq!(run.lines(), ["1 it 1", r#"2 it "7 5""#, r#"3 it "8 null""#, "8 it 8"]);
    assert_eq!([0, 3].map(|record| &*run.transcript.records[record].2), ["woken at", "end"]);
    assert_eq!((run.mean("busy"), run.mean("sample"), run.outcome.stats["sample"].max()), (0.25, 4.0, 6.0));
}

#[test]
fn a_program_that_exits_withdraws_what_it_waits_for() {
    let rest = "[actors.a]\ncode = 'delay(2) print(choose{ {send = \"out\", value = 1}, timeout = 1 } or \"nobody\")'";
    let desk = desk_with(
        "turn; say 'recv 0 in' 'wait 1'; turn; say exit",
        &(rest.to_owned() + &wires("a.out it.in")),
    );
    assert_eq!(everywhere(&trusted(desk.loader("m.toml"))).lines(), [r#"3 a "nobody""#]);
}

#[test]
fn a_program_that_breaks_the_protocol_or_dies_is_its_actors_error() {
    for (script, problem) in [
        (
            "echo early; echo late >&2; exit 3",
            "`./it.sh` has died (exit status: 3). Its last output:\n    early\n    late",
        ),
        ("turn; kill -s KILL $$", "has died (signal: 9"),
        (
            "turn; say wait; turn; echo assertion; exit 1",
            "has died (exit status: 1). Its last output:\n    assertion",
        ),
        ("turn; say 'recive 0 in'; turn", "did you mean `recv`"),
        ("turn; say 'recv in'; turn", "`in` is not the number that belongs there"),
        ("turn; say 'record x {'; turn", "its value is not JSON"),
        ("turn; say 'propose 0 e {\"timout\": 1}'; turn", "did you mean `timeout`"),
        ("turn; say 'recv 0 absent' wait; turn", "absent"),
        (
            "turn; say 'settle 0' 'settle 0'; turn",
            "thread 0 has begun an operation before its last one was done",
        ),
        ("turn; say 'wait 5'; turn; say 'wait 4'; turn", "waits for tick 4, but it is tick 5 already"),
        ("turn; say 'open x 1'; turn", "sent `open` before the run's end"),
    ] {
        let run = in_one_process(&trusted(desk_with(script, "").loader("m.toml")));
        assert_has(run.error(), problem);
    }
}

#[test]
fn a_command_is_its_words_and_its_files() {
    let model = |command| format!("actors.it = {{ kind = 'program', params.command = {command} }}");
    let script = r#"#!/bin/sh
        read -r _; read -r _; printf 'record words "%s, %s, %s"\nexit\n' "$1" "$2" "$(cat "$3")" >&0"#;
    let desk = Desk::new()
        .with("part/m.toml", model("['bin/it', '$HOME; a/b', 4, '../data']"))
        .with("part/bin/it", script)
        .with("data", "contents");
    assert_has(&tidily(&desk, "run part/m.toml --trust --nodes 2").stdout, "$HOME; a/b, 4, contents");
    for (command, problem) in [
        ("[]", "give the program and its arguments"),
        ("'./absent'", "cannot read `./absent`"),
        ("['./a/it', './b/it']", "need different names"),
        ("'tryst-has-no-such-program'", "begin its name with `./`"),
    ] {
        assert_has(
            &tidily(&Desk::new().with("m.toml", model(command)), "run m.toml --trust").stderr,
            problem,
        );
    }
}

#[test]
fn a_program_is_started_only_under_trust() {
    let desk = desk_with("touch started; turn; say exit", "");
    for command in ["run m.toml", "run m.toml --nodes 2"] {
        assert_has(&tidily(&desk, command).stderr, "runs outside code");
    }
    desk.succeed("check m.toml --trust");
    assert!(!desk.path("started").exists());
    desk.succeed("run m.toml --trust");
    assert!(desk.path("started").exists());

    let model = Loader::text("actors.it = { kind = 'program', params.command = 'true' }").load().unwrap();
    assert_has(in_one_process(&model).error(), "runs outside code");
}

/// It starts a process of its own, writes down both numbers, and then never answers.
const STALLING: &str = "turn; echo thinking; sleep 600 & echo $$ $! >next; mv next processes; wait";

fn await_all_gone(desk: &Desk) {
    desk.read("processes").split_whitespace().for_each(await_death);
    await_no_folders(desk);
}

#[test]
fn a_program_that_stalls_is_reported_and_killed_with_all_that_it_started() {
    let desk = desk_with(STALLING, "params.timeout = 2");
    let ran = tidily(&desk, "run m.toml --trust");
    assert_eq!(ran.status, Some(1));
    assert_has(
        &ran.stderr,
        "has not answered for 2 s; if it needs longer, raise `timeout`. Its last output:\n    thinking",
    );
    await_all_gone(&desk);
}

#[test]
fn what_a_program_leaves_behind_at_the_end_is_killed_though_it_holds_the_socket() {
    let desk = desk_with("exec 3<&0; sleep 600 & echo $! >processes; turn; say exit", "");
    assert_eq!(tidily(&desk, "run m.toml --trust").status, Some(0));
    await_all_gone(&desk);
}

#[test]
fn no_program_is_left_running_when_tryst_is_killed_or_interrupted() {
    for flags in ["", "--nodes 2"] {
        for (sent, status) in [(libc::SIGKILL, None), (libc::SIGINT, Some(130))] {
            let desk = desk_with(STALLING, "params.timeout = inf\n[actors.other]\ncode = ''");
            let mut command =
                in_private(&desk, &format!("run m.toml --trust --placement round-robin {flags}"));
            let tryst = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            until("the program to stall", || desk.path("processes").exists().then_some(()));
            signal(tryst.id(), sent);
            assert_eq!(Ran::from(tryst.wait_with_output().unwrap()).status, status);
            await_all_gone(&desk);
        }
    }
}

#[test]
fn a_run_whose_worker_dies_starts_the_program_again_and_has_the_same_result() {
    // The program's parent is the worker.
    let script = r#"turn; say 'record a 1' 'wait 5'
        turn; if [ -e armed ]; then rm armed; echo $$ >processes; kill -s KILL $PPID; sleep 600; fi; say 'record b 2' exit"#;
    let desk = desk_with(script, "[actors.other]\ncode = 'delay(1)'");
    let undisturbed = tidily(&desk, "run m.toml --trust --json");
    let desk = desk.with("armed", "");
    let recovered = tidily(&desk, "run m.toml --trust --json --nodes 2 --placement round-robin");
    assert_eq!(
        (recovered.result(), &recovered.summary()["run"]["recoveries"]),
        (undisturbed.result(), &1.into())
    );
    await_all_gone(&desk);
}
