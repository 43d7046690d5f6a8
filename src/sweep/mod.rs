//! The engine of `tryst sweep`: it runs a model at many points, each under the same seeds.
//!
//! A *point* is one setting of the parameters (`points/`), and a *replication* is one run of a point with one
//! seed (`replication.rs`), which a `runner.rs` has a process make. `rounds.rs` says which runs are needed, and
//! [`Sweep::run`] makes those that `journal.rs` does not have yet. On a cluster, `crate::job` does that. [`Analysis`] then
//! turns the runs into estimates, tables and a page.

mod analysis;
mod drift;
pub mod figures;
pub mod journal;
pub mod misspelling;
mod page;
pub mod points;
pub mod pool;
pub mod precision;
pub mod replication;
pub mod rounds;
pub mod runner;
mod table;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tryst_coordinator::figures::figure;
use tryst_report::own_files::OwnFile;

pub use self::analysis::{Analysis, Goal};
use self::journal::Journal;
use self::points::{Files, Point};
use self::pool::lock;
use self::precision::Precision;
use self::rounds::Rounds;
use self::runner::Runner;

/// What to run.
#[derive(Serialize, Deserialize)]
pub struct Sweep {
    /// The model's name.
    pub name: String,
    pub points: Vec<Point>,
    pub files: Files,
    /// Whether the first setting of each point is a label, and not a parameter.
    pub has_labels: bool,
    pub first_seed: u64,
    /// How many seeds each point gets at first.
    pub seeds: u64,
    /// The precision to reach, and the most seeds that a point may spend on it.
    pub precision: Option<(Precision, u64)>,
    /// The figures that the user asked for. If there are none, the tables have each statistic's mean and the
    /// end time.
    pub figures: Vec<String>,
    pub goals: Vec<Goal>,
    /// Whether each point warms up only once, with the first seed, and all its runs branch from there.
    pub warms_once: bool,
}

/// A point's runs, by seed: each one's summary, or why it failed.
pub type Replications = Vec<Result<Json, String>>;

/// The names of the statistics that any run has.
fn statistics(runs: &[Replications]) -> BTreeSet<String> {
    let tables = runs.iter().flatten().flatten().filter_map(|summary| summary["stats"].as_object());
    tables.flat_map(|stats| stats.keys().cloned()).collect()
}

impl Sweep {
    /// Makes all the runs on this machine, `jobs` at a time. Returns each point's runs, or `None` if the sweep was interrupted.
    ///
    /// `show_progress` is given how many runs are done, and how many are known to be needed.
    pub fn run(
        &self,
        folder: &Path,
        jobs: usize,
        is_trusted: bool,
        is_interrupted: &AtomicBool,
        show_progress: impl Fn(usize, usize) + Sync,
    ) -> Result<Option<Vec<Replications>>> {
        let journal = Mutex::new(Journal::open(folder, &OwnFile::OF_A_SWEEP)?);
        let runner = Runner::new(&self.files, self.warm_seed(), jobs, None, is_trusted)?;
        let mut rounds = Rounds::new(self);
        loop {
            let (missing, needed) = (rounds.missing(lock(&journal).known()), rounds.needed());
            let make = |&(point, seed): &(&Point, u64), is_stopping: &dyn Fn() -> bool| {
                runner.replicate(point, seed, &is_stopping)
            };
            let show = |made| show_progress(needed - missing.len() + made, needed);
            if !pool::make_all(&missing, jobs, &journal, is_interrupted, make, show)? {
                return Ok(None);
            }
            if let Some(runs) = rounds.finish(lock(&journal).known())? {
                return Ok(Some(runs));
            }
        }
    }

    /// The seed of each point's warm-up, if its runs branch from one.
    pub fn warm_seed(&self) -> Option<u64> {
        self.warms_once.then_some(self.first_seed)
    }

    fn meets_precision(&self, runs: &Replications) -> bool {
        let values = |name: &String| {
            runs.iter().filter_map(|run| figure(run.as_ref().ok()?, name)).collect::<Vec<_>>()
        };
        self.precision
            .is_none_or(|(precision, _)| self.figures.iter().all(|name| precision.is_met_by(&values(name))))
    }
}
