//! No command harms a file of the user's, its own input, or another command's folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use crate::support::{Desk, assert_has, signal, until};

const MODEL: &str = "params.n = 1\nactors.a.code = '''record('x', params.n) observe('y', 2) propose('e')
    repeat delay(1) until params.n > 0'''";
const RUN: &str = "run m.toml --out o";
const SWEEP: &str = "sweep m.toml --seeds 1 --out o";

fn desk() -> Desk {
    Desk::new().with("m.toml", MODEL)
}

/// The command must be refused with this message, and change nothing in the folder `o`.
#[track_caller]
fn assert_refused(desk: &Desk, line: &str, message: &str) {
    let before = desk.contents("o");
    let ran = desk.tryst(line);
    assert_eq!(ran.status, Some(2), "{line}: {ran:?}");
    assert_has(&ran.stderr, message);
    assert!(desk.contents("o") == before, "`{line}` changed the folder");
}

fn export_all(desk: &Desk) {
    for format in ["csv", "vcd", "perfetto"] {
        desk.succeed(&format!("export o --format {format}"));
    }
}

#[test]
fn another_programs_file_is_named_and_nothing_is_changed() {
    let dump = "$timescale 1 ps $end\n$scope module top $end\n$var wire 1 ! clk $end\n$upscope $end\n";
    for (line, file, text) in [
        (RUN, "summary.json", "{\n  \"end\": \"Friday\",\n  \"time\": 3\n}\n"),
        (RUN, "records.jsonl", "{\"time\":1,\"value\":2}\n"),
        (RUN, "events.jsonl", "{\"event\":\"login\"}\n"),
        (RUN, "timeline.jsonl", "{}\n"),
        (RUN, "graph.json", "{\"nodes\":[]}"),
        (RUN, "report.html", "<!DOCTYPE html><html lang=\"en\"><head><title>Mine</title>"),
        ("report o", "report.html", "mine"),
        ("export o --format perfetto", "trace.json", "{\"traceEvents\":[]}"),
        ("export o --format vcd", "waves.vcd", dump),
        ("export o --format csv", "records.csv", "\u{feff}time,actor,name,value\r\n0,a,x,1\r\n"),
        ("export o --format csv", "stats.csv", "statistic,actor\n"),
        (SWEEP, "table.csv", "n\n1\n"),
        (SWEEP, "runs.csv", "seed,end\n"),
        (SWEEP, "sweep.html", "mine"),
        (SWEEP, "runs.jsonl", "{\"run\":1}\n{\"run\":2}"),
        (SWEEP, "runs.jsonl", "one line, and no end to it"),
        (SWEEP, "runs.jsonl", "{\"format\":1,\"of\":\"mine\"}\n"),
        (SWEEP, "runs.jsonl", "{\"format\":1}\n{\"run\":2}"),
        ("run m.toml --out o --save-profile o/notes.json", "notes.json", "{\"format\": 1}"),
        ("new o", "tryst.lua", "-- mine"),
    ] {
        let path = format!("o/{file}");
        assert_refused(&desk().with(&path, text), line, if line.contains("port") { "o`" } else { &path });
        let used = desk();
        used.succeed("run m.toml --out o --report");
        assert_refused(&used.with(&path, text), line, &path);
    }
}

#[test]
fn nothing_is_written_through_a_link() {
    let desk = desk();
    desk.succeed("run m.toml --out kept");
    desk.succeed(RUN);
    fs::hard_link(desk.path("o/records.jsonl"), desk.path("backup")).unwrap();
    desk.succeed("run m.toml --out o --set n=2");
    assert_eq!(desk.read("backup"), desk.read("kept/records.jsonl"));
    fs::remove_file(desk.path("o/records.jsonl")).unwrap();
    symlink("../kept/records.jsonl", desk.path("o/records.jsonl")).unwrap();
    assert_refused(&desk, "run m.toml --out o --set n=3", "o/records.jsonl");
    symlink("../elsewhere", desk.path("o/model.toml")).unwrap();
    assert_has(&desk.tryst("new o").stderr, "`o/model.toml` exists already");
    assert!(!desk.path("elsewhere").exists());
}

#[test]
fn a_command_does_not_replace_its_own_input_even_if_tryst_wrote_it() {
    let desk = desk().with("o/table.csv", "n\n1\n2\n");
    assert_refused(&desk, &format!("{SWEEP} --points ./o/../o/table.csv"), "`o/table.csv` is an input");
    desk.succeed("run m.toml --out o --save-profile o/p.json");
    desk.succeed("run m.toml --out o --save-profile o/p.json");
    assert_refused(&desk, "run m.toml --profile o/p.json --save-profile o/p.json", "`o/p.json` is an input");
    assert_refused(&desk, "run m.toml --save-profile m.toml", "`m.toml` is an input");
    assert_has(&desk.tryst("run m.toml --out new --save-profile new/graph.json").stderr, "result files");

    desk.succeed("export o --format csv");
    let replay = "actors.log = { kind = 'player', params.file = 'o/records.csv' }\nactors.sink.kind = 'sink'
        [[channels]]\nfrom = 'log.out'\nto = 'sink.in'";
    assert_refused(
        &desk.with("replay.toml", replay),
        "run replay.toml --out o",
        "`o/records.csv` is an input",
    );
}

#[test]
fn a_rerun_leaves_nothing_stale_and_keeps_the_users_files() {
    let desk = desk().with("o/notes.txt", "mine");
    desk.succeed("run m.toml --out o --report");
    export_all(&desk);
    export_all(&desk);
    let desk = desk.with("o/stats.csv", "mine");
    desk.succeed(RUN);
    let left = desk.contents("o");
    assert!(left.keys().eq(["graph.json", "notes.txt", "records.jsonl", "stats.csv", "summary.json"]));
    assert_eq!(desk.read("o/stats.csv"), "mine");
}

#[test]
fn the_folder_of_a_failed_run_can_be_used_again() {
    let desk = desk().with("bad.toml", "actors.a.code = 'error(\"no\")'");
    assert_eq!(desk.tryst("run bad.toml --out o --report").status, Some(1));
    export_all(&desk);
    desk.succeed(RUN);
    assert_eq!(desk.contents("o").len(), 3);
}

#[test]
fn a_folder_in_use_is_refused_until_its_user_is_killed() {
    // The sweep has so many short runs that none is left to go on when it is killed.
    for (first, file) in [
        (format!("{RUN} --set n=0"), "o/records.jsonl"),
        ("sweep m.toml --seeds 1000000 --jobs 1 --out o".to_owned(), "o/runs.jsonl"),
    ] {
        let desk = Desk::new().with("m.toml", format!("model.resolution = 1\n{MODEL}"));
        symlink("o", desk.path("alias")).unwrap();
        let mut user = desk.command(&first).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        until("its first line", || fs::read(desk.path(file)).ok().filter(|bytes| bytes.ends_with(b"\n")));
        let others = [RUN, SWEEP, "run m.toml --out alias", "report o", "export o --format csv"];
        let refusals = others.map(|line| desk.tryst(line));
        signal(user.id(), libc::SIGKILL);
        user.wait().unwrap();
        for ran in refusals {
            assert_eq!(ran.status, Some(2), "{ran:?}");
            assert_has(&ran.stderr, "another tryst command is using");
        }
        assert!(desk.contents("o").keys().eq([&file[2..]]));
        // A run that the sweep was just starting shares the lock for a moment.
        until("a free folder", || (desk.tryst(RUN).status == Some(0)).then_some(()));
        desk.succeed(SWEEP);
    }
}
