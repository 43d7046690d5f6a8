//! Plain sends and receives, which complete as soon as they can. No order of them changes the outcome.

use std::mem::take;

use anyhow::Result;
use tryst_common::model::{ChannelId, Side, UNBOUNDED};
use tryst_common::time::{END_OF_TIME, InstantKey, Ticks};
use tryst_common::value::Value;
use tryst_common::wire::{Departure, Notice};

use super::channel::{Held, Offer};
use super::process::{NOBODY, State};
use super::request::Request;
use super::{Kernel, Parcel, Pid, Port, PortName};

impl Kernel {
    /// Gives a copy of the value to each of the port's channels.
    #[inline(always)]
    pub fn send(&mut self, pid: Pid, port: PortName, value: Parcel) -> Result<()> {
        let port = self.find_port(pid, port)?;
        value.check_limits()?;
        let Some((index, tag)) = self.shortcut(port, Side::Send) else {
            return self.send_otherwise(pid, port, value);
        };
        let (processes, channel) = (&mut self.processes, &mut self.channels[index as usize]);
        let Some(stamp) = channel.arrive(&mut processes[pid as usize], tag, Side::Send, &self.instant) else {
            channel.offered.fill(value);
            if channel.is_watched(Side::Recv) {
                self.stir_chooser(index, Side::Recv);
            }
            return Ok(());
        };
        self.tally.transfers += 1;
        let (partner, now) = (channel.pids[Side::Recv], self.instant.time);
        let receiver = &mut processes[partner as usize];
        receiver.accept(index, value);
        if receiver.count_transfer(stamp, now) {
            self.ready.push(partner);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn recv(&mut self, pid: Pid, port: PortName) -> Result<()> {
        let port = self.find_port(pid, port)?;
        let Some((index, tag)) = self.shortcut(port, Side::Recv) else {
            return self.recv_otherwise(pid, port);
        };
        let (processes, channel) = (&mut self.processes, &mut self.channels[index as usize]);
        let process = &mut processes[pid as usize];
        let Some(stamp) = channel.arrive(process, tag, Side::Recv, &self.instant) else {
            if channel.is_watched(Side::Send) {
                self.stir_chooser(index, Side::Send);
            }
            return Ok(());
        };
        self.tally.transfers += 1;
        process.received.fill(take(&mut channel.offered));
        let partner = channel.pids[Side::Send];
        if processes[partner as usize].count_transfer(stamp, self.instant.time) {
            self.ready.push(partner);
        }
        Ok(())
    }

    #[inline(never)]
    fn send_otherwise(&mut self, pid: Pid, port: Port, value: Parcel) -> Result<()> {
        let is_usual =
            !self.process(pid).is_multiplexed && self.longest_latency <= END_OF_TIME - self.instant.time;
        let Some(index) = self.sole_channel(port, Side::Send).filter(|_| is_usual) else {
            return self.send_on_several(pid, port, value);
        };
        self.use_channel(pid, index, Side::Send, value);
        Ok(())
    }

    #[inline(never)]
    fn send_on_several(&mut self, pid: Pid, port: Port, value: Parcel) -> Result<()> {
        let request = self.request(pid, port.into(), Side::Send, value.open())?;
        if self.process(pid).is_multiplexed {
            self.transfer_in_team(pid, request)
        } else {
            self.pursue(pid, request)
        }
    }

    #[inline(never)]
    fn recv_otherwise(&mut self, pid: Pid, port: Port) -> Result<()> {
        let Some(index) = self.sole_channel(port, Side::Recv).filter(|_| !self.process(pid).is_multiplexed)
        else {
            return self.recv_on_several(pid, port);
        };
        self.use_channel(pid, index, Side::Recv, Parcel::default());
        Ok(())
    }

    #[inline(never)]
    fn recv_on_several(&mut self, pid: Pid, port: Port) -> Result<()> {
        let only = self.only_channel(port, Side::Recv)?;
        let request = Request::new(port.index, only, Value::Nil);
        match self.channels_of(&request).len() {
            _ if self.process(pid).is_multiplexed => return self.transfer_in_team(pid, request),
            0 | 1 => self.carry_out(pid, request, &[]),
            _ => self.choose_among(pid, request),
        }
        Ok(())
    }

    /// Blocks a process until one channel has had a transfer.
    #[inline(always)]
    pub(super) fn use_channel(&mut self, pid: Pid, index: u32, side: Side, value: Parcel) {
        let channel = &self.channels[index as usize];
        let (tag, process) = (self.tag(channel.ports[side]), &mut self.processes[pid as usize]);
        (process.lane, process.state, process.outstanding) = (channel.lanes[side], State::Communicating, 1);
        process.note(tag.wrapping_add(process.lane.into()));
        let stamp = process.stamp;
        self.offer_firmly(index, side, stamp, value);
    }

    /// The value that the last operation received, and the number of its channel.
    #[inline(always)]
    pub fn take_received(&mut self, pid: Pid) -> (Value, usize) {
        let process = self.process_mut(pid);
        (take(&mut process.received).open(), process.lane as usize)
    }

    #[inline(always)]
    fn complete(&mut self, pid: Pid, stamp: u64) {
        if self.processes[pid as usize].count_transfer(stamp, self.instant.time) && pid != self.running {
            self.ready.push(pid);
        }
    }

    #[inline(always)]
    fn deliver(&mut self, pid: Pid, channel: u32, stamp: u64, value: Parcel) {
        self.tally.transfers += 1;
        let process = &mut self.processes[pid as usize];
        process.accept(channel, value);
        if process.count_transfer(stamp, self.instant.time) && pid != self.running {
            self.ready.push(pid);
        }
    }

    /// Makes an end, or the mirror of one, wait for a transfer that it will not give up.
    #[inline(always)]
    pub(super) fn offer_firmly(&mut self, index: u32, side: Side, stamp: u64, value: Parcel) {
        let channel = &mut self.channels[index as usize];
        match (channel.queue(), side) {
            (None, _) => self.meet(index, side, stamp, value),
            (Some(queue), Side::Send) if self.queues[queue].has_room() => {
                self.put(index, queue, stamp, value)
            }
            (Some(_), Side::Send) => {
                (channel.offers[side], channel.stamp, channel.offered) = (Offer::Firm, stamp, value)
            }
            (Some(queue), Side::Recv) if self.queues[queue].head_ready(self.instant.time).is_some() => {
                self.take(index, queue)
            }
            (Some(queue), Side::Recv) => {
                channel.offers[side] = Offer::Firm;
                if let Some(head) = self.queues[queue].values.front().filter(|_| self.queues[queue].is_quiet)
                {
                    self.expect_arrival(head.ready_since.time, index);
                }
            }
        }
    }

    /// Across nodes both ends complete it, each on hearing that the other is waiting.
    fn meet(&mut self, index: u32, side: Side, stamp: u64, mut value: Parcel) {
        let channel = &self.channels[index as usize];
        let peer = channel.peer().filter(|_| channel.pids[side] != NOBODY);
        if let Some(peer) = peer {
            self.tell(peer, channel.id, Notice::Waiting { stamp, value: take(&mut value).open() });
        }
        let channel = &mut self.channels[index as usize];
        if side == Side::Send {
            channel.offered = value;
        }
        if channel.offers[side.other()] != Offer::Firm {
            (channel.offers[side], channel.stamp) = (Offer::Firm, stamp);
            if peer.is_none() {
                channel.since = self.instant.key();
            }
            return self.stir(index, side.other());
        }
        let ([sender, receiver], mut stamps) = (channel.pids, [channel.stamp; 2]);
        (stamps[side], channel.offers) = (stamp, [Offer::None; 2]);
        channel.transfers += 1;
        if receiver != NOBODY {
            let value = take(&mut channel.offered);
            self.tally.remote_transfers += u64::from(sender == NOBODY);
            if self.is_traced() {
                self.trace_transfer("transfer", index, self.instant.time, stamps[Side::Send]);
            }
            self.deliver(receiver, index, stamps[Side::Send], value);
        }
        if sender != NOBODY {
            self.complete(sender, stamps[Side::Recv]);
        }
    }

    #[inline(always)]
    fn put(&mut self, index: u32, number: usize, offered_stamp: u64, value: Parcel) {
        if self.queues[number].sends == self.queues[number].next_judged {
            self.judge_flight(index, number);
        }
        let (channel, queue, now) =
            (&self.channels[index as usize], &mut self.queues[number], self.instant.key());
        queue.filled += u64::from(queue.capacity != UNBOUNDED);
        queue.sends += 1;
        queue.last_send = now;
        let (sender, stamp) = (channel.pids[Side::Send], offered_stamp + 1);
        let (arrival, departure) = match &mut queue.flights {
            None => (now.time + queue.latency, None),
            Some(flights) => {
                let (arrival, departure) = flights.depart(now.time, self.processes[sender as usize].carry);
                (arrival, Some(departure))
            }
        };
        match channel.peer() {
            Some(peer) => {
                self.tell(
                    peer,
                    channel.id,
                    Notice::Sent { time: arrival, stamp, value: value.open(), departure },
                );
                self.expect_echo(arrival);
            }
            None => self.hold(index, number, arrival, stamp, value, departure),
        }
        self.stir(index, Side::Send);
        self.complete(sender, 0);
    }

    #[inline(always)]
    fn hold(
        &mut self,
        index: u32,
        number: usize,
        arrival: Ticks,
        stamp: u64,
        value: Parcel,
        departure: Option<Departure>,
    ) {
        self.make_room(index, number, &value);
        let queue = &mut self.queues[number];
        if queue.latency == 0 {
            queue.values.push_back(Held { ready_since: self.instant.key(), stamp, value });
            return self.offer_head(index);
        }
        if let (Some(departure), Some(flights)) = (departure, &mut queue.flights) {
            flights.departures.push_back(departure);
        }
        let is_awaited =
            queue.values.is_empty() && self.channels[index as usize].offers[Side::Recv] == Offer::Firm;
        let is_expected = match queue.is_quiet {
            true => !is_awaited && self.timers.last_arrival == arrival,
            false => queue.values.back().is_some_and(|previous| previous.ready_since.time == arrival),
        };
        queue.values.push_back(Held { ready_since: InstantKey::at(arrival), stamp, value });
        if queue.is_counted {
            self.count_sent(index, arrival);
        }
        if !is_expected {
            self.expect_arrival(arrival, index);
        }
    }

    /// A value has become ready. A chooser waits for the round.
    #[inline(always)]
    pub(super) fn offer_head(&mut self, index: u32) {
        let channel = &self.channels[index as usize];
        match channel.queue().filter(|_| channel.offers[Side::Recv] == Offer::Firm) {
            Some(queue) => self.take(index, queue),
            None => self.stir(index, Side::Recv),
        }
    }

    #[inline(always)]
    fn take(&mut self, index: u32, number: usize) {
        let sent = (self.is_traced() && !self.queues[number].values.is_empty())
            .then(|| self.queues[number].sent_at(0));
        let Some(held) = self.queues[number].values.pop_front() else { return };
        if self.queues[number].is_counted {
            self.count_received(index);
        }
        if self.queues[number].flights.is_some() {
            self.land(self.channels[index as usize].pids[Side::Recv], number, held.ready_since.time);
        }
        let (channel, queue) = (&mut self.channels[index as usize], &mut self.queues[number]);
        if let Some(weight) = held.value.outside_weight() {
            self.backlogs.weight -= weight;
        }
        channel.offers[Side::Recv] = Offer::None;
        channel.transfers += 1;
        let (receiver, peer, id) = (channel.pids[Side::Recv], channel.peer(), channel.id);
        self.tally.remote_transfers += u64::from(peer.is_some());
        match peer {
            _ if queue.capacity == UNBOUNDED => {}
            Some(peer) => self.tell(peer, id, Notice::Freed),
            None => self.free_slot(index, number),
        }
        if let Some(sent) = sent {
            self.trace_transfer("transfer", index, sent, held.stamp);
        }
        self.stir(index, Side::Recv);
        self.deliver(receiver, index, held.stamp, held.value);
    }

    #[inline(never)]
    fn free_slot(&mut self, index: u32, number: usize) {
        self.queues[number].filled -= 1;
        let channel = &mut self.channels[index as usize];
        if channel.offers[Side::Send] != Offer::Firm {
            return self.stir(index, Side::Send);
        }
        channel.offers[Side::Send] = Offer::None;
        let (stamp, value) = (channel.stamp, take(&mut channel.offered));
        self.put(index, number, stamp, value);
    }

    /// Applies what happened at the far end of a channel.
    pub fn hear(&mut self, id: ChannelId, notice: Notice) {
        let Some(&(index, _)) = self.crossing.get(&id) else {
            self.protocol_error =
                Some(format!("a notice names channel {id}, which does not join this node to another"));
            return;
        };
        let channel = &mut self.channels[index as usize];
        let (side, queue) = (channel.remote_side(), channel.queue().unwrap_or_default());
        match notice {
            Notice::Waiting { stamp, value } => self.meet(index, side, stamp, value.into()),
            Notice::Choosing { joint } => {
                channel.since = self.instant.key();
                self.offer_branch(index, side, joint);
            }
            Notice::Withdrawn => channel.offers[side] = Offer::None,
            Notice::Sent { time, stamp, value, departure } => {
                self.hold(index, queue, time, stamp, value.into(), departure)
            }
            Notice::Freed => self.free_slot(index, queue),
        }
    }
}
