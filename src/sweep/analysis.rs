//! Turns a sweep's runs into estimates for each point, a Pareto front, and remarks on what went wrong.
//! `table.rs` and `page.rs` lay these out.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tryst_common::text::counted;
use tryst_coordinator::figures::extreme_of;
use tryst_coordinator::figures::{
    ends_in_circle, figure, figure_with_open, properties, requirements, unmet_requirements,
};
use tryst_report::own_files::OwnFile;

use super::drift::Ensemble;
use super::figures::{Estimate, pareto_front};
use super::points::Point;
use super::{Replications, Sweep, statistics};

/// The most failures, circles of waits, warnings, or tasks of one circle that are listed.
const MOST_REMARKS: usize = 10;

/// A figure that the Pareto front is made of.
#[derive(Serialize, Deserialize)]
pub struct Goal {
    pub figure: String,
    /// Whether lower is better.
    pub minimises: bool,
}

/// A finished sweep's results. Its methods take a point as an index into [`Sweep::points`].
pub struct Analysis<'a> {
    pub(super) sweep: &'a Sweep,
    pub(super) runs: &'a [Replications],
    /// The figures to tabulate.
    pub(super) figures: Vec<String>,
    /// The names of the statistics that any run has.
    statistics: BTreeSet<String>,
    pub(super) goals: &'a [Goal],
    /// For each point, whether it is on the Pareto front. It is empty if there are no goals.
    pub(super) is_on_front: Vec<bool>,
}

pub(super) fn warnings_of(summary: &Json) -> impl Iterator<Item = &str> {
    summary["warnings"].as_array().into_iter().flatten().filter_map(Json::as_str)
}

impl<'a> Analysis<'a> {
    pub fn new(sweep: &'a Sweep, runs: &'a [Replications], goals: &'a [Goal]) -> Self {
        let statistics = statistics(runs);
        let all = || statistics.iter().cloned().chain(["time".to_owned()]).collect();
        let mut figures: Vec<_> = if sweep.figures.is_empty() { all() } else { sweep.figures.clone() };
        let named = runs
            .iter()
            .flatten()
            .flatten()
            .take(1)
            .flat_map(requirements)
            .filter_map(|own| own["name"].as_str());
        let slacks: Vec<_> =
            named.map(|name| format!("{name}.slack")).filter(|slack| !figures.contains(slack)).collect();
        // The verdict comes first, unless the user has asked for figures.
        let place = if sweep.figures.is_empty() { 0 } else { figures.len() };
        figures.splice(place..place, slacks);
        let mut analysis = Self { sweep, runs, figures, statistics, goals, is_on_front: Vec::new() };
        if !goals.is_empty() {
            analysis.is_on_front = analysis.find_front();
        }
        analysis
    }

    fn find_front(&self) -> Vec<bool> {
        let points = 0..self.runs.len();
        let mut costs: Vec<_> = points.clone().map(|point| self.costs(point)).collect();
        // The figures of a run with a warning may be meaningless, so such points compete only if no other
        // can.
        if points.clone().any(|point| costs[point].is_some() && self.runs_with_warning(point) == 0) {
            for point in points.filter(|&point| self.runs_with_warning(point) > 0) {
                costs[point] = None;
            }
        }
        pareto_front(&costs)
    }

    /// A point's value for each goal, signed so that lower is better. `None` if the point cannot be the best:
    /// it lacks a figure, or has runs that fail, end in a circle or do not meet a requirement.
    fn costs(&self, point: usize) -> Option<Vec<f64>> {
        if self.runs_with_circle(point) + self.runs_with_unmet(point) > 0
            || self.runs[point].iter().any(Result::is_err)
        {
            return None;
        }
        let cost = |Goal { figure: name, minimises }: &Goal| {
            self.estimate(point, name)?;
            let of_run = if *minimises { figure_with_open } else { figure };
            let mean =
                self.pool(name, self.summaries(point).filter_map(|summary| of_run(summary, name)))?.mean;
            Some(if *minimises { mean } else { -mean })
        };
        self.goals.iter().map(cost).collect()
    }

