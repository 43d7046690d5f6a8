//! Choice on a whole port of several channels, at a cost that does not grow with their number.
//!
//! Its chooser offers the port's fan, not each end. A transfer that is possible with a partner who is
//! not choosing stays possible until this end makes it, so the fan keeps those in order of preference.
//! It keeps [passive choosers](super::suitors) in the same order.
//!
//! An actor whose tasks wait for single channels offers the fan *masked*: only the wanted ends count.

use std::mem::{replace, take};

use tryst_common::choice::Policy;
use tryst_common::model::Side;
use tryst_common::time::InstantKey;

use super::Kernel;
use super::agenda::Agenda;
use super::channel::{Channel, Offer};
use super::process::NOBODY;
use super::suitors::SharedSuitors;

/// A port leaves a rendezvous to the fan at its other end if that has so many times as many channels.
const MUCH_WIDER: usize = 4;
/// The mark of a lane whose partner is passive.
const PASSIVE: u64 = u64::MAX;

/// Ordered by preference. It is out of date once its lane has another version or mark.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Listing {
    since: InstantKey,
    tie: u64,
    lane: u32,
    version: u32,
    mark: u64,
}

#[derive(Default)]
pub(super) struct Fan {
    pub is_offered: bool,
    is_masked: bool,
    policy: Policy,
    ready: Agenda<Listing>,
    /// Empty until it is first offered, and again once its port has lost a channel.
    lanes: Vec<Lane>,
    /// Lanes to look at in the next round: those that have changed, and those whose partner is choosing.
    stirred: Vec<u32>,
    /// Lanes that were passed over for not being wanted.
    skipped: Vec<u32>,
    pub shared: SharedSuitors,
    /// Rendezvous whose far end cannot look into this fan. They are offered one by one.
    pub exposed: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Lane {
    channel: u32,
    version: u32,
    /// Whether it is in each of its fan's lists.
    is_stirred: bool,
    is_skipped: bool,
    /// The mark with which it is listed.
    listed: Option<u64>,
}

impl Kernel {
    /// The port's fan, as a position in the kernel's `fans`, if offering that saves any work.
    #[inline]
    pub(super) fn fan_of(&mut self, port: u32) -> Option<u32> {
        let number = match self.bundle(port)?.fan {
            Some(number) if !self.fans[number as usize].lanes.is_empty() => number,
            _ if self.is_steered => return None,
            _ => self.fill_fan(port),
        };
        let fan = &self.fans[number as usize];
        (fan.exposed.len() < fan.lanes.len()).then_some(number)
    }

    #[cold]
    fn fill_fan(&mut self, port: u32) -> u32 {
        let (side, bundle) = (self.ports[port as usize].side, self.ports[port as usize].channel);
        let number = *self.bundles[bundle as usize].fan.get_or_insert_with(|| {
            self.fans.push(Fan::default());
            self.fans.len() as u32 - 1
        });
        let channels = self.channels_at(port).to_vec();
        self.fans[number as usize].lanes.reserve_exact(channels.len());
        channels.into_iter().for_each(|index| self.add_lane(number, index, side));
        number
    }

    /// Its port has gained a channel.
    pub(super) fn extend_fan(&mut self, number: u32, index: u32, side: Side) {
        if !self.fans[number as usize].lanes.is_empty() {
            self.add_lane(number, index, side);
        }
    }

    fn add_lane(&mut self, number: u32, index: u32, side: Side) {
        self.fix_tie_key(index, side);
        let (channel, far) = (&self.channels[index as usize], side.other());
        let width = |side| self.channels_at(channel.ports[side]).len();
        let is_hidden = channel.queue().is_some()
            || channel.pids[far] != NOBODY && !channel.watched[far] && width(far) < MUCH_WIDER * width(side);
        let (fan, channel) = (&mut self.fans[number as usize], &mut self.channels[index as usize]);
        channel.watched[side] = is_hidden;
        fan.lanes.push(Lane { channel: index, ..Lane::default() });
        if !is_hidden {
            return fan.exposed.push(index);
        }
        fan.stir(fan.lanes.len() as u32 - 1);
        self.stir(index, far);
    }

    /// Call this before a port loses a channel, which changes the numbers of the others.
    pub(super) fn empty_fan(&mut self, port: u32) {
        let Some(number) = self.bundle(port).and_then(|bundle| bundle.fan) else { return };
        let side = self.ports[port as usize].side;
        for Lane { channel: index, .. } in take(&mut self.fans[number as usize]).lanes {
            let channel = &mut self.channels[index as usize];
            channel.watched[side] = false;
            if channel.offers[side.other()] == Offer::Passive {
                channel.offers[side.other()] = Offer::Branch;
                self.stir(index, side.other());
            }
        }
    }

    #[inline]
    pub(super) fn offer_fan(&mut self, number: u32, is_masked: bool) {
        let fan = &mut self.fans[number as usize];
        (fan.is_offered, fan.is_masked) = (true, is_masked);
        while !is_masked && let Some(lane) = fan.skipped.pop() {
            fan.lanes[lane as usize].is_skipped = false;
            fan.stir(lane);
        }
    }

    /// The fan of an end that is watched.
    #[inline]
    pub(super) fn watcher(&self, index: u32, side: Side) -> usize {
        let port = &self.ports[self.channels[index as usize].ports[side] as usize];
        self.bundles[port.channel as usize].fan.unwrap_or_default() as usize
    }

