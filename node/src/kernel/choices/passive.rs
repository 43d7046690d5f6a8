//! Choosers that queue at a selector, such as clients with a timeout, at no cost to the rounds that pass them by.
//!
//! A chooser is *passive* while its only chance is a selector at the far end of one of its channels. With one
//! possible branch it would come after the selector's chooser in a round, and have no say. So the selector
//! lists it as it does a partner who is not choosing, and no round looks at it until it is taken or another
//! of its branches becomes possible.
//!
//! A passive chooser that faces several selectors is *shared*. In a round in which several of those are
//! offered it is *contested*, and does have a say. But each selector takes only one partner, so only the
//! first few contested choosers need to take part.

use smallvec::SmallVec;
use tryst_common::model::Side;
use tryst_common::time::Ticks;

use super::Choices;
use super::offers::{Entry, SelectorBranch};
use super::selector::Precedence;
use crate::kernel::channels::{Channel, Channels, Offer};
use crate::kernel::ids::{Pid, PortIndex};
use crate::kernel::processes::{Processes, State};

/// Whether the far end from `side` is a rendezvous in a selector.
#[inline(always)]
fn faces_selector(channel: &Channel, side: Side) -> bool {
    channel.is_rendezvous() && channel.is_in_selector(side.other())
}

impl Choices {
    /// Before a round: decides which of the candidates are passive.
    #[inline]
    pub(super) fn find_passive(&mut self, channels: &mut Channels, processes: &Processes, now: Ticks) {
        // A chooser that becomes passive makes its selectors' choosers candidates, so the list can grow.
        let mut next = 0;
        while let Some(&pid) = self.watchers.candidates.list().get(next) {
            next += 1;
            if processes[pid].state() != State::Choosing {
                continue;
            }
            let selectors = self.count_only_chances(pid, channels, now);
            if selectors > 0 || self.offers[pid].is_passive {
                self.set_passive(pid, selectors, channels, processes);
            }
        }
        if self.has_shared {
            self.activate_contested(channels, processes, now);
        }
    }

    /// How many selectors a chooser faces, or 0 if it has any other possible branch, or faces one selector twice.
    #[inline]
    fn count_only_chances(&self, pid: Pid, channels: &Channels, now: Ticks) -> usize {
        let offers = &self.offers[pid];
        if offers.is_joint || !offers.selectors.is_empty() {
            return 0;
        }
        let mut faced = SmallVec::<[PortIndex; 4]>::new();
        for &Entry { channel, side, .. } in &offers.entries {
            let channel = &channels[channel];
            let is_possible = if channel.is_rendezvous() {
                channel.offer(side.other()) != Offer::None
            } else {
                channel.ready_since(side, now).is_some()
            };
            if is_possible {
                return 0;
            }
            if faces_selector(channel, side) {
                faced.push(channel.port(side.other()));
            }
        }
        faced.sort_unstable();
        if faced.windows(2).any(|pair| pair[0] == pair[1]) { 0 } else { faced.len() }
    }

    /// Makes a chooser passive before so many selectors, or with 0 an active one again.
    fn set_passive(&mut self, pid: Pid, selectors: usize, channels: &mut Channels, processes: &Processes) {
        let precedence = self.precedence(pid, processes);
        let offers = &mut self.offers[pid];
        offers.is_passive = selectors > 0;
        let offer = if offers.is_passive { Offer::Passive } else { Offer::Branch };
        for &Entry { channel, side, .. } in offers.entries.iter().take(offers.offered) {
            let (channel, far) = (&mut channels[channel], side.other());
            if !faces_selector(channel, side) {
                continue;
            }
            if channel.offer(side) != offer {
                channel.set_offer(side, offer);
                if offers.is_passive {
                    channel.set_since(offers.since);
                }
                self.watchers.relist(channel, far);
            }
            if selectors > 1 {
                self.watchers.selectors[channel.port(far)].add_shared(channel.number(far), precedence);
                self.has_shared = true;
            }
        }
    }

    fn precedence(&self, pid: Pid, processes: &Processes) -> Precedence {
        let offers = &self.offers[pid];
        (offers.since, offers.tie, processes[pid].actor())
    }

    /// If several selectors with shared choosers are offered, makes those choosers active that can affect the round.
    fn activate_contested(&mut self, channels: &mut Channels, processes: &Processes, now: Ticks) {
        let mut rivals = SmallVec::<[_; 2]>::new();
        for &pid in self.watchers.candidates.list() {
            if processes[pid].state() == State::Choosing {
                let offers = &self.offers[pid];
                let sharing =
                    offers.selectors.iter().filter(|own| self.watchers.selectors[own.port].has_shared());
                rivals.extend(sharing.map(|&own| (own, offers.policy)));
            }
        }
        if rivals.len() < 2 {
            return;
        }
        // The other selectors can take one chooser each, so one more than that is enough for any selector.
        let enough = rivals.len();
        let mut found = Vec::new();
        for (rival, policy) in rivals {
            let selector = &mut self.watchers.selectors[rival.port];
            selector.update(rival.side, policy, channels, &self.tie_keys, now, |_, _| {});
            self.take_preferred(rival, enough, channels, &mut found);
            self.take_earliest(rival, enough, channels, processes, &mut found);
        }
        for pid in found {
            if self.offers[pid].is_passive {
                self.set_passive(pid, 0, channels, processes);
                self.watchers.candidates.add(pid);
            }
        }
    }

    /// Finds the contested choosers that a selector may take when its turn comes.
    fn take_preferred(
        &mut self,
        SelectorBranch { port, side, .. }: SelectorBranch,
        enough: usize,
        channels: &Channels,
        found: &mut Vec<Pid>,
    ) {
        for _ in 0..enough {
            let best = self.watchers.selectors[port].best(side, channels);
            let partner = best.and_then(|index| channels[index].passive_partner(side));
            let Some(pid) = partner.filter(|&pid| self.is_contested(pid, channels)) else { return };
            self.watchers.selectors[port].unlist_best();
            found.push(pid);
        }
    }

    /// Finds the shared choosers whose turn may come while a selector is still free.
    fn take_earliest(
        &mut self,
        SelectorBranch { port, side, .. }: SelectorBranch,
        enough: usize,
        channels: &Channels,
        processes: &Processes,
        found: &mut Vec<Pid>,
    ) {
        let mut contested = 0;
        while contested < enough
            && let Some((precedence, index)) = self.watchers.selectors[port].pop_shared()
        {
            let channel = &channels[index];
            let Some(pid) = channel.passive_partner(side) else { continue };
            let can_take_selector = self.precedence(pid, processes) == precedence
                && self.watchers.offer_at(channel, side).is_choosing();
            if can_take_selector && self.is_contested(pid, channels) {
                contested += 1;
            }
            found.push(pid);
        }
    }

    /// Whether several of the selectors that a passive chooser faces are offered to it.
    fn is_contested(&self, pid: Pid, channels: &Channels) -> bool {
        let is_offered = |entry: &&Entry| {
            let channel = &channels[entry.channel];
            faces_selector(channel, entry.side)
                && self.watchers.offer_at(channel, entry.side.other()).is_choosing()
        };
        self.offers[pid].entries.iter().filter(is_offered).nth(1).is_some()
    }
}
