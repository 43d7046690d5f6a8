//! The designs that a search begins with: the model's own, and those that heuristics suggest.

use fastrand::Rng;
use itertools::Itertools;

use crate::catalogue::Catalogue;
use crate::genome::Genome;
use crate::layout::{Layout, Quantity};
use crate::packing::Packer;

/// The most settings of the parameters, and the most smaller sets of processors, that get a start.
const MOST_VARIANTS: usize = 6;
const MOST_STEPS: usize = 4_000_000;

/// They may repeat each other.
pub fn starts(catalogue: &mut Catalogue, has_goals: bool, rng: &mut Rng) -> Vec<Genome> {
    let mut all = Vec::new();
    for params in settings(catalogue) {
        let Some(layout) = catalogue.layout(&params) else { continue };
        let own = Genome::own(params, layout.clone());
        let everywhere = (0..layout.processors.len()).collect_vec();
        let is_first = all.is_empty();
        let effort = if is_first { 1 } else { 10 };
        let balanced = Genome {
            homes: packed(&layout, &everywhere, effort, rng),
            order: by_urgency(&layout),
            ..own.clone()
        };
        if is_first {
            all.extend([own, balanced.clone()]);
            all.extend(
                placements(&layout, has_goals, rng)
                    .into_iter()
                    .map(|homes| Genome { homes, ..balanced.clone() }),
            );
            all.extend(
                dial_settings(&layout, rng).into_iter().map(|dials| Genome { dials, ..balanced.clone() }),
            );
            if !layout.is_timed {
                all.push(Genome { order: balanced.order.iter().rev().copied().collect(), ..balanced });
            }
        } else {
            all.push(balanced);
        }
    }
    all.into_iter().filter_map(|genome| genome.settled(rng)).collect()
}

/// The model's own parameters, the corners of the space, and each other word of a list.
fn settings(catalogue: &Catalogue) -> Vec<Vec<u32>> {
    let own = catalogue.own_params();
    let counts = catalogue.space.vary.iter().map(|varied| varied.values.count()).collect_vec();
    let mut all = vec![own.clone()];
    for share in [2, 0, 1] {
        let position = |param: usize| {
            if catalogue.is_ordered(param) { (counts[param] - 1) * share / 2 } else { own[param] }
        };
        all.push((0..own.len()).map(position).collect());
    }
    for param in (0..own.len()).filter(|&param| !catalogue.is_ordered(param)) {
        all.extend(
            (0..counts[param])
                .take(MOST_VARIANTS)
                .map(|position| [&own[..param], &[position], &own[param + 1..]].concat()),
        );
    }
    all.into_iter().unique().take(2 * MOST_VARIANTS).collect()
}

/// Balances the load on these processors, with one part in `effort` of the usual steps.
fn packed(layout: &Layout, usable: &[usize], effort: usize, rng: &mut Rng) -> Vec<usize> {
    let mut packer = Packer::new(layout, usable);
    let mut homes = packer.greedy();
    let pairs = layout.free_units().len().pow(2) * usable.len();
    packer.anneal(&mut homes, (pairs * if layout.is_timed { 300 } else { 10 }).min(MOST_STEPS) / effort, rng);
    homes
}

/// Deadline-monotonic order if tasks have periods. Otherwise those further down the flow go first, so that work under way ends.
fn by_urgency(layout: &Layout) -> Vec<usize> {
    let mut order =
        layout.flow_order().into_iter().rev().filter(|&task| layout.tasks[task].is_ranked).collect_vec();
    let deadline = |task: usize| layout.tasks[task].deadline.unwrap_or(f64::MAX);
    order.sort_by(|&a, &b| deadline(a).total_cmp(&deadline(b)));
    order
}

