//! Makes the vertex for an actor of a supported class, by that class's entry in the table of classes.

use rustc_hash::FxHashSet;
use tryst_common::mistake;
use tryst_common::model::is_name;

use crate::classes::{ActorClass, Domain, PortRule};
use crate::expression::{Expression, Type};
use crate::moml::graph::{Body, Formula, Port, Vertex};
use crate::moml::problems::{Checked, Problem};
use crate::moml::read::tree::{ElementId, ElementKind};
use crate::moml::resolve::evaluated::Evaluated;
use crate::moml::translation::Translation;

/// The names that an Expression actor defines, beside those of its ports.
const EXPRESSION_VARIABLES: [&str; 2] = ["time", "iteration"];

impl Translation<'_> {
    pub(super) fn actor_vertex(&mut self, entity: ElementId, domain: Domain) -> Vertex {
        let element = &self.tree[entity];
        let class = ActorClass::named(element.class).expect("an actor's class is supported");
        let mut vertex = Vertex {
            body: Body::Kind(&class.kind),
            class: Some(class),
            class_name: class
                .names
                .iter()
                .find(|name| element.class.ends_with(*name))
                .map_or("", |name| name),
            sends: class.sends,
            ..Vertex::default()
        };
        for rule in class.ports() {
            let port = self.port_of_class(entity, class, &rule, domain);
            if rule.is_input {
                vertex.inputs.push(port);
            } else {
                vertex.outputs.push(port);
            }
        }
        let added_inputs = self.add_expression_inputs(entity, class, &mut vertex);
        self.check_linked_ports(entity, &|name| added_inputs.contains(name) || class.port(name).is_some());

        if let Some(limit) = &class.lifetime
            && domain.is_dataflow()
        {
            vertex.lifetime = self.positive_count(entity, limit);
        }
        let read = self.read_parameters(entity, class, &mut vertex);
        self.problems.ok_or_note(read);
        let starts_absent =
            vertex.is_kind("sample_delay") && !class.optional.is_empty() && vertex.param("initial").is_none();
        if starts_absent && domain != Domain::Sr {
            let problem = "a delay without an `initialValue` is supported by tryst only under an SR director";
            self.problems.note(element.line, problem);
        }
        vertex
    }

    fn port_of_class(
        &mut self,
        entity: ElementId,
        class: &ActorClass,
        rule: &PortRule,
        domain: Domain,
    ) -> Port {
        let mut port = self.port(entity, rule.ptolemy_name, rule.name);
        let class_type = class
            .types
            .get(rule.ptolemy_name)
            .map(|name| Type::parse(name).expect("a class's types are valid"));
        port.has_fixed_type = class_type.is_some() || rule.ptolemy_name == "trigger";
        port.declared_type = port.declared_type.or(class_type);

        let ports_of_kind = self.kinds.get(&class.kind).ok().and_then(|kind| kind.interface().ports.as_ref());
        port.is_required = match ports_of_kind {
            Some(ports) => ports.iter().any(|own| own.name == rule.name && own.required),
            None => rule.is_input,
        };
        if port.is_required && !port.is_connected() {
            if rule.is_input {
                let problem = "is not connected, which is not supported; link it to a relation";
                self.problems
                    .note(port.line, format!("`{}.{}` {problem}", self.tree.path(entity), rule.ptolemy_name));
            }
            // A later pass ends this wire in an actor that drops what is sent.
            port.wires.push(self.connections.new_wire());
        }

        if let Some(rate) = class.rates.get(rule.ptolemy_name)
            && domain.is_dataflow()
        {
            let width = self.connections.ports(entity).map(|(_, port)| port.outside.len()).max().unwrap_or(1);
            port.rate = self.positive_count(entity, &rate.replace("width", &width.to_string())).unwrap_or(1);
        }
        port
    }

    /// An Expression actor has the inputs that its user declares. Adds those that are connected, and returns
    /// the names of all.
    fn add_expression_inputs(
        &mut self,
        entity: ElementId,
        class: &ActorClass,
        vertex: &mut Vertex,
    ) -> FxHashSet<String> {
        let tree = self.tree;
        let mut names = FxHashSet::default();
        if !class.has_added_ports {
            return names;
        }
        for id in tree.children(entity, ElementKind::Port) {
            let name = tree[id].name;
            if !is_name(name) || !tree.has_flag(id, "input") {
                continue;
            }
            names.insert(name.to_owned());
            let input = self.port(entity, name, name);
            if input.wires.len() > 1 || EXPRESSION_VARIABLES.contains(&name) {
                let port =
                    "an Expression's port that has several channels, or is named `time` or `iteration`,";
                self.problems.note(input.line, format!("{port} is not supported by tryst"));
            }
            if input.is_connected() {
                vertex.inputs.push(input);
            }
        }
        names
    }

    /// Computes the kind's parameters from the actor's.
    fn read_parameters(&mut self, entity: ElementId, class: &ActorClass, vertex: &mut Vertex) -> Checked<()> {
        let tree = self.tree;
        self.check_requirements(entity, class)?;
        let is_blank = |name: &&str| tree.property(entity, name).is_none_or(|id| tree[id].is_blank());
        let left_blank: Vec<_> = class.optional.iter().map(String::as_str).filter(is_blank).collect();

        for (name, expression) in &class.params {
            if left_blank.iter().any(|blank| expression.contains(blank)) {
                continue;
            }
            let Some(evaluated) = self.problems.ok_or_note(self.parameters.evaluate(entity, expression))
            else {
                continue;
            };
            // The kinds have Ptolemy II's defaults, so those are left out. Only `values` must always be
            // given.
            let is_default =
                name != "values" && tree.property(entity, expression).is_some_and(|id| tree[id].is_implied);
            if !is_default && !evaluated.value.is_nil() {
                vertex.params.push((name.clone(), evaluated));
            }
        }
        for rule in class.at_least.values().flatten() {
            for (name, _) in Expression::parse(rule).expect("a class's rules are valid").names() {
                if class.defaults.contains_key(name) && !left_blank.contains(&name) {
                    vertex
                        .parameter_types
                        .push((name.to_owned(), self.parameters.evaluate(entity, name)?.ty));
                }
            }
        }
        if vertex.is_kind("absent") {
            let name = self.parameters.constant(entity, "outputType")?;
            let output_type = Type::parse(name.as_str().unwrap_or_default())
                .map_err(|error| Problem::at(tree[entity].line, error))?;
            vertex.outputs[0].declared_type.get_or_insert(output_type);
        }
        if let Some(parameter) = &class.formula {
            let text = self.expression_text(entity, class, parameter)?;
            vertex.params.push(("expression".to_owned(), text));
        }
        self.read_formula(entity, vertex)
    }

    /// Notes each of the class's `requires` that the actor's parameters do not meet.
    fn check_requirements(&mut self, entity: ElementId, class: &ActorClass) -> Checked<()> {
        let element = &self.tree[entity];
        for condition in &class.requires {
            let holds = self.parameters.evaluate(entity, condition)?;
            let line = holds.line.unwrap_or(element.line);
            if self.parameters.fold(holds) != true.into() {
                self.problems.note(
                    line,
                    format!("the class `{}` is supported only with `{condition}`", element.class),
                );
            }
        }
        Ok(())
    }

    /// The expression that an actor computes: the text of `parameter`, or the entry of the class's `formulas`
    /// that it picks.
    fn expression_text(
        &mut self,
        entity: ElementId,
        class: &ActorClass,
        parameter: &str,
    ) -> Checked<Evaluated> {
        let written = self.parameters.evaluate(entity, parameter)?;
        let line = written.line.unwrap_or(self.tree[entity].line);
        let mut text = written.value.as_str().unwrap_or_default().trim();
        if !class.formulas.is_empty() {
            text = class.formulas.get(&text.to_lowercase()).ok_or_else(|| {
                let hint = mistake::hint(text, class.formulas.keys().map(String::as_str));
                Problem::at(line, format!("unknown {parameter} `{text:.40}`; {hint}"))
            })?;
        }
        Ok(Evaluated { line: Some(line), ..Evaluated::constant(text) })
    }

    /// If the vertex has a parameter `expression`, parses it and evaluates the parameters that it names.
    fn read_formula(&mut self, entity: ElementId, vertex: &mut Vertex) -> Checked<()> {
        let tree = self.tree;
        let Some(text) = vertex.param("expression") else { return Ok(()) };
        let locate = |problem: Problem| match problem.line {
            0 => Problem::at(
                text.line.unwrap_or(tree[entity].line),
                format!("the expression of `{}`: {}", tree.path(entity), problem.message),
            ),
            _ => problem,
        };
        let expression = self.parameters.parse(text.value.as_str().unwrap_or_default()).map_err(locate)?;
        let ports: FxHashSet<_> =
            vertex.inputs.iter().map(|input| &*input.name).chain(EXPRESSION_VARIABLES).collect();
        let written_in = tree.property(entity, "expression").unwrap_or(entity);
        let values =
            self.parameters.variables(entity, Some(written_in), &expression, |name| ports.contains(name));
        let values =
            values.map_err(locate)?.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        // The kind's output is called `out` by default, so it must give way to an input of that name.
        if ports.contains("out") {
            vertex.outputs[0].name = "output".to_owned();
            vertex.set_param("output", "output");
        }
        vertex.formula = Some(Formula { expression, values });
        Ok(())
    }
}
