//! Metro II's phase 2: which of the proposed events are notified.

mod board;
mod chain;
mod crowds;
mod describe;
mod mapping;
mod matching;
mod solvers;

use std::mem::take;
use std::time::{Duration, Instant};

use crate::ladder::steering::Steering;
use crate::mapping::{Name, RETRY};
use crate::model::{ActorId, Model};
use crate::time::Ticks;
use crate::value::Value;
use crate::wire::{Decision, Notification, Proposed};

use self::board::{Board, Candidate, Place};
pub use self::chain::{Event, Iteration, Meeting, Solver};
use self::solvers::{ExclusionSolver, MappingSolver, PrioritySolver, TimeSolver};

/// An event's state, as `print_debug` shows it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Proposed,
    Waiting,
    Notified,
}

/// An event has taken on a status, in the iteration with this number.
pub type Transition = (u64, ActorId, Name, Status);

pub struct Metro {
    board: Board,
    exclusion: ExclusionSolver,
    custom: Vec<Box<dyn Solver>>,
    /// Under `print_debug`, the proposals that it has yet to show.
    unshown: Vec<ActorId>,
    pub transitions: Vec<Transition>,
    pub steering: Option<Box<Steering>>,
    pub iterations: u64,
    pub proposals: u64,
    /// The wall time spent, if that is being measured.
    pub solving: Option<Duration>,
}

impl Metro {
    pub fn new(model: &Model, custom: Vec<Box<dyn Solver>>) -> Self {
        Self {
            board: Board::new(model, !custom.is_empty()),
            exclusion: ExclusionSolver::default(),
            custom,
            unshown: Vec::new(),
            transitions: Vec::new(),
            steering: model.schedule.as_ref().map(|schedule| Box::new(Steering::new(schedule))),
            iterations: 0,
            proposals: 0,
            solving: None,
        }
    }

    /// Opens an actor's proposal, or with `None` withdraws it.
    pub fn set_proposal(&mut self, model: &Model, actor: ActorId, proposal: Option<Proposed>) {
        self.board.withdraw(model, actor);
        if let Some(proposed) = proposal {
            self.proposals += 1;
            self.board.propose(model, actor, proposed);
            self.unshown.extend(model.print_debug.then_some(actor));
        }
    }

    /// Takes in the lines that have come with created actors.
    pub fn extend_mapping(&mut self, model: &Model) {
        self.board.mapping.extend(model);
        self.board.learn_names(model);
    }

