//! The leader's queue: it hands the runs that have not ended to nodes, and again after a fault.

use std::collections::{BTreeMap, BTreeSet};

use tryst_common::seal::{Epoch, MemberId};

use super::attempt;
use super::duties::Duties;
use super::host::Machine;
use super::ledger::Ledger;
use super::records::{Attempt, Run, State};
use super::view::View;
use crate::engine::child::Fault;

/// Only this leader writes the runs' records, so its copies are the latest.
#[derive(Default)]
pub struct Queue<'a> {
    adopted: BTreeSet<u64>,
    waiting: BTreeMap<u64, Run>,
    /// By slot, each run under way and its nodes.
    placed: BTreeMap<usize, (u64, Vec<MemberId>)>,
    busy: Duties<'a, Run>,
    attempts: u64,
}

impl<'a> Queue<'a> {
    /// Returns once the daemon is draining and no run is under way.
    pub async fn serve(mut self, ledger: Ledger<'a, impl Machine>) {
        let (daemon, mut views) = (ledger.daemon, ledger.daemon.store.view.subscribe());
        while daemon.is_serving() || !self.busy.is_empty() {
            if daemon.is_serving() {
                let view = views.borrow_and_update();
                self.adopt(ledger, &view);
                self.hand_out(ledger, &view);
            }
            tokio::select! {
                biased;
                run = self.busy.next_done() => {
                    self.placed.retain(|_, (id, _)| *id != run.id);
                    self.waiting.extend((run.state == State::Queued).then_some((run.id, run)));
                }
                _ = views.changed() => {}
                () = daemon.draining(), if daemon.is_serving() => {}
            }
        }
    }

    fn begin(&mut self, mut run: Run, work: impl AsyncFnOnce(&mut Run) + 'a) {
        self.busy.begin(async move {
            work(&mut run).await;
            run
        });
    }

    fn adopt(&mut self, ledger: Ledger<'a, impl Machine>, view: &View) {
        self.adopted.retain(|id| view.runs.contains_key(id));
        self.waiting.retain(|id, _| view.runs.contains_key(id));
        for run in view.runs.values().filter(|run| matches!(run.state, State::Queued | State::Running)) {
            match run.attempt.as_ref().filter(|_| run.state == State::Running) {
                _ if !self.adopted.insert(run.id) => {}
                Some(&Attempt { leader, .. }) => {
                    let fault = Fault {
                        why: format!("{} no longer leads", view.name(leader)),
                        is_asked_for: view.was_told_to_go(leader),
                    };
                    self.begin(run.clone(), async move |run| ledger.set_back(run, fault).await);
                }
                None => drop(self.waiting.insert(run.id, run.clone())),
            }
        }
        for id in &view.cancelled {
            if let Some(run) = self.waiting.remove(id) {
                self.begin(run, async move |run| ledger.cancel(run).await);
            }
        }
    }

    /// In the order submitted, except that a run which asks for more nodes than there are holds up no other.
    fn hand_out(&mut self, ledger: Ledger<'a, impl Machine>, view: &View) {
        let ready: Vec<_> = view.ready_for(ledger.daemon.id).map(|node| node.id).collect();
        let most = if self.waiting.is_empty() { 0 } else { view.pick(&ready, usize::MAX).len() };
        while let Some(run) = self.waiting.values().find(|run| run.least_nodes() <= most) {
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
            let Some(run) = Some(run.id)
                .filter(|_| nodes.len() >= run.least_nodes().max(1))
                .and_then(|id| self.waiting.remove(&id))
            else {
                return;
            };
            self.attempts += 1;
            let slot = (0..).find(|slot| !self.placed.contains_key(slot)).unwrap_or_default();
            self.placed.insert(slot, (run.id, nodes.clone()));
            let attempt = Attempt {
                epoch: Epoch { term: ledger.term, attempt: self.attempts },
                leader: ledger.daemon.id,
                nodes,
            };
            self.begin(run, async move |run| attempt::make(ledger, run, attempt, slot).await);
        }
    }
}
