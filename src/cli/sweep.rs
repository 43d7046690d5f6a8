//! `tryst sweep`: builds a sweep from the command line, runs it, and prints its table.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, value_parser};

use tryst_common::mistake;
use tryst_common::text::counted;
use tryst_runtime::model::ModelInternals;

use super::args::{ModelArgs, StudyArgs};
use super::signals;
use super::status::Status;
use super::terminal;
use super::terminal::{note, print};
use crate::Kinds;

use crate::sweep::points::{Axis, Files, MAPPING, Point, cross, read_rows};
use crate::sweep::precision::Precision;
use crate::sweep::{Analysis, Goal, Replications, Sweep};

#[derive(Args)]
pub struct SweepArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// A parameter, or `mapping`, and its values: A,B,C or FIRST..LAST:STEP; may be repeated, for a grid
    #[arg(long, value_name = "NAME=VALUES")]
    vary: Vec<Axis>,
    /// A CSV file with a column for each parameter and a row for each point, and perhaps a column of labels
    #[arg(long, value_name = "FILE")]
    points: Option<String>,
    /// Runs at each point, with the seeds from the model's on
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u64).range(1..=1_000_000))]
    seeds: u64,
    /// What to tabulate, such as `wait`, `wait.p99` or `time`; may be repeated [default: all means]
    #[arg(long, value_name = "NAME")]
    figure: Vec<String>,
    /// Add seeds until each figure's interval is within this of its mean, as in 5% or 0.1
    #[arg(long, value_name = "MARGIN")]
    precision: Option<Precision>,
    /// The most seeds that --precision may spend on a point
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..=1_000_000))]
    max_seeds: u64,
    /// A figure for the Pareto front that is better low; may be repeated
    #[arg(long, visible_alias = "minimize", value_name = "FIGURE")]
    minimise: Vec<String>,
    /// One that is better high
    #[arg(long, visible_alias = "maximize", value_name = "FIGURE")]
    maximise: Vec<String>,
    /// Where the runs, table.csv, runs.csv and sweep.html go. Runs that are there already are not made again
    #[arg(long, value_name = "DIR", default_value = "sweep")]
    pub out: PathBuf,
    /// Run each point's `warmup` only once, and let all its seeds branch from there
    #[arg(long)]
    warm_once: bool,
    #[command(flatten)]
    pub study: StudyArgs,
}

/// `submit` hands a sweep to the cluster that a config describes.
pub fn run(args: &SweepArgs, kinds: Kinds, submit: fn(&Path, &SweepArgs, Sweep, &Kinds) -> Status) -> Status {
    let done = plan(args, kinds.clone()).and_then(|sweep| match &args.study.cluster {
        Some(config) => Ok(submit(config, args, sweep, &kinds)),
        None => run_here(args, &sweep),
    });
    terminal::clear_progress();
    done.unwrap_or_else(|error| Status::BadInput.because(error))
}

fn plan(args: &SweepArgs, kinds: Kinds) -> Result<Sweep> {
    let base = args.model.loader(kinds);
    let model = base.clone().load()?;
    args.study.check_runnable(&model)?;
    let model = model.spec();
    ensure!(!args.warm_once || model.warmup > 0, "--warm-once needs a `warmup` in [model]");
    let params: Vec<_> = model.params.named().map(|(name, _)| name).collect();
    let (rows, has_labels) = args
        .points
        .as_ref()
        .map_or(Ok((vec![Vec::new()], false)), |file| read_rows(file, &params, model.time_unit))?;
    let points = cross(rows, &args.vary)?;
    if let Some((unknown, _)) = points[0]
        .iter()
        .skip(has_labels.into())
        .find(|(name, _)| name != MAPPING && !params.contains(&&**name))
    {
        bail!(
            "cannot vary `{unknown}`, which is not in [params]; {}",
            mistake::hint(unknown, params.iter().copied().chain([MAPPING]))
        );
    }
    let mut goals = Vec::new();
    for (names, minimises) in [(&args.minimise, true), (&args.maximise, false)] {
        goals.extend(names.iter().map(|name| Goal { figure: name.clone(), minimises }));
    }
    let mut figures = args.figure.clone();
    figures.extend(goals.iter().map(|goal| goal.figure.clone()).filter(|name| !args.figure.contains(name)));
    ensure!(args.precision.is_none() || !figures.is_empty(), "say with --figure what --precision is for");
    let mut files = Files::new();
    let warm_seed = args.warm_once.then_some(model.seed);
    Ok(Sweep {
        name: model.name.to_string(),
        points: points
            .into_iter()
            .map(|settings| Point::new(base.clone(), settings, &params, warm_seed, &mut files))
            .collect(),
        files,
        has_labels,
        first_seed: model.seed,
        seeds: args.seeds,
        precision: args.precision.map(|precision| (precision, args.max_seeds)),
        figures,
        goals,
        warms_once: args.warm_once,
    })
}

fn run_here(args: &SweepArgs, sweep: &Sweep) -> Result<Status> {
    let is_interrupted = signals::flag()?;
    let runs =
        sweep.run(&args.out, args.study.local_jobs(), args.model.trust, &is_interrupted, |done, all| {
            terminal::show_progress(&format!("{done} of {all} runs"))
        })?;
    terminal::clear_progress();
    let Some(runs) = runs else {
        note("the same command goes on from here");
        return Ok(Status::Interrupted);
    };
    conclude(sweep, &runs, &args.out)
}

/// Writes and prints the tables of a sweep that has all its runs.
pub fn conclude(sweep: &Sweep, runs: &[Replications], folder: &Path) -> Result<Status> {
    let analysis = Analysis::new(sweep, runs, &sweep.goals);
    analysis.write(folder, &sweep.name)?;
    print(&analysis.text())?;
    note(format_args!(
        "{0}/table.csv has the table, {0}/runs.csv each run, and {0}/sweep.html the plots",
        folder.display()
    ));
    if analysis.imprecise_points() > 0 {
        note(format_args!(
            "{} fell short of the precision; raise --max-seeds",
            counted(analysis.imprecise_points() as u64, "point")
        ));
    }
    let mut status = if analysis.has_unasked_circles() || analysis.has_unmet_requirements() {
        Status::FaultyDesign
    } else {
        Status::Orderly
    };
    for failure in analysis.failures() {
        status = Status::Failed.because(failure);
    }
    Ok(status)
}
