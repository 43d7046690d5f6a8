//! Plain sends and receives, which complete as soon as they can. No order of them changes the outcome.
//!
//! There are three ways in, from the fastest to the most general. A port with one rendezvous on this node
//! has a shortcut. Any other single channel is used directly. All else becomes a [`Request`].

use anyhow::{Result, ensure};
use smallvec::SmallVec;
use tryst_common::habits::GroupHabit;
use tryst_common::model::{RELIABLE, Side};
use tryst_common::rounding::Carry;
use tryst_common::rungs::Instant;
use tryst_common::time::END_OF_TIME;
use tryst_common::value::Value;
use tryst_common::wire::Notice;

use super::{Kernel, tell};
use crate::kernel::channels::{
    Channel, DirectChannel, InTransit, Needs, Offer, Port, PortName, Request, Transit,
};
use crate::kernel::ids::{ChannelIndex, NOBODY, Pid};
use crate::kernel::processes::{Fuel, Process, State};
use crate::kernel::support::PackedValue;

/// The running process comes to a rendezvous on this node. If its partner is waiting, its own operation
/// ends, and the stamp for the partner is returned. Otherwise it waits.
#[inline(always)]
fn arrive(process: &mut Process, channel: &mut Channel, side: Side, tag: u64, now: &Instant) -> Option<u64> {
    process.note_channel(tag, 0);
    let stamp = process.stamp();
    if let Some(partners_stamp) = channel.take_firm_offer(side.other()) {
        channel.count_transfer();
        process.end_operation(partners_stamp, now.time);
        return Some(stamp);
    }
    process.await_transfers(State::Communicating, 1);
    channel.offer_firmly(side, stamp);
    channel.set_since(now.key());
    None
}

impl Kernel {
    /// Gives a copy of the value to each of the port's channels.
    #[inline(always)]
    pub fn send(&mut self, pid: Pid, port: PortName, value: PackedValue) -> Result<()> {
        self.begin_send(pid, port, value, None).map(drop)
    }

    /// Receives from one of the port's channels. [`Self::take_received`] gives the value.
    #[inline(always)]
    pub fn recv(&mut self, pid: Pid, port: PortName) -> Result<()> {
        self.begin_recv(pid, port, None).map(drop)
    }

    /// As [`Self::send`]. A Rust actor gives its `fuel`, and then this also does the work of
    /// [`Self::spend_fuel`] and [`Self::must_await`], so that the shortcut looks the process up only once.
    #[inline(always)]
    pub(crate) fn begin_send(
        &mut self,
        pid: Pid,
        port: PortName,
        value: PackedValue,
        fuel: Option<Fuel>,
    ) -> Result<bool> {
        let process = &mut self.processes[pid];
        let is_rust = fuel.is_some();
        if let Some(fuel) = fuel {
            process.spend(fuel);
        }
        let port = self.ports.find(pid, port)?;
        value.check_limits()?;
        let Some((index, tag)) = self.ports.shortcut(port, Side::Send) else {
            self.send_without_shortcut(pid, port, value)?;
            return Ok(is_rust && self.must_await(pid));
        };
        let channel = &mut self.channels[index];
        let Some(stamp) = arrive(process, channel, Side::Send, tag, &self.instant) else {
            process.is_unawaited = is_rust;
            channel.offered_mut().fill(value);
            self.choices.note_change(channel, Side::Recv);
            return Ok(true);
        };
        self.tally.transfers += 1;
        let receiver = channel.pid(Side::Recv);
        if self.processes.deliver(receiver, index, value, stamp, self.instant.time) {
            self.processes.make_ready(receiver);
        }
        Ok(false)
    }

