//! The commands that start a cluster's members, and that submit, fetch, cancel and delete its runs.

mod connect;
mod explorations;
mod fetch;
mod listings;
mod sweeps;

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use tryst_cluster::client::Client;
use tryst_cluster::config::{Config, Role};
use tryst_cluster::storage::connection::EtcdConnection;
use tryst_cluster::storage::output::pack;
use tryst_cluster::storage::records::{Run, State, Submission, truncated};
use tryst_cluster::{director, server};
use tryst_runtime::model::ModelInternals;

use self::connect::with_client;
pub use self::explorations::submit_exploration;
use self::fetch::{Fetch, ModelSource, Signals};
pub use self::sweeps::{submit_search, submit_sweep};
use super::args::{JobArgs, ModelArgs, OutputArgs, RunArgs};
use super::command::ClusterCommand;
use super::status::Status;
use super::streams::Streams;
use super::terminal::{note, print};
use crate::job;
use crate::loader::{check_trust, load_stored};
use crate::{Kinds, Model};

/// Runs one of the subcommands that work with a standing cluster.
pub fn execute(command: ClusterCommand, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Status {
    match command {
        ClusterCommand::Coordinator(args) => daemon(&args.config, Role::Coordinator),
        ClusterCommand::Node(args) => daemon(&args.config, Role::Node),
        ClusterCommand::Status(args) => listings::status(&args.cluster.config, args.json),
        ClusterCommand::Runs(args) => listings::runs(&args),
        ClusterCommand::Keep { ids, release, cluster } => {
            let outcome = if release { "no longer kept" } else { "kept" };
            change_runs(&cluster.config, &ids, outcome, async |client, id| client.keep(id, !release).await)
        }
        ClusterCommand::SweepDirector { .. } => Status::of_child(job::direct(kinds, prepare)),
        ClusterCommand::SweepWorker { id, .. } => Status::of_child(job::work(id, kinds, prepare)),
        ClusterCommand::Results { id, cluster, mut output, report } => {
            output.default_folder_for_report(report);
            results(&cluster.config, id, &output, report, kinds)
        }
        ClusterCommand::Delete { ids, cluster } => {
            change_runs(&cluster.config, &ids, "deleted", async |client, id| client.delete(id).await)
        }
        ClusterCommand::Cancel { id, cluster } => cancel(&cluster.config, id),
        ClusterCommand::Director { .. } => Status::of_child(director::serve(|mut stored, is_trusted| {
            let model = load_stored(&mut stored, &kinds.trusting(is_trusted))?;
            check_trust(&model)?;
            Ok(prepare(model))
        })),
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
    if let Err(refusal) = check_trust(&model) {
        return Status::BadInput.because(refusal);
    }
    let submission = Submission {
        model: source,
        placement: args.machine.placement.to_string(),
        profile: args.profile.clone(),
    };
    with_client(config, async |client| {
        let packed = pack(&serde_json::to_vec(&submission)?);
        drop(submission);
        // Ask first whether the cluster would refuse the run, because opening the folder removes the earlier result.
        client.check_submission(&packed)?;
        let streams = match Streams::open(&args.output, args.traces()) {
            Ok(streams) => streams,
            Err(error) => return Ok(Status::BadInput.because(error)),
        };
        let spec = model.spec();
        let wanted = Run {
            seed: spec.seed,
            nodes: args.machine.nodes.unwrap_or(1),
            trace: args.traces(),
            stop_time: spec.stop_time.map(|ticks| spec.resolution.time(ticks)),
            iterations: spec.iterations,
            checkpoint_every: args.machine.checkpoint_every,
            ..describe(&spec.name, &args.model, &args.job)
        };
        let id = enqueue(client, wanted, packed, &args.job).await?;
        if args.detach {
            print(&format!("{}\n", if args.output.json { json!({ "id": id }) } else { json!(id) }))?;
            return Ok(Status::Orderly);
        }
        note(format_args!("submitted as run {id}"));
        let fetch = Fetch { client, id, output: &args.output, reports: args.report };
        fetch.run(streams, ModelSource::Loaded(&model), Signals::catch()?).await
    })
}

/// The part of a record that runs and sweeps have alike.
fn describe(name: &str, model: &ModelArgs, job: &JobArgs) -> Run {
    let user = std::env::var("USER").or_else(|_| std::env::var("LOGNAME"));
    let words: Vec<_> = model
        .words()
        .iter()
        .skip(1)
        .map(|word| word.to_string_lossy().trim_start_matches("--set=").to_owned())
        .collect();
    Run {
        model: truncated(name),
        user: truncated(&user.unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string())),
        label: job.label.as_deref().map(truncated),
        settings: truncated(&words.join(" ")),
        wall_limit: job.wall_limit,
        ..Run::default()
    }
}

async fn enqueue(
    client: &Client<EtcdConnection>,
    wanted: Run,
    packed: Vec<u8>,
    job: &JobArgs,
) -> Result<u64> {
    let id = client.submit(wanted, &packed).await?;
    if job.keep {
        client.keep(id, true).await?;
    }
    Ok(id)
}

fn results(config: &Path, id: u64, output: &OutputArgs, reports: bool, kinds: Kinds) -> Status {
    with_client(config, async |client| {
        let run = client.record(id).await?;
        if run.is_exploration {
            return explorations::fetch(client, id, output.json, Signals::catch()?, false).await;
        }
        if run.replications.is_some() {
            return sweeps::results(client, &run, output, &kinds).await;
        }
        let streams = match Streams::open(output, run.trace) {
            Ok(streams) => streams,
            Err(error) => return Ok(Status::BadInput.because(error)),
        };
        let fetch = Fetch { client, id, output, reports };
        fetch.run(streams, ModelSource::Stored(kinds), Signals::catch()?).await
    })
}

fn cancel(config: &Path, id: u64) -> Status {
    with_client(config, async |client| {
        print(&match client.cancel(id).await? {
            State::Cancelled => format!("run {id} is cancelled\n"),
            state if state.has_ended() => format!("run {id} had already ended: {}\n", state.name()),
            _ => format!("run {id} will be cancelled as soon as a leader can store that\n"),
        })?;
        Ok(Status::Orderly)
    })
}

/// Does something to each of several runs, and says that each is now `outcome`.
fn change_runs(
    config: &Path,
    ids: &[u64],
    outcome: &str,
    change: impl AsyncFn(&Client<EtcdConnection>, u64) -> Result<()>,
) -> Status {
    with_client(config, async |client| {
        // Check every number first, so that one wrong number changes nothing.
        for &id in ids {
            client.record(id).await?;
        }
        for &id in ids {
            change(client, id).await?;
            print(&format!("run {id} is {outcome}\n"))?;
        }
        Ok(Status::Orderly)
    })
}
