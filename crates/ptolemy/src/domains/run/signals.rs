//! Moves tokens into and out of receivers. The director that governs a receiver decides how it behaves.

use anyhow::Result;

use super::fault::Blocked;
use super::state::Run;
use crate::classes::Domain;
use crate::domains::description::PartId;
use crate::domains::plan::{PortId, ReceiverId};
use crate::expression::{Operator, Token};

/// The most tokens that may wait in one receiver. More mean that its actor never takes them.
const MOST_WAITING: usize = 10_000_000;

impl Run {
    fn domain_of(&self, receiver: ReceiverId) -> Option<Domain> {
        self.plan.domain(self.plan.receivers[receiver].director?)
    }

    fn port_fault(&self, receiver: ReceiverId, problem: &str) -> anyhow::Error {
        let port = &self.plan.ports[self.plan.receivers[receiver].port];
        self.fault(port.owner, format!("its port `{}` {problem}", port.name))
    }

    pub fn is_known(&self, receiver: ReceiverId) -> bool {
        match self.domain_of(receiver) {
            Some(Domain::Sr) if self.plan.receivers[receiver].sources.is_empty() => true,
            Some(Domain::Sr | Domain::Modal) => self.state.receivers[receiver].is_known,
            _ => true,
        }
    }

    pub fn are_inputs_known(&self, part: PartId) -> bool {
        self.plan.parts[part].inputs.iter().all(|&input| self.is_input_known(input))
    }

    pub fn is_input_known(&self, port: PortId) -> bool {
        self.plan.ports[port].takes.iter().all(|&receiver| self.is_known(receiver))
    }

    /// Whether all the far ends of a channel are known. A state machine's output is an input too, which also counts.
    pub fn is_given(&self, port: PortId, channel: usize) -> bool {
        let port = &self.plan.ports[port];
        let own = port.takes.get(channel).filter(|_| port.is_input && port.is_output);
        port.gives.get(channel).into_iter().flatten().chain(own).all(|&receiver| self.is_known(receiver))
    }

    /// Whether a receiver holds so many tokens. Under PN it always will, since a process waits for them.
    pub fn has(&mut self, receiver: ReceiverId, count: usize) -> Result<bool> {
        if !self.is_known(receiver) {
            return Err(self.port_fault(receiver, "is read before it is known to be present or absent"));
        }
        match (self.domain_of(receiver), &self.attempt) {
            (Some(Domain::Pn), Some(attempt)) => {
                let needed = attempt.taken.get(&receiver).unwrap_or(&0) + count;
                let is_short = count > 1 && self.state.receivers[receiver].read.len() < needed;
                if is_short { Err(Blocked(receiver, needed).into()) } else { Ok(true) }
            }
            _ => Ok(self.state.receivers[receiver].queue.len() >= count),
        }
    }

    pub fn take(&mut self, receiver: ReceiverId) -> Result<Option<Token>> {
        self.has(receiver, 0)?;
        let domain = self.domain_of(receiver);
        let tokens = &mut self.state.receivers[receiver];
        match (domain, &mut self.attempt) {
            (Some(Domain::Sr | Domain::Modal), _) => Ok(tokens.queue.front().cloned()),
            (Some(Domain::Pn), Some(attempt)) => {
                let taken = attempt.taken.entry(receiver).or_default();
                *taken += 1;
                Ok(Some(tokens.read.get(*taken - 1).cloned().ok_or(Blocked(receiver, *taken))?))
            }
            _ => Ok(tokens.queue.pop_front()),
        }
    }

    /// Whether some input of a part has a token that is still to be taken.
    pub fn has_waiting_input(&self, part: PartId) -> bool {
        self.has_waiting_token(&self.plan.parts[part].inputs)
    }

    /// Whether a composite or a bound part has a token that has reached one of its outputs, but has not left it.
    pub fn has_waiting_output(&self, part: PartId) -> bool {
        self.has_waiting_token(&self.plan.parts[part].outputs)
    }

    fn has_waiting_token(&self, ports: &[PortId]) -> bool {
        let mut receivers = ports.iter().flat_map(|&port| &self.plan.ports[port].takes);
        receivers.any(|&receiver| !self.state.receivers[receiver].queue.is_empty())
    }

