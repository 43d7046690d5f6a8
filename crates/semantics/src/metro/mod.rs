//! Metro II's phase 2: which of the proposed events are notified.

mod board;
mod chain;
mod crowds;
mod describe;
mod dispatch;
mod jobs;
mod mapping;
mod matching;
mod priority;
mod solvers;

use std::collections::BTreeSet;
use std::mem::take;
use std::time::{Duration, Instant};

use tryst_common::mapping::{Name, RETRY};
use tryst_common::model::{ActorId, Model};
use tryst_common::rounding::Carry;
use tryst_common::rungs::earliest;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::{Decision, Notification, Proposed};

use self::board::{Board, Candidate, Place};
use self::jobs::Jobs;
use self::priority::PrioritySolver;
use self::solvers::{ExclusionSolver, MappingSolver, TimeSolver};
use crate::ladder::steering::Steering;

pub use self::chain::{Event, Iteration, Meeting, Solver};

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
    jobs: Jobs,
    exclusion: ExclusionSolver,
    priority: PrioritySolver,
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
            jobs: Jobs::default(),
            exclusion: ExclusionSolver::default(),
            priority: PrioritySolver::default(),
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
        if self.board.open.get(&actor).is_some_and(|open| open.is_resource) {
            self.jobs.remove_resource(actor);
        }
        self.jobs.withdraw(&mut self.board, actor, None);
        self.board.withdraw(model, actor);
        if let Some(mut proposed) = proposal {
            if let Some(rules) = &proposed.rules {
                self.jobs.add_resource(model, actor, (**rules).clone(), self.board.now);
            }
            self.jobs.annotate(actor, &mut proposed);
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
        self.board.fresh.is_empty()
            && self.board.held.is_empty()
            && self.priority.is_at_rest()
            && self.board.holds.is_empty()
            && self.jobs.is_at_rest()
    }

    #[inline]
    pub fn wake(&self) -> Option<Ticks> {
        earliest(self.board.wake(), self.jobs.wake())
    }

    #[inline]
    pub fn advance(&mut self, model: &Model, now: Ticks) {
        self.board.advance(model, now);
        self.priority.release();
        self.jobs.advance(&mut self.board);
    }

    /// Changes in what keeps composites firing.
    #[inline]
    pub fn take_hold(&mut self) -> Option<(ActorId, i64)> {
        self.board.holds.pop()
    }

    /// Runs an iteration if any event can be notified, and says whether there is a rung to take.
    #[inline]
    pub fn solve(&mut self, model: &Model, decide: impl FnMut(ActorId, Decision)) -> bool {
        (!self.board.fresh.is_empty() || self.priority.is_released() || self.jobs.has_urgent(self.board.now))
            && self.timed(|metro| metro.iterate(model, decide))
    }

    /// Has the schedulers decide, and says whether there is a rung to take. It is an iteration if a job starts.
    #[inline]
    pub fn dispatch(&mut self, model: &Model, mut decide: impl FnMut(ActorId, Decision)) -> bool {
        // A job that is refused at one resource may free a core at another.
        while !self.jobs.is_at_rest() {
            let resources = self.jobs.take_changed(|_, _| true);
            if self.timed(|metro| metro.conclude(model, Vec::new(), &resources, &mut decide)) {
                return true;
            }
        }
        false
    }

    #[inline]
    fn timed(&mut self, solve: impl FnOnce(&mut Self) -> bool) -> bool {
        let started = self.solving.map(|before| (before, Instant::now()));
        let has_work = solve(self);
        self.solving = started.map(|(before, started)| before + started.elapsed());
        has_work
    }

    #[inline(never)]
    fn iterate(&mut self, model: &Model, mut decide: impl FnMut(ActorId, Decision)) -> bool {
        self.priority.wake(&mut self.board);
        let mut iteration = Iteration { model, board: &mut self.board, candidates: Vec::new() };
        MappingSolver.resolve(&mut iteration);
        TimeSolver.resolve(&mut iteration);
        self.jobs.sift(&mut iteration);
        let candidates = iteration.candidates;
        let (taken, _) = self.constrain(model, candidates);
        let now = self.board.now;
        let urgent = match self.jobs.has_urgent(now) {
            true => self.jobs.take_changed(|jobs, resource| jobs.is_urgent(resource, now)),
            false => Vec::new(),
        };
        self.conclude(model, taken, &urgent, &mut decide)
    }

    /// Runs the rest of the chain. Gives the meetings that take place, and those that only lost to one of these.
    fn constrain(&mut self, model: &Model, candidates: Vec<Candidate>) -> (Vec<Candidate>, Vec<Candidate>) {
        let Self { board, exclusion, priority, custom, steering, .. } = self;
        if candidates.is_empty() && custom.is_empty() {
            return Default::default();
        }
        let standard: [&mut dyn Solver; 2] = [exclusion, priority];
        let mut chain: smallvec::SmallVec<[_; 4]> =
            standard.into_iter().chain(custom.iter_mut().map(|solver| &mut **solver as _)).collect();
        let mut iteration = Iteration { model, board, candidates };
        chain.iter_mut().for_each(|solver| solver.resolve(&mut iteration));
        let mut candidates = iteration.candidates;

        let mut refused = Vec::new();
        let taken = matching::pick(model, board, &candidates, steering.as_deref_mut(), |candidate| {
            let meeting = Meeting { model, board, candidate };
            let is_admitted = chain.iter_mut().all(|solver| solver.admit(meeting));
            match is_admitted {
                true => chain.iter_mut().for_each(|solver| solver.notified(meeting)),
                false => refused.push(candidate.clone()),
            }
            is_admitted
        });
        if taken.len() == candidates.len() {
            return (candidates, Vec::new());
        }
        board.held.extend(refused.iter().map(|candidate| candidate.members[0].0));
        let taken: Vec<_> = taken.into_iter().cloned().collect();
        let settled: BTreeSet<_> = taken.iter().chain(&refused).collect();
        candidates.retain(|candidate| !settled.contains(candidate));
        (taken, candidates)
    }

    /// Lets these resources start jobs, and notifies their meetings with those already `taken`.
    fn conclude(
        &mut self,
        model: &Model,
        mut taken: Vec<Candidate>,
        resources: &[ActorId],
        decide: &mut impl FnMut(ActorId, Decision),
    ) -> bool {
        let mut has_work = !resources.is_empty() && self.start_jobs(model, resources, &mut taken);
        has_work |= self.notify(model, &taken, decide);
        for &resource in resources {
            has_work |= self.jobs.report(resource, decide);
        }
        has_work
    }

    /// Says whether there was any meeting.
    fn notify(
        &mut self,
        model: &Model,
        taken: &[Candidate],
        decide: &mut impl FnMut(ActorId, Decision),
    ) -> bool {
        let notified = self.members_in_order(taken);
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
                let notification = Meeting { model, board: &self.board, candidate }.notification(member);
                if let Some(id) = self.board.open[&actor].ids[position as usize] {
                    self.board.mapping.events[id as usize].last_partner = notification.partner;
                }
                self.transitions.push((self.iterations, actor, notification.event.clone(), Status::Notified));
                stamp = stamp.max(member.stamp);
                events.push(notification);
            }
            if self.board.open[&actor].is_resource {
                self.jobs.report(actor, decide);
            } else {
                decide(actor, Decision::Notify { actor, stamp, events });
            }
        }
        for &(place, ..) in by_actor().map(|own| &own[0]) {
            if !self.board.open[&place.0].is_resource {
                self.jobs.withdraw(&mut self.board, place.0, Some(place));
                self.board.withdraw(model, place.0);
            }
        }
        self.board.release_held();
        self.priority.release();
        self.exclusion.wake(&mut self.board);
        true
    }

    /// The events to notify, each with its meeting.
    fn members_in_order<'a>(&mut self, taken: &'a [Candidate]) -> Vec<(Place, &'a Candidate, Member)> {
        let (board, mut notified) = (&self.board, Vec::with_capacity(2 * taken.len()));
        for candidate in taken {
            let members = candidate.members.iter();
            let stamp = members.clone().map(|place| board.open[&place.0].proposed.stamp).max().unwrap_or(0);
            let is_served = members.clone().any(|&place| board.event(place).serves);
            let job = self.jobs.hand_over(board, candidate);
            let member = |position| Member { position, stamp, is_served, job };
            notified
                .extend((0..).zip(members).map(|(position, &place)| (place, candidate, member(position))));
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

/// A position in a meeting, and what all its members share.
#[derive(Clone, Copy)]
struct Member {
    position: usize,
    /// The greatest of their stamps.
    stamp: u64,
    is_served: bool,
    /// From a scheduler: the task whose job has ended, and the carry with which a task goes on.
    job: Option<(Option<u64>, Carry)>,
}

impl Meeting<'_> {
    /// The first event's partner is the second, and every other's is the first. Among several, the
    /// first gets the others' values as a list.
    fn notification(self, Member { position: member, is_served, job, .. }: Member) -> Notification {
        let (members, value) =
            (&self.candidate.members, |place: &Place| self.board.event(*place).value.clone());
        let partner = Some(usize::from(member == 0)).filter(|&partner| partner < members.len());
        let job =
            job.filter(|_| partner.is_some_and(|partner| self.board.open[&members[partner].0].is_resource));
        Notification {
            task: job.and_then(|(task, _)| task),
            carry: job.map(|(_, carry)| carry),
            event: self.board.event(members[member]).name.clone(),
            position: members[member].1,
            partner: partner.map(|partner| members[partner].0),
            value: match (member, &members[1..]) {
                (0, others @ [_, _, ..]) => Value::list(others.iter().map(value)),
                _ => partner.map_or(Value::Nil, |partner| value(&members[partner])),
            },
            partners_terms: partner.and_then(|partner| self.terms(partner)),
            charge: if is_served { None } else { self.terms(member) },
        }
    }
}
