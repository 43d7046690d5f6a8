//! A hunt through the orders that a model allows, with its random draws held fixed.

mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use tryst_common::schedule::{Schedule, Search};
use tryst_coordinator::{Blocked, Deadlock, End, Outcome};
use tryst_semantics::ladder::steering::Path;

use crate::{Model, Simulation};

pub use self::waiting::stranded;

/// In rungs and listed steps: the most for one run, and the mean that is allowed for each.
const LONGEST_RUN: u64 = 200_000;
const EFFORT_OF_A_RUN: u64 = 1000;
/// Runs that are spent on making a schedule shorter.
const SHORTENINGS: usize = 300;

#[derive(Default)]
pub struct Findings {
    pub runs: u64,
    pub is_exhaustive: bool,
    /// How many runs went on for too long to be seen to their end.
    pub cut_short: u64,
    pub sampled: u64,
    pub fault: Option<Fault>,
    /// The waits that some order leaves, other than in a circle: by actor, task, line and operation.
    pub left_waiting: IndexMap<(String, u64, Option<String>, String), Blocked>,
    /// The least and the greatest of each figure, with their schedules.
    pub ranges: BTreeMap<String, [(f64, Schedule); 2]>,
}

/// A circle of waits, a failure, or a task that only some orders leave waiting.
pub struct Fault {
    pub schedule: Schedule,
    pub outcome: Outcome,
    /// For the last: the end of an order that leaves them free.
    pub other: Option<Outcome>,
}

struct Explorer<'a> {
    model: &'a Model,
    /// The first run that was seen to its end. The others must leave the same tasks waiting.
    reference: Option<(Schedule, Outcome)>,
    findings: Findings,
    effort: u64,
}

fn is_fault(outcome: &Outcome) -> bool {
    outcome.end == End::Error || outcome.deadlock == Some(Deadlock::Cycle)
}

fn schedule_of(picks: impl Iterator<Item = u32>) -> Schedule {
    Schedule { picks: (0..).zip(picks).filter(|&(_, pick)| pick > 0).collect(), search: None }
}

/// Half of the runs may go to trying every order, and the rest then to a sample.
pub fn explore(model: &Model, runs: u64) -> Result<Findings> {
    let mut explorer = Explorer { model, reference: None, findings: Findings::default(), effort: 0 };
    explorer.findings.is_exhaustive = explorer.try_all(runs.div_ceil(2))? && explorer.findings.cut_short == 0;
    while !explorer.findings.is_exhaustive && explorer.can_go_on(runs) {
        explorer.findings.sampled += 1;
        explorer.visit(Schedule::default(), Some(explorer.findings.sampled))?;
    }
    if let Some(fault) = explorer.findings.fault.take() {
        explorer.findings.fault = Some(explorer.shorten(fault)?);
    }
    Ok(explorer.findings)
}

