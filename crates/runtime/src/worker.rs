//! Drives a node over ZeroMQ.

use std::mem::replace;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use tryst_common::model::NodeId;
use tryst_common::setup::Setup;
use tryst_common::wire::{Address, Message};
use tryst_node::{Interrupt, MemoryWatch, Node, Registry};

use crate::transport::Mailbox;

/// Processes resumed between two looks at the network.
const SLICE: usize = 4096;
/// How long a node goes on by itself before the coordinator gets its output, and can end the run.
const LONGEST_ABSENCE: Duration = Duration::from_millis(20);
/// How often it may cut a window short to report output.
const BETWEEN_PROMPTS: Duration = Duration::from_secs(1);

/// Serves one run. It returns only on an error: ZeroMQ drops unsent messages with its sockets, so
/// the coordinator ends a worker once it has heard the last of it. `last_words` is for [`MemoryWatch`].
pub async fn serve(
    mut mailbox: Mailbox,
    id: NodeId,
    kinds: &Registry,
    interrupt: Interrupt,
    script_memory: usize,
    last_words: impl FnOnce(String) + Send + 'static,
) -> Result<()> {
    mailbox.post(Address::Coordinator, &Message::Hello)?;
    mailbox.flush().await?;
    let mut early = Vec::new();
    let mut setup = loop {
        match mailbox.recv().await? {
            (_, Message::Setup(setup)) => break setup,
            overtaking => early.push(overtaking),
        }
    };
    let _watch = MemoryWatch::start(script_memory, 0, setup.model.clone(), interrupt.clone(), last_words);
    let clock = interrupt.clone();
    std::thread::spawn(move || {
        while !clock.is_raised() {
            std::thread::sleep(LONGEST_ABSENCE);
            clock.nudge();
        }
    });
    loop {
        let node = Node::new(id, &setup, kinds, interrupt.clone(), script_memory)?;
        let mut worker = Worker {
            node,
            is_alone: setup.nodes == 1,
            commanded: None,
            next_prompt: Instant::now(),
            busy: Duration::ZERO,
            reported: Duration::ZERO,
        };
        early.drain(..).for_each(|(from, message)| worker.handle(from, message));
        setup = worker.serve(&mut mailbox).await?;
    }
}

struct Worker {
    node: Node,
    /// What other workers send is then left over from an earlier setup.
    is_alone: bool,
    /// When its last command came, unless it has been recalled since.
    commanded: Option<Instant>,
    next_prompt: Instant,
    busy: Duration,
    reported: Duration,
}

impl Worker {
    fn handle(&mut self, from: Address, message: Message) {
        if let Message::Command(_) = message {
            let now = *self.commanded.insert(Instant::now());
            if now >= self.next_prompt {
                (self.node.is_prompt, self.next_prompt) = (true, now + BETWEEN_PROMPTS);
            }
        }
        if from == Address::Coordinator || !self.is_alone {
            self.node.handle(from, message);
        }
    }

    /// Returns the next setup.
    async fn serve(&mut self, mailbox: &mut Mailbox) -> Result<Box<Setup>> {
        loop {
            if self.node.has_work() && !self.node.has_commands() {
                self.work();
            }
            while let Some((to, mut message)) = self.node.poll_message() {
                if let Message::Ack(reports) = &mut message
                    && let Some(own) = reports.last_mut()
                {
                    own.busy_micros = (self.busy - replace(&mut self.reported, self.busy))
                        .as_micros()
                        .try_into()
                        .unwrap_or(u32::MAX);
                }
                mailbox.post(to, &message)?;
            }
            mailbox.flush().await?;
            let is_busy = self.node.has_work();
            let mut received = match is_busy {
                true => {
                    // Lets the sockets write and read.
                    tokio::task::yield_now().await;
                    mailbox.recv().now_or_never().transpose()?
                }
                false => Some(mailbox.recv().await?),
            };
            while let Some((from, message)) = received {
                match message {
                    Message::Setup(setup) => return Ok(setup),
                    Message::Poll => mailbox.post(from, &Message::Load(self.busy.as_micros() as u64))?,
                    Message::Who(time) => mailbox.post(from, &Message::Busy(self.node.busy_actors(time)))?,
                    message => self.handle(from, message),
                }
                received =
                    if is_busy { mailbox.recv().now_or_never().transpose()? } else { mailbox.at_hand()? };
            }
        }
    }

    fn work(&mut self) {
        let started = Instant::now();
        self.node.work(SLICE);
        let now = Instant::now();
        self.busy += now - started;
        if self.commanded.take_if(|since| now - *since >= LONGEST_ABSENCE).is_some() {
            self.node.recall();
        }
    }
}
