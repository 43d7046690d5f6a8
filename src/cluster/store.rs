//! Calls to etcd, and a view that follows it.
//!
//! Under `tryst/NAME/`, `live/` has the small records that every process watches, and `data/` each
//! run's submission and output, in numbered pieces.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use etcd_client::{Client, Error, EventType, GetOptions, KeyValue, Txn, TxnResponse, WatchOptions};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::config::Config;
use super::view::View;

/// etcd takes 1.5 MiB in a request.
pub const PIECE: usize = 1 << 20;
const PIECES_AT_ONCE: i64 = 8;
const LARGEST_REPLY: usize = 256 << 20;
pub const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);

/// It uses one endpoint at a time, and the next after any error.
pub struct Store {
    pub config: Config,
    client: RefCell<Option<Client>>,
    turn: Cell<usize>,
    pub view: watch::Sender<View>,
}

#[derive(Clone, Copy)]
pub enum Data {
    Submission,
    Output,
}

fn explain(error: Error) -> anyhow::Error {
    let Error::GRpcStatus(status) = error else { return error.into() };
    let causes = std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
    anyhow!("{}", causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string))
}

impl Store {
    pub fn new(config: Config) -> Self {
        let view = View { trouble: Some("etcd has not answered yet".to_owned()), ..View::default() };
        Self { config, client: RefCell::default(), turn: Cell::default(), view: watch::Sender::new(view) }
    }

    pub fn key(&self, rest: impl std::fmt::Display) -> String {
        format!("tryst/{}/{rest}", self.config.name)
    }

    pub fn live(&self, folder: &str, id: u64) -> String {
        self.key(format_args!("live/{folder}/{id}"))
    }

    pub fn leader_key(&self) -> String {
        self.key("live/leader")
    }

    pub fn data_prefix(&self, run: u64) -> String {
        self.key(format_args!("data/{run}/"))
    }

    pub fn piece_key(&self, run: u64, data: Data, piece: u64) -> String {
        format!("{}{}/{piece:020}", self.data_prefix(run), ["submission", "output"][data as usize])
    }

    /// A call that has failed may yet take effect.
    pub async fn call<T>(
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
        if result.is_err() && self.turn.get() == turn {
            self.turn.set(turn + 1);
            self.client.take();
        }
        result.with_context(|| format!("etcd at {endpoint}"))
    }

    /// For a call that must be done with in time to try another endpoint before a lease ends.
    pub fn quickly(&self) -> Duration {
        self.config.timeout / 4
    }

    pub async fn txn(&self, txn: Txn) -> Result<TxnResponse> {
        self.call(self.config.timeout, async |mut client| client.txn(txn).await).await
    }

    /// Some of the pieces in a range, from its first.
    pub async fn pieces(&self, run: u64, data: Data, range: std::ops::Range<u64>) -> Result<Vec<Vec<u8>>> {
        let options =
            GetOptions::new().with_range(self.piece_key(run, data, range.end)).with_limit(PIECES_AT_ONCE);
        let get = async |client: Client| {
            client
                .kv_client()
                .max_decoding_message_size(LARGEST_REPLY)
                .get(self.piece_key(run, data, range.start), Some(options))
                .await
        };
        Ok(self
            .call(self.config.timeout, get)
            .await?
            .take_kvs()
            .into_iter()
            .map(|piece| piece.into_key_value().1)
            .collect())
    }

    /// Keeps the view current, for ever.
    pub async fn follow(&self) -> ! {
        loop {
            let Err(error) = self.follow_once().await;
            self.view.send_modify(|view| view.trouble = Some(format!("{error:#}")));
            sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    async fn follow_once(&self) -> Result<std::convert::Infallible> {
        let (prefix, turn) = (self.key("live/"), self.turn.get());
        let apply = |view: &mut View, entry: &KeyValue, is_there: bool| {
            let key = String::from_utf8_lossy(&entry.key()[prefix.len()..]);
            view.apply(&key, is_there.then(|| (entry.value(), entry.create_revision(), entry.version())));
        };
        let begin = async |client: Client| {
            let mut kv = client.kv_client().max_decoding_message_size(LARGEST_REPLY);
            let all = kv.get(&*prefix, Some(GetOptions::new().with_prefix())).await?;
            let revision = all.header().map_or(0, |header| header.revision());
            let options = WatchOptions::new().with_prefix().with_start_revision(revision + 1);
            let changes = client
                .watch_client()
                .max_decoding_message_size(LARGEST_REPLY)
                .watch(&*prefix, Some(options))
                .await?;
            Ok((all, changes))
        };
        let (all, mut changes) = self.call(self.config.timeout / 2, begin).await?;
        self.view.send_modify(|view| {
            *view = View { departed: std::mem::take(&mut view.departed), ..View::default() };
            all.kvs().iter().for_each(|entry| apply(view, entry, true));
        });
        loop {
            let Ok(changed) = timeout(self.quickly(), changes.message()).await else {
                // A watch that has gone silent looks like one with no news.
                self.call(self.config.timeout / 2, async |mut client| {
                    client.get(self.leader_key(), None).await
                })
                .await?;
                ensure!(self.turn.get() == turn, "etcd stopped answering");
                continue;
            };
            let changed = changed
                .map_err(explain)
                .context("etcd")?
                .filter(|changed| !changed.canceled())
                .context("etcd ended a watch")?;
            self.view.send_modify(|view| {
                for (event, entry) in changed.events().iter().filter_map(|event| Some((event, event.kv()?))) {
                    apply(view, entry, event.event_type() == EventType::Put);
                }
            });
        }
    }

    /// Waits until the view gives something.
    pub async fn until<T>(&self, mut look: impl FnMut(&View) -> Option<T>) -> T {
        let mut views = self.view.subscribe();
        loop {
            if let Some(found) = look(&views.borrow_and_update()) {
                return found;
            }
            views.changed().await.expect("the store keeps the sender");
        }
    }
}
