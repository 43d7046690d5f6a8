//! `tryst run` on this machine, and `tryst resume`.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, ensure};
use tryst_common::model::NodeId;
use tryst_common::time::Ticks;
use tryst_coordinator::summary::{Facts, Summary};
use tryst_coordinator::{Deadlock, End, plain};
use tryst_node::Interrupt;
use tryst_report::own_files::lock;
use tryst_runtime::checkpoint::{self, InMemory, Timer};
use tryst_runtime::director_loop::Plan;
use tryst_runtime::meters::Meter;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::monitor::{BusyClock, Metrics, Slot, http};
use tryst_runtime::replay::{AttemptEnd, Mark, Replay};
use tryst_runtime::sockets::runtime;
use tryst_runtime::watched::WatchedRun;
use tryst_runtime::workers::{Allowance, Workers};

use super::args::{MachineArgs, OutputArgs, ResumeArgs, RunArgs};
use super::checkpoints::{self, About, FolderCheckpoints, Memory, Request};
use super::progress::ProgressWatcher;
use super::results::complete_folder;
use super::signals::{self, LastCheckpoint};
use super::status::Status;
use super::streams::Streams;
use super::terminal::{note, print};
use super::{profile, terminal};
use crate::loader::load_stored;
use crate::{Kinds, Model};

/// How often `--metrics` takes new readings.
const READING_INTERVAL: Duration = Duration::from_millis(100);

/// A run that is about to start, at time 0 or from its folder.
struct Run<'a> {
    model: Model,
    request: Request,
    machine: &'a MachineArgs,
    output: &'a OutputArgs,
    save_profile: Option<&'a Path>,
    /// For a run that is resumed: where its output ends, and whether its state is loaded whoever saved it.
    resumed: Option<(Mark, bool)>,
}

pub fn run(args: &RunArgs, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    start(|| {
        let (model, source) = args.loader(kinds).load_with_source()?;
        let mut model =
            prepare(args.machine.script_memory.into_iter().fold(model, Model::with_script_memory));
        model.kinds().check_runnable(model.spec())?;
        model.set_profile(args.profile.clone());
        model.set_profiling(args.save_profile.is_some());
        let (machine, output, save_profile) = (&args.machine, &args.output, args.save_profile.as_deref());
        let request =
            Request { model: source, report: args.report, fail_on_deadlock: output.fail_on_deadlock };
        let run = Run { model, request, machine, output, save_profile, resumed: None };
        ensure!(
            run.pause_after()?.is_none() || output.out.is_some(),
            "--pause-at needs a folder for its checkpoint; add --out DIR"
        );
        if let Some(path) = save_profile {
            profile::check(path, output.out.as_deref())?;
        }
        // The result folder comes last, since opening it removes an earlier run.
        let port = machine.metrics.map(listen).transpose()?;
        Ok((run, port, Streams::open(output, args.traces())?))
    })
}

pub fn resume(args: &ResumeArgs, kinds: &Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    let (machine, folder) = (&args.machine, &args.folder);
    let output = &OutputArgs { out: Some(folder.clone()), json: args.json, fail_on_deadlock: false };
    start(|| {
        ensure!(folder.is_dir(), "there is no folder `{}`; give the --out folder of a run", folder.display());
        lock::exclusive(folder)?;
        let header = checkpoints::open(folder)?;
        let About { mut request, lengths } = header.about;
        let model = load_stored(&mut request.model, &kinds.clone().trusting(args.trust))?;
        let model = prepare(machine.script_memory.into_iter().fold(model, Model::with_script_memory));
        model.kinds().check_runnable(model.spec())?;
        let reached = model.spec().resolution.time(header.time);
        let run = Run {
            model,
            request,
            machine,
            output,
            save_profile: None,
            resumed: Some((header.delivered, args.trust)),
        };
        ensure!(
            run.pause_after()?.is_none_or(|pause| pause >= header.time),
            "--pause-at is before {reached}, which the run has passed"
        );
        let port = machine.metrics.map(listen).transpose()?;
        Ok((run, port, Streams::reopen(output, folder, lengths)?))
    })
}