    /// The summaries of a point's runs that did not fail.
    fn summaries(&self, point: usize) -> impl Iterator<Item = &'a Json> + use<'a> {
        self.runs[point].iter().flatten()
    }

    /// How many of a point's runs end in a circle of waits.
    pub(super) fn runs_with_circle(&self, point: usize) -> usize {
        self.summaries(point).filter(|summary| ends_in_circle(summary)).count()
    }

    /// How many of a point's runs do not meet all requirements.
    pub(super) fn runs_with_unmet(&self, point: usize) -> usize {
        self.summaries(point).filter(|summary| unmet_requirements(summary).next().is_some()).count()
    }

    /// How many points meet all requirements in all their runs, or `None` if the model has no requirements and no properties.
    pub(super) fn points_that_pass(&self) -> Option<usize> {
        self.runs
            .iter()
            .flatten()
            .flatten()
            .flat_map(|own| requirements(own).chain(properties(own)))
            .next()?;
        let passes =
            |point: &usize| self.runs_with_unmet(*point) == 0 && self.runs[*point].iter().all(Result::is_ok);
        Some((0..self.runs.len()).filter(passes).count())
    }

    pub fn has_unmet_requirements(&self) -> bool {
        (0..self.runs.len()).any(|point| self.runs_with_unmet(point) > 0)
    }

    /// How many of a point's runs have a warning.
    pub(super) fn runs_with_warning(&self, point: usize) -> usize {
        self.summaries(point).filter(|summary| warnings_of(summary).next().is_some()).count()
    }

    /// Whether a run ended in a circle of waits, which is a fault of the design, unless the user asked
    /// for the figure `cycle` and so is counting them.
    pub fn has_unasked_circles(&self) -> bool {
        !self.sweep.figures.iter().any(|name| name == "cycle")
            && (0..self.runs.len()).any(|point| self.runs_with_circle(point) > 0)
    }

