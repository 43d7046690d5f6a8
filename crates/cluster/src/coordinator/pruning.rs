//! The leader's periodic changes to etcd: it deletes fetched runs and what killed clients have left behind, stops runs
//! at their limit of wall time, and keeps the list of lost members.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracing::info;
use tryst_runtime::tunnel::MemberId;

use super::leadership::Leadership;
use crate::clock::Clock;
use crate::machine::Machine;
use crate::storage::keys;
use crate::storage::records::{LostMember, Phase, State};
use crate::storage::transaction::{Change, CommitResult, Condition, Transaction};
use crate::storage::view::View;

/// An upload that takes longer than this is taken to have lost its client.
const LONGEST_UPLOAD: Duration = Duration::from_secs(600);
/// A client that still reads a run this long after the run's end is taken to have been killed.
const LONGEST_READING: Duration = Duration::from_secs(24 * 3600);
/// How long a lost member is listed, in milliseconds.
const LOST_LISTED: u64 = 24 * 3600 * 1000;
/// The most lost members that are listed.
const MOST_LOST: usize = 100;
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
    let mut listed = BTreeSet::new();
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
            for run in
                view.runs.values().filter(|run| !run.state.has_ended() && !view.cancelled.contains(&run.id))
            {
                if run.exceeded_limit(config, store.etcd.date()).is_some() {
                    let stop = vec![Change::Put(keys::cancel(run.id), Vec::new())];
                    deletions.push((
                        run.id,
                        "a run at its limit of wall time",
                        Some(Condition::Exists(keys::run(run.id))),
                        stop,
                    ));
                }
            }
            for run in view.prunable(config.keep_runs, config.keep_bytes) {
                // etcd checks for readers again, since one may have come that the view does not show yet.
                let has_no_reader = Condition::NoneWithPrefix(keys::readers(run.id));
                deletions.push((run.id, "a fetched result", Some(has_no_reader), keys::delete_run(run.id)));
            }
        }
        for (run, what, condition, changes) in deletions {
            match store.commit(&Transaction { term: Some(term), condition, changes }).await {
                Ok(CommitResult::Applied) => info!(run, what, "ended or pruned"),
                Ok(CommitResult::ConditionFailed) => {}
                Ok(CommitResult::Deposed) | Err(_) => break,
            }
        }
        let change = next_change_to_lost(&store.view.borrow(), &mut listed, store.etcd.date());
        if let Some(change) = change {
            store
                .commit(&Transaction { term: Some(term), condition: None, changes: vec![change] })
                .await
                .ok();
        }
        store.etcd.sleep(PRUNING_INTERVAL).await;
    }
}

/// `listed` has the members that the list has shown, so that one which was dropped from it does not return.
fn next_change_to_lost(view: &View, listed: &mut BTreeSet<MemberId>, date: u64) -> Option<Change> {
    listed.extend(view.lost.keys());
    listed
        .retain(|&id| view.departed.iter().any(|member| member.id == id) && !view.members.contains_key(&id));
    let oldest = view.lost.values().min_by_key(|lost| lost.date);
    let outdated =
        oldest.filter(|lost| view.lost.len() > MOST_LOST || date.saturating_sub(lost.date) > LOST_LISTED);
    if let Some(lost) = outdated.or_else(|| view.lost.values().find(|lost| view.is_back(&lost.member))) {
        return Some(Change::Delete(keys::lost(lost.member.id)));
    }
    let mut gone =
        view.departed.iter().filter(|member| member.phase == Phase::Serving && !listed.contains(&member.id));
    let member = gone.find(|member| !view.is_back(member))?.clone();
    Some(Change::Put(keys::lost(member.id), serde_json::to_vec(&LostMember { member, date }).ok()?))
}
