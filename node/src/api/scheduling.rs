//! Actors that are processors, buses or memories: a scheduler picks the jobs that they serve.

use std::sync::Arc;

use anyhow::{Result, ensure};
use tryst_common::can::CanBus;
use tryst_common::scheduling::{Discipline, Rules};

use super::actor::Actor;
use crate::kernel::Kernel;

/// How a processor, a bus or a memory serves the jobs that a mapping gives it.
///
/// A job takes `latency + time / speed + size / bandwidth`, where `time` and `size` are its terms. The
/// actor's `FIRE_BEGIN` meets the job when that first gets a core, and its `FIRE_END` when the work is done.
///
/// ```
/// # use tryst_node::api::*;
/// let dual_core = Kind::new("dual_core", |actor: Actor| {
///     let mut scheduling = Scheduling::new(Discipline::EarliestDeadline);
///     scheduling.cores = 2;
///     scheduling.speed = Some(1.5);
///     actor.serve_jobs(scheduling)
/// })
/// .serves_jobs();
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scheduling {
    /// Which waiting job goes next.
    pub discipline: Discipline,
    /// How many jobs it serves at once, from 1 to [`Self::MOST_CORES`].
    pub cores: u32,
    /// A speed makes it a processor, each of whose jobs needs a `time`.
    pub speed: Option<f64>,
    /// Whether a more urgent job takes the core of a running one. Only for a processor.
    pub is_preemptive: bool,
    /// The length of a time slice. Only for a processor under [`Discipline::RoundRobin`].
    pub quantum: Option<f64>,
    /// The time that a core takes to switch between jobs. Only for a processor.
    pub switch_cost: f64,
    /// The length of each slot of the frame. [`Discipline::Slots`] needs some, and the others take none.
    pub slots: Vec<f64>,
    /// The time that every job takes beside its work.
    pub latency: f64,
    /// The `size` that it carries in a unit of time. With `None`, size takes no time.
    pub bandwidth: Option<f64>,
    /// The power of each busy core.
    pub power: f64,
    /// The power of each idle core.
    pub idle_power: f64,
    /// The energy for each unit of a job's `size`.
    pub energy_per_unit: f64,
    /// Makes it a CAN bus, on which each job is a frame of `size` bytes with the term `id`.
    pub can: Option<CanBus>,
}

impl Scheduling {
    /// The limit on [`Self::cores`], which is 4,096.
    pub const MOST_CORES: u32 = tryst_common::scheduling::MOST_CORES;

    /// One core, on which jobs take no time and no energy.
    pub fn new(discipline: Discipline) -> Self {
        Self {
            discipline,
            cores: 1,
            speed: None,
            is_preemptive: false,
            quantum: None,
            switch_cost: 0.0,
            slots: Vec::new(),
            latency: 0.0,
            bandwidth: None,
            power: 0.0,
            idle_power: 0.0,
            energy_per_unit: 0.0,
            can: None,
        }
    }

    fn check(&self) -> Result<()> {
        let most = Self::MOST_CORES;
        ensure!((1..=most).contains(&self.cores), "`cores` must be from 1 to {most}, not {}", self.cores);
        for (name, figure) in [
            ("speed", self.speed),
            ("quantum", self.quantum),
            ("bandwidth", self.bandwidth),
            ("bitrate", self.can.map(|bus| bus.bitrate)),
            ("data_bitrate", self.can.map(|bus| bus.data_bitrate)),
        ] {
            ensure!(
                figure.is_none_or(|figure| figure.is_finite() && figure > 0.0),
                "`{name}` must be above 0"
            );
        }
        for (name, figure) in [
            ("switch_cost", self.switch_cost),
            ("latency", self.latency),
            ("power", self.power),
            ("idle_power", self.idle_power),
            ("energy_per_unit", self.energy_per_unit),
        ] {
            ensure!(figure.is_finite() && figure >= 0.0, "`{name}` must be 0 or more");
        }
        ensure!(self.slots.iter().all(|&length| length > 0.0), "each of `slots` must be above 0");
        ensure!(
            self.slots.is_empty() != (self.discipline == Discipline::Slots),
            "`slots` go with `Discipline::Slots`, and only with that"
        );
        ensure!(
            self.quantum.is_none() || self.discipline == Discipline::RoundRobin,
            "a `quantum` needs `Discipline::RoundRobin`"
        );
        ensure!(
            self.speed.is_some() || !(self.is_preemptive || self.quantum.is_some() || self.switch_cost > 0.0),
            "only a processor switches between jobs; give it a `speed`"
        );
        Ok(())
    }
}

impl Actor {
    /// Goes on as a processor, a bus or a memory for the rest of the run, and returns only with an error.
    ///
    /// The actor reports `NAME.utilisation`, `NAME.response`, `NAME.missed` and `NAME.energy`. Its kind must
    /// be declared with [`Kind::serves_jobs`](super::Kind::serves_jobs), and it must have no other task.
    pub async fn serve_jobs(mut self, scheduling: Scheduling) -> Result<()> {
        scheduling.check()?;
        ensure!(
            self.with_group(|group| group.schedules),
            "an actor that serves jobs needs a kind that is declared with `serves_jobs()`"
        );
        ensure!(
            !self.with_kernel(|kernel, pid| kernel.has_tasks(pid)),
            "an actor that serves jobs cannot have other tasks"
        );
        let exact = |duration| self.with_kernel(|kernel, _| kernel.exact(duration));
        let rules = Rules {
            discipline: scheduling.discipline,
            cores: scheduling.cores,
            is_preemptive: scheduling.is_preemptive,
            quantum: scheduling.quantum.map(exact).transpose()?,
            switch_cost: exact(scheduling.switch_cost)?,
            slots: scheduling.slots.iter().map(|&length| exact(length)).collect::<Result<_>>()?,
            speed: scheduling.speed,
            latency: scheduling.latency,
            bandwidth: scheduling.bandwidth,
            energy_per_unit: scheduling.energy_per_unit,
            can: scheduling.can,
        };
        let power = [scheduling.power, scheduling.idle_power];
        let serve = |kernel: &mut Kernel, pid| kernel.serve_jobs(pid, rules.clone(), scheduling.cores, power);
        // The scheduler is the ladder's, so the actor itself has nothing to save.
        while let Err(error) = self.perform(serve, |_, _| ()).await {
            self.save(error, &())?;
        }
        Ok(())
    }

    /// Whether the mapping or the cost table names one of this actor's events.
    pub fn is_mapped(&self, event: &str) -> bool {
        self.with_kernel(|kernel, pid| kernel.is_mapped(kernel.actor_of(pid), event))
    }

    /// The name of the processor, bus or memory to which the mapping gives one of this actor's events. Of
    /// several it is the first.
    pub fn server_of(&self, event: &str) -> Option<Arc<str>> {
        self.with_kernel(|kernel, pid| {
            let (server, _line) = kernel.resource_of(kernel.actor_of(pid), event)?;
            Some(kernel.model().name(server).into())
        })
    }
}
