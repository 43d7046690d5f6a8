//! Storage in a real S3 server, and storage that is away, full, slow or not shared.

use std::fs;
use std::process::Stdio;

use crate::desk::{Ran, assert_has, metric, project, until};
use crate::hosts::{Hosts, shell};
use crate::rig::Cluster;
use crate::wire::Wire;

const SECRET: &str = "a-secret-for-the-bucket";

fn add_to_config(cluster: &Cluster, text: &str) {
    fs::write(cluster.desk.path("c.toml"), cluster.desk.read("c.toml") + text).unwrap();
}

/// SeaweedFS, with every port on the cluster's own loopback address.
fn start_s3(cluster: &mut Cluster) {
    let identities = format!(
        r#"{{"identities": [{{"name": "t", "credentials": [{{"accessKey": "t", "secretKey": "{SECRET}"}}], "actions": ["Admin"]}}]}}"#
    );
    fs::write(cluster.desk.path("s3.json"), identities).unwrap();
    fs::create_dir_all(cluster.desk.path("s3")).unwrap();
    let line = format!(
        "server -dir s3 -ip {0} -ip.bind {0} -master.telemetry=false -master.volumeSizeLimitMB 64 -s3 -s3.config s3.json",
        cluster.host
    );
    cluster.spawn("weed", &mut cluster.program("weed", &line));
}

fn start_with_s3() -> Cluster {
    let mut cluster = Cluster::start("retries = 1\ncheckpoint_every = 1", "");
    start_s3(&mut cluster);
    let host = cluster.host.clone();
    add_to_config(
        &cluster,
        &format!(
            "[storage]\nbucket = 'results/lab'\nendpoint = 'http://{host}:8333'\naccess_key = 't'\nsecret_file = 'secret'"
        ),
    );
    fs::write(cluster.desk.path("secret"), format!("{SECRET}\r\n")).unwrap();
    until("a bucket", || {
        let line = format!(
            "-sf -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u t:{SECRET} -H x-amz-content-sha256:UNSIGNED-PAYLOAD http://{host}:8333/results"
        );
        cluster.program("curl", &line).stdout(Stdio::null()).status().unwrap().success().then_some(())
    });
    ["c1", "n1", "n2"].iter().for_each(|name| cluster.join(name, &[]));
    cluster
}

#[test]
fn a_run_in_s3_outlives_its_leader_and_an_outage_of_the_bucket() {
    let mut cluster = start_with_s3();
    cluster.join("c2", &[]);
    let metrics = cluster.address("c2", "metrics");
    cluster.begin(2);
    cluster.await_log("c1", "stored a checkpoint");
    cluster.signal("weed", libc::SIGSTOP);
    cluster.signal("c1", libc::SIGKILL);
    until("the metric to fall", || metric(&metrics, "tryst_storage_up").filter(|up| *up == 0.0));
    until("the leader to say so", || cluster.tryst("status").stderr.contains("no answer").then_some(()));
    assert_has(&cluster.tryst("run m.toml --cluster c.toml").stderr, "refused: the storage at http://");
    cluster.signal("weed", libc::SIGCONT);
    assert_eq!(cluster.finish().0, 1);
    assert_has(&cluster.log("client"), "replaying run 1");

    let wrong = cluster.command("run m.toml --cluster c.toml", &[("STORAGE_SECRET", "hunter2")]).output();
    let wrong = Ran::from(wrong.unwrap());
    assert_eq!((wrong.status, wrong.stderr.contains("hunter2")), (Some(4), false));
    assert_has(&wrong.stderr, "403");
    cluster.tryst("delete 1");
    cluster.await_log("c2", "freed its storage run=1");
    assert!(!cluster.log("c2").contains(SECRET));

    // This link carries less than a piece in a timeout.
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..1_500_000).map(|_| random.alphanumeric()).collect();
    fs::write(cluster.desk.path("big.lua"), format!("record('text', '{text}')")).unwrap();
    fs::write(cluster.desk.path("big.toml"), "actors.a.script = 'big.lua'").unwrap();
    let wire = Wire::to(format!("{}:8333", cluster.host));
    wire.limit(400_000);
    let variables = [("STORAGE_ENDPOINT", &*format!("http://{}", wire.address)), ("CLUSTER_TIMEOUT", "2")];
    let ran = cluster
        .command("run big.toml --cluster c.toml --json --out out", &variables)
        .env("NO_PROXY", "127.0.0.1")
        .output();
    cluster.assert_same_in(&["records.jsonl"], &Ran::from(ran.unwrap()), "big.toml");
}

#[test]
fn a_folder_that_is_not_mounted_or_not_shared_is_not_taken_for_an_empty_one() {
    // The namespace is for its mounts.
    Hosts::with(&[], |_| {
        let mut cluster = Cluster::start("retries = 0", "");
        add_to_config(&cluster, "[storage]\nfolder = 'disk'");
        ["c1", "n1", "n2"].iter().for_each(|name| cluster.join(name, &[]));
        cluster.begin(2);
        let elsewhere =
            cluster.command("run m.toml --cluster c.toml", &[("STORAGE_FOLDER", "elsewhere")]).output();
        assert_has(
            &Ran::from(elsewhere.unwrap()).stderr,
            "is not the one in which the cluster keeps its runs",
        );

        let disk = cluster.desk.path("disk");
        shell(&format!("mount -t tmpfs empty '{}'", disk.display()));
        until("the leader to say so", || {
            cluster.tryst("status").stderr.contains("the storage at").then_some(())
        });
        shell(&format!("umount --lazy '{}'", disk.display()));
        assert_eq!(cluster.finish(), (0, 0));
    });
}

#[test]
fn a_full_folder_stalls_a_run_until_there_is_room() {
    Hosts::with(&[], |_| {
        let mut cluster = Cluster::start("retries = 0", "");
        let disk = cluster.desk.path("disk");
        shell(&format!("mkdir '{0}' && mount -t tmpfs -o size=8m disk '{0}'", disk.display()));
        fs::write(disk.join("other"), vec![0; 7 << 20]).unwrap();
        fs::copy(project("tests/cluster/noise.toml"), cluster.desk.path("noise.toml")).unwrap();
        add_to_config(&cluster, "[storage]\nfolder = 'disk'");
        ["c1", "n1"].iter().for_each(|name| cluster.join(name, &[]));
        cluster
            .spawn("client", &mut cluster.command("run noise.toml --cluster c.toml --json --out out", &[]));
        cluster.await_log("client", "No space left");
        assert_has(cluster.await_run(1, "running")["note"].as_str().unwrap(), "waits for the storage at");
        fs::remove_file(disk.join("other")).unwrap();
        let ran = cluster.await_client();
        cluster.assert_same_as_alone(&ran, "noise.toml");
        shell(&format!("umount --lazy '{}'", disk.display()));
    });
}
