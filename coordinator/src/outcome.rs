//! The outcome of a run, and how it is put together from the nodes' last messages.

use std::collections::BTreeMap;
use std::mem::take;

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use tryst_common::hash;
use tryst_common::model::Model;
use tryst_common::results::{Closing, Cutoff, End, Failure, Tally};
use tryst_common::rounding::tidy;
use tryst_common::slices::Slices;
use tryst_common::time::Ticks;
use tryst_common::timing::MISSED_DEADLINES;
use tryst_common::wire::Census;
use tryst_semantics::monitor::Monitor;

use crate::deadlock::{Blocked, Judgement, judge};
use crate::placement::Profile;
use crate::properties::{self, PropertyVerdict};
use crate::statistics::{ActorFigures, Figures, Histogram, Pooled};
use crate::verdict::{self, TaskSummary, Verdict};

/// Warnings beyond this many are only counted.
const MOST_WARNINGS: usize = 100;

/// The two sorts of deadlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Deadlock {
    /// Tasks are stuck waiting for each other in a circle, and not all of them are idle. The rest of the
    /// model may have gone on. This is usually a fault of the design.
    Cycle,
    /// Nothing more can happen, and there is no such circle. A model whose sources have finished usually ends
    /// so.
    Drained,
}

/// How a run ended, and what it measured. It serialises as the summary that `tryst run --json` prints.
///
/// One model and one seed give one outcome on any number of nodes, but for `remote_transfers`. A run in which
/// an actor fails has an outcome too, so look at `error` first:
///
/// ```
/// # use tryst_coordinator::{Deadlock, Outcome};
/// fn mean_wait(outcome: &Outcome) -> Result<f64, String> {
///     if let Some(error) = &outcome.error {
///         return Err(error.clone());
///     }
///     if outcome.deadlock == Some(Deadlock::Cycle) {
///         return Err(format!("{} wait for each other", outcome.cycle.join(" and ")));
///     }
///     Ok(outcome.stats["counter.wait"].mean())
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Why the run ended.
    pub end: End,
    /// The deadlock that the run ended in, if any. Part of a model can be in a circle of waits whatever the `end`.
    pub deadlock: Option<Deadlock>,
    /// If `end` is [`End::Error`]: which actor failed, when, where and why. Of the other figures, only `time`
    /// and `digest` are then filled in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The model time at which the run ended.
    pub time: f64,
    /// The times that the statistics cover.
    pub window: Window,
    /// A hash of all the output and of every actor's operations, as 16 hexadecimal digits. Compare it to see
    /// whether two runs did the same.
    pub digest: String,
    /// What the model says of itself.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub about: String,
    /// The model's name for its unit of time, such as `s`. It is empty if the model gives none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unit: String,
    /// The verdict on each of the model's `[requirements]`, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Verdict>,
    /// The verdict on each of the model's `[properties]`, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<PropertyVerdict>,
    /// Each `task` and `frame`, with those first whose deadlines are most in danger.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskSummary>,
    /// How many jobs missed their deadlines, or `None` if none has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_deadlines: Option<u64>,
    /// How much the run did.
    pub counts: Counts,
    /// How many processes had not finished at the end, and how those were waiting.
    pub processes: Census,
    /// Every statistic by its name, pooled over all the actors that measured it.
    pub stats: BTreeMap<String, Figures>,
    /// The histograms that the model asks for under `[statistics]`, by the statistic's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub histograms: BTreeMap<String, Histogram>,
    /// Each actor's own figures, for the statistics that have `per_actor = true` under `[statistics]`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub actor_stats: BTreeMap<String, Vec<ActorFigures>>,
    /// The tasks of one circle of waits: each waits for the next, and the last for the first. It is empty if
    /// there is no circle.
    pub cycle: Vec<String>,
    /// The tasks that were waiting for others at the end, in actor order.
    pub blocked: Vec<Blocked>,
    /// What may make the result misleading, such as durations that were rounded to zero.
    pub warnings: Vec<String>,
    /// How many values went from one node to another. It depends on the placement, and is not serialised.
    #[serde(skip)]
    pub remote_transfers: u64,
    #[serde(skip)]
    profile: Option<Profile>,
    #[serde(skip)]
    slices: Option<Slices>,
    /// Whether its schedule stopped it.
    #[serde(skip)]
    pub(crate) is_unfinished: bool,
}

