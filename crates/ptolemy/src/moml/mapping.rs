//! A Metro II mapping file, with its actors under the names that they have in tryst.

use rustc_hash::FxHashMap;
use tryst_formats::document::Item;
use tryst_formats::source::Source;

use super::graph::{Body, Graph};
use super::tables::At;
use super::tree::Tree;
use super::xml::DEEPEST;

/// What names no actor is left as it is, for the reader of mappings to explain.
pub fn lines(file: &Source, tree: &Tree, graphs: &[Graph]) -> Vec<Item> {
    let (mut names, mut unvisited) = (FxHashMap::default(), vec![(graphs.len() - 1, String::new())]);
    while let Some((graph, prefix)) = unvisited.pop() {
        for node in &graphs[graph].nodes {
            names.extend(node.entity.map(|entity| (tree.path(entity), format!("{prefix}{}", node.name))));
            if let Body::Composite(inner) = node.body {
                unvisited.push((inner, format!("{prefix}{}.", node.name)));
            }
        }
    }
    let rename = |event: &str| {
        let event = event.trim_matches(|c: char| c.is_whitespace() || c == '"');
        let path = event.strip_prefix('.').unwrap_or(event);
        let ends = path.match_indices('.').map(|(end, _)| end).take(DEEPEST).chain([path.len()]);
        let actor = ends.filter_map(|end| Some((names.get(&path[..end])?, &path[end..]))).last();
        actor.map_or_else(|| event.to_owned(), |(actor, rest)| format!("{actor}{rest}"))
    };
    let written =
        file.lines().filter(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let renamed = written.map(|(at, line)| {
        let events: Vec<_> =
            line.split([',', ';', '\t']).map(rename).filter(|event| !event.is_empty()).collect();
        At(file, at.line).plain("mapping", events.join(", "))
    });
    renamed.collect()
}
