//! The actors that stand for composites with a director of their own. The inside's actors are
//! ordinary processes, on any node, joined to these by ports that users cannot name.

mod dataflow;
mod ptides;

use anyhow::Result;
use tryst_common::model::inner_port;

pub use self::dataflow::run_dataflow;
pub use self::ptides::run_platform;
use crate::api::{Actor, Fire, Firing};

/// Passes its inputs in, lets the inside run to real deadlock, and passes on what came out.
struct Enclosure {
    outputs: Vec<String>,
}

pub async fn run_enclosure(actor: Actor, outputs: Vec<String>) -> Result<()> {
    actor.fire_repeatedly(Enclosure { outputs }).await
}

impl Fire for Enclosure {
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
