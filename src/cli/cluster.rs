//! The commands that start a cluster's members, and that submit, follow and cancel its runs.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};
use tokio::signal::unix::{SignalKind, signal};
use tryst_node::Kinds;

use super::args::{OutputArgs, RunArgs};
use super::results::complete_folder;
use super::streams::Streams;
use super::{Status, note, print};
use crate::cluster::archive::{Line, StoredLine, pack};
use crate::cluster::client::{self, BadRequest};
use crate::cluster::config::Config;
use crate::cluster::etcd::Endpoints;
use crate::cluster::records::{Role, Run, State, Submission, clipped};
use crate::cluster::server;
use crate::engine::runtime;
use crate::results::folder::SUMMARY;

type Client = client::Client<Endpoints>;

pub fn daemon(config: &Path, role: Role) -> Status {
    match Config::read(config, Some(role)).map(|config| server::run(config, role)) {
        Ok(Ok(())) => Status::Orderly,
        Ok(Err(error)) => Status::ClusterFailed.because(error),
        Err(mistake) => Status::BadInput.because(mistake),
    }
}

pub(super) fn with_client(config: &Path, work: impl AsyncFnOnce(&Client) -> Result<Status>) -> Status {
    let connect = |config| {
        let runtime = runtime()?;
        let result = runtime.block_on(Client::with(Endpoints::store(config), work));
        // A name lookup may still be under way.
        runtime.shutdown_background();
        result
    };
    match Config::read(config, None).map(connect) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) if error.is::<BadRequest>() => Status::BadInput.because(error),
        Ok(Err(error)) if error.is::<io::Error>() => Status::of_output(error),
        Ok(Err(error)) => Status::ClusterFailed.because(error),
        Err(mistake) => Status::BadInput.because(mistake),
    }
}

pub fn submit(config: &Path, args: &RunArgs, kinds: Kinds) -> Status {
    let (model, frozen) = match args.loader(kinds).freeze() {
        Ok(loaded) => loaded,
        Err(mistake) => return Status::BadInput.because(mistake),
    };
    let submission =
        Submission { model: frozen, placement: args.placement.to_string(), profile: args.profile.clone() };
    with_client(config, async |client| {
        let streams = match Streams::open(&args.output, args.traces()) {
            Ok(streams) => streams,
            Err(error) => return Ok(Status::BadInput.because(error)),
        };
        let wanted = Run {
            model: clipped(&model.spec.name),
            seed: model.spec.seed,
            nodes: args.nodes.unwrap_or(1),
            trace: args.traces(),
            ..Run::default()
        };
        let id = client.submit(wanted, &pack(&serde_json::to_vec(&submission)?)).await?;
        drop(submission);
        if args.detach {
            print(&format!("{}\n", if args.output.json { json!({ "id": id }) } else { json!(id) }))?;
            return Ok(Status::Orderly);
        }
        note(format_args!("submitted as run {id}"));
        let status = follow(client, id, &args.output, streams).await?;
        if let Some(folder) = args.output.out.as_ref().filter(|folder| folder.join(SUMMARY).exists()) {
            complete_folder(
                folder,
                &model.spec,
                &[],
                &std::fs::read_to_string(folder.join(SUMMARY))?,
                args.report,
            )?;
        }
        Ok(status)
    })
}

pub fn results(config: &Path, id: u64, output: &OutputArgs) -> Status {
    with_client(config, async |client| {
        let traces = client.record(id).await?.trace;
        match Streams::open(output, traces) {
            Ok(streams) => follow(client, id, output, streams).await,
            Err(error) => Ok(Status::BadInput.because(error)),
        }
    })
}

async fn follow(client: &Client, id: u64, output: &OutputArgs, mut streams: Streams) -> Result<Status> {
    let (mut terminate, mut interrupt, mut last) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, None);
    let take = |line: StoredLine| match line {
        Line::End { summary, report } => {
            last = Some((summary, report));
            Ok(())
        }
        line => streams.stored(line),
    };
    let mention_copy = |error: &anyhow::Error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            note(format_args!("the cluster keeps the output; `tryst results {id}` fetches it again"));
        }
    };
    let run = tokio::select! {
        run = client.follow(id, take, |text| note(text)) => Some(run.inspect_err(mention_copy)?),
        _ = terminate.recv() => None,
        _ = interrupt.recv() => None,
    };
    let Some(run) = run else {
        streams.flush()?;
        note(format_args!(
            "run {id} goes on; `tryst results {id}` fetches it, and `tryst cancel {id}` ends it"
        ));
        return Ok(Status::Interrupted);
    };
    let (summary, report) = last.context("the stored output has no summary")?;
    streams.close(&summary).context("cannot write the output").inspect_err(mention_copy)?;
    print(if output.json { &summary } else { &report })?;
    if let Some(advice) = serde_json::from_str::<Json>(&summary)?["run"]["parallel"]
        .as_str()
        .filter(|_| !output.json && run.state == State::Done)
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
    Ok(run.error.map_or(status, |error| status.because(error)))
}

pub fn cancel(config: &Path, id: u64) -> Status {
    with_client(config, async |client| {
        print(&match client.cancel(id).await? {
            State::Cancelled => format!("run {id} is cancelled\n"),
            state if state.has_ended() => format!("run {id} had already ended: {}\n", state.name()),
            _ => format!("run {id} will be cancelled as soon as a leader takes it up\n"),
        })?;
        Ok(Status::Orderly)
    })
}
