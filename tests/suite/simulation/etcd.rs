//! A stand-in for etcd: keys, revisions, leases and watches, reached over the world's paths.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::{mpsc, oneshot, watch};
use tryst_cluster::logic::{
    Change, Clock, CommitResult, Condition, Entry, Etcd, LEADER, LIVE, Lease, Transaction, Update, View,
};

use super::TIMEOUT;
use super::world::{ETCD, Host, World};

/// How often etcd looks for leases that have run out.
const SWEEP: Duration = Duration::from_millis(500);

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

/// One revision's changes, and when they arrive.
type News = (Duration, Rc<[Update]>);

#[derive(Default)]
pub struct Database {
    keys: BTreeMap<String, Stored>,
    revision: i64,
    /// When each runs out.
    leases: BTreeMap<Lease, Duration>,
    granted: Lease,
    watchers: Vec<(Host, mpsc::UnboundedSender<News>)>,
    /// The truth, which the test checks each change against.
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
            self.watchers.retain(|(host, news)| news.send((world.due(ETCD, *host), updates.clone())).is_ok());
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
    outages: Cell<i32>,
    /// A crash ends the calls that are under way.
    crashes: Cell<u32>,
    piece_size: usize,
}

impl Server {
    pub fn start(world: Rc<World>, piece_size: usize) -> Rc<Self> {
        let (database, outages, crashes) = Default::default();
        let server = Rc::new(Self { world: world.clone(), database, outages, crashes, piece_size });
        world.spawn(ETCD, server.clone().end_leases());
        server
    }

    async fn end_leases(self: Rc<Self>) {
        loop {
            self.world.sleep(SWEEP).await;
            let (mut database, now) = (self.database.borrow_mut(), self.world.now());
            while let Some((&lease, _)) =
                database.leases.iter().find(|(_, end)| **end < now && self.outages.get() == 0)
            {
                database.revoke(&self.world, lease);
            }
        }
    }

    /// Its data lasts, and each lease begins afresh.
    pub async fn crash(&self, downtime: Duration) {
        self.crashes.update(|crashes| crashes + 1);
        self.database.borrow_mut().watchers.clear();
        self.world.hold(&[&self.outages], downtime).await;
        self.database.borrow_mut().leases.values_mut().for_each(|end| *end = self.world.now() + TIMEOUT);
    }
}

pub struct Connection {
    pub server: Rc<Server>,
    pub host: Host,
}

impl Connection {
    /// The request lives on when its caller gives up, so it may take effect late.
    async fn call<T: 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(&mut Database, &World) -> Result<T> + 'static,
    ) -> Result<T> {
        let (server, host, (reply, replied)) = (self.server.clone(), self.host, oneshot::channel());
        self.server.world.spawn(ETCD, async move {
            let (world, crashes) = (&server.world, server.crashes.get());
            let is_up = || server.outages.get() == 0 && server.crashes.get() == crashes;
            world.travel(host, ETCD).await;
            let answer = is_up().then(|| work(&mut server.database.borrow_mut(), world));
            world.travel(ETCD, host).await;
            reply.send(answer.filter(|_| is_up())).ok();
        });
        self.within(patience, replied).await.context("no answer")??.context("etcd is down")?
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
    fn piece_size(&self) -> usize {
        self.server.piece_size
    }

    async fn commit(&self, transaction: &Transaction, patience: Duration) -> Result<CommitResult> {
        let transaction = transaction.clone();
        self.call(patience, move |database, world| database.commit(world, &transaction)).await
    }

    async fn count(&self, key: &str) -> Result<u64> {
        let key = key.to_owned();
        let count = move |database: &mut Database, world: &World| {
            database.apply(world, &[Change::Put(key.clone(), Vec::new())]);
            Ok(database.keys[&key].writes as u64)
        };
        self.call(TIMEOUT, count).await
    }

    async fn values(&self, keys: Range<String>, most: usize, patience: Duration) -> Result<Vec<Vec<u8>>> {
        let read = move |database: &mut Database, _: &World| {
            Ok(database.keys.range(keys).take(most).map(|(_, stored)| stored.value.clone()).collect())
        };
        self.call(patience, read).await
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
        let (host, (watcher, mut news)) = (self.host, mpsc::unbounded_channel());
        let begin = move |database: &mut Database, _: &World| {
            database.watchers.push((host, watcher));
            let live = database.keys.iter().filter(|(key, _)| key.starts_with(LIVE));
            Ok(live.map(|(key, stored)| Update::read(key, Some(stored.entry()))).collect::<Vec<_>>())
        };
        let all = self.call(TIMEOUT / 2, begin).await?;
        view.send_modify(|view| view.refill(all));
        let changes = async {
            loop {
                let (due, updates) = news.recv().await.context("etcd ended a watch")?;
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
