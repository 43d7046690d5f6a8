//! What an actor reports at an orderly end of the run.

use anyhow::{Result, anyhow};
use tryst_common::value::Value;

use super::actor::Actor;

/// The calls that are left to an actor in [`Actor::on_finish`]: it can write output, but not wait.
pub struct Finish(Actor);

impl Finish {
    /// Writes a named value to the run's output.
    pub fn record(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        self.0.with_kernel(|kernel, pid| kernel.record(pid, name, value))
    }

    /// Adds a sample to a statistic.
    pub fn observe(&mut self, name: &str, sample: f64) -> Result<()> {
        self.0.observe(name, sample)
    }

    /// Adds to a statistic a wait or a response that has not ended, with its age.
    pub fn observe_open(&mut self, name: &str, age: f64) -> Result<()> {
        self.0.with_kernel(|kernel, pid| kernel.observe_open(pid, name, age))
    }

    /// The model time.
    pub fn now(&self) -> f64 {
        self.0.now()
    }

    /// Makes an error with this message. If the handler returns it, the run fails.
    pub fn fail(&self, message: impl ToString) -> Result<()> {
        Err(anyhow!(message.to_string()))
    }
}

impl Actor {
    /// Has `report` called at an orderly end of the run, even if the actor has finished by then. It replaces
    /// any earlier handler.
    pub fn on_finish(&mut self, report: impl FnOnce(&mut Finish) -> Result<()> + 'static) {
        let handler = Box::new(move |process| report(&mut Finish(Self::new(process))));
        let replaced = self.process.kernel.finish_handlers.borrow_mut().insert(self.process.pid, handler);
        // Only now that the table is free, since this can run the user's destructors.
        drop(replaced);
    }
}
