//! Real coordinators and nodes on simulated machines.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;
use tracing::Instrument;
use tryst_cluster::config::{Config, Role};
use tryst_cluster::daemon::Daemon;
use tryst_cluster::delivery::DirectorInput;
use tryst_cluster::machine::{Machine, Work};
use tryst_cluster::member;
use tryst_cluster::storage::records::Member;
use tryst_cluster::storage::store::Store;
use tryst_common::wire::Epoch;
use tryst_runtime::monitor::Metrics;
use tryst_runtime::sockets::Routes;
use tryst_runtime::tunnel::MemberId;

use super::TIMEOUT;
use super::bucket;
use super::etcd::{Connection, Server};
use super::process::{Child, ProcessState};
use super::runs::TestRun;
use super::world::{CLIENT, FIRST_MEMBER, FaultCount, Host, World};
use crate::support::Desk;

/// A member's id is its host times this, plus the number of its earlier starts.
const IDS_PER_HOST: MemberId = 100;

/// The defaults, with [`TIMEOUT`].
pub fn default_config() -> Config {
    thread_local! {
        static CONFIG: Config = {
            let desk = Desk::new().with("c.toml", format!("cluster.timeout = {}\ncluster.key_file = 'key'", TIMEOUT.as_secs())).with("key", "k".repeat(32));
            Config::read(&desk.path("c.toml"), None).unwrap()
        };
    }
    CONFIG.with(Config::clone)
}

/// Keeps a member running on one host, as systemd would.
#[derive(Default)]
pub struct Service {
    role: Role,
    /// `None` while the member is down.
    pub member: Cell<Option<MemberId>>,
    pub sigkill: Notify,
    pub sigterm: Notify,
    /// While there is any, a member that has ended is not started again.
    pub outages: FaultCount,
}

pub struct Cluster {
    pub world: Rc<World>,
    pub etcd: Rc<Server>,
    pub storage: Rc<bucket::Server>,
    pub config: Rc<Config>,
    pub services: BTreeMap<Host, Service>,
    /// The directors and workers that members have started and not yet dropped.
    pub processes: RefCell<BTreeMap<(MemberId, Epoch), Rc<ProcessState>>>,
    /// What the client will submit.
    pub runs: Vec<TestRun>,
}

impl Cluster {
    /// Starts etcd, and a member for each role on the hosts from [`FIRST_MEMBER`] on.
    pub fn start(world: World, config: Config, roles: &[Role], runs: Vec<TestRun>) -> Rc<Self> {
        let world = Rc::new(world);
        let piece_size = [200, 1 << 20, 1 << 20][world.random().usize(..3)];
        let services = roles.iter().map(|&role| Service { role, ..Service::default() });
        let cluster = Rc::new(Self {
            etcd: Server::start(world.clone()),
            storage: Rc::new(bucket::Server {
                world: world.clone(),
                objects: RefCell::default(),
                outages: FaultCount::default(),
                piece_size,
            }),
            world,
            config: Rc::new(config),
            services: (FIRST_MEMBER..).zip(services).collect(),
            processes: RefCell::default(),
            runs,
        });
        for &host in cluster.services.keys() {
            cluster.world.spawn(host, cluster.clone().keep_running(host));
        }
        cluster
    }

    pub fn host_of(member: MemberId) -> Host {
        (member / IDS_PER_HOST) as Host
    }

    /// The host of the coordinator that etcd names as the leader.
    pub fn leader(&self) -> Option<Host> {
        self.etcd.database.borrow().view.leader.map(|leader| Self::host_of(leader.id))
    }

    /// A client's way to etcd. Its timeout is long enough to outlast any chain of faults.
    pub fn client_store(&self) -> Store<Connection> {
        self.store(CLIENT, Rc::new(Config { timeout: 3 * TIMEOUT, ..default_config() }))
    }

    fn store(&self, host: Host, config: Rc<Config>) -> Store<Connection> {
        let bucket = bucket::Connection { server: self.storage.clone(), host };
        Store::new(config, Connection { server: self.etcd.clone(), host }, Box::new(bucket))
    }

    async fn keep_running(self: Rc<Self>, host: Host) {
        static METRICS: LazyLock<Arc<Metrics>> = LazyLock::new(Arc::default);
        let service = &self.services[&host];
        for id in host as MemberId * IDS_PER_HOST.. {
            let member = Member::new(id, service.role, &format!("host {host}"), &self.config);
            let machine = SimulatedMachine { cluster: self.clone(), host, last_probes: RefCell::default() };
            let daemon = Daemon::new(member, self.store(host, self.config.clone()), machine, METRICS.clone());
            service.member.set(Some(id));
            let life = member::serve(&daemon, async || service.sigterm.notified().await);
            tokio::select! {
                biased;
                () = service.sigkill.notified() => {}
                () = life.instrument(tracing::info_span!("member", id)) => {}
            }
            service.member.set(None);
            self.world.until_mended(&service.outages).await;
        }
    }
}

struct SimulatedMachine {
    cluster: Rc<Cluster>,
    host: Host,
    /// When each member's last probe came.
    last_probes: RefCell<BTreeMap<MemberId, Duration>>,
}

impl Machine for SimulatedMachine {
    type Etcd = Connection;
    type Process = Child;

    /// A member that ends closes its connection, so it is missed at once unless a cut hides that.
    fn hears(&self) -> BTreeSet<MemberId> {
        let Cluster { world, services, .. } = &*self.cluster;
        let mut last_probes = self.last_probes.borrow_mut();
        let is_in_reach = |host| host != self.host && world.is_open(host, self.host);
        for (&host, service) in services {
            if let Some(id) = service.member.get()
                && is_in_reach(host)
                && !world.freezes[host].any()
            {
                last_probes.insert(id, world.now());
            }
        }
        last_probes.retain(|&id, last| {
            let host = Cluster::host_of(id);
            world.now() - *last < TIMEOUT && (services[&host].member.get() == Some(id) || !is_in_reach(host))
        });
        last_probes.keys().copied().collect()
    }

    fn start_director(&self, epoch: Epoch, routes: Routes, input: DirectorInput) -> Result<Child> {
        Ok(Child::director(&self.cluster, epoch, routes, input))
    }

    fn start_worker(&self, epoch: Epoch, routes: Routes, node: u32, _: Work) -> Result<Child> {
        Ok(Child::worker(&self.cluster, epoch, routes, node))
    }
}
