//! What the class names in a MoML file stand for.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

pub const SAMPLE_DELAY: &str = "domains.sdf.lib.SampleDelay";

type Pairs = IndexMap<String, String>;

/// How an actor class becomes a built-in kind. Expressions are Ptolemy's, over the actor's parameters.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Class {
    pub names: Vec<String>,
    pub kind: String,
    /// Ptolemy's ports, with `*` after a multiport, and the kind's.
    inputs: Pairs,
    outputs: Pairs,
    /// The parameters that it has if the file does not give them: expressions, and plain texts.
    pub defaults: Pairs,
    pub texts: Pairs,
    /// The kind's parameters. One that comes to `nil` is left out.
    pub params: Pairs,
    /// What must hold for the kind to behave as the class does.
    pub requires: Vec<String>,
    /// The text that is its expression, or that picks one of `formulas`.
    pub formula: Option<String>,
    pub formulas: Pairs,
    /// The parameters that may be left empty.
    pub optional: Vec<String>,
    /// The ports that Ptolemy's class has and the kind lacks.
    pub lacks: Vec<String>,
    /// The types that ports always have.
    pub types: Pairs,
    /// Expressions whose types a port must hold. An output without them holds its formula's, or else its inputs'.
    pub at_least: IndexMap<String, Vec<String>>,
    /// It does arithmetic, so it must know which whole numbers are longs.
    pub computes: bool,
    /// Its inputs leave each value its own type.
    pub takes_unconverted: bool,
    /// The kind cannot convert what it passes on, so its receivers do.
    pub passes_values: bool,
    /// Its parameters only say how a window looks.
    pub is_display: bool,
    /// In dataflow, the values that a port's channel moves in a firing, if not 1. `width` is that of its widest port.
    pub rates: Pairs,
    /// In dataflow, the firings after which it finishes, if above 0.
    pub lifetime: Option<String>,
    pub sends: Sends,
    /// It needs rendezvous, and has no firings.
    pub is_process: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sends {
    #[default]
    Plainly,
    /// Plainly, and a parameter `lanes` tells it which channels are forks of one.
    InLanes,
    ByChoice,
}

pub struct PortRule<'a> {
    pub name: &'a str,
    pub own_name: &'a str,
    pub is_input: bool,
    pub is_multiport: bool,
}

#[derive(Deserialize)]
struct Library {
    class: Vec<Class>,
}

static LIBRARY: LazyLock<Library> =
    LazyLock::new(|| toml::from_str(include_str!("classes.toml")).expect("the table of classes is sound"));

impl Class {
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.strip_prefix("ptolemy.")?;
        LIBRARY.class.iter().find(|class| class.names.iter().any(|known| known == name))
    }

    pub fn ports(&self) -> impl Iterator<Item = PortRule<'_>> {
        [(&self.inputs, true), (&self.outputs, false)].into_iter().flat_map(|(ports, is_input)| {
            ports.iter().map(move |(name, own_name)| PortRule {
                name: name.trim_end_matches('*'),
                own_name,
                is_input,
                is_multiport: name.ends_with('*'),
            })
        })
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Director {
    Csp,
    Rendezvous,
    Metro,
    Sdf,
    Sr,
    #[default]
    Other,
}

impl Director {
    pub fn named(class: &str) -> Option<Self> {
        Some(match class {
            "ptolemy.domains.csp.kernel.CSPDirector" => Self::Csp,
            "ptolemy.domains.rendezvous.kernel.RendezvousDirector" => Self::Rendezvous,
            "ptolemy.domains.metroII.kernel.MetroIIDirector" => Self::Metro,
            "ptolemy.domains.sdf.kernel.SDFDirector" => Self::Sdf,
            "ptolemy.domains.sr.kernel.SRDirector" => Self::Sr,
            _ if class.ends_with("Director") => Self::Other,
            _ => return None,
        })
    }

    pub fn parameters(self) -> Vec<&'static str> {
        let own: &[_] = match self {
            Self::Metro => &["iterations", "mappingFileName", "printTrace", "printDebug"],
            Self::Sr => &["iterations", "period", "synchronizeToRealTime"],
            Self::Sdf => &[
                "iterations",
                "period",
                "synchronizeToRealTime",
                "vectorizationFactor",
                "allowDisconnectedGraphs",
                "allowRateChanges",
                "constrainBufferSizes",
            ],
            _ => &[],
        };
        [&["startTime", "stopTime", "timeResolution"], own].concat()
    }

    pub fn has_rendezvous(self) -> bool {
        matches!(self, Self::Csp | Self::Rendezvous)
    }

    pub fn is_dataflow(self) -> bool {
        matches!(self, Self::Sdf | Self::Sr)
    }
}

pub const METRO_COMPOSITE: &str = "ptolemy.domains.metroII.kernel.MetroIICompositeActor";
pub const TEXT: &str = "ptolemy.kernel.util.StringAttribute";

pub fn is_composite(class: &str) -> bool {
    let plain = [
        "ptolemy.actor.TypedCompositeActor",
        "ptolemy.actor.CompositeActor",
        "ptolemy.kernel.CompositeEntity",
    ];
    plain.contains(&class) || class == METRO_COMPOSITE
}

pub fn is_type(name: &str, class: &str) -> bool {
    name == "_type" || class == "ptolemy.actor.TypeAttribute"
}

/// Whether a port or a relation does no more than join actors.
pub fn is_plain_connection(class: &str) -> bool {
    let known = [
        "actor.TypedIOPort",
        "actor.IOPort",
        "actor.parameters.ParameterPort",
        "domains.sdf.kernel.SDFIOPort",
        "kernel.ComponentPort",
        "actor.TypedIORelation",
        "actor.IORelation",
        "kernel.ComponentRelation",
    ];
    class.is_empty() || class.strip_prefix("ptolemy.").is_some_and(|class| known.contains(&class))
}

/// A property without a class gives a value to one that the actor has already.
pub fn is_parameter(class: &str) -> bool {
    let ends = ["Parameter", ".Variable", ".StringAttribute"];
    class.is_empty() || class.starts_with("ptolemy.") && ends.iter().any(|end| class.ends_with(end))
}

/// Whether a property only serves Ptolemy's editor or its other tools.
pub fn is_decoration(name: &str, class: &str) -> bool {
    let packages = ["vergil.", "actor.gui.", "kernel.attributes.", "moml.", "cg.", "codegen."];
    let ends =
        ["util.Attribute", "util.Location", "SingletonAttribute", "ConfigurableAttribute", ".MappingEditor"];
    let is_tool = |class: &str| {
        packages.iter().any(|package| class.starts_with(package))
            || ends.iter().any(|end| class.ends_with(end))
    };
    // The editor's own names begin with `_`, but so may a model's.
    let may_be_used = is_type(name, class)
        || Director::named(class).is_some()
        || class.is_empty()
        || class.starts_with("ptolemy.data.expr.") && is_parameter(class);
    name.starts_with('_') && !may_be_used
        || class.strip_prefix("ptolemy.").is_some_and(is_tool) && !class.ends_with(".SharedParameter")
}
