//! Metro II's second phase: it decides which of the proposed events are notified.
//!
//! [`Metro`] keeps the open proposals in a pool (`pool.rs`). An iteration has these steps:
//!
//! 1. `search.rs` finds the meetings that the mapping allows and that are due.
//! 2. `jobs/` takes out those with a resource, and hands them to its scheduler as jobs. They come back in
//!    a later dispatch (`dispatch.rs`), when the scheduler starts them.
//! 3. A chain of [`Solver`]s holds some back: `exclusion.rs`, `priority.rs`, and then the user's own.
//! 4. `matching.rs` picks among those that compete.
//! 5. `notify.rs` turns the meetings that are left into decisions for the nodes.
//!
//! The jobs on which no solver has a say skip these steps (`whole_jobs.rs`).

mod describe;
mod dispatch;
mod exclusion;
mod hub_queues;
mod jobs;
mod mapping;
mod matching;
mod notify;
mod pool;
mod priority;
mod proposal;
mod saving;
mod search;
mod solver;
mod whole_jobs;

use std::collections::BTreeSet;
use std::mem::take;
use std::time::Duration;

use smallvec::SmallVec;
use tryst_common::mapping::Name;
use tryst_common::model::{ActorId, Model};
use tryst_common::rungs::earliest;
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::{Decision, Proposed};

use self::exclusion::ExclusionSolver;
use self::jobs::Jobs;
use self::notify::{Member, Shared};
use self::pool::{Candidate, Pool};
use self::priority::PrioritySolver;
pub use self::solver::{Event, Iteration, Meeting, Solver};
use self::whole_jobs::WholeJobs;
use crate::Clock;
use crate::steering::Steering;

/// The state of a proposed event, as `print_debug` shows it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// It is new in this iteration.
    Proposed,
    /// It is new, and this iteration did not notify it.
    Waiting,
    /// It has taken place.
    Notified,
}

/// An event's change of state: the number of the iteration, the event's actor and name, and its new status.
pub type Transition = (u64, ActorId, Name, Status);

/// The open proposals of a run or an island, with the solvers and schedulers that decide on them.
pub struct Metro {
    pool: Pool,
    jobs: Jobs,
    whole_jobs: WholeJobs,
    /// The instant that the next iteration would begin.
    pub(crate) next_instant: InstantKey,
    exclusion: ExclusionSolver,
    priority: PrioritySolver,
    user_solvers: Vec<Box<dyn Solver>>,
    /// Under `print_debug`: the actors whose new proposals are not in `transitions` yet.
    unshown: Vec<ActorId>,
    /// Whether to list notified events in `transitions`. If not, they are only counted.
    pub lists_events: bool,
    /// What has happened to events. Whoever climbs the ladder takes these for the run's output.
    pub transitions: Vec<Transition>,
    /// The lists that an iteration works on, which are kept for their room.
    candidates: Vec<Candidate>,
    members: Vec<Member>,
    shared: Vec<Shared>,
    /// Picks among steps, if the run follows a schedule. The ladder uses it for choices too.
    pub(crate) steering: Option<Box<Steering>>,
    /// How many iterations have notified an event.
    pub iterations: u64,
    /// How many events they have notified.
    pub events: u64,
    /// How many proposals have been made.
    pub proposals: u64,
    pub(crate) clock: Option<Clock>,
    /// The time that solving has taken by `clock`.
    pub(crate) solve_time: Duration,
}

/// What the chain of solvers has made of some meetings. Those that a solver held back are in neither list.
struct Verdict {
    /// The meetings that take place.
    taken: Vec<Candidate>,
    /// The meetings that only lost to one of those.
    beaten: Vec<Candidate>,
}

impl Metro {
    pub(crate) fn new(model: &Model, user_solvers: Vec<Box<dyn Solver>>) -> Self {
        Self {
            pool: Pool::new(model, !user_solvers.is_empty()),
            jobs: Jobs::default(),
            whole_jobs: WholeJobs::default(),
            next_instant: InstantKey::default(),
            exclusion: ExclusionSolver::new(model),
            priority: PrioritySolver::default(),
            user_solvers,
            unshown: Vec::new(),
            lists_events: true,
            transitions: Vec::new(),
            candidates: Vec::new(),
            members: Vec::new(),
            shared: Vec::new(),
            steering: model.schedule.as_ref().map(|schedule| Box::new(Steering::new(schedule))),
            iterations: 0,
            events: 0,
            proposals: 0,
            clock: None,
            solve_time: Duration::ZERO,
        }
    }

