//! The director of a modal model. It fires the model's own state machine, which fires the refinements.

use anyhow::Result;

use super::state::Run;
use crate::domains::description::PartId;
use crate::domains::plan::PortId;

impl Run {
    /// # Panics
    /// If the part is no modal model.
    pub fn controller(&self, modal: PartId) -> PartId {
        self.plan.inside(modal).controller.expect("a modal model has a state machine")
    }

    pub fn start_modal(&mut self, modal: PartId) -> Result<()> {
        self.give_outputs(modal)?;
        self.forget_outputs(modal);
        Ok(())
    }

    pub async fn postfire_modal(&mut self, modal: PartId) -> Result<bool> {
        let goes_on = self.postfire(self.controller(modal)).await?;
        self.forget_outputs(modal);
        Ok(goes_on)
    }

    fn forget_outputs(&mut self, modal: PartId) {
        let plan = self.plan.clone();
        for &receiver in plan.parts[modal].outputs.iter().flat_map(|&output| &plan.ports[output].takes) {
            self.reset(receiver);
        }
    }

    /// An input goes to the state machine, and to the refinements of the present state and of those that may preempt it.
    pub fn take_modal_input(&mut self, id: PortId) -> Result<()> {
        let plan = self.plan.clone();
        let port = &plan.ports[id];
        let controller = self.controller(port.owner);
        let machine = plan.machine(controller);
        let state = &machine.states[self.machine(controller).current];
        let preemptive =
            state.outgoing.iter().map(|&own| &machine.transitions[own]).filter(|own| own.is_preemptive);
        let states = preemptive.map(|transition| &machine.states[transition.to]).chain([state]);
        let is_active =
            |part| part == controller || states.clone().any(|state| state.refinements.contains(&part));

        for channel in 0..port.width() {
            let signal = match port.takes.get(channel) {
                Some(&receiver) if self.is_known(receiver) => Some(self.take(receiver)?),
                Some(_) => None,
                None => Some(None),
            };
            for &far in port.gives.get(channel).into_iter().flatten() {
                match &signal {
                    _ if !is_active(plan.ports[plan.receivers[far].port].owner) => {}
                    Some(token) => self.put(far, token.clone())?,
                    None => self.reset(far),
                }
            }
        }
        Ok(())
    }

    pub fn give_modal_output(&mut self, id: PortId) -> Result<()> {
        let plan = self.plan.clone();
        let controller = self.controller(plan.ports[id].owner);
        for (channel, &receiver) in plan.ports[id].takes.iter().enumerate() {
            if !self.is_known(receiver) {
                continue;
            }
            let token = self.take(receiver)?;
            let machine = self.machine(controller);
            let has_decided = !machine.chosen.is_empty() && !machine.has_found_unknown;
            if token.is_some()
                || !self.is_given(id, channel)
                    && (has_decided || self.stays_absent(controller, id, channel)?)
            {
                self.give(id, channel, token)?;
            }
        }
        Ok(())
    }

    /// After a state machine has fired, makes the outputs absent that nothing can still set in this iteration. Says
    /// whether that can be told, and holds for some output.
    pub fn settle_absent_outputs(&mut self, firing: PartId, part: PartId) -> Result<bool> {
        let plan = self.plan.clone();
        for (port, channel) in self.machine(part).open_outputs.clone() {
            self.reopen(port, channel.unwrap_or(plan.ports[port].gives.len().saturating_sub(1)));
        }
        let refinements = &plan.machine(part).states[self.machine(part).current].refinements;
        for &refinement in refinements {
            match plan.parts[refinement].inside.as_ref().and_then(|inside| inside.controller) {
                Some(inner) if self.settle_absent_outputs(firing, inner)? => {}
                _ => return Ok(false),
            }
        }
        let is_open = |run: &Self, port: PortId, channel: usize| {
            [Some(channel), None]
                .iter()
                .any(|&channel| run.machine(part).open_outputs.contains(&(port, channel)))
        };

        let mut has_absent = false;
        let modal = self.outer(firing);
        if plan.inside(modal).controller.is_none() {
            for &output in &plan.parts[part].outputs {
                for channel in 0..plan.ports[output].gives.len() {
                    if self.stays_absent(part, output, channel)? && !is_open(self, output, channel) {
                        self.give(output, channel, None)?;
                    }
                }
            }
            return Ok(true);
        }
        for output in plan.parts[modal].outputs.iter().map(|&output| &plan.ports[output]) {
            for (channel, &receiver) in output.takes.iter().enumerate() {
                if self.is_known(receiver) {
                    has_absent |= self.state.receivers[receiver].queue.is_empty();
                    continue;
                }
                let mirrors =
                    refinements.iter().filter_map(|&refinement| plan.port(refinement, &output.name));
                let mut inner_ends = mirrors.filter_map(|mirror| plan.ports[mirror].takes.get(channel));
                if inner_ends.any(|&end| !self.is_known(end) || !self.state.receivers[end].queue.is_empty()) {
                    break;
                }
                if let Some(own) = plan.port(part, &output.name)
                    && self.stays_absent(part, own, channel)?
                    && !is_open(self, own, channel)
                {
                    has_absent = true;
                    self.give(own, channel, None)?;
                }
            }
        }
        Ok(has_absent || plan.parts[modal].outputs.is_empty())
    }

    /// Makes an output unknown again, out through the modal models around it.
    fn reopen(&mut self, port: PortId, channel: usize) {
        let plan = self.plan.clone();
        let mut unvisited = vec![port];
        let mut visited = Vec::new();
        while let Some(port) = unvisited.pop() {
            for &far in plan.ports[port].gives.get(channel).into_iter().flatten() {
                let receiver = &plan.receivers[far];
                let is_modal = receiver.director.is_some_and(|outer| plan.inside(outer).controller.is_some());
                if is_modal && !visited.contains(&far) {
                    visited.push(far);
                    self.reset(far);
                    unvisited.extend(plan.ports[receiver.port].is_output.then_some(receiver.port));
                }
            }
        }
    }

    /// Whether no transition that may still be taken in this iteration sets the output that has this port's name.
    fn stays_absent(&mut self, part: PartId, port: PortId, channel: usize) -> Result<bool> {
        let plan = self.plan.clone();
        let is_refinement =
            plan.parts[part].director.is_some_and(|modal| plan.parts[modal].is_modal_refinement);
        let mut far_ends = plan.ports[port].gives.get(channel).into_iter().flatten();
        if is_refinement
            && self.is_given(port, channel)
            && far_ends.any(|&far| self.state.receivers[far].queue.is_empty())
        {
            return Ok(false);
        }
        let machine = plan.machine(part);
        let mut reached = vec![self.machine(part).current];
        let mut next = 0;
        while let Some(&state) = reached.get(next) {
            for transition in machine.states[state].outgoing.iter().map(|&own| &machine.transitions[own]) {
                // A guard that cannot be evaluated yet may turn out to hold.
                if next > 0 && !transition.is_immediate
                    || matches!(self.check_guard(part, transition), Ok(Some(false)))
                {
                    continue;
                }
                if transition.outputs().any(|(output, _)| plan.ports[output].name == plan.ports[port].name) {
                    return Ok(false);
                }
                if !reached.contains(&transition.to) {
                    reached.push(transition.to);
                }
            }
            next += 1;
        }
        Ok(true)
    }
}
