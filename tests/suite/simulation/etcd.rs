//! A stand-in for etcd: keys, revisions, leases and watches, reached over the world's paths.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::{mpsc, oneshot, watch};
use tryst_cluster::clock::Clock;
use tryst_cluster::storage::etcd::Etcd;
use tryst_cluster::storage::keys::{LEADER, LIVE};
use tryst_cluster::storage::transaction::{Change, CommitResult, Condition, Lease, Transaction};
use tryst_cluster::storage::view::{Entry, Update, View};

use super::TIMEOUT;
use super::world::{ETCD, FaultCount, Host, World};

/// How often etcd looks for leases that have run out.
const LEASE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

struct Stored {
    value: Vec<u8>,
    created: i64,
    writes: i64,
    lease: Option<Lease>,
}

impl Stored {
    fn entry(&self) -> Entry<'_> {
        Entry { value: &self.value, created: self.created, writes: self.writes }
    }
}

/// When one revision's changes reach a watcher, and those changes.
type WatchEvent = (Duration, Rc<[Update]>);

#[derive(Default)]
pub struct Database {
    keys: BTreeMap<String, Stored>,
    revision: i64,
    /// When each lease runs out.
    leases: BTreeMap<Lease, Duration>,
    /// The id of the latest lease.
    granted: Lease,
    watchers: Vec<(Host, mpsc::UnboundedSender<WatchEvent>)>,
    /// A view with no lag. The tests read it, and `audit` checks each change against it.
    pub view: View,
}

impl Database {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.keys.keys()
    }

    fn commit(&mut self, world: &World, transaction: &Transaction) -> Result<CommitResult> {
        let writes = |key: &String| self.keys.get(key).map_or(0, |stored| stored.writes);
        let term = self.keys.get(LEADER).map(|stored| stored.created);
        if transaction.term.is_some() && transaction.term != term {
            return Ok(CommitResult::Deposed);
        }
        match &transaction.condition {
            Some(Condition::Writes(key, expected)) if writes(key) != *expected => {
                return Ok(CommitResult::ConditionFailed);
            }
            Some(Condition::Exists(key)) if writes(key) == 0 => return Ok(CommitResult::ConditionFailed),
            Some(Condition::NoneWithPrefix(prefix)) if self.keys().any(|key| key.starts_with(prefix)) => {
                return Ok(CommitResult::ConditionFailed);
            }
            _ => {}
        }
        for change in &transaction.changes {
            if let Change::PutWithLease(.., lease) = change {
                ensure!(self.leases.contains_key(lease), "no such lease");
            }
        }
        self.apply(world, &transaction.changes);
        Ok(CommitResult::Applied)
    }

    fn apply(&mut self, world: &World, changes: &[Change]) {
        self.revision += 1;
        let mut updates = Vec::new();
        for change in changes {
            match change {
                Change::Put(key, value) => updates.extend(self.put(key, value, None)),
                Change::PutWithLease(key, value, lease) => updates.extend(self.put(key, value, Some(*lease))),
                Change::Delete(key) => updates.extend(self.keys.remove(key).map(|_| Update::read(key, None))),
                Change::DeletePrefix(prefix) => {
                    let removed = self.keys.extract_if(.., |key, _| key.starts_with(prefix));
                    let watched = removed.filter(|(key, _)| key.starts_with(LIVE));
                    updates.extend(watched.map(|(key, _)| Update::read(&key, None)));
                }
            }
        }
        if !updates.is_empty() {
            updates.iter().for_each(|update| self.audit(update));
            let updates = Rc::<[_]>::from(updates);
            self.watchers
                .retain(|(host, events)| events.send((world.due(ETCD, *host), updates.clone())).is_ok());
        }
    }

    fn put(&mut self, key: &str, value: &[u8], lease: Option<Lease>) -> Option<Update> {
        let (created, writes) =
            self.keys.get(key).map_or((self.revision, 1), |old| (old.created, old.writes + 1));
        let stored = Stored { value: value.to_vec(), created, writes, lease };
        let update = key.starts_with(LIVE).then(|| Update::read(key, Some(stored.entry())));
        self.keys.insert(key.to_owned(), stored);
        update
    }

    /// Applies an update to the view, and asserts that it takes back nothing that was stored.
    fn audit(&mut self, update: &Update) {
        if let Update::Run(id, Some(new)) = update
            && let Some(old) = self.view.runs.get(id)
        {
            assert!(!old.state.has_ended(), "run {id} was written after its end");
            assert!(
                new.output_pieces >= old.output_pieces && new.mark.count >= old.mark.count,
                "run {id} lost output that it had stored"
            );
        }
        self.view.apply(update.clone());
    }

    fn revoke(&mut self, world: &World, lease: Lease) {
        self.leases.remove(&lease);
        let lent = self.keys.iter().filter(|(_, stored)| stored.lease == Some(lease));
        self.apply(world, &lent.map(|(key, _)| Change::Delete(key.clone())).collect::<Vec<_>>());
    }

    pub fn depose_leader(&mut self, world: &World) {
        if let Some(lease) = self.keys.get(LEADER).and_then(|stored| stored.lease) {
            self.revoke(world, lease);
        }
    }
}

pub struct Server {
    world: Rc<World>,
    pub database: RefCell<Database>,
    outages: FaultCount,
    /// How often it has crashed. A call during which this rises gets no answer.
    crashes: Cell<u32>,
}

