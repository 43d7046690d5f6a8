//! The coordinator's side of the protocol. Messages go in and come out; it does no network I/O.

use std::collections::VecDeque;
use std::io;
use std::mem::take;

use tryst_common::model::NodeId;
use tryst_common::progress::Progress;
use tryst_common::results::{Closing, End};
use tryst_common::rungs::{Delegation, Instant, Rung};
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::wire::{Address, Census, Decision, Message, NodeSet, Report, Task, Totals};
use tryst_semantics::ladder::steering::Path;
use tryst_semantics::ladder::{Halt, Ladder};
use tryst_semantics::metro::Solver;

use crate::observer::Observer;
use crate::outcome::{Ending, Outcome};
use crate::output::Output;
use crate::totals::LevelTotals;
use crate::windows::Windows;

pub struct Director {
    ladder: Ladder,
    /// If the nodes are islands, these take the ladder's place.
    windows: Option<Windows>,
    /// Commands not yet acknowledged. At zero, every node is idle and no message is travelling.
    deficit: usize,
    /// The only node that was commanded.
    alone: Option<NodeId>,
    parts: Vec<(NodeId, Vec<Decision>)>,
    reports: Vec<Report>,
    totals: Vec<Totals>,
    output: Output,
    level_totals: LevelTotals,
    /// Output before this stage can be delivered.
    watermark: Instant,
    /// It pauses at the first quiescence with at least this many iterations.
    pause_at: u64,
    is_prompt: bool,
    end: Option<End>,
    closings: Vec<Closing>,
    /// Why a node cannot go on. The run is then over at once.
    abort: Option<String>,
    outbox: VecDeque<(NodeId, Message)>,
}

