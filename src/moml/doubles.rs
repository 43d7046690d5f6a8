//! Ptolemy turns whole numbers into doubles on a channel that carries both. That changes what `/` gives, so this finds
//! the ports of expressions where it happens.

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::value::Value;
use tryst_node::expression::{Evaluation, has_float};

use super::graph::{Body, Graph, Node, Terminal};
use super::nets::{Net, Nets};

pub fn mark(graphs: &mut [Graph], nets: &mut Nets) {
    let mut nodes: Vec<_> = graphs.iter_mut().flat_map(|graph| &mut graph.nodes).collect();
    let (mut readers, mut found) = (FxHashMap::<Net, Vec<_>>::default(), Vec::new());
    for (position, node) in nodes.iter().enumerate() {
        for (terminal, input) in node.inputs.iter().enumerate() {
            input
                .lanes
                .iter()
                .for_each(|&net| readers.entry(nets.family(net)).or_default().push((position, terminal)));
        }
        let is_through = matches!(node.body, Body::Composite(_) | Body::Boundary);
        let declared = node
            .outputs
            .iter()
            .chain(node.inputs.iter().filter(|_| is_through))
            .filter(|port| port.is_double);
        found.extend(declared.chain(doubled_output(node)).flat_map(|port| &port.lanes));
    }
    let (mut doubles, mut done) = (FxHashSet::default(), FxHashSet::default());
    while let Some(net) = found.pop().map(|net| nets.family(net)) {
        for &(position, terminal) in readers.get(&net).filter(|_| doubles.insert(net)).into_iter().flatten() {
            if !std::mem::replace(&mut nodes[position].inputs[terminal].is_double, true)
                && !done.contains(&position)
            {
                let output = doubled_output(nodes[position]);
                done.extend(output.map(|_| position));
                found.extend(output.into_iter().flat_map(|port| &port.lanes));
            }
        }
    }
}

fn doubled_output(node: &Node) -> Option<&Terminal> {
    let output = node.outputs.first().filter(|_| matches!(node.body, Body::Kind(_)))?;
    let is_data = |input: &&Terminal| !["trigger", "ms"].contains(&&*input.port);
    let Some((expression, values)) = &node.formula else {
        return (node.makes_doubles || node.inputs.iter().filter(is_data).any(|input| input.is_double))
            .then_some(output);
    };
    let samples = node
        .inputs
        .iter()
        .map(|input| (&*input.port, if input.is_double { Value::Float(1.0) } else { Value::Int(1) }));
    let known = values.iter().map(|(name, known)| (&**name, known.value.clone()));
    let samples: FxHashMap<_, _> =
        known.chain([("time", 1.0.into()), ("iteration", 1.into())]).chain(samples).collect();
    let lookup = |name: &str| samples.get(name).cloned();
    let sample = Evaluation { lookup: &lookup, budget: &mut (1 << 14) }.of(expression);
    sample.is_ok_and(|sample| has_float(&sample)).then_some(output)
}
