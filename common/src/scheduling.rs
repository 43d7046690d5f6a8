//! What a resource and its scheduler tell each other.

use serde::{Deserialize, Serialize};

use crate::can::CanBus;
use crate::ids::ActorId;
use crate::rounding::Exact;
use crate::spans::Span;
use crate::stats::OpenAges;
use crate::time::Ticks;

/// The order in which a resource serves the jobs that are ready.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Discipline {
    /// In the order of arrival.
    FirstCome,
    /// With a quantum, in time slices. Without one, whole jobs, first from the actor that was served longest
    /// ago.
    RoundRobin,
    /// The highest `priority` first.
    Priority,
    /// The earliest deadline first.
    EarliestDeadline,
    /// Time division: each job runs only in its own slot of a frame that repeats.
    Slots,
}

/// What a resource tells its scheduler. A job takes `latency + time / speed + size / bandwidth`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rules {
    /// The order of service.
    pub discipline: Discipline,
    /// How many jobs can run at once.
    pub cores: u32,
    /// Whether a running job can lose its core to a more urgent one, or at the end of its slot.
    pub is_preemptive: bool,
    /// The length of a time slice, under round robin.
    pub quantum: Option<Exact>,
    /// The time that a core takes to change from one task to another.
    pub switch_cost: Exact,
    /// The length of each slot of the frame.
    pub slots: Vec<Exact>,
    /// What a job's `time` is divided by. Only a processor has a speed, and only a processor needs each job
    /// to have a `time`.
    pub speed: Option<f64>,
    /// The time that every job takes, whatever its size.
    pub latency: f64,
    /// What a job's `size` is divided by. Without a bandwidth, size takes no time.
    pub bandwidth: Option<f64>,
    /// The energy that a job uses for each unit of its `size`.
    pub energy_per_unit: f64,
    /// On a CAN bus, each job is a frame. Its identifier then gives its priority, and its bits its time.
    pub can: Option<CanBus>,
}

/// What a job that has begun asks of its processor. Each step but [`Self::Abort`] waits for a core.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Step {
    /// Works for this time, which the processor's speed divides.
    Compute(f64),
    /// Holds the core for this time, as while waiting for a memory. A more urgent job can still take it.
    Stall(f64),
    /// Keeps the core through whatever the task waits for, until its next step.
    Spin,
    /// Lets any job that could preempt this one go first.
    Reschedule,
    /// As [`Self::Reschedule`], but also those jobs that only the preemption threshold has kept out.
    Yield,
    /// Gives up the rest of the job. Its further events, and its end, need no core.
    Abort,
}

impl Step {
    /// The name of the event that stands for it.
    pub fn event(self) -> &'static str {
        match self {
            Self::Compute(_) => "compute",
            Self::Stall(_) => "stall",
            Self::Spin => "spin",
            Self::Reschedule => "reschedule",
            Self::Yield => "yield",
            Self::Abort => "abort",
        }
    }
}

/// The most cores that a resource may have.
pub const MOST_CORES: u32 = 4096;

impl Rules {
    /// Whether a scheduler can work by these rules. The coordinator asks this of what a node has sent.
    pub fn is_well_formed(&self) -> bool {
        let mut durations = self.slots.iter().chain(&self.quantum).chain([&self.switch_cost]);
        (1..=MOST_CORES).contains(&self.cores) && durations.all(|duration| duration.is_well_formed())
    }

    /// Whether the resource is a processor, and not a bus or a memory.
    pub fn is_processor(&self) -> bool {
        self.speed.is_some()
    }
}

/// What a scheduler tells its resource, which keeps the statistics and writes the timeline.
#[derive(Debug, Serialize, Deserialize)]
pub enum Fact {
    /// The number of cores that have a job has changed to this.
    BusyCores(u32),
    /// One of a processor's several cores has got a job, or has become idle.
    CoreLoad {
        /// The core's number.
        core: u32,
        /// Whether it has a job now.
        is_busy: bool,
    },
    /// A job is done.
    Ended {
        /// Its actor, if that keeps no figures on its jobs, so that the processor should.
        reported_for: Option<ActorId>,
        /// The time from its release until now.
        response: Ticks,
        /// Whether it missed its deadline, or `None` if it had none.
        is_missed: Option<bool>,
        /// The energy that it used.
        energy: f64,
        /// How long it ran.
        work: Exact,
    },
    /// The jobs that were not done when the run ended.
    Unfinished {
        /// If the figures are for one actor and not for the resource: that actor.
        reported_for: Option<ActorId>,
        /// How long ago they were released.
        responses: OpenAges,
        /// How many have missed their deadlines, or `None` if none has a deadline.
        missed: Option<u64>,
    },
    /// A part of the timeline.
    Span(Box<Span>),
    /// Why the scheduler cannot run a job. This fails the run.
    Refused(String),
}
