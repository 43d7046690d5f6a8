//! The first screen of a report: the requirements, and each task's and chain's worst case beside its bound.

use maud::{Markup, html};
use serde_json::Value as Json;
use tryst_common::text::{brief, counted, with_unit};
use tryst_common::timing::is_time;

use super::{Report, left_out_note, list};
use crate::charts::table;
use crate::folder::{Folder, TIMELINE, display};
use crate::graph::{Graph, TaskFacts};

/// The most tasks that the table and the schedule have.
const MOST_TASKS: usize = 1000;

/// A task with what the run has measured of it.
pub struct TaskRow<'a> {
    pub facts: &'a TaskFacts,
    /// The figures of its responses.
    pub responses: &'a Json,
    worst: Option<f64>,
    missed: u64,
}

impl TaskRow<'_> {
    /// Sorts those that missed deadlines first, then by how much of the deadline is used, then by the worst response.
    fn urgency(&self) -> (bool, f64, f64) {
        let worst = self.worst.unwrap_or(0.0);
        (self.missed > 0, self.facts.deadline.map_or(0.0, |deadline| worst / deadline).max(0.0), worst)
    }
}

/// The tasks that have figures, the worst first, and how many there are in all.
pub fn task_rows<'a>(folder: &'a Folder, graph: &'a Graph) -> (Vec<TaskRow<'a>>, usize) {
    let stats = &folder.summary["stats"];
    let row = |facts: &'a TaskFacts| {
        let responses = stats.get(format!("{}.response", facts.name))?;
        let missed = stats[format!("{}.missed", facts.name)]["sum"].as_f64().unwrap_or(0.0) as u64;
        Some(TaskRow { facts, responses, worst: responses["max"].as_f64(), missed })
    };
    let mut rows: Vec<_> = graph.tasks.iter().filter_map(row).collect();
    rows.sort_by(|a, b| b.urgency().partial_cmp(&a.urgency()).unwrap_or(std::cmp::Ordering::Equal));
    let all = rows.len();
    rows.truncate(MOST_TASKS);
    (rows, all)
}

fn flagged(text: String, is_bad: bool) -> Markup {
    html! { span.alert[is_bad] { (text) } }
}

impl Report<'_> {
    pub(super) fn time(&self, time: Option<f64>) -> String {
        time.map_or(String::new(), |time| with_unit(time, self.folder.unit()))
    }

    pub(super) fn verdict(&self, tasks: &[TaskRow], all_tasks: usize) -> Markup {
        html! { div #verdict { (self.properties()) (self.requirements()) (self.tasks(tasks, all_tasks)) (self.chains()) } }
    }

    fn properties(&self) -> Markup {
        let row = |verdict: &Json| {
            let judged = match (verdict["holds"] == true, verdict.get("why")) {
                (true, None) => html! { span.met { "held" } },
                (true, Some(_)) => html! { "undecided" },
                (false, _) => html! { span.alert { "broken at time " (display(&verdict["time"])) } },
            };
            [html! { (display(&verdict["name"])) }, judged, html! { (display(&verdict["why"])) }]
        };
        let all = list(&self.folder.summary["properties"]);
        html! { @if !all.is_empty() {
            h2 { "Properties" }
            div.requirements { (table(&["property", "verdict", "because"], all.iter().map(row))) }
        } }
    }

    fn requirements(&self) -> Markup {
        let mut all: Vec<_> = list(&self.folder.summary["requirements"]).iter().collect();
        all.sort_by_key(|verdict| verdict["met"] == true);
        let unmet = all.iter().filter(|verdict| verdict["met"] != true).count();
        let row = |verdict: &&Json| {
            let figure = display(&verdict["figure"]);
            let show = |key: &str| {
                if is_time(&figure) {
                    self.time(verdict[key].as_f64())
                } else {
                    verdict[key].as_f64().map(brief).unwrap_or_default()
                }
            };
            let is_met = verdict["met"] == true;
            [
                html! { (display(&verdict["name"])) },
                html! { @if is_met { span.met { "met" } } @else { span.alert { "not met" } } },
                html! { (figure) " " (display(&verdict["comparison"])) " " (show("limit")) },
                html! { (show("value")) },
                flagged(show("slack") + &display(&verdict["why"]), !is_met),
            ]
        };
        let count = counted(all.len() as u64, "requirement");
        html! { @if !all.is_empty() {
            h2 { @if unmet == 0 { span.met { (all.len()) " of " (count) " met" } } @else { span.alert { (unmet) " of " (count) " not met" } } }
            div.requirements { (table(&["requirement", "verdict", "condition", "value", "slack"], all.iter().map(row))) }
        } }
    }

    fn tasks(&self, tasks: &[TaskRow], all: usize) -> Markup {
        let row = |(position, TaskRow { facts, responses, worst, missed }): (usize, &TaskRow)| {
            let slack = facts.deadline.zip(*worst).map(|(deadline, worst)| deadline - worst);
            let can_miss = facts.deadline.zip(facts.bound).is_some_and(|(deadline, bound)| bound > deadline);
            let is_unfinished = responses["oldest"].as_f64().is_some_and(|oldest| Some(oldest) == *worst);
            [
                html! { @if self.folder.has(TIMELINE) { button data-task=(position) title="Show its worst job" { (facts.name) } } @else { (facts.name) } },
                html! { (facts.resource.as_deref().unwrap_or_default()) },
                html! { (self.time(*worst)) @if is_unfinished { " and unfinished" } },
                html! { @match &facts.why_unbounded {
                    Some(why) => abbr.note title=(why) { "none" },
                    None => (flagged(self.time(facts.bound), can_miss)),
                } },
                html! { (self.time(facts.deadline)) },
                flagged(self.time(slack), slack.is_some_and(|slack| slack < 0.0)),
                flagged(
                    if facts.deadline.is_some() || *missed > 0 { missed.to_string() } else { String::new() },
                    *missed > 0,
                ),
                html! { (display(&responses["count"])) },
                html! { (self.time(responses["mean"].as_f64())) },
            ]
        };
        let headings =
            ["task", "on", "worst response", "bound", "deadline", "slack", "misses", "jobs", "mean"];
        let late = tasks.iter().filter(|task| task.missed > 0).count();
        let unbounded: Vec<_> = tasks
            .iter()
            .filter_map(|task| Some([&task.facts.name, task.facts.why_unbounded.as_ref()?]))
            .collect();
        html! { @if !tasks.is_empty() {
            h2 { (counted(all as u64, "task")) @if late > 0 { ", " span.alert { (late) " with missed deadlines" } } }
            (table(&headings, tasks.iter().enumerate().map(row)))
            (left_out_note(all, tasks.len(), "tasks"))
            p.note { "The worst response is that of this run. The bound holds for any run, and is red if it is past the deadline." }
            @if !unbounded.is_empty() { details { summary.note { "Why " (unbounded.len()) " have no bound" } (table(&["task", "because"], unbounded)) } }
        } }
    }

    fn chains(&self) -> Markup {
        let row = |(name, bounds): &(String, Option<[f64; 2]>)| {
            let worst =
                |figure: &str| self.folder.summary["stats"][format!("{name}.{figure}")]["max"].as_f64();
            let [age, reaction] = [0, 1].map(|which| bounds.map(|bounds| bounds[which]));
            [name.clone()]
                .into_iter()
                .chain([worst("age"), age, worst("reaction"), reaction].map(|time| self.time(time)))
        };
        html! { @if !self.graph.chains.is_empty() {
            h2 { "Chains" }
            (table(&["chain", "worst data age", "bound", "worst reaction time", "bound"], self.graph.chains.iter().map(row)))
        } }
    }
}