    /// Gives a token on one channel of a port, if the port has that channel. `None` says that it is absent.
    pub fn give(&mut self, port: PortId, channel: usize, token: Option<Token>) -> Result<()> {
        let plan = self.plan.clone();
        let mut receivers = plan.ports[port].gives.get(channel).into_iter().flatten();
        receivers.try_for_each(|&receiver| self.put(receiver, token.clone()))
    }

    /// Converts a token to the type of the port at which it arrives.
    pub fn converted(&self, receiver: ReceiverId, token: Token) -> Token {
        let port = &self.plan.ports[self.plan.receivers[receiver].port];
        let keeps_type = self.plan.parts[port.owner].class.is_some_and(|class| class.takes_unconverted);
        if keeps_type { token } else { token.convert(&port.ty) }
    }

    pub fn put(&mut self, receiver: ReceiverId, token: Option<Token>) -> Result<()> {
        let token = token.map(|token| self.converted(receiver, token));
        let director = self.plan.receivers[receiver].director;
        match (director.zip(self.domain_of(receiver)), token) {
            (Some((director, Domain::Sr)), token) => return self.settle_signal(director, receiver, token),
            (Some((_, Domain::Modal)), token) => {
                let tokens = &mut self.state.receivers[receiver];
                tokens.queue.clear();
                tokens.queue.extend(token);
                tokens.is_known = true;
            }
            (_, None) => {}
            (Some((director, Domain::Ptides)), Some(token)) => {
                self.enter_platform_event(director, receiver, token)?
            }
            (Some((_, Domain::Pn)), Some(token)) if self.attempt.is_some() => {
                if let Some(process) = self.process_with_new_effect() {
                    self.state.parts[process].process.outbox.push_back((receiver, token));
                }
            }
            (governor, Some(token)) => {
                let waiting = self.state.receivers[receiver].queue.len();
                match governor {
                    Some((director, Domain::De)) => {
                        self.schedule_arrival(director, self.plan.receivers[receiver].port)
                    }
                    Some((_, Domain::Plain)) if waiting > 0 => {
                        return Err(
                            self.port_fault(receiver, "gets a second token before the first is taken")
                        );
                    }
                    _ => {}
                }
                if waiting == MOST_WAITING {
                    return Err(
                        self.port_fault(receiver, &format!("has {MOST_WAITING} tokens that are not taken"))
                    );
                }
                self.state.receivers[receiver].queue.push_back(token);
            }
        }
        Ok(())
    }

    /// Under SR a signal is settled once in each tick. Saying the same again is allowed.
    fn settle_signal(&mut self, director: PartId, receiver: ReceiverId, token: Option<Token>) -> Result<()> {
        let tokens = &mut self.state.receivers[receiver];
        if !tokens.is_known {
            tokens.is_known = true;
            tokens.queue.extend(token);
            self.director_mut(director).known_count += 1;
            return Ok(());
        }
        let is_same = match (tokens.queue.front(), &token) {
            (Some(old), Some(new)) => {
                Operator::EQUALS.apply(old, new).is_ok_and(|same| same.value == true.into())
            }
            (old, new) => old.is_none() && new.is_none(),
        };
        if is_same {
            Ok(())
        } else {
            Err(self.port_fault(receiver, "is given two different values in one tick"))
        }
    }

    /// Makes a channel absent. In a queue, that drops the tokens that wait.
    pub fn clear(&mut self, port: PortId, channel: usize) -> Result<()> {
        for &receiver in self.plan.clone().ports[port].gives.get(channel).into_iter().flatten() {
            match self.domain_of(receiver) {
                Some(Domain::Sr | Domain::Modal) => self.put(receiver, None)?,
                _ => self.state.receivers[receiver].queue.clear(),
            }
        }
        Ok(())
    }

    /// Empties a receiver, and makes it unknown again.
    pub fn reset(&mut self, receiver: ReceiverId) {
        let tokens = &mut self.state.receivers[receiver];
        tokens.queue.clear();
        tokens.is_known = false;
    }

    /// Passes up to `most` tokens through each channel of a composite's port, inward or outward.
    pub fn pass_through(&mut self, port: PortId, most: u64) -> Result<()> {
        for (channel, &receiver) in self.plan.clone().ports[port].takes.iter().enumerate() {
            let is_single = matches!(self.domain_of(receiver), Some(Domain::Sr | Domain::Modal));
            for _ in 0..if is_single { most.min(1) } else { most } {
                let Some(token) = self.take(receiver)? else { break };
                self.give(port, channel, Some(token))?;
            }
        }
        Ok(())
    }
}
