//! The client behind `tryst run --cluster`, `results`, `runs`, `status`, `cancel` and `delete`. It talks only
//! to etcd and the storage, so it needs no leader.
//!
//! This file submits, cancels and deletes runs. `reading.rs` reads their output.

mod reading;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

pub use self::reading::ReaderId;
use crate::config::Config;
use crate::storage::etcd::Etcd;
use crate::storage::records::{FORMAT, Member, Run, State};
use crate::storage::store::{PAUSE_AFTER_ERROR, Store};
use crate::storage::transaction::{Change, CommitResult, Condition, Refusal, Transaction};
use crate::storage::transfer::TransferLimits;
use crate::storage::view::View;
use crate::storage::{keys, objects};

/// Submissions are refused while this many runs have not ended.
const MOST_UNFINISHED: usize = 1000;
/// The longest outage of etcd that a connected client waits out, as a multiple of the cluster's timeout.
const LONGEST_OUTAGE: u32 = 12;
/// How often the transfer of a piece is tried while etcd does answer smaller calls.
const MOST_TRIES: u32 = 12;
/// A wait is reported or looked into only once it has lasted this long.
const NOTICEABLE_WAIT: Duration = Duration::from_secs(1);

/// An error in the user's request, such as a run that does not exist. The cluster is not at fault.
#[derive(Debug)]
pub struct BadRequest(String);

impl std::fmt::Display for BadRequest {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for BadRequest {}

/// A connection to a cluster, which [`Client::with`] lends to its caller.
///
/// ```no_run
/// use tryst_cluster::client::Client;
/// use tryst_cluster::config::Config;
/// use tryst_cluster::storage::connection::EtcdConnection;
///
/// # async fn example() -> anyhow::Result<()> {
/// let config = Config::read("cluster.toml".as_ref(), None)?;
/// let run = Client::with(EtcdConnection::store(config), async |client| client.record(7).await).await?;
/// println!("run 7 is {}", run.state.name());
/// # Ok(())
/// # }
/// ```
pub struct Client<E> {
    store: Store<E>,
}

impl<E: Etcd> Client<E> {
    /// Waits for etcd to answer, and then runs `work` while keeping the client's view current.
    pub async fn with<T>(store: Store<E>, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let client = Self { store };
        let store = &client.store;
        let config = &store.config;
        let connected = async {
            // Half a timeout for each endpoint, and half a timeout to spare.
            let time_limit = config.timeout * config.endpoints.len() as u32 / 2 + config.timeout / 2;
            if store
                .etcd
                .within(time_limit, store.wait_until(|view| view.etcd_error.is_none()))
                .await
                .is_none()
            {
                // On a slow link the view may still be loading, so wait for the result of the try under way.
                store.view.subscribe().changed().await?;
                ensure!(store.view.borrow().etcd_error.is_none(), client.unreachable_error());
            }
            work(&client).await
        };
        tokio::select! { biased; result = connected => result, never = store.keep_current() => never }
    }

    fn unreachable_error(&self) -> anyhow::Error {
        anyhow!(
            "cannot reach the cluster: {}",
            self.store.view.borrow().etcd_error.as_deref().unwrap_or("etcd does not answer")
        )
    }

    /// Calls `look` with the present view and the config.
    pub fn with_view<T>(&self, look: impl FnOnce(&View, &Config) -> T) -> T {
        look(&self.store.view.borrow(), &self.store.config)
    }

    /// Waits briefly while only some members miss another. They notice a death one by one, and a listing made
    /// in between would show the dead member as healthy.
    pub async fn wait_for_probes(&self) {
        let is_in_doubt = |view: &View, member: &Member| {
            view.why_silent(member).is_none() && view.count_missing(member.id) > 0
        };
        let is_settled =
            self.store.wait_until(|view| !view.members.values().any(|member| is_in_doubt(view, member)));
        self.store.etcd.within(self.store.config.short_timeout(), is_settled).await;
    }

    /// Runs `work` for at most one timeout, without waiting out an outage. Returns `None` if it fails.
    pub async fn best_effort<T>(&self, work: impl Future<Output = Result<T>>) -> Option<T> {
        self.store.etcd.within(self.store.config.timeout, work).await?.ok()
    }

