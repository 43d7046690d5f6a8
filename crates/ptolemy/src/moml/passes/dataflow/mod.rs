//! Prepares a composite under an SDF or SR director to run under tryst's `dataflow` director.
//!
//! Ptolemy II fires the actors of such a composite by a static schedule. In tryst they stay processes. The
//! [`balance`] equations say how often each fires in one firing of the composite. An actor that waits for no
//! input gets that many ticks, and the others are paced by their inputs.

mod absence;
mod edges;

use std::collections::BTreeMap;

use tryst_common::model::TICK;

use crate::balance;
use crate::classes::{Domain, SAMPLE_DELAY};
use crate::moml::graph::{BOUNDARY, Body, Graph, Port, UniqueNames, Vertex};
use crate::moml::problems::{Checked, Problem};
use crate::moml::read::tree::ElementId;
use crate::moml::translation::Translation;

impl Translation<'_> {
    /// `outer` is the domain of the model around the composite.
    pub fn schedule(&mut self, graph: &mut Graph, outer: Domain) -> Checked<()> {
        let director = graph.director;
        check_actors(graph)?;
        drop_needless_absents(graph);
        let stops_at_once = turn_stops_into_outputs(graph);
        let iterations = self.positive_setting(director.element, "iterations")?;
        let factor = self.positive_setting(director.element, "vectorizationFactor")?.unwrap_or(1);
        if director.domain == Domain::Sr {
            check_single_rates(graph)?;
        }

        let edges = edges::edges(graph)?;
        let actor_count = graph.vertices.len() + graph.vertices[BOUNDARY].ports().count();
        let repetitions = balance::solve(actor_count, &edges, factor)
            .ok_or_else(|| Problem::at(self.tree[director.element].line, balance::failure()))?;
        let (of_vertices, of_ports) = repetitions.split_at(graph.vertices.len());

        let last_firing = if director.domain == Domain::Sr {
            // Under Metro II the model's `iterations` end the run, so the composite may tick on as in
            // Ptolemy II.
            absence::mark(graph)?.filter(|_| outer.has_rendezvous())
        } else {
            last_sdf_firing(graph, of_vertices)?
        };
        graph.dataflow.firings =
            [last_firing, iterations, stops_at_once.then_some(1)].into_iter().flatten().min();

        let initial_counts: Vec<_> = graph.vertices.iter().map(|vertex| self.initial_count(vertex)).collect();
        edges::check_no_deadlock(graph, &edges, &repetitions, &initial_counts)?;
        let Vertex { inputs, outputs, .. } = &mut graph.vertices[BOUNDARY];
        for (port, &rate) in inputs.iter_mut().chain(outputs).zip(of_ports) {
            port.rate = rate;
        }
        self.send_initial_values_early(graph, &initial_counts);
        self.check_declared_rates(graph, &initial_counts)?;
        self.add_ticks(graph, of_vertices);
        Ok(())
    }

    /// A director's parameter, if it is a whole number above 0.
    fn positive_setting(&mut self, director: ElementId, name: &str) -> Checked<Option<u64>> {
        let Some(setting) = self.parameters.optional(director, name)? else { return Ok(None) };
        let count = self.parameters.fold(setting).as_int().and_then(|count| u64::try_from(count).ok());
        Ok(count.filter(|&count| count > 0))
    }

    /// How many values a vertex sends before it needs an input.
    fn initial_count(&mut self, vertex: &Vertex) -> u64 {
        match vertex.param("initial") {
            Some(initial) if vertex.is_class(SAMPLE_DELAY) => {
                // The length shapes the schedule. An array that is written out keeps its length whatever
                // parameters are in it, and any other expression must be folded.
                if initial.lua.as_ref().is_some_and(|lua| !lua.starts_with('{')) {
                    self.parameters.fold(initial.clone());
                }
                initial.value.as_table().map_or(1, |list| list.list().len() as u64)
            }
            _ => vertex.is_kind("sample_delay").into(),
        }
    }

    /// A SampleDelay that is linked to an output sends its initial values out before the composite's first
    /// firing. Inside, the delay is paced by ticks, so the output gets a copy of the delay that is not.
    fn send_initial_values_early(&mut self, graph: &mut Graph, initial_counts: &[u64]) {
        let senders = graph.senders();
        for output in 0..graph.vertices[BOUNDARY].inputs.len() {
            let Port { name, wires, .. } = &graph.vertices[BOUNDARY].inputs[output];
            let Some(sender) = wires.first().and_then(|wire| senders.get(wire)).map(|ends| ends[0].vertex)
            else {
                continue;
            };
            if !graph.vertices[sender].is_class(SAMPLE_DELAY) || graph.dataflow.until.contains(name) {
                continue;
            }
            graph.dataflow.initial.push((name.clone(), initial_counts[sender]));
            let wire = self.connections.new_wire();
            let mut copy = graph.vertices[sender].clone();
            copy.name = graph.names.claim(&format!("{}-early", copy.name));
            copy.entity = None;
            copy.outputs[0].wires = vec![wire];
            graph.vertices[BOUNDARY].inputs[output].wires = vec![wire];
            graph.vertices.push(copy);
        }
    }

    /// Ptolemy II schedules by the rates that a file declares, even where the actors move other numbers of
    /// values. tryst goes by what the actors do, so it refuses a declaration that differs.
    fn check_declared_rates(&mut self, graph: &Graph, initial_counts: &[u64]) -> Checked<()> {
        for (position, (vertex, &initial_count)) in graph.vertices.iter().zip(initial_counts).enumerate() {
            if vertex.is_script() {
                continue;
            }
            for (port, is_input) in vertex.ports() {
                // Ptolemy II's actor overwrites the declared rate of such a port.
                if vertex.class.is_some_and(|class| class.rates.contains_key(&port.ptolemy_name)) {
                    continue;
                }
                // The boundary's inputs are the composite's outputs.
                let is_output = if position == BOUNDARY { is_input } else { !is_input };
                let sent_early = if is_output && position == BOUNDARY {
                    graph
                        .dataflow
                        .initial
                        .iter()
                        .find(|(name, _)| *name == port.name)
                        .map_or(0, |&(_, count)| count)
                } else if is_output && vertex.is_class(SAMPLE_DELAY) {
                    initial_count
                } else {
                    0
                };
                let rate_name = if is_output { "tokenProductionRate" } else { "tokenConsumptionRate" };
                self.check_declared(port, rate_name, port.rate)?;
                self.check_declared(port, "tokenInitProduction", sent_early)?;
                self.check_declared(port, "tokenInitConsumption", 0)?;
            }
        }
        Ok(())
    }

    /// Refuses a port's parameter `name` if the file gives it another value than `actual`.
    fn check_declared(&mut self, port: &Port, name: &str, actual: u64) -> Checked<()> {
        let Some(element) = port.element else { return Ok(()) };
        let Some(declared) = self.parameters.optional(element, name)? else { return Ok(()) };
        let line = declared.line.unwrap_or(port.line);
        if self.parameters.fold(declared).as_int() != Some(actual as i64) {
            return Err(Problem::at(line, format!("here `{name}` is supported by tryst only as {actual}")));
        }
        Ok(())
    }

    /// Triggers each actor that would otherwise run ahead, once for each of its `repetitions` in a firing of
    /// the composite.
    fn add_ticks(&mut self, graph: &mut Graph, repetitions: &[u64]) {
        let tick = self.connections.new_wire();
        graph.vertices[BOUNDARY].outputs.push(Port::single(TICK, tick));
        // For each number of repetitions, the wire that carries so many ticks.
        let mut triggers = BTreeMap::from([(1, tick)]);
        for (position, &count) in repetitions.iter().enumerate() {
            if !needs_ticks(&graph.vertices[position]) {
                continue;
            }
            let trigger = *triggers.entry(count).or_insert_with(|| {
                let repeated = self.connections.new_wire();
                let repeater = graph.add_adapter(
                    BOUNDARY,
                    &format!("ticks-{count}"),
                    "repeat",
                    Some(tick),
                    Some(repeated),
                );
                repeater.set_param("times", count as i64);
                repeated
            });
            graph.vertices[position].inputs.push(Port::single("trigger", trigger));
        }
    }
}

