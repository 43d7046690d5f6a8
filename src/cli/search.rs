//! `tryst search`: builds a search from the command line, runs it, and prints what it has found.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use serde_json::Value as Json;
use tryst_common::hash;
use tryst_formats::{Design, ModelSource};
use tryst_runtime::model::ModelInternals;
use tryst_search::{Answer, Catalogue, Goal, Settings};

use super::args::{ModelArgs, StudyArgs, split_setting};
use super::signals;
use super::status::Status;
use super::terminal::{self, note, print};
use crate::search::{Brief, folder, table};
use crate::sweep::points::BUILD;
use crate::{Kinds, Model};

#[derive(Args)]
pub struct SearchArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// What is better low: a figure, a varied parameter, `total_capacity`, `processors_used`, or a sum; may be repeated
    #[arg(long, visible_alias = "minimize", value_name = "OBJECTIVE")]
    minimise: Vec<String>,
    /// What is better high
    #[arg(long, visible_alias = "maximize", value_name = "OBJECTIVE")]
    maximise: Vec<String>,
    /// A further requirement, such as 'wait.p99 <= 5' or `deadlines`; may be repeated
    #[arg(long, value_name = "CONDITION")]
    require: Vec<String>,
    /// The most runs to make, beside those that confirm the front
    #[arg(long, value_name = "RUNS", default_value_t = 1000, value_parser = value_parser!(u64).range(1..=1_000_000))]
    budget: u64,
    /// Only draw designs at random, as a yardstick
    #[arg(long)]
    blind: bool,
    /// Where the runs, the front's models, the tables and search.html go. Runs that are there already are not made again
    #[arg(long, value_name = "DIR", default_value = "search")]
    pub out: PathBuf,
    /// Print the summary as JSON, and nothing else, on standard output
    #[arg(long, conflicts_with = "detach")]
    pub json: bool,
    #[command(flatten)]
    pub study: StudyArgs,
    #[command(flatten)]
    space: SpaceArgs,
}

#[derive(Args)]
#[command(next_help_heading = "What is free, beside the model's [search]; each may be repeated")]
struct SpaceArgs {
    /// Each of these tasks on one of these processors, as in '*=core[*]'
    #[arg(long, value_name = "TASKS=PROCESSORS", value_parser = split_setting)]
    place: Vec<(String, String)>,
    /// Narrow the choice for these tasks
    #[arg(long, value_name = "TASKS=PROCESSORS", value_parser = split_setting)]
    only_on: Vec<(String, String)>,
    /// Keep these tasks on one processor, as in a,b
    #[arg(long, value_name = "TASKS")]
    together: Vec<String>,
    /// Keep these tasks on different processors
    #[arg(long, value_name = "TASKS")]
    apart: Vec<String>,
    /// The bus that carries each send from one processor to another
    #[arg(long, value_name = "BUS", overrides_with = "bus")]
    bus: Option<String>,
    /// These tasks in any order of urgency
    #[arg(long, value_name = "TASKS")]
    priorities: Vec<String>,
    /// Any offset within its period for each of these tasks, or one of these values
    #[arg(long, value_name = "TASKS[=VALUES]")]
    offsets: Vec<String>,
    /// The capacities of these channels, as in '*=1..64'
    #[arg(long, value_name = "CHANNELS=VALUES", value_parser = split_setting)]
    capacities: Vec<(String, String)>,
    /// A parameter and its values: A,B,C or FIRST..LAST:STEP
    #[arg(long, value_name = "NAME=VALUES", value_parser = split_setting)]
    vary: Vec<(String, String)>,
}

impl SpaceArgs {
    /// The flags as the entries of a `[search]` table.
    fn as_toml(&self) -> String {
        // A string or a list of them is written alike in JSON and TOML.
        let quoted = |text: &str| Json::from(text).to_string();
        let mut text = String::new();
        let offset = |given: &String| match given.split_once('=') {
            Some((tasks, values)) => (quoted(tasks), quoted(values)),
            None => (quoted(given), "true".to_owned()),
        };
        let mut tables =
            vec![("offsets", self.offsets.iter().map(offset).collect::<indexmap::IndexMap<_, _>>())];
        for (key, pairs) in [
            ("place", &self.place),
            ("only_on", &self.only_on),
            ("capacities", &self.capacities),
            ("vary", &self.vary),
        ] {
            tables.push((key, pairs.iter().map(|(name, value)| (quoted(name), quoted(value))).collect()));
        }
        for (key, entries) in tables {
            text.extend(entries.iter().map(|(name, value)| format!("{key}.{name} = {value}\n")));
        }
        for (key, rules) in [("together", &self.together), ("apart", &self.apart)] {
            text += &format!("{key} = {}\n", rules.iter().map(|rule| vec![&**rule]).collect::<Json>());
        }
        text.extend(self.bus.iter().map(|bus| format!("bus = {}\n", quoted(bus))));
        text.extend(
            (!self.priorities.is_empty())
                .then(|| format!("priorities = {}\n", Json::from(self.priorities.clone()))),
        );
        text
    }
}

