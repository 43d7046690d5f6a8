//! Collects the schedule of each core and the worst job of each task, which `schedule.js` draws.
//!
//! A long run has too many spans for a page. This keeps its beginning, and the time around each worst job.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use super::Report;
use super::verdict::TaskRow;
use crate::folder::{Activity, Details, TIMELINE};
use crate::graph::without_indices;

/// The states of a task that the schedule shows.
const STATES: [&str; 6] = ["running", "stalled", "switching", "ready", "preempted", "blocked"];
/// From this one of [`STATES`] on, a job is waiting.
const FIRST_WAIT: usize = 3;
/// How many spans are kept from the run's beginning, and around the worst jobs.
const EARLY_SPANS: usize = 20_000;
const SPANS_AROUND_JOBS: usize = 60_000;
/// The most spans that are looked at to say what delayed the worst jobs.
const MOST_EVIDENCE: usize = 2_000_000;
const MOST_CORES: usize = 32;
/// The most tasks that are named, and drawn, as having delayed a job.
const MOST_DELAYERS: usize = 5;

/// When a span begins and ends, and the task or the state that it shows.
type Span = (f64, f64, usize);

#[derive(Default)]
struct Task {
    /// The release and the end of its worst job, or the end of the run if that is unfinished.
    worst: [f64; 2],
    is_worst_unfinished: bool,
    jobs: Vec<(f64, Option<f64>)>,
    spans: Vec<Span>,
    /// During the worst job: all its own spans, and those of other tasks on its resource.
    own_evidence: Vec<Span>,
    others_evidence: Vec<Span>,
}

struct Schedule<'a> {
    rows: &'a [TaskRow<'a>],
    positions: FxHashMap<&'a str, usize>,
    /// The tasks that are mapped to each resource.
    by_resource: FxHashMap<&'a str, Vec<usize>>,
    tasks: Vec<Task>,
    cores: BTreeMap<String, Vec<Span>>,
    /// The stretches of time whose spans are kept, in order and apart.
    kept: Vec<[f64; 2]>,
    evidence: usize,
}

