//! Says what a search has shown, for people and for programs.

mod claims;
mod fault;

use std::io::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tryst_common::habits::Habit;
use tryst_common::mapping::Matching;
use tryst_common::model::Model as Spec;
use tryst_common::schedule::Schedule;
use tryst_common::text::{brief, columns, counted, some_varied};
use tryst_coordinator::waits::write_waits;
use tryst_runtime::Model;
use tryst_runtime::model::ModelInternals;

use crate::findings::{Fault, Findings};
use crate::plan::NARROW_SPAN;
use crate::sampling::DEEPEST;

/// The most figures that are listed as depending on the order.
const LISTED_FIGURES: usize = 40;

/// What decides the command's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Judgement {
    /// No fault was found.
    NoFault,
    /// An actor fails.
    Failure,
    /// The model has any other fault.
    FaultyDesign,
}

/// The result of a search, as the command prints it.
#[derive(Serialize, Deserialize)]
pub struct Verdict {
    /// What was found, in short.
    pub judgement: Judgement,
    /// What `--json` prints. Its `text` is what people are shown.
    pub json: Json,
}

impl Verdict {
    /// `arguments` name the model in a command that replays a fault.
    pub fn new(model: &Model, findings: &Findings, arguments: &str) -> Result<Self> {
        let spec = model.spec();
        let mut text = Vec::new();
        let (judgement, fault) = match &findings.counterexample {
            Some(found) => {
                writeln!(text, "Found a fault in {}.", describe_work(findings))?;
                let judgement =
                    if found.fault == Fault::Failure { Judgement::Failure } else { Judgement::FaultyDesign };
                (judgement, fault::write(&mut text, model, found, arguments)?)
            }
            None => {
                write_clearance(&mut text, spec, findings)?;
                (Judgement::NoFault, Json::Null)
            }
        };
        let ties = varying(findings).map(|(figure, [least, greatest])| {
            json!({
                "figure": figure,
                "least": least.0,
                "least_schedule": least.1.to_string(),
                "greatest": greatest.0,
                "greatest_schedule": greatest.1.to_string(),
            })
        });
        let json = json!({
            "fault": fault,
            "exhaustive": findings.is_proof(),
            "states": findings.states,
            "passages": findings.passages,
            "runs": findings.runs,
            "sampled": findings.sampled,
            "seeds": findings.seeds + 1,
            "cut_short": findings.cut_short,
            "gaps": if fault.is_null() { gaps(findings) } else { Vec::new() },
            "bounds": bounds(spec, findings),
            "held_fixed": held_fixed(spec, findings),
            "doubts": if fault.is_null() { claims::doubts(spec, findings) } else { Vec::new() },
            "left_waiting": Vec::from_iter(findings.left_waiting.values()),
            "ties": Vec::from_iter(ties),
            "ties_exhaustive": findings.is_proof() && findings.has_all_figures,
            "text": String::from_utf8(text)?,
        });
        Ok(Self { judgement, json })
    }
}

fn describe_work(findings: &Findings) -> String {
    let states = counted(findings.states, "state");
    if findings.sampled == 0 {
        states
    } else {
        format!("{states} and {}", counted(findings.sampled, "sampled run"))
    }
}

/// Why a search that has found no fault is no proof.
fn gaps(findings: &Findings) -> Vec<String> {
    let mut gaps = Vec::new();
    if !findings.has_all_states {
        let advice = if findings.cut_short > 0 {
            "Some runs did not end, and came back to no state; does the model count without limit, or need a `stop_time`?"
        } else {
            "Make the model smaller, or raise --states."
        };
        gaps.push(format!("There are more states. {advice}"));
    }
    if findings.habits.has(Habit::DrawsRandomly) {
        gaps.push(format!(
            "The model draws random numbers, and was tried with {}. With `either`, `maybe` and `between` every outcome is tried.",
            counted(findings.seeds + 1, "seed")
        ));
    }
    if let Some(inner) = findings.inner_durations {
        gaps.push(format!(
            "Ranges were tried at their ends, at {} where an order changes, and at random. A `resolution` that leaves a range at most {NARROW_SPAN} ticks has it tried at each.",
            counted(inner, "duration")
        ));
    }
    gaps
}