    /// As [`Self::recv`], with what [`Self::begin_send`] does for a Rust actor.
    #[inline(always)]
    pub(crate) fn begin_recv(&mut self, pid: Pid, port: PortName, fuel: Option<Fuel>) -> Result<bool> {
        let process = &mut self.processes[pid];
        let is_rust = fuel.is_some();
        if let Some(fuel) = fuel {
            process.spend(fuel);
        }
        let port = self.ports.find(pid, port)?;
        let Some((index, tag)) = self.ports.shortcut(port, Side::Recv) else {
            self.recv_without_shortcut(pid, port)?;
            return Ok(is_rust && self.must_await(pid));
        };
        let channel = &mut self.channels[index];
        let Some(stamp) = arrive(process, channel, Side::Recv, tag, &self.instant) else {
            process.is_unawaited = is_rust;
            self.choices.note_change(channel, Side::Send);
            return Ok(true);
        };
        self.tally.transfers += 1;
        process.receive(channel.take_offered());
        let sender = channel.pid(Side::Send);
        if self.processes.count_sent(sender, stamp, self.instant.time) {
            self.processes.make_ready(sender);
        }
        Ok(false)
    }

    /// The value that the last operation received, and the number of its channel.
    #[inline(always)]
    pub fn take_received(&mut self, pid: Pid) -> (Value, usize) {
        let (value, number) = self.processes[pid].take_received();
        (value, number as usize)
    }

    #[inline(never)]
    fn send_without_shortcut(&mut self, pid: Pid, port: Port, value: PackedValue) -> Result<()> {
        let Some(DirectChannel { index, number, tag }) = self.ports.direct_channel(port, Side::Send) else {
            return self.send_by_request(pid, port, value);
        };
        if self.processes[pid].is_multiplexed || self.is_near_end_of_time() {
            return self.send_by_request(pid, port, value);
        }
        let stamp = self.processes[pid].stamp();
        if self.channels[index].queue().is_some_and(|queue| queue.has_room()) {
            self.put(index, stamp, value);
            let process = &mut self.processes[pid];
            process.note_channel(tag, number);
            process.end_operation(0, self.instant.time);
        } else {
            let process = &mut self.processes[pid];
            process.note_channel(tag, number);
            process.await_transfers(State::Communicating, 1);
            self.wait_to_send(index, stamp, value);
        }
        Ok(())
    }

    #[inline(never)]
    fn send_by_request(&mut self, pid: Pid, port: Port, value: PackedValue) -> Result<()> {
        let request = self.request(pid, port.into(), Side::Send, value.unpack())?;
        if self.processes[pid].is_multiplexed {
            self.transfer_in_task(pid, request)
        } else {
            self.begin_request(pid, request)
        }
    }

    #[inline(never)]
    fn recv_without_shortcut(&mut self, pid: Pid, port: Port) -> Result<()> {
        let Some(DirectChannel { index, number, tag }) = self.ports.direct_channel(port, Side::Recv) else {
            return self.recv_by_request(pid, port);
        };
        if self.processes[pid].is_multiplexed {
            return self.recv_by_request(pid, port);
        }
        let now = self.instant.time;
        let queue = self.channels[index].queue();
        if queue.is_some_and(|queue| queue.is_irregular()) {
            // Only the general way gives the receiver the value's exact time.
            return self.recv_by_request(pid, port);
        }
        if queue.is_some_and(|queue| queue.head_ready(now).is_some())
            && let Some((stamp, value)) = self.take(index)
        {
            self.tally.transfers += 1;
            let process = &mut self.processes[pid];
            process.note_channel(tag, number);
            process.receive(value);
            process.end_operation(stamp, now);
        } else {
            let process = &mut self.processes[pid];
            process.note_channel(tag, number);
            process.await_transfers(State::Communicating, 1);
            let stamp = process.stamp();
            self.wait_to_receive(index, stamp);
        }
        Ok(())
    }

    #[inline(never)]
    fn recv_by_request(&mut self, pid: Pid, port: Port) -> Result<()> {
        let request = Request::new(port.index(), self.ports.named_channel(port, Side::Recv)?, Value::Nil);
        if self.processes[pid].is_multiplexed {
            return self.transfer_in_task(pid, request);
        }
        if self.channels_of(&request).len() > 1 {
            self.choose_among(pid, request);
        } else {
            self.carry_out(pid, request, &[]);
        }
        Ok(())
    }

