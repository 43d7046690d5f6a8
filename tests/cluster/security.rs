//! Keys, bad frames, versions, and etcd's TLS and passwords.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::fs::MetadataExt;

use crate::desk::{Ran, assert_has, metric, project, until};
use crate::rig::Cluster;
use crate::wire::Wire;

/// The first frame of the handshake, in either direction.
const HANDSHAKE: usize = 50;

/// Returns the member's answer, once it has closed the connection.
fn deliver(address: &str, bytes: &[u8]) -> Vec<u8> {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
    stream.write_all(bytes).and_then(|()| stream.shutdown(Shutdown::Write)).ok();
    stream.read_to_end(&mut answer).ok();
    answer
}

#[test]
fn bad_frames_are_dropped_and_counted_while_a_run_goes_on() {
    let mut cluster = Cluster::start("retries = 0", "c1 n1");
    let bind = format!("{}:7400", cluster.host);
    let wire = Wire::to(bind.clone());
    cluster.join("n2", &[("NODE_BIND", &bind), ("NODE_ADVERTISE", &wire.address), ("LOG_LEVEL", "debug")]);
    let metrics = cluster.address("n2", "metrics");
    cluster.begin(2);
    let assert_dropped = |bytes: &[u8], reasons: &[&str]| {
        let count =
            |reason| metric(&metrics, &format!("tryst_dropped_frames_total{{reason=\"{reason}\"}}")).unwrap();
        let before: f64 = reasons.iter().map(count).sum();
        // A sender whose handshake has ended would never learn that its messages are lost.
        assert!(deliver(&bind, bytes).len() <= HANDSHAKE, "a refused connection was accepted");
        until(reasons[0], || (reasons.iter().map(count).sum::<f64>() == before + 1.0).then_some(()));
    };

    // Two are probes, and two belong to the run.
    let openings = wire.openings();
    assert_eq!(openings.len(), 4);
    openings.iter().for_each(|opening| assert_dropped(opening, &["wrong_key"]));
    let (genuine, mut random) = (&openings[0], fastrand::Rng::with_seed(1));
    let mut forged = genuine.clone();
    forged[20] ^= 1;
    assert_dropped(&forged, &["wrong_key"]);
    for length in [1, HANDSHAKE - 1, HANDSHAKE + 9] {
        assert_dropped(&genuine[..length], &["truncated"]);
    }
    for round in 0..40 {
        let noise: Vec<_> = (0..random.usize(1..600)).map(|_| random.u8(..)).collect();
        assert_dropped(&[&genuine[..HANDSHAKE * (round % 2)], &noise].concat(), &["wrong_key", "truncated"]);
    }
    assert_eq!(cluster.finish(), (0, 0));
}

#[test]
fn neither_a_model_nor_its_values_can_be_read_between_members() {
    let mut cluster = Cluster::start("", "c1 n1");
    let bind = format!("{}:7400", cluster.host);
    let wire = Wire::to(bind.clone());
    cluster.join("n2", &[("NODE_BIND", &bind), ("NODE_ADVERTISE", &wire.address)]);
    let model = "actors.a = { count = 2, code = 'send(\"out\", \"confidential\") print((recv(\"in\")))' }
        channels = [{ each = 2, from = 'a[i].out', to = 'a[1-i].in', latency = 1 }]";
    fs::write(cluster.desk.path("secret.toml"), model).unwrap();
    assert_has(
        &cluster.tryst("run secret.toml --cluster c.toml --nodes 2 --placement round-robin").stdout,
        "confidential",
    );
    let seen = wire.openings();
    assert!(seen.len() == 4 && seen.iter().any(|bytes| bytes.len() > model.len()));
    assert!(!String::from_utf8_lossy(&seen.concat()).contains("confidential"));
}

#[test]
fn without_a_configured_key_only_the_same_user_can_join_or_submit() {
    let mut cluster = Cluster::start("", "");
    fs::write(cluster.desk.path("c.toml"), cluster.desk.read("c.toml").replace("key_file = 'key'", ""))
        .unwrap();
    ["c1", "n1"].iter().for_each(|name| cluster.join(name, &[]));
    cluster.assert_same_as_alone(&cluster.tryst("run m.toml --cluster c.toml --json --out out"), "m.toml");
    let mode = |path| cluster.desk.path(path).metadata().unwrap().mode() & 0o777;
    assert_eq!(["home/tryst/key", "home/tryst/storage"].map(mode), [0o600, 0o700]);

    let stranger = cluster.desk.path("stranger");
    cluster.spawn("n2", cluster.member("n2", &[]).env("XDG_STATE_HOME", &stranger));
    cluster.await_state("n2", &["refused"]);
    let submitted =
        cluster.command("run m.toml --cluster c.toml", &[]).env("XDG_STATE_HOME", &stranger).output();
    assert_has(&Ran::from(submitted.unwrap()).stderr, "c1 has another shared key");
}

