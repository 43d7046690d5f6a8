//! Calls to a real etcd.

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

use super::config::Config;
use super::host::{Change, Clock, Etcd, Guard, Lease, Refusal, Transaction, Verdict};
use super::keys::{LEADER, LIVE};
use super::records;
use super::store::Store;
use super::view::{Entry, Update, View};

/// etcd takes 1.5 MiB in a request.
const PIECE: usize = 1 << 20;
/// So few that a slow link carries them in time.
const RECORDS_AT_ONCE: i64 = 64;
const LARGEST_REPLY: usize = 256 << 20;

/// It uses one endpoint at a time, and the next after any error but a refusal.
pub struct Endpoints {
    config: Rc<Config>,
    client: RefCell<Option<Client>>,
    turn: Cell<usize>,
    started: Instant,
}

fn explain(error: Error) -> anyhow::Error {
    let Error::GRpcStatus(status) = error else { return error.into() };
    // etcd's own client knows its errors by these texts too.
    match status.message() {
        "etcdserver: mvcc: database space exceeded" => return Refusal::Full.into(),
        "etcdserver: permission denied" => return Refusal::Denied.into(),
        _ => {}
    }
    let causes = std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
    anyhow!("{}", causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string))
}

impl Endpoints {
    pub fn store(config: Config) -> Store<Self> {
        let config = Rc::new(config);
        let (client, turn) = Default::default();
        Store::new(config.clone(), Self { config, client, turn, started: Instant::now() })
    }

    fn key(&self, key: &str) -> String {
        format!("tryst/{}/{key}", self.config.name)
    }

    async fn call<T>(
        &self,
        patience: Duration,
        call: impl AsyncFnOnce(Client) -> Result<T, Error>,
    ) -> Result<T> {
        let turn = self.turn.get();
        let endpoint = &self.config.endpoints[turn % self.config.endpoints.len()];
        let connected = async {
            let known = self.client.borrow().clone();
            let client = match known {
                Some(client) => client,
                None => Client::connect([endpoint], Some(self.config.etcd.clone())).await?,
            };
            if self.turn.get() == turn {
                self.client.replace(Some(client.clone()));
            }
            call(client).await
        };
        let result = timeout(patience, connected)
            .await
            .context("no answer")
            .and_then(|result| result.map_err(explain));
        if result.as_ref().is_err_and(|error| !error.is::<Refusal>()) && self.turn.get() == turn {
            self.turn.set(turn + 1);
            self.client.take();
        }
        result.with_context(|| format!("etcd at {endpoint}"))
    }

    fn comparison(&self, guard: &Guard) -> Compare {
        match guard {
            Guard::Writes(key, writes) => Compare::version(self.key(key), CompareOp::Equal, *writes),
            Guard::Exists(key) => Compare::version(self.key(key), CompareOp::Greater, 0),
            Guard::NoneUnder(key) => Compare::version(self.key(key), CompareOp::Equal, 0).with_prefix(),
        }
    }

    fn operation(&self, change: &Change) -> TxnOp {
        match change {
            Change::Put(key, value) => TxnOp::put(self.key(key), &**value, None),
            Change::Lend(key, value, lease) => {
                TxnOp::put(self.key(key), &**value, Some(PutOptions::new().with_lease(*lease)))
            }
            Change::Delete(key) => TxnOp::delete(self.key(key), None),
            Change::DeleteAll(key) => TxnOp::delete(self.key(key), Some(DeleteOptions::new().with_prefix())),
        }
    }

    fn update(&self, stored: &KeyValue, is_there: bool) -> Update {
        let key = String::from_utf8_lossy(&stored.key()[self.key("").len()..]);
        let entry =
            Entry { value: stored.value(), created: stored.create_revision(), writes: stored.version() };
        Update::read(&key, is_there.then_some(entry))
    }

