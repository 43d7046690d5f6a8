//! The coordinator's side of the protocol, as a state machine: messages go in and come out.

use std::collections::VecDeque;
use std::io;
use std::mem::take;
use std::ops::RangeInclusive;

use tryst_common::model::NodeId;
use tryst_common::progress::Progress;
use tryst_common::results::{Closing, End};
use tryst_common::rungs::{Delegation, Instant, Rung};
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::wire::{Address, Census, Decision, Directive, Message, NodeCounts, NodeSet, Report};
use tryst_semantics::Clock;
use tryst_semantics::ladder::{Halt, Ladder};
use tryst_semantics::metro::Solver;
use tryst_semantics::steering::Path;

use crate::checks::{self, Checked, require};
use crate::observer::Observer;
use crate::outcome::{Ending, Outcome};
use crate::output::Output;
use crate::spill::SpillStore;
use crate::totals::LevelTotals;
use crate::windows::{NextWindow, Windows};

/// Directs one attempt at a run. It commands a rung or a window, waits until the nodes are quiescent, and
/// picks the next from their reports.
///
/// A caller carries its messages, in a loop like this:
///
/// ```
/// # use std::io;
/// # use tryst_common::{model::NodeId, wire::{Address, Message}};
/// # use tryst_coordinator::{Director, Observer, Outcome};
/// fn direct(
///     mut director: Director,
///     mut send: impl FnMut(NodeId, Message),
///     mut receive: impl FnMut() -> (Address, Message),
///     observer: &mut dyn Observer,
/// ) -> io::Result<Outcome> {
///     while !director.is_over() {
///         while let Some((node, message)) = director.poll_message() {
///             send(node, message);
///         }
///         director.deliver(observer)?;
///         let (from, message) = receive();
///         director.handle(from, message, observer)?;
///     }
///     director.finish(observer)
/// }
/// ```
pub struct Director {
    ladder: Ladder,
    /// If the nodes are islands, these take the place of the ladder, which then keeps only the time.
    windows: Option<Windows>,
    /// The nodes that have not acknowledged the command which the director sent them. When there are none,
    /// every node is idle and no message is travelling.
    awaited: Vec<NodeId>,
    /// The node that has the present command, if only one has.
    sole_node: Option<NodeId>,
    /// The model times that a node can be at under the present command.
    possible_times: RangeInclusive<Ticks>,
    /// The nodes that the next command is for, each with its decisions. It is kept for its allocation.
    parts: Vec<(NodeId, Vec<Decision>)>,
    /// The reports that have come since the last quiescence.
    reports: Vec<Report>,
    nodes: Vec<NodeRecord>,
    output: Output,
    level_totals: LevelTotals,
    /// The output before this instant is complete, and can be delivered.
    watermark: Instant,
    /// The run pauses at the first quiescence at which it has made this many iterations.
    pause_at: u64,
    /// Whether a delegation ends at the node's first output.
    is_prompt: bool,
    /// How the run ends, from the moment that the director knows.
    end: Option<End>,
    /// The last messages of the nodes that have closed.
    closings: Vec<Closing>,
    /// Why the run is over at once, without the nodes' last messages.
    abort: Option<String>,
    outbox: VecDeque<(NodeId, Message)>,
}

/// What the director has had from one node.
#[derive(Clone, Copy, Default)]
struct NodeRecord {
    /// How many of its reports have been applied, and the counts in the last of them.
    reports: u64,
    counts: NodeCounts,
    /// It has had a command, and none of its reports has been applied since.
    owes_report: bool,
    has_closed: bool,
}

