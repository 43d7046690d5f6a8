//! Metro II's phase 2: which of the proposed events are notified.

mod board;
mod chain;
mod crowds;
mod describe;
mod mapping;
mod matching;
mod solvers;

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tryst_common::mapping::RETRY;
use tryst_common::model::{ActorId, Model};
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::{Decision, Notification, Proposed};

use self::board::{Board, Place};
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
pub type Transition = (u64, ActorId, Arc<str>, Status);

pub struct Metro {
    board: Board,
    exclusion: ExclusionSolver,
    custom: Vec<Box<dyn Solver>>,
    /// Under `print_debug`, the proposals that it has yet to show.
    unshown: Vec<ActorId>,
    pub transitions: Vec<Transition>,
    pub iterations: u64,
    /// How many have been notified.
    pub events: u64,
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
            iterations: 0,
            events: 0,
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
        let mut notified = self.run_chain(model);
        notified.sort_unstable_by_key(|&(place, ..)| place);
        self.show_new_proposals(|place| notified.binary_search_by_key(&place, |&(place, ..)| place).is_ok());
        if notified.is_empty() {
            return false;
        }
        self.iterations += 1;
        let mut notified = notified.into_iter().peekable();
        while let Some(&((actor, _), ..)) = notified.peek() {
            let (mut events, mut stamp) = (Vec::new(), 0);
            while let Some(((_, position), theirs, notification)) =
                notified.next_if(|(place, ..)| place.0 == actor)
            {
                if let Some(id) = self.board.open[&actor].ids[position as usize] {
                    self.board.mapping.events[id as usize].last_partner = notification.partner;
                }
                if *notification.event != *RETRY {
                    self.events += 1;
                    self.transitions.push((
                        self.iterations,
                        actor,
                        notification.event.clone(),
                        Status::Notified,
                    ));
                }
                stamp = stamp.max(theirs);
                events.push(notification);
            }
            self.board.withdraw(model, actor);
            decide(actor, Decision::Notify { actor, stamp, events });
        }
        self.board.release_held();
        self.exclusion.wake(&mut self.board);
        true
    }

    /// The events to notify, each with its partners' greatest stamp.
    fn run_chain(&mut self, model: &Model) -> Vec<(Place, u64, Notification)> {
        let Self { board, exclusion, custom, .. } = self;
        let (mut mapping, mut time, mut priority) = (MappingSolver, TimeSolver, PrioritySolver);
        let standard: [&mut dyn Solver; 4] = [&mut mapping, &mut time, exclusion, &mut priority];
        let mut chain: smallvec::SmallVec<[_; 6]> =
            standard.into_iter().chain(custom.iter_mut().map(|solver| &mut **solver as _)).collect();
        let mut iteration = Iteration { model, board, candidates: Vec::new() };
        chain.iter_mut().for_each(|solver| solver.resolve(&mut iteration));
        let (candidates, mut refused) = (iteration.candidates, Vec::new());
        let taken = matching::pick(model, board, &candidates, |candidate| {
            let meeting = Meeting { model, board, candidate };
            let is_admitted = chain.iter_mut().all(|solver| solver.admit(meeting));
            match is_admitted {
                true => chain.iter_mut().for_each(|solver| solver.notified(meeting)),
                false => refused.push(candidate.members[0].0),
            }
            is_admitted
        });
        board.held.append(&mut refused);
        taken.into_iter().flat_map(|candidate| Meeting { model, board, candidate }.notifications()).collect()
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

impl Meeting<'_> {
    /// The first event's partner is the second, and every other's is the first. Among several, the
    /// first gets the others' values as a list.
    fn notifications(self) -> impl Iterator<Item = (Place, u64, Notification)> {
        let (members, proposed) =
            (&self.candidate.members, move |place: &Place| &self.board.open[&place.0].proposed);
        let stamp = members.iter().map(|place| proposed(place).stamp).max().unwrap_or(0);
        let is_served = members.iter().any(|&place| self.board.event(place).serves);
        members.iter().enumerate().map(move |(member, &place)| {
            let partner = Some(usize::from(member == 0)).filter(|&partner| partner < members.len());
            let value = match (member, &members[1..]) {
                (0, others @ [_, _, ..]) => {
                    Value::list(others.iter().map(|other| proposed(other).value.clone()))
                }
                _ => partner.map_or(Value::Nil, |partner| proposed(&members[partner]).value.clone()),
            };
            let notification = Notification {
                event: self.board.event(place).name.clone(),
                partner: partner.map(|partner| members[partner].0),
                value,
                partners_terms: partner.and_then(|partner| self.terms(partner)),
                charge: if is_served { None } else { self.terms(member) },
            };
            (place, stamp, notification)
        })
    }
}
