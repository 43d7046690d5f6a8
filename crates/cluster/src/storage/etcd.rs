//! The calls that the cluster makes to etcd, as a trait, so that tests can put a simulated etcd behind it.
#![allow(async_fn_in_trait, reason = "a member is one thread")]

use std::convert::Infallible;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::transaction::{CommitResult, Lease, Transaction};
use super::view::View;
use crate::clock::Clock;

/// A client of etcd. Keys are given without the cluster's prefix. A call that has returned an error may still
/// take effect, since the request can arrive after the caller has given up.
pub trait Etcd: Clock {
    /// Applies a transaction if its term and its condition hold.
    async fn commit(&self, transaction: &Transaction, time_limit: Duration) -> Result<CommitResult>;

    /// Writes to a key, and returns how often it has been written. No two callers get the same number.
    async fn count(&self, key: &str) -> Result<u64>;

    /// The first values in a range of keys: at least one if there is any, and no more than `most`.
    async fn values(&self, keys: Range<String>, most: usize, time_limit: Duration) -> Result<Vec<Vec<u8>>>;

    /// Takes a new lease that lasts for the cluster's timeout.
    async fn grant(&self) -> Result<Lease>;

    /// Extends a lease. Returns `false` if it had already expired.
    async fn renew(&self, lease: Lease) -> Result<bool>;

    /// Ends a lease now, which deletes its keys.
    async fn revoke(&self, lease: Lease) -> Result<()>;

    /// Reloads the view from etcd, and then applies each change to it until the watch fails.
    async fn follow(&self, view: &watch::Sender<View>) -> Result<Infallible>;
}
