//! One named fault in the middle of a run, and what the cluster does about it.
//!
//! In every test, the client also asserts that the run's output is that of one process.

use std::time::Duration;

use fastrand::Rng;
use tryst::Loader;
use tryst_cluster::config::{Config, Role};
use tryst_cluster::storage::records::{Run, State};
use tryst_coordinator::Placement;

use super::TIMEOUT;
use super::cluster::{Cluster, default_config};
use super::runs::{Case, TestRun};
use super::scenario::Scenario;
use super::world::{ETCD, Host, World};

const MODEL: &str = r#"
    actors.sender.code = 'for n = 1, 200 do delay(1) send("out", n) end'
    actors.receiver.code = 'for _ = 1, 200 do record("got", recv("in")) end'
    channels = [{ from = "sender.out", to = "receiver.in" }]
"#;
const RECORDS: u64 = 200;

/// Two coordinators and three nodes, with a run under way on two of the nodes.
struct Script {
    scenario: Scenario,
    leader: Host,
    /// The hosts of the run's two workers.
    nodes: [Host; 2],
}

impl Script {
    /// Returns once some of the run's output has been stored.
    fn start(config: Config) -> Self {
        let mut random = Rng::with_seed(1);
        let case = Case::new(Loader::text(MODEL).load().unwrap());
        let run = TestRun::new(case, Placement::RoundRobin, 2, 20, &mut random);
        let roles = [Role::Coordinator, Role::Coordinator, Role::Node, Role::Node, Role::Node];
        let scenario = Scenario::start(Cluster::start(World::new(random, &[500]), config, &roles, vec![run]));
        let stored = || scenario.cluster.etcd.database.borrow().view.runs.values().next().cloned();
        scenario.run_until("some output", || stored().is_some_and(|run| run.output_pieces > 0));
        let run = stored().unwrap();
        assert_eq!(run.state, State::Running, "{:?}", run.error);
        let (leader, nodes) = hosts_of(&run);
        Self { scenario, leader, nodes: nodes.try_into().unwrap() }
    }

    fn cluster(&self) -> &Cluster {
        &self.scenario.cluster
    }

    fn run_for(&self, duration: Duration) {
        self.scenario.run_for(duration);
    }

    fn record(&self) -> Run {
        self.cluster().etcd.database.borrow().view.runs[&1].clone()
    }

    fn wait_for_run(&self) -> Run {
        self.scenario.wait_for_runs().remove(0).unwrap()
    }

    /// Asserts that the cluster is whole again, and that nothing is left behind.
    fn finish(self) {
        self.scenario.finish();
    }
}

/// The leader and the nodes of the run's latest attempt.
fn hosts_of(run: &Run) -> (Host, Vec<Host>) {
    let attempt = run.attempt.as_ref().unwrap();
    (Cluster::host_of(attempt.leader), attempt.nodes.iter().map(|&node| Cluster::host_of(node)).collect())
}

#[test]
fn a_killed_node_is_replaced_and_the_run_is_replayed() {
    let test = Script::start(default_config());
    let [victim, _] = test.nodes;

    test.cluster().kill(victim);
    let run = test.wait_for_run();

    assert_eq!((run.state, run.recoveries, run.retries), (State::Done, 1, 1));
    let (_, nodes) = hosts_of(&run);
    assert!(nodes.len() == 2 && !nodes.contains(&victim), "the replay was on {nodes:?}");
    test.cluster().restart(victim);
    test.finish();
}

#[test]
fn a_terminated_node_uses_up_no_retry() {
    let test = Script::start(Config { drain: Duration::ZERO, retries: 0, ..default_config() });

    test.cluster().terminate(test.nodes[0]);
    let run = test.wait_for_run();

    assert_eq!((run.state, run.recoveries, run.retries), (State::Done, 1, 0));
    test.cluster().restart(test.nodes[0]);
    test.finish();
}

