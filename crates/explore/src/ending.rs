//! What the end of one run shows by itself.

use serde::{Deserialize, Serialize};
use tryst_common::model::Model;
use tryst_coordinator::{Deadlock, End, Outcome, Verdict};

use crate::findings::{Fault, Place};
use crate::waiting::{self, place_of};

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

impl Ending {
    pub fn of(model: &Model, outcome: &Outcome, is_unfinished: bool) -> Self {
        let is_unmet = |(position, verdict): (usize, &Verdict)| {
            if is_unfinished {
                model.requirements[position].is_broken_for_good(verdict.value)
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
            left_waiting: waiting::left_waiting(outcome).map(place_of).collect(),
            figures: if is_unfinished { Vec::new() } else { figures.collect() },
        }
    }

    /// How many more tasks it leaves waiting than another does.
    pub fn extra_waits(&self, other: &Self) -> usize {
        waiting::extra_places(&self.left_waiting, &other.left_waiting).len()
    }
}
