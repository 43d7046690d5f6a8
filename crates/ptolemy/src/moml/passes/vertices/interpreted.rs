//! Makes the vertex for a composite that runs under Ptolemy II's inner directors, and those for the scripts and FMUs
//! that stand in for parts of it.

use tryst_common::value::Value;

use crate::classes::Domain;
use crate::domains::description::{Description, Host, Role};
use crate::domains::{self, plan};
use crate::moml::graph::{Body, Graph, Interpreted, Port, UniqueNames, Vertex};
use crate::moml::read::tree::{Director, ElementId, ElementKind, ROOT};
use crate::moml::resolve::entities::Category;
use crate::moml::resolve::evaluated::Evaluated;
use crate::moml::translation::Translation;

impl Translation<'_> {
    /// Adds the composite's vertex under a name, and then those of its bound parts.
    pub(super) fn add_interpreted(&mut self, entity: ElementId, name: &str, graph: &mut Graph) {
        let host = match graph.director.domain {
            _ if entity == ROOT => Host::None,
            Domain::Metro => Host::Metro,
            _ => Host::Process,
        };
        let (mut description, entities) = self.describe(entity, host);
        let mut vertex = Vertex {
            name: graph.names.claim(name),
            line: self.tree[entity].line,
            entity: Some(entity),
            ..Vertex::default()
        };
        let mut names = UniqueNames::default();
        for port in description.parts[description.root].ports.iter_mut().filter(|_| entity != ROOT) {
            let whole = self.port(entity, &port.name, "");
            for &wire in &whole.wires {
                port.links.push(names.claim(&port.name));
                let single = Port {
                    name: port.links[port.links.len() - 1].clone(),
                    wires: vec![wire],
                    ..whole.clone()
                };
                if port.is_input {
                    vertex.inputs.push(single)
                } else {
                    vertex.outputs.push(Port { declared_type: None, ..single })
                }
            }
        }

        let mut vertices = Vec::new();
        for (part, &element) in entities.iter().enumerate() {
            if let Category::Script(binding) = self.entities.category(element) {
                let ports = StandInPorts {
                    description: &mut description,
                    part,
                    composite: &mut vertex,
                    names: &mut names,
                };
                let stand_in = self.stand_in_vertex(element, binding, ports, graph);
                vertices.push(stand_in);
            }
        }

        // With a part missing, the plan would have problems that the file does not have.
        let mut events = Vec::new();
        match self.problems.is_empty().then(|| plan::make(&description)) {
            Some(Ok((plan, names_read))) => {
                self.names_read.extend(names_read);
                events.extend(domains::event_names(&plan).into_iter().filter(|_| host == Host::Metro));
            }
            Some(Err(problems)) => {
                problems.into_iter().for_each(|problem| self.problems.note(problem.line, problem.message))
            }
            None => {}
        }
        let stops = host == Host::None && !vertices.is_empty();
        vertex.body = Body::Interpreted(Box::new(Interpreted { description, events, stops }));
        graph.vertices.push(vertex);
        graph.vertices.extend(vertices);
    }

    /// Joins a script or an FMU to the composite by channels of their own, in place of the wires that it has in the file.
    fn stand_in_vertex(
        &mut self,
        entity: ElementId,
        binding: usize,
        ports: StandInPorts,
        graph: &mut Graph,
    ) -> Vertex {
        let StandInPorts { description, part, composite, names } = ports;
        let (mut vertex, _) = self.script_vertex(entity, binding);
        vertex.inputs.clear();
        vertex.outputs.clear();
        vertex.name = graph.names.claim(&self.tree.path(entity));
        vertex.line = self.tree[entity].line;
        vertex.entity = Some(entity);

        let mut own_names = UniqueNames::default();
        let mut join = |port: &str, is_input: bool, width: usize, vertex: &mut Vertex| {
            let wires: Vec<_> = (0..width).map(|_| self.connections.new_wire()).collect();
            graph.unbounded.extend(&wires);
            let links: Vec<_> =
                wires.iter().map(|_| names.claim(&format!("{}-{port}", vertex.name))).collect();
            let ends = links
                .iter()
                .zip(&wires)
                .map(|(link, &wire)| Port { line: vertex.line, ..Port::single(link, wire) });
            if is_input {
                composite.outputs.extend(ends)
            } else {
                composite.inputs.extend(ends)
            }
            let own = Port { name: own_names.claim(port), wires, line: vertex.line, ..Port::default() };
            if is_input {
                vertex.inputs.push(own)
            } else {
                vertex.outputs.push(own)
            }
            links
        };
        let directed = |part: &usize| description.parts[*part].director.as_ref();
        let outer =
            std::iter::successors(description.parts[part].parent, |&outer| description.parts[outer].parent);
        let domain = outer.into_iter().find_map(|outer| Domain::of_director(&directed(&outer)?.class));
        let part = &mut description.parts[part];
        for port in &mut part.ports {
            port.links = join(&port.name, port.is_input, port.outside.len(), &mut vertex);
        }
        let is_paced = !domain.is_some_and(Domain::has_events) && part.role == Role::Bound;
        if is_paced && vertex.inputs.is_empty() {
            part.trigger = join("trigger", true, 1, &mut vertex).pop();
        }
        vertex
    }

    /// The vertex for a composite whose director runs a SystemC program.
    pub(super) fn systemc_vertex(&mut self, entity: ElementId, director: Director) -> Vertex {
        let tree = self.tree;
        let mut vertex = Vertex { body: Body::Kind(crate::systemc::KIND), ..Vertex::default() };
        for (key, name) in [("program", "modelFileName"), ("configuration", "configFileName")] {
            // A `$NAME` in a path is a variable of the environment, so the text is taken as it is.
            if let Some(given) =
                tree.property(director.element, name).map(|id| &tree[id]).filter(|given| !given.is_blank())
            {
                let path = Evaluated::constant(Value::from(given.value.unwrap_or_default().trim()));
                vertex.params.push((key.to_owned(), Evaluated { line: Some(given.line), ..path }));
            }
        }
        for name in ["timeout", "echo"] {
            let given = self.parameters.optional(director.element, name);
            vertex
                .params
                .extend(self.problems.ok_or_note(given).flatten().map(|given| (name.to_owned(), given)));
        }
        let line = tree[director.element].line;
        if vertex.param("program").is_none() {
            self.problems.suggests_binding = true;
            let path = tree.path(director.element);
            self.problems
                .note(line, format!("`{path}` names no program; add `--set {path}.modelFileName=PROGRAM`"));
        }
        if self.connections.ports(entity).next().is_some()
            || tree.children(entity, ElementKind::Entity).next().is_some()
        {
            self.problems
                .note(line, "a composite under this director can have no actors and no connected ports");
        }
        vertex
    }
}

/// Where the two ends of a stand-in's channels are noted.
struct StandInPorts<'a> {
    description: &'a mut Description,
    part: usize,
    composite: &'a mut Vertex,
    /// The names that the composite's ports have taken.
    names: &'a mut UniqueNames,
}
