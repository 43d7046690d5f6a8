//! Evaluates the guards and the actions of transitions, over the inputs that a state machine has read.

use std::cell::RefCell;

use anyhow::Result;

use super::state::Run;
use crate::domains::description::PartId;
use crate::domains::plan::{Action, Formula, Meaning, PortId, Target, Transition};
use crate::domains::time::Time;
use crate::expression::Token;

/// What comes of an expression: its value, or an input that it needs but cannot have.
enum Outcome {
    Value(Token),
    Absent(PortId),
    Unknown(PortId),
}

impl Run {
    /// Reads the inputs that come from the present state's refinements, or else all the others.
    pub fn read_machine_inputs(&mut self, part: PartId, from_refinements: bool) -> Result<()> {
        let plan = self.plan.clone();
        let refinements = &plan.machine(part).states[self.machine(part).current].refinements;
        for &receiver in plan.parts[part].inputs.iter().flat_map(|&input| &plan.ports[input].takes) {
            let mut senders = plan.receivers[receiver].sources.iter().map(|&source| plan.ports[source].owner);
            if senders.any(|sender| refinements.contains(&sender)) != from_refinements {
                continue;
            }
            if self.is_known(receiver) {
                let token = self.take(receiver)?;
                self.machine_mut(part).inputs.insert(receiver, token);
            } else {
                self.machine_mut(part).inputs.remove(&receiver);
            }
        }
        Ok(())
    }

    /// What a machine has read on one channel, or on a port's last. It is `None` if that is unknown.
    fn signal(&self, part: PartId, port: PortId, channel: Option<usize>) -> Option<Option<Token>> {
        let receivers = &self.plan.ports[port].takes;
        match channel.map_or(receivers.last(), |channel| receivers.get(channel)) {
            Some(receiver) => self.machine(part).inputs.get(receiver).cloned(),
            None => Some(None),
        }
    }

    fn evaluate_in_machine(&mut self, part: PartId, formula: &Formula) -> Result<Outcome> {
        let composite = self.outer(part);
        let (now, is_too_early) = (self.time(composite), self.microstep(composite) == Some(0));
        let missing = RefCell::new(None);
        let deadlines = RefCell::new(Vec::new());
        let of_inputs = |meaning: &Meaning| {
            let (Meaning::Input(port, channel) | Meaning::IsPresent(port, channel)) = *meaning else {
                return None;
            };
            let signal = self.signal(part, port, channel);
            let is_known = signal.is_some();
            let token = match meaning {
                Meaning::IsPresent(..) => signal.map(|token| Token::of(token.is_some())),
                _ => signal.flatten(),
            };
            if token.is_none() {
                missing.replace(Some((port, is_known)));
            }
            token
        };
        let of_firing = |meaning: &Meaning| {
            let Meaning::Timeout(duration) = meaning else { return of_inputs(meaning) };
            let seconds = self.evaluate(duration, &of_inputs).ok()?.value.as_float()?;
            let deadline = self.resolution.after(self.machine(part).entered_at, seconds);
            deadlines.borrow_mut().push(deadline);
            Some(Token::of(deadline <= now && !is_too_early))
        };
        let result = self.evaluate(formula, &of_firing);
        for deadline in deadlines.take() {
            self.watch_timeout(part, deadline, now, is_too_early)?;
        }
        match (result, missing.take()) {
            (Ok(token), _) => Ok(Outcome::Value(token)),
            (Err(_), Some((port, true))) => Ok(Outcome::Absent(port)),
            (Err(_), Some((port, false))) => Ok(Outcome::Unknown(port)),
            (Err(error), None) => {
                Err(self.fault(part, format!("the expression at line {} fails: {error:#}", formula.line)))
            }
        }
    }

    /// Has a machine fired when a `timeout` in one of its guards expires.
    fn watch_timeout(&mut self, part: PartId, deadline: Time, now: Time, is_too_early: bool) -> Result<()> {
        let next_timeout = &mut self.machine_mut(part).next_timeout;
        if deadline > now && next_timeout.is_none_or(|next| next > deadline) {
            *next_timeout = Some(deadline);
            self.ask_to_fire(part, deadline, 1)?;
        } else if deadline <= now && is_too_early {
            self.ask_to_fire(part, now, 1)?;
        } else if deadline <= now {
            *next_timeout = None;
        }
        Ok(())
    }

    /// Whether a transition's guard holds, or `None` if that depends on an input that is unknown.
    pub fn check_guard(&mut self, part: PartId, transition: &Transition) -> Result<Option<bool>> {
        let Some(guard) = &transition.guard else { return Ok(Some(true)) };
        let token = match self.evaluate_in_machine(part, guard)? {
            Outcome::Value(token) => token,
            Outcome::Absent(_) => return Ok(Some(false)),
            Outcome::Unknown(_) => return Ok(None),
        };
        let problem = || {
            self.fault(part, format!("the guard at line {} is {}, and no boolean", guard.line, token.value))
        };
        token.value.as_bool().map(Some).ok_or_else(problem)
    }

    /// A transition whose guard is unknown is not enabled, and the outputs that it would set stay unknown.
    pub fn is_enabled(&mut self, part: PartId, transition: &Transition) -> Result<bool> {
        let holds = self.check_guard(part, transition)?;
        if holds.is_none() {
            self.machine_mut(part).open_outputs.extend(transition.outputs());
        }
        Ok(holds == Some(true))
    }

    /// Whether all the inputs that a guard names are known, even those that it need not look at.
    pub fn knows_guard_inputs(&self, transition: &Transition) -> bool {
        transition.guard.iter().flat_map(Formula::inputs).all(|(port, channel)| match channel {
            Some(channel) => self.is_known(self.plan.ports[port].takes[channel]),
            None => self.is_input_known(port),
        })
    }

    pub fn perform(&mut self, part: PartId, actions: &[Action]) -> Result<()> {
        let plan = self.plan.clone();
        for Action { target, value } in actions {
            let token = match self.evaluate_in_machine(part, value)? {
                Outcome::Value(token) => token,
                Outcome::Absent(port) | Outcome::Unknown(port) => {
                    let (line, name) = (value.line, &plan.ports[port].name);
                    let hint = format!("test `{name}_isPresent` in the guard");
                    return Err(self.fault(
                        part,
                        format!("the action at line {line} reads `{name}`, which has no token; {hint}"),
                    ));
                }
            };
            match *target {
                Target::Variable(variable) => self.assign(variable, token)?,
                Target::Port(id, channel) => {
                    let port = &plan.ports[id];
                    for channel in channel.map_or(0..port.gives.len(), |only| only..only + 1) {
                        self.give(id, channel, Some(token.clone()))?;
                        // A modal model's machine can read its own outputs.
                        if let Some(&own) = port.takes.get(channel).filter(|_| port.is_input) {
                            self.put(own, Some(token.clone()))?;
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
