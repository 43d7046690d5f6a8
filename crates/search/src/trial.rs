//! What a search keeps of one run, and when a run may be stopped early.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tryst_common::hash;
use tryst_common::model::Model;
use tryst_common::text::brief;
use tryst_common::time::Ticks;
use tryst_common::timing::Requirement;
use tryst_coordinator::figures::{ends_in_circle, split_name};
use tryst_coordinator::{Outcome, Verdict};
use tryst_formats::Design;

use crate::goal::{Goal, rounded};

/// What any unmet requirement adds to a violation, so that meeting one more counts beside coming closer to another.
const UNMET: f64 = 0.25;
/// What is added for a fault that has no size, such as a deadlock.
const BROKEN: f64 = 20.0;
const MOST_LATE_TASKS: usize = 4;

/// How one run of a design has done. A search's journal stores it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    /// Each goal's value, where it has one.
    pub(crate) values: Vec<Option<f64>>,
    /// For each goal, how many samples its first figure rests on.
    pub(crate) samples: Vec<u64>,
    /// What is wrong with the design, in words.
    pub(crate) faults: Vec<String>,
    /// How far it is from having no fault. It is 0 if it has none.
    pub(crate) violation: f64,
    /// The model time, if it was stopped early.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stopped_at: Option<f64>,
    /// A hash of the figures that are judged, and one of all the statistics. They show whether the seed matters.
    pub(crate) hashes: [u64; 2],
    /// How much the run did.
    pub steps: u64,
    /// The utilisation of each processor that the design uses.
    pub(crate) utilisations: Vec<(String, f64)>,
    /// The tasks that miss deadlines, or whose responses are judged and too long.
    pub(crate) late: Vec<String>,
    /// What the run has warned of, beside what loading does.
    pub(crate) warnings: Vec<String>,
    /// The error, if a goal names a figure that the run lacks and that looks misspelt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misspelling: Option<String>,
}

/// The times up to which a design is run first, to see whether it has failed by then.
pub fn early_looks(model: &Model) -> Vec<Ticks> {
    // What a Python module keeps from a short run could change the whole one.
    let is_of_use =
        model.requirements.iter().any(Requirement::is_beyond_repair) && model.python_modules.is_empty();
    let window = model.stop_time.filter(|_| is_of_use).map_or(0, |stop| stop.saturating_sub(model.warmup));
    [64, 8].into_iter().filter(|&parts| window >= parts).map(|parts| model.warmup + window / parts).collect()
}

/// How much an unmet requirement adds to a violation, by its value alone.
fn shortfall(requirement: &Requirement, verdict: &Verdict) -> f64 {
    let scale = if requirement.limit == 0.0 { 1.0 } else { requirement.limit.abs() };
    let excess = verdict.value.map_or(0.0, |value| (-requirement.slack(value) / scale).clamp(0.0, 1e30));
    UNMET + libm::log1p(excess)
}

fn describe(verdict: &Verdict) -> String {
    let condition = format!("{} {} {}", verdict.figure, verdict.comparison, brief(verdict.limit));
    let finding =
        verdict.why.clone().unwrap_or_else(|| format!("it is {}", brief(verdict.value.unwrap_or(f64::NAN))));
    format!("`{condition}` is not met: {finding}")
}

impl Trial {
    /// Judges a whole run. `summary` is its outcome as JSON.
    pub fn of_run(model: &Model, design: &Design, goals: &[Goal], outcome: &Outcome, summary: &Json) -> Self {
        let counts = &outcome.counts;
        let mut trial = Self {
            steps: counts.transfers + counts.choices + counts.delays + counts.events,
            ..Self::default()
        };
        for (requirement, verdict) in model.requirements.iter().zip(&outcome.requirements) {
            if !verdict.met {
                let broken = if verdict.slack.is_none() { BROKEN } else { 0.0 };
                trial.add_fault(describe(verdict), shortfall(requirement, verdict) + broken);
            }
        }
        for broken in outcome.properties.iter().filter(|own| !own.holds) {
            trial.add_fault(format!("the property `{}` is broken", broken.name), BROKEN);
        }
        let figures =
            || goals.iter().flat_map(Goal::figures).chain(model.requirements.iter().map(|own| &*own.figure));
        if ends_in_circle(summary) && figures().all(|figure| figure != "cycle") {
            trial.add_fault("its tasks wait for each other in a circle".to_owned(), BROKEN);
        }
        for goal in goals {
            let value = goal.value(design, model, summary);
            let count = |name| summary["stats"][split_name(summary, name).0]["count"].as_u64();
            trial.samples.push(goal.figures().next().and_then(count).unwrap_or(0));
            trial.values.push(value.as_ref().ok().copied());
            if let Err(why) = value {
                trial.add_fault(why, BROKEN);
            }
        }
        let judged =
            trial.values.iter().copied().chain(outcome.requirements.iter().map(|own| own.value.map(rounded)));
        trial.hashes = [
            judged.fold(0, |all, value| hash::absorb(all, value.map_or(1, f64::to_bits))),
            hash::named(0, summary["stats"].to_string()),
        ];
        trial.warnings =
            outcome.warnings.iter().filter(|own| !model.warnings.contains(*own)).cloned().collect();
        trial.note_bottlenecks(design, goals, outcome);
        trial
    }

    /// Judges a run up to one of its [`early_looks`]. Gives `None` unless its violation is already sure to be above `cutoff`.
    pub fn of_look(model: &Model, design: &Design, outcome: &Outcome, cutoff: f64) -> Option<Self> {
        let mut trial = Self { stopped_at: Some(outcome.time), ..Self::default() };
        for (requirement, verdict) in model.requirements.iter().zip(&outcome.requirements) {
            if requirement.is_broken_for_good(verdict.value) {
                trial.add_fault(describe(verdict), shortfall(requirement, verdict));
            }
        }
        trial.note_bottlenecks(design, &[], outcome);
        (trial.violation > cutoff).then_some(trial)
    }

    /// A run can be too short to show that a processor has this share more work than it can do.
    pub(crate) fn note_overload(&mut self, share: f64) {
        if share > 0.0 && self.faults.is_empty() {
            self.add_fault(
                format!(
                    "a processor has {}% too much work, which a longer run would show",
                    brief(100.0 * share)
                ),
                share,
            );
        }
    }

    fn add_fault(&mut self, words: String, size: f64) {
        self.faults.push(words);
        self.violation = rounded(self.violation + size);
    }

    fn note_bottlenecks(&mut self, design: &Design, goals: &[Goal], outcome: &Outcome) {
        let utilisation = |name: &String| {
            let mean = outcome.stats.get(&format!("{name}.utilisation"))?.mean();
            mean.is_finite().then(|| (name.clone(), mean))
        };
        self.utilisations =
            design.place.iter().map(|(_, home)| home).unique().filter_map(utilisation).collect();
        let unmet = outcome.requirements.iter().filter(|own| !own.met).map(|own| &*own.figure);
        let judged = unmet
            .chain(goals.iter().flat_map(Goal::figures))
            .filter_map(|name| Some(name.split_once(".response")?.0));
        let missing = outcome.stats.iter().filter(|(_, figures)| figures.sum() > 0.0);
        let missing = missing.filter_map(|(name, _)| name.strip_suffix(".missed"));
        let is_task = |name: &&str| self.utilisations.iter().all(|(processor, _)| processor != name);
        self.late =
            judged.chain(missing).filter(is_task).unique().take(MOST_LATE_TASKS).map(str::to_owned).collect();
    }
}
