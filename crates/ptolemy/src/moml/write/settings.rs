//! Finds the settings of `[model]` in the parameters of the model's director.

use crate::moml::classes::Domain;
use crate::moml::problems::{Checked, Problem};
use crate::moml::read::tree::{Director, ROOT, Tree};
use crate::moml::resolve::evaluated::Evaluated;
use crate::moml::resolve::parameters::Parameters;

/// Each key of `[model]` with its value, except for `mapping`.
pub fn of_model(
    tree: &Tree,
    parameters: &mut Parameters,
    director: Director,
) -> Checked<Vec<(&'static str, Evaluated)>> {
    if let Some(flag) = parameters.optional(ROOT, "enableBackwardTypeInference")? {
        let line = flag.line.unwrap_or(0);
        if parameters.fold(flag) != false.into() {
            return Err(Problem::at(line, "backward type inference is not supported by tryst"));
        }
    }
    let mut settings = vec![("name", Evaluated::constant(tree[ROOT].name))];
    let clock = tree.property(director.element, "localClock").unwrap_or(director.element);
    // Each key, with the owner and the name of a parameter that gives it. Of two for one key, the first wins.
    let mut sources = vec![
        ("stop_time", director.element, "stopTime"),
        ("resolution", director.element, "timeResolution"),
        ("resolution", clock, "globalTimeResolution"),
    ];
    if director.domain == Domain::Metro {
        settings.push(("director", Evaluated::constant("metro2")));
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
