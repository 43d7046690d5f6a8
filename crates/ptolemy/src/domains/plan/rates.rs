//! Finds how many tokens each port moves in a firing, and how often each actor under an SDF director fires.

use rustc_hash::FxHashMap;

use super::layout::{Plan, PortId};
use super::planner::Planner;
use crate::balance::{self, Edge};
use crate::classes::Domain;
use crate::domains::description::{OF_DIRECTOR, PartId};
use crate::problem::{Checked, Problem};

impl Planner<'_> {
    pub fn balance_rates(&mut self) {
        self.for_each_part(|planner, part| {
            if planner.plan.domain(part) == Some(Domain::Sdf) {
                planner.balance(part)?;
            }
            if planner.plan.outer_domain(part) == Some(Domain::Sdf) || planner.plan.parts[part].is_bound() {
                planner.read_class_rates(part)?;
            }
            Ok(())
        });
        self.for_each_part(Self::check_single_rate_modes);
    }

    /// Where tokens are counted, Ptolemy II has a director of its own for a modal model whose refinements do more than
    /// take one token and give one.
    fn check_single_rate_modes(&mut self, modal: PartId) -> Checked<()> {
        let plan = &self.plan;
        if plan.domain(modal) != Some(Domain::Modal)
            || !matches!(plan.outer_domain(modal), Some(Domain::Sdf | Domain::Pn))
        {
            return Ok(());
        }
        let mut unvisited = plan.inside(modal).members.clone();
        while let Some(id) = unvisited.pop() {
            let part = &plan.parts[id];
            if part.ports().any(|port| plan.ports[port].rate > 1 || gives_initial_tokens(plan, port)) {
                let problem = "has initial tokens or a rate above 1, which under SDF or PN a refinement may not in tryst";
                return Err(self.refuse(id, problem));
            }
            unvisited.extend(
                part.inside
                    .iter()
                    .filter(|inside| inside.controller.is_some())
                    .flat_map(|inside| &inside.members),
            );
        }
        Ok(())
    }

    /// A class's own rule for a rate wins over what the file declares.
    fn read_class_rates(&mut self, id: PartId) -> Checked<()> {
        let part = &self.plan.parts[id];
        let (class, line) = (part.class, part.line);
        let ports = Vec::from_iter(part.ports());
        let width = ports.iter().map(|&port| self.plan.ports[port].width()).max().unwrap_or(1);
        for port in ports {
            match class.and_then(|class| class.rates.get(&self.plan.ports[port].name)) {
                Some(rule) => {
                    let rate = self.constant_of(&rule.replace("width", &width.to_string()), id, line)?;
                    self.set_rate(port, rate.value.as_float().unwrap_or(0.0))?;
                }
                None => self.read_declared_rate(port)?,
            }
        }
        Ok(())
    }

    fn read_declared_rate(&mut self, id: PortId) -> Checked<()> {
        let port = &self.plan.ports[id];
        let (owner, prefix) = (port.owner, port.name.clone());
        let name = if port.is_input { "tokenConsumptionRate" } else { "tokenProductionRate" };
        if self.number(owner, &format!("{prefix}.tokenInitConsumption"))?.is_some_and(|count| count != 0.0) {
            return Err(Problem::at(
                self.plan.ports[id].line,
                "`tokenInitConsumption` is not supported by tryst",
            ));
        }
        match self.number(owner, &format!("{prefix}.{name}"))? {
            Some(rate) => self.set_rate(id, rate),
            None => Ok(()),
        }
    }

    fn set_rate(&mut self, port: PortId, rate: f64) -> Checked<()> {
        let port = &mut self.plan.ports[port];
        let most = balance::MOST_REPETITIONS;
        if rate.fract() != 0.0 || !(1.0..=most as f64).contains(&rate) {
            let problem = format!("the rate of `{}` is supported by tryst only from 1 to {most}", port.name);
            return Err(Problem::at(port.line, problem));
        }
        port.rate = rate as u64;
        Ok(())
    }

    /// Each port of the composite counts as one more actor, which fires once for each token.
    fn balance(&mut self, composite: PartId) -> Checked<()> {
        let factor = self.number(composite, &format!("{OF_DIRECTOR}vectorizationFactor"))?.unwrap_or(1.0);
        let plan = &self.plan;
        let inside = plan.inside(composite);
        let (members, line) = (inside.members.clone(), inside.line);
        let ports = Vec::from_iter(plan.parts[composite].ports());
        let positions: FxHashMap<_, _> = members.iter().copied().zip(0..).collect();
        let end = |port: PortId| match ports.iter().position(|&own| own == port) {
            Some(position) => (members.len() + position, 1),
            None => (positions[&plan.ports[port].owner], plan.ports[port].rate),
        };
        let mut edges = Vec::new();
        for receiver in inside.receivers.iter().map(|&receiver| &plan.receivers[receiver]) {
            let (to, taken) = end(receiver.port);
            if receiver.sources.len() > 1 {
                let problem = "under an SDF director, two senders on one relation are not supported";
                return Err(Problem::at(plan.ports[receiver.port].line, problem));
            }
            edges.extend(receiver.sources.iter().map(|&source| end(source)).map(|(from, sent)| Edge {
                from,
                sent,
                to,
                taken,
            }));
        }
        let repetitions = balance::solve(members.len() + ports.len(), &edges, factor.max(1.0) as u64);
        let repetitions = repetitions.ok_or_else(|| Problem::at(line, balance::failure()))?;
        for (&member, &count) in members.iter().zip(&repetitions) {
            self.plan.parts[member].repetitions = count;
        }
        for (&port, &count) in ports.iter().zip(&repetitions[members.len()..]) {
            // A port that leads nowhere moves nothing, so that the composite does not wait for it.
            let is_used = match self.plan.ports[port].is_input {
                true => self.plan.sinks(port).next().is_some(),
                false => self.plan.sources(port).next().is_some(),
            };
            if self.plan.ports[port].variable.is_none() {
                // Ptolemy II would give such an input the rate 0, and then never fire what sends to it.
                if !is_used
                    && self.plan.ports[port].is_input
                    && self.plan.is_fed(port)
                    && self.plan.outer_domain(composite) == Some(Domain::Sdf)
                {
                    let port = &self.plan.ports[port];
                    let problem =
                        "leads nowhere inside its SDF composite, which under SDF is not supported by tryst";
                    return Err(Problem::at(port.line, format!("the input `{}` {problem}", port.name)));
                }
                self.plan.ports[port].rate =
                    if is_used { count } else { u64::from(self.plan.ports[port].is_input) };
                self.read_declared_rate(port)?;
            }
        }
        Ok(())
    }
}

/// Whether a port is a composite's output that a SampleDelay gives to.
fn gives_initial_tokens(plan: &Plan, port: PortId) -> bool {
    let port_of = &plan.ports[port];
    port_of.is_output
        && !port_of.is_input
        && plan.sources(port).any(|source| {
            plan.parts[plan.ports[source].owner].behaves_as("sample_delay")
                || gives_initial_tokens(plan, source)
        })
}
