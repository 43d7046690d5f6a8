//! `tryst coordinator` and `tryst node`: a member on this machine, with its ports, logs, signals and processes.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::info;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tryst_common::model::NodeId;
use tryst_common::wire::{Address, Epoch};
use tryst_runtime::child::{Child, Fault};
use tryst_runtime::meters::Readings;
use tryst_runtime::monitor::{Metrics, http};
use tryst_runtime::runtime;
use tryst_runtime::seal::{Key, MemberId};
use tryst_runtime::socket_folder::SocketFolder;
use tryst_runtime::transport::{Post, Routes, socket_path};

use crate::config::{Config, Role, split_port};
use crate::coordinator::metrics::publish_metrics;
use crate::daemon::Daemon;
use crate::delivery::{Delivery, DirectorInput};
use crate::machine::{Machine, Process};
use crate::member;
use crate::network::listener::Listener;
use crate::network::probes::probe_all;
use crate::storage::connection::EtcdConnection;
use crate::storage::records::{Member, Phase};
use crate::storage::transaction::Refusal;
use crate::storage::view::View;

pub fn run(config: Config, role: Role) -> Result<()> {
    start_logs(&config);
    SocketFolder::remove_abandoned();
    let runtime = runtime()?;
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let signalled = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        let daemon = listen(config, role).await?;
        tokio::select! {
            () = member::serve(&daemon, signalled) => Ok(()),
            never = probe_all(&daemon.store, daemon.id) => never,
            never = publish_metrics(&daemon), if role == Role::Coordinator => match never {},
        }
    });
    // A name lookup may still be under way.
    runtime.shutdown_background();
    result
}

fn start_logs(config: &Config) {
    let (logs, own) = (
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr),
        Targets::new().with_target("tryst", config.log_level),
    );
    let logs = if config.logs_json {
        logs.json().flatten_event(true).boxed()
    } else {
        logs.with_target(false).boxed()
    };
    // A user's binary may have its own.
    tracing_subscriber::registry().with(logs.with_filter(own)).try_init().ok();
}

async fn listen(config: Config, role: Role) -> Result<Daemon<Server>> {
    let own = &config.addresses;
    let bind = async |address: SocketAddr, key| {
        TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; change `{key}`"))
    };
    let (port, web) = (bind(own.bind, "bind").await?, bind(own.metrics, "metrics").await?);
    let bound = port.local_addr()?;
    let address = match own.advertise.as_deref().and_then(split_port) {
        Some((host, port)) if host.contains(':') => format!("[{host}]:{}", port.unwrap_or(bound.port())),
        Some((host, port)) => format!("{host}:{}", port.unwrap_or(bound.port())),
        None => bound.to_string(),
    };
    // Small enough for any JSON reader to keep exact.
    let id = getrandom::u64().map_err(|error| anyhow!("no random numbers: {error}"))? >> 11;
    let member = Member::new(id, role, own.name.as_ref().unwrap_or(&address), &config);
    let member = Member { address, metrics: web.local_addr()?.to_string(), ..member };
    info!(name = member.name, %bound, advertised = member.address, metrics = member.metrics, version = member.version, "listening");
    let metrics = Arc::new(Metrics::default());
    let front = Listener::new(id, config.key, config.timeout, metrics.clone());
    let server =
        Server { front: front.clone(), patience: config.timeout, script_memory: config.script_memory };
    let store = EtcdConnection::store(config);
    tokio::spawn(front.serve(port));
    tokio::spawn(http::serve(web, metrics.clone(), readiness(id, store.config.key, store.view.subscribe())));
    Ok(Daemon::new(member, store, server, metrics))
}

fn readiness(id: MemberId, key: Key, views: watch::Receiver<View>) -> impl http::Readiness {
    move || {
        let view = views.borrow();
        match (&view.etcd_error, view.members.get(&id)) {
            (Some(trouble), _) => Err(trouble.clone()),
            _ if view.is_over_quota => Err(Refusal::Full.to_string()),
            (_, None) => Err("it is not registered in etcd".to_owned()),
            (_, Some(own)) if own.role == Role::Node || own.phase != Phase::Serving => {
                view.node_state(own, &key).1.map_or(Ok(()), Err)
            }
            _ => Ok(()),
        }
    }
}

struct Server {
    front: Arc<Listener>,
    patience: Duration,
    script_memory: usize,
}

impl Server {
    fn start(&self, epoch: Epoch, own: Address, routes: Routes, job: &impl Serialize) -> Result<Part> {
        let folder = SocketFolder::new()?;
        let post = Post { epoch, own, folder: folder.path().to_owned(), cluster: Some(routes) };
        let broken = self.front.open(epoch, socket_path(&post.folder, own)).fault().boxed_local();
        Ok(Part { child: Child::start(&post, job, self.patience)?, broken, _folder: folder })
    }
}

impl Machine for Server {
    type Etcd = EtcdConnection;
    type Process = Part;

    fn hears(&self) -> BTreeSet<MemberId> {
        self.front.hears()
    }

    fn start_director(&self, epoch: Epoch, routes: Routes, job: DirectorInput) -> Result<Part> {
        self.start(epoch, Address::Coordinator, routes, &job)
    }

    fn start_worker(&self, epoch: Epoch, routes: Routes, node: NodeId) -> Result<Part> {
        self.start(epoch, Address::Node(node), routes, &self.script_memory)
    }
}

/// The child is dropped first, so that it makes no socket in a folder that is being removed.
struct Part {
    child: Child,
    broken: LocalBoxFuture<'static, Fault>,
    _folder: SocketFolder,
}

impl Process for Part {
    async fn listen(&mut self, on_beat: impl FnMut(Readings) -> bool) -> Result<Delivery, Fault> {
        tokio::select! {
            biased;
            fault = &mut self.broken => Err(fault),
            delivery = self.child.listen(on_beat) => delivery,
        }
    }
}
