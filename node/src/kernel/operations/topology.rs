//! Topology changes: asking for them, and applying those that the ladder has accepted.
//!
//! A change takes two rungs. In the first, each wait on a changed port is withdrawn, so that no node acts
//! on a stale mirror. In the second, that wait begins again on the channels that the port then has.

use std::sync::Arc;

use anyhow::{Result, ensure};
use tryst_common::model::{ActorId, ChannelId, ChannelKind, ChannelSpec, PortRef, Side};
use tryst_common::rounding::Latency;
use tryst_common::value::Value;
use tryst_common::wire::{Change, Edit, Notice, QueuedChange};

use super::{Kernel, tell};
use crate::kernel::channels::{Offer, Request};
use crate::kernel::ids::{ChannelIndex, Pid, PortIndex};
use crate::kernel::processes::{Operation, State};
use crate::kernel::topology::Losses;

/// The sort of channel that `connect` makes.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Connection {
    /// A value passes only when both ends are ready.
    #[default]
    Rendezvous,
    /// A buffer that holds this many values; `u64::MAX` is unbounded.
    Buffer(u64),
    /// A link with this latency.
    Link(f64),
}

impl Kernel {
    /// Checks a connection, and counts its latency in ticks.
    pub fn channel_kind(&mut self, connection: Connection) -> Result<ChannelKind> {
        Ok(match connection {
            Connection::Rendezvous | Connection::Buffer(0) => ChannelKind::Rendezvous,
            Connection::Buffer(capacity) => ChannelKind::Buffer { capacity },
            Connection::Link(latency) => {
                let latency = self.exact(latency)?;
                ensure!(
                    latency.ticks > 0,
                    "a `latency` must be at least one tick; for none, give `capacity = math.huge`"
                );
                ChannelKind::link(Latency::new(latency))
            }
        })
    }

    /// Asks the ladder for a change. `location` is the line of the script that asks.
    pub fn queue_change(&mut self, pid: Pid, change: Change, location: Option<String>) -> Result<()> {
        let actor = self.actor_of(pid);
        let group = self.model.group_of(actor);
        ensure!(
            group.rewires,
            "only an actor declared with `rewires = true` may change the topology; add that at {}",
            group.declared
        );
        if let Change::Create { params, .. } = &change {
            Value::Table(params.clone()).check_limits()?;
        }
        let stamp = self.processes[pid].take_stamp(Operation::Change);
        self.outbox.ladder_input().changes.push(QueuedChange { stamp, actor, location, change });
        Ok(())
    }

    /// Every node applies every edit, so that all agree on the ids of new actors and channels.
    #[cold]
    pub(super) fn edit(&mut self, edit: Edit) {
        match edit {
            Edit::Create { group, index, params, home } => {
                let known_lines = self.model.mapping.len();
                let actor = Arc::make_mut(&mut self.model).create(group, index, &params);
                self.topology.add_actor(home);
                self.events.learn_actor(&self.model, actor, known_lines, |actor| self.topology.is_own(actor));
                if self.is_own(actor) {
                    self.topology.note_created(self.processes.add(actor, self.instant.time));
                }
            }
            Edit::Remove(actor) => self.remove(actor),
            Edit::Connect { ends, kind } => self.connect(ends, kind),
            Edit::Disconnect(id) => self.disconnect(id),
        }
    }

    fn remove(&mut self, actor: ActorId) {
        let Some(pid) = self.processes.find(actor) else { return };
        let state = self.processes[pid].state();
        self.topology.note_removed(pid, state == State::Delayed);
        if state != State::Finished {
            self.cancel_timeout(pid);
            self.finish(pid);
        }
    }

    fn connect(&mut self, ends: [(ActorId, Arc<str>); 2], kind: ChannelKind) {
        let pids = ends.each_ref().map(|&(actor, _)| self.processes.find(actor));
        for (pid, (_, name)) in pids.into_iter().zip(&ends) {
            let Some(pid) = pid else { continue };
            self.keep_first_ports(pid);
            if let Some(port) = self.ports.search(pid, name) {
                self.withdraw_wait_at(pid, port);
            }
        }
        let model = Arc::make_mut(&mut self.model);
        let [from, to] = ends.map(|(actor, name)| PortRef { actor, port: model.intern_port(&name) });
        self.ports.learn_names(&self.model.port_names);
        let (id, index) = (self.topology.take_channel_id(), self.channels.next_index());
        self.add_channel(id, &ChannelSpec { from, to, kind }, pids);
        for side in [Side::Send, Side::Recv] {
            if pids[side].is_some() {
                self.choices.note_connection(index, side, &self.ports, &mut self.channels);
            }
        }
        self.fix_missing_tie_keys();
    }

