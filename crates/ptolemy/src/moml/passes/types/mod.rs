//! Gives ports the types that they have in Ptolemy II, so that values convert and overflow as they do there.
//!
//! [`inference`] finds each port's type: the least one that holds all that can reach it. [`conversions`] then
//! tells each actor what to convert its inputs to.

mod conversions;
mod inference;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use self::conversions::Conversions;
use self::inference::WireTypes;
use crate::expression::Type;
use crate::moml::graph::{Body, Graph, Vertex};
use crate::moml::read::tree::ROOT;
use crate::moml::resolve::connections::Wire;
use crate::moml::translation::Translation;

impl Translation<'_> {
    /// Types flow across the whole model at once, through the `composite_ports` that join its graphs.
    pub fn resolve_types(&mut self, graphs: &mut [Graph], mut composite_ports: Vec<Vertex>) {
        let actors = graphs.iter_mut().flat_map(|graph| &mut graph.vertices);
        let actors = actors
            .filter(|vertex| matches!(vertex.body, Body::Kind(_) | Body::Script(_) | Body::Interpreted(_)));
        let mut vertices: Vec<_> = actors.chain(&mut composite_ports).collect();

        let mut types = WireTypes::default();
        update_to_fixed_point(&mut vertices, |vertex| types.widen(vertex));
        for vertex in vertices.iter().filter(|vertex| !vertex.is_script()) {
            for (port, is_input) in vertex.ports() {
                if let Err(problem) = types.check(vertex, port, is_input) {
                    let owner = self.tree.path(vertex.entity.unwrap_or(ROOT));
                    self.problems.note(port.line, format!("`{owner}.{}`: {problem:#}", port.ptolemy_name));
                }
            }
            types.note_ints_sent_as_longs(vertex);
        }
        if !self.problems.is_empty() {
            return;
        }

        let mut conversions = Conversions::new(&types);
        update_to_fixed_point(&mut vertices, |vertex| conversions.defer(vertex));
        for vertex in vertices {
            if vertex.passes_values() && !conversions.can_defer(vertex) {
                let owner = self.tree.path(vertex.entity.unwrap_or(ROOT));
                let input = &vertex.inputs[0];
                let problem = format!(
                    "channels that convert in different steps to `{}` are not supported by tryst at `{owner}`; \
                     give them one type",
                    input.resolved_type
                );
                self.problems.note(input.line, problem);
            } else if let Body::Interpreted(composite) = &mut vertex.body {
                let root = &mut composite.description.parts[composite.description.root];
                for input in
                    vertex.inputs.iter().filter(|input| !input.resolved_type.contains(&Type::Unknown))
                {
                    for port in root.ports.iter_mut().filter(|port| port.links.contains(&input.name)) {
                        let so_far = port
                            .declared_type
                            .as_ref()
                            .and_then(|name| Type::parse(name).ok())
                            .unwrap_or_default();
                        port.declared_type = Some(so_far.join(&input.resolved_type).to_string());
                    }
                }
            } else if self.needs_types_param(vertex) {
                conversions.set_types_param(vertex);
            }
        }
    }

    /// Whether a vertex's kind has the parameter `types`, and does anything with the values that it converts.
    fn needs_types_param(&self, vertex: &Vertex) -> bool {
        let Body::Kind(kind) = vertex.body else { return false };
        let params = self.kinds.get(kind).ok().and_then(|kind| kind.interface().params.as_ref());
        kind != "discard" && params.is_some_and(|params| params.iter().any(|param| param == "types"))
    }
}

/// Updates vertices until none changes. `update` returns whether it changed one, which then queues that
/// vertex and its receivers again.
fn update_to_fixed_point(vertices: &mut [&mut Vertex], mut update: impl FnMut(&mut Vertex) -> bool) {
    let mut receivers = FxHashMap::<Wire, Vec<usize>>::default();
    for (position, vertex) in vertices.iter().enumerate() {
        for &wire in vertex.input_wires() {
            receivers.entry(wire).or_default().push(position);
        }
    }
    let mut queue = VecDeque::from_iter(0..vertices.len());
    let mut is_queued = vec![true; vertices.len()];
    while let Some(position) = queue.pop_front() {
        is_queued[position] = false;
        if !update(vertices[position]) {
            continue;
        }
        let downstream = vertices[position].output_wires().filter_map(|wire| receivers.get(wire)).flatten();
        for &next in downstream.chain([&position]) {
            if !is_queued[next] {
                is_queued[next] = true;
                queue.push_back(next);
            }
        }
    }
}