impl Director {
    /// Starts a run, so that the first commands are ready to be polled. The nodes must have been given their
    /// shares of the same setup. `solvers` are the user's own, and there can be none if the nodes are islands.
    pub fn new(setup: &Setup, solvers: Vec<Box<dyn Solver>>) -> Self {
        let mut director = Self {
            ladder: Ladder::new(setup.model.clone(), setup.nodes, &setup.placement, solvers),
            windows: setup.lookahead.map(|lookahead| Windows::new(setup.nodes, lookahead)),
            awaited: Vec::new(),
            sole_node: None,
            possible_times: 0..=0,
            parts: Vec::new(),
            reports: Vec::new(),
            nodes: vec![NodeRecord::default(); setup.nodes as usize],
            output: Output::default(),
            level_totals: LevelTotals::default(),
            watermark: Instant::default(),
            pause_at: u64::MAX,
            is_prompt: false,
            end: None,
            closings: Vec::new(),
            abort: None,
            outbox: VecDeque::new(),
        };
        match director.windows {
            Some(_) => director.open_window(),
            None => director.take_rung(Rung::Start),
        }
        director
    }

    /// Has [`Self::progress`] measure the time spent solving, by this clock.
    pub fn set_clock(&mut self, clock: Clock) {
        self.ladder.set_clock(clock);
    }

    /// Lets output that is too much for memory be sorted in files from this store. Without one, all output
    /// that cannot be delivered yet stays in memory.
    pub fn set_spill_store(&mut self, store: SpillStore) {
        self.output.spill_store = Some(store);
    }

    /// Has a node with a delegation report as soon as it has output, so that an observer can pause the run there.
    pub fn be_prompt(&mut self) {
        self.is_prompt = true;
    }

    /// Takes the next message to send, with its receiver.
    #[inline]
    pub fn poll_message(&mut self) -> Option<(NodeId, Message)> {
        self.outbox.pop_front()
    }

    /// The model time that the run has come to.
    pub fn time(&self) -> f64 {
        self.ladder.model.resolution.time(self.ladder.instant.time)
    }

    /// How many Metro II iterations the run has made.
    pub fn iterations(&self) -> u64 {
        self.ladder.metro.iterations + self.output.island_iterations
    }

    fn census(&self) -> Census {
        self.windows.as_ref().map_or_else(|| self.ladder.census(), Windows::census)
    }

    /// The run's counts, as of the last quiescence.
    pub fn progress(&self) -> Progress {
        let Census { active, blocked, delayed } = self.census();
        let with_nodes = |own: u64, count: fn(&NodeCounts) -> u64| {
            self.nodes.iter().map(|node| count(&node.counts)).fold(own, u64::saturating_add)
        };
        let islands_solving = with_nodes(0, |counts| counts.solve_micros) as f64 / 1e6;
        Progress {
            time: self.time(),
            active,
            blocked,
            delayed,
            rungs: with_nodes(self.ladder.rungs, |counts| counts.rungs),
            time_deadlocks: with_nodes(self.ladder.time_deadlocks, |counts| counts.time_deadlocks),
            transfers: with_nodes(0, |counts| counts.transfers),
            remote_transfers: with_nodes(0, |counts| counts.remote_transfers),
            proposals: with_nodes(self.ladder.metro.proposals, |counts| counts.proposals),
            iterations: self.iterations(),
            events: self.output.events,
            solve_seconds: self.ladder.solve_time().as_secs_f64() + islands_solving,
        }
    }

    /// Takes a message from a node. One that makes no sense aborts the run, and one that is not meant for a
    /// director is ignored. The errors are the observer's, and those of the spill store.
    #[inline]
    pub fn handle(&mut self, from: Address, message: Message, observer: &mut dyn Observer) -> io::Result<()> {
        let Address::Node(node) = from else { return Ok(()) };
        if let Err(problem) = self.check(node, &message) {
            self.refuse(&from.to_string(), problem);
            return Ok(());
        }
        match message {
            Message::Ack(mut reports) => {
                for report in &mut reports {
                    self.output.add(take(&mut report.output))?;
                }
                self.reports.append(&mut reports);
                self.awaited.retain(|&other| other != node);
                if self.is_paused() {
                    self.at_quiescence(observer)?;
                }
            }
            Message::Output(items, instant) => {
                self.output.add(items)?;
                // No other node can have output from before the instant of one that runs alone.
                if self.sole_node == Some(node) && self.windows.is_none() {
                    self.watermark = self.watermark.max(instant);
                }
                self.outbox.push_back((node, Message::Ack(Vec::new())));
            }
            Message::Closed(mut closing) => {
                self.output.add(take(&mut closing.output))?;
                self.nodes[node as usize].has_closed = true;
                self.closings.push(*closing);
            }
            Message::Abort(why) => self.abort = Some(why),
            _ => {}
        }
        Ok(())
    }

