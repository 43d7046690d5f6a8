//! The leader's deletion of fetched runs, and of what killed clients have left behind.

use std::collections::BTreeMap;
use std::time::Duration;

use tracing::info;

use super::leadership::Leadership;
use crate::clock::Clock;
use crate::machine::Machine;
use crate::storage::keys;
use crate::storage::records::State;
use crate::storage::transaction::{Change, CommitResult, Condition, Transaction};

/// An upload that takes longer than this is taken to have lost its client.
const LONGEST_UPLOAD: Duration = Duration::from_secs(600);
/// A client that still reads a run this long after the run's end is taken to have been killed.
const LONGEST_READING: Duration = Duration::from_secs(24 * 3600);
/// The pause between two passes.
const PRUNING_INTERVAL: Duration = Duration::from_secs(1);

/// When the leader first saw each upload or each reader. It uses its own clock, and not the clients'.
#[derive(Default)]
struct FirstSeen<T>(BTreeMap<T, Duration>);

impl<T: Copy + Ord> FirstSeen<T> {
    /// Notes the items that are `present`, forgets the others, and returns those present for longer than
    /// `limit`.
    fn overdue(&mut self, present: impl Iterator<Item = T>, now: Duration, limit: Duration) -> Vec<T> {
        self.0 = present.map(|item| (item, self.0.get(&item).copied().unwrap_or(now))).collect();
        self.0.iter().filter(|(_, since)| now - **since > limit).map(|(item, _)| *item).collect()
    }
}

/// Prunes for as long as the term lasts. A deletion that fails is made again in a later pass, if the view
/// then still calls for it.
pub async fn prune(Leadership { daemon, term }: Leadership<'_, impl Machine>) -> ! {
    let store = &daemon.store;
    let config = &store.config;
    let mut uploads = FirstSeen::default();
    let mut readings = FirstSeen::default();
    loop {
        store.wait_until(|view| view.etcd_error.is_none()).await;
        let mut deletions = Vec::new();
        {
            let view = store.view.borrow();
            let now = store.etcd.uptime();
            let uploading = view.runs.values().filter(|run| run.state == State::Uploading);
            for run in uploads.overdue(uploading.map(|run| run.id), now, LONGEST_UPLOAD) {
                let is_unchanged = Condition::Writes(keys::run(run), view.runs[&run].writes);
                deletions.push((run, "an unfinished upload", Some(is_unchanged), keys::delete_run(run)));
            }
            let has_ended = |id| view.runs.get(&id).is_some_and(|run| run.state.has_ended());
            let reading = view.readers.iter().copied().filter(|(run, _)| has_ended(*run));
            for (run, reader) in readings.overdue(reading, now, LONGEST_READING) {
                deletions.push((run, "a lost reader", None, vec![Change::Delete(keys::reader(run, reader))]));
            }
            for run in view.prunable(config.keep_runs, config.keep_bytes) {
                // etcd checks for readers again, since one may have come that the view does not show yet.
                let has_no_reader = Condition::NoneWithPrefix(keys::readers(run.id));
                deletions.push((run.id, "a fetched result", Some(has_no_reader), keys::delete_run(run.id)));
            }
        }
        for (run, what, condition, changes) in deletions {
            match store.commit(&Transaction { term: Some(term), condition, changes }).await {
                Ok(CommitResult::Applied) => info!(run, what, "pruned"),
                Ok(CommitResult::ConditionFailed) => {}
                Ok(CommitResult::Deposed) | Err(_) => break,
            }
        }
        store.etcd.sleep(PRUNING_INTERVAL).await;
    }
}
