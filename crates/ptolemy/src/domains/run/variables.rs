//! Reads and sets parameters, and evaluates formulas over them.

use std::collections::BTreeSet;

use anyhow::Result;

use super::state::Run;
use crate::domains::description::{OF_DIRECTOR, PartId};
use crate::domains::plan::{Formula, Meaning, PortId, VariableId};
use crate::expression::{Evaluation, Token};

impl Run {
    pub fn value(&self, part: PartId, name: &str) -> Option<&Token> {
        self.state.values[*self.plan.parts[part].variables.get(name)?].as_ref()
    }

    /// A parameter of a composite's director.
    pub fn setting(&self, composite: PartId, name: &str) -> Option<&Token> {
        let mut variables = self.plan.parts[composite].variables.iter();
        let (_, &variable) = variables.find(|(own, _)| own.strip_prefix(OF_DIRECTOR) == Some(name))?;
        self.state.values[variable].as_ref()
    }

    pub fn number_setting(&self, composite: PartId, name: &str) -> Option<f64> {
        self.setting(composite, name)?.value.as_float()
    }

    pub fn flag_setting(&self, composite: PartId, name: &str) -> Option<bool> {
        self.setting(composite, name)?.value.as_bool()
    }

    /// `of_firing` gives what is no variable: the inputs, the time and their like.
    pub fn evaluate(
        &self,
        formula: &Formula,
        of_firing: &dyn Fn(&Meaning) -> Option<Token>,
    ) -> Result<Token> {
        let lookup = |name: &str| match formula.meaning(name)? {
            Meaning::Variable(variable) => self.state.values[*variable].clone(),
            other => of_firing(other),
        };
        let type_of = |name: &str| Some(self.plan.type_of(formula.meaning(name)?));
        // Only loading has a budget for computation. In a run, just the limits on each value apply.
        let budget = &mut { usize::MAX };
        Evaluation { lookup: &lookup, type_of: &type_of, is_typed: true, budget }
            .evaluate(&formula.expression)
    }

    /// Sets a variable, which from then on no longer follows its formula.
    pub fn assign(&mut self, variable: VariableId, token: Token) -> Result<()> {
        self.state.overridden.insert(variable);
        self.state.values[variable] = Some(token);
        self.propagate(variable)
    }

    /// Sets a parameter from its port, and says whether that had a token.
    pub fn update_from(&mut self, port: PortId) -> Result<bool> {
        let port = &self.plan.ports[port];
        let (Some(variable), Some(&receiver)) = (port.variable, port.takes.first()) else { return Ok(false) };
        let Some(token) = self.take(receiver)? else { return Ok(false) };
        self.assign(variable, token).map(|()| true)
    }

    /// Has each parameter that has a port follow its formula again.
    pub fn reset_port_parameters(&mut self, part: PartId) -> Result<()> {
        let plan = self.plan.clone();
        for variable in plan.parts[part].inputs.iter().filter_map(|&input| plan.ports[input].variable) {
            if self.state.overridden.remove(&variable) {
                self.state.values[variable] = plan.variables[variable].initial.clone();
                self.propagate(variable)?;
            }
        }
        Ok(())
    }

    /// Computes again all that depends on a variable, and tells the owners.
    fn propagate(&mut self, changed: VariableId) -> Result<()> {
        let plan = self.plan.clone();
        // A variable comes after all that it depends on, so in this order each is computed once.
        let mut stale = BTreeSet::from([changed]);
        while let Some(id) = stale.pop_first() {
            let variable = &plan.variables[id];
            let follows_formula = !self.state.overridden.contains(&id);
            if let Some(formula) = variable.formula.as_ref().filter(|_| follows_formula) {
                let value = self.evaluate(formula, &|_| None);
                let value = value
                    .map_err(|error| self.fault(variable.owner, format!("`{}`: {error:#}", variable.name)))?;
                self.state.values[id] = Some(value);
            } else if id != changed {
                continue;
            }
            stale.extend(&variable.dependents);
            match variable.name.strip_prefix(OF_DIRECTOR) {
                Some("clockRate") => self.adopt_clock_rate(variable.owner)?,
                Some("startTime") => self.start_clock(variable.owner)?,
                _ => {}
            }
            self.call(variable.owner, (), |atom, io| atom.notice(io, &variable.name))?;
        }
        Ok(())
    }
}
