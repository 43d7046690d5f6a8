//! The dispatch: once nothing else can happen at a time, the schedulers pick the jobs that start.

use std::collections::BTreeSet;
use std::mem::take;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use tryst_common::hash;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::Cutoff;
use tryst_common::time::Ticks;
use tryst_common::wire::Decision;

use super::jobs::Request;
use super::matching::are_uncontested;
use super::pool::Candidate;
use super::{Metro, Verdict};
use crate::scheduling::{JobId, Next};
use crate::steering::{Member, Step};

/// The job that a resource's scheduler would start now.
struct Pick {
    request: Request,
    /// Whether the job would take its core from another.
    preempts: bool,
}

type Picks = SmallVec<[Pick; 2]>;

impl Metro {
    /// Has each of these resources start a job, if it can, and adds those meetings to the ones `taken`.
    /// Says whether a rung is needed even if no job starts, because a task or a resource has more to do.
    pub(super) fn start_jobs(
        &mut self,
        model: &Model,
        resources: &[ActorId],
        taken: &mut Vec<Candidate>,
    ) -> bool {
        let mut needs_rung = false;
        let mut picks = Picks::new();
        let busy = (!taken.is_empty()).then(|| {
            taken.iter().flat_map(|own| &own.members).map(|place| place.actor).collect::<FxHashSet<_>>()
        });
        for &resource in resources {
            let Some((job, preempts)) = self.pick_job(resource, &mut needs_rung) else { continue };
            if self.jobs.scheduler(resource).job(job).is_some_and(|job| job.is_whole) {
                if busy.as_ref().is_some_and(|busy| busy.contains(&resource)) {
                    self.jobs.change(&mut self.pool, resource);
                } else {
                    self.start_whole_job(resource, job);
                }
                continue;
            }
            let Some(request) = self.steer(resource, job) else { continue };
            let members = &request.candidate.members;
            if busy.as_ref().is_some_and(|busy| members.iter().any(|place| busy.contains(&place.actor))) {
                self.jobs.change(&mut self.pool, resource);
            } else {
                picks.push(Pick { request, preempts });
            }
        }
        // A user's solver is shown every dispatch, even one that has nothing to start.
        if picks.is_empty() && !self.pool.has_user_solvers {
            return needs_rung;
        }
        let deciding: SmallVec<[_; 4]> = picks.iter().map(|pick| pick.request.resource).collect();
        if picks.len() > 1 {
            self.keep_best_for_each_job(&mut picks);
        }
        self.start_picked(model, &picks, taken);
        // Whether its pick has started or was refused, a resource picks again in another rung.
        for &resource in &deciding {
            self.jobs.change(&mut self.pool, resource);
        }
        needs_rung || !deciding.is_empty()
    }

    /// Starts the picked jobs that the solvers allow, and adds their meetings to the ones `taken`.
    #[inline]
    fn start_picked(&mut self, model: &Model, picks: &[Pick], taken: &mut Vec<Candidate>) {
        let before = taken.len();
        let requests = || picks.iter().map(|pick| &pick.request);
        taken.extend(requests().map(|request| request.candidate.clone()));
        if are_uncontested(&self.pool, &taken[before..]) {
            requests().for_each(|request| self.jobs.start(model, &mut self.pool, request));
            return;
        }
        let Verdict { taken: started, beaten } = self.constrain(model, taken.split_off(before));
        let started_set: BTreeSet<_> = started.iter().collect();
        let beaten_set: BTreeSet<_> = beaten.iter().collect();
        for request in requests() {
            if started_set.contains(&request.candidate) {
                self.jobs.start(model, &mut self.pool, request);
            } else if !beaten_set.contains(&request.candidate) {
                self.jobs.set_blocked(&mut self.pool, request, true);
            }
        }
        taken.extend(started);
    }

    /// Asks a resource's scheduler for its next job, and whether that would preempt another. If a task must go on
    /// first, this gives none and sets `needs_rung`.
    #[inline]
    fn pick_job(&mut self, resource: ActorId, needs_rung: &mut bool) -> Option<(JobId, bool)> {
        let Self { jobs, pool, .. } = self;
        // What follows from the end of a job comes before the start of another.
        if !jobs.catch_up(pool, resource) {
            match jobs.next_at(resource)? {
                Next::Start { job, preempts } => return Some((job, preempts)),
                Next::Resume(actor) => pool.fresh.push(actor),
                // A job without a cost ends as soon as it is given a core.
                Next::Nothing if jobs.catch_up(pool, resource) => {}
                Next::Nothing => {
                    jobs.rest(resource);
                    return None;
                }
            }
        }
        *needs_rung = true;
        jobs.change(pool, resource);
        None
    }

    /// The request of the job to start. That is the scheduler's `first`, but a schedule may pick any job
    /// that is tied with it.
    fn steer(&mut self, resource: ActorId, first: JobId) -> Option<Request> {
        let Some(steering) = &mut self.steering else {
            return self.jobs.request_of(resource, first).cloned();
        };
        let tied = self.jobs.scheduler(resource).tied_with(first);
        let tied: Vec<_> = tied.filter_map(|job| self.jobs.request_of(resource, job)).collect();
        let step = |request: &&Request| {
            let places = request.candidate.members.iter();
            let branch = places.clone().fold(0, |all, place| hash::absorb(all, place.as_word()));
            let members = places.clone().map(|place| Member {
                chooser: place.actor.into(),
                branch,
                preference: (0, 0),
            });
            let since = places.map(|&place| self.pool.readiness(place).0).max().unwrap_or_default();
            Step { members: members.collect(), since }
        };
        let picked = steering.pick(&tied.iter().map(step).collect::<Vec<_>>(), self.pool.now)?;
        Some(tied[picked].clone())
    }

    /// Keeps one pick for each job. A job that several resources have picked takes a free core before a
    /// busy one, then the line with the highest priority, and then the resource at which the fewest wait.
    fn keep_best_for_each_job(&self, picks: &mut Picks) {
        picks.sort_by_cached_key(|Pick { request: Request { resource, candidate, .. }, preempts }| {
            let waiting = self.jobs.scheduler(*resource).queued();
            (*preempts, self.pool.urgency(candidate), waiting, candidate.line)
        });
        let mut clients = FxHashSet::default();
        picks.retain(|pick| clients.insert(pick.request.candidate.client));
        picks.sort_by(|a, b| a.request.candidate.cmp(&b.request.candidate));
    }

    /// Gives each resource its scheduler's last facts, as the run ends at the time `last`.
    pub(crate) fn close(
        &mut self,
        model: &Model,
        last: Ticks,
        cutoff: Cutoff,
        mut decide: impl FnMut(ActorId, Decision),
    ) {
        self.close_whole_jobs(model, &mut decide);
        for (resource, scheduler) in self.jobs.schedulers() {
            scheduler.close(last, cutoff, model.resolution);
            decide(resource, Decision::Report { resource, facts: take(&mut scheduler.facts) });
        }
    }
}
