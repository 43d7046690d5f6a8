//! Finds the type of each port, by widening it until it holds what arrives and what its class's rules ask.

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::expression::{Expression, Type};
use crate::moml::graph::{Formula, Port, Vertex};
use crate::moml::resolve::connections::Wire;

/// What is known of the values on each wire.
#[derive(Default)]
pub struct WireTypes {
    /// The type of each wire's sending port.
    of_senders: FxHashMap<Wire, Type>,
    /// The wires whose sending port is declared as long, but sends ints.
    ints_sent_as_longs: FxHashSet<Wire>,
}

impl WireTypes {
    pub fn of(&self, wire: Wire) -> &Type {
        self.of_senders.get(&wire).unwrap_or(&Type::Unknown)
    }

    /// Whether the values on a wire really have longs in them.
    pub fn carries_longs(&self, wire: Wire) -> bool {
        self.of(wire).contains(&Type::Long) && !self.ints_sent_as_longs.contains(&wire)
    }

    /// Widens each of a vertex's ports as far as the types known so far demand, and returns whether any type
    /// grew.
    pub fn widen(&mut self, vertex: &mut Vertex) -> bool {
        let mut has_grown = false;
        for position in 0..vertex.inputs.len() {
            if let Some(wider) = self.wider_type(vertex, &vertex.inputs[position], true) {
                vertex.inputs[position].resolved_type = wider;
                has_grown = true;
            }
        }
        for position in 0..vertex.outputs.len() {
            if let Some(wider) = self.wider_type(vertex, &vertex.outputs[position], false) {
                let output = &mut vertex.outputs[position];
                self.of_senders.extend(output.wires.iter().map(|&wire| (wire, wider.clone())));
                output.resolved_type = wider;
                has_grown = true;
            }
        }
        has_grown
    }

    /// The type that a port must grow to, or `None` if it is wide enough.
    fn wider_type(&self, vertex: &Vertex, port: &Port, is_input: bool) -> Option<Type> {
        let wider = match &port.declared_type {
            Some(declared) => declared.clone(),
            // An error may go away as other types grow, so it is left for `check` to report.
            None => port.resolved_type.join(&self.least_type(vertex, port, is_input).unwrap_or_default()),
        };
        (wider != port.resolved_type).then_some(wider)
    }

    /// The least type that satisfies a port's class and, for an input, holds all that arrives.
    fn least_type(&self, vertex: &Vertex, port: &Port, is_input: bool) -> Result<Type> {
        let arriving =
            if is_input { Type::common(port.wires.iter().map(|&wire| self.of(wire))) } else { Type::Unknown };
        least_by_class(vertex, port, is_input)?.join(&arriving).bounded()
    }

    /// Checks a port's final type.
    pub fn check(&self, vertex: &Vertex, port: &Port, is_input: bool) -> Result<()> {
        let least = self.least_type(vertex, port, is_input)?;
        let resolved = &port.resolved_type;
        ensure!(
            port.declared_type.is_none() || least.converts_to(resolved),
            "its type is {resolved}, and {least} does not convert to that"
        );
        // Values on tryst's channels carry no type. Once ints and longs are mixed, a small long looks like an
        // int.
        if !is_input && resolved.is_mixed() && port.is_connected() && !vertex.passes_values() {
            let mut inputs =
                vertex.inputs.iter().filter(|input| !input.has_fixed_type).flat_map(|input| &input.wires);
            let has_longs =
                least.contains(&Type::Long) || inputs.any(|&wire| self.of(wire).contains(&Type::Long));
            ensure!(!has_longs, "longs in a port of the type {resolved} are not supported by tryst");
        }
        Ok(())
    }

    /// Notes the outputs of a vertex that are declared as long but send ints, since an output converts
    /// nothing.
    pub fn note_ints_sent_as_longs(&mut self, vertex: &Vertex) {
        // A Ramp is the exception, as it counts in the type of its output.
        if vertex.is_kind("ramp") {
            return;
        }
        for output in vertex.outputs.iter().filter(|output| output.resolved_type.contains(&Type::Long)) {
            if least_by_class(vertex, output, false).is_ok_and(|sent| !sent.contains(&Type::Long)) {
                self.ints_sent_as_longs.extend(&output.wires);
            }
        }
    }
}

/// The least type that the actor's class allows a port, given the types that its other ports have so far.
fn least_by_class(vertex: &Vertex, port: &Port, is_input: bool) -> Result<Type> {
    if let Some(rules) = vertex.class.and_then(|class| class.at_least.get(&port.ptolemy_name)) {
        return least_by_rules(vertex, rules, is_input);
    }
    if is_input {
        Ok(Type::Unknown)
    } else if vertex.is_script() || vertex.is_interpreted() {
        Ok(Type::Any)
    } else if let Some(formula) = &vertex.formula {
        type_of_formula(vertex, formula)
    } else if port.has_fixed_type {
        Ok(Type::Unknown)
    } else {
        let inputs = vertex.inputs.iter().filter(|input| !input.has_fixed_type);
        Ok(Type::common(inputs.map(|input| &input.resolved_type)))
    }
}

/// The least type that holds each of a port's `at_least` expressions. A name in one may be a port, a
/// parameter, or both.
fn least_by_rules(vertex: &Vertex, rules: &[String], is_input: bool) -> Result<Type> {
    let type_of = |name: &str| {
        let port =
            vertex.ports().find(|(port, _)| port.ptolemy_name == name).map(|(port, _)| &port.resolved_type);
        let parameter = vertex.parameter_types.iter().find(|(known, _)| known == name).map(|(_, ty)| ty);
        Some(Type::common(port.into_iter().chain(parameter)))
    };
    let mut least = Type::Unknown;
    for rule in rules {
        match Expression::parse(rule).and_then(|rule| rule.infer(&type_of)) {
            Ok(ty) => least = least.join(&ty),
            // An input's rule passes a type backward from an output. If there is none to pass, the rule does
            // not apply.
            Err(_) if is_input => {}
            Err(error) => return Err(error),
        }
    }
    Ok(least)
}

fn type_of_formula(vertex: &Vertex, formula: &Formula) -> Result<Type> {
    formula.expression.infer(&|name| match name {
        "time" => Some(Type::Double),
        "iteration" => Some(Type::Int),
        _ => {
            let input =
                vertex.inputs.iter().find(|input| input.name == name).map(|input| &input.resolved_type);
            let parameter =
                formula.values.iter().find(|(known, _)| known == name).map(|(_, value)| &value.ty);
            input.or(parameter).cloned()
        }
    })
}
