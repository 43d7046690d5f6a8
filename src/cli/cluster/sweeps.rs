//! Submits a sweep to a cluster as one job, and fetches its runs into a sweep's folder.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashSet;
use tryst_cluster::client::Client;
use tryst_cluster::storage::connection::EtcdConnection;
use tryst_cluster::storage::output::{OutputLine, StoredLine, pack};
use tryst_cluster::storage::records::{Replications, Run, State};
use tryst_common::hash;

use super::connect::with_client;
use super::fetch::{Signals, leave, read_until_signal};
use super::{describe, enqueue};
use crate::cli::args::OutputArgs;
use crate::cli::status::Status;
use crate::cli::sweep::{SweepArgs, conclude};
use crate::cli::terminal::{note, print};
use crate::sweep::Sweep;
use crate::sweep::job::Job;
use crate::sweep::journal::{Entry, Journal};
use crate::sweep::rounds::Rounds;

/// The most runs of a sweep that go on at once, unless `--jobs` says otherwise.
const MOST_JOBS: u32 = 100_000;

/// `tryst sweep --cluster`.
pub fn submit_sweep(config: &Path, args: &SweepArgs, sweep: Sweep) -> Status {
    let journal = match Journal::open(&args.out) {
        Ok(journal) => journal,
        Err(error) => return Status::BadInput.because(error),
    };
    let status = with_client(config, async |client| {
        // Signals are caught from before the upload, so that what has been submitted is cancelled.
        let signals = Signals::catch()?;
        let of_folder = hash::named(0, args.out.canonicalize()?.as_os_str().as_bytes());
        let name = format!("{:016x}", hash::named(of_folder, serde_json::to_vec(&sweep)?));
        let rounds = Rounds::new(&sweep);
        let needed = rounds.needed() as u64;
        let wanted = Run {
            seed: sweep.first_seed,
            nodes: args.jobs.map_or(MOST_JOBS, u32::from),
            sweep: Some(name.clone()),
            replications: Some(Replications {
                done: needed - rounds.missing(journal.known()).len() as u64,
                needed,
            }),
            ..describe(&sweep.name, &args.model, &args.job)
        };
        let id = match client.find_sweep(&name) {
            Some(id) => id,
            None => {
                let keys: FxHashSet<_> = sweep.points.iter().flat_map(|point| &point.key).collect();
                let own = journal.known().iter().filter(|((key, _), _)| keys.contains(key));
                let known = own
                    .map(|((key, seed), outcome)| Entry {
                        point: key.clone(),
                        seed: *seed,
                        outcome: outcome.clone(),
                    })
                    .collect();
                let packed = pack(&serde_json::to_vec(&Job { sweep, known })?);
                enqueue(client, wanted, packed, &args.job).await?
            }
        };
        if args.detach {
            print(&format!("{id}\n"))?;
            return Ok(Status::Orderly);
        }
        note(format_args!("submitted as run {id}"));
        fetch(client, id, &args.out, journal, signals, true).await
    });
    if matches!(status, Status::ClusterFailed | Status::Interrupted) {
        note("the same command goes on from here");
    }
    status
}

/// `tryst results` of a sweep.
pub async fn results(client: &Client<EtcdConnection>, id: u64, output: &OutputArgs) -> Result<Status> {
    if output.json {
        return Ok(Status::BadInput.because(format!(
            "run {id} is a sweep, which has no summary; leave out --json, and read its table.csv"
        )));
    }
    let folder = output.out.as_deref().unwrap_or(Path::new("sweep"));
    match Journal::open(folder) {
        Ok(journal) => fetch(client, id, folder, journal, Signals::catch()?, false).await,
        Err(error) => Ok(Status::BadInput.because(error)),
    }
}

/// Adds the job's runs to the journal as they come, and then writes the tables. A signal `cancels` the job, or else only
/// stops the fetching.
async fn fetch(
    client: &Client<EtcdConnection>,
    id: u64,
    folder: &Path,
    mut journal: Journal,
    mut signals: Signals,
    cancels: bool,
) -> Result<Status> {
    let (reader, read_all) =
        read_until_signal(client, id, &mut signals, read(client, id, &mut journal)).await;
    let (status, is_fetched) = match read_all {
        Some(Ok((run, sweep))) => (Ok(finish(&run, &sweep, &journal, folder)), true),
        Some(Err(error)) => (Err(error), false),
        None if cancels => {
            // The runs that ended last are kept too.
            let rest = async {
                client.cancel(id).await?;
                read(client, id, &mut journal).await
            };
            (Ok(Status::Interrupted), client.best_effort(rest).await.is_some())
        }
        None => (Ok(leave(id)), false),
    };
    client.unregister_reader(id, reader, is_fetched).await;
    status
}

async fn read(client: &Client<EtcdConnection>, id: u64, journal: &mut Journal) -> Result<(Run, Sweep)> {
    let Job { sweep, known } = Job::unpack(&client.submission(id).await?)?;
    let mut add = |entry: Entry| match journal.known().contains_key(&(entry.point.clone(), entry.seed)) {
        true => Ok(()),
        false => journal.add(entry).map_err(io::Error::other),
    };
    known.into_iter().try_for_each(&mut add)?;
    let take = |line: StoredLine| match line {
        OutputLine::Replication(entry) => add(serde_json::from_str(entry.get())?),
        _ => Ok(()),
    };
    Ok((client.follow(id, take, |text| note(text)).await?, sweep))
}

fn finish(run: &Run, sweep: &Sweep, journal: &Journal, folder: &Path) -> Status {
    let status = match run.state {
        State::Done => {
            let mut rounds = Rounds::new(sweep);
            // The director has gone through the same rounds.
            let runs = std::iter::repeat_with(|| rounds.finish(journal.known()))
                .find_map(Result::transpose)
                .expect("the rounds never stop");
            return runs
                .and_then(|runs| conclude(sweep, &runs, folder))
                .unwrap_or_else(|error| Status::BadInput.because(error));
        }
        State::Cancelled => Status::Interrupted,
        State::Failed => Status::Failed,
        _ => Status::ClusterFailed,
    };
    status.because(run.error.as_deref().unwrap_or("the sweep was cancelled"))
}
