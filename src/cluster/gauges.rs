//! A coordinator's metrics of the whole cluster, which it shows only while it leads.

use std::collections::BTreeSet;
use std::convert::Infallible;

use tracing::warn;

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
        if !leads {
            ["runs", "nodes"].into_iter().for_each(|name| metrics.clear(name));
            ready.clear();
            return None;
        }
        for state in State::ALL {
            let count = view.runs.values().filter(|run| run.state == state).count();
            metrics.set("runs", &[&state.name()], count as f64);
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
