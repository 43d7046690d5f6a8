//! A model's Metro II constraints and costs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::ActorId;
use crate::mistake::Location;
use crate::value::{Table, Value};

/// The name of an event, a record or an actor. It derefs to `str`, and a short one is not allocated.
pub type Name = smol_str::SmolStr;

/// The event with which a firing begins, and with which a resource takes a job.
pub const FIRE_BEGIN: &str = "FIRE_BEGIN";
/// The event with which a firing ends, and with which a resource ends a job.
pub const FIRE_END: &str = "FIRE_END";
/// What a firing actor proposes to sit out an iteration. No trace or count shows it.
pub const RETRY: &str = "(retry)";
/// Makes the name of the event that ends another. If the mapping names `e.end`, whoever proposes `e` also
/// waits for that.
pub const END_SUFFIX: &str = ".end";

/// What an event's name means to the solvers. It is worked out once, so that they need not compare names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The name means nothing to them.
    #[default]
    Plain,
    /// It is [`FIRE_BEGIN`].
    FireBegin,
    /// It is [`FIRE_END`].
    FireEnd,
    /// It ends with [`END_SUFFIX`].
    Ending,
    /// It is [`RETRY`].
    Retry,
}

impl Role {
    /// The role of the event with this name.
    pub fn of(name: &str) -> Self {
        match name {
            FIRE_BEGIN => Self::FireBegin,
            FIRE_END => Self::FireEnd,
            RETRY => Self::Retry,
            _ if name.ends_with(END_SUFFIX) => Self::Ending,
            _ => Self::Plain,
        }
    }
}

/// The named values on a line of the mapping, such as `priority=2`.
pub type Attributes = Option<Arc<Table>>;
/// The terms that tryst and its resources understand.
pub const KNOWN_TERMS: [&str; 6] = ["time", "energy", "size", "priority", "deadline", "slot"];

/// The term that lists the cores on which a job may run.
pub const AFFINITY: &str = "affinity";
/// The term that gives the priority with which a job defends its core.
pub const THRESHOLD: &str = "preemption_threshold";
/// The attribute of an `exclusive:` line under which the lock's holder inherits the priority of those that wait.
pub const INHERIT: &str = "inherit";
/// The attribute of an `exclusive:` line that gives the priority at which the lock's holder runs.
pub const CEILING: &str = "ceiling";

/// A line's attribute with this name, if it is there and is a number.
pub fn term(attributes: &Attributes, name: &str) -> Option<f64> {
    attributes.as_ref()?.get(name).and_then(Value::as_float)
}

/// An integer that sorts as the priority does. It relies on a float's bits sorting as its magnitude.
pub fn priority_rank(priority: f64) -> i128 {
    i128::from(priority.abs().to_bits()) * if priority < 0.0 { -1 } else { 1 }
}

/// Says what is wrong with a known term's value.
pub fn check_term(name: &str, value: &Value) -> Result<(), String> {
    let (least, wanted) = match name {
        "priority" | "deadline" => (f64::MIN, "a number"),
        _ if KNOWN_TERMS.contains(&name) => (0.0, "a number, 0 or more"),
        _ => return Ok(()),
    };
    let fits = value.as_float().is_some_and(|figure| (least..=f64::MAX).contains(&figure));
    if fits { Ok(()) } else { Err(format!("`{name}` must be {wanted}, not {value}")) }
}

/// How an iteration picks among meetings that compete for an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Matching {
    /// By the rule for choices.
    #[default]
    Fair,
    /// In actor order, and then in the order of the lines.
    Ptolemy,
}

/// What a constraint demands of its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// None of the events is notified without the others.
    Together,
    /// The events are pairs, each of which begins and ends a critical section. At most one section is under
    /// way at a time.
    Exclusive,
    /// An event is not notified in an iteration in which one that is listed before it could be.
    Priority,
}

/// One line of the mapping, for single actors. A line of the file that names a whole group becomes several.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constraint {
    /// What it demands.
    pub rule: Rule,
    /// Its events, in the order written.
    pub events: Vec<EventRef>,
    /// The attributes written on the line, such as `priority=2`.
    pub terms: Attributes,
    /// Where the line is.
    pub declared: Location,
}

/// One actor's event.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventRef {
    /// The actor that proposes it.
    pub actor: ActorId,
    /// Its name, without the actor's.
    pub event: Name,
}

/// A constraint that names a whole group, and so also covers the actors that are created in it during the
/// run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupConstraint {
    /// The group's position in the model.
    pub group: u32,
    /// Which of the constraint's two events is the group's.
    pub position: usize,
    /// The constraint, which is copied for each new actor.
    pub constraint: Constraint,
}

/// A row of the cost table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cost {
    /// The position in the model of the group that the row is for.
    pub group: u32,
    /// The one actor of the group that it is for, or `None` for all.
    pub index: Option<u32>,
    /// The event that has the cost.
    pub event: Name,
    /// The row's figures. A string among them is an expression.
    pub terms: Arc<Table>,
    /// Where the row is.
    pub declared: Location,
}
