//! The rule that decides choices, as a node applies it to its own choosers. The coordinator extends
//! it to multiway rendezvous and to proposed events.

use std::ops::Range;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::model::{ActorId, ChannelId};
use crate::time::Instant;

/// Which of several possible branches a chooser takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// The one that has been ready longest.
    #[default]
    Fair,
    /// The first listed.
    Priority,
}

impl Policy {
    pub const NAMES: [(&str, Self); 2] = [("fair", Self::Fair), ("priority", Self::Priority)];

    /// The branches come in the order listed.
    #[doc(hidden)]
    #[inline]
    pub fn prefer<'a, Id, Tag>(
        self,
        mut branches: impl Iterator<Item = &'a Possible<Id, Tag>>,
    ) -> Option<&'a Possible<Id, Tag>> {
        match self {
            Self::Priority => branches.next(),
            Self::Fair => branches.min_by_key(|branch| (branch.ready_since, branch.tie)),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Chooser<Id> {
    pub id: Id,
    pub since: Instant,
    pub tie: u64,
    pub policy: Policy,
}

impl<Id: Copy> Chooser<Id> {
    /// Choosers are visited in this order: first those with several possible branches.
    pub fn precedence(&self, possible: usize) -> (bool, Instant, u64, Id) {
        (possible < 2, self.since, self.tie, self.id)
    }
}

/// A chooser whose choice the coordinator decides, because it meets one on another node or is part
/// of a multiway rendezvous.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contender {
    pub chooser: Chooser<ActorId>,
    /// In the order listed.
    pub alternatives: Vec<Alternative>,
}

/// A way for a choice to end, on one channel or on several at once, for which every partner is waiting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alternative {
    /// Tells it from the chooser's others.
    pub number: u32,
    pub ready_since: Instant,
    pub tie: u64,
    /// The partners that are choosers too, and so must take the same channel.
    #[serde(deserialize_with = "crate::wire::decode_small_vec")]
    pub partners: SmallVec<[(ActorId, ChannelId); 1]>,
    /// If it passes on what it receives: the chooser that it receives from.
    pub source: Option<ActorId>,
}

/// A branch that is possible when the round begins.
#[derive(Clone, Copy, Debug)]
pub struct Possible<Id, Tag> {
    pub tag: Tag,
    pub ready_since: Instant,
    pub tie: u64,
    /// The partner, if that is a chooser too and so may be taken by another first.
    pub partner: Option<Id>,
}

/// The choosers of one round, each with its possible branches in the order listed.
#[derive(Clone, Debug)]
pub struct Round<Id, Tag> {
    choosers: Vec<(Chooser<Id>, Range<usize>)>,
    branches: Vec<Possible<Id, Tag>>,
}

impl<Id, Tag> Default for Round<Id, Tag> {
    fn default() -> Self {
        Self { choosers: Vec::new(), branches: Vec::new() }
    }
}

impl<Id: Copy + Ord + std::hash::Hash, Tag: Copy> Round<Id, Tag> {
    /// Enters a chooser, if it has a possible branch, and says whether it had.
    pub fn enter(
        &mut self,
        chooser: Chooser<Id>,
        branches: impl IntoIterator<Item = Possible<Id, Tag>>,
    ) -> bool {
        let first = self.branches.len();
        self.branches.extend(branches);
        let entered = self.branches.len() > first;
        if entered {
            self.choosers.push((chooser, first..self.branches.len()));
        }
        entered
    }

    pub fn is_empty(&self) -> bool {
        self.choosers.is_empty()
    }

    pub fn clear(&mut self) {
        self.choosers.clear();
        self.branches.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = (Chooser<Id>, &[Possible<Id, Tag>])> {
        self.choosers.iter().map(|(chooser, range)| (*chooser, &self.branches[range.clone()]))
    }

    /// Calls `commit` once for each branch taken, which binds the chooser and its partner, and
    /// leaves the round empty. The outcome does not depend on the order of entry.
    pub fn decide(&mut self, mut commit: impl FnMut(Id, &Possible<Id, Tag>)) {
        self.choosers.sort_unstable_by_key(|(chooser, range)| chooser.precedence(range.len()));
        let mut bound = FxHashSet::default();
        for (chooser, range) in &self.choosers {
            if bound.contains(&chooser.id) {
                continue;
            }
            let branches = &self.branches[range.clone()];
            let open = branches.iter().filter(|branch| branch.partner.is_none_or(|id| !bound.contains(&id)));
            let Some(taken) = chooser.policy.prefer(open) else { continue };
            if branches.iter().any(|branch| branch.partner.is_some()) {
                bound.insert(chooser.id);
                bound.extend(taken.partner);
            }
            commit(chooser.id, taken);
        }
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each partner, and since when it is ready.
    type Partners<'a> = &'a [(char, u64)];

    fn decide(choosers: &[(char, u64, Policy, Partners)]) -> Vec<(char, char)> {
        let mut round = Round::default();
        for &(id, since, policy, partners) in choosers {
            let branches = partners.iter().map(|&(partner, ready)| Possible {
                tag: partner,
                ready_since: Instant::at(ready),
                tie: 0,
                partner: Some(partner),
            });
            round.enter(Chooser { id, since: Instant::at(since), tie: 0, policy }, branches);
        }
        let mut pairs = Vec::new();
        round.decide(|id, branch| pairs.push((id, branch.tag)));
        pairs
    }

    #[test]
    fn a_server_applies_its_policy_although_its_clients_came_first() {
        for (policy, served) in [(Policy::Priority, 'a'), (Policy::Fair, 'b')] {
            let pairs = decide(&[
                ('a', 2, Policy::Fair, &[('s', 3)]),
                ('b', 1, Policy::Fair, &[('s', 3)]),
                ('s', 3, policy, &[('a', 2), ('b', 1)]),
            ]);
            assert_eq!(pairs, [('s', served)]);
        }
    }
}
