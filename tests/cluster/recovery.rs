//! Members that die, freeze, are cut off or are told to stop, in mid-run.

use std::os::unix::process::CommandExt;

use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use crate::desk::{assert_has, child_of, http_get, metric, signal, until};
use crate::rig::Cluster;
use crate::wire::Wire;

#[test]
fn a_frozen_node_and_a_frozen_leader_are_replaced_and_can_come_back() {
    let mut cluster = Cluster::start("", "c1 c2 n1 n2 n3");
    cluster.begin(3);
    cluster.signal("n2", SIGSTOP);
    cluster.await_recovery(1);
    cluster.signal("c1", SIGSTOP);
    cluster.await_state("c2", &["leader"]);
    // The frozen coordinator wakes believing that it still leads, with output that it has yet to store.
    ["c1", "n2"].iter().for_each(|name| cluster.signal(name, SIGCONT));
    assert_eq!(cluster.finish(), (2, 2));
    cluster.await_state("c1", &["standby"]);
    cluster.await_state("n2", &["ready"]);
}

#[test]
fn a_frozen_worker_and_a_dead_director_are_replaced() {
    let mut cluster = Cluster::start("", "c1 n1 n2");
    cluster.begin(2);
    signal(child_of(cluster.pid("n1"), "worker"), SIGSTOP);
    cluster.await_recovery(1);
    signal(child_of(cluster.pid("c1"), "director"), SIGKILL);
    assert_eq!(cluster.finish(), (2, 2));
    assert_has(&cluster.log("client"), "has been frozen");
}

#[test]
fn a_node_that_is_cut_off_is_left_out() {
    let mut cluster = Cluster::start("", "c1 n1 n2");
    let bind = format!("{}:7400", cluster.host);
    let wire = Wire::to(bind.clone());
    cluster.join("n3", &[("NODE_BIND", &bind), ("NODE_ADVERTISE", &wire.address)]);
    cluster.begin(3);
    wire.set_cut(true);
    assert_eq!(cluster.finish(), (1, 1));
    assert_eq!(cluster.readiness("n3"), (503, format!("c1 cannot reach n3 at {}\n", wire.address)));
    wire.set_cut(false);
    cluster.await_state("n3", &["ready"]);
}

#[test]
fn a_leader_that_is_cut_off_from_the_nodes_makes_way() {
    let mut cluster = Cluster::start("", "");
    let bind = format!("{}:7400", cluster.host);
    let wire = Wire::to(bind.clone());
    cluster.join("c1", &[("COORDINATOR_BIND", &bind), ("COORDINATOR_ADVERTISE", &wire.address)]);
    ["c2", "n1", "n2"].iter().for_each(|name| cluster.join(name, &[]));
    cluster.begin(2);
    wire.set_cut(true);
    cluster.await_state("c2", &["leader"]);
    assert!(cluster.finish().0 >= 1);
}

#[test]
fn a_leader_that_is_cut_off_from_etcd_is_fenced() {
    let mut cluster = Cluster::start("", "");
    let wire = Wire::to(format!("{}:7379", cluster.host));
    cluster.join("c1", &[("ETCD_ENDPOINTS", &wire.address)]);
    ["c2", "n1", "n2"].iter().for_each(|name| cluster.join(name, &[]));
    cluster.begin(2);
    wire.set_cut(true);
    cluster.await_recovery(1);
    // The writes that it made meanwhile now arrive.
    wire.set_cut(false);
    assert_eq!(cluster.finish(), (1, 1));
    cluster.await_state("c1", &["standby"]);
}

#[test]
fn sigterm_uses_up_no_retry() {
    let mut cluster = Cluster::start("retries = 0\ndrain = 0", "c1 c2 n1 n2 n3");
    cluster.begin(3);
    cluster.signal("n1", SIGTERM);
    cluster.await_recovery(1);
    cluster.signal("c1", SIGTERM);
    assert_eq!(cluster.finish(), (2, 0));
    assert_eq!(["n1", "c1"].map(|name| cluster.wait(name).status), [Some(0); 2]);
    cluster.await_empty_tmp();
}

#[test]
fn status_names_a_member_that_has_died_before_its_lease_ends() {
    let mut cluster = Cluster::start("", "");
    ["c1", "n1", "n2"].iter().for_each(|name| cluster.join(name, &[("CLUSTER_TIMEOUT", "600")]));
    cluster.signal("n2", SIGKILL);
    let note = |name| cluster.await_state(name, &["unreachable"])["note"].as_str().unwrap().to_owned();
    assert_has(&note("n2"), "n2 has gone silent");
    assert_eq!(cluster.tryst("status").status, Some(0));

    let mut cluster = Cluster::start("", "");
    ["c1", "n1"].iter().for_each(|name| cluster.join(name, &[("CLUSTER_TIMEOUT", "600")]));
    cluster.signal("c1", SIGKILL);
    let note = |name| cluster.await_state(name, &["unreachable"])["note"].as_str().unwrap().to_owned();
    assert_has(&note("n1"), "the leader c1 has gone silent");
    assert_has(&note("c1"), "c1 has gone silent");
    let status = cluster.tryst("status");
    assert_eq!(status.status, Some(4));
    assert_has(&status.stderr, "the leader c1 has gone silent");
    let id = cluster.detach("m.toml");
    assert_eq!(cluster.await_run(id, "queued")["note"], "waits for a coordinator");
}

