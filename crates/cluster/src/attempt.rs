//! The leader's side of one attempt at a run: it starts a director, stores what that delivers, and
//! watches for faults.

use std::time::Duration;

use tracing::info;
use tryst_runtime::child::Fault;
use tryst_runtime::monitor::Slot;

use super::delivery::{Delivery, Job};
use super::host::{Clock, Machine, Process};
use super::keys;
use super::ledger::{Ledger, Written};
use super::pace::Pace;
use super::records::{Attempt, Run, State, clipped};

/// How long a cancelled run has to end in order.
const CANCELLING: Duration = Duration::from_secs(2);

/// Returns with the run ended or queued again. The record is written first, so even an attempt that
/// kills this process uses up a retry.
pub async fn make(ledger: Ledger<'_, impl Machine>, run: &mut Run, attempt: Attempt, slot: usize) -> Written {
    let (daemon, is_replay) = (ledger.daemon, run.attempt.is_some());
    let submission = fetch_submission(ledger, run.id).await;
    if Run::prove(run.id, &submission, &daemon.store.config.key) != run.proof {
        return ledger
            .cut_short(run, State::Refused, "the run was submitted with another shared key than the leader's")
            .await;
    }
    run.recoveries += u32::from(is_replay);
    (run.state, run.attempt, run.started) =
        (State::Running, Some(attempt.clone()), run.started.or(Some(daemon.store.etcd.date())));
    ledger.save(run, &[]).await?;
    daemon.metrics.add("recoveries_total", &[], is_replay.into());
    info!(run = run.id, epoch = %attempt.epoch, nodes = attempt.nodes.len(), is_replay, "began");
    let slot = Slot::new(daemon.metrics.clone(), slot, run.id);
    let fault = match supervise(ledger, run, &attempt, submission, slot).await {
        Ok(written) => return written,
        Err(fault) => fault,
    };
    let is_cancelled = daemon.store.view.borrow().cancelled.contains(&run.id);
    if is_cancelled { ledger.cancel(run).await } else { ledger.set_back(run, fault).await }
}

async fn fetch_submission(ledger: Ledger<'_, impl Machine>, run: u64) -> Vec<u8> {
    let (mut pace, mut pieces) = (Pace::new(ledger.daemon.store.config.timeout), Vec::new());
    loop {
        let rest = keys::submission(run, pieces.len() as u64)..keys::submission(run, u64::MAX);
        let more = ledger.read(rest, &mut pace).await;
        if more.is_empty() {
            return pieces.concat();
        }
        pieces.extend(more);
    }
}

/// Unless there is a fault, it returns how its last write went.
async fn supervise(
    ledger: Ledger<'_, impl Machine>,
    run: &mut Run,
    attempt: &Attempt,
    submission: Vec<u8>,
    mut slot: Slot,
) -> Result<Written, Fault> {
    let (daemon, id) = (ledger.daemon, run.id);
    let (store, config) = (&daemon.store, &daemon.store.config);
    let routes = store
        .until(|view| view.fault_in(attempt).map(Err).or_else(|| view.routes(attempt, config).map(Ok)))
        .await?;
    let job = Job { submission, run: run.clone() };
    let mut director = daemon.machine.start_director(attempt.epoch, routes, job).map_err(Fault::new)?;
    let mut fault = std::pin::pin!(async {
        let overdue = async {
            store.once(|view| view.cancelled.contains(&id)).await;
            store.etcd.sleep(CANCELLING).await;
        };
        tokio::select! {
            biased;
            fault = store.until(|view| view.fault_in(attempt)) => fault,
            () = overdue => Fault::new("it was cancelled"),
        }
    });
    loop {
        let on_beat = |readings| {
            slot.add(&readings);
            run.progress = readings.progress.unwrap_or(run.progress);
            store.view.borrow().cancelled.contains(&id)
        };
        let Delivery { output, mark, warning, ending } = tokio::select! {
            biased;
            fault = &mut fault => return Err(fault),
            delivery = director.listen(on_beat) => delivery?,
        };
        if run.bytes + output.len() as u64 > config.largest_run {
            let why = format!(
                "the run takes more than {} MiB in etcd; record less, or raise `largest_run`",
                config.largest_run >> 20
            );
            return Ok(ledger.cut_short(run, State::Failed, &why).await);
        }
        run.mark = mark;
        run.warning = warning.as_deref().map(clipped).or(run.warning.take());
        let Some(ending) = ending else {
            match ledger.save(run, &output).await {
                Ok(()) => continue,
                stale => return Ok(stale),
            }
        };
        slot.show(ending.progress);
        (run.progress, run.cycle) = (ending.progress, ending.deadlock.as_deref() == Some("cycle"));
        ending.deadlock.iter().for_each(|kind| daemon.metrics.add("deadlocks_total", &[kind], 1.0));
        return Ok(ledger.end(run, ending.state, ending.error.as_deref(), &output).await);
    }
}
