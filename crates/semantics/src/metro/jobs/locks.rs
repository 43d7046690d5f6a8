//! Priority inheritance and priority ceilings: the job that holds a lock is made more urgent.

use std::collections::BTreeMap;

use tryst_common::mapping::{CEILING, term};
use tryst_common::model::{ActorId, Model};
use tryst_common::spans::Owner;

use super::{JobId, Jobs, Pool};
use crate::metro::mapping::ConstraintId;

/// A job with its resource.
type Located = (ActorId, JobId);

impl Jobs {
    /// Gives each job the rank that its locks demand. `held` has each lock with a protocol that is held, as its
    /// line and its holder.
    pub fn raise_holders(
        &mut self,
        model: &Model,
        pool: &mut Pool,
        held: impl Iterator<Item = (ConstraintId, Owner)>,
    ) {
        let mut raised = BTreeMap::<Located, i128>::new();
        // Each job that waits for a lock with inheritance, and the job that holds that lock.
        let mut waits = Vec::new();
        for (line, holder) in held {
            let Some(holder) = self.firings.get(holder) else { continue };
            let scheduler = self.scheduler(holder.0);
            if let Some(ceiling) = term(&model.mapping[line as usize].terms, CEILING) {
                let rank = scheduler.rank_of_ceiling(ceiling);
                raised.entry(holder).and_modify(|known| *known = rank.min(*known)).or_insert(rank);
            } else {
                // A priority and a deadline cannot be compared.
                let is_alike = |waiter: &Located| {
                    self.scheduler(waiter.0).rules.discipline == scheduler.rules.discipline
                };
                waits.extend(self.waiters(model, pool, line).filter(is_alike).map(|waiter| (waiter, holder)));
            }
        }
        self.inherit(&waits, &mut raised);

        let before = std::mem::take(&mut self.raised);
        for job in before.keys().chain(raised.keys()).filter(|job| before.get(job) != raised.get(job)) {
            if let Some(scheduler) = self.change(pool, job.0) {
                scheduler.raise(job.1, raised.get(job).copied());
            }
        }
        self.raised = raised;
    }

    /// Passes ranks from waiters to holders until none changes, since a holder may itself wait for a lock.
    fn inherit(&self, waits: &[(Located, Located)], raised: &mut BTreeMap<Located, i128>) {
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &(waiter, holder) in waits {
                let rank = |job: Located| {
                    let own = self.scheduler(job.0).own_rank(job.1);
                    own.into_iter().chain(raised.get(&job).copied()).min().unwrap_or(i128::MAX)
                };
                let inherited = rank(waiter);
                if inherited < rank(holder) {
                    raised.insert(holder, inherited);
                    has_changed = true;
                }
            }
        }
    }

    /// The jobs whose tasks propose an event that would take the lock of this line.
    fn waiters(&self, model: &Model, pool: &Pool, line: ConstraintId) -> impl Iterator<Item = Located> {
        let takings = model.mapping[line as usize].events.iter().step_by(2);
        takings.filter_map(|taking| {
            let events = &pool.open.get(taking.actor)?.proposed.events;
            let event = events.iter().find(|event| event.name == taking.event)?;
            let firing = self.firings.get(Owner { actor: taking.actor, task: event.job.task });
            // A lock that is taken as a job begins is waited for by a job that has not started.
            firing.or_else(|| {
                self.requests.get(taking.actor)?.first().map(|request| (request.resource, request.job))
            })
        })
    }
}
