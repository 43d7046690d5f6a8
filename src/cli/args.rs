//! The groups of arguments that subcommands take. The doc comments on fields are the text of `--help`.

use std::ffi::OsString;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use tryst_common::mistake::Location;
use tryst_common::wire::MOST_NODES;
use tryst_coordinator::{Placement, Profile};
use tryst_formats::source::Source;
use tryst_formats::{GivenTime, TraceOptions};
use tryst_runtime::model::ModelInternals;

use crate::loader::check_trust;
use crate::{Kinds, Loader, Model, Schedule};

#[derive(Clone, Copy, ValueEnum)]
pub enum GraphFormat {
    Dot,
    Mermaid,
    Svg,
}

#[derive(Args)]
pub struct ClusterArgs {
    /// The cluster's TOML file
    #[arg(long, visible_alias = "cluster", value_name = "FILE", env = "TRYST_CONFIG")]
    pub config: PathBuf,
}

#[derive(Args)]
pub struct ListArgs {
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ModelArgs {
    /// The model's file: TOML, Amalthea, DBC, SDF3, or Ptolemy II's MoML
    pub model: PathBuf,
    /// Override a value in [params]; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = split_setting)]
    set: Vec<(String, String)>,
    /// Override the model's seed
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Override the model's mapping file
    #[arg(long, value_name = "FILE", overrides_with = "mapping")]
    mapping: Option<PathBuf>,
    /// Map an SDF3 graph onto the processors and buses in this TOML file
    #[arg(long, value_name = "FILE")]
    platform: Option<PathBuf>,
    /// Have a Lua script or an FMU stand in for a class or an actor of a MoML model; may be repeated
    #[arg(long, value_name = "NAME=SCRIPT", value_parser = split_setting)]
    bind: Vec<(String, String)>,
    /// Take the text of one of the model's files from another. The Python package so passes what is built in code
    #[arg(long, hide = true, value_name = "NAME=FILE", value_parser = read_stand_in)]
    stand_in: Vec<(String, String)>,
    /// Let the model run its Python actors, FMUs and programs, which can do anything that you can
    #[arg(long, env = "TRYST_TRUST", value_parser = clap::builder::FalseyValueParser::new())]
    pub trust: bool,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub machine: MachineArgs,
    /// Balance `auto` by the work that an earlier run measured
    #[arg(long, value_name = "FILE", value_parser = super::profile::read)]
    pub profile: Option<Profile>,
    /// Measure each actor's work and each channel's traffic, for --profile
    #[arg(long, value_name = "FILE", conflicts_with = "cluster")]
    pub save_profile: Option<PathBuf>,
    /// List every notified event: among the output, or with --out in events.jsonl, beside a timeline
    #[arg(long)]
    trace: bool,
    /// Trace only these actors; a name covers all of a `count` or a composite
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    trace_actors: Vec<String>,
    /// Trace only from this model time
    #[arg(long, value_name = "TIME")]
    trace_from: Option<GivenTime>,
    /// Trace only up to this one
    #[arg(long, value_name = "TIME")]
    trace_until: Option<GivenTime>,
    /// Trace the run, and write report.html into the --out folder
    #[arg(long, conflicts_with = "detach")]
    pub report: bool,
    /// Run in an order that `tryst explore` has printed
    #[arg(long)]
    schedule: Option<Schedule>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Submit to the standing cluster that this TOML file describes
    #[arg(long, value_name = "CONFIG")]
    #[arg(conflicts_with_all = ["threads", "metrics", "script_memory", "pause_at"])]
    pub cluster: Option<PathBuf>,
    /// Print the run's number, and do not wait for it
    #[arg(long, requires = "cluster", conflicts_with_all = ["out", "fail_on_deadlock"])]
    pub detach: bool,
    #[command(flatten)]
    pub job: JobArgs,
}

// Where a sweep or a search makes its runs.
#[derive(Args)]
pub struct StudyArgs {
    /// Runs at once [default: one for each core, or for each free slot of a cluster]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=512))]
    pub jobs: Option<u16>,
    /// Submit it to the standing cluster that this TOML file describes
    #[arg(long, value_name = "CONFIG")]
    pub cluster: Option<PathBuf>,
    /// Print its number, and do not wait for it
    #[arg(long, requires = "cluster")]
    pub detach: bool,
    #[command(flatten)]
    pub job: JobArgs,
}

// What a cluster is told about a run, a sweep, a search or an exploration.
#[derive(Args)]
pub struct JobArgs {
    /// What `tryst runs` calls it
    #[arg(long, value_name = "TEXT", requires = "cluster")]
    pub label: Option<String>,
    /// Have the cluster keep its result until `tryst delete`, even once that has been fetched
    #[arg(long, requires = "cluster")]
    pub keep: bool,
    /// Have the cluster end it this long after its start, as in 90s or 12h
    #[arg(long, value_name = "DURATION", requires = "cluster", value_parser = humantime::parse_duration)]
    pub wall_limit: Option<Duration>,
}

#[derive(Args)]
pub struct RunsArgs {
    #[command(flatten)]
    pub list: ListArgs,
    /// Only those in one of these states
    #[arg(long, value_name = "STATES", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = ["uploading", "queued", "running", "done", "failed", "refused", "abandoned", "cancelled"])]
    pub state: Vec<String>,
    /// Only this user's
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Only those whose label has this text in it
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Only those whose model's name has this text in it
    #[arg(long, value_name = "TEXT")]
    pub model: Option<String>,
}

// How a run uses this machine, whether it starts or is resumed.
#[derive(Args)]
pub struct MachineArgs {
    /// Run on N worker processes on this machine, or with --cluster on N of its nodes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MOST_NODES)))]
    pub nodes: Option<u32>,
    /// Run on N threads of this process [default: one, and more if a long run gains by them]
    #[arg(long, value_name = "N", conflicts_with = "nodes")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MOST_NODES)))]
    pub threads: Option<u32>,
    /// How actors are shared among nodes or threads: auto, round-robin or random:K
    #[arg(long, default_value_t)]
    pub placement: Placement,
    /// Serve /metrics for Prometheus on this address while the run lasts, as in 127.0.0.1:9400
    #[arg(long, value_name = "ADDR", value_parser = resolve)]
    pub metrics: Option<SocketAddr>,
    /// The most memory that one process may take [default: 4096, and more for a model with very many actors]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    pub script_memory: Option<u32>,
    /// The wall time between two checkpoints, as in 30s or 1h [default: 3m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub checkpoint_every: Option<Duration>,
    /// Save a checkpoint in the folder at this model time, and stop there
    #[arg(long, value_name = "TIME")]
    pub pause_at: Option<GivenTime>,
}

#[derive(Args)]
pub struct ResumeArgs {
    /// The --out folder of a run that was paused, interrupted or killed
    pub folder: PathBuf,
    #[command(flatten)]
    pub machine: MachineArgs,
    /// Print the summary as JSON, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
    /// Run the model's Python actors, and load the state even if another user or machine saved it. Either is like
    /// running a program of theirs
    #[arg(long, env = "TRYST_TRUST", value_parser = clap::builder::FalseyValueParser::new())]
    pub trust: bool,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Write summary.json and records.jsonl to this folder [default with --report: out]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the summary as JSON, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
    /// Exit with status 3 if tasks wait for each other in a circle when the run ends
    #[arg(long)]
    pub fail_on_deadlock: bool,
}

fn resolve(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut all| all.next())
        .ok_or("expected HOST:PORT, as in 127.0.0.1:9400")
}

