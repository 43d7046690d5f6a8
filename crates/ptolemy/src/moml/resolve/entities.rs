//! Decides how each entity is translated, and notes every class and director that tryst does not support.

use indexmap::{IndexMap, IndexSet};
use tryst_common::mistake;

use crate::classes::{self, ActorClass, Domain};
use crate::moml::problems::Problems;
use crate::moml::read::tree::{Director, ElementId, ElementKind, ROOT, Tree};

/// How an entity is translated.
#[derive(Clone, Copy, PartialEq)]
pub enum Category {
    /// An actor of a supported class, which becomes a built-in kind.
    Actor,
    /// An entity that `--bind` replaces by a script. This holds the position of the binding.
    Script(usize),
    /// A composite. One without a director is flattened into the composite around it.
    Composite(Option<Director>),
    /// A state machine.
    Machine,
    Unsupported,
}

/// The category of the model and of each entity that is reached from it through composites, in the order of
/// the file.
pub struct Entities {
    categories: IndexMap<ElementId, Category>,
    /// The outermost composites that run under the inner directors.
    interpreted: IndexSet<ElementId>,
    shared_parameters: Vec<ElementId>,
}

impl Entities {
    /// `bound_names` says what each binding replaces: an entity by its path, or a class by its full or last
    /// name.
    pub fn classify(tree: &Tree, bound_names: &[&str], problems: &mut Problems) -> Self {
        let entities =
            Self { categories: IndexMap::new(), interpreted: IndexSet::new(), shared_parameters: Vec::new() };
        let mut classifier = Classifier { tree, bound_names, problems, entities };
        classifier.visit(ROOT, Place { outer: None, is_interpreted: false, is_translated: true });
        classifier.check_bindings_apply();
        let mut entities = classifier.entities;
        for name in ["seed", "requireAllCorrectValues"] {
            let given = entities.categories.keys().filter_map(|&entity| tree.property(entity, name));
            let mut given =
                given.filter(|&id| tree[id].class.ends_with(".SharedParameter") && !tree[id].is_implied);
            entities.shared_parameters.extend(given.next_back());
        }
        entities
    }

    pub fn category(&self, entity: ElementId) -> Category {
        self.categories.get(&entity).copied().unwrap_or(Category::Unsupported)
    }

    /// Whether a composite becomes one actor, which runs all inside it under Ptolemy II's own directors.
    pub fn is_interpreted(&self, composite: ElementId) -> bool {
        self.interpreted.contains(&composite)
    }

    /// The parameters whose value holds for all the actors that have one of their name. Each is the last of its name.
    pub fn shared_parameters(&self) -> &[ElementId] {
        &self.shared_parameters
    }

    pub fn all(&self) -> impl Iterator<Item = (ElementId, Category)> {
        self.categories.iter().map(|(&id, &category)| (id, category))
    }

    pub fn composites(&self) -> impl Iterator<Item = ElementId> {
        self.all().filter(|(_, category)| matches!(category, Category::Composite(_))).map(|(id, _)| id)
    }
}

struct Classifier<'a> {
    tree: &'a Tree<'a>,
    bound_names: &'a [&'a str],
    problems: &'a mut Problems,
    entities: Entities,
}

/// What is around an entity.
#[derive(Clone, Copy)]
struct Place {
    /// Only the model itself has no domain around it.
    outer: Option<Domain>,
    is_interpreted: bool,
    /// What is inside an unsupported entity is not translated. It is visited only so that its problems are listed too.
    is_translated: bool,
}

