//! A sweep, a search or an exploration as one job of a cluster. Its director hands out the runs, and each worker makes
//! many of them in turn.
//!
//! The job's output is a line for each run. After a fault, the next director goes on from those that are stored.

mod exploration;

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tryst_cluster::delivery::DirectorInput;
use tryst_cluster::director;
use tryst_cluster::storage::output::{OutputLine, Unpacker};
use tryst_cluster::storage::records::{Replications, State, date, unpack};
use tryst_common::model::NodeId;
use tryst_common::wire::Address;
use tryst_runtime::child::Parent;
use tryst_runtime::sockets::{Sockets, runtime};
use tryst_runtime::workers::Allowance;

pub use self::exploration::Commission;
use self::exploration::Direction;
use crate::search::{self, Brief};
use crate::sweep::journal::{Entry, Known};
use crate::sweep::points::{Files, Point};
use crate::sweep::{self, Sweep};
use crate::{Kinds, Model};

/// How often the director checks whether the job has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The submission of a sweep or a search. It is stored as gzipped JSON, so give each new field of it a default.
#[derive(Serialize, Deserialize)]
pub struct Job {
    #[serde(flatten)]
    pub study: Study,
    /// The runs that its folder had already.
    pub known: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Study {
    Sweep(Sweep),
    Search(Box<Brief>),
}

impl Job {
    pub fn unpack(packed: &[u8]) -> Result<Self> {
        unpack(packed).context("the stored job is damaged")
    }
}

/// What a worker is told before its first run.
#[derive(Serialize, Deserialize)]
enum Setup {
    /// The files, and the seed of the warm-ups.
    Sweep(Files, Option<u64>),
    Search(Box<Brief>),
    Exploration(Box<Commission>),
}

enum Rounds<'a> {
    Sweep(sweep::rounds::Rounds<'a>),
    Search(Box<search::Rounds<'a>>),
}

impl Rounds<'_> {
    /// The message for each run that the round has yet to make, and how far the job is without those.
    fn missing(&self, known: &Known) -> Result<(VecDeque<Vec<u8>>, Replications)> {
        let (messages, (done, needed)): (serde_json::Result<_>, _) = match self {
            Self::Sweep(rounds) => {
                let (missing, needed) = (rounds.missing(known), rounds.needed() as u64);
                (missing.iter().map(serde_json::to_vec).collect(), (needed - missing.len() as u64, needed))
            }
            Self::Search(rounds) => {
                let missing = rounds.missing(known);
                (missing.iter().map(serde_json::to_vec).collect(), rounds.progress(missing.len()))
            }
        };
        Ok((messages?, Replications { done, needed }))
    }

    /// Ends a round, and says whether another follows. After an error none does: a client finds the same error in these runs,
    /// and tells the user.
    fn goes_on(&mut self, known: &Known) -> bool {
        match self {
            Self::Sweep(rounds) => matches!(rounds.finish(known), Ok(None)),
            Self::Search(rounds) => rounds.finish(known).is_ok() && !rounds.is_over(),
        }
    }
}

async fn send(sockets: &mut Sockets, to: Address, message: &impl Serialize) -> Result<()> {
    sockets.send_frame(to, serde_json::to_vec(message)?).await
}

async fn receive<T: DeserializeOwned>(sockets: &mut Sockets) -> Result<T> {
    Ok(serde_json::from_slice(&sockets.receive_frame().await?)?)
}

/// Answers the first message of each of so many workers. A worker speaks again only once it has been given work.
async fn set_up(sockets: &mut Sockets, workers: usize, setup: &Setup) -> Result<()> {
    for _ in 0..workers {
        let node = receive(sockets).await?;
        send(sockets, Address::Node(node), setup).await?;
    }
    Ok(())
}

/// The main function of a job's director.
pub fn direct(kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Result<()> {
    director::serve_with(
        async |DirectorInput { submission, output: stored, run, is_trusted, .. },
               sockets,
               output,
               parent,
               _| {
            let (kinds, slots) =
                (kinds.trusting(is_trusted), run.attempt.clone().context("no attempt")?.slots);
            let refuse = |error: String| Ok(output.deliver(|pending| pending.refuse(&run, error, date()))?);
            if run.is_exploration {
                let commission: Commission = unpack(&submission).context("the stored job is damaged")?;
                let model = match commission.load(&kinds) {
                    Ok(model) => prepare(model),
                    Err(error) => return refuse(format!("the cluster cannot load the model: {error:#}")),
                };
                set_up(sockets, slots.len(), &Setup::Exploration(Box::new(commission.clone()))).await?;
                return Direction { sockets, slots: &slots, output: &output, parent }
                    .explore(model, commission, &run)
                    .await;
            }
            let Job { study, known: mut entries } = Job::unpack(&submission)?;
            Unpacker::default().feed(&stored, |line| {
                if let OutputLine::Replication(entry) = line {
                    entries.push(serde_json::from_str(entry.get())?);
                }
                Ok(())
            })?;
            let mut known: Known =
                entries.into_iter().map(|entry| ((entry.point, entry.seed), entry.outcome)).collect();
            let (mut rounds, setup) = match &study {
                Study::Sweep(sweep) => (
                    Rounds::Sweep(sweep::rounds::Rounds::new(sweep)),
                    Setup::Sweep(sweep.files.clone(), sweep.warm_seed()),
                ),
                Study::Search(brief) => match search::Rounds::new(brief, &kinds) {
                    Ok(rounds) => (Rounds::Search(Box::new(rounds)), Setup::Search(brief.clone())),
                    Err(error) => return refuse(format!("the cluster cannot begin the search: {error:#}")),
                },
            };
            set_up(sockets, slots.len(), &setup).await?;
            let all_slots = slots.iter().sum::<u32>() as usize;
            loop {
                let (mut missing, mut progress) = rounds.missing(&known)?;
                let mut handed_out = vec![0; slots.len()];
                let done_at_end = progress.done + missing.len() as u64;
                output.pending().replications = Some(progress);
                while progress.done < done_at_end {
                    for (node, (handed_out, &slots)) in (0..).zip(handed_out.iter_mut().zip(&slots)) {
                        // Until the round nears its end, each slot has its next run at hand.
                        while *handed_out < slots * if missing.len() > 2 * all_slots { 2 } else { 1 }
                            && let Some(next) = missing.pop_front()
                        {
                            *handed_out += 1;
                            sockets.send_frame(Address::Node(node), next).await?;
                        }
                    }
                    if parent.interrupt.is_raised() {
                        return Ok(output.deliver(|pending| pending.end_sweep(State::Cancelled))?);
                    }
                    let Ok(received) =
                        tokio::time::timeout(POLL_INTERVAL, receive::<(usize, Entry)>(sockets)).await
                    else {
                        continue;
                    };
                    let (node, entry) = received?;
                    handed_out[node] -= 1;
                    progress.done += 1;
                    let mut pending = output.pending();
                    pending.add_replication(&entry);
                    pending.replications = Some(progress);
                    known.insert((entry.point, entry.seed), entry.outcome);
                }
                if !rounds.goes_on(&known) {
                    // A search can end with some of its budget left.
                    output.pending().replications = Some(Replications { needed: progress.done, ..progress });
                    return Ok(output.deliver(|pending| pending.end_sweep(State::Done))?);
                }
            }
        },
    )
}

/// Makes the run that a message asks for. It is also given a check of whether to give that up.
type Make<'a> = Box<dyn Fn(&[u8], &dyn Fn() -> bool) -> Result<Entry> + Sync + 'a>;

fn maker(setup: &Setup, Allowance { script_memory, threads, is_trusted }: Allowance) -> Result<Make<'_>> {
    Ok(match setup {
        Setup::Sweep(files, warm_seed) => {
            let runner = sweep::runner::Runner::new(
                files,
                *warm_seed,
                threads as usize,
                Some(script_memory),
                is_trusted,
            )?;
            Box::new(move |message, is_stopping| {
                let (point, seed): (Point, _) = serde_json::from_slice(message)?;
                runner.replicate(&point, seed, &is_stopping)
            })
        }
        Setup::Search(brief) => {
            let runner = search::runner::Runner::new(brief, Some(script_memory), is_trusted)?;
            Box::new(move |message, is_stopping| runner.make(&serde_json::from_slice(message)?, is_stopping))
        }
        Setup::Exploration(_) => unreachable!("an exploration has no runs"),
    })
}

/// The frames that a worker's threads have made for the director.
type Made = tokio::sync::mpsc::UnboundedReceiver<Result<Vec<u8>>>;

/// Passes the director's frames to a worker's threads, and theirs back. The threads end once this has dropped its ends
/// of the channels.
async fn relay(mut sockets: Sockets, tasks: mpsc::Sender<Vec<u8>>, mut made: Made) -> Result<()> {
    loop {
        tokio::select! {
            Some(frame) = made.recv() => sockets.send_frame(Address::Coordinator, frame?).await?,
            task = sockets.receive_frame() => tasks.send(task?.to_vec()).ok().context("its threads have ended")?,
        }
    }
}

/// The main function of a job's worker.
pub fn work(node: NodeId, kinds: Kinds, prepare: impl FnOnce(Model) -> Model) -> Result<()> {
    Parent::serve(|parent, config, allowance: Allowance| {
        let runtime = runtime()?;
        let mut sockets = runtime.block_on(Sockets::bind(config, parent.meter.clone()))?;
        runtime.block_on(send(&mut sockets, Address::Coordinator, &node))?;
        let setup = runtime.block_on(receive(&mut sockets))?;
        let serve = |tasks, made| runtime.block_on(relay(sockets, tasks, made));
        let threads = allowance.threads;
        if let Setup::Exploration(commission) = &setup {
            let model = prepare(commission.load(&kinds.trusting(allowance.is_trusted))?);
            let mib = (allowance.script_memory >> 20).try_into().unwrap_or(u32::MAX);
            return exploration::work(&model.with_script_memory(mib), node, threads, serve);
        }
        let make = maker(&setup, allowance)?;
        let (tasks, queue) = mpsc::channel::<Vec<u8>>();
        let queue = Mutex::new(queue);
        let next_task = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
        let (results, made) = tokio::sync::mpsc::unbounded_channel();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    while let Ok(message) = next_task() {
                        let entry = make(&message, &|| results.is_closed());
                        results.send(entry.and_then(|entry| Ok(serde_json::to_vec(&(node, entry))?))).ok();
                    }
                });
            }
            serve(tasks, made)
        })
    })
}
