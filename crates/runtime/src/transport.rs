//! All that the director's loop and the worker's loop need from outside: messages and a clock.

use std::time::Instant;

use anyhow::Result;
use tryst_common::wire::{Address, Message};

use crate::meters::Meter;

/// A message, with its sender.
pub type Received = (Address, Message);

/// One process's connection to the other processes of an attempt at a run.
///
/// Messages from one sender to one receiver must arrive in order, and none may be missing between two
/// that arrive. Those that are flushed together arrive with no other among them. A transport need not report a peer that has died: whoever started the processes watches them.
#[allow(async_fn_in_trait, reason = "each loop stays on one thread, so its futures need not be `Send`")]
pub trait Transport {
    /// Queues a message for the next [`Self::flush`].
    fn post(&mut self, to: Address, message: Message) -> Result<()>;

    /// Sends the queued messages.
    async fn flush(&mut self) -> Result<()>;

    /// Waits for the next message. Dropping the future loses none.
    async fn receive(&mut self) -> Result<Received>;

    /// As [`Self::receive`], but gives `None` once the deadline has passed, even if messages are waiting.
    /// So a stream of messages cannot starve the caller's periodic work.
    async fn receive_until(&mut self, deadline: Instant) -> Result<Option<Received>>;

    /// The next message, if it arrived together with the last one. This does not touch the network.
    fn take_buffered(&mut self) -> Result<Option<Received>>;

    /// Lets the transport write and read. Call it between long stretches of computation.
    async fn yield_now(&mut self);

    /// The time, which never goes back. It paces the loops, and never reaches a model.
    fn now(&self) -> Instant;

    /// Where this process collects its measurements.
    fn meter(&self) -> &Meter;
}

/// Carries the messages of nodes that share a worker, and so have no address of their own on a transport.
pub(crate) struct Relay {
    /// How many workers the run has.
    workers: u32,
    /// The sender and the receiver of the next message, if it has been announced.
    announced: Option<(Address, Address)>,
}

impl Relay {
    pub fn new(workers: u32) -> Self {
        Self { workers, announced: None }
    }

    /// The process that a party is in.
    pub fn process_of(&self, party: Address) -> Address {
        match party {
            Address::Node(node) => Address::Node(node % self.workers),
            Address::Coordinator => party,
        }
    }

    /// Posts a message from any party in this process to any in another.
    pub fn post(
        &self,
        transport: &mut impl Transport,
        from: Address,
        to: Address,
        message: Message,
    ) -> Result<()> {
        let process = self.process_of(to);
        if process != to || self.process_of(from) != from {
            transport.post(process, Message::Relay(from, to))?;
        }
        transport.post(process, message)
    }

    /// Takes what the process `own` has received. Gives its real sender and receiver, unless it only announces those.
    pub fn open(&mut self, own: Address, (from, message): Received) -> Option<(Address, Address, Message)> {
        if let Message::Relay(from, to) = message {
            self.announced = Some((from, to));
            return None;
        }
        let (from, to) = self.announced.take().unwrap_or((from, own));
        Some((from, to, message))
    }
}
