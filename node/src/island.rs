//! An island: a node that is joined to other nodes only by links, which have latency. It has a ladder of its
//! own, and climbs that as far as each window of time from the coordinator allows.

use std::mem::take;
use std::time::Duration;

use anyhow::Result;
use tryst_common::model::NodeId;
use tryst_common::results::{Closing, End, IterationCount};
use tryst_common::rungs::{Delegation, Instant, Pending, Rung, earliest};
use tryst_common::saved::Pieces;
use tryst_common::setup::{Islands, Setup, SharedTime};
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::{Decision, LadderInput, NodeCounts, NodeStatus};
use tryst_semantics::ladder::{Halt, Ladder};

use crate::executor::Executor;
use crate::kernel::Kernel;

pub struct Island {
    node: NodeId,
    islands: Islands,
    is_only_island: bool,
    ladder: Ladder,
    state: State,
    /// The end of its last window.
    window_end: SharedTime,
    /// It has work to do in its present window, and has not been recalled.
    pub is_climbing: bool,
    /// Its iterations since its last report.
    iterations: Vec<IterationCount>,
    /// The ladder's counts of iterations and events, as far as those have gone into `iterations`.
    counted: (u64, u64),
}

#[derive(Clone, Copy)]
enum State {
    /// It has had no window yet.
    New,
    /// It has more to do at the time that it is at.
    Busy,
    /// It has done all that its window allows. Its next work is at this time, or only when a value arrives.
    Waiting(Option<Ticks>),
    /// It has done all that comes before the run's end, which another island has found.
    CaughtUp,
    Ended(End),
}

impl Island {
    pub fn new(node: NodeId, setup: &Setup, islands: Islands) -> Result<Self> {
        let mut ladder = Ladder::new(setup.model.clone(), 1, &[], Vec::new());
        if !islands.lists_events {
            ladder.metro.only_count_events(&setup.model);
        }
        if let Some(saved) = &setup.saved {
            ladder.restore(saved, setup.edits_of(saved))?;
        }
        let counted = (ladder.metro.iterations, ladder.metro.events);
        Ok(Self {
            node,
            islands,
            is_only_island: setup.nodes == 1,
            ladder,
            state: State::New,
            window_end: 0,
            is_climbing: false,
            iterations: Vec::new(),
            counted,
        })
    }

    /// Adds what its own ladder holds to a checkpoint.
    pub fn save(&self, pieces: &mut Pieces) -> Result<()> {
        self.ladder.save(pieces)
    }

    /// Has its ladder time the solvers.
    pub fn set_clock(&mut self, clock: fn() -> Duration) {
        self.ladder.set_clock(clock);
    }

    /// Lets the island run up to, but not including, the time `end`, and no further than the instant `last`.
    pub fn open_window(&mut self, executor: &mut Executor, end: SharedTime, last: Option<Instant>) {
        self.window_end = end;
        self.ladder.last_instant = last.unwrap_or(Instant::NEVER);
        let limit = self.ladder.model.horizon().min(self.ladder.last_instant.time.saturating_add(1));
        let mut kernel = executor.kernel.borrow_mut();
        kernel.set_window_end(self.islands.own_time(self.node, end).min(limit));
        kernel.set_delegation(None);
        if let State::New = self.state {
            kernel.enter(self.ladder.instant);
            kernel.take_rung(Rung::Start, &mut Vec::new());
        }
        if !matches!(self.state, State::Ended(_)) {
            self.state = State::Busy;
            self.is_climbing = true;
        }
    }

    /// Runs processes and takes rungs, within a budget. With `until_output`, it stops climbing as soon as it has
    /// left an instant that has output.
    pub fn work(&mut self, executor: &mut Executor, budget: usize, until_output: bool) {
        if self.is_climbing {
            executor.run_island(budget, |kernel| self.climb(kernel, until_output));
        }
    }

