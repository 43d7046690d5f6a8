//! What a cluster keeps, what it drops, and what happens when etcd is full.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use crate::desk::{Ran, assert_has, http_get, metric, project, until};
use crate::rig::Cluster;

const QUOTA: u64 = 4 << 20;

fn add_noise(cluster: &Cluster) {
    fs::copy(project("tests/cluster/noise.toml"), cluster.desk.path("noise.toml")).unwrap();
}

#[track_caller]
fn await_kept(cluster: &Cluster, ids: &[u64]) {
    let kept = || cluster.runs().iter().map(|run| run["id"].as_u64().unwrap()).collect::<Vec<_>>();
    until(&format!("only runs {ids:?} to be left"), || (kept() == ids).then_some(()));
}

#[track_caller]
fn assert_refused(ran: &Ran, reason: &str) {
    assert_eq!(ran.status, Some(4), "{ran:?}");
    assert_has(&ran.stderr, reason);
}

#[test]
fn a_result_stays_until_it_is_fetched_and_while_it_is_read() {
    let cluster = Cluster::start("keep_runs = 2", "c1 n1");
    add_noise(&cluster);
    let succeed = |line: &str| assert_eq!(cluster.tryst(line).status, Some(0), "{line}");
    cluster.detach("m.toml");
    succeed("run noise.toml --cluster c.toml");
    // Nobody reads its pipe, so it stops early in the output of run 2.
    let mut reader = cluster.command("results 2", &[]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut pipe, mut shown) = (reader.stdout.take().unwrap(), vec![0]);
    pipe.read_exact(&mut shown).unwrap();
    (3..=5).for_each(|_| succeed("run m.toml --cluster c.toml"));
    succeed("sweep m.toml --set n=5 --seeds 12 --cluster c.toml");
    // The sweep has not even displaced the results that were fetched.
    await_kept(&cluster, &[1, 2, 4, 5]);

    pipe.read_to_end(&mut shown).unwrap();
    assert!(reader.wait().unwrap().success());
    assert!(shown == cluster.tryst("run noise.toml").stdout.as_bytes());
    cluster.assert_same_as_alone(&cluster.tryst("results 1 --json --out out"), "m.toml");
    await_kept(&cluster, &[4, 5]);
    assert_eq!(cluster.keys("live/fetched/").len(), 2);
    assert!(cluster.keys("live/readers/").is_empty());
    until("its files to go", || cluster.stored(2, "").is_empty().then_some(()));
}

#[test]
fn a_result_whose_reader_has_left_is_not_fetched() {
    let cluster = Cluster::start("", "c1 n1");
    let id = cluster.detach("m.toml");
    for flags in ["", "--json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        cluster.command(&format!("results {id} {flags}"), &[]).stdout(writer).status().unwrap();
        assert_eq!(cluster.await_run(id, "done")["fetched"], false);
    }
    cluster.tryst("results 1");
    assert_eq!(cluster.await_run(id, "done")["fetched"], true);
}

#[test]
fn unfetched_results_that_fill_keep_size_keep_new_work_out() {
    let mut cluster = Cluster::start("", "");
    // Clients go by the leader's limit, whatever their own config says.
    cluster.join("c1", &[("CLUSTER_KEEP_SIZE", "1")]);
    add_noise(&cluster);
    let metrics = cluster.address("c1", "metrics");
    assert_eq!([(); 2].map(|()| cluster.detach("noise.toml")), [1, 2]);
    cluster.spawn("n1", &mut cluster.member("n1", &[("NODE_SLOTS", "1")]));
    cluster.await_run(1, "done");

    let reason = "results that are kept or that nobody has fetched fill `keep_size`, which is 1 MiB";
    assert_has(cluster.await_run(2, "queued")["note"].as_str().unwrap(), reason);
    cluster.tryst("run m.toml --out earlier");
    for line in ["status", "run m.toml --cluster c.toml --out earlier", "sweep m.toml --cluster c.toml"] {
        assert_refused(&cluster.tryst(line), reason);
    }
    assert!(cluster.desk.path("earlier/summary.json").exists(), "a refused run has cleared its folder");
    for series in ["tryst_store_full{limit=\"keep_size\"}", "tryst_runs_stuck"] {
        until(series, || metric(&metrics, series).filter(|figure| *figure == 1.0));
    }

    cluster.assert_same_as_alone(&cluster.tryst("results 1 --json --out out"), "noise.toml");
    cluster.await_run(2, "done");
    assert_eq!(cluster.tryst("delete 2 9").status, Some(2));
    assert_eq!(cluster.tryst("delete 2").stdout, "run 2 is deleted\n");
    assert_eq!(cluster.tryst("run m.toml --cluster c.toml").status, Some(0));
}

