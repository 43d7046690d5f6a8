//! What a coordinator and a node have alike: their ports, their record in etcd, and how they stop.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use etcd_client::{Error, PutOptions};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tryst_common::seal::MemberId;
use tryst_common::wire::VERSION;

use super::config::{Config, split_port};
use super::front::Front;
use super::probes::probe_all;
use super::records::{Member, Phase, Role, brief};
use super::store::Store;
use crate::engine::runtime;
use crate::monitor::{Metrics, http};

/// How soon a change in its own state is published.
const TICK: Duration = Duration::from_millis(100);

pub struct Daemon {
    pub id: MemberId,
    pub store: Store,
    pub front: Arc<Front>,
    pub metrics: Arc<Metrics>,
    /// What it has to say of itself.
    pub member: RefCell<Member>,
    pub phase: watch::Sender<Phase>,
    pub lease: Cell<Option<i64>>,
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

impl Daemon {
    /// Runs until `work` returns, which it should once the daemon is draining and has nothing left.
    pub fn run(config: Config, role: Role, work: impl AsyncFnOnce(&Self)) -> Result<()> {
        start_logs(&config);
        let runtime = runtime()?;
        let result = runtime.block_on(async {
            let (mut terminate, mut interrupt) =
                (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let mut signalled =
                async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
            let daemon = Self::listen(config, role).await?;
            let config = &daemon.store.config;
            let stop = async {
                signalled().await;
                info!(seconds = config.drain.as_secs(), "draining; a second signal cuts this short");
                daemon.phase.send_replace(Phase::Draining);
                timeout(config.drain, signalled()).await.ok();
                daemon.phase.send_replace(Phase::Leaving);
                sleep(config.timeout / 2).await;
            };
            tokio::select! {
                () = work(&daemon) => {}
                () = stop => {}
                never = daemon.store.follow() => never,
                never = daemon.stay_registered() => never,
                never = probe_all(&daemon.store, daemon.id) => never,
            }
            daemon.leave().await;
            Ok(())
        });
        // A name lookup may still be under way.
        runtime.shutdown_background();
        result
    }

    async fn listen(config: Config, role: Role) -> Result<Self> {
        let own = &config.addresses;
        let port = TcpListener::bind(own.bind)
            .await
            .with_context(|| format!("cannot listen on {}; change `bind`", own.bind))?;
        let web = TcpListener::bind(own.metrics)
            .await
            .with_context(|| format!("cannot listen on {}; change `metrics`", own.metrics))?;
        let bound = port.local_addr()?;
        let address = match own.advertise.as_deref().and_then(split_port) {
            Some((host, port)) if host.contains(':') => format!("[{host}]:{}", port.unwrap_or(bound.port())),
            Some((host, port)) => format!("{host}:{}", port.unwrap_or(bound.port())),
            None => bound.to_string(),
        };
        // Small enough for any JSON reader to keep exact.
        let id = getrandom::u64().map_err(|error| anyhow::anyhow!("no random numbers: {error}"))? >> 11;
        let member = Member {
            id,
            role,
            name: brief(own.name.as_ref().unwrap_or(&address)),
            address,
            metrics: web.local_addr()?.to_string(),
            version: VERSION.to_owned(),
            proof: Member::prove(id, &config.key),
            slots: if role == Role::Node { config.slots } else { 0 },
            ..Member::default()
        };
        info!(name = member.name, %bound, advertised = member.address, metrics = member.metrics, version = VERSION, "listening");
        let metrics = Arc::new(Metrics::default());
        let (front, store) =
            (Front::new(id, config.key, config.timeout, metrics.clone()), Store::new(config));
        let (views, key) = (store.view.subscribe(), store.config.key);
        let readiness = move || {
            let view = views.borrow();
            match (&view.trouble, view.members.get(&id)) {
                (Some(trouble), _) => Err(trouble.clone()),
                (_, None) => Err("it is not registered in etcd".to_owned()),
                (_, Some(own)) if own.role == Role::Node || own.phase != Phase::Serving => {
                    view.standing(own, &key).1.map_or(Ok(()), Err)
                }
                _ => Ok(()),
            }
        };
        tokio::spawn(front.clone().serve(port));
        tokio::spawn(http::serve(web, metrics.clone(), readiness));
        Ok(Self {
            id,
            store,
            front,
            metrics,
            member: member.into(),
            phase: watch::Sender::default(),
            lease: Cell::default(),
        })
    }

    pub fn is_serving(&self) -> bool {
        *self.phase.borrow() == Phase::Serving
    }

    pub async fn draining(&self) {
        self.phase.subscribe().wait_for(|phase| *phase != Phase::Serving).await.ok();
    }

    async fn stay_registered(&self) -> ! {
        let (mut renewed, mut was_up) = (Instant::now(), None);
        loop {
            let done = self.register(&mut renewed).await;
            let is_up = done.is_ok() && self.store.view.borrow().trouble.is_none();
            self.metrics.set("etcd_up", &[], is_up.into());
            match (was_up.replace(done.is_ok()), done) {
                (None | Some(false), Ok(())) => info!("registered in etcd"),
                (None | Some(true), Err(error)) => {
                    warn!(error = format!("{error:#}"), "cannot use etcd; trying on")
                }
                _ => {}
            }
            sleep(TICK).await;
        }
    }

    async fn register(&self, renewed: &mut Instant) -> Result<()> {
        let store = &self.store;
        if let Some(lease) = self.lease.get().filter(|_| renewed.elapsed() >= store.quickly()) {
            let renew = async |mut client: etcd_client::Client| match client.lease_keep_alive(lease).await {
                Err(Error::LeaseKeepAliveError(_)) => Ok(None),
                kept => kept.map(|_| Some(lease)),
            };
            self.lease.set(store.call(store.quickly(), renew).await?);
            *renewed = Instant::now();
            if self.lease.get().is_none() {
                warn!("the lease has expired; registering again");
            }
        }
        if self.lease.get().is_none() {
            let seconds = store.config.timeout.as_secs() as i64;
            let granted = store
                .call(store.config.timeout, async |mut client| client.lease_grant(seconds, None).await)
                .await?;
            self.lease.set(Some(granted.id()));
            *renewed = Instant::now();
        }
        let member =
            Member { hears: self.front.hears(), phase: *self.phase.borrow(), ..self.member.borrow().clone() };
        let is_published = store.view.borrow().members.get(&self.id) == Some(&member);
        if is_published { Ok(()) } else { self.publish(&member).await }
    }

    async fn publish(&self, member: &Member) -> Result<()> {
        let (key, value) = (self.store.live("members", self.id), serde_json::to_vec(member)?);
        let options = PutOptions::new().with_lease(self.lease.get().context("it has no lease")?);
        self.store
            .call(self.store.quickly(), async |mut client| client.put(key, value, Some(options)).await)
            .await
            .map(drop)
    }

    /// Says that it goes of its own accord, and ends its lease so that nobody waits for that.
    async fn leave(&self) {
        let member = Member { phase: Phase::Leaving, ..self.member.borrow().clone() };
        if let Some(lease) = self.lease.get().filter(|_| self.store.view.borrow().trouble.is_none()) {
            self.publish(&member).await.ok();
            self.store
                .call(self.store.quickly(), async |mut client| client.lease_revoke(lease).await)
                .await
                .ok();
        }
        info!("stopped");
    }
}