/// Whether a vertex can send without first waiting for an input.
fn needs_ticks(vertex: &Vertex) -> bool {
    match vertex.body {
        Body::Script(_) | Body::Kind("expression") => !vertex.inputs.iter().any(Port::is_connected),
        Body::Kind("ramp" | "const" | "sequence" | "uniform" | "absent") => {
            !vertex.has_connected_input("trigger")
        }
        _ => vertex.is_kind("sample_delay"),
    }
}

/// Refuses actors that tryst supports elsewhere, but not under this director.
fn check_actors(graph: &Graph) -> Checked<()> {
    for vertex in &graph.vertices {
        let unsupported = if vertex.is_kind("ramp") && vertex.has_connected_input("init") {
            "a Ramp's port `init` under an SDF or SR director"
        } else if vertex.is_class(SAMPLE_DELAY) && graph.director.domain == Domain::Sr {
            "a SampleDelay under an SR director"
        } else {
            continue;
        };
        return Err(Problem::at(vertex.line, format!("{unsupported} is not supported by tryst")));
    }
    Ok(())
}

fn check_single_rates(graph: &Graph) -> Checked<()> {
    for (port, _) in graph.vertices.iter().flat_map(Vertex::ports) {
        if port.rate != 1 {
            let problem = "under an SR director, a port that moves several values in a firing is not supported by tryst";
            return Err(Problem::at(port.line, problem));
        }
    }
    Ok(())
}

