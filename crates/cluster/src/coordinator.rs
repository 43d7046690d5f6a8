//! A coordinator stands for election and, as leader, hands out the queued runs and prunes the old.

use std::cell::Cell;

use tracing::{info, warn};

use super::daemon::Daemon;
use super::host::{Change, Clock, Guard, Machine, Transaction};
use super::keys::LEADER;
use super::ledger::Ledger;
use super::queue::Queue;
use super::retention::keep_house;
use super::store::PAUSE_AFTER_ERROR;

/// Returns once the daemon is draining and has nothing left.
pub async fn serve(daemon: &Daemon<impl Machine>) {
    // It is counted across terms, since a restored etcd may give this process the same term twice.
    let attempts = Cell::new(0);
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
            () = Queue::new(&attempts).serve(ledger) => {}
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
