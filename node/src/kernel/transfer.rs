//! Plain sends and receives, which complete as soon as they can. No order of them changes the outcome.

use std::mem::take;

use anyhow::Result;
use tryst_common::model::{ChannelId, Side, UNBOUNDED};
use tryst_common::time::Instant;
use tryst_common::value::Value;
use tryst_common::wire::Notice;

use super::channel::{Held, Offer};
use super::port::Shortcut;
use super::process::{NOBODY, State};
use super::{Choice, Kernel, Pid, PortName};

impl Kernel {
    /// Gives a copy of the value to each of the port's channels.
    #[inline(always)]
    pub fn send(&mut self, pid: Pid, port: PortName, value: Value) -> Result<()> {
        let port = self.find_port(pid, port)?;
        let Some(shortcut) = self.shortcut(port, Side::Send) else {
            return self.send_to_all(pid, port.into(), value);
        };
        value.check_limits()?;
        match self.arrive(pid, shortcut, Side::Send) {
            Some((receiver, stamp)) => self.deliver(receiver, shortcut.channel, stamp, value, false),
            None => self.channels[shortcut.channel as usize].offered = value,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn recv(&mut self, pid: Pid, port: PortName) -> Result<()> {
        let port = self.find_port(pid, port)?;
        let Some(shortcut) = self.shortcut(port, Side::Recv) else {
            return self.recv_from_any(pid, port.into());
        };
        if let Some((sender, stamp)) = self.arrive(pid, shortcut, Side::Recv) {
            self.tally.transfers += 1;
            self.process_mut(pid).received = take(&mut self.channels[shortcut.channel as usize].offered);
            self.complete(sender, stamp);
        }
        Ok(())
    }

    /// The running process comes to a rendezvous on this node. If its partner is waiting, it is
    /// through, and gets the partner and the stamp for it. Otherwise it waits.
    #[inline(always)]
    fn arrive(
        &mut self,
        pid: Pid,
        Shortcut { tag, channel, .. }: Shortcut,
        side: Side,
    ) -> Option<(Pid, u64)> {
        let (process, ends) = (&mut self.processes[pid as usize], &mut self.channels[channel as usize]);
        process.note(tag);
        process.lane = 0;
        let (stamp, met) = (process.stamp, ends.end(side.other()).offer);
        if met == Offer::Firm {
            let (partner, partners_stamp) = ends.end_mut(side.other()).transferred();
            ends.end_mut(side).transferred();
            process.proceed(partners_stamp, self.instant.time);
            return Some((partner, stamp));
        }
        (process.state, process.outstanding) = (State::Communicating, 1);
        let end = ends.end_mut(side);
        (end.offer, end.since, end.stamp) = (Offer::Firm, self.instant, stamp);
        if met.is_choosing() {
            let chooser = ends.end(side.other()).pid;
            self.reconsider(chooser);
        }
        None
    }

    fn send_to_all(&mut self, pid: Pid, port: PortName, value: Value) -> Result<()> {
        self.pursue(pid, self.request(pid, port, Side::Send, value)?)
    }

    fn recv_from_any(&mut self, pid: Pid, port: PortName) -> Result<()> {
        let request = self.request(pid, port, Side::Recv, Value::Nil)?;
        if self.channels_of(&request).len() > 1 {
            return self.choose(pid, Choice::new().recv(port));
        }
        self.carry_out(pid, request, &[]);
        Ok(())
    }

    /// The value that the last operation received, and the number of its channel.
    #[inline]
    pub fn take_received(&mut self, pid: Pid) -> (Value, usize) {
        let process = self.process_mut(pid);
        (take(&mut process.received), process.lane as usize)
    }

    #[inline(always)]
    fn complete(&mut self, pid: Pid, stamp: u64) {
        let process = self.process_mut(pid);
        process.outstanding -= 1;
        if process.outstanding == 0 {
            self.resume(pid, stamp);
        } else {
            process.stamp = process.stamp.max(stamp);
        }
    }

    #[inline(always)]
    fn deliver(&mut self, pid: Pid, channel: u32, stamp: u64, value: Value, remote: bool) {
        self.tally.transfers += 1;
        self.tally.remote_transfers += u64::from(remote);
        match self.process_mut(pid) {
            process if process.state == State::Gathering => process.gather(channel, value),
            process => process.received = value,
        }
        self.complete(pid, stamp);
    }

    /// Makes an end, or the mirror of one, wait for a transfer that it will not give up.
    #[inline]
    pub(super) fn offer_firmly(&mut self, index: u32, side: Side, stamp: u64, value: Value) {
        let channel = &mut self.channels[index as usize];
        let end = channel.end_mut(side);
        (end.offer, end.since, end.stamp) = (Offer::Firm, self.instant, stamp);
        let is_local = end.pid != NOBODY;
        match channel.peer {
            Some(peer) if is_local && channel.queue.is_none() => {
                let id = channel.id;
                self.tell(peer, id, Notice::Waiting { stamp, value });
            }
            _ if side == Side::Send => channel.offered = value,
            _ => {}
        }
        match (&self.channels[index as usize].queue, side) {
            (None, _) => self.try_meet(index, side.other()),
            (Some(_), Side::Send) => self.try_put(index),
            (Some(_), Side::Recv) => self.try_take(index),
        }
    }

    /// Whether a transfer that has become possible for this end should happen now. A chooser waits
    /// for the round.
    #[inline]
    fn wants_now(&mut self, index: u32, side: Side) -> bool {
        let end = self.channels[index as usize].end(side);
        let (offer, pid) = (end.offer, end.pid);
        if offer.is_choosing() {
            self.reconsider(pid);
        }
        offer == Offer::Firm
    }

    /// Across nodes both ends do this, each on hearing that the other is waiting.
    #[inline]
    fn try_meet(&mut self, index: u32, partner: Side) {
        if !self.wants_now(index, partner) {
            return;
        }
        let channel = &mut self.channels[index as usize];
        let (sender, send_stamp) = channel.end_mut(Side::Send).transferred();
        let (receiver, recv_stamp) = channel.end_mut(Side::Recv).transferred();
        if receiver != NOBODY {
            let value = take(&mut channel.offered);
            self.deliver(receiver, index, send_stamp, value, sender == NOBODY);
        }
        if sender != NOBODY {
            self.complete(sender, recv_stamp);
        }
    }

    fn try_put(&mut self, index: u32) {
        let has_room = self.channels[index as usize].queue.as_ref().is_some_and(|queue| queue.has_room());
        if !(has_room && self.wants_now(index, Side::Send)) {
            return;
        }
        let channel = &mut self.channels[index as usize];
        let (sender, offered_stamp) = channel.end_mut(Side::Send).transferred();
        let (stamp, value, id) = (offered_stamp + 1, take(&mut channel.offered), channel.id);
        if let Some(queue) = &mut channel.queue {
            queue.filled += u64::from(queue.capacity != UNBOUNDED);
            queue.last_send = self.instant;
        }
        match channel.peer {
            Some(peer) => self.tell(peer, id, Notice::Sent { stamp, value }),
            None => self.hold(index, stamp, value),
        }
        self.complete(sender, 0);
    }

    fn hold(&mut self, index: u32, stamp: u64, value: Value) {
        let Some(queue) = &mut self.channels[index as usize].queue else { return };
        if queue.latency == 0 {
            queue.values.push_back(Held { ready_since: self.instant, stamp, value });
            return self.try_take(index);
        }
        let ready_since = Instant::at(self.instant.time + queue.latency);
        let is_expected = queue.values.back().is_some_and(|previous| previous.ready_since == ready_since);
        queue.values.push_back(Held { ready_since, stamp, value });
        if !is_expected {
            self.expect_arrival(ready_since.time, index);
        }
    }

    pub(super) fn try_take(&mut self, index: u32) {
        let queue = self.channels[index as usize].queue.as_ref();
        if queue.and_then(|queue| queue.head_ready(self.instant)).is_none()
            || !self.wants_now(index, Side::Recv)
        {
            return;
        }
        let channel = &mut self.channels[index as usize];
        let (receiver, _) = channel.end_mut(Side::Recv).transferred();
        let (peer, id) = (channel.peer, channel.id);
        let Some(queue) = &mut channel.queue else { return };
        let Some(held) = queue.values.pop_front() else { return };
        if queue.capacity != UNBOUNDED {
            match peer {
                Some(peer) => self.tell(peer, id, Notice::Freed),
                None => self.free_slot(index),
            }
        }
        self.deliver(receiver, index, held.stamp, held.value, peer.is_some());
    }

    fn free_slot(&mut self, index: u32) {
        if let Some(queue) = &mut self.channels[index as usize].queue {
            queue.filled -= 1;
        }
        self.try_put(index);
    }

    /// Applies what happened at the far end of a channel, in the present instant.
    pub fn hear(&mut self, channel: ChannelId, notice: Notice) {
        let index = self.channel_index(channel);
        let side = self.channels[index as usize].remote_side();
        match notice {
            Notice::Waiting { stamp, value } => self.offer_firmly(index, side, stamp, value),
            Notice::Choosing { joint } => self.offer_branch(index, side, joint),
            Notice::Withdrawn => self.channels[index as usize].end_mut(side).offer = Offer::None,
            Notice::Sent { stamp, value } => self.hold(index, stamp, value),
            Notice::Freed => self.free_slot(index),
        }
    }
}
