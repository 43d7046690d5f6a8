//! The solvers that every run has.

use std::collections::BTreeSet;
use std::mem::take;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use tryst_common::choice::Policy;
use tryst_common::mapping::{Matching, Rule};
use tryst_common::model::{ActorId, Model};
use tryst_common::time::InstantKey;

use super::board::{Board, Candidate, Place, Urgency};
use super::chain::{Iteration, Meeting, Solver};
use super::mapping::{EventId, Line, MappedEvent};

/// Lists the meetings that involve a fresh proposal.
pub struct MappingSolver;

impl Solver for MappingSolver {
    fn resolve(&mut self, Iteration { model, board, candidates }: &mut Iteration) {
        let mut fresh = take(&mut board.fresh);
        fresh.sort_unstable();
        fresh.dedup();
        fresh.retain(|actor| {
            let Some(open) = board.open.get_mut(actor) else { return false };
            let is_due = open.proposed.events.iter().any(|event| event.not_before <= board.now);
            if is_due && open.seats.is_none() {
                open.seats = Some(board.crowds.join(model, &board.mapping, *actor, open));
            }
            is_due
        });
        board.searches += 1;
        candidates.reserve(fresh.len());
        for actor in fresh.drain(..) {
            for position in 0..board.open[&actor].ids.len() as u32 {
                list_meetings(model, board, (actor, position), candidates);
            }
            board.open.get_mut(&actor).into_iter().for_each(|open| open.listed_in = board.searches);
        }
        board.fresh = fresh;
        candidates.sort_unstable();
        candidates.dedup();
    }
}

/// Where an actor is proposing an event, if it is.
fn places(board: &Board, id: EventId) -> impl Iterator<Item = Place> {
    let actor = board.mapping.event(id).name.actor;
    let ids = (0..).zip(board.open.get(&actor).map_or(&[][..], |open| &open.ids));
    ids.filter(move |(_, own)| **own == Some(id)).map(move |(position, _)| (actor, position))
}

fn list_meetings(model: &Model, board: &Board, own: Place, candidates: &mut Vec<Candidate>) {
    let (event, open) = (board.event(own), &board.open[&own.0]);
    let Some(id) = open.ids[own.1 as usize].filter(|&id| board.mapping.event(id).needs_partner()) else {
        return candidates.extend(
            (!event.mapped && event.with.is_none())
                .then(|| Candidate { line: None, members: smallvec![own] }),
        );
    };
    let accepts =
        |place: Place, partner: ActorId| board.event(place).with.is_none_or(|wanted| wanted == partner);
    let mut pair = |(other, line): (Place, Line)| {
        if accepts(other, own.0) {
            let is_first = model.mapping[line as usize].events[0].actor == own.0;
            candidates.push(Candidate {
                line: Some(line),
                members: SmallVec::from_buf(if is_first { [own, other] } else { [other, own] }),
            });
        }
    };
    let mapped = board.mapping.event(id);
    let asked = match event.with {
        Some(actor) => board.mapping.partners_in(id, actor),
        None if mapped.is_hub => {
            let is_in_turn = model.matching == Matching::Fair
                && open.proposed.policy == Policy::Fair
                && !open.is_resource
                && !board.is_watched
                && model.schedule.is_none();
            board.crowds.front(id, !is_in_turn, open.is_resource).for_each(&mut pair);
            &mapped.hub_partners
        }
        None => &mapped.partners,
    };
    for &(partner, line) in asked {
        let MappedEvent { name, is_hub, .. } = board.mapping.event(partner);
        if board.open.get(&name.actor).is_some_and(|other| *is_hub || other.listed_in != board.searches) {
            places(board, partner).for_each(|place| pair((place, line)));
        }
    }
    for (party, line) in &mapped.parties {
        let is_welcome =
            |place: &Place| party.iter().any(|&other| accepts(*place, board.mapping.event(other).name.actor));
        // The last is the likeliest to be missing.
        let members = party
            .iter()
            .rev()
            .map(|&member| places(board, member).find(|place| is_due(board, *place) && is_welcome(place)));
        let members = members.collect::<Option<SmallVec<[Place; 2]>>>();
        candidates.extend(
            members
                .map(|members| Candidate { line: Some(*line), members: members.into_iter().rev().collect() }),
        );
    }
}

