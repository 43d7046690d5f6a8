//! Tells a circle of waits from a model that has merely run dry.

use std::collections::VecDeque;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use tryst_common::model::ActorId;
use tryst_common::results::Wait;

/// A shortest circle through the first actor that is on one and is not idle. `waits` are in actor order.
pub fn find_cycle(waits: &[Wait]) -> Option<Vec<ActorId>> {
    let position = |actor: &ActorId| waits.binary_search_by_key(actor, |wait| wait.actor).ok();
    let waited_for = |waiter: usize| waits[waiter].on.iter().filter_map(position);
    let edges = (0..waits.len()).flat_map(|from| waited_for(from).map(move |to| (from as u32, to as u32)));
    let graph = DiGraph::<(), ()>::from_edges(edges);
    let is_circle = |part: &Vec<NodeIndex>| part.len() > 1 || graph.contains_edge(part[0], part[0]);
    let circling = kosaraju_scc(&graph).into_iter().filter(is_circle).flatten().map(NodeIndex::index);
    let start = circling.filter(|&waiter| !waits[waiter].idle).min()?;

    let (mut reached_from, mut frontier) = (FxHashMap::default(), VecDeque::from([start]));
    while !reached_from.contains_key(&start) {
        let waiter = frontier.pop_front()?;
        for next in waited_for(waiter) {
            reached_from.entry(next).or_insert_with(|| {
                frontier.push_back(next);
                waiter
            });
        }
    }
    let backwards =
        std::iter::successors(Some(reached_from[&start]), |&at| (at != start).then(|| reached_from[&at]));
    let mut cycle: Vec<_> = backwards.map(|waiter| waits[waiter].actor).collect();
    cycle.reverse();
    Some(cycle)
}
