//! What a cluster's bucket holds, and the calls that clients and the leader both make to it.
//!
//! ```text
//! NAME-ID/mark                                        shows that this is the cluster's storage
//! NAME-ID/runs/RUN-DATE/submission/PIECE
//! NAME-ID/runs/RUN-DATE/output/PIECE-TERM
//! NAME-ID/runs/RUN-DATE/checkpoints/TERM-WRITES/PIECE
//! ```
//!
//! An object counts only once a run's record names it. Each leader writes under its own term, so a deposed one can
//! neither replace an object nor have its own counted.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join_all;
use tryst_common::hash;

use super::etcd::Etcd;
use super::keys::STORAGE_ID;
use super::records::{Run, StoredCheckpoint};
use super::store::{PAUSE_AFTER_ERROR, Store};
use super::transaction::{Change, Condition, Transaction};

/// The folder that has a folder for each run.
pub const RUNS: &str = "runs";
const MARK: &str = "mark";

/// The date tells the run from another that had its number before etcd was restored from a snapshot.
pub fn folder_of(run: &Run) -> String {
    format!("{RUNS}/{}-{}", run.id, run.submitted)
}

pub fn submission(run: &Run, piece: u64) -> String {
    format!("{}/submission/{piece:010}", folder_of(run))
}

pub fn output(run: &Run, piece: u64) -> String {
    let writer = run.writers.iter().rfind(|writer| writer.first_piece <= piece);
    format!("{}/output/{piece:010}-{}", folder_of(run), writer.map_or(0, |writer| writer.term))
}

/// The folder that has a folder for each of a run's checkpoints.
pub fn checkpoints(run: &Run) -> String {
    format!("{}/checkpoints", folder_of(run))
}

pub fn checkpoint(run: &Run, checkpoint: &StoredCheckpoint, piece: u64) -> String {
    format!("{}/{}/{piece:010}", checkpoints(run), checkpoint.name)
}

/// Each call is tried once, within a time limit. Names are given without the cluster's folder.
impl<E: Etcd> Store<E> {
    /// Puts the cluster's folder before a name. The folder has an id from etcd, so that two clusters of one name never
    /// take each other's runs for litter.
    async fn full_name(&self, name: &str) -> Result<String> {
        loop {
            if let Some(id) = self.view.borrow().storage_id {
                return Ok(format!("{}-{id:016x}/{name}", self.config.name));
            }
            let moment = hash::absorb(self.etcd.date(), self.etcd.uptime().as_nanos() as u64);
            let id = self.config.endpoints.iter().fold(moment, hash::named);
            let condition = Some(Condition::Writes(STORAGE_ID.to_owned(), 0));
            let changes = vec![Change::Put(STORAGE_ID.to_owned(), id.to_string().into())];
            self.commit(&Transaction { term: None, condition, changes }).await?;
            self.etcd.within(PAUSE_AFTER_ERROR, self.wait_for(|view| view.storage_id)).await;
        }
    }

    async fn call<T>(&self, time_limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
        let result = self.etcd.within(time_limit, call).await.unwrap_or_else(|| Err(anyhow!("no answer")));
        result.with_context(|| format!("the storage at {}", self.bucket.place()))
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.bucket.get(self.full_name(name).await?).await
    }

    /// A folder that is not mounted looks like an empty one, and so does one that only this machine has.
    async fn ensure_marked(&self) -> Result<()> {
        let Some(place) = self.view.borrow().storage_place.clone() else { return Ok(()) };
        ensure!(
            self.get(MARK).await?.is_some(),
            "it is not the one in which the cluster keeps its runs, which a leader knew as {place}; \
                 mount that, or give all coordinators and clients the same [storage]"
        );
        Ok(())
    }

    pub(crate) async fn is_marked(&self, time_limit: Duration) -> Result<bool> {
        Ok(self.call(time_limit, self.get(MARK)).await?.is_some())
    }

    pub(crate) async fn check_mark(&self, time_limit: Duration) -> Result<()> {
        self.call(time_limit, self.ensure_marked()).await
    }

    /// Makes this the cluster's storage, unless the cluster's runs are elsewhere.
    pub(crate) async fn mark(&self, time_limit: Duration) -> Result<()> {
        let ends = {
            let view = self.view.borrow();
            let mut stored = view.runs.values().filter(|run| run.is_in_bucket());
            [stored.next(), stored.next_back()].map(|run| run.map(|run| submission(run, 0)))
        };
        let mark = async {
            let found = try_join_all(ends.iter().flatten().map(|name| self.get(name))).await?;
            ensure!(
                found.is_empty() || found.iter().any(Option::is_some),
                "it does not have the cluster's runs; mount the one that has, give all coordinators and clients the same \
                     [storage], or `tryst delete` every run"
            );
            self.bucket
                .put(self.full_name(MARK).await?, b"A tryst cluster keeps its runs here.\n".to_vec())
                .await
        };
        self.call(time_limit, mark).await
    }

    pub(crate) async fn put_piece(&self, name: &str, bytes: &[u8], time_limit: Duration) -> Result<()> {
        let put = async {
            self.bucket.put(self.full_name(name).await?, bytes.to_vec()).await?;
            self.ensure_marked().await
        };
        self.call(time_limit, put).await
    }

    /// Reads up to `most` of the pieces with these numbers, and stops at one that is missing.
    pub(crate) async fn get_pieces(
        &self,
        name: impl Fn(u64) -> String,
        numbers: Range<u64>,
        most: usize,
        time_limit: Duration,
    ) -> Result<Vec<Vec<u8>>> {
        let get = async {
            let names: Vec<_> = numbers.take(most).map(name).collect();
            let pieces = try_join_all(names.iter().map(|name| self.get(name))).await?;
            if pieces.contains(&None) {
                self.ensure_marked().await?;
            }
            Ok(pieces.into_iter().map_while(|piece| piece).collect())
        };
        self.call(time_limit, get).await
    }

    pub(crate) async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        self.call(self.config.timeout, async { self.bucket.folders(self.full_name(folder).await?).await })
            .await
    }

    /// A large folder may take several calls.
    pub(crate) async fn remove_folder(&self, folder: &str) -> Result<()> {
        self.call(self.config.timeout, async { self.bucket.remove(self.full_name(folder).await?).await })
            .await
    }
}
