//! The worker's loop: it runs a `Node`'s processes, and carries the node's messages over a [`Transport`].

use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::Result;
use tryst_common::model::{Model, NodeId};
use tryst_common::setup::Setup;
use tryst_common::wire::{Address, Message};
use tryst_node::{Interrupt, Node, Registry};

use crate::clock::monotonic;
use crate::transport::{Received, Transport};

/// How long a node goes on by itself before it reports, so that output flows and the director can end the run.
pub(crate) const REPORT_INTERVAL: Duration = Duration::from_millis(20);
/// How often a node may cut a window short to report output at once.
const PROMPT_INTERVAL: Duration = Duration::from_secs(1);

/// What a worker needs beside the setup that its director sends.
pub struct Settings<'a> {
    /// The worker's node.
    pub id: NodeId,
    /// The kinds that the model's actors may have.
    pub kinds: &'a Registry,
    /// Stops the node's processes, even in the middle of a script.
    pub interrupt: Interrupt,
    /// The bytes that the node's scripts may take together.
    pub script_memory: usize,
    /// How many processes the worker resumes between two checks for messages.
    pub slice: usize,
}

/// A worker that has been sent its first setup.
pub struct Worker<T> {
    pub(crate) transport: T,
    pub(crate) setup: Box<Setup>,
    /// Messages from other workers that overtook the setup.
    pub(crate) early: Vec<Received>,
}

impl<T: Transport> Worker<T> {
    /// Tells the director that this worker is listening, and could run so many `threads`. Then it waits for its setup.
    pub async fn join(mut transport: T, threads: u32) -> Result<Self> {
        transport.post(Address::Coordinator, Message::Hello(threads))?;
        transport.flush().await?;
        let mut early = Vec::new();
        loop {
            match transport.receive().await? {
                (_, Message::Setup(setup)) => return Ok(Self { transport, setup, early }),
                overtaking => early.push(overtaking),
            }
        }
    }

    /// This worker's share of the model.
    pub fn model(&self) -> &Arc<Model> {
        &self.setup.model
    }

    /// Serves the run, and starts afresh whenever the director sends another setup.
    ///
    /// It returns only with an error. Dropping a transport may drop messages that have not left yet, so
    /// a worker is ended from outside, once the director has its last message.
    pub async fn serve(self, settings: Settings<'_>) -> Result<()> {
        let Self { mut transport, mut setup, mut early } = self;
        let Settings { id, kinds, interrupt, script_memory, slice } = settings;
        loop {
            let mut node =
                Node::new(id, &setup, kinds, interrupt.clone(), script_memory)?.with_clock(monotonic);
            if setup.times_solvers {
                node.time_solvers();
            }
            let mut node_loop = NodeLoop {
                node,
                slice,
                is_only_node: setup.nodes == 1,
                commanded_at: None,
                next_prompt: transport.now(),
                busy: Duration::ZERO,
                unreported_busy: Duration::ZERO,
                transport: &mut transport,
                early: Vec::new(),
            };
            for (from, message) in take(&mut early) {
                node_loop.handle(from, message);
            }
            setup = node_loop.run().await?;
            early = node_loop.early;
        }
    }
}

/// The loop's state for one setup.
struct NodeLoop<'a, T> {
    transport: &'a mut T,
    node: Node,
    /// Messages from other workers that have come after the run's end, and so have overtaken the next setup.
    early: Vec<Received>,
    slice: usize,
    /// If so, any message from another worker is left over from an earlier setup.
    is_only_node: bool,
    /// When the node's last command came, or `None` if it has been told to report since.
    commanded_at: Option<Instant>,
    /// The first command after this time has the node report its next output at once.
    next_prompt: Instant,
    /// How long the node has run processes in all.
    busy: Duration,
    /// How long it has run processes since its last report.
    unreported_busy: Duration,
}

impl<T: Transport> NodeLoop<'_, T> {
    /// Runs until the director sends another setup, and returns that.
    async fn run(&mut self) -> Result<Box<Setup>> {
        loop {
            // Commands to relay leave first, since other nodes wait for them.
            if self.node.has_work() && !self.node.has_commands() {
                self.work();
            }
            self.post_messages()?;
            self.transport.flush().await?;

            let is_busy = self.node.has_work();
            let mut received = if is_busy {
                self.transport.yield_now().await;
                self.try_receive()?
            } else {
                Some(self.transport.receive().await?)
            };
            while let Some((from, message)) = received {
                match message {
                    Message::Setup(setup) => return Ok(setup),
                    Message::Poll => {
                        self.transport.post(from, Message::Load(self.busy.as_micros() as u64))?
                    }
                    Message::Who(time) => {
                        self.transport.post(from, Message::Busy(self.node.busy_actors(time)))?
                    }
                    message => self.handle(from, message),
                }
                // A node that was idle has a peer waiting for its answer, so it does not poll the network first.
                received = if is_busy { self.try_receive()? } else { self.transport.take_buffered()? };
            }
        }
    }

    fn work(&mut self) {
        let started = self.transport.now();
        self.node.work(self.slice);
        let now = self.transport.now();
        let spent = now - started;
        self.busy += spent;
        self.unreported_busy += spent;
        if self.commanded_at.is_some_and(|commanded_at| now - commanded_at >= REPORT_INTERVAL) {
            self.commanded_at = None;
            self.node.recall();
        }
    }

    fn post_messages(&mut self) -> Result<()> {
        while let Some((to, mut message)) = self.node.poll_message() {
            // A node has no clock, so the loop fills in its busy time. Only the longest in a rung matters.
            if let Message::Ack(reports) = &mut message
                && let Some(last) = reports.last_mut()
            {
                let own = take(&mut self.unreported_busy).as_micros().try_into().unwrap_or(u32::MAX);
                last.busy_micros = last.busy_micros.max(own);
            }
            self.transport.post(to, message)?;
        }
        Ok(())
    }

    /// The next message, if one has arrived.
    fn try_receive(&mut self) -> Result<Option<Received>> {
        match pin!(self.transport.receive()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(received) => received.map(Some),
            Poll::Pending => Ok(None),
        }
    }

    fn handle(&mut self, from: Address, message: Message) {
        if let Message::Command(_) = message {
            let now = self.transport.now();
            self.commanded_at = Some(now);
            if now >= self.next_prompt {
                self.node.report_next_output();
                self.next_prompt = now + PROMPT_INTERVAL;
            }
        }
        match from {
            Address::Node(_) if self.is_only_node => {}
            Address::Node(_) if self.node.is_closed() => self.early.push((from, message)),
            _ => self.node.handle(from, message),
        }
    }
}
