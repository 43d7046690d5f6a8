//! Finds the type of each port: the least one that holds all that can reach it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::layout::{Formula, Meaning, Plan, PortId, Target, VariableId};
use super::planner::Planner;
use crate::domains::description::{PartId, Role};
use crate::expression::{Expression, Type};
use crate::problem::Problem;

impl Planner<'_> {
    pub fn resolve_types(&mut self) {
        let plan = &mut self.plan;
        let all_parts = plan.root..plan.parts.len();
        let mut unvisited = BTreeSet::from_iter(all_parts.clone());
        // Going round and round in order visits a part with many inputs once for all of them, and not once for each.
        let mut next = plan.root;
        while let Some(&part) = unvisited.range(next..).next().or(unvisited.first()) {
            unvisited.remove(&part);
            next = part + 1;
            for port in Vec::from_iter(plan.parts[part].ports()) {
                // An error may go away as other types grow, so it is reported only at the end.
                let least = least_type(plan, port).unwrap_or_default();
                let own = &plan.ports[port];
                let wider = own.declared_type.clone().unwrap_or_else(|| own.ty.join(&least));
                if wider != own.ty && wider.clone().bounded().is_ok() {
                    plan.ports[port].ty = wider;
                    unvisited.extend(plan.sinks(port).map(|sink| plan.ports[sink].owner).chain([part]));
                }
            }
            for (variable, assigned) in assigned_types(plan, part) {
                let ty = &mut plan.variables[variable].ty;
                if let Ok(wider) = ty.join(&assigned).bounded()
                    && wider != *ty
                {
                    *ty = wider;
                    unvisited.extend(all_parts.clone());
                }
            }
        }
        for (id, port) in plan.ports.iter().enumerate() {
            let problem = match least_type(plan, id) {
                Ok(least) if port.declared_type.is_none() || least.converts_to(&port.ty) => continue,
                Ok(least) => format!("its type is {}, and {least} does not convert to that", port.ty),
                Err(error) => format!("{error:#}"),
            };
            let owner = &plan.parts[port.owner].path;
            self.problems.push(Problem::at(port.line, format!("`{owner}.{}`: {problem}", port.name)));
        }
    }
}

/// The type of what a port gives. A network port of a Ptides platform wraps or unwraps its tokens.
fn given_type(plan: &Plan, port: PortId) -> Type {
    let port = &plan.ports[port];
    match port.device {
        Some(device) if device.is_network && port.is_input => port.ty.field("payload"),
        Some(device) if device.is_network => Type::record([
            ("timestamp", Type::Double),
            ("microstep", Type::Int),
            ("payload", port.ty.clone()),
        ]),
        _ => port.ty.clone(),
    }
}

fn least_type(plan: &Plan, id: PortId) -> Result<Type> {
    let port = &plan.ports[id];
    let part = &plan.parts[port.owner];
    let mut least =
        plan.sources(id).fold(Type::Unknown, |least, source| least.join(&given_type(plan, source)));
    let mut hold = |ty: &Type| least = least.join(ty);
    if let Some(variable) = port.variable.filter(|_| part.role == Role::Composite) {
        hold(&plan.variables[variable].ty);
    }
    if let Some(machine) = &part.machine {
        let actions =
            machine.transitions.iter().flat_map(|own| own.output_actions.iter().chain(&own.set_actions));
        for action in
            actions.filter(|action| matches!(action.target, Target::Port(target, _) if target == id))
        {
            hold(&type_of_formula(plan, &action.value)?);
        }
    } else if let Some(rules) = part.class.and_then(|class| class.at_least.get(&port.name)) {
        for rule in rules {
            match Expression::parse(rule)
                .and_then(|rule| rule.infer(&|name| type_in_rule(plan, port.owner, name)))
            {
                Ok(ty) => hold(&ty),
                // An input's rule passes a type backward from an output, which may have none to pass.
                Err(_) if port.is_input => {}
                Err(error) => return Err(error),
            }
        }
    } else if port.is_input {
        if port.owner == plan.root {
            hold(&Type::Any);
        }
    } else if part.is_bound() {
        hold(&Type::Any);
    } else if let Some(formula) = &part.formula {
        hold(&type_of_formula(plan, formula)?);
    } else if let Some(variable) = part.target {
        hold(&plan.variables[variable].ty);
    } else if part.behaves_as("record_disassembler") {
        part.inputs.iter().for_each(|&input| hold(&plan.ports[input].ty.field(&port.name)));
    } else if let Some(class) = part.class.filter(|class| !class.types.contains_key(&port.name)) {
        for input in part.inputs.iter().map(|&input| &plan.ports[input]) {
            if input.name != "trigger" && !class.types.contains_key(&input.name) {
                hold(&input.ty);
            }
        }
    }
    least.bounded()
}

/// A name in a class's rule may be a port, a parameter, or both.
fn type_in_rule(plan: &Plan, part: PartId, name: &str) -> Option<Type> {
    let port = plan.port(part, name).map(|port| &plan.ports[port].ty);
    let variable = plan.parts[part].variables.get(name).map(|&variable| &plan.variables[variable].ty);
    Some(Type::common(port.into_iter().chain(variable)))
}

/// The variables that a part sets, each with the type of what it sets them to.
fn assigned_types(plan: &Plan, part: PartId) -> Vec<(VariableId, Type)> {
    let part = &plan.parts[part];
    let mut assigned = Vec::new();
    for input in part.inputs.iter().map(|&input| &plan.ports[input]) {
        assigned.extend(input.variable.or(part.target).map(|variable| (variable, input.ty.clone())));
    }
    let transitions = part.machine.iter().flat_map(|machine| &machine.transitions);
    for action in transitions.flat_map(|transition| &transition.set_actions) {
        if let Target::Variable(variable) = action.target {
            assigned.push((variable, type_of_formula(plan, &action.value).unwrap_or_default()));
        }
    }
    assigned
}

fn type_of_formula(plan: &Plan, formula: &Formula) -> Result<Type> {
    formula.expression.infer(&|name| Some(plan.type_of(formula.meaning(name)?)))
}

impl Plan {
    pub fn type_of(&self, meaning: &Meaning) -> Type {
        match *meaning {
            Meaning::Variable(variable) => self.variables[variable].ty.clone(),
            Meaning::Input(port, _) => self.ports[port].ty.clone(),
            Meaning::IsPresent(..) | Meaning::Timeout(_) => Type::Boolean,
            Meaning::Time => Type::Double,
            Meaning::Iteration => Type::Int,
        }
    }
}
