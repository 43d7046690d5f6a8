//! Makes the vertex for an entity that `--bind` replaces by a Lua script or an FMU.

use rustc_hash::{FxHashMap, FxHashSet};

use super::UndirectedPort;
use crate::classes::{ActorClass, is_parameter};
use crate::moml::graph::{Body, Graph, Port, UniqueNames, Vertex};
use crate::moml::read::tree::{ElementId, ElementKind, ROOT};
use crate::moml::resolve::connections::Wire;
use crate::moml::resolve::evaluated::Evaluated;
use crate::moml::stand_in::StandIn;
use crate::moml::translation::Translation;

impl Translation<'_> {
    /// Returns the vertex, and separately the ports whose direction must be inferred once the whole graph is
    /// known.
    pub(super) fn script_vertex(&mut self, entity: ElementId, binding: usize) -> (Vertex, Vec<Port>) {
        let mut params = self.visible_parameters(entity);
        if let StandIn::Fmu(_, known) = &self.stand_ins[binding] {
            let is_own = |name: &str| self.tree.property(entity, name).is_some();
            params.retain(|(name, _)| known.contains(name) || name == "step" && is_own(name));
        }
        let mut vertex = Vertex { body: Body::Script(binding), params, ..Vertex::default() };
        let mut undirected = Vec::new();
        let mut names = UniqueNames::default();
        let linked: Vec<_> = self.connections.ports(entity).map(|(name, _)| name).collect();
        for ptolemy_name in linked {
            let mut port = self.port(entity, ptolemy_name, &names.claim(ptolemy_name));
            port.rate = port.element.and_then(|element| self.declared_rate(element)).unwrap_or(1);
            match self.is_input(entity, &port) {
                Some(true) => vertex.inputs.push(port),
                Some(false) => vertex.outputs.push(port),
                None => undirected.push(port),
            }
        }
        (vertex, undirected)
    }

    /// Every parameter that an entity can see. Of those that tryst cannot evaluate, the entity's own are
    /// given as text and the others are left out.
    fn visible_parameters(&mut self, entity: ElementId) -> Vec<(String, Evaluated)> {
        let tree = self.tree;
        let mut params = Vec::new();
        // An inner parameter hides an outer one of its name. The first name here is a setting of Ptolemy II's
        // own.
        let mut hidden = FxHashSet::from_iter(["SuppressDeadlockReporting"]);
        for id in tree.outward(entity).flat_map(|outer| tree.children(outer, ElementKind::Property)) {
            let property = &tree[id];
            let is_for_editor = property.name.starts_with('_') && !property.class.ends_with(".Parameter");
            if is_for_editor || !is_parameter(property.class) || !hidden.insert(property.name) {
                continue;
            }
            let evaluated = match (self.parameters.parameter(id), property.value) {
                (Ok(evaluated), _) => evaluated,
                (Err(_), Some(text)) if property.parent == Some(entity) => Evaluated::constant(text),
                (Err(_), _) => continue,
            };
            if self.problems.ok_or_note(self.parameters.charge_for(&evaluated, tree[entity].line)).is_none() {
                break;
            }
            params.push((property.name.to_owned(), evaluated));
        }
        params
    }

    /// The SDF rate that the file gives a port, if it is above 0.
    fn declared_rate(&mut self, port: ElementId) -> Option<u64> {
        let names = ["tokenConsumptionRate", "tokenProductionRate"];
        let rate = names.into_iter().find_map(|name| self.parameters.optional(port, name).ok()?)?;
        self.parameters.fold(rate).as_int()?.try_into().ok().filter(|&rate| rate > 0)
    }

    /// Tells a port's direction from its flags, or else from the entity's class, or else from a customary
    /// name.
    fn is_input(&self, entity: ElementId, port: &Port) -> Option<bool> {
        if let Some(element) = port.element {
            let is_input = self.tree.has_flag(element, "input");
            if is_input != self.tree.has_flag(element, "output") {
                return Some(is_input);
            }
        }
        let class = ActorClass::named(self.tree[entity].class);
        if let Some(rule) = class.and_then(|class| class.port(&port.ptolemy_name)) {
            return Some(rule.is_input);
        }
        match &*port.ptolemy_name {
            "input" | "in" | "trigger" => Some(true),
            "output" | "out" => Some(false),
            _ => None,
        }
    }

    /// Makes each port an input if something sends to it, and an output if nothing else on its wires could be
    /// the sender.
    pub(super) fn infer_directions(&mut self, graph: &mut Graph, undirected: Vec<UndirectedPort>) {
        let senders = graph.senders();
        let mut possible_senders = FxHashMap::<Wire, usize>::default();
        for &wire in undirected.iter().flat_map(|undirected| &undirected.port.wires) {
            *possible_senders.entry(wire).or_default() += 1;
        }
        for UndirectedPort { vertex, port } in undirected {
            let vertex = &mut graph.vertices[vertex];
            if port.wires.iter().any(|wire| senders.contains_key(wire)) {
                vertex.inputs.push(port);
            } else if port.wires.iter().all(|wire| possible_senders[wire] == 1) {
                vertex.outputs.push(port);
            } else {
                let path = self.tree.path(vertex.entity.unwrap_or(ROOT));
                self.problems.note(port.line, unknown_direction(&path, &port.name));
            }
        }
    }
}

pub fn unknown_direction(owner: &str, port: &str) -> String {
    let hint = format!(
        "add `<port name=\"{port}\"><property name=\"output\"/></port>` to it, or the same with `input`"
    );
    format!("the direction of `{owner}.{port}` is unknown; {hint}")
}
