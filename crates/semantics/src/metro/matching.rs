//! Picks among the meetings that the solvers have left, where several compete for one proposal.

use rustc_hash::FxHashSet;
use tryst_common::choice::{Chooser, Policy};
use tryst_common::hash;
use tryst_common::mapping::Matching;
use tryst_common::model::Model;
use tryst_common::time::InstantKey;

use super::pool::{Candidate, Pool};
use super::proposal::{Place, Urgency};
use crate::steering::{Member, Steering, Step};

/// Whether no rule names the event at this place.
#[inline]
fn is_unruled(pool: &Pool, place: Place) -> bool {
    !pool.mapping.has_rules || pool.mapped(place).is_none_or(|event| event.rules.is_empty())
}

/// Whether all these meetings take place as they are, because none concerns a solver or competes with another.
#[inline]
pub fn are_uncontested(pool: &Pool, candidates: &[Candidate]) -> bool {
    if pool.has_user_solvers {
        return false;
    }
    let mut members = candidates.iter().flat_map(|candidate| &candidate.members);
    match candidates {
        [] => true,
        // An actor cannot meet itself.
        [only] if only.members.len() <= 2 => only.members.iter().all(|&place| is_unruled(pool, place)),
        _ => {
            let check = pool.contest_checks.get() + 1;
            pool.contest_checks.set(check);
            members.all(|&place| {
                pool.open[place.actor].seen_in.replace(check) != check && is_unruled(pool, place)
            })
        }
    }
}

/// Gives the meetings that take place. It offers those that compete to `admit` one after another, and skips
/// any with a chooser that an earlier one has bound.
pub fn pick<'a>(
    model: &Model,
    pool: &Pool,
    candidates: &'a [Candidate],
    steering: Option<&mut Steering>,
    mut admit: impl FnMut(&Candidate) -> bool,
) -> Vec<&'a Candidate> {
    let members = || candidates.iter().flat_map(|candidate| &candidate.members);
    members().for_each(|place| pool.open[place.actor].meeting_count.set(0));
    members().for_each(|place| pool.open[place.actor].meeting_count.update(|count| count + 1));
    // Most meetings compete with no other and concern no solver, so their order does not matter.
    let is_uncontested =
        |&place: &Place| pool.open[place.actor].meeting_count.get() == 1 && is_unruled(pool, place);
    let mut taken = Vec::with_capacity(candidates.len());
    let mut contested = Vec::new();
    for candidate in candidates {
        if !pool.has_user_solvers && candidate.members.iter().all(is_uncontested) {
            taken.push(candidate);
        } else {
            contested.push(candidate);
        }
    }
    if contested.is_empty() {
        return taken;
    }
    let order = match (model.matching, steering) {
        (Matching::Fair, Some(steering)) => as_steered(pool, contested, steering),
        (Matching::Fair, None) => by_the_rule_for_choices(pool, &contested),
        (Matching::Ptolemy, _) => in_actor_order(contested),
    };
    let chooser = |&place: &Place| pool.open[place.actor].chooser(place).id;
    let mut bound = FxHashSet::default();
    for candidate in order {
        if candidate.members.iter().all(|place| !bound.contains(&chooser(place))) && admit(candidate) {
            bound.extend(candidate.members.iter().map(chooser));
            taken.push(candidate);
        }
    }
    taken
}

/// Orders meetings as a schedule picks them: one after another, among those whose choosers are still free.
fn as_steered<'a>(pool: &Pool, mut left: Vec<&'a Candidate>, steering: &mut Steering) -> Vec<&'a Candidate> {
    let mut steps: Vec<_> = left.iter().map(|candidate| step_of(pool, candidate)).collect();
    let mut order = Vec::new();
    while let Some(picked) = steering.pick(&steps, pool.now) {
        let bound = steps.remove(picked).members;
        order.push(left.remove(picked));
        let is_free = |(step, _): &(Step, _)| {
            step.members.iter().all(|member| bound.iter().all(|other| other.chooser != member.chooser))
        };
        let (free, beaten): (Vec<_>, Vec<_>) = steps.into_iter().zip(left).partition(is_free);
        // The meetings that lost get their turn if a solver refuses the one that was picked.
        order.extend(beaten.into_iter().map(|(_, candidate)| candidate));
        (steps, left) = free.into_iter().unzip();
    }
    order
}

/// A meeting as a step that a schedule can pick.
fn step_of(pool: &Pool, candidate: &Candidate) -> Step {
    let ready_since = |&place: &Place| pool.readiness(place).0;
    let line = candidate.line.map_or(0, u64::from);
    let branch = candidate.members.iter().fold(line, |all, place| hash::absorb(all, place.as_word()));
    let member = |own: &Place| {
        let chooser = pool.open[own.actor].chooser(*own);
        let others = candidate.members.iter().filter(|other| *other != own);
        let rank = match chooser.policy {
            Policy::Fair => others.map(ready_since).max().unwrap_or(ready_since(own)).time,
            Policy::Priority => own.position.into(),
        };
        Member {
            // With the actor in the low bits, a proposal that chooses as a whole has its actor's number.
            chooser: u64::from(chooser.id.position) << 32 | u64::from(own.actor),
            branch,
            preference: (-pool.urgency(candidate).0, rank),
        }
    };
    Step {
        members: candidate.members.iter().map(member).collect(),
        since: candidate.members.iter().map(ready_since).max().unwrap_or_default(),
    }
}

/// Orders meetings as Ptolemy II does: each event takes the first line whose other events all come before it.
fn in_actor_order(mut order: Vec<&Candidate>) -> Vec<&Candidate> {
    order.sort_by_key(|candidate| candidate.members.iter().max());
    order
}

/// A meeting as one of its choosers sees it.
struct Branch<'a> {
    chooser: Chooser<Place>,
    urgency: Urgency,
    /// Under the fair policy: since when the partners have been ready, and their tie.
    readiness: Option<(InstantKey, u64)>,
    /// The position of the chooser's own event in its proposal.
    position: u32,
    candidate: &'a Candidate,
}

/// Orders meetings as a round orders choices: each chooser in its turn, with its meetings as it prefers
/// them. A meeting's priority comes before both orders.
fn by_the_rule_for_choices<'a>(pool: &Pool, candidates: &[&'a Candidate]) -> Vec<&'a Candidate> {
    let mut branches = Vec::with_capacity(2 * candidates.len());
    for &candidate in candidates {
        let urgency = pool.urgency(candidate);
        let members = &candidate.members;
        let last_ready = members.iter().max_by_key(|&&place| pool.readiness(place));
        for own in members {
            let chooser = pool.open[own.actor].chooser(*own);
            let last_partner = if last_ready == Some(own) {
                members.iter().filter(|other| *other != own).max_by_key(|&&place| pool.readiness(place))
            } else {
                last_ready
            };
            let readiness =
                (chooser.policy == Policy::Fair).then(|| pool.readiness(*last_partner.unwrap_or(own)));
            branches.push(Branch { chooser, urgency, readiness, position: own.position, candidate });
        }
    }
    branches.sort_by_key(|branch| (branch.chooser.id, branch.urgency, branch.readiness, branch.position));
    let mut by_chooser: Vec<_> = branches.chunk_by(|a, b| a.chooser.id == b.chooser.id).collect();
    by_chooser.sort_unstable_by_key(|own| (own[0].urgency, own[0].chooser.precedence(own.len())));
    by_chooser.into_iter().flatten().map(|branch| branch.candidate).collect()
}
