//! Choice on a whole port of several channels, at a cost that does not grow with their number.
//!
//! Its chooser offers the port's fan, not each end. A transfer that is possible with a partner who is
//! not choosing stays possible until this end makes it, so the fan keeps those in order of preference.

use std::mem::{replace, take};

use tryst_common::choice::Policy;
use tryst_common::model::Side;
use tryst_common::time::Instant;

use super::Kernel;
use super::agenda::Agenda;
use super::channel::Offer;
use super::process::NOBODY;

/// Ordered by preference. The last two are the lane, and its end's transfers when it was listed.
type Listing = (Instant, u64, u32, u64);

pub(super) struct Fan {
    pub is_offered: bool,
    policy: Policy,
    ready: Agenda<Listing>,
    lanes: Vec<Lane>,
    /// Lanes to look at in the next round: those that have changed, and those whose partner is choosing.
    stirred: Vec<u32>,
    /// Rendezvous whose far end cannot look into this fan. They are offered one by one.
    pub exposed: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Lane {
    channel: u32,
    is_stirred: bool,
    listed: Option<u64>,
}

impl Kernel {
    /// The port's fan, as a position in the kernel's, if it can have one.
    #[inline]
    pub(super) fn fan_of(&mut self, port: u32) -> Option<u32> {
        match self.bundle(port)?.fan {
            None if !self.is_rewirable && !self.is_steered => Some(self.make_fan(port)),
            known => known,
        }
    }

    #[cold]
    fn make_fan(&mut self, port: u32) -> u32 {
        let (side, channels) = (self.ports[port as usize].side, self.channels_at(port).to_vec());
        let (mut lanes, mut stirred, mut exposed) =
            (Vec::with_capacity(channels.len()), Vec::new(), Vec::new());
        for (lane, index) in (0..).zip(channels) {
            self.fix_tie_key(index, side);
            let channel = &mut self.channels[index as usize];
            let is_hidden = channel.queue().is_some()
                || channel.pids[side.other()] != NOBODY && !channel.watched[side.other()];
            channel.watched[side] = is_hidden;
            if is_hidden {
                stirred.push(lane)
            } else {
                exposed.push(index)
            }
            lanes.push(Lane { channel: index, is_stirred: is_hidden, listed: None });
        }
        self.fans.push(Fan {
            is_offered: false,
            policy: Policy::Fair,
            ready: Agenda::default(),
            lanes,
            stirred,
            exposed,
        });
        let (fan, bundle) = (self.fans.len() as u32 - 1, self.ports[port as usize].channel);
        *self.bundles[bundle as usize].fan.insert(fan)
    }

    #[inline]
    fn watcher(&self, index: u32, side: Side) -> usize {
        let port = &self.ports[self.channels[index as usize].ports[side] as usize];
        self.bundles[port.channel as usize].fan.unwrap_or_default() as usize
    }

    /// What an end offers, by itself or through its fan.
    #[inline]
    pub(super) fn offer_at(&self, index: u32, side: Side) -> Offer {
        let channel = &self.channels[index as usize];
        if channel.watched[side] && self.fans[self.watcher(index, side)].is_offered {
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
            let fan = &mut self.fans[fan];
            if !replace(&mut fan.lanes[lane as usize].is_stirred, true) {
                fan.stirred.push(lane);
            }
            is_choosing |= fan.is_offered;
        }
        if is_choosing {
            self.reconsider(pid);
        }
    }

    /// Gives `found` each channel whose partner is choosing, and returns the best of the others that are possible.
    #[inline]
    pub(super) fn look_into_fan(
        &mut self,
        number: u32,
        side: Side,
        policy: Policy,
        mut found: impl FnMut(&mut Self, u32),
    ) -> Option<u32> {
        let (number, fan) = (number as usize, &mut self.fans[number as usize]);
        if fan.policy != policy || fan.ready.len() > 2 * fan.lanes.len() {
            fan.relist(policy);
        }
        let mut stirred = take(&mut fan.stirred);
        stirred.retain(|&lane| {
            let Lane { channel: index, listed, .. } = self.fans[number].lanes[lane as usize];
            let channel = &self.channels[index as usize];
            let transfers = self.transfers_at(channel, side);
            if channel.queue().is_none() && channel.offers[side.other()].is_choosing() {
                found(self, index);
                return true;
            } else if let Some(since) = self.ready_since(channel, side).filter(|_| listed != Some(transfers))
            {
                let (since, tie) =
                    if policy == Policy::Fair { (since, self.tie(index, side)) } else { Default::default() };
                self.fans[number].ready.push((since, tie, lane, transfers));
                self.fans[number].lanes[lane as usize].listed = Some(transfers);
            }
            self.fans[number].lanes[lane as usize].is_stirred = false;
            false
        });
        self.fans[number].stirred = stirred;
        loop {
            let &(.., lane, transfers) = self.fans[number].ready.first()?;
            let index = self.fans[number].lanes[lane as usize].channel;
            if self.transfers_at(&self.channels[index as usize], side) == transfers {
                return Some(index);
            }
            self.fans[number].ready.pop();
        }
    }
}

impl Fan {
    #[cold]
    fn relist(&mut self, policy: Policy) {
        self.policy = policy;
        for (.., number, _) in take(&mut self.ready).into_items() {
            let lane = &mut self.lanes[number as usize];
            lane.listed = None;
            self.stirred.extend((!replace(&mut lane.is_stirred, true)).then_some(number));
        }
    }
}