    /// Every key under `live/`, and the revision at which they were so.
    async fn read_live(&self, patience: Duration) -> Result<(Vec<Update>, i64)> {
        let (mut first, mut end) = (self.key(LIVE).into_bytes(), self.key(LIVE).into_bytes());
        *end.last_mut().expect("the prefix ends in a slash") += 1;
        // Revision 0 is the latest.
        let (mut all, mut revision) = (Vec::new(), 0);
        loop {
            let options =
                GetOptions::new().with_range(end.clone()).with_limit(RECORDS_AT_ONCE).with_revision(revision);
            let get = async |client: Client| {
                client.kv_client().max_decoding_message_size(LARGEST_REPLY).get(first, Some(options)).await
            };
            let page = self.call(patience, get).await?;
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

    async fn is_over_quota(&self, patience: Duration) -> Result<bool> {
        let ask = async |mut client: Client| match client.status().await {
            Ok(status) => Ok(status.errors().iter().any(|error| error.contains("NOSPACE"))),
            // etcd 3.6.0 gives its status only to root. Listing the alarms costs it a write to its log.
            Err(_) => {
                let raised = client.alarm(AlarmAction::Get, AlarmType::Nospace, None).await?;
                Ok(raised.alarms().iter().any(|raised| raised.alarm() == AlarmType::Nospace))
            }
        };
        self.call(patience, ask).await
    }
}

impl Clock for Endpoints {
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

impl Etcd for Endpoints {
    fn piece_size(&self) -> usize {
        PIECE
    }

    async fn commit(
        &self,
        Transaction { term, guard, changes }: &Transaction,
        patience: Duration,
    ) -> Result<Verdict> {
        // It must be one flat transaction: etcd does not charge the writes of a nested one to its quota.
        let leads = term.map(|term| Compare::create_revision(self.key(LEADER), CompareOp::Equal, term));
        let transaction = Txn::new()
            .when(Vec::from_iter(leads.into_iter().chain(guard.iter().map(|guard| self.comparison(guard)))))
            .and_then(Vec::from_iter(changes.iter().map(|change| self.operation(change))))
            .or_else([TxnOp::get(self.key(LEADER), None)]);
        let done = self.call(patience, async |mut client| client.txn(transaction).await).await?;
        if done.succeeded() {
            return Ok(Verdict::Applied);
        }
        let current_term = match &done.op_responses()[..] {
            [TxnOpResponse::Get(leader)] => leader.kvs().first().map(KeyValue::create_revision),
            _ => None,
        };
        Ok(if term.is_some() && *term != current_term { Verdict::Deposed } else { Verdict::Outdated })
    }

    async fn count(&self, key: &str) -> Result<u64> {
        let options = PutOptions::new().with_prev_key();
        let put = async |mut client: Client| client.put(self.key(key), "", Some(options)).await;
        Ok(self.call(self.config.timeout, put).await?.prev_key().map_or(0, |key| key.version()) as u64 + 1)
    }

    async fn values(&self, keys: Range<String>, most: usize, patience: Duration) -> Result<Vec<Vec<u8>>> {
        let options = GetOptions::new().with_range(self.key(&keys.end)).with_limit(most as i64);
        let get = async |client: Client| {
            let mut client = client.kv_client().max_decoding_message_size(LARGEST_REPLY);
            client.get(self.key(&keys.start), Some(options)).await
        };
        let stored = self.call(patience, get).await?.take_kvs();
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
        self.call(self.config.quickly(), renew).await
    }

    async fn revoke(&self, lease: Lease) -> Result<()> {
        self.call(self.config.quickly(), async |mut client| client.lease_revoke(lease).await).await.map(drop)
    }

    async fn follow(&self, view: &watch::Sender<View>) -> Result<Infallible> {
        let (turn, patience) = (self.turn.get(), self.config.timeout / 2);
        let (all, revision) = self.read_live(patience).await?;
        let is_over_quota = self.is_over_quota(patience).await?;
        let watch = async |client: Client| {
            let options = WatchOptions::new().with_prefix().with_start_revision(revision + 1);
            let mut watcher = client.watch_client().max_decoding_message_size(LARGEST_REPLY);
            watcher.watch(self.key(LIVE), Some(options)).await
        };
        let mut changes = self.call(patience, watch).await?;
        view.send_modify(|view| {
            view.refill(all);
            view.is_over_quota = is_over_quota;
        });
        let mut next_check = tokio::time::Instant::now() + self.config.quickly();
        let mut has_had_news = false;
        loop {
            let Ok(changed) = timeout_at(next_check, changes.message()).await else {
                if !std::mem::take(&mut has_had_news) {
                    // A watch that has gone silent looks like one with no news.
                    self.call(patience, async |mut client| client.get(self.key(LEADER), None).await).await?;
                    ensure!(self.turn.get() == turn, "etcd stopped answering");
                }
                // No watch tells of an alarm.
                let is_over = self.is_over_quota(patience).await?;
                view.send_if_modified(|view| std::mem::replace(&mut view.is_over_quota, is_over) != is_over);
                next_check = tokio::time::Instant::now() + self.config.quickly();
                continue;
            };
            has_had_news = true;
            let changed = changed
                .map_err(explain)
                .context("etcd")?
                .filter(|changed| !changed.canceled())
                .context("etcd ended a watch")?;
            view.send_modify(|view| {
                for (event, stored) in changed.events().iter().filter_map(|event| Some((event, event.kv()?)))
                {
                    view.apply(self.update(stored, event.event_type() == EventType::Put));
                }
            });
        }
    }
}