    /// At quiescence: takes the next rung, and says whether to go on climbing.
    #[inline(never)]
    fn climb(&mut self, kernel: &mut Kernel, until_output: bool) -> bool {
        let pending = kernel.inform(&mut self.ladder);
        let must_report = until_output && kernel.has_output();
        let window_end = kernel.window_end();
        let rung = match self.ladder.climb(pending, window_end) {
            Ok(rung) => rung,
            Err(halt) => {
                self.state = match halt {
                    Halt::Horizon(time) => State::Waiting(Some(time)),
                    Halt::LastInstant => State::CaughtUp,
                    Halt::NoWork => State::Waiting(None),
                    Halt::End(end) => State::Ended(end),
                };
                self.is_climbing = false;
                return false;
            }
        };
        kernel.begin_instant(self.ladder.instant);
        if self.ladder.metro.iterations != self.counted.0 {
            self.note_iteration(kernel);
        }
        let delegation = self.ladder.delegation(Pending::default(), window_end);
        kernel.set_delegation(delegation.map(|delegation| Delegation { until_output, ..delegation }));
        kernel.take_rung(rung, &mut self.ladder.decisions);
        self.is_climbing = !must_report;
        self.is_climbing
    }

    #[inline]
    fn note_iteration(&mut self, kernel: &mut Kernel) {
        let Ladder { metro, instant, .. } = &mut self.ladder;
        let events = metro.events - self.counted.1;
        self.counted = (metro.iterations, metro.events);
        match self.iterations.last_mut() {
            Some(last) if self.is_only_island => {
                last.instant = *instant;
                last.iterations += 1;
                last.events += events;
            }
            _ => self.iterations.push(IterationCount { instant: *instant, iterations: 1, events }),
        }
        if !metro.transitions.is_empty() {
            for (_, actor, event, _) in metro.transitions.drain(..) {
                kernel.add_output(0, actor, event, Value::Nil);
            }
        }
    }

    /// The islands with this lag that wake before the time which this gives will all have work in the next window.
    pub fn next_window_reach(&self, node: NodeId) -> (SharedTime, Ticks) {
        let reach = self.window_end.saturating_add(self.islands.lookahead.into());
        // After a window without a limit, no more can be said than that equal times go together.
        (
            self.islands.lag(node),
            if reach == SharedTime::MAX { 0 } else { self.islands.own_time(node, reach) },
        )
    }

    /// Its iterations since the last call.
    pub fn take_iterations(&mut self) -> Vec<IterationCount> {
        take(&mut self.iterations)
    }

    /// The status for the coordinator, which needs only to know when the island next has work, or how it has ended.
    pub fn status(&self, kernel: &Kernel) -> NodeStatus {
        let partial_status = kernel.partial_status();
        let (pending, ladder_input) = match self.state {
            State::New | State::Busy => (Pending { round: true, ..Pending::default() }, None),
            // Values that have arrived since it stopped may wake it sooner.
            State::Waiting(wake) => {
                (Pending { wake: earliest(wake, partial_status.pending.wake), ..Pending::default() }, None)
            }
            State::CaughtUp => (Pending::default(), None),
            State::Ended(end) => {
                let ladder_input = LadderInput {
                    end: Some(end),
                    failure: self.ladder.failure.clone(),
                    ..LadderInput::default()
                };
                (Pending::default(), Some(Box::new(ladder_input)))
            }
        };
        NodeStatus { pending, ladder_input, ..partial_status }
    }

    /// Adds what its own ladder has counted to the kernel's counts.
    pub fn add_to(&self, counts: &mut NodeCounts) {
        counts.rungs += self.ladder.rungs;
        counts.time_deadlocks += self.ladder.time_deadlocks;
        counts.proposals = self.ladder.metro.proposals;
        counts.solve_micros = self.ladder.solve_time().as_micros() as u64;
    }

    /// Ends its ladder at the time `last`, and gives the schedulers' final reports to their processors.
    pub fn close(&mut self, end: End, last: Ticks) -> Vec<Decision> {
        self.ladder.close(end, last);
        self.ladder.decisions.drain(..).map(|(_, decision)| decision).collect()
    }

    /// Adds what only its solvers know, such as the events that still wait, to the node's last message.
    pub fn complete(&self, kernel: &Kernel, closing: &mut Closing) {
        self.ladder.metro.complete(&self.ladder.model, closing, |actor| kernel.is_own(actor));
    }
}