#[test]
fn a_freeze_shorter_than_the_timeout_only_delays_the_run() {
    let test = Script::start(default_config());

    test.cluster().freeze(test.nodes[0]);
    test.run_for(TIMEOUT / 2);
    assert!(!test.scenario.have_runs_ended());
    test.cluster().thaw(test.nodes[0]);

    let run = test.wait_for_run();
    assert_eq!((run.state, run.recoveries), (State::Done, 0));
    test.finish();
}

#[test]
fn nodes_that_cannot_reach_each_other_are_not_paired_again() {
    let test = Script::start(default_config());
    let [a, b] = test.nodes;

    test.cluster().partition(a, b);
    let run = test.wait_for_run();

    assert_eq!((run.state, run.recoveries), (State::Done, 1));
    let (_, nodes) = hosts_of(&run);
    assert!(!(nodes.contains(&a) && nodes.contains(&b)), "the replay was on {nodes:?}");
    test.cluster().repair(a, b);
    test.finish();
}

#[test]
fn a_leader_cut_off_from_etcd_loses_the_run_to_the_other_coordinator() {
    let test = Script::start(default_config());

    // Its director and the workers go on, but nothing that they deliver can be stored.
    test.cluster().partition(test.leader, ETCD);
    let run = test.wait_for_run();

    assert_eq!((run.state, run.recoveries), (State::Done, 1));
    assert_ne!(hosts_of(&run).0, test.leader);
    // Its late writes now reach etcd, which asserts that none changes the run.
    test.cluster().repair(test.leader, ETCD);
    test.finish();
}

#[test]
fn a_run_with_no_retry_left_is_abandoned_with_its_output_so_far() {
    let test = Script::start(Config { retries: 0, ..default_config() });

    test.cluster().kill_process(test.nodes[1]);
    let run = test.wait_for_run();

    assert_eq!((run.state, run.recoveries), (State::Abandoned, 0));
    assert!(run.error.as_ref().unwrap().contains("a process died"), "{:?}", run.error);
    assert!((1..RECORDS).contains(&run.mark.count));
    test.finish();
}

/// A run that takes checkpoints, and has stored two.
fn with_checkpoints(retries: u32) -> Script {
    let test =
        Script::start(Config { checkpoint_every: Duration::from_millis(10), retries, ..default_config() });
    test.scenario.run_until("two checkpoints", || test.record().checkpoints.len() == 2);
    test
}

#[test]
fn retries_count_from_the_last_checkpoint() {
    let test = with_checkpoints(1);
    for fault in 1..=3 {
        test.cluster().kill_process(hosts_of(&test.record()).1[0]);
        test.scenario.run_until("a replay", || test.record().recoveries == fault);
        test.scenario.run_until("a checkpoint", || test.record().retries == 0);
    }
    assert_eq!((test.wait_for_run().state, test.cluster().runs[0].restores.get()), (State::Done, 3));
    test.finish();
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before_and_that_to_a_replay() {
    for damaged in 1..=2 {
        let test = with_checkpoints(1);
        test.cluster().kill(test.leader);
        test.run_for(TIMEOUT / 4);
        for checkpoint in &test.record().checkpoints[..damaged] {
            let mut objects = test.cluster().storage.objects.borrow_mut();
            objects.iter_mut().find(|(name, _)| name.contains(&checkpoint.name)).unwrap().1[40] ^= 1;
        }
        let run = test.wait_for_run();
        assert_eq!((run.state, test.cluster().runs[0].restores.get()), (State::Done, 2 - damaged as u32));
        assert!(run.warning.unwrap().ends_with("was passed over, since it is damaged"));
    }
}

#[test]
fn a_run_waits_for_its_storage_and_the_cluster_says_so() {
    let test = Script::start(Config { retries: 0, ..default_config() });
    test.cluster().kill_storage();
    test.run_for(20 * TIMEOUT);
    let waits_for = test.cluster().etcd.database.borrow().view.why_waiting(&test.record());
    assert_eq!(waits_for.unwrap(), "the storage at the bucket: it is down");
    test.cluster().restart_storage();
    let run = test.wait_for_run();
    assert_eq!((run.state, run.recoveries), (State::Done, 0));
    test.finish();
}