    fn longest_outage(&self) -> Duration {
        self.store.config.timeout * LONGEST_OUTAGE
    }

    /// Repeats a call until it succeeds, etcd refuses it, or the outage has lasted too long. The call must
    /// do no harm if it takes effect twice.
    async fn retry<T>(&self, call: impl AsyncFn() -> Result<T>) -> Result<T> {
        let clock = &self.store.etcd;
        let began = clock.uptime();
        loop {
            match call().await {
                Err(error) if !error.is::<Refusal>() && clock.uptime() - began < self.longest_outage() => {
                    clock.sleep(PAUSE_AFTER_ERROR).await
                }
                result => return result,
            }
        }
    }

    /// As [`Self::retry`], for a call that carries pieces. It may be slow, so the limit is on tries and not
    /// on time.
    async fn retry_transfer<T>(
        &self,
        limits: &mut TransferLimits,
        call: impl AsyncFn(usize, Duration) -> Result<T>,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            tries += 1;
            match limits.call(&self.store.etcd, &call).await {
                Err(error) if !error.is::<Refusal>() && tries < MOST_TRIES => {}
                result => return result,
            }
            self.store.etcd.sleep(PAUSE_AFTER_ERROR).await;
            // Wait out any outage with an empty transaction, so that only a slow link uses up the tries.
            self.write(Condition::Exists(keys::COUNT.to_owned()), Vec::new()).await?;
        }
    }

    /// Makes the changes if the condition holds, with retries. Returns whether it held.
    async fn write(&self, condition: Condition, changes: Vec<Change>) -> Result<bool> {
        let transaction = Transaction { term: None, condition: Some(condition), changes };
        Ok(self.retry(async || self.store.commit(&transaction).await).await? == CommitResult::Applied)
    }

    /// Returns an error if the cluster would refuse this packed submission.
    pub fn check_submission(&self, packed: &[u8]) -> Result<()> {
        self.with_view(|view, config| {
            let largest =
                format!("the model takes more than {} MiB; raise `largest_run`", config.largest_run >> 20);
            ensure!(packed.len() as u64 <= config.largest_run, BadRequest(largest));
            let unfinished = view.runs.values().filter(|run| !run.state.has_ended()).count();
            ensure!(
                unfinished < MOST_UNFINISHED,
                "{MOST_UNFINISHED} runs have yet to end; wait, or cancel some"
            );
            let mismatch = view.leading().and_then(|leader| leader.mismatch(&config.key));
            match mismatch.or_else(|| view.why_full()) {
                Some(why) => bail!("refused: {why}"),
                None => Ok(()),
            }
        })
    }

    /// Finds a sweep that was submitted under this name by a command that was killed, and that can still give a
    /// result.
    pub fn find_sweep(&self, name: &str) -> Option<u64> {
        let view = self.store.view.borrow();
        let can_give_result = |run: &&Run| match run.state {
            State::Queued | State::Running => !view.cancelled.contains(&run.id),
            State::Done => !view.fetched.contains(&run.id),
            _ => false,
        };
        view.runs
            .values()
            .filter(|run| run.sweep.as_deref() == Some(name))
            .find(can_give_result)
            .map(|run| run.id)
    }

    /// Uploads the submission `packed`, queues its run, and returns the run's number. `wanted` has what
    /// the user has asked for.
    pub async fn submit(&self, wanted: Run, packed: &[u8]) -> Result<u64> {
        let Store { config, etcd, .. } = &self.store;
        self.check_submission(packed)?;
        let id = self.retry(async || etcd.count(keys::COUNT).await).await?;
        let run = Run {
            format: FORMAT,
            id,
            proof: Run::proof_of(id, packed, &config.key),
            submitted: etcd.date(),
            bytes: packed.len() as u64,
            output_hash: Some(0),
            submission_pieces: packed.len().div_ceil(self.store.bucket.piece_size()) as u64,
            ..wanted
        };
        if let Err(error) = self.upload(run, packed).await {
            // The leader then removes the partial upload, which may be what has filled the storage.
            self.best_effort(self.write(Condition::Writes(keys::run(id), 1), keys::delete_run(id))).await;
            return Err(error);
        }
        // Wait until the view shows the run. If the client was cut off meanwhile, the run may have been
        // pruned already and will never show, so ask etcd too.
        while etcd
            .within(NOTICEABLE_WAIT, self.store.wait_until(|view| view.runs.contains_key(&id)))
            .await
            .is_none()
        {
            let exists = self.write(Condition::Exists(keys::run(id)), Vec::new()).await?;
            ensure!(exists, "run {id} was deleted while this client was out of touch");
        }
        Ok(id)
    }

