//! The [`Etcd`] trait implemented for a real etcd, over gRPC.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use etcd_client::{
    AlarmAction, AlarmType, Client, Compare, CompareOp, DeleteOptions, Error, EventType, GetOptions,
    KeyValue, PutOptions, Txn, TxnOp, TxnOpResponse, WatchOptions,
};
use tokio::sync::watch;
use tokio::time::{timeout, timeout_at};

use super::etcd::Etcd;
use super::keys::{LEADER, LIVE};
use super::real_bucket::RealBucket;
use super::records;
use super::store::Store;
use super::transaction::{Change, CommitResult, Condition, Lease, Refusal, Transaction};
use super::view::{Entry, Update, View};
use crate::clock::Clock;
use crate::config::Config;

/// The page size for loading records. It is small so that a slow link carries a page within the time limit.
const RECORDS_AT_ONCE: i64 = 64;
const LARGEST_REPLY: usize = 256 << 20;

/// A connection to one of etcd's endpoints. After any error but a [`Refusal`] it moves on to the next
/// endpoint.
pub struct EtcdConnection {
    config: Rc<Config>,
    /// `None` until the current endpoint has been connected to.
    client: RefCell<Option<Client>>,
    /// How often it has moved on. Calls overlap, so each acts on a failure only if no other has done so
    /// meanwhile.
    failovers: Cell<usize>,
    started: Instant,
}

/// Makes a [`Refusal`] where one applies, and otherwise keeps only the innermost cause, for a short message.
fn convert_error(error: Error) -> anyhow::Error {
    let Error::GRpcStatus(status) = error else { return error.into() };
    // These errors have no code of their own. etcd's Go client also recognises them by their text.
    match status.message() {
        "etcdserver: mvcc: database space exceeded" => return Refusal::Full.into(),
        "etcdserver: permission denied" => return Refusal::Denied.into(),
        _ => {}
    }
    let causes = std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
    anyhow!("{}", causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string))
}

impl EtcdConnection {
    /// Makes a store that will connect to the etcd and the storage in `config` at its first call.
    pub fn store(config: Config) -> Store<Self> {
        let config = Rc::new(config);
        let connection = Self {
            config: config.clone(),
            client: RefCell::new(None),
            failovers: Cell::new(0),
            started: Instant::now(),
        };
        let bucket = RealBucket::new(config.storage.clone());
        Store::new(config, connection, Box::new(bucket))
    }

    /// Puts the cluster's prefix before a key.
    fn key(&self, key: &str) -> String {
        format!("tryst/{}/{key}", self.config.name)
    }

    /// Makes one call to the current endpoint, connecting first if need be.
    async fn call<T>(
        &self,
        time_limit: Duration,
        call: impl AsyncFnOnce(Client) -> Result<T, Error>,
    ) -> Result<T> {
        let failovers = self.failovers.get();
        let endpoint = &self.config.endpoints[failovers % self.config.endpoints.len()];
        let connected = async {
            let known = self.client.borrow().clone();
            let client = match known {
                Some(client) => client,
                None => Client::connect([endpoint], Some(self.config.etcd.clone())).await?,
            };
            if self.failovers.get() == failovers {
                self.client.replace(Some(client.clone()));
            }
            call(client).await
        };
        let result = timeout(time_limit, connected)
            .await
            .context("no answer")
            .and_then(|result| result.map_err(convert_error));
        if result.as_ref().is_err_and(|error| !error.is::<Refusal>()) && self.failovers.get() == failovers {
            self.failovers.set(failovers + 1);
            self.client.take();
        }
        result.with_context(|| format!("etcd at {endpoint}"))
    }

    fn comparison(&self, condition: &Condition) -> Compare {
        match condition {
            Condition::Writes(key, writes) => Compare::version(self.key(key), CompareOp::Equal, *writes),
            Condition::Exists(key) => Compare::version(self.key(key), CompareOp::Greater, 0),
            Condition::NoneWithPrefix(key) => {
                Compare::version(self.key(key), CompareOp::Equal, 0).with_prefix()
            }
        }
    }