/// Runs what `open` gives. An error of that is one of the user's input.
fn start<'a>(open: impl FnOnce() -> Result<(Run<'a>, Option<TcpListener>, Streams)>) -> Status {
    let interrupt = Interrupt::default();
    let last = match signals::watch(interrupt.clone()) {
        Ok(last) => last,
        Err(error) => return Status::Failed.because(error),
    };
    match open() {
        Ok((run, port, streams)) => run
            .simulate(interrupt, last, port, streams)
            .unwrap_or_else(|error| Status::of_output(error.context("cannot write the output"))),
        Err(error) => Status::BadInput.because(error),
    }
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

impl Run<'_> {
    fn pause_after(&self) -> Result<Option<Ticks>> {
        let spec = self.model.spec();
        self.machine
            .pause_at
            .map(|time| spec.resolution.ticks(time.in_model(spec), 0).context("--pause-at"))
            .transpose()
    }

    /// Runs the model with its checkpoints, and writes all its results.
    fn simulate(
        &self,
        interrupt: Interrupt,
        last: Arc<LastCheckpoint>,
        port: Option<TcpListener>,
        mut streams: Streams,
    ) -> Result<Status> {
        let (delivered, trusts_all) = self.resumed.unwrap_or_default();
        let interval = self.machine.checkpoint_every.unwrap_or(checkpoint::INTERVAL);
        let mut in_memory = InMemory::every(interval);
        let mut in_folder = None;
        if let Some(folder) = self.output.out.clone() {
            last.is_possible.store(true, Ordering::Relaxed);
            let mut memory = Memory::default();
            memory.has_any = self.resumed.is_some();
            in_folder = Some(FolderCheckpoints {
                folder,
                request: &self.request,
                files: streams.files(),
                timer: Timer::new(interval),
                pause_after: self.pause_after()?,
                last,
                trusts_all,
                delivered: delivered.count,
                memory,
            });
        }
        let mut replay = Replay::new(&mut streams, delivered);
        if let Some(checkpoints) = &mut in_folder {
            replay = replay.with_checkpoints(checkpoints);
        } else if self.machine.nodes.is_some() {
            replay = replay.with_checkpoints(&mut in_memory);
        }
        let ended = self.execute(interrupt, port, &mut replay)?;
        let is_resumable = in_folder.is_some_and(|checkpoints| checkpoints.memory.has_any);
        self.conclude(ended, streams, is_resumable)
    }

    /// Runs the model in this process or on workers.
    fn execute(&self, interrupt: Interrupt, port: Option<TcpListener>, replay: &mut Replay) -> Result<Ended> {
        let (model, &MachineArgs { nodes, threads, placement, .. }) = (&self.model, self.machine);
        let started = Instant::now();
        let metrics = Arc::new(Metrics::default());
        let meter = Meter::default();
        let times_solvers = port.is_some();
        if let Some(port) = port {
            let (metrics, meter) = (metrics.clone(), meter.clone());
            thread::spawn(move || serve_metrics(port, metrics, meter, nodes.is_none()));
        }
        let mut facts = Facts {
            id: None,
            model: model.spec().name.clone(),
            seed: model.spec().seed,
            nodes: nodes.unwrap_or(1),
            threads: None,
            placement: None,
            parallel: None,
            wall_seconds: 0.0,
            recoveries: 0,
        };
        let mut homes = Arc::default();
        let mut watcher = ProgressWatcher::new(model.spec().clone(), nodes.is_none().then(|| meter.clone()));
        let end = if let Some(count) = nodes {
            let mut plan = Plan::new(model, placement, count).watched_by(&mut watcher);
            plan.times_solvers = times_solvers;
            let workers = Workers {
                count,
                allowance: Allowance {
                    script_memory: model.script_memory(),
                    threads: 1,
                    is_trusted: model.kinds().is_trusted,
                },
                interrupt,
                metrics: &metrics,
                meter,
            };
            let end = workers.run(&mut plan, replay, |fault| {
                facts.recoveries += 1;
                metrics.add("recoveries_total", &[], 1.0);
                note(format_args!("replaying the run: {}", fault.why));
            })?;
            homes = plan.homes();
            facts.placement = Some(placement.to_string());
            facts.parallel = plan.advice;
            end
        } else {
            let watcher = &mut watcher;
            let run = WatchedRun {
                model,
                threads,
                placement,
                interrupt,
                watcher,
                warn: terminal::warn,
                times_solvers,
            };
            let finished = run.run(replay)?;
            facts.threads = Some(finished.threads).filter(|&threads| threads > 1);
            facts.placement = facts.threads.map(|_| finished.placement.to_string());
            facts.parallel = finished.advice;
            finished.end
        };
        terminal::clear_progress();
        facts.wall_seconds = started.elapsed().as_secs_f64();
        Ok(Ended { end, facts, homes })
    }

    /// Writes the summary and all that follows it.
    fn conclude(
        &self,
        Ended { end, facts, homes }: Ended,
        streams: Streams,
        is_resumable: bool,
    ) -> Result<Status> {
        let (AttemptEnd::Completed(outcome) | AttemptEnd::Abandoned(outcome)) = &end;
        let is_abandoned = matches!(end, AttemptEnd::Abandoned(_));
        let advice = facts.parallel.clone();
        let summary = Summary::new(outcome, facts).json();
        let mut text = Vec::new();
        streams.close(&summary)?;
        plain::write(&mut text, outcome)?;
        print(if self.output.json { &summary } else { str::from_utf8(&text)? })?;
        if let Some(folder) = &self.output.out {
            complete_folder(folder, self.model.spec(), &homes, &summary, self.request.report)?;
            if !outcome.end.is_early() && !is_abandoned {
                checkpoints::remove(folder)?;
            } else if is_resumable && !self.output.json {
                note(format_args!("`tryst resume {}` goes on from the last checkpoint", folder.display()));
            }
        }
        if let Some(advice) = advice
            && self.machine.nodes.or(self.machine.threads).is_some()
            && !self.output.json
            && outcome.end.is_orderly()
        {
            note(advice);
        }
        if let (Some(path), Some(measured)) = (self.save_profile, tryst_coordinator::profile_of(outcome)) {
            profile::write(path, measured)?;
        }
        Ok(match &outcome.error {
            Some(error) if is_abandoned => Status::ClusterFailed.because(error),
            Some(error) => Status::Failed.because(error),
            _ if outcome.end == End::Interrupted => Status::Interrupted,
            _ if outcome.end == End::Paused => Status::Orderly,
            _ if outcome.deadlock == Some(Deadlock::Cycle) && self.request.fail_on_deadlock => {
                Status::FaultyDesign
            }
            _ if !outcome.meets_requirements() => Status::FaultyDesign,
            _ => Status::Orderly,
        })
    }
}

/// How a run has ended, and how it was carried out.
struct Ended {
    end: AttemptEnd,
    facts: Facts,
    /// Each actor's node, if the run had workers.
    homes: Arc<Vec<NodeId>>,
}
