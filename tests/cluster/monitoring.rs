//! A cluster under a real Prometheus.

use std::fs;

use serde_json::{Value as Json, json};

use crate::desk::{Ran, http_get, metric, project, until};
use crate::rig::Cluster;

/// Prometheus gets the shipped config, with this cluster's members as its targets.
fn start_prometheus(cluster: &mut Cluster) {
    let ports = [("c1", 7401), ("c2", 7402), ("n1", 7411), ("n2", 7412), ("n3", 7413)];
    let config =
        fs::read_to_string(project("configs/monitoring/prometheus.yml")).unwrap().replace(": 2s", ": 1s");
    let aim = |config: String, (name, port)| {
        config.replace(&format!("127.0.0.1:{port}"), &cluster.address(name, "metrics"))
    };
    fs::write(cluster.desk.path("prometheus.yml"), ports.into_iter().fold(config, aim)).unwrap();
    fs::copy(project("configs/monitoring/alerts.yml"), cluster.desk.path("alerts.yml")).unwrap();
    cluster.spawn(
        "prometheus",
        &mut cluster.program(
            "prometheus",
            &format!(
                "--config.file prometheus.yml --storage.tsdb.path tsdb --web.listen-address {}:7390",
                cluster.host
            ),
        ),
    );
    await_figure(cluster, "sum(up)", 5.0);
}

fn query(cluster: &Cluster, expression: &str) -> Option<Vec<f64>> {
    let escaped: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let reply = http_get(&format!("{}:7390", cluster.host), &format!("/api/v1/query?query={escaped}"))?.1;
    let reply: Json = serde_json::from_str(&reply).ok()?;
    assert_eq!(reply["status"], "success", "{expression}: {reply}");
    reply["data"]["result"]
        .as_array()?
        .iter()
        .map(|series| series["value"][1].as_str()?.parse().ok())
        .collect()
}

#[track_caller]
fn await_figure(cluster: &Cluster, expression: &str, figure: f64) {
    until(&format!("{expression} to be {figure}"), || {
        (query(cluster, expression)? == [figure]).then_some(())
    });
}

#[test]
fn a_run_outlives_a_node_and_then_the_leader_and_prometheus_has_its_figures() {
    let mut cluster = Cluster::start("", "c1 c2 n1 n2 n3");
    start_prometheus(&mut cluster);
    cluster.begin(3);
    cluster.signal("n2", libc::SIGKILL);
    cluster.await_recovery(1);
    cluster.signal("c1", libc::SIGKILL);
    assert_eq!(cluster.finish(), (2, 2));

    let summary = cluster.wait("client").summary();
    for (expression, figure) in [
        ("tryst_run_id", &summary["run"]["id"]),
        ("tryst_run_model_time", &summary["time"]),
        ("sum(tryst_run_transfers)", &summary["counts"]["transfers"]),
        ("sum(tryst_transfers_total)", &summary["counts"]["transfers"]),
        ("tryst_run_transfers{scope='remote'}", &summary["run"]["remote_transfers"]),
        ("tryst_run_iterations", &summary["counts"]["iterations"]),
        ("tryst_metro_notifications_total", &summary["counts"]["events"]),
        ("tryst_run_processes{state='active'}", &summary["processes"]["active"]),
        ("tryst_run_processes{state='blocked'}", &summary["processes"]["blocked"]),
        ("tryst_run_processes{state='delayed'}", &summary["processes"]["delayed"]),
        ("tryst_deadlocks_total{kind='drained'}", &json!(1)),
        ("tryst_runs{state='done'}", &json!(1)),
        ("tryst_nodes{state='ready'}", &json!(2)),
        ("tryst_recoveries_total", &json!(1)),
    ] {
        await_figure(&cluster, expression, figure.as_f64().unwrap());
    }

    let dashboard: Json =
        serde_json::from_slice(&fs::read(project("configs/monitoring/dashboard.json")).unwrap()).unwrap();
    let targets: Vec<_> = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
        .collect();
    assert!(targets.len() >= 15);
    for target in targets {
        let expression = target["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
        let figures = query(&cluster, &expression).unwrap();
        assert!(
            !figures.is_empty() && figures.iter().all(|figure| figure.is_finite()),
            "{expression}: {figures:?}"
        );
    }

    cluster.signal("n3", libc::SIGKILL);
    await_figure(&cluster, "count(ALERTS{alertname='TrystNodeLost', alertstate='firing'})", 1.0);
}

#[test]
fn a_node_that_is_lost_with_the_leader_is_counted_once() {
    let cluster = Cluster::start("", "c1 c2 n1 n2 n3");
    let [first, second] = ["c1", "c2"].map(|name| cluster.address(name, "metrics"));
    let await_metric = |address: &str, series: &str, figure: f64| {
        until(series, || (metric(address, series) == Some(figure)).then_some(()));
    };
    cluster.signal("n1", libc::SIGKILL);
    await_metric(&first, "tryst_nodes_lost_total", 1.0);
    until("n1's lease to end", || (cluster.keys("live/members/").len() == 4).then_some(()));
    // A host that dies closes no connection.
    ["c1", "n2"].iter().for_each(|name| cluster.signal(name, libc::SIGSTOP));
    await_metric(&second, "tryst_nodes{state=\"ready\"}", 1.0);
    await_metric(&second, "tryst_nodes_lost_total", 1.0);
}

#[test]
fn promtool_passes_the_alert_rules_and_the_metrics() {
    let cluster = Cluster::start("", "c1 n1");
    assert_eq!(cluster.tryst("run m.toml --cluster c.toml").status, Some(0));
    let rules =
        cluster.program("promtool", "test rules").arg(project("configs/monitoring/alerts-test.yml")).output();
    let mut checks = vec![rules];
    for name in ["c1", "n1"] {
        fs::write(
            cluster.desk.path("page"),
            http_get(&cluster.address(name, "metrics"), "/metrics").unwrap().1,
        )
        .unwrap();
        checks.push(
            cluster
                .program("promtool", "check metrics")
                .stdin(fs::File::open(cluster.desk.path("page")).unwrap())
                .output(),
        );
    }
    checks
        .into_iter()
        .map(|output| Ran::from(output.unwrap()))
        .for_each(|ran| assert_eq!(ran.status, Some(0), "{ran:?}"));
}
