//! What a sweep's runs say of each point.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::Value as Json;
use tryst_common::text::counted;
use tryst_report::guard::OwnFile;

use super::figures::{Estimate, ends_in_circle, figure, figure_with_open, front};
use super::points::Point;
use super::{Replications, Sweep, statistics};

/// Of points with failures, of those with circles, and of warnings.
const MOST_REMARKS: usize = 10;

pub struct Output<'a> {
    pub(super) sweep: &'a Sweep,
    pub(super) runs: &'a [Replications],
    pub(super) figures: Vec<String>,
    statistics: BTreeSet<String>,
    /// Each figure of the Pareto front, with 1 to minimise it or -1 to maximise it.
    pub(super) goals: &'a [(String, f64)],
    pub(super) is_on_front: Vec<bool>,
}

pub(super) fn warnings_of(summary: &Json) -> impl Iterator<Item = &str> {
    summary["warnings"].as_array().into_iter().flatten().filter_map(Json::as_str)
}

impl<'a> Output<'a> {
    pub fn new(sweep: &'a Sweep, runs: &'a [Replications], goals: &'a [(String, f64)]) -> Self {
        let statistics = statistics(runs);
        let all = || statistics.iter().cloned().chain(["time".to_owned()]).collect();
        let figures = if sweep.figures.is_empty() { all() } else { sweep.figures.clone() };
        let mut output = Self { sweep, runs, figures, statistics, goals, is_on_front: Vec::new() };
        if !goals.is_empty() {
            let mut costs: Vec<_> = (0..runs.len()).map(|point| output.costs(point)).collect();
            // Figures with a warning may mean nothing, so they count only if there are no others.
            if (0..runs.len()).any(|point| costs[point].is_some() && output.warned(point) == 0) {
                (0..runs.len())
                    .filter(|&point| output.warned(point) > 0)
                    .for_each(|point| costs[point] = None);
            }
            output.is_on_front = front(&costs);
        }
        output
    }

    /// `None` for a point that cannot be the best: it lacks a figure, or has runs that fail or end in a circle.
    fn costs(&self, point: usize) -> Option<Vec<f64>> {
        if self.circles(point) > 0 || self.runs[point].iter().any(Result::is_err) {
            return None;
        }
        let cost = |(name, sign): &(String, f64)| {
            self.estimate(point, name)?;
            let of_run = if *sign > 0.0 { figure_with_open } else { figure };
            Some(
                sign * self
                    .pool(name, self.summaries(point).filter_map(|summary| of_run(summary, name)))?
                    .mean,
            )
        };
        self.goals.iter().map(cost).collect()
    }

    fn summaries(&self, point: usize) -> impl Iterator<Item = &'a Json> + use<'a> {
        self.runs[point].iter().flatten()
    }

    /// How many of a point's runs end in a circle of waits.
    pub(super) fn circles(&self, point: usize) -> usize {
        self.summaries(point).filter(|summary| ends_in_circle(summary)).count()
    }

    /// How many of them have a warning.
    pub(super) fn warned(&self, point: usize) -> usize {
        self.summaries(point).filter(|summary| warnings_of(summary).next().is_some()).count()
    }

    /// A circle is a fault of the design, unless the sweep is there to count them.
    pub fn has_unasked_circles(&self) -> bool {
        !self.sweep.figures.iter().any(|name| name == "cycle")
            && (0..self.runs.len()).any(|point| self.circles(point) > 0)
    }

