//! An actor's tasks under a schedule, which picks the task that runs after each wait, and the timeouts that end.

use tryst_common::choice::OwnStep;
use tryst_common::time::Ticks;

use super::TaskSet;
use super::host::Host;
use super::turns::{Offered, Turn};
use super::waits::{Place, QueueKey, Timer};
use crate::kernel::ids::Serial;

impl TaskSet {
    /// The tasks whose timers end in a settle at this time, each with the sort of its timer.
    fn settling(&self, now: Ticks) -> impl Iterator<Item = (Serial, Timer)> {
        let due = self
            .timers
            .starting_at(std::ops::Bound::Unbounded)
            .take_while(move |((time, ..), _)| *time <= now);
        due.map(|&((_, sort, _), task)| (task, sort))
    }

    /// Whether the ladder has anything to pick for the actor.
    pub(super) fn has_own_steps(&self, now: Ticks) -> bool {
        !self.ready.is_empty() || self.settling(now).next().is_some()
    }

    /// `possible` has the positions of the branches that the actor's choice could take.
    pub fn own_steps(&self, now: Ticks, possible: &[u32]) -> Vec<OwnStep> {
        let mut steps: Vec<_> = self.ready.iter().map(|task| OwnStep::Run(self.tasks[task].number)).collect();
        let mut has_settling = false;
        for (task, sort) in self.settling(now) {
            let own = &self.tasks[&task];
            let has_waited = own.wait.as_ref().is_some_and(|wait| wait.since.time < now);
            if sort == Timer::Timeout && (has_waited || self.finds_nothing(task, possible)) {
                steps.push(OwnStep::TimeOut(own.number));
            }
            has_settling |= sort != Timer::Timeout || !has_waited;
        }
        steps.extend(has_settling.then_some(OwnStep::Settle));
        steps
    }

    /// Whether it is certain that a task could take none of its branches now. A timeout of 0 asks just that.
    fn finds_nothing(&self, task: Serial, possible: &[u32]) -> bool {
        let is_its_own = |&position: &u32| matches!(self.offered[position as usize], Offered::Branch(waiter, _) if waiter.task == task);
        // The solvers and shared supplies have yet to answer.
        let is_unanswered = |(_, place): &(Serial, Place)| match place {
            Place::Queue(key, _) => matches!(key, QueueKey::Event { .. }),
            Place::Claim(supply, _) => self.shared.contains(supply),
            Place::Signal(_) | Place::Taken => false,
        };
        let mut branches = self.tasks[&task].wait.iter().flat_map(|wait| &wait.branches);
        !possible.iter().any(is_its_own) && !branches.any(is_unanswered)
    }

    /// The ladder has ended the actor's wait with one of its [`Self::own_steps`].
    pub fn pick(&mut self, step: OwnStep) {
        self.waiting = None;
        self.picked = Some(step);
    }

    /// As [`Self::next`], but unless only one thing can happen the actor waits for the ladder to pick.
    #[cold]
    pub fn next_varied(&mut self, host: &mut impl Host, fuel: u32) -> Turn {
        let now = host.now().time;
        let mut position = None;
        match self.picked.take() {
            Some(OwnStep::Run(number)) => {
                position = self.ready.iter().position(|task| self.tasks[task].number == number)
            }
            Some(OwnStep::TimeOut(number)) => {
                let task =
                    self.settling(now).map(|(task, _)| task).find(|task| self.tasks[task].number == number);
                if let Some(task) = task {
                    self.complete(host, task, Ok(None));
                    self.grant(host);
                }
            }
            Some(OwnStep::Settle) | None => {}
        }
        self.end_timers(host, Timer::Delay);
        let has_no_rival =
            self.ready.len() == 1 && !self.looks_outside() && self.settling(now).next().is_none();
        let position = position.or((has_no_rival && self.switches < fuel).then_some(0));
        self.give_turn(position)
    }
}
