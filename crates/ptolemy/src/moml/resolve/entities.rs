//! Decides how each entity is translated, and notes every class and director that tryst does not support.

use indexmap::{IndexMap, IndexSet};
use tryst_common::mistake;

use crate::moml::classes::{self, ActorClass, Domain};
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
    Unsupported,
}

/// The category of the model and of each entity that is reached from it through composites, in the order of
/// the file.
pub struct Entities(IndexMap<ElementId, Category>);

impl Entities {
    /// `bound_names` says what each binding replaces: an entity by its path, or a class by its full or last
    /// name.
    pub fn classify(tree: &Tree, bound_names: &[&str], problems: &mut Problems) -> Self {
        let mut classifier = Classifier { tree, bound_names, problems, categories: IndexMap::new() };
        classifier.visit(ROOT, None, true);
        classifier.check_bindings_apply();
        Self(classifier.categories)
    }

    pub fn category(&self, entity: ElementId) -> Category {
        self.0.get(&entity).copied().unwrap_or(Category::Unsupported)
    }

    pub fn all(&self) -> impl Iterator<Item = (ElementId, Category)> {
        self.0.iter().map(|(&id, &category)| (id, category))
    }

    pub fn composites(&self) -> impl Iterator<Item = ElementId> {
        self.all().filter(|(_, category)| matches!(category, Category::Composite(_))).map(|(id, _)| id)
    }
}

struct Classifier<'a> {
    tree: &'a Tree<'a>,
    bound_names: &'a [&'a str],
    problems: &'a mut Problems,
    categories: IndexMap<ElementId, Category>,
}

impl Classifier<'_> {
    /// Classifies an entity and all inside it. `outer` is the domain around it, which only the model itself
    /// lacks.
    ///
    /// What is inside an unsupported entity is not translated. It is visited only so that its problems are
    /// listed too.
    fn visit(&mut self, entity: ElementId, outer: Option<Domain>, is_translated: bool) {
        let tree = self.tree;
        let element = &tree[entity];
        let director = tree.director(entity);
        let class = ActorClass::named(element.class);
        let category = match self.binding_of(entity) {
            Some(binding) if is_translated => Category::Script(binding),
            _ if classes::is_composite(element.class) => Category::Composite(director),
            _ if class.is_some() && entity != ROOT => Category::Actor,
            _ => Category::Unsupported,
        };
        if is_translated {
            self.categories.insert(entity, category);
        }

        let is_fired = matches!(outer, Some(Domain::Metro | Domain::Sdf | Domain::Sr));
        match category {
            Category::Script(_) => return,
            Category::Unsupported => {
                self.note_bindable(element.line, format!("the class `{}` is not supported", element.class))
            }
            Category::Actor if is_fired && class.is_some_and(|class| class.is_process) => {
                let problem = "is supported only under a CSP or rendezvous director";
                self.note_bindable(element.line, format!("the class `{}` {problem}", element.class));
            }
            _ => self.check_properties(entity),
        }
        if entity == ROOT && director.is_none() {
            self.problems
                .note(element.line, "the model has no director; give it a CSP, rendezvous or Metro II one");
        }
        for director in tree.directors(entity) {
            self.check_director(director, outer);
        }

        let inner = director.map(|director| director.domain).or(outer).unwrap_or(Domain::Unsupported);
        for child in tree.children(entity, ElementKind::Entity) {
            if category == Category::Actor {
                let problem = format!("`{}` is no composite, so it can hold no entity", element.name);
                self.problems.note(tree[child].line, problem);
            }
            self.visit(child, Some(inner), is_translated && matches!(category, Category::Composite(_)));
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
            if self.categories.values().any(|category| *category == Category::Script(binding)) {
                continue;
            }
            let entities = self.categories.keys().filter(|&&id| id != ROOT);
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

    /// CSP, rendezvous and Metro II may direct only the whole model. SDF and SR may direct only a composite
    /// under those.
    fn check_director(&mut self, director: Director, outer: Option<Domain>) {
        let place = match (director.domain, outer) {
            (Domain::Unsupported, _) => "",
            (Domain::Sdf | Domain::Sr, None) => " for a whole model, only for a composite",
            (Domain::Sdf | Domain::Sr, Some(Domain::Sdf | Domain::Sr)) => " under an SDF or SR director",
            (Domain::Sdf | Domain::Sr, _) | (_, None) => return,
            _ => " for a composite, only for a whole model",
        };
        let element = &self.tree[director.element];
        self.problems.suggests_binding |= outer.is_some();
        self.problems.note(element.line, format!("the director `{}` is not supported{place}", element.class));
    }

    /// Notes ports, relations and properties whose behaviour the translation would otherwise drop silently.
    fn check_properties(&mut self, entity: ElementId) {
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
                || Domain::of_director(class).is_some();
            if !is_understood {
                self.problems.note(tree[id].line, format!("the attribute class `{class}` is not supported"));
            }
        }
    }
}
