//! Runs that are longer than the time between their faults.

use libc::SIGKILL;

use crate::desk::{assert_has, child_of, signal, until};
use crate::rig::{Cluster, setting};

#[test]
fn a_run_ends_although_a_process_is_killed_after_every_few_checkpoints() {
    let mut cluster = Cluster::start("retries = 1", "c1 n1 n2");
    let kills = setting("KILLS", 4) as u64;
    let model = format!("m.toml --set n={} --trace", 500 * kills);
    let line = format!(
        "run {model} --cluster c.toml --nodes 2 --placement round-robin --checkpoint-every 50ms --json --out out"
    );
    cluster.spawn("client", &mut cluster.command(&line, &[]));
    for replays in 0..kills {
        until("a checkpoint of this attempt", || {
            let run = cluster.get_all("live/runs/1").pop()?;
            (run["recoveries"] == replays && run["retries"] == 0 && run["checkpoints"][0].is_object())
                .then_some(())
        });
        let (member, process) =
            [("n1", "worker"), ("c1", "director"), ("n2", "worker")][replays as usize % 3];
        signal(child_of(cluster.pid(member), process), SIGKILL);
    }
    let ran = cluster.await_client();
    cluster.assert_same_as_alone(&ran, &model);
    assert_eq!(ran.summary()["run"]["recoveries"], kills);
    assert_has(&ran.stderr, "replaying run 1 from time");
    assert!(!ran.stderr.contains("not at the checkpoint"), "{ran:?}");
    until("the checkpoints to go", || cluster.stored(1, "checkpoints").is_empty().then_some(()));
}
