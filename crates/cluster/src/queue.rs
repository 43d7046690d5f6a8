//! The leader's queue: it hands the runs that have not ended to nodes, and again after a fault.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use tracing::warn;
use tryst_common::wire::Epoch;
use tryst_runtime::child::Fault;
use tryst_runtime::seal::MemberId;

use super::attempt;
use super::duties::Duties;
use super::host::{Clock, Machine};
use super::ledger::{Ledger, Written};
use super::records::{Attempt, Run, State};
use super::store::PAUSE_AFTER_ERROR;
use super::view::View;

/// It has a copy of a run's record only while it works on the run. Otherwise it goes by the view, so
/// it also takes up the runs that an etcd restored from a snapshot shows as unfinished again.
pub struct Queue<'a> {
    /// The runs that `busy` works on.
    in_hand: BTreeSet<u64>,
    /// By slot, each run under way and its nodes.
    placed: BTreeMap<usize, (u64, Vec<MemberId>)>,
    /// Each gives back the number of its run.
    busy: Duties<'a, u64>,
    attempts: &'a Cell<u64>,
}

impl<'a> Queue<'a> {
    pub fn new(attempts: &'a Cell<u64>) -> Self {
        Self { in_hand: BTreeSet::new(), placed: BTreeMap::new(), busy: Duties::default(), attempts }
    }

    /// Returns once the daemon is draining and no run is under way.
    pub async fn serve(mut self, ledger: Ledger<'a, impl Machine>) {
        let (daemon, mut views) = (ledger.daemon, ledger.daemon.store.view.subscribe());
        while daemon.is_serving() || !self.busy.is_empty() {
            {
                let view = views.borrow_and_update();
                if daemon.is_serving() && view.trouble.is_none() {
                    self.adopt(ledger, &view);
                    self.hand_out(ledger, &view);
                }
            }
            tokio::select! {
                biased;
                done = self.busy.next_done() => {
                    self.placed.retain(|_, (id, _)| *id != done);
                    self.in_hand.remove(&done);
                }
                _ = views.changed() => {}
                () = daemon.draining(), if daemon.is_serving() => {}
            }
        }
    }

    fn begin(
        &mut self,
        ledger: Ledger<'a, impl Machine>,
        run: &Run,
        work: impl AsyncFnOnce(&mut Run) -> Written + 'a,
    ) {
        let (store, mut run) = (&ledger.daemon.store, run.clone());
        self.in_hand.insert(run.id);
        self.busy.begin(async move {
            if work(&mut run).await.is_ok() {
                // Until the view shows the last write, the run would seem to need the same work again.
                let is_shown =
                    |view: &View| view.runs.get(&run.id).is_none_or(|seen| seen.writes >= run.writes);
                store.etcd.within(store.config.timeout, store.once(is_shown)).await;
            } else {
                warn!(run = run.id, "etcd no longer has the record that this leader wrote");
                store.etcd.sleep(PAUSE_AFTER_ERROR).await;
            }
            run.id
        });
    }

    /// Sets back the runs that nobody directs, and ends those that were cancelled in the queue.
    fn adopt(&mut self, ledger: Ledger<'a, impl Machine>, view: &View) {
        for run in view.runs.values() {
            if run.state.has_ended() || self.in_hand.contains(&run.id) {
                continue;
            }
            if run.state == State::Running {
                let fault = match &run.attempt {
                    Some(Attempt { epoch, leader, .. }) if epoch.term != ledger.term => Fault {
                        why: format!("{} no longer leads", view.name(*leader)),
                        is_asked_for: view.was_told_to_go(*leader),
                    },
                    _ => Fault { why: "etcd has gone back to a snapshot".to_owned(), is_asked_for: true },
                };
                self.begin(ledger, run, async move |run| ledger.set_back(run, fault).await);
            } else if run.state == State::Queued && view.cancelled.contains(&run.id) {
                self.begin(ledger, run, async move |run| ledger.cancel(run).await);
            }
        }
    }

    /// In the order submitted, except that a run which asks for more nodes than there are holds up no other.
    fn hand_out(&mut self, ledger: Ledger<'a, impl Machine>, view: &View) {
        let is_waiting = |run: &&Run| run.state == State::Queued && !self.in_hand.contains(&run.id);
        let waiting: Vec<_> = view.runs.values().filter(is_waiting).collect();
        if waiting.is_empty() {
            return;
        }
        let ready: Vec<_> = view.ready_for(ledger.daemon.id).map(|node| node.id).collect();
        let is_startable = view.startable(ledger.daemon.id);
        for run in waiting.into_iter().filter(|run| is_startable(run)) {
            let load =
                |node: &MemberId| self.placed.values().filter(|(_, nodes)| nodes.contains(node)).count();
            let mut free: Vec<_> =
                ready.iter().copied().filter(|node| load(node) < view.members[node].slots as usize).collect();
            // A node that has died still claims to hear its peers, and must not be picked in place of one that misses it.
            let missed_by = |node: &MemberId| {
                ready.iter().filter(|&other| other != node && !view.hears(*other, *node)).count()
            };
            free.sort_by_key(|node| (missed_by(node), load(node)));
            let nodes = view.pick(&free, run.nodes as usize);
            if nodes.len() < run.least_nodes().max(1) {
                return;
            }
            self.attempts.update(|attempts| attempts + 1);
            let slot = (0..).find(|slot| !self.placed.contains_key(slot)).unwrap_or_default();
            self.placed.insert(slot, (run.id, nodes.clone()));
            let attempt = Attempt {
                epoch: Epoch { term: ledger.term, attempt: self.attempts.get() },
                leader: ledger.daemon.id,
                nodes,
            };
            self.begin(ledger, run, async move |run| attempt::make(ledger, run, attempt, slot).await);
        }
    }
}
