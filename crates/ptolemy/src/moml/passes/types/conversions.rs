//! Works out what each input converts its values to, and writes that into the actor's parameter `types`.
//!
//! In Ptolemy II every input converts what it takes. In tryst a merge, a buffer or a composite's port passes
//! values on as they are, so its conversion is *deferred* to the next actor that can convert.

use rustc_hash::FxHashMap;
use tryst_common::value::Value;

use super::inference::WireTypes;
use crate::expression::Type;
use crate::moml::graph::{Port, Vertex};
use crate::moml::resolve::connections::Wire;

/// The types that a value is converted to, one after another.
type Steps = Vec<Type>;

pub struct Conversions<'a> {
    types: &'a WireTypes,
    /// For each wire, the conversions that its receivers must make on behalf of the actors upstream.
    deferred: FxHashMap<Wire, Steps>,
}

impl<'a> Conversions<'a> {
    pub fn new(types: &'a WireTypes) -> Self {
        Self { types, deferred: FxHashMap::default() }
    }

    /// If a vertex only passes values on, defers its conversions to its output wires. Returns whether that
    /// added any.
    pub fn defer(&mut self, vertex: &Vertex) -> bool {
        if !vertex.passes_values() {
            return false;
        }
        let steps = self.skipped_steps(vertex).into_iter().max_by_key(Vec::len).unwrap_or_default();
        let mut has_grown = false;
        for &wire in vertex.output_wires() {
            if steps.len() > self.deferred.get(&wire).map_or(0, Vec::len) {
                self.deferred.insert(wire, steps.clone());
                has_grown = true;
            }
        }
        has_grown
    }

    /// A receiver cannot tell which input channel a value came in on, so all of them must need the same
    /// conversions.
    pub fn can_defer(&self, vertex: &Vertex) -> bool {
        !vertex.outputs.iter().any(Port::is_connected) || are_all_equal(&self.skipped_steps(vertex))
    }

    /// For each input channel of a vertex that only passes values on, the conversions that it fails to make.
    fn skipped_steps(&self, vertex: &Vertex) -> Vec<Steps> {
        let input = &vertex.inputs[0];
        let skipped = |&wire| self.steps(vertex, input, wire).into_iter().filter(changes_values).collect();
        input.wires.iter().map(skipped).collect()
    }

    /// The conversions for the values that reach an input on one wire.
    fn steps(&self, vertex: &Vertex, input: &Port, wire: Wire) -> Steps {
        let target = target_type(vertex, input);
        let arriving = self.types.of(wire);
        if *arriving == Type::Any && !changes_values(&target) {
            return vec![Type::Any];
        }
        let mut steps = Vec::new();
        // Only text and mixed types show which steps a value took on its way. For others the last step is
        // enough.
        if target.is_mixed() || target.contains(&Type::String) {
            if let Some(deferred) = self.deferred.get(&wire) {
                steps = deferred.clone();
            } else if self.types.carries_longs(wire) {
                steps.push(arriving.clone());
            }
        }
        steps.push(target);
        steps.dedup();
        steps
    }

    /// Gives an actor its parameter `types`, unless it would behave the same without.
    pub fn set_types_param(&self, vertex: &mut Vertex) {
        let computes = vertex.formula.is_some() || vertex.class.is_some_and(|class| class.computes);
        let mut entries = Vec::<(&str, Value)>::new();
        // Only an expression looks at the value on a port named `trigger`.
        for input in
            vertex.inputs.iter().filter(|input| input.ptolemy_name != "trigger" || vertex.formula.is_some())
        {
            let mut channels: Vec<_> =
                input.wires.iter().map(|&wire| self.steps(vertex, input, wire)).collect();
            if channels.is_empty() {
                channels.push(vec![target_type(vertex, input)]);
            }
            if (computes && input.resolved_type != Type::Unknown)
                || channels.iter().flatten().any(changes_values)
            {
                let entry = if are_all_equal(&channels) {
                    to_text(&channels[0]).into()
                } else {
                    Value::list(channels.iter().map(to_text))
                };
                entries.push((&input.name, entry));
            }
        }
        if computes {
            let output = &vertex.outputs[0];
            entries.push((&output.name, output.resolved_type.to_string().into()));
            let values = vertex.formula.iter().flat_map(|formula| &formula.values);
            for (name, parameter) in vertex.params.iter().chain(values) {
                // A value does not show that it is a long, or what an empty array would hold.
                let needs_type = parameter.ty.contains(&Type::Long) || matches!(parameter.ty, Type::Array(_));
                if needs_type && vertex.inputs.iter().all(|input| input.name != *name) {
                    entries.push((name, parameter.ty.to_string().into()));
                }
            }
        }
        if !entries.is_empty() {
            let types = Value::table(entries);
            vertex.set_param("types", types);
        }
    }
}

/// The type that an input converts to.
fn target_type(vertex: &Vertex, input: &Port) -> Type {
    if vertex.class.is_some_and(|class| class.takes_unconverted) {
        Type::General
    } else {
        input.resolved_type.clone()
    }
}

/// Whether converting to a type can change a value.
fn changes_values(target: &Type) -> bool {
    !matches!(target, Type::Unknown | Type::Boolean | Type::Int | Type::Scalar | Type::General | Type::Any)
}

fn are_all_equal(channels: &[Steps]) -> bool {
    channels.windows(2).all(|pair| pair[0] == pair[1])
}

/// Writes steps as the parameter `types` has them, such as `long -> string`.
fn to_text(steps: &Steps) -> String {
    steps.iter().map(Type::to_string).collect::<Vec<_>>().join(" -> ")
}
