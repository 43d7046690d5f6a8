//! The state that a coordinator and a node both have: a lease and a record in etcd, and a phase of shutdown.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tracing::{info, warn};
use tryst_runtime::monitor::Metrics;
use tryst_runtime::tunnel::MemberId;

use crate::clock::Clock;
use crate::config::Role;
use crate::machine::Machine;
use crate::storage::etcd::Etcd;
use crate::storage::keys;
use crate::storage::records::{Member, Phase, truncated};
use crate::storage::store::Store;
use crate::storage::transaction::{Change, Lease, Refusal, Transaction};

/// How often the member checks whether its lease needs renewing or its record has changed.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(100);

/// A failure of the storage is published once it has lasted this long.
const LASTING: Duration = Duration::from_secs(1);

/// A running coordinator or node. [`serve`](crate::member::serve) drives it.
pub struct Daemon<M: Machine> {
    pub(crate) id: MemberId,
    pub(crate) store: Store<M::Etcd>,
    pub(crate) machine: M,
    pub(crate) metrics: Arc<Metrics>,
    /// The member's own record. Its phase and whom it hears are filled in each time that it is published.
    pub(crate) member: RefCell<Member>,
    phase: watch::Sender<Phase>,
    /// `None` until etcd has granted one, and after it has expired.
    pub(crate) lease: Cell<Option<Lease>>,
    /// The registered members whose probes have ever reached this one.
    once_heard: RefCell<BTreeSet<MemberId>>,
    /// The uptime at which etcd was last found out of reach for so long that leases were at risk.
    last_outage: Cell<Option<Duration>>,
    /// For each run whose call to the storage is failing, the uptime of its first failure and that error. The
    /// member's own check counts as run 0.
    storage_failures: RefCell<BTreeMap<u64, (Duration, String)>>,
}

impl<M: Machine> Daemon<M> {
    /// Makes a daemon that will register as `member`.
    pub fn new(member: Member, store: Store<M::Etcd>, machine: M, metrics: Arc<Metrics>) -> Self {
        Self {
            id: member.id,
            store,
            machine,
            metrics,
            member: member.into(),
            phase: watch::Sender::new(Phase::Serving),
            lease: Cell::new(None),
            once_heard: RefCell::default(),
            last_outage: Cell::new(None),
            storage_failures: RefCell::default(),
        }
    }

    /// Moves through the phases of shutdown after a signal. Returns when the member must exit, drained or
    /// not.
    pub(crate) async fn shut_down_on(&self, mut signalled: impl AsyncFnMut()) {
        let Store { config, etcd: clock, .. } = &self.store;
        signalled().await;
        info!(seconds = config.drain.as_secs(), "draining; a second signal cuts this short");
        self.phase.send_replace(Phase::Draining);
        clock.within(config.drain, signalled()).await;
        self.phase.send_replace(Phase::Leaving);
        // This gives the leader time to see the new phase and to requeue the member's runs.
        clock.sleep(config.timeout / 2).await;
    }

    pub(crate) fn is_serving(&self) -> bool {
        *self.phase.borrow() == Phase::Serving
    }

    /// Waits until the member has been told to stop.
    pub(crate) async fn draining(&self) {
        self.phase.subscribe().wait_for(|phase| *phase != Phase::Serving).await.ok();
    }

    /// Whether etcd was out of reach just now. An etcd that wakes from a freeze ends every lease, so healthy
    /// members then seem to have gone.
    pub(crate) fn had_recent_outage(&self) -> bool {
        let Store { config, etcd, .. } = &self.store;
        self.last_outage.get().is_some_and(|outage| etcd.uptime() - outage < 2 * config.timeout)
    }

