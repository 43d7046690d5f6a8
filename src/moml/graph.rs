//! The actors under one director, on their way from MoML to tryst's tables.

use rustc_hash::FxHashMap;
use tryst_common::value::Value;
use tryst_node::expression::Expression;

use super::classes::{Director, Sends};
use super::nets::Net;
use super::scope::Known;
use super::tree::Id;

#[derive(Clone, Default)]
pub struct Terminal {
    pub port: String,
    pub line: u32,
    pub lanes: Vec<Net>,
    /// In dataflow, the values that a lane moves in a firing.
    pub rate: u64,
    pub is_required: bool,
    /// Its whole numbers become doubles.
    pub is_double: bool,
}

impl Terminal {
    pub fn single(port: &str, net: Net) -> Self {
        Self { port: port.to_owned(), lanes: vec![net], rate: 1, ..Self::default() }
    }
}

#[derive(Default)]
pub enum Body {
    Kind(&'static str),
    /// With the position of its binding.
    Script(usize),
    /// With the position of its graph.
    Composite(usize),
    /// A composite's ports, seen from inside.
    #[default]
    Boundary,
}

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub line: u32,
    /// `None` for one that the translation adds.
    pub entity: Option<Id>,
    pub body: Body,
    pub params: Vec<(String, Known)>,
    pub inputs: Vec<Terminal>,
    pub outputs: Vec<Terminal>,
    pub sends: Sends,
    /// What an `expression` computes, and the parameters that it names.
    pub formula: Option<(Expression, Vec<(String, Known)>)>,
    /// Its parameters make its output one of doubles.
    pub makes_doubles: bool,
    /// In dataflow, the firings after which it finishes.
    pub lifetime: Option<u64>,
}

impl Node {
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self.body, Body::Kind(kind) if kind == wanted)
    }

    pub fn set(&mut self, param: &str, value: impl Into<Value>) {
        self.params.retain(|(name, _)| name != param);
        self.params.push((param.to_owned(), Known::of(value)));
    }
}

/// Gives out names that tryst accepts, each once.
#[derive(Default)]
pub struct Names(FxHashMap<String, usize>);

impl Names {
    pub fn like(&mut self, wanted: &str) -> String {
        let plain = |c: char| {
            if c.is_alphanumeric() || c == '-' {
                c
            } else if c == '.' {
                '-'
            } else {
                '_'
            }
        };
        let base = Some(wanted.chars().map(plain).collect::<String>())
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| "_".to_owned());
        let mut name = base.clone();
        while self.0.contains_key(&name) {
            let count = self.0.entry(base.clone()).and_modify(|count| *count += 1).or_default();
            name = format!("{base}_{count}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}

/// A lane of an input or an output: its node, its terminal and its number there. Receivers sort in the order of their channels.
pub type Place = (usize, usize, usize);

pub struct Graph {
    /// The model or the composite, and its director's property.
    pub entity: Id,
    pub director: (Id, Director),
    /// In a composite, the first is its boundary.
    pub nodes: Vec<Node>,
    pub names: Names,
    /// The nets that hold any number of values, although the director has rendezvous.
    pub unbounded: rustc_hash::FxHashSet<Net>,
    /// In dataflow, after how many firings the composite finishes.
    pub firings: Option<u64>,
}

impl Graph {
    pub fn senders(&self) -> FxHashMap<Net, Vec<Place>> {
        self.places(|node| &node.outputs)
    }

    pub fn receivers(&self) -> FxHashMap<Net, Vec<Place>> {
        self.places(|node| &node.inputs)
    }

    fn places(&self, side: fn(&Node) -> &Vec<Terminal>) -> FxHashMap<Net, Vec<Place>> {
        let mut places = FxHashMap::<_, Vec<_>>::default();
        for (node, terminals) in self.nodes.iter().map(side).enumerate() {
            for (terminal, Terminal { lanes, .. }) in terminals.iter().enumerate() {
                lanes
                    .iter()
                    .enumerate()
                    .for_each(|(lane, &net)| places.entry(net).or_default().push((node, terminal, lane)));
            }
        }
        places
    }

    /// Adds a built-in actor that serves another, and is named after it.
    pub fn assist(
        &mut self,
        served: usize,
        job: &str,
        kind: &'static str,
        [input, output]: [Option<Net>; 2],
    ) -> &mut Node {
        let Node { name, line, .. } = &self.nodes[served];
        self.nodes.push(Node {
            name: self.names.like(format!("{name}-{job}").trim_start_matches('-')),
            line: *line,
            body: Body::Kind(kind),
            inputs: input.map(|net| Terminal::single("in", net)).into_iter().collect(),
            outputs: output.map(|net| Terminal::single("out", net)).into_iter().collect(),
            ..Node::default()
        });
        self.nodes.last_mut().expect("one was added")
    }
}
