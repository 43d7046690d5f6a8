//! Topology changes: asking for them, and applying those that the coordinator has accepted.
//!
//! They take two rungs. In the first, each wait on a changed port is withdrawn, so that no node
//! acts on a stale mirror. In the second it begins again, on the channels that the port then has.

use std::mem::take;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use tryst_common::model::{ChannelId, ChannelKind, ChannelSpec, PortRef, Side};
use tryst_common::rounding::Latency;
use tryst_common::value::Value;
use tryst_common::wire::{Change, Edit, QueuedChange};

use super::channel::Offer;
use super::process::{NOBODY, Operation, State};
use super::request::Request;
use super::{Kernel, Pid};

/// The sort of channel that `connect` makes.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Connection {
    #[default]
    Rendezvous,
    /// Holds this many values; `u64::MAX` is unbounded.
    Buffer(u64),
    /// Has this latency.
    Link(f64),
}

/// What is left to do between the two rungs.
#[derive(Default)]
pub(super) struct Rewiring {
    /// Each withdrawn wait, and for a send the channels that have had their copy, sorted.
    withdrawn: FxHashMap<Pid, Vec<u32>>,
    created: Vec<Pid>,
    removed: Vec<Pid>,
    /// Those of the removed that were waiting for time.
    removed_sleepers: Vec<Pid>,
    /// A link is gone that had values in flight.
    has_lost_arrivals: bool,
}

