//! The leader's writes to etcd. Each holds only while its term does, so a deposed leader changes nothing.

use tracing::{info, warn};
use tryst_coordinator::End;

use super::archive::closing_without_outcome;
use super::daemon::Daemon;
use super::host::{Change, Clock, Etcd, Guard, Machine, Transaction, Verdict};
use super::keys;
use super::records::{Run, State, clipped};
use super::store::PAUSE_AFTER_ERROR;
use crate::engine::child::Fault;

/// What etcd is taken to spend on a key, beyond its value.
const KEY_BYTES: usize = 200;

pub struct Ledger<'a, M: Machine> {
    pub daemon: &'a Daemon<M>,
    pub term: i64,
}

impl<M: Machine> Copy for Ledger<'_, M> {}

impl<M: Machine> Clone for Ledger<'_, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M: Machine> Ledger<'_, M> {
    /// Tries until it has been done, and never returns to a leader that has been deposed.
    /// The count of writes keeps a try that timed out from taking effect after a later one.
    async fn write(&self, run: u64, writes: i64, changes: Vec<Change>) {
        let (store, guard) = (&self.daemon.store, Some(Guard::Writes(keys::run(run), writes)));
        let transaction = Transaction { term: Some(self.term), guard, changes };
        for tries in 0.. {
            match store.commit(&transaction).await {
                Ok(Verdict::Applied | Verdict::Outdated) => return,
                Ok(Verdict::Deposed) => std::future::pending().await,
                Err(error) if tries == 0 => {
                    warn!(run, error = format!("{error:#}"), "cannot write; the run waits")
                }
                Err(_) => store.etcd.sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    /// The output counts only once the record does, which goes with its last piece.
    pub async fn save(&self, run: &mut Run, output: &[u8]) {
        let mut changes = Vec::new();
        for piece in output.chunks(self.daemon.store.etcd.piece_size()) {
            if !changes.is_empty() {
                self.write(run.id, run.writes, std::mem::take(&mut changes)).await;
            }
            changes.push(Change::Put(keys::output(run.id, run.output_pieces), piece.to_vec()));
            run.output_pieces += 1;
            run.bytes += (piece.len() + KEY_BYTES) as u64;
        }
        changes.push(Change::Put(keys::run(run.id), run.json()));
        self.write(run.id, run.writes, changes).await;
        run.writes += 1;
    }

    /// `output` ends in the summary.
    pub async fn end(&self, run: &mut Run, state: State, error: Option<&str>, output: &[u8]) {
        (run.state, run.error, run.ended) = (state, error.map(clipped), Some(self.daemon.store.etcd.date()));
        self.save(run, output).await;
        info!(run = run.id, state = state.name(), error = run.error, "ended");
    }

    /// Ends a run that has no director to sum it up.
    pub async fn cut_short(&self, run: &mut Run, state: State, error: &str) {
        let end = if state == State::Cancelled { End::Interrupted } else { End::Error };
        let output = closing_without_outcome(run, end, error, self.daemon.store.etcd.date());
        self.end(run, state, Some(error), &output).await;
    }

    pub async fn cancel(&self, run: &mut Run) {
        self.cut_short(run, State::Cancelled, "the run was cancelled").await;
    }

    /// Queues a run for a replay, if it has a retry left.
    pub async fn set_back(&self, run: &mut Run, fault: Fault) {
        let retries = self.daemon.store.config.retries;
        warn!(run = run.id, why = fault.why, uses_retry = !fault.is_asked_for, "an attempt has failed");
        run.last_fault = Some(clipped(&fault.why));
        if !fault.is_asked_for && run.retries >= retries {
            return self
                .cut_short(
                    run,
                    State::Abandoned,
                    &format!("{}, and {retries} replays are used up", fault.why),
                )
                .await;
        }
        run.retries += u32::from(!fault.is_asked_for);
        run.state = State::Queued;
        self.save(run, &[]).await;
    }

    /// It does nothing if the record has been written again since.
    pub async fn delete(&self, run: u64, writes: i64) {
        let records = [keys::run(run), keys::cancel(run)].map(Change::Delete);
        self.write(run, writes, records.into_iter().chain([Change::DeleteAll(keys::data(run))]).collect())
            .await;
    }
}
