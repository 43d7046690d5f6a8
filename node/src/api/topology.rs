//! Topology changes from Rust. Each is queued, and applied before time next advances.

use std::sync::Arc;

use anyhow::{Result, bail};
use tryst_common::value::Value;
use tryst_common::wire::Change;

use super::actor::Actor;
use crate::kernel::Connection;

impl Actor {
    async fn queue(&mut self, change: Change) -> Result<()> {
        self.perform(|kernel, pid| kernel.queue_change(pid, change, None), |_, _| ()).await
    }

    /// Adds an actor, such as `stage[7]`, to a group that has a `count`. `params` is a table, or `()`.
    ///
    /// Like the other changes of topology it needs `rewires = true`, and takes effect before time next advances.
    pub async fn create(&mut self, name: &str, params: impl Into<Value>) -> Result<()> {
        let params = match params.into() {
            Value::Nil => Arc::default(),
            Value::Table(params) => params,
            other => bail!("an actor's parameters must be a table, not {other}"),
        };
        self.queue(Change::Create { name: name.to_owned(), params }).await
    }

    /// Ends an actor, and removes its channels.
    pub async fn remove(&mut self, name: &str) -> Result<()> {
        self.queue(Change::Remove { name: name.to_owned() }).await
    }

    /// Adds a channel between two ports, each written as `actor.port`.
    pub async fn connect(&mut self, from: &str, to: &str, connection: Connection) -> Result<()> {
        let kind = self.with_kernel(|kernel, _| kernel.channel_kind(connection))?;
        self.queue(Change::Connect { from: from.to_owned(), to: to.to_owned(), kind }).await
    }

    /// Removes the channels between two ports, and the values that they hold.
    pub async fn disconnect(&mut self, from: &str, to: &str) -> Result<()> {
        self.queue(Change::Disconnect { from: from.to_owned(), to: to.to_owned() }).await
    }
}
