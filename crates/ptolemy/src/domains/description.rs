//! What the importer tells the kind `ptolemy_composite`: the parts of a MoML model, with their parameters as text and
//! their ports joined by numbered wires. `tryst import` writes it out, so it is a format that users store.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_common::value::{Json, Value};
use tryst_formats::xml::DEEPEST;

pub const FORMAT: u32 = 1;
/// What comes before the name of a director's parameter in [`Part::parameters`]. No expression can spell it.
pub const OF_DIRECTOR: &str = "(director).";
/// The same for a parameter that holds back a source on a Ptides platform.
pub const OF_THROTTLE: &str = "(throttle).";

/// How the errors begin that a model can expect, beside those of a ThrowException. They are Ptolemy II's words.
pub const CAUSALITY_LOOP: &str = "Unknown inputs remain. Possible causality loop:";
pub const IMMEDIATE_CYCLE: &str = "Cycle of immediate transitions found.";
pub const TIMING_MISMATCH: &str = "Timing incompatibility error:";
pub const IN_REFINEMENT: &str = "Exception occurred executing refinement.";

/// A position in [`Description::parts`].
pub type PartId = usize;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub format: u32,
    pub host: Host,
    /// The composite that the actor runs. The parts before it only give it names and parameters.
    pub root: PartId,
    pub expected_error: Option<ExpectedError>,
    /// The model comes first, and each part comes after its parent.
    pub parts: Vec<Part>,
}

/// What fires the root.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Host {
    /// Nothing does, since the root is the whole model.
    None,
    /// It is a process under a CSP or rendezvous director.
    Process,
    Metro,
}

/// The error that a self-checking model must end with, in Ptolemy II's words.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectedError {
    pub message: String,
    /// Whether the error need only begin with the message.
    pub is_prefix: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Part {
    pub name: String,
    pub class: String,
    pub line: u32,
    pub parent: Option<PartId>,
    pub role: Role,
    pub director: Option<Director>,
    /// Those that the file sets. A port's are named `port.parameter`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<Parameter>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub transitions: Vec<Transition>,
    /// For a bound part without inputs: the actor's port that tells it to fire.
    pub trigger: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It only holds parameters and other parts, as a state or a composite without a director does.
    #[default]
    Scope,
    /// An actor of one of the supported classes.
    Atom,
    /// A composite with a director.
    Composite,
    /// A state machine.
    Machine,
    /// Another actor of the model stands in for it, and may answer an input at once.
    Bound,
    /// The same, but its outputs follow its inputs only as time passes.
    BoundPlant,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Director {
    pub name: String,
    pub class: String,
    pub line: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    pub value: String,
    pub line: u32,
    /// Whether the value is plain text, and no expression.
    #[serde(skip_serializing_if = "is_false")]
    pub is_text: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Port {
    pub name: String,
    pub line: u32,
    #[serde(skip_serializing_if = "is_false")]
    pub is_input: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub is_output: bool,
    /// Whether what it takes becomes the value of the parameter of its name.
    #[serde(skip_serializing_if = "is_false")]
    pub sets_parameter: bool,
    pub declared_type: Option<String>,
    /// The wire of each channel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outside: Vec<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inside: Vec<usize>,
    /// For the root or a bound part: the actor's port for each channel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Transition {
    pub name: String,
    pub line: u32,
    /// The names of its states.
    pub from: String,
    pub to: String,
    /// Its guard, its actions and its flags, by Ptolemy II's names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<Parameter>,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Description {
    pub fn to_value(&self) -> Value {
        from_toml(toml::Value::try_from(self).expect("a description has only what TOML has"))
    }

    pub fn from_value(value: &Value) -> Result<Self> {
        let format = value.get("format").and_then(Value::as_int).context("it has no `format`")?;
        ensure!(format == i64::from(FORMAT), "it has the format {format}, and this tryst reads {FORMAT}");
        let description: Self = toml::Value::try_from(Json(value))?.try_into()?;
        let parts = &description.parts;
        let is_tree = (0..).zip(parts).all(|(id, part)| part.parent.map_or(id == 0, |parent| parent < id));
        let has_root = parts.get(description.root).is_some_and(|root| root.role == Role::Composite);
        ensure!(is_tree && has_root, "its parts do not fit together; import the MoML file again");
        let mut depths: Vec<usize> = Vec::new();
        for part in parts {
            depths.push(part.parent.map_or(0, |parent| depths[parent] + 1));
        }
        ensure!(depths.iter().all(|&depth| depth <= DEEPEST), "its parts may nest at most {DEEPEST} deep");
        Ok(description)
    }
}

fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(int) => int.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Array(items) => Value::list(items.into_iter().map(from_toml)),
        toml::Value::Table(table) => {
            Value::table(table.iter().map(|(key, field)| (&**key, from_toml(field.clone()))))
        }
        toml::Value::Float(_) | toml::Value::Datetime(_) => unreachable!("a description has none"),
    }
}
