//! A composite under an SDF or SR director: how often each actor fires in one firing of the whole. The actors stay
//! processes. Those that need no input are triggered just so often, and the rest follow from them.

use std::collections::BTreeMap;

use tryst_common::model::TICK;

use super::actors::Translation;
use super::classes::Director;
use super::graph::{Body, Graph, Node, Terminal};
use super::problems::{Checked, Problem};

const MOST_REPETITIONS: u64 = 1_000_000;

/// A neighbour, what an actor moves to or from it in a firing, and what the neighbour does.
type Ratio = (usize, u64, u64);

impl Translation<'_> {
    pub fn schedule(&mut self, graph: &mut Graph) -> Checked<()> {
        let ((director, sort), line) = (graph.director, self.tree[graph.director.0].line);
        graph.nodes.retain(|node| !node.is("absent"));
        let mut whole = |name| {
            Ok(self
                .scope
                .setting(director, name)?
                .and_then(|known| u64::try_from(self.scope.fix(known).as_int()?).ok())
                .filter(|&count| count > 0))
        };
        let (iterations, factor) = (whole("iterations")?, whole("vectorizationFactor")?.unwrap_or(1));
        let terminals = graph.nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs));
        if let Some(port) = terminals.filter(|_| sort == Director::Sr).find(|port| port.rate != 1) {
            return Err(Problem::at(port.line, "under an SR director a port moves one value in each firing"));
        }
        let edges = edges(graph)?;
        check_loops(graph, &edges)?;
        let repetitions = repetitions(graph, &edges, factor).ok_or_else(|| {
            Problem::at(line, format!("the rates under this director do not balance, or need over {MOST_REPETITIONS} firings of an actor"))
        })?;
        let (own, ports) = repetitions.split_at(graph.nodes.len());
        let lifetimes = graph.nodes.iter().zip(own).filter_map(|(node, count)| Some(node.lifetime? / count));
        graph.firings = lifetimes.chain(iterations).min();
        let Node { inputs, outputs, .. } = &mut graph.nodes[0];
        inputs.iter_mut().chain(outputs).zip(ports).for_each(|(port, &rate)| port.rate = rate);
        let tick = self.nets.add();
        graph.nodes[0].outputs.push(Terminal::single(TICK, tick));
        let mut triggers = BTreeMap::from([(1, tick)]);
        for (position, &count) in own.iter().enumerate().skip(1) {
            let node = &graph.nodes[position];
            let is_source = node.inputs.iter().all(|input| input.lanes.is_empty())
                && (matches!(node.body, Body::Script(_))
                    || ["ramp", "const", "sequence", "uniform", "expression"]
                        .iter()
                        .any(|kind| node.is(kind)));
            if is_source || node.is("sample_delay") {
                let trigger = *triggers.entry(count).or_insert_with(|| {
                    let repeated = self.nets.add();
                    graph
                        .assist(0, &format!("ticks-{count}"), "repeat", [Some(tick), Some(repeated)])
                        .set("times", count as i64);
                    repeated
                });
                graph.nodes[position].inputs.push(Terminal::single("trigger", trigger));
            }
        }
        Ok(())
    }
}

/// Each channel as its sender with what it sends in a firing, and its receiver with what it takes. A port of the
/// boundary counts as an actor after the nodes, which fires once for each value.
fn edges(graph: &Graph) -> Checked<Vec<[(usize, u64); 2]>> {
    let (senders, count, mut edges) = (graph.senders(), graph.nodes.len(), Vec::new());
    for (position, node) in graph.nodes.iter().enumerate() {
        for (terminal, input) in node.inputs.iter().enumerate() {
            for net in &input.lanes {
                let sender = match senders.get(net).map(|places| places[0]) {
                    Some((0, port, _)) => (count + graph.nodes[0].inputs.len() + port, 1),
                    Some((node, port, _)) => (node, graph.nodes[node].outputs[port].rate),
                    None if position == 0 => continue,
                    None => {
                        return Err(Problem::at(
                            input.line,
                            "nothing sends to this input; only a composite's output may be absent",
                        ));
                    }
                };
                edges.push([
                    sender,
                    if position == 0 { (count + terminal, 1) } else { (position, input.rate) },
                ]);
            }
        }
    }
    Ok(edges)
}

fn check_loops(graph: &Graph, edges: &[[(usize, u64); 2]]) -> Checked<()> {
    let (mut awaited, mut followers) = (vec![0; graph.nodes.len()], vec![Vec::new(); graph.nodes.len()]);
    let is_prompt = |node: usize| graph.nodes.get(node).is_some_and(|node| !node.is("sample_delay"));
    for &[(from, _), (to, _)] in edges.iter().filter(|ends| ends.iter().all(|end| is_prompt(end.0))) {
        awaited[to] += 1;
        followers[from].push(to);
    }
    let mut ready: Vec<_> = (0..awaited.len()).filter(|&node| awaited[node] == 0).collect();
    while let Some(node) = ready.pop() {
        for &next in &followers[node] {
            awaited[next] -= 1;
            ready.extend((awaited[next] == 0).then_some(next));
        }
    }
    let stuck = awaited.iter().position(|&count| count > 0).map(|node| &graph.nodes[node]);
    stuck.map_or(Ok(()), |node| {
        Err(Problem::at(
            node.line,
            format!("`{}` waits on a loop that has no delay; put a SampleDelay in it", node.name),
        ))
    })
}

fn divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { divisor(b, a % b) }
}

/// The least numbers of firings that leave every channel as it was, times a factor.
fn repetitions(graph: &Graph, edges: &[[(usize, u64); 2]], factor: u64) -> Option<Vec<u64>> {
    let count = graph.nodes.len() + graph.nodes[0].inputs.len() + graph.nodes[0].outputs.len();
    let (mut neighbours, mut firings) = (vec![Vec::<Ratio>::new(); count], vec![0u64; count]);
    for &[(from, sent), (to, taken)] in edges {
        neighbours[from].push((to, sent, taken));
        neighbours[to].push((from, taken, sent));
    }
    let bounded = |firings: Option<u64>| firings.filter(|&firings| firings <= MOST_REPETITIONS);
    for seed in 0..count {
        if firings[seed] > 0 {
            continue;
        }
        let (mut reached, mut next) = (vec![seed], 0);
        firings[seed] = 1;
        while let Some(&node) = reached.get(next) {
            for &(other, own_rate, rate) in &neighbours[node] {
                let moved = firings[node].checked_mul(own_rate)?;
                if firings[other] == 0 {
                    let scale = rate / divisor(moved, rate);
                    for &known in reached.iter().take(if scale > 1 { count } else { 0 }) {
                        firings[known] = bounded(firings[known].checked_mul(scale))?;
                    }
                    firings[other] = bounded(Some(moved / divisor(moved, rate)))?;
                    reached.push(other);
                } else if firings[other].checked_mul(rate)? != moved {
                    return None;
                }
            }
            next += 1;
        }
    }
    firings.into_iter().map(|own| bounded(own.checked_mul(factor))).collect()
}
