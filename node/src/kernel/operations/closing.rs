//! The end of a run: what each process still waits for, in words and as conditions for the judgement on
//! deadlock, and the node's last message.

use std::mem::take;

use tryst_common::model::{ASKS, ChannelId, Side};
use tryst_common::results::{Closing, Cutoff};
use tryst_common::time::Ticks;
use tryst_common::waits::{Cause, Supply, Wait};

use super::Kernel;
use crate::kernel::channels::{Offer, Port};
use crate::kernel::choices::{OpenBranch, Reach};
use crate::kernel::ids::{ChannelIndex, MAIN, Pid, Serial};
use crate::kernel::processes::State;
use crate::kernel::tasks::Whereabouts;

impl Kernel {
    /// How the run has ended, once it has.
    pub(crate) fn cutoff(&self) -> Option<Cutoff> {
        self.cutoff
    }

    pub(crate) fn set_cutoff(&mut self, cutoff: Cutoff) {
        self.cutoff = Some(cutoff);
    }

    /// Adds the holders and the queue of a resource, a container or a store to the judgement on deadlock.
    pub(crate) fn report_supply(&mut self, supply: Supply) {
        self.final_waits.supplies.push(supply);
    }

    /// Adds the unfinished work of a process's tasks to the statistics, and reports the actor's own supplies.
    pub(crate) fn close_tasks(&mut self, pid: Pid, cutoff: Cutoff) {
        let Some(mut tasks) = self.tasks.take(pid) else { return };
        for event in tasks.unproposed_events() {
            self.count_unproposed_job(pid, &event, cutoff);
        }
        for (name, stock, meters) in tasks.own_supplies() {
            self.close_meters(pid, meters, stock, cutoff.time);
            if let Some(supply) = stock.describe(name, vec![self.actor_of(pid)]) {
                self.report_supply(supply);
            }
        }
        self.tasks.insert(pid, tasks);
    }

    /// Adds a process's waits to the judgement on deadlock. An interrupted run does not know what came of
    /// those that began at `unsure_from` or later, so they count as waits that will end.
    pub(crate) fn note_waits(
        &mut self,
        pid: Pid,
        unsure_from: Ticks,
        mut ask_body: impl FnMut(Serial) -> Whereabouts,
    ) {
        let process = &self.processes[pid];
        let state = process.state();
        // A shared resource is no party to a deadlock: tasks wait for its holders.
        if state == State::Finished || self.ports.search(pid, ASKS).is_some() {
            return;
        }
        let (waits, goes_on) = if self.is_waiting_for_tasks(pid) {
            self.waits_of_tasks(pid, &mut ask_body)
        } else {
            self.waits_of_process(pid, &mut ask_body)
        };
        if goes_on || process.since >= unsure_from || waits.is_empty() {
            self.final_waits.running.push(process.actor());
        }
        for mut wait in waits {
            wait.goes_on |= wait.since >= unsure_from || state == State::Runnable;
            self.final_waits.waits.push(wait);
        }
    }

    /// The waits of a process's tasks, other than a running one; and whether any can go on by itself.
    fn waits_of_tasks(
        &self,
        pid: Pid,
        ask_body: &mut impl FnMut(Serial) -> Whereabouts,
    ) -> (Vec<Wait>, bool) {
        let Some(tasks) = self.tasks.get(pid) else { return (Vec::new(), false) };
        let has_unread_answers = tasks.listening().any(|(_, port)| self.backlog(Port::whole(port)) > 0);
        let describe_ports = |branches: &[&OpenBranch], needs_all, wait: &mut Wait| {
            self.describe_branches(branches.iter().copied(), needs_all, wait);
        };
        tasks.describe_waiting(self.actor_of(pid), has_unread_answers, describe_ports, ask_body)
    }

    /// The waits of a process that one task blocks, or that an interrupt has found with a task running; and
    /// whether it can go on by itself.
    fn waits_of_process(
        &self,
        pid: Pid,
        ask_body: &mut impl FnMut(Serial) -> Whereabouts,
    ) -> (Vec<Wait>, bool) {
        let mut own = self.describe_wait(pid);
        let (mut waits, _) = self.waits_of_tasks(pid, ask_body);
        let has_running_task =
            self.tasks.get(pid).is_some_and(|tasks| tasks.describe_current(&mut own, ask_body));
        let goes_on = own.goes_on;
        if !own.operation.is_empty() || own.details.is_some() {
            if !has_running_task {
                own.location = ask_body(MAIN).location;
            }
            waits.push(own);
        }
        (waits, goes_on)
    }

