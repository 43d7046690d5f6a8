//! The process that makes one run of a sweep. It reads its task from standard input, and prints the run's summary.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use tryst_common::model::ActorId;
use tryst_common::progress::Progress;
use tryst_common::time::Ticks;
use tryst_coordinator::summary::{Facts, Summary};
use tryst_coordinator::{End, Outcome, Placement};
use tryst_formats::ModelSource;
use tryst_node::Interrupt;
use tryst_runtime::checkpoint::{Checkpoint, Checkpoints, Halt};
use tryst_runtime::checkpoint_file::{self, Stored};
use tryst_runtime::key::Key;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::replay::{AttemptEnd, Mark, Replay};
use tryst_runtime::watch::Watcher;
use tryst_runtime::watched::WatchedRun;

use super::drift;
use crate::loader::load_stored;
use crate::{Kinds, Model};

/// The keys of a summary that a sweep keeps.
const KEPT_KEYS: [&str; 11] = [
    "requirements",
    "properties",
    "missed_deadlines",
    "end",
    "deadlock",
    "time",
    "digest",
    "counts",
    "stats",
    "cycle",
    "warnings",
];

/// It is sent as one line of JSON.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub source: ModelSource,
    /// In bytes.
    pub script_memory: Option<usize>,
    pub is_trusted: bool,
    pub stage: Stage,
}

#[derive(Serialize, Deserialize)]
pub enum Stage {
    Whole,
    /// Runs up to the model's `warmup`, and prints a checkpoint with this seal.
    WarmUp(Key),
    /// Goes on with this seed from the checkpoint of this length, which follows the task.
    Branch {
        seed: u64,
        length: usize,
    },
}

/// The main function of the process.
pub fn serve(kinds: &Kinds, prepare: impl FnOnce(Model) -> Model) -> Result<()> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let Task { mut source, script_memory, is_trusted, stage } =
        serde_json::from_str(&line).map_err(|_| anyhow!("this command is only for tryst itself to start"))?;
    let mut checkpoint = vec![0; if let Stage::Branch { length, .. } = stage { length } else { 0 }];
    io::stdin().read_exact(&mut checkpoint)?;
    // Standard input closes however the sweep ends.
    std::thread::spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        std::process::exit(1)
    });

    let kinds = &kinds.clone().trusting(is_trusted);
    let cap = script_memory.map(|bytes| (bytes >> 20) as u32);
    let mut model =
        prepare(cap.into_iter().fold(load_stored(&mut source, kinds)?, Model::with_script_memory));
    model.spec_mut().slice_grain = drift::grain(model.spec());
    let outcome = match stage {
        Stage::Whole => run(&model, &mut Replay::new(&mut (), Mark::default()))?,
        Stage::WarmUp(key) => return warm_up(&model, &key),
        Stage::Branch { seed, .. } => {
            model.spec_mut().seed = seed;
            branch(&model, checkpoint)?
        }
    };
    let facts = Facts {
        id: None,
        model: String::new(),
        seed: model.spec().seed,
        nodes: 1,
        threads: None,
        placement: None,
        parallel: None,
        wall_seconds: 0.0,
        recoveries: 0,
    };
    let mut summary: Map<String, Json> = serde_json::from_str(&Summary::new(&outcome, facts).json())?;
    summary.retain(|key, _| KEPT_KEYS.contains(&&**key));
    if let Some(slices) = drift::slices_to_keep(&outcome) {
        summary.insert(drift::KEY.to_owned(), serde_json::to_value(slices)?);
    }
    Ok(io::stdout().write_all(&serde_json::to_vec(&summary)?)?)
}

/// Runs a model on one thread. An actor's failure is an error.
fn run(model: &Model, replay: &mut Replay) -> Result<Outcome> {
    run_at_most(model, replay, u64::MAX)
}

/// As [`run`], but it is interrupted some time after it has taken so many steps.
pub fn run_at_most(model: &Model, replay: &mut Replay, most_steps: u64) -> Result<Outcome> {
    let interrupt = Interrupt::default();
    // The sweep keeps the cores busy with other runs.
    let run = WatchedRun {
        model,
        threads: Some(1),
        placement: Placement::Auto,
        interrupt: interrupt.clone(),
        watcher: &mut StepLimit { most_steps, interrupt },
        warn: drop,
        times_solvers: false,
    };
    let (AttemptEnd::Completed(outcome) | AttemptEnd::Abandoned(outcome)) = run.run(replay)?.end;
    match outcome.error.as_ref().filter(|_| outcome.end != End::Interrupted) {
        Some(error) => bail!("{error}"),
        None => Ok(outcome),
    }
}

fn warm_up(model: &Model, key: &Key) -> Result<()> {
    let warmup = model.spec().warmup;
    ensure!(warmup > 0, "--warm-once needs a `warmup` in [model]");
    let mut branching = Branching { pause_after: Some(warmup), ..Branching::default() };
    run(model, &mut Replay::new(&mut (), Mark::default()).with_checkpoints(&mut branching))?;
    let Some(halt) = branching.halt else {
        bail!("the run ends within its `warmup`, so it cannot branch there")
    };
    if let Err(why) = &halt.checkpoint {
        bail!("the run cannot branch after its warm-up, since {why}; leave out --warm-once");
    }
    Ok(checkpoint_file::write(io::stdout().lock(), &halt, (), key)?)
}

fn branch(model: &Model, stored: Vec<u8>) -> Result<Outcome> {
    let mut start = Stored::<IgnoredAny>::read(stored)?.checkpoint()?;
    Arc::make_mut(&mut start.run).has_fresh_streams = true;
    let mark = start.mark;
    let mut branching = Branching { start: Some(start), ..Branching::default() };
    let outcome = run(model, &mut Replay::new(&mut (), mark).with_checkpoints(&mut branching));
    match branching.refusal {
        Some(why) => bail!("the run cannot branch after its warm-up, since {why}"),
        None => outcome,
    }
}

/// Takes the one checkpoint at the end of a warm-up, or gives it to a branch.
#[derive(Default)]
struct Branching {
    pause_after: Option<Ticks>,
    halt: Option<Halt>,
    start: Option<Checkpoint>,
    refusal: Option<String>,
}

impl Checkpoints for Branching {
    fn is_due(&mut self) -> bool {
        false
    }

    fn pause_after(&self) -> Option<Ticks> {
        self.pause_after
    }

    fn keep(&mut self, halt: Halt) -> io::Result<Option<End>> {
        self.halt = Some(halt);
        Ok(None)
    }

    fn latest(&mut self) -> Option<Checkpoint> {
        self.start.clone()
    }

    fn discard_latest(&mut self, why: &str) {
        self.start = None;
        self.refusal = Some(why.to_owned());
    }
}

struct StepLimit {
    most_steps: u64,
    interrupt: Interrupt,
}

impl Watcher for StepLimit {
    fn on_progress(&mut self, progress: &Progress) -> bool {
        if (progress.transfers + progress.events).max(progress.time_deadlocks) > self.most_steps {
            self.interrupt.raise();
        }
        false
    }

    fn on_busy_actors(&mut self, _: Vec<ActorId>) {}

    fn on_slow_placement(&mut self, _: &str) {}
}
