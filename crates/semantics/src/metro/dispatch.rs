//! The dispatch: once nothing else can happen at a time, the schedulers pick the jobs that start.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use tryst_common::hash;
use tryst_common::model::{ActorId, Model};
use tryst_common::results::Cutoff;
use tryst_common::scheduling::Fact;
use tryst_common::time::Ticks;
use tryst_common::wire::Decision;

use super::Metro;
use super::board::Candidate;
use super::jobs::{Jobs, Request, client_of};
use crate::ladder::steering::{Member, Step};
use crate::scheduling::{JobId, Next};

impl Jobs {
    /// Whether a job at this resource times out now, and so cannot wait for the dispatch.
    pub(super) fn is_urgent(&self, resource: ActorId, now: Ticks) -> bool {
        self.expiries.range((now, resource, 0)..=(now, resource, JobId::MAX)).next().is_some()
    }

    #[inline]
    pub(super) fn has_urgent(&self, now: Ticks) -> bool {
        !self.expiries.is_empty() && self.changed.iter().any(|&resource| self.is_urgent(resource, now))
    }

    fn request_of(&self, resource: ActorId, job: JobId) -> Option<&Request> {
        let actor = self.resources[&resource].scheduler.job(job)?.owner.actor;
        self.requests.get(&actor)?.iter().find(|request| (request.resource, request.job) == (resource, job))
    }

    /// Hands a resource its facts. Spans alone wait for others, so that tracing adds no rung.
    pub(super) fn report(&mut self, resource: ActorId, decide: &mut impl FnMut(ActorId, Decision)) -> bool {
        let Some(facts) = self.resources.get_mut(&resource).map(|own| &mut own.scheduler.facts) else {
            return false;
        };
        let is_due = facts.iter().any(|fact| !matches!(fact, Fact::Span(_)));
        if is_due {
            decide(resource, Decision::Report { resource, facts: std::mem::take(facts) });
        }
        is_due
    }
}

impl Metro {
    /// Has each of these resources start a job, if it can, and adds those meetings to the ones `taken`.
    /// Says whether a task's proposal must be looked at again.
    pub(super) fn start_jobs(
        &mut self,
        model: &Model,
        resources: &[ActorId],
        taken: &mut Vec<Candidate>,
    ) -> bool {
        let (mut deciding, mut has_news) = (resources.to_vec(), false);
        let busy: FxHashSet<_> = taken.iter().flat_map(|own| &own.members).map(|place| place.0).collect();
        while !deciding.is_empty() {
            let mut wishes = Vec::new();
            for resource in deciding.drain(..) {
                match self.wish_of(resource, &mut has_news) {
                    Some(wish) if wish.0.candidate.members.iter().all(|place| !busy.contains(&place.0)) => {
                        wishes.push(wish)
                    }
                    Some(_) => drop(self.jobs.change(&mut self.board, resource)),
                    None => {}
                }
            }
            deciding.extend(wishes.iter().map(|(request, _)| request.resource));
            let requests = self.best_for_each_job(model, wishes);
            let candidates = requests.iter().map(|request| request.candidate.clone()).collect();
            let (started, passed_over) = self.constrain(model, candidates);
            let [started_set, passed_over] =
                [&started, &passed_over].map(|some| some.iter().collect::<BTreeSet<_>>());
            for request in &requests {
                if started_set.contains(&request.candidate) {
                    self.jobs.start(model, &mut self.board, request);
                } else if !passed_over.contains(&request.candidate) {
                    self.jobs.set_blocked(&mut self.board, request, true);
                }
            }
            // What the tasks that start do next may change the other choices, which wait for another rung.
            if !started.is_empty() {
                taken.extend(started);
                deciding.drain(..).for_each(|resource| _ = self.jobs.change(&mut self.board, resource));
            }
        }
        has_news
    }

    /// The job that a resource would start now, and whether that preempts another.
    fn wish_of(&mut self, resource: ActorId, has_news: &mut bool) -> Option<(Request, bool)> {
        let Self { jobs, board, .. } = self;
        let next = match jobs.catch_up(board, resource) {
            true => None,
            false => Some(
                jobs.resources.get_mut(&resource)?.scheduler.next(|owner| jobs.accesses.contains_key(&owner)),
            ),
        };
        match next {
            Some(Next::Start { job, preempts }) => return Some((self.steer(resource, job)?, preempts)),
            Some(Next::Nothing) if !jobs.catch_up(board, resource) => {
                let scheduler = &mut jobs.resources.get_mut(&resource)?.scheduler;
                scheduler.note_load();
                let time = scheduler.next_change();
                jobs.set_alarm(resource, time);
                return None;
            }
            Some(Next::Resume(actor)) => board.fresh.push(actor),
            // A job without a cost has ended, and what follows from that comes first.
            _ => {}
        }
        *has_news = true;
        jobs.change(board, resource);
        None
    }

    /// Under a schedule, any job may start that is tied with the first.
    fn steer(&mut self, resource: ActorId, first: JobId) -> Option<Request> {
        let Some(steering) = &mut self.steering else {
            return self.jobs.request_of(resource, first).cloned();
        };
        let tied = self.jobs.resources[&resource].scheduler.tied_with(first);
        let tied: Vec<_> = tied.filter_map(|job| self.jobs.request_of(resource, job)).collect();
        let step = |request: &&Request| {
            let members = &request.candidate.members;
            let branch = members
                .iter()
                .fold(0, |all, place| hash::absorb(all, u64::from(place.0) << 32 | u64::from(place.1)));
            Step {
                members: members
                    .iter()
                    .map(|place| Member { chooser: place.0.into(), branch, preference: (0, 0) })
                    .collect(),
                since: members
                    .iter()
                    .map(|place| self.board.open[&place.0].readiness(place.1).0)
                    .max()
                    .unwrap_or_default(),
            }
        };
        let pick = steering.pick(&tied.iter().map(step).collect::<Vec<_>>(), self.board.now)?;
        Some(tied[pick].clone())
    }

    /// A job that several resources could start takes a free core before a busy one, and then the
    /// resource at which the fewest others wait.
    fn best_for_each_job(&self, model: &Model, mut wishes: Vec<(Request, bool)>) -> Vec<Request> {
        if wishes.len() > 1 {
            wishes.sort_by_cached_key(|(Request { resource, candidate, .. }, preempts)| {
                let waiting = self.jobs.resources[resource].scheduler.queued();
                (*preempts, self.board.urgency(model, candidate), waiting, candidate.line)
            });
            let mut seen = FxHashSet::default();
            wishes.retain(|(request, _)| seen.insert(client_of(&self.board, &request.candidate)));
            wishes.sort_by(|a, b| a.0.candidate.cmp(&b.0.candidate));
        }
        wishes.into_iter().map(|(request, _)| request).collect()
    }

    /// As the run ends, at the `last` time: gives each resource its last facts.
    pub fn close(
        &mut self,
        model: &Model,
        last: Ticks,
        cutoff: Cutoff,
        mut decide: impl FnMut(ActorId, Decision),
    ) {
        let mut resources: Vec<_> = self.jobs.resources.iter_mut().collect();
        resources.sort_unstable_by_key(|(actor, _)| **actor);
        for (&resource, own) in resources {
            own.scheduler.close(last, cutoff, model.resolution);
            decide(resource, Decision::Report { resource, facts: std::mem::take(&mut own.scheduler.facts) });
        }
    }
}
