//! Runs on several threads of one process, and how far their islands run apart.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use tryst::Loader;
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use crate::support::{Desk, assert_has, project, signal, until, wires};

fn bench(name: &str) -> String {
    project("configs/bench").join(name).display().to_string()
}

#[test]
fn threads_give_the_result_and_the_files_of_one() {
    let desk = Desk::new();
    for model in [
        format!("{} --set n=200 --set duration=5", bench("phold.toml")),
        format!("{} --set units=6 --set milliseconds=100", bench("vehicle.toml")),
        format!("{} --trace", project("configs/token-ring.toml").display()),
        format!("{} --trace --placement round-robin", project("configs/video/model.toml").display()),
    ] {
        let [one, three] = [1, 3]
            .map(|threads| desk.tryst(&format!("run {model} --json --threads {threads} --out on{threads}")));
        assert_eq!((three.status, three.result()), (Some(0), one.result()), "{model}");
        let run = &three.summary()["run"];
        let has_moved = run["parallel"].as_str().unwrap().starts_with("the run moved to one node");
        assert_eq!(run["threads"] == 3, !has_moved, "{model}");
        assert!(one.summary()["run"]["threads"].is_null());
        let outputs = |folder| {
            let mut files = desk.contents(folder);
            files.retain(|name, _| name.ends_with(".jsonl"));
            files
        };
        assert!(outputs("on1") == outputs("on3"), "{model}");
    }
}

/// Four actors that compute for a long time between messages, which go by `channel`.
fn heavy_ring(channel: &str) -> String {
    let code = "while true do for _ = 1, 3e5 do end record('at', now()) delay(1) end";
    format!("model.stop_time = 400\n[actors.a]\ncount = 4\ncode = '''{code}'''")
        + &wires(&format!("a[i].out a[(i+1)%4].in each=4 {channel}"))
}

#[test]
fn a_long_run_spreads_by_itself_only_if_it_has_islands() {
    let has_cores = std::thread::available_parallelism().unwrap().get() > 1;
    for (channel, is_spread) in [("latency=10", has_cores), ("capacity=1", false)] {
        let desk = Desk::new().with("m.toml", heavy_ring(channel));
        let one = desk.tryst("run m.toml --json --out one --threads 1");
        let ends_on_threads = || {
            let free = desk.tryst("run m.toml --json --out free --placement round-robin");
            assert_eq!(free.result(), one.result());
            assert!(desk.read("free/records.jsonl") == desk.read("one/records.jsonl"));
            let run = &free.summary()["run"];
            assert_eq!(run["placement"].as_str(), run["threads"].as_u64().map(|_| "auto"));
            run["threads"].is_u64()
        };
        if is_spread {
            // On a busy machine a run may find that threads do not pay.
            until("a run that spreads", || ends_on_threads().then_some(()));
        } else {
            assert!(!ends_on_threads(), "{channel}");
        }
    }
}

#[test]
fn a_run_that_has_much_of_its_memory_stays_on_one_thread() {
    let model = heavy_ring("latency=10").replace("while true", "kept = ('x'):rep(1 << 24) while true");
    let ran = Desk::new().with("m.toml", model).tryst("run m.toml --json --script-memory 180");
    assert_eq!((ran.status, ran.summary()["run"]["threads"].as_u64()), (Some(0), None));
}

#[test]
fn a_placement_that_is_many_times_slower_is_named_while_the_run_goes_on() {
    let model =
        "[actors.a]\nnode = 0\nkind = 'source'\nparams.period = 1\n[actors.b]\nnode = 1\nkind = 'sink'";
    let desk = Desk::new().with("m.toml", model.to_owned() + &wires("a.out b.in"));
    let mut child =
        desk.command("run m.toml --nodes 2").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let warning = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    signal(child.id(), libc::SIGINT);
    child.wait_with_output().unwrap();
    assert_has(&warning, "times slower than one node");
    assert_has(&warning, "the rendezvous from `a.out` to `b.in`");
}

#[test]
fn only_a_circle_of_links_limits_how_far_islands_run_apart() {
    let spacing = |links: &str| {
        let actors = "model.resolution = 1\n[actors.a]\ncount = 3\nnode = 'index'\ncode = ''";
        let model = Loader::text(actors.to_owned() + &wires(links)).load().unwrap();
        let islands = model.place(Placement::Auto, 3).islands.unwrap();
        (islands.lookahead, islands.lags.to_vec())
    };
    let circle = |[first, second, third]: [u32; 3]| {
        spacing(&format!(
            "a[0].out a[1].in latency={first}, a[1].out a[2].in latency={second}, a[2].out a[0].in latency={third}"
        ))
    };
    assert_eq!(circle([10, 10, 10]), (10, vec![]));
    // The mean latency is still 10. The second island runs 9 behind the first, which makes up for their short link.
    assert_eq!(circle([1, 12, 17]), (10, vec![0, 9, 7]));
    assert_eq!(spacing("a[0].out a[1].in latency=1, a[1].out a[2].in latency=50"), (32, vec![0, 31, 13]));
}
