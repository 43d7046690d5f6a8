//! The actor classes that tryst supports. `library.toml` and `inner.toml` list them, and [`ActorClass`] explains
//! their keys.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

type Pairs = IndexMap<String, String>;

/// An actor class of Ptolemy II: how it becomes an actor of a built-in kind, and how an inner director runs it.
///
/// The expressions here are in Ptolemy II's language, over the parameters of the actor in the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ActorClass {
    /// The Java classes that this entry covers, without the leading `ptolemy.`.
    pub names: Vec<String>,
    /// The kind that stands for them.
    pub kind: String,
    /// The kind's name for each input of the class. A `*` after the class's name for it marks a multiport.
    inputs: Pairs,
    /// The same for the outputs.
    outputs: Pairs,
    /// The behaviour that an inner director gives it, if that is not named as its kind is.
    behaviour: Option<String>,
    /// The inputs of a class that has no built-in kind, with a `*` after each multiport.
    takes: Vec<String>,
    /// The same for the outputs.
    gives: Vec<String>,
    /// Whether a file may declare further ports.
    pub has_added_ports: bool,
    /// The inputs that act on the outputs only later. Each has the parameter that gives the least delay, if any.
    pub delays: Pairs,
    /// The outputs to which `delays` does not apply.
    pub undelayed: Vec<String>,
    /// The inputs that have no bearing on the order of firings.
    pub ignores: Vec<String>,
    /// Whether SR may fire it before all its inputs are known.
    pub is_non_strict: bool,
    /// The multiports that Ptolemy II makes equally wide.
    pub same_width: Vec<String>,
    /// Whether it is in `inner.toml`, and so has no built-in kind.
    #[serde(skip)]
    pub is_inner_only: bool,
    /// The class's parameters, each with the expression that it has if the file gives none.
    pub defaults: Pairs,
    /// The same for parameters that are plain text.
    pub texts: Pairs,
    /// An expression for each parameter of the kind. A parameter that comes to `nil` is left out.
    pub params: Pairs,
    /// Conditions that must hold for the kind to behave as the class does.
    pub requires: Vec<String>,
    /// For a class that becomes the kind `expression`: the parameter whose text is the expression, or picks
    /// it from `formulas`.
    pub formula: Option<String>,
    /// The expression for each text that the parameter `formula` may have, in lower case.
    pub formulas: Pairs,
    /// The class's parameters that may be left empty.
    pub optional: Vec<String>,
    /// The ports that the class has and the kind lacks.
    pub lacks: Vec<String>,
    /// The type of each port whose type never varies.
    pub types: Pairs,
    /// For a port, expressions whose types the port's type must hold. An output that is not listed holds the
    /// type of the formula, or else the types of the inputs.
    pub at_least: IndexMap<String, Vec<String>>,
    /// Whether the kind does arithmetic, and so must be told which whole numbers are longs.
    pub computes: bool,
    /// Whether the class's inputs take each value as it is, without converting it to the port's type.
    pub takes_unconverted: bool,
    /// Whether the kind passes values on but cannot convert them, so that its receivers must convert for it.
    pub passes_values: bool,
    /// Whether the class's parameters only say how a window looks, so that their names need no check.
    pub is_display: bool,
    /// Under SDF, an expression for the values that each channel of a port moves in a firing, if that is not
    /// 1. In it, `width` is the number of channels of the actor's widest port.
    pub rates: Pairs,
    /// Under SDF or SR, an expression for the firings after which the actor finishes. It never does if that
    /// is 0 or less.
    pub lifetime: Option<String>,
    pub sends: Sends,
    /// Whether the class is a process that needs rendezvous, and so cannot be fired by SDF, SR or Metro II.
    pub is_process: bool,
}

/// How a kind sends on an output that has several channels. This decides whether a relation that forks needs
/// an adapter.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sends {
    /// It sends each value on every channel.
    #[default]
    ToAll,
    /// It picks a channel, and its parameter `lanes` can make several channels count as one.
    ToChannelGroups,
    /// It sends in a choice, which takes only one channel.
    ByChoice,
}

/// One port of an [`ActorClass`].
pub struct PortRule<'a> {
    pub ptolemy_name: &'a str,
    /// The name that the kind has for it.
    pub name: &'a str,
    pub is_input: bool,
    pub is_multiport: bool,
}

#[derive(Deserialize)]
struct ClassTable {
    class: Vec<ActorClass>,
}

static CLASSES: LazyLock<Vec<ActorClass>> = LazyLock::new(|| {
    let read = |text| toml::from_str::<ClassTable>(text).expect("the table of classes is valid").class;
    let mut classes = read(include_str!("library.toml"));
    let inner = read(include_str!("inner.toml"));
    classes.extend(inner.into_iter().map(|class| ActorClass { is_inner_only: true, ..class }));
    classes
});

impl ActorClass {
    /// Looks up a full Java name, such as `ptolemy.actor.lib.Ramp`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.strip_prefix("ptolemy.")?;
        CLASSES.iter().find(|class| class.names.iter().any(|known| known == name))
    }

    /// The inputs, and then the outputs.
    pub fn ports(&self) -> impl Iterator<Item = PortRule<'_>> {
        let sides = [(&self.inputs, &self.takes, true), (&self.outputs, &self.gives, false)];
        sides.into_iter().flat_map(|(renamed, plain, is_input)| {
            renamed.iter().chain(plain.iter().zip(plain)).map(move |(key, name)| PortRule {
                ptolemy_name: key.trim_end_matches('*'),
                name,
                is_input,
                is_multiport: key.ends_with('*'),
            })
        })
    }

    pub fn behaviour(&self) -> &str {
        self.behaviour.as_ref().unwrap_or(&self.kind)
    }

    pub fn port(&self, ptolemy_name: &str) -> Option<PortRule<'_>> {
        self.ports().find(|rule| rule.ptolemy_name == ptolemy_name)
    }
}
