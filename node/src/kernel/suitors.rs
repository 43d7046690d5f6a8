//! Choosers that queue at a fan, such as clients with a timeout, at no cost to the rounds that pass them by.
//!
//! A chooser is *passive* while its only chance is a fan at the far end of one of its channels. With one
//! possible branch it would come after the fan's chooser in a round, and have no say. So the fan lists it as it
//! does a partner who is not choosing, and no round looks at it until it is taken or another branch becomes possible.
//!
//! One that faces several fans is *shared*. In a round in which several of those are offered it is *contested*,
//! and has a choice. But each fan takes only one partner, so only the first few contested suitors need to take part.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::model::{ActorId, Side};
use tryst_common::time::InstantKey;

use super::channel::Offer;
use super::choice::Entry;
use super::process::State;
use super::{Kernel, Pid};

/// A chooser's place in a round: since when it waits, its tie and its actor.
type Turn = (InstantKey, u64, ActorId);

/// The lanes of one fan that have had a shared suitor, which may have left since.
#[derive(Default)]
pub(super) struct SharedSuitors {
    in_turn: BTreeSet<(Turn, u32)>,
    turns: FxHashMap<u32, Turn>,
}

impl SharedSuitors {
    fn insert(&mut self, lane: u32, turn: Turn) {
        if let Some(earlier) = self.turns.insert(lane, turn) {
            self.in_turn.remove(&(earlier, lane));
        }
        self.in_turn.insert((turn, lane));
    }

    fn pop_first(&mut self) -> Option<(Turn, u32)> {
        self.in_turn.pop_first()
    }

    fn is_empty(&self) -> bool {
        self.in_turn.is_empty()
    }
}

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
                let (fan, turn) = (self.watcher(index, side.other()), self.turn_of(pid));
                self.fans[fan].shared.insert(lane, turn);
                self.choosers.has_shared = true;
            }
        }
    }

    fn turn_of(&self, pid: Pid) -> Turn {
        let offers = self.offers_of(pid);
        (offers.since, offers.tie, self.actor_of(pid))
    }

    /// If several fans with shared suitors are offered, has those suitors take part that can affect the round.
    fn wake_shared(&mut self) {
        let mut rivals = SmallVec::<[_; 2]>::new();
        for &pid in self.choosers.candidates.iter().filter(|&&pid| self.process(pid).state == State::Choosing)
        {
            let offers = self.offers_of(pid);
            let sharing =
                offers.fans.iter().filter(|&&(_, fan, _)| !self.fans[fan as usize].shared.is_empty());
            rivals.extend(sharing.map(|&(_, fan, side)| (fan, side, offers.policy)));
        }
        if rivals.len() < 2 {
            return;
        }
        // The other fans can take one suitor each, so one more than that is enough for any fan.
        let (enough, mut woken) = (rivals.len(), Vec::new());
        for (fan, side, policy) in rivals {
            self.list_stirred(fan, side, policy, |_, _| {});
            self.take_preferred(fan, side, enough, &mut woken);
            self.take_first_in_turn(fan, side, enough, &mut woken);
        }
        for suitor in woken {
            if self.offers_of(suitor).is_passive {
                self.set_passive(suitor, 0);
                self.reconsider(suitor);
            }
        }
    }

    /// Finds the contested suitors that the fan may take when its turn comes.
    fn take_preferred(&mut self, fan: u32, side: Side, enough: usize, woken: &mut Vec<Pid>) {
        for _ in 0..enough {
            let best = self.best_listed(fan, side).and_then(|index| self.passive_partner(index, side));
            let Some(suitor) = best.filter(|&suitor| self.is_contested(suitor)) else { return };
            self.fans[fan as usize].unlist_best();
            woken.push(suitor);
        }
    }

    /// Finds the suitors whose turn may come while the fan is still free.
    fn take_first_in_turn(&mut self, fan: u32, side: Side, enough: usize, woken: &mut Vec<Pid>) {
        let mut contested = 0;
        while contested < enough
            && let Some((turn, lane)) = self.fans[fan as usize].shared.pop_first()
        {
            let index = self.fans[fan as usize].channel_of(lane);
            if let Some(suitor) = self.passive_partner(index, side) {
                let can_take_fan = self.turn_of(suitor) == turn && self.offer_at(index, side).is_choosing();
                contested += usize::from(can_take_fan && self.is_contested(suitor));
                woken.push(suitor);
            }
        }
    }

    /// Whether several of the fans that a passive chooser faces are offered to it.
    fn is_contested(&self, pid: Pid) -> bool {
        let is_offered = |&&entry: &&Entry| {
            self.faces_fan(entry) && self.offer_at(entry.channel, entry.side.other()).is_choosing()
        };
        self.offers_of(pid).entries.iter().filter(is_offered).nth(1).is_some()
    }

    #[inline]
    pub(super) fn passive_partner(&self, index: u32, side: Side) -> Option<Pid> {
        let channel = &self.channels[index as usize];
        (channel.offers[side.other()] == Offer::Passive).then_some(channel.pids[side.other()])
    }
}
