//! Adds the actors that make tryst's channels behave as the relations of a Ptolemy II domain do.

use std::mem::{replace, take};

use tryst_common::value::Value;

use crate::classes::{Domain, Sends};
use crate::moml::graph::{Body, Graph, Port, Vertex};
use crate::moml::translation::Translation;

impl Translation<'_> {
    pub fn add_adapters(&mut self, graph: &mut Graph) {
        self.check_single_senders(graph);
        for position in 0..graph.vertices.len() {
            self.split_off_intake(graph, position);
        }
        close_loose_ends(graph);
        self.add_forks(graph);
    }

    fn check_single_senders(&mut self, graph: &Graph) {
        for ends in graph.senders().values() {
            let [first, second, ..] = ends[..] else { continue };
            let problem = format!(
                "`{}` and `{}` send on one relation, which is not supported by tryst; join them with a Merge",
                graph.vertices[first.vertex].name, graph.vertices[second.vertex].name
            );
            self.problems.note(graph.vertices[second.vertex].outputs[second.port].line, problem);
        }
    }

    /// The rendezvous domain's Buffer and ResourcePool can take one value and give another in the same step.
    /// One actor in tryst cannot, so the taking side becomes a second actor, the intake.
    fn split_off_intake(&mut self, graph: &mut Graph, position: usize) {
        let vertex = &mut graph.vertices[position];
        if !vertex.entity.is_some_and(|entity| self.tree[entity].class.contains(".rendezvous.")) {
            return;
        }
        let capacity =
            vertex.param("capacity").and_then(|capacity| self.parameters.fold(capacity.clone()).as_int());
        // A Buffer keeps one place and its intake gets the rest. A negative capacity means no limit.
        let (kind, intake_capacity) = match capacity {
            Some(..0) => ("buffer", Some(-1)),
            Some(capacity @ 2..) => ("buffer", Some(capacity - 1)),
            _ if vertex.is_kind("pool") && vertex.inputs[0].is_connected() => ("merge", None),
            _ => return,
        };
        let between = self.connections.new_wire();
        let arriving = replace(&mut vertex.inputs[0].wires, vec![between]);
        vertex.remove_param("capacity");
        let intake = graph.add_adapter(position, "intake", kind, Some(between), Some(between));
        intake.inputs[0].wires = arriving;
        match intake_capacity {
            Some(capacity) => intake.set_param("capacity", capacity),
            // A pool takes back any number of resources.
            None => {
                graph.unbounded.insert(between);
            }
        }
    }

    /// Handles wires that have several receivers.
    ///
    /// tryst gives an output one channel for each receiver, in the order of the receivers, and a plain send
    /// copies the value to all of them as CSP does. That is not enough if the copies must be taken in one
    /// step, if the actor picks among its channels, or if the channels would get other numbers than in
    /// Ptolemy II. Each wire then goes through a fork actor.
    fn add_forks(&mut self, graph: &mut Graph) {
        let receivers = graph.receivers();
        let domain = graph.director.domain;
        for position in 0..graph.vertices.len() {
            let sends = graph.vertices[position].sends;
            let mut outputs = take(&mut graph.vertices[position].outputs);
            for Port { wires, .. } in &mut outputs {
                let mut ends = Vec::new();
                for (channel, wire) in (0i64..).zip(&*wires) {
                    ends.extend(receivers.get(wire).into_iter().flatten().map(|&end| (end, channel)));
                }
                ends.sort_unstable();
                // For each of the output's channels in tryst, its number in Ptolemy II.
                let numbers = ends.iter().map(|&(_, channel)| channel);
                if ends.is_empty() || numbers.clone().eq(0..wires.len() as i64) {
                    continue;
                }
                if domain != Domain::Rendezvous && sends == Sends::ToChannelGroups {
                    graph.vertices[position].set_param("lanes", Value::list(numbers));
                } else if domain == Domain::Rendezvous || sends == Sends::ByChoice || wires.len() > 1 {
                    for wire in wires {
                        let to_fork = self.connections.new_wire();
                        let from_fork = replace(wire, to_fork);
                        let kind = if domain.has_rendezvous() { "merge" } else { "relay" };
                        let fork = graph.add_adapter(position, "fork", kind, Some(to_fork), Some(from_fork));
                        if domain.has_rendezvous() {
                            fork.set_param("atomic", true);
                        }
                    }
                }
            }
            graph.vertices[position].outputs = outputs;
        }
    }
}

/// A channel in tryst needs both ends. A wire without a sender gets one that never sends, and a wire without
/// a receiver gets one that drops its values, unless the port can do without the channel.
fn close_loose_ends(graph: &mut Graph) {
    let mut fed: rustc_hash::FxHashSet<_> = graph.senders().into_keys().collect();
    let receivers = graph.receivers();
    for position in 0..graph.vertices.len() {
        let vertex = &graph.vertices[position];
        let unfed: Vec<_> = match vertex.body {
            Body::Boundary => Vec::new(),
            _ => vertex.input_wires().copied().filter(|&wire| fed.insert(wire)).collect(),
        };
        let needs_channels =
            |output: &&Port| vertex.is_script() || output.is_required || output.wires.len() > 1;
        let needed = vertex.outputs.iter().filter(needs_channels).flat_map(|output| &output.wires);
        let unread: Vec<_> = needed.copied().filter(|wire| !receivers.contains_key(wire)).collect();
        for wire in unfed {
            graph.add_adapter(position, "silence", "absent", None, Some(wire));
        }
        for wire in unread {
            graph.add_adapter(position, "drain", "discard", Some(wire), None);
        }
    }
}

/// A recorder takes from its channels in turn, so one that has nothing holds up the others. A composite under the inner
/// directors sends at a pace of its own, and so each channel of a recorder that it feeds gets a recorder of its own.
pub fn split_recorders(graph: &mut Graph) {
    let interpreted = graph.vertices.iter().filter(|vertex| vertex.is_interpreted());
    let unsteady: rustc_hash::FxHashSet<_> = interpreted.flat_map(Vertex::output_wires).copied().collect();
    for vertex in take(&mut graph.vertices) {
        let wires: Vec<_> = vertex.input_wires().copied().collect();
        if !vertex.is_kind("recorder") || wires.len() < 2 || !wires.iter().any(|wire| unsteady.contains(wire))
        {
            graph.vertices.push(vertex);
            continue;
        }
        for (channel, wire) in wires.into_iter().enumerate() {
            let mut single = vertex.clone();
            single.inputs = vec![Port { wires: vec![wire], ..vertex.inputs[0].clone() }];
            single.set_param("name", format!("{}[{channel}]", vertex.name));
            if channel > 0 {
                single.name = graph.names.claim(&format!("{}-{channel}", vertex.name));
                single.entity = None;
            }
            graph.vertices.push(single);
        }
    }
}
