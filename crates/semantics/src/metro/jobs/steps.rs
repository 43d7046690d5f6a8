//! Hands the steps of a job to its scheduler. A step is an event that needs no partner, and is held back until
//! the scheduler has carried it out.

use tryst_common::model::{ActorId, Model};
use tryst_common::scheduling::{Fact, Step};
use tryst_common::spans::Owner;

use super::{JobId, Jobs, Place, Pool};

impl Jobs {
    /// Begins the step that is proposed at `place`, if it is new, and says whether it is done.
    pub(super) fn is_step_done(
        &mut self,
        model: &Model,
        pool: &mut Pool,
        place: Place,
        resource: ActorId,
        job: JobId,
    ) -> bool {
        let event = pool.event(place);
        let (since, details) = (event.not_before, event.job);
        let (Some(step), Some(scheduler)) = (details.step, self.change(pool, resource)) else { return true };
        let time = match step {
            Step::Compute(time) => time / scheduler.rules.speed.unwrap_or(1.0),
            Step::Stall(time) => time,
            _ => 0.0,
        };
        match model.resolution.exact(time, since) {
            Ok(work) => scheduler.take_step(job, step, since, work, details.carry),
            Err(error) => {
                let why = format!("the job of `{}`: {error:#}", model.name(place.actor));
                scheduler.facts.push(Fact::Refused(why));
                false
            }
        }
    }

    /// Tells a task's scheduler that the event of its step is being notified.
    pub(super) fn finish_step(&mut self, task: Owner) {
        if let Some((resource, job)) = self.firings.get(task)
            && let Some(resource) = self.resources.get_mut(resource)
        {
            resource.scheduler.finish_step(job);
        }
    }
}