fn is_due(board: &Board, place: Place) -> bool {
    board.event(place).not_before <= board.now
}

/// No event is notified before its time. The board makes it fresh then.
pub struct TimeSolver;

impl Solver for TimeSolver {
    fn resolve(&mut self, Iteration { board, candidates, .. }: &mut Iteration) {
        candidates.retain(|candidate| candidate.members.iter().all(|&place| is_due(board, place)));
    }
}

impl Meeting<'_> {
    /// The lines of a rule that name its events, each with the event's position there and its actor.
    pub(super) fn under(self, rule: Rule) -> impl Iterator<Item = (Line, u32, ActorId)> {
        let members = self.candidate.members.iter();
        let named = members.flat_map(move |&place| {
            self.board.mapped(place).into_iter().flat_map(move |event| {
                event.rules.iter().map(move |&(line, position)| (line, position, place.0))
            })
        });
        named.filter(move |&(line, ..)| self.model.mapping[line as usize].rule == rule)
    }

    fn entries(self) -> impl Iterator<Item = (Line, u32, ActorId)> {
        self.under(Rule::Exclusive).filter(|(_, position, _)| position % 2 == 0)
    }
}

#[derive(Default)]
struct Lock {
    /// The actor in a section, and the position of the event that began it.
    holder: Option<(ActorId, u32)>,
    /// Those that want only the lock, in turn. The first stands for them all.
    queue: BTreeSet<(Urgency, InstantKey, u64, ActorId)>,
    others: BTreeSet<ActorId>,
}

#[derive(Default)]
pub struct ExclusionSolver {
    locks: FxHashMap<Line, Lock>,
    released: Vec<Line>,
}

impl ExclusionSolver {
    pub fn holder(&self, line: Line) -> Option<(ActorId, u32)> {
        self.locks.get(&line)?.holder
    }

    /// The locks that are held, in the order of their lines.
    pub fn holders(&self) -> std::collections::BTreeMap<Line, (ActorId, u32)> {
        self.locks.iter().filter_map(|(&line, lock)| Some((line, lock.holder?))).collect()
    }

    /// After an iteration: makes those fresh that wait for a lock which it released.
    pub fn wake(&mut self, board: &mut Board) {
        for line in self.released.drain(..) {
            let Some(lock) = self.locks.get_mut(&line) else { continue };
            let still_waits = |&(_, since, tie, actor): &(Urgency, InstantKey, u64, ActorId)| {
                board.is_still_open(actor, since, tie)
            };
            let first =
                std::iter::from_fn(|| lock.queue.pop_first()).find(still_waits).map(|(.., actor)| actor);
            board.fresh.extend(take(&mut lock.others).into_iter().chain(first));
        }
    }
}

impl Solver for ExclusionSolver {
    fn resolve(&mut self, Iteration { model, board, candidates }: &mut Iteration) {
        if self.locks.is_empty() {
            return;
        }
        candidates.retain(|candidate| {
            let locked =
                Meeting { model, board, candidate }.entries().find(|&(line, ..)| self.holder(line).is_some());
            let Some((line, _, actor)) = locked else { return true };
            let (lock, proposed) = (self.locks.entry(line).or_default(), &board.open[&actor].proposed);
            match board.waits_only_for_rule(model, candidate) {
                true => {
                    lock.queue.insert((board.urgency(model, candidate), proposed.since, proposed.tie, actor))
                }
                false => lock.others.insert(actor),
            };
            false
        });
    }

    fn admit(&mut self, meeting: Meeting) -> bool {
        meeting.entries().all(|(line, ..)| self.holder(line).is_none() && !self.released.contains(&line))
    }

    fn notified(&mut self, meeting: Meeting) {
        for (line, position, actor) in
            meeting.under(Rule::Exclusive).filter(|(_, position, _)| position % 2 == 1)
        {
            let lock = self.locks.entry(line).or_default();
            self.released
                .extend(lock.holder.take_if(|holder| *holder == (actor, position - 1)).map(|_| line));
        }
        for (line, position, actor) in meeting.entries() {
            self.locks.entry(line).or_default().holder.get_or_insert((actor, position));
        }
    }
}
