//! A node's part in a round: which choices are possible, and who decides each.

use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::choice::{Alternative, Chooser, Contender, Possible, Round};
use tryst_common::hash;
use tryst_common::model::{ActorId, Side};

use super::channel::Offer;
use super::choice::{Entry, Offers};
use super::process::{NOBODY, State};
use super::{Kernel, Pid};

/// A process and one of its entries.
type Tag = (Pid, u32);

#[derive(Default)]
pub(super) struct Choosers {
    /// Every chooser that may have a possible branch.
    candidates: Vec<Pid>,
    /// The choices that this node decides alone.
    local: Round<ActorId, Tag>,
}

impl Kernel {
    /// One of a chooser's branches may have become possible.
    pub(super) fn reconsider(&mut self, pid: Pid) {
        if pid != NOBODY && !std::mem::replace(&mut self.offers(pid).is_candidate, true) {
            self.choosers.candidates.push(pid);
        }
    }

    fn offers_of(&self, pid: Pid) -> &Offers {
        &self.process(pid).extra.as_ref().expect("a chooser has offers").offers
    }

    fn entry(&self, (pid, number): Tag) -> Entry {
        self.offers_of(pid).entries[number as usize]
    }

    #[inline]
    fn possible(&self, entry: &Entry, tag: Tag) -> Option<Possible<ActorId, Tag>> {
        let channel = &self.channels[entry.channel as usize];
        let (own, other) = (channel.end(entry.side), channel.end(entry.side.other()));
        let (ready_since, partner) = match (&channel.queue, entry.side, other.offer) {
            (Some(queue), Side::Send, _) => (queue.has_room().then_some(queue.last_send)?, None),
            (Some(queue), Side::Recv, _) => (queue.head_ready(self.instant)?, None),
            (None, _, Offer::Firm) => (other.since, None),
            (None, _, Offer::Branch | Offer::Joint) if other.actor != own.actor => {
                (other.since, Some(other.actor))
            }
            (None, ..) => return None,
        };
        Some(Possible { tag, ready_since, tie: hash::scramble(own.ties), partner })
    }

    /// Prepares the next round, and says whether this node has a choice of its own to decide in it.
    #[inline]
    pub(super) fn find_possible_choices(&mut self) -> bool {
        !self.choosers.candidates.is_empty() && self.examine_candidates()
    }

    fn examine_candidates(&mut self) -> bool {
        let Choosers { mut candidates, mut local } = take(&mut self.choosers);
        local.clear();
        candidates.retain(|&pid| {
            let Offers { ref entries, since, tie, policy, is_joint, .. } = *self.offers_of(pid);
            let chooser = Chooser { id: self.actor_of(pid), since, tie, policy };
            let entered = match self.process(pid).state {
                State::Choosing if is_joint => self.hand_over_joint(pid, chooser),
                State::Choosing => local.enter(
                    chooser,
                    (0..).zip(entries).filter_map(|(number, entry)| self.possible(entry, (pid, number))),
                ),
                _ => false,
            };
            self.offers(pid).is_candidate = entered;
            entered
        });
        self.choosers = Choosers { candidates, local: self.hand_over_crossing(local) };
        !self.choosers.local.is_empty()
    }

    /// An alternative is ready since the last of its ends is.
    fn alternative(&self, ends: &[Possible<ActorId, Tag>]) -> Alternative {
        let first @ Possible { tag: (pid, number), .. } = ends[0];
        let channel = |end: &Possible<_, Tag>| self.channels[self.entry(end.tag).channel as usize].id;
        Alternative {
            number,
            ready_since: ends.iter().map(|end| end.ready_since).fold(first.ready_since, Ord::max),
            tie: first.tie,
            partners: ends.iter().filter_map(|end| Some((end.partner?, channel(end)))).collect(),
            source: first
                .partner
                .filter(|_| self.offers_of(pid).open[self.entry(first.tag).branch as usize].passes_on()),
        }
    }

    /// Reports a multiway chooser's alternatives for which every partner is waiting, if it has any.
    fn hand_over_joint(&mut self, pid: Pid, chooser: Chooser<ActorId>) -> bool {
        let Offers { ref entries, mut lacking, .. } = *self.offers_of(pid);
        let possible = |number: usize| self.possible(&entries[number], (pid, number as u32));
        let mut alternatives = Vec::new();
        let mut first = 0;
        while let Some(Entry { alternative, .. }) = entries.get(first) {
            let end = first + entries[first..].partition_point(|entry| entry.alternative == *alternative);
            // Going on from the last gap keeps a barrier's cost in step with its width.
            let resumed = if (first..end).contains(&lacking) { lacking } else { first };
            match (resumed..end).chain(first..resumed).find(|&number| possible(number).is_none()) {
                Some(gap) if end - first > 1 => lacking = gap,
                Some(_) => {}
                None => alternatives
                    .push(self.alternative(&(first..end).filter_map(possible).collect::<Vec<_>>())),
            }
            first = end;
        }
        self.offers(pid).lacking = lacking;
        let entered = !alternatives.is_empty();
        if entered {
            self.news().contenders.push(Contender { chooser, alternatives });
        }
        entered
    }

    /// Reports the components that have a chooser on another node or a multiway one, and returns the rest.
    fn hand_over_crossing(&mut self, round: Round<ActorId, Tag>) -> Round<ActorId, Tag> {
        let crosses = |branch: &Possible<_, Tag>| {
            branch.partner.is_some() && {
                let Entry { channel, side, .. } = self.entry(branch.tag);
                let channel = &self.channels[channel as usize];
                channel.peer.is_some() || channel.end(side.other()).offer == Offer::Joint
            }
        };
        let seeds = round.iter().filter(|(_, branches)| branches.iter().any(crosses));
        let mut reached: Vec<_> = seeds.map(|(chooser, _)| chooser.id).collect();
        if reached.is_empty() {
            return round;
        }
        let branches_of: FxHashMap<_, _> =
            round.iter().map(|(chooser, branches)| (chooser.id, branches)).collect();
        let mut crossing = FxHashSet::default();
        while let Some(actor) = reached.pop() {
            if crossing.insert(actor) {
                reached.extend(
                    branches_of.get(&actor).into_iter().flat_map(|all| all.iter().filter_map(|b| b.partner)),
                );
            }
        }
        let mut local = Round::default();
        for (chooser, branches) in round.iter() {
            if crossing.contains(&chooser.id) {
                let alternatives = branches.chunks(1).map(|end| self.alternative(end)).collect();
                self.news().contenders.push(Contender { chooser, alternatives });
            } else {
                local.enter(chooser, branches.iter().copied());
            }
        }
        local
    }

    pub(super) fn commit_local_choices(&mut self) {
        let mut round = take(&mut self.choosers.local);
        round.decide(|_, &Possible { tag: (pid, number), partner, .. }| {
            let Entry { channel, side, .. } = self.entry((pid, number));
            self.commit(pid, number);
            if partner.is_some() {
                let partner = self.channels[channel as usize].end(side.other()).pid;
                let theirs =
                    self.offers_of(partner).entries.iter().position(|entry| entry.channel == channel);
                self.commit(partner, theirs.expect("a round commits only what was offered") as u32);
            }
        });
        self.choosers.local = round;
    }
}
