//! The process that directs one attempt at a cluster's run. It loads the model, so a model that
//! exhausts memory or crashes a solver costs its coordinator nothing.

use std::io::{self, BufReader};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use tryst_common::meters::Progress;
use tryst_common::transport::Mailbox;
use tryst_coordinator::{End, Observer, Placement, Record, TracedEvent};
use tryst_node::Kinds;

use super::archive::{Line, closing_lines, pack};
use super::records::{Run, State, Submission};
use crate::Model;
use crate::cli::report;
use crate::cli::summary::{Facts, Summary};
use crate::engine::child::Parent;
use crate::engine::direct::{Plan, Trouble};
use crate::engine::replay::{Finish, Mark, Replay};
use crate::engine::runtime;

/// Output is delivered this often, or when there is this much.
const INTERVAL: Duration = Duration::from_millis(250);
const BATCH: usize = 4 << 20;
/// With no output, the run's record is still brought up to date after this many intervals.
const QUIET_INTERVALS: u32 = 8;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub submission: Vec<u8>,
    pub run: Run,
}

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub output: Vec<u8>,
    pub mark: Mark,
    pub ending: Option<Ending>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ending {
    pub state: State,
    pub deadlock: Option<String>,
    pub error: Option<String>,
    pub progress: Progress,
}

struct Batch {
    parent: Parent,
    lines: Vec<u8>,
    mark: Mark,
}

impl Batch {
    fn deliver(&mut self, closing: &[u8], ending: Option<Ending>) -> io::Result<()> {
        let output = [&pack(&std::mem::take(&mut self.lines)), closing].concat();
        self.parent.say(Delivery { output, mark: self.mark, ending })
    }
}

#[derive(Clone)]
struct Courier {
    batch: Arc<Mutex<Batch>>,
    traces: bool,
}

impl Courier {
    fn batch(&self) -> MutexGuard<'_, Batch> {
        self.batch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn make_rounds(&self) -> io::Result<()> {
        for round in 1.. {
            thread::sleep(INTERVAL);
            let mut batch = self.batch();
            if !batch.lines.is_empty() || round % QUIET_INTERVALS == 0 {
                batch.deliver(&[], None)?;
            }
        }
        Ok(())
    }

    fn add(&self, add: impl FnOnce(&mut Batch)) -> io::Result<()> {
        let mut batch = self.batch();
        add(&mut batch);
        if batch.lines.len() >= BATCH { batch.deliver(&[], None) } else { Ok(()) }
    }
}

impl Observer for Courier {
    fn record(&mut self, record: Record) -> io::Result<()> {
        self.add(|batch| {
            batch.mark.pass_record(&record);
            Line::record(record).append_to(&mut batch.lines);
        })
    }

    fn activity(&mut self, line: Record) -> io::Result<()> {
        self.add(|batch| {
            batch.mark.pass_record(&line);
            Line::activity(line).append_to(&mut batch.lines);
        })
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.add(|batch| {
            batch.mark.pass_event(&event);
            if self.traces {
                Line::event(event).append_to(&mut batch.lines);
            }
        })
    }
}

/// A director's whole life.
pub fn serve(kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Result<()> {
    Parent::serve(|parent, post, Job { submission, run }| {
        let runtime = runtime()?;
        let mut mailbox = runtime.block_on(Mailbox::bind(post, parent.meter.clone()))?;
        let submission: Submission = serde_json::from_reader(BufReader::new(GzDecoder::new(&*submission)))?;
        let batch = Arc::new(Mutex::new(Batch { parent: parent.clone(), lines: Vec::new(), mark: run.mark }));
        let mut courier = Courier { batch, traces: run.trace };
        let (closing, ending) = match submission.model.load(kinds) {
            Ok(model) => {
                let placement = submission.placement.parse::<Placement>().map_err(|error| anyhow!(error))?;
                let mut model = prepare(model);
                model.profile = submission.profile.map(Arc::new);
                let mut plan = Plan::new(
                    &model,
                    placement,
                    run.attempt.as_ref().context("no attempt")?.nodes.len() as u32,
                );
                let (mut director, rounds) = (plan.director(), courier.clone());
                thread::spawn(move || rounds.make_rounds());
                let mut replay = Replay::new(&mut courier, run.mark);
                let directed = match runtime.block_on(plan.direct(
                    &mut director,
                    &mut mailbox,
                    &parent.interrupt,
                    &mut replay,
                )) {
                    Ok(()) => Ok(()),
                    Err(Trouble::Output(error)) => Err(error),
                    Err(Trouble::Network(error)) => return Err(error),
                };
                let progress = director.progress();
                sum_up(
                    &replay.finish(director, directed)?,
                    progress,
                    Facts { placement: Some(submission.placement), parallel: plan.advice, ..Facts::of(&run) },
                )?
            }
            Err(mistake) => {
                let error = format!("the cluster cannot load the model: {mistake}");
                let summary = Summary::short(
                    End::Error,
                    &error,
                    0.0,
                    format!("{:016x}", run.mark.hash),
                    Facts::of(&run),
                );
                (
                    closing_lines(&summary, ""),
                    Ending { state: State::Refused, error: Some(error), ..Ending::default() },
                )
            }
        };
        courier.batch().deliver(&closing, Some(ending))?;
        // Closing the sockets would look like a fault to the nodes. The parent ends this process.
        runtime.block_on(std::future::pending())
    })
}

fn sum_up(finish: &Finish, progress: Progress, facts: Facts) -> Result<(Vec<u8>, Ending)> {
    let (Finish::Whole(outcome) | Finish::Broken(outcome), mut report) = (finish, Vec::new());
    report::write(&mut report, outcome)?;
    let state = match (finish, outcome.end) {
        (Finish::Broken(_), _) => State::Abandoned,
        (_, End::Error) => State::Failed,
        (_, End::Interrupted) => State::Cancelled,
        _ => State::Done,
    };
    let deadlock = outcome.deadlock.map(|kind| format!("{kind:?}").to_lowercase());
    let closing = closing_lines(&Summary::new(outcome, facts), &String::from_utf8(report)?);
    Ok((closing, Ending { state, deadlock, error: outcome.error.clone(), progress }))
}
