//! Adds the actors that make tryst's channels behave as a director's relations do.

use std::mem::{replace, take};

use tryst_common::value::Value;

use super::actors::Translation;
use super::classes::{Director, Sends};
use super::graph::{Body, Graph, Terminal};

impl Translation<'_> {
    pub fn wire(&mut self, graph: &mut Graph) {
        for places in graph.senders().values().filter(|places| places.len() > 1) {
            let [first, second] = [0, 1].map(|which| &graph.nodes[places[which].0]);
            let problem = format!(
                "`{}` and `{}` send on one relation, which is not supported by tryst; join them with a Merge",
                first.name, second.name
            );
            self.problems.note(second.outputs[places[1].1].line, problem);
        }
        for node in 0..graph.nodes.len() {
            self.part_sides(graph, node);
        }
        tie_loose_ends(graph);
        self.add_forks(graph);
    }

    /// The rendezvous domain's Buffer and ResourcePool can take and give in one step, so each side is an actor.
    fn part_sides(&mut self, graph: &mut Graph, position: usize) {
        let node = &mut graph.nodes[position];
        if !node.entity.is_some_and(|entity| self.tree[entity].class.contains(".rendezvous.")) {
            return;
        }
        let capacity = node
            .params
            .iter()
            .find(|(name, _)| name == "capacity")
            .map(|(_, known)| self.scope.fix(known.clone()));
        let (kind, rest) = match capacity.as_ref().and_then(Value::as_int) {
            Some(capacity @ (..0 | 2..)) => ("buffer", Some((capacity - 1).max(-1))),
            _ if node.is("pool") && !node.inputs[0].lanes.is_empty() => ("merge", None),
            _ => return,
        };
        let between = self.nets.add();
        let lanes = replace(&mut node.inputs[0].lanes, vec![between]);
        node.params.retain(|(name, _)| name != "capacity");
        graph.unbounded.extend(rest.is_none().then_some(between));
        let intake = graph.assist(position, "intake", kind, [Some(between); 2]);
        intake.inputs[0].lanes = lanes;
        rest.into_iter().for_each(|rest| intake.set("capacity", rest));
    }

    /// A plain send on a port of several channels is a CSP fork already. One that is a single step, or that is one
    /// lane among others, goes through an actor. So do lanes that tryst would number otherwise.
    fn add_forks(&mut self, graph: &mut Graph) {
        let (receivers, director) = (graph.receivers(), graph.director.1);
        for position in 0..graph.nodes.len() {
            let (mut outputs, sends) =
                (take(&mut graph.nodes[position].outputs), graph.nodes[position].sends);
            for Terminal { lanes, .. } in &mut outputs {
                let places = lanes.iter().enumerate().flat_map(|(lane, net)| {
                    receivers.get(net).into_iter().flatten().map(move |place| (place, lane as i64))
                });
                let mut places: Vec<_> = places.collect();
                places.sort_unstable();
                let order = || places.iter().map(|&(_, lane)| lane);
                if places.is_empty() || order().eq(0..lanes.len() as i64) {
                    continue;
                } else if director != Director::Rendezvous && sends == Sends::InLanes {
                    graph.nodes[position].set("lanes", Value::list(order()));
                } else if director == Director::Rendezvous || sends == Sends::ByChoice || lanes.len() > 1 {
                    for net in lanes {
                        let stem = self.nets.add();
                        let ends = [Some(stem), Some(replace(net, stem))];
                        if director.has_rendezvous() {
                            graph.assist(position, "fork", "merge", ends).set("atomic", true);
                        } else {
                            graph.assist(position, "fork", "relay", ends);
                        }
                    }
                }
            }
            graph.nodes[position].outputs = outputs;
        }
    }
}

/// A lane with no sender blocks for ever, and one with no receiver drops its values.
fn tie_loose_ends(graph: &mut Graph) {
    let (mut senders, receivers) = (graph.senders(), graph.receivers());
    for position in 0..graph.nodes.len() {
        let node = &graph.nodes[position];
        let inputs = node.inputs.iter().filter(|_| !matches!(node.body, Body::Boundary));
        let unfed: Vec<_> = inputs
            .flat_map(|input| input.lanes.clone())
            .filter(|&net| senders.insert(net, Vec::new()).is_none())
            .collect();
        let is_script = node.is_script();
        let outputs =
            node.outputs.iter().filter(|output| is_script || output.is_required || output.lanes.len() > 1);
        let unread: Vec<_> = outputs
            .flat_map(|output| output.lanes.clone())
            .filter(|net| !receivers.contains_key(net))
            .collect();
        for net in unfed {
            graph.assist(position, "silence", "absent", [None, Some(net)]);
        }
        for net in unread {
            graph.assist(position, "drain", "discard", [Some(net), None]);
        }
    }
}
