//! What an actor leaves open for `tryst explore`, and what it publishes for the model's properties.

use anyhow::Result;
use tryst_common::text::brief;
use tryst_common::value::Value;

use super::actor::Actor;
use super::distribution::Distribution;
use crate::kernel::Kernel;

impl Actor {
    /// One of the numbers below `count`. A run draws it, and `tryst explore` tries each.
    ///
    /// ```
    /// # use tryst_node::api::*;
    /// # use anyhow::Result;
    /// /// Sends each value one way or the other, after some time, unless it drops the value.
    /// async fn switch(mut actor: Actor) -> Result<()> {
    ///     loop {
    ///         let value = actor.recv("in").await?;
    ///         let (port, time) = (["left", "right"][actor.either(2)?], actor.between(1.0, 3.0)?);
    ///         actor.delay(time).await?;
    ///         if !actor.maybe(0.01)? {
    ///             actor.send(port, value).await?;
    ///         }
    ///     }
    /// }
    /// # let _ = Kind::new("switch", switch);
    /// ```
    pub fn either(&mut self, count: usize) -> Result<usize> {
        // What a body draws on its way back to a wait is not used.
        if self.is_resuming() {
            return Ok(0);
        }
        self.with_kernel(|kernel, pid| kernel.either(pid, count, |picked| picked.to_string()))
    }

    /// Whether a fault with this chance happens. `tryst explore` tries both, within the model's budget of faults.
    pub fn maybe(&mut self, chance: f64) -> Result<bool> {
        Ok(!self.is_resuming() && self.with_kernel(|kernel, pid| kernel.maybe(pid, chance))?)
    }

    /// A duration from `low` to `high`. `tryst explore` tries the ends, and the values at which the order of events changes.
    pub fn between(&mut self, low: f64, high: f64) -> Result<f64> {
        if self.is_resuming() {
            return Ok(high);
        }
        self.with_kernel(|kernel, pid| kernel.between(pid, low, high))
    }

    /// A duration from a distribution, which a run draws from the actor's own stream. If the distribution has limits,
    /// `tryst explore` takes it for a range, as in [`Self::between`].
    #[inline]
    pub fn vary(&mut self, distribution: &Distribution) -> Result<f64> {
        match *distribution {
            Distribution::Constant(duration) => Ok(duration),
            _ if self.with_kernel(|kernel, _| kernel.is_steered()) => self.vary_as_scheduled(distribution),
            _ => Ok(distribution.draw(self.random())),
        }
    }

    #[cold]
    fn vary_as_scheduled(&mut self, distribution: &Distribution) -> Result<f64> {
        let [low, high] = distribution.range();
        match distribution.listed_values() {
            _ if high.is_infinite() => Ok(distribution.draw(self.random())),
            Some(values) if !self.is_resuming() => {
                let describe = |picked| brief(values[picked]);
                Ok(values[self.with_kernel(|kernel, pid| kernel.either(pid, values.len(), describe))?])
            }
            _ => self.between(low, high),
        }
    }

    /// Sets a value that the model's `[properties]` can read. Nil takes it back.
    pub fn publish(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        if self.is_resuming() {
            return Ok(());
        }
        self.with_kernel(|kernel, pid| kernel.publish(pid, name, value.into()))
    }

    /// Promises that the actor does nothing from now on but receive on one port for ever, and that the order in which
    /// values come makes no difference to it. `tryst explore` then tries only one order. Call it while setting up.
    pub fn absorb(&mut self) {
        self.with_kernel(Kernel::note_absorbing);
    }

    /// Marks a point that a sound model comes to again and again. A loop without one is then a fault for `tryst explore`.
    pub fn progress(&mut self) {
        if !self.is_resuming() {
            self.with_kernel(Kernel::progress);
        }
    }
}
