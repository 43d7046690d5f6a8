//! Writes graphs as tables. Each item points at the line of MoML that it comes from.

use rustc_hash::FxHashMap;
use tryst_common::model::TICK;
use tryst_formats::document::{Item, ItemMaker};
use tryst_formats::source::Source;

use super::mapping::Mapping;
use crate::classes::{Domain, METRO_COMPOSITE};
use crate::moml::graph::{BOUNDARY, Body, Graph, Port, Vertex};
use crate::moml::problems::Checked;
use crate::moml::read::tree::{ROOT, Tree};
use crate::moml::resolve::evaluated::Evaluated;
use crate::moml::resolve::parameters::Parameters;
use crate::moml::stand_in::StandIn;

pub struct TableWriter<'a, 'b> {
    pub file: &'a Source,
    pub tree: &'a Tree<'a>,
    /// One for each binding.
    pub stand_ins: &'a [StandIn],
    /// All graphs, with the model's own last.
    pub graphs: &'a [Graph],
    pub parameters: &'a mut Parameters<'b>,
}

impl<'a> TableWriter<'a, '_> {
    /// The whole model, with the given `settings` and lines of `mapping` in its `[model]`.
    pub fn model(&mut self, settings: &[(&str, Evaluated)], mapping: Mapping) -> Checked<Item> {
        let line = self.tree[ROOT].line;
        let make = self.at(line);
        let mut keys = Vec::new();
        for (key, setting) in settings {
            // The name is the one setting that is never read as an expression, so it must not be escaped.
            keys.push(if *key == "name" {
                make.plain(key, setting.value.clone())
            } else {
                self.param(key, setting, line)?
            });
        }
        keys.extend(make.list("left_out", mapping.left_out));
        keys.extend(make.list("mapping", mapping.lines));
        let contents = self.contents(&self.graphs[self.graphs.len() - 1])?;

        // Only now is it known which parameters the other tables refer to.
        let referenced = self.parameters.referenced().iter();
        let params =
            referenced.map(|(&id, value)| self.at(self.tree[id].line).param(self.tree[id].name, value));
        let head = [make.table("model", keys), make.table("params", params.collect())];
        Ok(make.root(head.into_iter().flatten().chain(contents)))
    }

    fn at(&self, line: u32) -> ItemMaker<'a> {
        ItemMaker::new(self.file, line)
    }

    /// Writes a value, or the Lua expression for it if it depends on kept parameters. `line` is used if it
    /// has none.
    fn param(&mut self, key: &str, evaluated: &Evaluated, line: u32) -> Checked<Item> {
        let line = evaluated.line.unwrap_or(line);
        self.parameters.note_written(evaluated, line)?;
        Ok(match &evaluated.lua {
            Some(lua) => self.at(line).plain(key, format!("={lua}")),
            None => self.at(line).param(key, &evaluated.value),
        })
    }

    fn params(&mut self, named: &[(String, Evaluated)], line: u32) -> Checked<Vec<Item>> {
        named.iter().map(|(name, evaluated)| self.param(name, evaluated, line)).collect()
    }

    /// A graph's `[actors]`, `[[channels]]` and `[composites]`.
    fn contents(&mut self, graph: &Graph) -> Checked<Vec<Item>> {
        let mut actors = Vec::new();
        let mut composites = Vec::new();
        for vertex in &graph.vertices {
            let make = self.at(vertex.line);
            let mut keys = match vertex.body {
                Body::Boundary => continue,
                Body::Kind("stop") => vec![make.plain("kind", "stop"), make.plain("stops", true)],
                Body::Kind(kind) => vec![make.plain("kind", kind)],
                Body::Script(binding) => match &self.stand_ins[binding] {
                    StandIn::Script(script) => script_keys(make, script),
                    StandIn::Fmu(..) => vec![make.plain("kind", "fmu")],
                },
                Body::Interpreted(ref composite) => {
                    let stops = composite.stops.then(|| make.plain("stops", true));
                    [make.plain("kind", crate::domains::KIND)].into_iter().chain(stops).collect()
                }
                Body::Composite(inner) => {
                    let definition = self.composite(&self.graphs[inner], graph.director.domain)?;
                    composites.extend(make.table(&vertex.name, definition));
                    vec![make.plain("composite", &*vertex.name)]
                }
            };
            keys.extend(make.table("params", self.actor_params(vertex)?));
            actors.extend(make.table(&vertex.name, keys));
        }
        let make = self.at(self.tree[graph.entity].line);
        let sections = [
            make.table("actors", actors),
            make.list("channels", self.channels(graph)),
            make.table("composites", composites),
        ];
        Ok(sections.into_iter().flatten().collect())
    }

    fn actor_params(&mut self, vertex: &Vertex) -> Checked<Vec<Item>> {
        let make = self.at(vertex.line);
        let mut params = self.params(&vertex.params, vertex.line)?;
        match &vertex.body {
            Body::Interpreted(composite) => {
                params.push(make.param("description", &composite.description.to_value()))
            }
            Body::Script(binding) => {
                if let StandIn::Fmu(path, _) = &self.stand_ins[*binding] {
                    params.push(make.param("file", &path.as_str().into()));
                }
            }
            _ => {}
        }
        if let Some(formula) = &vertex.formula {
            params.extend(port_names(make, "inputs", &vertex.inputs));
            params.extend(make.table("values", self.params(&formula.values, vertex.line)?));
        }
        Ok(params)
    }

    /// The definition of a dataflow composite that stands in a model of the domain `outer`.
    fn composite(&mut self, graph: &Graph, outer: Domain) -> Checked<Vec<Item>> {
        let boundary = &graph.vertices[BOUNDARY];
        let make = self.at(boundary.line);
        let inputs = boundary.outputs.iter().filter(|port| port.name != TICK);
        let outputs = &boundary.inputs;
        let dataflow = &graph.dataflow;

        let mut settings = Vec::new();
        let multirate = inputs.clone().chain(outputs).filter(|port| port.rate != 1);
        settings.extend(
            make.table("rates", multirate.map(|port| make.plain(&port.name, port.rate as i64)).collect()),
        );
        settings.extend(dataflow.firings.map(|count| make.plain("firings", count as i64)));
        let initial = dataflow.initial.iter().map(|(port, count)| make.plain(port, *count as i64));
        settings.extend(make.table("initial", initial.collect()));
        settings.extend(
            make.list("until", dataflow.until.iter().map(|port| make.plain("until", &**port)).collect()),
        );
        for (flag, holds) in [
            ("settles", graph.vertices.iter().any(|vertex| vertex.is_kind("sleep"))),
            ("process", outer == Domain::Metro && self.tree[graph.entity].class == METRO_COMPOSITE),
            ("absent", dataflow.has_absence),
        ] {
            if holds {
                settings.push(make.plain(flag, true));
            }
        }

        let mut keys = vec![make.plain("director", "dataflow")];
        keys.extend(port_names(make, "inputs", inputs));
        keys.extend(port_names(make, "outputs", outputs));
        keys.extend(make.table("dataflow", settings));
        keys.extend(self.contents(graph)?);
        Ok(keys)
    }

    /// One channel for each receiver of each wire. tryst numbers a port's channels in the order in which they
    /// are written, so going by receivers gives each input the numbers that it has in Ptolemy II.
    fn channels(&self, graph: &Graph) -> Vec<Item> {
        let mut senders = FxHashMap::default();
        for vertex in &graph.vertices {
            for output in &vertex.outputs {
                senders.extend(output.wires.iter().map(|&wire| (wire, (vertex, output))));
            }
        }
        let mut channels = Vec::new();
        for receiver in &graph.vertices {
            for input in &receiver.inputs {
                let make = self.at(input.line.max(receiver.line));
                for wire in &input.wires {
                    let Some(&(sender, output)) = senders.get(wire) else { continue };
                    let mut keys = vec![
                        make.plain("from", endpoint(sender, output)),
                        make.plain("to", endpoint(receiver, input)),
                    ];
                    // A channel at the inside of a composite's port is unbounded already, and may not say so.
                    let is_at_boundary =
                        [sender, receiver].iter().any(|end| matches!(end.body, Body::Boundary));
                    let is_buffered =
                        !graph.director.domain.has_rendezvous() || graph.unbounded.contains(wire);
                    if is_buffered && !is_at_boundary {
                        keys.push(make.plain("capacity", f64::INFINITY));
                    }
                    channels.extend(make.table("channels", keys));
                }
            }
        }
        channels
    }
}

/// The keys of an actor that runs a bound script. The user has no table to set flags in, so it gets all that
/// it may need.
fn script_keys(make: ItemMaker, script: &Source) -> Vec<Item> {
    let mut keys = vec![make.plain("resumable", true)];
    if script.text.contains("stop") {
        keys.push(make.plain("stops", true));
    }
    keys.push(ItemMaker::new(script, 1).plain("code", &*script.text));
    keys
}

fn port_names<'p>(make: ItemMaker, key: &str, ports: impl IntoIterator<Item = &'p Port>) -> Option<Item> {
    make.list(key, ports.into_iter().map(|port| make.plain(key, &*port.name)).collect())
}

/// A port as a channel's `from` or `to` names it.
fn endpoint(vertex: &Vertex, port: &Port) -> String {
    match vertex.body {
        Body::Boundary => port.name.clone(),
        _ => format!("{}.{}", vertex.name, port.name),
    }
}
