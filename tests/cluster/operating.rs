//! What an operator sees of runs and members, and the order in which runs get nodes.

use serde_json::json;

use crate::desk::{Ran, assert_has, until};
use crate::rig::Cluster;

const ENDLESS: &str = "m.toml --set n=1000000000";

#[test]
fn runs_are_described_filtered_kept_and_limited() {
    let cluster = Cluster::start("keep_runs = 1", "c1 n1");
    let mut first = cluster.command("run m.toml --set n=7 --cluster c.toml --label Night --keep", &[]);
    assert_eq!(Ran::from(first.env("USER", "ops").output().unwrap()).status, Some(0));
    let limited = cluster.tryst(&format!("run {ENDLESS} --cluster c.toml --wall-limit 1s"));
    assert_eq!(limited.status, Some(1));
    assert_has(&limited.stderr, "its limit of 1 s of wall time");
    assert!(cluster.await_run(2, "failed")["seconds"].as_f64() >= Some(1.0));

    let row = cluster.await_run(1, "done");
    assert_eq!(
        json!([row["user"], row["label"], row["settings"], row["progress"], row["kept"]]),
        json!(["ops", "Night", "n=7", 1.0, true])
    );
    let listed = |filter: &str| -> Vec<u64> {
        let rows = cluster.tryst(&format!("runs --json {filter}")).summary();
        rows.as_array().unwrap().iter().map(|row| row["id"].as_u64().unwrap()).collect()
    };
    assert_eq!(
        ["--user ops", "--label nigh", "--state Failed,queued", "--model none"].map(listed),
        [&[1][..], &[1], &[2], &[]]
    );
    cluster.tryst("run m.toml --cluster c.toml");
    until("run 2 to be pruned", || (listed("") == [1, 3]).then_some(()));
    cluster.tryst("keep 1 --release");
    until("run 1 to be pruned", || (listed("") == [3]).then_some(()));
}

#[test]
fn a_small_run_uses_an_idle_node_and_makes_way_for_the_large_one_that_it_passed() {
    let mut cluster = Cluster::start("retries = 0", "c1");
    ["n1", "n2"].iter().for_each(|name| cluster.join(name, &[("NODE_SLOTS", "1")]));
    assert_eq!(
        [ENDLESS, "m.toml --nodes 2", "m.toml", ENDLESS].map(|line| cluster.detach(line)),
        [1, 2, 3, 4]
    );
    cluster.await_run(3, "done");
    cluster.await_run(4, "running");
    cluster.await_run(2, "queued");
    cluster.tryst("cancel 1");
    let large = cluster.tryst("results 2 --json --out out");
    cluster.assert_same_as_alone(&large, "m.toml");
    assert_eq!(large.summary()["run"]["nodes"], 2);
    let small = cluster.await_run(4, "running");
    assert_eq!(json!([small["note"], small["retries"]]), json!(["it has made way for run 2", 0]));
}

#[test]
fn status_lists_a_lost_member_until_it_is_back() {
    let mut cluster = Cluster::start("", "c1 n1 n2");
    cluster.signal("n2", libc::SIGTERM);
    cluster.signal("n1", libc::SIGKILL);
    assert_has(cluster.await_state("n1", &["lost"])["note"].as_str().unwrap(), "gone since 2");
    assert!(!cluster.tryst("status").stdout.contains("n2"));
    cluster.join("n1", &[]);
    until("the entry to go", || cluster.keys("live/lost/").is_empty().then_some(()));
}