    /// For an island, which has no solver of the user's: says that no event of the whole run need be listed.
    pub fn only_count_events(&mut self, model: &Model) {
        self.lists_events = false;
        self.whole_jobs = WholeJobs::new(model);
    }

    /// Replaces an actor's proposal, or with `None` withdraws it.
    #[inline]
    pub(crate) fn set_proposal(&mut self, model: &Model, actor: ActorId, proposal: Option<Proposed>) {
        let old = self.pool.open.get(actor).map(|open| open.is_resource);
        if old == Some(true) {
            self.jobs.remove_resource(&mut self.pool, actor);
        }
        self.jobs.withdraw(&mut self.pool, actor, None);
        if old.is_some() {
            self.pool.withdraw(model, actor);
        }
        self.proposals += u64::from(proposal.is_some());
        let Some(mut proposed) = proposal.and_then(|proposed| self.take_whole_job(model, actor, proposed))
        else {
            return;
        };
        if let Some(rules) = &proposed.rules {
            self.jobs.add_resource(model, actor, (**rules).clone(), self.pool.now);
        }
        self.jobs.annotate(actor, &mut proposed);
        self.pool.propose(model, actor, proposed);
        if model.print_debug {
            self.unshown.push(actor);
        }
    }

    /// Takes in the lines of the mapping that have come with created actors.
    pub(crate) fn extend_mapping(&mut self, model: &Model) {
        self.pool.mapping.extend(model);
        self.pool.learn_names(model);
    }