pub fn split_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, as in n=5")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

fn read_stand_in(text: &str) -> Result<(String, String), String> {
    let (name, path) = text.rsplit_once('=').ok_or("expected NAME=FILE")?;
    let file = Source::read(Path::new(""), path, &Location { file: name.into(), line: 0 });
    Ok((name.to_owned(), file.map_err(|mistake| mistake.to_string())?.text.to_string()))
}

impl OutputArgs {
    /// A report needs a folder, so `--report` without `--out` writes to `out`.
    pub fn default_folder_for_report(&mut self, reports: bool) {
        if reports && self.out.is_none() {
            self.out = Some("out".into());
        }
    }
}

impl StudyArgs {
    pub fn local_jobs(&self) -> usize {
        self.jobs.map_or(std::thread::available_parallelism().map_or(1, usize::from), usize::from)
    }

    /// Fails if the model's Python actors could not run there.
    pub fn check_runnable(&self, model: &Model) -> anyhow::Result<()> {
        match self.cluster {
            Some(_) => check_trust(model),
            None => model.kinds().check_runnable(model.spec()),
        }
    }
}

impl RunArgs {
    /// Whether any option asks for a trace.
    pub fn traces(&self) -> bool {
        self.trace
            || self.report
            || !self.trace_actors.is_empty()
            || self.trace_from.or(self.trace_until).is_some()
    }

    pub fn loader(&self, kinds: Kinds) -> Loader {
        let mut loader = self.model.loader(kinds);
        if let Some(schedule) = &self.schedule {
            loader = loader.schedule(schedule.clone());
        }
        loader.run_options.trace = self.traces().then(|| TraceOptions {
            actors: self.trace_actors.clone(),
            from: self.trace_from,
            until: self.trace_until,
            // `tryst results` may be given a folder later.
            has_timeline: self.output.out.is_some() || self.cluster.is_some(),
        });
        loader
    }
}

impl ModelArgs {
    /// These arguments as they would be typed, to repeat them in another command.
    pub fn words(&self) -> Vec<OsString> {
        let settings = self.set.iter().map(|(key, value)| format!("--set={key}={value}").into());
        let mapping = self.mapping.iter().flat_map(|file| ["--mapping".into(), file.into()]);
        let platform = self.platform.iter().flat_map(|file| ["--platform".into(), file.into()]);
        let bindings = self.bind.iter().map(|(name, script)| format!("--bind={name}={script}").into());
        [self.model.clone().into()]
            .into_iter()
            .chain(settings)
            .chain(mapping)
            .chain(platform)
            .chain(bindings)
            .chain(self.seed.map(|seed| format!("--seed={seed}").into()))
            .chain(self.trust.then(|| "--trust".into()))
            .collect()
    }

    pub fn loader(&self, kinds: Kinds) -> Loader {
        let mut loader = Loader::file(&self.model).kinds(kinds.trusting(self.trust));
        loader.texts.extend(self.stand_in.iter().cloned());
        if let Some(seed) = self.seed {
            loader = loader.seed(seed);
        }
        if let Some(mapping) = &self.mapping {
            loader = loader.mapping(mapping);
        }
        if let Some(platform) = &self.platform {
            loader = loader.platform(platform);
        }
        for (name, script) in &self.bind {
            loader = loader.bind(name, script);
        }
        for (key, value) in &self.set {
            loader = loader.set(key, value);
        }
        loader
    }
}
