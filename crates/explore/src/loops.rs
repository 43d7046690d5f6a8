//! The faults that are loops in the graph of states.
//!
//! A loop counts only if it is *fair*: it takes each step that is possible all the way round. Otherwise any actor that
//! polls would be at fault, for the runs in which the one that it waits for never gets a turn.

use tryst_common::model::Model;
use tryst_common::property::Claim;

use crate::findings::Fault;
use crate::graph::{Edge, Graph, StateId};
use crate::plan::Plan;
use crate::trail::Trail;

/// A way to a state, and from there round and back to it.
pub struct Lasso {
    pub fault: Fault,
    pub way_in: Trail,
    pub way_round: Trail,
}

fn is_inside(component: &[StateId], edge: Edge) -> bool {
    component.binary_search(&edge.to).is_ok()
}

fn lasso(graph: &Graph, fault: Fault, entry: StateId, way: &[Edge]) -> Lasso {
    let mut way_round = Trail::default();
    way.iter().for_each(|&edge| way_round.extend(&graph.passage(edge).trail));
    Lasso { fault, way_in: graph.way_to(entry).0, way_round }
}

fn is_trap(graph: &Graph, component: &[StateId]) -> bool {
    component.iter().flat_map(|&state| graph.edges(state)).all(|&edge| is_inside(component, edge))
}

/// The sets of states in which a run can go round: the *traps*, which it never leaves, and those that have an exit.
pub fn traps_and_others(graph: &Graph) -> (Vec<Vec<StateId>>, Vec<Vec<StateId>>) {
    let all = if graph.has_back_edge { graph.components(|_| true) } else { Vec::new() };
    all.into_iter().partition(|own| is_trap(graph, own))
}

/// Whether a fair run can stay among these states for ever.
pub fn has_fair_loop(graph: &Graph, component: &[StateId]) -> bool {
    fair_way_round(graph, component, |_| true).is_some()
}

/// A loop in a trap, if time never passes there though something waits for it.
pub fn standstill(graph: &Graph, model: &Model, trap: &[StateId]) -> Option<Lasso> {
    let is_awaited = model.stop_time.is_some() || trap.iter().all(|&state| graph.vertex(state).awaits_time);
    let takes_time =
        || trap.iter().flat_map(|&state| graph.edges(state)).any(|&edge| graph.passage(edge).takes_time);
    (is_awaited && !takes_time()).then(|| {
        lasso(
            graph,
            Fault::TimeStandsStill,
            trap[0],
            &graph.shortest_way(trap[0], |_| true, |edge| edge.to == trap[0]),
        )
    })
}

/// A fair loop in which a property is never served, or no progress is made.
pub fn starvation(graph: &Graph, model: &Model, plan: &Plan) -> Option<Lasso> {
    if !plan.checks_loops || !graph.has_back_edge {
        return None;
    }
    let properties = model.properties.iter().enumerate();
    let mut demands = properties.filter(|(_, property)| matches!(property.claim, Claim::LeadsTo { .. }));
    let unserved = demands.find_map(|(position, _)| {
        let is_awaited =
            |edge: Edge| (graph.vertex(edge.to).awaited & !graph.passage(edge).served) >> position & 1 == 1;
        fair_loop(graph, Fault::NeverServed(position), is_awaited)
    });
    if unserved.is_some() || !plan.demands_progress {
        return unserved;
    }
    fair_loop(graph, Fault::NoProgress, |edge| !graph.passage(edge).makes_progress)
}

fn fair_loop(graph: &Graph, fault: Fault, may_follow: impl Fn(Edge) -> bool) -> Option<Lasso> {
    graph.components(&may_follow).iter().find_map(|component| {
        Some(lasso(graph, fault, component[0], &fair_way_round(graph, component, &may_follow)?))
    })
}

/// It leads from the component's first state back to that.
fn fair_way_round(
    graph: &Graph,
    component: &[StateId],
    may_follow: impl Fn(Edge) -> bool,
) -> Option<Vec<Edge>> {
    let may_follow = |edge| is_inside(component, edge) && may_follow(edge);
    let has_step = |state, label| graph.edges(state).iter().any(|&edge| graph.passage(edge).label == label);
    // Inside a passage of several rungs, only one step is possible at a time.
    let does_justice = |edge: Edge, label| {
        let passage = graph.passage(edge);
        passage.label == label || passage.trail.length > 1 || !has_step(edge.to, label)
    };
    let entry = component[0];
    let mut way: Vec<Edge> = Vec::new();
    let end_of = |way: &[Edge]| way.last().map_or(entry, |edge| edge.to);
    // A step that is possible all the way round is so in the first state.
    for label in graph.edges(entry).iter().map(|&edge| graph.passage(edge).label) {
        if !way.iter().any(|&edge| does_justice(edge, label)) {
            let further = graph.shortest_way(end_of(&way), may_follow, |edge| does_justice(edge, label));
            if further.is_empty() {
                return None;
            }
            way.extend(further);
        }
    }
    if end_of(&way) != entry {
        way.extend(graph.shortest_way(end_of(&way), may_follow, |edge| edge.to == entry));
    }
    Some(way)
}
