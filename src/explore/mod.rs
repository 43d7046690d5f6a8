//! The search behind `tryst explore`: it runs a model in the other orders that its ties allow, with the
//! random draws held fixed.
//!
//! A *fork* is a point in a run at which several steps are allowed, and a [`Schedule`] says which step to
//! *pick* at each. The search first tries to visit every state, then falls back on random picks. When it
//! finds a fault, it shortens the schedule that leads there.

mod waiting;

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use tryst_common::schedule::{Schedule, Search};
use tryst_coordinator::{Blocked, Deadlock, End, Outcome};
use tryst_runtime::model::ModelInternals;
use tryst_semantics::steering::Path;

pub use self::waiting::extra_waits;
use crate::Model;

/// A run is stopped after this much effort. *Effort* counts the rungs taken and the steps listed at forks.
const MOST_EFFORT_OF_A_RUN: u64 = 200_000;
/// The search may spend this much effort for each run of `--runs`, so a model with long runs gets fewer.
const MEAN_EFFORT_OF_A_RUN: u64 = 1000;
/// The most runs that are spent on shortening a counterexample's schedule.
const SHORTENING_RUNS: usize = 300;

/// The result of a search.
#[derive(Default)]
pub struct Findings {
    /// How many runs were made, not counting those that shortened a schedule.
    pub runs: u64,
    /// Whether every order was tried to its end.
    pub is_exhaustive: bool,
    /// How many runs were stopped for taking too much effort.
    pub cut_short: u64,
    /// How many runs picked their steps at random.
    pub sampled: u64,
    /// The first fault that was found. The search ends there.
    pub counterexample: Option<Counterexample>,
    /// The waits that some order leaves, other than in a circle. The key is the actor, task, line and
    /// operation.
    pub left_waiting: IndexMap<(String, u64, Option<String>, String), Blocked>,
    /// The least and the greatest value of each figure, each with a schedule that gives it.
    pub ranges: BTreeMap<String, [(f64, Schedule); 2]>,
}

/// An order that ends in a fault: a circle of waits, a failure, or tasks left waiting that another order
/// frees.
pub struct Counterexample {
    pub schedule: Schedule,
    pub outcome: Outcome,
    /// For tasks left waiting: the outcome of the order that frees them.
    pub other: Option<Outcome>,
}

struct Explorer<'a> {
    model: &'a Model,
    /// Is told how many runs have been made.
    show_progress: &'a mut dyn FnMut(u64),
    /// The first run that came to its own end. Every other run must leave the same tasks waiting.
    reference: Option<(Schedule, Outcome)>,
    findings: Findings,
    /// The effort of all runs so far.
    effort: u64,
}

fn has_fault(outcome: &Outcome) -> bool {
    outcome.end == End::Error || outcome.deadlock == Some(Deadlock::Cycle)
}

/// The schedule that makes these picks, one for each fork. It omits each 0, which is the default.
fn schedule_from_picks(picks: impl Iterator<Item = u32>) -> Schedule {
    Schedule { picks: (0..).zip(picks).filter(|&(_, pick)| pick > 0).collect(), search: None }
}

/// Searches with at most `runs` runs. Up to half go to trying every order. If that does not finish, the rest
/// go to random orders.
pub fn explore(model: &Model, runs: u64, show_progress: &mut dyn FnMut(u64)) -> Result<Findings> {
    let mut explorer =
        Explorer { model, show_progress, reference: None, findings: Findings::default(), effort: 0 };
    explorer.findings.is_exhaustive = explorer.try_all(runs.div_ceil(2))? && explorer.findings.cut_short == 0;
    while !explorer.findings.is_exhaustive && explorer.is_within_budget(runs) {
        explorer.findings.sampled += 1;
        explorer.visit(Schedule::default(), Some(explorer.findings.sampled))?;
    }
    if let Some(fault) = explorer.findings.counterexample.take() {
        explorer.findings.counterexample = Some(explorer.shorten(fault)?);
    }
    Ok(explorer.findings)
}

