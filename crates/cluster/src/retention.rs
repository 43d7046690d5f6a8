//! Which ended runs stay in etcd. A result is *held* until somebody has fetched it, and while anybody
//! reads it. The leader prunes only the others, and when held results fill the store it starts nothing new.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tracing::info;

use super::host::{Change, Clock, Guard, Machine, Refusal, Transaction, Verdict};
use super::keys;
use super::ledger::Ledger;
use super::records::{Run, State};
use super::view::View;

/// Every process loads every run's record, so their number is limited too.
const MOST_HELD: usize = 10_000;
/// An upload that has not ended by then has lost its client.
const LONGEST_UPLOAD: Duration = Duration::from_secs(600);
/// A client that still reads a run so long after its end is taken to have been killed.
const LONGEST_READING: Duration = Duration::from_secs(24 * 3600);
const HOUSEKEEPING: Duration = Duration::from_secs(1);

/// The changes that remove every key of a run. etcd makes them even when it is full.
pub fn removal(run: u64) -> Vec<Change> {
    vec![
        Change::Delete(keys::run(run)),
        Change::Delete(keys::cancel(run)),
        Change::Delete(keys::fetched(run)),
        Change::DeleteAll(keys::readers(run)),
        Change::DeleteAll(keys::data(run)),
    ]
}

impl View {
    fn is_held(&self, run: &Run) -> bool {
        let is_being_read = self.readers.range((run.id, 0)..=(run.id, u64::MAX)).next().is_some();
        is_being_read || !self.fetched.contains(&run.id)
    }

    fn ended_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(|run| run.state.has_ended())
    }

    /// Says so if the held results leave no room, by the leader's `keep_size`.
    pub fn crowding(&self) -> Option<String> {
        let keep_bytes = self.leading()?.keep_bytes?;
        let (mut count, mut bytes) = (0, 0);
        for run in self.ended_runs().filter(|run| self.is_held(run)) {
            count += 1;
            bytes += run.bytes;
        }
        let limit = if bytes >= keep_bytes {
            format!("fill `keep_size`, which is {} MiB", keep_bytes >> 20)
        } else if count >= MOST_HELD {
            format!("have reached their limit of {MOST_HELD}")
        } else {
            return None;
        };
        Some(format!(
            "the store is full: results that nobody has fetched {limit}; \
             `tryst runs` lists them, and `tryst results ID` or `tryst delete ID` makes room"
        ))
    }

    /// Why the store can take no new run.
    pub fn lack_of_room(&self) -> Option<String> {
        if self.is_over_quota { Some(Refusal::Full.to_string()) } else { self.crowding() }
    }

    /// The fetched runs beyond those that are kept. A sweep has its results in its own folder, so its
    /// runs go first, and then those that ended longest ago. One is always kept.
    fn prunable(&self, keep_runs: usize, keep_bytes: u64) -> Vec<&Run> {
        let (held, mut fetched): (Vec<_>, Vec<_>) = self.ended_runs().partition(|run| self.is_held(run));
        fetched.sort_by_key(|run| (run.sweep.is_some(), Reverse((run.ended, run.id))));
        let mut bytes: u64 = held.iter().map(|run| run.bytes).sum();
        let mut prunable = Vec::new();
        for (kept, run) in fetched.into_iter().enumerate() {
            bytes += run.bytes;
            if kept > 0 && (kept >= keep_runs || bytes > keep_bytes) {
                prunable.push(run);
            }
        }
        prunable
    }
}

/// When the leader first saw each of the things that should not last.
#[derive(Default)]
struct Ages<T>(BTreeMap<T, Duration>);

impl<T: Copy + Ord> Ages<T> {
    /// Takes note of the things that are `present`, and returns those that have been so for too long.
    fn overdue(&mut self, present: impl Iterator<Item = T>, now: Duration, limit: Duration) -> Vec<T> {
        self.0 = present.map(|thing| (thing, self.0.get(&thing).copied().unwrap_or(now))).collect();
        self.0.iter().filter(|(_, since)| now - **since > limit).map(|(thing, _)| *thing).collect()
    }
}

/// The leader prunes old runs, and what killed clients have left behind. A write that fails is made
/// again in a later round, if the view then still calls for it.
pub async fn keep_house(Ledger { daemon, term }: Ledger<'_, impl Machine>) -> ! {
    let (store, config) = (&daemon.store, &daemon.store.config);
    let (mut uploads, mut readings) = (Ages::default(), Ages::default());
    loop {
        store.once(|view| view.trouble.is_none()).await;
        let mut chores = Vec::new();
        {
            let (view, now) = (store.view.borrow(), store.etcd.uptime());
            let uploading = view.runs.values().filter(|run| run.state == State::Uploading);
            for run in uploads.overdue(uploading.map(|run| run.id), now, LONGEST_UPLOAD) {
                let is_unchanged = Guard::Writes(keys::run(run), view.runs[&run].writes);
                chores.push((run, "an unfinished upload", Some(is_unchanged), removal(run)));
            }
            let has_ended = |id| view.runs.get(&id).is_some_and(|run| run.state.has_ended());
            let reading = view.readers.iter().copied().filter(|(run, _)| has_ended(*run));
            for (run, reader) in readings.overdue(reading, now, LONGEST_READING) {
                chores.push((run, "a lost reader", None, vec![Change::Delete(keys::reader(run, reader))]));
            }
            for run in view.prunable(config.keep_runs, config.keep_bytes) {
                // A reader may have come that the view does not show yet.
                let has_no_reader = Guard::NoneUnder(keys::readers(run.id));
                chores.push((run.id, "a fetched result", Some(has_no_reader), removal(run.id)));
            }
        }
        for (run, what, guard, changes) in chores {
            match store.commit(&Transaction { term: Some(term), guard, changes }).await {
                Ok(Verdict::Applied) => info!(run, what, "pruned"),
                Ok(Verdict::Outdated) => {}
                Ok(Verdict::Deposed) | Err(_) => break,
            }
        }
        store.etcd.sleep(HOUSEKEEPING).await;
    }
}
