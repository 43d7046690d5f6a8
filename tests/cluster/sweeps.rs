//! A sweep, a search or an exploration as one job of a cluster.

use std::fs;

use libc::{SIGINT, SIGKILL, SIGTERM};

use crate::desk::{Ran, child_of, project, signal, until};
use crate::rig::Cluster;
use crate::usage::{Usage, children};

/// Signals the sweep's whole process group, as a terminal does.
fn signal_group(cluster: &Cluster, number: i32) {
    // SAFETY: it only sends a signal, to processes that this test started.
    assert_eq!(unsafe { libc::killpg(cluster.pid("sweep") as i32, number) }, 0);
}

/// The folder `sweep` must have what the same sweep gives on this machine.
fn assert_same_as_alone(cluster: &Cluster, ran: &Ran, line: &str) {
    let alone = cluster.tryst(&format!("{line} --out alone"));
    assert_eq!((ran.status, &ran.stdout), (alone.status, &alone.stdout), "{ran:?}");
    assert_eq!(cluster.desk.read("sweep/runs.csv"), cluster.desk.read("alone/runs.csv"));
}

#[test]
fn an_interrupted_sweep_is_cancelled_and_leaves_no_process() {
    let mut cluster = Cluster::start("", "c1");
    cluster.join("n1", &[("NODE_SLOTS", "4")]);
    for id in 1..=2 {
        let line = "sweep m.toml --set n=1000000000 --seeds 5 --jobs 3 --cluster c.toml";
        cluster.spawn("sweep", &mut cluster.command(line, &[]));
        let worker = child_of(cluster.pid("n1"), "sweep-worker");
        let runs = until("three runs", || Some(children(worker)).filter(|runs| runs.len() == 3));
        if id == 1 {
            signal_group(&cluster, SIGINT)
        } else {
            signal(cluster.pid("sweep"), SIGTERM)
        }
        assert_eq!(cluster.wait("sweep").status, Some(130));
        assert_eq!(cluster.await_run(id, "cancelled")["fetched"], true);
        until("the runs to end", || {
            runs.iter().chain([&worker]).all(|&run| Usage::of(run).is_none()).then_some(())
        });
    }
}

#[test]
fn a_sweep_that_was_killed_takes_up_its_job() {
    let mut cluster = Cluster::start("", "c1");
    let line = "sweep m.toml --vary n=20,30,oops --seeds 3";
    cluster.spawn("sweep", &mut cluster.command(&format!("{line} --cluster c.toml"), &[]));
    cluster.await_run(1, "queued");
    signal_group(&cluster, SIGKILL);
    cluster.wait("sweep");
    cluster.join("n1", &[]);
    assert_same_as_alone(&cluster, &cluster.tryst(&format!("{line} --cluster c.toml")), line);
    assert_eq!(cluster.runs().len(), 1);
}

#[test]
fn a_detached_sweep_meets_its_precision_through_the_loss_of_a_node_and_the_leader() {
    let mut cluster = Cluster::start("", "c1 c2 n1 n2");
    let model = r#"model.warmup = 2
        params.mean = 1
        actors.a.code = 'for _ = 1, 20 do for _ = 1, 1e5 do end delay(1) observe("x", rand.exponential(params.mean)) end'"#;
    fs::write(cluster.desk.path("noisy.toml"), model).unwrap();
    let line = "sweep noisy.toml --vary mean=1,2 --figure x --precision 6% --warm-once";
    assert_eq!(cluster.tryst(&format!("{line} --cluster c.toml --detach --out unused")).stdout, "1\n");
    until("some runs", || (cluster.get("live/runs/1")["output_pieces"] != 0).then_some(()));
    ["n2", "c1"].iter().for_each(|name| cluster.signal(name, SIGKILL));
    cluster.spawn("client", &mut cluster.command("results 1", &[]));
    let ran = cluster.wait("client");
    assert_same_as_alone(&cluster, &ran, line);
    let row = cluster.await_run(1, "done");
    assert!(
        row["kind"] == "sweep" && row["recoveries"] != 0 && row["runs"]["done"].as_u64() >= Some(60),
        "{row}"
    );
    // No run was stored twice.
    assert_eq!(cluster.get("live/runs/1")["mark"]["count"], row["runs"]["done"]);
}

