//! What nodes produce for the user: lines of output, failures, and each actor's state at the end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::ActorId;
use crate::stats::Statistic;
use crate::value::{ENTRY_WEIGHT, Value};

/// The name under which `print` records its text.
pub const PRINT: &str = "print";

/// One `record` or `print` of the current instant.
#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub stamp: u64,
    pub actor: ActorId,
    pub name: Arc<str>,
    pub value: Value,
}

impl Line {
    /// Output order within an instant.
    pub fn order(&self) -> (u64, ActorId) {
        (self.stamp, self.actor)
    }

    pub fn weight(&self) -> usize {
        4 * ENTRY_WEIGHT + self.name.len() + self.value.weight()
    }
}

/// Failures sort in output order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Failure {
    pub stamp: u64,
    pub actor: ActorId,
    pub message: String,
}

impl Failure {
    pub fn keep_first(self, first: &mut Option<Self>) {
        if first.as_ref().is_none_or(|earlier| self < *earlier) {
            *first = Some(self);
        }
    }
}

/// A node's last message.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Closing {
    pub lines: Vec<Line>,
    pub tally: Tally,
    /// The hash of each actor's operations.
    pub histories: Vec<(ActorId, u64)>,
    pub stats: Vec<(ActorId, Arc<str>, Statistic)>,
    pub waits: Vec<Wait>,
    /// Errors raised while unwinding.
    pub warnings: Vec<(ActorId, String)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub transfers: u64,
    pub remote_transfers: u64,
    pub choices: u64,
    pub delays: u64,
    /// Durations above zero, and how many of those were rounded to zero.
    pub durations: u64,
    pub vanished_durations: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.transfers += other.transfers;
        self.remote_transfers += other.remote_transfers;
        self.choices += other.choices;
        self.delays += other.delays;
        self.durations += other.durations;
        self.vanished_durations += other.vanished_durations;
    }
}

/// An actor that waits for another when the run ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct Wait {
    pub actor: ActorId,
    /// The operation, in words. It is empty for a proposal, which the solver describes.
    pub operation: String,
    pub on: Vec<ActorId>,
    pub idle: bool,
    /// The line of its script.
    pub location: Option<String>,
}
