//! From graphs to the tables of a tryst model, whose items point at the lines that they come from.

use rustc_hash::FxHashMap;
use tryst_common::model::TICK;
use tryst_common::time::seconds;
use tryst_common::value::Value;
use tryst_formats::document::{Data, Item};
use tryst_formats::source::Source;

use super::actors::Translation;
use super::classes::{Director, METRO_COMPOSITE};
use super::graph::{Body, Graph, Node, Terminal};
use super::problems::Checked;
use super::scope::Known;

pub struct Tables<'a, 'b> {
    pub translation: &'b mut Translation<'a>,
    pub graphs: &'b [Graph],
    pub file: &'b Source,
    pub scripts: &'b [Source],
}

/// Makes items at one line.
#[derive(Clone, Copy)]
pub struct At<'a>(pub &'a Source, pub u32);

impl At<'_> {
    pub fn item(self, key: &str, data: Data) -> Item {
        Item { key: key.to_owned(), at: self.0.line(self.1), data }
    }

    pub fn plain(self, key: &str, value: impl Into<Value>) -> Item {
        self.item(key, Data::Plain(value.into()))
    }

    /// `None` if it would be empty.
    pub fn table(self, key: &str, entries: Vec<Item>) -> Option<Item> {
        (!entries.is_empty()).then(|| self.item(key, Data::Table(entries)))
    }

    pub fn list(self, key: &str, items: Vec<Item>) -> Option<Item> {
        (!items.is_empty()).then(|| self.item(key, Data::List(items)))
    }

    fn ports<'t>(self, key: &str, ports: impl IntoIterator<Item = &'t Terminal>) -> Option<Item> {
        self.list(key, ports.into_iter().map(|port| self.plain(key, &*port.port)).collect())
    }

    /// As a parameter, in which some strings would not stand for themselves.
    pub fn value(self, key: &str, value: &Value) -> Item {
        match (value.as_table(), value.as_str()) {
            (Some(table), _) if table.fields().is_empty() => {
                self.item(key, Data::List(table.list().iter().map(|item| self.value("", item)).collect()))
            }
            (Some(table), _) => self
                .item(key, Data::Table(table.named().map(|(name, field)| self.value(name, field)).collect())),
            (_, Some(text)) if text.starts_with('=') => self.plain(key, format!("={text}")),
            (_, Some(text)) if seconds(text).is_some() => self.plain(key, format!("={text:?}")),
            _ => self.plain(key, value.clone()),
        }
    }
}

impl Tables<'_, '_> {
    pub fn known(&mut self, key: &str, known: &Known, line: u32) -> Checked<Item> {
        let at = At(self.file, known.line.unwrap_or(line));
        self.translation.scope.write(known, at.1)?;
        Ok(known
            .lua
            .as_ref()
            .map_or_else(|| at.value(key, &known.value), |lua| at.plain(key, format!("={lua}"))))
    }

    fn all(&mut self, named: &[(String, Known)], line: u32) -> Checked<Vec<Item>> {
        named.iter().map(|(name, known)| self.known(name, known, line)).collect()
    }

    /// `[actors]`, `[[channels]]` and `[composites]`.
    pub fn contents(&mut self, graph: &Graph) -> Checked<Vec<Item>> {
        let (at, mut actors, mut composites) =
            (At(self.file, self.translation.tree[graph.entity].line), Vec::new(), Vec::new());
        for node in &graph.nodes {
            let own = At(self.file, node.line);
            let mut keys = match node.body {
                Body::Boundary => continue,
                Body::Kind("stop") => vec![own.plain("kind", "stop"), own.plain("stops", true)],
                Body::Kind(kind) => vec![own.plain("kind", kind)],
                Body::Script(binding) => {
                    let script = &self.scripts[binding];
                    let flags =
                        ["resumable"].into_iter().chain(script.text.contains("stop").then_some("stops"));
                    flags
                        .map(|flag| own.plain(flag, true))
                        .chain([At(script, 1).plain("code", &*script.text)])
                        .collect()
                }
                Body::Composite(inner) => {
                    composites.extend(
                        own.table(&node.name, self.composite(&self.graphs[inner], graph.director.1)?),
                    );
                    vec![own.plain("composite", &*node.name)]
                }
            };
            keys.extend(own.table("params", self.params(node)?));
            actors.extend(own.table(&node.name, keys));
        }
        Ok([
            at.table("actors", actors),
            at.list("channels", self.channels(graph)),
            at.table("composites", composites),
        ]
        .into_iter()
        .flatten()
        .collect())
    }

