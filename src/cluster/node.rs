//! `tryst node`: keeps a worker process for each attempt that the leader has given it a part in.

use std::collections::BTreeSet;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tracing::{info, warn};
use tryst_common::transport::{Post, Routes, socket_path};
use tryst_common::wire::Address;

use super::config::Config;
use super::daemon::Daemon;
use super::records::{Attempt, Role, brief};
use crate::engine::child::{Child, Fault, private_folder};
use crate::engine::workers::watch;

pub fn run(config: Config) -> Result<()> {
    Daemon::run(config, Role::Node, serve)
}

async fn serve(daemon: &Daemon) {
    daemon.metrics.add_node(&daemon.member.borrow().name, &Default::default());
    let (mut begun, mut parts) = (BTreeSet::new(), FuturesUnordered::new());
    while daemon.is_serving() || !parts.is_empty() {
        let assigned = daemon.store.until(|view| {
            let mut new = view
                .attempts()
                .filter(|(_, attempt)| attempt.nodes.contains(&daemon.id) && !begun.contains(&attempt.epoch));
            new.find_map(|(run, attempt)| {
                Some((run, attempt.clone(), view.routes(attempt, &daemon.store.config)?))
            })
        });
        tokio::select! {
            (run, attempt, routes) = assigned => {
                begun.insert(attempt.epoch);
                parts.push(async move {
                    take_part(daemon, run, &attempt, routes).await;
                    attempt.epoch
                });
            }
            Some(epoch) = parts.next() => drop(begun.remove(&epoch)),
            () = daemon.draining(), if daemon.is_serving() => {}
        }
    }
}

/// Returns when the leader has ended the attempt, or has been deposed.
async fn take_part(daemon: &Daemon, run: u64, attempt: &Attempt, routes: Routes) {
    let epoch = attempt.epoch;
    let over = || {
        daemon
            .store
            .until(move |view| view.attempts().all(|(_, current)| current.epoch != epoch).then_some(()))
    };
    info!(run, %epoch, "taking part");
    let fault = tokio::select! {
        biased;
        () = over() => return,
        fault = work(daemon, run, attempt, routes) => fault.unwrap_or_else(Fault::new),
    };
    warn!(run, %epoch, why = fault.why, "cannot go on");
    daemon.member.borrow_mut().faults.push((epoch, Fault { why: brief(&fault.why), ..fault }));
    over().await;
    daemon.member.borrow_mut().faults.retain(|(other, _)| *other != epoch);
}

async fn work(daemon: &Daemon, run: u64, attempt: &Attempt, routes: Routes) -> Result<Fault> {
    let (config, folder, name) =
        (&daemon.store.config, private_folder()?, daemon.member.borrow().name.clone());
    let own = Address::Node(attempt.nodes.iter().take_while(|&&id| id != daemon.id).count() as u32);
    let post = Post { epoch: attempt.epoch, own, folder: folder.path().to_owned(), cluster: Some(routes) };
    let mut door = daemon.front.open(post.epoch, socket_path(&post.folder, own));
    let mut worker = Child::start(&post, &config.script_memory, config.timeout)?;
    let is_cancelled = || daemon.store.view.borrow().cancelled.contains(&run);
    Ok(tokio::select! {
        fault = watch(&mut worker, &daemon.metrics, &name, is_cancelled) => fault,
        fault = door.fault() => fault,
    })
}
