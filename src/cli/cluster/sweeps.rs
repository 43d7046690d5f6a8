//! Submits a sweep or a search to a cluster as one job, and fetches its runs into its folder.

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
use tryst_report::own_files::OwnFile;

use super::connect::with_client;
use super::fetch::{Signals, leave, read_until_signal};
use super::{describe, enqueue};
use crate::Kinds;
use crate::cli::args::{ModelArgs, OutputArgs, StudyArgs};
use crate::cli::search::SearchArgs;
use crate::cli::status::Status;
use crate::cli::sweep::SweepArgs;
use crate::cli::terminal::{note, print};
use crate::job::{Job, Study};
use crate::search::{self, Brief};
use crate::sweep::Sweep;
use crate::sweep::journal::{Entry, Journal};
use crate::sweep::rounds::Rounds;

/// The most runs of a job that go on at once, unless `--jobs` says otherwise.
pub const MOST_JOBS: u32 = 100_000;

/// Where a job's result goes.
struct Destination<'a> {
    folder: &'a Path,
    /// Whether a search prints its summary as JSON.
    prints_json: bool,
    kinds: &'a Kinds,
}

/// `tryst sweep --cluster`.
pub fn submit_sweep(config: &Path, args: &SweepArgs, sweep: Sweep, kinds: &Kinds) -> Status {
    let destination = Destination { folder: &args.out, prints_json: false, kinds };
    submit(config, Study::Sweep(sweep), &args.model, &args.study, &destination)
}

/// `tryst search --cluster`.
pub fn submit_search(config: &Path, args: &SearchArgs, brief: Brief, kinds: &Kinds) -> Status {
    let destination = Destination { folder: &args.out, prints_json: args.json, kinds };
    submit(config, Study::Search(Box::new(brief)), &args.model, &args.study, &destination)
}

fn open_journal(folder: &Path, is_search: bool) -> Result<Journal> {
    if is_search { Brief::open_journal(folder) } else { Journal::open(folder, &OwnFile::OF_A_SWEEP) }
}

/// The runs in the journal that the job can use. Which a search will ask for is not known beforehand.
fn usable_runs(study: &Study, journal: &Journal) -> Vec<Entry> {
    let keys: Option<FxHashSet<_>> = match study {
        Study::Sweep(sweep) => Some(sweep.points.iter().flat_map(|point| &point.key).collect()),
        Study::Search(_) => None,
    };
    let own =
        journal.known().iter().filter(|((key, _), _)| keys.as_ref().is_none_or(|keys| keys.contains(key)));
    own.map(|((key, seed), outcome)| Entry { point: key.clone(), seed: *seed, outcome: outcome.clone() })
        .collect()
}

fn submit(
    config: &Path,
    study: Study,
    model: &ModelArgs,
    args: &StudyArgs,
    destination: &Destination,
) -> Status {
    let is_search = matches!(study, Study::Search(_));
    let journal = match open_journal(destination.folder, is_search) {
        Ok(journal) => journal,
        Err(error) => return Status::BadInput.because(error),
    };
    let status = with_client(config, async |client| {
        // Signals are caught from before the upload, so that what has been submitted is cancelled.
        let signals = Signals::catch()?;
        let of_folder = hash::named(0, destination.folder.canonicalize()?.as_os_str().as_bytes());
        let name = format!("{:016x}", hash::named(of_folder, serde_json::to_vec(&study)?));
        let (title, seed, done, needed) = match &study {
            Study::Sweep(sweep) => {
                let rounds = Rounds::new(sweep);
                let needed = rounds.needed() as u64;
                (&sweep.name, sweep.first_seed, needed - rounds.missing(journal.known()).len() as u64, needed)
            }
            Study::Search(brief) => (&brief.name, brief.settings.seed, 0, brief.settings.budget),
        };
        let wanted = Run {
            seed,
            nodes: args.jobs.map_or(MOST_JOBS, u32::from),
            sweep: Some(name.clone()),
            is_search,
            replications: Some(Replications { done, needed }),
            ..describe(title, model, &args.job)
        };
        let id = match client.find_sweep(&name) {
            Some(id) => id,
            None => {
                let job = Job { known: usable_runs(&study, &journal), study };
                enqueue(client, wanted, pack(&serde_json::to_vec(&job)?), &args.job).await?
            }
        };
        if args.detach {
            print(&format!("{id}\n"))?;
            return Ok(Status::Orderly);
        }
        note(format_args!("submitted as run {id}"));
        fetch(client, id, destination, journal, signals, true).await
    });
    if matches!(status, Status::ClusterFailed | Status::Interrupted) {
        note("the same command goes on from here");
    }
    status
}

