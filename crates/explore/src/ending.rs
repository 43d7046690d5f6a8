//! What the end of one run shows by itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tryst_common::model::Model;
use tryst_common::timing::Requirement;
use tryst_coordinator::{Blocked, Deadlock, End, Outcome, Verdict};

use crate::findings::{Fault, Place};

/// What the search needs of an outcome.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ending {
    pub fault: Option<Fault>,
    /// The explorer has stopped the run.
    pub is_unfinished: bool,
    pub reaches_limit: bool,
    /// A bit for each property whose `then` is still awaited as the run comes to the model's own limit, or to a `stop`.
    pub awaited: u64,
    pub left_waiting: Vec<Place>,
    /// The end time, and the mean and the maximum of each statistic.
    pub figures: Vec<(String, f64)>,
}

pub fn place_of(wait: &Blocked) -> Place {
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
        let awaited = outcome.properties.iter().enumerate().map(|(position, verdict)| {
            u64::from(!is_unfinished && verdict.holds && verdict.why.is_some()) << position
        });
        Self {
            awaited: awaited.sum(),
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
