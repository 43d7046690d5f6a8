//! All that the cluster's logic needs from outside: a clock, etcd and processes. The logic itself does
//! no I/O, so the tests can run it on a simulated cluster.
#![allow(async_fn_in_trait, reason = "a member is one thread")]

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tryst_common::model::NodeId;
use tryst_common::wire::Epoch;
use tryst_runtime::child::Fault;
use tryst_runtime::meters::Readings;
use tryst_runtime::seal::MemberId;
use tryst_runtime::transport::Routes;

use super::delivery::{Delivery, Job};
use super::view::View;

pub trait Clock {
    /// It never goes back.
    fn uptime(&self) -> Duration;

    /// In milliseconds since 1970.
    fn date(&self) -> u64;

    async fn sleep(&self, duration: Duration);

    async fn within<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.sleep(patience) => None,
        }
    }
}

pub type Lease = i64;

/// Keys are without the cluster's prefix. A call that has failed may yet take effect.
pub trait Etcd: Clock {
    /// The most bytes in one value.
    fn piece_size(&self) -> usize;

    async fn commit(&self, transaction: &Transaction, patience: Duration) -> Result<Verdict>;

    /// Writes to a key, and returns how often that has been done.
    async fn count(&self, key: &str) -> Result<u64>;

    /// The first values in a range: at least one if there is any, and no more than `most`.
    async fn values(&self, keys: Range<String>, most: usize, patience: Duration) -> Result<Vec<Vec<u8>>>;

    async fn grant(&self) -> Result<Lease>;

    /// Says whether the lease still held.
    async fn renew(&self, lease: Lease) -> Result<bool>;

    async fn revoke(&self, lease: Lease) -> Result<()>;

    /// Fills the view afresh, and keeps it current for as long as it can.
    async fn follow(&self, view: &watch::Sender<View>) -> Result<Infallible>;
}

/// Changes that are made together, or not at all.
#[derive(Clone, Default)]
pub struct Transaction {
    /// The leader of this term must still lead.
    pub term: Option<i64>,
    pub guard: Option<Guard>,
    pub changes: Vec<Change>,
}

#[derive(Clone)]
pub enum Guard {
    /// The key has been written this often; with 0, it is absent.
    Writes(String, i64),
    Exists(String),
    /// No key begins so.
    NoneUnder(String),
}

#[derive(Clone)]
pub enum Change {
    Put(String, Vec<u8>),
    /// The key goes when the lease does.
    Lend(String, Vec<u8>, Lease),
    Delete(String),
    /// Every key that begins so.
    DeleteAll(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Applied,
    /// The guard did not hold.
    Outdated,
    /// The term is over.
    Deposed,
}

/// An error with which etcd has answered a call. Trying again does not help until its operator acts.
#[derive(Debug)]
pub enum Refusal {
    Full,
    Denied,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Full => {
                "the store is full: etcd has reached its quota; free space with `tryst delete ID`, \
                 then compact etcd, defragment it and disarm its alarm, as docs/cluster.md shows"
            }
            Self::Denied => "permission denied",
        })
    }
}

impl std::error::Error for Refusal {}

/// Where a member runs.
pub trait Machine {
    type Etcd: Etcd;
    type Process: Process;

    /// The members whose probes reach it.
    fn hears(&self) -> BTreeSet<MemberId>;

    fn start_director(&self, epoch: Epoch, routes: Routes, job: Job) -> Result<Self::Process>;

    fn start_worker(&self, epoch: Epoch, routes: Routes, node: NodeId) -> Result<Self::Process>;
}

/// A director or a worker, with its connections. Dropping it ends it.
pub trait Process {
    /// A director's next delivery; a worker makes none. `on_beat` says whether to interrupt it.
    async fn listen(&mut self, on_beat: impl FnMut(Readings) -> bool) -> Result<Delivery, Fault>;
}
