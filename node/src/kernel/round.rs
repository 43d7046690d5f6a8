//! A node's part in a round: which choices are possible, and who decides each.

use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::choice::{Alternative, Chooser, Contender, Policy};
use tryst_common::model::{ActorId, Side};
use tryst_common::time::InstantKey;
use tryst_semantics::choice::{Possible, Round, prefer};

use super::channel::{Channel, Offer};
use super::choice::{Entry, Offers};
use super::process::{NOBODY, State};
use super::{Kernel, Pid};

/// A process and one of its entries.
type Tag = (Pid, u32);

#[derive(Default)]
pub(super) struct Choosers {
    /// Every chooser that may have a possible branch.
    pub candidates: Vec<Pid>,
    /// Some chooser has been passive before several fans.
    pub has_shared: bool,
    /// Those that have no chooser for a partner, and so depend on no other.
    decided: Vec<Tag>,
    /// The other choices that this node decides alone.
    local: Round<ActorId, Tag>,
    /// One chooser's, kept for its room.
    possible: Vec<Possible<ActorId, Tag>>,
}

impl Kernel {
    /// One of a chooser's branches may have become possible.
    #[inline]
    pub(super) fn reconsider(&mut self, pid: Pid) {
        if pid != NOBODY && !std::mem::replace(&mut self.offers(pid).is_candidate, true) {
            self.choosers.candidates.push(pid);
        }
    }

    #[inline]
    pub(super) fn offers_of(&self, pid: Pid) -> &Offers {
        &self.process(pid).extra.as_ref().expect("a chooser has offers").offers
    }

    #[inline]
    fn entry(&self, (pid, number): Tag) -> Entry {
        self.offers_of(pid).entries[number as usize]
    }

    /// Since when a transfer has been possible for this end, if it is without any other choice.
    #[inline(always)]
    pub(super) fn ready_since(&self, channel: &Channel, side: Side) -> Option<InstantKey> {
        match (channel.queue().map(|queue| &self.queues[queue]), side) {
            (Some(queue), Side::Send) => queue.has_room().then_some(queue.last_send),
            (Some(queue), Side::Recv) => queue.head_ready(self.instant.time),
            (None, _) => {
                matches!(channel.offers[side.other()], Offer::Firm | Offer::Passive).then_some(channel.since)
            }
        }
    }

    #[inline(always)]
    fn possible(
        &self,
        &Entry { channel: index, side, .. }: &Entry,
        tag: Tag,
    ) -> Option<Possible<ActorId, Tag>> {
        let channel = &self.channels[index as usize];
        let (ready_since, partner) = match (self.ready_since(channel, side), channel.pids[side.other()]) {
            (Some(since), _) => (since, None),
            (None, other)
                if channel.queue().is_none()
                    && self.offer_at(index, side.other()).is_choosing()
                    && other != tag.0 =>
            {
                let since = if other == NOBODY { channel.since } else { self.offers_of(other).since };
                (since, Some(self.actor_at(channel, side.other())))
            }
            _ => return None,
        };
        Some(Possible { tag, ready_since, tie: self.tie(index, side), partner })
    }

    /// Prepares the next round, and says whether this node has work of its own in it.
    #[inline(always)]
    pub(super) fn has_round(&mut self) -> bool {
        !self.choosers.candidates.is_empty() && self.examine_candidates()
            || !self.parked.is_empty()
            || self.has_overlong_backlog()
    }

    #[inline(never)]
    fn examine_candidates(&mut self) -> bool {
        self.ladder_input.iter_mut().for_each(|ladder_input| ladder_input.contenders.clear());
        self.choosers.local.clear();
        self.choosers.decided.clear();
        if !self.fans.is_empty() {
            self.sort_suitors();
        }
        // Looking into a fan can add candidates.
        let (mut kept, mut next) = (0, 0);
        while let Some(&pid) = self.choosers.candidates.get(next) {
            let is_entered = self.process(pid).state == State::Choosing && self.examine(pid);
            self.offers(pid).is_candidate = is_entered;
            self.choosers.candidates[kept] = pid;
            (kept, next) = (kept + usize::from(is_entered), next + 1);
        }
        self.choosers.candidates.truncate(kept);
        if !self.choosers.local.is_empty() {
            let round = take(&mut self.choosers.local);
            self.choosers.local = self.hand_over_crossing(round);
        }
        !(self.choosers.local.is_empty() && self.choosers.decided.is_empty())
    }

