//! A dataflow composite, which takes and gives a fixed number of values on each port in each firing.

use std::sync::Arc;

use anyhow::Result;
use tryst_common::model::{Dataflow, TICK, inner_port};
use tryst_node::api::{Actor, Firings, Value};

pub async fn run(actor: Actor, dataflow: Arc<Dataflow>) -> Result<()> {
    let mut firings = Firings::new(actor).with_process_event(dataflow.process);
    let round = async |firings: &mut Firings, number: &mut i64| {
        let goes_on = match *number {
            0 => pass_initial_values(firings, &dataflow).await?,
            number => fire(firings, &dataflow, number).await?,
        };
        *number += 1;
        Ok(goes_on && *number <= dataflow.firings)
    };
    Firings::repeat(&mut firings, 0, round).await
}

/// Says whether the composite is to fire.
async fn pass_initial_values(firings: &mut Firings, dataflow: &Dataflow) -> Result<bool> {
    for (port, _) in &dataflow.outputs {
        for _ in 0..dataflow.initial.get(port).copied().unwrap_or(0) {
            let value = firings.step(async |actor| actor.recv(&inner_port(port)).await).await?;
            firings.send(port, value).await?;
        }
    }
    Ok(!firings.is_futile())
}

/// Says whether the composite may fire again.
async fn fire(firings: &mut Firings, dataflow: &Dataflow, number: i64) -> Result<bool> {
    let mut inward = Vec::new();
    for (port, rate) in &dataflow.inputs {
        if firings.width(port)? > 0 {
            inward.push((inner_port(port), firings.take_several(port, *rate).await?));
        }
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
        firings.step(async |actor| actor.run_inside(&[]).await).await?;
    }
    let outward = collect_outputs(firings, dataflow).await?;
    firings.end().await?;

    let is_last = outward.iter().any(|(port, value)| dataflow.until.contains(port) && *value == true.into());
    for (port, value) in outward {
        let is_absent = dataflow.has_absence && value.is_nil();
        if !is_absent {
            firings.send(port, value).await?;
        }
    }
    Ok(!is_last)
}

/// Receives one firing's values from the inside, each with the output that it is for.
async fn collect_outputs<'a>(
    firings: &mut Firings,
    dataflow: &'a Dataflow,
) -> Result<Vec<(&'a String, Value)>> {
    let mut outward = Vec::new();
    for (port, rate) in &dataflow.outputs {
        let inner = inner_port(port);
        if firings.width(&inner)? > 0 {
            for _ in 0..*rate {
                outward.push((port, firings.step(async |actor| actor.recv(&inner).await).await?));
            }
        }
    }
    Ok(outward)
}
