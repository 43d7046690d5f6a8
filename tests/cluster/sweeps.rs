//! A sweep on a cluster that is interrupted or killed.

use libc::{SIGINT, SIGKILL, SIGTERM};

use crate::desk::{signal, until};
use crate::rig::Cluster;

/// Signals the sweep's whole process group, as a terminal does.
fn signal_group(cluster: &Cluster, number: i32) {
    // SAFETY: it only sends a signal, to processes that this test started.
    assert_eq!(unsafe { libc::killpg(cluster.pid("sweep") as i32, number) }, 0);
}

fn count_runs(cluster: &Cluster, state: &str) -> usize {
    cluster.runs().iter().filter(|run| run["state"] == state).count()
}

#[test]
fn an_interrupted_sweep_cancels_its_runs() {
    let mut cluster = Cluster::start("", "c1");
    cluster.join("n1", &[("NODE_SLOTS", "1")]);
    for round in 1..=2 {
        let line = "sweep m.toml --set n=1000000000 --seeds 5 --jobs 3 --cluster c.toml";
        cluster.spawn("sweep", &mut cluster.command(line, &[]));
        until("three runs", || {
            (["running", "queued"].map(|state| count_runs(&cluster, state)) == [1, 2]).then_some(())
        });
        if round == 1 {
            signal_group(&cluster, SIGINT)
        } else {
            signal(cluster.pid("sweep"), SIGTERM)
        }
        assert_eq!(cluster.wait("sweep").status, Some(130));
        until("the runs to end", || (count_runs(&cluster, "cancelled") == 3 * round).then_some(()));
        let runs = cluster.runs();
        assert!(runs.len() == 3 * round && runs.iter().all(|run| run["fetched"] == true), "{runs:?}");
    }
}

#[test]
fn a_sweep_that_was_killed_takes_up_the_runs_that_it_left() {
    let mut cluster = Cluster::start("", "c1");
    let line = "sweep m.toml --vary n=20,30 --seeds 3 --jobs 4";
    cluster.spawn("sweep", &mut cluster.command(&format!("{line} --cluster c.toml"), &[]));
    until("four runs", || (count_runs(&cluster, "queued") == 4).then_some(()));
    signal_group(&cluster, SIGKILL);
    cluster.wait("sweep");
    cluster.join("n1", &[]);
    cluster.await_run(1, "done");

    let again = cluster.tryst(&format!("{line} --cluster c.toml"));
    assert_eq!(
        (again.status, &again.stdout),
        (Some(0), &cluster.tryst(&format!("{line} --out alone")).stdout)
    );
    assert_eq!(cluster.desk.read("sweep/runs.csv"), cluster.desk.read("alone/runs.csv"));
    assert_eq!(cluster.runs().len(), 6);
}