    /// Whether a value that is sent now on some link would arrive after the last model time.
    #[inline(always)]
    fn is_near_end_of_time(&self) -> bool {
        self.channels.longest_latency() > END_OF_TIME - self.instant.time
    }

    /// Checks a send or a receive, and gives it the form that can wait.
    #[inline]
    pub(super) fn request(&self, pid: Pid, name: PortName, side: Side, value: Value) -> Result<Request> {
        let port = self.ports.find(pid, name)?;
        let request = Request::new(port.index(), self.ports.named_channel(port, side)?, value);
        request.value.check_limits()?;
        if request.only.is_some() {
            self.note_group_habit(pid, GroupHabit::TellsChannelsApart);
        }
        if side == Side::Send && self.is_near_end_of_time() {
            let mut queues =
                self.channels_of(&request).iter().filter_map(|&index| self.channels[index].queue());
            ensure!(
                queues.all(|queue| queue.latency() <= END_OF_TIME - self.instant.time),
                "a value would arrive after the last model time; set a coarser `resolution` in [model]"
            );
        }
        Ok(request)
    }

    /// The channels that a request stands for now.
    #[inline(always)]
    pub(super) fn channels_of<'a>(&'a self, request: &'a Request) -> &'a [ChannelIndex] {
        self.channels.requested(request, &self.ports)
    }

    /// Whether a request is a send on a mapped port, whose event has yet to be notified.
    #[inline]
    pub(super) fn needs_event(&self, request: &Request) -> bool {
        self.ports.is_event(request.port) && !request.is_notified
    }

    /// Begins a plain operation. A send on a mapped port is an event first.
    #[inline]
    pub(super) fn begin_request(&mut self, pid: Pid, request: Request) -> Result<()> {
        if self.needs_event(&request) {
            return self.propose_send(pid, request);
        }
        self.carry_out(pid, request, &[]);
        Ok(())
    }

    /// Blocks a process until each of the request's channels has had a transfer, but for those that are
    /// `served` already, which must be sorted.
    #[inline]
    pub(super) fn carry_out(&mut self, pid: Pid, request: Request, served: &[ChannelIndex]) {
        let mut channels = SmallVec::<[ChannelIndex; 4]>::from_slice(self.channels_of(&request));
        if !served.is_empty() {
            channels.retain(|channel| served.binary_search(channel).is_err());
        }
        if self.is_traced() {
            self.trace_operation(pid, self.describe_request(request.port, request.only).into());
        }
        let side = self.ports.side(request.port);
        let number = channels.first().map_or(0, |&first| self.channels[first].number(side));
        let state =
            if request.is_itemised && side == Side::Recv { State::Gathering } else { State::Communicating };
        let process = &mut self.processes[pid];
        process.note_channel(self.ports.tag(request.port), number);
        process.await_transfers(state, channels.len() as u32);
        let stamp = process.stamp();
        self.topology.remember_request(pid, &request, process.history());
        for &index in &channels {
            let value = match request.value.as_table().filter(|_| request.is_itemised) {
                Some(items) => {
                    items.at(i64::from(self.channels[index].number(side)) + 1).cloned().unwrap_or_default()
                }
                None => request.value.clone(),
            };
            self.offer_firmly(index, side, stamp, value.into());
        }
    }

    /// Receives on several ports, each of one channel, in whatever order their values come. A topology
    /// change ends the wait early.
    pub(crate) fn gather(&mut self, pid: Pid, ports: &[Port]) {
        if self.is_traced() {
            self.trace_operation(pid, "take inputs".into());
        }
        self.topology.take_request(pid);
        self.note_group_habit(pid, GroupHabit::TellsChannelsApart);
        let process = &mut self.processes[pid];
        process.await_transfers(State::Gathering, ports.len() as u32);
        let stamp = process.stamp();
        for port in ports {
            self.processes[pid].note(self.ports.tag(port.index()));
            self.offer_firmly(
                self.ports.channels(port.index())[0],
                Side::Recv,
                stamp,
                PackedValue::default(),
            );
        }
    }

