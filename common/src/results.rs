//! What nodes produce for the user: output, failures, and each actor's state at the end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::mapping::Name;
use crate::model::{ActorId, ChannelId, Model};
use crate::rounding::Exact;
use crate::rungs::Instant;
use crate::slices::Slices;
use crate::stats::Statistic;
use crate::time::Ticks;
use crate::totals::{Total, TotalChange};
use crate::value::{ENTRY_WEIGHT, Value};
use crate::waits::Waits;

/// The name under which `print` records its text.
pub const PRINT: &str = "print";

/// The [`OutputItem::rank`] of a value that an actor publishes, which is for the model's properties alone.
pub const PUBLISHED: u64 = u64::MAX;

/// One item of a run's output: a `record` or a `print`, a part of the timeline, or an event that an island
/// has notified.
#[derive(Debug, Serialize, Deserialize)]
pub struct OutputItem {
    /// When it was made.
    pub instant: Instant,
    /// The Lamport stamp of the operation that made it. It is 0 for a notified event.
    pub stamp: u64,
    /// The actor that made it.
    pub actor: ActorId,
    /// 0, or [`PUBLISHED`], or for a part of the timeline its order among those with the same stamp and actor.
    pub rank: u64,
    /// The name of the record or event.
    pub name: Name,
    /// What was recorded.
    pub value: Value,
}

impl OutputItem {
    /// The key that sorts items in output order.
    #[inline]
    pub fn order(&self) -> (Instant, u64, ActorId, u64) {
        (self.instant, self.stamp, self.actor, self.rank)
    }

    /// Roughly the bytes that the item takes.
    #[inline]
    pub fn weight(&self) -> usize {
        (6 * ENTRY_WEIGHT + self.name.len()).saturating_add(self.value.weight())
    }
}

/// An actor's error, which ends the run. The failures of one instant sort in output order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Failure {
    /// The Lamport stamp of the process that failed, or `u64::MAX` for a failure that is found after all have
    /// run.
    pub stamp: u64,
    /// The actor that failed.
    pub actor: ActorId,
    /// Where and why.
    pub message: String,
}

impl Failure {
    /// Puts this failure in `first`, unless that has an earlier one.
    pub fn keep_first(self, first: &mut Option<Self>) {
        if first.as_ref().is_none_or(|earlier| self < *earlier) {
            *first = Some(self);
        }
    }
}

/// A node's last message: all that it knows of the run's result.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Closing {
    /// The model time that the node had come to.
    pub time: Ticks,
    /// The output that it had not yet sent.
    pub output: Vec<OutputItem>,
    /// The iterations of islands that it had not yet sent.
    pub iterations: Vec<IterationCount>,
    /// Its counts of operations.
    pub tally: Tally,
    /// The hash of each actor's operations.
    pub histories: Vec<(ActorId, u64)>,
    /// Each actor's statistics, with their names.
    pub stats: Vec<(ActorId, Arc<str>, Statistic)>,
    /// The totals of levels, by name. Only the sole node of a run follows these itself.
    pub totals: Vec<(Name, Total)>,
    /// The last changes to those totals, from a node that is one of several.
    pub total_changes: Vec<TotalChange>,
    /// Its statistics by slices of time, if the model asks for those and this is the only node.
    pub slices: Option<Slices>,
    /// What its tasks were left waiting for.
    pub waits: Waits,
    /// Errors that actors raised while they were unwound.
    pub warnings: Vec<(ActorId, String)>,
    /// Errors that actors raised in `finish`. These fail the run.
    pub finish_errors: Vec<(ActorId, String)>,
    /// A warning for each mapped event that was never proposed, after a number that sorts them as the mapping
    /// does.
    pub unproposed: Vec<(u32, String)>,
    /// Events whose cost no resource took, though the model has a processor. Each is named once for a group,
    /// with the first actor that proposed it.
    pub unmapped: Vec<(ActorId, Name)>,
    /// In a profiled run: the wall time that each actor took.
    pub seconds: Vec<(ActorId, f64)>,
    /// In a profiled run: how many values each channel carried.
    pub traffic: Vec<(ChannelId, u64)>,
}

