//! A node whose actors only links join to other nodes. It has a ladder of its own, and climbs that
//! as far as each window allows.

use std::mem::take;

use tryst_common::results::{Closing, End};
use tryst_common::rungs::{Delegation, Pending, Rung, earliest};
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::{Decision, LadderInput, NodeStatus, Totals};
use tryst_semantics::ladder::{Halt, Ladder};

use crate::executor::Executor;
use crate::kernel::Kernel;

pub struct Island {
    ladder: Ladder,
    state: State,
    /// It has a window, and work in it.
    pub is_climbing: bool,
}

#[derive(Clone, Copy)]
enum State {
    New,
    /// It has more to do at the time that it is at.
    Busy,
    Waiting(Option<Ticks>),
    Ended(End),
}

impl Island {
    pub fn new(setup: &Setup) -> Self {
        let mut ladder = Ladder::new(setup.model.clone(), 1, &[], Vec::new());
        static START: std::sync::LazyLock<std::time::Instant> =
            std::sync::LazyLock::new(std::time::Instant::now);
        ladder.set_clock(|| START.elapsed());
        Self { ladder, state: State::New, is_climbing: false }
    }

    pub fn open_window(&mut self, executor: &mut Executor, end: Ticks) {
        let mut kernel = executor.kernel.borrow_mut();
        (kernel.window_end, kernel.delegation) = (end, None);
        if let State::New = self.state {
            kernel.enter(self.ladder.instant);
            kernel.take_rung(Rung::Start, Vec::new());
        }
        if !matches!(self.state, State::Ended(_)) {
            (self.state, self.is_climbing) = (State::Busy, true);
        }
    }

    /// If it `is_prompt`, its window closes after the first time that has output.
    pub fn work(&mut self, executor: &mut Executor, mut budget: usize, is_prompt: bool) {
        while self.is_climbing {
            budget = executor.run(budget);
            if executor.kernel.borrow().has_work() || executor.is_interrupted() {
                return;
            }
            self.climb(executor, is_prompt);
            if budget == 0 {
                return;
            }
        }
    }

    fn climb(&mut self, executor: &mut Executor, is_prompt: bool) {
        let (ladder, mut kernel) = (&mut self.ladder, executor.kernel.borrow_mut());
        ladder.hear(0, kernel.status());
        if is_prompt && kernel.has_output() {
            kernel.window_end = kernel.window_end.min(ladder.instant.time + 1);
        }
        self.state = match ladder.climb(kernel.window_end) {
            Ok(rung) => {
                kernel.enter(ladder.instant);
                for (_, actor, event, _) in ladder.metro.transitions.drain(..) {
                    kernel.add_line(0, actor, event, Value::Nil);
                }
                kernel.delegation = ladder
                    .delegation(0, kernel.window_end)
                    .map(|delegation| Delegation { until_output: is_prompt, ..delegation });
                return kernel.take_rung(rung, take(&mut ladder.node_states[0].decisions));
            }
            Err(Halt::Horizon(time)) => State::Waiting(Some(time)),
            Err(Halt::End(End::Finished | End::Deadlock)) => State::Waiting(None),
            Err(Halt::End(end)) => State::Ended(end),
        };
        self.is_climbing = false;
    }

    /// For the coordinator, which needs only to know when it next has work, or how it has ended.
    pub fn status(&self, kernel: &Kernel) -> NodeStatus {
        let partial_status = kernel.partial_status();
        let (pending, ladder_input) = match self.state {
            State::New | State::Busy => (Pending { round: true, ..Pending::default() }, None),
            // Values may have arrived since.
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

    pub fn add_to(&self, totals: &mut Totals) {
        let Ladder { rungs, time_deadlocks, metro, .. } = &self.ladder;
        (totals.rungs, totals.time_deadlocks) =
            (totals.rungs + rungs, totals.time_deadlocks + time_deadlocks);
        (totals.proposals, totals.solve_micros) =
            (metro.proposals, self.ladder.solve_time().as_micros() as u64);
    }

    /// The last reports for its resources.
    pub fn close(&mut self, end: End, last: Ticks) -> Vec<Decision> {
        self.ladder.close(end, last);
        take(&mut self.ladder.node_states[0].decisions)
    }

    pub fn complete(&self, kernel: &Kernel, closing: &mut Closing) {
        self.ladder.metro.complete(&self.ladder.model, closing, |actor| kernel.is_own(actor));
    }
}
