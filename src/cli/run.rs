//! `tryst run`.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tryst_coordinator::{Deadlock, End};
use tryst_node::{Interrupt, Kinds};

use super::args::RunArgs;
use super::streams::Streams;
use super::summary::Summary;
use super::{Status, report};
use crate::engine::workers::{self, Finish};
use crate::{Model, Simulation};

/// How long an interrupted run has to end in order. Rust code that never awaits cannot be broken into.
const PATIENCE: Duration = Duration::from_millis(800);

pub fn run(args: &RunArgs, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    let interrupt = Interrupt::default();
    if let Err(error) = watch_signals(interrupt.clone()) {
        return Status::Failed.because(error);
    }
    let model = match args.model.load(kinds) {
        Ok(model) => prepare(model),
        Err(mistake) => return Status::BadInput.because(mistake),
    };
    let streams = match Streams::open(args) {
        Ok(streams) => streams,
        Err(error) => return Status::BadInput.because(error),
    };
    simulate(args, &model, interrupt, streams).unwrap_or_else(|error| {
        match error.downcast_ref::<io::Error>() {
            // Whoever reads the output, such as `head`, has had enough.
            Some(error) if error.kind() == ErrorKind::BrokenPipe => Status::Orderly,
            _ => Status::Failed.because(error.context("cannot write the output")),
        }
    })
}

fn watch_signals(interrupt: Interrupt) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || {
        signals.forever().next();
        interrupt.raise();
        thread::sleep(PATIENCE);
        // SAFETY: it only ends the process. The output has been flushed meanwhile.
        unsafe { libc::_exit(Status::Interrupted as i32) }
    })?;
    Ok(())
}

fn simulate(args: &RunArgs, model: &Model, interrupt: Interrupt, mut streams: Streams) -> Result<Status> {
    let started = Instant::now();
    let finish = match args.nodes {
        Some(nodes) => {
            workers::run(model, args.placement.place(model.spec.clone(), nodes), &interrupt, &mut streams)?
        }
        None => Finish::Whole(Simulation::interrupted_by(model, interrupt)?.run(&mut streams)?),
    };
    let (Finish::Whole(outcome) | Finish::Broken(outcome)) = &finish;
    let summary = Summary::new(outcome, model, args, started.elapsed());
    streams.close(&summary)?;

    let mut stdout = BufWriter::new(io::stdout());
    let printed = if args.json { summary.write(&mut stdout) } else { report::write(&mut stdout, outcome) };
    // The status matters even to a reader that has left.
    printed
        .and_then(|()| stdout.flush())
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
    Ok(match (&finish, &outcome.error) {
        (Finish::Broken(_), Some(error)) => Status::ClusterFailed.because(error),
        (_, Some(error)) => Status::Failed.because(error),
        _ if outcome.end == End::Interrupted => Status::Interrupted,
        _ if outcome.deadlock == Some(Deadlock::Cycle) && args.fail_on_deadlock => Status::Cycle,
        _ => Status::Orderly,
    })
}
