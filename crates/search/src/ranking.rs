//! Compares designs: which are on the front, which are worth more seeds, and which are worth changing.

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;

use crate::goal::Goal;
use crate::record::{Record, costs, values};

/// How many ranks of designs are changed at all.
const RANKS: usize = 24;
/// Beside designs that meet the requirements, the best of those that do not has this rank.
const RANK_OF_INFEASIBLE: usize = 2;

/// Whether the first costs are at least as low as the second in every goal.
pub fn covers(first: &[f64], second: &[f64]) -> bool {
    first.iter().zip(second).all(|(first, second)| first <= second)
}

/// The first `most` layers of some designs: the Pareto front, then the front of the rest, and so on. Each is sorted by cost. Of
/// designs with equal costs, the one that is given first covers the others.
pub fn layers<C: AsRef<[f64]>>(
    designs: impl IntoIterator<Item = (usize, C)>,
    most: usize,
) -> Vec<Vec<usize>> {
    let sorted = designs
        .into_iter()
        .sorted_by(|a, b| a.1.as_ref().partial_cmp(b.1.as_ref()).unwrap_or(Ordering::Equal));
    let mut layers = Vec::<Vec<(usize, C)>>::new();
    for design in sorted {
        let is_covered = |layer: &Vec<(usize, C)>| {
            layer.iter().rev().any(|(_, other)| covers(other.as_ref(), design.1.as_ref()))
        };
        match layers.iter().position(|layer| !is_covered(layer)) {
            Some(layer) => layers[layer].push(design),
            None if layers.len() < most => layers.push(vec![design]),
            None => {}
        }
    }
    layers.into_iter().map(|layer| layer.into_iter().map(|(design, _)| design).collect()).collect()
}

pub fn pareto_front<C: AsRef<[f64]>>(designs: impl IntoIterator<Item = (usize, C)>) -> Vec<usize> {
    layers(designs, 1).pop().unwrap_or_default()
}

/// The designs that have met the requirements in so many runs, with their costs.
pub fn feasible(records: &[Record], seeds: usize) -> impl DoubleEndedIterator<Item = (usize, &Vec<f64>)> {
    let wanted = records
        .iter()
        .enumerate()
        .filter(move |(_, record)| record.is_feasible() && record.runs.len() == seeds);
    wanted.filter_map(|(design, record)| Some((design, record.costs.as_ref()?)))
}

/// The designs that do not meet the requirements, the nearest first. One that was stopped early is further than any that was not.
pub fn infeasible(records: &[Record]) -> Vec<usize> {
    let key = |design: usize| {
        let record = &records[design];
        (
            -record.stopped_at().unwrap_or(f64::INFINITY),
            record.violation,
            record.costs.is_none(),
            record.costs.as_ref(),
        )
    };
    let keyed = (0..records.len())
        .rev()
        .filter(|&design| !records[design].is_feasible())
        .map(|design| (key(design), design));
    keyed
        .sorted_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal))
        .map(|(_, design)| design)
        .collect()
}

/// The designs that are worth changing, each with its rank from 0. Of equals the newer is ahead, so a search crosses a plateau.
pub fn parents(records: &[Record]) -> Vec<(usize, usize)> {
    let levels = records
        .iter()
        .filter(|record| record.is_feasible())
        .map(|record| record.runs.len())
        .unique()
        .sorted()
        .rev();
    let mut parents = Vec::new();
    // Designs that have had fewer seeds have been beaten, or are still racing.
    for (level, seeds) in levels.enumerate() {
        for (layer, designs) in layers(feasible(records, seeds).rev(), RANKS).into_iter().enumerate() {
            parents.extend(designs.into_iter().map(|design| (design, 2 * level + layer)));
        }
    }
    let first_rank = if parents.is_empty() { 0 } else { RANK_OF_INFEASIBLE };
    parents.extend(infeasible(records).into_iter().zip(first_rank..RANKS));
    parents
}

/// Of the designs that have had so many seeds, gives those that lead on them, and those that are close to a leader. The others
/// are marked as beaten.
pub fn race(records: &mut [Record], goals: &[Goal], seeds: usize) -> [Vec<usize>; 2] {
    let is_in_race = |record: &Record| {
        record.is_feasible()
            && record.runs.len() >= seeds
            && record.beaten_by.is_none_or(|winner| !records[winner].is_feasible())
    };
    let field = records
        .iter()
        .positions(is_in_race)
        .sorted_by_key(|&design| Reverse(records[design].runs.len()))
        .collect_vec();
    let leaders = pareto_front(
        field.iter().filter_map(|&design| Some((design, costs(&records[design].runs[..seeds], goals)?))),
    );
    let (mut leading, mut close) = (Vec::new(), Vec::new());
    for design in field {
        if records[design].runs.len() > seeds {
            continue;
        } else if leaders.contains(&design) {
            leading.push(design);
            continue;
        }
        let winner = leaders
            .iter()
            .copied()
            .find(|&leader| clearly_beats(&records[leader], &records[design], goals, seeds));
        records[design].beaten_by = winner;
        close.extend(winner.is_none().then_some(design));
    }
    [leading, close]
}

/// Whether the leader is better in each goal by the standard error of their differences, seed by seed.
fn clearly_beats(leader: &Record, rival: &Record, goals: &[Goal], seeds: usize) -> bool {
    goals.iter().enumerate().all(|(position, goal)| {
        let [Some(ours), Some(theirs)] =
            [leader, rival].map(|record| values(&record.runs[..seeds], position))
        else {
            return false;
        };
        let gaps = theirs.iter().zip(&ours).map(|(theirs, ours)| theirs - ours).collect_vec();
        let (count, mean) = (seeds as f64, gaps.iter().sum::<f64>() / seeds as f64);
        let variance =
            gaps.iter().map(|gap| (gap - mean) * (gap - mean)).sum::<f64>() / (count - 1.0).max(1.0);
        goal.cost(goal.over_seeds(&theirs) - goal.over_seeds(&ours)) >= (variance / count).sqrt()
    })
}
