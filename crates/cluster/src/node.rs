//! `tryst node`: keeps a worker process for each attempt that the leader has assigned to this node.

use std::collections::BTreeSet;

use tracing::{info, warn};
use tryst_common::model::NodeId;
use tryst_runtime::child::Fault;
use tryst_runtime::sockets::Routes;

use crate::daemon::Daemon;
use crate::future_set::FutureSet;
use crate::machine::{Machine, Process, Work};
use crate::storage::records::{Attempt, truncated};

/// Takes part in each attempt that names this node. Returns once the daemon is draining and has no worker
/// left.
pub async fn serve(daemon: &Daemon<impl Machine>) {
    daemon.metrics.add_node(&daemon.member.borrow().name, &Default::default());
    let mut begun = BTreeSet::new();
    let mut workers = FutureSet::default();
    while daemon.is_serving() || !workers.is_empty() {
        let assigned = daemon.store.wait_for(|view| {
            let mut new = view
                .attempts()
                .filter(|(_, attempt)| attempt.nodes.contains(&daemon.id) && !begun.contains(&attempt.epoch));
            new.find_map(|(run, attempt)| {
                Some((run, attempt.clone(), view.routes(attempt, &daemon.store.config)?))
            })
        });
        tokio::select! {
            biased;
            (run, attempt, routes) = assigned => {
                begun.insert(attempt.epoch);
                workers.push(async move {
                    take_part(daemon, run, &attempt, routes).await;
                    attempt.epoch
                });
            }
            epoch = workers.next_done() => drop(begun.remove(&epoch)),
            () = daemon.draining(), if daemon.is_serving() => {}
        }
    }
}

/// Runs a worker until the leader has ended the attempt, or has been deposed. If the worker fails first, the
/// fault stays in this node's record until then, for the leader to see.
async fn take_part(daemon: &Daemon<impl Machine>, run: u64, attempt: &Attempt, routes: Routes) {
    let epoch = attempt.epoch;
    let attempt_ended =
        || daemon.store.wait_until(move |view| view.attempts().all(|(_, current)| current.epoch != epoch));
    info!(run, %epoch, "taking part");
    let fault = tokio::select! {
        biased;
        () = attempt_ended() => return,
        fault = run_worker(daemon, run, attempt, routes) => fault,
    };
    warn!(run, %epoch, why = fault.why, "cannot go on");
    daemon.member.borrow_mut().faults.push((epoch, Fault { why: truncated(&fault.why), ..fault }));
    attempt_ended().await;
    daemon.member.borrow_mut().faults.retain(|(other, _)| *other != epoch);
}

/// Starts the worker and passes on its readings. Returns only if it fails.
async fn run_worker(daemon: &Daemon<impl Machine>, run: u64, attempt: &Attempt, routes: Routes) -> Fault {
    let node = attempt.nodes.iter().take_while(|&&id| id != daemon.id).count() as NodeId;
    let busy_slots = daemon.store.view.borrow().attempts().map(|(_, other)| other.slots_on(daemon.id)).sum();
    let work = match attempt.slots.get(node as usize) {
        Some(&slots) => Work::Sweep { slots },
        None => Work::Actors { spare_slots: daemon.member.borrow().slots.saturating_sub(busy_slots) },
    };
    let mut worker = match daemon.machine.start_worker(attempt.epoch, routes, node, work) {
        Ok(worker) => worker,
        Err(error) => return Fault::new(error),
    };
    let on_beat = |readings| {
        daemon.metrics.add_node(&daemon.member.borrow().name, &readings);
        daemon.store.view.borrow().cancelled.contains(&run)
    };
    Fault::of_worker(worker.listen(on_beat).await)
}
