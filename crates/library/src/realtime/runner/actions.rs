//! The steps of one job of a `task`. Each function gives `false` if the job must be aborted instead.

use std::collections::BTreeMap;
use std::ptr;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_node::api::{Choice, Proposal, Step, SteppedJob, Term, Terms};

use super::Runner;
use crate::realtime::backlog::Job;
use crate::realtime::body::{Action, Peer, all_actions, plan_job};
use crate::realtime::cost::Cost;

/// Where among its steps a job waits, so that it can come back there after a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Place {
    /// Only in a checkpoint: the actions that are left, as positions among all that the task has.
    plan: Vec<usize>,
    part: Part,
    /// The last step on its processor, with its timeout.
    step: Option<(Step, Option<f64>)>,
    /// The time of the work that the present action offloads, and when that was released.
    offloaded: (f64, u64),
}

/// The waits of one action, in their order. An action has only some of them.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Part {
    /// A stall, the start of a spin, or the turn of others before a lock is taken.
    #[default]
    Preparing,
    Waiting,
    RegainingCore,
    Transferring,
}

impl Runner {
    pub(super) async fn take_steps(&mut self, job: &Job, running: &SteppedJob) -> Result<bool> {
        let spec = self.spec.clone();
        let mut plan = Vec::new();
        if self.actor().is_resuming() {
            let all = all_actions(&spec.body);
            plan.extend(self.progress.place.plan.iter().map(|&position| all[position]));
        } else {
            plan_job(&spec.body, job.number, self.actor().random(), &mut plan);
            plan.sort_by_key(|action| spec.communication.phase(action));
        }
        for (position, action) in plan.iter().enumerate() {
            match self.act(job, running, action).await {
                Ok(true) => self.progress.place.part = Part::Preparing,
                Ok(false) => return Ok(false),
                Err(error) => {
                    self.progress.place.plan = positions_among(&plan[position..], &all_actions(&spec.body));
                    return Err(error);
                }
            }
        }
        Ok(true)
    }

    /// Says whether the present action has yet to finish this part, and notes that it is there.
    fn enters(&mut self, part: Part) -> bool {
        let is_due = self.progress.place.part <= part;
        if is_due {
            self.progress.place.part = part;
        }
        is_due
    }

    async fn act(&mut self, job: &Job, running: &SteppedJob, action: &Action) -> Result<bool> {
        match action {
            Action::Compute(cost) => return self.spend(job, running, cost, Step::Compute).await,
            Action::Yield => return self.step(job, running, Step::Yield).await,
            Action::Lock(lock) => return self.lock(job, running, lock).await,
            Action::Unlock(Peer { handle, .. }) => {
                self.progress.releases.retain(|release| release != handle);
                self.actor().wait_for_event(&**handle).await?;
            }
            Action::Access { label, memory_event, is_write, stall } => {
                if let Some(stall) = stall
                    && self.enters(Part::Preparing)
                    && !self.spend(job, running, stall, Step::Stall).await?
                {
                    return Ok(false);
                }
                if self.actor().is_mapped(memory_event)
                    && !self.use_resource(job, running, (&**memory_event).into()).await?
                {
                    return Ok(false);
                }
                self.enters(Part::Transferring);
                self.transfer(job, label, *is_write).await?;
            }
            Action::Offload { to, cost, spins } => return self.offload(job, running, to, cost, *spins).await,
            Action::Wait { events, is_any, spins } => {
                return self.wait(job, running, events, *is_any, *spins).await;
            }
            Action::Clear(events) => self.events.borrow_mut().set.retain(|event| !events.contains(event)),
            Action::Set(task, event) => self.actor().send(&task.handle, &**event).await?,
            Action::Activate(task) => {
                let value = self.value_of(job);
                self.actor().send(&task.handle, value).await?;
            }
        }
        Ok(true)
    }

    async fn step(&mut self, job: &Job, running: &SteppedJob, step: Step) -> Result<bool> {
        // Without a processor, whether a step is in time follows from the arguments with which it began.
        let earlier = self.progress.place.step.filter(|_| self.backlog.actor.is_resuming());
        let (step, timeout) = earlier.unwrap_or((step, self.timeout(job)));
        self.progress.place.step = Some((step, timeout));
        running.step(self.actor(), step, timeout).await
    }

    async fn spend(
        &mut self,
        job: &Job,
        running: &SteppedJob,
        cost: &Cost,
        step: fn(f64) -> Step,
    ) -> Result<bool> {
        let actor = self.actor();
        let time = if actor.is_resuming() { 0.0 } else { cost.draw(running.processor(), actor)? };
        self.step(job, running, step(time)).await
    }

