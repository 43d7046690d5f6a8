//! Submitting, following and cancelling runs. A client talks only to etcd, so it needs no leader.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::archive::{StoredLine, Unpacker};
use super::config::Config;
use super::host::{Change, Etcd, Guard, Transaction, Verdict};
use super::keys;
use super::records::{FORMAT, Run, State};
use super::store::{PAUSE_AFTER_ERROR, Store};
use super::view::View;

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

pub struct Client<E> {
    store: Store<E>,
}

impl<E: Etcd> Client<E> {
    /// Does the work once etcd has answered.
    pub async fn with<T>(store: Store<E>, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let client = Self { store };
        let (store, config) = (&client.store, &client.store.config);
        let connected = async {
            let patience = config.timeout * config.endpoints.len() as u32 / 2 + config.timeout / 2;
            let reached = store.etcd.within(patience, store.once(|view| view.trouble.is_none())).await;
            reached.ok_or_else(|| client.trouble())?;
            work(&client).await
        };
        tokio::select! { biased; result = connected => result, never = store.follow() => never }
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
        let (clock, began) = (&self.store.etcd, self.store.etcd.uptime());
        loop {
            match call().await {
                Err(_) if clock.uptime() - began < self.patience() => clock.sleep(PAUSE_AFTER_ERROR).await,
                result => return result,
            }
        }
    }

    /// Says whether the guard held.
    async fn write(&self, guard: Guard, changes: Vec<Change>) -> Result<bool> {
        let transaction = Transaction { term: None, guard: Some(guard), changes };
        Ok(self.persist(async || self.store.commit(&transaction).await).await? == Verdict::Applied)
    }

    /// `wanted` has the model's name and seed, the nodes and `trace`. `packed` is the submission.
    pub async fn submit(&self, wanted: Run, packed: &[u8]) -> Result<u64> {
        let Store { config, etcd, .. } = &self.store;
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
        let id = self.persist(async || etcd.count(keys::COUNT).await).await?;
        let (proof, bytes) = (Run::prove(id, packed, &config.key), packed.len() as u64);
        let mut run = Run { format: FORMAT, id, proof, submitted: etcd.date(), bytes, ..wanted };
        let put = async |writes, key, value| {
            self.write(Guard::Writes(keys::run(id), writes), vec![Change::Put(key, value)]).await
        };
        put(0, keys::run(id), run.json()).await?;
        for (number, piece) in (0..).zip(packed.chunks(etcd.piece_size())) {
            let is_stored = put(1, keys::submission(id, number), piece.to_vec()).await?;
            ensure!(is_stored, "the upload took so long that the leader dropped it");
        }
        run.state = State::Queued;
        put(1, keys::run(id), run.json()).await?;
        // The view may lag, or may have missed the run's whole life.
        while etcd.within(NOTICEABLE, self.store.once(|view| view.runs.contains_key(&id))).await.is_none() {
            let exists = self.write(Guard::Exists(keys::run(id)), Vec::new()).await?;
            ensure!(exists, "run {id} was pruned while this client was out of touch");
        }
        Ok(id)
    }

    /// Waits until `look` gives something for the run.
    async fn until<T>(&self, id: u64, mut look: impl FnMut(&View, &Run) -> Option<T>) -> Result<T> {
        let found = self.store.until(|view| match view.runs.get(&id) {
            Some(run) => look(view, run).map(Ok),
            None if view.unreadable.contains(&id) => {
                Some(Err(anyhow!("a later version of tryst stored run {id}; upgrade to read it")))
            }
            None => Some(Err(BadRequest(format!(
                "there is no run {id}, or it has been pruned; `tryst runs` lists them"
            ))
            .into())),
        });
        let outage = async {
            loop {
                self.store.once(|view| view.trouble.is_some()).await;
                let is_back = self.store.once(|view| view.trouble.is_none());
                if self.store.etcd.within(self.patience(), is_back).await.is_none() {
                    return self.trouble();
                }
            }
        };
        tokio::select! { biased; found = found => found, error = outage => Err(error) }
    }

    /// Hands over a run's output from its beginning, as it comes, and returns the last record.
    pub async fn follow(
        &self,
        id: u64,
        mut take: impl FnMut(StoredLine) -> io::Result<()>,
        mut note: impl FnMut(&str),
    ) -> Result<Run> {
        let (mut unpacker, mut fetched, mut noted) = (Unpacker::default(), 0, None);
        let (mut recoveries, mut is_warned) = (self.record(id).await?.recoveries, false);
        loop {
            let has_news = |run: &Run| {
                run.output_pieces > fetched
                    || run.state.has_ended()
                    || run.recoveries > recoveries
                    || run.warning.is_some() && !is_warned
            };
            let waiting = |view: &View, run: &Run| {
                if view.trouble.is_some() { Some("etcd".to_owned()) } else { view.why_waiting(run) }
            };
            let changed =
                self.until(id, |view, run| (has_news(run) || waiting(view, run) != noted).then_some(()));
            changed.await?;
            let Some(run) = self
                .store
                .etcd
                .within(NOTICEABLE, self.until(id, |_, run| has_news(run).then(|| run.clone())))
                .await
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
            if let Some(warning) = &run.warning
                && !std::mem::replace(&mut is_warned, true)
                && !run.state.has_ended()
            {
                note(&format!("in run {id}, {warning}"));
            }
            while fetched < run.output_pieces {
                let wanted = || keys::output(id, fetched)..keys::output(id, run.output_pieces);
                let pieces = self.persist(async || self.store.etcd.values(wanted()).await).await?;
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
        if !self.record(id).await?.state.has_ended() {
            self.write(Guard::Exists(keys::run(id)), vec![Change::Put(keys::cancel(id), Vec::new())]).await?;
        }
        let is_settled = |view: &View, run: &Run| {
            run.state.has_ended() || run.state == State::Uploading || view.leader.is_none()
        };
        self.until(id, |view, run| is_settled(view, run).then_some(run.state)).await
    }
}
