//! Preparing a round: which branches are possible, and who decides each choice.
//!
//! A chooser with no chooser for a partner is decided at once. Choosers that meet only others on this node
//! are decided together when the round is taken. The rest become *contenders*, which the ladder decides.

use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::choice::{Alternative, Chooser, Contender, Policy};
use tryst_common::model::ActorId;
use tryst_common::time::Ticks;
use tryst_semantics::choice::{Possible, Round, prefer};

use super::offers::{Entry, Reach, SelectorBranch};
use super::{Choices, EntryId};
use crate::kernel::channels::{Channels, Offer};
use crate::kernel::ids::{NOBODY, Pid};
use crate::kernel::processes::{Processes, State};

type PossibleEntry = Possible<ActorId, EntryId>;

impl Choices {
    /// Whether any chooser may have a possible branch.
    #[inline(always)]
    pub fn has_candidates(&self) -> bool {
        !self.watchers.candidates.list().is_empty()
    }

    /// Prepares the next round, and says whether this node decides any choice in it. Whatever an earlier call
    /// has prepared is forgotten.
    #[inline(always)]
    pub fn prepare_round(&mut self, channels: &mut Channels, processes: &Processes, now: Ticks) -> bool {
        self.rivals.clear();
        self.decided.clear();
        if !self.watchers.selectors.is_unused() {
            self.find_passive(channels, processes, now);
        }
        // Looking into a selector can add candidates, so the list can grow.
        let (mut kept, mut next) = (0, 0);
        while let Some(&pid) = self.watchers.candidates.list().get(next) {
            next += 1;
            if processes[pid].state() == State::Choosing && self.examine(pid, channels, processes, now) {
                self.watchers.candidates.keep_at(kept, pid);
                kept += 1;
            } else {
                self.watchers.candidates.forget(pid);
            }
        }
        self.watchers.candidates.truncate(kept);
        if !self.rivals.is_empty() {
            self.hand_over_crossing(channels);
        }
        !(self.rivals.is_empty() && self.decided.is_empty())
    }

    /// The choosers of the prepared round that the ladder must decide.
    #[inline(always)]
    pub fn take_contenders(&mut self) -> Option<Vec<Contender>> {
        (!self.contenders.is_empty()).then(|| take(&mut self.contenders))
    }

    /// The next choice of the prepared round that depends on no other.
    #[inline(always)]
    pub fn next_decided(&mut self) -> Option<EntryId> {
        self.decided.pop()
    }

    /// Whether the prepared round has choosers that this node decides together.
    #[inline(always)]
    pub fn has_rivals(&self) -> bool {
        !self.rivals.is_empty()
    }

    /// Those choosers. Give the round back to [`Self::reuse_round`], for its room.
    pub fn take_rivals(&mut self) -> Round<ActorId, EntryId> {
        take(&mut self.rivals)
    }

    pub fn reuse_round(&mut self, empty: Round<ActorId, EntryId>) {
        self.rivals = empty;
    }

    #[inline(always)]
    fn entry(&self, (pid, number): EntryId) -> Entry {
        self.offers[pid].entries[number as usize]
    }

    /// Says whether the chooser has a possible branch.
    #[inline(always)]
    fn examine(&mut self, pid: Pid, channels: &Channels, processes: &Processes, now: Ticks) -> bool {
        let offers = &mut self.offers[pid];
        if offers.is_passive {
            return false;
        }
        if offers.is_joint || self.is_steered {
            return self.hand_over_joint(pid, channels, processes, now);
        }
        let mut faces_chooser = false;
        offers.entries.truncate(offers.offered);
        for &SelectorBranch { branch, port, side } in &offers.selectors {
            let entry = |channel| Entry { alternative: 0, branch, channel, side, is_announced: false };
            let selector = &mut self.watchers.selectors[port];
            selector.update(side, offers.policy, channels, &self.tie_keys, now, |index, channel| {
                faces_chooser = true;
                offers.entries.push(entry(index));
                self.watchers.candidates.add(channel.pid(side.other()));
            });
            if let Some(best) = selector.best(side, channels) {
                offers.entries.push(entry(best));
            }
        }
        if offers.offered == 0 && !faces_chooser && offers.entries.len() == 1 {
            self.decided.push((pid, 0));
            return true;
        }
        self.examine_entries(pid, channels, processes, now)
    }

