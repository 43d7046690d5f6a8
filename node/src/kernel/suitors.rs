//! Choosers that queue at a fan, such as clients with a timeout, at no cost to the rounds that pass them by.
//!
//! A chooser is *passive* while its only chance is a fan at the far end of one of its channels. With one
//! possible branch it would come after the fan's chooser in a round, and have no say. So the fan lists it as it
//! does a partner who is not choosing, and no round looks at it until it is taken or another branch becomes possible.
//!
//! One that faces several fans is *shared*. It is passive only in rounds in which at most one of those is offered.

use smallvec::SmallVec;
use tryst_common::model::Side;

use super::channel::Offer;
use super::choice::Entry;
use super::process::State;
use super::{Kernel, Pid};

impl Kernel {
    /// Before a round: decides which of the candidates are passive.
    pub(super) fn sort_suitors(&mut self) {
        // A change stirs the fans' choosers, which adds them to the candidates.
        let mut next = 0;
        while let Some(&pid) = self.choosers.candidates.get(next) {
            next += 1;
            if self.process(pid).state != State::Choosing {
                continue;
            }
            let fans = self.count_only_chances(pid);
            if fans > 0 || self.offers_of(pid).is_passive {
                self.set_passive(pid, fans);
            }
        }
        if self.choosers.has_shared {
            self.wake_shared();
        }
    }

    fn faces_fan(&self, Entry { channel, side, .. }: Entry) -> bool {
        let channel = &self.channels[channel as usize];
        channel.queue().is_none() && channel.watched[side.other()]
    }

    /// How many fans a chooser faces, or 0 if it has any other possible branch, or faces one fan twice.
    #[inline]
    fn count_only_chances(&self, pid: Pid) -> usize {
        let offers = self.offers_of(pid);
        if offers.is_joint || !offers.fans.is_empty() {
            return 0;
        }
        let mut fans = SmallVec::<[usize; 4]>::new();
        for &entry @ Entry { channel: index, side, .. } in &offers.entries {
            let channel = &self.channels[index as usize];
            let is_possible = match channel.queue() {
                Some(_) => self.ready_since(channel, side).is_some(),
                None => channel.offers[side.other()] != Offer::None,
            };
            if is_possible {
                return 0;
            } else if self.faces_fan(entry) {
                fans.push(self.watcher(index, side.other()));
            }
        }
        fans.sort_unstable();
        if fans.windows(2).any(|pair| pair[0] == pair[1]) { 0 } else { fans.len() }
    }

    /// Makes a chooser passive before so many fans, or with 0 an ordinary one again.
    fn set_passive(&mut self, pid: Pid, fans: usize) {
        self.offers(pid).is_passive = fans > 0;
        let offer = if fans > 0 { Offer::Passive } else { Offer::Branch };
        for position in 0..self.offers_of(pid).offered.min(self.offers_of(pid).entries.len()) {
            let entry @ Entry { channel: index, side, .. } = self.offers_of(pid).entries[position];
            if !self.faces_fan(entry) {
                continue;
            }
            let (since, channel) = (self.offers_of(pid).since, &mut self.channels[index as usize]);
            let lane = channel.lanes[side.other()];
            if std::mem::replace(&mut channel.offers[side], offer) != offer {
                if fans > 0 {
                    channel.since = since;
                }
                self.renew_lane(index, side.other());
            }
            if fans > 1 {
                let fan = self.watcher(index, side.other());
                self.fans[fan].share(lane);
                self.choosers.has_shared = true;
            }
        }
    }

    /// If several fans with shared suitors are offered, those suitors may have a choice, and so take part.
    fn wake_shared(&mut self) {
        let choosing =
            self.choosers.candidates.iter().filter(|&&pid| self.process(pid).state == State::Choosing);
        let offered = choosing.flat_map(|&pid| &self.offers_of(pid).fans);
        let rivals: SmallVec<[_; 2]> =
            offered.filter(|&&(_, fan, _)| self.fans[fan as usize].has_shared()).copied().collect();
        if rivals.len() < 2 {
            return;
        }
        for (_, fan, side) in rivals {
            while let Some(index) = self.fans[fan as usize].pop_shared() {
                if let Some(suitor) = self.passive_partner(index, side) {
                    self.set_passive(suitor, 0);
                    self.reconsider(suitor);
                }
            }
        }
    }

    #[inline]
    pub(super) fn passive_partner(&self, index: u32, side: Side) -> Option<Pid> {
        let channel = &self.channels[index as usize];
        (channel.offers[side.other()] == Offer::Passive).then_some(channel.pids[side.other()])
    }
}
