//! The `tryst` command: parses the command line, runs the subcommand, and turns its end into an exit status.

mod args;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
mod cluster;
mod command;
mod explore;
#[cfg(feature = "cluster")]
mod fetch;
mod lint;
#[cfg(feature = "cluster")]
mod listings;
mod profile;
mod results;
mod run;
mod starter;
mod status;
mod streams;
mod sweep;

use std::fs::File;
use std::io;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use tryst_coordinator::Placement;
use tryst_runtime::workers;

use self::args::ModelArgs;
use self::command::Command;
use crate::{Kinds, Model};

/// The exit status, as docs/running.md lists them.
#[derive(Clone, Copy)]
enum Status {
    Orderly = 0,
    Failed = 1,
    BadInput = 2,
    /// The design is at fault: its tasks wait for each other in a circle.
    Cycle = 3,
    ClusterFailed = 4,
    Interrupted = 130,
}

impl Status {
    /// Prints the error that led to this status.
    fn because(self, error: impl std::fmt::Display) -> Self {
        writeln!(io::stderr(), "error: {error:#}").ok();
        self
    }

    /// The status after an error in writing output.
    fn of_output(error: anyhow::Error) -> Self {
        match error.downcast_ref::<io::Error>() {
            // Whoever reads the output, such as `head`, has had enough.
            Some(error) if error.kind() == ErrorKind::BrokenPipe => Self::Orderly,
            _ => Self::Failed.because(error),
        }
    }

    fn of_printed(printed: io::Result<()>) -> Self {
        printed.map_or_else(|error| Self::of_output(error.into()), |()| Self::Orderly)
    }

    /// Prints a command's text, or the error in its input.
    fn of_text(text: anyhow::Result<String>) -> Self {
        text.map_or_else(|error| Self::BadInput.because(error), |text| Self::of_printed(print(&text)))
    }

    /// The status of a worker's or a director's process.
    fn of_child(served: anyhow::Result<()>) -> Self {
        served.map_or_else(|error| Self::ClusterFailed.because(error), |()| Self::Orderly)
    }
}

fn note(text: impl std::fmt::Display) {
    status::clear();
    writeln!(io::stderr(), "note: {text}").ok();
}

/// Prints to standard output. A closed pipe is no error here, since the exit status must still tell how
/// the run ended.
fn print(text: &str) -> io::Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// All of the `tryst` command, with these kinds. Call it first thing in `main`: workers are copies
/// of the same binary, and enter here too.
pub fn main(kinds: Kinds) -> ExitCode {
    main_with(kinds, |model| model)
}

/// As [`main`], with a step between loading a model and running it, such as [`Model::with_solver`].
pub fn main_with(kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> ExitCode {
    let status = match Command::parse() {
        Command::Run(mut args) => {
            args.output.allow_for_report(args.report);
            match &args.cluster {
                Some(config) => cluster::submit(config, &args, kinds),
                None => run::run(&args, kinds, prepare),
            }
        }
        Command::New { folder, template } => Status::of_text(starter::new(&folder, template, &kinds)),
        Command::Kinds { name: Some(name) } => Status::of_text(kinds.get(&name).map(starter::describe)),
        Command::Kinds { name: None } => {
            Status::of_printed(print(&kinds.iter().map(starter::describe).collect::<String>()))
        }
        Command::Report { folder } => results::report(&folder),
        Command::Export { folder, format } => results::export(&folder, format),
        Command::Graph { model, format, all } => {
            with_model(&model, kinds, |model| results::graph(&model.spec, format, all))
        }
        Command::Diff { first, second } => results::diff(&first, &second),
        Command::Sweep(args) => sweep::run(&args, kinds),
        Command::Explore { model: args, runs } => {
            with_model(&args, kinds, |model| explore::run(&args, &prepare(model), runs))
        }
        Command::Schema => Status::of_printed(print(&starter::schema(&kinds))),
        Command::Annotations => Status::of_printed(print(starter::ANNOTATIONS)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "tryst", &mut script);
            Status::of_printed(print(&String::from_utf8_lossy(&script)))
        }
        Command::Check(args) => check(&args, kinds, prepare),
        Command::Import { model, out } => import(&model, out.as_deref(), kinds),
        Command::Cluster(command) => cluster::execute(command, kinds, prepare),
        Command::Worker { id, .. } => Status::of_child(workers::serve(id, kinds.registry())),
    };
    ExitCode::from(status as u8)
}

fn with_model(args: &ModelArgs, kinds: Kinds, act: impl FnOnce(Model) -> Status) -> Status {
    args.loader(kinds).load().map_or_else(|mistake| Status::BadInput.because(mistake), act)
}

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

fn check(args: &ModelArgs, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    let (model, files) = match args.loader(kinds).freeze() {
        Ok((model, files)) => (prepare(model), files),
        Err(mistake) => return Status::BadInput.because(mistake),
    };
    for warning in model.spec.warnings.iter().cloned().chain(lint::warnings(&model.spec, files.texts())) {
        status::warn(warning);
    }
    let advice = model.advice(&Placement::Auto.homes(&model.spec, 2, None));
    let model = model.spec;
    let parts = [
        (model.actors.len(), "actor"),
        (model.channels.len(), "channel"),
        (model.mapping.len(), "constraint"),
    ];
    let parts = parts.map(|(count, noun)| tryst_common::text::counted(count as u64, noun));
    writeln!(io::stdout(), "{} is sound: {}\nOn two nodes: {advice}", args.model.display(), parts.join(", "))
        .ok();
    Status::Orderly
}
