//! A channel as one node sees it. If an end is on another node, notices keep a mirror of it here.

use std::collections::VecDeque;

use tryst_common::hash;
use tryst_common::model::{ActorId, ChannelId, ChannelKind, ChannelSpec, NodeId, Side, UNBOUNDED};
use tryst_common::time::{Instant, Ticks};
use tryst_common::value::Value;

use super::process::NOBODY;
use super::{Kernel, Pid};

pub(super) struct Channel {
    pub id: ChannelId,
    /// The node at the other end, if that is not this one.
    pub peer: Option<NodeId>,
    pub is_removed: bool,
    ends: [End; 2],
    /// The value of a send that is waiting.
    pub offered: Value,
    /// `None` for a rendezvous.
    pub queue: Option<Box<Queue>>,
}

pub(super) struct End {
    pub actor: ActorId,
    pub pid: Pid,
    /// For a local end: its port, and its number there.
    pub port: u32,
    pub lane: u32,
    pub offer: Offer,
    pub since: Instant,
    pub stamp: u64,
    /// The source of its ties: its key plus the number of its transfers.
    pub ties: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Offer {
    None,
    /// Its process waits for this transfer and no other will do.
    Firm,
    /// One branch of a choice.
    Branch,
    /// Part of a choice that has a multiway branch.
    Joint,
}

impl Offer {
    #[inline]
    pub fn is_choosing(self) -> bool {
        matches!(self, Self::Branch | Self::Joint)
    }
}

pub(super) struct Queue {
    pub capacity: u64,
    /// Zero for a buffer.
    pub latency: Ticks,
    /// The receiver's view.
    pub values: VecDeque<Held>,
    /// The sender's view: slots that it has filled and not heard to be free.
    pub filled: u64,
    pub last_send: Instant,
}

pub(super) struct Held {
    pub ready_since: Instant,
    pub stamp: u64,
    pub value: Value,
}

impl Queue {
    pub fn has_room(&self) -> bool {
        self.filled < self.capacity
    }

    /// When the next value became ready, if it has by `now`.
    pub fn head_ready(&self, now: Instant) -> Option<Instant> {
        self.values.front().map(|held| held.ready_since).filter(|&ready| ready <= now)
    }
}

impl Channel {
    #[inline]
    pub fn end(&self, side: Side) -> &End {
        &self.ends[side as usize]
    }

    #[inline]
    pub fn end_mut(&mut self, side: Side) -> &mut End {
        &mut self.ends[side as usize]
    }

    /// For a channel that crosses nodes: the end that is on the other one.
    pub fn remote_side(&self) -> Side {
        if self.end(Side::Send).pid == NOBODY { Side::Send } else { Side::Recv }
    }
}

impl End {
    /// Its part in a transfer is over. Returns its process and the stamp that it offered.
    #[inline]
    pub fn transferred(&mut self) -> (Pid, u64) {
        self.offer = Offer::None;
        self.ties = self.ties.wrapping_add(1);
        (self.pid, self.stamp)
    }
}

impl Kernel {
    /// Takes note of the model's next channel, and adds it if it has an end here.
    pub(super) fn add_channel(&mut self, id: ChannelId, spec: &ChannelSpec) {
        self.next_channel = id + 1;
        let homes = [&spec.from, &spec.to].map(|end| self.homes[end.actor as usize]);
        if !homes.contains(&self.node) {
            return;
        }
        let (index, peer) = (self.channels.len() as u32, homes.into_iter().find(|&home| home != self.node));
        let ends = [(&spec.from, Side::Send), (&spec.to, Side::Recv)].map(|(at, side)| {
            let pid = self.pid_of(at.actor);
            let (port, lane) = if pid == NOBODY { (0, 0) } else { self.attach(pid, &at.port, side, index) };
            let ties = hash::named(hash::absorb(self.model.actor_key(at.actor), lane.into()), &*at.port);
            End {
                actor: at.actor,
                pid,
                port,
                lane,
                offer: Offer::None,
                since: Instant::default(),
                stamp: 0,
                ties,
            }
        });
        let local_ports = ends.each_ref().map(|end| (end.pid != NOBODY).then_some(end.port));
        let limits = match spec.kind {
            ChannelKind::Rendezvous => None,
            ChannelKind::Buffer { capacity } => Some((capacity, 0)),
            ChannelKind::Link { latency } => Some((UNBOUNDED, latency)),
        };
        let queue = limits.map(|(capacity, latency)| {
            self.longest_latency = self.longest_latency.max(latency);
            Box::new(Queue { capacity, latency, values: VecDeque::new(), filled: 0, last_send: self.instant })
        });
        self.channels.push(Channel { id, peer, is_removed: false, ends, offered: Value::Nil, queue });
        local_ports.into_iter().flatten().for_each(|port| self.update_shortcut(port));
    }

    pub(super) fn channel_index(&self, id: ChannelId) -> u32 {
        let found = self.channels.binary_search_by_key(&id, |channel| channel.id);
        found.expect("messages name only this node's channels") as u32
    }
}
