//! Records, samples and levels.

use std::mem::take;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use tryst_common::results::Line;
use tryst_common::value::Value;

use super::process::Operation;
use super::{CONGESTED, Kernel, Pid};

fn update<T: Default>(named: &mut FxHashMap<Arc<str>, T>, name: &str, change: impl FnOnce(&mut T)) {
    match named.get_mut(name) {
        Some(known) => change(known),
        None => change(named.entry(name.into()).or_default()),
    }
}

impl Kernel {
    pub fn record(&mut self, pid: Pid, name: &str, value: Value) -> Result<()> {
        value.check_limits()?;
        let process = self.process_mut(pid);
        process.stamp += 1;
        process.note(Operation::Record as u64);
        let line = Line { stamp: process.stamp, actor: process.actor, name: name.into(), value };
        self.line_weight += line.weight();
        self.congested |= self.line_weight >= CONGESTED;
        self.news().lines.push(line);
        Ok(())
    }

    /// The lines so far, if they are too many to wait for the next report.
    #[inline]
    pub fn take_heavy_output(&mut self) -> Option<Vec<Line>> {
        (self.line_weight >= CONGESTED).then(|| {
            self.line_weight = 0;
            take(&mut self.news().lines)
        })
    }

    fn note_figure(&mut self, pid: Pid, operation: Operation, name: &str, figure: f64) -> Result<()> {
        ensure!(figure.is_finite(), "statistic `{name}` needs a finite number, not {figure}");
        let process = self.process_mut(pid);
        process.note(operation as u64);
        process.note(figure.to_bits());
        Ok(())
    }

    pub fn observe(&mut self, pid: Pid, name: &str, sample: f64) -> Result<()> {
        self.note_figure(pid, Operation::Observe, name, sample)?;
        update(&mut self.process_mut(pid).extra().samples, name, |samples| samples.add(sample));
        Ok(())
    }

    pub fn spend(&mut self, pid: Pid, name: &str, amount: f64) -> Result<()> {
        self.note_figure(pid, Operation::Spend, name, amount)?;
        update(&mut self.process_mut(pid).extra().levels, name, |level| level.spend(amount));
        Ok(())
    }

    pub fn level(&mut self, pid: Pid, name: &str, value: f64) -> Result<()> {
        self.note_figure(pid, Operation::Level, name, value)?;
        let now = self.instant.time;
        update(&mut self.process_mut(pid).extra().levels, name, |level| level.set(now, value));
        Ok(())
    }
}
