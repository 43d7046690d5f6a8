//! Interrupts, and the death of a worker or of its parent.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::support::{Desk, Ran, assert_has, child_of, project, signal, until};

/// A run that has printed its first line and will never end by itself.
struct Endless {
    desk: Desk,
    child: Child,
}

impl Endless {
    fn start(code: &str, flags: &str) -> Self {
        let model = format!(
            "[model]\nresolution = 1\n[actors.a]\ncount = 2\ncode = '''print('begun') delay(1) {code} '''"
        );
        let desk = Desk::new().with("m.toml", model).with("tmp/kept", "");
        let mut command = desk.command(&format!("run m.toml --json --out out {flags}"));
        let mut child = command
            .env("TMPDIR", desk.path("tmp"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Self { desk, child }
    }

    /// The process id of the worker with this number, in this attempt at the run.
    fn worker(&self, attempt: u32, node: u32) -> u32 {
        child_of(self.child.id(), &format!("worker 0.{attempt} {node}$"))
    }

    /// Workers share the parent's standard error, so reading that to its end waits for them all.
    fn end(self, process: u32, number: i32) -> (Ran, Desk) {
        signal(process, number);
        let ran = self.child.wait_with_output().unwrap().into();
        assert_eq!(self.desk.path("tmp").read_dir().unwrap().count(), 1, "sockets were left behind");
        (ran, self.desk)
    }
}

/// An interrupted run has under a second to end in order, and only then does it write a summary.
#[test]
fn an_interrupt_ends_any_loop_and_keeps_the_output() {
    let loops = [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "table.sort({1, 2}, function() while true do end end)",
        "while true do delay(1) end",
    ];
    for (code, flags) in
        loops.into_iter().flat_map(|code| ["", "--nodes 2", "--threads 2"].map(|flags| (code, flags)))
    {
        let endless = Endless::start(code, flags);
        let parent = endless.child.id();
        let (ran, desk) = endless.end(parent, libc::SIGINT);
        assert_eq!(
            (ran.status, ran.summary()["end"].as_str()),
            (Some(130), Some("interrupted")),
            "{code} {flags}"
        );
        assert_eq!(desk.read("out/records.jsonl").lines().count(), 2);
    }
}

#[test]
fn an_interrupt_ends_even_a_loop_inside_luas_library() {
    let endless = Endless::start("string.find(('a'):rep(60), ('a*'):rep(30) .. 'b')", "--nodes 2");
    let parent = endless.child.id();
    let (ran, desk) = endless.end(parent, libc::SIGINT);
    assert_eq!((ran.status, desk.read("out/records.jsonl").lines().count()), (Some(130), 2));
}

#[test]
fn a_worker_that_keeps_dying_ends_the_run_with_its_name() {
    // Node 2 has no actor, so nothing would ever miss it.
    for (code, node) in
        [("while true do delay(1) end", 1), ("while true do end", 0), ("while true do end", 2)]
    {
        let endless = Endless::start(code, "--nodes 3 --placement round-robin");
        // The first death uses up no retry.
        for (attempt, number) in (1..).zip([libc::SIGTERM, libc::SIGKILL, libc::SIGKILL, libc::SIGKILL]) {
            signal(endless.worker(attempt, node), number);
        }
        let worker = endless.worker(5, node);
        let (ran, desk) = endless.end(worker, libc::SIGKILL);
        assert_eq!((ran.status, ran.summary()["end"].as_str()), (Some(4), Some("error")));
        assert_has(&ran.stderr, &format!("error: worker node-{node} died"));
        assert_eq!(desk.read("out/records.jsonl").lines().count(), 2);
    }
}

#[test]
fn a_run_outlives_a_killed_and_a_frozen_worker() {
    let desk = Desk::new().with("m.toml", std::fs::read(project("tests/cluster/busy.toml")).unwrap());
    let alone = desk.tryst("run m.toml --set n=5000 --json --trace --out alone");
    let mut command =
        desk.command("run m.toml --set n=5000 --json --trace --out out --nodes 3 --placement round-robin");
    let run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let written = || desk.path("out/records.jsonl").metadata().map_or(0, |file| file.len());
    for (attempt, number) in [(1, libc::SIGKILL), (2, libc::SIGSTOP)] {
        let (worker, before) = (child_of(run.id(), &format!("worker 0.{attempt} 1$")), written());
        until("new records", || (written() > before + 20_000).then_some(()));
        signal(worker, number);
    }
    let ran = Ran::from(run.wait_with_output().unwrap());
    assert_eq!((ran.result(), ran.summary()["run"]["recoveries"].as_u64()), (alone.result(), Some(2)));
    assert_has(&ran.stderr, "replaying the run: worker node-1 has been frozen");
    for file in ["records.jsonl", "events.jsonl", "timeline.jsonl"] {
        assert!(desk.read(&format!("out/{file}")) == desk.read(&format!("alone/{file}")), "{file} differs");
    }
}

#[test]
fn no_worker_outlives_a_parent_that_is_killed() {
    let endless = Endless::start("while true do end", "--nodes 3");
    let parent = endless.child.id();
    assert_eq!(endless.end(parent, libc::SIGKILL).0.status, None);
}
