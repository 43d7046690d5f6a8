//! Records, samples and levels. Each also goes into its process's history, and into the timeline.

use anyhow::{Result, ensure};
use tryst_common::mapping::Name;
use tryst_common::model::ActorId;
use tryst_common::results::OutputItem;
use tryst_common::stats::{OpenAges, Samples};
use tryst_common::value::Value;

use super::Kernel;
use crate::kernel::ids::Pid;
use crate::kernel::output::{Figure, LevelId, SamplesId};
use crate::kernel::processes::Operation;

fn check_finite(name: &str, figure: f64) -> Result<()> {
    ensure!(figure.is_finite(), "statistic `{name}` needs a finite number, not {figure}");
    Ok(())
}

impl Kernel {
    /// Writes an item of output.
    pub fn record(&mut self, pid: Pid, name: &str, value: Value) -> Result<()> {
        value.check_limits()?;
        let process = &mut self.processes[pid];
        let (stamp, actor) = (process.take_stamp(Operation::Record), process.actor());
        self.add_output(stamp, actor, name.into(), value);
        Ok(())
    }

    /// Writes an item of output in any actor's name, without a trace in that actor's history.
    #[inline]
    pub(crate) fn add_output(&mut self, stamp: u64, actor: ActorId, name: Name, value: Value) {
        self.outbox.add_item(OutputItem { instant: self.instant, stamp, actor, rank: 0, name, value });
    }

    /// Adds a sample to the statistic with this name.
    pub fn observe(&mut self, pid: Pid, name: &str, sample: f64) -> Result<()> {
        check_finite(name, sample)?;
        let id = self.samples_id(pid, name);
        self.add_sample(pid, id, sample);
        Ok(())
    }

    /// Adds a wait or a response that has not ended, with its age, to the statistic with this name.
    pub fn observe_open(&mut self, pid: Pid, name: &str, age: f64) -> Result<()> {
        check_finite(name, age)?;
        let id = self.samples_id(pid, name);
        self.samples_mut(id).open.pool(OpenAges::aged(age));
        Ok(())
    }

    /// Sets the level with this name.
    pub fn level(&mut self, pid: Pid, name: &str, value: f64) -> Result<()> {
        check_finite(name, value)?;
        let id = self.level_id(pid, name);
        self.set_level(pid, id, value);
        Ok(())
    }

    /// Adds an amount at once to the integral of the level with this name.
    pub fn spend(&mut self, pid: Pid, name: &str, amount: f64) -> Result<()> {
        check_finite(name, amount)?;
        let id = self.level_id(pid, name);
        self.add_to_level(pid, id, amount);
        Ok(())
    }

    /// A process's samples with this name, which are made if there are none.
    pub(crate) fn samples_id(&mut self, pid: Pid, name: &str) -> SamplesId {
        let id = self.statistics.samples_id(pid, name, &self.model);
        if let Some(tracer) = &mut self.tracer {
            tracer.learn_name(Figure::Sample(id), name);
        }
        id
    }

    /// A process's level with this name, which is made if there is none.
    pub(crate) fn level_id(&mut self, pid: Pid, name: &str) -> LevelId {
        let id = self.statistics.level_id(pid, self.processes[pid].actor(), name, &self.model);
        if let Some(tracer) = &mut self.tracer {
            tracer.learn_name(Figure::Level(id), name);
        }
        id
    }

    /// The sample must be finite.
    #[inline]
    pub(crate) fn add_sample(&mut self, pid: Pid, id: SamplesId, sample: f64) {
        self.note_figure(pid, Operation::Observe, sample);
        self.add_unhashed_sample(pid, id, sample);
    }

    /// As [`Self::add_sample`], but the sample does not go into the process's history.
    #[inline(always)]
    pub(super) fn add_unhashed_sample(&mut self, pid: Pid, id: SamplesId, sample: f64) {
        if self.statistics.add_sample(id, sample, self.instant.time) && self.is_traced() {
            self.trace_figure(pid, Figure::Sample(id), sample);
        }
    }

    /// For what is added to a statistic as the run ends.
    pub(crate) fn samples_mut(&mut self, id: SamplesId) -> &mut Samples {
        self.statistics.samples_mut(id)
    }

    /// The value must be finite.
    #[inline]
    pub(crate) fn set_level(&mut self, pid: Pid, id: LevelId, value: f64) {
        self.note_figure(pid, Operation::Level, value);
        self.statistics.set_level(id, value, self.instant.time);
        if self.is_traced() {
            self.trace_figure(pid, Figure::Level(id), value);
        }
    }

    /// Sets a level that is a utilisation. Both amounts must be finite.
    pub(super) fn set_usage(&mut self, pid: Pid, id: LevelId, used: f64, capacity: f64) {
        let share = self.statistics.set_usage(id, used, capacity, self.instant.time);
        self.note_figure(pid, Operation::Level, share);
        if self.is_traced() {
            self.trace_figure(pid, Figure::Level(id), share);
        }
    }

    /// The amount must be finite.
    pub(super) fn add_to_level(&mut self, pid: Pid, id: LevelId, amount: f64) {
        self.note_figure(pid, Operation::Spend, amount);
        self.statistics.spend(id, amount, self.instant.time);
    }

    #[inline(always)]
    fn note_figure(&mut self, pid: Pid, operation: Operation, figure: f64) {
        let process = &mut self.processes[pid];
        process.note(operation as u64);
        process.note(figure.to_bits());
    }
}
