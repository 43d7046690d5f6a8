//! Fetches a run's output from a cluster, and writes it as a local run would. Both `run --cluster` and
//! `results` use this.

use std::convert::Infallible;
use std::io;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value as Json;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tryst_cluster::client::{Client, ReaderId};
use tryst_cluster::storage::connection::EtcdConnection;
use tryst_cluster::storage::output::{OutputLine, StoredLine};
use tryst_cluster::storage::records::{Run, State, Submission, date, unpack};
use tryst_common::results::PRINT;
use tryst_common::text::brief;
use tryst_coordinator::figures::unmet_requirements;
use tryst_runtime::model::ModelInternals;

use crate::cli::args::OutputArgs;
use crate::cli::progress::time_left;
use crate::cli::results::{add_report, complete_folder};
use crate::cli::status::Status;
use crate::cli::streams::{RecordLine, Streams};
use crate::cli::terminal;
use crate::cli::terminal::note;
use crate::{Kinds, Model};

/// Listens for SIGINT and SIGTERM, which from then on no longer end the process.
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

/// Where to get the model, which a result folder needs for its graph.
pub enum ModelSource<'a> {
    /// This command submitted the run, and still has the model.
    Loaded(&'a Model),
    /// The run's submission, loaded with these kinds.
    Stored(Kinds),
}

/// What is left to write once all of a run's records have been streamed.
struct FinishedRun {
    run: Run,
    /// The summary as JSON.
    summary: String,
    /// The summary for people.
    text: String,
    /// The packed submission. It is empty unless the model must be loaded from it.
    submission: Vec<u8>,
}

struct FetchResult {
    status: Status,
    /// Whether the user needs nothing more of the run, so that the leader may prune it.
    is_fetched: bool,
}

/// A request to fetch the run `id`.
pub struct Fetch<'a> {
    pub client: &'a Client<EtcdConnection>,
    pub id: u64,
    pub output: &'a OutputArgs,
    /// Whether to write `report.html` too.
    pub reports: bool,
}

impl Fetch<'_> {
    /// Fetches until the run has ended or a signal comes. The leader cannot prune the run meanwhile, nor
    /// afterwards unless all of it has reached the user.
    pub async fn run(
        &self,
        streams: Streams,
        source: ModelSource<'_>,
        mut signals: Signals,
    ) -> Result<Status> {
        let Self { client, id, .. } = *self;
        let (reader, read) = read_until_signal(client, id, &mut signals, self.read(&streams, &source)).await;
        let ended = match read {
            Some(read) => read.and_then(|finished| self.write_results(finished, streams, source)),
            None => streams
                .flush()
                .map_err(Into::into)
                .map(|()| FetchResult { status: leave(id), is_fetched: false }),
        };
        client.unregister_reader(id, reader, ended.as_ref().is_ok_and(|end| end.is_fetched)).await;
        ended.map(|end| end.status).inspect_err(|error| {
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != ErrorKind::BrokenPipe) {
                note(format_args!("the cluster keeps the output; `tryst results {id}` fetches it again"));
            }
        })
    }

    /// Writes the run's lines to the streams as they come, and returns the rest.
    async fn read(&self, streams: &Streams, source: &ModelSource<'_>) -> Result<FinishedRun> {
        let mut last = None;
        let take = |line: StoredLine| match line {
            OutputLine::End { summary, report } => {
                last = Some((summary, report));
                Ok(())
            }
            line => write_stored(streams, line),
        };
        let run = self.client.follow(self.id, take, |text| note(text)).await?;
        let (summary, text) = last.context("the stored output has no summary")?;
        let submission = match source {
            ModelSource::Stored(_) if self.output.out.is_some() => self.client.submission(self.id).await?,
            _ => Vec::new(),
        };
        Ok(FinishedRun { run, summary, text, submission })
    }

    /// Writes the summary and completes the folder, and gives the exit status for the run's state.
    fn write_results(
        &self,
        finished: FinishedRun,
        streams: Streams,
        source: ModelSource,
    ) -> Result<FetchResult> {
        let FinishedRun { run, summary, text, .. } = &finished;
        let output = self.output;
        streams.close(summary).context("cannot write the output")?;
        let is_shown = match io::stdout().write_all(if output.json { summary } else { text }.as_bytes()) {
            // The reader has closed the pipe. That is no error, since the exit status must still be the
            // run's.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => false,
            written => written.map(|()| true)?,
        };
        if let Some(folder) = &output.out {
            self.add_graph_and_report(folder, &finished, source)?;
        }
        let summary: Json = serde_json::from_str(summary)?;
        if let Some(advice) = summary["run"]["parallel"].as_str()
            && !output.json
            && run.state == State::Done
        {
            note(advice);
        }
        let status = match run.state {
            State::Done if run.cycle && output.fail_on_deadlock => Status::FaultyDesign,
            State::Done if unmet_requirements(&summary).next().is_some() => Status::FaultyDesign,
            State::Done => Status::Orderly,
            State::Failed => Status::Failed,
            State::Refused => Status::BadInput,
            State::Cancelled => Status::Interrupted,
            _ => Status::ClusterFailed,
        };
        let status = run.error.as_ref().map_or(status, |error| status.because(error));
        Ok(FetchResult { status, is_fetched: is_shown || output.out.is_some() })
    }

    /// Adds the graph to the folder, and the report if that is wanted.
    fn add_graph_and_report(&self, folder: &Path, finished: &FinishedRun, source: ModelSource) -> Result<()> {
        let complete = |model: &Model| {
            complete_folder(folder, model.spec(), &[], &finished.summary, self.reports)
                .map_err(|error| io::Error::other(format!("cannot write the output: {error:#}")).into())
        };
        let kinds = match source {
            ModelSource::Loaded(model) => return complete(model),
            ModelSource::Stored(kinds) => kinds,
        };
        let mut submission: Submission =
            unpack(&finished.submission).context("the stored model is damaged")?;
        match crate::loader::load_stored(&mut submission.model, &kinds) {
            Ok(model) => complete(&model),
            // The model may use a Rust kind that the cluster and the submitter have, and this binary lacks.
            Err(mistake) => {
                terminal::warn(format!(
                    "the folder has no graph, since this binary cannot load the model: {mistake}"
                ));
                if self.reports { add_report(folder) } else { Ok(()) }
            }
        }
    }
}