    /// Writes the record as `uploading`, then the pieces, and then the record as `queued`.
    async fn upload(&self, mut run: Run, packed: &[u8]) -> Result<()> {
        let config = &self.store.config;
        let key = keys::run(run.id);
        let written = |times| Condition::Writes(key.clone(), times);
        self.write(written(0), vec![Change::Put(key.clone(), run.json())]).await?;
        let mut limits = TransferLimits::new(config.timeout);
        for (number, piece) in (0..).zip(packed.chunks(self.store.bucket.piece_size())) {
            let name = objects::submission(&run, number);
            self.retry_transfer(&mut limits, async |_, time_limit| {
                self.store.put_piece(&name, piece, time_limit).await
            })
            .await?;
        }
        run.state = State::Queued;
        self.write(written(1), vec![Change::Put(key.clone(), run.json())]).await?;
        Ok(())
    }

    /// Waits until `look` returns a value for the run. Fails if the run is gone, or etcd stays out of reach.
    async fn wait_for_run<T>(&self, id: u64, mut look: impl FnMut(&View, &Run) -> Option<T>) -> Result<T> {
        let found = self.store.wait_for(|view| match view.runs.get(&id) {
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
                self.store.wait_until(|view| view.etcd_error.is_some()).await;
                let is_back = self.store.wait_until(|view| view.etcd_error.is_none());
                if self.store.etcd.within(self.longest_outage(), is_back).await.is_none() {
                    return self.unreachable_error();
                }
            }
        };
        tokio::select! { biased; found = found => found, error = outage => Err(error) }
    }

    /// The run's record as it is now.
    pub async fn record(&self, id: u64) -> Result<Run> {
        self.wait_for_run(id, |_, run| Some(run.clone())).await
    }

    /// Asks the leader to end a run. Returns the run's state once it has ended, or at once if it is still
    /// uploading, there is no leader or the storage fails.
    pub async fn cancel(&self, id: u64) -> Result<State> {
        if !self.record(id).await?.state.has_ended() {
            self.write(Condition::Exists(keys::run(id)), vec![Change::Put(keys::cancel(id), Vec::new())])
                .await?;
        }
        let is_settled = |view: &View, run: &Run| {
            run.state.has_ended()
                || run.state == State::Uploading
                || view.leader.is_none()
                || view.storage_problem().is_some()
        };
        self.wait_for_run(id, |view, run| is_settled(view, run).then_some(run.state)).await
    }

    /// Keeps a run from being pruned, or ends that.
    pub async fn keep(&self, id: u64, is_kept: bool) -> Result<()> {
        let change =
            if is_kept { Change::Put(keys::kept(id), Vec::new()) } else { Change::Delete(keys::kept(id)) };
        let exists = self.write(Condition::Exists(keys::run(id)), vec![change]).await?;
        ensure!(exists, BadRequest(format!("run {id} has been pruned or deleted")));
        Ok(())
    }

    /// Calls `show` with the run's record after each change of the view, for ever.
    pub async fn watch(&self, id: u64, mut show: impl FnMut(&Run)) -> Infallible {
        self.store
            .wait_for(|view| {
                view.runs.get(&id).inspect(|run| show(run));
                None
            })
            .await
    }

    /// Removes a run whatever its state. It needs neither a leader nor room in etcd. A leader then frees its storage.
    pub async fn delete(&self, id: u64) -> Result<()> {
        self.write(Condition::Exists(keys::run(id)), keys::delete_run(id)).await.map(drop)
    }
}
