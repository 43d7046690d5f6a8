//! Choice on a whole port of several channels, at a cost that does not grow with their number.
//!
//! The chooser offers the port's *selector*, not each end. A transfer that is possible with a partner who
//! is not choosing stays possible until this end makes it, so the selector keeps such channels listed in
//! order of preference, and looks again only at those that have changed. It lists the channels of
//! [passive choosers](super::passive) in the same order.
//!
//! An actor whose tasks wait for single channels offers the selector *masked*: only the wanted ends count.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use rustc_hash::FxHashMap;
use tryst_common::choice::Policy;
use tryst_common::model::{ActorId, Side};
use tryst_common::time::{InstantKey, Ticks};

use super::candidates::Candidates;
use super::ties::TieKeys;
use crate::kernel::channels::{Channel, Channels, Offer, Ports};
use crate::kernel::ids::{ChannelIndex, PortIndex};
use crate::kernel::support::{Agenda, SparseTable};

/// A port leaves a rendezvous to the selector at its other end if that has so many times as many channels.
const MUCH_WIDER: usize = 4;
/// The mark of a channel whose partner is passive.
const PASSIVE: u64 = u64::MAX;

/// A chooser's place in a round: since when it waits, its tie and its actor.
pub type Precedence = (InstantKey, u64, ActorId);

/// A channel on which a transfer is possible. Listings are ordered by preference. One is out of date once
/// its channel has another version or mark.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Listing {
    since: InstantKey,
    tie: u64,
    number: u32,
    version: u32,
    mark: u64,
}

/// While an end's mark stays the same, so does what a listing says of that end.
#[inline(always)]
fn mark_of(channel: &Channel, side: Side) -> u64 {
    if channel.offer(side.other()) == Offer::Passive { PASSIVE } else { channel.transfers(side) }
}

/// What a selector knows of one of its port's channels.
#[derive(Clone, Copy, Default)]
struct Member {
    channel: ChannelIndex,
    /// It goes up when the partner's offer changes without a transfer.
    version: u32,
    /// Whether it is in [`Selector::changed`], and in [`Selector::skipped`].
    is_changed: bool,
    is_skipped: bool,
    /// The mark with which it is listed.
    listed: Option<u64>,
}

/// Channels are named by their numbers within the port.
#[derive(Default)]
pub struct Selector {
    is_offered: bool,
    is_masked: bool,
    /// The policy by which `listings` is ordered.
    policy: Policy,
    listings: Agenda<Listing>,
    /// Empty until the selector is first offered, and again once its port has lost a channel.
    members: Vec<Member>,
    /// The channels to look at in the next round: those that have changed, and those whose partner is choosing.
    changed: Vec<u32>,
    /// The channels that were passed over because no task wanted them.
    skipped: Vec<u32>,
    /// The rendezvous whose far end cannot look into this selector. They are offered one by one.
    exposed: Vec<ChannelIndex>,
    /// The channels that have had a shared passive chooser, which may have left since: in the choosers'
    /// order, and by channel.
    shared: BTreeSet<(Precedence, u32)>,
    shared_by_number: FxHashMap<u32, Precedence>,
}

/// Whether a selector's offer includes this end.
#[inline(always)]
fn covers(is_masked: bool, channel: &Channel, side: Side) -> bool {
    !is_masked || channel.is_wanted(side)
}

impl Selector {
    /// Offers it, and gives the channels that must be offered one by one as well.
    #[inline(always)]
    pub fn offer(&mut self, is_masked: bool) -> &[ChannelIndex] {
        self.is_offered = true;
        self.is_masked = is_masked;
        while !is_masked && let Some(number) = self.skipped.pop() {
            self.members[number as usize].is_skipped = false;
            self.note_change(number);
        }
        &self.exposed
    }

    #[inline(always)]
    pub fn withdraw(&mut self) {
        self.is_offered = false;
    }

    #[inline(always)]
    fn note_change(&mut self, number: u32) {
        if !replace(&mut self.members[number as usize].is_changed, true) {
            self.changed.push(number);
        }
    }