    /// What blocks a whole process.
    fn describe_wait(&self, pid: Pid) -> Wait {
        let process = &self.processes[pid];
        let mut wait =
            Wait { actor: process.actor(), since: process.since, idle: process.is_idle, ..Wait::default() };
        match process.state() {
            State::Communicating | State::Gathering => self.describe_transfers(pid, &mut wait),
            State::Choosing => {
                self.describe_branches(self.choices.open_branches(pid).iter(), false, &mut wait);
                if self.choices.event_count(pid) > 0 {
                    wait.details().events = Some(Vec::new());
                }
            }
            State::Proposing => wait.details().events = Some(Vec::new()),
            State::AwaitingInside => {
                wait.operation = "wait for its inside".to_owned();
                wait.add_alternative([Cause::Inside]);
            }
            _ => wait.goes_on = true,
        }
        wait.goes_on |= self.timers.has_timeout(pid);
        wait
    }

    /// What one end of a channel needs for a transfer.
    fn cause_at(&self, index: ChannelIndex, side: Side, is_joint: bool) -> Cause {
        let channel = &self.channels[index];
        let partner = self.actor_at(channel, side.other());
        let is_ready = match (channel.queue(), side) {
            (None, _) => return Cause::Rendezvous { channel: channel.id(), side, partner, is_joint },
            (Some(queue), Side::Send) => queue.has_room(),
            // A value on a link counts, since it will arrive.
            (Some(queue), Side::Recv) => !queue.values().is_empty(),
        };
        if is_ready { Cause::Ready(partner) } else { Cause::Actor(partner) }
    }

    /// A plain operation waits for each channel that has not had its transfer.
    fn describe_transfers(&self, pid: Pid, wait: &mut Wait) {
        // A port that has lost all its channels is known only from what was asked of it.
        let requested = self.topology.request(pid, self.processes[pid].history()).map(|request| request.port);
        let (mut words, mut causes) = (Vec::new(), Vec::new());
        for port in self.ports.of_process(pid) {
            let (side, channels) = (self.ports.side(port), self.ports.channels(port));
            let is_offered = |&index: &ChannelIndex| self.channels[index].offer(side) == Offer::Firm;
            let offered: Vec<_> = channels.iter().copied().filter(is_offered).collect();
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

    /// Adds the branches of a choice, or with `needs_all` the parts of a task's send to several channels.
    fn describe_branches<'a>(
        &self,
        branches: impl Iterator<Item = &'a OpenBranch>,
        needs_all: bool,
        wait: &mut Wait,
    ) {
        let (mut words, mut parts) = (Vec::new(), Vec::new());
        for OpenBranch { request, reach, .. } in branches {
            let (side, channels) = (self.ports.side(request.port), self.channels_of(request));
            words.push(self.describe_request(request.port, request.only.filter(|_| !channels.is_empty())));
            let causes = |is_joint| channels.iter().map(move |&index| self.cause_at(index, side, is_joint));
            match *reach {
                _ if channels.is_empty() => {}
                Reach::One if needs_all && side == Side::Send => parts.extend(causes(false)),
                Reach::One => {
                    for cause in causes(false) {
                        wait.add_alternative([cause]);
                    }
                }
                Reach::All { .. } => wait.add_alternative(causes(channels.len() > 1)),
                Reach::Reserving(output) => {
                    let reserved = self
                        .ports
                        .channels(output)
                        .iter()
                        .map(|&index| self.cause_at(index, Side::Send, true));
                    for cause in causes(true) {
                        wait.add_alternative([cause].into_iter().chain(reserved.clone()));
                    }
                }
            }
        }
        if !parts.is_empty() {
            wait.add_alternative(parts);
        }
        words.dedup();
        wait.operation = words.join(if needs_all { " and " } else { " or " });
    }

    /// How many values each channel has brought to this node.
    pub(crate) fn traffic(&self) -> Vec<(ChannelId, u64)> {
        let incoming =
            self.channels.iter().map(|(_, channel)| channel).filter(|channel| channel.is_local(Side::Recv));
        incoming.map(|channel| (channel.id(), channel.transfers(Side::Recv))).collect()
    }

    /// The kernel's share of the node's last message.
    pub(crate) fn close(&mut self) -> Closing {
        self.close_timeline();
        let mut closing = Closing {
            output: self.outbox.take_items(),
            tally: self.tally,
            unmapped: self.events.take_unmapped(),
            waits: take(&mut self.final_waits),
            histories: self.processes.iter().map(|process| (process.actor(), process.history())).collect(),
            ..Closing::default()
        };
        closing.slices = self.statistics.slices(self.processes.count(), self.model.resolution);
        self.statistics.close(self.processes.iter().map(|process| process.actor()), &mut closing);
        closing
    }
}
