//! Lends an actor of the library its ports, its parameters and its director.

use anyhow::{Context, Result};
use tryst_node::api::Value;

use super::state::Run;
use crate::classes::Domain;
use crate::domains::atoms::{Behaviour, Io};
use crate::domains::description::PartId;
use crate::domains::plan::{Meaning, Port, ReceiverId};
use crate::domains::time::{Resolution, Time};
use crate::expression::{Token, Type};

struct Loan<'a> {
    run: &'a mut Run,
    part: PartId,
}

impl Run {
    /// Calls a method of a part's behaviour. Gives `otherwise` if the part has none, or is in such a call already.
    pub fn call<T>(
        &mut self,
        part: PartId,
        otherwise: T,
        method: impl FnOnce(&mut dyn Behaviour, &mut dyn Io) -> Result<T>,
    ) -> Result<T> {
        let mut atom = std::mem::take(&mut self.state.parts[part].atom);
        let Some(behaviour) = atom.behaviour() else { return Ok(otherwise) };
        let result = method(behaviour, &mut Loan { run: self, part });
        self.state.parts[part].atom = atom;
        result.map_err(|error| self.blame(part, error))
    }
}

impl Loan<'_> {
    fn port(&self, name: &str) -> Option<&Port> {
        Some(&self.run.plan.ports[self.run.plan.port(self.part, name)?])
    }

    fn receiver(&self, port: &str, channel: usize) -> Option<ReceiverId> {
        self.port(port)?.takes.get(channel).copied()
    }
}

impl Io for Loan<'_> {
    fn width(&self, port: &str) -> usize {
        self.port(port).map_or(0, Port::width)
    }

    fn is_fed(&self, port: &str) -> bool {
        let plan = &self.run.plan;
        plan.port(self.part, port).is_some_and(|port| plan.is_fed(port))
    }

    fn port_names(&self, are_inputs: bool) -> Vec<String> {
        let part = &self.run.plan.parts[self.part];
        let ports = if are_inputs { &part.inputs } else { &part.outputs };
        ports.iter().map(|&port| self.run.plan.ports[port].name.clone()).collect()
    }

    fn port_type(&self, port: &str) -> Type {
        self.port(port).map(|port| port.ty.clone()).unwrap_or_default()
    }

    fn is_known(&self, port: &str, channel: usize) -> bool {
        self.receiver(port, channel).is_none_or(|receiver| self.run.is_known(receiver))
    }

    fn has_several(&mut self, port: &str, channel: usize, count: usize) -> Result<bool> {
        self.receiver(port, channel).map_or(Ok(false), |receiver| self.run.has(receiver, count))
    }

    fn take(&mut self, port: &str, channel: usize) -> Result<Option<Token>> {
        self.receiver(port, channel).map_or(Ok(None), |receiver| self.run.take(receiver))
    }

    fn has_queue(&self) -> bool {
        !matches!(self.run.plan.outer_domain(self.part), Some(Domain::Sr | Domain::Modal | Domain::Pn))
    }

    fn give(&mut self, port: &str, channel: usize, token: Option<Token>) -> Result<()> {
        self.run.plan.port(self.part, port).map_or(Ok(()), |port| self.run.give(port, channel, token))
    }

    fn clear(&mut self, name: &str) -> Result<()> {
        let Some(port) = self.run.plan.port(self.part, name) else { return Ok(()) };
        (0..self.width(name)).try_for_each(|channel| self.run.clear(port, channel))
    }

    fn optional(&self, parameter: &str) -> Option<Token> {
        self.run.value(self.part, parameter).cloned()
    }

    fn update(&mut self, parameter: &str) -> Result<bool> {
        self.run.plan.port(self.part, parameter).map_or(Ok(false), |port| self.run.update_from(port))
    }

    fn reset_parameters(&mut self) -> Result<()> {
        self.run.reset_port_parameters(self.part)
    }

    fn compute(&mut self, iteration: i64) -> Result<Token> {
        let plan = self.run.plan.clone();
        let part = &plan.parts[self.part];
        let mut taken = Vec::with_capacity(part.inputs.len());
        for &input in &part.inputs {
            if let Some(&receiver) = plan.ports[input].takes.first() {
                taken.push((input, self.run.take(receiver)?));
            }
        }
        let of_firing = |meaning: &Meaning| match *meaning {
            Meaning::Input(port, _) => taken.iter().find(|(input, _)| *input == port)?.1.clone(),
            Meaning::Time => Some(Token::of(self.run.resolution.seconds(self.now()))),
            Meaning::Iteration => Some(Token::of(iteration)),
            _ => None,
        };
        self.run.evaluate(part.formula.as_ref().context("it has no formula")?, &of_firing)
    }

    fn target(&self) -> Option<Token> {
        self.run.state.values[self.run.plan.parts[self.part].target?].clone()
    }

    fn set_target(&mut self, token: Token, is_delayed: bool) -> Result<()> {
        let variable = self.run.plan.parts[self.part].target.context("it has nothing to set")?;
        if is_delayed {
            self.run.state.deferred.push((variable, token));
        } else if self.target().is_none_or(|old| old.value != token.value) {
            self.run.assign(variable, token)?;
        }
        Ok(())
    }

    fn resolution(&self) -> Resolution {
        self.run.resolution
    }

    fn now(&self) -> Time {
        self.run.time(self.run.outer(self.part))
    }

    fn global_now(&self) -> Time {
        self.run.outer_time(self.run.plan.root)
    }

    fn microstep(&self) -> Option<u32> {
        self.run.microstep(self.run.outer(self.part))
    }

    fn ask_to_fire(&mut self, time: Time) -> Result<Time> {
        self.run.ask_to_fire(self.part, time, 1)
    }

    fn finish(&mut self) {
        self.run.director_mut(self.run.outer(self.part)).is_finishing = true;
    }

    fn seed(&mut self) -> i64 {
        let part = &self.run.plan.parts[self.part];
        part.seed.unwrap_or_else(|| self.run.actor.stream(&part.path).integer(0, 1 << 48))
    }

    fn record(&mut self, port: &str, channel: usize, value: Value) {
        if self.run.attempt.is_some() && self.run.process_with_new_effect().is_none() {
            return;
        }
        // The channels are numbered on through the inputs, of which an XYPlotter has two.
        let plan = &self.run.plan;
        let part = &plan.parts[self.part];
        let inputs = part.inputs.iter().map(|&input| &plan.ports[input]);
        let before: usize =
            inputs.clone().take_while(|input| input.name != port).map(|input| input.takes.len()).sum();
        let name = match inputs.map(|input| input.takes.len()).sum() {
            1usize => part.path.clone(),
            _ => format!("{}[{}]", part.path, before + channel),
        };
        self.run.state.records.push_back((name, value));
    }
}
