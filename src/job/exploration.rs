//! An exploration as one job of a cluster. Its director keeps the states, and its workers expand them.
//!
//! The job's output is one line, the verdict. After a fault the next director begins again, and comes to the same.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError, mpsc};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use tryst_cluster::director::{Batcher, Sender};
use tryst_cluster::storage::records::{Replications, Run, State, date};
use tryst_common::model::NodeId;
use tryst_common::saved::{Reader, Writer};
use tryst_common::wire::Address;
use tryst_explore::{Crew, Hand, Known, Limits, Order, Progress, Reductions, Reply, Verdict};
use tryst_formats::ModelSource;
use tryst_runtime::STACK_BYTES;
use tryst_runtime::child::Parent;
use tryst_runtime::model::ModelInternals;
use tryst_runtime::sockets::Sockets;

use super::POLL_INTERVAL;
use crate::loader::load_stored;
use crate::{Kinds, Model};

/// What to explore. A cluster stores it as JSON, so give each new field a default.
#[derive(Clone, Serialize, Deserialize)]
pub struct Commission {
    pub source: ModelSource,
    /// The most states to visit, and the most runs to sample.
    pub states: u64,
    pub runs: u64,
    /// What names the model in the command that replays a fault.
    pub arguments: String,
}

impl Commission {
    pub fn load(&self, kinds: &Kinds) -> Result<Model> {
        let model = load_stored(&mut self.source.clone(), kinds)?;
        model.kinds().check_runnable(model.spec())?;
        Ok(model)
    }
}

/// What a worker sends back: its node, the position of the order, and what came of that.
type Answer = (NodeId, usize, Result<Reply, String>);

fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Writer(&mut bytes).put(message)?;
    Ok(bytes)
}

/// What the search's thread tells the one that has the sockets.
enum Event {
    Orders(Vec<Order>),
    Progress(Progress),
    Over(Result<Verdict>),
}

struct Workers {
    events: UnboundedSender<Event>,
    replies: mpsc::Receiver<Result<Vec<Reply>>>,
}

impl Crew for Workers {
    fn carry_out(&mut self, orders: Vec<Order>) -> Result<Vec<Reply>> {
        self.events.send(Event::Orders(orders)).ok().context("the director has ended")?;
        self.replies.recv()?
    }
}

fn search(model: &Model, commission: &Commission, mut workers: Workers) -> Result<Verdict> {
    let limits = Limits { states: commission.states, runs: commission.runs, reductions: Reductions::ALL };
    let events = workers.events.clone();
    let mut tell = |progress| events.send(Event::Progress(progress)).ok().context("the director has ended");
    let findings = tryst_explore::explore(model, limits, Some(&mut workers), &Known::default(), &mut tell)?;
    Verdict::new(model, &findings, &commission.arguments)
}

/// The director's side, once the workers have been set up. `slots` has the threads of each.
pub struct Direction<'a> {
    pub sockets: &'a mut Sockets,
    pub slots: &'a [u32],
    pub output: &'a Batcher<Sender>,
    pub parent: &'a Parent,
}

impl Direction<'_> {
    pub async fn explore(mut self, model: Model, commission: Commission, run: &Run) -> Result<()> {
        let (events, mut heard) = unbounded_channel();
        let (reply_to, replies) = mpsc::channel();
        let needed = commission.states;
        // The thread ends with the process.
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let verdict = search(&model, &commission, Workers { events: events.clone(), replies });
            events.send(Event::Over(verdict)).ok();
        })?;
        while !self.parent.interrupt.is_raised() {
            let Ok(event) = tokio::time::timeout(POLL_INTERVAL, heard.recv()).await else { continue };
            match event.context("the search has failed")? {
                Event::Orders(orders) => _ = reply_to.send(self.hand_out(orders).await?),
                Event::Progress(Progress { states, .. }) => {
                    // The leader takes the runs that are left for the slots that the job can use.
                    self.output.pending().replications =
                        Some(Replications { done: states, needed: needed.max(2 * states) });
                }
                Event::Over(_) if self.parent.interrupt.is_raised() => {}
                Event::Over(Ok(verdict)) => {
                    let done = verdict.json["states"].as_u64().unwrap_or(1);
                    self.output.pending().replications = Some(Replications { done, needed: done });
                    return Ok(self.output.deliver(|pending| {
                        pending.add_replication(&verdict);
                        pending.end_sweep(State::Done)
                    })?);
                }
                Event::Over(Err(error)) => {
                    return Ok(self
                        .output
                        .deliver(|pending| pending.refuse(run, format!("{error:#}"), date()))?);
                }
            }
        }
        Ok(self.output.deliver(|pending| pending.end_sweep(State::Cancelled))?)
    }

    /// The outer error is that of the sockets, and the inner one that of the search.
    async fn hand_out(&mut self, orders: Vec<Order>) -> Result<Result<Vec<Reply>>> {
        let count = orders.len();
        let mut unsent: VecDeque<_> = orders.into_iter().enumerate().collect();
        let (mut handed_out, mut replies) = (vec![0; self.slots.len()], Vec::new());
        while replies.len() < count {
            for (node, (handed_out, &slots)) in (0..).zip(handed_out.iter_mut().zip(self.slots)) {
                // Each thread has its next order at hand.
                while *handed_out < 2 * slots
                    && let Some(order) = unsent.pop_front()
                {
                    *handed_out += 1;
                    self.sockets.send_frame(Address::Node(node), encode(&order)?).await?;
                }
            }
            if self.parent.interrupt.is_raised() {
                return Ok(Err(anyhow!("the exploration was cancelled")));
            }
            if let Ok(frame) = tokio::time::timeout(POLL_INTERVAL, self.sockets.receive_frame()).await {
                let (node, position, reply): Answer = Reader(&frame?).get()?;
                *handed_out.get_mut(node as usize).context("an answer has come from no worker")? -= 1;
                replies.push((position, reply));
            }
        }
        replies.sort_unstable_by_key(|&(position, _)| position);
        Ok(replies.into_iter().map(|(_, reply)| reply.map_err(|error| anyhow!(error))).collect())
    }
}

/// A worker's side: carries out orders on so many threads, or on one if the model's code needs that.
pub fn work(
    model: &Model,
    node: NodeId,
    threads: u32,
    serve: impl FnOnce(mpsc::Sender<Vec<u8>>, super::Made) -> Result<()>,
) -> Result<()> {
    let (orders, queue) = mpsc::channel::<Vec<u8>>();
    let queue = Mutex::new(queue);
    let next_order = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
    let (answers, made) = unbounded_channel();
    let carry_out = || -> Result<()> {
        let mut hand = Hand::new(model, None)?;
        while let Ok(frame) = next_order() {
            let (position, order) = Reader(&frame).get()?;
            let answer: Answer =
                (node, position, hand.carry_out(order).map_err(|error| format!("{error:#}")));
            answers.send(encode(&answer)).ok();
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        for _ in 0..if model.may_use_threads() { threads } else { 1 } {
            let work = || carry_out().map_err(|error| answers.send(Err(error))).ok();
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        }
        serve(orders, made)
    })
}
