//! The `tryst` command: parses the command line, runs the subcommand, and turns its end into an exit status.

mod analyse;
mod args;
mod check;
mod checkpoints;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
mod cluster;
mod command;
mod explore;
mod lint;
mod profile;
mod progress;
mod results;
mod run;
mod search;
mod signals;
mod starter;
mod status;
mod streams;
mod sweep;
mod terminal;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use tryst_runtime::model::ModelInternals;
use tryst_runtime::workers;

use self::args::ModelArgs;
use self::command::Command;
use self::status::Status;
use self::terminal::print;
use crate::{Kinds, Model};

/// All of the `tryst` command, with these kinds. Call it first thing in `main`: workers are copies
/// of the same binary, and enter here too.
pub fn main(kinds: Kinds) -> ExitCode {
    main_with(kinds, |model| model)
}

/// As [`main`], with a step between loading a model and running it, such as [`Model::with_solver`].
pub fn main_with(kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> ExitCode {
    ExitCode::from(execute(Command::parse(), kinds, prepare) as u8)
}

/// As [`main`], for the Python package. `arguments` begin with the command's name, and the result is the exit status.
#[doc(hidden)]
pub fn main_in_host(arguments: Vec<OsString>, kinds: Kinds) -> u8 {
    execute(Command::parse_from(arguments), kinds, |model| model) as u8
}

fn execute(command: Command, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    match command {
        Command::Run(mut args) => {
            args.output.default_folder_for_report(args.report);
            match &args.cluster {
                Some(config) => cluster::submit(config, &args, kinds),
                None => run::run(&args, kinds, prepare),
            }
        }
        Command::Resume(args) => run::resume(&args, &kinds, prepare),
        Command::New { folder, template } => Status::of_text(starter::new(&folder, template, &kinds)),
        Command::Kinds { name: Some(name) } => Status::of_text(kinds.get(&name).map(starter::describe)),
        Command::Kinds { name: None } => {
            let listed = kinds.iter().filter(|kind| !kind.interface().is_unlisted);
            Status::of_printed(print(&listed.map(starter::describe).collect::<String>()))
        }
        Command::Report { folder } => results::report(&folder),
        Command::Export { folder, format } => results::export(&folder, format),
        Command::Graph { model, format, all } => {
            with_model(&model, kinds, |model| results::graph(model.spec(), format, all))
        }
        Command::Diff { first, second } => results::diff(&first, &second),
        Command::Sweep(args) => sweep::run(&args, kinds, cluster::submit_sweep),
        Command::Explore(args) => match &args.study.cluster {
            Some(config) => cluster::submit_exploration(config, &args, kinds),
            None => with_model(&args.model, kinds, |model| explore::run(&args, &prepare(model))),
        },
        Command::Analyse { model, json } => {
            with_model(&model, kinds, |model| analyse::run(model.spec(), json))
        }
        Command::Schema => Status::of_printed(print(&starter::schema(&kinds))),
        Command::Annotations => Status::of_printed(print(starter::ANNOTATIONS)),
        Command::Header => Status::of_printed(print(tryst_cosim::SYSTEMC_HEADER)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "tryst", &mut script);
            Status::of_printed(print(&String::from_utf8_lossy(&script)))
        }
        Command::Check(args) => check::run(&args, kinds, prepare),
        Command::Import { model, out } => import(&model, out.as_deref(), kinds),
        Command::Cluster(command) => cluster::execute(command, kinds, prepare),
        Command::Replicate => crate::sweep::replication::serve(&kinds, prepare)
            .map_or_else(|error| Status::Failed.because(error), |()| Status::Orderly),
        Command::Search(args) => search::run(&args, kinds, cluster::submit_search),
        Command::Trials => crate::search::trials::serve(kinds, prepare)
            .map_or_else(|error| Status::Failed.because(error), |()| Status::Orderly),
        Command::Worker { id, .. } => Status::of_child(workers::serve(id, kinds.registry())),
    }
}

/// Loads the model and calls `act`, or reports why the model does not load.
fn with_model(args: &ModelArgs, kinds: Kinds, act: impl FnOnce(Model) -> Status) -> Status {
    args.loader(kinds).load().map_or_else(|mistake| Status::BadInput.because(mistake), act)
}

/// `tryst import`. It never replaces an existing file.
fn import(args: &ModelArgs, out: Option<&Path>, kinds: Kinds) -> Status {
    match (args.loader(kinds).import(), out) {
        (Err(mistake), _) => Status::BadInput.because(mistake),
        (Ok(text), None) => Status::of_printed(print(&text)),
        (Ok(text), Some(out)) => {
            let written = File::create_new(out).and_then(|mut file| file.write_all(text.as_bytes()));
            Status::of_text(
                written.map(|()| String::new()).with_context(|| format!("cannot write `{}`", out.display())),
            )
        }
    }
}