impl Director {
    /// The nodes must have been given the same setup. Islands cannot have solvers of the user's own.
    pub fn new(setup: &Setup, solvers: Vec<Box<dyn Solver>>) -> Self {
        let mut director = Self {
            ladder: Ladder::new(setup.model.clone(), setup.nodes, &setup.placement, solvers),
            windows: setup.lookahead.map(|lookahead| Windows::new(setup.nodes, lookahead)),
            deficit: 0,
            alone: None,
            parts: Vec::new(),
            reports: Vec::new(),
            totals: vec![Totals::default(); setup.nodes as usize],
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

    #[inline]
    pub fn poll_message(&mut self) -> Option<(NodeId, Message)> {
        self.outbox.pop_front()
    }

    pub fn time(&self) -> f64 {
        self.ladder.model.resolution.time(self.ladder.instant.time)
    }

    pub fn iterations(&self) -> u64 {
        self.ladder.metro.iterations + self.output.island_iterations
    }

    fn census(&self) -> Census {
        self.windows.as_ref().map_or_else(|| self.ladder.census(), Windows::census)
    }

    /// As of the last quiescence.
    pub fn progress(&self) -> Progress {
        let (Census { active, blocked, delayed }, ladder) = (self.census(), &self.ladder);
        let sum = |figure: fn(&Totals) -> u64| self.totals.iter().map(figure).sum::<u64>();
        Progress {
            time: self.time(),
            active,
            blocked,
            delayed,
            rungs: ladder.rungs + sum(|totals| totals.rungs),
            time_deadlocks: ladder.time_deadlocks + sum(|totals| totals.time_deadlocks),
            transfers: sum(|totals| totals.transfers),
            remote_transfers: sum(|totals| totals.remote_transfers),
            proposals: ladder.metro.proposals + sum(|totals| totals.proposals),
            iterations: self.iterations(),
            events: self.output.events,
            solve_seconds: ladder.metro.solving.unwrap_or_default().as_secs_f64()
                + sum(|totals| totals.solve_micros) as f64 / 1e6,
        }
    }

    /// Has [`Self::progress`] measure the time spent solving.
    pub fn time_solvers(&mut self) {
        self.ladder.metro.solving.get_or_insert_default();
    }

    /// Has a node that goes on by itself come back with any output, so that an observer can pause the run there.
    pub fn be_prompt(&mut self) {
        self.is_prompt = true;
    }

    /// The errors are the observer's, and those of sorting output on disk.
    #[inline]
    pub fn handle(&mut self, from: Address, message: Message, observer: &mut dyn Observer) -> io::Result<()> {
        match (message, from) {
            (Message::Ack(mut reports), _) => {
                reports.iter_mut().try_for_each(|report| self.output.add(take(&mut report.lines)))?;
                self.reports.append(&mut reports);
                self.deficit -= 1;
                if self.is_paused() {
                    self.at_quiescence(observer)?;
                }
            }
            (Message::Output(lines, stage), Address::Node(node)) => {
                self.output.add(lines)?;
                if self.alone == Some(node) && self.windows.is_none() {
                    self.watermark = self.watermark.max(stage);
                }
                self.outbox.push_back((node, Message::Ack(Vec::new())));
            }
            (Message::Closed(mut closing), _) => {
                self.output.add(take(&mut closing.lines))?;
                self.closings.push(*closing);
            }
            (Message::Abort(why), _) => self.abort = Some(why),
            _ => {}
        }
        Ok(())
    }

    pub fn has_output(&self) -> bool {
        self.output.has_any_before(self.watermark)
    }

    /// Hands over the output that is complete. If its messages are sent first, the nodes work meanwhile.
    #[inline]
    pub fn deliver(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        self.output.deliver(&self.ladder.model, self.watermark, observer)
    }

    /// Has it pause at the first quiescence after this many iterations: with 0 the next, with `u64::MAX` never.
    pub fn pause_at(&mut self, iterations: u64) {
        self.pause_at = iterations;
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.deficit == 0 && self.end.is_none()
    }

    /// Takes the next rung, if it is paused.
    #[inline]
    pub fn resume(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        if self.is_paused() && self.windows.is_some() {
            self.open_window();
        }
        // When only a timed event falls due no node has a part, and all are still quiescent.
        while self.is_paused() {
            let (time, horizon) = (self.ladder.instant.time, self.ladder.model.horizon());
            let rung = self.ladder.climb(horizon);
            if !self.ladder.metro.transitions.is_empty() {
                self.deliver(observer)?;
                self.output.trace(&self.ladder.model, time, &mut self.ladder.metro.transitions, observer)?;
            }
            match rung {
                Ok(rung) => self.take_rung(rung),
                Err(Halt::End(end)) => self.close(end, time),
                Err(Halt::Horizon(_)) => self.close(End::StopTime, horizon - 1),
            }
        }
        Ok(())
    }

    /// Ends the run: in order if it is paused, and otherwise without waiting for quiescence.
    pub fn stop(&mut self) {
        let end = if self.ladder.failure.is_some() { End::Error } else { End::Stopped };
        if self.is_paused() { self.close(end, self.ladder.instant.time) } else { self.interrupt() }
    }

    pub fn interrupt(&mut self) {
        if self.end.is_none() {
            self.close(End::Interrupted, self.ladder.instant.time);
        }
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.closings.len() == self.totals.len() || self.abort.is_some()
    }

    pub fn is_aborted(&self) -> bool {
        self.abort.is_some()
    }

    pub fn is_closing(&self) -> bool {
        self.end.is_some()
    }

    /// Whether it was ended from outside the model, at a point that no other attempt would share.
    pub fn is_cut_short(&self) -> bool {
        self.end == Some(End::Interrupted) || self.abort.is_some()
    }

    /// Where a run under an explorer's schedule has forked.
    pub fn take_path(&mut self) -> Path {
        self.ladder.metro.steering.as_mut().map(|steering| take(&mut steering.path)).unwrap_or_default()
    }

    /// The part of [`Self::finish`] that hands over the last output. What islands did beyond a failure is
    /// dropped, and after an interrupt what they did ahead of the slowest.
    pub fn deliver_rest(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        if self.abort.is_none() && self.end != Some(End::Error) {
            let interrupted = self.windows.as_ref().filter(|_| self.is_cut_short());
            self.watermark = interrupted.map_or(Instant::NEVER, Windows::last_watermark);
        }
        self.deliver(observer)
    }

    /// Call this once the run [`Self::is_over`].
    pub fn finish(mut self, observer: &mut dyn Observer) -> io::Result<Outcome> {
        self.deliver_rest(observer)?;
        if let Some(why) = self.abort.take() {
            return Ok(self.abandon(why));
        }
        let (mut ending, failure) = (self.ending(), self.windows.as_mut().and_then(Windows::take_failure));
        let model = &self.ladder.model;
        if let Some(failure) = failure.or(self.ladder.failure) {
            let (actor, now) = (model.name(failure.actor), model.resolution.time(ending.time));
            return Ok(Outcome::failed(
                model,
                ending,
                format!("`{actor}` failed at time {now}: {}", failure.message),
            ));
        }
        let mut all = self.closings.into_iter().reduce(Closing::join).unwrap_or_default();
        if self.windows.is_none() {
            self.ladder.metro.complete(model, &mut all, |_| true);
        }
        // An interrupt finds nodes wherever they have come to.
        ending.time = ending.time.max(all.time);
        if let Some((actor, objection)) = all.objections.iter().min() {
            let error = format!("`{}` failed as the run ended: {objection}", model.name(*actor));
            return Ok(Outcome::failed(model, ending, error));
        }
        self.reports.drain(..).for_each(|report| self.level_totals.add(report.total_changes));
        self.level_totals.add(take(&mut all.total_changes));
        self.level_totals.apply_until(Ticks::MAX, model.warmup);
        all.totals.extend(self.level_totals.by_name);
        Ok(Outcome::new(model, ending, all))
    }

    /// Ends a run whose nodes can no longer finish it. The unfinished instant's output is dropped.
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

    #[inline]
    fn at_quiescence(&mut self, observer: &mut dyn Observer) -> io::Result<()> {
        self.reports.sort_unstable_by_key(|report| (report.node, report.number));
        for Report { node, status, totals, total_changes, .. } in self.reports.drain(..) {
            self.level_totals.add(total_changes);
            self.totals[node as usize] = totals;
            match &mut self.windows {
                Some(windows) => windows.hear(node, status),
                None => self.ladder.hear(node, status),
            }
        }
        match &self.windows {
            Some(windows) => {
                (self.watermark, self.ladder.instant) = (windows.watermark(), Instant::at(windows.time()))
            }
            None => self.watermark = self.ladder.instant.next(),
        }
        // What unwinding actors record comes last, from all nodes together.
        self.watermark = self.watermark.min(Instant::after_all_at(self.ladder.instant.time));
        self.level_totals.apply_until(self.watermark.time, self.ladder.model.warmup);
        if self.iterations() < self.pause_at { self.resume(observer) } else { Ok(()) }
    }

    /// A node with no part in the rung hears nothing of it.
    #[inline]
    fn take_rung(&mut self, rung: Rung) {
        let instant = self.ladder.instant;
        for (node, node_state) in (0..).zip(&mut self.ladder.node_states) {
            if node_state.pending.takes_part(rung, instant.time) || !node_state.decisions.is_empty() {
                self.parts.push((node, take(&mut node_state.decisions)));
            }
        }
        let delegation = match self.parts[..] {
            [(node, _)] if rung != Rung::Start && self.iterations() < self.pause_at => {
                self.ladder.delegation(node, self.ladder.model.horizon())
            }
            _ => None,
        };
        self.command(Task::Rung(
            rung,
            instant,
            delegation.map(|delegation| Delegation { until_output: self.is_prompt, ..delegation }),
        ));
    }

    fn open_window(&mut self) {
        let Some(windows) = &self.windows else { return };
        let is_backlogged = self.output.is_backlogged() || self.level_totals.is_backlogged();
        match windows.open(&self.ladder.model, is_backlogged, |node| self.parts.push((node, Vec::new()))) {
            Ok(end) => self.command(Task::Window(end)),
            Err((end, time)) => self.close(end, time),
        }
    }

    #[inline]
    fn command(&mut self, task: Task) {
        let mut commanded = NodeSet::default();
        self.parts.iter().for_each(|&(node, _)| commanded.insert(node));
        self.alone = if let [(node, _)] = self.parts[..] { Some(node) } else { None };
        task.spread(&commanded, &mut self.parts, |node, command| {
            self.outbox.push_back((node, command));
            self.deficit += 1;
        });
    }

    #[cold]
    fn close(&mut self, end: End, time: Ticks) {
        (self.end, self.ladder.instant) = (Some(end), Instant::after_all_at(time));

        self.ladder.close(end, time);
        for (node, node_state) in (0..).zip(&mut self.ladder.node_states) {
            self.outbox
                .push_back((node, Message::Close { time, end, decisions: take(&mut node_state.decisions) }));
        }
    }
}