/// Removes each Absent actor, unless the director is SR and an actor inside the composite reads it.
///
/// An output of the composite that only an Absent fed then has no channel. Under SDF, an actor that read one
/// is refused later for having an input that nothing sends to.
fn drop_needless_absents(graph: &mut Graph) {
    let receivers = graph.receivers();
    let is_sr = graph.director.domain == Domain::Sr;
    graph.vertices.retain(|vertex| {
        let mut readers = vertex.output_wires().filter_map(|wire| receivers.get(wire)).flatten();
        !vertex.is_kind("absent") || (is_sr && readers.any(|end| end.vertex != BOUNDARY))
    });
}

/// A Stop ends only its own composite, after the current firing. So each of its input channels becomes an
/// `until` output.
///
/// Returns whether some Stop has no input, and so ends the composite after the first firing.
fn turn_stops_into_outputs(graph: &mut Graph) -> bool {
    let mut names = UniqueNames::default();
    for (port, _) in graph.vertices[BOUNDARY].ports() {
        names.claim(&port.name);
    }
    let stops: Vec<_> = graph.vertices.extract_if(.., |vertex| vertex.is_kind("stop")).collect();
    for stop in &stops {
        for &wire in &stop.inputs[0].wires {
            let name = names.claim("stop");
            graph.vertices[BOUNDARY].inputs.push(Port { line: stop.line, ..Port::single(&name, wire) });
            graph.dataflow.until.push(name);
        }
    }
    stops.iter().any(|stop| !stop.inputs[0].is_connected())
}

/// An SDF composite finishes with the firing in which the first of its actors does. Returns the number of
/// that firing.
fn last_sdf_firing(graph: &mut Graph, repetitions: &[u64]) -> Checked<Option<u64>> {
    let ends = graph
        .vertices
        .iter()
        .zip(repetitions)
        .filter_map(|(vertex, &count)| Some(vertex.lifetime?.div_ceil(count)));
    let Some(last) = ends.min() else { return Ok(None) };
    for (vertex, &count) in graph.vertices.iter_mut().zip(repetitions) {
        let finishes_midway = vertex.lifetime.is_some_and(|lifetime| lifetime / count < last);
        if !finishes_midway {
            continue;
        }
        if !vertex.is_kind("ramp") {
            let problem = "finishes in the middle of its composite's firing, which is not supported by tryst";
            return Err(Problem::at(vertex.line, format!("`{}` {problem}", vertex.name)));
        }
        // Ptolemy II's Ramp goes on past its limit, to the end of that firing.
        vertex.remove_param("limit");
    }
    Ok(Some(last))
}
