//! The actors under one director, on their way from MoML to tryst's tables.

use rustc_hash::FxHashMap;
use tryst_common::value::Value;

use super::classes::{Class, Director, Sends};
use super::nets::Net;
use super::scope::Known;
use super::tree::Id;
use crate::expression::{Expression, Type};

#[derive(Clone, Default)]
pub struct Terminal {
    pub port: String,
    pub ptolemy_name: String,
    /// Its `<port>`, if the file has one.
    pub element: Option<Id>,
    pub line: u32,
    pub lanes: Vec<Net>,
    /// In dataflow, the values that a lane moves in a firing.
    pub rate: u64,
    pub is_required: bool,
    /// The type that the file or its class gives it.
    pub declared: Option<Type>,
    /// Its type is its class's, and does not pass on to the outputs.
    pub is_fixed: bool,
    pub resolved: Type,
}

impl Terminal {
    pub fn single(port: &str, net: Net) -> Self {
        Self { port: port.to_owned(), lanes: vec![net], rate: 1, ..Self::default() }
    }
}

#[derive(Clone, Default)]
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

#[derive(Clone, Default)]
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
    pub class: Option<&'static Class>,
    /// Which of the class's names the file uses.
    pub class_name: &'static str,
    /// Of the parameters that its class's rules for types name.
    pub parameter_types: Vec<(String, Type)>,
    /// In dataflow, the firings after which it finishes.
    pub lifetime: Option<u64>,
}

impl Node {
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self.body, Body::Kind(kind) if kind == wanted)
    }

    pub fn is_any(&self, kinds: &[&str]) -> bool {
        kinds.iter().any(|kind| self.is(kind))
    }

    pub fn is_script(&self) -> bool {
        matches!(self.body, Body::Script(_))
    }

    pub fn is_of(&self, class_name: &str) -> bool {
        self.class_name == class_name
    }

    /// Whether it hands values from its one input to its outputs without converting them.
    pub fn passes_values(&self) -> bool {
        matches!(self.body, Body::Boundary) || self.class.is_some_and(|class| class.passes_values)
    }

    /// Each with whether it is an input.
    pub fn terminals(&self) -> impl Iterator<Item = (&Terminal, bool)> {
        self.inputs.iter().map(|input| (input, true)).chain(self.outputs.iter().map(|output| (output, false)))
    }

    pub fn param(&self, name: &str) -> Option<&Known> {
        self.params.iter().find(|(known, _)| known == name).map(|(_, known)| known)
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

#[derive(Default)]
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
    /// In dataflow, how many values each of some outputs sends before the first firing.
    pub initial: Vec<(String, u64)>,
    /// In dataflow, the outputs on which `true` finishes the composite.
    pub until: Vec<String>,
    /// Under SR, an output may be absent.
    pub has_absence: bool,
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