    /// Keeps the lease alive and the record current, and logs when that begins to fail or to work.
    pub(crate) async fn stay_registered(&self) -> ! {
        let mut renewed = Duration::ZERO;
        let mut was_up = None;
        loop {
            let done = self.register(&mut renewed).await;
            let has_answered = done.as_ref().err().is_none_or(|error| error.is::<Refusal>());
            let now = self.store.etcd.uptime();
            if !has_answered && now - renewed >= self.store.config.timeout / 2 {
                self.last_outage.set(Some(now));
            }
            let is_up = has_answered && self.store.view.borrow().etcd_error.is_none();
            self.metrics.set("etcd_up", &[], is_up.into());
            match (was_up.replace(done.is_ok()), done) {
                (None | Some(false), Ok(())) => info!("registered in etcd"),
                (None | Some(true), Err(error)) => {
                    warn!(error = format!("{error:#}"), "cannot use etcd; trying on")
                }
                _ => {}
            }
            self.store.etcd.sleep(PUBLISH_INTERVAL).await;
        }
    }

    /// Renews or replaces the lease if that is due, and publishes the record if etcd's differs. `renewed` is
    /// the uptime at the last renewal.
    async fn register(&self, renewed: &mut Duration) -> Result<()> {
        let Store { config, etcd, view, .. } = &self.store;
        if let Some(lease) = self.lease.get().filter(|_| etcd.uptime() - *renewed >= config.short_timeout()) {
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
        let storage_problem = self.storage_problem();
        if self.member.borrow().role == Role::Coordinator {
            self.metrics.set("storage_up", &[], storage_problem.is_none().into());
        }
        let member = Member {
            hears,
            misses,
            storage_problem,
            phase: *self.phase.borrow(),
            ..self.member.borrow().clone()
        };
        let is_published = view.borrow().members.get(&self.id) == Some(&member);
        if is_published { Ok(()) } else { self.publish(&member).await }
    }

    /// Starts to track the failures of one call to the storage, through all its tries.
    pub(crate) fn storage_failure(&self, run: u64) -> StorageFailure<'_, M> {
        StorageFailure { daemon: self, run }
    }

    fn storage_problem(&self) -> Option<String> {
        let failures = self.storage_failures.borrow();
        let (_, error) = failures.values().find(|(since, _)| self.store.etcd.uptime() - *since >= LASTING)?;
        Some(truncated(error))
    }

    /// The registered members that this one once heard, and that are not in `hears` now.
    fn misses(&self, hears: &BTreeSet<MemberId>) -> BTreeSet<MemberId> {
        let view = self.store.view.borrow();
        let mut once_heard = self.once_heard.borrow_mut();
        once_heard.extend(hears);
        once_heard.retain(|id| view.members.contains_key(id));
        &*once_heard - hears
    }

    async fn publish(&self, member: &Member) -> Result<()> {
        let lease = self.lease.get().context("it has no lease")?;
        let changes = vec![Change::PutWithLease(keys::member(self.id), serde_json::to_vec(member)?, lease)];
        let transaction = Transaction { changes, ..Transaction::default() };
        self.store.etcd.commit(&transaction, self.store.config.short_timeout()).await.map(drop)
    }

    /// Publishes that the member leaves on purpose, and revokes its lease so that nobody waits for it to
    /// expire.
    pub(crate) async fn deregister(&self) {
        let member = Member { phase: Phase::Leaving, ..self.member.borrow().clone() };
        if let Some(lease) = self.lease.get().filter(|_| self.store.view.borrow().etcd_error.is_none()) {
            self.publish(&member).await.ok();
            self.store.etcd.revoke(lease).await.ok();
        }
        info!("stopped");
    }
}

/// The member's record shows the failure until this is dropped.
pub(crate) struct StorageFailure<'a, M: Machine> {
    daemon: &'a Daemon<M>,
    run: u64,
}

impl<M: Machine> StorageFailure<'_, M> {
    pub fn note(&self, error: &anyhow::Error) {
        let error = format!("{error:#}");
        let mut failures = self.daemon.storage_failures.borrow_mut();
        // Later errors may differ in a request's id, and each change would be another write to etcd.
        failures.entry(self.run).or_insert_with(|| {
            warn!(run = self.run, error, "cannot use the storage; trying on");
            (self.daemon.store.etcd.uptime(), error)
        });
    }
}

impl<M: Machine> Drop for StorageFailure<'_, M> {
    fn drop(&mut self) {
        self.daemon.storage_failures.borrow_mut().remove(&self.run);
    }
}
