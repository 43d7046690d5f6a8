//! The leader's reads and writes of runs. etcd accepts each write only while the leader's term lasts, so a
//! deposed leader changes nothing.

use std::ops::Range;
use std::time::Duration;

use tracing::{info, warn};
use tryst_common::hash;
use tryst_coordinator::End;
use tryst_runtime::child::Fault;

use crate::clock::Clock;
use crate::daemon::Daemon;
use crate::machine::Machine;
use crate::storage::etcd::Etcd;
use crate::storage::output::packed_summary_without_outcome;
use crate::storage::records::{Run, State, Writer, truncated};
use crate::storage::store::PAUSE_AFTER_ERROR;
use crate::storage::transaction::{Change, CommitResult, Condition, Transaction};
use crate::storage::transfer::TransferLimits;
use crate::storage::{keys, objects};

/// etcd's record of a run is no longer the one that the leader last saw: the run has been deleted, or etcd
/// has been restored from a snapshot. The leader must drop its copy, and go on from etcd's.
pub struct StaleRecord;

pub type WriteResult = Result<(), StaleRecord>;

/// A coordinator during one of its terms as leader.
pub struct Leadership<'a, M: Machine> {
    pub daemon: &'a Daemon<M>,
    pub term: i64,
}

impl<M: Machine> Copy for Leadership<'_, M> {}