    /// Decides a simple choice, or enters it among the rivals. Says whether it has a possible branch.
    #[inline(always)]
    fn examine_entries(&mut self, pid: Pid, channels: &Channels, processes: &Processes, now: Ticks) -> bool {
        let mut possible = take(&mut self.possible);
        possible.clear();
        let offers = &self.offers[pid];
        for (number, entry) in (0..).zip(&offers.entries) {
            if let Some(one) = self.possible(entry, (pid, number), channels, processes, now) {
                possible.push(one);
            }
        }
        let entry_of = |one: &PossibleEntry| offers.entries[one.tag.1 as usize];
        let has_selectors = !offers.selectors.is_empty();
        // Two channels that have had the same number in a port can tie, and then the order listed decides.
        if has_selectors && (offers.policy == Policy::Priority || self.is_rewirable) {
            possible.sort_unstable_by_key(|one| {
                let Entry { branch, channel, side, .. } = entry_of(one);
                (branch, channels[channel].number(side))
            });
        }
        if possible.iter().any(|one| one.partner.is_some()) {
            if !has_selectors
                && possible.iter().all(|one| self.faces_incomplete_step(entry_of(one), channels))
            {
                possible.clear();
            }
            self.rivals.enter(self.chooser(pid, processes), possible.iter().copied());
        } else if let Some(taken) = prefer(offers.policy, possible.iter()) {
            self.decided.push(taken.tag);
        }
        self.possible = possible;
        !self.possible.is_empty()
    }

    #[inline]
    fn chooser(&self, pid: Pid, processes: &Processes) -> Chooser<ActorId> {
        let offers = &self.offers[pid];
        Chooser { id: processes[pid].actor(), since: offers.since, tie: offers.tie, policy: offers.policy }
    }

    /// Describes an entry, if a transfer is possible there or its partner is choosing.
    #[inline(always)]
    fn possible(
        &self,
        &Entry { channel: index, side, .. }: &Entry,
        tag: EntryId,
        channels: &Channels,
        processes: &Processes,
        now: Ticks,
    ) -> Option<PossibleEntry> {
        let (channel, far) = (&channels[index], side.other());
        let (ready_since, partner) = match channel.ready_since(side, now) {
            Some(since) => (since, None),
            None => {
                let other = channel.pid(far);
                if !channel.is_rendezvous()
                    || !self.watchers.offer_at(channel, far).is_choosing()
                    || other == tag.0
                {
                    return None;
                }
                let since = if other == NOBODY { channel.since() } else { self.offers[other].since };
                (since, Some(channels.actor_at(channel, far, |pid| processes[pid].actor())))
            }
        };
        Some(Possible { tag, ready_since, tie: self.tie_keys.tie(index, channel, side), partner })
    }

    /// Whether the partner is a multiway chooser on this node that still lacks others. A chooser with only
    /// such branches stays out of the rounds, until that partner has a whole step and calls it back.
    fn faces_incomplete_step(&self, Entry { channel, side, .. }: Entry, channels: &Channels) -> bool {
        let (channel, far) = (&channels[channel], side.other());
        channel.is_rendezvous()
            && channel.offer(far) == Offer::Joint
            && channel.is_local(far)
            && !self.offers[channel.pid(far)].has_whole_step
    }

