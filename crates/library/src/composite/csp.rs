//! A CSP composite. Each firing passes the inputs in, lets the inside run until nothing there can go on, and passes
//! on what came out.

use anyhow::Result;
use tryst_common::model::inner_port;
use tryst_node::api::{Actor, Fire, Firing};

struct CspComposite {
    outputs: Vec<String>,
    /// How many of the firing's inputs have been passed in.
    passed_in: usize,
}

pub async fn run(actor: Actor, outputs: Vec<String>) -> Result<()> {
    actor.fire_and_save(CspComposite { outputs, passed_in: 0 }, |body| &mut body.passed_in).await
}

impl Fire for CspComposite {
    fn is_resumable(&self) -> bool {
        true
    }

    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        let inputs: Vec<_> = firing.inputs().map(|(port, value)| (inner_port(port), value.clone())).collect();
        let actor = firing.actor()?;
        for (port, value) in inputs.into_iter().skip(self.passed_in) {
            // A send that a checkpoint has held goes on, even if its channel has gone since.
            if actor.width(&port) > 0 || actor.is_resuming() {
                actor.send(&port, value).await?;
            }
            self.passed_in += 1;
        }
        let produced = actor.run_inside(&self.outputs).await?;
        self.passed_in = 0;
        for (port, count) in self.outputs.iter().zip(produced) {
            for _ in 0..count {
                let actor = firing.actor()?;
                let value = actor.recv(&inner_port(port)).await?;
                if actor.width(port) > 0 {
                    firing.output(port, value)?;
                }
            }
        }
        Ok(())
    }

    /// A composite without inputs fires once, since nothing could wake its inside again.
    async fn postfire(&mut self, firing: &mut Firing) -> Result<bool> {
        Ok(firing.inputs().next().is_some())
    }
}
