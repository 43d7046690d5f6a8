//! An actor's statistics: by name, by handle, and as the run ends.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow};
use tryst_common::results::Cutoff;
use tryst_common::stats::{OpenAges, Samples};

use super::actor::Actor;
use super::process::ProcessHandle;
use crate::kernel::{LevelId, Pid, SamplesId};

/// One of an actor's statistics of samples, found once so that a loop need not look up its name.
///
/// ```
/// # use tryst_node::api::*;
/// # use anyhow::Result;
/// async fn scale(mut actor: Actor) -> Result<()> {
///     let weights = actor.samples_handle("weight");
///     loop {
///         let weight = f64::from_value(&actor.recv("in").await?)?;
///         actor.add_sample(&weights, weight)?;
///     }
/// }
/// ```
#[derive(Clone)]
pub struct SamplesHandle(Handle<SamplesId>);

/// One of an actor's levels, found once so that a loop need not look up its name.
#[derive(Clone)]
pub struct LevelHandle(Handle<LevelId>);

#[derive(Clone)]
struct Handle<Id> {
    id: Id,
    owner: Pid,
    name: Arc<str>,
}

impl<Id: Copy> Handle<Id> {
    /// Gives the kernel's id for the statistic, if this process may add this figure to it.
    #[inline(always)]
    fn admit(&self, process: &ProcessHandle, figure: f64) -> Result<Id> {
        if self.owner == process.pid && figure.is_finite() { Ok(self.id) } else { Err(self.refusal(figure)) }
    }

    #[cold]
    fn refusal(&self, figure: f64) -> Error {
        let name = &self.name;
        if figure.is_finite() {
            anyhow!("the handle of statistic `{name}` is another actor's; each actor must make its own")
        } else {
            anyhow!("statistic `{name}` needs a finite number, not {figure}")
        }
    }
}

impl Actor {
    /// Adds a sample to a statistic. It is an error unless the sample is finite.
    pub fn observe(&mut self, name: &str, sample: f64) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.observe(pid, name, sample))
    }

    /// Sets a level: a quantity whose statistics are weighted by time. It is an error unless the value is finite.
    pub fn level(&mut self, name: &str, value: f64) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.level(pid, name, value))
    }

    /// Adds an amount at once to the integral of a level, as a job adds energy to the integral of power.
    pub fn spend(&mut self, name: &str, amount: f64) -> Result<()> {
        self.with_kernel(|kernel, pid| kernel.spend(pid, name, amount))
    }

    /// Finds or makes a statistic of samples. It is reported only once it has a sample.
    pub fn samples_handle(&self, name: &str) -> SamplesHandle {
        let id = self.with_kernel(|kernel, pid| kernel.samples_id(pid, name));
        SamplesHandle(Handle { id, owner: self.process.pid, name: name.into() })
    }

    /// Finds or makes a level. It is reported only once it has been set.
    pub fn level_handle(&self, name: &str) -> LevelHandle {
        let id = self.with_kernel(|kernel, pid| kernel.level_id(pid, name));
        LevelHandle(Handle { id, owner: self.process.pid, name: name.into() })
    }

    /// As [`Self::observe`], by a handle that this actor has made.
    #[inline(always)]
    pub fn add_sample(&mut self, samples: &SamplesHandle, sample: f64) -> Result<()> {
        let id = samples.0.admit(&self.process, sample)?;
        self.with_kernel(|kernel, pid| kernel.add_sample(pid, id, sample));
        Ok(())
    }

    /// As [`Self::level`], by a handle that this actor has made.
    #[inline(always)]
    pub fn set_level(&mut self, level: &LevelHandle, value: f64) -> Result<()> {
        let id = level.0.admit(&self.process, value)?;
        self.with_kernel(|kernel, pid| kernel.set_level(pid, id, value));
        Ok(())
    }

    /// Gives `Some` once the run has ended, which only a destructor or a [`Self::on_finish`] handler can see.
    pub fn run_end(&self) -> Option<RunEnd> {
        let cutoff = self.with_kernel(|kernel, _| kernel.cutoff())?;
        Some(RunEnd { process: self.process.clone(), cutoff })
    }
}

/// Adds an actor's unfinished work to its statistics, so that an overloaded design does not look fast.
///
/// An actor's state is dropped when the run ends, even after an interrupt. A destructor that
/// owns the [`Actor`] can therefore count what was left:
///
/// ```
/// # use tryst_node::api::*;
/// struct WaitingRoom {
///     actor: Actor,
///     arrival_times: Vec<f64>,
/// }
///
/// impl Drop for WaitingRoom {
///     fn drop(&mut self) {
///         let Some(end) = self.actor.run_end() else { return };
///         let waits = self.actor.samples_handle("wait");
///         let end_time = self.actor.to_duration(end.tick());
///         for arrived in &self.arrival_times {
///             end.add_open(&waits, OpenAges::aged(end_time - arrived));
///         }
///     }
/// }
/// ```
///
/// # Panics
/// A destructor cannot return an error, so the methods panic on another actor's handle or on a figure that
/// is not finite. The run reports that as a warning.
pub struct RunEnd {
    process: ProcessHandle,
    cutoff: Cutoff,
}

impl RunEnd {
    /// The time up to which unfinished work is measured, in ticks. It is the model's `stop_time` if work ran
    /// out before then.
    pub fn tick(&self) -> u64 {
        self.cutoff.time
    }

    /// Unfinished work has missed its deadline if that is before this time, in ticks.
    pub fn missed_before(&self) -> u64 {
        self.cutoff.missed_before
    }

    /// Adds waits or responses that have not ended. They are reported beside the samples, not among them.
    pub fn add_open(&self, samples: &SamplesHandle, ages: OpenAges) {
        self.update(samples, ages.sum + ages.oldest, |samples| samples.open.pool(ages));
    }

    /// Adds one sample many times, as when each unfinished job counts as a missed deadline.
    pub fn add_repeated(&self, samples: &SamplesHandle, sample: f64, count: u64) {
        self.update(samples, sample, |samples| samples.add_repeated(sample, count));
    }

    /// Has a statistic reported even if it has no sample.
    pub fn always_report(&self, samples: &SamplesHandle) {
        self.update(samples, 0.0, |samples| samples.is_always_shown = true);
    }

    fn update(&self, samples: &SamplesHandle, figure: f64, change: impl FnOnce(&mut Samples)) {
        let id = samples.0.admit(&self.process, figure).unwrap_or_else(|error| panic!("{error}"));
        self.process.with_kernel(|kernel, _| change(kernel.samples_mut(id)));
    }
}
