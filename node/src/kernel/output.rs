//! Records, samples and levels.

use std::mem::take;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use tryst_common::level::Level;
use tryst_common::mapping::Name;
use tryst_common::model::ActorId;
use tryst_common::results::OutputItem;
use tryst_common::stats::{Open, Samples};
use tryst_common::totals::TotalChange;
use tryst_common::value::Value;

use super::process::Operation;
use super::{CONGESTED, Kernel, Pid};

/// A process's statistic, found once so that a loop need not look up its name.
#[derive(Clone, Copy)]
pub struct SamplesId(u32);
#[derive(Clone, Copy)]
pub struct LevelId(u32);

#[inline]
fn find<T>(
    named: &mut FxHashMap<Arc<str>, u32>,
    name: &str,
    all: &mut Vec<T>,
    new: impl FnOnce() -> T,
) -> u32 {
    named.get(name).copied().unwrap_or_else(|| {
        all.push(new());
        *named.entry(name.into()).or_insert(all.len() as u32 - 1)
    })
}

fn check(name: &str, figure: f64) -> Result<()> {
    ensure!(figure.is_finite(), "statistic `{name}` needs a finite number, not {figure}");
    Ok(())
}

impl Kernel {
    pub fn record(&mut self, pid: Pid, name: &str, value: Value) -> Result<()> {
        value.check_limits()?;
        let process = self.process_mut(pid);
        process.stamp += 1;
        process.note(Operation::Record as u64);
        let (stamp, actor) = (process.stamp, process.actor);
        self.add_line(stamp, actor, name.into(), value);
        Ok(())
    }

    #[inline]
    pub fn add_line(&mut self, stamp: u64, actor: ActorId, name: Name, value: Value) {
        self.push_line(OutputItem { instant: self.instant, stamp, actor, rank: 0, name, value });
    }

    #[inline]
    pub(super) fn push_line(&mut self, line: OutputItem) {
        self.line_weight += line.weight();
        self.congested |= self.line_weight >= CONGESTED;
        self.lines.push(line);
    }

    pub fn has_output(&self) -> bool {
        !self.lines.is_empty()
    }

    /// In bytes, roughly.
    pub fn unsent_output(&self) -> usize {
        self.line_weight
    }

    /// Whether the lines so far are too many to wait for the next report.
    #[inline]
    pub fn has_heavy_output(&self) -> bool {
        self.line_weight >= CONGESTED
    }

    #[inline]
    pub fn take_lines(&mut self) -> Vec<OutputItem> {
        (self.line_weight, self.congested) = (0, self.notice_weight >= CONGESTED);
        take(&mut self.lines)
    }

    #[inline]
    fn note_figure(&mut self, pid: Pid, operation: Operation, figure: f64) {
        let process = self.process_mut(pid);
        process.note(operation as u64);
        process.note(figure.to_bits());
    }

    pub fn samples_id(&mut self, pid: Pid, name: &str) -> SamplesId {
        let new = || Samples::new(self.model.histogram(name));
        let position = find(&mut self.processes[pid as usize].extra().samples, name, &mut self.samples, new);
        self.tracer.iter_mut().for_each(|tracer| tracer.sample_names.resize(self.samples.len(), name.into()));
        SamplesId(position)
    }

    pub fn level_id(&mut self, pid: Pid, name: &str) -> LevelId {
        let actor = self.actor_of(pid);
        let new = || {
            let mut level = Level::new(self.warmup, self.model.histogram(name));
            // A level that is named after its actor is that actor's alone, and needs no total.
            let is_own = name.strip_prefix(&self.model.name(actor)).is_some_and(|rest| rest.starts_with('.'));
            level.total = (!is_own).then(|| self.level_totals.position_of(name, self.warmup));
            level
        };
        let position = find(&mut self.processes[pid as usize].extra().levels, name, &mut self.levels, new);
        self.tracer.iter_mut().for_each(|tracer| tracer.level_names.resize(self.levels.len(), name.into()));
        LevelId(position)
    }

    pub(super) fn has_level(&self, pid: Pid, name: &str) -> bool {
        self.process(pid).extra.as_ref().is_some_and(|extra| extra.levels.contains_key(name))
    }

    /// The sample must be finite.
    #[inline]
    pub fn add_sample(&mut self, pid: Pid, SamplesId(position): SamplesId, sample: f64) {
        self.note_figure(pid, Operation::Observe, sample);
        if self.instant.time >= self.warmup {
            self.samples[position as usize].add(sample);
            if self.is_traced() {
                self.trace_figure(pid, "sample", position, sample);
            }
        }
    }

    /// The value must be finite.
    #[inline]
    pub fn set_level(&mut self, pid: Pid, LevelId(position): LevelId, value: f64) {
        self.note_figure(pid, Operation::Level, value);
        let level = &mut self.levels[position as usize];
        if let Some(total) = level.total {
            self.level_totals.change(total, self.instant.time, level.last, value);
        }
        level.set(self.instant.time, value);
        if self.is_traced() {
            self.trace_figure(pid, "level", position, value);
        }
    }

    /// Sets a level that is a utilisation. Both amounts must be finite.
    pub fn set_usage(&mut self, pid: Pid, LevelId(position): LevelId, used: f64, capacity: f64) {
        let level = &mut self.levels[position as usize];
        level.total = None;
        level.set_usage(self.instant.time, used, capacity);
        let share = level.last;
        self.note_figure(pid, Operation::Level, share);
        if self.is_traced() {
            self.trace_figure(pid, "level", position, share);
        }
    }

    #[inline]
    pub fn take_total_changes(&mut self) -> Vec<TotalChange> {
        self.level_totals.take_changes()
    }

    /// For what is added to a statistic as the run ends.
    pub fn samples_mut(&mut self, SamplesId(position): SamplesId) -> &mut Samples {
        &mut self.samples[position as usize]
    }

    pub fn observe_open(&mut self, pid: Pid, name: &str, age: f64) -> Result<()> {
        let id = check(name, age).map(|()| self.samples_id(pid, name))?;
        self.samples_mut(id).open.pool(Open::aged(age));
        Ok(())
    }

    pub fn observe(&mut self, pid: Pid, name: &str, sample: f64) -> Result<()> {
        let id = check(name, sample).map(|()| self.samples_id(pid, name))?;
        self.add_sample(pid, id, sample);
        Ok(())
    }

    pub fn level(&mut self, pid: Pid, name: &str, value: f64) -> Result<()> {
        let id = check(name, value).map(|()| self.level_id(pid, name))?;
        self.set_level(pid, id, value);
        Ok(())
    }

    pub fn spend(&mut self, pid: Pid, name: &str, amount: f64) -> Result<()> {
        let id = check(name, amount).map(|()| self.level_id(pid, name))?;
        self.add_to_level(pid, id, amount);
        Ok(())
    }

    /// The amount must be finite.
    pub fn add_to_level(&mut self, pid: Pid, LevelId(position): LevelId, amount: f64) {
        self.note_figure(pid, Operation::Spend, amount);
        self.levels[position as usize].spend(self.instant.time, amount);
    }
}
