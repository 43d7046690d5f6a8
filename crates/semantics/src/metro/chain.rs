//! Constraint solvers, and what they see.

use tryst_common::model::Model;
use tryst_common::value::Value;

use super::board::{Board, Candidate};

/// A constraint solver. In each iteration the solvers run in a chain: the mapping, which says which
/// events could meet; time; exclusion; priority; and then yours, in the order added.
///
/// A solver runs on the coordinator. To keep one result, it must depend only on what it is shown.
/// A meeting that it holds back comes up again after the next iteration, and whenever time advances.
pub trait Solver {
    /// Holds back the meetings that must not take place now.
    fn resolve(&mut self, _iteration: &mut Iteration) {}

    /// The last word on a meeting that has been picked. Unlike [`Self::resolve`], this comes after
    /// the [`Self::notified`] of those picked before it in the same iteration.
    fn admit(&mut self, _meeting: Meeting) -> bool {
        true
    }

    /// The meeting takes place.
    fn notified(&mut self, _meeting: Meeting) {}
}

/// The meetings that could take place in this iteration. Several may compete for one event.
pub struct Iteration<'a> {
    pub(super) model: &'a Model,
    pub(super) board: &'a mut Board,
    pub(super) candidates: Vec<Candidate>,
}

impl Iteration<'_> {
    pub fn time(&self) -> f64 {
        self.model.resolution.time(self.board.now)
    }

    /// In the order of the mapping's lines, after the events that are on none.
    pub fn meetings(&self) -> impl Iterator<Item = Meeting<'_>> {
        self.candidates.iter().map(|candidate| Meeting { model: self.model, board: self.board, candidate })
    }

    /// Holds back the meetings for which `allow` is false.
    pub fn retain(&mut self, mut allow: impl FnMut(Meeting) -> bool) {
        self.candidates.retain(|candidate| {
            let is_allowed = allow(Meeting { model: self.model, board: self.board, candidate });
            self.board.held.extend((!is_allowed).then_some(candidate.members[0].0));
            is_allowed
        });
    }

    /// Lets time advance to `time`, even if nothing else is due then, to look again at what is held back.
    pub fn wake_at(&mut self, time: f64) {
        let ticks = self.model.resolution.ticks(time, 0).ok().filter(|&ticks| ticks > self.board.now);
        self.board.alarm = tryst_common::rungs::earliest(self.board.alarm, ticks);
    }
}

/// Events that are notified together or not at all: one that is on no line, or those of one line.
#[derive(Clone, Copy)]
pub struct Meeting<'a> {
    pub(super) model: &'a Model,
    pub(super) board: &'a Board,
    pub(super) candidate: &'a Candidate,
}

/// A proposed event.
#[derive(Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    pub actor: &'a str,
    /// Its short name.
    pub name: &'a str,
    pub value: &'a Value,
    /// A table, or nil.
    pub terms: Value,
    /// When it was proposed.
    pub since: f64,
}

impl<'a> Meeting<'a> {
    pub fn time(self) -> f64 {
        self.model.resolution.time(self.board.now)
    }

    pub fn events(self) -> impl Iterator<Item = Event<'a>> {
        self.candidate.members.iter().enumerate().map(move |(member, &place)| {
            let proposed = &self.board.open[&place.0].proposed;
            Event {
                actor: &self.board.names[place.0 as usize],
                name: &self.board.event(place).name,
                value: &self.board.event(place).value,
                terms: self.terms(member).map_or(Value::Nil, Value::Table),
                since: self.model.resolution.time(proposed.since.time),
            }
        })
    }

    /// A line's attributes go to its first event that does not serve.
    pub(super) fn terms(self, member: usize) -> tryst_common::mapping::Terms {
        let Candidate { line, members } = self.candidate;
        let own = &self.board.event(members[member]).terms;
        let is_client = || members.iter().position(|&place| !self.board.event(place).serves) == Some(member);
        match line.map(|line| &self.model.mapping[line as usize].terms) {
            Some(attributes @ Some(_)) if is_client() => tryst_common::mapping::overlay(attributes, own),
            _ => own.clone(),
        }
    }
}
