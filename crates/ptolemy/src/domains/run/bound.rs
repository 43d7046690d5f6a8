//! A part for which another actor of the model stands in, such as a script or an FMU.
//!
//! A firing sends that actor the part's inputs, and waits until nothing more happens at the present time. What the actor
//! has sent by then are the firing's outputs. What it sends at other times becomes an event, where there are events.

use anyhow::Result;
use tryst_node::api::{Choice, Chosen, Policy, Value};

use super::state::Run;
use crate::classes::Domain;
use crate::domains::description::{PartId, Role};
use crate::domains::plan::{Plan, ReceiverId};
use crate::expression::{Token, Type};

/// The most values that bound parts may send at one time. A script that sends more does not wait for its inputs.
const MOST_AT_ONCE: usize = 1_000_000;

/// The receivers for the outputs of bound parts, each with the actor's port that feeds it.
pub fn feeds(plan: &Plan) -> Vec<(String, ReceiverId)> {
    let outputs = plan.parts.iter().filter(|part| part.is_bound()).flat_map(|part| &part.outputs);
    let channels = outputs.flat_map(|&output| plan.ports[output].links.iter().zip(&plan.ports[output].takes));
    channels.map(|(link, &receiver)| (link.clone(), receiver)).collect()
}

impl Run {
    fn has_events_around(&self, part: PartId) -> bool {
        self.plan.outer_domain(part).is_some_and(Domain::has_events)
    }

    /// Among events, a bound part gets each token as it comes. Elsewhere it fires only when it has all its inputs.
    pub fn prefire_bound(&mut self, part: PartId) -> Result<bool> {
        let plan = self.plan.clone();
        for &receiver in plan.parts[part].inputs.iter().flat_map(|&input| &plan.ports[input].takes) {
            if !self.has_events_around(part) && !self.has(receiver, 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn fire_bound(&mut self, id: PartId) -> Result<()> {
        let _unsaved = self.actor.unsaved();
        let plan = self.plan.clone();
        let part = &plan.parts[id];
        let has_events = self.has_events_around(id);
        let answers_later = part.role == Role::BoundPlant && has_events;
        if answers_later {
            self.give_answers(id)?;
        }
        let mut has_sent = false;
        for input in part.inputs.iter().map(|&input| &plan.ports[input]) {
            for (link, &receiver) in input.links.iter().zip(&input.takes) {
                for _ in 0..if has_events { 1 } else { input.rate } {
                    let Some(token) = self.take(receiver)? else { break };
                    self.actor.send(&**link, token.value).await?;
                    has_sent = true;
                }
            }
        }
        if let Some(trigger) = &part.trigger {
            self.actor.send(&**trigger, true).await?;
            has_sent = true;
        }
        if has_sent {
            self.collect_answers(Some(id)).await?;
        }
        if !answers_later {
            self.give_answers(id)?;
        }
        if has_events && self.has_waiting_output(id) {
            self.ask_to_fire(id, self.time(self.outer(id)), 1)?;
        }
        Ok(())
    }

    fn give_answers(&mut self, part: PartId) -> Result<()> {
        let plan = self.plan.clone();
        for &output in &plan.parts[part].outputs {
            let port = &plan.ports[output];
            // A plant samples at its own pace. Where no event carries each sample, only the latest counts.
            if plan.parts[part].role == Role::BoundPlant && !self.has_events_around(part) {
                for &receiver in &port.takes {
                    let queue = &mut self.state.receivers[receiver].queue;
                    queue.drain(..queue.len().saturating_sub(1));
                }
                for (channel, &receiver) in port.takes.iter().enumerate() {
                    self.give(output, channel, self.state.receivers[receiver].queue.back().cloned())?;
                }
                continue;
            }
            self.pass_through(
                output,
                if plan.outer_domain(part) == Some(Domain::Pn) { u64::MAX } else { port.rate },
            )?;
        }
        Ok(())
    }

    /// A choice of receiving from any bound part. The branches are in the order of `feeds`.
    pub fn choice_of_answers<'a>(feeds: &'a [(String, ReceiverId)]) -> Choice<'a> {
        feeds.iter().fold(Choice::new().policy(Policy::Priority), |choice, (link, _)| choice.recv(&**link))
    }

    /// Lets the bound parts catch up with a new time.
    pub async fn await_bound_parts(&mut self) -> Result<()> {
        // A script's timeout ends together with the first of these waits, so only the second sees what it then sends.
        for _ in 0..if self.feeds.is_empty() { 0 } else { 2 } {
            self.collect_answers(None).await?;
        }
        Ok(())
    }

    /// Takes all that the bound parts send at the present time. `firing` is the one that will look for its answers itself.
    async fn collect_answers(&mut self, firing: Option<PartId>) -> Result<()> {
        let _unsaved = self.actor.unsaved();
        let mut last_sender = self.plan.root;
        for _ in 0..MOST_AT_ONCE {
            let choice = Self::choice_of_answers(&self.feeds).timeout(0.0);
            let Some(Chosen { branch, value, .. }) = self.actor.choose(choice).await? else { return Ok(()) };
            last_sender = self.accept_answer(branch, value, firing)?;
        }
        Err(self.fault(last_sender, "what stands in for it sends without end, and time does not pass"))
    }

    /// Keeps a value that has come on one of `feeds` until its part fires, and gives that part.
    pub fn accept_answer(&mut self, feed: usize, value: Value, firing: Option<PartId>) -> Result<PartId> {
        let receiver = self.feeds[feed].1;
        let port = &self.plan.ports[self.plan.receivers[receiver].port];
        let part = port.owner;
        let token = Token::new(value, port.declared_type.as_ref().unwrap_or(&Type::Any));
        self.put(receiver, Some(token))?;
        if firing != Some(part) && self.has_events_around(part) {
            let now = self.time_within(self.outer(part))?;
            self.ask_to_fire(part, now, 1)?;
        }
        Ok(part)
    }

    /// What a composite's clock would show if the composite fired now.
    fn time_within(&self, composite: PartId) -> Result<i64> {
        match self.plan.parts[composite].director {
            Some(outer) => self.to_local_time(composite, self.time_within(outer)?),
            None => Ok(self.host_time()),
        }
    }
}