/// Registers as a run's reader, and shows its progress while `read` goes on. The result is `None` if a signal comes first.
/// The caller must unregister the reader.
pub async fn read_until_signal<T>(
    client: &Client<EtcdConnection>,
    id: u64,
    signals: &mut Signals,
    read: impl Future<Output = Result<T>>,
) -> (Option<ReaderId>, Option<Result<T>>) {
    let mut reader = None;
    let reading = async {
        reader = client.register_reader(id).await?;
        read.await
    };
    let read = tokio::select! {
        biased;
        read = reading => Some(read),
        () = signals.next() => None,
        never = show_progress(client, id) => match never {},
    };
    terminal::clear_progress();
    (reader, read)
}

/// Tells the user that a run is no longer followed.
pub fn leave(id: u64) -> Status {
    note(format_args!("run {id} goes on; `tryst results {id}` fetches it, and `tryst cancel {id}` ends it"));
    Status::Interrupted
}

/// Keeps a line on the terminal that says how far a run has come.
async fn show_progress(client: &Client<EtcdConnection>, id: u64) -> Infallible {
    client
        .watch(id, |run| {
            if run.state == State::Running {
                terminal::show_progress(&progress_line(run));
            }
        })
        .await
}

fn progress_line(run: &Run) -> String {
    let reached = match run.replications {
        Some(states) if run.is_exploration => return format!("run {}: {} states", run.id, states.done),
        Some(runs) => format!("{} of {} runs", runs.done, runs.needed),
        None => format!("time {}", brief(run.progress.time)),
    };
    let left = run
        .share_done()
        .zip(run.duration(date()))
        .map(|(share, taken)| time_left(share, taken.as_secs_f64()));
    format!("run {}: {reached}{}", run.id, left.unwrap_or_default())
}

/// Writes a line that a cluster has stored, just as a local run would have written it.
fn write_stored(streams: &Streams, line: StoredLine) -> io::Result<()> {
    match line {
        OutputLine::Record { time, actor, name, value, shown } => {
            let is_printed_text = name == PRINT && shown.is_none();
            let text = if is_printed_text { serde_json::from_str::<String>(value.get()).ok() } else { None };
            let line = RecordLine { time, actor: &actor, name: &name, value: &value };
            streams.write_record(line, text.as_deref(), shown.as_deref().unwrap_or(value.get()))
        }
        OutputLine::Event { iteration, time, event } => streams.write_event(iteration, time, event),
        OutputLine::Activity { time, actor, name, value } => {
            streams.write_activity(RecordLine { time, actor: &actor, name: &name, value })
        }
        OutputLine::End { .. } | OutputLine::Replication(_) => Ok(()),
    }
}
