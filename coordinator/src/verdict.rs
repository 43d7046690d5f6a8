//! Judges a run by the model's requirements, and sums up each of its tasks.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;
use tryst_common::mistake;
use tryst_common::model::{ActorId, Model};

use tryst_common::timing::Requirement;

use crate::figures::{figure, figure_with_open, never_ending, split_name};
use crate::statistics::Figures;

/// Whether a run met one of the model's `[requirements]`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The requirement's name.
    pub name: String,
    /// Whether the run met it.
    pub met: bool,
    /// The figure that it is about, such as `brake.response.max`.
    pub figure: String,
    /// How the figure must stand to the limit: `<=`, `<`, `>=`, `>` or `==`.
    pub comparison: &'static str,
    /// The number that the figure is compared with.
    pub limit: f64,
    /// The figure in this run. Under an upper limit it takes open waits and responses into account.
    pub value: Option<f64>,
    /// How far the value is on the right side of the limit. `None` if the value is missing or says too little.
    pub slack: Option<f64>,
    /// If there is no slack: why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

/// The jobs of one `task` or `frame`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskSummary {
    /// The actor's name.
    pub name: String,
    /// The longest response, or the age of an unfinished job if that is greater.
    pub worst: Option<f64>,
    /// How long after its release a job should have ended.
    pub deadline: Option<f64>,
    /// How many jobs missed that, counting those that were lost, aborted or unfinished.
    pub missed: u64,
}

impl TaskSummary {
    /// How far the worst response is from the deadline, as a share of the deadline. Sorting by it puts the worst first.
    fn margin(&self) -> f64 {
        let share = self.worst.zip(self.deadline).map(|(worst, deadline)| 1.0 - worst / deadline);
        let share = share.filter(|share| !share.is_nan()).unwrap_or(f64::INFINITY);
        // A task that loses jobs may have short responses.
        if self.missed > 0 { share.min(-f64::MIN_POSITIVE) } else { share }
    }
}

/// A summary of each task that the model declares, the worst first.
pub(crate) fn sum_up_tasks(model: &Model, stats: &BTreeMap<String, Figures>) -> Vec<TaskSummary> {
    let mut tasks = Vec::new();
    for task in &model.tasks {
        let name = model.name(task.actor);
        let own = |figure: &str| stats.get(&format!("{name}.{figure}"));
        let worst = own("response").map(Figures::max).filter(|worst| !worst.is_nan());
        let missed = own("missed").map_or(0, |missed| missed.sum() as u64);
        tasks.push(TaskSummary { name, worst, deadline: task.deadline, missed });
    }
    tasks.sort_by(|a, b| a.margin().total_cmp(&b.margin()));
    tasks
}

/// How many jobs missed their deadlines, or `None` if none has one.
pub(crate) fn missed_deadlines(model: &Model, stats: &BTreeMap<String, Figures>) -> Option<u64> {
    stats.keys().find(|name| name.ends_with(".missed"))?;
    let actors = 0..model.actors.len() as ActorId;
    let resources: BTreeSet<_> =
        actors.filter(|&actor| model.group_of(actor).schedules).map(|actor| model.name(actor)).collect();
    // A task and its resource count the same misses, but only one of them may: the task if it is mapped nowhere, and
    // a bus if the job is a script's send.
    let total = |of_resources: bool| {
        let is_wanted = |name: &str| {
            name.strip_suffix(".missed").is_some_and(|owner| resources.contains(owner) == of_resources)
        };
        stats
            .iter()
            .filter(|(name, _)| is_wanted(name))
            .map(|(_, figures)| figures.sum() as u64)
            .reduce(u64::saturating_add)
    };
    total(false).max(total(true))
}

/// Judges a requirement by a run's summary.
pub(crate) fn judge(requirement: &Requirement, summary: &Json) -> Verdict {
    let Requirement { name, figure: figure_name, comparison, limit } = requirement;
    let (statistic, key) = split_name(summary, figure_name);
    let is_known = summary["stats"].get(statistic).is_some() || !figure_name.contains('.');
    let look_up = if comparison.is_upper_limit() { figure_with_open } else { figure };
    let value = look_up(summary, figure_name).filter(|_| is_known);
    let why = match value {
        None => Some(why_missing(summary, statistic, key)),
        Some(_) if comparison.is_upper_limit() && key != "count" => {
            never_ending(summary, statistic).or_else(|| {
                let is_used_up =
                    key == "max" && value == Some(*limit) && summary["stats"][statistic]["oldest"] == *limit;
                is_used_up.then(|| "one that had not ended had used up the limit".to_owned())
            })
        }
        Some(_) => None,
    };
    // The rest of a run that was cut short could still break the requirement.
    let is_cut_short = summary["end"] == "paused" || summary["end"] == "interrupted";
    let holds_so_far = value.is_some_and(|value| requirement.is_met_by(value));
    let why = why.or_else(|| {
        (is_cut_short && holds_so_far)
            .then(|| "it holds so far, but the run has not come to its end".to_owned())
    });
    let judged = value.filter(|_| why.is_none());
    Verdict {
        name: name.clone(),
        met: judged.is_some_and(|value| requirement.is_met_by(value)),
        figure: figure_name.clone(),
        comparison: comparison.sign(),
        limit: *limit,
        value,
        slack: judged.map(|value| requirement.slack(value)),
        why,
    }
}

fn why_missing(summary: &Json, statistic: &str, key: &str) -> String {
    let keys = |table: &Json| {
        table.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>()
    };
    let Some(figures) = summary["stats"].get(statistic) else {
        let names = keys(&summary["stats"]);
        let guess = mistake::nearest(statistic, names.iter().map(String::as_str));
        return format!("nothing was observed as `{statistic}`")
            + &guess.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
    };
    if figures.get(key).is_some() {
        return format!("`{statistic}` has no sample");
    }
    format!(
        "`{statistic}` has no figure `{key}`; {}",
        mistake::hint(key, keys(figures).iter().map(String::as_str).skip(1))
    )
}
