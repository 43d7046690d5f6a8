//! The subcommands. The doc comments here are the text of `tryst --help`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use tryst_report::export::Format;

use super::args::ResumeArgs;
use super::args::{ClusterArgs, GraphFormat, ListArgs, ModelArgs, OutputArgs, RunArgs, RunsArgs};
use super::explore::ExploreArgs;
use super::search::SearchArgs;
use super::starter::Template;
use super::sweep::SweepArgs;

/// Simulates communicating processes in model time. One model and seed give one result.
#[derive(Parser)]
#[command(name = "tryst", version)]
pub enum Command {
    /// Run a model
    Run(Box<RunArgs>),
    /// Finish a run from the last checkpoint in its folder
    Resume(Box<ResumeArgs>),
    /// Check a model, its scripts and its mapping, without running it
    Check(ModelArgs),
    /// Compute the worst-case response times of a model's tasks and frames, without running it
    #[command(visible_alias = "analyze")]
    Analyse {
        #[command(flatten)]
        model: ModelArgs,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print an Amalthea, DBC, SDF3 or MoML model as TOML that gives the same result
    Import {
        #[command(flatten)]
        model: ModelArgs,
        /// Write it to this file instead
        #[arg(long, short, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Start a model from a template, in a new folder
    New {
        folder: PathBuf,
        #[arg(long, value_enum, default_value = "hello")]
        template: Template,
    },
    /// Describe the built-in kinds, or one of them
    Kinds { name: Option<String> },
    /// Write report.html into a result folder
    Report { folder: PathBuf },
    /// Write a result folder's contents in another tool's format
    Export {
        folder: PathBuf,
        #[arg(long, value_enum)]
        format: Format,
    },
    /// Print a model's actors and channels as a graph
    Graph {
        #[command(flatten)]
        model: ModelArgs,
        #[arg(long, value_enum, default_value = "dot")]
        format: GraphFormat,
        /// Give each actor a box, however many there are
        #[arg(long)]
        all: bool,
    },
    /// Show where two result folders first part, and how their figures differ
    Diff { first: PathBuf, second: PathBuf },
    /// Run a model over parameters, mappings and seeds
    Sweep(Box<SweepArgs>),
    /// Find the best designs: where tasks run, their priorities and offsets, capacities and parameters
    Search(Box<SearchArgs>),
    /// Try all that a model leaves open, to find a fault or to prove that it has none
    Explore(Box<ExploreArgs>),
    /// Print a JSON Schema of model files, for editors
    Schema,
    /// Print annotations of the script calls, for the Lua language server
    Annotations,
    /// Print tryst.hpp, which lets a SystemC model run as an actor
    Header,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Cluster(ClusterCommand),
    /// Serve one node of a run. The epoch is only for `ps` to show
    #[command(hide = true)]
    Worker { epoch: String, id: u32 },
    /// Make one run of a sweep
    #[command(hide = true)]
    Replicate,
    /// Make runs of a search
    #[command(hide = true)]
    Trials,
}

// The subcommands that work with a standing cluster.
#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Be one of a cluster's coordinators
    Coordinator(ClusterArgs),
    /// Be one of a cluster's nodes
    Node(ClusterArgs),
    /// List a cluster's coordinators and nodes
    Status(ListArgs),
    /// List a cluster's runs, sweeps and searches
    Runs(RunsArgs),
    /// Fetch the whole result of a cluster's run, sweep or search, waiting for it if need be
    Results {
        /// The run's number
        id: u64,
        #[command(flatten)]
        cluster: ClusterArgs,
        #[command(flatten)]
        output: OutputArgs,
        /// Write report.html into the --out folder
        #[arg(long)]
        report: bool,
    },
    /// End a cluster's run, sweep or search, and keep its output so far
    Cancel {
        /// The run's number
        id: u64,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Keep runs from being pruned, even once they have been fetched
    Keep {
        /// The runs' numbers
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
        /// Let them be pruned again
        #[arg(long)]
        release: bool,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Remove runs and their output from a cluster, whether or not they have ended or been fetched
    Delete {
        /// The runs' numbers
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Direct one attempt at a run. The epoch is only for `ps` to show
    #[command(hide = true)]
    Director { epoch: String },
    /// Direct one attempt at a sweep
    #[command(hide = true)]
    SweepDirector { epoch: String },
    /// Make a node's runs of a sweep
    #[command(hide = true)]
    SweepWorker { epoch: String, id: u32 },
}