impl Server {
    pub fn start(world: Rc<World>) -> Rc<Self> {
        let server = Rc::new(Self {
            world: world.clone(),
            database: RefCell::default(),
            outages: FaultCount::default(),
            crashes: Cell::new(0),
        });
        world.spawn(ETCD, server.clone().end_leases());
        server
    }

    async fn end_leases(self: Rc<Self>) {
        loop {
            self.world.sleep(LEASE_CHECK_INTERVAL).await;
            let mut database = self.database.borrow_mut();
            let now = self.world.now();
            while let Some((&lease, _)) =
                database.leases.iter().find(|(_, end)| **end < now && !self.outages.any())
            {
                database.revoke(&self.world, lease);
            }
        }
    }

    /// Ends all watches and calls. The data lasts.
    pub fn crash(&self) {
        self.crashes.update(|crashes| crashes + 1);
        self.outages.add();
        self.database.borrow_mut().watchers.clear();
    }

    /// As in etcd, each lease begins afresh.
    pub fn restart(&self) {
        self.world.mend(&self.outages);
        for end in self.database.borrow_mut().leases.values_mut() {
            *end = self.world.now() + TIMEOUT;
        }
    }
}

/// One host's client of the server.
pub struct Connection {
    pub server: Rc<Server>,
    pub host: Host,
}

impl Connection {
    /// The request lives on when its caller gives up, so it may take effect late.
    async fn call<T: 'static>(
        &self,
        timeout: Duration,
        work: impl FnOnce(&mut Database, &World) -> Result<T> + 'static,
    ) -> Result<T> {
        let server = self.server.clone();
        let host = self.host;
        let (reply, replied) = oneshot::channel();
        self.server.world.spawn(ETCD, async move {
            let world = &server.world;
            let crashes = server.crashes.get();
            let is_up = || !server.outages.any() && server.crashes.get() == crashes;
            world.travel(host, ETCD).await;
            let answer = is_up().then(|| work(&mut server.database.borrow_mut(), world));
            world.travel(ETCD, host).await;
            reply.send(answer.filter(|_| is_up())).ok();
        });
        self.within(timeout, replied).await.context("no answer")??.context("etcd is down")?
    }
}

impl Clock for Connection {
    fn uptime(&self) -> Duration {
        self.server.world.now()
    }

    fn date(&self) -> u64 {
        self.uptime().as_millis() as u64
    }

    async fn sleep(&self, duration: Duration) {
        self.server.world.sleep(duration).await;
    }
}

impl Etcd for Connection {
    async fn commit(&self, transaction: &Transaction, timeout: Duration) -> Result<CommitResult> {
        let transaction = transaction.clone();
        self.call(timeout, move |database, world| database.commit(world, &transaction)).await
    }

    async fn count(&self, key: &str) -> Result<u64> {
        let key = key.to_owned();
        let count = move |database: &mut Database, world: &World| {
            database.apply(world, &[Change::Put(key.clone(), Vec::new())]);
            Ok(database.keys[&key].writes as u64)
        };
        self.call(TIMEOUT, count).await
    }

    async fn values(&self, keys: Range<String>, most: usize, timeout: Duration) -> Result<Vec<Vec<u8>>> {
        let read = move |database: &mut Database, _: &World| {
            Ok(database.keys.range(keys).take(most).map(|(_, stored)| stored.value.clone()).collect())
        };
        self.call(timeout, read).await
    }

    async fn grant(&self) -> Result<Lease> {
        let grant = |database: &mut Database, world: &World| {
            database.granted += 1;
            database.leases.insert(database.granted, world.now() + TIMEOUT);
            Ok(database.granted)
        };
        self.call(TIMEOUT, grant).await
    }

    async fn renew(&self, lease: Lease) -> Result<bool> {
        let renew = move |database: &mut Database, world: &World| {
            Ok(database.leases.get_mut(&lease).map(|end| *end = world.now() + TIMEOUT).is_some())
        };
        self.call(TIMEOUT / 4, renew).await
    }

    async fn revoke(&self, lease: Lease) -> Result<()> {
        let revoke = move |database: &mut Database, world: &World| {
            database.revoke(world, lease);
            Ok(())
        };
        self.call(TIMEOUT / 4, revoke).await
    }

    async fn follow(&self, view: &watch::Sender<View>) -> Result<Infallible> {
        let host = self.host;
        let (watcher, mut events) = mpsc::unbounded_channel();
        let begin = move |database: &mut Database, _: &World| {
            database.watchers.push((host, watcher));
            let live = database.keys.iter().filter(|(key, _)| key.starts_with(LIVE));
            Ok(live.map(|(key, stored)| Update::read(key, Some(stored.entry()))).collect::<Vec<_>>())
        };
        let all = self.call(TIMEOUT / 2, begin).await?;
        view.send_modify(|view| view.refill(all));
        let changes = async {
            loop {
                let (due, updates) = events.recv().await.context("etcd ended a watch")?;
                self.server.world.arrive(ETCD, host, due).await;
                view.send_modify(|view| updates.iter().for_each(|update| view.apply(update.clone())));
            }
        };
        let silence = async {
            loop {
                self.sleep(TIMEOUT / 2).await;
                self.call(TIMEOUT / 2, |_, _| Ok(())).await?;
            }
        };
        tokio::select! { biased; ended = changes => ended, ended = silence => ended }
    }
}
