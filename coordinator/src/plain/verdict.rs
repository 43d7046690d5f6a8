//! Writes the tables of tasks and of requirements, for the terminal.

use std::io;
use std::io::Write;

use tryst_common::text::{brief, columns, shortened, with_unit};
use tryst_common::timing::is_time;

use super::{LONGEST_NAME, write_left_out};
use crate::outcome::Outcome;
use crate::properties::PropertyVerdict;
use crate::statistics::Figures;
use crate::verdict::{TaskSummary, Verdict};

const LISTED_TASKS: usize = 20;
const LISTED_REQUIREMENTS: usize = 20;
const LONGEST_REASON: usize = 1000;
/// The statistics of a task that its row stands for.
pub const TASK_STATISTICS: [&str; 7] =
    ["response", "missed", "lost", "aborted", "preemptions", "migrations", "blocked"];

pub fn write_tasks(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    const HEADINGS: [&str; 13] = [
        "task",
        "jobs",
        "mean",
        "worst",
        "deadline",
        "slack",
        "missed",
        "open",
        "lost",
        "aborted",
        "preemptions",
        "migrations",
        "worst blocking",
    ];
    /// The columns from this one on are left out if they are 0 for every task.
    const FIRST_OPTIONAL: usize = 7;
    if outcome.tasks.is_empty() {
        return Ok(());
    }
    let time = |time: Option<f64>| match time.filter(|time| !time.is_nan()) {
        Some(time) if time != 0.0 => with_unit(time, &outcome.unit),
        Some(_) => "0".to_owned(),
        None => "-".to_owned(),
    };
    let row = |TaskSummary { name, worst, deadline, missed }: &TaskSummary| {
        let own = |figure: &str| outcome.stats.get(&format!("{name}.{figure}"));
        let (jobs, open) = match own("response") {
            Some(&Figures::Samples { count, open, .. }) => (count, open),
            _ => (0, 0),
        };
        let slack = deadline.zip(*worst).map(|(deadline, worst)| deadline - worst);
        let mut cells = vec![shortened(name, LONGEST_NAME), jobs.to_string()];
        cells.extend([own("response").map(Figures::mean), *worst, *deadline, slack].map(time));
        cells.extend([missed.to_string(), open.to_string()]);
        cells.extend(
            ["lost", "aborted", "preemptions", "migrations"]
                .map(|figure| own(figure).map_or(0.0, Figures::sum).to_string()),
        );
        cells.push(time(Some(own("blocked").map_or(0.0, Figures::max).max(0.0))));
        cells
    };
    let mut rows = vec![HEADINGS.map(str::to_owned).to_vec()];
    rows.extend(outcome.tasks.iter().take(LISTED_TASKS).map(row));
    for column in (FIRST_OPTIONAL..HEADINGS.len()).rev() {
        if rows[1..].iter().all(|row| row[column] == "0") {
            for row in &mut rows {
                row.remove(column);
            }
        }
    }
    write!(out, "{}", columns(rows))?;
    write_left_out(out, outcome.tasks.len().saturating_sub(LISTED_TASKS) as u64, "task")
}

/// Writes the table of requirements, the unmet ones first.
pub fn write_requirements(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    let all = outcome.requirements.len();
    if all == 0 {
        return Ok(());
    }
    let row = |Verdict { name, met, figure, comparison, limit, value, slack, why }: &Verdict| {
        let show =
            |number: f64| if is_time(figure) { with_unit(number, &outcome.unit) } else { brief(number) };
        vec![
            shortened(name, LONGEST_NAME),
            if *met { "met" } else { "NOT MET" }.to_owned(),
            format!("{figure} {comparison} {}", show(*limit)),
            value.map_or("-".to_owned(), show),
            slack.map(show).or(why.clone()).unwrap_or_default(),
        ]
    };
    let (met, unmet): (Vec<_>, Vec<_>) = outcome.requirements.iter().partition(|verdict| verdict.met);
    let mut rows =
        vec![["requirement", "verdict", "condition", "value", "slack"].map(str::to_owned).to_vec()];
    rows.extend(unmet.iter().chain(&met).take(LISTED_REQUIREMENTS).map(|verdict| row(verdict)));
    write!(out, "{}", columns(rows))?;
    write_left_out(out, all.saturating_sub(LISTED_REQUIREMENTS) as u64, "requirement")
}

pub fn write_properties(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    for PropertyVerdict { name, time, why, .. } in &outcome.properties {
        let name = shortened(name, LONGEST_NAME);
        let why = why.as_ref().map(|why| shortened(why, LONGEST_REASON));
        match (time, why) {
            (Some(time), Some(why)) => writeln!(out, "Property `{name}` is broken at time {time}: {why}."),
            (_, Some(why)) => writeln!(out, "Property `{name}` is undecided: {why}."),
            _ => writeln!(out, "Property `{name}` held."),
        }?;
    }
    Ok(())
}
