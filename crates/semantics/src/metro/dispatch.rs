//! The dispatch: once nothing else can happen at a time, the schedulers pick the jobs that start.

use std::collections::BTreeSet;
use std::mem::take;

use rustc_hash::FxHashSet;
use tryst_common::hash;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::Cutoff;
use tryst_common::time::Ticks;
use tryst_common::wire::Decision;

use super::jobs::{Request, client_of};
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

impl Metro {
    /// Has each of these resources start a job, if it can, and adds those meetings to the ones `taken`.
    /// Says whether a proposal has become fresh, so that a rung is needed even if no job starts.
    pub(super) fn start_jobs(
        &mut self,
        model: &Model,
        resources: &[ActorId],
        taken: &mut Vec<Candidate>,
    ) -> bool {
        let mut needs_rung = false;
        let mut deciding = resources.to_vec();
        let busy: FxHashSet<_> = taken.iter().flat_map(|own| &own.members).map(|place| place.actor).collect();
        // A resource whose pick is refused picks again, until a job starts or none has any left.
        while !deciding.is_empty() {
            let mut picks = Vec::new();
            for resource in deciding.drain(..) {
                let Some(pick) = self.pick_job(resource, &mut needs_rung) else { continue };
                if pick.request.candidate.members.iter().any(|place| busy.contains(&place.actor)) {
                    self.jobs.change(&mut self.pool, resource);
                } else {
                    picks.push(pick);
                }
            }
            deciding.extend(picks.iter().map(|pick| pick.request.resource));
            let requests = self.best_for_each_job(model, picks);
            let candidates = requests.iter().map(|request| request.candidate.clone()).collect();
            let Verdict { taken: started, beaten } = self.constrain(model, candidates);
            let started_set: BTreeSet<_> = started.iter().collect();
            let beaten_set: BTreeSet<_> = beaten.iter().collect();
            for request in &requests {
                if started_set.contains(&request.candidate) {
                    self.jobs.start(model, &mut self.pool, request);
                } else if !beaten_set.contains(&request.candidate) {
                    self.jobs.set_blocked(&mut self.pool, request, true);
                }
            }
            // What the started tasks do next may change the other picks, so those wait for another rung.
            if !started.is_empty() {
                taken.extend(started);
                for resource in deciding.drain(..) {
                    self.jobs.change(&mut self.pool, resource);
                }
            }
        }
        needs_rung
    }

    /// Asks a resource's scheduler for its next job. If a task must go on first, this gives none and
    /// sets `needs_rung`.
    fn pick_job(&mut self, resource: ActorId, needs_rung: &mut bool) -> Option<Pick> {
        let Self { jobs, pool, .. } = self;
        // What follows from the end of a job comes before the start of another.
        if !jobs.catch_up(pool, resource) {
            match jobs.next_at(resource)? {
                Next::Start { job, preempts } => {
                    return Some(Pick { request: self.steer(resource, job)?, preempts });
                }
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
    fn best_for_each_job(&self, model: &Model, mut picks: Vec<Pick>) -> Vec<Request> {
        if picks.len() > 1 {
            picks.sort_by_cached_key(|Pick { request: Request { resource, candidate, .. }, preempts }| {
                let waiting = self.jobs.scheduler(*resource).queued();
                (*preempts, self.pool.urgency(model, candidate), waiting, candidate.line)
            });
            let mut clients = FxHashSet::default();
            picks.retain(|pick| clients.insert(client_of(&self.pool, &pick.request.candidate)));
            picks.sort_by(|a, b| a.request.candidate.cmp(&b.request.candidate));
        }
        picks.into_iter().map(|pick| pick.request).collect()
    }

    /// Gives each resource its scheduler's last facts, as the run ends at the time `last`.
    pub(crate) fn close(
        &mut self,
        model: &Model,
        last: Ticks,
        cutoff: Cutoff,
        mut decide: impl FnMut(ActorId, Decision),
    ) {
        for (resource, scheduler) in self.jobs.schedulers_in_order() {
            scheduler.close(last, cutoff, model.resolution);
            decide(resource, Decision::Report { resource, facts: take(&mut scheduler.facts) });
        }
    }
}
