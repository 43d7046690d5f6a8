//! `tryst coordinator`: stands for election and, as leader, starts the queued runs and prunes old ones.
//!
//! A run passes from `queue.rs`, which picks its nodes by the rules in `placing.rs`,
//! to `attempt.rs`, which starts its director and stores
//! the output. Both write through `leadership.rs`.

mod attempt;
mod checkpoints;
mod leadership;
pub mod metrics;
mod migration;
mod placing;
mod pruning;
mod queue;
mod upkeep;

use std::cell::Cell;

use tracing::{info, warn};

use self::leadership::Leadership;
use self::pruning::prune;
use self::queue::Queue;
use self::upkeep::remove_litter;
pub use self::upkeep::watch_storage;
use crate::clock::Clock;
use crate::daemon::Daemon;
use crate::machine::Machine;
use crate::storage::keys::LEADER;
use crate::storage::store::PAUSE_AFTER_ERROR;
use crate::storage::transaction::{Change, Condition, Transaction};
use crate::storage::view::View;

/// Campaigns and leads, term after term. Returns once the daemon is draining and directs no run.
pub async fn serve(daemon: &Daemon<impl Machine>) {
    // Attempts are numbered across terms. An etcd restored from a snapshot may give this process the same
    // term twice, and epochs must still differ.
    let attempts = Cell::new(0);
    while daemon.is_serving() {
        let term = tokio::select! {
            biased;
            () = daemon.draining() => return,
            term = campaign(daemon) => term,
        };
        info!(term, "leading");
        let leadership = Leadership { daemon, term };
        tokio::select! {
            biased;
            () = daemon.store.wait_until(|view| view.leader.is_none_or(|leader| leader.term != term)) => warn!(term, "no longer leading"),
            () = Queue::new(&attempts).serve(leadership) => {}
            never = step_aside_when_cut_off(leadership) => never,
            never = prune(leadership) => never,
            never = remove_litter(leadership) => never,
        }
    }
}

/// Waits until this coordinator leads, and returns its term.
///
/// The leader is whoever creates the key [`LEADER`]. That key is attached to the member's lease, so it
/// disappears when the member does, and the next election begins.
async fn campaign(daemon: &Daemon<impl Machine>) -> i64 {
    let store = &daemon.store;
    loop {
        let leads_or_may_stand = |view: &View| match view.leader {
            Some(leader) => leader.id == daemon.id,
            None => view.members.contains_key(&daemon.id) && !view.should_step_aside(daemon.id),
        };
        if let Some(leader) = store.wait_for(|view| leads_or_may_stand(view).then_some(view.leader)).await {
            return leader.term;
        }
        if let Some(lease) = daemon.lease.get() {
            let claim = Transaction {
                term: None,
                condition: Some(Condition::Writes(LEADER.into(), 0)),
                changes: vec![Change::PutWithLease(LEADER.into(), daemon.id.to_string().into(), lease)],
            };
            // The view will show who has won, whatever this call returns.
            store.commit(&claim).await.ok();
        }
        store.etcd.within(PAUSE_AFTER_ERROR, store.wait_for(|view| view.leader)).await;
    }
}

/// Gives up the lead whenever this coordinator is in touch with no node and another coordinator is.
async fn step_aside_when_cut_off(Leadership { daemon, term }: Leadership<'_, impl Machine>) -> ! {
    let store = &daemon.store;
    loop {
        store.wait_until(|view| view.should_step_aside(daemon.id)).await;
        // Wait and look again: a node that has just started may merely have reached the other coordinator
        // first.
        store.etcd.sleep(store.config.short_timeout()).await;
        if store.view.borrow().should_step_aside(daemon.id) {
            warn!("no node is in touch; making way for another coordinator");
            let changes = vec![Change::Delete(LEADER.into())];
            store.commit(&Transaction { term: Some(term), condition: None, changes }).await.ok();
        }
    }
}
