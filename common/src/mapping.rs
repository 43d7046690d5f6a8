//! A model's Metro II constraints and costs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mistake::Location;
use crate::model::ActorId;
use crate::value::{Table, Value};

/// The name of an event, a record or an actor. It derefs to `str`, and a short one is not allocated.
pub type Name = smol_str::SmolStr;

pub const FIRE_BEGIN: &str = "FIRE_BEGIN";
pub const FIRE_END: &str = "FIRE_END";
/// What a firing actor proposes to sit out an iteration. No trace or count shows it.
pub const RETRY: &str = "(retry)";
/// If the mapping names `e.end`, whoever proposes `e` also waits for that.
pub const END_SUFFIX: &str = ".end";

/// Named figures that go with an event, such as its cost.
pub type Terms = Option<Arc<Table>>;
/// The terms that tryst and its resources understand.
pub const KNOWN_TERMS: [&str; 6] = ["time", "energy", "size", "priority", "deadline", "slot"];

pub fn term(terms: &Terms, name: &str) -> Option<f64> {
    terms.as_ref()?.get(name).and_then(Value::as_float)
}

/// An integer that sorts as a priority does. A float's bits sort as its magnitude.
pub fn priority_rank(priority: f64) -> i128 {
    i128::from(priority.abs().to_bits()) * if priority < 0.0 { -1 } else { 1 }
}

/// Of two terms with one name, the first counts.
pub fn overlay(first: &Terms, second: &Terms) -> Terms {
    match (first, second) {
        (Some(first), Some(second)) => Some(Arc::new(first.over(second))),
        _ => first.clone().or_else(|| second.clone()),
    }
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

/// How partners are picked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Matching {
    /// By the rule for choices.
    #[default]
    Fair,
    /// In actor order, and then in the order of the lines.
    Ptolemy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// None of the events is notified without the others.
    Together,
    /// The events are pairs that begin and end a section. One section at most is under way.
    Exclusive,
    /// An event is not notified in an iteration in which one before it could be.
    Priority,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constraint {
    pub rule: Rule,
    pub events: Vec<EventRef>,
    /// The line's attributes.
    pub terms: Terms,
    pub declared: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventRef {
    pub actor: ActorId,
    pub event: Name,
}

/// A line for a whole group, which thus also covers the actors that are created in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenLine {
    pub group: u32,
    /// Which of the constraint's two events is the group's.
    pub position: usize,
    pub constraint: Constraint,
}

/// A row of the cost table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cost {
    pub group: u32,
    /// `None` for the whole group.
    pub index: Option<u32>,
    pub event: Name,
    /// A string is an expression.
    pub terms: Arc<Table>,
    pub declared: Location,
}
