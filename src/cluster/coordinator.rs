//! A coordinator stands for election and, as leader, hands out the queued runs and prunes the old.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::{info, warn};

use super::daemon::Daemon;
use super::host::{Change, Clock, Guard, Machine, Transaction};
use super::keys::LEADER;
use super::ledger::Ledger;
use super::queue::Queue;
use super::records::State;
use super::store::PAUSE_AFTER_ERROR;

/// An upload that has not ended by then has lost its client.
const LONGEST_UPLOAD: Duration = Duration::from_secs(600);
const HOUSEKEEPING: Duration = Duration::from_secs(1);

/// Returns once the daemon is draining and has nothing left.
pub async fn serve(daemon: &Daemon<impl Machine>) {
    while daemon.is_serving() {
        let term = tokio::select! {
            biased;
            () = daemon.draining() => return,
            term = campaign(daemon) => term,
        };
        info!(term, "leading");
        let ledger = Ledger { daemon, term };
        tokio::select! {
            biased;
            () = daemon.store.once(|view| view.leader.is_none_or(|leader| leader.term != term)) => warn!(term, "no longer leading"),
            () = Queue::default().serve(ledger) => {}
            never = make_way(ledger) => never,
            never = keep_house(ledger) => never,
        }
    }
}

/// The leader is whoever creates one key. It has that member's lease, so it goes when the member does.
async fn campaign(daemon: &Daemon<impl Machine>) -> i64 {
    let store = &daemon.store;
    loop {
        let won = store.until(|view| match view.leader {
            Some(leader) => (leader.id == daemon.id).then_some(Some(leader.term)),
            None => {
                (view.members.contains_key(&daemon.id) && !view.should_make_way(daemon.id)).then_some(None)
            }
        });
        if let Some(term) = won.await {
            return term;
        } else if let Some(lease) = daemon.lease.get() {
            let changes = vec![Change::Lend(LEADER.into(), daemon.id.to_string().into(), lease)];
            store
                .commit(&Transaction { term: None, guard: Some(Guard::Writes(LEADER.into(), 0)), changes })
                .await
                .ok();
        }
        store.etcd.within(PAUSE_AFTER_ERROR, store.until(|view| view.leader)).await;
    }
}

async fn make_way(Ledger { daemon, term }: Ledger<'_, impl Machine>) -> ! {
    let store = &daemon.store;
    loop {
        store.once(|view| view.should_make_way(daemon.id)).await;
        // A node that has just come may have reached the other first.
        store.etcd.sleep(store.config.quickly()).await;
        if store.view.borrow().should_make_way(daemon.id) {
            warn!("no node is in touch; making way for another coordinator");
            let changes = vec![Change::Delete(LEADER.into())];
            store.commit(&Transaction { term: Some(term), guard: None, changes }).await.ok();
        }
    }
}

async fn keep_house(ledger: Ledger<'_, impl Machine>) -> ! {
    let (store, mut uploads) = (&ledger.daemon.store, BTreeMap::new());
    loop {
        let doomed: Vec<_> = {
            let (view, now) = (store.view.borrow(), store.etcd.uptime());
            let current = view.runs.values().filter(|run| run.state == State::Uploading);
            uploads = current.map(|run| (run.id, uploads.get(&run.id).copied().unwrap_or(now))).collect();
            let stale = uploads.iter().filter(|(_, since)| now - **since > LONGEST_UPLOAD).map(|(id, _)| *id);
            let old = view.prunable(store.config.keep_runs, store.config.keep_bytes);
            stale.chain(old).map(|id| (id, view.runs[&id].writes)).collect()
        };
        for (run, writes) in doomed {
            ledger.delete(run, writes).await;
            info!(run, "pruned");
        }
        store.etcd.sleep(HOUSEKEEPING).await;
    }
}
