//! The engine of `tryst sweep`: it runs a model at many points, each under the same seeds.
//!
//! A *point* is one setting of the parameters (`points/`), and a *replication* is one run of a point with one
//! seed (`replication.rs`). [`Sweep::run`] makes the runs that `journal.rs` does not have yet. [`Analysis`]
//! then turns them into estimates, tables and a page.

mod analysis;
mod figures;
mod journal;
mod misspelling;
mod page;
pub mod points;
pub mod precision;
mod replication;
mod table;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde_json::Value as Json;
use tryst_coordinator::figures::figure;

pub use self::analysis::{Analysis, Goal};
use self::journal::Journal;
use self::points::Point;
use self::precision::Precision;
pub use self::replication::ClusterFailure;

/// What to run.
pub struct Sweep {
    pub points: Vec<Point>,
    /// Whether the first setting of each point is a label, and not a parameter.
    pub has_labels: bool,
    /// The text of all the model's files, in which to look for the name of a statistic that no run has
    /// sampled.
    pub model_text: String,
    pub first_seed: u64,
    /// How many seeds each point gets at first.
    pub seeds: u64,
    /// The precision to reach, and the most seeds that a point may spend on it.
    pub precision: Option<(Precision, u64)>,
    /// The figures that the user asked for. If there are none, the tables have each statistic's mean and the
    /// end time.
    pub figures: Vec<String>,
    /// How many runs go on at once.
    pub jobs: usize,
    /// The config of the cluster to submit runs to.
    pub cluster: Option<PathBuf>,
}

/// A point's runs, by seed: each one's summary, or why it failed.
pub type Replications = Vec<Result<Json, String>>;

/// The names of the statistics that any run has.
fn statistics(runs: &[Replications]) -> BTreeSet<String> {
    let tables = runs.iter().flatten().flatten().filter_map(|summary| summary["stats"].as_object());
    tables.flat_map(|stats| stats.keys().cloned()).collect()
}

fn lock(journal: &Mutex<Journal>) -> MutexGuard<'_, Journal> {
    journal.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sweep {
    /// Makes the runs in rounds, adding seeds to each point until it meets the precision. Returns each
    /// point's runs, or `None` if the sweep was interrupted.
    ///
    /// `show_progress` is given how many runs are done, and how many are known to be needed.
    pub fn run(
        &self,
        folder: &Path,
        is_interrupted: &AtomicBool,
        show_progress: impl Fn(usize, usize) + Sync,
    ) -> Result<Option<Vec<Replications>>> {
        let journal = Mutex::new(Journal::open(folder)?);
        let mut seed_counts = vec![self.seeds; self.points.len()];
        loop {
            self.run_round(&seed_counts, &journal, folder, is_interrupted, &show_progress)?;
            if is_interrupted.load(Ordering::Relaxed) {
                return Ok(None);
            }
            let runs = self.collect_runs(&seed_counts, &lock(&journal));
            misspelling::check(&self.figures, &self.model_text, &runs)?;
            let next_counts: Vec<_> = runs
                .iter()
                .zip(&seed_counts)
                .map(|(runs, &count)| self.next_seed_count(runs, count))
                .collect();
            if next_counts == seed_counts {
                return Ok(Some(runs));
            }
            seed_counts = next_counts;
        }
    }

    /// Makes the runs that the journal lacks for each point to have its count of seeds, `jobs` at a time.
    fn run_round(
        &self,
        seed_counts: &[u64],
        journal: &Mutex<Journal>,
        folder: &Path,
        is_interrupted: &AtomicBool,
        show_progress: &(impl Fn(usize, usize) + Sync),
    ) -> Result<()> {
        let mut needed = 0;
        let mut missing = Vec::new();
        for (point, &count) in self.points.iter().zip(seed_counts).filter(|(point, _)| point.key.is_ok()) {
            for seed in self.seeds(count) {
                needed += 1;
                if lock(journal).get(point, seed).is_none() {
                    missing.push((point, seed));
                }
            }
        }
        // The index in `missing` of the next run that no thread has taken.
        let next = AtomicUsize::new(0);
        let has_failed = AtomicBool::new(false);
        let is_stopping = || is_interrupted.load(Ordering::Relaxed) || has_failed.load(Ordering::Relaxed);
        let make_runs = || {
            while !is_stopping()
                && let Some(&(point, seed)) = missing.get(next.fetch_add(1, Ordering::Relaxed))
            {
                let entry = self.replicate(point, seed, folder, is_stopping)?;
                // A run that fails while the sweep is stopping was interrupted, which is no result to keep.
                if entry.outcome.is_ok() || !is_stopping() {
                    lock(journal).add(entry)?;
                }
                let not_begun = missing.len().saturating_sub(next.load(Ordering::Relaxed));
                show_progress(needed - not_begun, needed);
            }
            anyhow::Ok(())
        };
        let work = || make_runs().inspect_err(|_| has_failed.store(true, Ordering::Relaxed));
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..self.jobs).map(|_| scope.spawn(work)).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("a job does not panic"))
        })
    }

    /// Each point's runs from the journal. A point whose model does not load gets that error as its one run.
    fn collect_runs(&self, seed_counts: &[u64], journal: &Journal) -> Vec<Replications> {
        let of_point = |(point, &count): (&Point, _)| match &point.key {
            Ok(_) => self.seeds(count).filter_map(|seed| journal.get(point, seed).cloned()).collect(),
            Err(mistake) => vec![Err(mistake.clone())],
        };
        self.points.iter().zip(seed_counts).map(of_point).collect()
    }

    fn seeds(&self, count: u64) -> impl Iterator<Item = u64> + use<> {
        (self.first_seed..=u64::MAX).take(count as usize)
    }

    /// How many seeds a point should have after the next round: half as many again while it falls short of
    /// the precision. This is decided only between rounds, so the result does not depend on which run ends
    /// first.
    fn next_seed_count(&self, runs: &Replications, seeds: u64) -> u64 {
        match self.precision {
            Some((_, most)) if !self.meets_precision(runs) && runs.iter().all(Result::is_ok) => {
                (seeds + seeds.div_ceil(2)).min(most).max(seeds)
            }
            _ => seeds,
        }
    }

    fn meets_precision(&self, runs: &Replications) -> bool {
        let values = |name: &String| {
            runs.iter().filter_map(|run| figure(run.as_ref().ok()?, name)).collect::<Vec<_>>()
        };
        self.precision
            .is_none_or(|(precision, _)| self.figures.iter().all(|name| precision.is_met_by(&values(name))))
    }
}
