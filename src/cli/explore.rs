//! `tryst explore`: runs the search on this machine or on a cluster, and prints its verdict.

use std::time::Instant;

use anyhow::Result;
use clap::{Args, value_parser};
use tryst_common::text::counted;
use tryst_explore::{Judgement, Known, Limits, Progress, Reductions, Verdict};
use tryst_runtime::model::ModelInternals;

use super::args::{ModelArgs, StudyArgs};
use super::progress::{QUIET_START, REDRAW_INTERVAL};
use super::status::Status;
use super::terminal::{clear_progress, print, show_progress};
use crate::Model;

/// Without `--states`, a search may visit so many states for each run that it may sample.
const STATES_FOR_A_RUN: u64 = 100;
/// The graph numbers its states and its passages in 32 bits.
const MOST_STATES: u64 = 200_000_000;

#[derive(Args)]
pub struct ExploreArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// The most states to visit [default: 100 times --runs]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=MOST_STATES))]
    states: Option<u64>,
    /// The most runs to sample, if not every state can be visited
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    runs: u64,
    #[command(flatten)]
    pub study: StudyArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl ExploreArgs {
    pub fn limits(&self) -> Limits {
        let states = self.states.unwrap_or(MOST_STATES.min(STATES_FOR_A_RUN * self.runs));
        Limits { states, runs: self.runs, reductions: Reductions::ALL }
    }

    /// The arguments that name the model, as a shell would take them.
    pub fn model_words(&self) -> String {
        let words: Vec<_> =
            self.model.words().iter().map(|word| shell_quoted(&word.to_string_lossy())).collect();
        words.join(" ")
    }
}

fn shell_quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "-_=.,:/".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

pub fn run(args: &ExploreArgs, model: &Model) -> Status {
    if let Err(refusal) = model.kinds().check_runnable(model.spec()) {
        return Status::BadInput.because(refusal);
    }
    explore_here(args, model).and_then(|verdict| show(&verdict, args.json)).unwrap_or_else(Status::of_output)
}

fn explore_here(args: &ExploreArgs, model: &Model) -> Result<Verdict> {
    let mut next_draw = Instant::now() + QUIET_START;
    let mut draw = |Progress { states, sampled }| {
        if Instant::now() >= next_draw {
            next_draw = Instant::now() + REDRAW_INTERVAL;
            show_progress(&format!("{}, {}", counted(states, "state"), counted(sampled, "sampled run")));
        }
        Ok(())
    };
    let known = Known::default();
    let findings = tryst_explore::with_threads(model, args.study.local_jobs(), &known, |crew| {
        tryst_explore::explore(model, args.limits(), crew, &known, &mut draw)
    });
    clear_progress();
    Verdict::new(model, &findings?, &args.model_words())
}

/// Prints a verdict, and gives the status that goes with it.
pub fn show(Verdict { judgement, json }: &Verdict, as_json: bool) -> Result<Status> {
    print(&if as_json {
        format!("{json:#}\n")
    } else {
        json["text"].as_str().unwrap_or_default().to_owned()
    })?;
    Ok(match judgement {
        Judgement::NoFault => Status::Orderly,
        Judgement::Failure => Status::Failed,
        Judgement::FaultyDesign => Status::FaultyDesign,
    })
}