    fn operation(&self, change: &Change) -> TxnOp {
        match change {
            Change::Put(key, value) => TxnOp::put(self.key(key), &**value, None),
            Change::PutWithLease(key, value, lease) => {
                TxnOp::put(self.key(key), &**value, Some(PutOptions::new().with_lease(*lease)))
            }
            Change::Delete(key) => TxnOp::delete(self.key(key), None),
            Change::DeletePrefix(key) => {
                TxnOp::delete(self.key(key), Some(DeleteOptions::new().with_prefix()))
            }
        }
    }

    fn update(&self, stored: &KeyValue, is_there: bool) -> Update {
        let key = String::from_utf8_lossy(&stored.key()[self.key("").len()..]);
        let entry =
            Entry { value: stored.value(), created: stored.create_revision(), writes: stored.version() };
        Update::read(&key, is_there.then_some(entry))
    }

    /// Reads every key under `live/` at one revision of etcd, and returns that revision too.
    async fn read_live(&self, time_limit: Duration) -> Result<(Vec<Update>, i64)> {
        let mut first = self.key(LIVE).into_bytes();
        // The least key that sorts after all those with the prefix.
        let mut end = first.clone();
        *end.last_mut().expect("the prefix ends in a slash") += 1;
        // Revision 0 asks for the latest. The later pages are read at the revision that the first one gave.
        let mut revision = 0;
        let mut all = Vec::new();
        loop {
            let options =
                GetOptions::new().with_range(end.clone()).with_limit(RECORDS_AT_ONCE).with_revision(revision);
            let get = async |client: Client| {
                client.kv_client().max_decoding_message_size(LARGEST_REPLY).get(first, Some(options)).await
            };
            let page = self.call(time_limit, get).await?;
            if revision == 0 {
                revision = page.header().context("etcd gave no revision")?.revision();
            }
            all.extend(page.kvs().iter().map(|stored| self.update(stored, true)));
            match page.kvs().last() {
                Some(last) if page.more() => first = [last.key(), b"\0"].concat(),
                _ => return Ok((all, revision)),
            }
        }
    }

    async fn is_over_quota(&self, time_limit: Duration) -> Result<bool> {
        let ask = async |mut client: Client| match client.status().await {
            Ok(status) => Ok(status.errors().iter().any(|error| error.contains("NOSPACE"))),
            // etcd 3.6.0 gives its status only to root. Listing the alarms is the second choice, because etcd
            // writes to its log for each such call.
            Err(_) => {
                let raised = client.alarm(AlarmAction::Get, AlarmType::Nospace, None).await?;
                Ok(raised.alarms().iter().any(|raised| raised.alarm() == AlarmType::Nospace))
            }
        };
        self.call(time_limit, ask).await
    }
}

