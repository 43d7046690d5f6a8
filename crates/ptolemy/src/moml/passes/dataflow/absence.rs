//! Under an SR director a signal may be absent in a tick. In tryst such a tick carries nil.
//!
//! This finds the actors that may send or meet an absent value, and gives them the parameter `absent`.

use tryst_common::value::Value;

use crate::moml::graph::{BOUNDARY, Body, Graph, Port, Vertex};
use crate::moml::problems::{Checked, Problem};

const SOURCES: [&str; 4] = ["ramp", "const", "sequence", "uniform"];
/// The kinds that send a value if any input is present.
const NON_STRICT: [&str; 2] = ["add_subtract", "multiply_divide"];
/// The kinds that send a value only if every input is present.
const STRICT: [&str; 4] = ["expression", "scale", "round", "pre"];
const SINKS: [&str; 5] = ["recorder", "discard", "test", "non_strict_test", "throw_exception"];
/// The last tick of a vertex that never stops sending.
const FOREVER: u64 = u64::MAX;

/// For each vertex, the vertices at the other ends of its channels. One appears once for each channel.
struct Neighbours {
    senders: Vec<Vec<usize>>,
    receivers: Vec<Vec<usize>>,
}

impl Neighbours {
    fn of(graph: &Graph) -> Self {
        let ends = graph.senders();
        let mut senders = vec![Vec::new(); graph.vertices.len()];
        let mut receivers = senders.clone();
        for (receiver, vertex) in graph.vertices.iter().enumerate() {
            for sender in vertex.input_wires().filter_map(|wire| ends.get(wire)).map(|ends| ends[0].vertex) {
                senders[receiver].push(sender);
                receivers[sender].push(receiver);
            }
        }
        Self { senders, receivers }
    }
}

/// Marks the actors. Returns the last tick in which the composite can do anything visible, if there is a last
/// one.
pub fn mark(graph: &mut Graph) -> Checked<Option<u64>> {
    let neighbours = Neighbours::of(graph);
    let mut may_be_absent: Vec<_> = graph.vertices.iter().map(is_absent_by_itself).collect();
    let mut unvisited: Vec<_> = (0..may_be_absent.len()).filter(|&vertex| may_be_absent[vertex]).collect();
    // For each vertex, how many of its input channels may be absent.
    let mut absent_inputs = vec![0; may_be_absent.len()];
    while let Some(sender) = unvisited.pop() {
        for &receiver in &neighbours.receivers[sender] {
            absent_inputs[receiver] += 1;
            let stays_present = graph.vertices[receiver].is_any_kind(&NON_STRICT)
                && absent_inputs[receiver] < neighbours.senders[receiver].len();
            if receiver != BOUNDARY && !stays_present && !may_be_absent[receiver] {
                may_be_absent[receiver] = true;
                unvisited.push(receiver);
            }
        }
    }
    graph.dataflow.has_absence = absent_inputs[BOUNDARY] > 0;
    for (position, vertex) in graph.vertices.iter_mut().enumerate() {
        if position != BOUNDARY && (may_be_absent[position] || absent_inputs[position] > 0) {
            allow_absence(vertex)?;
        }
    }
    Ok(last_visible_tick(graph, &neighbours, &absent_inputs))
}

/// Whether a vertex's output may be absent even if all its inputs are present.
fn is_absent_by_itself(vertex: &Vertex) -> bool {
    vertex.is_kind("absent") || vertex.lifetime.is_some() || is_delay_without_initial_value(vertex)
}

fn is_delay_without_initial_value(vertex: &Vertex) -> bool {
    vertex.is_kind("sample_delay") && vertex.param("initial").is_none()
}

fn allow_absence(vertex: &mut Vertex) -> Checked<()> {
    let supported = [&SOURCES[..], &NON_STRICT, &STRICT, &SINKS, &["sample_delay", "absent"]];
    if !supported.iter().any(|kinds| vertex.is_any_kind(kinds)) {
        let problem = format!("an input that may be absent is not supported by tryst for `{}`", vertex.name);
        return Err(Problem::at(vertex.line, problem));
    }
    vertex.set_param("absent", true);
    if is_delay_without_initial_value(vertex) {
        vertex.set_param("initial", Value::list::<Value>([]));
    }
    // A Pre is a plain delay only while its input is present. In an absent tick it keeps its value.
    if vertex.is_class("domains.sr.lib.Pre") {
        vertex.body = Body::Kind("pre");
    }
    Ok(())
}

/// The last tick in which a value can reach an output, a sink or a script.
///
/// Ptolemy II goes on ticking after that. In tryst a composite without inputs would then keep the run from
/// ending.
fn last_visible_tick(graph: &Graph, neighbours: &Neighbours, absent_inputs: &[usize]) -> Option<u64> {
    let Neighbours { senders, receivers } = neighbours;
    let has_inputs = graph.vertices[BOUNDARY].outputs.iter().any(Port::is_connected);
    if has_inputs {
        return None;
    }
    // The vertices are visited in topological order. One on a loop is never visited, and so may send for
    // ever.
    let mut last_ticks = vec![FOREVER; graph.vertices.len()];
    let mut unvisited_senders: Vec<_> = senders.iter().map(Vec::len).collect();
    let mut ready: Vec<_> = (0..last_ticks.len()).filter(|&vertex| unvisited_senders[vertex] == 0).collect();
    while let Some(position) = ready.pop() {
        let of_inputs = senders[position].iter().map(|&sender| last_ticks[sender]);
        last_ticks[position] =
            last_tick_of(&graph.vertices[position], of_inputs, absent_inputs[position] > 0);
        for &receiver in &receivers[position] {
            unvisited_senders[receiver] -= 1;
            if unvisited_senders[receiver] == 0 {
                ready.push(receiver);
            }
        }
    }
    let is_visible = |&position: &usize| match position {
        BOUNDARY => !senders[BOUNDARY].is_empty(),
        _ => graph.vertices[position].is_any_kind(&SINKS) || graph.vertices[position].is_script(),
    };
    let last = (0..last_ticks.len()).filter(is_visible).map(|position| last_ticks[position]).max()?;
    (last < FOREVER).then_some(last)
}

/// The last tick in which a vertex may send a value, given that of each of its input channels.
fn last_tick_of(vertex: &Vertex, of_inputs: impl Iterator<Item = u64>, has_absent_input: bool) -> u64 {
    let sends_in_every_tick = vertex.outputs.iter().any(Port::is_connected)
        && (vertex.is_kind("test") || (vertex.is_kind("ramp") && !vertex.has_connected_input("trigger")));
    match vertex.lifetime {
        _ if vertex.is_kind("absent") => 0,
        Some(lifetime) if !has_absent_input => lifetime,
        _ if vertex.is_any_kind(&STRICT) => of_inputs.min().unwrap_or(FOREVER),
        _ if vertex.is_kind("sample_delay") => of_inputs.max().unwrap_or(FOREVER).saturating_add(1),
        _ if sends_in_every_tick => FOREVER,
        _ => of_inputs.max().unwrap_or(FOREVER),
    }
}
