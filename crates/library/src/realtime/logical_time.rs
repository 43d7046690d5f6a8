//! Logical execution time: a job's inputs are read as its period begins, and its outputs written as that ends,
//! whenever the job runs in between.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, ExactTime};

use super::body::{Action, all_actions};
use super::chains::{Chains, Samples};
use super::task_spec::TaskSpec;

/// What a task's jobs share with the clock that reads and writes for them.
#[derive(Default, Serialize, Deserialize)]
pub struct Periods {
    /// The number of each job whose outputs have not been written, with what was read for it.
    inputs: VecDeque<(u64, Samples)>,
    /// The number of the last job that has taken all its steps.
    pub last_done: Option<u64>,
}

impl Periods {
    pub fn inputs_of(&self, job: u64) -> Option<&Samples> {
        let position = job.checked_sub(self.inputs.front()?.0)?;
        self.inputs.get(position as usize).map(|(_, samples)| samples)
    }

    /// The newest job that is done and has not been written out. A late job waits for the end of a later period.
    fn take_done(&mut self) -> Option<(u64, Samples)> {
        let done = self.inputs.partition_point(|&(job, _)| Some(job) <= self.last_done);
        self.inputs.drain(..done).next_back()
    }
}

/// The second task of an actor under logical execution time.
pub async fn run_clock(
    mut actor: Actor,
    spec: Rc<TaskSpec>,
    chains: Rc<RefCell<Chains>>,
    periods: Rc<RefCell<Periods>>,
) -> Result<()> {
    let labels = |wants_writes| {
        let mut labels = Vec::new();
        for action in all_actions(&spec.body) {
            if let Action::Access { label, is_write, .. } = action
                && *is_write == wants_writes
            {
                labels.push(label);
            }
        }
        labels.sort_by_key(|label| &label.name);
        labels.dedup_by_key(|label| &label.name);
        labels
    };
    let (inputs, outputs) = (labels(false), labels(true));
    let period = actor.to_exact(spec.activation.period.unwrap_or(0.0))?.max(ExactTime::SHORTEST);
    let offset = actor.to_exact(spec.activation.offset)?;
    let release_of = |job: u64| offset + period * job.into();
    let mut job = 0;
    // The actor's body may have ended, so this task saves what the two share as well.
    if let Some((saved_job, saved_periods, saved_chains)) = actor.restored()? {
        job = saved_job;
        periods.replace(saved_periods);
        chains.borrow_mut().restore(saved_chains);
    }
    while job <= spec.activation.count {
        if let Err(error) = actor.delay_until(release_of(job)).await {
            actor.save(error, &(job, &*periods, chains.borrow().state()))?;
            continue;
        }
        // Labels answer within the present time, unless they have been removed.
        let _unsaved = actor.unsaved();
        // A job that ends just now is in time.
        actor.wait_for_deadlock().await?;
        let done = periods.borrow_mut().take_done();
        if let Some((done, samples)) = done {
            let value = chains.borrow().value(actor.to_duration(release_of(done).nearest_tick()), &samples);
            for label in &outputs {
                actor.send(&label.handle, value.clone()).await?;
            }
            chains.borrow_mut().measure(&mut actor, &samples)?;
        }
        // Every task writes before any reads.
        actor.wait_for_deadlock().await?;
        chains.borrow_mut().sample(actor.tick());
        for label in &inputs {
            let value = actor.recv(&label.handle).await?;
            chains.borrow_mut().take(&value, Some(&label.name));
        }
        periods.borrow_mut().inputs.push_back((job, chains.borrow().samples.clone()));
        job += 1;
    }
    Ok(())
}
