//! One channel as one node sees it. If an end is on another node, notices keep a mirror of that end here.

use std::mem::take;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::model::{ChannelId, NodeId, Side};
use tryst_common::saved::{Reader, Writer};
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::Notice;

use super::queue::{Queue, Transit};
use crate::kernel::ids::{NOBODY, Pid, PortIndex};
use crate::kernel::support::PackedValue;

const NO_PEER: u16 = u16::MAX;

/// What the process at one end of a channel is prepared to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Offer {
    None,
    /// It waits for this transfer, and no other will do.
    Firm,
    /// The transfer is one branch of its choice.
    Branch,
    /// The transfer is one branch of a passive choice, which only the selector at the other end can take up.
    Passive,
    /// The transfer is part of a choice that has a multiway branch.
    Joint,
}

impl Offer {
    #[inline(always)]
    pub fn is_choosing(self) -> bool {
        matches!(self, Self::Branch | Self::Passive | Self::Joint)
    }
}

/// Where one end of a new channel is.
#[derive(Clone, Copy)]
pub enum End {
    /// On this node, as the port's channel with this number.
    Local {
        pid: Pid,
        port: PortIndex,
        number: u32,
    },
    Remote(NodeId),
}

/// Each pair has one item for each side.
pub struct Channel {
    /// The value of a send that is waiting.
    offered: PackedValue,
    /// The stamp of the firm offer. At most one end is firm, so the two ends share this and `since`.
    stamp: u64,
    /// When the firm or passive offer was made, or across nodes the mirror's.
    since: InstantKey,
    /// How many values have been received.
    transfers: u64,
    /// `None` for a rendezvous.
    queue: Option<Box<Queue>>,
    pids: [Pid; 2],
    offers: [Offer; 2],
    /// Whether the end's port has a selector that must hear of every change.
    in_selector: [bool; 2],
    peer: u16,
    is_removed: bool,
    /// A bit for each side, set while a task waits for this very end.
    wanted: u8,
    /// For a local end: its port, and its number there.
    ports: [PortIndex; 2],
    numbers: [u32; 2],
    id: ChannelId,
}

impl Channel {
    #[inline]
    pub(super) fn new(id: ChannelId, ends: [End; 2], queue: Option<Box<Queue>>) -> Self {
        let mut channel = Self {
            offered: PackedValue::default(),
            stamp: 0,
            since: InstantKey::default(),
            transfers: 0,
            queue,
            pids: [NOBODY; 2],
            offers: [Offer::None; 2],
            in_selector: [false; 2],
            peer: NO_PEER,
            is_removed: false,
            wanted: 0,
            ports: [PortIndex::default(); 2],
            numbers: [0; 2],
            id,
        };
        for side in [Side::Send, Side::Recv] {
            match ends[side] {
                End::Local { pid, port, number } => {
                    channel.pids[side] = pid;
                    channel.ports[side] = port;
                    channel.numbers[side] = number;
                }
                End::Remote(node) => channel.peer = node as u16,
            }
        }
        channel
    }

    #[inline(always)]
    pub fn id(&self) -> ChannelId {
        self.id
    }

    /// [`NOBODY`] for an end on another node.
    #[inline(always)]
    pub fn pid(&self, side: Side) -> Pid {
        self.pids[side]
    }

    #[inline(always)]
    pub fn is_local(&self, side: Side) -> bool {
        self.pids[side] != NOBODY
    }

    /// The port of a local end.
    #[inline(always)]
    pub fn port(&self, side: Side) -> PortIndex {
        self.ports[side]
    }

    /// The number of a local end within its port.
    #[inline(always)]
    pub fn number(&self, side: Side) -> u32 {
        self.numbers[side]
    }

    /// The end's port has lost a channel with a lower number.
    pub fn move_down(&mut self, side: Side) {
        self.numbers[side] -= 1;
    }

    /// The node at the other end, if that is not this one.
    #[inline(always)]
    pub fn peer(&self) -> Option<NodeId> {
        (self.peer != NO_PEER).then_some(self.peer.into())
    }

    /// For a channel that crosses nodes: the end that is on the other one.
    #[inline]
    pub fn remote_side(&self) -> Side {
        if self.is_local(Side::Send) { Side::Recv } else { Side::Send }
    }

    #[inline(always)]
    pub fn is_removed(&self) -> bool {
        self.is_removed
    }

    pub(super) fn mark_removed(&mut self) {
        self.is_removed = true;
    }

    #[inline(always)]
    pub fn is_rendezvous(&self) -> bool {
        self.queue.is_none()
    }

    #[inline(always)]
    pub fn queue(&self) -> Option<&Queue> {
        self.queue.as_deref()
    }

    #[inline(always)]
    pub fn queue_mut(&mut self) -> Option<&mut Queue> {
        self.queue.as_deref_mut()
    }

    /// Its queue, if it is a link.
    pub fn link(&self) -> Option<&Queue> {
        self.queue().filter(|queue| queue.latency() > 0)
    }

    /// How many transfers this end has made.
    #[inline(always)]
    pub fn transfers(&self, side: Side) -> u64 {
        match (self.queue(), side) {
            (Some(queue), Side::Send) => queue.sends(),
            _ => self.transfers,
        }
    }

    #[inline(always)]
    pub fn offer(&self, side: Side) -> Offer {
        self.offers[side]
    }

    #[inline(always)]
    pub fn set_offer(&mut self, side: Side, offer: Offer) {
        self.offers[side] = offer;
    }

