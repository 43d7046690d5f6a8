//! `tryst run` on this machine.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tryst_coordinator::summary::{Facts, Summary};
use tryst_coordinator::{Deadlock, End, plain};
use tryst_node::Interrupt;
use tryst_runtime::director_loop::Plan;
use tryst_runtime::meters::Meter;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::monitor::{BusyClock, Metrics, Slot, http};
use tryst_runtime::replay::AttemptEnd;
use tryst_runtime::sockets::runtime;
use tryst_runtime::watched::WatchedRun;
use tryst_runtime::workers::Workers;

use super::args::RunArgs;
use super::progress::ProgressWatcher;
use super::results::complete_folder;
use super::status::Status;
use super::streams::Streams;
use super::terminal::{note, print};
use super::{profile, terminal};
use crate::{Kinds, Model};

/// How long an interrupted run has to end in order. After that the process exits, since Rust code
/// that never awaits cannot be stopped in any other way.
const TIME_TO_STOP: Duration = Duration::from_millis(800);
/// How often `--metrics` takes new readings.
const READING_INTERVAL: Duration = Duration::from_millis(100);

pub fn run(args: &RunArgs, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    let interrupt = Interrupt::default();
    if let Err(error) = watch_signals(interrupt.clone()) {
        return Status::Failed.because(error);
    }
    let mut model = match args.loader(kinds).load() {
        Ok(model) => prepare(args.script_memory.into_iter().fold(model, Model::with_script_memory)),
        Err(mistake) => return Status::BadInput.because(mistake),
    };
    model.set_profile(args.profile.clone());
    model.set_profiling(args.save_profile.is_some());
    match open_outputs(args) {
        Ok((port, streams)) => simulate(args, &model, interrupt, port, streams)
            .unwrap_or_else(|error| Status::of_output(error.context("cannot write the output"))),
        Err(error) => Status::BadInput.because(error),
    }
}

/// Checks or opens all that the run will write to. The result folder comes last, since opening it removes an
/// earlier run.
fn open_outputs(args: &RunArgs) -> Result<(Option<TcpListener>, Streams)> {
    if let Some(path) = &args.save_profile {
        profile::check(path, args.output.out.as_deref())?;
    }
    let port = args.metrics.map(listen).transpose()?;
    Ok((port, Streams::open(&args.output, args.traces())?))
}

/// Turns SIGINT or SIGTERM into an interrupt of the run, and exits if the run does not end in time.
fn watch_signals(interrupt: Interrupt) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new().spawn(move || {
        signals.forever().next();
        interrupt.raise();
        thread::sleep(TIME_TO_STOP);
        // The output has been flushed meanwhile. Exit handlers could wait for the thread that is stuck.
        signal_hook::low_level::exit(Status::Interrupted as i32)
    })?;
    Ok(())
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let port = TcpListener::bind(address).with_context(|| format!("cannot serve --metrics on {address}"))?;
    port.set_nonblocking(true)?;
    note(format_args!("metrics are at http://{}/metrics", port.local_addr()?));
    Ok(port)
}

/// Serves `--metrics` for as long as the process lives.
fn serve_metrics(
    port: TcpListener,
    metrics: Arc<Metrics>,
    meter: Meter,
    is_in_process: bool,
) -> io::Result<()> {
    runtime()?.block_on(async {
        tokio::spawn(http::serve(port.try_into()?, metrics.clone(), || Ok(())));
        metrics.add("recoveries_total", &[], 0.0);
        let mut slot = Slot::new(metrics.clone(), 0, 0);
        let mut clock = BusyClock::default();
        loop {
            if is_in_process {
                metrics.add("busy_seconds_total", &["0"], clock.lap());
            }
            tokio::time::sleep(READING_INTERVAL).await;
            slot.add(&meter.take());
        }
    })
}

/// Runs the model in this process or on workers, and writes all its results.
fn simulate(
    args: &RunArgs,
    model: &Model,
    interrupt: Interrupt,
    port: Option<TcpListener>,
    mut streams: Streams,
) -> Result<Status> {
    let started = Instant::now();
    let metrics = Arc::new(Metrics::default());
    let meter = Meter::default();
    let mut recoveries = 0;
    // Starts the server of `--metrics`, and says whether there is one.
    let monitor = |is_in_process| {
        let Some(port) = port else { return false };
        let metrics = metrics.clone();
        let meter = meter.clone();
        thread::spawn(move || serve_metrics(port, metrics, meter, is_in_process));
        true
    };
    let parallel;
    let mut homes = Arc::default();
    let mut threads = None;
    let mut placement = args.placement;
    let mut watcher = ProgressWatcher::new(model.spec().clone(), args.nodes.is_none().then(|| meter.clone()));
    let finish = if let Some(nodes) = args.nodes {
        let mut plan = Plan::new(model, args.placement, nodes).watched_by(&mut watcher);
        plan.times_solvers = monitor(false);
        let finish = Workers {
            count: nodes,
            script_memory: model.script_memory(),
            interrupt,
            metrics: &metrics,
            meter,
        }
        .run(&mut plan, &mut streams, |fault| {
            recoveries += 1;
            metrics.add("recoveries_total", &[], 1.0);
            note(format_args!("replaying the run: {}", fault.why));
        })?;
        homes = plan.homes();
        parallel = plan.advice;
        finish
    } else {
        let run = WatchedRun {
            model,
            threads: args.threads,
            placement: args.placement,
            interrupt,
            watcher: &mut watcher,
            warn: terminal::warn,
            times_solvers: monitor(true),
        };
        let finished = run.run(&mut streams)?;
        threads = Some(finished.threads).filter(|&threads| threads > 1);
        placement = finished.placement;
        parallel = finished.advice;
        finished.end
    };
    terminal::clear_progress();
    let (AttemptEnd::Completed(outcome) | AttemptEnd::Abandoned(outcome)) = &finish;
    let facts = Facts {
        id: None,
        model: model.spec().name.clone(),
        seed: model.spec().seed,
        nodes: args.nodes.unwrap_or(1),
        threads,
        placement: args.nodes.or(threads).map(|_| placement.to_string()),
        parallel: parallel.clone(),
        wall_seconds: started.elapsed().as_secs_f64(),
        recoveries,
    };
    let summary = Summary::new(outcome, facts).json();
    let mut text = Vec::new();
    streams.close(&summary)?;
    plain::write(&mut text, outcome)?;
    print(if args.output.json { &summary } else { str::from_utf8(&text)? })?;
    if let Some(folder) = &args.output.out {
        complete_folder(folder, model.spec(), &homes, &summary, args.report)?;
    }
    if let Some(advice) = parallel
        && args.nodes.or(args.threads).is_some()
        && !args.output.json
        && !matches!(outcome.end, End::Error | End::Interrupted)
    {
        note(advice);
    }
    if let (Some(path), Some(measured)) = (&args.save_profile, tryst_coordinator::profile_of(outcome)) {
        profile::write(path, measured)?;
    }
    Ok(match (&finish, &outcome.error) {
        (AttemptEnd::Abandoned(_), Some(error)) => Status::ClusterFailed.because(error),
        (_, Some(error)) => Status::Failed.because(error),
        _ if outcome.end == End::Interrupted => Status::Interrupted,
        _ if outcome.deadlock == Some(Deadlock::Cycle) && args.output.fail_on_deadlock => {
            Status::FaultyDesign
        }
        _ if !outcome.meets_requirements() => Status::FaultyDesign,
        _ => Status::Orderly,
    })
}