    /// What was gathered: each value with its port and its channel's number.
    pub(crate) fn take_gathered(&mut self, pid: Pid) -> impl Iterator<Item = (Port, u32, Value)> {
        self.processes.take_gathered(pid).into_iter().map(|(index, value)| {
            let channel = &self.channels[index];
            (Port::whole(channel.port(Side::Recv)), channel.number(Side::Recv), value)
        })
    }

    /// Blocks a process until one channel has had a transfer.
    #[inline(always)]
    pub(super) fn use_channel(&mut self, pid: Pid, index: ChannelIndex, side: Side, value: PackedValue) {
        let (process, channel) = (&mut self.processes[pid], &self.channels[index]);
        process.note_channel(self.ports.tag(channel.port(side)), channel.number(side));
        process.await_transfers(State::Communicating, 1);
        let stamp = process.stamp();
        self.offer_firmly(index, side, stamp, value);
    }

    /// Makes a transfer at a local end, or else makes that end wait for one.
    #[inline(always)]
    fn offer_firmly(&mut self, index: ChannelIndex, side: Side, stamp: u64, value: PackedValue) {
        let channel = &self.channels[index];
        match (channel.queue(), side) {
            (None, _) => self.meet(index, side, stamp, value),
            (Some(queue), Side::Send) if queue.has_room() => self.put_for_waiting_sender(index, stamp, value),
            (Some(_), Side::Send) => self.wait_to_send(index, stamp, value),
            (Some(queue), Side::Recv) if queue.head_ready(self.instant.time).is_some() => {
                self.take_for_waiting_receiver(index)
            }
            (Some(_), Side::Recv) => self.wait_to_receive(index, stamp),
        }
    }

    /// A sender comes to a rendezvous, or to a buffer that is full.
    #[inline(always)]
    fn wait_to_send(&mut self, index: ChannelIndex, stamp: u64, value: PackedValue) {
        let channel = &mut self.channels[index];
        if channel.is_rendezvous() {
            return self.meet(index, Side::Send, stamp, value);
        }
        channel.offer_firmly(Side::Send, stamp);
        *channel.offered_mut() = value;
    }

    /// A receiver comes to a rendezvous, or to a buffer or a link that has no value ready.
    #[inline(always)]
    fn wait_to_receive(&mut self, index: ChannelIndex, stamp: u64) {
        let channel = &mut self.channels[index];
        let Some(queue) = channel.queue() else {
            return self.meet(index, Side::Recv, stamp, PackedValue::default());
        };
        let arrival = queue.arrival_without_alarm();
        channel.set_offer(Side::Recv, Offer::Firm);
        if let Some(time) = arrival {
            self.expect_arrival(time, index);
        }
    }

    /// An end, or the mirror of one, comes to a rendezvous. Across nodes each end completes the transfer by
    /// itself, on hearing that the other is waiting.
    pub(super) fn meet(&mut self, index: ChannelIndex, side: Side, stamp: u64, value: PackedValue) {
        let channel = &mut self.channels[index];
        let peer_to_tell = channel.peer().filter(|_| channel.is_local(side));
        if let Some(peer) = peer_to_tell {
            let notice = Notice::Waiting { stamp, value: value.unpack() };
            tell(&mut self.outbox, &mut self.solo, peer, channel.id(), notice);
        } else if side == Side::Send {
            *channel.offered_mut() = value;
        }
        let Some(partners_stamp) = channel.take_firm_offer(side.other()) else {
            channel.offer_firmly(side, stamp);
            if peer_to_tell.is_none() {
                channel.set_since(self.instant.key());
            }
            self.choices.note_change(channel, side.other());
            return;
        };
        channel.set_offer(side, Offer::None);
        channel.count_transfer();
        let (sender, receiver) = (channel.pid(Side::Send), channel.pid(Side::Recv));
        let (senders_stamp, receivers_stamp) =
            if side == Side::Send { (stamp, partners_stamp) } else { (partners_stamp, stamp) };
        if receiver != NOBODY {
            let value = channel.take_offered();
            self.tally.remote_transfers += u64::from(sender == NOBODY);
            if self.is_traced() {
                self.trace_transfer(index, self.instant.time, senders_stamp, true);
                self.tell_receipt(index, senders_stamp, &value.to_value());
            }
            self.deliver(receiver, index, senders_stamp, value);
        }
        if sender != NOBODY {
            if self.is_traced() {
                self.tell_meeting(index, senders_stamp);
            }
            self.count_sent(sender, receivers_stamp);
        }
    }