    /// What an end offers, by itself or through its fan.
    #[inline]
    pub(super) fn offer_at(&self, index: u32, side: Side) -> Offer {
        let channel = &self.channels[index as usize];
        let is_in_fan = |fan: &Fan| fan.is_offered && fan.covers(channel, side);
        if channel.watched[side] && is_in_fan(&self.fans[self.watcher(index, side)]) {
            Offer::Branch
        } else {
            channel.offers[side]
        }
    }

    /// What is possible for this end may have changed.
    #[inline(always)]
    pub(super) fn stir(&mut self, index: u32, side: Side) {
        if self.channels[index as usize].is_watched(side) {
            self.stir_chooser(index, side);
        }
    }

    #[inline(never)]
    pub(super) fn stir_chooser(&mut self, index: u32, side: Side) {
        let channel = &self.channels[index as usize];
        let (pid, lane, mut is_choosing) =
            (channel.pids[side], channel.lanes[side], channel.offers[side].is_choosing());
        if channel.watched[side] {
            let fan = self.watcher(index, side);
            self.fans[fan].stir(lane);
            is_choosing |= self.fans[fan].is_offered;
        }
        if is_choosing {
            self.reconsider(pid);
        }
    }

    /// The partner of a watched end has changed its offer, though there has been no transfer.
    pub(super) fn renew_lane(&mut self, index: u32, side: Side) {
        let (fan, lane) = (self.watcher(index, side), self.channels[index as usize].lanes[side]);
        let lane = &mut self.fans[fan].lanes[lane as usize];
        (lane.version, lane.listed) = (lane.version.wrapping_add(1), None);
        self.stir_chooser(index, side);
    }

    /// While it stays the same, so does what a listing says of the end.
    #[inline]
    fn mark(&self, channel: &Channel, side: Side) -> u64 {
        if channel.offers[side.other()] == Offer::Passive {
            PASSIVE
        } else {
            self.transfers_at(channel, side)
        }
    }

    /// Gives `found` each channel whose partner is choosing and not passive, and returns the best of the
    /// others that are possible.
    #[inline]
    pub(super) fn look_into_fan(
        &mut self,
        number: u32,
        side: Side,
        policy: Policy,
        found: impl FnMut(&mut Self, u32),
    ) -> Option<u32> {
        self.list_stirred(number, side, policy, found);
        self.best_listed(number, side)
    }

    /// Brings the fan's order up to date, and gives `found` the channels that cannot be listed in it.
    #[inline(always)]
    pub(super) fn list_stirred(
        &mut self,
        number: u32,
        side: Side,
        policy: Policy,
        mut found: impl FnMut(&mut Self, u32),
    ) {
        let (number, fan) = (number as usize, &mut self.fans[number as usize]);
        if fan.policy != policy || fan.ready.len() > 2 * fan.lanes.len() {
            fan.relist(policy);
        }
        let mut stirred = take(&mut fan.stirred);
        stirred.retain(|&lane| {
            let Lane { channel: index, listed, version, .. } = self.fans[number].lanes[lane as usize];
            let channel = &self.channels[index as usize];
            let mark = self.mark(channel, side);
            if channel.queue().is_none()
                && matches!(channel.offers[side.other()], Offer::Branch | Offer::Joint)
            {
                if self.fans[number].covers(channel, side) {
                    found(self, index);
                }
                return true;
            } else if let Some(since) = self.ready_since(channel, side).filter(|_| listed != Some(mark)) {
                let (since, tie) =
                    if policy == Policy::Fair { (since, self.tie(index, side)) } else { Default::default() };
                self.fans[number].ready.push(Listing { since, tie, lane, version, mark });
                self.fans[number].lanes[lane as usize].listed = Some(mark);
            }
            self.fans[number].lanes[lane as usize].is_stirred = false;
            false
        });
        self.fans[number].stirred = stirred;
    }

    /// The channel that comes first in the fan's order.
    #[inline(always)]
    pub(super) fn best_listed(&mut self, number: u32, side: Side) -> Option<u32> {
        let number = number as usize;
        loop {
            let fan = &self.fans[number];
            let &Listing { lane, version, mark, .. } = fan.ready.first()?;
            let own = &fan.lanes[lane as usize];
            let channel = &self.channels[own.channel as usize];
            if own.version == version && self.mark(channel, side) == mark {
                if fan.covers(channel, side) {
                    return Some(own.channel);
                }
                self.fans[number].skip(lane);
            }
            self.fans[number].ready.pop();
        }
    }
}

impl Fan {
    #[inline]
    fn covers(&self, channel: &Channel, side: Side) -> bool {
        !self.is_masked || channel.is_wanted(side)
    }

    #[inline]
    fn stir(&mut self, lane: u32) {
        if !replace(&mut self.lanes[lane as usize].is_stirred, true) {
            self.stirred.push(lane);
        }
    }

    /// It is stirred when a task wants it, or when the fan is offered whole.
    fn skip(&mut self, number: u32) {
        let lane = &mut self.lanes[number as usize];
        lane.listed = None;
        if !replace(&mut lane.is_skipped, true) {
            self.skipped.push(number);
        }
    }

    pub fn channel_of(&self, lane: u32) -> u32 {
        self.lanes[lane as usize].channel
    }

    /// Takes the best channel out of the order. It is listed again when its partner's offer changes.
    pub fn unlist_best(&mut self) {
        self.ready.pop();
    }

    #[cold]
    fn relist(&mut self, policy: Policy) {
        self.policy = policy;
        for Listing { lane, .. } in take(&mut self.ready).into_items() {
            self.lanes[lane as usize].listed = None;
            self.stir(lane);
        }
    }
}
