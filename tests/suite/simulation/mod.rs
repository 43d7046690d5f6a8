//! The promise, through faults: the real coordinators, nodes and client, on simulated machines with a
//! simulated etcd. One seed makes a cluster, its runs and its faults, and replays them exactly.

mod cluster;
mod etcd;
mod faults;
mod orders;
mod parts;
mod process;
mod world;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tryst_cluster::logic::{Client, Config, Role};

use self::cluster::Cluster;
use self::faults::{KINDS, strike};
use self::orders::{Case, Order};
use self::world::{CLIENT, OUTSIDE, World};
use crate::support::Desk;

const TIMEOUT: Duration = Duration::from_secs(2);
/// `TRYST_SEEDS`, such as `7..8`, sets others.
const SEEDS: Range<u64> = 0..100;
/// For each seed.
const RUNS: usize = 10;
const MOST_FAULTS: usize = 12;
/// Faults last for seconds, so a cluster that needs this long is stuck.
const DEADLINE: Duration = Duration::from_secs(300);

/// How often each thing happened.
type Tally = BTreeMap<String, u64>;

thread_local! {
    static CONFIG: Config = {
        let desk = Desk::new().with("c.toml", format!("cluster.timeout = {}", TIMEOUT.as_secs()));
        Config::read(&desk.path("c.toml"), None).unwrap()
    };
}

/// It sits out the longest chain of faults.
fn client_config() -> Rc<Config> {
    Rc::new(Config { timeout: 3 * TIMEOUT, ..CONFIG.with(Config::clone) })
}

fn plan(random: &mut Rng) -> Rc<Cluster> {
    let (coordinators, nodes) = (random.usize(1..=3), random.usize(1..=4));
    let config = Config {
        retries: if random.u8(..16) == 0 { random.u32(..3) } else { 100 },
        keep_runs: if random.u8(..16) == 0 { 3 } else { RUNS },
        drain: TIMEOUT * random.u32(..2),
        slots: [1, 3, 10, 10][random.usize(..4)],
        ..CONFIG.with(Config::clone)
    };
    let cases = [(); 2].map(|()| Rc::new(Case::new(random)));
    let orders = cases.iter().cycle().take(RUNS).map(|case| Order::new(case.clone(), nodes as u32, random));
    let (orders, roles) =
        (orders.collect(), [vec![Role::Coordinator; coordinators], vec![Role::Node; nodes]]);
    Cluster::start(Rc::new(World::new(random.fork())), config, roles.concat(), orders)
}

/// Places all orders side by side, and names how each went.
async fn use_cluster(cluster: &Cluster, has_begun: &Cell<bool>) -> Vec<String> {
    let place_all = async |client: &Client<_>| {
        has_begun.set(true);
        let place = async |order: &Order| {
            let pause = Duration::from_millis(cluster.world.random().u64(..250));
            cluster.world.sleep(pause).await;
            order.place(client, cluster.config.retries).await
        };
        Ok(join_all(cluster.orders.iter().map(place)).await)
    };
    let ends = Client::with(cluster.store(CLIENT, client_config()), place_all).await.unwrap();
    let names = ends.into_iter().map(|end| match end {
        Ok(run) if run.recoveries > 0 => format!("runs {} after a replay", run.state.name()),
        Ok(run) => format!("runs {}", run.state.name()),
        Err(error) if cluster.config.keep_runs < RUNS && error.to_string().contains("pruned") => {
            "runs pruned".to_owned()
        }
        Err(error) => panic!("{error:#}"),
    });
    names.collect()
}

/// Whether a leader and every member are there, and no process is.
fn is_at_rest(cluster: &Cluster) -> bool {
    let view = &cluster.etcd.database.borrow().view;
    cluster.doors.borrow().is_empty() && view.leading().is_some() && view.members.len() == cluster.seats.len()
}

fn assert_no_stray_keys(cluster: &Cluster) {
    let database = cluster.etcd.database.borrow();
    let with_data =
        database.keys().filter_map(|key| key.strip_prefix("data/")?.split('/').next()?.parse().ok());
    for run in with_data.chain(database.view.cancelled.iter().copied()) {
        assert!(database.view.runs.contains_key(&run), "keys of run {run} are left behind");
    }
}

fn simulate(seed: u64) -> Tally {
    let (random, mut tally) = (&mut Rng::with_seed(seed), Tally::new());
    let cluster = plan(random);
    let (world, own) = (&cluster.world, cluster.clone());
    let (has_begun, (ended, mut ends)) = (Rc::new(Cell::new(false)), tokio::sync::oneshot::channel());
    let begun = has_begun.clone();
    world.spawn(CLIENT, async move { ended.send(use_cluster(&own, &begun).await).unwrap() });
    let run_until = |what: &str, holds: &mut dyn FnMut() -> bool| {
        while !holds() {
            world.step();
            assert!(world.now() < DEADLINE && world.steps() < 50_000_000, "it hangs, waiting for {what}");
        }
    };
    run_until("the client", &mut || has_begun.get());
    for _ in 0..random.usize(1..=MOST_FAULTS) {
        // Counted in steps, so that a fault can come between any two; and often soon after the last.
        let longest = 1 << random.u32(4..14);
        let (step, kind) = (world.steps() + random.u64(..longest), random.choice(KINDS).unwrap());
        run_until("a fault", &mut || world.steps() >= step || !ends.is_empty());
        if ends.is_empty() {
            world.spawn(OUTSIDE, strike(cluster.clone(), kind));
            *tally.entry(format!("faults {kind:?}")).or_default() += 1;
        }
    }
    run_until("the runs to end", &mut || !ends.is_empty());
    run_until("the cluster to come to rest", &mut || is_at_rest(&cluster));
    assert_no_stray_keys(&cluster);
    ends.try_recv().unwrap().into_iter().for_each(|end| *tally.entry(end).or_default() += 1);
    tally.extend([("steps".to_owned(), world.steps()), ("ms".to_owned(), world.now().as_millis() as u64)]);
    world.end();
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
        own.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
    }
    tally.iter().for_each(|(what, count)| println!("{count} {what}"));
    if seeds == SEEDS {
        let ends =
            ["runs done after a replay", "runs failed after a replay", "runs abandoned", "runs cancelled"];
        for what in KINDS.map(|kind| format!("faults {kind:?}")).into_iter().chain(ends.map(String::from)) {
            assert!(tally.contains_key(&what), "no {what} in {tally:?}");
        }
    }
}

#[test]
fn a_seed_replays_a_cluster_step_for_step() {
    (0..10).for_each(|seed| assert_eq!(simulate(seed), simulate(seed), "seed {seed}"));
}
