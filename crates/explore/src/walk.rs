//! One whole run, from time 0, that the explorer guides.

use anyhow::Result;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::End;
use tryst_common::schedule::Schedule;
use tryst_coordinator::{self as coordinator, Outcome};
use tryst_node::stepper::{Closed, Drawn, Stepper};
use tryst_semantics::guide::Plan;

use crate::ending::Ending;
use crate::trail::{Trail, want_draws};

/// *Effort* measures the explorer's work, alike on every machine. This is that of a rung.
pub const RUNG_EFFORT: u64 = 4;
/// The further effort of a round that refuels processes, each of which has run many operations.
pub const REFUELLING_EFFORT: u64 = 4000;
/// A run that cannot be saved is stopped after this effort.
pub const LONGEST_RUN: u64 = 100_000 * RUNG_EFFORT;

/// Ends a stepper's run, and gives its outcome.
pub fn conclude(stepper: &mut Stepper, end: End, is_unfinished: bool) -> Outcome {
    let Closed {
        model,
        end,
        time,
        failure,
        census,
        iterations_and_events: [iterations, events],
        closing,
        monitor,
    } = stepper.close(end);
    let ending = coordinator::Ending {
        end,
        time,
        output_hash: 0,
        census,
        iterations,
        events,
        monitor: Some(monitor),
        is_unfinished,
    };
    coordinator::conclude(&model, ending, failure, closing)
}

/// All the picks and draws of a run, as a schedule has them.
#[derive(Clone, Default)]
pub struct Course {
    /// The position of the step taken at each fork.
    pub positions: Vec<u32>,
    /// The actor and the outcome of each draw.
    pub draws: Vec<(ActorId, u64)>,
    /// The seed, if it is not the model's.
    pub seed: Option<u64>,
}

/// When a run is stopped, if it has not ended.
#[derive(Clone, Copy)]
pub enum Until {
    Effort(u64),
    /// After so many quiescences.
    Length(u64),
}

/// A run that has been made.
pub struct Walk {
    pub course: Course,
    pub drawn: Vec<Drawn>,
    pub outcome: Outcome,
    pub ending: Ending,
    /// How many quiescences it came to, and how many rungs it took as a schedule counts them.
    pub length: u64,
    pub rungs: u64,
    pub effort: u64,
    /// How many different steps its forks had.
    pub labels: u64,
}

impl Walk {
    /// The schedule under which `tryst run` does the same.
    pub fn schedule(&self) -> Schedule {
        let Course { positions, draws, seed } = &self.course;
        let picks = (0..).zip(positions.iter().copied()).filter(|&(_, pick)| pick > 0).collect();
        let mut schedule = Schedule {
            picks,
            seed: *seed,
            end: self.ending.is_unfinished.then_some(self.rungs),
            ..Schedule::default()
        };
        let mut counts = rustc_hash::FxHashMap::<_, u64>::default();
        for &(actor, outcome) in draws {
            let count = counts.entry(actor).or_default();
            if outcome > 0 {
                schedule.draws.entry(actor).or_default().insert(*count, outcome);
            }
            *count += 1;
        }
        schedule
    }
}

/// Makes whole runs.
pub struct Walker<'a> {
    pub stepper: &'a mut Stepper,
    pub model: &'a Model,
}

impl Walker<'_> {
    /// Goes back to time 0, with this seed or else the model's.
    pub fn begin(&mut self, seed: Option<u64>) -> Result<()> {
        self.stepper.set_seed(seed.unwrap_or(self.model.seed));
        self.stepper.rewind(None, false)
    }

    /// Goes back to time 0, to follow a course.
    pub fn lay(&mut self, course: &Course) -> Result<()> {
        self.begin(course.seed)?;
        self.stepper.guide().plan = Plan::Positions(course.positions.iter().copied().collect());
        want_draws(self.stepper, &course.draws);
        Ok(())
    }

    pub fn follow(&mut self, course: &Course, until: Until) -> Result<Walk> {
        self.lay(course)?;
        self.finish(course.seed, until)
    }

    /// Follows a trail. If that `ends` the run, this goes on to the end, and else it stops where the trail does.
    pub fn retrace(&mut self, trail: &Trail, ends: bool) -> Result<Walk> {
        self.begin(None)?;
        trail.lay(self.stepper);
        // A run from time 0 may take a few rungs in which nothing happens, which one from a saved state is spared.
        self.finish(None, Until::Length(if ends { 2 * trail.length + 1000 } else { trail.length }))
    }

    /// Makes the run that has been begun with this seed. It is also stopped when a property is broken.
    pub fn finish(&mut self, seed: Option<u64>, until: Until) -> Result<Walk> {
        let stepper = &mut *self.stepper;
        let (mut length, mut effort) = (0, self.model.actors.len() as u64);
        let (end, is_unfinished) = loop {
            let is_over = match until {
                Until::Effort(most) => effort > most,
                Until::Length(most) => length >= most,
            };
            if !stepper.is_ending() && (is_over || stepper.monitor.has_broken()) {
                break (End::Stopped, true);
            }
            if let Some(end) = stepper.step()? {
                break (end, false);
            }
            length += 1;
            effort = self.model.actors.len() as u64
                + RUNG_EFFORT * length
                + REFUELLING_EFFORT * stepper.refuellings
                + stepper.guide().considered;
        };
        let (rungs, drawn) = (stepper.rungs(), stepper.with_draws(|draws| std::mem::take(&mut draws.drawn)));
        let forks = &stepper.guide().forks;
        let labels: rustc_hash::FxHashSet<_> =
            forks.iter().flat_map(|fork| fork.labels.iter().copied()).collect();
        let course = Course {
            positions: forks.iter().map(|fork| fork.taken as u32).collect(),
            draws: drawn.iter().map(|own| (own.actor, own.outcome)).collect(),
            seed,
        };
        let outcome = conclude(stepper, end, is_unfinished);
        stepper.set_seed(self.model.seed);
        let ending = Ending::of(self.model, &outcome, is_unfinished);
        Ok(Walk { course, drawn, outcome, ending, length, rungs, effort, labels: labels.len() as u64 })
    }
}