fn placements(layout: &Layout, has_goals: bool, rng: &mut Rng) -> Vec<Vec<usize>> {
    if layout.free_units().is_empty() {
        return Vec::new();
    }
    let total = |processor: usize| layout.units.iter().map(|unit| unit.loads[processor]).sum::<f64>();
    let is_open = |processor: &usize| {
        layout.units.iter().any(|unit| unit.allowed.len() > 1 && unit.allowed.contains(processor))
    };
    let fastest = (0..layout.processors.len())
        .filter(is_open)
        .sorted_by(|&a, &b| total(a).total_cmp(&total(b)))
        .collect_vec();
    let mut all = Vec::new();
    if layout.units.iter().any(|unit| !unit.neighbours.is_empty()) {
        all.extend([in_stages(layout, &fastest), list_scheduled(layout)]);
    }
    if has_goals {
        let fewest = if layout.is_timed { (total(fastest[0]) - 1e-9).ceil().max(1.0) as usize } else { 1 };
        all.extend(
            (fewest..fastest.len())
                .take(MOST_VARIANTS / 2)
                .map(|count| packed(layout, &fastest[..count], 4, rng)),
        );
    }
    all
}

/// Cuts the flow into stretches of equal load, so that few channels join two processors.
fn in_stages(layout: &Layout, processors: &[usize]) -> Vec<usize> {
    let load = |unit: usize| layout.units[unit].loads[processors[0]];
    let stretch = (0..layout.units.len()).map(load).sum::<f64>() / processors.len() as f64;
    let (mut homes, mut passed) = (vec![0; layout.units.len()], 0.0);
    for unit in layout.flow_order().into_iter().map(|task| layout.tasks[task].unit).unique() {
        homes[unit] =
            processors[(((passed + load(unit) / 2.0) / stretch) as usize).min(processors.len() - 1)];
        passed += load(unit);
    }
    homes
}

/// List scheduling: takes the tasks along the flow, and puts each where one job of it would end first.
fn list_scheduled(layout: &Layout) -> Vec<usize> {
    let mut homes = vec![None; layout.units.len()];
    let mut ready_at = vec![0.0_f64; layout.tasks.len()];
    let mut free_at = vec![0.0_f64; layout.processors.len()];
    for position in layout.flow_order() {
        let task = &layout.tasks[position];
        let end_on = |processor: usize| ready_at[position].max(free_at[processor]) + task.works[processor];
        let soonest = || {
            layout.units[task.unit].allowed.iter().copied().min_by(|&a, &b| end_on(a).total_cmp(&end_on(b)))
        };
        let home = homes[task.unit].or_else(soonest).expect("a unit has a processor");
        let end = end_on(home);
        homes[task.unit] = Some(home);
        free_at[home] = end;
        task.successors.iter().for_each(|&next| ready_at[next] = ready_at[next].max(end));
    }
    homes.into_iter().flatten().collect()
}

/// The least and the greatest capacities. For offsets: all together, spread out, and the critical instants at which the least
/// urgent task of each resource has just begun as all others are released.
fn dial_settings(layout: &Layout, rng: &mut Rng) -> Vec<Vec<u32>> {
    let dials = &layout.dials;
    let mut all = vec![dials.iter().map(|dial| dial.lowest).collect_vec()];
    all.push(
        dials
            .iter()
            .map(|dial| {
                if dial.quantity == Quantity::Capacity { dial.highest() } else { rng.u32(..=dial.highest()) }
            })
            .collect(),
    );
    let urgency = |position: usize| match dials[position].quantity {
        Quantity::Offset { priority, resource, .. } => Some((resource, (priority, position))),
        Quantity::Capacity => None,
    };
    let by_resource = (0..dials.len()).filter_map(urgency).into_grouping_map();
    let least_urgent = by_resource
        .min_by(|_, a, b| a.0.total_cmp(&b.0))
        .into_values()
        .map(|(_, position)| position)
        .collect_vec();
    for lead in [1, 10] {
        let position = |own: usize| match dials[own].quantity {
            Quantity::Capacity => dials[own].own,
            Quantity::Offset { .. } if least_urgent.contains(&own) => 0,
            Quantity::Offset { .. } => lead.min(dials[own].highest()),
        };
        all.push((0..dials.len()).map(position).collect());
    }
    all
}
