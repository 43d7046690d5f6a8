//! The actors that stand for composites with a director of their own. The inside's actors are
//! ordinary processes, on any node, joined to these by ports that users cannot name.

mod dataflow;
mod ptides;

use anyhow::Result;
use tryst_common::model::{Behaviour, inner_port};
use tryst_node::{Actor, Coroutine, Fire, Firing};

use self::dataflow::run_dataflow;
use self::ptides::run_platform;

/// Passes its inputs in, lets the inside run to real deadlock, and passes on what came out.
struct CspComposite {
    outputs: Vec<String>,
}

/// Makes the body of a composite with a director of its own.
pub fn start_composite(behaviour: &Behaviour, actor: Actor) -> Coroutine {
    match behaviour {
        Behaviour::CspComposite(outputs) => Box::pin(run_csp_composite(actor, outputs.clone())),
        Behaviour::Dataflow(dataflow) => Box::pin(run_dataflow(actor, dataflow.clone())),
        Behaviour::Platform(platform) => Box::pin(run_platform(actor, platform.clone())),
        Behaviour::Kind(_) | Behaviour::Script(_) => {
            unreachable!("the executor starts kinds and scripts itself")
        }
    }
}

async fn run_csp_composite(actor: Actor, outputs: Vec<String>) -> Result<()> {
    actor.fire_repeatedly(CspComposite { outputs }).await
}

impl Fire for CspComposite {
    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        for (port, value, _) in firing.exchange.taken.clone() {
            let inward = inner_port(&port);
            if firing.actor.width(&inward) > 0 {
                firing.actor.send(&inward, value).await?;
            }
        }
        firing.actor.await_inside().await?;
        let produced: Vec<_> =
            self.outputs.iter().map(|port| firing.actor.backlog(&inner_port(port))).collect();
        for (port, count) in self.outputs.iter().zip(produced) {
            for _ in 0..count {
                let value = firing.actor.recv(&inner_port(port)).await?;
                if firing.actor.width(port) > 0 {
                    firing.output(port, value)?;
                }
            }
        }
        Ok(())
    }

    /// Without an input, nothing could wake the inside again.
    async fn postfire(&mut self, firing: &mut Firing) -> Result<bool> {
        Ok(!firing.exchange.taken.is_empty())
    }
}
