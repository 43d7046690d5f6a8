//! The commands that start a cluster's members, and that submit, fetch, cancel and delete its runs.

mod connect;
mod fetch;
mod listings;

use std::path::Path;

use serde_json::json;
use tryst_cluster::config::{Config, Role};
use tryst_cluster::storage::output::pack;
use tryst_cluster::storage::records::{Run, State, Submission, truncated};
use tryst_cluster::{director, server};
use tryst_runtime::model::ModelInternals;

use self::connect::with_client;
use self::fetch::{Fetch, ModelSource, Signals};
use super::args::{OutputArgs, RunArgs};
use super::command::ClusterCommand;
use super::status::Status;
use super::streams::Streams;
use super::terminal::{note, print};
use crate::loader::load_stored;
use crate::{Kinds, Model};

/// Runs one of the subcommands that work with a standing cluster.
pub fn execute(command: ClusterCommand, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    match command {
        ClusterCommand::Coordinator(args) => daemon(&args.config, Role::Coordinator),
        ClusterCommand::Node(args) => daemon(&args.config, Role::Node),
        ClusterCommand::Status(args) => listings::status(&args.cluster.config, args.json),
        ClusterCommand::Runs(args) => listings::runs(&args.cluster.config, args.json),
        ClusterCommand::Results { id, cluster, mut output, report } => {
            output.default_folder_for_report(report);
            results(&cluster.config, id, &output, report, kinds)
        }
        ClusterCommand::Delete { ids, cluster } => delete(&cluster.config, &ids),
        ClusterCommand::Cancel { id, cluster } => cancel(&cluster.config, id),
        ClusterCommand::Director { .. } => {
            Status::of_child(director::serve(|mut stored| load_stored(&mut stored, &kinds).map(prepare)))
        }
    }
}

fn daemon(config: &Path, role: Role) -> Status {
    match Config::read(config, Some(role)).map(|config| server::run(config, role)) {
        Ok(Ok(())) => Status::Orderly,
        Ok(Err(error)) => Status::ClusterFailed.because(error),
        Err(mistake) => Status::BadInput.because(mistake),
    }
}

/// `tryst run --cluster`: submits the model and, unless detached, follows its run.
pub fn submit(config: &Path, args: &RunArgs, kinds: Kinds) -> Status {
    let (model, source) = match args.loader(kinds).load_with_source() {
        Ok(loaded) => loaded,
        Err(mistake) => return Status::BadInput.because(mistake),
    };
    let submission = Submission {
        model: source,
        placement: args.machine.placement.to_string(),
        profile: args.profile.clone(),
    };
    with_client(config, async |client| {
        let packed = pack(&serde_json::to_vec(&submission)?);
        drop(submission);
        let earlier = args.for_sweep.as_ref().and_then(|name| client.find_sweep_run(name));
        if earlier.is_none() {
            // Ask first whether the cluster would refuse the run, because opening the folder removes the
            // earlier result.
            client.check_submission(&packed)?;
        }
        let streams = match Streams::open(&args.output, args.traces()) {
            Ok(streams) => streams,
            Err(error) => return Ok(Status::BadInput.because(error)),
        };
        let wanted = Run {
            model: truncated(&model.spec().name),
            seed: model.spec().seed,
            nodes: args.machine.nodes.unwrap_or(1),
            trace: args.traces(),
            sweep: args.for_sweep.clone(),
            ..Run::default()
        };
        // A sweep's run catches signals from before the upload, so that it can cancel what it has submitted.
        let signals = args.for_sweep.is_some().then(Signals::catch).transpose()?;
        let id = match earlier {
            Some(id) => id,
            None => client.submit(wanted, &packed).await?,
        };
        drop(packed);
        if args.detach {
            print(&format!("{}\n", if args.output.json { json!({ "id": id }) } else { json!(id) }))?;
            return Ok(Status::Orderly);
        }
        note(format_args!("submitted as run {id}"));
        let fetch =
            Fetch { client, id, output: &args.output, reports: args.report, cancels: signals.is_some() };
        fetch.run(streams, ModelSource::Loaded(&model), signals.map_or_else(Signals::catch, Ok)?).await
    })
}

fn results(config: &Path, id: u64, output: &OutputArgs, reports: bool, kinds: Kinds) -> Status {
    with_client(config, async |client| {
        let streams = match Streams::open(output, client.record(id).await?.trace) {
            Ok(streams) => streams,
            Err(error) => return Ok(Status::BadInput.because(error)),
        };
        let fetch = Fetch { client, id, output, reports, cancels: false };
        fetch.run(streams, ModelSource::Stored(kinds), Signals::catch()?).await
    })
}

fn cancel(config: &Path, id: u64) -> Status {
    with_client(config, async |client| {
        print(&match client.cancel(id).await? {
            State::Cancelled => format!("run {id} is cancelled\n"),
            state if state.has_ended() => format!("run {id} had already ended: {}\n", state.name()),
            _ => format!("run {id} will be cancelled as soon as a leader takes it up\n"),
        })?;
        Ok(Status::Orderly)
    })
}

fn delete(config: &Path, ids: &[u64]) -> Status {
    with_client(config, async |client| {
        // Check every number first, so that one wrong number deletes nothing.
        for &id in ids {
            client.record(id).await?;
        }
        for &id in ids {
            client.delete(id).await?;
            print(&format!("run {id} is deleted\n"))?;
        }
        Ok(Status::Orderly)
    })
}