impl<M: Machine> Clone for Leadership<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Machine> Leadership<'_, M> {
    /// Retries until etcd answers. If the term is over it never returns, and the caller is dropped once the
    /// view shows that.
    ///
    /// The write is conditional on the record's count of writes. That keeps a try which timed out from taking
    /// effect after a later write.
    async fn write(&self, run: &Run, changes: Vec<Change>, limits: &mut TransferLimits) -> WriteResult {
        let etcd = &self.daemon.store.etcd;
        let condition = Condition::Writes(keys::run(run.id), run.writes);
        let transaction = Transaction { term: Some(self.term), condition: Some(condition), changes };
        let mut has_warned = false;
        loop {
            match limits.call(etcd, async |_, time_limit| etcd.commit(&transaction, time_limit).await).await {
                Ok(CommitResult::Applied) => return Ok(()),
                Ok(CommitResult::ConditionFailed) => return Err(StaleRecord),
                Ok(CommitResult::Deposed) => std::future::pending().await,
                Err(error) if !has_warned => {
                    has_warned = true;
                    warn!(run = run.id, error = format!("{error:#}"), "cannot write; the run waits");
                }
                Err(_) => etcd.sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    /// Reads the first values in a range of keys, retrying until etcd answers.
    pub async fn read(&self, keys: Range<String>, limits: &mut TransferLimits) -> Vec<Vec<u8>> {
        let etcd = &self.daemon.store.etcd;
        loop {
            match limits
                .call(etcd, async |most, time_limit| etcd.values(keys.clone(), most, time_limit).await)
                .await
            {
                Ok(values) => return values,
                Err(_) => etcd.sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    /// Repeats a call to the storage until it succeeds or the run is deleted. Meanwhile the member's record says why it waits.
    async fn use_storage<T>(
        &self,
        run: &Run,
        limits: &mut TransferLimits,
        call: impl AsyncFn(usize, Duration) -> anyhow::Result<T>,
    ) -> Result<T, StaleRecord> {
        let store = &self.daemon.store;
        let failure = self.daemon.storage_failure(run.id);
        loop {
            match limits.call(&store.etcd, &call).await {
                Ok(done) => return Ok(done),
                Err(error) => failure.note(&error),
            }
            store.etcd.sleep(PAUSE_AFTER_ERROR).await;
            if !store.view.borrow().runs.contains_key(&run.id) {
                return Err(StaleRecord);
            }
        }
    }

    pub async fn put_piece(&self, run: &Run, name: &str, bytes: &[u8]) -> WriteResult {
        let store = &self.daemon.store;
        let put = async |_, time_limit| store.put_piece(name, bytes, time_limit).await;
        self.use_storage(run, &mut TransferLimits::new(store.config.timeout), put).await
    }

    /// Reads and joins so many pieces, up to the first that is missing.
    pub async fn get_all(
        &self,
        run: &Run,
        name: impl Fn(u64) -> String,
        count: u64,
    ) -> Result<Vec<u8>, StaleRecord> {
        let store = &self.daemon.store;
        let mut limits = TransferLimits::new(store.config.timeout);
        let (mut all, mut next) = (Vec::new(), 0);
        while next < count {
            let get = async |most, time_limit| store.get_pieces(&name, next..count, most, time_limit).await;
            let pieces = self.use_storage(run, &mut limits, get).await?;
            if pieces.is_empty() {
                break;
            }
            next += pieces.len() as u64;
            all.extend(pieces.concat());
        }
        Ok(all)
    }

    /// Appends `output` to the run's stored output, and then writes the run's record. Readers take only the pieces that the
    /// record counts, so they see all of `output` or none.
    pub async fn save(&self, run: &mut Run, output: &[u8]) -> WriteResult {
        for piece in output.chunks(self.daemon.store.bucket.piece_size()) {
            if run.writers.last().is_none_or(|writer| writer.term != self.term) {
                run.writers.push(Writer { term: self.term, first_piece: run.output_pieces });
            }
            self.put_piece(run, &objects::output(run, run.output_pieces), piece).await?;
            run.output_pieces += 1;
            run.output_hash = run.output_hash.map(|earlier| hash::named(earlier, piece));
            run.bytes += piece.len() as u64;
        }
        self.write_record(run, Vec::new()).await
    }

    /// Writes the run's record, in one transaction with the other changes.
    pub async fn write_record(&self, run: &mut Run, mut changes: Vec<Change>) -> WriteResult {
        let mut limits = TransferLimits::new(self.daemon.store.config.timeout);
        let key = keys::run(run.id);
        changes.push(Change::Put(key.clone(), run.json()));
        if self.write(run, changes, &mut limits).await.is_err() {
            // The condition also fails if an earlier try timed out and yet took effect. Then etcd has exactly
            // this record.
            let stored = self.read(key.clone()..key + "\0", &mut limits).await;
            if stored != [run.json()] {
                return Err(StaleRecord);
            }
        }
        run.writes += 1;
        Ok(())
    }

    /// Gives a run its final state. `output` is the rest of its output, ending in the summary.
    pub async fn end(&self, run: &mut Run, state: State, error: Option<&str>, output: &[u8]) -> WriteResult {
        let store = &self.daemon.store;
        let date = store.etcd.date();
        run.state = state;
        run.error = error.map(truncated);
        // A run that is over its limit is stopped in the same way as a cancelled one.
        if let Some(limit) = run.exceeded_limit(&store.config, date).filter(|_| state == State::Cancelled) {
            run.state = State::Failed;
            run.error =
                Some(format!("the run has reached its limit of {} s of wall time", limit.as_secs_f64()));
        }
        run.ended = Some(date);
        let had_checkpoints = !std::mem::take(&mut run.checkpoints).is_empty();
        self.save(run, output).await?;
        if had_checkpoints {
            // If this fails they go with the run.
            store.remove_folder(&objects::checkpoints(run)).await.ok();
        }
        info!(run = run.id, state = run.state.name(), error = run.error, "ended");
        Ok(())
    }

    /// Ends a run with a short summary that the leader writes itself.
    pub async fn end_without_director(&self, run: &mut Run, state: State, error: &str) -> WriteResult {
        let end = if state == State::Cancelled { End::Interrupted } else { End::Error };
        let output = packed_summary_without_outcome(run, end, error, self.daemon.store.etcd.date());
        self.end(run, state, Some(error), &output).await
    }

    pub async fn cancel(&self, run: &mut Run) -> WriteResult {
        self.end_without_director(run, State::Cancelled, "the run was cancelled").await
    }

    /// After a fault, queues a run for a replay, or abandons it if its retries are used up. A fault that an
    /// operator or an outage of etcd caused uses up no retry.
    pub async fn requeue(&self, run: &mut Run, Fault { mut why, is_asked_for }: Fault) -> WriteResult {
        let retries = self.daemon.store.config.retries;
        let had_recent_outage = self.daemon.had_recent_outage();
        if had_recent_outage {
            why += ", after an outage of etcd";
        }
        let uses_retry = !is_asked_for && !had_recent_outage;
        warn!(run = run.id, why, uses_retry, "an attempt has failed");
        run.last_fault = Some(truncated(&why));
        if uses_retry && run.retries >= retries {
            let error = format!("{why}, and {retries} replays are used up");
            return self.end_without_director(run, State::Abandoned, &error).await;
        }
        run.retries += u32::from(uses_retry);
        run.state = State::Queued;
        self.save(run, &[]).await
    }
}
