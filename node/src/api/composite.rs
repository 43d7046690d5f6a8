//! The one operation that is only for the actor that stands for a composite.

use anyhow::{Result, ensure};
use tryst_common::model::{Behaviour, inner_port};

use super::actor::Actor;
use crate::kernel::Kernel;

impl Actor {
    /// Lets the actors inside a composite run until none can go on, even with time. Gives the number of
    /// values that they have left for each of these outputs of the composite.
    ///
    /// It is an error unless this actor stands for a composite with a director of its own.
    pub async fn run_inside(&mut self, outputs: &[String]) -> Result<Vec<usize>> {
        let is_composite = self.with_group(|group| {
            matches!(group.behaviour, Behaviour::CspComposite(_) | Behaviour::Dataflow(_))
        });
        ensure!(is_composite, "only a composite has an inside to run");
        let begin = |kernel: &mut Kernel, pid| {
            kernel.await_inside(pid);
            Ok(())
        };
        // The inside is quiescent now, so the counts are the same on every placement.
        let count = |kernel: &mut Kernel, pid| {
            let held = |output: &String| {
                kernel.port(pid, &inner_port(output)).map_or(0, |port| kernel.backlog(port))
            };
            outputs.iter().map(held).collect()
        };
        self.perform(begin, count).await
    }
}