    /// If the action `spins`, has the job keep its core while it waits.
    async fn spin(&mut self, job: &Job, running: &SteppedJob, spins: bool) -> Result<bool> {
        Ok(!spins || !self.enters(Part::Preparing) || self.step(job, running, Step::Spin).await?)
    }

    /// After a wait: goes on only once the job has a core.
    async fn regain_core(&mut self, job: &Job, running: &SteppedJob) -> Result<bool> {
        Ok(!self.enters(Part::RegainingCore) || self.step(job, running, Step::Compute(0.0)).await?)
    }

    async fn offload(
        &mut self,
        job: &Job,
        running: &SteppedJob,
        to: &Peer,
        cost: &Cost,
        spins: bool,
    ) -> Result<bool> {
        let released = self.actor().tick();
        if !self.actor().is_resuming() {
            self.progress.place.offloaded = (cost.draw(None, self.actor())?, released);
        }
        let (time, released) = self.progress.place.offloaded;
        let terms = Terms::new().with(Term::Time, time).with(Term::Priority, self.spec.priority);
        let work = Proposal::from(&*to.handle).figures(terms).released(released);
        Ok(self.spin(job, running, spins).await? && self.use_resource(job, running, work).await?)
    }

    /// Has a memory or another processor serve an event.
    async fn use_resource(&mut self, job: &Job, running: &SteppedJob, event: Proposal<'_>) -> Result<bool> {
        if self.enters(Part::Waiting) {
            let event = event.timeout(self.timeout(job));
            let is_served = self.actor().wait_for_event(event).await?;
            // What has begun at another resource cannot be called back, so it may have run past the deadline.
            let is_late = self.spec.aborts && self.time_left(job).is_some_and(|left| left < 0.0);
            if !is_served || is_late {
                return Ok(false);
            }
        }
        self.regain_core(job, running).await
    }

    async fn transfer(&mut self, job: &Job, label: &Peer, is_write: bool) -> Result<()> {
        if self.periods.is_some() {
            return Ok(());
        }
        if is_write {
            let value = self.value_of(job);
            self.actor().send(&label.handle, value).await?;
        } else if !self.chains.borrow().is_empty() {
            // Only a chain makes any use of what a task reads.
            let value = self.actor().recv(&label.handle).await?;
            self.chains.borrow_mut().take(&value, Some(&label.name));
        }
        Ok(())
    }

    async fn lock(&mut self, job: &Job, running: &SteppedJob, lock: &Peer) -> Result<bool> {
        // A job that has just released a lock must not take the next before those that it has held up can run.
        if self.enters(Part::Preparing) && !self.step(job, running, Step::Reschedule).await? {
            return Ok(false);
        }
        self.enters(Part::Waiting);
        let since = *self.progress.waits_for_lock_since.get_or_insert(self.backlog.now());
        let taking = Proposal::from(&*lock.handle).timeout(self.timeout(job));
        let is_taken = self.actor().wait_for_event(taking).await?;
        self.progress.waits_for_lock_since = None;
        self.progress.lock_wait += self.backlog.now() - since;
        if is_taken {
            self.progress.releases.push(Peer::new("unlock", &lock.name).handle);
        }
        Ok(is_taken)
    }

    async fn wait(
        &mut self,
        job: &Job,
        running: &SteppedJob,
        names: &[String],
        is_any: bool,
        spins: bool,
    ) -> Result<bool> {
        if !self.actor().is_resuming() {
            self.progress.awaited.extend_from_slice(names);
        }
        if !self.spin(job, running, spins).await? {
            return Ok(false);
        }
        while self.enters(Part::Waiting) && (self.actor().is_resuming() || !self.are_set(names, is_any)) {
            let mut choice = Choice::new();
            if !self.actor().is_resuming() {
                let wake = self.actor().signal();
                choice = choice.wait(&wake).timeout(self.timeout(job));
                self.events.borrow_mut().wake = Some(wake);
            }
            if self.actor().choose(choice).await?.is_none() {
                return Ok(false);
            }
        }
        self.regain_core(job, running).await
    }

    fn are_set(&self, names: &[String], is_any: bool) -> bool {
        let is_set = |name| self.events.borrow().set.contains::<String>(name);
        if is_any { names.iter().any(is_set) } else { names.iter().all(is_set) }
    }
}

/// The position of each of some actions in the list of all.
fn positions_among(some: &[&Action], all: &[&Action]) -> Vec<usize> {
    let positions: BTreeMap<_, _> = all.iter().map(|&action| ptr::from_ref(action)).zip(0..).collect();
    some.iter().map(|&action| positions[&ptr::from_ref(action)]).collect()
}
