//! The SR director: in each tick it fires its actors until no more signals become known.

use anyhow::Result;

use super::state::Run;
use crate::classes::Domain;
use crate::domains::description::{CAUSALITY_LOOP, PartId, Role};
use crate::domains::plan::PortId;

impl Run {
    pub fn start_ticks(&mut self, composite: PartId) -> Result<()> {
        self.forget_tick(composite);
        self.start_ticking(composite)?;
        self.fire_composite_at(composite, self.time(composite), 1).map(drop)
    }

    fn forget_tick(&mut self, composite: PartId) {
        let plan = self.plan.clone();
        let inside = plan.inside(composite);
        for &receiver in &inside.receivers {
            self.reset(receiver);
        }
        for &member in &inside.members {
            self.state.parts[member].has_fired = false;
            self.state.parts[member].has_fired_fully = false;
        }
    }

    pub fn prefire_tick(&mut self, composite: PartId) -> Result<bool> {
        let mut inputs = self.plan.parts[composite].inputs.iter();
        let has_parameters =
            inputs.all(|&input| self.plan.ports[input].variable.is_none() || self.is_input_known(input));
        let is_ready = has_parameters && self.is_tick(composite)?;
        self.director_mut(composite).microstep =
            self.outer_microstep(composite).filter(|_| is_ready).unwrap_or(1);
        Ok(is_ready)
    }

    pub fn take_signal(&mut self, port: PortId) -> Result<()> {
        let plan = self.plan.clone();
        for channel in 0..plan.ports[port].width() {
            let token = match plan.ports[port].takes.get(channel) {
                Some(&receiver) if self.is_known(receiver) => self.take(receiver)?,
                Some(_) => continue,
                None => None,
            };
            self.give(port, channel, token)?;
        }
        Ok(())
    }

    pub fn give_signal(&mut self, port: PortId) -> Result<()> {
        let plan = self.plan.clone();
        for (channel, &receiver) in plan.ports[port].takes.iter().enumerate() {
            if self.is_known(receiver) {
                let token = self.take(receiver)?;
                self.give(port, channel, token)?;
            } else {
                for &far in plan.ports[port].gives.get(channel).into_iter().flatten() {
                    self.reset(far);
                }
            }
        }
        Ok(())
    }

    pub async fn fire_tick(&mut self, composite: PartId) -> Result<()> {
        let plan = self.plan.clone();
        let members = &plan.inside(composite).members;
        let mut known_before = None;
        while known_before != Some(self.director(composite).known_count) {
            // As in Ptolemy II there are at least two passes, which an actor that is not strict may need.
            known_before =
                known_before.map_or(Some(u64::MAX), |_| Some(self.director(composite).known_count));
            for &member in members {
                if self.is_ready_in_tick(member)? {
                    self.fire_in_tick(member).await?;
                }
            }
        }
        Ok(())
    }

    /// Whether all of a part's inputs must be known before it fires.
    fn is_strict(&self, part: PartId) -> bool {
        let Some(class) = self.plan.parts[part].class else {
            let is_lenient = matches!(self.plan.domain(part), Some(Domain::Sr | Domain::Modal));
            return !is_lenient && self.plan.parts[part].role != Role::Machine;
        };
        !class.is_non_strict
    }

    /// Whether a part is to fire in this pass. The outputs of one that has finished are absent.
    pub fn is_ready_in_tick(&mut self, part: PartId) -> Result<bool> {
        if self.state.parts[part].is_finished {
            return self.make_open_outputs_absent(part).map(|()| false);
        }
        Ok(!self.state.parts[part].has_fired_fully && (!self.is_strict(part) || self.are_inputs_known(part)))
    }

    pub async fn fire_in_tick(&mut self, part: PartId) -> Result<()> {
        let knows_all = self.are_inputs_known(part);
        if self.prefire(part)? {
            self.state.parts[part].has_fired = true;
            self.fire(part).await?;
        }
        self.state.parts[part].has_fired_fully = knows_all;
        if knows_all { self.make_open_outputs_absent(part) } else { Ok(()) }
    }

    pub fn make_open_outputs_absent(&mut self, part: PartId) -> Result<()> {
        let plan = self.plan.clone();
        for &output in &plan.parts[part].outputs {
            for channel in 0..plan.ports[output].gives.len() {
                if !self.is_given(output, channel) {
                    self.give(output, channel, None)?;
                }
            }
        }
        Ok(())
    }

    pub async fn postfire_tick(&mut self, composite: PartId) -> Result<bool> {
        for &member in &self.plan.clone().inside(composite).members {
            if self.state.parts[member].is_finished {
                continue;
            }
            if !self.are_inputs_known(member) {
                return Err(self.causality_loop(member));
            }
            if self.state.parts[member].has_fired {
                self.state.parts[member].is_finished = !self.postfire(member).await?;
            }
        }
        self.forget_tick(composite);
        self.director_mut(composite).microstep += 1;
        let is_last = self.count_iteration(composite);
        self.await_next_tick(composite)?;
        Ok(!is_last)
    }

    fn causality_loop(&self, part: PartId) -> anyhow::Error {
        let unknown = self.plan.parts[part].inputs.iter().filter(|&&input| !self.is_input_known(input));
        let names: Vec<_> = unknown.map(|&input| &*self.plan.ports[input].name).collect();
        let owner = self.plan.full_name(part);
        let problem = format!(
            "its input `{}` is on a loop that no actor resolves; put a NonStrictDelay in it",
            names[0]
        );
        let message = format!("{CAUSALITY_LOOP}\n{}\n", names.join("\n"));
        self.expectable_fault(part, &problem, &message, &[owner.clone(), format!("{owner}.{}", names[0])])
    }
}
