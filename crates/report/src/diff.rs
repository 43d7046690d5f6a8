//! Compares two result folders: the first line of output that differs, and the figures that differ.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use serde_json::Value as Json;
use tryst_common::text::{columns, counted, some_varied};

use super::folder::{EVENTS, Folder, RECORDS, TIMELINE, display};

/// The most rows of statistics that are shown.
const LISTED_FIGURES: usize = 60;

/// The first line at which one file differs between two runs.
struct Divergence {
    /// The earlier of the two lines' model times.
    time: f64,
    place: String,
    /// Each run's line, or `None` if its file has ended.
    lines: [Option<Json>; 2],
}

/// `None` if the file is the same in both folders, or one of them lacks it.
fn first_divergence(folders: [&Folder; 2], file: &str) -> Result<Option<Divergence>> {
    if !folders.iter().all(|folder| folder.has(file)) {
        return Ok(None);
    }
    let mut left = folders[0].lines(file)?;
    let mut right = folders[1].lines(file)?;
    for number in 1u64.. {
        let lines = [left.next().transpose()?, right.next().transpose()?];
        if lines[0] != lines[1] {
            let lines =
                lines.map(|line| line.map(|line| serde_json::from_str(&line).unwrap_or(Json::String(line))));
            let time = lines
                .iter()
                .flatten()
                .filter_map(|line: &Json| line["time"].as_f64())
                .fold(f64::INFINITY, f64::min);
            return Ok(Some(Divergence { time, place: format!("line {number} of {file}"), lines }));
        } else if lines[0].is_none() {
            break;
        }
    }
    Ok(None)
}

fn describe_line(line: &Option<Json>) -> String {
    let word = |value: &Json| value.as_str().unwrap_or_default().escape_debug().to_string();
    match line {
        None => "nothing more".to_owned(),
        Some(line) if line["event"].is_string() => {
            format!("[{}] iteration {}: {}", line["time"], line["iteration"], word(&line["event"]))
        }
        Some(line) => format!(
            "[{}] {}: {} = {:.200}",
            line["time"],
            word(&line["actor"]),
            word(&line["name"]),
            line["value"].to_string()
        ),
    }
}

/// A row of the table for one figure, or `None` if both runs have the same value.
fn changed_row(name: String, [left, right]: [&Json; 2]) -> Option<Vec<String>> {
    let cell = |value: &Json| if value.is_null() { "none".to_owned() } else { display(value) };
    let change = left
        .as_f64()
        .zip(right.as_f64())
        .filter(|(left, _)| *left != 0.0)
        .map(|(left, right)| format!("{:+.2}%", 100.0 * (right - left) / left.abs()));
    (left != right).then(|| vec![name, cell(left), cell(right), change.unwrap_or_default()])
}

/// The rows for the way each run ended, and for its counts.
fn overall_rows(folders: [&Folder; 2]) -> Vec<Vec<String>> {
    let summaries = folders.map(|folder| &folder.summary);
    let mut rows = Vec::new();
    for key in ["end", "deadlock", "error", "time", "digest"] {
        rows.extend(changed_row(key.to_owned(), summaries.map(|summary| &summary[key])));
    }
    for name in names_in(folders, "counts") {
        rows.extend(changed_row(name.clone(), summaries.map(|summary| &summary["counts"][name])));
    }
    rows
}

fn statistic_rows(folders: [&Folder; 2]) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for name in names_in(folders, "stats") {
        let figures = folders.map(|folder| &folder.summary["stats"][name]);
        let is_level = figures.iter().any(|figures| figures["kind"] == "level");
        for key in ["count", "mean", "p99", "max", "open", "oldest"] {
            // A level's count is only how often it was set, which is of no interest.
            if !(is_level && key == "count") {
                rows.extend(changed_row(format!("{name}.{key}"), figures.map(|figures| &figures[key])));
            }
        }
    }
    rows
}

/// The names that either run has in one of its summary's tables.
fn names_in<'a>(folders: [&'a Folder; 2], table: &str) -> BTreeSet<&'a String> {
    folders.into_iter().flat_map(|folder| folder.table(table)).map(|(name, _)| name).collect()
}

/// The text that `tryst diff` prints, or `None` if the two runs have the same result.
pub fn describe(folders: [&Folder; 2]) -> Result<Option<String>> {
    let names = folders.map(|folder| folder.path.display().to_string());
    let (statistics, left_out) = some_varied(statistic_rows(folders), |row| &row[0], LISTED_FIGURES);
    let mut rows = overall_rows(folders);
    rows.extend(statistics);

    let mut divergences = Vec::new();
    for file in [RECORDS, EVENTS, TIMELINE] {
        divergences.extend(first_divergence(folders, file)?);
    }
    let mut text = String::new();
    match divergences.iter().min_by(|a, b| a.time.total_cmp(&b.time)) {
        None if rows.is_empty() => return Ok(None),
        None => writeln!(text, "Their output is the same. To see where they part, run both with --trace.")?,
        Some(Divergence { time, place, lines }) => {
            writeln!(text, "They first part at time {time}, in {place}:")?;
            for (name, line) in names.iter().zip(lines) {
                writeln!(text, "  {name}: {}", describe_line(line))?;
            }
        }
    }
    if !rows.is_empty() {
        rows.insert(0, vec!["figure".to_owned(), names[0].clone(), names[1].clone(), "change".to_owned()]);
    }
    text += &columns(rows);
    if left_out > 0 {
        writeln!(
            text,
            "and {}; `tryst export --format csv` gives them all",
            counted(left_out, "more figure")
        )?;
    }
    Ok(Some(text))
}