/// Where a run spent its wall time, if its setup asked for that to be measured.
// It is not a method, since `Outcome` is part of tryst's public API and `Profile` is not.
pub fn profile_of(outcome: &Outcome) -> Option<&Profile> {
    outcome.profile.as_ref()
}

/// The statistics by slices of time, if the model asked for those.
pub fn slices_of(outcome: &Outcome) -> Option<&Slices> {
    outcome.slices.as_ref()
}

/// The model times that a run's statistics cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Window {
    /// The end of the `warmup`, or 0 without one.
    pub from: f64,
    /// The end of the run, or the `stop_time` if work ran out before that.
    pub to: f64,
}

/// How much a run did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Actors, counting those that were created or removed during the run.
    pub actors: u64,
    /// Values that were received.
    pub transfers: u64,
    /// Choices that were made.
    pub choices: u64,
    /// Waits for time.
    pub delays: u64,
    /// Metro II iterations.
    pub iterations: u64,
    /// Metro II events that were notified.
    pub events: u64,
}

fn rounding_warning(model: &Model, tally: Tally) -> Option<String> {
    let Tally { durations, vanished_durations, distorted_durations, .. } = tally;
    let changes = match (vanished_durations, distorted_durations) {
        (0, 0) => return None,
        (0, some) => format!("{some} of {durations} durations changed by more than 1% when rounded to ticks"),
        (some, 0) => format!("{some} of {durations} durations were rounded to zero"),
        (some, others) => format!(
            "{some} of {durations} durations were rounded to zero, and {others} others changed by more than 1%"
        ),
    };
    Some(format!("{changes}; set a `resolution` finer than {:?} in [model]", model.resolution.tick()))
}

/// All the warnings of a run, in an order that does not depend on the placement.
fn list_warnings(model: &Model, all: &mut Closing, of_statistics: Vec<String>) -> Vec<String> {
    all.warnings.sort();
    all.unproposed.sort();
    all.unmapped.sort();
    let unmapped = all.unmapped.iter().unique_by(|(actor, event)| (model.actor(*actor).group, event));
    let unmapped = unmapped.filter_map(|(actor, event)| model.unmapped_warning(*actor, event));
    let unwinding = all
        .warnings
        .iter()
        .map(|(actor, error)| format!("`{}` failed as the run ended: {error}", model.name(*actor)));
    let unproposed = all.unproposed.drain(..).map(|(_, warning)| warning);
    let of_loader = model.warnings.iter().cloned();
    let mut warnings = of_loader
        .chain(rounding_warning(model, all.tally))
        .chain(unmapped)
        .chain(unwinding)
        .chain(unproposed)
        .chain(of_statistics);
    let mut listed: Vec<_> = warnings.by_ref().take(MOST_WARNINGS).collect();
    let more = warnings.count();
    if more > 0 {
        listed.push(format!("and {more} more warnings"));
    }
    listed
}

/// What the ladder's side knows of a run's end.
pub struct Ending {
    /// Why the run ended.
    pub end: End,
    /// Its last time.
    pub time: Ticks,
    /// The hash of its records.
    pub output_hash: u64,
    /// How its processes stood.
    pub census: Census,
    /// How many iterations it made.
    pub iterations: u64,
    /// How many events those notified.
    pub events: u64,
    /// How the model's properties stood, if it has any.
    pub monitor: Option<Monitor>,
    /// Whether it was stopped short of its own end, so that what actors check in their `finish` need not hold yet.
    pub is_unfinished: bool,
}

/// The outcome of a run. `all` is the last messages of all nodes, joined, and completed by the solvers.
pub fn conclude(model: &Model, mut ending: Ending, failure: Option<Failure>, all: Closing) -> Outcome {
    if let Some(failure) = failure {
        let time = model.resolution.time(ending.time);
        let error = format!("`{}` failed at time {time}: {}", model.name(failure.actor), failure.message);
        return Outcome::failed(model, ending, error);
    }
    // An interrupt finds nodes wherever they have come to.
    ending.time = ending.time.max(all.time);
    if let Some((actor, why)) = all.finish_errors.iter().min().filter(|_| !ending.is_unfinished) {
        let error = format!("`{}` failed as the run ended: {why}", model.name(*actor));
        return Outcome::failed(model, ending, error);
    }
    Outcome::new(model, ending, all)
}

fn digest_text(digest: u64) -> String {
    format!("{:016x}", hash::scramble(digest))
}