/// The limits that the model itself sets to the runs that count.
fn bounds(model: &Spec, findings: &Findings) -> Vec<String> {
    let faults = model.fault_budget.map(|most| format!("with at most {}", counted(most, "fault")));
    let time = model.stop_time.map(|time| format!("up to time {}", model.resolution.time(time)));
    let iterations = model.iterations.map(|most| format!("up to {}", counted(most, "iteration")));
    faults.into_iter().chain(time.into_iter().chain(iterations).filter(|_| findings.reaches_limit)).collect()
}

fn held_fixed(model: &Spec, findings: &Findings) -> Vec<&'static str> {
    let own_order = findings
        .habits
        .has(Habit::KeepsOrder)
        .then_some("the order of the tasks and timeouts inside kinds that fix it");
    let matching =
        (model.matching == Matching::Ptolemy).then_some("the partners that `matching = \"ptolemy\"` picks");
    own_order.into_iter().chain(matching).collect()
}

fn varying(findings: &Findings) -> impl Iterator<Item = (&String, &[(f64, Schedule); 2])> {
    findings.ranges.iter().filter(|(_, [least, greatest])| least.0 < greatest.0)
}

fn write_clearance(out: &mut Vec<u8>, model: &Spec, findings: &Findings) -> Result<()> {
    let bounds: String = bounds(model, findings).iter().map(|bound| format!(", {bound}")).collect();
    if findings.is_proof() {
        let which = if findings.states == 1 {
            "the only state".to_owned()
        } else {
            format!("any of {} states", findings.states)
        };
        writeln!(out, "No fault in {which}{bounds}.")?;
    } else {
        writeln!(out, "No fault in {}{bounds}. That is no proof:", describe_work(findings))?;
        gaps(findings).iter().try_for_each(|gap| writeln!(out, "  {gap}"))?;
        if let [steps @ (2..), forks] = findings.widest {
            writeln!(
                out,
                "  1 in {} sampled runs looks for faults that hang on two orderings, and meets a given one with a chance of at least 1 in {}.",
                DEEPEST + 1,
                steps * forks
            )?;
        }
    }
    claims::write(out, model, findings)?;
    let held_fixed = held_fixed(model, findings);
    if !held_fixed.is_empty() {
        writeln!(out, "Not varied: {}.", held_fixed.join("; "))?;
    }
    if !findings.left_waiting.is_empty() {
        let which = if findings.is_proof() { "Each run" } else { "Some run" };
        writeln!(out, "{which} leaves tasks waiting for good, here:")?;
        write_waits(out, &Vec::from_iter(findings.left_waiting.values()), true)?;
    }
    write_varying_figures(out, findings)
}

/// Lists the figures whose least and greatest values differ, with the schedules that give each.
fn write_varying_figures(out: &mut Vec<u8>, findings: &Findings) -> Result<()> {
    let short = |schedule: &Schedule| {
        if schedule.entries() <= 12 { schedule.to_string() } else { "see --json".to_owned() }
    };
    let rows = varying(findings).map(|(name, [least, greatest])| {
        vec![name.clone(), brief(least.0), short(&least.1), brief(greatest.0), short(&greatest.1)]
    });
    let (rows, left_out) = some_varied(Vec::from_iter(rows), |row| &row[0], LISTED_FIGURES);
    if !rows.is_empty() {
        let header =
            ["figure", "least", "with --schedule", "greatest", "with --schedule"].map(String::from).to_vec();
        let reach = if findings.is_proof() && findings.has_all_figures { "" } else { ", at least this far" };
        write!(
            out,
            "These figures hang on a tie or a draw{reach}:\n{}",
            columns([header].into_iter().chain(rows).collect())
        )?;
    }
    if left_out > 0 {
        writeln!(out, "and {}", counted(left_out, "more figure"))?;
    }
    Ok(())
}
