//! Experiments: a model at many points, each under the same seeds.

pub mod figures;
mod journal;
mod output;
pub mod points;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Context, Result};
use serde_json::Value as Json;

use self::figures::{Estimate, Precision, figure};
use self::journal::{Entry, Journal};
pub use self::output::Output;
use self::points::Point;

pub struct Sweep {
    pub points: Vec<Point>,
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
            let next = AtomicUsize::new(0);
            let work = || {
                while let Some(&&(point, seed)) = missing.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let entry = self.replicate(point, seed)?;
                    if is_interrupted.load(Ordering::Relaxed) {
                        break;
                    }
                    journal().add(entry)?;
                    tell(runs.len() - missing.len().saturating_sub(next.load(Ordering::Relaxed)), runs.len());
                }
                anyhow::Ok(())
            };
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
        let estimate =
            |name: &String| Estimate::of(runs.iter().filter_map(|run| figure(run.as_ref().ok()?, name)));
        self.precision.is_none_or(|(precision, _)| {
            self.figures.iter().filter_map(estimate).all(|estimate| precision.is_met_by(estimate))
        })
    }

    /// Each is a process of its own, so that no failure can take the others with it.
    fn replicate(&self, point: &Point, seed: u64) -> Result<Entry> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["run", "--json", "--seed", &seed.to_string()]);
        self.cluster.iter().for_each(|config| _ = command.arg("--cluster").arg(config));
        let mut messages = tempfile::tempfile()?;
        let ran = command
            .args(&point.arguments)
            .stdin(Stdio::null())
            .stderr(messages.try_clone()?)
            .output()
            .context("cannot start a run")?;
        let summary = serde_json::from_slice::<Json>(&ran.stdout).ok();
        let outcome = match summary {
            Some(Json::Object(mut summary)) if ran.status.success() => {
                summary.retain(|key, _| {
                    ["end", "deadlock", "time", "digest", "counts", "stats"].contains(&&**key)
                });
                Ok(Json::Object(summary))
            }
            _ => {
                std::io::Seek::rewind(&mut messages)?;
                let lines = std::io::BufRead::lines(std::io::BufReader::new(messages)).map_while(Result::ok);
                let said = lines.filter_map(|line| line.strip_prefix("error: ").map(str::to_owned)).last();
                Err(said.unwrap_or_else(|| format!("it ended with {}", ran.status)))
            }
        };
        Ok(Entry { point: point.key.clone().unwrap_or_default(), seed, outcome })
    }
}
