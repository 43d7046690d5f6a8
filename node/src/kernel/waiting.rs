//! What each process waits for as the run ends, in words and as conditions for the judgement on deadlock.

use tryst_common::model::{ASKS, ActorId, Side};
use tryst_common::time::Ticks;
use tryst_common::waits::{Cause, Wait};

use super::branches::Reach;
use super::channel::Offer;
use super::choice::OpenBranch;
use super::process::State;
use super::{Kernel, Pid, Port, Serial};

/// What only a task's body knows of its wait.
#[derive(Default)]
pub struct Whereabouts {
    /// The line of its script.
    pub location: Option<String>,
    /// It would catch an interrupt, and go on.
    pub catches: bool,
    /// Its actor's code has a way to interrupt it.
    pub can_be_interrupted: bool,
}

impl Kernel {
    /// Describes a process's waits. An interrupted run does not know what came of those that began at
    /// `unsure_from` or later.
    pub fn note_waits(
        &mut self,
        pid: Pid,
        unsure_from: Ticks,
        mut ask_body: impl FnMut(Serial) -> Whereabouts,
    ) {
        let process = self.process(pid);
        let (actor, state, is_unsure) = (process.actor, process.state, process.since >= unsure_from);
        // A shared resource is no party to a deadlock: tasks wait for its holders.
        if state == State::Finished || self.search_ports(pid, ASKS).is_some() {
            return;
        }
        let (waits, mut is_running) = match self.is_waiting_for_tasks(pid) {
            true => self.waits_of_tasks(pid, &mut ask_body),
            false => self.waits_of_process(pid, &mut ask_body),
        };
        is_running |= is_unsure || waits.is_empty();
        self.left_waiting.running.extend(is_running.then_some(actor));
        for mut wait in waits {
            wait.goes_on |= wait.since >= unsure_from || state == State::Runnable;
            self.left_waiting.waits.push(wait);
        }
    }

    /// Of a process whose operations are those of one task; or whose tasks an interrupt has found running.
    fn waits_of_process(
        &self,
        pid: Pid,
        ask_body: &mut impl FnMut(Serial) -> Whereabouts,
    ) -> (Vec<Wait>, bool) {
        let process = self.process(pid);
        let mut wait =
            Wait { actor: process.actor, since: process.since, idle: process.idle, ..Wait::default() };
        match (process.state, &process.extra) {
            (State::Communicating | State::Gathering, _) => self.describe_transfers(pid, &mut wait),
            (State::Choosing, Some(extra)) => {
                self.describe_branches(extra.offers.open.iter(), false, &mut wait);
                if !extra.offers.events.is_empty() {
                    wait.details().events = Some(Vec::new());
                }
            }
            (State::Proposing, _) => wait.details().events = Some(Vec::new()),
            (State::AwaitingInside, _) => {
                "wait for its inside".clone_into(&mut wait.operation);
                wait.add_alternative([Cause::Inside]);
            }
            _ => wait.goes_on = true,
        }
        wait.goes_on |= process.extra.as_ref().is_some_and(|extra| extra.deadline.is_some());
        let (mut others, _) = self.waits_of_tasks(pid, ask_body);
        self.describe_running_task(pid, &mut wait, ask_body);
        let is_running = wait.goes_on;
        if !wait.operation.is_empty() || wait.details.is_some() {
            others.push(wait);
        }
        (others, is_running)
    }

    /// The actor at the far end of each of a port's channels.
    pub fn partners_at(&self, port: Port) -> Vec<ActorId> {
        let far = self.ports[port.index as usize].side.other();
        self.channels_at(port.index)
            .iter()
            .map(|&index| self.actor_at(&self.channels[index as usize], far))
            .collect()
    }

    /// What one end of a channel needs for a transfer.
    fn cause_at(&self, index: u32, side: Side, is_joint: bool) -> Cause {
        let channel = &self.channels[index as usize];
        let partner = self.actor_at(channel, side.other());
        let is_ready = match (channel.queue().map(|queue| &self.queues[queue]), side) {
            (None, _) => return Cause::Rendezvous { channel: channel.id, side, partner, is_joint },
            (Some(queue), Side::Send) => queue.has_room(),
            // On a link, the value will arrive.
            (Some(queue), Side::Recv) => !queue.values.is_empty(),
        };
        if is_ready { Cause::Ready(partner) } else { Cause::Actor(partner) }
    }

    /// A plain operation waits for each channel that has not had its transfer.
    fn describe_transfers(&self, pid: Pid, wait: &mut Wait) {
        // A port that has lost its channels is known only from what was asked of it.
        let requested = self.process(pid).extra.as_ref().and_then(|extra| Some(extra.request.as_ref()?.port));
        let (mut words, mut causes) = (Vec::new(), Vec::new());
        for port in self.ports_of(pid) {
            let (side, channels) = (self.ports[port as usize].side, self.channels_at(port));
            let is_offered = |index: &&u32| self.channels[**index as usize].offers[side] == Offer::Firm;
            let offered: Vec<_> = channels.iter().filter(is_offered).copied().collect();
            causes.extend(offered.iter().map(|&index| self.cause_at(index, side, false)));
            if offered.len() == channels.len() && (!offered.is_empty() || requested == Some(port)) {
                words.push(self.describe_request(port, None));
            } else {
                words.extend(offered.iter().map(|&index| self.describe_request(port, Some(index))));
            }
        }
        wait.operation = words.join(" and ");
        if !causes.is_empty() {
            wait.conditions.reserve_exact(causes.len());
            wait.add_alternative(causes);
        }
    }

    /// Adds the branches of a choice, or with `needs_all` the parts of a task's send to several.
    pub(super) fn describe_branches<'a>(
        &self,
        branches: impl Iterator<Item = &'a OpenBranch>,
        needs_all: bool,
        wait: &mut Wait,
    ) {
        let (mut words, mut parts) = (Vec::new(), Vec::new());
        for OpenBranch { request, reach, .. } in branches {
            let (side, channels) = (self.ports[request.port as usize].side, self.channels_of(request));
            words.push(self.describe_request(request.port, request.only.filter(|_| !channels.is_empty())));
            let causes = |is_joint| channels.iter().map(move |&index| self.cause_at(index, side, is_joint));
            match *reach {
                _ if channels.is_empty() => {}

                Reach::One if needs_all && side == Side::Send => parts.extend(causes(false)),
                Reach::One => causes(false).for_each(|cause| wait.add_alternative([cause])),
                Reach::All { .. } => wait.add_alternative(causes(channels.len() > 1)),
                Reach::Reserving(output) => {
                    let reserved =
                        self.channels_at(output).iter().map(|&index| self.cause_at(index, Side::Send, true));
                    causes(true)
                        .for_each(|cause| wait.add_alternative([cause].into_iter().chain(reserved.clone())));
                }
            }
        }
        if !parts.is_empty() {
            wait.add_alternative(parts);
        }
        words.dedup();
        wait.operation = words.join(if needs_all { " and " } else { " or " });
    }
}