    /// Puts a value on a buffer or a link that has room. The caller ends the sender's operation.
    #[inline(always)]
    fn put(&mut self, index: ChannelIndex, senders_stamp: u64, value: PackedValue) {
        let channel = &mut self.channels[index];
        let sender = channel.pid(Side::Send);
        let queue = channel.queue_mut().expect("only a buffer or a link has room");
        if queue.is_rate_check_due() {
            return self.check_rate_and_put(index, senders_stamp, value);
        }
        let transit = queue.send(self.instant.key(), || self.processes[sender].carry);
        self.carry_value(index, transit, senders_stamp + 1, value);
    }

    /// Takes a value that has been sent to the receiver's view of its queue, which may be on another node.
    #[inline(always)]
    pub(super) fn carry_value(
        &mut self,
        index: ChannelIndex,
        transit: Transit,
        stamp: u64,
        value: PackedValue,
    ) {
        let (channel, ledger) = self.channels.with_ledger(index);
        let now = self.instant.key();
        if let Some(peer) = channel.peer() {
            let Transit { arrival, departure } = transit;
            let notice = Notice::Sent { time: arrival, stamp, value: value.unpack(), departure };
            tell(&mut self.outbox, &mut self.solo, peer, channel.id(), notice);
            self.solo.expect_answer(peer, arrival);
            self.choices.note_change(channel, Side::Send);
            return;
        }
        self.choices.note_change(channel, Side::Send);
        let has_any_alarm = self.timers.is_last_arrival(transit.arrival);
        let sent = InTransit { transit, stamp, value };
        match ledger.hold(index, channel, sent, now, has_any_alarm, || self.outbox.force_pause()) {
            Needs::Receiver if channel.offer(Side::Recv) == Offer::Firm => {
                self.take_for_waiting_receiver(index)
            }
            Needs::Receiver => self.choices.note_change(channel, Side::Recv),
            Needs::Alarm => self.expect_arrival(transit.arrival, index),
            Needs::Nothing => {}
        }
    }

    #[cold]
    #[inline(never)]
    fn check_rate_and_put(&mut self, index: ChannelIndex, senders_stamp: u64, value: PackedValue) {
        let queue = self.channels[index].queue().expect("only a buffer or a link has room");
        let (flaws, sends) = (queue.flaws(), queue.sends());
        if flaws == RELIABLE {
            self.check_for_flood(index);
            return self.put(index, senders_stamp, value);
        }
        let flaws = self.model.flaws(flaws);
        if (sends + 1) % self.channels.longest_backlog() as u64 == 0 {
            self.check_for_flood(index);
        }
        self.put_unreliably(index, flaws, senders_stamp, value.unpack());
    }

    #[inline(never)]
    fn put_for_waiting_sender(&mut self, index: ChannelIndex, senders_stamp: u64, value: PackedValue) {
        let channel = &self.channels[index];
        let sender = channel.pid(Side::Send);
        if self.tells_steps() && channel.queue().is_some_and(|queue| queue.flaws() == RELIABLE) {
            self.tell_send(index, senders_stamp, &value.to_value(), "");
        }
        self.put(index, senders_stamp, value);
        self.count_sent(sender, 0);
    }

