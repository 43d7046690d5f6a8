//! How the explorer picks a run's steps, and learns which others there were.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::hash;
use tryst_common::time::Ticks;

/// Picks a step at each fork, and keeps a list of the forks.
///
/// It knows steps by their *labels*. A run that goes on from a saved state may list a fork's steps in another order
/// than one from time 0, but gives them the same labels.
#[derive(Default)]
pub struct Guide {
    /// How it picks.
    pub plan: Plan,
    /// The forks that the run has passed, in order.
    pub forks: Vec<Fork>,
    /// The label of the first step that it has taken, at a fork or not.
    pub first_label: Option<u64>,
    /// How many steps it has considered.
    pub considered: u64,
    /// It is kept only if this is set.
    pub history: Option<History>,
}

/// How a guide picks. Where its plan says nothing, it takes the first step.
pub enum Plan {
    /// It takes the steps with these labels, each at the next fork that has it.
    Labels(VecDeque<u64>),
    /// It takes the step at this position in each fork, or else the last.
    Positions(VecDeque<u32>),
    /// It lets a function pick a position among the labels.
    Function(Box<PickLabel>),
}

type PickLabel = dyn FnMut(&[u64]) -> usize + Send;

impl Default for Plan {
    fn default() -> Self {
        Self::Labels(VecDeque::new())
    }
}

/// A point at which a run could have taken several steps.
pub struct Fork {
    /// The label of each.
    pub labels: SmallVec<[u64; 4]>,
    /// The position of the one that it took.
    pub taken: usize,
}

/// By chooser: a hash of the branches that it has taken. It does not depend on the order of independent steps.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History(BTreeMap<u64, u64>);

impl History {
    /// One hash of them all.
    pub fn hash(&self) -> u64 {
        self.0.values().fold(0, |all, own| all ^ own)
    }
}

impl Guide {
    /// There must be a step. `choosers_of` gives those that take part in the step at a position.
    pub(crate) fn pick<C: Iterator<Item = u64>>(
        &mut self,
        labels: SmallVec<[u64; 4]>,
        choosers_of: impl FnOnce(usize) -> C,
        now: Ticks,
    ) -> usize {
        let taken = if labels.len() > 1 { self.plan.pick(&labels) } else { 0 };
        self.considered += labels.len() as u64;
        self.first_label.get_or_insert(labels[taken]);
        if let Some(history) = &mut self.history {
            for chooser in choosers_of(taken) {
                let own = history.0.entry(chooser).or_insert_with(|| hash::scramble(!chooser));
                *own = hash::scramble(hash::absorb(hash::absorb(*own, labels[taken]), now));
            }
        }
        if labels.len() > 1 {
            self.forks.push(Fork { labels, taken });
        }
        taken
    }
}

impl Plan {
    fn pick(&mut self, labels: &[u64]) -> usize {
        match self {
            Self::Labels(wanted) => {
                let position = labels.iter().position(|label| Some(label) == wanted.front());
                position.inspect(|_| _ = wanted.pop_front()).unwrap_or(0)
            }
            Self::Positions(wanted) => (wanted.pop_front().unwrap_or(0) as usize).min(labels.len() - 1),
            Self::Function(pick) => pick(labels),
        }
    }
}
