//! Finds the settings of `[model]` in the parameters of the model's director.

use crate::classes::Domain;
use crate::moml::graph::{Body, Graph};
use crate::moml::problems::{Checked, Problem};
use crate::moml::read::tree::ROOT;
use crate::moml::resolve::evaluated::Evaluated;
use crate::moml::translation::Translation;

/// Each key of `[model]` with its value, except for `mapping`. `graph` is the model's own.
pub fn of_model(translation: &mut Translation, graph: &Graph) -> Checked<Vec<(&'static str, Evaluated)>> {
    let Translation { tree, entities, parameters, .. } = translation;
    let director = graph.director;
    if let Some(flag) = parameters.optional(ROOT, "enableBackwardTypeInference")? {
        let line = flag.line.unwrap_or(0);
        if parameters.fold(flag) != false.into() {
            return Err(Problem::at(line, "backward type inference is not supported by tryst"));
        }
    }
    let mut settings = vec![("name", Evaluated::constant(tree[ROOT].name))];
    // Each key, with the owner and the name of a parameter that gives it. Of two for one key, the first wins.
    let mut sources = Vec::new();
    // An inner director stops by itself.
    if !entities.is_interpreted(ROOT) {
        sources.push(("stop_time", director.element, "stopTime"));
    }
    // All the directors of a model share one resolution.
    let has_inner_directors = graph.vertices.iter().any(|vertex| vertex.is_interpreted());
    for owner in entities.composites().filter(|&owner| owner == ROOT || has_inner_directors) {
        for director in tree.directors(owner) {
            let clock = tree.property(director.element, "localClock").unwrap_or(director.element);
            sources.extend([
                ("resolution", director.element, "timeResolution"),
                ("resolution", clock, "globalTimeResolution"),
            ]);
        }
    }
    if director.domain == Domain::Metro {
        // The inner directors propose their events in any case, and a script that stands in for one of their actors
        // must not.
        let is_member = |entity| !tree.outward(entity).any(|outer| entities.is_interpreted(outer));
        let mut members =
            graph.vertices.iter().filter(|vertex| !matches!(vertex.body, Body::Kind(crate::systemc::KIND)));
        if members.any(|vertex| vertex.entity.is_some_and(is_member)) {
            settings.push(("director", Evaluated::constant("metro2")));
        }
        settings.push(("matching", Evaluated::constant("ptolemy")));
        sources.extend([
            ("iterations", director.element, "iterations"),
            ("print_trace", director.element, "printTrace"),
            ("print_debug", director.element, "printDebug"),
        ]);
    }
    for (key, owner, name) in sources {
        let Some(given) = parameters.optional(owner, name)? else { continue };
        if let Some(text) = given.value.as_str() {
            return Err(Problem::at(
                given.line.unwrap_or(0),
                format!("`{name}` cannot be the text `{text:.40}`"),
            ));
        }
        let is_unlimited = key == "stop_time"
            && given.value.as_float().is_some_and(|time| time <= 0.0 || time.is_infinite());
        if is_unlimited {
            // Leaving the key out depends on the value, so the value must not change.
            parameters.fold(given);
        } else if settings.iter().all(|(taken, _)| *taken != key) {
            settings.push((key, given));
        }
    }
    Ok(settings)
}
