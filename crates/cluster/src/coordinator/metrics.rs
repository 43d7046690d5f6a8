//! A coordinator's metrics about the whole cluster. It shows most of them only while it leads.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use tracing::warn;
use tryst_runtime::tunnel::MemberId;

use crate::clock::Clock;
use crate::config::Role;
use crate::daemon::Daemon;
use crate::machine::Machine;
use crate::storage::records::{Run, State};
use crate::storage::view::View;

/// Updates the metrics at each change of the view, for ever.
pub async fn publish_metrics(daemon: &Daemon<impl Machine>) -> Infallible {
    let metrics = &daemon.metrics;
    // The nodes that were ready at the last change, from which lost nodes are found.
    let mut ready = BTreeSet::new();
    // A counter must show as 0 before Prometheus can see its first rise.
    metrics.add("recoveries_total", &[], 0.0);
    metrics.add("nodes_lost_total", &[], 0.0);
    metrics.add("checkpoints_total", &[], 0.0);
    for kind in ["cycle", "drained"] {
        metrics.add("deadlocks_total", &[kind], 0.0);
    }
    let show = |view: &View| {
        let leads = view.leader.is_some_and(|leader| leader.id == daemon.id);
        // A coordinator that is cut off from etcd cannot know that it still leads.
        metrics.set("leader", &[], (leads && view.etcd_error.is_none()).into());
        metrics.set("store_full", &["quota"], view.is_over_quota.into());
        metrics.set("store_full", &["keep_size"], view.why_results_fill_store().is_some().into());
        if !leads {
            for name in ["runs", "runs_stuck", "runs_unsaved", "storage_bytes", "nodes"] {
                metrics.clear(name);
            }
            track_as_standby(view, daemon.id, &mut ready);
            return None;
        }
        for state in State::ALL {
            let count = view.runs.values().filter(|run| run.state == state).count();
            metrics.set("runs", &[&state.name()], count as f64);
        }
        metrics.set("runs_stuck", &[], stuck_runs(view, daemon.id) as f64);
        let date = daemon.store.etcd.date();
        metrics.set(
            "runs_unsaved",
            &[],
            view.runs.values().filter(|run| is_unsaved(run, date)).count() as f64,
        );
        metrics.set("storage_bytes", &["results"], view.runs.values().map(|run| run.bytes as f64).sum());
        let checkpoints = view.runs.values().flat_map(|run| &run.checkpoints);
        metrics.set(
            "storage_bytes",
            &["checkpoints"],
            checkpoints.map(|checkpoint| checkpoint.bytes).sum::<u64>() as f64,
        );
        let states: Vec<_> = view
            .with_role(Role::Node)
            .map(|node| view.node_state(node, &daemon.store.config.key).0)
            .collect();
        for state in ["ready", "draining", "unreachable", "refused"] {
            metrics.set("nodes", &[state], states.iter().filter(|&&own| own == state).count() as f64);
        }
        let before = std::mem::replace(&mut ready, view.ready_for(daemon.id).map(|node| node.id).collect());
        let is_lost = |id| !view.was_told_to_stop(id) && !daemon.had_recent_outage();
        for &lost in before.difference(&ready).filter(|&&id| is_lost(id)) {
            warn!(node = view.name(lost), "lost a node");
            metrics.add("nodes_lost_total", &[], 1.0);
        }
        None
    };
    daemon.store.wait_for(show).await
}

/// Keeps `ready` current on a standby, so that it can count lost nodes if it becomes the leader.
///
/// A node stays in the set until the leader's record shows that the leader has noticed its loss. If the
/// leader has died with the node, that never happens, and its successor counts the loss.
fn track_as_standby(view: &View, own: MemberId, ready: &mut BTreeSet<MemberId>) {
    ready.extend(view.ready_for(own).map(|node| node.id));
    if let Some(leader) = view.leading() {
        ready.extend(view.ready_for(leader.id).map(|node| node.id));
        ready.retain(|node| leader.hears.contains(node));
    }
}

/// How many queued runs would not start even if every slot were free.
fn stuck_runs(view: &View, leader: MemberId) -> usize {
    let mut queued = view.runs.values().filter(|run| run.state == State::Queued).peekable();
    if queued.peek().is_none() {
        return 0;
    }
    let is_startable = view.startable(leader);
    queued.filter(|run| view.is_over_quota || !is_startable(run)).count()
}

/// Whether a run has gone three of its intervals without a checkpoint.
fn is_unsaved(run: &Run, date: u64) -> bool {
    let since = run.checkpoints.first().map(|newest| newest.date).or(run.started).unwrap_or(date);
    let unsaved = Duration::from_millis(date.saturating_sub(since));
    run.state == State::Running
        && run.replications.is_none()
        && run.checkpoint_every.is_some_and(|interval| unsaved / 3 > interval)
}