    /// Lists the channels that have changed. Those whose partner is an active chooser cannot be listed,
    /// since that partner may take another branch, so `found` gets them instead.
    #[inline(always)]
    pub fn update(
        &mut self,
        side: Side,
        policy: Policy,
        channels: &Channels,
        tie_keys: &TieKeys,
        now: Ticks,
        mut found: impl FnMut(ChannelIndex, &Channel),
    ) {
        if self.policy != policy || self.listings.len() > 2 * self.members.len() {
            self.unlist_all(policy);
        }
        self.changed.retain(|&number| {
            let member = &mut self.members[number as usize];
            let channel = &channels[member.channel];
            if channel.is_rendezvous() && matches!(channel.offer(side.other()), Offer::Branch | Offer::Joint)
            {
                if covers(self.is_masked, channel, side) {
                    found(member.channel, channel);
                }
                return true;
            }
            member.is_changed = false;
            let mark = mark_of(channel, side);
            if member.listed != Some(mark)
                && let Some(since) = channel.ready_since(side, now)
            {
                let (since, tie) = match policy {
                    Policy::Fair => (since, tie_keys.tie(member.channel, channel, side)),
                    Policy::Priority => Default::default(),
                };
                member.listed = Some(mark);
                self.listings.push(Listing { since, tie, number, version: member.version, mark });
            }
            false
        });
    }

    /// The listed channel that is preferred to all others.
    #[inline(always)]
    pub fn best(&mut self, side: Side, channels: &Channels) -> Option<ChannelIndex> {
        loop {
            let &Listing { number, version, mark, .. } = self.listings.first()?;
            let member = &mut self.members[number as usize];
            let channel = &channels[member.channel];
            if member.version == version && mark_of(channel, side) == mark {
                if covers(self.is_masked, channel, side) {
                    return Some(member.channel);
                }
                // It counts as changed when a task wants it, or when the selector is offered whole.
                member.listed = None;
                if !replace(&mut member.is_skipped, true) {
                    self.skipped.push(number);
                }
            }
            self.listings.pop();
        }
    }

    /// Takes the best channel out of the order. It is listed again when its partner's offer changes.
    pub fn unlist_best(&mut self) {
        self.listings.pop();
    }

    /// Starts a new order, without the listings that are out of date.
    #[cold]
    fn unlist_all(&mut self, policy: Policy) {
        self.policy = policy;
        for Listing { number, .. } in take(&mut self.listings).into_items() {
            self.members[number as usize].listed = None;
            self.note_change(number);
        }
    }

    pub fn add_shared(&mut self, number: u32, precedence: Precedence) {
        if let Some(earlier) = self.shared_by_number.insert(number, precedence) {
            self.shared.remove(&(earlier, number));
        }
        self.shared.insert((precedence, number));
    }

    pub fn has_shared(&self) -> bool {
        !self.shared.is_empty()
    }

    /// Takes the shared passive chooser that comes first in a round, and gives its channel.
    pub fn pop_shared(&mut self) -> Option<(Precedence, ChannelIndex)> {
        let (precedence, number) = self.shared.pop_first()?;
        Some((precedence, self.members[number as usize].channel))
    }
}

/// The selector of each port that has been offered whole, and the choosers that changes concern.
#[derive(Default)]
pub struct Watchers {
    pub selectors: SparseTable<PortIndex, Selector>,
    pub candidates: Candidates,
}

impl Watchers {
    /// The port's selector, if offering that saves any work.
    #[inline(always)]
    pub fn selector_to_offer(
        &mut self,
        port: PortIndex,
        ports: &Ports,
        channels: &mut Channels,
        tie_keys: &mut TieKeys,
    ) -> Option<&mut Selector> {
        if self.selectors.get(port).is_none_or(|selector| selector.members.is_empty()) {
            self.fill_selector(port, ports, channels, tie_keys);
        }
        self.selectors.get_mut(port).filter(|selector| selector.exposed.len() < selector.members.len())
    }

