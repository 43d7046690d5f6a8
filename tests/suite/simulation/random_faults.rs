//! Random clusters, runs and faults. One seed makes all three.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tryst_cluster::config::{Config, Role};
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use super::TIMEOUT;
use super::cluster::{Cluster, default_config};
use super::runs::{Case, TestRun};
use super::scenario::Scenario;
use super::world::{ETCD, FIRST_MEMBER, HOSTS, Host, OUTSIDE, World};
use crate::random::{any_model, with_timeline};

/// `TRYST_SEEDS`, such as `7..8`, sets others.
const SEEDS: Range<u64> = 0..100;
const RUNS_PER_SEED: usize = 10;
const MOST_FAULTS: usize = 12;

/// How often each thing happened.
type Tally = BTreeMap<String, u64>;

#[derive(Clone, Copy, Debug)]
enum FaultKind {
    Crash,
    /// A crash that closes no connection.
    PowerCut,
    Terminate,
    Freeze,
    OneWayCut,
    TwoWayCut,
    /// Some hosts are on one side, and the rest on the other.
    Partition,
    SlowLink,
    LostConnection,
    DeadProcess,
    LeaderChange,
    EtcdRestart,
    StorageOutage,
    Cancel,
}

const FAULT_KINDS: [FaultKind; 14] = {
    use FaultKind::*;
    [
        Crash,
        PowerCut,
        Terminate,
        Freeze,
        OneWayCut,
        TwoWayCut,
        Partition,
        SlowLink,
        LostConnection,
        DeadProcess,
        LeaderChange,
        EtcdRestart,
        StorageOutage,
        Cancel,
    ]
};

fn random_case(random: &mut Rng) -> Rc<Case> {
    // Models with tasks take longest, so they come half as often as the others.
    let seed = random.u64(..1 << 48) * 4 + random.u64(..7) % 4;
    let mut model = if random.u8(..8) == 0 { with_timeline(any_model(seed)) } else { any_model(seed) };
    model.spec_mut().name = seed.to_string();
    Case::new(model)
}

fn random_cluster(random: &mut Rng) -> Rc<Cluster> {
    let coordinators = random.usize(1..=3);
    let nodes = random.usize(1..=4);
    let config = Config {
        retries: if random.u8(..16) == 0 { random.u32(..3) } else { 100 },
        keep_runs: if random.u8(..16) == 0 { 3 } else { RUNS_PER_SEED },
        checkpoint_every: Duration::from_millis([1, 30, 180_000, 180_000][random.usize(..4)]),
        drain: TIMEOUT * random.u32(..2),
        slots: [1, 3, 10, 10][random.usize(..4)],
        ..default_config()
    };
    let cases = [random_case(random), random_case(random)];
    let runs = cases.iter().cycle().take(RUNS_PER_SEED).map(|case| {
        let placements = [Placement::Auto, Placement::RoundRobin, Placement::Random(random.u64(..))];
        let placement = placements[random.usize(..3)];
        TestRun::new(case.clone(), placement, random.u32(1..=nodes as u32), random.usize(1..=6), random)
    });
    let runs = runs.collect();
    let roles = [vec![Role::Coordinator; coordinators], vec![Role::Node; nodes]].concat();
    Cluster::start(World::new(random.fork(), &[10, 80, 640, 5120]), config, &roles, runs)
}

/// Picks a host from `first` on. That one and the leader's are picked more than their share.
fn pick_host(cluster: &Cluster, random: &mut Rng, first: Host) -> Host {
    let leader = cluster.leader();
    let last = *cluster.services.keys().last().unwrap();
    let hosts: Vec<_> = (first..=last).chain([first]).chain(leader).chain(leader).collect();
    random.choice(hosts).unwrap()
}