    /// Checks that a node may send this message now, and that its contents make sense.
    #[inline]
    fn check(&self, node: NodeId, message: &Message) -> Checked {
        let model = &self.ladder.model;
        let is_open = || self.nodes.get(node as usize).is_some_and(|record| !record.has_closed);
        match message {
            Message::Ack(reports) => {
                require(self.awaited.contains(&node), "it acknowledges a command that was not sent")?;
                reports.iter().try_for_each(|report| {
                    checks::report(model, self.nodes.len(), &self.possible_times, report)
                })
            }
            Message::Output(items, _) => {
                require(is_open(), "it has output from a node that is not running")?;
                checks::output(model, items)
            }
            Message::Closed(closing) => {
                require(self.is_closing() && is_open(), "it answers a `Close` that was not sent")?;
                checks::closing(model, closing)
            }
            _ => Ok(()),
        }
    }

    /// Aborts the run because of a message that makes no sense.
    #[cold]
    fn refuse(&mut self, sender: &str, problem: &str) {
        self.end = Some(End::Error);
        self.abort.get_or_insert_with(|| format!("{sender} sent a message that makes no sense: {problem}"));
    }

    /// Whether [`Self::deliver`] may have anything to hand over.
    pub fn has_output(&self) -> bool {
        self.output.has_any_before(self.watermark)
    }

    /// Hands over the output that is complete. Send the director's messages first, so that the nodes can
    /// work meanwhile.
    #[inline]
    pub fn deliver(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        self.output.deliver(&self.ladder.model, self.watermark, observer)
    }

    /// Has the run pause at the first quiescence at which it has made this many iterations. With 0 that is
    /// the next quiescence, and with `u64::MAX` none.
    pub fn pause_at(&mut self, iterations: u64) {
        self.pause_at = iterations;
    }

