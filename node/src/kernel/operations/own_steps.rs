//! Under a schedule, the steps that an actor can take without a partner: a task's turn, and a timeout.
//!
//! A usual run takes these in a fixed order. Here the node reports them, and the ladder picks.

use tryst_common::choice::{Chooser, Contender, OwnStep, Policy};
use tryst_common::habits::Habit;
use tryst_common::time::InstantKey;

use super::Kernel;
use crate::kernel::ids::Pid;
use crate::kernel::processes::State;

impl Kernel {
    /// Whether a schedule may vary the order of a process's tasks and timeouts.
    #[inline]
    pub(super) fn is_varied(&self, pid: Pid) -> bool {
        self.is_steered() && !self.model.group_of(self.actor_of(pid)).keeps_order
    }

    /// Prepares a round in which the ladder decides all.
    #[cold]
    pub(super) fn prepare_steered_round(&mut self) {
        self.choices.prepare_round(&mut self.channels, &self.processes, self.instant.time);
        let mut contenders = self.choices.take_contenders().unwrap_or_default();
        contenders.sort_unstable_by_key(|contender| contender.chooser.id);
        let choosers = contenders.len();
        let mut pids: Vec<_> = self.timers.settling(self.instant.time).collect();
        pids.extend(self.tasks.iter().filter(|(_, tasks)| !tasks.is_at_rest()).map(|(pid, _)| pid));
        pids.sort_unstable();
        pids.dedup();
        for pid in pids {
            let id = self.actor_of(pid);
            let known =
                contenders[..choosers].binary_search_by_key(&id, |contender| contender.chooser.id).ok();
            let numbers =
                known.iter().flat_map(|&known| &contenders[known].alternatives).map(|one| one.number);
            let possible: Vec<_> = numbers.map(|number| self.choices.position_of((pid, number))).collect();
            let own_steps = self.own_steps(pid, &possible);
            match known {
                Some(known) => contenders[known].own_steps = own_steps,
                None if own_steps.is_empty() => {}
                None => {
                    let chooser = Chooser { id, since: InstantKey::default(), tie: 0, policy: Policy::Fair };
                    contenders.push(Contender { chooser, alternatives: Vec::new(), own_steps });
                }
            }
        }
        self.outbox.replace_contenders(Some(contenders).filter(|contenders| !contenders.is_empty()));
    }

    /// For a process that has a task ready, or work in the next settle. `possible` has the positions of the branches
    /// that its choice could take.
    fn own_steps(&self, pid: Pid, possible: &[u32]) -> Vec<OwnStep> {
        let (process, now) = (&self.processes[pid], self.instant.time);
        let steps = if !matches!(process.state(), State::Choosing | State::Proposing | State::Delayed) {
            Vec::new()
        } else if process.state() == State::Delayed {
            vec![OwnStep::Settle]
        } else if !self.is_varied(pid) {
            self.note_habit(Habit::KeepsOrder);
            vec![OwnStep::Settle]
        } else if self.is_waiting_for_tasks(pid) {
            self.tasks[pid].own_steps(now, possible)
        } else if process.since < now {
            vec![OwnStep::TimeOut(0)]
        } else if possible.is_empty()
            && process.state() == State::Choosing
            && self.choices.event_count(pid) == 0
        {
            vec![OwnStep::TimeOut(0), OwnStep::Settle]
        } else {
            // A timeout of 0 asks what is possible already, and so must not overtake that.
            vec![OwnStep::Settle]
        };
        if steps.contains(&OwnStep::Settle) {
            self.note_habit(Habit::AwaitsLowerRung);
        }
        steps
    }

    /// Whether a message that names this step makes sense.
    pub(super) fn could_take(&self, pid: Pid, step: OwnStep) -> bool {
        let is_due = self.timers.timeout(pid).is_some_and(|(expiry, _)| expiry.time == self.instant.time);
        match step {
            OwnStep::Settle => false,
            _ if self.is_waiting_for_tasks(pid) => {
                self.processes[pid].state() == State::Choosing
                    && self.tasks[pid].own_steps(self.instant.time, &[]).contains(&step)
            }
            _ => step == OwnStep::TimeOut(0) && is_due,
        }
    }

    pub(super) fn take_own_step(&mut self, pid: Pid, step: OwnStep) {
        let expiry = self.timers.timeout(pid);
        self.cancel_timeout(pid);
        if let OwnStep::TimeOut(task) = step {
            self.tell_timeout(pid, task);
        }
        if self.is_waiting_for_tasks(pid) {
            self.tasks[pid].pick(step);
        } else if let Some((expiry, _)) = expiry {
            self.processes[pid].carry = expiry.carry;
        }
        self.end_timed_wait(pid);
    }

    #[cold]
    pub(super) fn tell_timeout(&mut self, pid: Pid, task: u64) {
        if self.is_waiting_for_tasks(pid) {
            self.note_line(pid, None);
        }
        self.tell_of_task(pid, task, "times out".to_owned());
    }
}
