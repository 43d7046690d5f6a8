//! Under an SR director a signal may be absent in a tick. Such a tick carries nil, and the actors that may meet it are
//! told so.

use tryst_common::value::Value;

use super::graph::{Body, Graph, Node};
use super::problems::{Checked, Problem};

const SOURCES: [&str; 4] = ["ramp", "const", "sequence", "uniform"];
/// They send if any input is present.
const TOLERANT: [&str; 2] = ["add_subtract", "multiply_divide"];
/// They send only if every input is present.
const STRICT: [&str; 4] = ["expression", "scale", "round", "pre"];
const SINKS: [&str; 5] = ["recorder", "discard", "test", "non_strict_test", "throw_exception"];
const FOREVER: u64 = u64::MAX;

/// For each node, the sender of each channel that it reads, and the receiver of each that it sends on.
fn neighbours(graph: &Graph) -> [Vec<Vec<usize>>; 2] {
    let (places, count) = (graph.senders(), graph.nodes.len());
    let (mut senders, mut receivers) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for (position, node) in graph.nodes.iter().enumerate() {
        for sender in node.inputs.iter().flat_map(|input| &input.lanes).filter_map(|net| places.get(net)) {
            senders[position].push(sender[0].0);
            receivers[sender[0].0].push(position);
        }
    }
    [senders, receivers]
}

fn is_absent_by_itself(node: &Node) -> bool {
    node.is("absent") || node.lifetime.is_some() || node.is("sample_delay") && node.param("initial").is_none()
}

/// Also finds after how many ticks nothing can be present any more.
pub fn mark(graph: &mut Graph) -> Checked<Option<u64>> {
    let [senders, receivers] = neighbours(graph);
    let mut is_absent: Vec<_> = graph.nodes.iter().map(is_absent_by_itself).collect();
    let mut unvisited: Vec<_> = (0..is_absent.len()).filter(|&node| is_absent[node]).collect();
    let mut absent_inputs = vec![0; is_absent.len()];
    while let Some(sender) = unvisited.pop() {
        for &node in &receivers[sender] {
            absent_inputs[node] += 1;
            let stays_present =
                graph.nodes[node].is_any(&TOLERANT) && absent_inputs[node] < senders[node].len();
            if node > 0 && !stays_present && !std::mem::replace(&mut is_absent[node], true) {
                unvisited.push(node);
            }
        }
    }
    graph.has_absence = absent_inputs[0] > 0;
    for (position, node) in graph.nodes.iter_mut().enumerate().skip(1) {
        if is_absent[position] || absent_inputs[position] > 0 {
            allow_absence(node)?;
        }
    }
    Ok(last_tick(graph, &senders, &receivers, &absent_inputs))
}

fn allow_absence(node: &mut Node) -> Checked<()> {
    let kinds = [&SOURCES[..], &TOLERANT, &STRICT, &SINKS, &["sample_delay", "absent"]];
    if !kinds.iter().any(|kinds| node.is_any(kinds)) {
        let problem = format!("an input that may be absent is not supported by tryst for `{}`", node.name);
        return Err(Problem::at(node.line, problem));
    }
    node.set("absent", true);
    if node.is("sample_delay") && node.param("initial").is_none() {
        node.set("initial", Value::list::<Value>([]));
    }
    if node.is_of("domains.sr.lib.Pre") {
        node.body = Body::Kind("pre");
    }
    Ok(())
}

/// Ptolemy II goes on ticking for ever. A composite without inputs would then keep a run from ending.
fn last_tick(
    graph: &Graph,
    senders: &[Vec<usize>],
    receivers: &[Vec<usize>],
    absent_inputs: &[usize],
) -> Option<u64> {
    if graph.nodes[0].outputs.iter().any(|input| !input.lanes.is_empty()) {
        return None;
    }
    // The last tick in which each node may send. One on a loop is never visited.
    let mut last = vec![FOREVER; graph.nodes.len()];
    let mut awaited: Vec<_> = senders.iter().map(Vec::len).collect();
    let mut ready: Vec<_> = (0..last.len()).filter(|&node| awaited[node] == 0).collect();
    while let Some(position) = ready.pop() {
        let (node, inputs) = (&graph.nodes[position], senders[position].iter().map(|&sender| last[sender]));
        let is_sending = node.outputs.iter().any(|output| !output.lanes.is_empty());
        last[position] = match node.lifetime {
            _ if node.is("absent") => 0,
            Some(lifetime) if absent_inputs[position] == 0 => lifetime,
            _ if node.is_any(&STRICT) => inputs.min().unwrap_or(FOREVER),
            _ if node.is("sample_delay") => inputs.max().unwrap_or(FOREVER).saturating_add(1),
            _ if is_sending && (node.is("test") || node.is("ramp") && node.inputs[0].lanes.is_empty()) => {
                FOREVER
            }
            _ => inputs.max().unwrap_or(FOREVER),
        };
        for &next in &receivers[position] {
            awaited[next] -= 1;
            ready.extend((awaited[next] == 0).then_some(next));
        }
    }
    let is_seen = |position: usize| match &graph.nodes[position] {
        node if position == 0 => !node.inputs.is_empty() && !senders[0].is_empty(),
        node => node.is_any(&SINKS) || node.is_script(),
    };
    (0..last.len()).filter(|&node| is_seen(node)).map(|node| last[node]).max().filter(|&tick| tick < FOREVER)
}