    /// A figure's name without its key: `wait` for `wait.p99`.
    pub(super) fn statistic_of<'n>(&self, name: &'n str) -> &'n str {
        name.rsplit_once('.')
            .filter(|_| !self.statistics.contains(name))
            .map_or(name, |(statistic, _)| statistic)
    }

    /// For a maximum, a minimum or a slack, the function that combines it over seeds. Other figures are averaged.
    fn extreme(&self, name: &str) -> Option<fn(f64, f64) -> f64> {
        extreme_of(name[self.statistic_of(name).len()..].strip_prefix('.')?)
    }

    /// Combines the values that several runs have for the figure `name`.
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

    /// A point's figure less that of the first point. Means are subtracted seed by seed, so that the
    /// randomness which both share cancels and the interval is narrower.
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

    /// If a figure's statistic has waits or responses that were still open at the end: their mean number in a
    /// run, and the age of the oldest in any run.
    pub(super) fn open(&self, point: usize, name: &str) -> Option<[f64; 2]> {
        let statistic = self.statistic_of(name);
        let part = |key| {
            self.summaries(point).map(move |summary| summary["stats"][statistic][key].as_f64().unwrap_or(0.0))
        };
        let count = Estimate::of(part("open"))?.mean;
        (count > 0.0).then(|| [count, part("oldest").fold(0.0, f64::max)])
    }

    /// A sentence that counts the point's runs which have a problem, and quotes the first. `None` if none
    /// has.
    fn describe_runs(
        &self,
        point: usize,
        verb: &str,
        problem_of: impl Fn(&Result<Json, String>) -> Option<String>,
    ) -> Option<String> {
        let runs = &self.runs[point];
        let settings = &self.sweep.points[point].settings;
        let (seed, first) = (self.sweep.first_seed..=u64::MAX)
            .zip(runs)
            .find_map(|(seed, run)| Some((seed, problem_of(run)?)))?;
        let which = match self.sweep.points[point].key {
            Ok(_) => format!(
                "{} of {} runs {verb}, first with seed {seed}",
                runs.iter().filter_map(problem_of).count(),
                runs.len()
            ),
            Err(_) => "it does not load".to_owned(),
        };
        let label = if settings.is_empty() { String::new() } else { Point::label(settings) + ": " };
        Some(format!("{label}{which}: {first}"))
    }

    /// A message for each of the first points with a failed run, and one that counts the rest.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let mut all = (0..self.runs.len())
            .filter_map(|point| self.describe_runs(point, "failed", |run| run.clone().err()));
        let mut listed: Vec<_> = all.by_ref().take(MOST_REMARKS).collect();
        let others = all.count() as u64;
        if others > 0 {
            listed.push(format!("{} failed too; runs.csv says why", counted(others, "more point")));
        }
        listed.into_iter()
    }

    /// The lines below the table: the circles of waits, the verdict, and the runs' warnings.
    pub(super) fn remarks(&self) -> Vec<String> {
        let circle = |run: &Result<Json, String>| {
            let tasks = run.as_ref().ok().filter(|summary| ends_in_circle(summary))?["cycle"]
                .as_array()
                .into_iter()
                .flatten();
            Some(tasks.filter_map(Json::as_str).take(MOST_REMARKS).collect::<Vec<_>>().join(", "))
        };
        let circles = (0..self.runs.len())
            .filter_map(|point| self.describe_runs(point, "end in a circle of waits", circle));
        let mut remarks: Vec<_> =
            circles.take(MOST_REMARKS).map(|text| format!("deadlock: {text}")).collect();
        if let Some(passing) = self.points_that_pass() {
            remarks.push(format!(
                "{passing} of {} met every requirement",
                counted(self.runs.len() as u64, "point")
            ));
        }
        // Warnings that differ only in their numbers are listed once.
        let mut listed = BTreeSet::new();
        let warnings = self.runs.iter().flatten().flatten().flat_map(warnings_of);
        let new = warnings.filter(|warning| listed.insert(warning.replace(|c: char| c.is_ascii_digit(), "")));
        remarks.extend(new.take(MOST_REMARKS).map(|warning| format!("warning: {warning}")));
        remarks.extend(self.gravest_drifts());
        remarks
    }

    /// A remark on the tabulated statistic that needs the longest warm-up, and one on a statistic that never settles.
    fn gravest_drifts(&self) -> impl Iterator<Item = String> {
        let names: BTreeSet<_> = self.figures.iter().map(|figure| self.statistic_of(figure)).collect();
        let mut found = Vec::new();
        for (position, point) in self.sweep.points.iter().enumerate() {
            let ensemble = Ensemble::of(self.summaries(position));
            let at = if point.settings.is_empty() {
                String::new()
            } else {
                format!(" at {}", Point::label(&point.settings))
            };
            found.extend(
                names.iter().filter_map(|name| Some((ensemble.drift(name)?, format!("`{name}`{at}")))),
            );
        }
        found.sort_by(|a, b| b.0.gravity().total_cmp(&a.0.gravity()));
        found.dedup_by_key(|(drift, _)| std::mem::discriminant(drift));
        found.into_iter().map(|(drift, subject)| drift.describe(&subject))
    }

    /// How many points fell short of the precision.
    pub fn imprecise_points(&self) -> usize {
        self.runs.iter().filter(|runs| !self.sweep.meets_precision(runs)).count()
    }

    /// Writes `table.csv`, `runs.csv` and `sweep.html`.
    pub fn write(&self, folder: &Path, title: &str) -> Result<()> {
        OwnFile::SweepTable.write_with(folder, |out| self.write_table(out))?;
        OwnFile::SweepRuns.write_with(folder, |out| self.write_runs(out))?;
        OwnFile::SweepPage.write(folder, &self.page(title))
    }
}
