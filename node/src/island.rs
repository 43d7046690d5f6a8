//! An island: a node that is joined to other nodes only by links, which have latency. It has a ladder of its
//! own, and climbs that as far as each window of time from the coordinator allows.

use std::mem::take;
use std::time::Duration;

use tryst_common::results::{Closing, End};
use tryst_common::rungs::{Delegation, Pending, Rung, earliest};
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::{Decision, LadderInput, NodeCounts, NodeStatus};
use tryst_semantics::ladder::{Halt, Ladder};

use crate::executor::Executor;
use crate::kernel::Kernel;

pub struct Island {
    ladder: Ladder,
    state: State,
    /// It has work to do in its present window, and has not been recalled.
    pub is_climbing: bool,
}

#[derive(Clone, Copy)]
enum State {
    /// It has had no window yet.
    New,
    /// It has more to do at the time that it is at.
    Busy,
    /// It has done all that its window allows. Its next work is at this time, or only when a value arrives.
    Waiting(Option<Ticks>),
    Ended(End),
}

impl Island {
    pub fn new(setup: &Setup) -> Self {
        let ladder = Ladder::new(setup.model.clone(), 1, &[], Vec::new());
        Self { ladder, state: State::New, is_climbing: false }
    }

    /// Has its ladder time the solvers.
    pub fn set_clock(&mut self, clock: fn() -> Duration) {
        self.ladder.set_clock(clock);
    }

    /// Lets the island run up to, but not including, the time `end`.
    pub fn open_window(&mut self, executor: &mut Executor, end: Ticks) {
        let mut kernel = executor.kernel.borrow_mut();
        kernel.set_window_end(end);
        kernel.set_delegation(None);
        if let State::New = self.state {
            kernel.enter(self.ladder.instant);
            kernel.take_rung(Rung::Start, Vec::new());
        }
        if !matches!(self.state, State::Ended(_)) {
            self.state = State::Busy;
            self.is_climbing = true;
        }
    }

    /// Runs processes and takes rungs, within a budget. With `until_output`, the window closes after the first
    /// model time that has output.
    pub fn work(&mut self, executor: &mut Executor, mut budget: usize, until_output: bool) {
        while self.is_climbing {
            budget = executor.run(budget);
            if executor.kernel.borrow().has_work() || executor.is_interrupted() {
                return;
            }
            self.climb(executor, until_output);
            if budget == 0 {
                return;
            }
        }
    }

    /// At quiescence: takes the next rung, or stops climbing if the window has none.
    fn climb(&mut self, executor: &mut Executor, until_output: bool) {
        let ladder = &mut self.ladder;
        let mut kernel = executor.kernel.borrow_mut();
        ladder.take_status(0, kernel.status());
        let mut window_end = kernel.window_end();
        if until_output && kernel.has_output() {
            window_end = window_end.min(ladder.instant.time + 1);
            kernel.set_window_end(window_end);
        }
        self.state = match ladder.climb(window_end) {
            Ok(rung) => {
                kernel.enter(ladder.instant);
                for (_, actor, event, _) in ladder.metro.transitions.drain(..) {
                    kernel.add_output(0, actor, event, Value::Nil);
                }
                let delegation = ladder.delegation(0, window_end);
                kernel.set_delegation(delegation.map(|delegation| Delegation { until_output, ..delegation }));
                return kernel.take_rung(rung, take(&mut ladder.node_states[0].decisions));
            }
            Err(Halt::Horizon(time)) => State::Waiting(Some(time)),
            Err(Halt::End(End::Finished | End::Deadlock)) => State::Waiting(None),
            Err(Halt::End(end)) => State::Ended(end),
        };
        self.is_climbing = false;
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
        take(&mut self.ladder.node_states[0].decisions)
    }

    /// Adds what only its solvers know, such as the events that still wait, to the node's last message.
    pub fn complete(&self, kernel: &Kernel, closing: &mut Closing) {
        self.ladder.metro.complete(&self.ladder.model, closing, |actor| kernel.is_own(actor));
    }
}
