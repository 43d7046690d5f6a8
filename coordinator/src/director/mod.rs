//! The coordinator's side of the protocol, as a state machine: messages go in and come out.

mod saving;

use std::collections::VecDeque;
use std::io;
use std::mem::take;
use std::ops::RangeInclusive;

use tryst_common::model::NodeId;
use tryst_common::node_set::NodeSet;
use tryst_common::progress::Progress;
use tryst_common::results::{Closing, End};
use tryst_common::rungs::{Instant, Pending, Rung};
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::wire::{Address, Census, Command, Directive, Message, NodeCounts, Report};
use tryst_semantics::Clock;
use tryst_semantics::ladder::{Halt, Ladder};
use tryst_semantics::metro::Solver;
use tryst_semantics::monitor::Evaluate;

pub use self::saving::Reached;
use self::saving::Saving;
use crate::checks::{self, Checked, require};
use crate::iterations::IslandIterations;
use crate::node_tree::NodeTree;
use crate::observer::Observer;
use crate::outcome::{Ending, Outcome, conclude};
use crate::output::Output;
use crate::properties::Checker;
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
    /// How many commands it has given.
    commands: u64,
    /// How many nodes have had the present command, and have no report on it among those applied.
    unanswered: usize,
    /// The rungs in which each node has work, as of its last report. Islands leave it unused.
    pending: NodeTree<Pending>,
    /// The reports that have come since the last quiescence.
    reports: Vec<Report>,
    /// The numbers of active and of delayed processes, and the counts of all nodes, as of the last quiescence.
    census: [i64; 2],
    counts: NodeCounts,
    /// For each node: whether it has sent its last message.
    has_closed: Vec<bool>,
    output: Output,
    island_iterations: IslandIterations,
    level_totals: LevelTotals,
    /// The output before this instant is complete, and can be delivered.
    watermark: Instant,
    /// The run pauses at the first quiescence at which it has made this many iterations.
    pause_at: u64,
    /// How the run ends, from the moment that the director knows.
    end: Option<End>,
    /// See [`Self::overshot_end`].
    overshot_end: Option<(End, Instant)>,
    /// The last messages of the nodes that have closed.
    closings: Vec<Closing>,
    /// Why the run is over at once, without the nodes' last messages.
    abort: Option<String>,
    saving: Saving,
    outbox: VecDeque<(NodeId, Message)>,
}

impl Director {
    /// Starts a run, so that the first commands are ready to be polled. The nodes must have been given their
    /// shares of the same setup. `solvers` are the user's own, and there can be none if the nodes are islands.
    pub fn new(setup: &Setup, solvers: Vec<Box<dyn Solver>>) -> Self {
        let mut director = Self {
            ladder: match setup.islands {
                Some(_) => Ladder::above_islands(setup.model.clone(), setup.nodes),
                None => Ladder::new(setup.model.clone(), setup.nodes, &setup.placement, solvers),
            },
            windows: setup.islands.clone().map(|islands| Windows::new(setup, islands)),
            awaited: Vec::new(),
            sole_node: None,
            possible_times: 0..=0,
            commands: 0,
            unanswered: 0,
            pending: NodeTree::new(setup.nodes, Pending::default()),
            reports: Vec::new(),
            census: [0; 2],
            counts: NodeCounts::default(),
            has_closed: vec![false; setup.nodes as usize],
            output: Output::default(),
            island_iterations: IslandIterations::default(),
            level_totals: LevelTotals::default(),
            watermark: Instant::default(),
            pause_at: u64::MAX,
            end: None,
            overshot_end: None,
            closings: Vec::new(),
            abort: None,
            saving: Saving::new(setup),
            outbox: VecDeque::new(),
        };
        match &setup.saved {
            Some(saved) => director.restore(setup, saved),
            None => director.start(),
        }
        director
    }

    fn start(&mut self) {
        self.plan_pause();
        match self.windows {
            Some(_) => self.open_window(),
            None => self.take_rung(Rung::Start),
        }
    }

    /// Has [`Self::progress`] measure the time spent solving, by this clock.
    pub fn set_clock(&mut self, clock: Clock) {
        self.ladder.set_clock(clock);
    }

    /// Has the model's properties checked, with this evaluator of their conditions. Call it before the run goes on.
    pub fn check_properties(&mut self, setup: &Setup, evaluate: Box<Evaluate>) {
        match Checker::new(&setup.model, evaluate, setup.saved.as_ref().map(|saved| &*saved.monitor)) {
            Ok(checker) => self.output.checker = Some(Box::new(checker)),
            Err(error) => self.saving.refuse(error.to_string()),
        }
    }

    /// Lets output that is too much for memory be sorted in files from this store. Without one, all output
    /// that cannot be delivered yet stays in memory.
    pub fn set_spill_store(&mut self, store: SpillStore) {
        self.output.spill_store = Some(store);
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
        self.ladder.metro.iterations + self.island_iterations.iterations
    }

    fn events(&self) -> u64 {
        self.ladder.metro.events + self.island_iterations.events
    }

