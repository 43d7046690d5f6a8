//! Random runs, for a model with too many states, or with more open than states can show.
//!
//! Three in four follow *probabilistic concurrency testing* (Burckhardt, Kothari, Musuvathi and Nagarakatte, 2010). Each
//! step has a random priority, the highest goes first, and at a few random forks the highest becomes the lowest. With `n`
//! different steps and `k` forks, a run with `d - 1` such changes finds a fault that needs `d` orderings with a chance of
//! at least `1 / (n * k^(d-1))`. The fourth run picks with even odds.

use anyhow::Result;
use fastrand::Rng;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tryst_common::hash;
use tryst_common::schedule::Outcomes;
use tryst_semantics::guide::Plan as Picks;

use crate::plan::Spans;
use crate::walk::{Until, Walk, Walker};

/// The greatest `d`.
pub const DEEPEST: u64 = 3;

/// One random run. It depends on nothing else but the model and the plan.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sample {
    pub number: u64,
    /// About how many forks a run passes.
    pub forks: u64,
    /// It is stopped after this effort.
    pub effort: u64,
    /// Whether it has a seed of its own.
    pub varies_seed: bool,
}

impl Sample {
    pub fn walk(self, walker: &mut Walker, spans: &Spans) -> Result<Walk> {
        let mut dice = Rng::with_seed(hash::scramble(self.number));
        // Small seeds are easy to type again.
        let seed = self.varies_seed.then(|| walker.model.seed.wrapping_add(self.number));
        walker.begin(seed)?;
        walker.stepper.guide().plan = Picks::Function(match self.number % (DEEPEST + 1) {
            0 => {
                let mut dice = dice.fork();
                Box::new(move |labels| dice.usize(..labels.len()))
            }
            depth => Box::new(by_priority(&mut dice, depth, self.forks)),
        });
        let mut faults_left = walker.model.fault_budget.unwrap_or(u64::MAX);
        // Some faults need many values to be lost, and others all but one to arrive.
        let odds_of_fault = [2, 8, 32][dice.usize(..3)];
        let spans = spans.clone();
        let draw = move |actor, outcomes| match outcomes {
            Outcomes::Either(count) => dice.u64(..count),
            Outcomes::Fault => {
                let happens = u64::from(faults_left > 0 && dice.u8(..odds_of_fault) == 0);
                faults_left -= happens;
                happens
            }
            Outcomes::Span(ticks) => match dice.u8(..4) {
                0 => 0,
                1 => ticks,
                2 if let Some(&found) = spans.get(&(actor, ticks)).and_then(|found| dice.choice(found)) => {
                    found
                }
                _ => dice.u64(..=ticks),
            },
        };
        walker.stepper.with_draws(|draws| draws.otherwise = Some(Box::new(draw)));
        walker.finish(seed, Until::Effort(self.effort))
    }
}

/// Picks by priorities that change at `depth - 1` of so many forks.
fn by_priority(dice: &mut Rng, depth: u64, forks: u64) -> impl FnMut(&[u64]) -> usize + use<> {
    let changes: Vec<_> = (1..depth).map(|_| dice.u64(..forks.max(1))).collect();
    let (salt, mut lowered, mut fork) = (dice.u64(..), FxHashMap::default(), 0);
    move |labels| {
        let highest = |lowered: &FxHashMap<u64, u64>| {
            let priority =
                |label: u64| lowered.get(&label).copied().unwrap_or(hash::scramble(label ^ salt) | 1 << 63);
            (0..labels.len()).max_by_key(|&position| priority(labels[position])).unwrap_or(0)
        };
        for (priority, _) in (0..).zip(&changes).filter(|&(_, &change)| change == fork) {
            lowered.insert(labels[highest(&lowered)], priority);
        }
        fork += 1;
        highest(&lowered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Step 1 must come just after the 7th of step 0's 20 turns. Even odds would find that in 1 of 256 runs, and far
    /// fewer for a later turn. The bound is 1 in 2 * 20.
    #[test]
    fn a_fault_that_needs_two_orderings_is_found_as_often_as_promised() {
        let mut dice = Rng::with_seed(1);
        let mut finds = |_: &u32| {
            let mut pick = by_priority(&mut dice, 2, 20);
            (0..20).position(|_| pick(&[10, 11]) == 1) == Some(7)
        };
        let found = (0..40_000).filter(&mut finds).count();
        assert!((900..1100).contains(&found), "{found}");
    }
}
