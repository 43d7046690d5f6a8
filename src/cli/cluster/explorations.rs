//! Submits an exploration to a cluster as one job, and fetches its verdict.

use std::path::Path;

use anyhow::{Context, Result};
use tryst_cluster::client::Client;
use tryst_cluster::storage::connection::EtcdConnection;
use tryst_cluster::storage::output::{OutputLine, StoredLine, pack};
use tryst_cluster::storage::records::{Replications, Run, State};
use tryst_runtime::model::ModelInternals;

use super::connect::with_client;
use super::fetch::{Signals, leave, read_until_signal};
use super::sweeps::{MOST_JOBS, status_of_unfinished};
use super::{describe, enqueue};
use crate::Kinds;
use crate::cli::explore::{ExploreArgs, show};
use crate::cli::status::Status;
use crate::cli::terminal::{note, print};
use crate::job::Commission;

/// `tryst explore --cluster`.
pub fn submit_exploration(config: &Path, args: &ExploreArgs, kinds: Kinds) -> Status {
    let (model, source) = match args.model.loader(kinds).load_with_source() {
        Ok(loaded) => loaded,
        Err(mistake) => return Status::BadInput.because(mistake),
    };
    if let Err(refusal) = args.study.check_runnable(&model) {
        return Status::BadInput.because(refusal);
    }
    let limits = args.limits();
    let commission =
        Commission { source, states: limits.states, runs: limits.runs, arguments: args.model_words() };
    with_client(config, async |client| {
        // Signals are caught from before the upload, so that what has been submitted is cancelled.
        let signals = Signals::catch()?;
        let wanted = Run {
            seed: model.spec().seed,
            nodes: args.study.jobs.map_or(MOST_JOBS, u32::from),
            is_exploration: true,
            replications: Some(Replications { done: 0, needed: limits.states }),
            ..describe(&model.spec().name, &args.model, &args.study.job)
        };
        let id = enqueue(client, wanted, pack(&serde_json::to_vec(&commission)?), &args.study.job).await?;
        if args.study.detach {
            print(&format!("{id}\n"))?;
            return Ok(Status::Orderly);
        }
        note(format_args!("submitted as run {id}"));
        fetch(client, id, args.json, signals, true).await
    })
}

/// Waits for the verdict, and prints it. A signal `cancels` the job, or else only stops the waiting.
pub async fn fetch(
    client: &Client<EtcdConnection>,
    id: u64,
    as_json: bool,
    mut signals: Signals,
    cancels: bool,
) -> Result<Status> {
    let mut verdict = None;
    let take = |line: StoredLine| {
        if let OutputLine::Replication(entry) = line {
            verdict = Some(serde_json::from_str(entry.get())?);
        }
        Ok(())
    };
    let (reader, ended) =
        read_until_signal(client, id, &mut signals, client.follow(id, take, |text| note(text))).await;
    let is_fetched = matches!(ended, Some(Ok(_)));
    let status = match ended {
        Some(Ok(run)) if run.state == State::Done => {
            verdict.context("the cluster has lost the verdict").and_then(|verdict| show(&verdict, as_json))
        }
        Some(ended) => ended.map(|run| status_of_unfinished(&run, "exploration")),
        None if cancels => {
            client.best_effort(client.cancel(id)).await;
            Ok(Status::Interrupted)
        }
        None => Ok(leave(id)),
    };
    client.unregister_reader(id, reader, is_fetched).await;
    status
}
