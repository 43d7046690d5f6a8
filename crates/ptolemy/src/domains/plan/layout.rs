//! The tables of a [`Plan`].

use rustc_hash::FxHashMap;

use crate::classes::{ActorClass, Domain};
use crate::domains::description::{ExpectedError, Host, PartId, Role};
use crate::expression::{Expression, Token, Type};

/// Positions in the lists of a [`Plan`].
pub type PortId = usize;
pub type ReceiverId = usize;
pub type VariableId = usize;

/// All that stays the same while a composite runs.
pub struct Plan {
    pub host: Host,
    pub root: PartId,
    pub expected_error: Option<ExpectedError>,
    pub parts: Vec<Part>,
    pub ports: Vec<Port>,
    pub receivers: Vec<Receiver>,
    /// The parameters that something reads. Each comes after those that it depends on.
    pub variables: Vec<Variable>,
}

#[derive(Default)]
pub struct Part {
    pub name: String,
    /// Its dotted name, without that of the model.
    pub path: String,
    pub line: u32,
    pub role: Role,
    pub parent: Option<PartId>,
    /// Where its expressions look for a name that it lacks. For a refinement that is its state.
    pub scope: Option<PartId>,
    /// The composite whose director fires it. The root has none.
    pub director: Option<PartId>,
    pub class: Option<&'static ActorClass>,
    /// Whether it proposes events of its own between `FIRE_BEGIN` and `FIRE_END`, when a Metro II form fires it.
    pub is_resumable: bool,
    /// Whether it is a modal model that refines a state.
    pub is_modal_refinement: bool,
    pub inputs: Vec<PortId>,
    pub outputs: Vec<PortId>,
    pub variables: FxHashMap<String, VariableId>,
    /// Its place among simultaneous firings: the lower fires first.
    pub depth: usize,
    /// What an Expression or its like computes.
    pub formula: Option<Formula>,
    /// What a SetVariable sets.
    pub target: Option<VariableId>,
    /// The seed of a random source, if the model fixes it.
    pub seed: Option<i64>,
    /// Under SDF, how often it fires in an iteration.
    pub repetitions: u64,
    pub trigger: Option<String>,
    pub inside: Option<Inside>,
    pub machine: Option<Machine>,
}

/// What a composite with a director has.
pub struct Inside {
    pub domain: Domain,
    pub director_name: String,
    pub line: u32,
    pub is_metro_form: bool,
    /// The parts that the director fires, in the order of the file. Under SR they are in the order of their depths.
    pub members: Vec<PartId>,
    /// The receivers that the director governs.
    pub receivers: Vec<ReceiverId>,
    /// A modal model's own state machine.
    pub controller: Option<PartId>,
    /// Under Ptides, the least delay from one connected input to another.
    pub least_delays: FxHashMap<(PortId, PortId), f64>,
}

/// A composite's input *takes* on the outside and *gives* on the inside, and its output the other way round.
#[derive(Default)]
pub struct Port {
    pub name: String,
    pub line: u32,
    pub owner: PartId,
    pub is_input: bool,
    pub is_output: bool,
    /// The parameter that it sets.
    pub variable: Option<VariableId>,
    pub declared_type: Option<Type>,
    /// What it converts arriving tokens to.
    pub ty: Type,
    /// The receiver of each channel on which it takes.
    pub takes: Vec<ReceiverId>,
    /// The receivers at the far end of each channel on which it gives.
    pub gives: Vec<Vec<ReceiverId>>,
    /// For the root or a bound part: the actor's port for each channel.
    pub links: Vec<String>,
    /// For an input: the outputs of its owner that it acts on.
    pub effects: Vec<Effect>,
    /// For an input: one port of the group that must all be settled before its owner fires.
    pub group: PortId,
    /// The depth of the events that arrive here.
    pub depth: usize,
    /// Under SDF, the tokens that each channel moves in a firing.
    pub rate: u64,
    /// Under Ptides, how long before its timestamp an event may be processed.
    pub delay_offset: Option<f64>,
    /// Under Ptides, how long after its timestamp an event here is due at the platform's outputs, if it can reach any.
    pub slack: Option<f64>,
    /// For a port of a Ptides platform.
    pub device: Option<Device>,
}

#[derive(Clone, Copy)]
pub struct Effect {
    pub output: PortId,
    /// The least model time that it takes.
    pub delay: f64,
    /// Whether it can show in the very firing that takes the input.
    pub is_instant: bool,
}

/// A sensor, an actuator or a network port. The times are in seconds.
#[derive(Clone, Copy)]
pub struct Device {
    pub is_network: bool,
    pub delay: f64,
    pub delay_bound: f64,
    /// How long after its timestamp an event may reach a network port.
    pub lateness_bound: f64,
    /// Whether an actuator holds an event back until its timestamp.
    pub waits_for_timestamp: bool,
}

/// Where tokens wait at the end of a channel.
pub struct Receiver {
    pub port: PortId,
    /// The composite whose director governs it. With none, it holds tokens on their way from or to another actor.
    pub director: Option<PartId>,
    /// The ports that give to it.
    pub sources: Vec<PortId>,
}

pub struct Variable {
    pub owner: PartId,
    pub name: String,
    pub line: u32,
    /// `None` if it is plain text, or blank.
    pub formula: Option<Formula>,
    /// `None` if it is blank.
    pub initial: Option<Token>,
    /// A type that holds all its values.
    pub ty: Type,
    /// The variables whose formulas name it.
    pub dependents: Vec<VariableId>,
    /// Whether a port, a transition or a SetVariable sets it.
    pub is_assigned: bool,
}

/// An expression, with what each of its names stands for.
pub struct Formula {
    pub expression: Expression,
    pub names: Vec<(String, Meaning)>,
    pub line: u32,
}

