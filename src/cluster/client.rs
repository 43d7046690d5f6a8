//! Submitting, following and cancelling runs. A client talks only to etcd, so it needs no leader.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use etcd_client::{Compare, CompareOp, PutOptions, Txn, TxnOp};
use tokio::time::{sleep, timeout};

use super::archive::{StoredLine, Unpacker, pack};
use super::config::Config;
use super::records::{FORMAT, Run, State, Submission, brief, now_in_millis};
use super::store::{Data, PAUSE_AFTER_ERROR, PIECE, Store};
use super::view::View;
use crate::Model;
use crate::engine::runtime;

const MOST_UNFINISHED: usize = 1000;
/// Once it has reached etcd, a client sits out an outage of this many timeouts.
const TIMEOUTS_OF_PATIENCE: u32 = 12;
/// A wait is not worth a word until it has lasted so long.
const NOTICEABLE: Duration = Duration::from_secs(1);

/// The user has asked for something that cannot be, and the cluster is not at fault.
#[derive(Debug)]
pub struct BadRequest(String);

impl std::fmt::Display for BadRequest {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for BadRequest {}

pub struct Client {
    store: Store,
    /// Its own run, until the view shows it.
    submitted: Cell<Option<u64>>,
}

impl Client {
    pub fn with<T>(config: Config, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let (client, runtime) = (Self { store: Store::new(config), submitted: Cell::default() }, runtime()?);
        let (store, config) = (&client.store, &client.store.config);
        let connected = async {
            let patience = config.timeout * config.endpoints.len() as u32 / 2 + config.timeout / 2;
            let reached = timeout(patience, store.until(|view| (view.trouble.is_none()).then_some(()))).await;
            reached.map_err(|_| client.trouble())?;
            work(&client).await
        };
        let result = runtime.block_on(async {
            tokio::select! { result = connected => result, never = store.follow() => never }
        });
        runtime.shutdown_background();
        result
    }

    fn trouble(&self) -> anyhow::Error {
        anyhow!(
            "cannot reach the cluster: {}",
            self.store.view.borrow().trouble.as_deref().unwrap_or("etcd does not answer")
        )
    }

    pub fn look<T>(&self, look: impl FnOnce(&View, &Config) -> T) -> T {
        look(&self.store.view.borrow(), &self.store.config)
    }

    fn patience(&self) -> Duration {
        self.store.config.timeout * TIMEOUTS_OF_PATIENCE
    }

    /// For a call that does no harm if it takes effect twice.
    async fn persist<T>(&self, call: impl AsyncFn() -> Result<T>) -> Result<T> {
        let began = Instant::now();
        loop {
            match call().await {
                Err(_) if began.elapsed() < self.patience() => sleep(PAUSE_AFTER_ERROR).await,
                result => return result,
            }
        }
    }

    /// Writes only if the run's record has had this many writes, and says whether it had.
    async fn write(&self, run: u64, writes: i64, key: String, value: &[u8]) -> Result<bool> {
        let unchanged = Compare::version(self.store.live("runs", run), CompareOp::Equal, writes);
        let txn = Txn::new().when([unchanged]).and_then([TxnOp::put(key, value, None)]);
        Ok(self.persist(async || self.store.txn(txn.clone()).await).await?.succeeded())
    }

    pub async fn submit(
        &self,
        model: &Model,
        submission: &Submission,
        nodes: u32,
        trace: bool,
    ) -> Result<u64> {
        let (store, config, packed) =
            (&self.store, &self.store.config, pack(&serde_json::to_vec(submission)?));
        let largest = format!(
            "the model takes more than {} MiB in etcd; raise `largest_run`",
            config.largest_run >> 20
        );
        ensure!(packed.len() as u64 <= config.largest_run, BadRequest(largest));
        self.look(|view, config| {
            let unfinished = view.runs.values().filter(|run| !run.state.has_ended()).count();
            ensure!(
                unfinished < MOST_UNFINISHED,
                "{MOST_UNFINISHED} runs have yet to end; wait, or cancel some"
            );
            view.leading()
                .and_then(|leader| leader.mismatch(&config.key))
                .map_or(Ok(()), |why| bail!("refused: {why}"))
        })?;
        // etcd counts the writes to a key, and that is the run's number.
        let count = async |mut client: etcd_client::Client| {
            client.put(store.key("count"), "", Some(PutOptions::new().with_prev_key())).await
        };
        let counted = self.persist(async || store.call(config.timeout, count).await).await?;
        let id = counted.prev_key().map_or(0, |key| key.version()) as u64 + 1;
        let mut run = Run {
            format: FORMAT,
            id,
            model: brief(&model.spec.name),
            seed: model.spec.seed,
            nodes,
            trace,
            proof: Run::prove(id, &packed, &config.key),
            submitted: now_in_millis(),
            bytes: packed.len() as u64,
            ..Run::default()
        };
        self.write(id, 0, store.live("runs", id), &serde_json::to_vec(&run)?).await?;
        for (number, piece) in (0..).zip(packed.chunks(PIECE)) {
            let is_stored = self.write(id, 1, store.piece_key(id, Data::Submission, number), piece).await?;
            ensure!(is_stored, "the upload took so long that the leader dropped it");
        }
        run.state = State::Queued;
        self.write(id, 1, store.live("runs", id), &serde_json::to_vec(&run)?).await?;
        self.submitted.set(Some(id));
        Ok(id)
    }