impl Closing {
    /// Merges the last messages of two nodes.
    #[must_use]
    pub fn join(mut self, other: Self) -> Self {
        self.time = self.time.max(other.time);
        self.tally += other.tally;
        self.histories.extend(other.histories);
        self.stats.extend(other.stats);
        self.totals.extend(other.totals);
        self.slices = self.slices.or(other.slices);
        self.total_changes.extend(other.total_changes);
        self.waits.append(other.waits);
        self.warnings.extend(other.warnings);
        self.finish_errors.extend(other.finish_errors);
        self.unproposed.extend(other.unproposed);
        self.unmapped.extend(other.unmapped);
        self.seconds.extend(other.seconds);
        self.traffic.extend(other.traffic);
        self
    }
}

/// Iterations that an island has made. An island that is one of several has one of these for each, since
/// those of several islands at one instant count as one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IterationCount {
    /// The instant that the last of them began.
    pub instant: Instant,
    /// How many there were.
    pub iterations: u64,
    /// How many events they notified.
    pub events: u64,
}

/// Counts of the operations that processes have completed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Values received.
    pub transfers: u64,
    /// Values received from another node.
    pub remote_transfers: u64,
    /// Choices made.
    pub choices: u64,
    /// Delays begun.
    pub delays: u64,
    /// Durations above zero.
    pub durations: u64,
    /// Those durations that were rounded to zero.
    pub vanished_durations: u64,
    /// The other durations that rounding changed by more than 1%.
    pub distorted_durations: u64,
    /// Whether any duration was not a whole number of ticks.
    pub has_rounded: bool,
}

impl Tally {
    /// Counts a duration, and what rounding does to it.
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
        self.transfers = self.transfers.saturating_add(other.transfers);
        self.remote_transfers = self.remote_transfers.saturating_add(other.remote_transfers);
        self.choices = self.choices.saturating_add(other.choices);
        self.delays = self.delays.saturating_add(other.delays);
        self.durations = self.durations.saturating_add(other.durations);
        self.vanished_durations = self.vanished_durations.saturating_add(other.vanished_durations);
        self.distorted_durations = self.distorted_durations.saturating_add(other.distorted_durations);
        if other.has_rounded {
            self.has_rounded = true;
        }
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum End {
    /// Every actor finished.
    Finished,
    /// Some actors still wait, and nothing more can happen. This is how many models rightly end; the
    /// outcome's `deadlock` says whether they wait in a circle.
    Deadlock,
    /// Nothing more could happen by the model's `stop_time`.
    StopTime,
    /// The model's limit on `iterations` was reached.
    Iterations,
    /// An actor, or the program that drove the run, called `stop`.
    Stopped,
    /// The run was ended from outside, as by Ctrl-C, wherever it had come to.
    Interrupted,
    /// An actor failed, or the run could not be carried out.
    Error,
    /// The run came to the time at which it was to pause, and can be resumed from there.
    Paused,
}

impl End {
    /// Whether the model's own rules ended the run, at a quiescence.
    pub fn is_orderly(self) -> bool {
        !matches!(self, Self::Error | Self::Interrupted | Self::Paused)
    }

    /// Whether the run was ended from outside, and so could have gone on.
    pub fn is_early(self) -> bool {
        matches!(self, Self::Interrupted | Self::Paused)
    }
}

/// How far a run's figures reach.
#[derive(Clone, Copy, Debug)]
pub struct Cutoff {
    /// Why the run ended.
    pub end: End,
    /// Levels and unfinished work are measured up to this time.
    pub time: Ticks,
    /// Unfinished work whose deadline is before this time has missed it.
    pub missed_before: Ticks,
}

impl Cutoff {
    /// The cutoff of a run whose last model time is `last`. If work runs out before the `stop_time`, things
    /// count as staying as they are until then.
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
