//! What a task has still to wait for once its event is notified: the cost, the job's end, and the send that
//! the event stands for. Each is a wait of that task alone, so the actor's other tasks go on meanwhile.

use std::collections::VecDeque;

use anyhow::Result;
use tryst_common::choice::Policy;
use tryst_common::mapping::{Name, term};
use tryst_common::model::ActorId;
use tryst_common::value::Value;
use tryst_common::wire::Notification;

use super::waits::Manner;
use super::{Scheduler, Serial, Timer, Want};
use crate::kernel::Proposal;
use crate::kernel::choice::{OpenBranch, Outcome};
use crate::kernel::request::Request;
use crate::kernel::timers::Expiry;

pub(super) type Sequel = VecDeque<Step>;

pub(super) enum Step {
    Cost(f64),
    /// An event, its value and the only partner that it accepts.
    Event(Name, Value, Option<ActorId>),
    Send(Request),
    /// A send that a choice has been committed to.
    ChosenSend(Box<OpenBranch>),
    Return(Outcome),
}

impl Scheduler<'_> {
    /// Puts the cost and the end of a notified event before whatever else its task has to do.
    pub(super) fn plan_sequel(&mut self, task: Serial, outcome: Outcome) -> Outcome {
        let Some(Notification { event, charge, partner, carry, .. }) = outcome.notifications.first() else {
            return outcome;
        };
        if let Some(carry) = *carry {
            self.team.member(task).carry = carry;
        }
        let cost = term(charge, "time").filter(|&time| time > 0.0).map(Step::Cost);
        let ending = self.kernel.ending_of(self.kernel.actor_of(self.pid), event);
        let ending = ending.map(|name| Step::Event(name.clone(), Value::Nil, *partner));
        if cost.is_none() && ending.is_none() {
            return outcome;
        }
        let (sequel, position) = (&mut self.team.member(task).sequel, outcome.position);
        if sequel.is_empty() {
            sequel.push_back(Step::Return(outcome));
        }
        ending.into_iter().chain(cost).for_each(|step| sequel.push_front(step));
        Outcome::at(position, Value::Nil)
    }

    pub(super) fn plan_chosen_send(&mut self, task: Serial, mut branch: Box<OpenBranch>) {
        let event = Name::new(self.kernel.port_name(branch.request.port));
        branch.request.is_paid = true;
        let steps = [Step::Event(event, branch.request.value.clone(), None), Step::ChosenSend(branch)];
        self.team.member(task).sequel.extend(steps);
    }

    /// Begins a task's next wait, or gives its outcome if there is none left.
    pub(super) fn take_step(&mut self, task: Serial, step: Step) -> Result<Option<Outcome>> {
        let certain = Manner {
            policy: Policy::Fair,
            needs_all: false,
            is_certain: true,
            is_idle: false,
            is_busy: true,
        };
        match step {
            Step::Return(outcome) => return Ok(Some(outcome)),
            Step::Cost(time) => {
                let (exact, carry) = (self.kernel.exact(time)?, &mut self.team.member(task).carry);
                let expiry = Expiry { time: self.kernel.instant.time + carry.round(exact), carry: *carry };
                self.begin_wait(task, [], Some((expiry, Timer::Delay)), certain);
            }
            Step::Event(name, value, partner) => {
                if partner.is_some() {
                    let number = self.team.member(task).number;
                    self.team.awaiting_ends.insert(number, task);
                }
                let events =
                    self.kernel.annotate_all(self.pid, &mut Proposal::from(&*name).value(value), None)?;
                let wants = events.into_iter().map(|mut event| {
                    event.with = partner;
                    (0, Want::Event(event))
                });
                self.begin_wait(task, wants, None, certain);
            }
            Step::Send(request) => {
                let wants = self.kernel.wants_of(request);
                self.begin_wait(task, wants, None, Manner { needs_all: true, is_certain: false, ..certain });
            }
            Step::ChosenSend(branch) => {
                self.begin_wait(task, [(branch.position, Want::Port(*branch))], None, certain)
            }
        }
        Ok(None)
    }
}