impl<'a> Schedule<'a> {
    fn new(rows: &'a [TaskRow<'a>]) -> Self {
        let mut by_resource = FxHashMap::<_, Vec<_>>::default();
        for (position, row) in rows.iter().enumerate() {
            by_resource.entry(row.facts.resource.as_deref().unwrap_or_default()).or_default().push(position);
        }
        Self {
            rows,
            positions: rows.iter().map(|row| &*row.facts.name).zip(0..).collect(),
            by_resource,
            tasks: rows.iter().map(|_| Task::default()).collect(),
            cores: BTreeMap::new(),
            kept: Vec::new(),
            evidence: 0,
        }
    }

    /// The scripts of one `count` share a row, and so do the tasks that a script spawns.
    fn task_named(&self, name: &str) -> Option<usize> {
        let actor = name.split(' ').next()?;
        self.positions.get(actor).or_else(|| self.positions.get(&*without_indices(actor))).copied()
    }

    /// If an entry of the timeline is the end of a job: its task and its release.
    fn job_in(&self, Activity { time, name, value, .. }: &Activity) -> Option<(usize, f64)> {
        let task = value.name.strip_suffix(".response").filter(|_| name == "sample")?;
        Some((*self.positions.get(task)?, time - value.value))
    }

    /// Whether a span is of a core, or of a task in one of the [`STATES`].
    fn is_drawn(&self, Activity { actor, value, .. }: &Activity) -> bool {
        value.is_of_core() || STATES.contains(&&*value.state) && self.task_named(actor).is_some()
    }

    /// The first pass: finds each task's worst job, and decides which times to keep.
    fn find_worst_jobs(&mut self, report: &Report) -> Result<()> {
        let window = report.window;
        let (mut spans, mut early_end) = (0, window.to);
        let mut longest = vec![f64::NEG_INFINITY; self.tasks.len()];
        report.folder.each_activity(|line| {
            spans += usize::from(line.name == "span" && self.is_drawn(&line));
            if spans > EARLY_SPANS {
                early_end = early_end.min(line.time);
            }
            if let Some((task, release)) =
                self.job_in(&line).filter(|&(task, _)| line.value.value > longest[task])
            {
                longest[task] = line.value.value;
                self.tasks[task].worst = [release, line.time];
            }
            Ok(())
        })?;
        let cutoff = report.folder.summary["window"]["to"].as_f64().unwrap_or(window.to);
        for ((task, row), longest) in self.tasks.iter_mut().zip(self.rows).zip(longest) {
            if let Some(oldest) = row.responses["oldest"].as_f64() {
                task.jobs.push((cutoff - oldest, None));
                task.is_worst_unfinished = oldest > longest;
                task.worst = if task.is_worst_unfinished { [cutoff - oldest, cutoff] } else { task.worst };
            }
        }
        if spans <= EARLY_SPANS + SPANS_AROUND_JOBS {
            self.kept = vec![[window.from, window.to]];
            return Ok(());
        }
        // If spans are spread evenly, the task that the page opens with gets half of them, and the others share the rest.
        let half = (window.to - window.from) * (SPANS_AROUND_JOBS / 2) as f64 / spans as f64;
        let around = self.tasks.iter().zip(0..).map(|(&Task { worst: [release, end], .. }, position)| {
            let longest_stretch = if position == 0 { half } else { half / self.tasks.len().min(10) as f64 };
            let margin = (end - release) / 4.0;
            [(release - margin).max(end - longest_stretch), end + margin.min(longest_stretch / 4.0)]
        });
        let mut stretches: Vec<_> = around.chain([[window.from, early_end]]).collect();
        stretches.sort_by(|a, b| a[0].total_cmp(&b[0]));
        for [from, to] in stretches {
            match self.kept.last_mut() {
                Some([_, end]) if from <= *end => *end = end.max(to),
                _ => self.kept.push([from, to]),
            }
        }
        Ok(())
    }

    fn is_kept(&self, from: f64, to: f64) -> bool {
        self.kept
            .get(self.kept.partition_point(|&[_, end]| end < from))
            .is_some_and(|&[begin, _]| begin <= to)
    }

    /// The second pass, for one entry of the timeline.
    fn add(&mut self, line: &Activity) {
        if let Some((task, release)) =
            self.job_in(line).filter(|&(_, release)| self.is_kept(release, line.time))
        {
            self.tasks[task].jobs.push((release, Some(line.time)));
        } else if line.name == "span" && line.value.is_of_core() {
            self.add_span_of_core(&line.actor, &line.value);
        } else if line.name == "span"
            && let Some(task) = self.task_named(&line.actor)
            && let Some(state) = STATES.iter().position(|state| *state == line.value.state)
        {
            let span = (line.value.from, line.value.to, state);
            let is_kept = self.is_kept(span.0, span.1);
            let task = &mut self.tasks[task];
            task.spans.extend(is_kept.then_some(span));
            if self.evidence < MOST_EVIDENCE && overlap(span, task.worst) > 0.0 {
                self.evidence += 1;
                task.own_evidence.push(span);
            }
        }
    }

    fn add_span_of_core(&mut self, resource: &str, details: &Details) {
        let Some(running) = self.task_named(&details.on) else { return };
        let span = (details.from, details.to, running);
        let name = details.row_name(resource);
        if self.is_kept(span.0, span.1) && (self.cores.len() < MOST_CORES || self.cores.contains_key(&name)) {
            self.cores.entry(name).or_default().push(span);
        }
        for &other in self.by_resource.get(resource).into_iter().flatten().filter(|&&other| other != running)
        {
            if self.evidence < MOST_EVIDENCE && overlap(span, self.tasks[other].worst) > 0.0 {
                self.evidence += 1;
                self.tasks[other].others_evidence.push(span);
            }
        }
    }

    /// A task's data for the script, with the words on its worst job.
    fn describe(&self, position: usize, report: &Report) -> Json {
        let Task { worst: [release, end], is_worst_unfinished, jobs, spans, own_evidence, .. } =
            &self.tasks[position];
        let facts = self.rows[position].facts;
        let time = |time: f64| report.time(Some(time));
        let fate = if *is_worst_unfinished { "was still unfinished after" } else { "took" };
        let allowed = facts
            .deadline
            .map(|deadline| format!(", against a deadline of {}", time(deadline)))
            .unwrap_or_default();
        let story = format!(
            "The worst job of {} was released at {} and {fate} {}{allowed}.",
            facts.name,
            time(*release),
            time(end - release)
        );

        let mut in_state = [0.0; STATES.len()];
        for &span in own_evidence {
            in_state[span.2] += overlap(span, [*release, *end]);
        }
        let is_behind = jobs.iter().any(|&(earlier, ended)| {
            earlier < *release && ended.is_some_and(|ended| ended > *release + 1e-9 * end)
        });
        let shares = STATES.iter().zip(in_state).filter(|&(_, length)| length > 1e-9 * (end - release));
        let shares: Vec<_> = shares.map(|(state, length)| format!("{state} for {}", time(length))).collect();
        let who =
            if is_behind { "With the earlier jobs of its own that it waited for, the task" } else { "It" };
        let mut delays =
            Vec::from_iter((!shares.is_empty()).then(|| format!("{who} was {}.", shares.join(", "))));

        let delayers = self.delayers_of(position);
        let (named, others) = delayers.split_at(delayers.len().min(MOST_DELAYERS));
        let mut parts: Vec<_> = named
            .iter()
            .map(|&(task, length)| format!("{} for {}", self.rows[task].facts.name, time(length)))
            .collect();
        if !others.is_empty() {
            parts.push(format!(
                "and {} others for {}",
                others.len(),
                time(others.iter().map(|&(_, length)| length).sum())
            ));
        }
        delays.extend(
            (!parts.is_empty())
                .then(|| format!("While it waited, these ran in its place: {}.", parts.join(", "))),
        );
        delays.extend(
            (self.evidence == MOST_EVIDENCE)
                .then(|| "The trace is too long for these sums to be complete.".to_owned()),
        );
        json!({
            "name": facts.name, "deadline": facts.deadline, "worst": [release, end], "jobs": jobs, "spans": spans,
            "story": story, "delays": delays, "delayers": named.iter().map(|&(task, _)| task).collect::<Vec<_>>(),
        })
    }

    /// The tasks that had a core of the same resource while a task's worst job waited, with how long, the longest first.
    fn delayers_of(&self, position: usize) -> Vec<(usize, f64)> {
        let Task { worst: [release, end], own_evidence, others_evidence, .. } = &self.tasks[position];
        let waits = own_evidence.iter().filter(|span| span.2 >= FIRST_WAIT);
        let mut waits: Vec<_> = waits.map(|span| [span.0.max(*release), span.1.min(*end)]).collect();
        waits.sort_by(|a, b| a[1].total_cmp(&b[1]));
        let mut lengths = BTreeMap::<usize, f64>::new();
        for &span in others_evidence {
            let from_here = &waits[waits.partition_point(|wait| wait[1] <= span.0)..];
            *lengths.entry(span.2).or_default() += from_here
                .iter()
                .take_while(|wait| wait[0] < span.1)
                .map(|&wait| overlap(span, wait))
                .sum::<f64>();
        }
        let mut lengths: Vec<_> =
            lengths.into_iter().filter(|&(_, length)| length > 1e-9 * (end - release)).collect();
        lengths.sort_by(|a, b| b.1.total_cmp(&a.1));
        lengths
    }

    /// Each core's data for the script. A task's releases are marked on the first core that it ran on.
    fn describe_cores(&self) -> Vec<Json> {
        let mut cores: Vec<_> = self.cores.iter().collect();
        // Comparing lengths first puts `core 2` before `core 10`.
        cores.sort_by_key(|(name, _)| (name.trim_end_matches(|c: char| c.is_ascii_digit()), name.len()));
        let mut is_placed = vec![false; self.tasks.len()];
        let describe = |(name, spans): (&String, &Vec<Span>)| {
            let starved = self.by_resource.get(&**name).into_iter().flatten().copied();
            let own = spans
                .iter()
                .map(|span| span.2)
                .chain(starved)
                .filter(|&task| !std::mem::replace(&mut is_placed[task], true));
            json!({ "name": name, "tasks": own.collect::<Vec<_>>(), "spans": spans })
        };
        cores.into_iter().map(describe).collect()
    }
}

