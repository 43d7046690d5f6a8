//! Copies a composite from the tree into a description, for the kind that runs it under Ptolemy II's inner directors.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::classes::{self, ActorClass, CONTROLLER, Domain, EXPECTED_ERROR, THROTTLE};
use crate::domains::description::{
    CAUSALITY_LOOP, Description, Director, ExpectedError, FORMAT, Host, IMMEDIATE_CYCLE, OF_DIRECTOR,
    OF_THROTTLE, Parameter, Part, Port, Role, TIMING_MISMATCH, Transition,
};
use crate::moml::read::tree::{self, ElementId, ElementKind, ROOT};
use crate::moml::resolve::entities::Category;
use crate::moml::translation::Translation;

/// What a transition's description keeps of its parameters.
const OF_TRANSITIONS: [&str; 11] = [
    "guardExpression",
    "outputActions",
    "setActions",
    "refinementName",
    "preemptive",
    "immediate",
    "defaultTransition",
    "nondeterministic",
    "history",
    "error",
    "termination",
];

impl Translation<'_> {
    /// Also gives the entity of each part.
    pub(super) fn describe(&mut self, root: ElementId, host: Host) -> (Description, Vec<ElementId>) {
        let tree = self.tree;
        let mut entities: Vec<_> = tree.outward(root).collect();
        entities.reverse();
        let root_position = entities.len() - 1;
        let mut unvisited = vec![entities.pop().unwrap_or(ROOT)];
        while let Some(entity) = unvisited.pop() {
            entities.push(entity);
            if matches!(self.entities.category(entity), Category::Composite(_) | Category::Machine) {
                let mut children: Vec<_> = tree.children(entity, ElementKind::Entity).collect();
                // A modal model makes its own state machine before the file adds any refinement.
                children.sort_by_key(|&child| tree[child].name != CONTROLLER);
                unvisited.extend(children.into_iter().rev());
            }
        }

        let positions: FxHashMap<_, _> = entities.iter().copied().zip(0..).collect();
        let mut parts = Vec::new();
        for (position, &entity) in entities.iter().enumerate() {
            let element = &tree[entity];
            let mut part = Part {
                name: element.name.to_owned(),
                class: element.class.to_owned(),
                line: element.line,
                parent: element.parent.map(|parent| positions[&parent]),
                parameters: self.parameters_of(entity, ""),
                ..Part::default()
            };
            for &id in self.entities.shared_parameters() {
                if ActorClass::named(element.class)
                    .is_some_and(|class| class.defaults.contains_key(tree[id].name))
                {
                    part.parameters.retain(|own| own.name != tree[id].name);
                    part.parameters.push(self.copy_parameter(id, ""));
                }
            }
            if position >= root_position {
                self.fill_part(entity, &mut part);
            }
            parts.push(part);
        }
        self.direct_bound_ports(&mut parts);
        let expected_error = self.expected_error(root);
        (Description { format: FORMAT, host, root: root_position, expected_error, parts }, entities)
    }

    fn fill_part(&mut self, entity: ElementId, part: &mut Part) {
        let tree = self.tree;
        let category = self.entities.category(entity);
        match category {
            Category::Actor => part.role = Role::Atom,
            Category::Machine => {
                part.role = Role::Machine;
                part.transitions = self.transitions_of(entity);
            }
            Category::Script(binding) => {
                let is_continuous = tree
                    .director(entity)
                    .is_some_and(|own| tree[own.element].class.ends_with(".ContinuousDirector"));
                part.role = if is_continuous || self.stand_ins[binding].is_fmu() {
                    Role::BoundPlant
                } else {
                    Role::Bound
                };
            }
            Category::Composite(Some(director)) => {
                part.role = Role::Composite;
                self.describe_director(entity, director, part);
            }
            Category::Composite(None) => {
                return self.check_linked_ports(entity, &|name| {
                    tree.child(entity, ElementKind::Port, name).is_some()
                });
            }
            Category::Unsupported => return,
        }
        part.ports = self.ports_of(entity, category);
        for port in tree.children(entity, ElementKind::Port) {
            part.parameters.extend(self.parameters_of(port, &format!("{}.", tree[port].name)));
        }
        for throttle in tree.children(entity, ElementKind::Property).filter(|&id| tree[id].class == THROTTLE)
        {
            part.parameters.extend(self.parameters_of(throttle, OF_THROTTLE));
        }
    }

    fn describe_director(&mut self, entity: ElementId, director: tree::Director, part: &mut Part) {
        let tree = self.tree;
        let element = &tree[director.element];
        let (name, class) = match (director.element == entity, classes::is_metro_form(element.class)) {
            (true, true) => ("_Director", "ptolemy.domains.metroII.kernel.MetroIIFSMDirector"),
            (true, false) => ("_Director", "ptolemy.domains.modal.kernel.FSMDirector"),
            (false, _) => (element.name, element.class),
        };
        part.director = Some(Director { name: name.to_owned(), class: class.to_owned(), line: element.line });
        if director.element != entity {
            part.parameters.extend(self.parameters_of(director.element, OF_DIRECTOR));
            let rate = tree
                .property(director.element, "localClock")
                .and_then(|clock| tree.property(clock, "clockRate"));
            part.parameters.extend(rate.map(|rate| self.copy_parameter(rate, OF_DIRECTOR)));
        }
        // A platform and its contents mirror each other's parameters, and the file may give the value to either.
        if let Some(shell) = tree[entity].parent.filter(|_| director.domain == Domain::Ptides) {
            for given in self.parameters_of(shell, "").into_iter().filter(|given| !given.value.is_empty()) {
                let blank =
                    part.parameters.iter_mut().find(|own| own.name == given.name && own.value.is_empty());
                blank.into_iter().for_each(|blank| *blank = given.clone());
            }
        }
    }

    /// The parameters that the file gives an element, each with `prefix` before its name.
    fn parameters_of(&mut self, owner: ElementId, prefix: &str) -> Vec<Parameter> {
        let tree = self.tree;
        let is_wanted = |&id: &ElementId| {
            let property = &tree[id];
            let is_for_editor = property.name.starts_with('_') && !property.class.ends_with(".Parameter");
            // A property with neither a class nor a value is a flag, or only holds other properties.
            let is_set =
                property.value.is_some() || property.class.ends_with("PortParameter") || prefix.is_empty();
            classes::is_parameter(property.class) && !property.is_implied && !is_for_editor && is_set
        };
        tree.children(owner, ElementKind::Property)
            .filter(is_wanted)
            .map(|id| self.copy_parameter(id, prefix))
            .collect()
    }

    fn copy_parameter(&mut self, id: ElementId, prefix: &str) -> Parameter {
        let property = &self.tree[id];
        let mut value = property.value.unwrap_or_default().to_owned();
        let is_text = self.tree.is_text(id);
        let is_of_string_const =
            property.parent.is_some_and(|owner| self.tree[owner].class.ends_with(".StringConst"));
        if is_text && value.contains('$') && is_of_string_const {
            self.problems.note(property.line, "a `$` in a StringConst is not supported by tryst");
        } else if is_text && value.contains('$') {
            // A text that cannot be expanded is seldom one that the run reads.
            if let Ok(expanded) = self.parameters.parameter(id) {
                value = expanded.token().to_text();
                self.parameters.fold(expanded);
            }
        }
        let charged = self.parameters.spend(value.len()).map_err(|problem| (property.line, problem.message));
        if let Err((line, message)) = charged {
            self.problems.note(line, message);
            value.clear();
        }
        Parameter { name: format!("{prefix}{}", property.name), value, line: property.line, is_text }
    }

    fn ports_of(&mut self, entity: ElementId, category: Category) -> Vec<Port> {
        let tree = self.tree;
        let class = ActorClass::named(tree[entity].class);
        let is_bound = matches!(category, Category::Script(_));
        let has_port_parameter = |name: &str| {
            tree.property(entity, name).is_some_and(|id| tree[id].class.ends_with("PortParameter"))
        };

        let of_class = class.iter().flat_map(|class| {
            class.ports().map(|rule| rule.ptolemy_name).chain(class.lacks.iter().map(String::as_str))
        });
        let declared = tree.children(entity, ElementKind::Port).map(|id| tree[id].name);
        let linked = self.connections.ports(entity).map(|(name, _)| name).collect::<Vec<_>>().into_iter();
        let mut names: Vec<_> =
            match (class, is_bound) {
                (_, true) => linked.collect(),
                (Some(class), _) => of_class.chain(declared.filter(|_| class.has_added_ports)).collect(),
                (None, _) => declared
                    .chain(linked.filter(|name| {
                        has_port_parameter(name) || self.mirrored_port(entity, name).is_some()
                    }))
                    .collect(),
            };
        let mut known = FxHashSet::default();
        names.retain(|name| known.insert(*name));
        self.check_linked_ports(entity, &|name| known.contains(name));

        let mut ports = Vec::new();
        for name in names {
            let element = tree.child(entity, ElementKind::Port, name);
            let mirrored = self.mirrored_port(entity, name);
            let has_flag = |flag| element.into_iter().chain(mirrored).any(|id| tree.has_flag(id, flag));
            let sets_parameter = !is_bound
                && class.map_or(has_port_parameter(name), |class| class.defaults.contains_key(name));
            let (is_input, is_output) = match class.and_then(|class| class.port(name)) {
                Some(rule) => (rule.is_input, !rule.is_input),
                None if sets_parameter
                    || class.is_some_and(|class| class.lacks.iter().any(|own| own == name)) =>
                {
                    (true, false)
                }
                // A modal model's own machine can read what the refinements send.
                None if tree[entity].name == CONTROLLER && has_flag("output") => (true, true),
                None => (has_flag("input"), has_flag("output")),
            };
            let declared_type =
                element.and_then(|port| self.declared_type(entity, port)).map(|ty| ty.to_string());
            let linked = self.connections.port(entity, name);
            if linked.is_none() && is_input == is_output {
                continue;
            }
            ports.push(Port {
                name: name.to_owned(),
                line: linked.map_or(tree[entity].line, |linked| linked.line),
                is_input,
                is_output,
                sets_parameter,
                declared_type,
                outside: linked.map(|linked| linked.outside.clone()).unwrap_or_default(),
                inside: linked.map(|linked| linked.inside.clone()).unwrap_or_default(),
                links: Vec::new(),
            });
        }
        ports
    }

    /// The machine and the refinements of a modal model have its ports, even where the file does not repeat them.
    fn mirrored_port(&self, entity: ElementId, name: &str) -> Option<ElementId> {
        let modal =
            self.tree[entity].parent.filter(|&parent| classes::is_modal_model(self.tree[parent].class))?;
        self.tree.child(modal, ElementKind::Port, name)
    }

    /// A bound part's port whose direction the file does not give is an input if any other port sends to it.
    fn direct_bound_ports(&mut self, parts: &mut [Part]) {
        let ports = parts.iter().flat_map(|part| &part.ports).filter(|port| port.is_input != port.is_output);
        let fed: FxHashSet<_> = ports
            .flat_map(|port| if port.is_output { &port.outside } else { &port.inside })
            .copied()
            .collect();
        let mut claimed = FxHashSet::default();
        for part in parts.iter_mut().filter(|part| matches!(part.role, Role::Bound | Role::BoundPlant)) {
            for port in part.ports.iter_mut().filter(|port| port.is_input == port.is_output) {
                let is_fed = port.outside.iter().any(|wire| fed.contains(wire));
                port.is_input = is_fed || ["input", "in", "trigger"].contains(&&*port.name);
                port.is_output = !port.is_input;
                if port.is_output && !port.outside.iter().all(|&wire| claimed.insert(wire)) {
                    self.problems.note(port.line, super::script::unknown_direction(&part.name, &port.name));
                }
            }
        }
    }

    fn transitions_of(&mut self, machine: ElementId) -> Vec<Transition> {
        let tree = self.tree;
        let mut ends = FxHashMap::default();
        for link in &tree[machine].links {
            if let Some((relation, (state, port))) =
                link.get("relation").zip(link.get("port").and_then(|path| path.rsplit_once('.')))
            {
                ends.insert((relation, port), state);
            }
        }
        let mut transitions = Vec::new();
        for id in tree.children(machine, ElementKind::Relation) {
            let (name, line) = (tree[id].name, tree[id].line);
            let mut parameters = self.parameters_of(id, "");
            // Up to version 9.0, a refinement went on where it was left unless the transition said `reset`.
            if tree.is_from_before((9, 1, "")) {
                let reset = parameters.iter().find(|own| own.name == "reset" && !own.value.trim().is_empty());
                let value = reset.map_or("true".to_owned(), |reset| format!("!({})", reset.value));
                parameters.retain(|own| own.name != "history");
                parameters.push(Parameter { name: "history".to_owned(), value, line, is_text: false });
            }
            parameters.retain(|own| OF_TRANSITIONS.contains(&&*own.name) && !own.value.is_empty());
            let [from, to] = ["outgoingPort", "incomingPort"]
                .map(|port| ends.get(&(name, port)).copied().unwrap_or_default().to_owned());
            transitions.push(Transition { name: name.to_owned(), line, from, to, parameters });
        }
        transitions
    }

    fn expected_error(&mut self, root: ElementId) -> Option<ExpectedError> {
        let tree = self.tree;
        let attribute =
            tree.children(root, ElementKind::Property).find(|&id| tree[id].class == EXPECTED_ERROR)?;
        let message = tree
            .property(attribute, "correctExceptionMessage")
            .and_then(|id| tree[id].value)
            .unwrap_or_default();
        let [length, training] = ["matchPrefixOfLength", "trainingMode"].map(|name| {
            let given = self.parameters.optional(attribute, name);
            self.problems.ok_or_note(given).flatten().map(|given| self.parameters.fold(given))
        });
        if message.is_empty() || training == Some(true.into()) {
            self.problems.note(
                tree[attribute].line,
                "an expected error is supported only with its message, and not in `trainingMode`",
            );
        }
        let mut throwers =
            self.entities.all().filter(|(entity, _)| tree[*entity].class.ends_with(".ThrowException"));
        let is_thrown = throwers.any(|(entity, _)| message.ends_with(&tree.path(entity)));
        let innermost = message.rsplit("Because:\n").next().unwrap_or_default();
        if !is_thrown
            && ![CAUSALITY_LOOP, IMMEDIATE_CYCLE, TIMING_MISMATCH]
                .iter()
                .any(|start| innermost.starts_with(start))
        {
            self.problems.note(
                tree[attribute].line,
                "expecting this error is not supported by tryst, which has other words for it",
            );
        }
        let length =
            length.and_then(|length| usize::try_from(length.as_int()?).ok()).filter(|&length| length > 0);
        Some(ExpectedError {
            message: message.chars().take(length.unwrap_or(usize::MAX)).collect(),
            is_prefix: length.is_some(),
        })
    }
}