    /// Waits until `look` gives something for the run.
    async fn until<T>(&self, id: u64, mut look: impl FnMut(&View, &Run) -> Option<T>) -> Result<T> {
        let found = self.store.until(|view| match view.runs.get(&id) {
            Some(run) => {
                self.submitted.take();
                look(view, run).map(Ok)
            }
            None if view.unreadable.contains(&id) => {
                Some(Err(anyhow!("a later version of tryst stored run {id}; upgrade to read it")))
            }
            None if self.submitted.get() == Some(id) => None,
            None => Some(Err(BadRequest(format!(
                "there is no run {id}, or it has been pruned; `tryst runs` lists them"
            ))
            .into())),
        });
        let outage = async {
            loop {
                self.store.until(|view| view.trouble.as_ref().map(drop)).await;
                if timeout(self.patience(), self.store.until(|view| view.trouble.is_none().then_some(())))
                    .await
                    .is_err()
                {
                    return self.trouble();
                }
            }
        };
        tokio::select! { found = found => found, error = outage => Err(error) }
    }

    /// Hands over a run's output from its beginning, as it comes, and returns the last record.
    pub async fn follow(
        &self,
        id: u64,
        mut take: impl FnMut(StoredLine) -> io::Result<()>,
        mut note: impl FnMut(&str),
    ) -> Result<Run> {
        let (mut unpacker, mut fetched, mut noted) = (Unpacker::default(), 0, None);
        let mut recoveries = self.record(id).await?.recoveries;
        loop {
            let has_news = |run: &Run| {
                run.output_pieces > fetched || run.state.has_ended() || run.recoveries > recoveries
            };
            let waiting = |view: &View, run: &Run| {
                if view.trouble.is_some() { Some("etcd".to_owned()) } else { view.why_waiting(run) }
            };
            let changed =
                self.until(id, |view, run| (has_news(run) || waiting(view, run) != noted).then_some(()));
            changed.await?;
            let Ok(run) =
                timeout(NOTICEABLE, self.until(id, |_, run| has_news(run).then(|| run.clone()))).await
            else {
                let now = self.until(id, |view, run| Some(waiting(view, run))).await?;
                now.iter()
                    .filter(|_| now != noted)
                    .for_each(|what| note(&format!("run {id} waits for {what}")));
                noted = now;
                continue;
            };
            let run = run?;
            if std::mem::replace(&mut recoveries, run.recoveries) < run.recoveries {
                note(&format!("replaying run {id}: {}", run.last_fault.as_deref().unwrap_or_default()));
            }
            while fetched < run.output_pieces {
                let pieces = self
                    .persist(async || self.store.pieces(id, Data::Output, fetched..run.output_pieces).await)
                    .await?;
                ensure!(!pieces.is_empty(), "run {id} was pruned while it was being read");
                fetched += pieces.len() as u64;
                pieces
                    .iter()
                    .try_for_each(|piece| unpacker.feed(piece, &mut take))
                    .context("cannot write the output")?;
            }
            if run.state.has_ended() {
                return Ok(run);
            }
        }
    }

    pub async fn record(&self, id: u64) -> Result<Run> {
        self.until(id, |_, run| Some(run.clone())).await
    }

    /// Returns the run's state once it has ended, or at once if there is no leader to end it.
    pub async fn cancel(&self, id: u64) -> Result<State> {
        let store = &self.store;
        if !self.record(id).await?.state.has_ended() {
            let exists = Compare::version(store.live("runs", id), CompareOp::Greater, 0);
            let txn = Txn::new().when([exists]).and_then([TxnOp::put(store.live("cancel", id), "", None)]);
            self.persist(async || store.txn(txn.clone()).await).await?;
        }
        let is_settled = |view: &View, run: &Run| {
            run.state.has_ended() || run.state == State::Uploading || view.leader.is_none()
        };
        self.until(id, |view, run| is_settled(view, run).then_some(run.state)).await
    }
}
