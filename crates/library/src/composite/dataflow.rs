//! A dataflow composite, which takes and gives a fixed number of values on each port in each firing.

use std::sync::Arc;

use anyhow::Result;
use tryst_common::model::{Dataflow, TICK, inner_port};
use tryst_node::api::{Actor, Firings, Value};

pub async fn run(actor: Actor, dataflow: Arc<Dataflow>) -> Result<()> {
    let mut firings = Firings::new(actor).with_process_event(dataflow.process);
    let inputs: Vec<_> = dataflow.inputs.iter().filter(|(port, _)| firings.actor.width(port) > 0).collect();
    for (port, _) in &dataflow.outputs {
        for _ in 0..dataflow.initial.get(port).copied().unwrap_or(0) {
            let value = firings.actor.recv(&inner_port(port)).await?;
            firings.send(port, value).await?;
        }
    }
    if firings.is_futile() {
        return Ok(());
    }
    for number in 1..=dataflow.firings {
        let mut inward = Vec::new();
        for (port, rate) in &inputs {
            inward.push((inner_port(port), firings.take_several(port, *rate).await?));
        }
        // The inside also gets the number of each firing, on its `tick`.
        inward.push((inner_port(TICK), vec![number.into()]));

        firings.begin().await?;
        for (port, values) in inward {
            for value in values {
                firings.send(&port, value).await?;
            }
        }
        if dataflow.settles {
            firings.actor.run_inside(&[]).await?;
        }
        let outward = collect_outputs(&mut firings.actor, &dataflow).await?;
        firings.end().await?;

        let is_last =
            outward.iter().any(|(port, value)| dataflow.until.contains(port) && *value == true.into());
        for (port, value) in outward {
            let is_absent = dataflow.has_absence && value.is_nil();
            if !is_absent {
                firings.send(port, value).await?;
            }
        }
        if is_last {
            break;
        }
    }
    Ok(())
}

/// Receives one firing's values from the inside, each with the output that it is for.
async fn collect_outputs<'a>(actor: &mut Actor, dataflow: &'a Dataflow) -> Result<Vec<(&'a String, Value)>> {
    let mut outward = Vec::new();
    for (port, rate) in &dataflow.outputs {
        let inner = inner_port(port);
        if actor.width(&inner) > 0 {
            for _ in 0..*rate {
                outward.push((port, actor.recv(&inner).await?));
            }
        }
    }
    Ok(outward)
}