#[test]
fn a_sweep_takes_up_a_node_that_joins() {
    let mut cluster = Cluster::start("retries = 0", "c1");
    cluster.join("n1", &[("NODE_SLOTS", "1")]);
    cluster.tryst("sweep m.toml --set n=1000000000 --cluster c.toml --detach");
    assert_eq!(cluster.await_run(1, "running")["nodes"], 1);
    cluster.join("n2", &[("NODE_SLOTS", "1")]);
    until("both nodes to be used", || (cluster.await_run(1, "running")["nodes"] == 2).then_some(()));
}

#[test]
fn a_search_gives_what_it_gives_alone_through_the_loss_of_a_node_and_the_leader() {
    let mut cluster = Cluster::start("", "c1 c2 n1 n2");
    let model = r#"model.stop_time = 8000
        requirements.deadlines = true
        search = { place = { task = "core" }, priorities = ["task"], vary = { speed = "1..3:0.01" } }
        params.speed = 2
        actors.core = { kind = "processor", count = 3, params = { speed = "=speed", power = "=speed ^ 2" } }
        actors.task = { kind = "task", count = 7, params = { period = "=8 + 3 * index", cost = { uniform = [2, 9] } } }"#;
    fs::write(cluster.desk.path("tasks.toml"), model).unwrap();
    let line = "search tasks.toml --minimise energy --budget 200";
    assert_eq!(cluster.tryst(&format!("{line} --cluster c.toml --detach --out unused")).stdout, "1\n");
    until("some runs", || (cluster.get("live/runs/1")["output_pieces"] != 0).then_some(()));
    ["n2", "c1"].iter().for_each(|name| cluster.signal(name, SIGKILL));
    cluster.spawn("client", &mut cluster.command("results 1", &[]));
    let (ran, alone) = (cluster.wait("client"), cluster.tryst(&format!("{line} --out alone")));
    assert_eq!((ran.status, &ran.stdout), (Some(0), &alone.stdout), "{ran:?}");
    for name in ["designs.csv", "front/1.toml"] {
        assert_eq!(cluster.desk.read(&format!("search/{name}")), cluster.desk.read(&format!("alone/{name}")));
    }
    let row = cluster.await_run(1, "done");
    assert!(row["kind"] == "search" && row["recoveries"] != 0, "{row}");
}

#[test]
fn an_exploration_gives_the_verdict_that_it_gives_alone_through_the_loss_of_a_node() {
    let mut cluster = Cluster::start("", "c1 n1 n2");
    fs::copy(project("configs/protocols/raft-election.toml"), cluster.desk.path("raft.toml")).unwrap();
    let proof = "explore raft.toml --set terms=2 --json";
    assert_eq!(cluster.tryst(&format!("{proof} --cluster c.toml --detach")).stdout, "1\n");
    until("both nodes to be used", || (cluster.await_run(1, "running")["nodes"] == 2).then_some(()));
    cluster.signal("n2", SIGKILL);
    cluster.spawn("client", &mut cluster.command("results 1 --json", &[]));
    let (ran, alone) = (cluster.wait("client"), cluster.tryst(proof));
    assert_eq!((ran.status, &ran.stdout), (Some(0), &alone.stdout), "{ran:?}");
    assert_eq!(cluster.await_run(1, "done")["kind"], "exploration");

    let [own, alone] = ["--cluster c.toml", ""]
        .map(|flags| cluster.tryst(&format!("explore raft.toml --set bug=true {flags}")));
    assert_eq!((own.status, &own.stdout), (Some(3), &alone.stdout), "{own:?}");
}