    fn disconnect(&mut self, id: ChannelId) {
        let Some(index) = self.channels.find(id) else { return };
        for side in [Side::Send, Side::Recv] {
            let channel = &self.channels[index];
            if !channel.is_local(side) {
                continue;
            }
            let (pid, port, number) = (channel.pid(side), channel.port(side), channel.number(side));
            self.keep_first_ports(pid);
            self.withdraw_wait_at(pid, port);
            self.choices.note_disconnection(port, side, &mut self.channels);
            self.ports.detach(port, number);
            for position in number as usize..self.ports.channels(port).len() {
                let later = self.ports.channels(port)[position];
                // An end's ties derive from the number that it had first.
                if !self.choices.tie_keys().has_key(later, side) {
                    self.fix_tie_key(later, side);
                }
                self.channels[later].move_down(side);
            }
        }
        if self.channels.remove(index) {
            self.topology.note_lost_arrivals();
        }
    }

    /// Withdraws a process's wait, if this port is in it.
    fn withdraw_wait_at(&mut self, pid: Pid, port: PortIndex) {
        if self.topology.is_withdrawn(pid) {
            return;
        }
        let side = self.ports.side(port);
        let mut served = Vec::new();
        let history = self.processes[pid].history();
        match (self.processes[pid].state(), self.topology.request(pid, history)) {
            (State::Choosing, _)
                if self.choices.open_branches(pid).iter().any(|branch| branch.involves(port)) =>
            {
                self.withdraw_branches(pid);
            }
            (State::Communicating, Some(request)) if request.port == port => {
                let is_served = |&&index: &&ChannelIndex| self.channels[index].offer(side) != Offer::Firm;
                served.extend(self.channels_of(request).iter().filter(is_served));
                self.withdraw_firm_offers(pid);
            }
            // The operation has gone straight to the port's only channel, which has all that a request needs.
            (State::Communicating, None)
                if let [index] = *self.ports.channels(port)
                    && self.channels[index].offer(side) == Offer::Firm =>
            {
                let offered = if side == Side::Send {
                    self.channels[index].take_offered().unpack()
                } else {
                    Value::Nil
                };
                self.topology.remember_request(pid, &Request::new(port, None, offered), history);
                self.withdraw_firm_offers(pid);
            }
            (State::Gathering, _) if side == Side::Recv => self.withdraw_firm_offers(pid),
            _ => return,
        }
        self.topology.note_withdrawn(pid, served);
    }

    fn withdraw_firm_offers(&mut self, pid: Pid) {
        for port in self.ports.of_process(pid) {
            let side = self.ports.side(port);
            for &index in self.ports.channels(port) {
                let channel = &mut self.channels[index];
                if channel.take_firm_offer(side).is_none() {
                    continue;
                }
                if side == Side::Send {
                    drop(channel.take_offered());
                }
                if let Some(peer) = channel.peer().filter(|_| channel.is_rendezvous()) {
                    tell(&mut self.outbox, &mut self.solo, peer, channel.id(), Notice::Withdrawn);
                }
                self.choices.note_withdrawal(channel, side.other());
            }
        }
    }

    /// After the edits: cancels the timers of all that is gone, and gives the removed processes, to be unwound.
    pub(crate) fn take_removed(&mut self) -> Vec<Pid> {
        let Losses { processes, sleepers, has_lost_arrivals } = self.topology.take_losses();
        if has_lost_arrivals {
            for link in self.timers.cancel_arrivals(|link| self.channels[link].is_removed()) {
                self.count_arrivals(link, -1);
            }
        }
        for &pid in &sleepers {
            self.count_timed_waits(pid, -1);
        }
        let is_removed = |pid| self.processes[pid].state() == State::Finished;
        if !sleepers.is_empty() {
            self.timers.cancel_sleepers(sleepers.len(), is_removed);
        }
        self.timers.drop_leading_orphans(is_removed);
        processes
    }

    /// The second rung of a change: new actors start, and the withdrawn waits begin again.
    #[cold]
    pub(super) fn rejoin(&mut self) {
        for pid in self.topology.take_created() {
            if self.processes[pid].state() != State::Finished {
                self.processes.make_ready(pid);
            }
        }
        for (pid, served) in self.topology.take_withdrawn() {
            match (self.processes[pid].state(), self.topology.take_request(pid)) {
                (State::Choosing, _) => self.offer_branches(pid),
                (State::Communicating, Some(request)) => self.begin_again(pid, request, &served),
                _ => self.resume(pid, 0),
            }
        }
    }

    fn begin_again(&mut self, pid: Pid, request: Request, served: &[ChannelIndex]) {
        let channels = self.channels_of(&request);
        if self.ports.side(request.port) == Side::Recv && channels.len() > 1 {
            self.choose_among(pid, request);
        } else if !served.is_empty() && channels.iter().all(|channel| served.binary_search(channel).is_ok()) {
            self.resume(pid, 0);
        } else {
            self.carry_out(pid, request, served);
        }
    }
}
