//! A node's side of the protocol. Messages go in and come out; it does no I/O.

use std::collections::VecDeque;
use std::mem::take;

use anyhow::Result;
use tryst_common::model::NodeId;
use tryst_common::termination::Engagement;
use tryst_common::time::{Instant, Ticks};
use tryst_common::wire::{Address, Batch, Command, Message, NodeSet, Report, Setup};

use crate::api::Kinds;
use crate::executor::Executor;
use crate::interrupt::Interrupt;

/// Unacknowledged messages, beyond one for each peer, at which processes wait for the network.
const CREDIT: usize = 16;

pub struct Node {
    id: NodeId,
    nodes: u32,
    executor: Executor,
    engagement: Engagement,
    /// `None` until the run starts.
    instant: Option<Instant>,
    commanded: NodeSet,
    /// Batches that overtook this node's command.
    held: Vec<(Address, Batch)>,
    /// Reports of the nodes that this one engaged.
    collected: Vec<Report>,
    reports_made: u64,
    outbox: VecDeque<(Address, Message)>,
    closed: bool,
}

impl Node {
    /// `script_memory` is the bytes that its scripts may take together.
    pub fn new(
        id: NodeId,
        setup: &Setup,
        kinds: &Kinds,
        interrupt: Interrupt,
        script_memory: usize,
    ) -> Result<Self> {
        Ok(Self {
            id,
            nodes: setup.nodes,
            executor: Executor::new(setup, id, kinds, interrupt, script_memory)?,
            engagement: Engagement::default(),
            instant: None,
            commanded: NodeSet::default(),
            held: Vec::new(),
            collected: Vec::new(),
            reports_made: 0,
            outbox: VecDeque::new(),
            closed: false,
        })
    }

    #[inline(always)]
    pub fn handle(&mut self, from: Address, message: Message) {
        match message {
            _ if self.closed => return,
            Message::Command(command) => self.handle_command(command),
            Message::Batch(batch) => self.handle_batch(from, batch),
            Message::Ack(reports) => {
                self.engagement.acknowledged();
                self.collected.extend(reports);
            }
            Message::Close { time, orderly } => return self.close(time, orderly),
            Message::Hello
            | Message::Setup(_)
            | Message::Output(_)
            | Message::Abort(_)
            | Message::Closed(_) => return,
        }
        if !self.has_work() {
            self.flush();
        }
    }

    #[inline(always)]
    fn handle_command(&mut self, command: Command) {
        self.enter(command.instant, command.commanded);
        self.executor.take_rung(command.rung, command.decisions);
        self.engage(Address::Coordinator);
        if !self.held.is_empty() {
            take(&mut self.held).into_iter().for_each(|(from, batch)| self.handle_batch(from, batch));
        }
    }

    fn handle_batch(&mut self, from: Address, batch: Batch) {
        if self.instant != Some(batch.instant) {
            // A round is decided on the state at quiescence, which this batch would change.
            if batch.commanded.contains(self.id) {
                return self.held.push((from, batch));
            }
            self.enter(batch.instant, batch.commanded);
        }
        for (channel, notice) in batch.notices {
            self.executor.kernel.borrow_mut().hear(channel, notice);
        }
        self.engage(from);
    }

    #[inline]
    fn enter(&mut self, instant: Instant, commanded: NodeSet) {
        (self.instant, self.commanded) = (Some(instant), commanded);
        self.executor.kernel.borrow_mut().enter(instant);
    }

    #[inline]
    fn engage(&mut self, from: Address) {
        if self.engagement.received(from) {
            self.outbox.push_back((from, Message::Ack(Vec::new())));
        }
    }

    /// Whether [`Self::work`] would run a process.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.executor.kernel.borrow().has_ready()
            && self.engagement.deficit() < self.nodes as usize + CREDIT
            && !self.executor.is_interrupted()
            && !self.closed
    }

    /// Resumes at most `budget` processes, so that messages get their turn.
    #[inline]
    pub fn work(&mut self, budget: usize) {
        self.executor.run(budget);
        self.flush();
    }

    #[inline]
    pub fn poll_message(&mut self) -> Option<(Address, Message)> {
        self.outbox.pop_front()
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Sends what has piled up and, if that leaves nothing to do or to wait for, reports.
    #[inline]
    fn flush(&mut self) {
        let mut kernel = self.executor.kernel.borrow_mut();
        if let Some(lines) = kernel.take_heavy_output() {
            self.engagement.sent();
            self.outbox.push_back((Address::Coordinator, Message::Output(lines)));
        }
        let mut notices = kernel.take_notices();
        notices.sort_by_key(|&(peer, ..)| peer);
        while let Some(&(peer, ..)) = notices.last() {
            let first = notices.partition_point(|&(other, ..)| other < peer);
            let notices = notices.drain(first..).map(|(_, channel, notice)| (channel, notice)).collect();
            let batch = Batch { instant: kernel.instant(), commanded: self.commanded, notices };
            self.engagement.sent();
            self.outbox.push_back((Address::Node(peer), Message::Batch(batch)));
        }
        // An interrupted process is neither blocked nor finished, so there is no quiescence to report.
        if self.executor.is_interrupted() {
            let abort = self.executor.abort.take();
            return self.outbox.extend(abort.map(|why| (Address::Coordinator, Message::Abort(why))));
        } else if kernel.has_ready() {
            return;
        }
        if let Some(parent) = self.engagement.release() {
            let (census, pending, news) = kernel.survey();
            self.reports_made += 1;
            self.collected.push(Report {
                node: self.id,
                number: self.reports_made,
                census,
                pending,
                news,
                transfers: kernel.transfers(),
                busy_micros: 0,
            });
            self.outbox.push_back((parent, Message::Ack(take(&mut self.collected))));
        }
    }

    #[cold]
    fn close(&mut self, time: Ticks, orderly: bool) {
        self.closed = true;
        self.executor.kernel.borrow_mut().enter(Instant::at(time));
        let mut closing = self.executor.close(orderly);
        closing
            .lines
            .extend(self.collected.drain(..).filter_map(|report| report.news).flat_map(|news| news.lines));
        self.outbox.push_back((Address::Coordinator, Message::Closed(Box::new(closing))));
    }
}
