//! The open proposals.
//!
//! An iteration leaves no meeting that could still take place. So each meeting in the next one
//! involves a *fresh* proposal: one that is new, has fallen due, or was held back by a solver.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use smallvec::SmallVec;
use tryst_common::choice::Chooser;
use tryst_common::mapping::{END_SUFFIX, Matching, priority_rank, term};
use tryst_common::model::{ActorId, Model};
use tryst_common::rungs::earliest;
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::{Proposed, ProposedEvent};

use super::crowds::{Crowds, Seat};
use super::mapping::{EventId, Line, MappedEvent, Mapping};

/// An actor, and the position of an event in its proposal.
pub type Place = (ActorId, u32);

/// Sorts the highest priority first.
pub type Urgency = Reverse<i128>;

/// A line's priority beats that of the event's own terms.
pub fn urgency(model: &Model, line: Option<Line>, own: impl FnOnce() -> Option<f64>) -> Urgency {
    let stated = line.and_then(|line| term(&model.mapping[line as usize].terms, "priority"));
    Reverse(priority_rank(stated.or_else(own).unwrap_or(0.0)))
}

/// Events that could be notified together, in the order of their line. An event in no line is alone.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate {
    pub line: Option<Line>,
    pub members: SmallVec<[Place; 2]>,
}

pub struct Open {
    pub proposed: Proposed,
    /// It is that of a resource with a scheduler, and stays open when its events are notified.
    pub is_resource: bool,
    /// For each event, its place in the mapping.
    pub ids: SmallVec<[Option<EventId>; 2]>,
    /// Where it waits for hubs, once it is due.
    pub seats: Option<Vec<Seat>>,
    /// The last search for meetings that has listed all its own.
    pub listed_in: u64,
    /// While meetings are picked: how many it is in.
    pub contests: Cell<u32>,
    /// It keeps its composite's firing from ending.
    holds: bool,
}

impl Open {
    /// Who chooses for an event: the whole proposal, or with `several` the event itself.
    pub fn chooser(&self, (actor, position): Place) -> Chooser<Place> {
        let Proposed { since, tie, policy, several, .. } = self.proposed;
        Chooser { id: (actor, if several { position } else { 0 }), since, tie, policy }
    }

    /// Since when an event has been ready, and its tie.
    pub fn readiness(&self, position: u32) -> (InstantKey, u64) {
        let due = InstantKey::at(self.proposed.events[position as usize].not_before);
        (self.proposed.since.max(due), self.proposed.tie.wrapping_add(position.into()))
    }
}

/// By actor.
#[derive(Default)]
pub struct Opens(Vec<Option<Box<Open>>>);

impl Opens {
    #[inline]
    pub fn get(&self, &actor: &ActorId) -> Option<&Open> {
        self.0.get(actor as usize)?.as_deref()
    }

    #[inline]
    pub fn get_mut(&mut self, &actor: &ActorId) -> Option<&mut Open> {
        self.0.get_mut(actor as usize)?.as_deref_mut()
    }

    #[inline]
    fn place(&mut self, actor: ActorId) -> &mut Option<Box<Open>> {
        if self.0.len() <= actor as usize {
            self.0.resize_with(actor as usize + 1, || None);
        }
        &mut self.0[actor as usize]
    }
}

impl std::ops::Index<&ActorId> for Opens {
    type Output = Open;

    #[inline]
    fn index(&self, actor: &ActorId) -> &Open {
        self.get(actor).expect("only open proposals meet")
    }
}

#[derive(Default)]
pub struct Board {
    pub mapping: Mapping,
    pub open: Opens,
    pub searches: u64,
    pub crowds: Crowds,
    pub fresh: Vec<ActorId>,
    /// Become fresh after the next iteration, or when time advances.
    pub held: Vec<ActorId>,
    /// When a solver wants them looked at again.
    pub alarm: Option<Ticks>,
    timed: BTreeSet<(Ticks, ActorId)>,
    pub now: Ticks,
    /// Solvers of the user's own may hold back any meeting, so none may be left out of their sight.
    pub is_watched: bool,
    /// For those solvers, every actor's.
    pub names: Vec<String>,
    /// Changes in what keeps composites firing.
    pub holds: Vec<(ActorId, i64)>,
}

impl Board {
    pub fn new(model: &Model, is_watched: bool) -> Self {
        let mut board = Self { mapping: Mapping::new(model), is_watched, ..Self::default() };
        board.learn_names(model);
        board
    }

    pub fn learn_names(&mut self, model: &Model) {
        if self.is_watched {
            self.names
                .extend((self.names.len()..model.actors.len()).map(|actor| model.name(actor as ActorId)));
        }
    }

    pub fn event(&self, (actor, position): Place) -> &ProposedEvent {
        &self.open[&actor].proposed.events[position as usize]
    }

