//! The messages between a coordinator and its director process: the director's input, and the batches of
//! output that it delivers for the coordinator to store.

use std::io;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::progress::Progress;
use tryst_coordinator::summary::{Facts, Summary};
use tryst_coordinator::{End, Observer, Record, TracedEvent, plain};
use tryst_runtime::replay::{AttemptEnd, Mark};

use crate::storage::output::{OutputLine, pack, packed_summary, packed_summary_without_outcome};
use crate::storage::records::{Replications, Run, State};

/// What a director is given when it starts.
#[derive(Serialize, Deserialize)]
pub struct DirectorInput {
    /// The run's submission, still packed.
    #[serde(with = "serde_bytes")]
    pub submission: Vec<u8>,
    /// The checkpoint to start from. It is whole, and was sealed with the cluster's key.
    #[serde(with = "serde_bytes")]
    pub checkpoint: Option<Vec<u8>>,
    /// For a sweep: the output that earlier attempts have stored, still packed.
    #[serde(with = "serde_bytes")]
    pub output: Vec<u8>,
    /// The run's record, which says how much output earlier attempts have stored.
    pub run: Run,
    /// Whether the leader's config lets models run Python actors.
    pub is_trusted: bool,
}

/// One batch of a run's output.
#[derive(Default, Serialize, Deserialize)]
pub struct Delivery {
    /// The new lines, gzipped. It may be empty.
    #[serde(with = "serde_bytes")]
    pub output: Vec<u8>,
    /// The count and hash of all output up to the end of this batch.
    pub mark: Mark,
    /// A new warning.
    pub warning: Option<String>,
    /// A delivery that has this has nothing else.
    pub checkpoint: Option<CheckpointPiece>,
    /// How far a sweep has come.
    pub replications: Option<Replications>,
    /// Set in the last delivery only.
    pub ending: Option<Ending>,
}

/// The next bytes of a checkpoint.
#[derive(Serialize, Deserialize)]
pub struct CheckpointPiece {
    /// The bytes.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// In the last piece: the checkpoint's model time.
    pub completes: Option<f64>,
}

/// How a run ended, for its record.
#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    /// The run's final state.
    pub state: State,
    /// `cycle` or `drained`, if it ended in a deadlock.
    pub deadlock: Option<String>,
    /// What went wrong, if anything did.
    pub error: Option<String>,
    /// The final model time and counts.
    pub progress: Progress,
}

/// Observes a run, and collects its output until the next delivery.
pub struct PendingOutput {
    lines: Vec<u8>,
    /// The count and hash of all output up to the end of `lines`.
    mark: Mark,
    /// Whether events are stored. They count in `mark` either way.
    traces: bool,
    /// How far a sweep has come.
    pub replications: Option<Replications>,
    /// A warning for the next delivery.
    pub warning: Option<String>,
}

impl PendingOutput {
    /// Starts where the run's stored output ends.
    pub fn new(run: &Run) -> Self {
        Self {
            lines: Vec::new(),
            mark: run.mark,
            traces: run.trace,
            replications: run.replications,
            warning: None,
        }
    }

    /// The size of the collected lines, before they are packed.
    pub fn bytes(&self) -> usize {
        self.lines.len()
    }

    /// Takes all that has been collected.
    pub fn deliver(&mut self) -> Delivery {
        Delivery {
            output: pack(&std::mem::take(&mut self.lines)),
            mark: self.mark,
            warning: self.warning.take(),
            replications: self.replications,
            ..Delivery::default()
        }
    }

    /// Adds one run of a sweep.
    pub fn add_replication(&mut self, entry: &impl Serialize) {
        self.mark.count += 1;
        OutputLine::Replication(entry).append_to(&mut self.lines);
    }

    /// Makes the last delivery of a sweep, which has no summary.
    pub fn end_sweep(&mut self, state: State) -> Delivery {
        self.deliver_last(&[], Ending { state, ..Ending::default() })
    }

    fn deliver_last(&mut self, summary: &[u8], ending: Ending) -> Delivery {
        let rest = self.deliver();
        Delivery { output: [&rest.output, summary].concat(), ending: Some(ending), ..rest }
    }

    /// Makes the last delivery of an attempt that met no fault: the remaining output, and the summary.
    pub fn sum_up(&mut self, finish: &AttemptEnd, progress: Progress, facts: Facts) -> Result<Delivery> {
        let (AttemptEnd::Completed(outcome) | AttemptEnd::Abandoned(outcome)) = finish;
        let mut report = Vec::new();
        plain::write(&mut report, outcome)?;
        let state = match (finish, outcome.end) {
            (AttemptEnd::Abandoned(_), _) => State::Abandoned,
            (_, End::Error) => State::Failed,
            (_, End::Interrupted) => State::Cancelled,
            _ => State::Done,
        };
        let deadlock = outcome.deadlock.map(|kind| format!("{kind:?}").to_lowercase());
        let summary = packed_summary(&Summary::new(outcome, facts), &String::from_utf8(report)?);
        Ok(self.deliver_last(&summary, Ending { state, deadlock, error: outcome.error.clone(), progress }))
    }

    /// Makes the only delivery of an attempt that cannot begin, as when its model does not load.
    pub fn refuse(&mut self, run: &Run, error: String, date: u64) -> Delivery {
        let summary = packed_summary_without_outcome(run, End::Error, &error, date);
        self.deliver_last(&summary, Ending { state: State::Refused, error: Some(error), ..Ending::default() })
    }
}

impl Observer for PendingOutput {
    fn record(&mut self, record: Record) -> io::Result<()> {
        self.mark.pass_record(&record);
        OutputLine::record(record).append_to(&mut self.lines);
        Ok(())
    }

    fn activity(&mut self, line: Record) -> io::Result<()> {
        self.mark.pass_record(&line);
        OutputLine::activity(line).append_to(&mut self.lines);
        Ok(())
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.mark.pass_event(&event);
        if self.traces {
            OutputLine::event(event).append_to(&mut self.lines);
        }
        Ok(())
    }
}