    /// Whether no rung but a node's own, before [`Self::wake`], can give it work.
    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.board.fresh.is_empty() && self.board.held.is_empty() && self.board.holds.is_empty()
    }

    #[inline]
    pub fn wake(&self) -> Option<Ticks> {
        self.board.wake()
    }

    #[inline]
    pub fn advance(&mut self, model: &Model, now: Ticks) {
        self.board.advance(model, now);
    }

    /// Changes in what keeps composites firing.
    #[inline]
    pub fn take_hold(&mut self) -> Option<(ActorId, i64)> {
        self.board.holds.pop()
    }

    /// Runs an iteration if any event can be notified, and says whether one was.
    #[inline]
    pub fn solve(&mut self, model: &Model, decide: impl FnMut(ActorId, Decision)) -> bool {
        if self.board.fresh.is_empty() {
            return false;
        }
        let started = self.solving.map(|before| (before, Instant::now()));
        let has_notified = self.iterate(model, decide);
        self.solving = started.map(|(before, started)| before + started.elapsed());
        has_notified
    }

    #[inline(never)]
    fn iterate(&mut self, model: &Model, mut decide: impl FnMut(ActorId, Decision)) -> bool {
        let mut candidates = Vec::new();
        let notified = self.run_chain(model, &mut candidates);
        if !self.unshown.is_empty() {
            self.show_new_proposals(|place| {
                notified.binary_search_by_key(&place, |&(place, ..)| place).is_ok()
            });
        }
        if notified.is_empty() {
            return false;
        }
        self.iterations += 1;
        let by_actor = || notified.chunk_by(|(a, ..), (b, ..)| a.0 == b.0);
        for own in by_actor() {
            let (actor, mut events, mut stamp) = (own[0].0.0, Vec::with_capacity(own.len()), 0);
            for &((_, position), candidate, member) in own {
                let (theirs, notification) =
                    Meeting { model, board: &self.board, candidate }.notification(member);
                if let Some(id) = self.board.open[&actor].ids[position as usize] {
                    self.board.mapping.events[id as usize].last_partner = notification.partner;
                }
                self.transitions.push((self.iterations, actor, notification.event.clone(), Status::Notified));
                stamp = stamp.max(theirs);
                events.push(notification);
            }
            decide(actor, Decision::Notify { actor, stamp, events });
        }
        by_actor().for_each(|own| self.board.withdraw(model, own[0].0.0));
        self.board.release_held();
        self.exclusion.wake(&mut self.board);
        true
    }

    /// The events to notify, in order, each with its meeting and its position there.
    fn run_chain<'a>(
        &mut self,
        model: &Model,
        candidates: &'a mut Vec<Candidate>,
    ) -> Vec<(Place, &'a Candidate, Member)> {
        let Self { board, exclusion, custom, steering, .. } = self;
        let (mut mapping, mut time, mut priority) = (MappingSolver, TimeSolver, PrioritySolver);
        let standard: [&mut dyn Solver; 4] = [&mut mapping, &mut time, exclusion, &mut priority];
        let mut chain: smallvec::SmallVec<[_; 6]> =
            standard.into_iter().chain(custom.iter_mut().map(|solver| &mut **solver as _)).collect();
        let mut iteration = Iteration { model, board, candidates: Vec::new() };
        chain.iter_mut().for_each(|solver| solver.resolve(&mut iteration));
        *candidates = iteration.candidates;
        let mut refused = Vec::new();
        let taken = matching::pick(model, board, candidates, steering.as_deref_mut(), |candidate| {
            let meeting = Meeting { model, board, candidate };
            let is_admitted = chain.iter_mut().all(|solver| solver.admit(meeting));
            match is_admitted {
                true => chain.iter_mut().for_each(|solver| solver.notified(meeting)),
                false => refused.push(candidate.members[0].0),
            }
            is_admitted
        });
        board.held.append(&mut refused);
        let mut notified = Vec::with_capacity(2 * taken.len());
        for candidate in taken {
            let members = candidate.members.iter();
            let stamp = members.clone().map(|place| board.open[&place.0].proposed.stamp).max().unwrap_or(0);
            let is_served = members.clone().any(|&place| board.event(place).serves);
            notified.extend(
                (0..).zip(members).map(|(member, &place)| (place, candidate, (member, stamp, is_served))),
            );
        }
        notified.sort_unstable_by_key(|&(place, ..)| place);
        notified
    }

    fn show_new_proposals(&mut self, is_notified: impl Fn(Place) -> bool) {
        let mut actors = take(&mut self.unshown);
        actors.sort_unstable();
        for status in [Status::Proposed, Status::Waiting] {
            for (&actor, open) in actors.iter().filter_map(|actor| Some((actor, self.board.open.get(actor)?)))
            {
                let events = (0..).zip(&open.proposed.events).filter(|(_, event)| *event.name != *RETRY);
                let shown = events
                    .filter(|&(position, _)| status == Status::Proposed || !is_notified((actor, position)));
                self.transitions
                    .extend(shown.map(|(_, event)| (self.iterations + 1, actor, event.name.clone(), status)));
            }
        }
    }
}

/// A position in a meeting, and what all its members share: their greatest stamp, and whether one serves.
type Member = (usize, u64, bool);

impl Meeting<'_> {
    /// The first event's partner is the second, and every other's is the first. Among several, the
    /// first gets the others' values as a list.
    fn notification(self, (member, stamp, is_served): Member) -> (u64, Notification) {
        let (members, value) =
            (&self.candidate.members, |place: &Place| self.board.event(*place).value.clone());
        let partner = Some(usize::from(member == 0)).filter(|&partner| partner < members.len());
        let notification = Notification {
            event: self.board.event(members[member]).name.clone(),
            position: members[member].1,
            partner: partner.map(|partner| members[partner].0),
            value: match (member, &members[1..]) {
                (0, others @ [_, _, ..]) => Value::list(others.iter().map(value)),
                _ => partner.map_or(Value::Nil, |partner| value(&members[partner])),
            },
            partners_terms: partner.and_then(|partner| self.terms(partner)),
            charge: if is_served { None } else { self.terms(member) },
        };
        (stamp, notification)
    }
}
