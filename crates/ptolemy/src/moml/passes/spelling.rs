//! Finds parameters that nothing reads because their names are misspelt.

use tryst_common::mistake;

use crate::classes::{ActorClass, is_parameter};
use crate::moml::read::tree::{ElementId, ElementKind, ROOT};
use crate::moml::resolve::entities::Category;
use crate::moml::translation::Translation;

const PORT_PARAMETERS: [&str; 8] = [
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
    /// Call this last, when every parameter that matters has been read.
    pub fn check_spelling(&mut self) {
        let tree = self.tree;
        for (entity, category) in self.entities.all() {
            match (category, ActorClass::named(tree[entity].class)) {
                (Category::Actor, Some(class)) if class.is_display => {}
                (Category::Actor, Some(class)) => {
                    let known = class.defaults.keys().chain(class.texts.keys()).map(String::as_str);
                    self.check_names(entity, &known.collect::<Vec<_>>());
                }
                (Category::Composite(_), _) if entity == ROOT => {}
                (Category::Composite(_), _) => {
                    self.check_names(entity, &["directorClass", "stateDependentCausality"])
                }
                _ => continue,
            }
            for director in tree.directors(entity) {
                let mut known = director.domain.parameters();
                // Files from before version 10 have this in place of `mappingFileName`, and Ptolemy II ignores it.
                known.extend(tree.is_from_before((10, 0, "")).then_some("mapping"));
                self.check_names(director.element, &known);
            }
            for port in tree.children(entity, ElementKind::Port) {
                self.check_names(port, &PORT_PARAMETERS);
            }
            for relation in tree.children(entity, ElementKind::Relation) {
                self.check_names(relation, &["width"]);
            }
        }
    }

    /// Notes the unread parameters of `owner` whose names are not among the `known` ones of its class.
    ///
    /// A property without a `class` can only set a parameter that exists, so it is always wrong. One with a
    /// `class` adds a parameter, and is refused only if its name is close to a known one.
    fn check_names(&mut self, owner: ElementId, known: &[&str]) {
        let tree = self.tree;
        for id in tree.children(owner, ElementKind::Property) {
            let property = &tree[id];
            let name = property.name;
            let is_given = is_parameter(property.class) && property.value.is_some();
            if !is_given
                || name.starts_with('_')
                || known.contains(&name)
                || self.parameters.has_read(id)
                || self.names_read.contains(name)
            {
                continue;
            }
            let path = tree.path(owner);
            if property.class.is_empty() {
                let read = tree
                    .children(owner, ElementKind::Property)
                    .take(100)
                    .filter(|&id| self.parameters.has_read(id));
                let added = read.map(|id| tree[id].name).filter(|name| !known.contains(name));
                let hint = mistake::hint(name, known.iter().copied().chain(added).collect::<Vec<_>>());
                self.problems.note(property.line, format!("`{path}` has no parameter `{name}`; {hint}"));
            } else if let Some(near) = mistake::nearest(name, known.iter().copied()) {
                let problem = format!(
                    "nothing uses the parameter `{path}.{name}`; did you mean `{near}`? An unused parameter with so \
                     close a name is not supported by tryst"
                );
                self.problems.note(property.line, problem);
            }
        }
    }
}
