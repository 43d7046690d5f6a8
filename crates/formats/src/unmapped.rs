//! Warns of tasks that have a cost, and that the mapping leaves off the model's processors.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use tryst_common::mapping::{FIRE_BEGIN, Rule};
use tryst_common::model::{ActorId, Model, TASK_KINDS};

/// There is one warning for each event of a `count`, which names its first such actor.
pub fn warn_of_unmapped_costs(model: &mut Model) {
    if model.first_processor().is_none() {
        return;
    }
    let meetings = model.mapping.iter().filter(|line| line.rule == Rule::Together);
    let mapped: FxHashSet<_> =
        meetings.flat_map(|line| &line.events).map(|event| (event.actor, &*event.event)).collect();
    // A send's cost is a bus's business.
    let outputs: FxHashSet<_> = model
        .channels
        .iter()
        .map(|channel| (channel.from.actor, &**model.port_name(channel.from.port)))
        .collect();
    let mut timed_rows = BTreeMap::<_, Vec<_>>::new();
    for row in model
        .costs
        .iter()
        .filter(|row| row.terms.get("time").is_some_and(|time| time.as_float() != Some(0.0)))
    {
        timed_rows.entry((row.group, row.index)).or_default().push(&*row.event);
    }

    let mut unmapped = BTreeMap::new();
    for (actor, spec) in
        (0 as ActorId..).zip(&model.actors).filter(|&(actor, _)| !mapped.contains(&(actor, FIRE_BEGIN)))
    {
        let own_cost = model.traits_of(actor).params.get("cost").filter(|cost| cost.as_float() != Some(0.0));
        let firing =
            (own_cost.is_some() && model.group_of(actor).is_of_kind(&TASK_KINDS)).then_some(FIRE_BEGIN);
        let rows =
            [None, Some(spec.index)].into_iter().filter_map(|index| timed_rows.get(&(spec.group, index)));
        for event in rows.flatten().copied().chain(firing) {
            if !mapped.contains(&(actor, event)) && !outputs.contains(&(actor, event)) {
                unmapped.entry((spec.group, event)).or_insert(actor);
            }
        }
    }
    let warnings: Vec<_> =
        unmapped.into_iter().filter_map(|((_, event), actor)| model.unmapped_warning(actor, event)).collect();
    model.warnings.extend(warnings);
}
