//! A composite that takes and gives a fixed number of values in each firing.

use std::sync::Arc;

use anyhow::Result;
use tryst_common::model::{Dataflow, TICK, inner_port};
use tryst_node::{Actor, Firings};

pub async fn run_dataflow(actor: Actor, dataflow: Arc<Dataflow>) -> Result<()> {
    let mut firings = Firings::new(actor);
    firings.has_process = dataflow.process;
    let connected: Vec<_> =
        dataflow.inputs.iter().filter(|(port, _)| firings.actor.width(port) > 0).collect();
    for (port, _) in &dataflow.outputs {
        for _ in 0..dataflow.initial.get(port).copied().unwrap_or(0) {
            let value = firings.actor.recv(&inner_port(port)).await?;
            firings.send(port, value).await?;
        }
    }
    for firing in (1..=dataflow.firings).take(if firings.is_futile() { 0 } else { usize::MAX }) {
        let mut inward = Vec::new();
        for (port, rate) in &connected {
            inward.push((inner_port(port), firings.take_several(port, *rate).await?));
        }
        firings.begin().await?;
        for (port, values) in inward.into_iter().chain([(inner_port(TICK), vec![firing.into()])]) {
            for value in values {
                firings.send(&port, value).await?;
            }
        }
        if dataflow.settles {
            firings.actor.await_inside().await?;
        }
        let mut outward = Vec::new();
        for (port, rate) in &dataflow.outputs {
            let inner = inner_port(port);
            for _ in 0..if firings.actor.width(&inner) > 0 { *rate } else { 0 } {
                outward.push((port, firings.actor.recv(&inner).await?));
            }
        }
        firings.end().await?;
        let is_last =
            outward.iter().any(|(port, value)| dataflow.until.contains(port) && *value == true.into());
        for (port, value) in outward.into_iter().filter(|(_, value)| !dataflow.has_absence || !value.is_nil())
        {
            firings.send(port, value).await?;
        }
        if is_last {
            break;
        }
    }
    Ok(())
}
