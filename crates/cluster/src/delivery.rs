//! What a director is given, and the output that it hands its coordinator to store.

use std::io;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::progress::Progress;
use tryst_coordinator::summary::{Facts, Summary};
use tryst_coordinator::{End, Observer, Record, TracedEvent, plain};
use tryst_runtime::replay::{Finish, Mark};

use super::archive::{Line, closing_lines, closing_without_outcome, pack};
use super::records::{Run, State};

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub submission: Vec<u8>,
    pub run: Run,
}

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub output: Vec<u8>,
    pub mark: Mark,
    pub warning: Option<String>,
    pub ending: Option<Ending>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    pub state: State,
    pub deadlock: Option<String>,
    pub error: Option<String>,
    pub progress: Progress,
}

/// The output that has not been delivered yet.
pub struct Backlog {
    lines: Vec<u8>,
    /// Where it ends.
    mark: Mark,
    traces: bool,
    pub warning: Option<String>,
}

impl Backlog {
    pub fn new(run: &Run) -> Self {
        Self { lines: Vec::new(), mark: run.mark, traces: run.trace, warning: None }
    }

    pub fn bytes(&self) -> usize {
        self.lines.len()
    }

    pub fn deliver(&mut self) -> Delivery {
        Delivery {
            output: pack(&std::mem::take(&mut self.lines)),
            mark: self.mark,
            warning: self.warning.take(),
            ending: None,
        }
    }

    fn deliver_last(&mut self, closing: &[u8], ending: Ending) -> Delivery {
        let rest = self.deliver();
        Delivery { output: [&rest.output, closing].concat(), ending: Some(ending), ..rest }
    }

    /// The last delivery of an attempt that met no fault.
    pub fn sum_up(&mut self, finish: &Finish, progress: Progress, facts: Facts) -> Result<Delivery> {
        let (Finish::Whole(outcome) | Finish::Broken(outcome), mut report) = (finish, Vec::new());
        plain::write(&mut report, outcome)?;
        let state = match (finish, outcome.end) {
            (Finish::Broken(_), _) => State::Abandoned,
            (_, End::Error) => State::Failed,
            (_, End::Interrupted) => State::Cancelled,
            _ => State::Done,
        };
        let deadlock = outcome.deadlock.map(|kind| format!("{kind:?}").to_lowercase());
        let closing = closing_lines(&Summary::new(outcome, facts), &String::from_utf8(report)?);
        Ok(self.deliver_last(&closing, Ending { state, deadlock, error: outcome.error.clone(), progress }))
    }

    /// The only delivery of an attempt that cannot begin.
    pub fn refuse(&mut self, run: &Run, error: String, date: u64) -> Delivery {
        let closing = closing_without_outcome(run, End::Error, &error, date);
        self.deliver_last(&closing, Ending { state: State::Refused, error: Some(error), ..Ending::default() })
    }
}

impl Observer for Backlog {
    fn record(&mut self, record: Record) -> io::Result<()> {
        self.mark.pass_record(&record);
        Line::record(record).append_to(&mut self.lines);
        Ok(())
    }

    fn activity(&mut self, line: Record) -> io::Result<()> {
        self.mark.pass_record(&line);
        Line::activity(line).append_to(&mut self.lines);
        Ok(())
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.mark.pass_event(&event);
        if self.traces {
            Line::event(event).append_to(&mut self.lines);
        }
        Ok(())
    }
}
