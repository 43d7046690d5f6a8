//! Real coordinators and nodes on simulated machines, each started again whenever it has ended.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tryst_cluster::member;

use anyhow::Result;
use tokio::sync::Notify;
use tracing::Instrument;
use tryst_cluster::logic::{Config, Daemon, DirectorInput, Machine, Member, Metrics, Role, Store};
use tryst_common::wire::{Address, Epoch};
use tryst_runtime::seal::MemberId;
use tryst_runtime::transport::Routes;

use super::etcd::{Connection, Server};
use super::orders::Order;
use super::process::{Child, Door};
use super::world::{FIRST_MEMBER, Host, World};
use super::{TIMEOUT, parts};

/// A member's id is its host times this, plus the count of its starts.
const STARTS: MemberId = 100;

/// A machine's member.
#[derive(Default)]
pub struct Seat {
    pub role: Role,
    /// `None` while it is down.
    member: Cell<Option<MemberId>>,
    pub kill: Notify,
    pub terminate: Notify,
    pub downtime: Cell<Duration>,
}

pub struct Cluster {
    pub world: Rc<World>,
    pub etcd: Rc<Server>,
    pub config: Rc<Config>,
    pub seats: BTreeMap<Host, Seat>,
    pub doors: RefCell<BTreeMap<(MemberId, Epoch), Rc<Door>>>,
    pub orders: Vec<Order>,
}

impl Cluster {
    pub fn start(world: Rc<World>, config: Config, roles: Vec<Role>, orders: Vec<Order>) -> Rc<Self> {
        let piece_size = [200, 1 << 20, 1 << 20][world.random().usize(..3)];
        let cluster = Rc::new(Self {
            etcd: Server::start(world.clone(), piece_size),
            world,
            config: Rc::new(config),
            seats: (FIRST_MEMBER..)
                .zip(roles.into_iter().map(|role| Seat { role, ..Seat::default() }))
                .collect(),
            doors: RefCell::default(),
            orders,
        });
        cluster.seats.keys().for_each(|&host| cluster.world.spawn(host, cluster.clone().keep_running(host)));
        cluster
    }

    pub fn host_of(member: MemberId) -> Host {
        (member / STARTS) as Host
    }

    pub fn store(&self, host: Host, config: Rc<Config>) -> Store<Connection> {
        Store::new(config, Connection { server: self.etcd.clone(), host })
    }

    async fn keep_running(self: Rc<Self>, host: Host) {
        static METRICS: LazyLock<Arc<Metrics>> = LazyLock::new(Arc::default);
        let seat = &self.seats[&host];
        for id in host as MemberId * STARTS.. {
            let member = Member::new(id, seat.role, &format!("host {host}"), &self.config);
            let machine = Simulated { cluster: self.clone(), host, heard: RefCell::default() };
            let daemon = Daemon::new(member, self.store(host, self.config.clone()), machine, METRICS.clone());
            seat.member.set(Some(id));
            let life = member::serve(&daemon, async || seat.terminate.notified().await);
            tokio::select! {
                biased;
                () = seat.kill.notified() => {}
                () = life.instrument(tracing::info_span!("member", id)) => {}
            }
            seat.member.set(None);
            self.world.sleep(seat.downtime.get()).await;
        }
    }
}

struct Simulated {
    cluster: Rc<Cluster>,
    host: Host,
    /// When each member's last probe came.
    heard: RefCell<BTreeMap<MemberId, Duration>>,
}

impl Machine for Simulated {
    type Etcd = Connection;
    type Process = Child;

    /// A member that ends is missed at once, unless a cut hides that.
    fn hears(&self) -> BTreeSet<MemberId> {
        let (Cluster { world, seats, .. }, mut heard) = (&*self.cluster, self.heard.borrow_mut());
        let is_in_reach = |host| host != self.host && world.is_open(host, self.host);
        for (&host, seat) in seats {
            if let Some(id) =
                seat.member.get().filter(|_| is_in_reach(host) && world.freezes[host].get() == 0)
            {
                heard.insert(id, world.now());
            }
        }
        heard.retain(|&id, last| {
            let host = Cluster::host_of(id);
            world.now() - *last < TIMEOUT && (seats[&host].member.get() == Some(id) || !is_in_reach(host))
        });
        heard.keys().copied().collect()
    }

    fn start_director(&self, epoch: Epoch, routes: Routes, job: DirectorInput) -> Result<Child> {
        let post = (epoch, Address::Coordinator, routes);
        Ok(Child::start(&self.cluster, post, |mailbox| parts::direct(mailbox, job)))
    }

    fn start_worker(&self, epoch: Epoch, routes: Routes, node: u32) -> Result<Child> {
        let post = (epoch, Address::Node(node), routes);
        Ok(Child::start(&self.cluster, post, |mailbox| parts::work(mailbox, node)))
    }
}
