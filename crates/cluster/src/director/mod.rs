//! The process that directs one attempt at a cluster's run, and hands the output to its coordinator.
//!
//! The model is loaded here and not in the coordinator, so a model that exhausts memory or crashes a
//! solver costs the coordinator nothing.

mod batcher;
mod checkpoints;

use std::io;

use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use tryst_coordinator::Placement;
use tryst_coordinator::summary::Facts;
use tryst_formats::ModelSource;
use tryst_node::Interrupt;
use tryst_runtime::Model;
use tryst_runtime::child::Parent;
use tryst_runtime::director_loop::{LoopError, Plan};
use tryst_runtime::key::Key;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::replay::Replay;
use tryst_runtime::sockets::{Sockets, runtime};
use tryst_runtime::standstill::Standstill;
use tryst_runtime::transport::Transport;
use tryst_runtime::watch::Watcher;

pub use self::batcher::{Batcher, DELIVERY_INTERVAL};
use self::checkpoints::DeliveredCheckpoints;
pub use self::checkpoints::Saving;
use crate::delivery::{Delivery, DirectorInput};
use crate::storage::real_bucket::PIECE;
use crate::storage::records::{Run, Submission, date, unpack};

/// This many bytes of output are delivered at once, without waiting for the interval.
const BATCH_BYTES: usize = 4 << 20;

/// Runs the process of a director: `direct` is given all that it needs, and makes the last delivery.
pub fn serve_with(
    direct: impl AsyncFnOnce(DirectorInput, &mut Sockets, Batcher<Sender>, &Parent, Key) -> Result<()>,
) -> Result<()> {
    Parent::serve(|parent, config, input: DirectorInput| {
        let key = config.cluster.as_ref().context("it is in no cluster")?.key;
        let recipient = parent.clone();
        let output = Batcher::<Sender>::new(
            &input.run,
            BATCH_BYTES,
            Box::new(move |delivery| recipient.send(delivery)),
        );
        let timed_output = output.clone();
        thread::spawn(move || {
            (1..).try_for_each(|interval| {
                thread::sleep(DELIVERY_INTERVAL);
                timed_output.end_interval(interval)
            })
        });
        runtime()?.block_on(async {
            let mut sockets = Sockets::bind(config, parent.meter.clone()).await?;
            direct(input, &mut sockets, output, parent, key).await?;
            // Closing the sockets would look like a fault to the nodes. The parent ends this process.
            std::future::pending().await
        })
    })
}

/// Hands a delivery to the coordinator.
pub type Sender = Box<dyn Fn(Delivery) -> io::Result<()> + Send + Sync>;

/// The main function of the director of a run. `load` builds the model from its submitted files. It is told whether the
/// cluster trusts models.
pub fn serve(load: impl FnOnce(ModelSource, bool) -> Result<Model>) -> Result<()> {
    serve_with(
        async |DirectorInput { submission, checkpoint, run, is_trusted, .. },
               sockets,
               output,
               parent,
               key| {
            let submission: Submission = unpack(&submission)?;
            let mut model = match load(submission.model, is_trusted) {
                Ok(model) => model,
                Err(mistake) => {
                    let error = format!("the cluster cannot load the model: {mistake:#}");
                    return Ok(output.deliver(|pending| pending.refuse(&run, error, date()))?);
                }
            };
            let placement = submission.placement.parse::<Placement>().map_err(|error| anyhow!(error))?;
            model.set_profile(submission.profile);
            let watcher = &mut Standstill::new(model.spec().clone(), |warning| {
                output.pending().warning = Some(warning)
            });
            let began = Instant::now();
            let saving = Saving { stored: checkpoint, key, piece_size: PIECE, uptime: &|| began.elapsed() };
            let assignment = Assignment { run: &run, model: &model, placement, watcher, saving };
            assignment.direct(sockets, &parent.interrupt, output.clone(), date).await
        },
    )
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
    /// How it takes and loads checkpoints.
    pub saving: Saving<'a>,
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
        let Self { run, model, placement, watcher, saving } = self;
        let nodes = run.attempt.as_ref().context("no attempt")?.nodes.len() as u32;
        let mut plan = Plan::new(model, placement, nodes).watched_by(watcher);
        let mut checkpoints = DeliveredCheckpoints::new(run, model.spec().resolution, saving, output.clone());
        let mut replay = Replay::new(&mut output, run.mark).with_checkpoints(&mut checkpoints);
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
