//! What a task has still to wait for once its event is notified: the cost, the job's end, and the send that
//! the event stands for. Each step is a wait of that task alone, so the actor's other tasks go on meanwhile.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::choice::Policy;
use tryst_common::mapping::Name;
use tryst_common::model::ActorId;
use tryst_common::value::Value;
use tryst_common::wire::{Notification, ProposedEvent};

use super::TaskSet;
use super::host::Host;
use super::waits::{Caller, Timer, WaitMode, Want, wants_of};
use crate::kernel::channels::Request;
use crate::kernel::choices::{OpenBranch, Outcome};
use crate::kernel::ids::Serial;
use crate::kernel::timers::Expiry;

/// How the rest of an operation that has succeeded is waited for.
const CERTAIN: WaitMode =
    WaitMode { policy: Policy::Fair, needs_all: false, is_certain: true, is_idle: false, is_busy: true };

#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    /// It spends this much time.
    Cost(f64),
    /// It proposes an event, which accepts only this partner if one is given.
    Event { name: Name, value: Value, partner: Option<ActorId> },
    /// It makes the plain send that its event stood for.
    Send(Request),
    /// It makes a send that its choice has been committed to.
    ChosenSend(Box<OpenBranch>),
    /// Its operation ends, with this outcome.
    Return(Outcome),
}

impl TaskSet {
    /// The running task begins a plain send on a mapped port, which is an event first.
    pub fn wait_for_mapped_send(
        &mut self,
        host: &mut impl Host,
        caller: Caller,
        event: ProposedEvent,
        request: Request,
    ) -> Result<()> {
        let task = self.require_current()?;
        self.task(task).steps.push_back(Step::Send(Request { is_notified: true, ..request }));
        self.wait_for_any(host, caller, vec![(0, Want::Event(event))], None, Policy::Fair)
    }

    /// Puts the cost and the end of a notified event before whatever else its task has to do. Gives the
    /// outcome with which the task's present wait is to end.
    pub(super) fn plan_cost_and_end(&mut self, host: &impl Host, task: Serial, outcome: Outcome) -> Outcome {
        let Some(Notification { event, charge, partner, carry, .. }) = outcome.notifications.first() else {
            return outcome;
        };
        if let Some(carry) = *carry {
            self.task(task).carry = carry;
        }
        let cost = charge.time.filter(|&time| time > 0.0).map(Step::Cost);
        let end = host.end_of(event).map(|name| Step::Event { name, value: Value::Nil, partner: *partner });
        if cost.is_none() && end.is_none() {
            return outcome;
        }
        let (steps, position) = (&mut self.task(task).steps, outcome.position);
        if steps.is_empty() {
            steps.push_back(Step::Return(outcome));
        }
        if let Some(end) = end {
            steps.push_front(end);
        }
        if let Some(cost) = cost {
            steps.push_front(cost);
        }
        Outcome::at(position, Value::Nil)
    }

    /// A task's choice has taken a send on a mapped port.
    pub(super) fn plan_chosen_send(&mut self, host: &impl Host, task: Serial, mut branch: Box<OpenBranch>) {
        branch.request.is_notified = true;
        let name = host.port_name(branch.request.port);
        let event = Step::Event { name, value: branch.request.value.clone(), partner: None };
        self.task(task).steps.extend([event, Step::ChosenSend(branch)]);
    }

    /// Begins a task's next wait, or gives the outcome of its operation if there is no wait left.
    pub(super) fn take_step(
        &mut self,
        host: &mut impl Host,
        task: Serial,
        step: Step,
    ) -> Result<Option<Outcome>> {
        match step {
            Step::Return(outcome) => return Ok(Some(outcome)),
            Step::Cost(duration) => {
                let carry = &mut self.task(task).carry;
                let time = host.now().time + carry.round(host.exact(duration)?);
                let expiry = Expiry { time, carry: *carry };
                self.begin_wait(host, task, [], Some((expiry, Timer::Delay)), CERTAIN);
            }
            Step::Event { name, value, partner } => {
                if partner.is_some() {
                    let number = self.task(task).number;
                    self.awaiting_ends.insert(number, task);
                }
                let event = ProposedEvent { with: partner, ..host.annotate(&name, value)? };
                self.begin_wait(host, task, [(0, Want::Event(event))], None, CERTAIN);
            }
            Step::Send(request) => {
                let wants = wants_of(host, &request);
                self.begin_wait(
                    host,
                    task,
                    wants,
                    None,
                    WaitMode { needs_all: true, is_certain: false, ..CERTAIN },
                );
            }
            Step::ChosenSend(branch) => {
                self.begin_wait(host, task, [(branch.position, Want::Port(*branch))], None, CERTAIN);
            }
        }
        Ok(None)
    }
}
