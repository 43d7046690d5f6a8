//! etcd, and a view that follows it.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::config::Config;
use super::host::{Etcd, Transaction, Verdict};
use super::view::View;

pub const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);

pub struct Store<E> {
    pub config: Rc<Config>,
    pub etcd: E,
    pub view: watch::Sender<View>,
}

impl<E: Etcd> Store<E> {
    pub fn new(config: Rc<Config>, etcd: E) -> Self {
        let view = View { trouble: Some("etcd has not answered yet".to_owned()), ..View::default() };
        Self { config, etcd, view: watch::Sender::new(view) }
    }

    pub async fn commit(&self, transaction: &Transaction) -> Result<Verdict> {
        self.etcd.commit(transaction, self.config.timeout).await
    }

    /// Keeps the view current, for ever.
    pub async fn follow(&self) -> ! {
        loop {
            let Err(error) = self.etcd.follow(&self.view).await;
            self.view.send_modify(|view| view.trouble = Some(format!("{error:#}")));
            self.etcd.sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    /// Waits until the view gives something.
    pub async fn until<T>(&self, mut look: impl FnMut(&View) -> Option<T>) -> T {
        let mut views = self.view.subscribe();
        loop {
            if let Some(found) = look(&views.borrow_and_update()) {
                return found;
            }
            views.changed().await.expect("the store keeps the sender");
        }
    }

    pub async fn once(&self, mut holds: impl FnMut(&View) -> bool) {
        self.until(|view| holds(view).then_some(())).await;
    }
}
