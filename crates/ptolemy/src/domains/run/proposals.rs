//! Proposes the Metro II events of a composite that is mapped onto a built-in processor, with a task for each part.
//!
//! The composite wakes for many reasons while one of its firings waits for the processor. If its main task proposed the
//! events, each waking would withdraw them, and the job would lose its place in the queue and the time it has waited.
//!
//! Any other composite does without tasks. An actor with tasks has one event notified in each iteration, where
//! Ptolemy II notifies all that it can.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, Signal};

use super::metro::{events_of, name_of};
use super::state::Event;
use crate::domains::description::PartId;
use crate::domains::plan::Plan;

/// What the main task and the proposing tasks share.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Proposals(Rc<RefCell<Shared>>);

#[derive(Default, Serialize, Deserialize)]
struct Shared {
    /// The event that each part's task proposes. A part waits for one at a time.
    open: BTreeMap<PartId, Event>,
    /// What each of the other tasks waits for.
    idle: BTreeMap<PartId, Signal>,
    notified: Vec<Event>,
    /// What the main task waits for.
    awaited: Option<Signal>,
}

impl Proposals {
    pub fn are_needed(actor: &Actor, plan: &Plan) -> bool {
        events_of(plan).into_iter().any(|event| actor.server_of(&name_of(plan, event)).is_some())
    }

    /// Call it while the actor sets itself up, so that a checkpoint can hold the tasks.
    pub fn start_tasks(&self, actor: &mut Actor, plan: &Rc<Plan>) -> Result<()> {
        for part in events_of(plan).into_iter().map(|(part, _)| part).collect::<BTreeSet<_>>() {
            let (proposals, plan) = (self.clone(), plan.clone());
            actor.spawn(move |task| proposals.serve(task, plan, part))?;
        }
        Ok(())
    }

    /// Proposes those of the events that are not proposed yet.
    pub fn propose(&self, actor: &mut Actor, events: &[Event]) {
        let mut shared = self.0.borrow_mut();
        for &event @ (part, _) in events {
            shared.open.entry(part).or_insert(event);
            if let Some(signal) = shared.idle.remove(&part) {
                actor.set(&signal);
            }
        }
    }

    /// A signal that is set when an event has been notified.
    pub fn notification(&self, actor: &mut Actor) -> Signal {
        let mut shared = self.0.borrow_mut();
        let signal = shared.awaited.get_or_insert_with(|| actor.signal()).clone();
        if !shared.notified.is_empty() {
            shared.awaited = None;
            actor.set(&signal);
        }
        signal
    }

    pub fn take_notified(&self) -> Vec<Event> {
        std::mem::take(&mut self.0.borrow_mut().notified)
    }

    async fn serve(self, mut task: Actor, plan: Rc<Plan>, part: PartId) -> Result<()> {
        task.restored::<()>()?;
        loop {
            if let Err(error) = self.take_turn(&mut task, &plan, part).await {
                task.save(error, &())?;
            }
        }
    }

    async fn take_turn(&self, task: &mut Actor, plan: &Plan, part: PartId) -> Result<()> {
        let open = self.0.borrow().open.get(&part).copied();
        let Some(event) = open else {
            let signal = self.0.borrow_mut().idle.entry(part).or_insert_with(|| task.signal()).clone();
            task.idle();
            return task.wait(&signal).await;
        };
        task.wait_for_event(&*name_of(plan, event)).await?;
        let mut shared = self.0.borrow_mut();
        shared.open.remove(&part);
        shared.notified.push(event);
        if let Some(signal) = shared.awaited.take() {
            task.set(&signal);
        }
        Ok(())
    }
}
