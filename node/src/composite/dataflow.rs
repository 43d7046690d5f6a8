//! A composite that takes and gives a fixed number of values in each firing.

use std::sync::Arc;

use anyhow::Result;
use tryst_common::model::{Dataflow, TICK, inner_port};

use crate::api::{Actor, Stage};

pub async fn run_dataflow(actor: Actor, dataflow: Arc<Dataflow>) -> Result<()> {
    let mut stage = Stage::new(actor);
    stage.has_process = dataflow.process;
    let connected: Vec<_> = dataflow.inputs.iter().filter(|(port, _)| stage.actor.width(port) > 0).collect();
    for firing in (1..=dataflow.firings).take(if stage.is_futile() { 0 } else { usize::MAX }) {
        let mut inward = Vec::new();
        for (port, rate) in &connected {
            inward.push((inner_port(port), stage.take_several(port, *rate).await?));
        }
        stage.begin().await?;
        for (port, values) in inward.into_iter().chain([(inner_port(TICK), vec![firing.into()])]) {
            for value in values {
                stage.send(&port, value).await?;
            }
        }
        if dataflow.settles {
            stage.actor.await_inside().await?;
        }
        let mut outward = Vec::new();
        for (port, rate) in &dataflow.outputs {
            let inner = inner_port(port);
            for _ in 0..if stage.actor.width(&inner) > 0 { *rate } else { 0 } {
                outward.push((port, stage.actor.recv(&inner).await?));
            }
        }
        stage.end().await?;
        for (port, value) in outward {
            stage.send(port, value).await?;
        }
    }
    Ok(())
}
