//! Rewrites a Metro II mapping file to use the names that its actors have in tryst.

use rustc_hash::FxHashMap;
use tryst_formats::document::{Item, ItemMaker};
use tryst_formats::source::Source;

use crate::moml::graph::{Body, Graph};
use crate::moml::read::tree::Tree;
use tryst_formats::xml::DEEPEST;

/// The lines for the key `mapping`. A name that fits no actor is left as it is, for the reader of mappings to
/// report.
pub fn translate(file: &Source, tree: &Tree, graphs: &[Graph]) -> Vec<Item> {
    let names = names_by_path(tree, graphs);
    let mut lines = Vec::new();
    for (at, line) in file.lines() {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        let events = line.split([',', ';', '\t']).map(|event| rename(event, &names));
        let events: Vec<_> = events.filter(|event| !event.is_empty()).collect();
        lines.push(ItemMaker::new(file, at.line).plain("mapping", events.join(", ")));
    }
    lines
}

/// The full name in tryst of each entity, by its path in Ptolemy II.
fn names_by_path(tree: &Tree, graphs: &[Graph]) -> FxHashMap<String, String> {
    let mut names = FxHashMap::default();
    let mut unvisited = vec![(graphs.len() - 1, String::new())];
    while let Some((graph, prefix)) = unvisited.pop() {
        for vertex in &graphs[graph].vertices {
            if let Some(entity) = vertex.entity {
                names.insert(tree.path(entity), format!("{prefix}{}", vertex.name));
            }
            if let Body::Composite(inner) = vertex.body {
                unvisited.push((inner, format!("{prefix}{}.", vertex.name)));
            }
        }
    }
    names
}

/// Replaces the longest start of an event's dotted name that is the path of an entity.
fn rename(event: &str, names: &FxHashMap<String, String>) -> String {
    let event = event.trim_matches(|c: char| c.is_whitespace() || c == '"');
    let path = event.strip_prefix('.').unwrap_or(event);
    let ends = path.match_indices('.').map(|(end, _)| end).take(DEEPEST).chain([path.len()]);
    match ends.filter_map(|end| Some((names.get(&path[..end])?, &path[end..]))).last() {
        Some((actor, rest)) => format!("{actor}{rest}"),
        None => event.to_owned(),
    }
}
