//! A node keeps a worker process for each attempt that the leader has given it a part in.

use std::collections::BTreeSet;

use tracing::{info, warn};
use tryst_common::model::NodeId;
use tryst_runtime::child::Fault;
use tryst_runtime::transport::Routes;

use super::daemon::Daemon;
use super::duties::Duties;
use super::host::{Machine, Process};
use super::records::{Attempt, clipped};

/// Returns once the daemon is draining and has nothing left.
pub async fn serve(daemon: &Daemon<impl Machine>) {
    daemon.metrics.add_node(&daemon.member.borrow().name, &Default::default());
    let (mut begun, mut parts) = (BTreeSet::new(), Duties::default());
    while daemon.is_serving() || !parts.is_empty() {
        let assigned = daemon.store.until(|view| {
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
                parts.begin(async move {
                    take_part(daemon, run, &attempt, routes).await;
                    attempt.epoch
                });
            }
            epoch = parts.next_done() => drop(begun.remove(&epoch)),
            () = daemon.draining(), if daemon.is_serving() => {}
        }
    }
}

/// Returns when the leader has ended the attempt, or has been deposed.
async fn take_part(daemon: &Daemon<impl Machine>, run: u64, attempt: &Attempt, routes: Routes) {
    let epoch = attempt.epoch;
    let over = || daemon.store.once(move |view| view.attempts().all(|(_, current)| current.epoch != epoch));
    info!(run, %epoch, "taking part");
    let fault = tokio::select! {
        biased;
        () = over() => return,
        fault = work(daemon, run, attempt, routes) => fault,
    };
    warn!(run, %epoch, why = fault.why, "cannot go on");
    daemon.member.borrow_mut().faults.push((epoch, Fault { why: clipped(&fault.why), ..fault }));
    over().await;
    daemon.member.borrow_mut().faults.retain(|(other, _)| *other != epoch);
}

async fn work(daemon: &Daemon<impl Machine>, run: u64, attempt: &Attempt, routes: Routes) -> Fault {
    let node = attempt.nodes.iter().take_while(|&&id| id != daemon.id).count() as NodeId;
    let mut worker = match daemon.machine.start_worker(attempt.epoch, routes, node) {
        Ok(worker) => worker,
        Err(error) => return Fault::new(error),
    };
    let on_beat = |readings| {
        daemon.metrics.add_node(&daemon.member.borrow().name, &readings);
        daemon.store.view.borrow().cancelled.contains(&run)
    };
    Fault::of_worker(worker.listen(on_beat).await)
}
