//! A cluster with a client that submits its runs, and the ways for a test to let time pass.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use tryst_cluster::client::Client;
use tryst_cluster::storage::records::Run;

use super::cluster::Cluster;
use super::runs::TestRun;
use super::world::CLIENT;

/// Faults last for seconds, and litter for ten minutes, so a cluster that needs this long is stuck.
const DEADLINE: Duration = Duration::from_secs(900);
/// Catches a loop in which time does not pass.
const MOST_STEPS: u64 = 50_000_000;

#[derive(Default)]
struct ClientState {
    is_connected: Cell<bool>,
    /// The last record of each run, once all have ended.
    records: RefCell<Option<Vec<Result<Run>>>>,
}

/// Time passes only inside its methods, so a test can cause a fault between any two steps.
pub struct Scenario {
    pub cluster: Rc<Cluster>,
    client: Rc<ClientState>,
}

impl Scenario {
    /// Starts the client, and returns once that has reached etcd.
    pub fn start(cluster: Rc<Cluster>) -> Self {
        let client = Rc::<ClientState>::default();
        cluster.world.spawn(CLIENT, submit_all(cluster.clone(), client.clone()));
        let scenario = Self { cluster, client };
        scenario.run_until("the client", || scenario.client.is_connected.get());
        scenario
    }

    pub fn run_until(&self, what: &str, holds: impl Fn() -> bool) {
        let world = &self.cluster.world;
        while !holds() {
            world.step();
            assert!(world.now() < DEADLINE && world.steps() < MOST_STEPS, "it hangs, waiting for {what}");
        }
    }

    pub fn run_for(&self, duration: Duration) {
        let end = self.cluster.world.now() + duration;
        self.run_until("time to pass", || self.cluster.world.now() >= end);
    }

    pub fn have_runs_ended(&self) -> bool {
        self.client.records.borrow().is_some()
    }

    /// Returns the last record of each run. The client has checked their output against one process's.
    pub fn wait_for_runs(&self) -> Vec<Result<Run>> {
        self.run_until("the runs to end", || self.have_runs_ended());
        self.client.records.take().unwrap()
    }

    /// Asserts that the cluster comes to rest: with a leader and every member, and no stray process or key.
    pub fn finish(&self) {
        let Cluster { etcd, processes, services, .. } = &*self.cluster;
        self.run_until("the cluster to come to rest", || {
            let view = &etcd.database.borrow().view;
            processes.borrow().is_empty() && view.leading().is_some() && view.members.len() == services.len()
        });
        self.run_until("the objects of deleted runs to go", || {
            let (objects, database) = (self.cluster.storage.objects.borrow(), etcd.database.borrow());
            let mut runs = objects
                .keys()
                .filter_map(|name| name.split_once("/runs/")?.1.split_once('-')?.0.parse().ok());
            runs.all(|run| database.view.runs.contains_key(&run))
        });
        let database = etcd.database.borrow();
        for &run in &database.view.cancelled {
            assert!(database.view.runs.contains_key(&run), "keys of run {run} are left behind");
        }
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        self.cluster.world.shut_down();
    }
}

/// Submits all runs within a quarter of a second, and follows them side by side.
async fn submit_all(cluster: Rc<Cluster>, state: Rc<ClientState>) {
    let work = async |client: &Client<_>| {
        state.is_connected.set(true);
        let submit = async |run: &TestRun| {
            let pause = Duration::from_millis(cluster.world.random().u64(..250));
            cluster.world.sleep(pause).await;
            run.submit_and_check(client, &cluster.world, cluster.config.retries).await
        };
        Ok(join_all(cluster.runs.iter().map(submit)).await)
    };
    let records = Client::with(cluster.client_store(), work).await.unwrap();
    state.records.replace(Some(records));
}
