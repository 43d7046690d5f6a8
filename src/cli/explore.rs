//! `tryst explore`: runs the search, and prints what it found.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value as Json, json};
use tryst_common::schedule::Schedule;
use tryst_common::text::{brief, columns, counted, some_varied};
use tryst_coordinator::waits::{write_ending, write_waits};
use tryst_runtime::model::ModelInternals;

use super::args::ModelArgs;
use super::progress::{QUIET_START, REDRAW_INTERVAL};
use super::status::Status;
use super::terminal::{clear_progress, print, show_progress};
use crate::Model;
use crate::explore::{Counterexample, Findings, explore, extra_waits};

/// The most figures that are listed as depending on the order.
const LISTED_FIGURES: usize = 40;

/// What is never varied. A fault may hide behind any of these.
const HELD_FIXED: [&str; 4] = [
    "the random draws",
    "the order of an actor's own tasks",
    "ties between a timeout and a message",
    "how a multiway step is completed",
];

pub fn run(args: &ModelArgs, model: &Model, runs: u64, as_json: bool) -> Status {
    if let Err(refusal) = model.kinds().check_runnable(model.spec()) {
        return Status::BadInput.because(refusal);
    }
    let mut next_draw = Instant::now() + QUIET_START;
    let mut draw = |done| {
        if Instant::now() >= next_draw {
            next_draw = Instant::now() + REDRAW_INTERVAL;
            show_progress(&format!("{done} of {runs} runs"));
        }
    };
    let mut explore_and_print = || {
        let findings = explore(model, runs, &mut draw)?;
        clear_progress();
        let mut json = to_json(&findings);
        let mut text = Vec::new();
        let status = write_findings(&mut text, args, findings)?;
        let text = String::from_utf8(text)?;
        json["text"] = (*text).into();
        print(&if as_json { format!("{json:#}\n") } else { text })?;
        Ok(status)
    };
    explore_and_print().unwrap_or_else(Status::of_output)
}

fn to_json(findings: &Findings) -> Json {
    let fault = findings.counterexample.as_ref().map(|Counterexample { schedule, outcome, .. }| {
        json!({ "schedule": schedule.to_string(), "error": outcome.error, "cycle": outcome.cycle, "blocked": outcome.blocked })
    });
    let varying = findings.ranges.iter().filter(|(_, [least, greatest])| least.0 < greatest.0);
    let ties = varying.map(|(figure, [least, greatest])| {
        json!({
            "figure": figure,
            "least": least.0,
            "least_schedule": least.1.to_string(),
            "greatest": greatest.0,
            "greatest_schedule": greatest.1.to_string(),
        })
    });
    json!({
        "fault": fault,
        "runs": findings.runs,
        "exhaustive": findings.is_exhaustive && fault.is_none(),
        "held_fixed": HELD_FIXED,
    "sampled": findings.sampled,
        "cut_short": findings.cut_short,
        "left_waiting": Vec::from_iter(findings.left_waiting.values()),
        "ties": Vec::from_iter(ties),
    })
}

fn shell_quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "-_=.,:/".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn write_counterexample(
    out: &mut Vec<u8>,
    args: &ModelArgs,
    runs: u64,
    Counterexample { schedule, outcome, other }: Counterexample,
) -> Result<Status> {
    writeln!(out, "Found a fault in {}.", counted(runs, "run"))?;
    if let Some(error) = &outcome.error {
        writeln!(out, "{error}")?;
    }
    write_ending(out, &outcome)?;
    if let Some(other) = other {
        writeln!(out, "Only some orders leave these waiting:")?;
        write_waits(out, &extra_waits(&outcome, &other), true)?;
    }
    let words: Vec<_> = args.words().iter().map(|word| shell_quoted(&word.to_string_lossy())).collect();
    writeln!(out, "To replay it: tryst run --schedule {schedule} {}", words.join(" "))?;
    Ok(if outcome.error.is_some() { Status::Failed } else { Status::FaultyDesign })
}

fn write_findings(out: &mut Vec<u8>, args: &ModelArgs, findings: Findings) -> Result<Status> {
    let Findings { runs, is_exhaustive, cut_short, sampled, counterexample, left_waiting, ranges } = findings;
    if let Some(counterexample) = counterexample {
        return write_counterexample(out, args, runs, counterexample);
    } else if is_exhaustive {
        writeln!(
            out,
            "Tried every order, in {}. None ends in a circle of waits or a failure.",
            counted(runs, "run")
        )?;
    } else {
        writeln!(
            out,
            "Sampled the orders: {}, {sampled} of them at random. None ends in a circle of waits or a failure.",
            counted(runs, "run")
        )?;
        writeln!(out, "That is no proof. To try every order, make the model smaller or raise --runs.")?;
    }
    writeln!(out, "Not varied: {}.", HELD_FIXED.join("; "))?;
    if !left_waiting.is_empty() {
        writeln!(
            out,
            "{} leaves tasks waiting for good, here:",
            if cut_short == 0 { "Each" } else { "Some order" }
        )?;
        write_waits(out, &left_waiting.values().collect::<Vec<_>>(), true)?;
    }
    if cut_short > 0 {
        writeln!(
            out,
            "{} did not end, and were stopped; does the model need a `stop_time`?",
            counted(cut_short, "run")
        )?;
    }
    write_varying_figures(out, ranges)?;
    Ok(Status::Orderly)
}

/// Lists the figures whose least and greatest values differ, with the schedules that give each.
fn write_varying_figures(out: &mut Vec<u8>, ranges: BTreeMap<String, [(f64, Schedule); 2]>) -> Result<()> {
    let short = |schedule: &Schedule| {
        if schedule.picks.len() <= 12 { schedule.to_string() } else { "too long to show".to_owned() }
    };
    let varying = ranges.into_iter().filter(|(_, [least, greatest])| least.0 < greatest.0);
    let rows: Vec<_> = varying
        .map(|(name, [least, greatest])| {
            vec![name, brief(least.0), short(&least.1), brief(greatest.0), short(&greatest.1)]
        })
        .collect();
    let (rows, left_out) = some_varied(rows, |row| &row[0], LISTED_FIGURES);
    if !rows.is_empty() {
        let header =
            ["figure", "least", "with --schedule", "greatest", "with --schedule"].map(String::from).to_vec();
        write!(out, "These figures hang on a tie:\n{}", columns([header].into_iter().chain(rows).collect()))?;
    }
    if left_out > 0 {
        writeln!(out, "and {}", counted(left_out, "more figure"))?;
    }
    Ok(())
}
