//! A channel as one node sees it. If an end is on another node, notices keep a mirror of it here.

use std::collections::VecDeque;

use tryst_common::hash;
use tryst_common::model::{ActorId, ChannelId, ChannelKind, ChannelSpec, NodeId, Side, UNBOUNDED};
use tryst_common::rounding::Exact;
use tryst_common::rungs::Instant;
use tryst_common::time::{InstantKey, Ticks};

use super::flight::Flights;
use super::process::{NOBODY, Process, State};
use super::{Kernel, Parcel, Pid};

const NO_QUEUE: u32 = u32::MAX;
const NO_PEER: u16 = u16::MAX;

/// Each pair has one item for each side. At most one end is firm, so they share what a firm offer has.
pub(super) struct Channel {
    /// The value of a send that is waiting.
    pub offered: Parcel,
    pub stamp: u64,
    /// That of the firm offer, or across nodes that of the mirror's.
    pub since: InstantKey,
    /// How many values have been received.
    pub transfers: u64,
    pub pids: [Pid; 2],
    pub offers: [Offer; 2],
    /// Whether the end's port has a fan that must hear of every change.
    pub watched: [bool; 2],
    peer: u16,
    pub is_removed: bool,
    /// A bit for each side, set while a task waits for this very end.
    wanted: u8,
    queue: u32,
    /// For a local end: its port, and its number there.
    pub ports: [u32; 2],
    pub lanes: [u32; 2],
    pub id: ChannelId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Offer {
    None,
    /// Its process waits for this transfer and no other will do.
    Firm,
    /// One branch of a choice.
    Branch,
    /// One branch of a [passive](super::suitors) choice. Only the fan at the other end can take it up.
    Passive,
    /// Part of a choice that has a multiway branch.
    Joint,
}

impl Offer {
    #[inline]
    pub fn is_choosing(self) -> bool {
        matches!(self, Self::Branch | Self::Passive | Self::Joint)
    }
}

pub(super) struct Queue {
    pub capacity: u64,
    /// The least that a value takes. Zero for a buffer.
    pub latency: Ticks,
    /// Only a link whose latency is not whole ticks has these.
    pub flights: Option<Box<Flights>>,
    /// The receiver's view.
    pub values: VecDeque<Held>,
    /// Up to this many need no new slots, and pass no limit.
    pub unremarkable: usize,
    /// The sender's view: slots that it has filled and not heard to be free. They are its credit.
    pub filled: u64,
    pub sends: u64,
    pub last_send: InstantKey,
    /// When the values in flight were last judged, and the count of sends at which they are next.
    pub judged_at: Ticks,
    pub next_judged: u64,
    /// Only a plain receive looks at its values, so an arrival needs an alarm only once one waits for it.
    pub is_quiet: bool,
    /// Its receiver's port keeps count of its arrivals.
    pub is_counted: bool,
}

pub(super) struct Held {
    pub ready_since: InstantKey,
    pub stamp: u64,
    pub value: Parcel,
}

impl Queue {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.filled < self.capacity
    }

    /// When the next value became ready, if it has by `now`.
    #[inline]
    pub fn head_ready(&self, now: Ticks) -> Option<InstantKey> {
        self.values.front().map(|held| held.ready_since).filter(|ready| ready.time <= now)
    }
}

impl Channel {
    /// A position in the kernel's queues; `None` for a rendezvous.
    #[inline]
    pub fn queue(&self) -> Option<usize> {
        (self.queue != NO_QUEUE).then_some(self.queue as usize)
    }

    /// The node at the other end, if that is not this one.
    #[inline]
    pub fn peer(&self) -> Option<NodeId> {
        (self.peer != NO_PEER).then_some(self.peer.into())
    }

    /// Whether a chooser at this end must hear of changes.
    #[inline(always)]
    pub fn is_watched(&self, side: Side) -> bool {
        self.watched[side] | self.offers[side].is_choosing()
    }

    #[inline]
    pub fn is_wanted(&self, side: Side) -> bool {
        self.wanted & 1 << side as u8 != 0
    }

    pub fn set_wanted(&mut self, side: Side, is_wanted: bool) {
        self.wanted = self.wanted & !(1 << side as u8) | u8::from(is_wanted) << side as u8;
    }

    /// The running process comes to a rendezvous on this node. If its partner is waiting, it is
    /// through, and gets the stamp for the partner. Otherwise it waits.
    #[inline(always)]
    pub fn arrive(&mut self, process: &mut Process, tag: u64, side: Side, now: &Instant) -> Option<u64> {
        process.note(tag);
        process.lane = 0;
        let stamp = process.stamp;
        if self.offers[side.other()] == Offer::Firm {
            self.offers[side.other()] = Offer::None;
            self.transfers += 1;
            process.proceed(self.stamp, now.time);
            return Some(stamp);
        }
        (process.state, process.outstanding) = (State::Communicating, 1);
        (self.offers[side], self.since, self.stamp) = (Offer::Firm, now.key(), stamp);
        None
    }

