//! What nodes produce for the user: lines of output, failures, and each actor's state at the end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mapping::Name;
use crate::model::{ActorId, ChannelId, Model};
use crate::rounding::Exact;
use crate::rungs::Instant;
use crate::stats::Statistic;
use crate::time::Ticks;
use crate::totals::{Total, TotalChange};
use crate::value::{ENTRY_WEIGHT, Value};
use crate::waits::Waits;

/// The name under which `print` records its text.
pub const PRINT: &str = "print";

/// One `record` or `print`. With a stamp of 0 it is an event that an island has notified.
#[derive(Debug, Serialize, Deserialize)]
pub struct OutputItem {
    pub instant: Instant,
    pub stamp: u64,
    pub actor: ActorId,
    /// Above 0 for a line of the timeline.
    pub rank: u64,
    pub name: Name,
    pub value: Value,
}

impl OutputItem {
    /// Output order.
    #[inline]
    pub fn order(&self) -> (Instant, u64, ActorId, u64) {
        (self.instant, self.stamp, self.actor, self.rank)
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
    pub lines: Vec<OutputItem>,
    pub tally: Tally,
    /// The hash of each actor's operations.
    pub histories: Vec<(ActorId, u64)>,
    pub stats: Vec<(ActorId, Arc<str>, Statistic)>,
    /// A run's only node follows the totals of levels itself. One among several reports their changes.
    pub totals: Vec<(Name, Total)>,
    pub total_changes: Vec<TotalChange>,
    pub waits: Waits,
    /// Errors raised while unwinding.
    pub warnings: Vec<(ActorId, String)>,
    /// Errors in `finish`, which fail the run.
    pub objections: Vec<(ActorId, String)>,
    /// Warnings of events that were never proposed, each with its place in the mapping.
    pub unproposed: Vec<(u32, String)>,
    /// Events whose cost no resource took, though the model has a processor: for each group, its first actor's.
    pub unmapped: Vec<(ActorId, Name)>,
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
        self.totals.extend(other.totals);
        self.total_changes.extend(other.total_changes);
        self.waits.append(other.waits);
        self.warnings.extend(other.warnings);
        self.objections.extend(other.objections);
        self.unproposed.extend(other.unproposed);
        self.unmapped.extend(other.unmapped);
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
    /// Durations above zero; those of them that were rounded to zero; and the others that changed by over 1%.
    pub durations: u64,
    pub vanished_durations: u64,
    pub distorted_durations: u64,
    /// Some duration was not a whole number of ticks.
    pub has_rounded: bool,
}

impl Tally {
    #[inline(always)]
    pub fn count_duration(&mut self, duration: Exact) {
        if duration.is_whole() {
            self.durations += u64::from(duration.ticks > 0);
            return;
        }
        self.durations += 1;
        self.has_rounded = true;
        if duration.is_distorted() {
            self.vanished_durations += u64::from(duration.ticks == 0);
            self.distorted_durations += u64::from(duration.ticks > 0);
        }
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.transfers += other.transfers;
        self.remote_transfers += other.remote_transfers;
        self.choices += other.choices;
        self.delays += other.delays;
        self.durations += other.durations;
        self.vanished_durations += other.vanished_durations;
        self.distorted_durations += other.distorted_durations;
        self.has_rounded |= other.has_rounded;
    }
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

impl End {
    /// Whether the model's own rules ended the run, at a quiescence.
    pub fn is_orderly(self) -> bool {
        !matches!(self, Self::Error | Self::Interrupted)
    }
}

/// How far a run's figures reach.
#[derive(Clone, Copy, Debug)]
pub struct Cutoff {
    pub end: End,
    /// Levels and unfinished work are measured up to this time.
    pub time: Ticks,
    /// Unfinished work whose deadline is before this time has missed it.
    pub missed_before: Ticks,
}

impl Cutoff {
    /// `last` is the last model time. If work runs out before the `stop_time`, things stay as they are until then.
    pub fn new(model: &Model, end: End, last: Ticks) -> Self {
        let has_run_out = matches!(end, End::Finished | End::Deadlock);
        let time = model.stop_time.filter(|_| has_run_out).map_or(last, |stop| stop.max(last));
        let missed_before = match end {
            // What is unfinished will never end.
            _ if has_run_out && model.stop_time.is_none() => Ticks::MAX,
            End::Finished | End::Deadlock | End::StopTime => time + 1,
            // Work might still have ended at this very time.
            _ => time,
        };
        Self { end, time, missed_before }
    }
}
