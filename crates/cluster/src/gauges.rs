//! A coordinator's metrics of the whole cluster, most of which it shows only while it leads.

use std::collections::BTreeSet;
use std::convert::Infallible;

use tracing::warn;
use tryst_runtime::seal::MemberId;

use super::daemon::Daemon;
use super::host::Machine;
use super::records::{Role, State};
use super::view::View;

pub async fn show_cluster(daemon: &Daemon<impl Machine>) -> Infallible {
    let (metrics, mut ready) = (&daemon.metrics, BTreeSet::new());
    ["recoveries_total", "nodes_lost_total"].into_iter().for_each(|name| metrics.add(name, &[], 0.0));
    ["cycle", "drained"].into_iter().for_each(|kind| metrics.add("deadlocks_total", &[kind], 0.0));
    let show = |view: &View| {
        let leads = view.leader.is_some_and(|leader| leader.id == daemon.id);
        // Cut off from etcd, it cannot know that it still leads.
        metrics.set("leader", &[], (leads && view.trouble.is_none()).into());
        metrics.set("store_full", &["quota"], view.is_over_quota.into());
        metrics.set("store_full", &["keep_size"], view.crowding().is_some().into());
        if !leads {
            ["runs", "runs_stuck", "nodes"].into_iter().for_each(|name| metrics.clear(name));
            track_as_standby(view, daemon.id, &mut ready);
            return None;
        }
        for state in State::ALL {
            let count = view.runs.values().filter(|run| run.state == state).count();
            metrics.set("runs", &[&state.name()], count as f64);
        }
        metrics.set("runs_stuck", &[], stuck_runs(view, daemon.id) as f64);
        let states: Vec<_> =
            view.with_role(Role::Node).map(|node| view.standing(node, &daemon.store.config.key).0).collect();
        for state in ["ready", "draining", "unreachable", "refused"] {
            metrics.set("nodes", &[state], states.iter().filter(|&&own| own == state).count() as f64);
        }
        let before = std::mem::replace(&mut ready, view.ready_for(daemon.id).map(|node| node.id).collect());
        let is_lost = |id| !view.was_told_to_go(id) && !daemon.is_after_outage();
        for &lost in before.difference(&ready).filter(|&&id| is_lost(id)) {
            warn!(node = view.name(lost), "lost a node");
            metrics.add("nodes_lost_total", &[], 1.0);
        }
        None
    };
    daemon.store.until(show).await
}

/// A standby keeps each ready node in mind until the leader shows that it has noticed the node's loss.
/// If the leader has died with the node, it never does, and the loss is its successor's to count.
fn track_as_standby(view: &View, own: MemberId, ready: &mut BTreeSet<MemberId>) {
    ready.extend(view.ready_for(own).map(|node| node.id));
    if let Some(leader) = view.leading() {
        ready.extend(view.ready_for(leader.id).map(|node| node.id));
        ready.retain(|node| leader.hears.contains(node));
    }
}

/// The queued runs that would not start even if every slot were free.
fn stuck_runs(view: &View, leader: MemberId) -> usize {
    let mut queued = view.runs.values().filter(|run| run.state == State::Queued).peekable();
    if queued.peek().is_none() {
        return 0;
    }
    let is_startable = view.startable(leader);
    queued.filter(|run| view.is_over_quota || !is_startable(run)).count()
}