    /// Whether it has nothing to do before [`Self::wake`], unless a new proposal comes.
    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        !self.has_fresh()
            && self.pool.held_back.is_empty()
            && self.priority.is_at_rest()
            && self.pool.hold_changes.is_empty()
            && self.jobs.is_at_rest()
    }

    /// Whether the next iteration has any proposal to look at.
    #[inline]
    fn has_fresh(&self) -> bool {
        !self.pool.fresh.is_empty() || self.has_whole_jobs()
    }

    #[inline]
    fn has_whole_jobs(&self) -> bool {
        self.whole_jobs.has_arrivals() || !self.jobs.ended_whole.is_empty()
    }

    /// The next time at which an event falls due, or a solver or a scheduler has work.
    #[inline]
    pub(crate) fn wake(&self) -> Option<Ticks> {
        earliest(self.pool.wake(), self.jobs.wake())
    }

    /// Moves time on, no further than [`Self::wake`].
    #[inline]
    pub(crate) fn advance(&mut self, model: &Model, now: Ticks) {
        self.pool.advance(model, now);
        self.priority.release();
        self.jobs.advance(&mut self.pool);
    }

    /// Takes one change that proposals have made to the number of a composite's holds.
    #[inline]
    pub(crate) fn take_hold_change(&mut self) -> Option<(ActorId, i64)> {
        self.pool.hold_changes.pop()
    }

    /// Runs an iteration if any event may be ready, and says whether there is a rung to take. It calls
    /// `decide` with each decision and the actor that it is for.
    #[inline]
    pub(crate) fn solve(&mut self, model: &Model, mut decide: impl FnMut(ActorId, Decision)) -> bool {
        let now = self.pool.now;
        let has_whole_jobs = self.has_whole_jobs();
        // A whole job that arrives gives its scheduler something to decide, which a timeout can make urgent.
        let is_urgent = self.jobs.has_expiring(now) && (has_whole_jobs || self.jobs.has_urgent(now));
        let has_work = if !self.pool.fresh.is_empty() || self.priority.is_released() || is_urgent {
            self.timed(|metro| metro.iterate(model, decide))
        } else {
            has_whole_jobs && self.timed(|metro| metro.iterate_whole_jobs(&mut decide))
        };
        // A job may have been found to have ended. It must not depend on other work when that is notified.
        has_work || self.has_fresh()
    }

    /// Has the schedulers start jobs, and says whether there is a rung to take. If a job starts, that
    /// counts as an iteration.
    ///
    /// Each resource gets one turn in a rung, whatever the others do. Only so does an island start its jobs in the
    /// same instants alone as among others.
    #[inline]
    pub(crate) fn dispatch(&mut self, model: &Model, mut decide: impl FnMut(ActorId, Decision)) -> bool {
        if self.jobs.is_at_rest() {
            return false;
        }
        let resources = if self.exclusion.has_protocols() {
            // What follows from the end of a job comes before the start of another, so those resources wait.
            let with_ends = self.jobs.catch_up_changed(&mut self.pool);
            self.jobs.raise_holders(model, &mut self.pool, self.exclusion.held_with_protocol());
            self.jobs.take_changed(|_, resource| !with_ends.contains(&resource))
        } else {
            self.jobs.take_changed(|_, _| true)
        };
        self.timed(|metro| metro.conclude(model, &resources, &mut decide))
            || !self.jobs.is_at_rest()
            || self.has_fresh()
    }

    #[inline]
    fn timed(&mut self, solve: impl FnOnce(&mut Self) -> bool) -> bool {
        let started = self.clock.map(|clock| (clock, clock()));
        let has_work = solve(self);
        if let Some((clock, started)) = started {
            self.solve_time += clock().saturating_sub(started);
        }
        has_work
    }

    #[inline(never)]
    fn iterate(&mut self, model: &Model, mut decide: impl FnMut(ActorId, Decision)) -> bool {
        if self.has_whole_jobs() {
            self.pool_whole_jobs(model, &mut decide);
        }
        self.priority.wake(&mut self.pool);
        search::find_meetings(model, &mut self.pool, &mut self.candidates);
        self.jobs.sift(model, &mut self.pool, &mut self.candidates);
        if !matching::are_uncontested(&self.pool, &self.candidates) {
            let candidates = take(&mut self.candidates);
            self.candidates = self.constrain(model, candidates).taken;
        }
        // A job that times out now must have its chance before the settle, so it cannot wait for a dispatch.
        let now = self.pool.now;
        let urgent = if self.jobs.has_urgent(now) {
            self.jobs.take_changed(|jobs, resource| jobs.is_urgent(resource, now))
        } else if self.candidates.is_empty() && self.unshown.is_empty() {
            return false;
        } else {
            SmallVec::new()
        };
        self.conclude(model, &urgent, &mut decide)
    }

    /// Runs the chain of solvers on some meetings, and picks among those that it leaves.
    #[inline(never)]
    fn constrain(&mut self, model: &Model, candidates: Vec<Candidate>) -> Verdict {
        let Self { pool, exclusion, priority, user_solvers, steering, .. } = self;
        let standard: [&mut dyn Solver; 2] = [exclusion, priority];
        let mut chain: SmallVec<[_; 4]> =
            standard.into_iter().chain(user_solvers.iter_mut().map(|solver| &mut **solver as _)).collect();
        let mut iteration = Iteration { model, pool, candidates };
        for solver in &mut chain {
            solver.resolve(&mut iteration);
        }
        let mut candidates = iteration.candidates;

        let mut refused = Vec::new();
        let taken = matching::pick(model, pool, &candidates, steering.as_deref_mut(), |candidate| {
            let meeting = Meeting { model, pool, candidate };
            let is_admitted = chain.iter_mut().all(|solver| solver.admit(meeting));
            if is_admitted {
                chain.iter_mut().for_each(|solver| solver.notified(meeting));
            } else {
                refused.push(candidate.clone());
            }
            is_admitted
        });
        if taken.len() == candidates.len() {
            return Verdict { taken: candidates, beaten: Vec::new() };
        }
        pool.held_back.extend(refused.iter().map(Candidate::first_actor));
        let taken: Vec<_> = taken.into_iter().cloned().collect();
        let settled: BTreeSet<_> = taken.iter().chain(&refused).collect();
        candidates.retain(|candidate| !settled.contains(candidate));
        Verdict { taken, beaten: candidates }
    }

    /// Lets these resources start jobs, and notifies those meetings together with the ones that are in
    /// `candidates` already. Says whether there is a rung to take.
    fn conclude(
        &mut self,
        model: &Model,
        resources: &[ActorId],
        decide: &mut impl FnMut(ActorId, Decision),
    ) -> bool {
        let mut taken = take(&mut self.candidates);
        let events_before = self.events;
        let mut has_work = !resources.is_empty() && self.start_jobs(model, resources, &mut taken);
        let has_started_whole_jobs = self.events != events_before;
        if !taken.is_empty() || !self.unshown.is_empty() {
            self.notify(model, &taken, decide);
        }
        if !taken.is_empty() || has_started_whole_jobs {
            taken.clear();
            self.end_iteration();
            has_work = true;
        }
        self.candidates = taken;
        for &resource in resources {
            has_work |= self.jobs.report(resource, decide);
        }
        has_work
    }

    /// Counts an iteration, and gives what the solvers have held back another chance.
    #[inline]
    fn end_iteration(&mut self) {
        self.iterations += 1;
        self.pool.release_held_back();
        self.priority.release();
        self.exclusion.wake(&mut self.pool);
    }
}