fn start_with_small_quota() -> Cluster {
    let mut cluster = Cluster::plan("retries = 0");
    // etcd measures its file only when it commits, so here it commits every write.
    cluster.start_etcd("http", &format!("--quota-backend-bytes {QUOTA} --backend-batch-limit 1"));
    ["c1", "n1"].iter().for_each(|name| cluster.join(name, &[]));
    cluster
}

/// Fills etcd with old revisions, as happens in time if it is never compacted.
fn fill_etcd(cluster: &Cluster) {
    fs::write(cluster.desk.path("filler"), vec![b'x'; QUOTA as usize / 8]).unwrap();
    until("etcd to be full", || {
        let put = cluster
            .etcdctl("put filler")
            .stdin(fs::File::open(cluster.desk.path("filler")).unwrap())
            .output();
        Ran::from(put.unwrap()).stderr.contains("space exceeded").then_some(())
    });
}

/// Runs the commands that the manual gives for a full etcd.
fn take_the_way_back(cluster: &Cluster) {
    let manual = fs::read_to_string(project("docs/storage.md")).unwrap();
    let section = manual.split_once("## A full etcd").unwrap().1;
    let commands = section.split_once("```sh").unwrap().1.split_once("```").unwrap().0;
    let folder = Path::new(env!("CARGO_BIN_EXE_tryst")).parent().unwrap();
    let mut shell = cluster.program("bash", "-e -o pipefail -c");
    shell.arg(commands).env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    shell.env("TRYST_CONFIG", "c.toml").env("ETCDCTL_ENDPOINTS", format!("{}:7379", cluster.host));
    let ran = Ran::from(shell.output().unwrap());
    assert_eq!(ran.status, Some(0), "{ran:?}");
}

#[test]
fn a_full_etcd_is_reported_at_once_and_the_manual_leads_back() {
    let (mut cluster, reason) = (start_with_small_quota(), "etcd has reached its quota");
    cluster.await_run(cluster.detach("m.toml"), "done");
    cluster.spawn(
        "client",
        &mut cluster.command("run m.toml --set n=1000000000 --cluster c.toml --out endless", &[]),
    );
    cluster.await_run(2, "running");
    fill_etcd(&cluster);
    cluster.await_log("client", reason);
    for line in ["status", "run m.toml --cluster c.toml", "cancel 2"] {
        assert_refused(&cluster.tryst(line), reason);
    }
    until("n1 not to be ready", || cluster.readiness("n1").1.contains(reason).then_some(()));
    cluster.assert_same_as_alone(&cluster.tryst("results 1 --json --out out"), "m.toml");

    // A coordinator that starts now cannot register, and says why.
    cluster.signal("c1", libc::SIGKILL);
    let metrics = format!("{}:7401", cluster.host);
    cluster.spawn("c2", &mut cluster.member("c2", &[("COORDINATOR_METRICS", &metrics)]));
    cluster.await_log("c2", reason);
    let full = || metric(&metrics, "tryst_store_full{limit=\"quota\"}");
    until("the metric to rise", || (full() == Some(1.0)).then_some(()));
    assert_eq!(http_get(&metrics, "/readyz").unwrap().0, 503);

    assert_eq!(cluster.tryst("delete 2").status, Some(0));
    take_the_way_back(&cluster);
    assert_has(&cluster.wait("client").stderr, "there is no run 2");
    cluster.await_state("c2", &["leader"]);
    until("the metric to fall", || (full() == Some(0.0)).then_some(()));
    cluster.assert_same_as_alone(&cluster.tryst("run m.toml --cluster c.toml --json --out out"), "m.toml");
    cluster.assert_same_as_alone(&cluster.tryst("results 1 --json --out out"), "m.toml");
}

#[test]
fn a_run_goes_on_once_a_full_etcd_has_a_larger_quota() {
    let mut cluster = start_with_small_quota();
    cluster.join("n2", &[]);
    cluster.begin(2);
    fill_etcd(&cluster);
    cluster.await_log("client", "etcd has reached its quota");
    cluster.signal("etcd", libc::SIGTERM);
    cluster.wait("etcd");
    cluster.start_etcd("http", "");
    until("etcd", || cluster.etcdctl("alarm disarm").output().unwrap().status.success().then_some(()));
    cluster.finish();
}