    #[cold]
    fn fill_selector(
        &mut self,
        port: PortIndex,
        ports: &Ports,
        channels: &mut Channels,
        tie_keys: &mut TieKeys,
    ) {
        self.selectors.entry(port).members.reserve_exact(ports.channels(port).len());
        for &index in ports.channels(port) {
            self.add_member(index, ports.side(port), ports, channels, tie_keys);
        }
    }

    /// An end has just joined its port.
    #[inline]
    pub fn extend_selector(
        &mut self,
        index: ChannelIndex,
        side: Side,
        ports: &Ports,
        channels: &mut Channels,
        tie_keys: &mut TieKeys,
    ) {
        let selector = self.selectors.get(channels[index].port(side));
        if selector.is_some_and(|selector| !selector.members.is_empty()) {
            self.add_member(index, side, ports, channels, tie_keys);
        }
    }

    fn add_member(
        &mut self,
        index: ChannelIndex,
        side: Side,
        ports: &Ports,
        channels: &mut Channels,
        tie_keys: &mut TieKeys,
    ) {
        tie_keys.require(index, side);
        let (channel, far) = (&mut channels[index], side.other());
        let width = |side| ports.channels(channel.port(side)).len();
        // Only one end of a rendezvous can be in a selector, since the other must see what it offers.
        let can_list = !channel.is_rendezvous()
            || (channel.is_local(far)
                && !channel.is_in_selector(far)
                && width(far) < MUCH_WIDER * width(side));
        channel.set_in_selector(side, can_list);
        let selector = &mut self.selectors[channel.port(side)];
        selector.members.push(Member { channel: index, ..Member::default() });
        if can_list {
            selector.note_change(selector.members.len() as u32 - 1);
            self.note_change(channel, far);
        } else {
            selector.exposed.push(index);
        }
    }

    /// Call this before a port loses a channel, which changes the numbers of the others.
    pub fn empty_selector(&mut self, port: PortIndex, side: Side, channels: &mut Channels) {
        let Some(selector) = self.selectors.get_mut(port) else { return };
        for member in take(selector).members {
            let channel = &mut channels[member.channel];
            channel.set_in_selector(side, false);
            if channel.offer(side.other()) == Offer::Passive {
                channel.set_offer(side.other(), Offer::Branch);
                self.note_change(channel, side.other());
            }
        }
    }

    /// What an end offers, by itself or through its selector.
    #[inline]
    pub fn offer_at(&self, channel: &Channel, side: Side) -> Offer {
        let is_offered =
            |selector: &Selector| selector.is_offered && covers(selector.is_masked, channel, side);
        if channel.is_in_selector(side) && is_offered(&self.selectors[channel.port(side)]) {
            Offer::Branch
        } else {
            channel.offer(side)
        }
    }

    /// What is possible for this end may have changed.
    #[inline(always)]
    pub fn note_change(&mut self, channel: &Channel, side: Side) {
        if channel.is_watched(side) {
            self.note_watched_change(channel, side);
        }
    }

    #[inline(never)]
    fn note_watched_change(&mut self, channel: &Channel, side: Side) {
        let mut is_choosing = channel.offer(side).is_choosing();
        if channel.is_in_selector(side) {
            let selector = &mut self.selectors[channel.port(side)];
            is_choosing |= selector.is_offered;
            selector.note_change(channel.number(side));
        }
        if is_choosing {
            self.candidates.add(channel.pid(side));
        }
    }

    /// The partner of an end that is in a selector has changed its offer, though there has been no transfer.
    pub fn relist(&mut self, channel: &Channel, side: Side) {
        let member = &mut self.selectors[channel.port(side)].members[channel.number(side) as usize];
        member.version = member.version.wrapping_add(1);
        member.listed = None;
        self.note_watched_change(channel, side);
    }

    /// Makes an end, or the mirror of one, a branch of a choice.
    #[inline(always)]
    pub fn offer_branch(&mut self, channel: &mut Channel, side: Side, is_joint: bool) {
        channel.set_offer(side, if is_joint { Offer::Joint } else { Offer::Branch });
        if channel.is_rendezvous() {
            self.note_change(channel, side.other());
        }
    }
}
