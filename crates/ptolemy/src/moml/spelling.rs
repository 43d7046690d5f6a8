//! Finds the parameters that nothing reads because their names are misspelt.

use tryst_common::mistake;

use super::actors::Translation;
use super::classes::{Class, Director, is_parameter};
use super::roles::Role;
use super::tree::{Id, ROOT, Sort};

const OF_PORTS: [&str; 8] = [
    "input",
    "output",
    "multiport",
    "defaultValue",
    "tokenConsumptionRate",
    "tokenProductionRate",
    "tokenInitProduction",
    "tokenInitConsumption",
];

impl Translation<'_> {
    /// To be called once all parameters that matter have been read.
    pub fn check_spelling(&mut self) {
        let tree = self.tree;
        for (entity, role) in self.roles.all() {
            match (role, Class::named(tree[entity].class)) {
                (Role::Actor, Some(class)) if class.is_display => {}
                (Role::Actor, Some(class)) => {
                    let known = class.defaults.keys().chain(class.texts.keys()).map(String::as_str);
                    self.check_names(entity, &known.collect::<Vec<_>>());
                }
                (Role::Composite(_), _) if entity != ROOT => self.check_names(entity, &[]),
                (Role::Composite(_), _) => {}
                _ => continue,
            }
            for (id, director) in tree.directors(entity) {
                self.check_names(id, &Director::parameters(director));
            }
            tree.children(entity, Sort::Port).for_each(|port| self.check_names(port, &OF_PORTS));
            tree.children(entity, Sort::Relation).for_each(|relation| self.check_names(relation, &["width"]));
        }
    }

    /// Without a `class`, a property can only give a value to a parameter that exists. With one it adds a parameter,
    /// which is suspect if nothing uses it and its name is nearly one of the owner's.
    fn check_names(&mut self, owner: Id, known: &[&str]) {
        let tree = self.tree;
        for id in tree.children(owner, Sort::Property) {
            let property = &tree[id];
            let is_given = is_parameter(property.class) && property.value.is_some();
            if !is_given
                || property.name.starts_with('_')
                || known.contains(&property.name)
                || self.scope.has_read(id)
            {
                continue;
            }
            let used = tree.children(owner, Sort::Property).take(100).filter(|&id| self.scope.has_read(id));
            let used = used.map(|id| tree[id].name).filter(|name| !known.contains(name));
            let (path, name) = (tree.path(owner), property.name);
            let problem = if property.class.is_empty() {
                let names: Vec<_> = known.iter().copied().chain(used).collect();
                format!("`{path}` has no parameter `{name}`; {}", mistake::hint(name, names))
            } else if let Some(near) = mistake::nearest(name, known.iter().copied()) {
                format!(
                    "nothing uses the parameter `{path}.{name}`; did you mean `{near}`? An unused parameter with so \
                     close a name is not supported by tryst"
                )
            } else {
                continue;
            };
            self.problems.note(property.line, problem);
        }
    }
}