impl Outcome {
    /// The outcome of a run that has failed. Islands may have gone on beyond the failure, so it has only the
    /// figures that are the same on any number of nodes: the time, and the digest of the output up to then.
    pub(crate) fn failed(model: &Model, ending: Ending, error: String) -> Self {
        Self {
            end: End::Error,
            deadlock: None,
            error: Some(error),
            time: model.resolution.time(ending.time),
            window: Window::default(),
            digest: digest_text(ending.output_hash),
            about: String::new(),
            unit: String::new(),
            requirements: Vec::new(),
            properties: Vec::new(),
            tasks: Vec::new(),
            missed_deadlines: None,
            counts: Counts::default(),
            processes: Census::default(),
            stats: BTreeMap::new(),
            histograms: BTreeMap::new(),
            actor_stats: BTreeMap::new(),
            cycle: Vec::new(),
            blocked: Vec::new(),
            warnings: Vec::new(),
            remote_transfers: 0,
            profile: None,
            slices: None,
            is_unfinished: false,
        }
    }

    /// The outcome of a run that no failure ended. `all` is the last messages of all nodes, joined.
    fn new(model: &Model, ending: Ending, mut all: Closing) -> Self {
        let Ending { end, time, output_hash, census, iterations, events, monitor, is_unfinished } = ending;
        all.histories.sort_unstable();
        let digest = all
            .histories
            .iter()
            .fold(output_hash, |digest, &(_, history)| hash::absorb(digest, hash::scramble(history)));
        let profile = Profile::of(model, &all);

        let cutoff = Cutoff::new(model, end, time);
        let Pooled { stats, histograms, actor_stats, warnings: of_statistics } =
            Pooled::new(model, take(&mut all.stats), take(&mut all.totals), time, cutoff.time);
        if end.is_early() || is_unfinished {
            // Those events may be still to come.
            all.unproposed.clear();
        }
        let warnings = list_warnings(model, &mut all, of_statistics);

        let shown_time = |ticks| {
            let time = model.resolution.time(ticks);
            if all.tally.has_rounded && Some(ticks) != model.stop_time { tidy(time) } else { time }
        };
        let Judgement { cycle, blocked } = judge(model, all.waits, end, shown_time);
        let deadlock = if !cycle.is_empty() {
            Some(Deadlock::Cycle)
        } else if end == End::Deadlock {
            Some(Deadlock::Drained)
        } else {
            None
        };

        let Tally { transfers, remote_transfers, choices, delays, .. } = all.tally;
        let actors = model.actors.len() as u64;
        let mut outcome = Self {
            end,
            deadlock,
            error: None,
            time: shown_time(time),
            window: Window { from: shown_time(model.warmup.min(cutoff.time)), to: shown_time(cutoff.time) },
            digest: digest_text(digest),
            about: model.about.clone(),
            unit: model.unit_symbol().to_owned(),
            requirements: Vec::new(),
            properties: monitor.map_or(Vec::new(), |monitor| properties::verdicts(model, monitor, end, time)),
            tasks: verdict::sum_up_tasks(model, &stats),
            missed_deadlines: verdict::missed_deadlines(model, &stats),
            counts: Counts { actors, transfers, choices, delays, iterations, events },
            processes: census,
            stats,
            histograms,
            actor_stats,
            cycle,
            blocked,
            warnings,
            remote_transfers,
            profile,
            slices: all.slices,
            is_unfinished,
        };
        outcome.judge_requirements(model);
        outcome
    }

    fn judge_requirements(&mut self, model: &Model) {
        if model.requirements.is_empty() {
            return;
        }
        let Self { end, deadlock, time, counts, stats, missed_deadlines, .. } = &*self;
        // What a schedule has stopped is judged as if it were paused.
        let end = if self.is_unfinished { End::Paused } else { *end };
        let summary = json!({
            "end": end, "deadlock": deadlock, "time": time, "counts": counts, "stats": stats, MISSED_DEADLINES: missed_deadlines,
        });
        self.requirements = model.requirements.iter().map(|own| verdict::judge(own, &summary)).collect();
    }

    /// Whether the run met all the model's requirements, and broke none of its properties. One that failed has met none.
    pub fn meets_requirements(&self) -> bool {
        self.error.is_none()
            && self.requirements.iter().all(|verdict| verdict.met)
            && self.properties.iter().all(|verdict| verdict.holds)
    }
}
