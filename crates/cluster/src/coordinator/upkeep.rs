//! A coordinator's care of the storage: it checks that this is there, and as leader frees what no run needs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use tracing::{debug, info};

use super::leadership::Leadership;
use crate::clock::Clock;
use crate::daemon::Daemon;
use crate::machine::Machine;
use crate::storage::keys::{self, STORAGE_PLACE};
use crate::storage::objects::{RUNS, folder_of};
use crate::storage::transaction::{Change, CommitResult, Condition, Transaction};
use crate::storage::transfer::TransferLimits;
use crate::storage::view::View;

/// The longest time between two searches for litter. A write that comes after its run was deleted leaves some.
const SEARCH_INTERVAL: Duration = Duration::from_secs(600);
/// The shortest time between two.
const SEARCH_PAUSE: Duration = Duration::from_secs(1);

/// Checks the storage at intervals, for ever.
pub async fn watch_storage(daemon: &Daemon<impl Machine>) -> ! {
    let store = &daemon.store;
    let own_term =
        |view: &View| view.leader.filter(|leader| leader.id == daemon.id).map(|leader| leader.term);
    let mut limits = TransferLimits::new(store.config.timeout);
    let mut failure = None;
    loop {
        store.wait_until(|view| view.etcd_error.is_none()).await;
        let term = own_term(&store.view.borrow());
        match limits.call(&store.etcd, async |_, time_limit| check(daemon, term, time_limit).await).await {
            Ok(()) => failure = None,
            Err(error) => failure.get_or_insert_with(|| daemon.storage_failure(0)).note(&error),
        }
        store
            .etcd
            .within(store.config.short_timeout(), store.wait_until(|view| own_term(view) != term))
            .await;
    }
}

/// A leader marks a storage that has no mark, as that of a new cluster.
async fn check(daemon: &Daemon<impl Machine>, term: Option<i64>, time_limit: Duration) -> Result<()> {
    let store = &daemon.store;
    if term.is_none() {
        return store.check_mark(time_limit).await;
    }
    if !store.is_marked(time_limit).await? {
        store.mark(time_limit).await?;
    }
    let place = store.bucket.place();
    if store.view.borrow().storage_place.as_ref() != Some(&place) {
        let changes = vec![Change::Put(STORAGE_PLACE.to_owned(), place.into())];
        // A failure here is one of etcd, and the next check tries again.
        store.commit(&Transaction { term, condition: None, changes }).await.ok();
    }
    Ok(())
}

/// Removes the objects of runs that have been deleted or pruned, for as long as the term lasts.
pub async fn remove_litter(leadership: Leadership<'_, impl Machine>) -> ! {
    let store = &leadership.daemon.store;
    loop {
        let mut known: BTreeSet<_> = store.view.borrow().runs.keys().copied().collect();
        match search(leadership).await {
            Ok(()) => {
                let has_lost_a_run = |view: &View| {
                    known.extend(
                        view.runs.keys().rev().take_while(|id| known.last() < Some(id)).collect::<Vec<_>>(),
                    );
                    known.len() != view.runs.len()
                };
                store.etcd.within(SEARCH_INTERVAL, store.wait_until(has_lost_a_run)).await;
            }
            Err(error) => debug!(error = format!("{error:#}"), "cannot free storage"),
        }
        store.etcd.sleep(SEARCH_PAUSE).await;
    }
}

async fn search(Leadership { daemon, term }: Leadership<'_, impl Machine>) -> Result<()> {
    let store = &daemon.store;
    for name in store.folders(RUNS).await? {
        let Some(run) = name.split_once('-').and_then(|(id, _)| id.parse().ok()) else { continue };
        let folder = format!("{RUNS}/{name}");
        let writes = match store.view.borrow().runs.get(&run) {
            Some(record) if folder_of(record) == folder => continue,
            record => record.map_or(0, |record| record.writes),
        };
        // The view may not show a new run yet, so etcd must confirm it.
        let condition = Some(Condition::Writes(keys::run(run), writes));
        if store.commit(&Transaction { term: Some(term), condition, changes: Vec::new() }).await?
            == CommitResult::Applied
        {
            store.remove_folder(&folder).await?;
            info!(run, "freed its storage");
        }
    }
    Ok(())
}
