//! Works out the ceiling of each lock that asks for one and states none: the highest priority among its users.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::mapping::{CEILING, FIRE_BEGIN, Rule, term};
use tryst_common::model::{ActorId, Model};
use tryst_common::value::{Key, Value};

pub fn fill_in(model: &mut Model) {
    let is_unstated = |position: &usize| {
        let line = &model.mapping[*position];
        let ceiling = line.terms.as_ref().and_then(|terms| terms.get(CEILING));
        line.rule == Rule::Exclusive && ceiling.and_then(Value::as_bool).is_some()
    };
    let unstated: Vec<_> = (0..model.mapping.len()).filter(is_unstated).collect();
    if unstated.is_empty() {
        return;
    }
    let on_lines = priorities_on_lines(model);
    for position in unstated {
        let users = model.mapping[position].events.iter().map(|event| event.actor);
        let priorities =
            users.map(|actor| on_lines.get(&actor).copied().or_else(|| own_priority(model, actor)));
        let ceiling = priorities.map(Option::unwrap_or_default).fold(f64::MIN, f64::max);
        model.mapping[position].terms =
            Some(Arc::new([(Key::from(CEILING), ceiling.into())].into_iter().collect()));
    }
}

/// For each actor: the highest priority that a line gives its firings.
fn priorities_on_lines(model: &Model) -> FxHashMap<ActorId, f64> {
    let mut highest = FxHashMap::default();
    for line in &model.mapping {
        let Some(priority) = term(&line.terms, "priority") else { continue };
        for event in line.events.iter().filter(|event| event.event == FIRE_BEGIN) {
            let known = highest.entry(event.actor).or_insert(priority);
            *known = priority.max(*known);
        }
    }
    highest
}

/// The priority of an actor's firings in the cost table, or else in its parameters.
fn own_priority(model: &Model, actor: ActorId) -> Option<f64> {
    let in_table = model.costs_of(actor, FIRE_BEGIN).find_map(|row| row.terms.get("priority"));
    in_table.or_else(|| model.settings_of(actor).params.get("priority"))?.as_float()
}
