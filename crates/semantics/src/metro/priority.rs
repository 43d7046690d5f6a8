//! The solver for `priority:` lines. It holds back an event while one before it on the line could be
//! notified. An iteration's cost does not grow with the number of events that are held back so.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rustc_hash::FxHashMap;
use tryst_common::mapping::Rule;
use tryst_common::model::ActorId;
use tryst_common::model::Model;
use tryst_common::saved::{Pieces, Subject};
use tryst_common::time::InstantKey;

use super::mapping::ConstraintId;
use super::pool::{Candidate, Pool};
use super::solver::{Iteration, Meeting, Mention, Solver};

#[derive(Default)]
pub struct PrioritySolver {
    /// By line: the proposals that only this line holds back, in the order of their positions on it. Only
    /// the first is woken, since it outranks the rest.
    outranked: BTreeMap<ConstraintId, BTreeSet<(u32, InstantKey, u64, ActorId)>>,
    /// The next search for meetings must look at the first proposal of each line.
    is_released: bool,
}

impl PrioritySolver {
    /// Whether it holds nothing back.
    pub fn is_at_rest(&self) -> bool {
        self.outranked.is_empty()
    }

    /// Gives what it holds back another chance, as is due after an iteration and when time advances.
    #[inline]
    pub fn release(&mut self) {
        self.is_released = !self.outranked.is_empty();
    }

    #[inline]
    pub fn is_released(&self) -> bool {
        self.is_released
    }

    /// Before a search for meetings: makes the first proposal of each line fresh, if it has been released.
    #[inline]
    pub fn wake(&mut self, pool: &mut Pool) {
        if std::mem::take(&mut self.is_released) {
            self.wake_first_of_each_line(pool);
        }
    }

    fn wake_first_of_each_line(&mut self, pool: &mut Pool) {
        self.outranked.retain(|_, queue| {
            while let Some((_, since, tie, actor)) = queue.pop_first() {
                if pool.is_still_open(actor, since, tie) {
                    pool.fresh.push(actor);
                    break;
                }
            }
            !queue.is_empty()
        });
    }

    pub fn save(&self, model: &Model, pieces: &mut Pieces) -> Result<()> {
        self.outranked.iter().try_for_each(|(&line, queue)| {
            pieces.add(Subject::Outranked, model.mapping[line as usize].events[0].actor, &(line, queue))
        })
    }

    pub fn restore(&mut self, pieces: &Pieces) -> Result<()> {
        pieces.each(Subject::Outranked, |_, (line, queue)| _ = self.outranked.insert(line, queue))
    }
}

impl Solver for PrioritySolver {
    fn resolve(&mut self, iteration: &mut Iteration) {
        if !iteration.pool.mapping.has_rules {
            return;
        }
        // By line: the first position whose event could be notified.
        let mut best = FxHashMap::<ConstraintId, u32>::default();
        for mention in iteration.meetings().flat_map(|meeting| meeting.mentions(Rule::Priority)) {
            let first = best.entry(mention.line).or_insert(mention.position);
            *first = mention.position.min(*first);
        }
        if best.is_empty() {
            return;
        }
        let Iteration { model, pool, candidates } = iteration;
        candidates.retain(|candidate| {
            let mentions = || Meeting { model, pool, candidate }.mentions(Rule::Priority);
            let is_best_on = |line| mentions().any(|own| own.line == line && own.position == best[&line]);
            let outranked = mentions().find(|mention| !is_best_on(mention.line));
            let Some(Mention { line, position, actor }) = outranked else { return true };
            if pool.waits_only_for_rule(model, candidate) {
                let proposed = &pool.open[actor].proposed;
                let queue = self.outranked.entry(line).or_default();
                queue.insert((position, proposed.since, proposed.tie, actor));
            } else {
                pool.held_back.push(actor_to_hold_back(pool, candidate));
            }
            false
        });
    }
}

/// The actor whose proposal must become fresh for an outranked meeting to come up again. For an event in
/// a hub's ranked queue that is the hub, whose search then finds the best of the whole queue.
fn actor_to_hold_back(pool: &Pool, candidate: &Candidate) -> ActorId {
    match candidate.members[..] {
        [client, hub] if pool.is_in_ranked_queue(client.actor) => hub.actor,
        _ => candidate.first_actor(),
    }
}
