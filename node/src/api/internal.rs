//! What only tryst's own actors can do: count in ticks, gather inputs, and wait for a composite's inside.

use anyhow::Result;
use tryst_common::time::Ticks;
use tryst_common::value::Value;

use super::Actor;
use crate::kernel::{Kernel, Port};

impl Actor {
    pub(crate) fn ticks_now(&self) -> Ticks {
        self.kernel_and_pid().0.instant().time
    }

    pub(crate) fn ticks(&self, duration: f64) -> Result<Ticks> {
        self.kernel_and_pid().0.model().resolution.ticks(duration, 0)
    }

    pub(crate) fn signed_ticks(&self, duration: f64) -> Result<i128> {
        Ok(i128::from(self.ticks(duration.abs())?) * if duration < 0.0 { -1 } else { 1 })
    }

    /// Ticks in the model's unit of time.
    pub(crate) fn duration(&self, ticks: i128) -> f64 {
        let length = self
            .kernel_and_pid()
            .0
            .model()
            .resolution
            .time(ticks.unsigned_abs().try_into().unwrap_or(Ticks::MAX));
        if ticks < 0 { -length } else { length }
    }

    pub(crate) async fn gather(&mut self, ports: &[Port]) -> Result<Vec<(Port, Value)>> {
        let begin = |kernel: &mut Kernel, pid| {
            kernel.gather(pid, ports);
            Ok(())
        };
        self.perform(begin, |kernel, pid| {
            kernel.take_gathered(pid).map(|(port, _, value)| (port, value)).collect()
        })
        .await
    }

    pub(crate) async fn await_inside(&mut self) -> Result<()> {
        let begin = |kernel: &mut Kernel, pid| {
            kernel.await_inside(pid);
            Ok(())
        };
        self.perform(begin, |_, _| ()).await
    }

    pub(crate) fn backlog(&self, port: &str) -> usize {
        let (kernel, pid) = self.kernel_and_pid();
        kernel.port(pid, port).map_or(0, |port| kernel.backlog(port))
    }
}
