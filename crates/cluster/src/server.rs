//! Where `tryst coordinator` and `tryst node` start: a member on a real machine, with its ports, logs,
//! signals and child processes.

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
use tryst_runtime::key::Key;
use tryst_runtime::meters::Readings;
use tryst_runtime::monitor::{Metrics, http};
use tryst_runtime::socket_folder::SocketFolder;
use tryst_runtime::sockets::{Routes, SocketConfig, runtime, socket_path};
use tryst_runtime::tunnel::MemberId;
use tryst_runtime::workers::Allowance;

use crate::config::{Config, Role, split_port};
use crate::coordinator::metrics::publish_metrics;
use crate::daemon::Daemon;
use crate::delivery::{Delivery, DirectorInput};
use crate::machine::{Machine, Process, Work};
use crate::member;
use crate::network::listener::Listener;
use crate::network::probes::probe_all;
use crate::storage::connection::EtcdConnection;
use crate::storage::records::{Member, Phase};
use crate::storage::transaction::Refusal;
use crate::storage::view::View;

/// Runs a coordinator or a node. It returns when SIGTERM or SIGINT has come and the member has drained.
pub fn run(config: Config, role: Role) -> Result<()> {
    start_logs(&config);
    SocketFolder::remove_abandoned();
    let runtime = runtime()?;
    let result = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let signalled = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
        let daemon = listen(config, role).await?;
        tokio::select! {
            () = member::serve(&daemon, signalled) => Ok(()),
            never = probe_all(&daemon.store, daemon.id) => never,
            never = publish_metrics(&daemon), if role == Role::Coordinator => match never {},
        }
    });
    // Dropping the runtime would wait for any name lookup that is still under way.
    runtime.shutdown_background();
    result
}

fn start_logs(config: &Config) {
    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let logs = if config.logs_json {
        logs.json().flatten_event(true).boxed()
    } else {
        logs.with_target(false).boxed()
    };
    // A target is a prefix, so this one covers all of tryst's crates.
    let only_tryst = Targets::new().with_target("tryst", config.log_level);
    // This fails if a user's binary has set up logging of its own, which then stays.
    tracing_subscriber::registry().with(logs.with_filter(only_tryst)).try_init().ok();
}

/// Starts to serve the member's two ports, and makes its daemon.
async fn listen(config: Config, role: Role) -> Result<Daemon<RealMachine>> {
    let addresses = &config.addresses;
    let bind = async |address: SocketAddr, key| {
        TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; change `{key}`"))
    };
    let cluster_port = bind(addresses.bind, "bind").await?;
    let metrics_port = bind(addresses.metrics, "metrics").await?;
    let bound = cluster_port.local_addr()?;
    let address = match addresses.advertise.as_deref().and_then(split_port) {
        Some((host, port)) if host.contains(':') => format!("[{host}]:{}", port.unwrap_or(bound.port())),
        Some((host, port)) => format!("{host}:{}", port.unwrap_or(bound.port())),
        None => bound.to_string(),
    };
    // The id has 53 bits, so that a JSON reader that uses doubles keeps it exact.
    let id = getrandom::u64().map_err(|error| anyhow!("no random numbers: {error}"))? >> 11;
    let member = Member::new(id, role, addresses.name.as_ref().unwrap_or(&address), &config);
    let member = Member { address, metrics: metrics_port.local_addr()?.to_string(), ..member };
    info!(name = member.name, %bound, advertised = member.address, metrics = member.metrics, version = member.version, "listening");

    let metrics = Arc::new(Metrics::default());
    let listener = Listener::new(id, config.key, config.timeout, metrics.clone());
    let machine = RealMachine {
        listener: listener.clone(),
        heartbeat_timeout: config.timeout,
        script_memory: config.script_memory,
        is_trusted: config.is_trusted,
    };
    let store = EtcdConnection::store(config);
    let readiness = readiness(id, store.config.key, store.view.subscribe());
    tokio::spawn(listener.serve(cluster_port));
    tokio::spawn(http::serve(metrics_port, metrics.clone(), readiness));
    Ok(Daemon::new(member, store, machine, metrics))
}

/// A member is ready while it is registered in a working etcd and is not draining. A node must also be in
/// touch with the leader.
fn readiness(id: MemberId, key: Key, views: watch::Receiver<View>) -> impl http::Readiness {
    move || {
        let view = views.borrow();
        match (&view.etcd_error, view.members.get(&id)) {
            (Some(error), _) => Err(error.clone()),
            _ if view.is_over_quota => Err(Refusal::Full.to_string()),
            (_, None) => Err("it is not registered in etcd".to_owned()),
            (_, Some(own)) if own.role == Role::Node || own.phase != Phase::Serving => {
                let (_, why_not_ready) = view.node_state(own, &key);
                why_not_ready.map_or(Ok(()), Err)
            }
            _ => Ok(()),
        }
    }
}

struct RealMachine {
    listener: Arc<Listener>,
    heartbeat_timeout: Duration,
    script_memory: usize,
    is_trusted: bool,
}

impl RealMachine {
    /// Starts a child, and has the listener pass on the epoch's frames to it.
    fn start(
        &self,
        subcommand: &str,
        epoch: Epoch,
        own: Address,
        routes: Routes,
        job: &impl Serialize,
    ) -> Result<RealProcess> {
        let folder = SocketFolder::new()?;
        let config = SocketConfig { epoch, own, folder: folder.path().to_owned(), cluster: Some(routes) };
        let connection_fault =
            self.listener.open(epoch, socket_path(&config.folder, own)).fault().boxed_local();
        let child = Child::start(subcommand, &config, job, self.heartbeat_timeout)?;
        Ok(RealProcess { child, connection_fault, _folder: folder })
    }
}

impl Machine for RealMachine {
    type Etcd = EtcdConnection;
    type Process = RealProcess;

    fn hears(&self) -> BTreeSet<MemberId> {
        self.listener.hears()
    }

    fn start_director(&self, epoch: Epoch, routes: Routes, input: DirectorInput) -> Result<RealProcess> {
        let subcommand = if input.run.replications.is_some() { "sweep-director" } else { "director" };
        self.start(subcommand, epoch, Address::Coordinator, routes, &input)
    }

    fn start_worker(&self, epoch: Epoch, routes: Routes, node: NodeId, work: Work) -> Result<RealProcess> {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let (subcommand, threads) = match work {
            Work::Actors { spare_slots } => ("worker", cores.min(1 + spare_slots)),
            Work::Sweep { slots } => ("sweep-worker", slots),
        };
        self.start(
            subcommand,
            epoch,
            Address::Node(node),
            routes,
            &Allowance { script_memory: self.script_memory, threads, is_trusted: self.is_trusted },
        )
    }
}

struct RealProcess {
    /// It is the first field so that it is killed first, and makes no socket in a folder that is being removed.
    child: Child,
    /// Completes if a connection to the process breaks.
    connection_fault: LocalBoxFuture<'static, Fault>,
    _folder: SocketFolder,
}

impl Process for RealProcess {
    async fn listen(&mut self, on_heartbeat: impl FnMut(Readings) -> bool) -> Result<Delivery, Fault> {
        tokio::select! {
            biased;
            fault = &mut self.connection_fault => Err(fault),
            delivery = self.child.listen(on_heartbeat) => delivery,
        }
    }
}
