//! The picks and draws that lead from one point of a run to another.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::model::ActorId;
use tryst_node::stepper::Stepper;
use tryst_semantics::guide::Plan;

/// It names steps by their labels, so it holds for a run from time 0 and for one from a saved state alike.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Trail {
    /// The step taken at each fork.
    pub labels: SmallVec<[u64; 1]>,
    /// The actor and the outcome of each draw.
    pub draws: SmallVec<[(ActorId, u64); 1]>,
    /// How many quiescences it comes to.
    pub length: u64,
}

impl Trail {
    /// What a stepper's guides have noted, over so many quiescences.
    pub fn taken(stepper: &mut Stepper, length: u64) -> Self {
        Self {
            labels: stepper.guide().forks.iter().map(|fork| fork.labels[fork.taken]).collect(),
            draws: stepper
                .with_draws(|draws| draws.drawn.iter().map(|drawn| (drawn.actor, drawn.outcome)).collect()),
            length,
        }
    }

    pub fn extend(&mut self, further: &Self) {
        self.labels.extend_from_slice(&further.labels);
        self.draws.extend_from_slice(&further.draws);
        self.length += further.length;
    }

    /// Has a stepper's guides follow it.
    pub fn lay(&self, stepper: &mut Stepper) {
        stepper.guide().plan = Plan::Labels(self.labels.iter().copied().collect());
        want_draws(stepper, &self.draws);
    }
}

pub fn want_draws(stepper: &mut Stepper, draws: &[(ActorId, u64)]) {
    stepper.with_draws(|guide| {
        for &(actor, outcome) in draws {
            guide.wanted.entry(actor).or_default().push_back(outcome);
        }
    });
}
