//! The SDF director: in each iteration it fires its actors by one fixed schedule.

use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::state::Run;
use crate::domains::description::PartId;
use crate::domains::plan::{PortId, ReceiverId};

/// The most entries in a schedule.
const LONGEST_SCHEDULE: usize = 10_000_000;

impl Run {
    pub fn start_dataflow(&mut self, composite: PartId) -> Result<()> {
        self.start_ticking(composite)?;
        // The tokens that actors send as they are initialized go out at once, so that a loop outside can run.
        for &output in &self.plan.clone().parts[composite].outputs {
            self.pass_through(output, u64::MAX)?;
        }
        self.director_mut(composite).schedule = Rc::new(self.make_schedule(composite)?);
        Ok(())
    }

    /// Plays through an iteration, counting tokens. As in Ptolemy II, the actor that became ready last fires first.
    fn make_schedule(&self, composite: PartId) -> Result<Vec<(PartId, u64)>> {
        let plan = &self.plan;
        let inside = plan.inside(composite);
        let held = |&receiver: &ReceiverId| (receiver, self.state.receivers[receiver].queue.len() as u64);
        let mut counts: FxHashMap<_, _> = inside.receivers.iter().map(held).collect();
        let mut left: FxHashMap<_, _> =
            inside.members.iter().map(|&part| (part, plan.parts[part].repetitions)).collect();
        let receivers_of = |part: PartId| {
            let inputs = plan.parts[part].inputs.iter().map(|&input| &plan.ports[input]);
            inputs.flat_map(|input| input.takes.iter().map(|&receiver| (receiver, input.rate)))
        };
        let mut ready = inside.members.clone();
        let produce = |port: PortId, firings: u64, counts: &mut FxHashMap<_, u64>, ready: &mut Vec<_>| {
            for receiver in plan.ports[port].gives.iter().flatten() {
                *counts.entry(*receiver).or_default() += firings * plan.ports[port].rate;
                ready.push(plan.ports[plan.receivers[*receiver].port].owner);
            }
        };
        for &input in &plan.parts[composite].inputs {
            produce(input, 1, &mut counts, &mut ready);
        }

        let mut schedule = Vec::new();
        while let Some(part) = ready.pop() {
            let Some(left) = left.get_mut(&part) else { continue };
            let firings = receivers_of(part)
                .map(|(receiver, rate)| counts[&receiver] / rate.max(1))
                .fold(*left, u64::min);
            if firings == 0 {
                continue;
            }
            *left -= firings;
            for (receiver, rate) in receivers_of(part) {
                *counts.entry(receiver).or_default() -= firings * rate;
            }
            for &output in &plan.parts[part].outputs {
                produce(output, firings, &mut counts, &mut ready);
            }
            schedule.push((part, firings));
            if schedule.len() > LONGEST_SCHEDULE {
                return Err(self.fault(composite, "so long a schedule is not supported by tryst"));
            }
        }
        match inside.members.iter().find(|member| left[member] > 0) {
            Some(&stuck) => {
                let problem = "it waits on a loop that has too few initial tokens, or on an input that nothing sends to";
                Err(self.fault(stuck, problem))
            }
            None => Ok(schedule),
        }
    }

    pub fn prefire_dataflow(&mut self, composite: PartId) -> Result<bool> {
        if !self.is_tick(composite)? {
            return Ok(false);
        }
        let plan = self.plan.clone();
        let inputs = plan.parts[composite].inputs.iter().map(|&input| &plan.ports[input]);
        for input in
            inputs.filter(|input| input.variable.is_none() && input.gives.iter().any(|far| !far.is_empty()))
        {
            for &receiver in &input.takes {
                if !self.has(receiver, input.rate as usize)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    pub async fn fire_dataflow(&mut self, composite: PartId) -> Result<()> {
        for &(part, firings) in self.director(composite).schedule.clone().iter() {
            for _ in 0..firings {
                let goes_on = self.iterate(part).await?.ok_or_else(|| self.not_ready(part))?;
                self.director_mut(composite).is_finishing |= !goes_on;
                // Only a Ramp goes on past its limit, to the end of its turn.
                if !goes_on && !self.plan.parts[part].behaves_as("ramp") {
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn not_ready(&self, part: PartId) -> anyhow::Error {
        self.fault(
            part,
            "the SDF schedule fires it, but it is not ready; an actor before it has sent too few tokens",
        )
    }

    pub fn give_dataflow_output(&mut self, id: PortId) -> Result<()> {
        let port = &self.plan.ports[id];
        let is_short =
            |receiver: &ReceiverId| (self.state.receivers[*receiver].queue.len() as u64) < port.rate;
        if port.takes.iter().any(is_short) {
            return Err(
                self.fault(port.owner, format!("its output `{}` has fewer tokens than its rate", port.name))
            );
        }
        self.pass_through(id, port.rate)
    }

    pub fn postfire_dataflow(&mut self, composite: PartId) -> Result<bool> {
        if self.count_iteration(composite) {
            self.director_mut(composite).iterations = 0;
            return Ok(false);
        }
        self.await_next_tick(composite).map(|()| true)
    }
}
