//! The rule that decides choices, as a node applies it to its own choosers. The ladder extends the same rule
//! to multiway rendezvous and to proposed events.

use std::ops::Range;

use rustc_hash::FxHashSet;
use tryst_common::choice::{Chooser, Policy};
use tryst_common::time::InstantKey;

/// The branch that a chooser with this policy takes. The branches come in the order listed.
#[inline]
pub fn prefer<'a, Id, Tag>(
    policy: Policy,
    mut branches: impl Iterator<Item = &'a Possible<Id, Tag>>,
) -> Option<&'a Possible<Id, Tag>> {
    match policy {
        Policy::Priority => branches.next(),
        Policy::Fair => branches.min_by_key(|branch| (branch.ready_since, branch.tie)),
    }
}

/// A branch that is possible when the round begins.
#[derive(Clone, Copy, Debug)]
pub struct Possible<Id, Tag> {
    /// Whatever the caller needs to commit the branch.
    pub tag: Tag,
    /// Since when the branch has been possible.
    pub ready_since: InstantKey,
    /// A hash that orders the branches which became possible in the same instant.
    pub tie: u64,
    /// The partner, if it is a chooser too, and so may be taken by another first.
    pub partner: Option<Id>,
}

/// The choosers of one round, each with its possible branches in the order listed.
#[derive(Clone, Debug)]
pub struct Round<Id, Tag> {
    /// Each chooser, with the range of `branches` that is its own.
    choosers: Vec<(Chooser<Id>, Range<usize>)>,
    branches: Vec<Possible<Id, Tag>>,
}

impl<Id, Tag> Default for Round<Id, Tag> {
    fn default() -> Self {
        Self { choosers: Vec::new(), branches: Vec::new() }
    }
}

impl<Id: Copy + Ord + std::hash::Hash, Tag: Copy> Round<Id, Tag> {
    /// Enters a chooser if it has a possible branch, and says whether it had one.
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

    /// Whether no chooser has been entered.
    pub fn is_empty(&self) -> bool {
        self.choosers.is_empty()
    }

    /// Removes every chooser, but keeps the allocations.
    pub fn clear(&mut self) {
        self.choosers.clear();
        self.branches.clear();
    }

    /// Each chooser with its possible branches.
    pub fn iter(&self) -> impl Iterator<Item = (Chooser<Id>, &[Possible<Id, Tag>])> {
        self.choosers.iter().map(|(chooser, range)| (*chooser, &self.branches[range.clone()]))
    }

    /// Calls `commit` for each branch that is taken, and leaves the round empty. A branch binds its chooser
    /// and its partner, and is committed once for both. The outcome does not depend on the order of entry.
    pub fn decide(&mut self, mut commit: impl FnMut(Id, &Possible<Id, Tag>)) {
        self.choosers.sort_unstable_by_key(|(chooser, range)| chooser.precedence(range.len()));
        let mut bound = FxHashSet::default();
        for (chooser, range) in &self.choosers {
            if bound.contains(&chooser.id) {
                continue;
            }
            let branches = &self.branches[range.clone()];
            let still_possible =
                branches.iter().filter(|branch| branch.partner.is_none_or(|id| !bound.contains(&id)));
            let Some(taken) = prefer(chooser.policy, still_possible) else { continue };
            // A chooser with no chooser for a partner is in nobody's way, so it need not be noted.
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
                ready_since: InstantKey::at(ready),
                tie: 0,
                partner: Some(partner),
            });
            round.enter(Chooser { id, since: InstantKey::at(since), tie: 0, policy }, branches);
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
