//! Checks that need the whole model: for ports that lack a channel, and for costs that the mapping never
//! charges.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use tryst_common::mapping::{FIRE_BEGIN, Rule};
use tryst_common::model::{ActorId, Model, TASK_KINDS};

use super::builder::Builder;
use crate::source::{Loaded, Mistake};

/// Refuses an actor that has no channel on a port that its kind requires.
pub fn check_required_ports(builder: &Builder) -> Loaded<()> {
    let model = &builder.model;
    // Each group's required ports, with the position of each name among the model's port names.
    let required_of = |group| {
        let rules =
            builder.kind_of(group).into_iter().flat_map(|kind| kind.interface().ports.iter().flatten());
        let required = rules.filter(|rule| rule.required);
        required.map(|rule| (model.port_names.get_index_of(&*rule.name), rule)).collect::<Vec<_>>()
    };
    let required: Vec<_> = (0..model.groups.len() as u32).map(required_of).collect();

    // A model may have millions of actors, so one flat list holds a flag for each required port of each
    // actor.
    let mut first_flags = Vec::with_capacity(model.actors.len());
    let mut flag_count = 0;
    for actor in &model.actors {
        first_flags.push(flag_count);
        flag_count += required[actor.group as usize].len();
    }
    let mut is_connected = vec![false; flag_count];
    for end in model.channels.iter().flat_map(|channel| [channel.from, channel.to]) {
        let ports = &required[model.actor(end.actor).group as usize];
        if let Some(position) = ports.iter().position(|(port, _)| *port == Some(end.port as usize)) {
            is_connected[first_flags[end.actor as usize] + position] = true;
        }
    }

    for (actor, spec) in (0..).zip(&model.actors) {
        let flags = &is_connected[first_flags[actor as usize]..];
        for ((_, rule), &is_connected) in required[spec.group as usize].iter().zip(flags) {
            // An actor on a Ptides platform has edges in place of channels.
            if !is_connected && !builder.platforms.has_actor(actor) {
                let port = format!("{}.{}", model.name(actor), rule.name);
                let key = if rule.is_input { "to" } else { "from" };
                let message = format!("`{port}` has no channel; add one to [[channels]] with it as `{key}`");
                return Err(Mistake::at(&model.group_of(actor).declared, message));
            }
        }
    }
    Ok(())
}

/// In a model with processors, warns of events that have a cost in time but are mapped to nothing.
///
/// A group gets one warning for each such event, which names the first of its actors that is affected.
pub fn warn_of_unmapped_costs(model: &mut Model) {
    if model.first_processor().is_none() {
        return;
    }
    let meetings = model.mapping.iter().filter(|constraint| constraint.rule == Rule::Together);
    let mapped: FxHashSet<_> =
        meetings.flat_map(|meeting| &meeting.events).map(|event| (event.actor, &*event.event)).collect();
    // The cost of a send is for a bus, so a send need not be mapped to a processor.
    let sends: FxHashSet<_> = model
        .channels
        .iter()
        .map(|channel| (channel.from.actor, &**model.port_name(channel.from.port)))
        .collect();
    let mut timed_events = BTreeMap::<_, Vec<_>>::new();
    for cost in &model.costs {
        if cost.terms.get("time").is_some_and(|time| time.as_float() != Some(0.0)) {
            timed_events.entry((cost.group, cost.index)).or_default().push(&*cost.event);
        }
    }

    let mut unmapped = BTreeMap::new();
    for (actor, spec) in (0 as ActorId..).zip(&model.actors) {
        if mapped.contains(&(actor, FIRE_BEGIN)) {
            continue;
        }
        let has_cost =
            model.settings_of(actor).params.get("cost").is_some_and(|cost| cost.as_float() != Some(0.0));
        let from_params = (has_cost && model.group_of(actor).is_of_kind(&TASK_KINDS)).then_some(FIRE_BEGIN);
        let from_table =
            [None, Some(spec.index)].into_iter().filter_map(|index| timed_events.get(&(spec.group, index)));
        for event in from_table.flatten().copied().chain(from_params) {
            if !mapped.contains(&(actor, event)) && !sends.contains(&(actor, event)) {
                unmapped.entry((spec.group, event)).or_insert(actor);
            }
        }
    }
    let warnings: Vec<_> =
        unmapped.into_iter().filter_map(|((_, event), actor)| model.unmapped_warning(actor, event)).collect();
    model.warnings.extend(warnings);
}

/// In a model with processors or buses, warns of tasks and frames that are mapped to none.
pub fn warn_of_unmapped_tasks(model: &mut Model) {
    let has_resources = model.groups.iter().any(|group| group.schedules);
    let is_rated = |actor: &ActorId| model.group_of(*actor).is_of_kind(&["dataflow"]);
    if !has_resources
        || model.tasks.is_empty() && !model.groups.iter().any(|group| group.is_of_kind(&["dataflow"]))
    {
        return;
    }
    let meetings =
        model.mapping.iter().filter(|line| line.rule == Rule::Together).flat_map(|line| &line.events);
    let mapped: FxHashSet<_> =
        meetings.filter(|event| event.event == FIRE_BEGIN).map(|event| event.actor).collect();
    let tasks =
        model.tasks.iter().map(|task| task.actor).chain((0..model.actors.len() as ActorId).filter(is_rated));
    let mut groups = FxHashSet::default();
    let unmapped = tasks.filter(|actor| !mapped.contains(actor) && groups.insert(model.actor(*actor).group));
    let warning = |actor| {
        let (at, name) = (&model.group_of(actor).declared, model.name(actor));
        format!(
            "{at}: `{name}` is mapped to no processor or bus, so it competes with nothing; add a line for it to the mapping"
        )
    };
    let warnings: Vec<_> = unmapped.map(warning).collect();
    model.warnings.extend(warnings);
}
