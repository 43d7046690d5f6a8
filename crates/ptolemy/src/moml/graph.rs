//! The form in which the passes work on a model: one [`Graph`] for each director, with a [`Vertex`] for each
//! actor.

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::value::Value;

use super::read::tree::{Director, ElementId};
use super::resolve::connections::Wire;
use super::resolve::evaluated::Evaluated;
use crate::classes::{ActorClass, Sends};
use crate::domains::description::Description;
use crate::expression::{Expression, Type};

/// The position, in a composite's graph, of the vertex that stands for the composite's own ports.
///
/// That vertex is the outside as seen from within. Its outputs are the composite's inputs, and its inputs the
/// outputs.
pub const BOUNDARY: usize = 0;

/// The actors under one director. Composites without a director are flattened into it.
pub struct Graph {
    /// The model or the composite that has the director.
    pub entity: ElementId,
    pub director: Director,
    pub vertices: Vec<Vertex>,
    /// The names that the vertices have taken.
    pub names: UniqueNames,
    /// The wires that become unbounded buffers, even though the director's channels are rendezvous.
    pub unbounded: FxHashSet<Wire>,
    pub dataflow: DataflowSettings,
}

/// What goes into the `[dataflow]` table of an SDF or SR composite.
#[derive(Default)]
pub struct DataflowSettings {
    /// After how many firings the composite finishes.
    pub firings: Option<u64>,
    /// The outputs that send values before the first firing, and how many.
    pub initial: Vec<(String, u64)>,
    /// The outputs on which `true` finishes the composite.
    pub until: Vec<String>,
    /// Whether an output may be absent in a tick.
    pub has_absence: bool,
}

/// An actor of the imported model, or a composite's [`BOUNDARY`].
#[derive(Clone, Default)]
pub struct Vertex {
    /// Its name in tryst.
    pub name: String,
    pub line: u32,
    /// `None` for a vertex that a pass has added.
    pub entity: Option<ElementId>,
    pub body: Body,
    /// Its parameters in tryst.
    pub params: Vec<(String, Evaluated)>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub sends: Sends,
    /// What it computes, if its kind is `expression`.
    pub formula: Option<Formula>,
    pub class: Option<&'static ActorClass>,
    /// Which of the class's names the file uses.
    pub class_name: &'static str,
    /// The types of the parameters that the class's `at_least` rules name.
    pub parameter_types: Vec<(String, Type)>,
    /// Under SDF or SR, the number of firings after which it finishes.
    pub lifetime: Option<u64>,
}

/// What runs a vertex.
#[derive(Clone, Default)]
pub enum Body {
    /// The built-in kind of this name.
    Kind(&'static str),
    /// The script or the FMU of the binding at this position.
    Script(usize),
    /// The graph at this position in the list of all graphs.
    Composite(usize),
    /// The kind that runs a composite under the inner directors.
    Interpreted(Box<Interpreted>),
    /// Nothing: the vertex is a composite's ports.
    #[default]
    Boundary,
}

#[derive(Clone)]
pub struct Interpreted {
    pub description: Description,
    /// The Metro II events that it may propose.
    pub events: Vec<String>,
    /// Whether it ends the run when it finishes.
    pub stops: bool,
}

#[derive(Clone)]
pub struct Formula {
    pub expression: Expression,
    /// The parameters that the expression names.
    pub values: Vec<(String, Evaluated)>,
}

#[derive(Clone, Default)]
pub struct Port {
    /// Its name in tryst.
    pub name: String,
    pub ptolemy_name: String,
    /// Its `<port>`, if the file has one.
    pub element: Option<ElementId>,
    pub line: u32,
    /// The wire of each of its channels.
    pub wires: Vec<Wire>,
    /// Under SDF, how many values each channel moves in a firing.
    pub rate: u64,
    /// Whether the kind needs a channel on it.
    pub is_required: bool,
    /// The type that the file or the class gives it.
    pub declared_type: Option<Type>,
    /// Whether the class fixes its type, which then has no bearing on the types of the actor's other ports.
    pub has_fixed_type: bool,
    /// The type that the pass over types has found for it.
    pub resolved_type: Type,
}

/// Where a wire meets a port. Ends sort in the order in which the channels are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WireEnd {
    /// A position in the graph's vertices.
    pub vertex: usize,
    /// A position in that vertex's inputs, or in its outputs.
    pub port: usize,
    /// A position in that port's wires.
    pub channel: usize,
}

impl Graph {
    pub fn new(entity: ElementId, director: Director) -> Self {
        Self {
            entity,
            director,
            vertices: Vec::new(),
            names: UniqueNames::default(),
            unbounded: FxHashSet::default(),
            dataflow: DataflowSettings::default(),
        }
    }

    /// The outputs on each wire. A valid model has at most one for each.
    pub fn senders(&self) -> FxHashMap<Wire, Vec<WireEnd>> {
        self.wire_ends(|vertex| &vertex.outputs)
    }