impl Explorer<'_> {
    fn can_go_on(&self, runs: u64) -> bool {
        self.findings.fault.is_none() && self.findings.runs < runs && self.effort / EFFORT_OF_A_RUN < runs
    }

    fn run(&self, schedule: Schedule, dice: Option<u64>) -> Result<(Outcome, Path)> {
        let mut model = self.model.clone();
        Arc::make_mut(&mut model.spec).schedule =
            Some(Schedule { search: Some(Search { effort: LONGEST_RUN, dice }), ..schedule });
        Simulation::new(&model)?.explore()
    }

    fn visit(&mut self, schedule: Schedule, dice: Option<u64>) -> Result<Path> {
        let ((outcome, path), findings) = (self.run(schedule, dice)?, &mut self.findings);
        let schedule = || schedule_of(path.forks.iter().map(|fork| fork.pick));
        (findings.runs, self.effort) = (findings.runs + 1, self.effort + path.effort + outcome.counts.actors);
        findings.cut_short += u64::from(path.is_cut_short);
        // A run that is stopped early may fail a check in `finish` that its whole would pass.
        if is_fault(&outcome) && !(path.is_cut_short && outcome.end == End::Error) {
            findings.fault = Some(Fault { schedule: schedule(), outcome, other: None });
            return Ok(path);
        } else if !path.is_cut_short {
            let stats = outcome.stats.iter().flat_map(|(name, figures)| {
                [(format!("{name}.mean"), figures.mean()), (format!("{name}.max"), figures.max())]
            });
            for (name, figure) in
                stats.filter(|(_, figure)| !figure.is_nan()).chain([("time".to_owned(), outcome.time)])
            {
                let [least, greatest] = findings
                    .ranges
                    .entry(name)
                    .or_insert_with(|| [(figure, schedule()), (figure, schedule())]);
                // Sums taken in another order differ in their last bits.
                let slack = 1e-9 * figure.abs();
                if figure < least.0 - slack {
                    *least = (figure, schedule());
                } else if figure > greatest.0 + slack {
                    *greatest = (figure, schedule());
                }
            }
        }
        self.compare_waits(schedule(), outcome, path.is_cut_short);
        Ok(path)
    }

    fn compare_waits(&mut self, schedule: Schedule, outcome: Outcome, is_cut_short: bool) {
        for wait in outcome.blocked.iter().filter(|wait| wait.is_left_waiting()) {
            let place = (wait.actor.clone(), wait.task, wait.location.clone(), wait.waits.clone());
            self.findings.left_waiting.entry(place).or_insert_with(|| wait.clone());
        }
        let Some((first_schedule, first)) = &self.reference else {
            return self.reference = (!is_cut_short).then_some((schedule, outcome));
        };
        // What is stuck in a run that was stopped early stays stuck, but more might have become so.
        let freed = if is_cut_short { 0 } else { stranded(first, &outcome).len() };
        if stranded(&outcome, first).len() > freed {
            self.findings.fault = Some(Fault { schedule, outcome, other: Some(first.clone()) });
        } else if freed > 0 {
            self.findings.fault = Some(Fault {
                schedule: first_schedule.clone(),
                outcome: first.clone(),
                other: Some(outcome),
            });
        }
    }

    /// Visits every state, by schedules of ever more picks. Says whether it came to the end of them.
    fn try_all(&mut self, runs: u64) -> Result<bool> {
        let (mut seen, mut untried, mut is_whole) =
            (FxHashSet::default(), VecDeque::from([Schedule::default()]), true);
        while let Some(schedule) = untried.pop_front() {
            if !self.can_go_on(runs) {
                return Ok(false);
            }
            let known = schedule.picks.last_key_value().map_or(0, |(fork, _)| fork + 1);
            for (number, fork) in (0..).zip(self.visit(schedule.clone(), None)?.forks).skip(known as usize) {
                for (pick, _) in (0..).zip(&fork.states).skip(1).filter(|(_, state)| seen.insert(**state)) {
                    let mut further = schedule.clone();
                    further.picks.insert(number, pick);
                    if untried.len() as u64 > runs { is_whole = false } else { untried.push_back(further) }
                }
                if !seen.insert(fork.states[0]) {
                    break;
                }
            }
        }
        Ok(is_whole && self.findings.fault.is_none())
    }

    /// Drops the picks that the fault does not need.
    fn shorten(&self, Fault { mut schedule, mut outcome, other }: Fault) -> Result<Fault> {
        let (end, count) = (outcome.end, other.as_ref().map_or(0, |other| stranded(&outcome, other).len()));
        let is_same_fault = |found: &Outcome, path: &Path| match &other {
            None => is_fault(found) && found.end == end && !(path.is_cut_short && end == End::Error),
            Some(other) => !is_fault(found) && stranded(found, other).len() >= count,
        };
        let (mut stretch, mut first) = (schedule.picks.len(), 0);
        for _ in 0..SHORTENINGS {
            if first >= schedule.picks.len() {
                (stretch, first) = (stretch / 2, 0);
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
                    (schedule, outcome) = (shorter, found)
                }
                _ => first += stretch,
            }
        }
        Ok(Fault { schedule, outcome, other })
    }
}
