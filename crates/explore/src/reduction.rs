//! Partial-order reduction: finds a few of a round's steps that are enough to try.
//!
//! Take a set of actors that wait only for one another. Whatever the other actors do at this time, it cannot give these
//! a new step or take one away. So any run can be reordered to begin with one of their steps, and comes to the same
//! end. This is Valmari's stubborn set, with the waits that the kernel knows for its dependencies.

use smallvec::SmallVec;
use tryst_common::model::ActorId;
use tryst_node::stepper::Stepper;
use tryst_semantics::ladder::RoundStep;

/// How many steps are tried as the seed of a set. Each takes time in step with the size of the model.
const MOST_SEEDS: usize = 32;

/// The positions of the steps of the smallest such set, if that leaves any out.
///
/// A set must keep time from moving on while it waits, and the ladder from its lower rungs. A timeout does only the
/// first, which is enough unless something `awaits_lower_rung`.
pub fn enough_steps(
    stepper: &Stepper,
    actors: usize,
    steps: &[RoundStep],
    awaits_lower_rung: bool,
) -> Option<Vec<usize>> {
    if steps.len() < 2 || steps.iter().any(|step| step.actors().next().is_none()) {
        return None;
    }
    // An actor that absorbs values is as it was after each, so taking one bears on none of its other steps.
    if let Some(absorbed) =
        steps.iter().position(|step| step.actors().all(|actor| stepper.is_absorbing(actor)))
    {
        return Some(vec![absorbed]);
    }
    let mut best: Option<Vec<usize>> = None;
    let mut is_in_set = vec![false; actors];
    let seeds = steps.iter().filter(|step| !(awaits_lower_rung && step.is_timeout()));
    let mut last_seed = None;
    for seed in seeds.filter_map(|step| step.actors().next()).take(MOST_SEEDS) {
        if last_seed.replace(seed) == Some(seed) {
            continue;
        }
        is_in_set.fill(false);
        close(stepper, seed, &mut is_in_set);
        let is_own = |&position: &usize| steps[position].actors().any(|actor| is_in_set[actor as usize]);
        let own: Vec<_> = (0..steps.len()).filter(is_own).collect();
        if own.len() == 1 {
            return Some(own);
        }
        if own.len() < best.as_ref().map_or(steps.len(), Vec::len) {
            best = Some(own);
        }
    }
    best
}

/// Marks an actor, all that it waits for, and all that those do.
fn close(stepper: &Stepper, seed: ActorId, is_in_set: &mut [bool]) {
    let mut unvisited = SmallVec::<[ActorId; 16]>::from_slice(&[seed]);
    while let Some(actor) = unvisited.pop() {
        if !std::mem::replace(&mut is_in_set[actor as usize], true) {
            stepper.each_partner(actor, |partner| unvisited.push(partner));
        }
    }
}