#[test]
fn a_draining_member_finishes_its_runs_and_takes_no_more() {
    let mut cluster = Cluster::start("drain = 600", "c1 n1 n2");
    cluster.begin(2);
    cluster.signal("n1", SIGTERM);
    cluster.await_state("n1", &["draining"]);
    assert_eq!(cluster.readiness("n1").0, 503);
    let later = cluster.detach("m.toml --nodes 2");
    cluster.signal("c1", SIGTERM);
    assert_eq!(cluster.finish(), (0, 0));
    assert_eq!(["n1", "c1"].map(|name| cluster.wait(name).status), [Some(0); 2]);
    cluster.await_run(later, "queued");
}

#[test]
fn a_run_sits_out_a_restart_of_etcd() {
    let mut cluster = Cluster::start("retries = 0", "c1 n1 n2");
    let metrics = cluster.address("c1", "metrics");
    cluster.begin(2);
    cluster.signal("etcd", SIGKILL);
    cluster.wait("etcd");
    // That takes longer than a lease lasts.
    let refused = cluster.tryst("status");
    assert_eq!(refused.status, Some(4));
    assert_has(&refused.stderr, "cannot reach the cluster");
    assert_eq!(metric(&metrics, "tryst_etcd_up"), Some(0.0));
    assert_eq!(["/healthz", "/readyz"].map(|path| http_get(&metrics, path).unwrap().0), [200, 503]);
    cluster.start_etcd("http", "");
    assert_eq!(cluster.finish(), (0, 0));
}

#[test]
fn a_busy_node_is_not_taken_for_dead() {
    let cluster = Cluster::start("retries = 0", "c1 n1");
    std::fs::write(cluster.desk.path("loop.toml"), "[actors.a]\ncode = 'while true do end'").unwrap();
    let (id, metrics) = (cluster.detach("loop.toml"), cluster.address("n1", "metrics"));
    until("two timeouts of work", || {
        metric(&metrics, "tryst_busy_seconds_total{node=\"n1\"}").filter(|busy| *busy > 8.0)
    });
    assert_eq!(cluster.await_run(id, "running")["recoveries"], 0);
    assert_eq!(cluster.tryst("cancel 1").stdout, "run 1 is cancelled\n");
}

#[test]
fn a_model_that_kills_its_workers_is_abandoned_and_the_cluster_goes_on() {
    let mut cluster = Cluster::start("retries = 2", "c1");
    let (mut node, limit) =
        (cluster.member("n1", &[]), libc::rlimit { rlim_cur: 1 << 29, rlim_max: 1 << 29 });
    // SAFETY: `setrlimit` may be called between fork and exec.
    unsafe {
        node.pre_exec(move || {
            (libc::setrlimit(libc::RLIMIT_DATA, &limit) == 0)
                .then_some(())
                .ok_or_else(std::io::Error::last_os_error)
        })
    };
    cluster.spawn("n1", &mut node);
    let hog = "[actors.a]\ncode = 't = {} for i = 1, 100 do t[i] = (\"x\"):rep(20000000) end'";
    std::fs::write(cluster.desk.path("hog.toml"), hog).unwrap();
    let ran = cluster.tryst("run hog.toml --cluster c.toml --json");
    assert_eq!((ran.status, ran.summary()["run"]["recoveries"].as_u64()), (Some(4), Some(2)), "{ran:?}");
    assert_has(&ran.stderr, "2 replays are used up");
    cluster.assert_same_as_alone(&cluster.tryst("run m.toml --cluster c.toml --json --out out"), "m.toml");
}

#[test]
fn a_replay_that_diverges_is_an_error() {
    let mut cluster = Cluster::start("", "c1 n1 n2");
    cluster.begin(2);
    cluster.signal("c1", SIGKILL);
    until("the leader to be missed", || (cluster.tryst("status").status == Some(4)).then_some(()));
    // No script can diverge, so the record of what was delivered is changed instead.
    let mut record = cluster.get("live/runs/1");
    record["mark"]["hash"] = 1.into();
    cluster.put("live/runs/1", record.to_string());
    cluster.join("c2", &[]);
    let ran = cluster.wait("client");
    assert_eq!(ran.status, Some(4));
    assert_has(&ran.stderr, "the replay diverged");
}
