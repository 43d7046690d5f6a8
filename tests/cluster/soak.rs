//! Memory and descriptors stay flat, through many runs and through a long one.

use std::time::Duration;

use crate::desk::{project, until};
use crate::rig::{Cluster, setting};
use crate::usage::{Usage, children};

const MEMBERS: [&str; 3] = ["c1", "n1", "n2"];
/// The allocator takes memory from the system in steps, and the leader's calls to its folder start a few threads.
const SLACK_KIBIBYTES: u64 = 8192;

/// The first quarter is for warming up. Medians pass over a call that happens to be under way.
fn assert_flat(name: &str, samples: &[Usage]) {
    assert!(samples.len() >= 8, "{name} was seen only {} times", samples.len());
    let [early, late] = [1, 3].map(|quarter| {
        let mut part = samples[quarter * samples.len() / 4..(quarter + 1) * samples.len() / 4].to_vec();
        let middle = part.len() / 2;
        Usage {
            kibibytes: part.select_nth_unstable_by_key(middle, |usage| usage.kibibytes).1.kibibytes,
            descriptors: part.select_nth_unstable_by_key(middle, |usage| usage.descriptors).1.descriptors,
        }
    });
    println!("{name}: {early:?} in the second quarter, {late:?} in the last");
    assert!(late.descriptors <= early.descriptors, "{name} leaks descriptors");
    assert!(late.kibibytes <= early.kibibytes + SLACK_KIBIBYTES, "{name} leaks memory");
}

#[test]
fn many_runs_leave_the_members_as_they_were() {
    let cluster = Cluster::start("keep_runs = 5", &MEMBERS.join(" "));
    let mut samples = MEMBERS.map(|_| Vec::new());
    for seed in 0..setting("RUNS", 40) {
        let (model, nodes) = (format!("m.toml --set n=10 --seed {seed}"), seed % 2 + 1);
        let flags = format!("--cluster c.toml --nodes {nodes} --placement round-robin --json --out out");
        cluster.assert_same_as_alone(&cluster.tryst(&format!("run {model} {flags}")), &model);
        cluster.await_empty_tmp();
        for (name, samples) in MEMBERS.iter().zip(&mut samples) {
            samples.push(Usage::of(cluster.pid(name)).unwrap());
        }
    }
    MEMBERS.iter().zip(&samples).for_each(|(name, samples)| assert_flat(name, samples));
    until("old runs to be pruned", || (cluster.get_all("live/runs/").len() == 5).then_some(()));
}

#[test]
fn a_long_run_does_not_grow() {
    let mut cluster = Cluster::start("", &MEMBERS.join(" "));
    std::fs::copy(project("tests/cluster/conveyor.toml"), cluster.desk.path("m.toml")).unwrap();
    let values = setting("TRANSFERS", 20_000_000) / 100;
    let line = format!("run m.toml --set values={values} --cluster c.toml --nodes 2 --json");
    cluster.spawn("client", &mut cluster.command(&line, &[]));
    let mut watched = vec![("the client".to_owned(), cluster.pid("client"), Vec::new())];
    for name in MEMBERS {
        let process = until("the run to begin", || children(cluster.pid(name)).pop());
        watched.push((name.to_owned(), cluster.pid(name), Vec::new()));
        watched.push((format!("the process of {name}"), process, Vec::new()));
    }
    while !cluster.has_exited("client") {
        watched.iter_mut().for_each(|(_, process, samples)| samples.extend(Usage::of(*process)));
        std::thread::sleep(Duration::from_millis(20));
    }
    let summary = cluster.wait("client").summary();
    println!("{} {}", summary["counts"], summary["run"]);
    assert_eq!(summary["counts"]["transfers"], values * 100);
    assert_eq!([&summary["stats"]["sink"]["count"], &summary["run"]["remote_transfers"]], [values; 2]);
    assert_eq!(summary["run"]["recoveries"], 0);
    watched.iter().for_each(|(name, _, samples)| assert_flat(name, samples));
}
