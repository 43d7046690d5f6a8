//! What a coordinator and a node have alike: their record in etcd, and how they stop.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tracing::{info, warn};
use tryst_runtime::monitor::Metrics;
use tryst_runtime::seal::MemberId;

use super::host::{Change, Clock, Etcd, Lease, Machine, Refusal, Transaction};
use super::records::{Member, Phase, Role};
use super::store::Store;
use super::{coordinator, keys, node};

/// How soon a change in its own state is published.
const TICK: Duration = Duration::from_millis(100);

pub struct Daemon<M: Machine> {
    pub id: MemberId,
    pub store: Store<M::Etcd>,
    pub machine: M,
    pub metrics: Arc<Metrics>,
    /// What it has to say of itself.
    pub member: RefCell<Member>,
    phase: watch::Sender<Phase>,
    pub lease: Cell<Option<Lease>>,
    /// The registered members whose probes have ever reached it.
    once_heard: RefCell<BTreeSet<MemberId>>,
    /// When it last found etcd out of reach, after so long that leases were at risk.
    last_outage: Cell<Option<Duration>>,
}

impl<M: Machine> Daemon<M> {
    pub fn new(member: Member, store: Store<M::Etcd>, machine: M, metrics: Arc<Metrics>) -> Self {
        let (phase, lease, once_heard, last_outage) = Default::default();
        Self {
            id: member.id,
            store,
            machine,
            metrics,
            member: member.into(),
            phase,
            lease,
            once_heard,
            last_outage,
        }
    }

    /// Plays its role until it has been `signalled` to stop, and has drained.
    pub async fn live(&self, mut signalled: impl AsyncFnMut()) {
        let (config, clock, role) = (&self.store.config, &self.store.etcd, self.member.borrow().role);
        let stop = async {
            signalled().await;
            info!(seconds = config.drain.as_secs(), "draining; a second signal cuts this short");
            self.phase.send_replace(Phase::Draining);
            clock.within(config.drain, signalled()).await;
            self.phase.send_replace(Phase::Leaving);
            clock.sleep(config.timeout / 2).await;
        };
        tokio::select! {
            biased;
            never = self.stay_registered() => never,
            () = stop => {}
            () = coordinator::serve(self), if role == Role::Coordinator => {}
            () = node::serve(self), if role == Role::Node => {}
            never = self.store.follow() => never,
        }
        self.leave().await;
    }

    pub fn is_serving(&self) -> bool {
        *self.phase.borrow() == Phase::Serving
    }

    pub async fn draining(&self) {
        self.phase.subscribe().wait_for(|phase| *phase != Phase::Serving).await.ok();
    }

    /// An etcd that wakes from a freeze ends every lease, so that sound members seem to have gone.
    pub fn is_after_outage(&self) -> bool {
        let Store { config, etcd, .. } = &self.store;
        self.last_outage.get().is_some_and(|outage| etcd.uptime() - outage < 2 * config.timeout)
    }

    async fn stay_registered(&self) -> ! {
        let (mut renewed, mut was_up) = (Duration::ZERO, None);
        loop {
            let done = self.register(&mut renewed).await;
            let has_answered = done.as_ref().err().is_none_or(|error| error.is::<Refusal>());
            let now = self.store.etcd.uptime();
            if !has_answered && now - renewed >= self.store.config.timeout / 2 {
                self.last_outage.set(Some(now));
            }
            let is_up = has_answered && self.store.view.borrow().trouble.is_none();
            self.metrics.set("etcd_up", &[], is_up.into());
            match (was_up.replace(done.is_ok()), done) {
                (None | Some(false), Ok(())) => info!("registered in etcd"),
                (None | Some(true), Err(error)) => {
                    warn!(error = format!("{error:#}"), "cannot use etcd; trying on")
                }
                _ => {}
            }
            self.store.etcd.sleep(TICK).await;
        }
    }

    async fn register(&self, renewed: &mut Duration) -> Result<()> {
        let Store { config, etcd, view } = &self.store;
        if let Some(lease) = self.lease.get().filter(|_| etcd.uptime() - *renewed >= config.quickly()) {
            if !etcd.renew(lease).await? {
                warn!("the lease has expired; registering again");
                self.lease.take();
            }
            *renewed = etcd.uptime();
        }
        if self.lease.get().is_none() {
            self.lease.set(Some(etcd.grant().await?));
            *renewed = etcd.uptime();
        }
        let hears = self.machine.hears();
        let misses = self.misses(&hears);
        let member = Member { hears, misses, phase: *self.phase.borrow(), ..self.member.borrow().clone() };
        let is_published = view.borrow().members.get(&self.id) == Some(&member);
        if is_published { Ok(()) } else { self.publish(&member).await }
    }

    fn misses(&self, hears: &BTreeSet<MemberId>) -> BTreeSet<MemberId> {
        let (view, mut once_heard) = (self.store.view.borrow(), self.once_heard.borrow_mut());
        once_heard.extend(hears);
        once_heard.retain(|id| view.members.contains_key(id));
        &*once_heard - hears
    }

    async fn publish(&self, member: &Member) -> Result<()> {
        let lease = self.lease.get().context("it has no lease")?;
        let changes = vec![Change::Lend(keys::member(self.id), serde_json::to_vec(member)?, lease)];
        let transaction = Transaction { changes, ..Transaction::default() };
        self.store.etcd.commit(&transaction, self.store.config.quickly()).await.map(drop)
    }

    /// Says that it goes of its own accord, and ends its lease so that nobody waits for that.
    async fn leave(&self) {
        let member = Member { phase: Phase::Leaving, ..self.member.borrow().clone() };
        if let Some(lease) = self.lease.get().filter(|_| self.store.view.borrow().trouble.is_none()) {
            self.publish(&member).await.ok();
            self.store.etcd.revoke(lease).await.ok();
        }
        info!("stopped");
    }
}
