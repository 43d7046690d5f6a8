//! `--metrics` on a local run.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Desk, assert_has, http_get, metric, project, signal, until};

#[test]
fn a_local_run_shows_its_progress() {
    let desk = Desk::new().with("m.toml", std::fs::read(project("tests/cluster/busy.toml")).unwrap());
    for (flags, scope) in [("", "local"), ("--nodes 2 --placement round-robin", "remote")] {
        let mut command =
            desk.command(&format!("run m.toml --set n=3000000 --json --metrics 127.0.0.1:0 {flags}"));
        let mut run = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let note = BufReader::new(run.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let address = note.split('/').nth(2).unwrap();
        let transfers = format!("tryst_transfers_total{{scope=\"{scope}\"}}");
        for series in [
            &transfers,
            "tryst_run_model_time{slot=\"0\"}",
            "tryst_deadlocks_total{kind=\"time\"}",
            "tryst_metro_notifications_total",
            "tryst_metro_solve_seconds_total",
            "tryst_busy_seconds_total{node=\"0\"}",
        ] {
            until(series, || metric(address, series).filter(|figure| *figure > 0.0));
        }
        assert_eq!(metric(address, "tryst_run_processes{slot=\"0\",state=\"active\"}"), Some(4.0));
        assert_eq!(
            ["/healthz", "/readyz", "/"].map(|path| http_get(address, path).unwrap().0),
            [200, 200, 404]
        );
        assert_has(&desk.tryst(&format!("run m.toml --metrics {address}")).stderr, "cannot serve --metrics");
        signal(run.id(), libc::SIGINT);
        assert_eq!(run.wait().unwrap().code(), Some(130));
    }
}

#[test]
fn being_watched_changes_no_result() {
    let desk = Desk::new().with("m.toml", std::fs::read(project("tests/cluster/busy.toml")).unwrap());
    let result = |flags| desk.tryst(&format!("run m.toml --set n=30000 --json {flags}")).result();
    assert_eq!(result("--metrics 127.0.0.1:0"), result(""));
}
