//! A node's side of the protocol. Messages go in and come out, and it does no I/O.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::time::Duration;

use anyhow::Result;
use tryst_common::model::{ActorId, NodeId};
use tryst_common::node_set::NodeSet;
use tryst_common::results::{Cutoff, End};
use tryst_common::rungs::Instant;
use tryst_common::setup::Setup;
use tryst_common::time::{END_OF_TIME, Ticks};
use tryst_common::wire::{Address, Batch, Command, Decision, Directive, Message, NodeCounts, Report};
use tryst_semantics::termination::Engagement;

use crate::combining::combine;
use crate::executor::Executor;
use crate::interrupt::Interrupt;
use crate::island::Island;
use crate::registry::Registry;

/// A node pauses its processes when it has this many unacknowledged messages, beyond one for each node.
const MOST_UNACKNOWLEDGED: usize = 16;

/// One node of a run: the actors that are placed on it, and its side of the protocol.
///
/// A runtime gives it each message that arrives, has it work in short slices, and sends what it puts out.
/// Messages from one sender to one receiver must keep their order.
///
/// ```
/// # use tryst_common::wire::{Address, Message};
/// # use tryst_node::Node;
/// fn serve(node: &mut Node, from: Address, message: Message, send: impl Fn(Address, Message)) {
///     node.handle(from, message);
///     loop {
///         while let Some((to, message)) = node.poll_message() {
///             send(to, message);
///         }
///         if !node.has_work() {
///             return;
///         }
///         node.work(4096);
///     }
/// }
/// ```
pub struct Node {
    id: NodeId,
    node_count: u32,
    executor: Executor,
    /// Its part in finding when all nodes are quiescent.
    engagement: Engagement,
    island: Option<Box<Island>>,
    /// See [`Self::report_next_output`].
    is_prompt: bool,
    has_started: bool,
    /// The nodes that get a command for the present instant.
    commanded: NodeSet,
    /// Batches that have overtaken this node's command, with their senders.
    early_batches: Vec<(Address, Batch)>,
    /// The reports of the nodes that this one has engaged. They go on with its own.
    collected: Vec<Report>,
    /// The order of this node's next report.
    next_report: (u64, u64),
    /// Its census and its counts as of its last report.
    reported: ([i64; 2], NodeCounts),
    outbox: VecDeque<(Address, Message)>,
    is_closed: bool,
}

fn island_of(id: NodeId, setup: &Setup) -> Result<Option<Box<Island>>> {
    setup.islands.clone().map(|islands| Island::new(id, setup, islands).map(Box::new)).transpose()
}

impl Node {
    /// Makes the processes that `setup` places on node `id`. None runs before the first command.
    ///
    /// The node aborts the run if its scripts, or the values in its channels, take more than `memory_cap` bytes.
    pub fn new(
        id: NodeId,
        setup: &Setup,
        registry: &Registry,
        interrupt: Interrupt,
        memory_cap: usize,
    ) -> Result<Self> {
        let build = |setup| Self::build(id, setup, registry, interrupt.clone(), memory_cap);
        if setup.saved.is_none() {
            return build(setup);
        }
        // A node that cannot load its state says so, and must still be able to close.
        let fresh = Setup { saved: None, ..setup.clone() };
        let (mut node, result) = match build(setup) {
            Ok(node) => (node, Ok(())),
            Err(error) => (build(&fresh)?, Err(format!("{error:#}"))),
        };
        node.outbox.push_back((Address::Coordinator, Message::Restored(result)));
        Ok(node)
    }

    fn build(
        id: NodeId,
        setup: &Setup,
        registry: &Registry,
        interrupt: Interrupt,
        memory_cap: usize,
    ) -> Result<Self> {
        Ok(Self {
            id,
            node_count: setup.nodes,
            executor: Executor::new(setup, id, registry, interrupt, memory_cap)?,
            engagement: Engagement::default(),
            island: island_of(id, setup)?,
            is_prompt: false,
            has_started: false,
            commanded: NodeSet::default(),
            early_batches: Vec::new(),
            collected: Vec::new(),
            next_report: (0, 1),
            reported: Default::default(),
            outbox: VecDeque::new(),
            is_closed: false,
        })
    }

    /// Gives the node a monotonic clock, with which it times its processes for a profile. Without one those
    /// times are 0. No result depends on it.
    #[must_use]
    pub fn with_clock(mut self, clock: fn() -> Duration) -> Self {
        self.executor.clock = clock;
        self
    }

