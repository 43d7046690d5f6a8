//! What a model demands of its results: requirements, deadlines and cause-effect chains.

use serde::{Deserialize, Serialize};

use crate::ids::ActorId;
use crate::mistake::Location;

/// The figure that counts the missed deadlines of all tasks.
pub const MISSED_DEADLINES: &str = "missed_deadlines";

/// How a figure must stand to its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    /// `<=`
    AtMost,
    /// `>=`
    AtLeast,
    /// `==`
    Exactly,
    /// `<`
    Below,
    /// `>`
    Above,
}

impl Comparison {
    /// Each sign with its meaning. A sign comes before those that it begins with.
    pub const SIGNS: [(&str, Self); 5] = [
        ("<=", Self::AtMost),
        (">=", Self::AtLeast),
        ("==", Self::Exactly),
        ("<", Self::Below),
        (">", Self::Above),
    ];

    /// The sign, as a model writes it.
    pub fn sign(self) -> &'static str {
        Self::SIGNS[self as usize].0
    }

    /// Whether it can be broken only by a figure that is too high.
    pub fn is_upper_limit(self) -> bool {
        matches!(self, Self::AtMost | Self::Below)
    }
}

/// An entry of `[requirements]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Requirement {
    /// Its key.
    pub name: String,
    /// The figure that it is about, such as `brake.response.max`.
    pub figure: String,
    /// How the figure must stand to the limit.
    pub comparison: Comparison,
    /// The number that the figure is compared with.
    pub limit: f64,
}

impl Requirement {
    /// How far a value is on the right side of the limit. It is negative on the wrong side.
    pub fn slack(&self, value: f64) -> f64 {
        match self.comparison {
            Comparison::AtMost | Comparison::Below => self.limit - value,
            Comparison::AtLeast | Comparison::Above => value - self.limit,
            Comparison::Exactly => 0.0 - (value - self.limit).abs(),
        }
    }

    /// Whether a value of its figure meets it.
    pub fn is_met_by(&self, value: f64) -> bool {
        let is_strict = matches!(self.comparison, Comparison::Below | Comparison::Above);
        if is_strict { self.slack(value) > 0.0 } else { self.slack(value) >= 0.0 }
    }

    /// Whether a run that has broken it cannot come to meet it by going on.
    pub fn is_beyond_repair(&self) -> bool {
        let figure = &self.figure;
        // A dataflow graph's period is estimated anew as a run ends.
        let only_grows = figure == MISSED_DEADLINES
            || figure.ends_with(".missed.sum")
            || figure.ends_with(".max") && !figure.ends_with("period.max");
        only_grows && self.comparison.is_upper_limit()
    }

    /// Whether a run whose figure has come to this value has broken it, however that run goes on.
    pub fn is_broken_for_good(&self, value: Option<f64>) -> bool {
        self.is_beyond_repair() && value.is_some_and(|value| !self.is_met_by(value))
    }
}

/// An actor that reports `NAME.response` for its jobs, and gets a row in the table of tasks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DeclaredTask {
    /// The actor.
    pub actor: ActorId,
    /// How long after its release each job should have ended.
    pub deadline: Option<f64>,
}

/// An entry of `[chains]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chain {
    /// Its key.
    pub name: String,
    /// Every actor that its data passes, in order: tasks, and the labels and frames between them.
    pub path: Vec<ActorId>,
    /// Where it is written.
    pub declared: Location,
}

/// Whether a figure's name says that it is a time, so that it can be shown with the model's unit.
pub fn is_time(figure: &str) -> bool {
    const TIMES: [&str; 7] = ["response", "age", "reaction", "blocked", "wait", "period", "time"];
    let mut parts = figure.rsplit('.');
    let last = parts.next().unwrap_or_default();
    let is_count = ["count", "open", "missed", "lost", "aborted", "preemptions", "migrations", "utilisation"];
    TIMES.contains(&last)
        || !is_count.contains(&last) && parts.next().is_some_and(|name| TIMES.contains(&name))
}
