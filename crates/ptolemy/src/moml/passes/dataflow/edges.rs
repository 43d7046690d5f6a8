//! Sets up a graph's balance equations, and checks that the firings they ask for can all happen.
//!
//! Here the actors are numbered as the graph's vertices are. Each input of the boundary, and then each of its
//! outputs, follows as one more actor, which fires once for each value. How often that fires is the rate of
//! the composite's port.

use std::collections::BTreeSet;

use crate::balance::Edge;
use crate::classes::Domain;
use crate::moml::graph::{BOUNDARY, Graph, WireEnd};
use crate::moml::problems::{Checked, Problem};

/// The most visits to edges that the search for a deadlock may make.
const MOST_STEPS: usize = 50_000_000;

pub fn edges(graph: &Graph) -> Checked<Vec<Edge>> {
    let senders = graph.senders();
    let first_boundary_input = graph.vertices.len();
    let first_boundary_output = first_boundary_input + graph.vertices[BOUNDARY].inputs.len();
    let mut edges = Vec::new();
    for (position, vertex) in graph.vertices.iter().enumerate() {
        for (port, input) in vertex.inputs.iter().enumerate() {
            let (to, taken) =
                if position == BOUNDARY { (first_boundary_input + port, 1) } else { (position, input.rate) };
            for wire in &input.wires {
                let (from, sent) = match senders.get(wire).map(|ends| ends[0]) {
                    Some(WireEnd { vertex: BOUNDARY, port, .. }) => (first_boundary_output + port, 1),
                    Some(WireEnd { vertex, port, .. }) => (vertex, graph.vertices[vertex].outputs[port].rate),
                    None if position == BOUNDARY => continue,
                    None => {
                        let problem = "nothing sends to this input, which is not supported by tryst";
                        return Err(Problem::at(input.line, problem));
                    }
                };
                edges.push(Edge { from, sent, to, taken });
            }
        }
    }
    Ok(edges)
}

/// Plays through one firing of the composite, counting values, and refuses a loop on which the actors would
/// all wait.
///
/// At the start, each vertex's outgoing edges hold its `initial_counts` values.
pub fn check_no_deadlock(
    graph: &Graph,
    edges: &[Edge],
    repetitions: &[u64],
    initial_counts: &[u64],
) -> Checked<()> {
    // For each actor, the positions of its edges.
    let mut incoming = vec![Vec::new(); repetitions.len()];
    let mut outgoing = vec![Vec::new(); repetitions.len()];
    for (position, edge) in edges.iter().enumerate() {
        outgoing[edge.from].push(position);
        incoming[edge.to].push(position);
    }
    let mut held: Vec<_> =
        edges.iter().map(|edge| initial_counts.get(edge.from).copied().unwrap_or(0)).collect();
    let mut firings_left = repetitions.to_vec();
    let mut may_fire = BTreeSet::from_iter(0..repetitions.len());
    let mut steps = 0;
    while let Some(actor) = may_fire.pop_first() {
        steps += incoming[actor].len() + outgoing[actor].len();
        if steps > MOST_STEPS {
            return Err(Problem::at(
                graph.vertices[BOUNDARY].line,
                "so long a schedule is not supported by tryst",
            ));
        }
        let affordable = incoming[actor].iter().map(|&edge| held[edge] / edges[edge].taken);
        let firings = affordable.fold(firings_left[actor], u64::min);
        if firings == 0 {
            continue;
        }
        firings_left[actor] -= firings;
        for &edge in &incoming[actor] {
            held[edge] -= firings * edges[edge].taken;
        }
        for &edge in &outgoing[actor] {
            held[edge] = held[edge].saturating_add(firings * edges[edge].sent);
            may_fire.insert(edges[edge].to);
        }
    }
    let Some((stuck, _)) = graph.vertices.iter().zip(firings_left).find(|(_, left)| *left > 0) else {
        return Ok(());
    };
    let delay = if graph.director.domain == Domain::Sr { "NonStrictDelay" } else { "SampleDelay" };
    let problem =
        "waits on a loop that has no delay, or too few initial values, which is not supported by tryst";
    Err(Problem::at(stuck.line, format!("`{}` {problem}; put a {delay} in it", stuck.name)))
}