/// `submit` hands a search to the cluster that a config describes.
pub fn run(
    args: &SearchArgs,
    kinds: Kinds,
    submit: fn(&Path, &SearchArgs, Brief, &Kinds) -> Status,
) -> Status {
    let kinds = kinds.trusting(args.model.trust);
    let done = plan(args, &kinds).and_then(|brief| match &args.study.cluster {
        Some(config) => Ok(submit(config, args, brief, &kinds)),
        None => run_here(args, &brief, &kinds),
    });
    terminal::clear_progress();
    done.unwrap_or_else(|error| Status::BadInput.because(error))
}

fn plan(args: &SearchArgs, kinds: &Kinds) -> Result<Brief> {
    let flags = args.space.as_toml();
    let (space, model, source) =
        args.model.loader(kinds.clone()).with_blueprint(&args.require, |mut blueprint| {
            let (space, model) = (blueprint.space(&flags)?, blueprint.build(&Design::default(), None)?);
            let mut catalogue = Catalogue::new(blueprint, space.clone(), Vec::new())?;
            catalogue.check()?;
            Ok((
                space,
                Model::from_spec(model.into(), kinds.registry().clone()),
                catalogue.blueprint().source().clone(),
            ))
        })?;
    args.study.check_runnable(&model)?;
    let model = model.spec();
    ensure!(
        !space.is_empty(),
        "nothing is free; give the model a [search], or a flag such as --place or --vary"
    );
    let mut goals = Vec::<Goal>::new();
    for (names, minimises) in [(&args.minimise, true), (&args.maximise, false)] {
        for name in names {
            ensure!(
                goals.iter().all(|goal| goal.name != name.trim()),
                "`{name}` is an objective twice; give it once"
            );
            goals.push(Goal::parse(name, minimises, &space, model)?);
        }
    }
    ensure!(
        !goals.is_empty() || !model.requirements.is_empty() || !model.properties.is_empty(),
        "there is nothing to look for; give --minimise, --maximise or --require, or the model [requirements]"
    );
    ensure!(
        model.seed < i64::MAX as u64 - (1 << 20),
        "a design's file could not hold so large a seed; give a smaller one"
    );
    // Each run is given its seed.
    let source = ModelSource { seed: None, ..source };
    Ok(Brief {
        name: model.name.clone(),
        key: hash::named(*BUILD, serde_json::to_vec(&(&source, &args.require, &goals))?),
        source,
        space: flags,
        requirements: args.require.clone(),
        settings: Settings { goals, seed: model.seed, budget: args.budget, is_blind: args.blind },
    })
}

fn run_here(args: &SearchArgs, brief: &Brief, kinds: &Kinds) -> Result<Status> {
    let is_interrupted = signals::flag()?;
    let show = |done, expected, front| {
        terminal::show_progress(&format!("{done} of {expected} runs; {front} on the front"))
    };
    let answer =
        brief.run(kinds, &args.out, args.study.local_jobs(), args.model.trust, &is_interrupted, show)?;
    terminal::clear_progress();
    let Some(answer) = answer else {
        note("the same command goes on from here");
        return Ok(Status::Interrupted);
    };
    conclude(brief, &answer, &args.out, args.json)
}

/// Writes and prints the answer of a search that is over.
pub fn conclude(brief: &Brief, answer: &Answer, out: &Path, prints_json: bool) -> Result<Status> {
    let summary = folder::write(out, brief, answer)?;
    let (status, models) = match (&answer.nearest, answer.tried.first()) {
        _ if !answer.front.is_empty() => (Status::Orderly, "front has a model for each design"),
        (None, Some(first)) => {
            return Ok(Status::Failed
                .because(format!("every design failed, the first with: {}", first.faults.join("; "))));
        }
        _ => (Status::FaultyDesign, "nearest.toml is that design"),
    };
    print(&if prints_json { summary } else { table::text(answer, &brief.settings.goals) })?;
    note(format_args!(
        "{0}/{models}, {0}/designs.csv has all that were run, and {0}/search.html the plots",
        out.display()
    ));
    Ok(status)
}
