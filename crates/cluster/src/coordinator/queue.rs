//! The leader's queue: it picks nodes for each queued run and starts an attempt, the first time and after
//! each fault.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::oneshot;
use tracing::warn;
use tryst_common::wire::Epoch;
use tryst_runtime::child::Fault;

use super::attempt;
use super::leadership::{Leadership, WriteResult};
use super::placing::{Placed, Slots};
use crate::clock::Clock;
use crate::future_set::FutureSet;
use crate::machine::Machine;
use crate::storage::records::{Attempt, FORMAT, Run, State};
use crate::storage::store::PAUSE_AFTER_ERROR;
use crate::storage::view::View;

/// The runs that the leader is working on.
///
/// It has its own copy of a run's record only while it works on that run, and otherwise goes by the view. So
/// it also takes up runs that are unfinished again because etcd was restored from a snapshot.
pub struct Queue<'a> {
    /// The runs that have a future in `work_under_way`.
    active_runs: BTreeSet<u64>,
    /// The attempts under way, by the slot that labels their metrics.
    placed: BTreeMap<usize, Placed>,
    /// Attempts, requeuings and cancellations. Each future returns the number of its run.
    work_under_way: FutureSet<'a, u64>,
    /// How many attempts this process has begun, in all its terms.
    attempts: &'a Cell<u64>,
}

impl<'a> Queue<'a> {
    pub fn new(attempts: &'a Cell<u64>) -> Self {
        Self {
            active_runs: BTreeSet::new(),
            placed: BTreeMap::new(),
            work_under_way: FutureSet::default(),
            attempts,
        }
    }

    /// Returns once the daemon is draining and no run is under way.
    pub async fn serve(mut self, leadership: Leadership<'a, impl Machine>) {
        let daemon = leadership.daemon;
        let mut views = daemon.store.view.subscribe();
        while daemon.is_serving() || !self.work_under_way.is_empty() {
            {
                let view = views.borrow_and_update();
                if daemon.is_serving() && view.etcd_error.is_none() {
                    self.migrate_one(leadership, &view);
                    self.tidy_up(leadership, &view);
                    self.start_queued(leadership, &view);
                }
            }
            tokio::select! {
                biased;
                done = self.work_under_way.next_done() => {
                    self.placed.retain(|_, placed| placed.run != done);
                    self.active_runs.remove(&done);
                }
                _ = views.changed() => {}
                () = daemon.draining(), if daemon.is_serving() => {}
            }
        }
    }

    /// Starts `work` on a copy of the run's record. No other work starts on the run until that is over.
    fn begin(
        &mut self,
        leadership: Leadership<'a, impl Machine>,
        run: &Run,
        work: impl AsyncFnOnce(&mut Run) -> WriteResult + 'a,
    ) {
        let store = &leadership.daemon.store;
        let mut run = run.clone();
        self.active_runs.insert(run.id);
        self.work_under_way.push(async move {
            if work(&mut run).await.is_ok() {
                // Until the view shows the last write, the run would seem to need the same work again.
                let is_in_view =
                    |view: &View| view.runs.get(&run.id).is_none_or(|seen| seen.writes >= run.writes);
                store.etcd.within(store.config.timeout, store.wait_until(is_in_view)).await;
            } else {
                warn!(run = run.id, "etcd no longer has the record that this leader wrote");
                store.etcd.sleep(PAUSE_AFTER_ERROR).await;
            }
            run.id
        });
    }

    /// Moves the runs of format 1 out of etcd, one at a time and the newest first.
    fn migrate_one(&mut self, leadership: Leadership<'a, impl Machine>, view: &View) {
        let mut old = view.runs.values().filter(|run| run.format < FORMAT && run.state != State::Uploading);
        if let Some(run) = old.next_back()
            && !self.active_runs.contains(&run.id)
        {
            self.begin(leadership, run, async move |run| leadership.migrate(run).await);
        }
    }

    /// Requeues the running runs that nobody directs any more, and ends those that were cancelled while
    /// queued.
    fn tidy_up(&mut self, leadership: Leadership<'a, impl Machine>, view: &View) {
        for run in view.runs.values() {
            if run.state.has_ended() || run.format < FORMAT || self.active_runs.contains(&run.id) {
                continue;
            }
            if run.state == State::Running {
                let fault = match &run.attempt {
                    Some(Attempt { epoch, leader, .. }) if epoch.term != leadership.term => Fault {
                        why: format!("{} no longer leads", view.name(*leader)),
                        is_asked_for: view.was_told_to_stop(*leader),
                    },
                    _ => Fault { why: "etcd has gone back to a snapshot".to_owned(), is_asked_for: true },
                };
                self.begin(leadership, run, async move |run| leadership.requeue(run, fault).await);
            } else if run.state == State::Queued && view.cancelled.contains(&run.id) {
                self.begin(leadership, run, async move |run| leadership.cancel(run).await);
            }
        }
    }

    /// Starts the queued runs that fit, by the rules in `placing.rs`.
    fn start_queued(&mut self, leadership: Leadership<'a, impl Machine>, view: &View) {
        let leader = leadership.daemon.id;
        let is_waiting = |run: &&Run| {
            run.state == State::Queued && run.format == FORMAT && !self.active_runs.contains(&run.id)
        };
        let waiting: Vec<_> = view.runs.values().filter(is_waiting).collect();
        let mut slots = Slots::new(view, leader, self.placed.values());
        if waiting.is_empty() {
            return slots.grow_a_sweep(self.placed.values_mut());
        }
        let is_startable = view.startable(leader);
        let mut passed = Vec::new();
        for run in waiting {
            let found = (is_startable(run) && slots.is_any_free()).then(|| slots.find(run)).flatten();
            let Some(found) = found else {
                if is_startable(run) {
                    slots.reclaim(run, self.placed.values_mut());
                }
                passed.push(run.id);
                continue;
            };
            self.attempts.update(|attempts| attempts + 1);
            let attempt = Attempt {
                epoch: Epoch { term: leadership.term, attempt: self.attempts.get() },
                leader,
                ..found
            };
            slots.take(&attempt);
            let slot = (0..).find(|slot| !self.placed.contains_key(slot)).unwrap_or_default();
            let (notice, noticed) = oneshot::channel();
            self.placed.insert(
                slot,
                Placed {
                    run: run.id,
                    attempt: attempt.clone(),
                    passed: passed.clone(),
                    notice: Some(notice),
                },
            );
            self.begin(leadership, run, async move |run| {
                attempt::make(leadership, run, attempt, slot, noticed).await
            });
        }
    }
}
