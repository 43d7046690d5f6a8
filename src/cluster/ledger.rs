//! The leader's writes to etcd. Each holds only while its term does, so a deposed leader changes nothing.

use etcd_client::{Compare, CompareOp, DeleteOptions, Txn, TxnOp, TxnOpResponse};
use tokio::time::sleep;
use tracing::{info, warn};
use tryst_coordinator::End;

use super::archive::closing_lines;
use super::daemon::Daemon;
use super::records::{Run, State, brief, now_in_millis};
use super::store::{Data, PAUSE_AFTER_ERROR, PIECE};
use crate::cli::summary::{Facts, Summary};
use crate::engine::child::Fault;

/// What etcd is taken to spend on a key, beyond its value.
const KEY_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub struct Ledger<'a> {
    pub daemon: &'a Daemon,
    pub term: i64,
}

impl Ledger<'_> {
    /// Tries until it has been done, and never returns to a leader that has been deposed.
    /// The count of writes keeps a try that timed out from taking effect after a later one.
    async fn write(&self, run: u64, writes: i64, operations: Vec<TxnOp>) {
        let store = &self.daemon.store;
        let once = Txn::new()
            .when([Compare::version(store.live("runs", run), CompareOp::Equal, writes)])
            .and_then(operations);
        let fenced = Txn::new()
            .when([Compare::create_revision(store.leader_key(), CompareOp::Equal, self.term)])
            .and_then([TxnOp::txn(once)]);
        for tries in 0.. {
            match store.txn(fenced.clone()).await.map(|done| done.op_responses()) {
                Ok(done) if matches!(done[..], [TxnOpResponse::Txn(_)]) => return,
                Ok(_) => std::future::pending().await,
                Err(error) if tries == 0 => {
                    warn!(run, error = format!("{error:#}"), "cannot write; the run waits")
                }
                Err(_) => sleep(PAUSE_AFTER_ERROR).await,
            }
        }
    }

    /// The output counts only once the record does, which goes with its last piece.
    pub async fn save(&self, run: &mut Run, output: &[u8]) {
        let (store, mut operations) = (&self.daemon.store, Vec::new());
        for piece in output.chunks(PIECE) {
            if !operations.is_empty() {
                self.write(run.id, run.writes, std::mem::take(&mut operations)).await;
            }
            operations.push(TxnOp::put(
                store.piece_key(run.id, Data::Output, run.output_pieces),
                piece,
                None,
            ));
            run.output_pieces += 1;
            run.bytes += (piece.len() + KEY_BYTES) as u64;
        }
        operations.push(TxnOp::put(
            store.live("runs", run.id),
            serde_json::to_vec(run).expect("a record is plain data"),
            None,
        ));
        self.write(run.id, run.writes, operations).await;
        run.writes += 1;
    }

    /// `output` ends in the summary.
    pub async fn end(&self, run: &mut Run, state: State, error: Option<&str>, output: &[u8]) {
        (run.state, run.error, run.ended) = (state, error.map(brief), Some(now_in_millis()));
        self.save(run, output).await;
        info!(run = run.id, state = state.name(), error = run.error, "ended");
    }

    /// Ends a run that has no director to sum it up.
    pub async fn cut_short(&self, run: &mut Run, state: State, error: &str) {
        let end = if state == State::Cancelled { End::Interrupted } else { End::Error };
        let summary =
            Summary::short(end, error, run.progress.time, format!("{:016x}", run.mark.hash), Facts::of(run));
        let output = closing_lines(&summary, "");
        self.end(run, state, Some(error), &output).await;
    }

    pub async fn cancel(&self, run: &mut Run) {
        self.cut_short(run, State::Cancelled, "the run was cancelled").await;
    }

    /// Queues a run for a replay, if it has a retry left.
    pub async fn set_back(&self, run: &mut Run, fault: Fault) {
        let retries = self.daemon.store.config.retries;
        warn!(run = run.id, why = fault.why, uses_retry = !fault.is_asked_for, "an attempt has failed");
        run.last_fault = Some(brief(&fault.why));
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
        let store = &self.daemon.store;
        let data = TxnOp::delete(store.data_prefix(run), Some(DeleteOptions::new().with_prefix()));
        let records = ["runs", "cancel"].map(|folder| TxnOp::delete(store.live(folder, run), None));
        self.write(run, writes, records.into_iter().chain([data]).collect()).await;
    }
}
