//! Rewrites a Metro II mapping file to use the names that its actors have in tryst.

use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_formats::document::{Item, ItemMaker};
use tryst_formats::source::{Loaded, Mistake, Source};
use tryst_formats::xml::DEEPEST;

use crate::classes::{Domain, event_name};
use crate::moml::graph::{Body, Graph, Vertex};
use crate::moml::read::tree::{ROOT, Tree};

const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// The items for the keys `mapping` and `left_out`.
#[derive(Default)]
pub struct Mapping {
    pub lines: Vec<Item>,
    pub left_out: Vec<Item>,
}

/// The vertex of each entity with its full name in tryst, by its path in Ptolemy II.
type Actors<'a> = FxHashMap<String, (String, &'a Vertex)>;

/// A name that fits no actor is left as it is, for the reader of mappings to report.
///
/// A file that the model itself names may have lines from before its actors or events were renamed. Ptolemy II passes
/// over those, and with `passes_over_stale` so does this, if neither of a line's two events exists.
pub fn translate(file: &Source, tree: &Tree, graphs: &[Graph], passes_over_stale: bool) -> Loaded<Mapping> {
    let actors = actors_by_path(tree, graphs);
    let has_inner_directors = actors.values().any(|(_, vertex)| vertex.is_interpreted());
    // A SystemC program names its events without the composite that runs it.
    let mut programs = actors.values().filter(|(_, vertex)| {
        vertex
            .entity
            .and_then(|entity| tree.director(entity))
            .is_some_and(|director| director.domain == Domain::SystemC)
    });
    let program = programs.next().filter(|_| programs.next().is_none()).map(|(name, _)| name);

    let mut mapping = Mapping::default();
    for (at, line) in file.lines() {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        // Ptolemy II's names may have spaces, so those separate events only on a line that has no other separator.
        let is_spaced = has_inner_directors && !line.contains(SEPARATORS);
        let written = line
            .split(|c| SEPARATORS.contains(&c) || is_spaced && c == ' ')
            .map(|event| event.trim_matches(|c: char| c.is_whitespace() || c == '"'));
        let written: Vec<_> = written.filter(|event| !event.is_empty()).collect();
        let found: Vec<_> = written.iter().map(|event| find(event, tree, &actors)).collect();
        let make = ItemMaker::new(file, at.line);
        let is_stale = |found: &Option<(&str, &Vertex, &str)>| match found {
            Some((_, vertex, event)) => {
                event.contains("POSTFIRE_") || event.contains("PREFIRE_") || check(vertex, event).is_err()
            }
            None => program.is_none(),
        };
        if passes_over_stale && has_inner_directors && found.len() == 2 && found.iter().all(is_stale) {
            mapping.left_out.push(
                make.plain("left_out", format!("{at}: a mapping of two events that the model does not have")),
            );
            continue;
        }
        // A line that names no actor at all may be a title.
        let program = program.filter(|_| found.iter().any(Option::is_some));
        let mut events = Vec::new();
        for (written, found) in written.into_iter().zip(found) {
            events.push(match (found, program) {
                (Some((actor, vertex @ Vertex { body: Body::Interpreted(_), .. }, event)), _) => {
                    check(vertex, event).map_err(|problem| Mistake::at(&at, problem))?;
                    format!("{actor}{}", event_name(event))
                }
                (Some((actor, _, event)), _) => format!("{actor}{event}"),
                (None, Some(program)) if !written.starts_with('.') && !written.contains(['=', ':']) => {
                    format!("{program}.{}", event_name(written))
                }
                (None, _) => written.to_owned(),
            });
        }
        mapping.lines.push(make.plain("mapping", events.join(", ")));
    }
    Ok(mapping)
}

/// Checks an event of a composite under the inner directors. `event` has its dot before it.
fn check(vertex: &Vertex, event: &str) -> Result<(), String> {
    let Body::Interpreted(composite) = &vertex.body else { return Ok(()) };
    let event = event_name(event.strip_prefix('.').unwrap_or("FIRE_BEGIN"));
    if composite.events.contains(&event) {
        return Ok(());
    }
    let hint = mistake::hint(&event, composite.events.iter().map(String::as_str));
    Err(format!("`{}` has no event `{event}`; {hint}", vertex.name))
}

fn actors_by_path<'a>(tree: &Tree, graphs: &'a [Graph]) -> Actors<'a> {
    let mut actors = Actors::default();
    let mut unvisited = vec![(graphs.len() - 1, String::new())];
    while let Some((graph, prefix)) = unvisited.pop() {
        for vertex in &graphs[graph].vertices {
            if let Some(entity) = vertex.entity {
                actors.insert(tree.path(entity), (format!("{prefix}{}", vertex.name), vertex));
            }
            if let Body::Composite(inner) = vertex.body {
                unvisited.push((inner, format!("{prefix}{}.", vertex.name)));
            }
        }
    }
    actors
}

/// Finds the longest start of an event's dotted name that is the path of an entity. Gives its name in tryst, its vertex
/// and the rest. Some of Ptolemy II's directors put the model's name first.
fn find<'a>(event: &'a str, tree: &Tree, actors: &'a Actors) -> Option<(&'a str, &'a Vertex, &'a str)> {
    let whole = event.strip_prefix('.').unwrap_or(event);
    let within_model = whole.strip_prefix(tree[ROOT].name).and_then(|rest| rest.strip_prefix('.'));
    [whole].into_iter().chain(within_model).find_map(|path| {
        let ends = path.match_indices('.').map(|(end, _)| end).take(DEEPEST).chain([path.len()]);
        let ((name, vertex), rest) =
            ends.filter_map(|end| Some((actors.get(&path[..end])?, &path[end..]))).last()?;
        Some((&**name, *vertex, rest))
    })
}