#[test]
fn another_key_or_version_is_refused_in_words() {
    let (mut cluster, other) =
        (Cluster::start("", "c1 n1"), [("CLUSTER_KEY", "another-key-of-enough-length-0123456789")]);
    cluster.spawn("n2", &mut cluster.member("n2", &other));
    assert_has(
        cluster.await_state("n2", &["refused"])["note"].as_str().unwrap(),
        "n2 has another shared key",
    );
    cluster.await_log("n2", "c1 has another shared key");
    cluster
        .put("live/members/7", r#"{"id": 7, "role": "node", "name": "old", "version": "0.0.1", "slots": 9}"#);
    assert_has(
        cluster.await_state("old", &["refused"])["note"].as_str().unwrap(),
        "old is tryst 0.0.1 and this is",
    );
    cluster.await_log("c1", "install the same on both");

    let submit = |cluster: &Cluster| {
        Ran::from(cluster.command("run m.toml --cluster c.toml --detach", &other).output().unwrap())
    };
    assert_has(&submit(&cluster).stderr, "refused: c1 has another shared key");
    cluster.signal("c1", libc::SIGTERM);
    cluster.wait("c1");
    assert_eq!(submit(&cluster).stdout, "1\n", "with no leader, the client cannot tell");
    cluster.join("c2", &[]);
    assert_has(cluster.await_run(1, "refused")["note"].as_str().unwrap(), "another shared key");
}

#[test]
fn the_three_host_config_works_with_tls_and_a_password() {
    let mut cluster = Cluster::plan("");
    let (host, password) = (cluster.host.clone(), "a-password-for-etcd");
    let succeed =
        |command: &mut std::process::Command| command.output().unwrap().status.success().then_some(());
    let certify = "req -x509 -days 1 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let signed = format!(
        "-CA etcd-ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{host}"
    );
    for own in [
        "-subj /CN=ca -keyout ca.key -out etcd-ca.pem",
        &format!("-subj /CN=own -keyout own.key -out own.pem {signed}"),
    ] {
        succeed(&mut cluster.program("openssl", &format!("{certify} {own}"))).unwrap();
    }
    cluster.start_etcd("https", "--cert-file own.pem --key-file own.key --client-cert-auth --trusted-ca-file etcd-ca.pem --bcrypt-cost 4");
    for line in [
        "user add root:root",
        "user grant-role root root",
        &format!("user add tryst:{password}"),
        "role add tryst",
        "role grant-permission tryst --prefix readwrite tryst/lab/",
        "user grant-role tryst tryst",
        "auth enable",
    ] {
        until(line, || {
            succeed(
                &mut cluster.etcdctl(&format!("--cacert etcd-ca.pem --cert own.pem --key own.key {line}")),
            )
        });
    }
    let config = fs::read_to_string(project("configs/cluster/three-hosts.toml")).unwrap();
    let config = ["a.example", "b.example", "c.example", "0.0.0.0"]
        .iter()
        .fold(config, |text, name| text.replace(name, &host));
    let config = config
        .replace(":2379", ":7379")
        .replace("/shared/tryst", "storage")
        .replace("[etcd]", "[etcd]\ncert_file = 'own.pem'\nkey_file = 'own.key'");
    for (file, text) in [
        ("c.toml", &*config),
        ("cluster.key", crate::rig::KEY),
        ("etcd.password", &format!("{password}\r\n")),
    ] {
        fs::write(cluster.desk.path(file), text).unwrap();
    }
    ["c1", "n1"].iter().for_each(|name| cluster.join(name, &[("LOG_LEVEL", "debug")]));
    cluster.assert_same_as_alone(&cluster.tryst("run m.toml --cluster c.toml --json --out out"), "m.toml");

    let wrong = Ran::from(
        cluster
            .command("status", &[("ETCD_PASSWORD", "hunter2"), ("CLUSTER_TIMEOUT", "2")])
            .output()
            .unwrap(),
    );
    assert_has(&wrong.stderr, "invalid user ID or password");
    let logs = cluster.log("c1") + &cluster.log("n1");
    assert!(!logs.contains(password) && !wrong.stderr.contains("hunter2"));
    logs.lines().for_each(|line| {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["level"].is_string())
    });
}
