//! The process that directs one attempt at a cluster's run. It loads the model, so a model that
//! exhausts memory or crashes a solver costs its coordinator nothing.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, anyhow};
use tryst_coordinator::summary::Facts;
use tryst_coordinator::{Observer, Placement, Record, TracedEvent};
use tryst_formats::{Frozen, Mistake};
use tryst_runtime::child::Parent;
use tryst_runtime::direct::{Plan, Trouble};
use tryst_runtime::replay::Replay;
use tryst_runtime::standstill::Standstill;
use tryst_runtime::transport::Mailbox;
use tryst_runtime::{Model, runtime};

use crate::delivery::{DirectorInput, PendingOutput};
use crate::storage::records::{Submission, date};

/// Output is delivered this often, or when there is this much.
const INTERVAL: Duration = Duration::from_millis(250);
const BATCH: usize = 4 << 20;
/// With no output, the run's record is still brought up to date after this many intervals.
const QUIET_INTERVALS: u32 = 8;

/// It holds the lock while it speaks, so deliveries keep their order.
#[derive(Clone)]
struct Courier {
    parent: Parent,
    backlog: Arc<Mutex<PendingOutput>>,
}

impl Courier {
    fn backlog(&self) -> MutexGuard<'_, PendingOutput> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn make_rounds(&self) -> io::Result<()> {
        for round in 1.. {
            thread::sleep(INTERVAL);
            let mut backlog = self.backlog();
            if backlog.bytes() > 0 || round % QUIET_INTERVALS == 0 {
                self.parent.say(backlog.deliver())?;
            }
        }
        Ok(())
    }

    fn add(&self, add: impl FnOnce(&mut PendingOutput) -> io::Result<()>) -> io::Result<()> {
        let mut backlog = self.backlog();
        add(&mut backlog)?;
        if backlog.bytes() >= BATCH { self.parent.say(backlog.deliver()) } else { Ok(()) }
    }
}

impl Observer for Courier {
    fn record(&mut self, record: Record) -> io::Result<()> {
        self.add(|backlog| backlog.record(record))
    }

    fn activity(&mut self, line: Record) -> io::Result<()> {
        self.add(|backlog| backlog.activity(line))
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.add(|backlog| backlog.event(event))
    }
}

/// A director's whole life.
pub fn serve(load: impl FnOnce(Frozen) -> Result<Model, Mistake>) -> Result<()> {
    Parent::serve(|parent, post, DirectorInput { submission, run }| {
        let runtime = runtime()?;
        let mut mailbox = runtime.block_on(Mailbox::bind(post, parent.meter.clone()))?;
        let submission = Submission::unpack(&submission)?;
        let mut courier =
            Courier { parent: parent.clone(), backlog: Arc::new(Mutex::new(PendingOutput::new(&run))) };
        match load(submission.model) {
            Ok(mut model) => {
                let placement = submission.placement.parse::<Placement>().map_err(|error| anyhow!(error))?;
                model.profile = submission.profile.map(Arc::new);
                let nodes = run.attempt.as_ref().context("no attempt")?.nodes.len() as u32;
                let warner = courier.clone();
                let mut standstill =
                    Standstill::new(model.spec.clone(), |warning| warner.backlog().warning = Some(warning));
                let mut plan = Plan::new(&model, placement, nodes);
                plan.watcher = Some(&mut standstill);
                let (mut director, rounds) = (plan.director(), courier.clone());
                thread::spawn(move || rounds.make_rounds());
                let mut replay = Replay::new(&mut courier, run.mark);
                let directing = plan.direct(&mut director, &mut mailbox, &parent.interrupt, &mut replay);
                let directed = match runtime.block_on(directing) {
                    Ok(()) => Ok(()),
                    Err(Trouble::Output(error)) => Err(error),
                    Err(Trouble::Network(error)) => return Err(error),
                };
                let progress = director.progress();
                let finish = replay.finish(director, directed)?;
                let facts = Facts {
                    placement: Some(submission.placement),
                    parallel: plan.advice,
                    ..run.facts(date())
                };
                parent.say(courier.backlog().sum_up(&finish, progress, facts)?)?;
            }
            Err(mistake) => {
                let error = format!("the cluster cannot load the model: {mistake}");
                parent.say(courier.backlog().refuse(&run, error, date()))?;
            }
        }
        // Closing the sockets would look like a fault to the nodes. The parent ends this process.
        runtime.block_on(std::future::pending())
    })
}