    /// When the firm or passive offer was made, or across nodes the mirror's.
    #[inline(always)]
    pub fn since(&self) -> InstantKey {
        self.since
    }

    #[inline(always)]
    pub fn set_since(&mut self, since: InstantKey) {
        self.since = since;
    }

    /// Makes an end wait for a transfer that it will not give up.
    #[inline(always)]
    pub fn offer_firmly(&mut self, side: Side, stamp: u64) {
        self.offers[side] = Offer::Firm;
        self.stamp = stamp;
    }

    /// If this end has made a firm offer, ends that and gives its stamp.
    #[inline(always)]
    pub fn take_firm_offer(&mut self, side: Side) -> Option<u64> {
        if self.offers[side] != Offer::Firm {
            return None;
        }
        self.offers[side] = Offer::None;
        Some(self.stamp)
    }

    /// Counts a value as received.
    #[inline(always)]
    pub fn count_transfer(&mut self) {
        self.transfers += 1;
    }

    /// The value of the send that is waiting, or nil.
    pub fn offered(&self) -> &PackedValue {
        &self.offered
    }

    #[inline(always)]
    pub fn offered_mut(&mut self) -> &mut PackedValue {
        &mut self.offered
    }

    #[inline(always)]
    pub fn take_offered(&mut self) -> PackedValue {
        take(&mut self.offered)
    }

    /// Since when a transfer has been possible for this end, if it is whatever other choosers do.
    #[inline(always)]
    pub fn ready_since(&self, side: Side, now: Ticks) -> Option<InstantKey> {
        match (self.queue(), side) {
            (Some(queue), Side::Send) => queue.room_since(),
            (Some(queue), Side::Recv) => queue.head_ready(now),
            (None, _) => {
                matches!(self.offers[side.other()], Offer::Firm | Offer::Passive).then_some(self.since)
            }
        }
    }

    /// The process at the far end from `side`, if it is a passive chooser.
    #[inline(always)]
    pub fn passive_partner(&self, side: Side) -> Option<Pid> {
        (self.offers[side.other()] == Offer::Passive).then_some(self.pids[side.other()])
    }

    /// Whether a chooser or a selector at this end must hear of changes.
    #[inline(always)]
    pub fn is_watched(&self, side: Side) -> bool {
        self.in_selector[side] | self.offers[side].is_choosing()
    }

    /// Whether this end is offered through its port's selector, and not by itself.
    #[inline(always)]
    pub fn is_in_selector(&self, side: Side) -> bool {
        self.in_selector[side]
    }

    pub fn set_in_selector(&mut self, side: Side, is_in_selector: bool) {
        self.in_selector[side] = is_in_selector;
    }

    /// Whether a task waits for this very end, and not for its whole port.
    #[inline(always)]
    pub fn is_wanted(&self, side: Side) -> bool {
        self.wanted & (1 << side as u8) != 0
    }

    pub fn set_wanted(&mut self, side: Side, is_wanted: bool) {
        let bit = 1 << side as u8;
        self.wanted = if is_wanted { self.wanted | bit } else { self.wanted & !bit };
    }

    /// Writes a local end, as its node sees the channel. A rendezvous keeps the value on offer, and the instant of a
    /// firm offer, on the node that waits to take them up.
    pub(super) fn save_end(&self, side: Side, writer: &mut Writer) -> Result<()> {
        let is_firm = |side: Side| self.offers[side] == Offer::Firm;
        let keeps_value = is_firm(Side::Send) && self.is_rendezvous() == (side == Side::Recv);
        writer.put(&(is_firm(side).then_some(self.stamp), keeps_value.then_some(&self.offered)))?;
        writer.put(&(is_firm(side.other()).then_some(self.since), self.transfers, self.is_wanted(side)))
    }

    /// Loads an end, or the mirror of one. If the end has kept a value for another node, this gives that.
    pub(super) fn restore_end(&mut self, side: Side, reader: &mut Reader) -> Result<Option<PackedValue>> {
        let (stamp, value) = reader.get()?;
        let (partners_since, transfers, is_wanted): (Option<_>, _, _) = reader.get()?;
        if let Some(stamp) = stamp
            && (self.is_local(side) || self.is_rendezvous())
        {
            self.offer_firmly(side, stamp);
        }
        if !self.is_local(side) {
            return Ok(value);
        }
        self.set_wanted(side, is_wanted);
        self.since = partners_since.unwrap_or(self.since);
        if self.is_rendezvous() || side == Side::Recv {
            self.transfers = transfers;
        }
        if let Some(value) = value {
            self.offered = value;
        }
        Ok(None)
    }

    /// Whether a peer that keeps the rules could have sent this notice about its end.
    #[inline]
    pub fn could_hear(&self, notice: &Notice, now: Ticks) -> bool {
        let side = self.remote_side();
        match (notice, self.queue()) {
            // A topology change withdraws the offers on a channel as it removes that.
            (Notice::Withdrawn, None) => true,
            _ if self.is_removed => false,
            (Notice::Waiting { .. } | Notice::Choosing { .. }, None) => self.offers[side] != Offer::Firm,
            (&Notice::Sent { time, departure, .. }, Some(queue)) => {
                side == Side::Send && queue.could_get(Transit { arrival: time, departure }, now)
            }
            (Notice::Freed, Some(queue)) => side == Side::Recv && queue.has_filled_slot(),
            _ => false,
        }
    }
}
