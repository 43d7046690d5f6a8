//! The `tryst` command.

mod args;
mod report;
mod run;
mod streams;
mod summary;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use tryst_node::Kinds;

use self::args::{Command, ModelArgs};
use crate::Model;
use crate::engine::workers;

#[derive(Clone, Copy)]
enum Status {
    Orderly = 0,
    Failed = 1,
    BadInput = 2,
    Cycle = 3,
    ClusterFailed = 4,
    Interrupted = 130,
}

impl Status {
    fn because(self, error: impl std::fmt::Display) -> Self {
        writeln!(io::stderr(), "error: {error:#}").ok();
        self
    }
}

/// All of the `tryst` command, with these kinds. Call it first thing in `main`: workers are copies
/// of the same binary, and enter here too.
pub fn main(kinds: Kinds) -> ExitCode {
    main_with(kinds, |model| model)
}

/// As [`main`], with a step between loading a model and running it, such as [`Model::with_solver`].
pub fn main_with(kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> ExitCode {
    let status = match Command::parse() {
        Command::Run(args) => run::run(&args, kinds, prepare),
        Command::Check(args) => check(&args, kinds),
        Command::Worker { folder, id } => match workers::serve(&folder, id, &kinds) {
            Ok(()) => Status::Orderly,
            Err(error) => Status::ClusterFailed.because(error.context(format!("node-{id}"))),
        },
    };
    ExitCode::from(status as u8)
}

fn check(args: &ModelArgs, kinds: Kinds) -> Status {
    let model = match args.load(kinds) {
        Ok(model) => model.spec,
        Err(mistake) => return Status::BadInput.because(mistake),
    };
    let parts = [
        (model.actors.len(), "actor"),
        (model.channels.len(), "channel"),
        (model.mapping.len(), "constraint"),
    ];
    let parts = parts.map(|(count, noun)| report::counted(count as u64, noun));
    writeln!(io::stdout(), "{} is sound: {}", args.model.display(), parts.join(", ")).ok();
    Status::Orderly
}
