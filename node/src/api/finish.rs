//! What an actor reports when the run ends.

use anyhow::{Result, anyhow};
use tryst_common::value::Value;

use super::Actor;
use crate::kernel::{Pid, SharedKernel};

pub type OnFinish = Box<dyn FnOnce(&mut Finish) -> Result<()>>;

/// The calls that are left to an actor at the end: it can write output, but not wait.
pub struct Finish(Actor);

impl Finish {
    pub fn new(kernel: SharedKernel, pid: Pid) -> Self {
        Self(Actor::new(kernel, pid))
    }

    pub fn record(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let (value, (mut kernel, pid)) = (value.into(), self.0.kernel_and_pid());
        kernel.record(pid, name, value)
    }

    pub fn observe(&mut self, name: &str, sample: f64) -> Result<()> {
        self.0.observe(name, sample)
    }

    /// Adds to a statistic a wait or a response that has not ended, with its age.
    pub fn observe_open(&mut self, name: &str, age: f64) -> Result<()> {
        let (mut kernel, pid) = self.0.kernel_and_pid();
        kernel.observe_open(pid, name, age)
    }

    pub fn now(&self) -> f64 {
        self.0.now()
    }

    /// An error with this message. Like any error at the end, it fails the run.
    pub fn fail(&self, message: impl ToString) -> Result<()> {
        Err(anyhow!(message.to_string()))
    }
}

impl Actor {
    /// Has `report` called at an orderly end of the run, even if the actor has finished by then.
    pub fn on_finish(&mut self, report: impl FnOnce(&mut Finish) -> Result<()> + 'static) {
        let (mut kernel, pid) = self.kernel_and_pid();
        let _replaced = kernel.on_finish(pid, Box::new(report));
        drop(kernel);
    }
}
