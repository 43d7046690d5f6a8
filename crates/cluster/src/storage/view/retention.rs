//! Which ended runs must stay, and when they fill the store.
//!
//! A result is *protected* until somebody has fetched it, while anybody reads it, and while it is kept. The leader
//! prunes only the others, and starts no new run while protected results fill the store.

use std::cmp::Reverse;

use super::View;
use crate::storage::records::Run;
use crate::storage::transaction::Refusal;

/// The most protected results. Every process loads every run's record, so their number needs a limit as well
/// as their size.
const MOST_PROTECTED: usize = 10_000;

impl View {
    fn is_protected(&self, run: &Run) -> bool {
        let is_being_read = self.readers.range((run.id, 0)..=(run.id, u64::MAX)).next().is_some();
        is_being_read || self.kept.contains(&run.id) || !self.fetched.contains(&run.id)
    }

    fn ended_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(|run| run.state.has_ended())
    }

    /// A message, if the protected results have reached the leader's `keep_size` or the limit on their
    /// number.
    pub(crate) fn why_results_fill_store(&self) -> Option<String> {
        let keep_bytes = self.leading()?.keep_bytes?;
        let mut count = 0;
        let mut bytes = 0;
        for run in self.ended_runs().filter(|run| self.is_protected(run)) {
            count += 1;
            bytes += run.bytes;
        }
        let limit = if bytes >= keep_bytes {
            format!("fill `keep_size`, which is {} MiB", keep_bytes >> 20)
        } else if count >= MOST_PROTECTED {
            format!("have reached their limit of {MOST_PROTECTED}")
        } else {
            return None;
        };
        Some(format!(
            "the store is full: results that are kept or that nobody has fetched {limit}; \
             `tryst runs` lists them, and `tryst results ID` or `tryst delete ID` makes room"
        ))
    }

    /// Why the leader cannot use the storage, if it cannot.
    pub fn storage_problem(&self) -> Option<String> {
        self.leading()?.storage_problem.clone()
    }

    /// Why the store can take no new run, if it cannot: etcd is at its quota, the storage fails, or results fill it.
    pub fn why_full(&self) -> Option<String> {
        if self.is_over_quota {
            Some(Refusal::Full.to_string())
        } else {
            self.storage_problem().or_else(|| self.why_results_fill_store())
        }
    }

    /// The fetched runs that exceed the limits. A sweep has its results in its own folder, so its runs go
    /// first, and then those that ended longest ago. At least one fetched run is always kept.
    pub(crate) fn prunable(&self, keep_runs: usize, keep_bytes: u64) -> Vec<&Run> {
        let (protected, mut fetched): (Vec<_>, Vec<_>) =
            self.ended_runs().partition(|run| self.is_protected(run));
        fetched.sort_by_key(|run| (run.sweep.is_some(), Reverse((run.ended, run.id))));
        let mut bytes: u64 = protected.iter().map(|run| run.bytes).sum();
        let mut prunable = Vec::new();
        for (kept, run) in fetched.into_iter().enumerate() {
            bytes += run.bytes;
            if kept > 0 && (kept >= keep_runs || bytes > keep_bytes) {
                prunable.push(run);
            }
        }
        prunable
    }
}