    /// Whether the run is quiescent and waits for [`Self::resume`].
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.awaited.is_empty() && self.end.is_none()
    }

    /// Commands the next rung or window, if the run is paused.
    #[inline]
    pub fn resume(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        if self.is_paused() && self.windows.is_some() {
            self.open_window();
        }
        // No node has a part in a rung in which only a timed event falls due, so the next follows at once.
        while self.is_paused() {
            let time = self.ladder.instant.time;
            let horizon = self.ladder.model.horizon();
            let rung = self.ladder.climb(horizon);
            if !self.ladder.metro.transitions.is_empty() {
                self.deliver(observer)?;
                self.output.trace(&self.ladder.model, time, &mut self.ladder.metro.transitions, observer)?;
            }
            match rung {
                Ok(_) if self.ladder.instant.time < time => {
                    self.refuse("a node", "it asks to be woken in the past")
                }
                Ok(rung) => self.take_rung(rung),
                Err(Halt::End(end)) => self.close(end, time),
                Err(Halt::Horizon(_)) => self.close(End::StopTime, horizon - 1),
            }
        }
        Ok(())
    }

    /// Ends the run: in order if it is paused, and otherwise as [`Self::interrupt`] does.
    pub fn stop(&mut self) {
        let end = if self.ladder.failure.is_some() { End::Error } else { End::Stopped };
        if self.is_paused() { self.close(end, self.ladder.instant.time) } else { self.interrupt() }
    }

    /// Ends the run without waiting for quiescence, unless it is ending already.
    pub fn interrupt(&mut self) {
        if self.end.is_none() {
            self.close(End::Interrupted, self.ladder.instant.time);
        }
    }

    /// Whether no more messages are needed, so that [`Self::finish`] can be called.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.closings.len() == self.nodes.len() || self.abort.is_some()
    }

    /// Whether a node has given up, or has sent a message that makes no sense.
    pub fn is_aborted(&self) -> bool {
        self.abort.is_some()
    }

    /// Whether the run's end has been decided. The nodes' last messages may be yet to come.
    pub fn is_closing(&self) -> bool {
        self.end.is_some()
    }

    /// Whether the run was ended from outside the model, at a point that another attempt would not share.
    pub fn is_cut_short(&self) -> bool {
        self.end == Some(End::Interrupted) || self.abort.is_some()
    }

    /// Takes the list of the forks that an explorer's run has passed.
    pub fn take_path(&mut self) -> Path {
        self.ladder.take_path()
    }

    /// Hands over the last output, which [`Self::finish`] otherwise does. What islands did beyond a failure
    /// is dropped, and so after an interrupt is what they did ahead of the slowest.
    pub fn deliver_rest(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        if self.abort.is_none() && self.end != Some(End::Error) {
            self.watermark = match &self.windows {
                Some(windows) if self.is_cut_short() => windows.last_watermark(),
                _ => Instant::NEVER,
            };
        }
        self.deliver(observer)
    }

    /// Hands over the last output and gives the outcome. Call this once the run [`Self::is_over`].
    pub fn finish(mut self, observer: &mut dyn Observer) -> io::Result<Outcome> {
        self.deliver_rest(observer)?;
        if let Some(why) = self.abort.take() {
            return Ok(self.abandon(why));
        }
        let mut ending = self.ending();
        let model = &self.ladder.model;
        let island_failure = self.windows.as_mut().and_then(Windows::take_failure);
        if let Some(failure) = island_failure.or(self.ladder.failure) {
            let time = model.resolution.time(ending.time);
            let error = format!("`{}` failed at time {time}: {}", model.name(failure.actor), failure.message);
            return Ok(Outcome::failed(model, ending, error));
        }
        let mut all = self.closings.into_iter().reduce(Closing::join).unwrap_or_default();
        // Islands have their own solvers, which have done this already.
        if self.windows.is_none() {
            self.ladder.metro.complete(model, &mut all, |_| true);
        }
        // An interrupt finds nodes wherever they have come to.
        ending.time = ending.time.max(all.time);
        if let Some((actor, why)) = all.finish_errors.iter().min() {
            let error = format!("`{}` failed as the run ended: {why}", model.name(*actor));
            return Ok(Outcome::failed(model, ending, error));
        }
        for report in self.reports {
            self.level_totals.add(report.total_changes);
        }
        self.level_totals.add(take(&mut all.total_changes));
        self.level_totals.apply_until(Ticks::MAX, model.warmup);
        all.totals.extend(self.level_totals.by_name);
        Ok(Outcome::new(model, ending, all))
    }

    /// Gives the outcome of a run that its nodes can no longer finish. Output that has not been delivered
    /// is dropped.
    pub fn abandon(self, error: String) -> Outcome {
        Outcome::failed(&self.ladder.model, self.ending(), error)
    }

    fn ending(&self) -> Ending {
        Ending {
            end: self.end.unwrap_or(End::Interrupted),
            time: self.ladder.instant.time,
            output_hash: self.output.hash(),
            census: self.census(),
            iterations: self.iterations(),
            events: self.output.events,
        }
    }

    /// Applies the reports, which are now all there, and goes on unless the run is to pause.
    #[inline]
    fn at_quiescence(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        if let Err(problem) = self.apply_reports() {
            self.refuse("a node", problem);
            return Ok(());
        }
        match &self.windows {
            Some(windows) => {
                self.watermark = windows.watermark();
                self.ladder.instant = Instant::at(windows.time());
            }
            None => self.watermark = self.ladder.instant.next(),
        }
        // The run may end at this time, and what actors then record as they unwind must be sorted together.
        self.watermark = self.watermark.min(Instant::after_all_at(self.ladder.instant.time));
        self.level_totals.apply_until(self.watermark.time, self.ladder.model.warmup);
        if self.iterations() < self.pause_at { self.resume(observer) } else { Ok(()) }
    }

    #[inline]
    fn apply_reports(&mut self) -> Checked {
        self.reports.sort_unstable_by_key(|report| (report.node, report.number));
        for Report { node, number, status, counts, total_changes, .. } in self.reports.drain(..) {
            let record = &mut self.nodes[node as usize];
            record.reports += 1;
            require(number == record.reports, "one of its reports is missing or repeated")?;
            record.counts = counts;
            record.owes_report = false;
            self.level_totals.add(total_changes);
            match &mut self.windows {
                Some(windows) => windows.take_status(node, status),
                None => self.ladder.take_status(node, status),
            }
        }
        // A node that did not report would seem to have the same work still, and be commanded for ever.
        require(
            self.nodes.iter().all(|record| !record.owes_report),
            "a command is acknowledged without a report",
        )
    }

    /// Commands the nodes that have a part in the rung which the ladder has just taken. The others hear
    /// nothing of it.
    #[inline]
    fn take_rung(&mut self, rung: Rung) {
        let instant = self.ladder.instant;
        for (node, state) in (0..).zip(&mut self.ladder.node_states) {
            if state.pending.takes_part(rung, instant.time) || !state.decisions.is_empty() {
                self.parts.push((node, take(&mut state.decisions)));
            }
        }
        let delegation = match self.parts[..] {
            [(node, _)] if rung != Rung::Start && self.iterations() < self.pause_at => {
                self.ladder.delegation(node, self.ladder.model.horizon())
            }
            _ => None,
        };
        let delegation =
            delegation.map(|delegation| Delegation { until_output: self.is_prompt, ..delegation });
        let last_delegated = delegation.map_or(0, |delegation| delegation.horizon.saturating_sub(1));
        self.possible_times = instant.time..=instant.time.max(last_delegated);
        self.command(Directive::Rung(rung, instant, delegation));
    }

    fn open_window(&mut self) {
        let Some(windows) = &self.windows else { return };
        let is_backlogged = self.output.is_backlogged() || self.level_totals.is_backlogged();
        match windows.open(&self.ladder.model, is_backlogged, |node| self.parts.push((node, Vec::new()))) {
            NextWindow::Until(end) => {
                // An island that a batch sets to work reports from wherever an earlier window left it.
                self.possible_times = 0..=self.ladder.model.horizon() - 1;
                self.command(Directive::Window(end));
            }
            NextWindow::RunEnds(end, time) => self.close(end, time),
        }
    }

    /// Sends a command to the nodes in `parts`.
    #[inline]
    fn command(&mut self, directive: Directive) {
        let mut commanded = NodeSet::default();
        for &(node, _) in &self.parts {
            commanded.insert(node);
            self.nodes[node as usize].owes_report = true;
        }
        self.sole_node = if let [(node, _)] = self.parts[..] { Some(node) } else { None };
        directive.spread(&commanded, &mut self.parts, |node, command| {
            self.outbox.push_back((node, command));
            self.awaited.push(node);
        });
    }

    /// Tells every node that the run is over.
    #[cold]
    fn close(&mut self, end: End, time: Ticks) {
        self.end = Some(end);
        self.ladder.instant = Instant::after_all_at(time);
        self.ladder.close(end, time);
        for (node, state) in (0..).zip(&mut self.ladder.node_states) {
            let decisions = take(&mut state.decisions);
            self.outbox.push_back((node, Message::Close { time, end, decisions }));
        }
    }
}