fn overlap((from, to, _): Span, [begin, end]: [f64; 2]) -> f64 {
    (to.min(end) - from.max(begin)).max(0.0)
}

impl Report<'_> {
    pub(super) fn schedule(&self, rows: &[TaskRow]) -> Result<Markup> {
        if rows.is_empty() || !self.folder.has(TIMELINE) {
            return Ok(html! {});
        }
        let mut schedule = Schedule::new(rows);
        schedule.find_worst_jobs(self)?;
        self.folder.each_activity(|line| {
            schedule.add(&line);
            Ok(())
        })?;
        let tasks: Vec<_> = (0..rows.len()).map(|task| schedule.describe(task, self)).collect();
        let data = json!({
            "from": self.window.from, "to": self.window.to, "unit": self.folder.unit(), "states": STATES,
            "kept": schedule.kept, "cores": schedule.describe_cores(), "tasks": tasks,
        });
        Ok(html! {
            h2 #schedule-heading { "Schedule" }
            p { b #worst-job {} " " span.note { "Click a task in the table for its worst job." } }
            ul #delays {}
            p {
                span.key { "▼ release" } span.key style="color: #8a93a3" { "▲ deadline" } span.key.alert { "▲ missed" }
                span.key style="color: #8a4b00" { "▌preemption" } span #schedule-states {}
                span.note { "Scroll to zoom, drag to move, double-click for all." }
            }
            p.note #schedule-pointed {}
            canvas #schedule {}
            @if schedule.cores.len() == MOST_CORES { p.note { "Only " (MOST_CORES) " cores are shown; --trace-actors picks others." } }
            script id="schedule-data" type="application/json" { (PreEscaped(data.to_string().replace('<', "\\u003c"))) }
            script { (PreEscaped(include_str!("schedule.js"))) }
        })
    }
}
