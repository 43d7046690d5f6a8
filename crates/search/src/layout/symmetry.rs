//! Finds the differences between designs that cannot matter, so that such designs count once.

use rustc_hash::FxHashSet;
use tryst_common::mapping::{AFFINITY, Rule, THRESHOLD};
use tryst_common::model::ActorId;
use tryst_common::value::Table;

use super::Layout;
use super::placing::Placing;
use super::work::scheduling_of;

/// `figures` are those that the goals name.
pub fn fill_in(layout: &mut Layout, placing: &Placing, figures: &[String]) {
    let model = placing.jobs.model;
    let mut keys = FxHashSet::default();
    for job in placing.entries.keys() {
        collect_keys(&model.settings_of(job.actor).params, &mut keys);
    }
    let marked = marked_resources(placing, figures);
    for processor in 0..layout.processors.len() {
        let are_alike = |other: &usize| {
            let pair = [processor, *other].map(|own| placing.resources[own]);
            let [first, second] = pair.map(|resource| model.group_of(resource));
            let types = [first.processor_type(), second.processor_type()];
            pair.iter().all(|resource| !marked.contains(resource))
                && ["processor", "bus", "memory", "can"]
                    .iter()
                    .any(|&kind| first.is_of_kind(&[kind]) && second.is_of_kind(&[kind]))
                && model.settings_of(pair[0]).params == model.settings_of(pair[1]).params
                && (types[0] == types[1] || types.iter().all(|name| !keys.contains(name)))
                && layout.units.iter().all(|unit| {
                    unit.allowed.binary_search(&processor).is_ok()
                        == unit.allowed.binary_search(other).is_ok()
                })
        };
        layout.processors[processor].class = (0..processor).find(are_alike).unwrap_or(processor);
    }
    let compares_across = ["threshold", THRESHOLD, AFFINITY].iter().any(|key| keys.contains(key));
    layout.are_priorities_local = !compares_across && meet_only_at_processors(placing);
}

/// Adds the keys of a table, and of those inside it. A task names a type of processor by such a key.
fn collect_keys<'a>(table: &'a Table, keys: &mut FxHashSet<&'a str>) {
    keys.extend(table.named().map(|(key, _)| key));
    for inner in table.iter().filter_map(|(_, value)| value.as_table()) {
        collect_keys(inner, keys);
    }
}

/// The resources that something tells from all others: a line that stays, a channel, a cost or a figure.
fn marked_resources(placing: &Placing, figures: &[String]) -> FxHashSet<ActorId> {
    let (jobs, model) = (placing.jobs, placing.jobs.model);
    let mut marked: FxHashSet<_> =
        model.channels.iter().flat_map(|channel| [channel.from.actor, channel.to.actor]).collect();
    for (job, lines) in &jobs.lines {
        let moves_freely = placing.entries.get(job).is_some_and(|entry| entry.is_placed)
            && lines.iter().all(|line| line.terms == lines[0].terms);
        marked.extend(lines.iter().filter(|_| !moves_freely).map(|line| line.resource));
    }
    let other_lines =
        model.mapping.iter().filter(|line| line.rule != Rule::Together || line.events.len() != 2);
    let of_created =
        model.group_constraints.iter().filter(|_| model.groups.iter().any(|group| group.rewires));
    let fixed = other_lines.chain(of_created.map(|line| &line.constraint));
    marked.extend(fixed.flat_map(|line| &line.events).map(|event| event.actor));
    for &resource in &placing.resources {
        let prefix = format!("{}.", model.name(resource));
        let mut judged = figures.iter().chain(model.requirements.iter().map(|own| &own.figure));
        let has_costs = model.costs.iter().any(|row| row.group == model.actor(resource).group);
        if has_costs || judged.any(|figure| figure.starts_with(&prefix)) {
            marked.insert(resource);
        }
    }
    marked
}

/// Whether each free priority is compared only with other free ones, at a built-in processor.
fn meet_only_at_processors(placing: &Placing) -> bool {
    let (jobs, model) = (placing.jobs, placing.jobs.model);
    let ranked: FxHashSet<_> =
        placing.entries.iter().filter(|(_, entry)| entry.is_ranked).map(|(job, _)| job.actor).collect();
    let has_other_jobs = jobs.lines.iter().any(|(job, lines)| match placing.entries.get(job) {
        Some(entry) => {
            !entry.is_placed && lines.len() > 1
                || lines.iter().any(|line| line.terms.is_some_and(|terms| terms.get(THRESHOLD).is_some()))
        }
        None => {
            ranked.contains(&job.actor) || lines.iter().any(|line| placing.resources.contains(&line.resource))
        }
    });
    !has_other_jobs
        && placing.entries.values().all(|entry| entry.is_ranked)
        && model.mapping.iter().all(|line| line.rule == Rule::Together && line.events.len() == 2)
        && placing.resources.iter().all(|&resource| scheduling_of(model, resource).is_some())
}
