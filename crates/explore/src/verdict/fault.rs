//! Describes a counterexample: its fault, its steps, and the command that replays it.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value as Json, json};
use tryst_common::model::{Model as Spec, task_name};
use tryst_common::property::Claim;
use tryst_common::rounding::tidy;
use tryst_common::schedule::Schedule;
use tryst_common::steps::Step;
use tryst_common::text::{columns, counted};
use tryst_coordinator::plain::write_requirements;
use tryst_coordinator::waits::{write_ending, write_waits};
use tryst_runtime::Model;
use tryst_runtime::model::ModelInternals;

use crate::findings::{Counterexample, Fault};
use crate::story::{self, Story};
use crate::waiting::extra_waits;

/// How many of the last steps are printed.
const PRINTED_STEPS: usize = 60;

/// Writes the text, and gives the JSON.
pub fn write(out: &mut Vec<u8>, model: &Model, found: &Counterexample, arguments: &str) -> Result<Json> {
    let Counterexample { fault, schedule, outcome, loop_begins, .. } = found;
    let in_circle = outcome.blocked.iter().filter(|wait| wait.in_circle && *fault == Fault::Circle);
    // Times that are shown may have lost a last digit.
    let last_time = in_circle.map(|wait| wait.since * (1.0 + 1e-9)).reduce(f64::max).unwrap_or(f64::INFINITY);
    let Story { left_out, steps } = story::tell(model, schedule, last_time)?;
    let way_in = loop_begins
        .map(|rungs| story::tell(model, &Schedule { end: Some(rungs), ..schedule.clone() }, last_time));
    let first_of_loop =
        way_in.transpose()?.map(|way_in| (way_in.left_out + way_in.steps.len()).saturating_sub(left_out));

    write_steps(out, &steps, left_out, first_of_loop)?;
    write_fault(out, model.spec(), found)?;
    writeln!(out, "To replay it: tryst run --schedule {schedule} {arguments}")?;

    let steps = steps.iter().map(|Step { told, .. }| {
        let line = Some(&told.line).filter(|line| !line.is_empty());
        json!({ "time": told.time, "actor": told.actor, "task": told.task, "what": told.what, "where": line })
    });
    let (kind, name) = kind_and_name(model.spec(), *fault);
    Ok(json!({
        "kind": kind,
        "name": name,
        "schedule": schedule.to_string(),
        "error": outcome.error,
        "cycle": outcome.cycle,
        "blocked": outcome.blocked,
        "steps": Vec::from_iter(steps),
        "steps_left_out": left_out,
        "loop_begins": first_of_loop,
    }))
}

fn kind_and_name(model: &Spec, fault: Fault) -> (&'static str, Option<&str>) {
    match fault {
        Fault::Failure => ("failure", None),
        Fault::Circle => ("circle", None),
        Fault::LeftWaiting => ("left_waiting", None),
        Fault::Property(position) | Fault::NeverServed(position) => {
            ("property", Some(&model.properties[position].name))
        }
        Fault::Requirement(position) => ("requirement", Some(&model.requirements[position].name)),
        Fault::NoProgress => ("no_progress", None),
        Fault::TimeStandsStill => ("time_stands_still", None),
    }
}

fn write_steps(
    out: &mut Vec<u8>,
    steps: &[Step],
    left_out: usize,
    first_of_loop: Option<usize>,
) -> Result<()> {
    let first = steps.len().saturating_sub(PRINTED_STEPS);
    if left_out + first > 0 {
        writeln!(
            out,
            "  after {}, which a report shows:",
            counted((left_out + first) as u64, "earlier step")
        )?;
    }
    let row = |Step { told, .. }: &Step| {
        vec![
            format!("[{}]", tidy(told.time)),
            task_name(&told.actor, told.task),
            told.what.clone(),
            told.line.clone(),
        ]
    };
    for (position, line) in (first..).zip(columns(steps[first..].iter().map(row).collect()).lines()) {
        if first_of_loop == Some(position) {
            writeln!(out, "  and then again and again:")?;
        }
        writeln!(out, "  {line}")?;
    }
    Ok(())
}

fn write_fault(
    out: &mut Vec<u8>,
    model: &Spec,
    Counterexample { fault, outcome, other, .. }: &Counterexample,
) -> Result<()> {
    let printable = |text: &str| text.replace(char::is_control, " ");
    match *fault {
        Fault::Failure => writeln!(out, "{}", outcome.error.as_deref().unwrap_or_default())?,
        Fault::Circle => write_ending(out, outcome)?,
        Fault::LeftWaiting => {
            writeln!(out, "Only some runs leave these waiting:")?;
            write_waits(out, &other.as_ref().map_or(Vec::new(), |other| extra_waits(outcome, other)), true)?;
        }
        Fault::Property(position) => {
            let verdict = &outcome.properties[position];
            let (time, why) =
                (verdict.time.unwrap_or(outcome.time), verdict.why.as_deref().unwrap_or_default());
            writeln!(
                out,
                "Property `{}` is broken at time {time}: {}.",
                printable(&verdict.name),
                printable(why)
            )?;
        }
        Fault::Requirement(_) => write_requirements(out, outcome)?,
        Fault::NeverServed(position) => {
            let property = &model.properties[position];
            if let Claim::LeadsTo { when, then, .. } = &property.claim {
                let [name, when, then] = [&property.name, when, then].map(|text| printable(text));
                writeln!(
                    out,
                    "Property `{name}` is broken: `{when}` has held, and in this loop `{then}` never follows."
                )?;
            }
        }
        Fault::NoProgress => {
            writeln!(out, "This loop can go on for ever, and nobody calls `progress` in it.")?
        }
        Fault::TimeStandsStill => {
            writeln!(
                out,
                "Time stands still at {}: whatever happens now, the run goes round without a delay.",
                outcome.time
            )?;
        }
    }
    Ok(())
}