    /// An event that meets no other, such as a lock's, has the priority of the firing that it is in.
    pub fn urgency(&self, model: &Model, candidate: &Candidate) -> Urgency {
        let own = |&place: &Place| {
            let event = self.event(place);
            term(&event.terms, "priority").or(event.job.firing_priority.filter(|_| candidate.line.is_none()))
        };
        urgency(model, candidate.line, || candidate.members.iter().filter_map(own).reduce(f64::max))
    }

    pub fn mapped(&self, (actor, position): Place) -> Option<&MappedEvent> {
        self.open[&actor].ids[position as usize].map(|id| self.mapping.event(id))
    }

    /// Whether nothing but one rule stands between a proposal and its one event. Of those that the same rule
    /// holds back, only the first need then be looked at again.
    pub fn waits_only_for_rule(&self, model: &Model, candidate: &Candidate) -> bool {
        let place = candidate.members[0];
        candidate.line.is_none()
            && self.open[&place.0].proposed.events.len() == 1
            && self.mapped(place).is_some_and(|event| event.rules.len() == 1)
            // One that is in a firing may have to wait for a core, and must not hold up the rest.
            && self.event(place).job.firing_priority.is_none()
            && !self.is_watched
            && model.schedule.is_none()
    }

    /// Whether the proposal that an actor made at that instant, with that tie, is open.
    pub fn is_still_open(&self, actor: ActorId, since: InstantKey, tie: u64) -> bool {
        self.open.get(&actor).is_some_and(|open| (open.proposed.since, open.proposed.tie) == (since, tie))
    }

    pub fn propose(&mut self, model: &Model, actor: ActorId, mut proposed: Proposed) {
        let mut ids = SmallVec::new();
        for event in &mut proposed.events {
            let id = self.mapping.propose(actor, &event.name);
            // A task offers its job's end to the actor that the beginning met, which may have no line for it.
            if let Some((id, partner)) = id.zip(event.with).filter(|_| event.name.ends_with(END_SUFFIX))
                && self.mapping.partners_in(id, partner).is_empty()
            {
                event.with = None;
            }
            if model.matching == Matching::Fair && proposed.rules.is_none() {
                event.with = event.with.or_else(|| self.mapping.began_with(id?));
            }
            if event.not_before > self.now {
                self.timed.insert((event.not_before, actor));
            }
            ids.push(id);
        }
        let open = Open {
            is_resource: proposed.rules.is_some(),
            proposed,
            ids,
            seats: None,
            listed_in: 0,
            contests: Cell::new(0),
            holds: false,
        };
        *self.open.place(actor) = Some(Box::new(open));
        self.review_hold(model, actor);
        self.fresh.push(actor);
    }

    pub fn withdraw(&mut self, model: &Model, actor: ActorId) {
        let Some(mut open) = self.open.place(actor).take() else { return };
        for event in open.proposed.events.iter().filter(|event| event.not_before > self.now) {
            self.timed.remove(&(event.not_before, actor));
        }
        while let Some(seat) = open.seats.as_mut().and_then(Vec::pop) {
            self.crowds.leave(seat);
        }
        if open.holds {
            self.holds.extend(model.group_of(actor).csp_composite.map(|composite| (composite, -1)));
        }
    }

    /// The inside is not in real deadlock while one of its actors waits for time, for a scheduler, or for work done outside.
    fn review_hold(&mut self, model: &Model, actor: ActorId) {
        let Some((composite, open)) = model.group_of(actor).csp_composite.zip(self.open.get_mut(&actor))
        else {
            return;
        };
        let is_timed = open.proposed.events.iter().any(|event| event.not_before > self.now);
        let mut mapped = open.ids.iter().flatten().map(|&id| self.mapping.event(id));
        let holds =
            is_timed || mapped.any(|event| event.is_scheduled || event.leads_outside && !open.proposed.idle);
        self.holds.push((composite, i64::from(holds) - i64::from(std::mem::replace(&mut open.holds, holds))));
    }

    /// When the next timed event falls due.
    #[inline]
    pub fn wake(&self) -> Option<Ticks> {
        earliest(self.timed.first().map(|&(time, _)| time), self.alarm)
    }

    #[inline]
    pub fn advance(&mut self, model: &Model, now: Ticks) {
        self.now = now;
        while let Some(&(_, actor)) = self.timed.first().filter(|&&(time, _)| time <= now) {
            self.timed.pop_first();
            self.fresh.push(actor);
            self.review_hold(model, actor);
        }
        self.release_held();
    }

    #[inline]
    pub fn release_held(&mut self) {
        self.alarm = None;
        if !self.held.is_empty() {
            self.fresh.append(&mut self.held);
        }
    }
}