/// Causes a fault at a random place, and mends it after a random time.
async fn strike(cluster: Rc<Cluster>, kind: FaultKind) {
    let mut random = cluster.world.random().fork();
    // Shorter than any timeout, about as long as one, and longer than all.
    let longest = [TIMEOUT / 10, TIMEOUT * 3 / 2, TIMEOUT * 3][random.usize(..3)];
    let duration = Duration::from_millis(random.u64(..longest.as_millis() as u64));
    let [a, b, member] = [ETCD, ETCD, FIRST_MEMBER].map(|first| pick_host(&cluster, &mut random, first));
    let with_process =
        random.choice(cluster.processes.borrow().values()).map_or(member, |process| process.host);
    tracing::info!(?kind, ?duration, a, b, member, with_process, "a fault strikes");
    let a_while = cluster.world.sleep(duration);
    match kind {
        FaultKind::Crash => {
            cluster.kill(member);
            a_while.await;
            cluster.restart(member);
        }
        FaultKind::PowerCut => {
            cluster.isolate(&[member]);
            cluster.kill(member);
            a_while.await;
            cluster.rejoin(&[member]);
            cluster.restart(member);
        }
        FaultKind::Terminate => {
            cluster.terminate(member);
            a_while.await;
            cluster.restart(member);
        }
        FaultKind::Freeze => {
            cluster.freeze(a);
            a_while.await;
            cluster.thaw(a);
        }
        FaultKind::OneWayCut => {
            cluster.partition_one_way(a, b);
            a_while.await;
            cluster.repair_one_way(a, b);
        }
        FaultKind::TwoWayCut => {
            cluster.partition(a, b);
            a_while.await;
            cluster.repair(a, b);
        }
        FaultKind::Partition => {
            let group: Vec<_> = (0..HOSTS).filter(|&host| host == member || random.u8(..4) == 0).collect();
            cluster.isolate(&group);
            a_while.await;
            cluster.rejoin(&group);
        }
        FaultKind::SlowLink => {
            cluster.slow_down(a, b);
            a_while.await;
            cluster.speed_up(a, b);
        }
        FaultKind::EtcdRestart => {
            cluster.kill_etcd();
            a_while.await;
            cluster.restart_etcd();
        }
        FaultKind::StorageOutage => {
            cluster.kill_storage();
            a_while.await;
            cluster.restart_storage();
        }
        FaultKind::LostConnection => cluster.reset_connection(with_process),
        FaultKind::DeadProcess => cluster.kill_process(with_process),
        FaultKind::LeaderChange => cluster.depose_leader(),
        FaultKind::Cancel => cluster.cancel(random.usize(..cluster.runs.len())),
    }
}

fn simulate(seed: u64) -> Tally {
    let mut random = Rng::with_seed(seed);
    let scenario = Scenario::start(random_cluster(&mut random));
    let cluster = &scenario.cluster;
    let world = &cluster.world;
    let mut tally = Tally::new();
    for _ in 0..random.usize(1..=MOST_FAULTS) {
        // The gap is counted in steps, so that a fault can come between any two. It is often short.
        let longest_gap = 1 << random.u32(4..14);
        let step = world.steps() + random.u64(..longest_gap);
        scenario.run_until("a fault", || world.steps() >= step || scenario.have_runs_ended());
        if scenario.have_runs_ended() {
            break;
        }
        let kind = random.choice(FAULT_KINDS).unwrap();
        world.spawn(OUTSIDE, strike(cluster.clone(), kind));
        *tally.entry(format!("faults {kind:?}")).or_default() += 1;
    }
    for record in scenario.wait_for_runs() {
        let end = match record {
            Ok(run) if run.recoveries > 0 => format!("runs {} after a replay", run.state.name()),
            Ok(run) => format!("runs {}", run.state.name()),
            Err(error)
                if cluster.config.keep_runs < RUNS_PER_SEED && error.to_string().contains("pruned") =>
            {
                "runs pruned".to_owned()
            }
            Err(error) => panic!("{error:#}"),
        };
        *tally.entry(end).or_default() += 1;
    }
    scenario.finish();
    let moved = cluster.runs.iter().filter(|run| run.has_moved_to_one_node.get()).count();
    tally.insert("of the runs moved to one node".to_owned(), moved as u64);
    tally.insert("restores".to_owned(), cluster.runs.iter().map(|run| u64::from(run.restores.get())).sum());
    tally.insert("steps".to_owned(), world.steps());
    tally.insert("ms".to_owned(), world.now().as_millis() as u64);
    tally
}

#[test]
fn runs_outlive_random_faults() {
    let seeds = std::env::var("TRYST_SEEDS").map_or(SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("write TRYST_SEEDS as FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let logs = tracing_subscriber::fmt().without_time().with_target(false).with_test_writer().finish();
    let _logging = (seeds.end - seeds.start == 1).then(|| tracing::subscriber::set_default(logs));
    let mut tally = Tally::new();
    for seed in seeds.clone() {
        let replay = format!("TRYST_SEEDS={seed}..{} cargo test --test suite outlive_random", seed + 1);
        let own =
            catch_unwind(|| simulate(seed)).unwrap_or_else(|_| panic!("to replay it, with logs: {replay}"));
        for (what, count) in own {
            *tally.entry(what).or_default() += count;
        }
    }
    for (what, count) in &tally {
        println!("{count} {what}");
    }
    if seeds == SEEDS {
        let faults = FAULT_KINDS.map(|kind| format!("faults {kind:?}"));
        let ends = [
            "runs done after a replay",
            "runs failed after a replay",
            "runs abandoned",
            "runs cancelled",
            "restores",
            "of the runs moved to one node",
        ];
        for what in faults.iter().map(String::as_str).chain(ends) {
            assert!(tally.get(what).is_some_and(|&count| count > 0), "no {what} in {tally:?}");
        }
    }
}

#[test]
fn a_seed_replays_a_cluster_step_for_step() {
    for seed in 0..10 {
        assert_eq!(simulate(seed), simulate(seed), "seed {seed}");
    }
}