    /// Has an island time its solvers too, which slows them.
    pub fn time_solvers(&mut self) {
        if let Some(island) = &mut self.island {
            island.set_clock(self.executor.clock);
        }
    }

    /// Makes the only node of a run an island, as `setup` says. It must not have had a command yet.
    pub fn become_island(&mut self, setup: &Setup) -> Result<()> {
        self.island = island_of(self.id, setup)?;
        Ok(())
    }

    /// Takes a message from the coordinator or from another node. One that makes no sense aborts the run.
    #[inline(always)]
    pub fn handle(&mut self, from: Address, message: Message) {
        let handled = match message {
            _ if self.is_closed => return,
            Message::Command(command) => self.handle_command(from, command),
            Message::Batch(batch) => self.handle_batch(from, batch),
            Message::Ack(reports) => self.handle_ack(reports),
            Message::Save => self.save(),
            Message::Close { time, .. } if time > END_OF_TIME => {
                Err("the run is to end after the last model time")
            }
            Message::Close { time, end, decisions } => return self.close(time, end, decisions),
            _ => return,
        };
        if let Err(problem) = handled {
            self.refuse(problem);
        }
        if !self.has_work() {
            self.flush();
        }
    }

    #[inline(always)]
    fn handle_command(&mut self, from: Address, mut command: Command) -> Result<(), &'static str> {
        if !command.receivers.is_well_formed(self.node_count) || command.receivers.first() != Some(self.id) {
            return Err("a command is not for this node, or is to be passed on to one that does not exist");
        }
        self.engage(from)?;
        command.pass_on(1, |node, command| {
            self.engagement.sent();
            self.outbox.push_back((Address::Node(node), command));
        });
        let Command { number, directive, commanded, decisions, .. } = command;
        self.next_report = (number, 0);
        match (directive, &mut self.island) {
            (Directive::Rung(rung, instant, mut delegation), None) => {
                self.enter(instant, commanded)?;
                if let Some(delegation) = &mut delegation {
                    delegation.until_output |= self.is_prompt;
                }
                self.executor.kernel.borrow_mut().set_delegation(delegation);
                self.executor.take_rung(rung, decisions);
            }
            (Directive::Window(end, last), Some(island)) => island.open_window(&mut self.executor, end, last),
            (Directive::Rung(..), Some(_)) => return Err("an island is told to take a rung"),
            (Directive::Window(..), None) => return Err("a node that is no island is given a window"),
        }
        if !self.early_batches.is_empty() {
            for (from, batch) in take(&mut self.early_batches) {
                if batch.instant != *self.executor.kernel.borrow().instant() {
                    return Err("a batch has waited for a command, and is of another instant");
                }
                self.handle_batch(from, batch)?;
            }
        }
        Ok(())
    }

    fn handle_batch(&mut self, from: Address, batch: Batch) -> Result<(), &'static str> {
        let present = *self.executor.kernel.borrow().instant();
        let is_at_its_instant = self.has_started && batch.instant == present;
        // Each island is at an instant of its own, so it never follows a batch's.
        if self.island.is_none() && !is_at_its_instant {
            if batch.instant < present {
                return Err("a batch is of an instant that this node has left");
            }
            // The command must see the state as it was at quiescence, which this batch would change.
            if batch.commanded.contains(self.id) {
                self.early_batches.push((from, batch));
                return Ok(());
            }
            self.enter(batch.instant, batch.commanded)?;
        }
        self.engage(from)?;
        let mut kernel = self.executor.kernel.borrow_mut();
        for (channel, notice) in batch.notices {
            kernel.take_notice(channel, notice);
        }
        drop(kernel);
        self.executor.check_channel_memory();
        Ok(())
    }

    #[inline]
    fn handle_ack(&mut self, reports: Vec<Report>) -> Result<(), &'static str> {
        if !self.engagement.acknowledged() {
            return Err("an acknowledgement has come for which nothing was sent");
        }
        if !reports.iter().all(|report| report.nodes.is_well_formed(self.node_count)) {
            return Err("a report is of nodes that do not exist");
        }
        self.collected.extend(reports);
        Ok(())
    }

    fn save(&mut self) -> Result<(), &'static str> {
        if !self.is_idle() || !self.executor.kernel.borrow().is_between_times() {
            return Err("it is to save its state, but has work at the present time");
        }
        let share = self.executor.save().and_then(|mut share| {
            self.island.as_ref().map_or(Ok(()), |island| island.save(&mut share.pieces))?;
            Ok(Box::new(share))
        });
        self.outbox
            .push_back((Address::Coordinator, Message::Saved(share.map_err(|error| format!("{error:#}")))));
        Ok(())
    }

    /// Aborts the run for a message that no correct sender makes.
    #[cold]
    fn refuse(&mut self, problem: &str) {
        if !self.executor.is_interrupted() {
            self.executor.abort(format!("node {} got a faulty message: {problem}", self.id));
        }
    }

    #[inline]
    fn is_peer(&self, node: NodeId) -> bool {
        node < self.node_count && node != self.id
    }

    #[inline]
    fn enter(&mut self, instant: Instant, commanded: NodeSet) -> Result<(), &'static str> {
        let mut kernel = self.executor.kernel.borrow_mut();
        if !instant.is_reachable() || instant.time < kernel.instant().time {
            return Err("its instant is in this node's past, or beyond any that a run can reach");
        }
        kernel.enter(instant);
        self.has_started = true;
        self.commanded = commanded;
        Ok(())
    }

    /// Acknowledges a message at once, unless it is the one that finds this node idle. That one is acknowledged
    /// last, by the node's report.
    #[inline]
    fn engage(&mut self, from: Address) -> Result<(), &'static str> {
        if matches!(from, Address::Node(node) if !self.is_peer(node)) {
            return Err("its sender is no peer of this node");
        }
        if self.engagement.received(from) {
            self.outbox.push_back((from, Message::Ack(Vec::new())));
        }
        Ok(())
    }

    #[inline]
    fn is_idle(&self) -> bool {
        match &self.island {
            Some(island) => !island.is_climbing,
            None => !self.executor.kernel.borrow().has_work(),
        }
    }

    /// Whether [`Self::work`] would do anything.
    #[inline]
    pub fn has_work(&self) -> bool {
        !self.is_idle()
            && self.engagement.deficit() < self.node_count as usize + MOST_UNACKNOWLEDGED
            && !self.executor.is_interrupted()
            && !self.is_closed
    }

    /// Resumes processes, but at most `budget` times, so that messages get their turn.
    #[inline]
    pub fn work(&mut self, budget: usize) {
        match &mut self.island {
            Some(island) => island.work(&mut self.executor, budget, self.is_prompt),
            None => self.executor.run(budget),
        }
        self.flush();
    }

    /// Has the node report its next output before it takes further rungs by itself. The user then sees that
    /// output even if an actor goes on to loop for ever.
    pub fn report_next_output(&mut self) {
        self.is_prompt = true;
    }

    /// Stops the node from taking rungs by itself, so that the coordinator sees how far it has come. An island
    /// stops where it is, even in the middle of a script.
    pub fn recall(&mut self) {
        self.executor.kernel.borrow_mut().set_delegation(None);
        match &mut self.island {
            _ if self.is_closed => return,
            Some(island) => island.is_climbing = false,
            // The next report needs quiescence, which may be far off, so the output goes ahead of it.
            None if self.executor.kernel.borrow().has_output() => self.send_output(),
            None => {}
        }
        self.flush();
    }

    /// Takes the next message to send, with its receiver.
    #[inline]
    pub fn poll_message(&mut self) -> Option<(Address, Message)> {
        self.outbox.pop_front()
    }

    /// Whether it has commands to pass on. Other nodes wait for those, so send them before any more work.
    pub fn has_commands(&self) -> bool {
        self.outbox.iter().any(|(_, message)| matches!(message, Message::Command(_)))
    }

    /// The few actors that have run last, or none if the node has not reached this model time. They are named
    /// in the warning that time stands still.
    pub fn busy_actors(&self, time: f64) -> Vec<ActorId> {
        let kernel = self.executor.kernel.borrow();
        if kernel.now() >= time { kernel.busy_actors() } else { Vec::new() }
    }

    /// Whether the coordinator has ended the run. The node then ignores all messages.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Sends what has piled up. If that leaves nothing to do and nothing unacknowledged, it reports.
    #[inline]
    fn flush(&mut self) {
        let protocol_error = self.executor.kernel.borrow_mut().take_protocol_error();
        if let Some(problem) = protocol_error {
            self.refuse(&problem);
        }
        if self.executor.kernel.borrow().has_heavy_output() {
            self.send_output();
        }
        self.send_batches();
        // An interrupted process is neither blocked nor finished, so there is no quiescence to report.
        if self.executor.is_interrupted() {
            if let Some(reason) = self.executor.take_abort_reason() {
                self.outbox.push_back((Address::Coordinator, Message::Abort(reason)));
            }
        } else if self.is_idle()
            && let Some(parent) = self.engagement.release()
        {
            self.report_to(parent);
        }
    }

    fn send_output(&mut self) {
        let mut kernel = self.executor.kernel.borrow_mut();
        let output = Message::Output(kernel.take_output(), *kernel.instant());
        self.engagement.sent();
        self.outbox.push_back((Address::Coordinator, output));
    }

    /// Sends each peer one batch, with its notices in the order in which they were made.
    #[inline(always)]
    fn send_batches(&mut self) {
        let mut kernel = self.executor.kernel.borrow_mut();
        let mut unsent = kernel.take_notices();
        unsent.sort_by_key(|&(peer, ..)| peer);
        while let Some(&(peer, ..)) = unsent.last() {
            let first = unsent.partition_point(|&(other, ..)| other < peer);
            let notices = unsent.drain(first..).map(|(_, channel, notice)| (channel, notice)).collect();
            let batch = Batch { instant: *kernel.instant(), commanded: self.commanded.clone(), notices };
            self.engagement.sent();
            self.outbox.push_back((Address::Node(peer), Message::Batch(batch)));
        }
    }

    /// Acknowledges the message that engaged this node, with its own report and those that it has collected.
    #[inline(always)]
    fn report_to(&mut self, parent: Address) {
        let mut kernel = self.executor.kernel.borrow_mut();
        let mut counts = kernel.counts();
        let status = match &self.island {
            Some(island) => {
                island.add_to(&mut counts);
                island.status(&kernel)
            }
            None => kernel.status(),
        };
        let output = kernel.take_output();
        if !output.is_empty() {
            self.is_prompt = false;
        }
        let census = kernel.census();
        let (old_census, old_counts) = replace(&mut self.reported, (census, counts));
        self.collected.push(Report {
            nodes: NodeSet::of(self.id),
            order: self.next_report,
            status,
            census_change: [census[0] - old_census[0], census[1] - old_census[1]],
            output,
            iterations: self.island.as_deref_mut().map(Island::take_iterations).unwrap_or_default(),
            total_changes: kernel.take_total_changes(),
            counts: counts.combine(old_counts, u64::saturating_sub),
            busy_micros: 0,
        });
        self.next_report.1 += 1;
        if self.collected.len() > 1 {
            combine(&mut self.collected, self.island.as_deref());
        }
        self.outbox.push_back((parent, Message::Ack(take(&mut self.collected))));
    }

    /// Ends the run on this node. `settled` is the model time of the last quiescence.
    #[cold]
    fn close(&mut self, settled: Ticks, end: End, decisions: Vec<Decision>) {
        self.is_closed = true;
        let time = settled.max(self.executor.kernel.borrow().instant().time);
        // An interrupt can cut off messages on their way, but none from before the last quiescence.
        let unsure_from = match self.node_count {
            _ if end.is_orderly() => Ticks::MAX,
            1 => time,
            _ => settled,
        };
        let decisions = match &mut self.island {
            Some(island) => island.close(end, time),
            None => decisions,
        };
        let mut kernel = self.executor.kernel.borrow_mut();
        kernel.enter(Instant::after_all_at(time));
        kernel.apply(decisions);
        let cutoff = Cutoff::new(kernel.model(), end, time);
        drop(kernel);

        let mut closing = self.executor.close(cutoff, unsure_from);
        closing.time = time;
        for report in self.collected.drain(..) {
            closing.output.extend(report.output);
            closing.iterations.extend(report.iterations);
            closing.total_changes.extend(report.total_changes);
        }
        if let Some(island) = &mut self.island {
            closing.iterations.extend(island.take_iterations());
            island.complete(&self.executor.kernel.borrow(), &mut closing);
        }
        self.outbox.push_back((Address::Coordinator, Message::Closed(Box::new(closing))));
    }
}
