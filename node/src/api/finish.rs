//! What an actor reports when the run ends in order.

use std::fmt;

use anyhow::{Error, Result};
use tryst_common::value::Value;

use super::Actor;
use crate::executor::SharedKernel;
use crate::kernel::Pid;

pub(crate) type OnFinish = Box<dyn FnOnce(&mut Finish) -> Result<()>>;

/// The calls that are left to an actor at the end: it can write output, but not wait.
pub struct Finish(Actor);

/// An error at the end that fails the run, where any other is a warning.
#[derive(Debug)]
pub(crate) struct Objection(String);

impl fmt::Display for Objection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl Finish {
    pub(crate) fn new(kernel: SharedKernel, pid: Pid) -> Self {
        Self(Actor::new(kernel, pid))
    }

    pub fn record(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        let (value, (mut kernel, pid)) = (value.into(), self.0.kernel_and_pid());
        kernel.record(pid, name, value)
    }

    pub fn observe(&mut self, name: &str, sample: f64) -> Result<()> {
        self.0.observe(name, sample)
    }

    pub fn now(&self) -> f64 {
        self.0.now()
    }

    /// Return this to fail the run. Any other error is only a warning.
    pub fn fail(&self, message: impl ToString) -> Result<()> {
        Err(Error::msg(Objection(message.to_string())))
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
