//! The leader's writes to etcd. Each holds only while its term does, so a deposed leader changes nothing.

use std::ops::Range;

use tracing::{info, warn};
use tryst_common::hash;
use tryst_coordinator::End;
use tryst_runtime::child::Fault;

use super::archive::closing_without_outcome;
use super::daemon::Daemon;
use super::host::{Change, Clock, Etcd, Guard, Machine, Transaction, Verdict};
use super::keys;
use super::pace::Pace;
use super::records::{Run, State, clipped};
use super::store::PAUSE_AFTER_ERROR;

/// What etcd is taken to spend on a key, beyond its value.
const KEY_BYTES: usize = 200;

/// etcd's record of a run is not the one that the leader has in hand: the run has been deleted, or etcd
/// has been restored from a snapshot. The leader must drop its copy, and go on from etcd's.
pub struct Stale;

pub type Written = Result<(), Stale>;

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
    /// Tries until etcd has taken it, and never returns to a leader that has been deposed.
    /// The count of writes keeps a try that timed out from taking effect after a later one.
    async fn write(&self, run: &Run, changes: Vec<Change>, pace: &mut Pace) -> Written {
        let (etcd, guard) = (&self.daemon.store.etcd, Guard::Writes(keys::run(run.id), run.writes));
        let transaction = Transaction { term: Some(self.term), guard: Some(guard), changes };
        let mut has_warned = false;
        loop {
            match pace.call(etcd, async |_, patience| etcd.commit(&transaction, patience).await).await {
                Ok(Verdict::Applied) => return Ok(()),
                Ok(Verdict::Outdated) => return Err(Stale),
                Ok(Verdict::Deposed) => std::future::pending().await,
                Err(error) if !has_warned => {
                    has_warned = true;
                    warn!(run = run.id, error = format!("{error:#}"), "cannot write; the run waits");
                }
                Err(_) => etcd.sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    /// Tries until etcd answers.
    pub async fn read(&self, keys: Range<String>, pace: &mut Pace) -> Vec<Vec<u8>> {
        let etcd = &self.daemon.store.etcd;
        loop {
            match pace
                .call(etcd, async |most, patience| etcd.values(keys.clone(), most, patience).await)
                .await
            {
                Ok(values) => return values,
                Err(_) => etcd.sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    /// The output counts only once the record does, which goes with its last piece.
    pub async fn save(&self, run: &mut Run, output: &[u8]) -> Written {
        let (store, mut changes) = (&self.daemon.store, Vec::new());
        let mut pace = Pace::new(store.config.timeout);
        for piece in output.chunks(store.etcd.piece_size()) {
            if !changes.is_empty() {
                self.write(run, std::mem::take(&mut changes), &mut pace).await?;
            }
            changes.push(Change::Put(keys::output(run.id, run.output_pieces), piece.to_vec()));
            run.output_pieces += 1;
            run.output_hash = run.output_hash.map(|earlier| hash::named(earlier, piece));
            run.bytes += (piece.len() + KEY_BYTES) as u64;
        }
        let key = keys::run(run.id);
        changes.push(Change::Put(key.clone(), run.json()));
        if self.write(run, changes, &mut pace).await.is_err() {
            // The guard also fails if a try that seemed to time out has taken effect.
            let stored = self.read(key.clone()..key + "\0", &mut pace).await;
            if stored != [run.json()] {
                return Err(Stale);
            }
        }
        run.writes += 1;
        Ok(())
    }

    /// `output` ends in the summary.
    pub async fn end(&self, run: &mut Run, state: State, error: Option<&str>, output: &[u8]) -> Written {
        (run.state, run.error, run.ended) = (state, error.map(clipped), Some(self.daemon.store.etcd.date()));
        self.save(run, output).await?;
        info!(run = run.id, state = state.name(), error = run.error, "ended");
        Ok(())
    }

    /// Ends a run that has no director to sum it up.
    pub async fn cut_short(&self, run: &mut Run, state: State, error: &str) -> Written {
        let end = if state == State::Cancelled { End::Interrupted } else { End::Error };
        let output = closing_without_outcome(run, end, error, self.daemon.store.etcd.date());
        self.end(run, state, Some(error), &output).await
    }

    pub async fn cancel(&self, run: &mut Run) -> Written {
        self.cut_short(run, State::Cancelled, "the run was cancelled").await
    }

    /// Queues a run for a replay, if it has a retry left. An outage of etcd is not held against it.
    pub async fn set_back(&self, run: &mut Run, Fault { mut why, is_asked_for }: Fault) -> Written {
        let (retries, is_after_outage) = (self.daemon.store.config.retries, self.daemon.is_after_outage());
        if is_after_outage {
            why += ", after an outage of etcd";
        }
        let uses_retry = !is_asked_for && !is_after_outage;
        warn!(run = run.id, why, uses_retry, "an attempt has failed");
        run.last_fault = Some(clipped(&why));
        if uses_retry && run.retries >= retries {
            let error = format!("{why}, and {retries} replays are used up");
            return self.cut_short(run, State::Abandoned, &error).await;
        }
        run.retries += u32::from(uses_retry);
        run.state = State::Queued;
        self.save(run, &[]).await
    }
}