    /// Describes an alternative for the ladder. It has been ready since the last of its ends has.
    fn alternative(&self, ends: &[PossibleEntry], channels: &Channels) -> Alternative {
        let first @ Possible { tag: (pid, number), .. } = ends[0];
        let offers = &self.offers[pid];
        let channel_id = |end: &PossibleEntry| channels[offers.entries[end.tag.1 as usize].channel].id();
        let Entry { branch, side, .. } = offers.entries[number as usize];
        let branch = &offers.open[branch as usize];
        Alternative {
            number,
            // Several multiway branches may begin at one end.
            end: (u64::from(channel_id(&first)) << 1 | side as u64)
                + if offers.is_joint { u64::from(number) << 33 } else { 0 },
            ready_since: ends.iter().map(|end| end.ready_since).fold(first.ready_since, Ord::max),
            tie: first.tie,
            partners: ends.iter().filter_map(|end| Some((end.partner?, channel_id(end)))).collect(),
            source: first.partner.filter(|_| matches!(branch.reach, Reach::Reserving(_))),
        }
    }

    /// Makes a multiway chooser a contender, if all the partners of some alternative are waiting, and says so.
    fn hand_over_joint(&mut self, pid: Pid, channels: &Channels, processes: &Processes, now: Ticks) -> bool {
        let entries = &self.offers[pid].entries;
        let mut lacking = self.offers[pid].lacking;
        let possible =
            |number: usize| self.possible(&entries[number], (pid, number as u32), channels, processes, now);
        let mut alternatives = Vec::new();
        let mut first = 0;
        while let Some(Entry { alternative, .. }) = entries.get(first) {
            let end = first + entries[first..].partition_point(|entry| entry.alternative == *alternative);
            // Going on from the last gap keeps a barrier's cost in step with its width.
            let resumed = if (first..end).contains(&lacking) { lacking } else { first };
            match (resumed..end).chain(first..resumed).find(|&number| possible(number).is_none()) {
                Some(gap) if end - first > 1 => lacking = gap,
                Some(_) => {}
                None => {
                    let ends: Vec<_> = (first..end).filter_map(possible).collect();
                    alternatives.push(self.alternative(&ends, channels));
                }
            }
            first = end;
        }
        let offers = &mut self.offers[pid];
        offers.lacking = lacking;
        offers.has_whole_step = !alternatives.is_empty();
        if alternatives.is_empty() {
            return false;
        }
        // Its partners may have stayed out of the rounds while its step was incomplete.
        for &Entry { channel, side, .. } in &offers.entries {
            let channel = &channels[channel];
            if channel.offer(side.other()) == Offer::Branch {
                self.watchers.candidates.add(channel.pid(side.other()));
            }
        }
        self.contenders.push(Contender {
            chooser: self.chooser(pid, processes),
            alternatives,
            own_steps: Vec::new(),
        });
        true
    }

    /// Makes contenders of the rivals that are connected, through their partners, to a chooser on another
    /// node or to a multiway one.
    fn hand_over_crossing(&mut self, channels: &Channels) {
        let crosses = |branch: &PossibleEntry| {
            branch.partner.is_some() && {
                let Entry { channel, side, .. } = self.entry(branch.tag);
                let channel = &channels[channel];
                channel.peer().is_some() || channel.offer(side.other()) == Offer::Joint
            }
        };
        let seeds = self.rivals.iter().filter(|(_, branches)| branches.iter().any(crosses));
        let mut reached: Vec<_> = seeds.map(|(chooser, _)| chooser.id).collect();
        if reached.is_empty() {
            return;
        }
        let all = take(&mut self.rivals);
        let branches_of: FxHashMap<_, _> =
            all.iter().map(|(chooser, branches)| (chooser.id, branches)).collect();
        let mut crossing = FxHashSet::default();
        while let Some(actor) = reached.pop() {
            if crossing.insert(actor)
                && let Some(branches) = branches_of.get(&actor)
            {
                reached.extend(branches.iter().filter_map(|branch| branch.partner));
            }
        }
        for (chooser, branches) in all.iter() {
            if crossing.contains(&chooser.id) {
                let alternatives = branches.chunks(1).map(|end| self.alternative(end, channels)).collect();
                self.contenders.push(Contender { chooser, alternatives, own_steps: Vec::new() });
            } else {
                self.rivals.enter(chooser, branches.iter().copied());
            }
        }
    }
}
