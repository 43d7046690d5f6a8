//! The PN director. Its processes take turns, and by Kahn's theorem that gives the streams of any other order.
//!
//! A read blocks until there is a token, and a send until there is room. If only full channels stand in the way, the
//! smallest of them is made larger, as Parks proposed. So a network runs in bounded memory if it can.

use anyhow::Result;

use super::fault::Blocked;
use super::state::{Attempt, Event, EventKind, Run};
use crate::domains::description::{PartId, Role};
use crate::domains::plan::ReceiverId;

/// The most turns in one firing of the network, for each of its processes.
const TURNS: usize = 64;

impl Run {
    pub fn start_network(&mut self, composite: PartId) {
        self.director_mut(composite).ready.clear();
        for &member in &self.plan.clone().inside(composite).members {
            self.wake(member);
        }
    }

    /// Gives a process a turn, after those that are waiting for one already.
    fn wake(&mut self, part: PartId) {
        if !std::mem::replace(&mut self.state.parts[part].process.is_ready, true) {
            self.director_mut(self.outer(part)).ready.push_back(part);
        }
    }

    fn wake_senders(&mut self, receiver: ReceiverId) {
        let plan = self.plan.clone();
        for &source in &plan.receivers[receiver].sources {
            self.wake(plan.ports[source].owner);
        }
    }

    /// With `proposes`, each send waits for its event `put.begin`, and each read is followed by `get.end`.
    pub async fn fire_network(&mut self, composite: PartId, proposes: bool) -> Result<()> {
        let plan = self.plan.clone();
        let members = &plan.inside(composite).members;
        for &member in members.iter().filter(|_| proposes) {
            self.wake(member);
        }
        for _ in 0..TURNS * members.len().max(1) {
            if self.director(composite).is_finishing {
                return Ok(());
            }
            if let Some(part) = self.director_mut(composite).ready.pop_front() {
                self.state.parts[part].process.is_ready = false;
                if self.take_turn(part, proposes).await? {
                    self.wake(part);
                }
            } else if proposes && members.iter().any(|&member| self.awaited_event(member).is_some()) {
                break;
            } else if !self.make_room(composite)? {
                self.report_circle(composite).await?;
                self.director_mut(composite).is_finishing = true;
            }
        }
        let awaited = members.iter().filter(|_| proposes).filter_map(|&member| self.awaited_event(member));
        let awaited: Vec<_> = awaited.filter(|event| !self.state.notified.contains(event)).collect();
        self.state.proposed.extend(awaited);
        Ok(())
    }

    /// The event that a process of the Metro II form needs before it can go on.
    fn awaited_event(&self, part: PartId) -> Option<Event> {
        let process = &self.state.parts[part].process;
        if process.has_just_read {
            return Some((part, EventKind::GetEnd));
        }
        (!process.outbox.is_empty() && !process.may_put).then_some((part, EventKind::PutBegin))
    }

    /// Lets a process do one thing, and says whether it could.
    async fn take_turn(&mut self, part: PartId, proposes: bool) -> Result<bool> {
        if let Some(event) = self.awaited_event(part).filter(|_| proposes) {
            let is_notified = self.state.notified.remove(&event);
            let process = &mut self.state.parts[part].process;
            process.may_put = is_notified && !process.has_just_read;
            process.has_just_read &= !is_notified;
            return Ok(is_notified);
        }
        let process = &self.state.parts[part].process;
        if let Some(&(receiver, _)) = process.outbox.front() {
            if self.state.receivers[receiver].queue.len() >= self.capacity(receiver) {
                return Ok(false);
            }
            let process = &mut self.state.parts[part].process;
            process.may_put = false;
            let token = process.outbox.pop_front().map(|(_, token)| token);
            self.state.receivers[receiver].queue.extend(token);
            self.wake(self.plan.ports[self.plan.receivers[receiver].port].owner);
            return Ok(true);
        }
        if let Some((receiver, count)) = process.wanted {
            let tokens = &mut self.state.receivers[receiver];
            let Some(token) = tokens.queue.pop_front() else { return Ok(false) };
            tokens.read.push(token);
            let process = &mut self.state.parts[part].process;
            process.has_just_read = proposes;
            process.wanted = process.wanted.filter(|_| tokens.read.len() < count);
            self.wake_senders(receiver);
            return Ok(true);
        }
        if self.state.parts[part].is_finished {
            return Ok(false);
        }
        self.attempt_firing(part).await.map(|()| true)
    }

