//! The process that directs one attempt at a cluster's run, and hands the output to its coordinator.
//!
//! The model is loaded here and not in the coordinator, so a model that exhausts memory or crashes a
//! solver costs the coordinator nothing.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tryst_coordinator::summary::Facts;
use tryst_coordinator::{Observer, Placement, Record, TracedEvent};
use tryst_formats::{Mistake, ModelSource};
use tryst_node::Interrupt;
use tryst_runtime::Model;
use tryst_runtime::child::Parent;
use tryst_runtime::director_loop::{LoopError, Plan};
use tryst_runtime::model::ModelInternals;
use tryst_runtime::replay::Replay;
use tryst_runtime::sockets::{Sockets, runtime};
use tryst_runtime::standstill::Standstill;
use tryst_runtime::transport::Transport;
use tryst_runtime::watch::Watcher;

use crate::delivery::{Delivery, DirectorInput, PendingOutput};
use crate::storage::records::{Run, Submission, date};

/// How often the output so far is delivered.
pub const DELIVERY_INTERVAL: Duration = Duration::from_millis(250);
/// This many bytes of output are delivered at once, without waiting for the interval.
const BATCH_BYTES: usize = 4 << 20;
/// A run without output makes an empty delivery after this many intervals, which updates its record.
const QUIET_INTERVALS: u64 = 8;

/// The main function of a director's process. `load` builds the model from its submitted files.
pub fn serve(load: impl FnOnce(ModelSource) -> Result<Model, Mistake>) -> Result<()> {
    Parent::serve(|parent, config, DirectorInput { submission, run }| {
        let runtime = runtime()?;
        let mut sockets = runtime.block_on(Sockets::bind(config, parent.meter.clone()))?;
        let submission = Submission::unpack(&submission)?;
        let recipient = parent.clone();
        let output = Batcher::new(&run, BATCH_BYTES, move |delivery| recipient.send(delivery));
        match load(submission.model) {
            Ok(mut model) => {
                let placement = submission.placement.parse::<Placement>().map_err(|error| anyhow!(error))?;
                model.set_profile(submission.profile);
                let warn = |warning| output.pending().warning = Some(warning);
                let watcher = &mut Standstill::new(model.spec().clone(), warn);
                let timed_output = output.clone();
                thread::spawn(move || {
                    (1..).try_for_each(|interval| {
                        thread::sleep(DELIVERY_INTERVAL);
                        timed_output.end_interval(interval)
                    })
                });
                let assignment = Assignment { run: &run, model: &model, placement, watcher };
                runtime.block_on(assignment.direct(&mut sockets, &parent.interrupt, output.clone(), date))?;
            }
            Err(mistake) => {
                let error = format!("the cluster cannot load the model: {mistake}");
                parent.send(output.pending().refuse(&run, error, date()))?;
            }
        }
        // Closing the sockets would look like a fault to the nodes. The parent ends this process.
        runtime.block_on(std::future::pending())
    })
}

/// What a director is to run, once the model has been loaded.
pub struct Assignment<'a> {
    /// The run's record, which names the attempt and says how much output is stored.
    pub run: &'a Run,
    /// The model that the run's submission gives.
    pub model: &'a Model,
    /// How to place its actors on the attempt's nodes.
    pub placement: Placement,
    /// Is shown the run's progress.
    pub watcher: &'a mut dyn Watcher,
}

impl Assignment<'_> {
    /// Directs the attempt to its end, and makes its last delivery, which has the summary.
    ///
    /// `date` gives the milliseconds since 1970. An error is a fault of this attempt.
    pub async fn direct(
        self,
        transport: &mut impl Transport,
        interrupt: &Interrupt,
        mut output: Batcher<impl Fn(Delivery) -> io::Result<()>>,
        date: impl FnOnce() -> u64,
    ) -> Result<()> {
        let Self { run, model, placement, watcher } = self;
        let nodes = run.attempt.as_ref().context("no attempt")?.nodes.len() as u32;
        let mut plan = Plan::new(model, placement, nodes).watched_by(watcher);
        let mut replay = Replay::new(&mut output, run.mark);
        let mut director = plan.director(&mut replay);
        let written = match plan.direct(&mut director, transport, interrupt, &mut replay).await {
            Ok(()) => Ok(()),
            Err(LoopError::Output(error)) => Err(error),
            Err(LoopError::Network(error)) => return Err(error),
        };
        let progress = director.progress();
        let finish = replay.finish(director, written)?;
        let threads = Some(plan.nodes() / nodes).filter(|&threads| threads > 1);
        let facts = Facts {
            threads,
            placement: Some(placement.to_string()),
            parallel: plan.advice,
            ..run.facts(date())
        };
        let mut pending = output.pending();
        Ok((output.send)(pending.sum_up(&finish, progress, facts)?)?)
    }
}

/// An observer that gathers a director's output into deliveries. Clones share the pending output.
#[derive(Clone)]
pub struct Batcher<F> {
    /// Stays locked while a delivery is sent, so that deliveries from two threads keep their order.
    pending: Arc<Mutex<PendingOutput>>,
    batch_bytes: usize,
    send: F,
}

impl<F: Fn(Delivery) -> io::Result<()>> Batcher<F> {
    /// It calls `send` whenever `batch_bytes` of output are pending, and at the end of an interval.
    pub fn new(run: &Run, batch_bytes: usize, send: F) -> Self {
        Self { pending: Arc::new(Mutex::new(PendingOutput::new(run))), batch_bytes, send }
    }

    /// Call this after each [`DELIVERY_INTERVAL`], with the number of intervals so far.
    pub fn end_interval(&self, intervals: u64) -> io::Result<()> {
        let mut pending = self.pending();
        if pending.bytes() > 0 || intervals.is_multiple_of(QUIET_INTERVALS) {
            (self.send)(pending.deliver())?;
        }
        Ok(())
    }

    fn pending(&self) -> MutexGuard<'_, PendingOutput> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, add: impl FnOnce(&mut PendingOutput) -> io::Result<()>) -> io::Result<()> {
        let mut pending = self.pending();
        add(&mut pending)?;
        if pending.bytes() >= self.batch_bytes {
            (self.send)(pending.deliver())?;
        }
        Ok(())
    }
}

impl<F: Fn(Delivery) -> io::Result<()>> Observer for Batcher<F> {
    fn record(&mut self, record: Record) -> io::Result<()> {
        self.add(|pending| pending.record(record))
    }

    fn activity(&mut self, line: Record) -> io::Result<()> {
        self.add(|pending| pending.activity(line))
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.add(|pending| pending.event(event))
    }
}
