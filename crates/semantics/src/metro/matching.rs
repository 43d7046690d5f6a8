//! Picks among the meetings that the solvers have left.

use rustc_hash::FxHashSet;
use tryst_common::choice::Policy;
use tryst_common::hash;
use tryst_common::mapping::Matching;
use tryst_common::model::Model;

use super::board::{Board, Candidate, Place};
use crate::ladder::steering::{Member, Steering, Step};

/// Offers meetings to `take`, one after another, as long as none of their choosers is bound. Returns those taken.
pub fn pick<'a>(
    model: &Model,
    board: &Board,
    candidates: &'a [Candidate],
    steering: Option<&mut Steering>,
    mut take: impl FnMut(&Candidate) -> bool,
) -> Vec<&'a Candidate> {
    let members = || candidates.iter().flat_map(|candidate| &candidate.members);
    members().for_each(|place| board.open[&place.0].contests.set(0));
    members().for_each(|place| board.open[&place.0].contests.update(|contests| contests + 1));
    // Most meetings compete with no other and concern no solver, so their order does not matter.
    let is_free = |&place: &Place| {
        board.open[&place.0].contests.get() == 1
            && board.mapped(place).is_none_or(|event| event.rules.is_empty())
    };
    let (mut free, mut contested) = (Vec::with_capacity(candidates.len()), Vec::new());
    for candidate in candidates {
        if !board.is_watched && candidate.members.iter().all(is_free) { &mut free } else { &mut contested }
            .push(candidate);
    }
    let order = match model.matching {
        _ if contested.is_empty() => return free,
        Matching::Fair if let Some(steering) = steering => as_steered(model, board, contested, steering),
        Matching::Fair => by_the_rule_for_choices(model, board, &contested),
        Matching::Ptolemy => in_actor_order(contested),
    };
    let (mut bound, chooser) =
        (FxHashSet::default(), |&place: &Place| board.open[&place.0].chooser(place).id);
    let taken = order.into_iter().filter(|candidate| {
        let is_taken =
            candidate.members.iter().all(|place| !bound.contains(&chooser(place))) && take(candidate);
        bound.extend(candidate.members.iter().filter(|_| is_taken).map(chooser));
        is_taken
    });
    free.extend(taken);
    free
}

/// The schedule picks one after another, among those whose choosers are still free.
fn as_steered<'a>(
    model: &Model,
    board: &Board,
    mut left: Vec<&'a Candidate>,
    steering: &mut Steering,
) -> Vec<&'a Candidate> {
    let step = |candidate: &&Candidate| {
        let ready = |&(actor, position): &Place| board.open[&actor].readiness(position).0;
        let branch = candidate.members.iter().fold(candidate.line.map_or(0, u64::from), |all, place| {
            hash::absorb(all, u64::from(place.0) << 32 | u64::from(place.1))
        });
        let member = |own: &Place| {
            let chooser = board.open[&own.0].chooser(*own);
            let others = candidate.members.iter().filter(|other| *other != own);
            let rank = if chooser.policy == Policy::Fair {
                others.map(ready).max().unwrap_or(ready(own)).time
            } else {
                own.1.into()
            };
            Member {
                chooser: u64::from(chooser.id.1) << 32 | u64::from(own.0),
                branch,
                preference: (-board.urgency(model, candidate).0, rank),
            }
        };
        Step {
            members: candidate.members.iter().map(member).collect(),
            since: candidate.members.iter().map(ready).max().unwrap_or_default(),
        }
    };
    let (mut steps, mut order): (Vec<_>, _) = (left.iter().map(step).collect(), Vec::new());
    while let Some(picked) = steering.pick(&steps, board.now) {
        let taken = steps.remove(picked).members;
        order.push(left.remove(picked));
        let is_free = |(step, _): &(Step, _)| {
            step.members.iter().all(|member| taken.iter().all(|bound| bound.chooser != member.chooser))
        };
        let (free, beaten): (Vec<_>, Vec<_>) = steps.into_iter().zip(left).partition(is_free);
        // They still count if a solver refuses the one picked.
        order.extend(beaten.into_iter().map(|(_, candidate)| candidate));
        (steps, left) = free.into_iter().unzip();
    }
    order
}

/// Each event takes the first line whose other events all come before it.
fn in_actor_order(mut order: Vec<&Candidate>) -> Vec<&Candidate> {
    order.sort_by_key(|candidate| candidate.members.iter().max());
    order
}

/// Each chooser in its turn, with its meetings as it prefers them. A line's `priority` comes before both orders.
fn by_the_rule_for_choices<'a>(
    model: &Model,
    board: &Board,
    candidates: &[&'a Candidate],
) -> Vec<&'a Candidate> {
    let readiness = |&(actor, position): &Place| board.open[&actor].readiness(position);
    let mut branches = Vec::with_capacity(2 * candidates.len());
    for &candidate in candidates {
        let (urgency, members) = (board.urgency(model, candidate), &candidate.members);
        let last = members.iter().max_by_key(|place| readiness(place));
        for own in members {
            let chooser = board.open[&own.0].chooser(*own);
            let awaited = if last == Some(own) {
                members.iter().filter(|other| *other != own).max_by_key(|place| readiness(place))
            } else {
                last
            };
            let ready = (chooser.policy == Policy::Fair).then(|| readiness(awaited.unwrap_or(own)));
            branches.push((chooser, (urgency, ready, own.1), candidate));
        }
    }
    branches.sort_by_key(|&(chooser, preference, _)| (chooser.id, preference));
    let mut choosers: Vec<_> = branches.chunk_by(|a, b| a.0.id == b.0.id).collect();
    choosers.sort_unstable_by_key(|own| (own[0].1.0, own[0].0.precedence(own.len())));
    choosers.into_iter().flatten().map(|&(.., candidate)| candidate).collect()
}