impl Kernel {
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
                ChannelKind::Link { latency: Latency::new(latency) }
            }
        })
    }

    pub fn queue_change(&mut self, pid: Pid, change: Change, location: Option<String>) -> Result<()> {
        let group = self.model.group_of(self.actor_of(pid));
        ensure!(
            group.rewires,
            "only an actor declared with `rewires = true` may change the topology; add that at {}",
            group.declared
        );
        if let Change::Create { params, .. } = &change {
            Value::Table(params.clone()).check_limits()?;
        }
        let process = self.process_mut(pid);
        process.stamp += 1;
        process.note(Operation::Change as u64);
        let queued = QueuedChange { stamp: process.stamp, actor: process.actor, location, change };
        self.ladder_input().changes.push(queued);
        Ok(())
    }

    #[cold]
    pub(super) fn edit(&mut self, edit: Edit) {
        match edit {
            Edit::Create { group, index, params, home } => {
                let known_lines = self.model.mapping.len();
                let actor = Arc::make_mut(&mut self.model).create(group, index, &params);
                Arc::make_mut(&mut self.homes).push(home);
                self.note_actor(actor);
                self.note_constraints(known_lines);
                if home == self.node {
                    let pid = self.add_process(actor);
                    self.rewiring.created.push(pid);
                }
            }
            Edit::Remove(actor) => self.remove(self.pid_of(actor)),
            Edit::Connect { ends, kind } => {
                let pids = ends.each_ref().map(|(actor, _)| self.pid_of(*actor));
                for (pid, (_, name)) in pids.into_iter().zip(&ends).filter(|(pid, _)| *pid != NOBODY) {
                    self.search_ports(pid, name).into_iter().for_each(|port| self.interrupt_wait(pid, port));
                }
                let [from, to] = ends.map(|(actor, name)| PortRef {
                    actor,
                    port: Arc::make_mut(&mut self.model).intern_port(&name),
                });
                self.note_port_names();
                if pids != [NOBODY; 2] {
                    self.add_channel(self.next_channel, &ChannelSpec { from, to, kind }, pids);
                }
                self.next_channel += 1;
            }
            Edit::Disconnect(id) => self.disconnect(id),
        }
    }

    fn disconnect(&mut self, id: ChannelId) {
        let Ok(index) = self.channels.binary_search_by_key(&id, |channel| channel.id) else { return };
        for side in [Side::Send, Side::Recv] {
            let channel = &self.channels[index];
            let (pid, port, lane) = (channel.pids[side], channel.ports[side], channel.lanes[side] as usize);
            if pid != NOBODY {
                self.interrupt_wait(pid, port);
                self.empty_fan(port);
                self.stop_counting(port);
                self.channels_at_mut(port).remove(lane);
                for position in lane..self.channels_at(port).len() {
                    let later = self.channels_at(port)[position];
                    self.fix_tie_key(later, side);
                    self.channels[later as usize].lanes[side] -= 1;
                }
            }
        }
        let channel = &mut self.channels[index];
        channel.is_removed = true;
        if let Some(queue) = channel.queue().map(|queue| &mut self.queues[queue]) {
            self.backlogs.weight -= queue.weight();
            let lost = take(&mut queue.values);
            self.rewiring.has_lost_arrivals |= queue.latency > 0 && !lost.is_empty();
        }
    }

    fn remove(&mut self, pid: Pid) {
        if pid == NOBODY {
            return;
        }
        self.rewiring.removed.push(pid);
        if self.process(pid).state == State::Delayed {
            self.rewiring.removed_sleepers.push(pid);
        }
        self.rewiring.withdrawn.remove(&pid);
        if self.process(pid).state != State::Finished {
            self.clear_timeout(pid);
            self.finish(pid);
        }
    }

    /// Withdraws a process's wait, if this port is in it.
    fn interrupt_wait(&mut self, pid: Pid, port: u32) {
        let process = self.process(pid);
        let Some(extra) = process.extra.as_ref().filter(|_| !self.rewiring.withdrawn.contains_key(&pid))
        else {
            return;
        };
        let is_firm = |port: u32, channel: u32| {
            self.channels[channel as usize].offers[self.ports[port as usize].side] == Offer::Firm
        };
        let mut served = Vec::new();
        match (process.state, &extra.request) {
            (State::Choosing, _) if extra.offers.open.iter().any(|branch| branch.involves(port)) => {
                self.withdraw_branches(pid)
            }
            (State::Communicating, Some(request)) if request.port == port => {
                served.extend(self.channels_of(request).iter().filter(|&&channel| !is_firm(port, channel)));
                self.withdraw_firm_offers(pid);
            }
            (State::Gathering, _) if self.ports[port as usize].side == Side::Recv => {
                self.withdraw_firm_offers(pid)
            }
            _ => return,
        }
        self.rewiring.withdrawn.insert(pid, served);
    }

    fn withdraw_firm_offers(&mut self, pid: Pid) {
        for port in self.ports_of(pid) {
            let side = self.ports[port as usize].side;
            for index in self.channels_at(port).to_vec() {
                let channel = &self.channels[index as usize];
                if channel.offers[side] == Offer::Firm {
                    let is_listed = channel.watched[side.other()];
                    self.withdraw(index, side, channel.queue().is_none());
                    if is_listed {
                        self.renew_lane(index, side.other());
                    }
                    if side == Side::Send {
                        self.channels[index as usize].offered = Value::Nil.into();
                    }
                }
            }
        }
    }

    /// After the edits: forgets what the removed were waiting for, and gives them up to be unwound.
    pub fn take_removed(&mut self) -> Vec<Pid> {
        if take(&mut self.rewiring.has_lost_arrivals) {
            self.cancel_lost_arrivals();
        }
        let sleepers = take(&mut self.rewiring.removed_sleepers);
        if !sleepers.is_empty() {
            self.cancel_sleep(&sleepers);
        }
        self.drop_orphaned_alarms();
        take(&mut self.rewiring.removed)
    }

    #[cold]
    pub(super) fn rejoin(&mut self) {
        let Rewiring { withdrawn, created, .. } = take(&mut self.rewiring);
        self.ready
            .extend(created.into_iter().filter(|&pid| self.processes[pid as usize].state != State::Finished));
        for (pid, served) in withdrawn {
            match (self.process(pid).state, self.process_mut(pid).extra().request.take()) {
                (State::Choosing, _) => {
                    let open = take(&mut self.offers(pid).open);
                    self.offer_branches(pid, open);
                }
                (State::Communicating, Some(request)) => self.begin_again(pid, request, &served),
                _ => self.resume(pid, 0),
            }
        }
    }

    fn begin_again(&mut self, pid: Pid, request: Request, served: &[u32]) {
        let channels = self.channels_of(&request);
        if self.ports[request.port as usize].side == Side::Recv && channels.len() > 1 {
            self.choose_among(pid, request);
        } else if !served.is_empty() && channels.iter().all(|channel| served.binary_search(channel).is_ok()) {
            self.resume(pid, 0);
        } else {
            self.carry_out(pid, request, served);
        }
    }
}
