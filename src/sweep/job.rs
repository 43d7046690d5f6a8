//! A sweep as one job of a cluster. Its director hands out the runs, and each worker makes many of them in turn.
//!
//! The job's output is a line for each run. After a fault, the next director goes on from those that are stored.

use std::collections::VecDeque;

use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tryst_cluster::delivery::DirectorInput;
use tryst_cluster::director;
use tryst_cluster::storage::output::{OutputLine, Unpacker};
use tryst_cluster::storage::records::{Replications, State, unpack};
use tryst_common::model::NodeId;
use tryst_common::wire::Address;
use tryst_runtime::child::Parent;
use tryst_runtime::sockets::{Sockets, runtime};
use tryst_runtime::workers::Allowance;

use super::Sweep;
use super::journal::{Entry, Known};
use super::points::{Files, Point};
use super::rounds::Rounds;
use super::runner::Runner;

/// How often the director checks whether the job has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The submission of a sweep. It is stored as gzipped JSON, so give each new field of it a default.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub sweep: Sweep,
    /// The runs that the sweep's folder had already.
    pub known: Vec<Entry>,
}

impl Job {
    pub fn unpack(packed: &[u8]) -> Result<Self> {
        unpack(packed).context("the stored sweep is damaged")
    }
}

async fn send(sockets: &mut Sockets, to: Address, message: &impl Serialize) -> Result<()> {
    sockets.send_frame(to, serde_json::to_vec(message)?).await
}

async fn receive<T: DeserializeOwned>(sockets: &mut Sockets) -> Result<T> {
    Ok(serde_json::from_slice(&sockets.receive_frame().await?)?)
}

/// The main function of a sweep's director.
pub fn direct() -> Result<()> {
    director::serve_with(
        async |DirectorInput { submission, output: stored, run, .. }, sockets, output, parent, _| {
            let Job { sweep, known: mut entries } = Job::unpack(&submission)?;
            Unpacker::default().feed(&stored, |line| {
                if let OutputLine::Replication(entry) = line {
                    entries.push(serde_json::from_str(entry.get())?);
                }
                Ok(())
            })?;
            let mut known: Known =
                entries.into_iter().map(|entry| ((entry.point, entry.seed), entry.outcome)).collect();
            let slots = run.attempt.context("no attempt")?.slots;
            for _ in &slots {
                let node = receive(sockets).await?;
                // The worker speaks again only once it has been given a run.
                send(sockets, Address::Node(node), &(&sweep.files, sweep.warm_seed())).await?;
            }
            let all_slots = slots.iter().sum::<u32>() as usize;
            let mut rounds = Rounds::new(&sweep);
            loop {
                let mut missing = VecDeque::from(rounds.missing(&known));
                let mut handed_out = vec![0; slots.len()];
                let needed = rounds.needed() as u64;
                let mut done = needed - missing.len() as u64;
                output.pending().replications = Some(Replications { done, needed });
                while done < needed {
                    for (node, (handed_out, &slots)) in (0..).zip(handed_out.iter_mut().zip(&slots)) {
                        // Until the round nears its end, each slot has its next run at hand.
                        while *handed_out < slots * if missing.len() > 2 * all_slots { 2 } else { 1 }
                            && let Some(next) = missing.pop_front()
                        {
                            *handed_out += 1;
                            send(sockets, Address::Node(node), &next).await?;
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
                    done += 1;
                    let mut pending = output.pending();
                    pending.add_replication(&entry);
                    pending.replications = Some(Replications { done, needed });
                    known.insert((entry.point, entry.seed), entry.outcome);
                }
                // A client finds the same error in these runs, and tells the user.
                if !matches!(rounds.finish(&known), Ok(None)) {
                    return Ok(output.deliver(|pending| pending.end_sweep(State::Done))?);
                }
            }
        },
    )
}

/// The main function of a sweep's worker.
pub fn work(node: NodeId) -> Result<()> {
    Parent::serve(|parent, config, Allowance { script_memory, threads, is_trusted }| {
        let runtime = runtime()?;
        let mut sockets = runtime.block_on(Sockets::bind(config, parent.meter.clone()))?;
        runtime.block_on(send(&mut sockets, Address::Coordinator, &node))?;
        let (files, warm_seed): (Files, _) = runtime.block_on(receive(&mut sockets))?;
        let runner = Runner::new(&files, warm_seed, threads as usize, Some(script_memory), is_trusted)?;
        let (tasks, queue) = mpsc::channel::<(Point, u64)>();
        let queue = Mutex::new(queue);
        let next_task = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
        let (results, mut made) = tokio::sync::mpsc::unbounded_channel();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    while let Ok((point, seed)) = next_task() {
                        results.send(runner.replicate(&point, seed, &|| results.is_closed())).ok();
                    }
                });
            }
            // The threads end once this has dropped its ends of the channels.
            runtime.block_on(async move { loop {
tokio::select! {
                        Some(entry) = made.recv() => send(&mut sockets, Address::Coordinator, &(node, entry?)).await?,
                        task = receive(&mut sockets) => tasks.send(task?).ok().context("its threads have ended")?,
                    }
} })
        })
    })
}