    /// The inputs on each wire.
    pub fn receivers(&self) -> FxHashMap<Wire, Vec<WireEnd>> {
        self.wire_ends(|vertex| &vertex.inputs)
    }

    fn wire_ends(&self, side: fn(&Vertex) -> &Vec<Port>) -> FxHashMap<Wire, Vec<WireEnd>> {
        let mut ends = FxHashMap::<_, Vec<_>>::default();
        for (vertex, ports) in self.vertices.iter().map(side).enumerate() {
            for (port, Port { wires, .. }) in ports.iter().enumerate() {
                for (channel, &wire) in wires.iter().enumerate() {
                    ends.entry(wire).or_default().push(WireEnd { vertex, port, channel });
                }
            }
        }
        ends
    }

    /// Adds an actor that the file does not have, with ports `in` and `out`. It is named after the vertex
    /// that it serves.
    pub fn add_adapter(
        &mut self,
        served: usize,
        job: &str,
        kind: &'static str,
        input: Option<Wire>,
        output: Option<Wire>,
    ) -> &mut Vertex {
        let Vertex { name, line, .. } = &self.vertices[served];
        self.vertices.push(Vertex {
            name: self.names.claim(format!("{name}-{job}").trim_start_matches('-')),
            line: *line,
            body: Body::Kind(kind),
            inputs: input.map(|wire| Port::single("in", wire)).into_iter().collect(),
            outputs: output.map(|wire| Port::single("out", wire)).into_iter().collect(),
            ..Vertex::default()
        });
        self.vertices.last_mut().expect("one was added")
    }
}

impl Vertex {
    pub fn is_kind(&self, wanted: &str) -> bool {
        matches!(self.body, Body::Kind(kind) if kind == wanted)
    }

    pub fn is_any_kind(&self, kinds: &[&str]) -> bool {
        kinds.iter().any(|kind| self.is_kind(kind))
    }

    pub fn is_script(&self) -> bool {
        matches!(self.body, Body::Script(_))
    }

    pub fn is_interpreted(&self) -> bool {
        matches!(self.body, Body::Interpreted(_))
    }

    pub fn is_class(&self, class_name: &str) -> bool {
        self.class_name == class_name
    }

    /// Whether it hands values from its one input to its outputs without converting them.
    pub fn passes_values(&self) -> bool {
        matches!(self.body, Body::Boundary) || self.class.is_some_and(|class| class.passes_values)
    }

    /// The inputs and then the outputs, each with whether it is an input.
    pub fn ports(&self) -> impl Iterator<Item = (&Port, bool)> {
        self.inputs.iter().map(|input| (input, true)).chain(self.outputs.iter().map(|output| (output, false)))
    }

    /// The wires of all inputs.
    pub fn input_wires(&self) -> impl Iterator<Item = &Wire> {
        self.inputs.iter().flat_map(|input| &input.wires)
    }

    /// The wires of all outputs.
    pub fn output_wires(&self) -> impl Iterator<Item = &Wire> {
        self.outputs.iter().flat_map(|output| &output.wires)
    }

    pub fn has_connected_input(&self, name: &str) -> bool {
        self.inputs.iter().any(|input| input.name == name && input.is_connected())
    }

    pub fn param(&self, name: &str) -> Option<&Evaluated> {
        self.params.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    pub fn set_param(&mut self, name: &str, value: impl Into<Value>) {
        self.remove_param(name);
        self.params.push((name.to_owned(), Evaluated::constant(value)));
    }

    pub fn remove_param(&mut self, name: &str) {
        self.params.retain(|(known, _)| known != name);
    }
}

impl Port {
    /// A port with one channel.
    pub fn single(name: &str, wire: Wire) -> Self {
        Self { name: name.to_owned(), wires: vec![wire], rate: 1, ..Self::default() }
    }

    pub fn is_connected(&self) -> bool {
        !self.wires.is_empty()
    }
}

/// Gives out names that tryst accepts, each only once.
#[derive(Default)]
pub struct UniqueNames {
    /// For each name that is taken, the last number that was put after it to make another.
    last_suffixes: FxHashMap<String, usize>,
}

impl UniqueNames {
    /// Takes a free name that is as close to `wanted` as can be.
    pub fn claim(&mut self, wanted: &str) -> String {
        let allowed = |c: char| match c {
            '.' | '-' => '-',
            _ if c.is_alphanumeric() => c,
            _ => '_',
        };
        let base: String =
            if wanted.is_empty() { "_".to_owned() } else { wanted.chars().map(allowed).collect() };
        let mut name = base.clone();
        while self.last_suffixes.contains_key(&name) {
            let suffix = self.last_suffixes.entry(base.clone()).or_default();
            *suffix += 1;
            name = format!("{base}_{suffix}");
        }
        self.last_suffixes.insert(name.clone(), 1);
        name
    }
}
