//! Judges the ends of runs: each by itself, and by who else is left waiting and which figures come out in others.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::model::Model;
use tryst_common::timing::Requirement;
use tryst_coordinator::{Blocked, Deadlock, End, Outcome, Verdict};

use crate::findings::{Fault, Findings, Place};
use crate::walk::Walk;

/// What the search needs of an outcome.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ending {
    pub fault: Option<Fault>,
    /// The explorer has stopped the run.
    pub is_unfinished: bool,
    reaches_limit: bool,
    pub left_waiting: Vec<Place>,
    /// The end time, and the mean and the maximum of each statistic.
    figures: Vec<(String, f64)>,
}

fn place_of(wait: &Blocked) -> Place {
    (wait.actor.clone(), wait.task, wait.location.clone(), wait.waits.clone())
}

/// Whether a requirement is broken by a figure that could only grow if the run went on.
fn is_broken_for_good(requirement: &Requirement, verdict: &Verdict) -> bool {
    requirement.is_beyond_repair() && verdict.value.is_some_and(|value| !requirement.is_met_by(value))
}

impl Ending {
    pub fn of(model: &Model, outcome: &Outcome, is_unfinished: bool) -> Self {
        let is_unmet = |(position, verdict): (usize, &Verdict)| {
            if is_unfinished {
                is_broken_for_good(&model.requirements[position], verdict)
            } else {
                !verdict.met
            }
        };
        let fault = if outcome.end == End::Error {
            Some(Fault::Failure)
        } else if outcome.deadlock == Some(Deadlock::Cycle) {
            Some(Fault::Circle)
        } else {
            let broken = outcome.properties.iter().position(|verdict| !verdict.holds).map(Fault::Property);
            broken.or_else(|| {
                outcome.requirements.iter().enumerate().position(is_unmet).map(Fault::Requirement)
            })
        };
        let stats = outcome.stats.iter().flat_map(|(name, figures)| {
            [(format!("{name}.mean"), figures.mean()), (format!("{name}.max"), figures.max())]
        });
        let figures = stats.filter(|(_, figure)| !figure.is_nan()).chain([("time".to_owned(), outcome.time)]);
        Self {
            fault,
            is_unfinished,
            reaches_limit: matches!(outcome.end, End::StopTime | End::Iterations),
            left_waiting: outcome
                .blocked
                .iter()
                .filter(|wait| wait.is_left_waiting())
                .map(place_of)
                .collect(),
            figures: if is_unfinished { Vec::new() } else { figures.collect() },
        }
    }

    /// How many more tasks it leaves waiting than another does. Another run may spawn an actor's tasks in another order,
    /// so those are only counted.
    pub fn extra_waits(&self, other: &Self) -> usize {
        let mut excess = BTreeMap::<_, isize>::new();
        for (ending, sign) in [(self, 1), (other, -1)] {
            for (actor, task, ..) in &ending.left_waiting {
                *excess.entry((actor, *task > 0)).or_default() += sign;
            }
        }
        excess.values().map(|&excess| excess.max(0) as usize).sum()
    }
}

/// A run with a fault, before it is shortened.
pub struct Faulty {
    pub fault: Fault,
    pub walk: Walk,
    /// For tasks left waiting: a run that frees them.
    pub other: Option<Walk>,
}

/// How much an ending says.
#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    /// The run has ended, or has come to states that it can never leave.
    Final,
    /// It was stopped. A task that is stuck stays so, but one that is free might still have got stuck.
    CutShort,
}

#[derive(Default)]
pub struct Endings {
    /// The first final run. Every other must leave the same tasks waiting.
    reference: Option<Walk>,
}

impl Endings {
    /// Adds an ending to the findings. `replay` makes its run again, which is needed only if it shows something new.
    pub fn judge(
        &mut self,
        findings: &mut Findings,
        (ending, weight, is_of_own_seed): (&Ending, Weight, bool),
        replay: impl FnOnce() -> Result<Walk>,
    ) -> Result<Option<Faulty>> {
        findings.runs += 1;
        findings.reaches_limit |= ending.reaches_limit;
        if let Some(fault) = ending.fault {
            return Ok(Some(Faulty { fault, walk: replay()?, other: None }));
        }
        findings.cut_short += u64::from(weight == Weight::CutShort);
        if let Some(first) = &self.reference {
            let freed = if weight == Weight::Final { first.ending.extra_waits(ending) } else { 0 };
            let stranded = ending.extra_waits(&first.ending);
            if stranded + freed > 0 {
                let (own, first) = (replay()?, self.reference.take().expect("it is there"));
                let (walk, other) = if stranded > freed { (own, first) } else { (first, own) };
                return Ok(Some(Faulty { fault: Fault::LeftWaiting, walk, other: Some(other) }));
            }
        }
        let figures = if is_of_own_seed { &ending.figures[..] } else { &[] };
        let is_first = self.reference.is_none() && weight == Weight::Final;
        let has_new_wait = ending.left_waiting.iter().any(|place| !findings.left_waiting.contains_key(place));
        if !is_first
            && !has_new_wait
            && !figures.iter().any(|(name, figure)| side_passed(findings, name, *figure).is_some())
        {
            return Ok(None);
        }
        let walk = replay()?;
        for wait in walk.outcome.blocked.iter().filter(|wait| wait.is_left_waiting()) {
            findings.left_waiting.entry(place_of(wait)).or_insert_with(|| wait.clone());
        }
        let schedule = walk.schedule();
        for (name, figure) in figures {
            if let Some(side) = side_passed(findings, name, *figure) {
                let found = (*figure, schedule.clone());
                findings.ranges.entry(name.clone()).or_insert_with(|| [found.clone(), found.clone()])[side] =
                    found.clone();
            }
        }
        if is_first {
            self.reference = Some(walk);
        }
        Ok(None)
    }
}

/// 0 if a figure is the least so far or the first, and 1 if it is the greatest.
fn side_passed(findings: &Findings, name: &str, figure: f64) -> Option<usize> {
    let Some([least, greatest]) = findings.ranges.get(name) else { return Some(0) };
    // Sums taken in another order differ in their last bits.
    let slack = 1e-9 * figure.abs();
    [figure < least.0 - slack, figure > greatest.0 + slack].iter().position(|&is_passed| is_passed)
}