    fn params(&mut self, node: &Node) -> Checked<Vec<Item>> {
        let (at, mut params) = (At(self.file, node.line), self.all(&node.params, node.line)?);
        if let Some((_, values)) = &node.formula {
            let values = at.table("values", self.all(values, node.line)?);
            params.extend([at.ports("inputs", &node.inputs), values].into_iter().flatten());
        }
        Ok(params)
    }

    fn composite(&mut self, graph: &Graph, outer: Director) -> Checked<Vec<Item>> {
        let (Node { inputs: outputs, outputs: inputs, line, .. }, tree) =
            (&graph.nodes[0], self.translation.tree);
        let (at, inputs) = (At(self.file, *line), inputs.iter().filter(|port| port.port != TICK));
        let rates = inputs
            .clone()
            .chain(outputs)
            .filter(|port| port.rate != 1)
            .map(|port| at.plain(&port.port, port.rate as i64));
        let flags = [
            ("settles", graph.nodes.iter().any(|node| node.is("sleep"))),
            ("process", outer == Director::Metro && tree[graph.entity].class == METRO_COMPOSITE),
            ("absent", graph.has_absence),
        ];
        let settings = [
            at.table("rates", rates.collect()),
            graph.firings.map(|count| at.plain("firings", count as i64)),
            at.table(
                "initial",
                graph.initial.iter().map(|(port, count)| at.plain(port, *count as i64)).collect(),
            ),
            at.list("until", graph.until.iter().map(|port| at.plain("until", &**port)).collect()),
        ];
        let settings = settings
            .into_iter()
            .chain(flags.map(|(flag, holds)| holds.then(|| at.plain(flag, true))))
            .flatten()
            .collect();
        let keys = [
            Some(at.plain("director", "dataflow")),
            at.ports("inputs", inputs),
            at.ports("outputs", outputs),
            at.table("dataflow", settings),
        ];
        Ok(keys.into_iter().flatten().chain(self.contents(graph)?).collect())
    }

    /// In the order of their receivers, which numbers each input's.
    fn channels(&self, graph: &Graph) -> Vec<Item> {
        let end = |node: &Node, port: &Terminal| match node.body {
            Body::Boundary => (port.port.clone(), true),
            _ => (format!("{}.{}", node.name, port.port), false),
        };
        let lanes = |side: fn(&Node) -> &Vec<Terminal>| {
            let ports =
                graph.nodes.iter().flat_map(move |node| side(node).iter().map(move |port| (node, port)));
            ports.flat_map(move |(node, port)| {
                port.lanes.iter().map(move |&net| (net, (end(node, port), port.line.max(node.line))))
            })
        };
        let senders: FxHashMap<_, _> = lanes(|node| &node.outputs).collect();
        let channels = lanes(|node| &node.inputs).filter_map(|(net, ((to, leaves), line))| {
            let (((from, enters), _), at) = (senders.get(&net)?, At(self.file, line));
            let holds =
                !enters && !leaves && (!graph.director.1.has_rendezvous() || graph.unbounded.contains(&net));
            let keys = [at.plain("from", &**from), at.plain("to", to)].into_iter();
            at.table("channels", keys.chain(holds.then(|| at.plain("capacity", f64::INFINITY))).collect())
        });
        channels.collect()
    }
}