impl Classifier<'_> {
    /// Classifies an entity and all inside it.
    fn visit(&mut self, entity: ElementId, place: Place) {
        let tree = self.tree;
        let element = &tree[entity];
        // By Kahn's theorem, a network inside a network gives the same streams as a flat one.
        let director =
            tree.director(entity).filter(|own| own.domain != Domain::Pn || place.outer != Some(Domain::Pn));
        let class = ActorClass::named(element.class);
        let category = match self.binding_of(entity) {
            Some(binding) if place.is_translated => Category::Script(binding),
            _ if classes::is_composite(element.class) => Category::Composite(director),
            _ if classes::is_machine(element.class) && entity != ROOT => Category::Machine,
            _ if class.is_some() && entity != ROOT => Category::Actor,
            _ => Category::Unsupported,
        };
        if place.is_translated {
            self.entities.categories.insert(entity, category);
        }
        let begins_interpreting = !place.is_interpreted
            && matches!(category, Category::Composite(Some(director)) if self.needs_inner_directors(entity, director));
        if begins_interpreting {
            self.entities.interpreted.insert(entity);
        }

        let is_fired =
            !place.outer.is_some_and(|outer| outer.has_rendezvous() || outer == Domain::Unsupported);
        let is_inner_only = category == Category::Machine || class.is_some_and(|class| class.is_inner_only);
        // An OrderedMerge only needs reads that wait, or a director that fires it for each token.
        let is_process = class.is_some_and(|class| {
            class.is_process && !(place.is_interpreted && class.kind == "ordered_merge")
        });
        let problem = match category {
            Category::Script(_) => return,
            Category::Unsupported => Some("is not supported"),
            _ if is_process && is_fired => Some("is supported only under a CSP or rendezvous director"),
            _ if is_inner_only && !place.is_interpreted && place.outer != Some(Domain::Unsupported) => {
                Some("is supported only under a DE, PN, SDF, SR or Ptides director")
            }
            _ => None,
        };
        match problem {
            Some(problem) => {
                self.note_bindable(element.line, format!("the class `{}` {problem}", element.class))
            }
            None => self.check_properties(entity, begins_interpreting),
        }
        if entity == ROOT && director.is_none() {
            self.problems
                .note(element.line, "the model has no director; give it one, such as a DE or a CSP director");
        }
        for director in tree.directors(entity) {
            self.check_director(director, place.outer);
        }
        self.check_modal_director(entity);

        let inner = Place {
            outer: director.map(|director| director.domain).or(place.outer).or(Some(Domain::Unsupported)),
            is_interpreted: place.is_interpreted || begins_interpreting,
            is_translated: place.is_translated && matches!(category, Category::Composite(_)),
        };
        for child in tree.children(entity, ElementKind::Entity) {
            if category == Category::Machine && tree[child].class == classes::STATE {
                self.check_properties(child, false);
                continue;
            }
            if matches!(category, Category::Actor | Category::Machine) {
                let problem = format!("`{}` is no composite, so it can hold no such entity", element.name);
                self.problems.note(tree[child].line, problem);
            }
            self.visit(child, inner);
        }
    }

    /// An SDF or SR composite under one of tryst's own directors becomes a dataflow composite if it can, so that its
    /// actors stay actors of the model.
    fn needs_inner_directors(&self, composite: ElementId, director: Director) -> bool {
        match director.domain {
            Domain::Sdf | Domain::Sr
                if composite != ROOT && !classes::is_metro_form(self.tree[director.element].class) =>
            {
                self.holds_inner_parts(composite)
            }
            Domain::SystemC | Domain::Unsupported => false,
            domain => !domain.is_native(),
        }
    }

    fn holds_inner_parts(&self, composite: ElementId) -> bool {
        let unbound = self
            .tree
            .children(composite, ElementKind::Entity)
            .filter(|&child| self.binding_of(child).is_none());
        unbound.into_iter().any(|child| {
            let class = self.tree[child].class;
            classes::is_machine(class)
                || ActorClass::named(class).is_some_and(|class| class.is_inner_only)
                || self.tree.director(child).is_some()
                || self.holds_inner_parts(child)
        })
    }

    /// A modal model picks its director by a parameter.
    fn check_modal_director(&mut self, entity: ElementId) {
        let tree = self.tree;
        let given =
            tree.property(entity, "directorClass").filter(|_| classes::is_modal_model(tree[entity].class));
        if let Some(given) = given.map(|id| &tree[id]).filter(|given| !given.is_blank()) {
            let class = given.value.unwrap_or_default().trim();
            if Domain::of_director(class) != Some(Domain::Modal) {
                self.note_bindable(given.line, format!("the director `{class}` is not supported"));
            }
        }
    }

    /// The binding that replaces an entity. One by path wins over one by class, and a later one over an
    /// earlier.
    fn binding_of(&self, entity: ElementId) -> Option<usize> {
        if entity == ROOT {
            return None;
        }
        let class = self.tree[entity].class;
        let names = [&self.tree.path(entity), class, class.rsplit('.').next().unwrap_or(class)];
        names.into_iter().find_map(|name| self.bound_names.iter().rposition(|bound| *bound == name))
    }

    fn check_bindings_apply(&mut self) {
        for (binding, name) in self.bound_names.iter().enumerate() {
            if self.entities.categories.values().any(|category| *category == Category::Script(binding)) {
                continue;
            }
            let entities = self.entities.categories.keys().filter(|&&id| id != ROOT);
            let names = entities.flat_map(|&id| [self.tree.path(id), self.tree[id].class.to_owned()]);
            let names: IndexSet<_> = names.filter(|known| known != name).collect();
            let hint = mistake::hint(name, names.iter().map(String::as_str));
            self.problems.note(0, format!("`--bind {name}` applies to no actor; {hint}"));
        }
    }

    /// Notes a problem that binding a script would solve.
    fn note_bindable(&mut self, line: u32, message: String) {
        self.problems.suggests_binding = true;
        self.problems.note(line, message);
    }

    /// CSP, rendezvous and Metro II may direct only the whole model.
    fn check_director(&mut self, director: Director, outer: Option<Domain>) {
        let place = match (director.domain, outer) {
            (Domain::Unsupported, _) => "",
            (Domain::SystemC, outer) if outer != Some(Domain::Metro) => {
                " here, only directly under a Metro II director"
            }
            (domain, Some(_)) if domain.is_native() => " for a composite, only for a whole model",
            _ => return,
        };
        let element = &self.tree[director.element];
        self.problems.suggests_binding |= outer.is_some();
        self.problems.note(element.line, format!("the director `{}` is not supported{place}", element.class));
    }

    /// Notes ports, relations and properties whose behaviour the translation would otherwise drop silently.
    fn check_properties(&mut self, entity: ElementId, begins_interpreting: bool) {
        let tree = self.tree;
        let connections =
            tree.children(entity, ElementKind::Port).chain(tree.children(entity, ElementKind::Relation));
        for id in connections.clone() {
            let class = tree[id].class;
            if !classes::is_plain_connection(class) {
                self.note_bindable(tree[id].line, format!("the class `{class}` is not supported by tryst"));
            }
            if let Some(default) = tree.property(id, "defaultValue")
                && !tree[default].is_blank()
            {
                self.problems.note(tree[default].line, "a port's `defaultValue` is not supported by tryst");
            }
        }
        for id in connections.chain([entity]).flat_map(|owner| tree.children(owner, ElementKind::Property)) {
            let class = tree[id].class;
            let is_understood = classes::is_type_declaration(tree[id].name, class)
                || classes::is_parameter(class)
                || class == classes::THROTTLE
                || class == classes::EXPECTED_ERROR && entity == ROOT && begins_interpreting
                || Domain::of_director(class).is_some();
            if !is_understood {
                self.problems.note(tree[id].line, format!("the attribute class `{class}` is not supported"));
            }
        }
    }
}
