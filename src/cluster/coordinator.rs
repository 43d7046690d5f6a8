//! `tryst coordinator`: stands for election and, as leader, hands out the queued runs and prunes the old.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use etcd_client::{Compare, CompareOp, PutOptions, Txn, TxnOp};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use tryst_common::seal::{Epoch, MemberId};

use super::attempt;
use super::config::Config;
use super::daemon::Daemon;
use super::ledger::Ledger;
use super::records::{Attempt, Role, Run, State};
use super::store::PAUSE_AFTER_ERROR;
use super::view::View;
use crate::engine::child::Fault;

/// An upload that has not ended by then has lost its client.
const LONGEST_UPLOAD: Duration = Duration::from_secs(600);
const HOUSEKEEPING: Duration = Duration::from_secs(1);

pub fn run(config: Config) -> Result<()> {
    Daemon::run(config, Role::Coordinator, serve)
}

async fn serve(daemon: &Daemon) {
    let (store, metrics) = (&daemon.store, &daemon.metrics);
    ["recoveries_total", "nodes_lost_total"].into_iter().for_each(|name| metrics.add(name, &[], 0.0));
    ["cycle", "drained"].into_iter().for_each(|kind| metrics.add("deadlocks_total", &[kind], 0.0));
    while daemon.is_serving() {
        metrics.set("leader", &[], 0.0);
        let term = tokio::select! {
            term = campaign(daemon) => term,
            () = daemon.draining() => return,
        };
        info!(term, "leading");
        let ledger = Ledger { daemon, term };
        tokio::select! {
            biased;
            () = store.until(|view| view.leader.is_none_or(|leader| leader.term != term).then_some(())) => warn!(term, "no longer leading"),
            () = Queue::default().serve(ledger) => {}
            never = make_way(ledger) => never,
            never = keep_house(ledger) => never,
            () = show_cluster(daemon) => {}
        }
        ["runs", "nodes"].into_iter().for_each(|name| metrics.clear(name));
    }
}

/// The leader is whoever creates one key. It has that member's lease, so it goes when the member does.
async fn campaign(daemon: &Daemon) -> i64 {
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
            let claim = TxnOp::put(
                store.leader_key(),
                daemon.id.to_string(),
                Some(PutOptions::new().with_lease(lease)),
            );
            store
                .txn(
                    Txn::new()
                        .when([Compare::version(store.leader_key(), CompareOp::Equal, 0)])
                        .and_then([claim]),
                )
                .await
                .ok();
        }
        timeout(PAUSE_AFTER_ERROR, store.until(|view| view.leader)).await.ok();
    }
}

async fn make_way(Ledger { daemon, term }: Ledger<'_>) -> ! {
    let store = &daemon.store;
    loop {
        store.until(|view| view.should_make_way(daemon.id).then_some(())).await;
        // A node that has just come may have reached the other first.
        sleep(store.quickly()).await;
        if store.view.borrow().should_make_way(daemon.id) {
            warn!("no node is in touch; making way for another coordinator");
            let is_own = Compare::create_revision(store.leader_key(), CompareOp::Equal, term);
            store
                .txn(Txn::new().when([is_own]).and_then([TxnOp::delete(store.leader_key(), None)]))
                .await
                .ok();
        }
    }
}

async fn keep_house(ledger: Ledger<'_>) -> ! {
    let (store, mut uploads) = (&ledger.daemon.store, BTreeMap::new());
    loop {
        let doomed: Vec<_> = {
            let view = store.view.borrow();
            let current = view.runs.values().filter(|run| run.state == State::Uploading);
            uploads = current
                .map(|run| (run.id, uploads.get(&run.id).copied().unwrap_or_else(Instant::now)))
                .collect();
            let stale =
                uploads.iter().filter(|(_, since)| since.elapsed() > LONGEST_UPLOAD).map(|(id, _)| *id);
            let old = view.prunable(store.config.keep_runs, store.config.keep_bytes);
            stale.chain(old).map(|id| (id, view.runs[&id].writes)).collect()
        };
        for (run, writes) in doomed {
            ledger.delete(run, writes).await;
            info!(run, "pruned");
        }
        sleep(HOUSEKEEPING).await;
    }
}

/// Keeps the leader's gauges current, for ever.
async fn show_cluster(daemon: &Daemon) {
    let (metrics, mut ready) = (&daemon.metrics, BTreeSet::new());
    let show = |view: &View| {
        // Cut off from etcd, it cannot know that it still leads.
        metrics.set("leader", &[], view.trouble.is_none().into());
        for state in State::ALL {
            metrics.set(
                "runs",
                &[&state.name()],
                view.runs.values().filter(|run| run.state == state).count() as f64,
            );
        }
        let states: Vec<_> =
            view.with_role(Role::Node).map(|node| view.standing(node, &daemon.store.config.key).0).collect();
        for state in ["ready", "draining", "unreachable", "refused"] {
            metrics.set("nodes", &[state], states.iter().filter(|&&own| own == state).count() as f64);
        }
        let before = std::mem::replace(&mut ready, view.ready_for(daemon.id).map(|node| node.id).collect());
        for &lost in before.difference(&ready).filter(|&&id| !view.was_told_to_go(id)) {
            warn!(node = view.name(lost), "lost a node");
            metrics.add("nodes_lost_total", &[], 1.0);
        }
        None
    };
    daemon.store.until(show).await
}

/// The runs that have not ended. Only this leader writes their records, so its copies are the latest.
#[derive(Default)]
struct Queue<'a> {
    adopted: BTreeSet<u64>,
    waiting: BTreeMap<u64, Run>,
    /// By slot, each run under way and its nodes.
    placed: BTreeMap<usize, (u64, Vec<MemberId>)>,
    busy: FuturesUnordered<LocalBoxFuture<'a, Run>>,
    attempts: u64,
}

impl<'a> Queue<'a> {
    /// Returns once the daemon is draining and no run is under way.
    async fn serve(mut self, ledger: Ledger<'a>) {
        let (daemon, mut views) = (ledger.daemon, ledger.daemon.store.view.subscribe());
        while daemon.is_serving() || !self.busy.is_empty() {
            if daemon.is_serving() {
                let view = views.borrow_and_update();
                self.adopt(ledger, &view);
                self.hand_out(ledger, &view);
            }
            tokio::select! {
                _ = views.changed() => {}
                () = daemon.draining(), if daemon.is_serving() => {}
                Some(run) = self.busy.next() => {
                    self.placed.retain(|_, (id, _)| *id != run.id);
                    self.waiting.extend((run.state == State::Queued).then_some((run.id, run)));
                }
            }
        }
    }

    fn begin(&mut self, mut run: Run, work: impl AsyncFnOnce(&mut Run) + 'a) {
        self.busy.push(
            async move {
                work(&mut run).await;
                run
            }
            .boxed_local(),
        );
    }

    fn adopt(&mut self, ledger: Ledger<'a>, view: &View) {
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
    fn hand_out(&mut self, ledger: Ledger<'a>, view: &View) {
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
