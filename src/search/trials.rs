//! A process that makes runs of a search, one after another. It reads the model once, and builds each design from its tables.
//!
//! Its input is an [`Opening`] and then an [`Order`] for each run, and its output a [`Reply`] for each. Each is a line of JSON.

use std::io::{self, Write};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_formats::Blueprint;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::replay::{Mark, Replay};
use tryst_search::{Order, Trial, early_looks};

use super::{Brief, figures_of};
use crate::sweep::{misspelling, replication};
use crate::{End, Kinds, Model, Outcome};

#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub brief: Brief,
    /// In bytes.
    pub script_memory: Option<usize>,
    pub is_trusted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub trial: Result<Trial, String>,
    /// The run may have left something in the process that would change the next.
    pub is_last: bool,
}

/// The main function of the process.
pub fn serve(kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Result<()> {
    let (sender, lines) = mpsc::channel();
    // Standard input closes however the search ends, even in the middle of a run.
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)).ok();
        std::process::exit(1)
    });
    let Opening { brief, script_memory, is_trusted } = serde_json::from_str(&lines.recv()?)
        .ok()
        .context("this command is only for tryst itself to start")?;
    let kinds = kinds.trusting(is_trusted);
    let mut blueprint = brief.blueprint(&kinds)?;
    let own = Model::from_spec(blueprint.build(&Default::default(), None)?.into(), kinds.registry().clone());
    let cap = script_memory.map(|bytes| (bytes >> 20) as u32);
    let model = prepare(cap.into_iter().fold(own, Model::with_script_memory));
    let mut bench = Bench { text: brief.source.texts().collect(), brief: &brief, blueprint, model };
    for line in lines {
        let trial = bench.try_design(&serde_json::from_str(&line)?).map_err(|error| format!("{error:#}"));
        let is_last = trial.is_err() || !bench.model.spec().python_modules.is_empty();
        let mut output = io::stdout().lock();
        serde_json::to_writer(&mut output, &Reply { trial, is_last })?;
        writeln!(output)?;
    }
    Ok(())
}

struct Bench<'a> {
    brief: &'a Brief,
    /// All the model's files.
    text: String,
    blueprint: Blueprint,
    /// It keeps its solvers and its cap on memory from one design to the next.
    model: Model,
}

impl Bench<'_> {
    fn try_design(&mut self, Order { design, seed, cutoff, most_steps }: &Order) -> Result<Trial> {
        *self.model.spec_mut() = self.blueprint.build(design, Some(*seed))?;
        let stop_time = self.model.spec().stop_time;
        if let Some(cutoff) = *cutoff {
            for look in early_looks(self.model.spec()) {
                let outcome = self.run_until(Some(look), u64::MAX)?;
                if let Some(failed) = Trial::of_look(self.model.spec(), design, &outcome, cutoff) {
                    return Ok(failed);
                }
            }
        }
        let most_steps = if stop_time.is_some() { u64::MAX } else { *most_steps };
        let outcome = self.run_until(stop_time, most_steps)?;
        let (goals, summary) = (&self.brief.settings.goals, serde_json::to_value(&outcome)?);
        let mut trial = Trial::of_run(self.model.spec(), design, goals, &outcome, &summary);
        // A run may end before the interrupt comes, and the result must not depend on that.
        ensure!(
            outcome.end != End::Interrupted && trial.steps <= most_steps,
            "it had not ended after {most_steps} steps; give the model a `stop_time`"
        );
        let spelling = misspelling::check(&figures_of(goals), &self.text, &[vec![Ok(summary)]]);
        // A design that deadlocks at once has hardly any figures.
        trial.misspelling =
            spelling.err().filter(|_| outcome.cycle.is_empty()).map(|error| error.to_string());
        Ok(trial)
    }

    fn run_until(&mut self, stop_time: Option<u64>, most_steps: u64) -> Result<Outcome> {
        self.model.spec_mut().stop_time = stop_time;
        replication::run_at_most(&self.model, &mut Replay::new(&mut (), Mark::default()), most_steps)
    }
}
