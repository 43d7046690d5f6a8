//! Jobs: whole ones, and those that work in steps, as the tasks of an operating system do.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::mapping::FIRE_END;
use tryst_common::scheduling::Step;
use tryst_common::value::Value;

use super::actor::Actor;
use crate::kernel::{Kernel, Proposal};

/// A job that has begun. It keeps its place on its processor while its actor takes locks, sends or waits between
/// two [steps](Step).
///
/// ```
/// # use tryst_node::api::*;
/// # use anyhow::Result;
/// /// Sends its result halfway through its work.
/// async fn early_answer(mut actor: Actor) -> Result<()> {
///     let begin = Proposal::from(FIRE_BEGIN).terms(Value::table([("time", 0)]));
///     let Some(job) = actor.begin_job(begin).await? else { return Ok(()) };
///     job.step(&mut actor, Step::Compute(2.0), None).await?;
///     actor.send("out", 42).await?;
///     job.step(&mut actor, Step::Compute(2.0), None).await?;
///     job.end(&mut actor).await?;
///     Ok(())
/// }
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[must_use]
pub struct SteppedJob {
    processor: Option<Arc<str>>,
}

/// What delayed a job on its processor.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct JobAccount {
    /// How often it lost its core, and had to wait for one.
    pub preemptions: u64,
    /// How often it went on on another core than its last.
    pub migrations: u64,
    /// The ticks for which it was ready while a less urgent job had a core that it could have used.
    pub blocked: u64,
}

impl Actor {
    /// Runs a job that has no steps: it proposes `begin`, which is a `FIRE_BEGIN`, and then `FIRE_END`. That is faster
    /// than proposing them one after the other. Gives `false` if `begin` times out.
    pub async fn run_job(&mut self, begin: Proposal<'_>) -> Result<bool> {
        let propose = move |kernel: &mut Kernel, pid| kernel.propose_job(pid, begin);
        match self.perform(propose, Kernel::take_whole_job).await? {
            Some(false) => self.wait_for_event(FIRE_END).await,
            ended => Ok(ended.is_some()),
        }
    }

    /// Proposes `FIRE_BEGIN` for a job that works in steps, and waits until it has a core. Gives `None` on a
    /// timeout. The proposal's `time` is spent after the last step.
    pub async fn begin_job(&mut self, begin: Proposal<'_>) -> Result<Option<SteppedJob>> {
        let propose = move |kernel: &mut Kernel, pid| kernel.propose(pid, begin.stepped());
        let outcome = |kernel: &mut Kernel, pid| {
            let met = kernel.take_scheduler_met(pid)?;
            Some(SteppedJob {
                processor: met.map(|resource| kernel.model().group_of(resource).processor_type().into()),
            })
        };
        self.perform(propose, outcome).await
    }
}

impl SteppedJob {
    /// Its processor's parameter `type`, or else that actor's name without an index. `None` if the mapping
    /// gives it no processor, in which case it has a core of its own.
    pub fn processor(&self) -> Option<&str> {
        self.processor.as_deref()
    }

    /// Takes a step, and says whether that was done before the timeout. After a timeout, only [`Step::Abort`]
    /// may follow.
    pub async fn step(&self, actor: &mut Actor, step: Step, timeout: Option<f64>) -> Result<bool> {
        let time = if let Step::Compute(time) | Step::Stall(time) = step { time } else { 0.0 };
        if self.processor.is_none() {
            actor.delay(timeout.map_or(time, |timeout| time.min(timeout))).await?;
            return Ok(timeout.is_none_or(|timeout| time <= timeout));
        }
        // This refuses a bad time in the actor's name, and counts it for the warning on rounding.
        actor.to_exact(time)?;
        actor.wait_for_event(Proposal::of_step(step).timeout(timeout)).await
    }

    /// Proposes `FIRE_END`, and waits until the job has ended.
    pub async fn end(self, actor: &mut Actor) -> Result<JobAccount> {
        let propose = |kernel: &mut Kernel, pid| kernel.propose(pid, FIRE_END.into());
        let notified = actor.perform(propose, Kernel::take_notifications).await?;
        let account =
            notified.first().filter(|_| self.processor.is_some()).and_then(|end| end.value.as_table());
        let figure = |position: usize| {
            account.and_then(|account| account.list().get(position)).and_then(Value::as_int).unwrap_or(0)
                as u64
        };
        Ok(JobAccount { preemptions: figure(0), migrations: figure(1), blocked: figure(2) })
    }
}
