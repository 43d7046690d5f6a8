//! The solver for `priority:` lines. An iteration's cost does not grow with the number of events that it outranks.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tryst_common::mapping::Rule;
use tryst_common::model::ActorId;
use tryst_common::time::InstantKey;

use super::board::{Board, Candidate};
use super::chain::{Iteration, Meeting, Solver};
use super::crowds::Seat;
use super::mapping::Line;

#[derive(Default)]
pub struct PrioritySolver {
    /// For each line, the proposals that only it holds back, by their positions there. The first stands for them all.
    outranked: BTreeMap<Line, BTreeSet<(u32, InstantKey, u64, ActorId)>>,
    /// The firsts are to be looked at in the next search for meetings.
    is_released: bool,
}

impl PrioritySolver {
    pub fn is_at_rest(&self) -> bool {
        self.outranked.is_empty()
    }

    /// After an iteration, or when time advances.
    #[inline]
    pub fn release(&mut self) {
        self.is_released = !self.outranked.is_empty();
    }

    #[inline]
    pub fn is_released(&self) -> bool {
        self.is_released
    }

    /// Before a search for meetings: makes the first of each line fresh.
    pub fn wake(&mut self, board: &mut Board) {
        if !std::mem::take(&mut self.is_released) {
            return;
        }
        self.outranked.retain(|_, queue| {
            let mut waiters = std::iter::from_fn(|| queue.pop_first());
            let first = waiters.find(|&(_, since, tie, actor)| board.is_still_open(actor, since, tie));
            board.fresh.extend(first.map(|(.., actor)| actor));
            !queue.is_empty()
        });
    }
}

impl Solver for PrioritySolver {
    fn resolve(&mut self, iteration: &mut Iteration) {
        if !iteration.board.mapping.has_rules {
            return;
        }
        let mut best = FxHashMap::<Line, u32>::default();
        for (line, position, _) in iteration.meetings().flat_map(|meeting| meeting.under(Rule::Priority)) {
            best.entry(line).and_modify(|best| *best = position.min(*best)).or_insert(position);
        }
        if best.is_empty() {
            return;
        }
        let Iteration { model, board, candidates } = iteration;
        candidates.retain(|candidate| {
            let ranks = || Meeting { model, board, candidate }.under(Rule::Priority);
            let has_best = |line| ranks().any(|(own, position, _)| own == line && position == best[&line]);
            let Some((line, position, actor)) = ranks().find(|&(line, ..)| !has_best(line)) else {
                return true;
            };
            if board.waits_only_for_rule(model, candidate) {
                let proposed = &board.open[&actor].proposed;
                self.outranked.entry(line).or_default().insert((
                    position,
                    proposed.since,
                    proposed.tie,
                    actor,
                ));
            } else {
                board.held.push(who_brings_it_up(board, candidate));
            }
            false
        });
    }
}

/// The member to hold so that a meeting comes up again. A hub brings up the best of all that are ranked before it.
fn who_brings_it_up(board: &Board, candidate: &Candidate) -> ActorId {
    match candidate.members[..] {
        [(client, _), (partner, _)]
            if board.open[&client].seats.iter().flatten().any(Seat::is_ranked)
                && !board.open[&partner].is_resource =>
        {
            partner
        }
        _ => candidate.members[0].0,
    }
}
