//! An etcd that freezes, goes back to a snapshot, or is at the end of a slow link.

use std::fs;

use libc::{SIGCONT, SIGKILL, SIGSTOP};

use crate::desk::{Ran, assert_has, until};
use crate::rig::{Cluster, LONG};
use crate::wire::Wire;

fn etcdctl(cluster: &Cluster, line: &str) {
    let ran = Ran::from(cluster.etcdctl(line).output().unwrap());
    assert_eq!(ran.status, Some(0), "{ran:?}");
}

/// Only etcd is restarted. The members go on running.
fn restore_snapshot(cluster: &mut Cluster) {
    etcdctl(cluster, "snapshot restore snapshot.db --data-dir restored");
    cluster.signal("etcd", SIGKILL);
    cluster.wait("etcd");
    fs::remove_dir_all(cluster.desk.path("etcd")).unwrap();
    fs::rename(cluster.desk.path("restored"), cluster.desk.path("etcd")).unwrap();
    cluster.start_etcd("http", "");
    until("etcd", || (cluster.tryst("runs").status == Some(0)).then_some(()));
}

#[test]
fn a_frozen_etcd_uses_up_no_retry() {
    let mut cluster = Cluster::start("retries = 0", "c1 c2 n1 n2");
    cluster.begin(2);
    cluster.signal("etcd", SIGSTOP);
    // Each of these takes as long as a lease lasts.
    (0..2).for_each(|_| assert_has(&cluster.tryst("status").stderr, "cannot reach the cluster"));
    cluster.signal("etcd", SIGCONT);
    assert_eq!(cluster.finish().1, 0);
}

#[test]
fn a_run_goes_on_from_a_snapshot_that_is_restored_under_its_members() {
    let mut cluster = Cluster::start("retries = 0", "c1 n1 n2");
    cluster.begin(2);
    etcdctl(&cluster, "snapshot save snapshot.db");
    // The client gets output that the snapshot lacks.
    (0..2).for_each(|_| cluster.await_new_records());
    restore_snapshot(&mut cluster);
    assert_eq!(cluster.finish().1, 0);

    // This time the leader has already seen the run end, and a later run too.
    assert_eq!(cluster.tryst("run m.toml --cluster c.toml").status, Some(0));
    restore_snapshot(&mut cluster);
    assert_has(&cluster.tryst("results 2").stderr, "there is no run 2");
    cluster.spawn("client", &mut cluster.command("results 1 --json --out out", &[]));
    let ran = cluster.await_client();
    cluster.assert_same_as_alone(&ran, &format!("m.toml --set n={LONG} --trace"));

    restore_snapshot(&mut cluster);
    assert_eq!(cluster.tryst("cancel 1").stdout, "run 1 is cancelled\n");
    assert_eq!(cluster.detach("m.toml"), 2);
    cluster.assert_same_as_alone(&cluster.tryst("results 2 --json --out out"), "m.toml");
}

#[test]
fn output_that_was_changed_in_storage_is_not_passed_off_as_the_result() {
    let cluster = Cluster::start("", "c1 n1");
    for seed in 1..=2 {
        cluster.tryst(&format!("run m.toml --set n=2 --seed {seed} --cluster c.toml"));
    }
    let last = |run| cluster.stored(run, "output").pop().unwrap();
    fs::copy(last(2), last(1)).unwrap();
    let ran = cluster.tryst("results 1 --json");
    assert_eq!((ran.status, &*ran.stdout), (Some(4), ""));
    assert_has(&ran.stderr, "the stored output of run 1 is damaged");
}

#[test]
fn a_slow_link_is_enough_to_list_many_runs() {
    let cluster = Cluster::start("", "");
    for id in 1..=150 {
        let record = format!(r#"{{"format": 1, "state": "failed", "error": "{}"}}"#, "e".repeat(600));
        cluster.put(&format!("live/runs/{id}"), record);
    }
    let wire = Wire::to(format!("{}:7379", cluster.host));
    wire.limit(40_000);
    let listed = cluster.command("runs", &[("ETCD_ENDPOINTS", &wire.address)]).output().unwrap();
    assert_eq!(Ran::from(listed).stdout.lines().count(), 151);
}
