//! What each entity of a model is to tryst. It notes every class and director that tryst does not have.

use indexmap::IndexMap;
use tryst_common::mistake;

use super::classes::{self, Class, Director};
use super::problems::Problems;
use super::tree::{Id, ROOT, Sort, Tree};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Actor,
    /// With the position of its binding.
    Bound(usize),
    Composite(Option<(Id, Director)>),
    Unknown,
}

pub struct Roles(IndexMap<Id, Role>);

struct Survey<'a> {
    tree: &'a Tree<'a>,
    bound: &'a [&'a str],
    problems: &'a mut Problems,
    roles: IndexMap<Id, Role>,
}

impl Roles {
    /// `bound` names what scripts stand in for: entities by their paths, or classes by their whole or last names.
    pub fn survey(tree: &Tree, bound: &[&str], problems: &mut Problems) -> Self {
        let mut survey = Survey { tree, bound, problems, roles: IndexMap::new() };
        survey.visit(ROOT, None, true);
        let roles = survey.roles;
        for (position, name) in bound.iter().enumerate() {
            if !roles.values().any(|role| *role == Role::Bound(position)) {
                let names = roles.keys().skip(1).flat_map(|&id| [tree.path(id), tree[id].class.to_owned()]);
                let names: indexmap::IndexSet<_> = names.filter(|known| known != name).collect();
                let hint = mistake::hint(name, names.iter().map(String::as_str));
                problems.note(0, format!("`--bind {name}` applies to no actor; {hint}"));
            }
        }
        Self(roles)
    }

    pub fn of(&self, entity: Id) -> Role {
        self.0.get(&entity).copied().unwrap_or(Role::Unknown)
    }

    pub fn all(&self) -> impl Iterator<Item = (Id, Role)> {
        self.0.iter().map(|(&id, &role)| (id, role))
    }

    pub fn composites(&self) -> impl Iterator<Item = Id> {
        self.0.iter().filter(|(_, role)| matches!(role, Role::Composite(_))).map(|(&id, _)| id)
    }
}

impl Survey<'_> {
    fn binding(&self, entity: Id) -> Option<usize> {
        let class = self.tree[entity].class;
        let names = [&self.tree.path(entity), class, class.rsplit('.').next().unwrap_or(class)];
        names
            .into_iter()
            .find_map(|name| self.bound.iter().rposition(|bound| *bound == name))
            .filter(|_| entity != ROOT)
    }

    /// Inside what is unknown, it only goes on listing what is.
    fn visit(&mut self, entity: Id, outer: Option<Director>, is_reached: bool) {
        let (tree, element) = (self.tree, &self.tree[entity]);
        let director = tree.directors(entity).last();
        let role = match (self.binding(entity).filter(|_| is_reached), Class::named(element.class)) {
            (Some(binding), _) => Role::Bound(binding),
            _ if classes::is_composite(element.class) => Role::Composite(director),
            (_, Some(_)) if entity != ROOT => Role::Actor,
            _ => Role::Unknown,
        };
        self.roles.extend(is_reached.then_some((entity, role)));
        match role {
            Role::Bound(_) => return,
            Role::Unknown => {
                self.lacks(element.line, format!("the class `{}` is not supported", element.class))
            }
            Role::Actor
                if Class::named(element.class).is_some_and(|class| class.is_process)
                    && outer.is_some_and(|outer| !outer.has_rendezvous() && outer != Director::Other) =>
            {
                self.lacks(
                    element.line,
                    format!(
                        "the class `{}` is supported only under a CSP or rendezvous director",
                        element.class
                    ),
                );
            }
            _ => self.check_properties(entity),
        }
        if entity == ROOT && director.is_none() {
            self.problems
                .note(element.line, "the model has no director; give it a CSP, rendezvous or Metro II one");
        }
        for (id, director) in tree.directors(entity) {
            self.check_director(id, director, outer);
        }
        let inner = director.map(|(_, director)| director).or(outer).or(Some(Director::Other));
        for child in tree.children(entity, Sort::Entity) {
            if role == Role::Actor {
                self.problems.note(
                    tree[child].line,
                    format!("`{}` is no composite, so it can hold no entity", element.name),
                );
            }
            self.visit(child, inner, is_reached && matches!(role, Role::Composite(_)));
        }
    }

    fn lacks(&mut self, line: u32, message: String) {
        self.problems.suggests_binding = true;
        self.problems.note(line, message);
    }

    fn check_director(&mut self, id: Id, director: Director, outer: Option<Director>) {
        let place = match (director, outer) {
            (Director::Other, _) => "",
            (Director::Sdf | Director::Sr, None) => " for a whole model, only for a composite",
            (Director::Sdf | Director::Sr, Some(Director::Sdf | Director::Sr)) => {
                " under an SDF or SR director"
            }
            (Director::Sdf | Director::Sr, _) | (_, None) => return,
            _ => " for a composite, only for a whole model",
        };
        self.problems.suggests_binding |= outer.is_some();
        self.problems.note(
            self.tree[id].line,
            format!("the director `{}` is not supported{place}", self.tree[id].class),
        );
    }

    fn check_properties(&mut self, entity: Id) {
        let tree = self.tree;
        let connections = tree.children(entity, Sort::Port).chain(tree.children(entity, Sort::Relation));
        for id in connections.clone() {
            let (class, default) = (tree[id].class, tree.property(id, "defaultValue").map(|id| &tree[id]));
            if !classes::is_plain_connection(class) {
                self.lacks(tree[id].line, format!("the class `{class}` is not supported by tryst"));
            }
            if let Some(default) =
                default.filter(|default| !default.value.unwrap_or_default().trim().is_empty())
            {
                self.problems.note(default.line, "a port's `defaultValue` is not supported by tryst");
            }
        }
        for id in connections.chain([entity]).flat_map(|owner| tree.children(owner, Sort::Property)) {
            let (name, class) = (tree[id].name, tree[id].class);
            if !classes::is_type(name, class)
                && !classes::is_parameter(class)
                && Director::named(class).is_none()
            {
                self.problems.note(tree[id].line, format!("the attribute class `{class}` is not supported"));
            }
        }
    }
}