    fn census(&self) -> Census {
        let [active, delayed] = self.census.map(|count| count.max(0) as u64);
        Census { active, blocked: active.saturating_sub(delayed), delayed }
    }

    /// How the run ends if no process can ever go on.
    fn end_without_work(&self) -> End {
        if self.census().active == 0 { End::Finished } else { End::Deadlock }
    }

    /// The run's counts, as of the last quiescence.
    pub fn progress(&self) -> Progress {
        let Census { active, blocked, delayed } = self.census();
        let counts = self.counts;
        let islands_solving = counts.solve_micros as f64 / 1e6;
        Progress {
            time: self.time(),
            active,
            blocked,
            delayed,
            rungs: self.ladder.rungs.saturating_add(counts.rungs),
            time_deadlocks: self.ladder.time_deadlocks.saturating_add(counts.time_deadlocks),
            transfers: counts.transfers,
            remote_transfers: counts.remote_transfers,
            proposals: self.ladder.metro.proposals.saturating_add(counts.proposals),
            iterations: self.iterations(),
            events: self.events(),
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
                    self.island_iterations.add(take(&mut report.iterations));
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
                self.island_iterations.add(take(&mut closing.iterations));
                self.has_closed[node as usize] = true;
                self.closings.push(*closing);
            }
            Message::Abort(why) => self.abort = Some(why),
            Message::Saved(share) => self.take_share(node, share),
            Message::Restored(result) => self.take_restored(node, result),
            _ => {}
        }
        Ok(())
    }

    /// Checks that a node may send this message now, and that its contents make sense.
    #[inline]
    fn check(&self, node: NodeId, message: &Message) -> Checked {
        let model = &self.ladder.model;
        let is_open = || self.has_closed.get(node as usize) == Some(&false);
        match message {
            Message::Ack(reports) => {
                let is_commanded = self.awaited.contains(&node) && !self.saving.awaits_answers();
                require(is_commanded, "it acknowledges a command that was not sent")?;
                reports.iter().try_for_each(|report| {
                    checks::report(model, self.has_closed.len(), &self.possible_times, report)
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
            Message::Saved(_) | Message::Restored(_) => {
                let is_asked = self.awaited.contains(&node) && self.saving.is_answered_by(message);
                require(is_asked, "it answers a question about a checkpoint that was not asked")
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
        self.plan_pause();
        if self.is_paused() && self.windows.is_some() {
            self.open_window();
        }
        // No node has a part in a rung in which only a timed event falls due, so the next follows at once.
        while self.is_paused() && !self.is_saving() {
            let time = self.ladder.instant.time;
            let model = &self.ladder.model;
            let (last_horizon, horizon) = (model.horizon(), self.horizon());
            self.ladder.metro.lists_events =
                model.print_trace || model.print_debug || observer.wants_events();
            let rung = self.ladder.climb(self.pending.all(), horizon);
            if !self.ladder.metro.transitions.is_empty() {
                self.deliver(observer)?;
                self.output.trace(&self.ladder.model, time, &mut self.ladder.metro.transitions, observer)?;
            }
            match rung {
                Ok(_) if self.ladder.instant.time < time => {
                    self.refuse("a node", "it asks to be woken in the past")
                }
                Ok(rung) => self.take_rung(rung),
                Err(Halt::NoWork) => self.close(self.end_without_work(), time),
                Err(Halt::End(end)) => self.close(end, time),
                Err(Halt::Horizon(next)) if next < last_horizon => self.ask_for_shares(),
                Err(Halt::Horizon(_) | Halt::LastInstant) => self.close(End::StopTime, last_horizon - 1),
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
        self.closings.len() == self.has_closed.len() || self.abort.is_some()
    }

    /// If islands may have run past the end that `stop()` or `iterations` has set: that end, and its instant.
    /// This director then has no outcome. The run must be made again, with that as its setup's `known_end`.
    pub fn overshot_end(&self) -> Option<(End, Instant)> {
        self.overshot_end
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
        self.end.is_some_and(End::is_early) || self.abort.is_some()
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
        self.island_iterations.count_until(self.watermark, self.ladder.model.iterations);
        self.deliver(observer)
    }

    /// Hands over the last output and gives the outcome. Call this once the run [`Self::is_over`].
    pub fn finish(mut self, observer: &mut dyn Observer) -> io::Result<Outcome> {
        self.deliver_rest(observer)?;
        if let Some(why) = self.abort.take() {
            return Ok(self.abandon(why));
        }
        let ending = self.ending();
        let model = &self.ladder.model;
        let island_failure = self.windows.as_mut().and_then(Windows::take_failure);
        if let Some(failure) = island_failure.or(self.ladder.failure) {
            return Ok(conclude(model, ending, Some(failure), Closing::default()));
        }
        let mut all = self.closings.into_iter().reduce(Closing::join).unwrap_or_default();
        // Islands have their own solvers, which have done this already.
        if self.windows.is_none() {
            self.ladder.metro.complete(model, &mut all, |_| true);
        }
        for report in self.reports {
            self.level_totals.add(report.total_changes);
        }
        self.level_totals.add(take(&mut all.total_changes));
        self.level_totals.apply_until(Ticks::MAX, model.warmup);
        all.totals.extend(self.level_totals.by_name);
        Ok(conclude(model, ending, None, all))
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
            events: self.events(),
            monitor: self.output.checker.as_ref().map(|checker| checker.monitor.clone()),
            is_unfinished: self.end == Some(End::Stopped)
                && self.ladder.is_at_end_of_schedule()
                && !self.ladder.is_ending(),
        }
    }

    /// Applies the reports, which are now all there, and goes on unless the run is to pause.
    #[inline]
    fn at_quiescence(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        if let Err(problem) = self.apply_reports() {
            self.refuse("a node", problem);
            return Ok(());
        }
        match &mut self.windows {
            Some(windows) => {
                let (counted, limit) = (&mut self.island_iterations, self.ladder.model.iterations);
                counted.count_until(windows.watermark(), limit);
                if let Some(last) =
                    counted.last.filter(|_| limit.is_some_and(|limit| counted.iterations >= limit))
                {
                    windows.note_end(last, End::Iterations, None);
                }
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
        let order = |report: &Report| (report.order, report.nodes.first());
        self.reports.sort_unstable_by_key(order);
        require(self.reports.is_sorted_by(|a, b| order(a) < order(b)), "one of its reports is repeated")?;
        for report in self.reports.drain(..) {
            if report.order == (self.commands, 0) {
                self.unanswered = self.unanswered.wrapping_sub(report.nodes.count());
            }
            let Report { nodes, mut status, census_change, counts, total_changes, .. } = report;
            self.census = [0, 1].map(|count| self.census[count].saturating_add(census_change[count]));
            self.counts = self.counts.combine(counts, u64::saturating_add);
            self.level_totals.add(total_changes);
            if let Some(windows) = &mut self.windows {
                windows.take_status(&nodes, status);
                continue;
            }
            self.pending.set(&nodes, status.pending);
            self.ladder.follow(&status.instant);
            self.ladder.drop_contenders(&nodes);
            if let Some((node, input)) = nodes.first().zip(status.ladder_input.as_mut()) {
                self.ladder.take_input(node, input);
            }
        }
        // A node that did not report would seem to have the same work still, and be commanded for ever.
        require(self.unanswered == 0, "a command is acknowledged without a report")
    }

    /// Commands the nodes that have a part in the rung which the ladder has just taken. The others hear
    /// nothing of it.
    #[inline]
    fn take_rung(&mut self, rung: Rung) {
        let instant = self.ladder.instant;
        let mut nodes = self.pending.select(|pending| pending.takes_part(rung, instant.time));
        self.ladder.decisions.sort_by_key(|&(node, _)| node);
        for own in self.ladder.decisions.chunk_by(|a, b| a.0 == b.0) {
            nodes.insert(own[0].0..own[0].0 + 1);
        }
        let delegation = match nodes.only() {
            Some(node) if rung != Rung::Start && self.iterations() < self.pause_at => {
                self.ladder.delegation(self.pending.all_but(node), self.horizon())
            }
            _ => None,
        };
        let last_delegated = delegation.map_or(0, |delegation| delegation.horizon.saturating_sub(1));
        self.possible_times = instant.time..=instant.time.max(last_delegated);
        self.command(nodes, Directive::Rung(rung, instant, delegation));
    }

    fn open_window(&mut self) {
        let Some(windows) = &self.windows else { return };
        let is_backlogged = self.output.is_backlogged()
            || self.level_totals.is_backlogged()
            || self.island_iterations.is_backlogged();
        match windows.open(is_backlogged, self.end_without_work()) {
            NextWindow::Until(nodes, end, last) => {
                // An island that a batch sets to work reports from wherever an earlier window left it.
                self.possible_times = 0..=self.ladder.model.horizon() - 1;
                self.command(nodes, Directive::Window(end, last));
            }
            NextWindow::Paused => self.ask_for_shares(),
            NextWindow::RunEnds(end, time) => self.close(end, time),
            NextWindow::Overshot(end, instant) => {
                self.overshot_end = Some((end, instant));
                self.close(End::Interrupted, instant.time);
            }
        }
    }

    /// Sends these nodes a command, with the ladder's decisions.
    #[inline]
    fn command(&mut self, nodes: NodeSet, directive: Directive) {
        self.commands += 1;
        self.unanswered = nodes.count();
        self.sole_node = nodes.only();
        let decisions = take(&mut self.ladder.decisions);
        let mut command = Command {
            number: self.commands,
            directive,
            commanded: nodes.clone(),
            receivers: nodes,
            decisions,
        };
        command.pass_on(0, |node, command| {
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
        let mut by_node: Vec<_> = self.has_closed.iter().map(|_| Vec::new()).collect();
        for (node, decision) in self.ladder.decisions.drain(..) {
            by_node[node as usize].push(decision);
        }
        for (node, decisions) in (0..).zip(by_node) {
            self.outbox.push_back((node, Message::Close { time, end, decisions }));
        }
    }
}