impl Explorer<'_> {
    fn is_within_budget(&self, runs: u64) -> bool {
        self.findings.counterexample.is_none()
            && self.findings.runs < runs
            && self.effort / MEAN_EFFORT_OF_A_RUN < runs
    }

    /// Runs the model once. With `random_seed`, the picks are random, from that seed.
    fn run(&self, schedule: Schedule, random_seed: Option<u64>) -> Result<(Outcome, Path)> {
        let mut model = self.model.clone();
        model.spec_mut().schedule =
            Some(Schedule { search: Some(Search { effort: MOST_EFFORT_OF_A_RUN, random_seed }), ..schedule });
        tryst_runtime::simulation::explore(&model)
    }

    /// Runs the model once, and adds what the run shows to the findings.
    fn visit(&mut self, schedule: Schedule, random_seed: Option<u64>) -> Result<Path> {
        let (outcome, path) = self.run(schedule, random_seed)?;
        let schedule = schedule_from_picks(path.forks.iter().map(|fork| fork.pick));
        self.effort += path.effort + outcome.counts.actors;
        self.findings.runs += 1;
        (self.show_progress)(self.findings.runs);
        self.findings.cut_short += u64::from(path.is_cut_short);
        // A run that is stopped early may fail a check in an actor's `finish` that the whole run would pass.
        if has_fault(&outcome) && !(path.is_cut_short && outcome.end == End::Error) {
            self.findings.counterexample = Some(Counterexample { schedule, outcome, other: None });
            return Ok(path);
        }
        if !path.is_cut_short {
            self.widen_ranges(&schedule, &outcome);
        }
        self.compare_waits(schedule, outcome, path.is_cut_short);
        Ok(path)
    }

    /// Takes the run's end time, and the mean and maximum of each statistic, into [`Findings::ranges`].
    fn widen_ranges(&mut self, schedule: &Schedule, outcome: &Outcome) {
        let stats = outcome.stats.iter().flat_map(|(name, figures)| {
            [(format!("{name}.mean"), figures.mean()), (format!("{name}.max"), figures.max())]
        });
        let figures = stats.filter(|(_, figure)| !figure.is_nan()).chain([("time".to_owned(), outcome.time)]);
        for (name, figure) in figures {
            let found = || (figure, schedule.clone());
            let [least, greatest] = self.findings.ranges.entry(name).or_insert_with(|| [found(), found()]);
            // Sums taken in another order differ in their last bits.
            let slack = 1e-9 * figure.abs();
            if figure < least.0 - slack {
                *least = found();
            } else if figure > greatest.0 + slack {
                *greatest = found();
            }
        }
    }

    /// Notes who is left waiting. If that differs from the reference run, whichever run leaves more tasks
    /// waiting is a counterexample.
    fn compare_waits(&mut self, schedule: Schedule, outcome: Outcome, is_cut_short: bool) {
        for wait in outcome.blocked.iter().filter(|wait| wait.is_left_waiting()) {
            let place = (wait.actor.clone(), wait.task, wait.location.clone(), wait.waits.clone());
            self.findings.left_waiting.entry(place).or_insert_with(|| wait.clone());
        }
        let Some((first_schedule, first)) = &self.reference else {
            if !is_cut_short {
                self.reference = Some((schedule, outcome));
            }
            return;
        };
        // A task that is stuck in a run that was stopped early stays stuck. But one that is free might still
        // have got stuck, so such a run does not show that a task can be freed.
        let freed = if is_cut_short { 0 } else { extra_waits(first, &outcome).len() };
        if extra_waits(&outcome, first).len() > freed {
            self.findings.counterexample =
                Some(Counterexample { schedule, outcome, other: Some(first.clone()) });
        } else if freed > 0 {
            self.findings.counterexample = Some(Counterexample {
                schedule: first_schedule.clone(),
                outcome: first.clone(),
                other: Some(outcome),
            });
        }
    }

    /// Searches breadth first, so schedules with fewer picks come first. Returns whether it visited every
    /// state without finding a fault.
    fn try_all(&mut self, runs: u64) -> Result<bool> {
        let mut seen_states = FxHashSet::default();
        let mut untried = VecDeque::from([Schedule::default()]);
        let mut has_dropped_schedules = false;
        while let Some(schedule) = untried.pop_front() {
            if !self.is_within_budget(runs) {
                return Ok(false);
            }
            // The forks up to the schedule's last pick were branched from in the run that queued it.
            let first_new_fork = schedule.picks.last_key_value().map_or(0, |(fork, _)| fork + 1);
            let forks = self.visit(schedule.clone(), None)?.forks;
            for (number, fork) in (0..).zip(forks).skip(first_new_fork as usize) {
                for (pick, &state) in (0..).zip(&fork.states).skip(1) {
                    if !seen_states.insert(state) {
                        continue;
                    }
                    if untried.len() as u64 > runs {
                        has_dropped_schedules = true;
                    } else {
                        let mut further = schedule.clone();
                        further.picks.insert(number, pick);
                        untried.push_back(further);
                    }
                }
                // This run took step 0. If that leads to a known state, its later forks are covered already.
                if !seen_states.insert(fork.states[0]) {
                    break;
                }
            }
        }
        Ok(!has_dropped_schedules && self.findings.counterexample.is_none())
    }

    /// Drops the picks that the fault does not need. It tries to do without a stretch of picks at a time, and
    /// halves the stretch after each pass.
    fn shorten(
        &self,
        Counterexample { mut schedule, mut outcome, other }: Counterexample,
    ) -> Result<Counterexample> {
        let end = outcome.end;
        let count = other.as_ref().map_or(0, |other| extra_waits(&outcome, other).len());
        let is_same_fault = |found: &Outcome, path: &Path| match &other {
            None => has_fault(found) && found.end == end && !(path.is_cut_short && end == End::Error),
            Some(other) => !has_fault(found) && extra_waits(found, other).len() >= count,
        };
        let mut stretch = schedule.picks.len();
        let mut first = 0;
        for _ in 0..SHORTENING_RUNS {
            if first >= schedule.picks.len() {
                stretch /= 2;
                first = 0;
            }
            if stretch == 0 {
                break;
            }
            let kept = schedule
                .picks
                .iter()
                .enumerate()
                .filter(|(position, _)| !(first..first + stretch).contains(position));
            let shorter =
                Schedule { picks: kept.map(|(_, (&fork, &pick))| (fork, pick)).collect(), search: None };
            match self.run(shorter.clone(), None)? {
                (found, path) if !path.is_misfit && is_same_fault(&found, &path) => {
                    schedule = shorter;
                    outcome = found;
                }
                _ => first += stretch,
            }
        }
        Ok(Counterexample { schedule, outcome, other })
    }
}
