//! The leader's side of one attempt at a run: it starts a director, stores the output that the director
//! delivers, and watches for faults.

use std::time::Duration;

use tokio::sync::oneshot;
use tracing::info;
use tryst_runtime::child::Fault;
use tryst_runtime::monitor::Slot;

use super::leadership::{Leadership, WriteResult};
use crate::clock::Clock;
use crate::delivery::{Delivery, DirectorInput};
use crate::machine::{Machine, Process};
use crate::storage::objects;
use crate::storage::records::{Attempt, Run, State, truncated};
use crate::storage::view::View;

/// How long a cancelled run has to end in order before its director is killed.
const TIME_TO_CANCEL: Duration = Duration::from_secs(2);

/// Makes one attempt, and returns with the run ended or queued again. `metrics_slot` labels the run's metrics.
/// `notice` is sent the reason if the run must give up its nodes.
///
/// The record is saved as `running` before the director starts. So if the attempt kills this process, the
/// next leader still counts it against the run's retries.
pub async fn make(
    leadership: Leadership<'_, impl Machine>,
    run: &mut Run,
    attempt: Attempt,
    metrics_slot: usize,
    notice: oneshot::Receiver<String>,
) -> WriteResult {
    let daemon = leadership.daemon;
    let is_replay = run.attempt.is_some();
    let submission =
        leadership.get_all(run, |piece| objects::submission(run, piece), run.submission_pieces).await?;
    if Run::proof_of(run.id, &submission, &daemon.store.config.key) != run.proof {
        let why = if submission.is_empty() {
            format!(
                "the leader does not find the run's model in {}; give it and the client the same [storage]",
                daemon.store.bucket.place()
            )
        } else {
            "the run was submitted with another shared key than the leader's, or its model is damaged"
                .to_owned()
        };
        return leadership.end_without_director(run, State::Refused, &why).await;
    }
    let checkpoint = leadership.load_checkpoint(run).await?;
    let output = match run.replications {
        Some(_) => leadership.get_all(run, |piece| objects::output(run, piece), run.output_pieces).await?,
        None => Vec::new(),
    };
    run.has_made_way = false;
    run.checkpoint_every = run.checkpoint_every.or(Some(daemon.store.config.checkpoint_every));
    run.recoveries += u32::from(is_replay);
    run.state = State::Running;
    run.attempt = Some(attempt.clone());
    run.started = run.started.or(Some(daemon.store.etcd.date()));
    leadership.save(run, &[]).await?;
    daemon.metrics.add("recoveries_total", &[], is_replay.into());
    info!(run = run.id, epoch = %attempt.epoch, nodes = attempt.nodes.len(), is_replay, "began");
    let run_metrics = Slot::new(daemon.metrics.clone(), metrics_slot, run.id);
    let input = DirectorInput {
        submission,
        checkpoint,
        output,
        run: run.clone(),
        is_trusted: daemon.store.config.is_trusted,
    };
    let fault = match supervise(leadership, run, &attempt, input, run_metrics, notice).await {
        Ok(written) => return written,
        Err(fault) => fault,
    };
    let is_cancelled = daemon.store.view.borrow().cancelled.contains(&run.id);
    if is_cancelled { leadership.cancel(run).await } else { leadership.requeue(run, fault).await }
}

/// Starts the director and stores its deliveries until the run ends. Returns the result of the last write to
/// etcd, or the fault that stopped the attempt.
async fn supervise(
    leadership: Leadership<'_, impl Machine>,
    run: &mut Run,
    attempt: &Attempt,
    input: DirectorInput,
    mut run_metrics: Slot,
    notice: oneshot::Receiver<String>,
) -> Result<WriteResult, Fault> {
    let daemon = leadership.daemon;
    let store = &daemon.store;
    let config = &store.config;
    let id = run.id;
    let routes_or_fault = |view: &View| match view.fault_in(attempt) {
        Some(fault) => Some(Err(fault)),
        None => view.routes(attempt, config).map(Ok),
    };
    let routes = store.wait_for(routes_or_fault).await?;

    let mut director = daemon.machine.start_director(attempt.epoch, routes, input).map_err(Fault::new)?;
    let mut fault = std::pin::pin!(async {
        let overdue = async {
            store.wait_until(|view| view.cancelled.contains(&id)).await;
            store.etcd.sleep(TIME_TO_CANCEL).await;
        };
        tokio::select! {
            biased;
            fault = store.wait_for(|view| view.fault_in(attempt)) => fault,
            () = overdue => Fault::new("it was cancelled"),
        }
    });
    let mut must_make_way = std::pin::pin!(async {
        let Ok(why) = notice.await else { return std::future::pending().await };
        // A short run is let finish.
        store.etcd.sleep(config.timeout).await;
        Fault { why, is_asked_for: true }
    });
    let mut checkpoint_under_way = None;
    loop {
        let on_beat = |readings| {
            run_metrics.add(&readings);
            run.progress = readings.progress.unwrap_or(run.progress);
            store.view.borrow().cancelled.contains(&id)
        };
        let Delivery { output, mark, warning, checkpoint, replications, ending } = tokio::select! {
            biased;
            fault = &mut fault => return Err(fault),
            fault = &mut must_make_way => {
                run.has_made_way = true;
                return Err(fault);
            }
            delivery = director.listen(on_beat) => delivery?,
        };
        if let Some(piece) = checkpoint {
            match leadership.add_to_checkpoint(run, &mut checkpoint_under_way, piece).await {
                Ok(()) => continue,
                stale => return Ok(stale),
            }
        }
        if replications.is_some() {
            run.replications = replications;
            // A sweep goes on from the runs that it has stored, as if from a checkpoint.
            if !output.is_empty() {
                run.retries = 0;
            }
        }
        if run.bytes + output.len() as u64 > config.largest_run {
            let why = format!(
                "the run takes more than {} MiB of storage; record less, or raise `largest_run`",
                config.largest_run >> 20
            );
            return Ok(leadership.end_without_director(run, State::Failed, &why).await);
        }
        run.mark = mark;
        run.warning = warning.as_deref().map(truncated).or(run.warning.take());
        let Some(ending) = ending else {
            match leadership.save(run, &output).await {
                Ok(()) => continue,
                stale => return Ok(stale),
            }
        };
        run_metrics.show(ending.progress);
        run.progress = ending.progress;
        run.cycle = ending.deadlock.as_deref() == Some("cycle");
        if let Some(kind) = &ending.deadlock {
            daemon.metrics.add("deadlocks_total", &[kind], 1.0);
        }
        return Ok(leadership.end(run, ending.state, ending.error.as_deref(), &output).await);
    }
}
