//! Where two runs first part, and how their figures differ.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use serde_json::Value as Json;
use tryst_common::text::{columns, counted, some_varied};

use super::folder::{EVENTS, Folder, RECORDS, TIMELINE, text};

/// How many rows of the statistics' figures are shown.
const LISTED_FIGURES: usize = 60;

struct Parting {
    time: f64,
    place: String,
    lines: [Option<Json>; 2],
}

fn first_parting(folders: [&Folder; 2], file: &str) -> Result<Option<Parting>> {
    if !folders.iter().all(|folder| folder.has(file)) {
        return Ok(None);
    }
    let (mut left, mut right) = (folders[0].lines(file)?, folders[1].lines(file)?);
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
            return Ok(Some(Parting { time, place: format!("line {number} of {file}"), lines }));
        } else if lines[0].is_none() {
            break;
        }
    }
    Ok(None)
}

fn show(line: &Option<Json>) -> String {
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

fn row(name: String, [left, right]: [&Json; 2]) -> Option<Vec<String>> {
    let cell = |value: &Json| if value.is_null() { "none".to_owned() } else { text(value) };
    let change = left
        .as_f64()
        .zip(right.as_f64())
        .filter(|(left, _)| *left != 0.0)
        .map(|(left, right)| format!("{:+.2}%", 100.0 * (right - left) / left.abs()));
    (left != right).then(|| vec![name, cell(left), cell(right), change.unwrap_or_default()])
}

/// `None` if they are the same.
pub fn describe(folders: [&Folder; 2]) -> Result<Option<String>> {
    let (names, summaries) =
        (folders.map(|folder| folder.path.display().to_string()), folders.map(|folder| &folder.summary));
    let mut rows: Vec<_> = ["end", "deadlock", "error", "time", "digest"]
        .into_iter()
        .filter_map(|key| row(key.to_owned(), summaries.map(|summary| &summary[key])))
        .collect();
    let keys = |table: &str| {
        folders.iter().flat_map(|folder| folder.table(table)).map(|(name, _)| name).collect::<BTreeSet<_>>()
    };
    rows.extend(
        keys("counts")
            .into_iter()
            .filter_map(|name| row(name.clone(), summaries.map(|summary| &summary["counts"][name]))),
    );
    let mut figures = Vec::new();
    for name in keys("stats") {
        let figure =
            |key: &str| row(format!("{name}.{key}"), summaries.map(|summary| &summary["stats"][name][key]));
        // How often a level was set says little.
        let is_level = summaries.iter().any(|summary| summary["stats"][name]["kind"] == "level");
        figures.extend(
            ["count", "mean", "p99", "max", "open", "oldest"]
                .into_iter()
                .skip(is_level.into())
                .filter_map(figure),
        );
    }
    let (figures, left_out) = some_varied(figures, |row| &row[0], LISTED_FIGURES);
    rows.extend(figures);
    let partings =
        [RECORDS, EVENTS, TIMELINE].into_iter().filter_map(|file| first_parting(folders, file).transpose());
    let parting = partings.collect::<Result<Vec<_>>>()?.into_iter().min_by(|a, b| a.time.total_cmp(&b.time));
    let mut text = String::new();
    match &parting {
        None if rows.is_empty() => return Ok(None),
        None => writeln!(text, "Their output is the same. To see where they part, run both with --trace.")?,
        Some(Parting { time, place, lines }) => {
            writeln!(text, "They first part at time {time}, in {place}:")?;
            names
                .iter()
                .zip(lines)
                .try_for_each(|(name, line)| writeln!(text, "  {name}: {}", show(line)))?;
        }
    }
    let header = (!rows.is_empty())
        .then(|| vec!["figure".to_owned(), names[0].clone(), names[1].clone(), "change".to_owned()]);
    text += &columns(header.into_iter().chain(rows).collect());
    if left_out > 0 {
        writeln!(
            text,
            "and {}; `tryst export --format csv` gives them all",
            counted(left_out, "more figure")
        )?;
    }
    Ok(Some(text))
}