    /// Says whether the chooser has a possible branch.
    #[inline(always)]
    fn examine(&mut self, pid: Pid) -> bool {
        let Offers { since, tie, policy, is_joint, is_passive, offered, ref fans, .. } = *self.offers_of(pid);
        let (chooser, fans) = (Chooser { id: self.actor_of(pid), since, tie, policy }, fans.len());
        if is_passive {
            return false;
        } else if is_joint || self.is_steered {
            return self.hand_over_joint(pid, chooser);
        }
        let mut has_suitor = false;
        self.offers(pid).entries.truncate(offered);
        for position in 0..fans {
            let (branch, fan, side) = self.offers_of(pid).fans[position];
            let entry = |channel| Entry { alternative: 0, branch, channel, side, announced: false };
            let best = self.look_into_fan(fan, side, policy, |kernel, channel| {
                has_suitor = true;
                kernel.offers(pid).entries.push(entry(channel));
                kernel.reconsider(kernel.channels[channel as usize].pids[side.other()]);
            });
            if let Some(best) = best {
                self.offers(pid).entries.push(entry(best));
            }
        }
        if offered == 0 && !has_suitor && self.offers_of(pid).entries.len() == 1 {
            self.choosers.decided.push((pid, 0));
            return true;
        }
        let mut possible = take(&mut self.choosers.possible);
        possible.clear();
        possible.extend(
            (0..)
                .zip(&self.offers_of(pid).entries)
                .filter_map(|(number, entry)| self.possible(entry, (pid, number))),
        );
        // Two channels that have had the same number in a port can tie, and then the order listed decides.
        if fans > 0 && (policy == Policy::Priority || self.is_rewirable) {
            possible.sort_unstable_by_key(|one| {
                let Entry { branch, channel, side, .. } = self.entry(one.tag);
                (branch, self.channels[channel as usize].lanes[side])
            });
        }
        if possible.iter().any(|one| one.partner.is_some()) {
            if fans == 0 && possible.iter().all(|one| self.faces_incomplete_step(self.entry(one.tag))) {
                possible.clear();
            }
            self.choosers.local.enter(chooser, possible.iter().copied());
        } else if let Some(taken) = prefer(policy, possible.iter()) {
            self.choosers.decided.push(taken.tag);
        }
        self.choosers.possible = possible;
        !self.choosers.possible.is_empty()
    }

    /// Whether the partner is a multiway chooser on this node that still lacks others. A chooser with only
    /// such branches stays out of the rounds, until that partner has a whole step and calls it back.
    fn faces_incomplete_step(&self, Entry { channel, side, .. }: Entry) -> bool {
        let channel = &self.channels[channel as usize];
        let partner = channel.pids[side.other()];
        channel.queue().is_none()
            && channel.offers[side.other()] == Offer::Joint
            && partner != NOBODY
            && !self.offers_of(partner).has_whole_step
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
        let (entered, offers) = (!alternatives.is_empty(), self.offers(pid));
        offers.lacking = lacking;
        offers.has_whole_step = entered;
        if entered {
            self.recall_partners(pid);
            self.ladder_input().contenders.push(Contender { chooser, alternatives });
        }
        entered
    }

    fn recall_partners(&mut self, pid: Pid) {
        for position in 0..self.offers_of(pid).entries.len() {
            let Entry { channel, side, .. } = self.offers_of(pid).entries[position];
            let channel = &self.channels[channel as usize];
            if channel.offers[side.other()] == Offer::Branch {
                self.reconsider(channel.pids[side.other()]);
            }
        }
    }

    /// Reports the components that have a chooser on another node or a multiway one, and returns the rest.
    fn hand_over_crossing(&mut self, round: Round<ActorId, Tag>) -> Round<ActorId, Tag> {
        let crosses = |branch: &Possible<_, Tag>| {
            branch.partner.is_some() && {
                let Entry { channel, side, .. } = self.entry(branch.tag);
                let channel = &self.channels[channel as usize];
                channel.peer().is_some() || channel.offers[side.other()] == Offer::Joint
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
                self.ladder_input().contenders.push(Contender { chooser, alternatives });
            } else {
                local.enter(chooser, branches.iter().copied());
            }
        }
        local
    }

    /// Commits the choices that this node decides, and releases the processes that ran out of fuel.
    #[inline(never)]
    pub(super) fn take_round(&mut self) {
        self.judge_backlogs();
        while let Some((pid, entry)) = self.choosers.decided.pop() {
            self.commit(pid, entry);
        }
        if !self.choosers.local.is_empty() {
            self.commit_rivals();
        }
        if !self.parked.is_empty() {
            self.ready.append(&mut self.parked);
        }
    }

    fn commit_rivals(&mut self) {
        let mut round = take(&mut self.choosers.local);
        round.decide(|_, &Possible { tag: (pid, number), partner, .. }| {
            let Entry { channel, side, .. } = self.entry((pid, number));
            self.commit(pid, number);
            if partner.is_some() {
                self.commit_partner(self.channels[channel as usize].pids[side.other()], channel);
            }
        });
        self.choosers.local = round;
    }
}
