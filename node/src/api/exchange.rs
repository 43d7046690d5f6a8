//! The values that a firing has taken, and those that it is to send.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tryst_common::mapping::Name;
use tryst_common::mistake;
use tryst_common::value::Value;

use crate::kernel::{Kernel, Pid};

/// A value that a firing has taken.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Input {
    pub port: Arc<str>,
    pub value: Value,
    pub channel: usize,
}

/// A firing's inputs and outputs. A script's calls of `recv` and `send` use these while it fires.
#[derive(Default, Serialize, Deserialize)]
pub struct Exchange {
    /// The last value from each input. They are the value of `FIRE_BEGIN`, so that costs can depend on them.
    pub(super) inputs: Vec<Input>,
    /// Each value with its port, to be sent once the firing has ended.
    pub(super) outputs: Vec<(Name, Value)>,
    pub(super) is_resumable: bool,
    pub(super) timestamp: Option<f64>,
}

impl Exchange {
    /// The value taken from an input, and the number of the channel that it came on.
    pub fn input(&self, port: &str) -> Result<(&Value, usize)> {
        match self.inputs.iter().find(|input| *input.port == *port) {
            Some(input) => Ok((&input.value, input.channel)),
            None => {
                let names = self.inputs.iter().map(|input| &*input.port);
                Err(anyhow!("this firing has no input `{port}`; {}", mistake::hint(port, names)))
            }
        }
    }

    /// Queues a value. It is an error unless the process has such an output.
    pub fn output(&mut self, kernel: &Kernel, pid: Pid, port: &str, value: Value) -> Result<()> {
        // A platform's actors have no channels of their own, so the platform checks their ports.
        if self.timestamp.is_none() {
            kernel.output(pid, port)?;
        }
        self.outputs.push((port.into(), value));
        Ok(())
    }

    /// Gives an error unless the actor may wait inside a firing.
    pub fn check_resumable(&self) -> Result<()> {
        ensure!(
            self.is_resumable,
            "a blocking actor cannot wait inside a firing; declare it with `resumable = true`"
        );
        Ok(())
    }

    /// The timestamp of the inputs, if the actor is on a Ptides platform.
    pub fn timestamp(&self) -> Option<f64> {
        self.timestamp
    }
}