    /// For a channel that crosses nodes: the end that is on the other one.
    pub fn remote_side(&self) -> Side {
        if self.pids[Side::Send] == NOBODY { Side::Send } else { Side::Recv }
    }
}

impl Kernel {
    /// `pids` are those of its ends, and one at least is on this node.
    pub(super) fn add_channel(&mut self, id: ChannelId, spec: &ChannelSpec, pids: [Pid; 2]) {
        let (index, mut peer, mut ports, mut lanes) = (self.channels.len() as u32, NO_PEER, [0; 2], [0; 2]);
        for (end, side) in [(spec.from, Side::Send), (spec.to, Side::Recv)] {
            if pids[side] == NOBODY {
                peer = self.homes[end.actor as usize] as u16;
                self.crossing.insert(id, (index, end.actor));
            } else {
                (ports[side], lanes[side]) = self.attach(pids[side], end.port, side, index);
            }
        }
        let limits = match spec.kind {
            ChannelKind::Rendezvous => None,
            ChannelKind::Buffer { capacity } => Some((capacity, Exact::whole(0))),
            ChannelKind::Link { latency } => Some((UNBOUNDED, latency.exact())),
        };
        let queue = limits.map_or(NO_QUEUE, |(capacity, latency)| {
            self.longest_latency = self.longest_latency.max(latency.least_ticks());
            let last_send = self.instant.key();
            self.queues.push(Queue {
                capacity,
                latency: latency.least_ticks(),
                flights: Flights::of_link(latency),
                values: VecDeque::new(),
                unremarkable: 0,
                filled: 0,
                sends: 0,
                last_send,
                judged_at: last_send.time,
                next_judged: u64::from(self.model.backlog) - 1,
                is_quiet: !(self.is_rewirable || self.has_csp_composites),
                is_counted: false,
            });
            self.queues.len() as u32 - 1
        });
        self.channels.push(Channel {
            offered: Parcel::default(),
            stamp: 0,
            since: InstantKey::default(),
            transfers: 0,
            pids,
            offers: [Offer::None; 2],
            watched: [false; 2],
            peer,
            is_removed: false,
            wanted: 0,
            queue,
            ports,
            lanes,
            id,
        });
        for side in [Side::Send, Side::Recv].into_iter().filter(|&side| pids[side] != NOBODY) {
            self.review_form(ports[side]);
            if let Some(fan) = self.bundle(ports[side]).and_then(|bundle| bundle.fan) {
                self.extend_fan(fan, index, side);
            }
        }
        if pids[Side::Recv] != NOBODY {
            self.count_new_link(ports[Side::Recv], index);
        }
    }

    pub(super) fn actor_at(&self, channel: &Channel, side: Side) -> ActorId {
        if channel.pids[side] == NOBODY {
            self.crossing[&channel.id].1
        } else {
            self.actor_of(channel.pids[side])
        }
    }

    #[inline]
    pub(super) fn transfers_at(&self, channel: &Channel, side: Side) -> u64 {
        match (channel.queue(), side) {
            (Some(queue), Side::Send) => self.queues[queue].sends,
            _ => channel.transfers,
        }
    }

    /// An end's ties derive from a key. Call this before it is first in a choice, or changes its number.
    #[inline]
    pub(super) fn fix_tie_key(&mut self, index: u32, side: Side) {
        if self.tie_keys.get(index as usize).is_none_or(|keys| keys[side].is_none()) {
            self.make_tie_key(index, side);
        }
    }

    #[cold]
    fn make_tie_key(&mut self, index: u32, side: Side) {
        let channel = &self.channels[index as usize];
        let key =
            hash::absorb(self.model.actor_key(self.actor_of(channel.pids[side])), channel.lanes[side].into());
        let key = hash::named(key, &**self.port_name(channel.ports[side]));
        self.tie_keys.resize(self.channels.len(), [None; 2]);
        self.tie_keys[index as usize][side] = Some(key);
        if let Some(queue) = channel.queue().filter(|_| side == Side::Recv) {
            self.expect_every_arrival(index, queue);
        }
    }

    #[inline]
    pub(super) fn tie(&self, index: u32, side: Side) -> u64 {
        let key = self.tie_keys[index as usize][side].unwrap_or_default();
        hash::scramble(key.wrapping_add(self.transfers_at(&self.channels[index as usize], side)))
    }
}