    async fn attempt_firing(&mut self, part: PartId) -> Result<()> {
        let plan = self.plan.clone();
        let inputs = plan.parts[part].inputs.iter().map(|&input| &plan.ports[input]);
        let needs =
            inputs.flat_map(|input| input.takes.iter().map(|&receiver| (receiver, input.rate as usize)));
        // Only an atom can be taken back. Any other part first gets all the tokens of its firing.
        if plan.parts[part].role != Role::Atom {
            let wanted =
                needs.clone().find(|&(receiver, count)| self.state.receivers[receiver].read.len() < count);
            if wanted.is_some() {
                self.state.parts[part].process.wanted = wanted;
                return Ok(());
            }
        }
        let before = self.state.parts[part].atom.clone();
        self.attempt = Some(Attempt { process: part, effects: 0, taken: Default::default() });
        let outcome = self.iterate(part).await;
        let taken = self.attempt.take().map(|attempt| attempt.taken).unwrap_or_default();
        let state = &mut self.state.parts[part];
        match outcome {
            Ok(goes_on) => {
                // A process that cannot fire, and has read nothing, would only try the same again.
                state.is_finished = !goes_on.unwrap_or(!taken.is_empty());
                state.process.effects = 0;
                for (receiver, count) in taken {
                    self.state.receivers[receiver].read.drain(..count);
                }
            }
            Err(error) => {
                let Blocked(receiver, count) = error.downcast()?;
                state.atom = before;
                state.process.wanted = Some((receiver, count));
            }
        }
        Ok(())
    }

    /// Counts a send or a record of the firing that is being tried. Gives its process, unless an earlier attempt has
    /// carried it out already.
    pub fn process_with_new_effect(&mut self) -> Option<PartId> {
        let attempt = self.attempt.as_mut()?;
        let done = &mut self.state.parts[attempt.process].process.effects;
        attempt.effects += 1;
        (attempt.effects > *done).then(|| {
            *done = attempt.effects;
            attempt.process
        })
    }

    fn capacity(&self, receiver: ReceiverId) -> usize {
        let director = self.plan.receivers[receiver].director;
        let initial = director.and_then(|composite| self.number_setting(composite, "initialQueueCapacity"));
        (initial.unwrap_or(1.0).max(1.0) as usize)
            .saturating_mul(1 << self.state.receivers[receiver].doublings)
    }

    /// Doubles the smallest channel on which a send is blocked, and says whether there was one.
    fn make_room(&mut self, composite: PartId) -> Result<bool> {
        let processes =
            self.plan.inside(composite).members.iter().map(|&member| &self.state.parts[member].process);
        let full = processes.filter_map(|process| Some(process.outbox.front()?.0));
        let Some(smallest) = full.min_by_key(|&receiver| self.capacity(receiver)) else { return Ok(false) };
        let given = self.number_setting(composite, "maximumQueueCapacity").unwrap_or(65536.0);
        let most = if given > 0.0 { given.min(1e7) } else { 1e7 };
        if 2.0 * self.capacity(smallest) as f64 > most {
            let port = &self.plan.ports[self.plan.receivers[smallest].port];
            let problem =
                format!("the queue at `{}` must grow beyond the `maximumQueueCapacity` of {most}", port.name);
            return Err(self.fault(port.owner, problem));
        }
        self.state.receivers[smallest].doublings += 1;
        self.wake_senders(smallest);
        Ok(true)
    }

    /// A network ends when all its processes wait to read. If some wait for one another, that is worth knowing.
    async fn report_circle(&mut self, composite: PartId) -> Result<()> {
        let plan = self.plan.clone();
        let awaited = |part: PartId| {
            let (receiver, _) = self.state.parts[part].process.wanted?;
            Some(plan.ports[*plan.receivers[receiver].sources.first()?].owner)
        };
        // Each process waits for one other, so a walk that meets its own trail has found a circle.
        let mut trails = rustc_hash::FxHashMap::default();
        let on_circle = plan.inside(composite).members.iter().find_map(|&start| {
            let mut walk = std::iter::successors(Some(start), |&part| awaited(part));
            let visited =
                walk.find(|&part| trails.contains_key(&part) || trails.insert(part, start).is_some())?;
            (trails[&visited] == start).then_some(visited)
        });
        let Some(first) = on_circle else { return Ok(()) };
        let circle =
            std::iter::successors(awaited(first), |&part| awaited(part)).take_while(|&part| part != first);
        let names: Vec<_> =
            [first].into_iter().chain(circle).chain([first]).map(|part| &*plan.parts[part].path).collect();
        let _unsaved = self.actor.unsaved();
        self.write_records().await?;
        self.actor
            .print(format!("the process network ends in a circle of waits: {}", names.join(" -> ")))
            .await
    }
}