    /// A value that another node has put on a buffer or a link comes to this one.
    #[inline(always)]
    pub(super) fn hold(&mut self, index: ChannelIndex, sent: InTransit) {
        let (channel, ledger) = self.channels.with_ledger(index);
        let (now, arrival) = (self.instant.key(), sent.transit.arrival);
        let has_any_alarm = self.timers.is_last_arrival(arrival);
        match ledger.hold(index, channel, sent, now, has_any_alarm, || self.outbox.force_pause()) {
            Needs::Receiver => self.offer_head(index),
            Needs::Alarm => self.expect_arrival(arrival, index),
            Needs::Nothing => {}
        }
    }

    /// A value has become ready. A plain receiver takes it at once, and a chooser waits for the round.
    #[inline(always)]
    pub(super) fn offer_head(&mut self, index: ChannelIndex) {
        let channel = &self.channels[index];
        if channel.offer(Side::Recv) == Offer::Firm {
            self.take_and_deliver(index);
        } else {
            self.choices.note_change(channel, Side::Recv);
        }
    }

    /// One copy of [`Self::take_and_deliver`], for the callers that are themselves inlined in many places.
    #[inline(never)]
    fn take_for_waiting_receiver(&mut self, index: ChannelIndex) {
        self.take_and_deliver(index);
    }

    #[inline(always)]
    fn take_and_deliver(&mut self, index: ChannelIndex) {
        if self.is_traced() {
            self.trace_next_value(index);
        }
        let channel = &self.channels[index];
        let receiver = channel.pid(Side::Recv);
        if let Some(carry) = channel.queue().and_then(|queue| queue.carry_at_arrival(self.instant.time)) {
            self.adopt_carry(receiver, carry);
        }
        if let Some((stamp, value)) = self.take(index) {
            self.deliver(receiver, index, stamp, value);
        }
    }

    /// A receiver takes a value just as that arrives over a link of fractional latency, and goes on from the
    /// value's exact time.
    #[cold]
    fn adopt_carry(&mut self, receiver: Pid, carry: Carry) {
        let process = &mut self.processes[receiver];
        process.carry = carry;
        if process.is_multiplexed {
            self.tasks[receiver].note_carry_at_arrival(carry);
        }
    }

    /// Takes the next value from a buffer or a link, with its stamp. The caller gives it to the receiver.
    #[inline(always)]
    fn take(&mut self, index: ChannelIndex) -> Option<(u64, PackedValue)> {
        let (channel, ledger) = self.channels.with_ledger(index);
        let is_bounded = channel.queue()?.is_bounded();
        let taken = ledger.take(channel)?;
        self.choices.note_change(channel, Side::Recv);
        if let Some(peer) = channel.peer() {
            self.tally.remote_transfers += 1;
            if is_bounded {
                tell(&mut self.outbox, &mut self.solo, peer, channel.id(), Notice::Freed);
            }
        } else if is_bounded {
            self.free_slot(index);
        }
        Some(taken)
    }

    /// The sender of a bounded buffer learns that a value has been taken.
    #[inline(never)]
    pub(super) fn free_slot(&mut self, index: ChannelIndex) {
        let channel = &mut self.channels[index];
        channel.queue_mut().expect("only a buffer has slots").free_slot();
        if let Some(stamp) = channel.take_firm_offer(Side::Send) {
            let value = channel.take_offered();
            self.put_for_waiting_sender(index, stamp, value);
        } else {
            self.choices.note_change(channel, Side::Send);
        }
    }

    #[inline(always)]
    fn count_sent(&mut self, sender: Pid, stamp: u64) {
        if self.processes.count_sent(sender, stamp, self.instant.time) {
            self.processes.make_ready_unless_running(sender);
        }
    }

    #[inline(always)]
    fn deliver(&mut self, receiver: Pid, from: ChannelIndex, stamp: u64, value: PackedValue) {
        self.tally.transfers += 1;
        if self.processes.deliver(receiver, from, value, stamp, self.instant.time) {
            self.processes.make_ready_unless_running(receiver);
        }
    }
}
