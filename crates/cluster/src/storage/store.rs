//! Pairs a client of etcd with a [`View`] that it keeps current, and lets callers wait for that view to
//! change.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::bucket::Bucket;
use super::etcd::Etcd;
use super::transaction::{CommitResult, Transaction};
use super::view::View;
use crate::config::Config;

/// How long to wait before a failed call to etcd is tried again.
pub(crate) const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);

/// A process's access to the cluster's state: reads come from the view, and writes go to etcd and the bucket.
pub struct Store<E> {
    pub(crate) config: Rc<Config>,
    pub(crate) etcd: E,
    pub(crate) bucket: Box<dyn Bucket>,
    pub(crate) view: watch::Sender<View>,
}

impl<E: Etcd> Store<E> {
    /// Makes a store with an empty view. The client or member that takes the store fills the view.
    pub fn new(config: Rc<Config>, etcd: E, bucket: Box<dyn Bucket>) -> Self {
        let view = View { etcd_error: Some("etcd has not answered yet".to_owned()), ..View::default() };
        Self { config, etcd, bucket, view: watch::Sender::new(view) }
    }

    /// Tries a transaction once, within the cluster's timeout.
    pub(crate) async fn commit(&self, transaction: &Transaction) -> Result<CommitResult> {
        self.etcd.commit(transaction, self.config.timeout).await
    }

    /// Keeps the view current for ever, reloading it after each error.
    pub(crate) async fn keep_current(&self) -> ! {
        loop {
            let Err(error) = self.etcd.follow(&self.view).await;
            self.view.send_modify(|view| view.etcd_error = Some(format!("{error:#}")));
            self.etcd.sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    /// Calls `look` now and after each change of the view, until it returns a value.
    pub(crate) async fn wait_for<T>(&self, mut look: impl FnMut(&View) -> Option<T>) -> T {
        let mut views = self.view.subscribe();
        loop {
            if let Some(found) = look(&views.borrow_and_update()) {
                return found;
            }
            views.changed().await.expect("the store keeps the sender");
        }
    }

    /// Waits until `holds` is true of the view.
    pub(crate) async fn wait_until(&self, mut holds: impl FnMut(&View) -> bool) {
        self.wait_for(|view| holds(view).then_some(())).await;
    }
}
