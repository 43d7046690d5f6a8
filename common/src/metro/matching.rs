//! Picks among the meetings that the solvers have left.

use crate::choice::Policy;
use crate::mapping::Matching;
use crate::model::Model;
use rustc_hash::FxHashSet;

use super::board::{Board, Candidate, Place, urgency};

/// Offers meetings to `take`, one after another, as long as none of their choosers is bound. Returns those taken.
pub fn pick<'a>(
    model: &Model,
    board: &Board,
    candidates: &'a [Candidate],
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
        let (urgency, members) = (urgency(model, candidate.line), &candidate.members);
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
