//! How an actor in Rust takes part in checkpoints.

use anyhow::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tryst_common::saved::{Reader, Writer};

use super::actor::Actor;
use super::process::SharedKernel;
use crate::kernel::{Pass, fresh_seed};

/// No checkpoint is taken while this exists. See [`Actor::unsaved`].
#[must_use = "it has an effect only until it is dropped"]
pub struct Unsaved(SharedKernel);

impl Drop for Unsaved {
    fn drop(&mut self) {
        self.0.unsaved.update(|count| count - 1);
    }
}

impl Actor {
    /// Takes an error from the actor's work. If a checkpoint is the cause, this saves `state` and the actor's random
    /// stream, and the work must then be begun again. Any other error is passed on.
    ///
    /// For a checkpoint, the wait of each actor whose kind [saves its state](super::Kind::saves_state) ends with an
    /// error, though in truth it goes on. From its state the work must come straight back to the same call, with no
    /// other effect. That call's arguments are ignored, and it ends as the first would have.
    ///
    /// ```
    /// # use tryst_node::api::*;
    /// # use anyhow::Result;
    /// #[derive(Default, serde::Serialize, serde::Deserialize)]
    /// struct Sum {
    ///     total: f64,
    ///     is_sending: bool,
    /// }
    ///
    /// async fn add_up(actor: &mut Actor, sum: &mut Sum) -> Result<()> {
    ///     loop {
    ///         if !sum.is_sending {
    ///             sum.total += actor.recv("in").await?.as_float().unwrap_or(0.0);
    ///             sum.is_sending = true;
    ///         }
    ///         actor.send("out", sum.total).await?;
    ///         sum.is_sending = false;
    ///     }
    /// }
    ///
    /// async fn run(mut actor: Actor) -> Result<()> {
    ///     let mut sum = actor.restored()?.unwrap_or_default();
    ///     while let Err(error) = add_up(&mut actor, &mut sum).await {
    ///         actor.save(error, &sum)?;
    ///     }
    ///     Ok(())
    /// }
    /// let kind = Kind::new("sum", run).saves_state();
    /// ```
    #[cold]
    pub fn save(&mut self, error: Error, state: &impl Serialize) -> Result<()> {
        let mut states = self.process.kernel.states.borrow_mut();
        // An error while the work is begun again is a real one.
        if !self.is_resuming() || states.contains_key(&self.process.task) {
            return Err(error);
        }
        Writer(states.entry(self.process.task).or_default()).put(&(&self.random, state))
    }

    /// The state that this task has [saved](Self::save), if the run starts from a checkpoint. Call it once, after
    /// setting up and before the first wait. Until then the actor is told of the ports that it had when it started.
    pub fn restored<S: DeserializeOwned>(&mut self) -> Result<Option<S>> {
        self.with_kernel(|kernel, _| kernel.show_first_ports(false));
        let states = self.process.kernel.states.borrow();
        let Some(bytes) = states.get(&self.process.task) else { return Ok(None) };
        let (random, state) = Reader(bytes).get()?;
        self.random = random;
        Ok(Some(state))
    }

    /// Whether the work is on its way back to a wait, after [`Self::save`] or [`Self::restored`]. What it has done
    /// before that wait, such as a random draw, it must not do again.
    #[inline]
    pub fn is_resuming(&self) -> bool {
        self.with_kernel(|kernel, _| kernel.pass() == Pass::Resuming)
    }

    /// Whether the state that is being [restored](Self::restored) is for a branch of a sweep. Its random streams then go
    /// on afresh, so numbers that were drawn ahead of their use must be dropped.
    pub fn has_fresh_streams(&self) -> bool {
        fresh_seed().is_some()
    }

    /// Puts off checkpoints until the guard is dropped, for a wait to which the work could not come back.
    pub fn unsaved(&self) -> Unsaved {
        self.process.kernel.unsaved.update(|count| count + 1);
        Unsaved(self.process.kernel.clone())
    }
}