/// `tryst results` of a sweep or a search.
pub async fn results(
    client: &Client<EtcdConnection>,
    run: &Run,
    output: &OutputArgs,
    kinds: &Kinds,
) -> Result<Status> {
    let id = run.id;
    if output.json && !run.is_search {
        return Ok(Status::BadInput.because(format!(
            "run {id} is a sweep, which has no summary; leave out --json, and read its table.csv"
        )));
    }
    let folder = output.out.as_deref().unwrap_or(Path::new(if run.is_search { "search" } else { "sweep" }));
    let destination = Destination { folder, prints_json: output.json, kinds };
    match open_journal(folder, run.is_search) {
        Ok(journal) => fetch(client, id, &destination, journal, Signals::catch()?, false).await,
        Err(error) => Ok(Status::BadInput.because(error)),
    }
}

/// Adds the job's runs to the journal as they come, and then writes the tables. A signal `cancels` the job, or else only
/// stops the fetching.
async fn fetch(
    client: &Client<EtcdConnection>,
    id: u64,
    destination: &Destination<'_>,
    mut journal: Journal,
    mut signals: Signals,
    cancels: bool,
) -> Result<Status> {
    let (reader, read_all) =
        read_until_signal(client, id, &mut signals, read(client, id, &mut journal)).await;
    let (status, is_fetched) = match read_all {
        Some(Ok((run, study))) => (Ok(finish(&run, &study, &journal, destination)), true),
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

async fn read(client: &Client<EtcdConnection>, id: u64, journal: &mut Journal) -> Result<(Run, Study)> {
    let Job { study, known } = Job::unpack(&client.submission(id).await?)?;
    let mut add = |entry: Entry| match journal.known().contains_key(&(entry.point.clone(), entry.seed)) {
        true => Ok(()),
        false => journal.add(entry).map_err(io::Error::other),
    };
    known.into_iter().try_for_each(&mut add)?;
    let take = |line: StoredLine| match line {
        OutputLine::Replication(entry) => add(serde_json::from_str(entry.get())?),
        _ => Ok(()),
    };
    Ok((client.follow(id, take, |text| note(text)).await?, study))
}

fn finish(run: &Run, study: &Study, journal: &Journal, destination: &Destination) -> Status {
    if run.state != State::Done {
        return status_of_unfinished(run, if run.is_search { "search" } else { "sweep" });
    }
    conclude(study, journal, destination).unwrap_or_else(|error| Status::BadInput.because(error))
}

/// Says why a job has ended without a result. `what` is its sort.
pub fn status_of_unfinished(run: &Run, what: &str) -> Status {
    let status = match run.state {
        State::Cancelled => Status::Interrupted,
        State::Failed => Status::Failed,
        State::Refused => Status::BadInput,
        _ => Status::ClusterFailed,
    };
    status.because(run.error.clone().unwrap_or_else(|| format!("the {what} was cancelled")))
}

/// Goes through the same rounds as the director has, and writes what they come to.
fn conclude(study: &Study, journal: &Journal, destination: &Destination) -> Result<Status> {
    match study {
        Study::Sweep(sweep) => {
            let mut rounds = Rounds::new(sweep);
            let runs = std::iter::repeat_with(|| rounds.finish(journal.known()))
                .find_map(Result::transpose)
                .expect("the rounds never stop");
            crate::cli::sweep::conclude(sweep, &runs?, destination.folder)
        }
        Study::Search(brief) => {
            let mut rounds = search::Rounds::new(brief, destination.kinds)?;
            while !rounds.is_over() {
                rounds.finish(journal.known())?;
            }
            crate::cli::search::conclude(
                brief,
                &rounds.answer()?,
                destination.folder,
                destination.prints_json,
            )
        }
    }
}