    pub(super) fn statistic_of<'n>(&self, name: &'n str) -> &'n str {
        name.rsplit_once('.')
            .filter(|_| !self.statistics.contains(name))
            .map_or(name, |(statistic, _)| statistic)
    }

    /// How a figure that is an extreme is taken over the seeds.
    fn extreme(&self, name: &str) -> Option<fn(f64, f64) -> f64> {
        match &name[self.statistic_of(name).len()..] {
            ".max" | ".oldest" => Some(f64::max),
            ".min" => Some(f64::min),
            _ => None,
        }
    }

    fn pool(&self, name: &str, values: impl Iterator<Item = f64>) -> Option<Estimate> {
        match self.extreme(name) {
            Some(pick) => Estimate::of_extreme(values, pick),
            None => Estimate::of(values),
        }
    }

    fn values(&self, point: usize, name: &str) -> impl Iterator<Item = Option<f64>> {
        self.runs[point].iter().map(move |run| figure(run.as_ref().ok()?, name))
    }

    pub(super) fn estimate(&self, point: usize, name: &str) -> Option<Estimate> {
        self.pool(name, self.values(point, name).flatten())
    }

    /// From the first point. A mean's is taken seed by seed, so that what the two have in common drops out.
    pub(super) fn difference(&self, point: usize, name: &str) -> Option<Estimate> {
        if point == 0 {
            return None;
        } else if self.extreme(name).is_some() {
            let own = self.estimate(point, name)?;
            return Some(Estimate { mean: own.mean - self.estimate(0, name)?.mean, ..own });
        }
        Estimate::of(
            self.values(point, name).zip(self.values(0, name)).filter_map(|(own, first)| Some(own? - first?)),
        )
    }

    /// If a figure's statistic has open waits or responses: how many a run has on average, and the oldest of all.
    pub(super) fn open(&self, point: usize, name: &str) -> Option<[f64; 2]> {
        let statistic = self.statistic_of(name);
        let part = |key| {
            self.summaries(point).map(move |summary| summary["stats"][statistic][key].as_f64().unwrap_or(0.0))
        };
        let count = Estimate::of(part("open"))?.mean;
        (count > 0.0).then(|| [count, part("oldest").fold(0.0, f64::max)])
    }

    /// A sentence about a point's runs. The first that has something to `tell` stands for all that do.
    fn first_of(
        &self,
        point: usize,
        verb: &str,
        tell: impl Fn(&Result<Json, String>) -> Option<String>,
    ) -> Option<String> {
        let (runs, settings) = (&self.runs[point], &self.sweep.points[point].settings);
        let (seed, first) =
            (self.sweep.first_seed..=u64::MAX).zip(runs).find_map(|(seed, run)| Some((seed, tell(run)?)))?;
        let which = match self.sweep.points[point].key {
            Ok(_) => format!(
                "{} of {} runs {verb}, first with seed {seed}",
                runs.iter().filter_map(tell).count(),
                runs.len()
            ),
            Err(_) => "it does not load".to_owned(),
        };
        let label = if settings.is_empty() { String::new() } else { Point::label(settings) + ": " };
        Some(format!("{label}{which}: {first}"))
    }

    /// What went wrong at the first points where something did, and how many more there are.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let mut all =
            (0..self.runs.len()).filter_map(|point| self.first_of(point, "failed", |run| run.clone().err()));
        let mut told: Vec<_> = all.by_ref().take(MOST_REMARKS).collect();
        let others = all.count() as u64;
        if others > 0 {
            told.push(format!("{} failed too; runs.csv says why", counted(others, "more point")));
        }
        told.into_iter()
    }

    /// What stands below the table: the circles of waits, and the runs' warnings.
    pub(super) fn remarks(&self) -> Vec<String> {
        let circle = |run: &Result<Json, String>| {
            let tasks = run.as_ref().ok().filter(|summary| ends_in_circle(summary))?["cycle"]
                .as_array()
                .into_iter()
                .flatten();
            Some(tasks.filter_map(Json::as_str).take(MOST_REMARKS).collect::<Vec<_>>().join(", "))
        };
        let circles =
            (0..self.runs.len()).filter_map(|point| self.first_of(point, "end in a circle of waits", circle));
        let mut remarks: Vec<_> =
            circles.take(MOST_REMARKS).map(|text| format!("deadlock: {text}")).collect();
        // Warnings that differ only in their numbers are told once.
        let mut told = BTreeSet::new();
        let warnings = self.runs.iter().flatten().flatten().flat_map(warnings_of);
        let new = warnings.filter(|warning| told.insert(warning.replace(|c: char| c.is_ascii_digit(), "")));
        remarks.extend(new.take(MOST_REMARKS).map(|warning| format!("warning: {warning}")));
        remarks
    }

    pub fn imprecise(&self) -> usize {
        self.runs.iter().filter(|runs| !self.sweep.is_precise(runs)).count()
    }

    pub fn write(&self, folder: &Path, title: &str) -> Result<()> {
        OwnFile::SweepTable.write_with(folder, |out| self.write_table(out))?;
        OwnFile::SweepRuns.write_with(folder, |out| self.write_runs(out))?;
        OwnFile::SweepPage.write(folder, &self.page(title))
    }
}
