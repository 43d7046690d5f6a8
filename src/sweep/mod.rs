//! Experiments: a model at many points, each under the same seeds.

pub mod figures;
mod journal;
mod output;
mod page;
pub mod points;
pub mod precision;
mod replication;
mod table;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Result, bail};
use serde_json::Value as Json;
use tryst_common::mistake;

use self::figures::{figure, split};
use self::journal::Journal;
pub use self::output::Output;
use self::points::Point;
use self::precision::Precision;
pub use self::replication::ClusterFailure;

pub struct Sweep {
    pub points: Vec<Point>,
    /// The first setting of each point is its label.
    pub has_labels: bool,
    /// The text of the model's files, which shows the names that its scripts may observe.
    pub model_text: String,
    pub first_seed: u64,
    pub seeds: u64,
    /// With the most seeds that may be spent on it.
    pub precision: Option<(Precision, u64)>,
    /// With none, each statistic's mean and the end time.
    pub figures: Vec<String>,
    pub jobs: usize,
    pub cluster: Option<PathBuf>,
}

/// A point's runs, by seed: each one's summary, or why it failed.
pub type Replications = Vec<Result<Json, String>>;

/// The names of the statistics that any run has.
fn statistics(runs: &[Replications]) -> BTreeSet<String> {
    let tables = runs.iter().flatten().flatten().filter_map(|summary| summary["stats"].as_object());
    tables.flat_map(|stats| stats.keys().cloned()).collect()
}

impl Sweep {
    /// `tell` hears how many runs are done, and how many are known to be needed. `None` if it was interrupted.
    pub fn run(
        &self,
        folder: &Path,
        is_interrupted: &AtomicBool,
        tell: impl Fn(usize, usize) + Sync,
    ) -> Result<Option<Vec<Replications>>> {
        let journal = Mutex::new(Journal::open(folder)?);
        let journal = || journal.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let mut wanted = vec![self.seeds; self.points.len()];
        loop {
            let runs = self.points.iter().zip(&wanted).filter(|(point, _)| point.key.is_ok());
            let runs: Vec<_> =
                runs.flat_map(|(point, &seeds)| self.seeds(seeds).map(move |seed| (point, seed))).collect();
            let missing: Vec<_> =
                runs.iter().filter(|(point, seed)| journal().get(point, *seed).is_none()).collect();
            let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
            let is_stopping = || is_interrupted.load(Ordering::Relaxed) || has_failed.load(Ordering::Relaxed);
            let make_runs = || {
                while !is_stopping()
                    && let Some(&&(point, seed)) = missing.get(next.fetch_add(1, Ordering::Relaxed))
                {
                    let entry = self.replicate(point, seed, folder, is_stopping)?;
                    // A run that was cut short has not failed, but one that came through is kept.
                    if entry.outcome.is_ok() || !is_stopping() {
                        journal().add(entry)?;
                    }
                    tell(runs.len() - missing.len().saturating_sub(next.load(Ordering::Relaxed)), runs.len());
                }
                anyhow::Ok(())
            };
            let work = || make_runs().inspect_err(|_| has_failed.store(true, Ordering::Relaxed));
            std::thread::scope(|scope| {
                let jobs: Vec<_> = (0..self.jobs).map(|_| scope.spawn(work)).collect();
                jobs.into_iter().try_for_each(|job| job.join().expect("a job does not panic"))
            })?;
            if is_interrupted.load(Ordering::Relaxed) {
                return Ok(None);
            }
            let of_point = |(point, &seeds): (&Point, _)| match &point.key {
                Ok(_) => self.seeds(seeds).filter_map(|seed| journal().get(point, seed).cloned()).collect(),
                Err(mistake) => vec![Err(mistake.clone())],
            };
            let all: Vec<Replications> = self.points.iter().zip(&wanted).map(of_point).collect();
            self.check_figures(&all)?;
            let further: Vec<_> =
                all.iter().zip(&wanted).map(|(runs, &seeds)| self.seeds_for(runs, seeds)).collect();
            if std::mem::replace(&mut wanted, further) == wanted {
                return Ok(Some(all));
            }
        }
    }

    fn seeds(&self, count: u64) -> impl Iterator<Item = u64> + use<> {
        (self.first_seed..=u64::MAX).take(count as usize)
    }

    /// Rounds do not depend on which run ends first, so a sweep too has one result.
    fn seeds_for(&self, runs: &Replications, seeds: u64) -> u64 {
        match self.precision {
            Some((_, most)) if !self.is_precise(runs) && runs.iter().all(Result::is_ok) => {
                (seeds + seeds.div_ceil(2)).min(most).max(seeds)
            }
            _ => seeds,
        }
    }

    fn is_precise(&self, runs: &Replications) -> bool {
        let values = |name: &String| {
            runs.iter().filter_map(|run| figure(run.as_ref().ok()?, name)).collect::<Vec<_>>()
        };
        self.precision
            .is_none_or(|(precision, _)| self.figures.iter().all(|name| precision.is_met_by(&values(name))))
    }

    /// Refuses a figure that is likely to be misspelt. A statistic that no run has sampled may still be meant.
    fn check_figures(&self, runs: &[Replications]) -> Result<()> {
        const KEYS: [&str; 14] = [
            "count", "mean", "min", "max", "sum", "sd", "p50", "p90", "p95", "p99", "last", "open", "oldest",
            "open_sum",
        ];
        const BUILT_IN: [&str; 6] = ["wait", "put_wait", "gave_up", "dropped", "response", "missed"];
        let Some(first) = runs.iter().flatten().flatten().next() else { return Ok(()) };
        let known = statistics(runs);
        let owners: BTreeSet<_> = known.iter().filter_map(|name| Some(name.rsplit_once('.')?.0)).collect();
        let is_possible = |name: &str| {
            let is_built_in =
                |(owner, last): (&str, &str)| owners.contains(owner) && BUILT_IN.contains(&last);
            let is_quoted = |quote: char| self.model_text.contains(&format!("{quote}{name}{quote}"));
            name.rsplit_once('.').is_some_and(is_built_in) || is_quoted('"') || is_quoted('\'')
        };
        for name in &self.figures {
            let (statistic, key) = split(first, name);
            let is_total = figure(&Json::Null, name).is_some();
            let is_part =
                KEYS.contains(&key) && (known.contains(statistic) || is_total && is_possible(statistic));
            if !(known.contains(name) || is_part || statistic == name && figure(first, name).is_some()) {
                let hint = mistake::hint(name, known.iter().map(String::as_str).chain(["time"]));
                bail!("no run has the figure `{name}`; {hint}");
            }
        }
        Ok(())
    }
}
