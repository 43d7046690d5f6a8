//! The command line.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{Args, Parser, value_parser};
use tryst_common::wire::MOST_NODES;
use tryst_coordinator::{Placement, Profile};
use tryst_node::Kinds;

use crate::Loader;

/// Simulates communicating processes in model time. One model and seed give one result.
#[derive(Parser)]
#[command(name = "tryst", version)]
pub enum Command {
    /// Run a model
    Run(Box<RunArgs>),
    /// Check a model, its scripts and its mapping, without running it
    Check(ModelArgs),
    /// Be one of a cluster's coordinators
    Coordinator(ClusterArgs),
    /// Be one of a cluster's nodes
    Node(ClusterArgs),
    /// List a cluster's coordinators and nodes
    Status(ListArgs),
    /// List a cluster's runs
    Runs(ListArgs),
    /// Fetch the whole result of a cluster's run, waiting for it if need be
    Results {
        /// The run's number
        id: u64,
        #[command(flatten)]
        cluster: ClusterArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// End a cluster's run, and keep its output so far
    Cancel {
        /// The run's number
        id: u64,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    // The epoch is only for `ps` to show.
    #[command(hide = true)]
    Worker { epoch: String, id: u32 },
    #[command(hide = true)]
    Director { epoch: String },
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
    /// The model's TOML file
    pub model: PathBuf,
    /// Override a value in [params]; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = split_setting)]
    set: Vec<(String, String)>,
    /// Override the model's seed
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Override the model's mapping file
    #[arg(long, value_name = "FILE")]
    mapping: Option<PathBuf>,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// Run on N worker processes on this machine, or with --cluster on N of its nodes
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MOST_NODES)))]
    pub nodes: Option<u32>,
    /// How actors are shared among nodes: auto, round-robin or random:K
    #[arg(long, default_value_t)]
    pub placement: Placement,
    /// Balance `auto` by the work that an earlier run measured
    #[arg(long, value_name = "FILE", value_parser = super::profile::read)]
    pub profile: Option<Profile>,
    /// Measure each actor's work and each channel's traffic, for --profile
    #[arg(long, value_name = "FILE", conflicts_with = "cluster")]
    pub save_profile: Option<PathBuf>,
    /// List every notified event: in events.jsonl with --out, otherwise among the output
    #[arg(long)]
    pub trace: bool,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Serve /metrics for Prometheus on this address while the run lasts, as in 127.0.0.1:9400
    #[arg(long, value_name = "ADDR", value_parser = resolve, conflicts_with = "cluster")]
    pub metrics: Option<SocketAddr>,
    /// The most memory that the scripts of one process may take [default: 4096]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..), conflicts_with = "cluster")]
    pub script_memory: Option<u32>,
    /// Submit to the standing cluster that this TOML file describes
    #[arg(long, value_name = "CONFIG")]
    pub cluster: Option<PathBuf>,
    /// Print the run's number, and do not wait for it
    #[arg(long, requires = "cluster", conflicts_with_all = ["out", "fail_on_deadlock"])]
    pub detach: bool,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Write summary.json and records.jsonl to this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the summary as JSON, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
    /// Exit with status 3 if the run ends in a circle of waits
    #[arg(long)]
    pub fail_on_deadlock: bool,
}

fn resolve(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs()
        .ok()
        .and_then(|mut all| all.next())
        .ok_or("expected HOST:PORT, as in 127.0.0.1:9400")
}

fn split_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, as in n=5")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

impl ModelArgs {
    pub fn loader(&self, kinds: Kinds) -> Loader {
        let loader = self.seed.into_iter().fold(Loader::file(&self.model).kinds(kinds), Loader::seed);
        let loader = self.mapping.iter().fold(loader, Loader::mapping);
        self.set.iter().fold(loader, |loader, (key, value)| loader.set(key, value))
    }
}