pub enum Meaning {
    Variable(VariableId),
    /// The token on one channel of an input, or on its last.
    Input(PortId, Option<usize>),
    IsPresent(PortId, Option<usize>),
    Time,
    Iteration,
    /// Whether the state has lasted this long.
    Timeout(Formula),
}

#[derive(Default)]
pub struct Machine {
    pub states: Vec<State>,
    pub transitions: Vec<Transition>,
    /// A position in `states`.
    pub initial: usize,
}

pub struct State {
    pub part: PartId,
    pub is_final: bool,
    pub refinements: Vec<PartId>,
    /// Positions in the machine's transitions.
    pub outgoing: Vec<usize>,
}

pub struct Transition {
    pub name: String,
    /// A position in the machine's states.
    pub to: usize,
    pub guard: Option<Formula>,
    /// What it does when it is chosen.
    pub output_actions: Vec<Action>,
    /// What it does when it is taken, at the end of the iteration.
    pub set_actions: Vec<Action>,
    pub is_preemptive: bool,
    pub is_immediate: bool,
    pub is_default: bool,
    pub is_nondeterministic: bool,
    /// Whether the refinements of its destination go on where they were left.
    pub is_history: bool,
    pub is_error: bool,
    pub is_termination: bool,
}

pub struct Action {
    pub target: Target,
    pub value: Formula,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// One channel of an output, or all.
    Port(PortId, Option<usize>),
    Variable(VariableId),
}

impl Plan {
    /// # Panics
    /// If the part has no director.
    pub fn inside(&self, composite: PartId) -> &Inside {
        self.parts[composite].inside.as_ref().expect("the part is a composite")
    }

    /// # Panics
    /// If the part is no state machine.
    pub fn machine(&self, part: PartId) -> &Machine {
        self.parts[part].machine.as_ref().expect("the part is a state machine")
    }

    /// The domain inside a part, if it has a director.
    pub fn domain(&self, part: PartId) -> Option<Domain> {
        self.parts[part].inside.as_ref().map(|inside| inside.domain)
    }

    /// The domain in which a part is fired.
    pub fn outer_domain(&self, part: PartId) -> Option<Domain> {
        self.domain(self.parts[part].director?)
    }

    pub fn port(&self, part: PartId, name: &str) -> Option<PortId> {
        self.parts[part].ports().find(|&port| self.ports[port].name == name)
    }

    /// The ports that give to a port.
    pub fn sources(&self, port: PortId) -> impl Iterator<Item = PortId> {
        self.ports[port].takes.iter().flat_map(|&receiver| &self.receivers[receiver].sources).copied()
    }

    /// Whether an actor gives to an input, perhaps through the ports of the composites around it.
    pub fn is_fed(&self, input: PortId) -> bool {
        let mut sources = self.sources(input);
        !self.ports[input].links.is_empty() && self.ports[input].owner == self.root
            || sources.any(|source| self.ports[source].is_output || self.is_fed(source))
    }

    /// The ports that a port gives to.
    pub fn sinks(&self, port: PortId) -> impl Iterator<Item = PortId> {
        self.ports[port].gives.iter().flatten().map(|&receiver| self.receivers[receiver].port)
    }

    /// A part's name as Ptolemy II's messages have it.
    pub fn full_name(&self, part: PartId) -> String {
        let model = &self.parts[0].name;
        if part == 0 { format!(".{model}") } else { format!(".{model}.{}", self.parts[part].path) }
    }

    /// The value that a parameter starts with.
    pub fn initial(&self, part: PartId, name: &str) -> Option<&Token> {
        self.variables[*self.parts[part].variables.get(name)?].initial.as_ref()
    }
}

impl Part {
    /// The inputs, and then the outputs.
    pub fn ports(&self) -> impl Iterator<Item = PortId> {
        self.inputs.iter().chain(&self.outputs).copied()
    }

    pub fn is_bound(&self) -> bool {
        matches!(self.role, Role::Bound | Role::BoundPlant)
    }

    pub fn behaves_as(&self, behaviour: &str) -> bool {
        self.class.is_some_and(|class| class.behaviour() == behaviour)
    }
}

impl Port {
    /// The number of channels on its wider side.
    pub fn width(&self) -> usize {
        self.takes.len().max(self.gives.len())
    }
}

impl Device {
    /// How long after its timestamp an event may be here. Only a network port allows any time.
    pub fn network_lateness(self) -> f64 {
        if self.is_network { self.lateness_bound } else { 0.0 }
    }
}

impl Formula {
    pub fn meaning(&self, name: &str) -> Option<&Meaning> {
        self.names.iter().find(|(known, _)| known == name).map(|(_, meaning)| meaning)
    }

    /// The inputs that it looks at, each with its channel if it names one.
    pub fn inputs(&self) -> impl Iterator<Item = (PortId, Option<usize>)> {
        self.names.iter().filter_map(|(_, meaning)| match *meaning {
            Meaning::Input(port, channel) | Meaning::IsPresent(port, channel) => Some((port, channel)),
            _ => None,
        })
    }

    /// The variables that it reads.
    pub fn variables(&self) -> impl Iterator<Item = VariableId> {
        self.names.iter().filter_map(|(_, meaning)| match *meaning {
            Meaning::Variable(variable) => Some(variable),
            _ => None,
        })
    }
}

impl Transition {
    /// The outputs that its output actions set, each with its channel if they name one.
    pub fn outputs(&self) -> impl Iterator<Item = (PortId, Option<usize>)> {
        self.output_actions.iter().filter_map(|action| match action.target {
            Target::Port(port, channel) => Some((port, channel)),
            Target::Variable(_) => None,
        })
    }
}
