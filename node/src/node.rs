//! A node's side of the protocol. Messages go in and come out; it does no I/O.

use std::collections::VecDeque;
use std::mem::take;

use anyhow::Result;
use tryst_common::model::{ActorId, NodeId};
use tryst_common::results::{Cutoff, End};
use tryst_common::rungs::{Delegation, Instant};
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::wire::{Address, Batch, Command, Decision, Message, NodeSet, Report, Task};
use tryst_semantics::termination::Engagement;

use crate::executor::Executor;
use crate::interrupt::Interrupt;
use crate::island::Island;
use crate::registry::Registry;

/// Unacknowledged messages, beyond one for each peer, at which processes wait for the network.
const CREDIT: usize = 16;

pub struct Node {
    id: NodeId,
    nodes: u32,
    executor: Executor,
    engagement: Engagement,
    island: Option<Box<Island>>,
    /// It reports its next output before it goes on by itself, in case it then gets stuck.
    pub is_prompt: bool,
    has_started: bool,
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
        kinds: &Registry,
        interrupt: Interrupt,
        script_memory: usize,
    ) -> Result<Self> {
        Ok(Self {
            id,
            nodes: setup.nodes,
            executor: Executor::new(setup, id, kinds, interrupt, script_memory)?,
            engagement: Engagement::default(),
            island: setup.lookahead.map(|_| Box::new(Island::new(setup))),
            is_prompt: false,
            has_started: false,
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
            Message::Command(command) => self.handle_command(from, command),
            Message::Batch(batch) => self.handle_batch(from, batch),
            Message::Ack(reports) => {
                self.engagement.acknowledged();
                self.collected.extend(reports);
            }
            Message::Close { time, end, decisions } => return self.close(time, end, decisions),
            _ => return,
        }
        if !self.has_work() {
            self.flush();
        }
    }

    #[inline(always)]
    fn handle_command(
        &mut self,
        from: Address,
        Command { task, commanded, decisions, mut relayed }: Command,
    ) {
        self.engage(from);
        task.spread(&commanded, &mut relayed, |node, command| {
            self.engagement.sent();
            self.outbox.push_back((Address::Node(node), command));
        });
        match task {
            Task::Rung(rung, instant, delegation) => {
                self.enter(instant, commanded);
                self.executor.kernel.borrow_mut().delegation = delegation.map(|delegation| Delegation {
                    until_output: delegation.until_output || self.is_prompt,
                    ..delegation
                });
                self.executor.take_rung(rung, decisions);
            }
            Task::Window(end) => {
                self.island.iter_mut().for_each(|island| island.open_window(&mut self.executor, end))
            }
        }
        if !self.held.is_empty() {
            take(&mut self.held).into_iter().for_each(|(from, batch)| self.handle_batch(from, batch));
        }
    }

    fn handle_batch(&mut self, from: Address, batch: Batch) {
        if self.island.is_none()
            && !(self.has_started && *self.executor.kernel.borrow().instant() == batch.instant)
        {
            // A round is decided on the state at quiescence, which this batch would change.
            if batch.commanded.contains(self.id) {
                return self.held.push((from, batch));
            }
            self.enter(batch.instant, batch.commanded);
        }
        let mut kernel = self.executor.kernel.borrow_mut();
        batch.notices.into_iter().for_each(|(channel, notice)| kernel.hear(channel, notice));
        drop(kernel);
        self.executor.check_channels();
        self.engage(from);
    }

    #[inline]
    fn enter(&mut self, instant: Instant, commanded: NodeSet) {
        (self.has_started, self.commanded) = (true, commanded);
        self.executor.kernel.borrow_mut().enter(instant);
    }

    #[inline]
    fn engage(&mut self, from: Address) {
        if self.engagement.received(from) {
            self.outbox.push_back((from, Message::Ack(Vec::new())));
        }
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.island
            .as_ref()
            .map_or_else(|| !self.executor.kernel.borrow().has_work(), |island| !island.is_climbing)
    }

    /// Whether [`Self::work`] would do anything.
    #[inline]
    pub fn has_work(&self) -> bool {
        !self.is_idle()
            && self.engagement.deficit() < self.nodes as usize + CREDIT
            && !self.executor.is_interrupted()
            && !self.closed
    }

    /// Resumes at most `budget` processes, so that messages get their turn.
    #[inline]
    pub fn work(&mut self, budget: usize) {
        match &mut self.island {
            Some(island) => island.work(&mut self.executor, budget, self.is_prompt),
            None => _ = self.executor.run(budget),
        }
        self.flush();
    }

    /// Stops it going on by itself, so that the coordinator sees how far it has come. An island stops
    /// where it is, even in the middle of a script.
    pub fn recall(&mut self) {
        self.executor.kernel.borrow_mut().delegation = None;
        match &mut self.island {
            _ if self.closed => return,
            Some(island) => island.is_climbing = false,
            // It may be long before it is quiescent.
            None if self.executor.kernel.borrow().has_output() => self.send_output(),
            None => {}
        }
        self.flush();
    }

    fn send_output(&mut self) {
        let mut kernel = self.executor.kernel.borrow_mut();
        self.engagement.sent();
        self.outbox
            .push_back((Address::Coordinator, Message::Output(kernel.take_lines(), *kernel.instant())));
    }

    #[inline]
    pub fn poll_message(&mut self) -> Option<(Address, Message)> {
        self.outbox.pop_front()
    }

    /// Whether other nodes wait for what it has to pass on.
    pub fn has_commands(&self) -> bool {
        self.outbox.iter().any(|(_, message)| matches!(message, Message::Command(_)))
    }

    /// The few actors that have run last, if that was at this model time.
    pub fn busy_actors(&self, time: f64) -> Vec<ActorId> {
        let kernel = self.executor.kernel.borrow();
        if kernel.now() >= time { kernel.busy_actors() } else { Vec::new() }
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Sends what has piled up and, if that leaves nothing to do or to wait for, reports.
    #[inline]
    fn flush(&mut self) {
        if self.executor.kernel.borrow().has_heavy_output() {
            self.send_output();
        }
        let is_idle = self.is_idle();
        let mut kernel = self.executor.kernel.borrow_mut();
        let mut notices = kernel.take_notices();
        notices.sort_by_key(|&(peer, ..)| peer);
        while let Some(&(peer, ..)) = notices.last() {
            let first = notices.partition_point(|&(other, ..)| other < peer);
            let notices = notices.drain(first..).map(|(_, channel, notice)| (channel, notice)).collect();
            let batch = Batch { instant: *kernel.instant(), commanded: self.commanded.clone(), notices };
            self.engagement.sent();
            self.outbox.push_back((Address::Node(peer), Message::Batch(batch)));
        }
        // An interrupted process is neither blocked nor finished, so there is no quiescence to report.
        if self.executor.is_interrupted() {
            let abort = self.executor.abort.take();
            return self.outbox.extend(abort.map(|why| (Address::Coordinator, Message::Abort(why))));
        } else if !is_idle {
            return;
        }
        if let Some(parent) = self.engagement.release() {
            let mut totals = kernel.totals();
            self.island.iter().for_each(|island| island.add_to(&mut totals));
            let status = match &self.island {
                Some(island) => island.status(&kernel),
                None => kernel.status(),
            };
            self.reports_made += 1;
            let (node, number, lines) = (self.id, self.reports_made, kernel.take_lines());
            self.is_prompt &= lines.is_empty();
            let total_changes = kernel.take_total_changes();
            self.collected.push(Report {
                node,
                number,
                status,
                lines,
                total_changes,
                totals,
                busy_micros: 0,
            });
            self.outbox.push_back((parent, Message::Ack(take(&mut self.collected))));
        }
    }

    #[cold]
    fn close(&mut self, time: Ticks, end: End, decisions: Vec<Decision>) {
        self.closed = true;
        let (settled, time) = (time, time.max(self.executor.kernel.borrow().instant().time));
        // An interrupt finds messages on their way, but none from before the last quiescence.
        let unsure_from = match self.nodes {
            _ if end.is_orderly() => Ticks::MAX,
            1 => time,
            _ => settled,
        };
        self.executor.kernel.borrow_mut().enter(Instant::after_all_at(time));
        let decisions = self.island.as_mut().map_or(decisions, |island| island.close(end, time));
        self.executor.kernel.borrow_mut().apply(decisions);
        let cutoff = Cutoff::new(self.executor.kernel.borrow().model(), end, time);
        let mut closing = self.executor.close(cutoff, unsure_from);
        closing.time = time;
        for report in self.collected.drain(..) {
            closing.lines.extend(report.lines);
            closing.total_changes.extend(report.total_changes);
        }
        self.island.iter().for_each(|island| island.complete(&self.executor.kernel.borrow(), &mut closing));
        self.outbox.push_back((Address::Coordinator, Message::Closed(Box::new(closing))));
    }
}
