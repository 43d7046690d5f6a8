//! Submitting, cancelling and deleting runs. A client talks only to etcd, so it needs no leader.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::config::Config;
use super::host::{Change, Etcd, Guard, Refusal, Transaction, Verdict};
use super::keys;
use super::pace::Pace;
use super::records::{FORMAT, Member, Run, State};
use super::retention::removal;
use super::store::{PAUSE_AFTER_ERROR, Store};
use super::view::View;

const MOST_UNFINISHED: usize = 1000;
/// Once it has reached etcd, a client sits out an outage of this many timeouts.
const TIMEOUTS_OF_PATIENCE: u32 = 12;
/// How often a piece is tried while etcd answers smaller calls.
const MOST_TRIES: u32 = 12;
/// A wait is not worth a word until it has lasted so long.
pub(super) const NOTICEABLE: Duration = Duration::from_secs(1);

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
    pub(super) store: Store<E>,
}

impl<E: Etcd> Client<E> {
    /// Does the work once etcd has answered.
    pub async fn with<T>(store: Store<E>, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let client = Self { store };
        let (store, config) = (&client.store, &client.store.config);
        let connected = async {
            let patience = config.timeout * config.endpoints.len() as u32 / 2 + config.timeout / 2;
            if store.etcd.within(patience, store.once(|view| view.trouble.is_none())).await.is_none() {
                // On a slow link the view may still be loading, so this try is seen to its end.
                store.view.subscribe().changed().await?;
                ensure!(store.view.borrow().trouble.is_none(), client.trouble());
            }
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

    /// A member that has died is missed by each of the others in turn. This gives them time to agree.
    pub async fn settle(&self) {
        let is_in_doubt =
            |view: &View, member: &Member| view.silence_of(member).is_none() && view.missed_by(member.id) > 0;
        let is_settled =
            self.store.once(|view| !view.members.values().any(|member| is_in_doubt(view, member)));
        self.store.etcd.within(self.store.config.quickly(), is_settled).await;
    }

    /// For work that is not worth sitting out an outage for. `None` if it has failed.
    pub async fn briefly<T>(&self, work: impl Future<Output = Result<T>>) -> Option<T> {
        self.store.etcd.within(self.store.config.timeout, work).await?.ok()
    }

    fn patience(&self) -> Duration {
        self.store.config.timeout * TIMEOUTS_OF_PATIENCE
    }

    /// For a call that does no harm if it takes effect twice.
    pub(super) async fn persist<T>(&self, call: impl AsyncFn() -> Result<T>) -> Result<T> {
        let (clock, began) = (&self.store.etcd, self.store.etcd.uptime());
        loop {
            match call().await {
                Err(error) if !error.is::<Refusal>() && clock.uptime() - began < self.patience() => {
                    clock.sleep(PAUSE_AFTER_ERROR).await
                }
                result => return result,
            }
        }
    }

    /// As [`Self::persist`], for a call that carries pieces and so may be slow.
    pub(super) async fn transfer<T>(
        &self,
        pace: &mut Pace,
        call: impl AsyncFn(usize, Duration) -> Result<T>,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            tries += 1;
            match pace.call(&self.store.etcd, &call).await {
                Err(error) if !error.is::<Refusal>() && tries < MOST_TRIES => {}
                result => return result,
            }
            self.store.etcd.sleep(PAUSE_AFTER_ERROR).await;
            // A small call sits out an outage, so that only the link's speed counts against the tries.
            self.write(Guard::Exists(keys::COUNT.to_owned()), Vec::new()).await?;
        }
    }

    /// Says whether the guard held.
    pub(super) async fn write(&self, guard: Guard, changes: Vec<Change>) -> Result<bool> {
        let transaction = Transaction { term: None, guard: Some(guard), changes };
        Ok(self.persist(async || self.store.commit(&transaction).await).await? == Verdict::Applied)
    }

    /// Gives the reason if the cluster would refuse a submission.
    pub fn admit(&self, packed: &[u8]) -> Result<()> {
        self.look(|view, config| {
            let largest = format!(
                "the model takes more than {} MiB in etcd; raise `largest_run`",
                config.largest_run >> 20
            );
            ensure!(packed.len() as u64 <= config.largest_run, BadRequest(largest));
            let unfinished = view.runs.values().filter(|run| !run.state.has_ended()).count();
            ensure!(
                unfinished < MOST_UNFINISHED,
                "{MOST_UNFINISHED} runs have yet to end; wait, or cancel some"
            );
            let mismatch = view.leading().and_then(|leader| leader.mismatch(&config.key));
            mismatch.or_else(|| view.lack_of_room()).map_or(Ok(()), |why| bail!("refused: {why}"))
        })
    }

    /// The run that a sweep submitted with this name before it was killed, if that can give a result.
    pub fn left_by_sweep(&self, name: &str) -> Option<u64> {
        let view = self.store.view.borrow();
        let is_of_use = |run: &&Run| match run.state {
            State::Queued | State::Running => !view.cancelled.contains(&run.id),
            State::Done => !view.fetched.contains(&run.id),
            _ => false,
        };
        view.runs.values().filter(|run| run.sweep.as_deref() == Some(name)).find(is_of_use).map(|run| run.id)
    }

    /// `wanted` has the model's name and seed, the nodes, `trace` and `sweep`. `packed` is the submission.
    pub async fn submit(&self, wanted: Run, packed: &[u8]) -> Result<u64> {
        let Store { config, etcd, .. } = &self.store;
        self.admit(packed)?;
        let id = self.persist(async || etcd.count(keys::COUNT).await).await?;
        let run = Run {
            format: FORMAT,
            id,
            proof: Run::prove(id, packed, &config.key),
            submitted: etcd.date(),
            bytes: packed.len() as u64,
            output_hash: Some(0),
            ..wanted
        };
        if let Err(error) = self.upload(run, packed).await {
            // Half a submission must not take up room in an etcd that it has filled.
            self.briefly(self.write(Guard::Writes(keys::run(id), 1), removal(id))).await;
            return Err(error);
        }
        // The view may lag, or may have missed the run's whole life.
        while etcd.within(NOTICEABLE, self.store.once(|view| view.runs.contains_key(&id))).await.is_none() {
            let exists = self.write(Guard::Exists(keys::run(id)), Vec::new()).await?;
            ensure!(exists, "run {id} was deleted while this client was out of touch");
        }
        Ok(id)
    }

    /// The record is written once before the pieces, and again after them to put it in the queue.
    async fn upload(&self, mut run: Run, packed: &[u8]) -> Result<()> {
        let (Store { config, etcd, .. }, key) = (&self.store, keys::run(run.id));
        let written = |times| Guard::Writes(key.clone(), times);
        self.write(written(0), vec![Change::Put(key.clone(), run.json())]).await?;
        let mut pace = Pace::new(config.timeout);
        for (number, piece) in (0..).zip(packed.chunks(etcd.piece_size())) {
            let changes = vec![Change::Put(keys::submission(run.id, number), piece.to_vec())];
            let transaction = Transaction { term: None, guard: Some(written(1)), changes };
            let send = async |_, patience| etcd.commit(&transaction, patience).await;
            let is_stored = self.transfer(&mut pace, send).await? == Verdict::Applied;
            ensure!(is_stored, "the upload was deleted, or took so long that the leader dropped it");
        }
        run.state = State::Queued;
        self.write(written(1), vec![Change::Put(key.clone(), run.json())]).await?;
        Ok(())
    }

    /// Waits until `look` gives something for the run.
    pub(super) async fn until<T>(
        &self,
        id: u64,
        mut look: impl FnMut(&View, &Run) -> Option<T>,
    ) -> Result<T> {
        let found = self.store.until(|view| match view.runs.get(&id) {
            Some(run) => look(view, run).map(Ok),
            None if view.unreadable.contains(&id) => {
                Some(Err(anyhow!("a later version of tryst stored run {id}; upgrade to read it")))
            }
            None => Some(Err(BadRequest(format!(
                "there is no run {id}, or it has been pruned or deleted; `tryst runs` lists them"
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

    /// Removes a run whatever its state, with its output. It needs neither a leader nor room in etcd.
    pub async fn delete(&self, id: u64) -> Result<()> {
        self.write(Guard::Exists(keys::run(id)), removal(id)).await.map(drop)
    }
}
