//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, value_parser};
use tryst_common::wire::MOST_NODES;
use tryst_coordinator::Placement;
use tryst_node::Kinds;

use crate::{Loader, Mistake, Model};

/// Simulates communicating processes in model time. One model and seed give one result.
#[derive(Parser)]
#[command(name = "tryst", version)]
pub enum Command {
    /// Run a model
    Run(RunArgs),
    /// Check a model, its scripts and its mapping, without running it
    Check(ModelArgs),
    #[command(hide = true)]
    Worker { folder: PathBuf, id: u32 },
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
    /// Run on N worker processes on this machine
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MOST_NODES)))]
    pub nodes: Option<u32>,
    /// How actors are shared among nodes: auto, round-robin or random:K
    #[arg(long, default_value_t)]
    pub placement: Placement,
    /// Write summary.json and records.jsonl to this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the summary as JSON, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
    /// List every notified event: in events.jsonl with --out, otherwise among the output
    #[arg(long)]
    pub trace: bool,
    /// Exit with status 3 if the run ends in a circle of waits
    #[arg(long)]
    pub fail_on_deadlock: bool,
}

fn split_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, as in n=5")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

impl ModelArgs {
    pub fn load(&self, kinds: Kinds) -> Result<Model, Mistake> {
        let loader = self.seed.into_iter().fold(Loader::file(&self.model).kinds(kinds), Loader::seed);
        let loader = self.mapping.iter().fold(loader, Loader::mapping);
        self.set.iter().fold(loader, |loader, (key, value)| loader.set(key, value)).load()
    }
}
