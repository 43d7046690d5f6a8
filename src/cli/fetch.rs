//! Bringing a cluster's run to its user, for `run --cluster` and `results` alike.

use std::io;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value as Json;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tryst_cluster::archive::{Line, StoredLine};
use tryst_cluster::records::{Run, State, Submission};

use super::args::OutputArgs;
use super::cluster::Client;
use super::results::{add_report, complete_folder};
use super::streams::Streams;
use super::{Status, note, status};
use crate::{Kinds, Model};

/// SIGINT and SIGTERM. Once they are caught, neither ends the process.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) {
        tokio::select! { _ = self.interrupt.recv() => {}, _ = self.terminate.recv() => {} }
    }
}

/// Where the model comes from, which a result folder needs for its graph.
pub enum Source<'a> {
    Loaded(&'a Model),
    /// The run's submission, loaded with these kinds.
    Stored(Kinds),
}

/// What etcd holds of a run besides its lines.
struct Stored {
    run: Run,
    summary: String,
    /// The summary for people.
    text: String,
    /// Packed; empty unless the model is to be loaded from it.
    submission: Vec<u8>,
}

struct Ending {
    status: Status,
    /// The user needs nothing more of the run, so the leader may prune it.
    is_fetched: bool,
}

pub struct Fetch<'a> {
    pub client: &'a Client,
    pub id: u64,
    pub output: &'a OutputArgs,
    pub reports: bool,
    /// A signal cancels the run, where otherwise it would go on.
    pub cancels: bool,
}

impl Fetch<'_> {
    /// The leader cannot prune the run meanwhile, nor afterwards unless all of it has reached the user.
    pub async fn run(
        &self,
        mut streams: Streams,
        source: Source<'_>,
        mut signals: Signals,
    ) -> Result<Status> {
        let Self { client, id, .. } = *self;
        let mut hold = None;
        let reading = async {
            hold = client.hold(id).await?;
            self.read(&mut streams, &source).await
        };
        let read = tokio::select! {
            biased;
            read = reading => Some(read),
            () = signals.next() => None,
        };
        let ended = match read {
            Some(read) => read.and_then(|stored| self.deliver(stored, streams, source)),
            None => self.leave(streams).await,
        };
        client.release(id, hold, ended.as_ref().is_ok_and(|end| end.is_fetched)).await;
        ended.map(|end| end.status).inspect_err(|error| {
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != ErrorKind::BrokenPipe) {
                note(format_args!("the cluster keeps the output; `tryst results {id}` fetches it again"));
            }
        })
    }

    /// Writes the run's lines to the streams as they come, and returns the rest.
    async fn read(&self, streams: &mut Streams, source: &Source<'_>) -> Result<Stored> {
        let mut last = None;
        let take = |line: StoredLine| match line {
            Line::End { summary, report } => {
                last = Some((summary, report));
                Ok(())
            }
            line => streams.stored(line),
        };
        let run = self.client.follow(self.id, take, |text| note(text)).await?;
        let (summary, text) = last.context("the stored output has no summary")?;
        let submission = match source {
            Source::Stored(_) if self.output.out.is_some() => self.client.submission(self.id).await?,
            _ => Vec::new(),
        };
        Ok(Stored { run, summary, text, submission })
    }

    async fn leave(&self, streams: Streams) -> Result<Ending> {
        let Self { client, id, .. } = *self;
        let mut is_fetched = false;
        if self.cancels {
            // Nobody wants what is left of a cancelled run. One that is done waits for the sweep's return.
            is_fetched = client.briefly(client.cancel(id)).await.is_some_and(|state| state != State::Done);
        } else {
            streams.flush()?;
            note(format_args!(
                "run {id} goes on; `tryst results {id}` fetches it, and `tryst cancel {id}` ends it"
            ));
        }
        Ok(Ending { status: Status::Interrupted, is_fetched })
    }

    fn deliver(&self, stored: Stored, streams: Streams, source: Source) -> Result<Ending> {
        let (Stored { run, summary, text, .. }, output) = (&stored, self.output);
        streams.close(summary).context("cannot write the output")?;
        let is_shown = match io::stdout().write_all(if output.json { summary } else { text }.as_bytes()) {
            // The status matters even to a reader that has left.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => false,
            written => written.map(|()| true)?,
        };
        if let Some(folder) = &output.out {
            self.complete(folder, &stored, source)?;
        }
        if let Some(advice) = serde_json::from_str::<Json>(summary)?["run"]["parallel"].as_str()
            && !output.json
            && run.state == State::Done
        {
            note(advice);
        }
        let status = match run.state {
            State::Done if run.cycle && output.fail_on_deadlock => Status::Cycle,
            State::Done => Status::Orderly,
            State::Failed => Status::Failed,
            State::Refused => Status::BadInput,
            State::Cancelled => Status::Interrupted,
            _ => Status::ClusterFailed,
        };
        let status = run.error.as_ref().map_or(status, |error| status.because(error));
        Ok(Ending { status, is_fetched: is_shown || output.out.is_some() })
    }

    /// Adds the graph to the folder, and the report if that is wanted.
    fn complete(&self, folder: &Path, stored: &Stored, source: Source) -> Result<()> {
        let complete = |model: &Model| {
            complete_folder(folder, &model.spec, &[], &stored.summary, self.reports)
                .map_err(|error| io::Error::other(format!("cannot write the output: {error:#}")).into())
        };
        let kinds = match source {
            Source::Loaded(model) => return complete(model),
            Source::Stored(kinds) => kinds,
        };
        let submission = Submission::unpack(&stored.submission).context("the stored model is damaged")?;
        match crate::loader::load_stored(submission.model, &kinds) {
            Ok(model) => complete(&model),
            // It may have a Rust kind that only the cluster's binary and the submitter's have.
            Err(mistake) => {
                status::warn(format!(
                    "the folder has no graph, since this binary cannot load the model: {mistake}"
                ));
                if self.reports { add_report(folder) } else { Ok(()) }
            }
        }
    }
}