impl Clock for EtcdConnection {
    fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    fn date(&self) -> u64 {
        records::date()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

impl Etcd for EtcdConnection {
    async fn commit(
        &self,
        Transaction { term, condition, changes }: &Transaction,
        time_limit: Duration,
    ) -> Result<CommitResult> {
        // It must be one flat transaction: etcd does not charge the writes of a nested one to its quota.
        let still_leads = term.map(|term| Compare::create_revision(self.key(LEADER), CompareOp::Equal, term));
        let transaction = Txn::new()
            .when(Vec::from_iter(
                still_leads.into_iter().chain(condition.iter().map(|condition| self.comparison(condition))),
            ))
            .and_then(Vec::from_iter(changes.iter().map(|change| self.operation(change))))
            // Read the leader's key, to tell which of the two comparisons failed.
            .or_else([TxnOp::get(self.key(LEADER), None)]);
        let done = self.call(time_limit, async |mut client| client.txn(transaction).await).await?;
        if done.succeeded() {
            return Ok(CommitResult::Applied);
        }
        let current_term = match &done.op_responses()[..] {
            [TxnOpResponse::Get(leader)] => leader.kvs().first().map(KeyValue::create_revision),
            _ => None,
        };
        Ok(if term.is_some() && *term != current_term {
            CommitResult::Deposed
        } else {
            CommitResult::ConditionFailed
        })
    }

    async fn count(&self, key: &str) -> Result<u64> {
        let options = PutOptions::new().with_prev_key();
        let put = async |mut client: Client| client.put(self.key(key), "", Some(options)).await;
        Ok(self.call(self.config.timeout, put).await?.prev_key().map_or(0, |key| key.version()) as u64 + 1)
    }

    async fn values(&self, keys: Range<String>, most: usize, time_limit: Duration) -> Result<Vec<Vec<u8>>> {
        let options = GetOptions::new().with_range(self.key(&keys.end)).with_limit(most as i64);
        let get = async |client: Client| {
            let mut client = client.kv_client().max_decoding_message_size(LARGEST_REPLY);
            client.get(self.key(&keys.start), Some(options)).await
        };
        let stored = self.call(time_limit, get).await?.take_kvs();
        Ok(stored.into_iter().map(|stored| stored.into_key_value().1).collect())
    }

    async fn grant(&self) -> Result<Lease> {
        let seconds = self.config.timeout.as_secs() as i64;
        Ok(self
            .call(self.config.timeout, async |mut client| client.lease_grant(seconds, None).await)
            .await?
            .id())
    }

    async fn renew(&self, lease: Lease) -> Result<bool> {
        let renew = async |mut client: Client| match client.lease_keep_alive(lease).await {
            Err(Error::LeaseKeepAliveError(_)) => Ok(false),
            kept => kept.map(|_| true),
        };
        self.call(self.config.short_timeout(), renew).await
    }

    async fn revoke(&self, lease: Lease) -> Result<()> {
        self.call(self.config.short_timeout(), async |mut client| client.lease_revoke(lease).await)
            .await
            .map(drop)
    }

    async fn follow(&self, view: &watch::Sender<View>) -> Result<Infallible> {
        let failovers = self.failovers.get();
        let time_limit = self.config.timeout / 2;
        let (all, revision) = self.read_live(time_limit).await?;
        let is_over_quota = self.is_over_quota(time_limit).await?;
        let watch = async |client: Client| {
            let options = WatchOptions::new().with_prefix().with_start_revision(revision + 1);
            let mut watcher = client.watch_client().max_decoding_message_size(LARGEST_REPLY);
            watcher.watch(self.key(LIVE), Some(options)).await
        };
        let mut changes = self.call(time_limit, watch).await?;
        view.send_modify(|view| {
            view.refill(all);
            view.is_over_quota = is_over_quota;
        });
        let mut next_check = tokio::time::Instant::now() + self.config.short_timeout();
        let mut has_had_message = false;
        loop {
            let Ok(changed) = timeout_at(next_check, changes.message()).await else {
                if !std::mem::take(&mut has_had_message) {
                    // A dead watch looks like one on which nothing changes, so check that etcd still answers.
                    self.call(time_limit, async |mut client| client.get(self.key(LEADER), None).await)
                        .await?;
                    ensure!(self.failovers.get() == failovers, "etcd stopped answering");
                }
                // A watch does not report alarms, so the quota must be polled.
                let is_over = self.is_over_quota(time_limit).await?;
                view.send_if_modified(|view| std::mem::replace(&mut view.is_over_quota, is_over) != is_over);
                next_check = tokio::time::Instant::now() + self.config.short_timeout();
                continue;
            };
            has_had_message = true;
            let changed = changed
                .map_err(convert_error)
                .context("etcd")?
                .filter(|changed| !changed.canceled())
                .context("etcd ended a watch")?;
            view.send_modify(|view| {
                for event in changed.events() {
                    let Some(stored) = event.kv() else { continue };
                    view.apply(self.update(stored, event.event_type() == EventType::Put));
                }
            });
        }
    }
}
