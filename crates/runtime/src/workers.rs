//! A run on worker processes of this machine. If one is lost, all are started again from the last checkpoint.

use std::time::Duration;
use std::{io, thread};

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tryst_common::model::NodeId;
use tryst_common::wire::{Address, Epoch};
use tryst_coordinator::Director;
use tryst_node::{Interrupt, MemoryWatch, Registry, Watchdog};

use crate::child::{Child, Fault, GRACE, Parent};
use crate::crew::Crew;
use crate::director_loop::{LoopError, Plan};
use crate::hosting;
use crate::meters::Meter;
use crate::monitor::Metrics;
use crate::replay::{AttemptEnd, RETRIES, Replay};
use crate::simulation::SLICE;
use crate::socket_folder::SocketFolder;
use crate::sockets::{SocketConfig, Sockets, runtime};
use crate::worker_loop::{REPORT_INTERVAL, Settings, Worker};

/// A worker without a heartbeat for this long counts as lost.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

/// What a worker may take of its machine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Allowance {
    /// The cap on its memory, in bytes.
    pub script_memory: usize,
    /// The most nodes that it may run, each on a thread.
    pub threads: u32,
    /// Whether it may run a model's Python actors.
    pub is_trusted: bool,
}

/// The worker processes of a run that this process directs.
pub struct Workers<'a> {
    /// How many there are.
    pub count: u32,
    /// What each may take.
    pub allowance: Allowance,
    /// Ends the run early.
    pub interrupt: Interrupt,
    /// Takes the workers' readings.
    pub metrics: &'a Metrics,
    /// Takes the director's readings.
    pub meter: Meter,
}

impl Workers<'_> {
    /// Runs the plan to its end. `on_replay` is told of each fault that the run outlives.
    pub fn run(
        &self,
        plan: &mut Plan,
        replay: &mut Replay,
        mut on_replay: impl FnMut(&Fault),
    ) -> io::Result<AttemptEnd> {
        SocketFolder::remove_abandoned();
        let mut epoch = Epoch::default();

        let mut retries = 0;
        loop {
            epoch.attempt += 1;
            let mut director = plan.director(replay);
            let fault = match runtime()?.block_on(self.attempt(epoch, plan, &mut director, replay)) {
                Ok(output) => return replay.finish(director, output),
                Err(fault) => fault,
            };
            if replay.take_has_saved() {
                retries = 0;
            }
            if self.interrupt.is_raised() {
                return director.finish(&mut ()).map(AttemptEnd::Completed);
            }
            retries += u32::from(!fault.is_asked_for);
            if retries > RETRIES {
                let error = format!("{}, and {RETRIES} replays are used up", fault.why);
                return Ok(AttemptEnd::Abandoned(director.abandon(error)));
            }
            on_replay(&fault);
        }
    }

    /// Starts the workers, directs them, and kills them. The inner error is the output's.
    async fn attempt(
        &self,
        epoch: Epoch,
        plan: &mut Plan<'_>,
        director: &mut Director,
        replay: &mut Replay<'_>,
    ) -> Result<io::Result<()>, Fault> {
        let folder = SocketFolder::new().map_err(Fault::new)?;
        let config = |own| SocketConfig { epoch, own, folder: folder.path().to_owned(), cluster: None };
        let mut sockets =
            Sockets::bind(config(Address::Coordinator), self.meter.clone()).await.map_err(Fault::new)?;
        let start =
            |id| Child::start("worker", &config(Address::Node(id)), &self.allowance, HEARTBEAT_TIMEOUT);
        let mut children = (0..self.count).map(start).collect::<Result<Vec<_>>>().map_err(Fault::new)?;
        let mut faults: FuturesUnordered<_> =
            (0..).zip(&mut children).map(|(id, child)| self.wait_for_fault(id, child)).collect();
        let ended = tokio::select! {
            biased;
            ended = plan.direct(director, &mut sockets, &self.interrupt, replay) => match ended {
                Ok(()) => Ok(Ok(())),
                Err(LoopError::Output(error)) => Ok(Err(error)),
                Err(LoopError::Network(error)) => match timeout(GRACE, faults.next()).await {
                    Ok(Some(cause)) => Err(cause),
                    _ => Err(Fault::new(error)),
                },
            },
            Some(fault) = faults.next() => Err(fault),
        };
        drop(faults);
        join_all(children.into_iter().map(Child::kill)).await;
        ended
    }

    async fn wait_for_fault(&self, id: NodeId, child: &mut Child) -> Fault {
        let node = id.to_string();
        let on_heartbeat = |readings| {
            self.metrics.add_node(&node, &readings);
            self.interrupt.is_raised()
        };
        Fault::of_worker(child.listen::<()>(on_heartbeat).await)
    }
}

/// The main function of a worker process, whether [`Workers`] or a cluster's node has started it.
pub fn serve(id: NodeId, kinds: &Registry) -> Result<()> {
    Parent::serve(|parent, config, Allowance { script_memory, threads, is_trusted }| {
        let kinds = &mut kinds.clone();
        kinds.is_trusted = is_trusted;
        runtime()?.block_on(async {
            let sockets = Sockets::bind(config, parent.meter.clone()).await?;
            let worker = Worker::join(sockets, threads).await?;
            let interrupt = parent.interrupt.clone();
            let (reporter, model) = (parent.clone(), worker.model().clone());
            let report = move |why| _ = reporter.report_failure(why);
            let watch_memory = |interrupts| MemoryWatch::start(script_memory, 0, model, interrupts, report);
            let nodes = worker.setup.nodes.checked_div(worker.setup.workers).unwrap_or(1).min(threads);
            if nodes > 1 {
                let crew = Crew::new(nodes, kinds, script_memory, interrupt)?;
                let _watch = watch_memory(crew.interrupts.clone());
                return hosting::serve(worker, id, &crew).await;
            }
            let _watch = watch_memory(vec![interrupt.clone()]);
            keep_nudging(Watchdog::new(&interrupt));
            worker.serve(Settings { id, kinds, interrupt, script_memory, slice: SLICE }).await
        })
    })
}

/// Starts a thread that suspends any long script now and then, so that the worker's loop gets its turn.
fn keep_nudging(watchdog: Watchdog) {
    thread::spawn(move || {
        while !watchdog.is_raised() {
            thread::sleep(REPORT_INTERVAL);
            watchdog.nudge();
        }
    });
}
