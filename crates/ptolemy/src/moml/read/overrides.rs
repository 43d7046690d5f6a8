//! Applies `--set` to a tree, as if the file had given the value.

use tryst_common::mistake;

use super::tree::{ElementKind, ROOT, Tree};
use crate::classes::{Domain, is_parameter};
use crate::moml::problems::{Checked, Problem};

/// The parameters of the model's director that can be set by their names alone.
const DIRECTOR_PARAMETERS: [&str; 6] =
    ["iterations", "stopTime", "timeResolution", "printTrace", "printDebug", "mappingFileName"];

/// `path` is the name of a parameter of the model or of its director, or the dotted path of any other
/// parameter. `bound_names` are the entities that something stands in for.
pub fn apply<'a>(tree: &mut Tree<'a>, path: &'a str, value: &'a str, bound_names: &[&str]) -> Checked<()> {
    let found = tree.split_path(ROOT, path);
    if let Some((owner, name)) = found
        && (tree.property(owner, name).is_some_and(|id| is_parameter(tree[id].class))
            || Domain::of_director(tree[owner].class).is_some_and(|domain| domain.parameters().contains(&name))
            // An FMU needs a `step`, which the composite that it stands in for does not have.
            || name == "step" && bound_names.contains(&&*tree.path(owner)))
    {
        return tree.set(owner, name, value);
    }
    if let Some(director) = tree.director(ROOT)
        && DIRECTOR_PARAMETERS.contains(&path)
    {
        return tree.set(director.element, path, value);
    }
    let (owner, name) = found.unwrap_or((ROOT, path));
    let parameters = tree.children(owner, ElementKind::Property).filter(|&id| is_parameter(tree[id].class));
    let mut known: Vec<_> = parameters.map(|id| tree[id].name).collect();
    if owner == ROOT {
        known.extend(DIRECTOR_PARAMETERS);
    }
    let hint = mistake::hint(name, known);
    Err(Problem::at(0, format!("cannot set `{path}`, which is no parameter; {hint}")))
}
