//! Builds the graphs, with a vertex for each actor, each bound script, and each composite that has a
//! director.

mod actor;
mod description;
mod interpreted;
mod script;

use tryst_common::mistake;
use tryst_common::model::TICK;

use crate::classes::{ActorClass, Domain, is_type_declaration};
use crate::expression::Type;
use crate::moml::graph::{Body, Graph, Port, UniqueNames, Vertex};
use crate::moml::problems::Problem;
use crate::moml::read::tree::{Director, ElementId, ElementKind, ROOT};
use crate::moml::resolve::entities::Category;
use crate::moml::translation::Translation;

#[derive(Default)]
pub struct Built {
    pub graphs: Vec<Graph>,
    /// Types flow from one graph to another through the ports of composites. Each such port is here as a
    /// vertex with one input and one output, which belongs to no graph.
    pub composite_ports: Vec<Vertex>,
}

/// A port of a script whose direction the file does not give.
struct UndirectedPort {
    /// The script's position in its graph.
    vertex: usize,
    port: Port,
}

impl Translation<'_> {
    pub fn build_graphs(&mut self, director: Director) -> Built {
        let mut built = Built::default();
        self.add_graph(Graph::new(ROOT, director), &mut built);
        built
    }

    /// Fills a graph with the members of its entity, and returns its position in `built`.
    fn add_graph(&mut self, mut graph: Graph, built: &mut Built) -> usize {
        let mut undirected = Vec::new();
        if self.entities.is_interpreted(graph.entity) {
            self.add_interpreted(ROOT, self.tree[ROOT].name, &mut graph);
        } else {
            self.add_members(graph.entity, "", &mut graph, &mut undirected, built);
        }
        self.infer_directions(&mut graph, undirected);
        built.graphs.push(graph);
        built.graphs.len() - 1
    }

    /// Adds a composite's entities to a graph. `prefix` is the path of the composites that were flattened on
    /// the way here.
    fn add_members(
        &mut self,
        composite: ElementId,
        prefix: &str,
        graph: &mut Graph,
        undirected: &mut Vec<UndirectedPort>,
        built: &mut Built,
    ) {
        let tree = self.tree;
        self.check_linked_ports(composite, &|name| {
            let port = tree.child(composite, ElementKind::Port, name);
            port.is_some_and(|port| !tree[port].class.ends_with(".ParameterPort"))
        });
        for entity in tree.children(composite, ElementKind::Entity) {
            let path = format!("{prefix}{}", tree[entity].name);
            let vertex = match self.entities.category(entity) {
                Category::Composite(None) => {
                    self.add_members(entity, &format!("{path}."), graph, undirected, built);
                    continue;
                }
                Category::Composite(_) if self.entities.is_interpreted(entity) => {
                    self.add_interpreted(entity, &path, graph);
                    continue;
                }
                Category::Composite(Some(director)) if director.domain == Domain::SystemC => {
                    self.systemc_vertex(entity, director)
                }
                Category::Composite(Some(director)) => self.composite_vertex(entity, director, built),
                Category::Script(binding) => {
                    let (script, ports) = self.script_vertex(entity, binding);
                    let vertex = graph.vertices.len();
                    undirected.extend(ports.into_iter().map(|port| UndirectedPort { vertex, port }));
                    script
                }
                // That is a problem already.
                Category::Actor
                    if ActorClass::named(tree[entity].class).is_some_and(|class| class.is_inner_only) =>
                {
                    continue;
                }
                Category::Actor => self.actor_vertex(entity, graph.director.domain),
                Category::Machine | Category::Unsupported => continue,
            };
            let name = graph.names.claim(&path);
            graph.vertices.push(Vertex { name, line: tree[entity].line, entity: Some(entity), ..vertex });
        }
    }

    /// Builds the graph of a composite that has a director, and returns the vertex that stands for it
    /// outside.
    ///
    /// A dataflow composite's ports have one channel each, so each channel of a multiport becomes a port of
    /// its own.
    fn composite_vertex(&mut self, entity: ElementId, director: Director, built: &mut Built) -> Vertex {
        let tree = self.tree;
        let mut vertex = Vertex::default();
        let mut boundary = Vertex { line: tree[entity].line, ..Vertex::default() };
        let mut names = UniqueNames::default();
        names.claim(TICK);
        for id in tree.children(entity, ElementKind::Port) {
            let ptolemy_name = tree[id].name;
            let unwired = Port { wires: Vec::new(), ..self.port(entity, ptolemy_name, "") };
            let Some(linked) = self.connections.port(entity, ptolemy_name) else { continue };
            let is_input = tree.has_flag(id, "input");
            if is_input == tree.has_flag(id, "output") {
                let problem = "is not either an input or an output, which is not supported by tryst";
                self.problems.note(tree[id].line, format!("`{}` {problem}", tree.path(id)));
            }
            if is_input && linked.outside.len() > 1 && director.domain == Domain::Sr {
                let problem = "several channels into one port of an SR composite are not supported by tryst";
                self.problems.note(linked.line, problem);
            }

            let (from, to) =
                if is_input { (&linked.outside, &linked.inside) } else { (&linked.inside, &linked.outside) };
            built.composite_ports.push(Vertex {
                entity: Some(entity),
                inputs: vec![Port { wires: from.clone(), ..unwired.clone() }],
                outputs: vec![Port { wires: to.clone(), declared_type: None, ..unwired.clone() }],
                ..Vertex::default()
            });

            for channel in 0..linked.width() {
                let wanted =
                    if linked.width() > 1 { &format!("{ptolemy_name}_{channel}") } else { ptolemy_name };
                let mut outer = Port { name: names.claim(wanted), ..unwired.clone() };
                let mut inner = outer.clone();
                outer.wires.extend(linked.outside.get(channel));
                // An input that nothing feeds from outside is left unconnected inside too.
                if !is_input || outer.is_connected() {
                    inner.wires.extend(linked.inside.get(channel));
                }
                if is_input {
                    vertex.inputs.push(outer);
                    boundary.outputs.push(inner);
                } else {
                    vertex.outputs.push(outer);
                    boundary.inputs.push(inner);
                }
            }
        }
        let graph = Graph { vertices: vec![boundary], ..Graph::new(entity, director) };
        Vertex { body: Body::Composite(self.add_graph(graph, built)), ..vertex }
    }

    /// The port `ptolemy_name` of an entity, with its outside wires. In tryst it is to be called `name`.
    fn port(&mut self, entity: ElementId, ptolemy_name: &str, name: &str) -> Port {
        let element = self.tree.child(entity, ElementKind::Port, ptolemy_name);
        let declared_type = element.and_then(|port| self.declared_type(entity, port));
        let linked = self.connections.port(entity, ptolemy_name);
        Port {
            name: name.to_owned(),
            ptolemy_name: ptolemy_name.to_owned(),
            element,
            line: linked.map_or(self.tree[entity].line, |linked| linked.line),
            wires: linked.map(|linked| linked.outside.clone()).unwrap_or_default(),
            rate: 1,
            declared_type,
            ..Port::default()
        }
    }

    /// The type that the file gives a port of an entity, unless some part of it is `unknown`.
    fn declared_type(&mut self, entity: ElementId, port: ElementId) -> Option<Type> {
        let tree = self.tree;
        let properties = tree.children(port, ElementKind::Property).map(|id| &tree[id]);
        let property =
            properties.filter(|property| is_type_declaration(property.name, property.class)).last()?;
        if property.is_blank() {
            return None;
        }
        let parsed = Type::parse(property.value?.trim()).map_err(|error| Problem::at(property.line, error));
        let declared = match self.entities.category(entity) {
            // A script may stand in for a class whose types tryst lacks.
            Category::Script(_) => parsed.ok()?,
            _ => self.problems.ok_or_note(parsed)?,
        };
        (!declared.contains(&Type::Unknown)).then_some(declared)
    }

    /// Notes each link to a port of an entity for whose name `is_supported` does not hold.
    fn check_linked_ports(&mut self, entity: ElementId, is_supported: &dyn Fn(&str) -> bool) {
        let tree = self.tree;
        let class = ActorClass::named(tree[entity].class);
        for (name, port) in self.connections.ports(entity).filter(|(name, _)| !is_supported(name)) {
            let exists_in_ptolemy =
                tree.property(entity, name).is_some_and(|id| tree[id].class.ends_with(".PortParameter"))
                    || class.is_some_and(|class| class.lacks.iter().any(|lacking| lacking == name));
            let problem = if exists_in_ptolemy {
                format!("the port `{}.{name}` is not supported by tryst", tree.path(entity))
            } else {
                let of_class = class.into_iter().flat_map(ActorClass::ports).map(|rule| rule.ptolemy_name);
                let declared = tree.children(entity, ElementKind::Port).take(100).map(|id| tree[id].name);
                let known: Vec<_> = of_class.chain(declared).filter(|known| *known != name).collect();
                let hint = mistake::hint(name, known);
                format!("`{}` has no port `{name:.80}` that tryst supports; {hint}", tree[entity].name)
            };
            self.problems.note(port.line, problem);
        }
    }
}
