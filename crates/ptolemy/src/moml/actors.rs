//! From entities to the nodes of graphs: one graph for the model, and one for each composite that has a director.

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::mistake;
use tryst_common::model::{TICK, is_name};
use tryst_node::Registry;

use super::classes::{Class, Director, is_parameter, is_type};
use super::graph::{Body, Graph, Names, Node, Terminal};
use super::nets::Nets;
use super::problems::{Checked, Problem, Problems};
use super::roles::{Role, Roles};
use super::scope::{Known, Scope};
use super::tree::{Id, ROOT, Sort, Tree};
use crate::expression::{Expression, Type};

pub struct Translation<'a> {
    pub tree: &'a Tree<'a>,
    pub roles: &'a Roles,
    pub kinds: &'a Registry,
    pub scope: Scope<'a>,
    pub nets: Nets<'a>,
    pub problems: Problems,
    /// A composite's comes before the one around it.
    pub graphs: Vec<Graph>,
    /// For resolving types, each port of a composite with a director is a node that passes values through.
    pub crossings: Vec<Node>,
}

impl Translation<'_> {
    /// Returns its position.
    pub fn add_graph(&mut self, entity: Id, director: (Id, Director), boundary: Option<Node>) -> usize {
        let mut graph = Graph { entity, director, nodes: boundary.into_iter().collect(), ..Graph::default() };
        let mut undirected = Vec::new();
        self.add_members(&mut graph, entity, "", &mut undirected);
        self.direct(&mut graph, undirected);
        self.graphs.push(graph);
        self.graphs.len() - 1
    }

    /// `undirected` gathers the ports of scripts that the file does not declare, each with its node.
    fn add_members(
        &mut self,
        graph: &mut Graph,
        composite: Id,
        prefix: &str,
        undirected: &mut Vec<(usize, Terminal)>,
    ) {
        let tree = self.tree;
        self.check_ports(composite, &|name| {
            tree.child(composite, Sort::Port, name)
                .is_some_and(|port| !tree[port].class.ends_with(".ParameterPort"))
        });
        for entity in tree.children(composite, Sort::Entity) {
            let path = format!("{prefix}{}", tree[entity].name);
            let node = match self.roles.of(entity) {
                Role::Composite(None) => {
                    self.add_members(graph, entity, &format!("{path}."), undirected);
                    continue;
                }
                Role::Composite(Some(director)) => self.composite(entity, director),
                Role::Bound(binding) => {
                    self.script(entity, binding, |port| undirected.push((graph.nodes.len(), port)))
                }
                Role::Actor => self.actor(entity, graph.director.1),
                Role::Unknown => continue,
            };
            graph.nodes.push(Node {
                name: graph.names.like(&path),
                line: tree[entity].line,
                entity: Some(entity),
                ..node
            });
        }
    }

    fn check_ports(&mut self, entity: Id, is_known: &dyn Fn(&str) -> bool) {
        let class = Class::named(self.tree[entity].class);
        for (name, port) in self.nets.ports(entity).filter(|(name, _)| !is_known(name)) {
            let is_parameter_port = self
                .tree
                .property(entity, name)
                .is_some_and(|id| self.tree[id].class.ends_with(".PortParameter"));
            if is_parameter_port
                || class.is_some_and(|class| class.lacks.iter().any(|lacking| lacking == name))
            {
                let path = self.tree.path(entity);
                self.problems.note(port.line, format!("the port `{path}.{name}` is not supported by tryst"));
                continue;
            }
            let declared = self.tree.children(entity, Sort::Port).take(100).map(|id| self.tree[id].name);
            let known: Vec<_> = class
                .into_iter()
                .flat_map(Class::ports)
                .map(|rule| rule.name)
                .chain(declared)
                .filter(|known| *known != name)
                .collect();
            let (owner, hint) = (self.tree[entity].name, mistake::hint(name, known));
            self.problems
                .note(port.line, format!("`{owner}` has no port `{name:.80}` that tryst supports; {hint}"));
        }
    }

    fn terminal(&mut self, entity: Id, name: &str, own_name: &str) -> Terminal {
        let (tree, port) = (self.tree, self.nets.port(entity, name));
        let element = tree.child(entity, Sort::Port, name);
        let properties =
            element.into_iter().flat_map(|id| tree.children(id, Sort::Property)).map(|id| &tree[id]);
        let written = properties.filter(|property| is_type(property.name, property.class)).last();
        let declared = written.and_then(|property| {
            let text = property.value.map(str::trim).filter(|text| !text.is_empty())?;
            let parsed = Type::parse(text).map_err(|error| Problem::at(property.line, error));
            // A script may stand in for a class whose types tryst lacks.
            if matches!(self.roles.of(entity), Role::Bound(_)) {
                parsed.ok()
            } else {
                self.problems.keep(parsed)
            }
        });
        Terminal {
            port: own_name.to_owned(),
            ptolemy_name: name.to_owned(),
            element,
            line: port.map_or(tree[entity].line, |port| port.line),
            lanes: port.map(|port| port.outside.clone()).unwrap_or_default(),
            rate: 1,
            declared: declared.filter(|declared| !declared.has(&Type::Unknown)),
            ..Terminal::default()
        }
    }

    fn actor(&mut self, entity: Id, director: Director) -> Node {
        let (tree, class) =
            (self.tree, Class::named(self.tree[entity].class).expect("an actor's class is known"));
        let class_name =
            class.names.iter().find(|name| tree[entity].class.ends_with(*name)).map_or("", |name| name);
        let body = Body::Kind(&class.kind);
        let mut node = Node { body, class: Some(class), class_name, sends: class.sends, ..Node::default() };
        let rules = self.kinds.get(&class.kind).ok().and_then(|kind| kind.interface().ports.as_ref());
        let width = self.nets.ports(entity).map(|(_, port)| port.outside.len()).max().unwrap_or(1);
        for rule in class.ports() {
            let mut terminal = self.terminal(entity, rule.name, rule.own_name);
            let fixed =
                class.types.get(rule.name).map(|name| Type::parse(name).expect("a class's types are sound"));
            terminal.is_fixed = fixed.is_some() || rule.name == "trigger";
            terminal.declared = terminal.declared.or(fixed);
            terminal.is_required = rules.map_or(rule.is_input, |rules| {
                rules.iter().any(|own| own.name == rule.own_name && own.required)
            });
            if terminal.is_required && rule.is_input && terminal.lanes.is_empty() {
                self.problems.note(
                    terminal.line,
                    format!(
                        "`{}.{}` is not connected, which is not supported; link it to a relation",
                        tree.path(entity),
                        rule.name
                    ),
                );
            }
            if terminal.is_required && terminal.lanes.is_empty() {
                terminal.lanes.push(self.nets.add());
            }
            if let Some(rate) = class.rates.get(rule.name).filter(|_| director.is_dataflow()) {
                terminal.rate = self.count(entity, &rate.replace("width", &width.to_string())).unwrap_or(1);
            }
            if rule.is_input { &mut node.inputs } else { &mut node.outputs }.push(terminal);
        }
        let has_own_inputs = class.formula.is_some() && class.formulas.is_empty();
        let is_own_input = |name: &str| {
            has_own_inputs
                && is_name(name)
                && tree.child(entity, Sort::Port, name).is_some_and(|id| tree.is_marked(id, "input"))
        };
        let own = tree.children(entity, Sort::Port).map(|id| tree[id].name).filter(|name| is_own_input(name));
        for name in own {
            let input = self.terminal(entity, name, name);
            if input.lanes.len() > 1 || ["time", "iteration"].contains(&name) {
                let problem =
                    "an Expression's port that has several channels, or is named `time` or `iteration`,";
                self.problems.note(input.line, format!("{problem} is not supported by tryst"));
            }
            node.inputs.extend((!input.lanes.is_empty()).then_some(input));
        }
        self.check_ports(entity, &|name| is_own_input(name) || class.ports().any(|rule| rule.name == name));
        node.lifetime = class
            .lifetime
            .as_ref()
            .filter(|_| director.is_dataflow())
            .and_then(|limit| self.count(entity, limit));
        let read = self.read_parameters(entity, class, &mut node);
        self.problems.keep(read);
        if node.is("sample_delay")
            && !class.optional.is_empty()
            && node.param("initial").is_none()
            && director != Director::Sr
        {
            let problem = "a delay without an `initialValue` is supported by tryst only under an SR director";
            self.problems.note(tree[entity].line, problem);
        }
        node
    }

    /// `None` unless it is above 0.
    pub fn count(&mut self, entity: Id, expression: &str) -> Option<u64> {
        let value = self.scope.constant(entity, expression);
        self.problems.keep(value)?.as_int()?.try_into().ok().filter(|&count| count > 0)
    }

    fn read_parameters(&mut self, entity: Id, class: &Class, node: &mut Node) -> Checked<()> {
        let (tree, line) = (self.tree, self.tree[entity].line);
        for condition in &class.requires {
            let known = self.scope.evaluate(entity, condition)?;
            let line = known.line.unwrap_or(line);
            if self.scope.fix(known) != true.into() {
                self.problems.note(
                    line,
                    format!("the class `{}` is supported only with `{condition}`", tree[entity].class),
                );
            }
        }
        let is_empty = |name: &String| {
            tree.property(entity, name).is_none_or(|id| tree[id].value.unwrap_or_default().trim().is_empty())
        };
        let left_out: Vec<_> =
            class.optional.iter().filter(|name| is_empty(name)).map(String::as_str).collect();
        for (name, expression) in &class.params {
            if left_out.iter().any(|name| expression.contains(name)) {
                continue;
            }
            // The kinds have Ptolemy's defaults, but need to be given their `values`.
            let is_default =
                name != "values" && tree.property(entity, expression).is_some_and(|id| tree[id].is_implied);
            let known = self.problems.keep(self.scope.evaluate(entity, expression));
            node.params.extend(
                known.filter(|known| !is_default && !known.value.is_nil()).map(|known| (name.clone(), known)),
            );
        }
        for term in class.at_least.values().flatten() {
            let term = Expression::parse(term).expect("a class's rules are sound");
            for (name, _) in term.names() {
                if class.defaults.contains_key(name) && !left_out.contains(&name) {
                    node.parameter_types.push((name.to_owned(), self.scope.evaluate(entity, name)?.ty));
                }
            }
        }
        if node.is("absent") {
            let name = self.scope.constant(entity, "outputType")?;
            let named =
                Type::parse(name.as_str().unwrap_or_default()).map_err(|error| Problem::at(line, error))?;
            node.outputs[0].declared.get_or_insert(named);
        }
        if let Some(name) = &class.formula {
            let Known { value, line: written, .. } = self.scope.evaluate(entity, name)?;
            let (text, line) = (value.as_str().unwrap_or_default().trim(), written.unwrap_or(line));
            let picked = if class.formulas.is_empty() {
                Some(text)
            } else {
                class.formulas.get(&text.to_lowercase()).map(String::as_str)
            };
            let hint = || mistake::hint(text, class.formulas.keys().map(String::as_str));
            let picked = picked
                .ok_or_else(|| Problem::at(line, format!("unknown {name} `{text:.40}`; {}", hint())))?;
            node.params.push(("expression".to_owned(), Known { line: Some(line), ..Known::of(picked) }));
        }
        let Some((_, text)) = node.params.iter().find(|(name, _)| name == "expression") else {
            return Ok(());
        };
        let place = |problem: Problem| match problem.line {
            0 => Problem::at(
                text.line.unwrap_or(line),
                format!("the expression of `{}`: {}", tree.path(entity), problem.message),
            ),
            _ => problem,
        };
        let expression = self.scope.parse(text.value.as_str().unwrap_or_default()).map_err(place)?;
        let ports: FxHashSet<_> =
            node.inputs.iter().map(|input| &*input.port).chain(["time", "iteration"]).collect();
        let asker = tree.property(entity, "expression").unwrap_or(entity);
        let values = self
            .scope
            .variables(entity, Some(asker), &expression, |name| ports.contains(name))
            .map_err(place)?;
        let values = values.into_iter().map(|(name, known)| (name.to_owned(), known)).collect();
        if ports.contains("out") {
            node.outputs[0].port = "output".to_owned();
            node.set("output", "output");
        }
        node.formula = Some((expression, values));
        Ok(())
    }

    /// Each channel of a composite's multiport becomes a port.
    fn composite(&mut self, entity: Id, director: (Id, Director)) -> Node {
        let (tree, mut names) = (self.tree, Names::default());
        let (mut node, mut boundary) = (Node::default(), Node { line: tree[entity].line, ..Node::default() });
        names.like(TICK);
        for id in tree.children(entity, Sort::Port) {
            let whole = Terminal { lanes: Vec::new(), ..self.terminal(entity, tree[id].name, "") };
            let Some(port) = self.nets.port(entity, tree[id].name) else { continue };
            let (is_input, width) = (tree.is_marked(id, "input"), port.outside.len().max(port.inside.len()));
            if is_input == tree.is_marked(id, "output") {
                let problem = "is not either an input or an output, which is not supported by tryst";
                self.problems.note(tree[id].line, format!("`{}` {problem}", tree.path(id)));
            }
            if is_input && port.outside.len() > 1 && director.1 == Director::Sr {
                let problem = "several channels into one port of an SR composite are not supported by tryst";
                self.problems.note(port.line, problem);
            }
            let [from, to] =
                if is_input { [&port.outside, &port.inside] } else { [&port.inside, &port.outside] };
            self.crossings.push(Node {
                entity: Some(entity),
                inputs: vec![Terminal { lanes: from.clone(), ..whole.clone() }],
                outputs: vec![Terminal { lanes: to.clone(), declared: None, ..whole.clone() }],
                ..Node::default()
            });
            for lane in 0..width {
                let name = names.like(&if width > 1 {
                    format!("{}_{lane}", tree[id].name)
                } else {
                    tree[id].name.to_owned()
                });
                let is_fed = !is_input || lane < port.outside.len();
                let [outer, inner] = [&port.outside, &port.inside].map(|nets| Terminal {
                    port: name.clone(),
                    lanes: nets.get(lane).copied().filter(|_| is_fed).into_iter().collect(),
                    ..whole.clone()
                });
                if is_input { &mut node.inputs } else { &mut node.outputs }.push(outer);
                if is_input { &mut boundary.outputs } else { &mut boundary.inputs }.push(inner);
            }
        }
        Node { body: Body::Composite(self.add_graph(entity, director, Some(boundary))), ..node }
    }

    /// A script gets every parameter that its entity can see. One of its own that tryst cannot compute comes as text.
    fn script(&mut self, entity: Id, binding: usize, mut undirected: impl FnMut(Terminal)) -> Node {
        let (tree, mut node, mut names) =
            (self.tree, Node { body: Body::Script(binding), ..Node::default() }, Names::default());
        let mut seen = FxHashSet::from_iter(["SuppressDeadlockReporting"]);
        let visible = tree.outward(entity).flat_map(|outer| tree.children(outer, Sort::Property));
        let visible =
            visible.filter(|&id| !tree[id].name.starts_with('_') || tree[id].class.ends_with(".Parameter"));
        for id in visible.filter(|&id| is_parameter(tree[id].class) && seen.insert(tree[id].name)) {
            let text = tree[id].value.filter(|_| tree[id].parent == Some(entity)).map(Known::of);
            let Some(known) = self.scope.parameter(id).ok().or(text) else { continue };
            if self.problems.keep(self.scope.afford(&known, tree[entity].line)).is_none() {
                break;
            }
            node.params.push((tree[id].name.to_owned(), known));
        }
        let rules = Class::named(tree[entity].class);
        for name in self.nets.ports(entity).map(|(name, _)| name).collect::<Vec<_>>() {
            let mut terminal = self.terminal(entity, name, &names.like(name));
            let declared = tree.child(entity, Sort::Port, name);
            let rate = declared.and_then(|id| {
                ["tokenConsumptionRate", "tokenProductionRate"]
                    .into_iter()
                    .find_map(|rate| self.scope.setting(id, rate).ok()?)
            });
            terminal.rate = rate
                .and_then(|rate| self.scope.fix(rate).as_int()?.try_into().ok())
                .filter(|&rate| rate > 0)
                .unwrap_or(1);
            let marks = declared
                .map(|id| ["input", "output"].map(|mark| tree.is_marked(id, mark)))
                .filter(|marks| marks[0] != marks[1]);
            let known = rules
                .and_then(|class| class.ports().find(|rule| rule.name == name))
                .map(|rule| rule.is_input);
            match (marks.map(|marks| marks[0]).or(known), name) {
                (Some(true), _) | (None, "input" | "in" | "trigger") => node.inputs.push(terminal),
                (Some(false), _) | (None, "output" | "out") => node.outputs.push(terminal),
                _ => undirected(terminal),
            }
        }
        node
    }

    /// A port is an input if something sends to it, and an output if nothing else could.
    fn direct(&mut self, graph: &mut Graph, undirected: Vec<(usize, Terminal)>) {
        let (senders, mut rivals) = (graph.senders(), FxHashMap::<_, usize>::default());
        undirected
            .iter()
            .flat_map(|(_, port)| &port.lanes)
            .for_each(|&net| *rivals.entry(net).or_default() += 1);
        for (node, port) in undirected {
            let node = &mut graph.nodes[node];
            if port.lanes.iter().any(|net| senders.contains_key(net)) {
                node.inputs.push(port);
            } else if port.lanes.iter().all(|net| rivals[net] == 1) {
                node.outputs.push(port);
            } else {
                let (path, name) = (self.tree.path(node.entity.unwrap_or(ROOT)), &port.port);
                let hint = format!(
                    "add `<port name=\"{name}\"><property name=\"output\"/></port>` to it, or the same with `input`"
                );
                self.problems.note(port.line, format!("the direction of `{path}.{name}` is unknown; {hint}"));
            }
        }
    }
}
