//! What nodes produce for the user: lines of output, failures, and each actor's state at the end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ladder::Stage;
use crate::mapping::Name;
use crate::model::{ActorId, ChannelId};
use crate::stats::Statistic;
use crate::time::Ticks;
use crate::value::{ENTRY_WEIGHT, Value};

/// The name under which `print` records its text.
pub const PRINT: &str = "print";

/// One `record` or `print`. With a stamp of 0 it is an event that an island has notified.
#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub stage: Stage,
    pub stamp: u64,
    pub actor: ActorId,
    /// Above 0 for a line of the timeline.
    pub rank: u64,
    pub name: Name,
    pub value: Value,
}

impl Line {
    /// Output order.
    #[inline]
    pub fn order(&self) -> (Stage, u64, ActorId, u64) {
        (self.stage, self.stamp, self.actor, self.rank)
    }

    #[inline]
    pub fn weight(&self) -> usize {
        6 * ENTRY_WEIGHT + self.name.len() + self.value.weight()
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
    /// How far the node had come.
    pub time: Ticks,
    pub lines: Vec<Line>,
    pub tally: Tally,
    /// The hash of each actor's operations.
    pub histories: Vec<(ActorId, u64)>,
    pub stats: Vec<(ActorId, Arc<str>, Statistic)>,
    pub waits: Vec<Wait>,
    /// Errors raised while unwinding.
    pub warnings: Vec<(ActorId, String)>,
    /// What actors found wrong with the run as it ended.
    pub objections: Vec<(ActorId, String)>,
    /// Warnings of events that were never proposed, each with its place in the mapping.
    pub unproposed: Vec<(u32, String)>,
    /// In a profiled run, each actor's seconds and each channel's transfers.
    pub seconds: Vec<(ActorId, f64)>,
    pub traffic: Vec<(ChannelId, u64)>,
}

impl Closing {
    #[must_use]
    pub fn join(mut self, other: Self) -> Self {
        self.time = self.time.max(other.time);
        self.tally += other.tally;
        self.histories.extend(other.histories);
        self.stats.extend(other.stats);
        self.waits.extend(other.waits);
        self.warnings.extend(other.warnings);
        self.objections.extend(other.objections);
        self.unproposed.extend(other.unproposed);
        self.seconds.extend(other.seconds);
        self.traffic.extend(other.traffic);
        self
    }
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
    pub needs: Vec<Need>,
}

/// A waiting event, a partner that it lacks, and the line of the mapping that joins them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Need {
    pub event: String,
    pub partner: String,
    pub line: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    Finished,
    Deadlock,
    StopTime,
    Iterations,
    Stopped,
    Interrupted,
    Error,
}
