//! Sets of nodes. Neighbours mostly take part in a rung together, so a set is kept as ranges, and a thousand nodes
//! take no more room than two.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::ids::NodeId;

/// A set of nodes.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSet(
    /// The start and the end of each range. They rise, and no two touch.
    #[serde(deserialize_with = "crate::small_vec::decode")]
    SmallVec<[(NodeId, NodeId); 2]>,
);

impl Clone for NodeSet {
    #[inline]
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl NodeSet {
    /// The set of one node.
    #[inline]
    pub fn of(node: NodeId) -> Self {
        Self(SmallVec::from_slice(&[(node, node + 1)]))
    }

    /// Whether it has some nodes, all below `count`, and its ranges are in order. Ask this of a set in a message.
    #[inline]
    pub fn is_well_formed(&self, count: u32) -> bool {
        self.0.last().is_some_and(|&(_, end)| end <= count)
            && self.0.iter().all(|(start, end)| start < end)
            && self.0.is_sorted_by(|(_, end), (start, _)| end < start)
    }

    /// Adds a range of nodes, which must not be empty.
    #[inline]
    pub fn insert(&mut self, range: Range<NodeId>) {
        if self.0.last().is_none_or(|&(_, end)| end < range.start) {
            return self.0.push((range.start, range.end));
        }
        let first = self.0.partition_point(|&(_, end)| end < range.start);
        let beyond = self.0.partition_point(|&(start, _)| start <= range.end).max(first);
        let touched = self.0.drain(first..beyond);
        let joined = touched.fold((range.start, range.end), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        self.0.insert(first, joined);
    }

    /// Its nodes, as ranges that rise.
    #[inline]
    pub fn ranges(&self) -> impl Iterator<Item = Range<NodeId>> {
        self.0.iter().map(|&(start, end)| start..end)
    }

    /// Whether the set has a node.
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.ranges().any(|range| range.contains(&node))
    }

    /// How many nodes it has.
    #[inline]
    pub fn count(&self) -> usize {
        self.ranges().map(|range| range.len()).sum()
    }

    /// Its lowest node.
    #[inline]
    pub fn first(&self) -> Option<NodeId> {
        self.0.first().map(|&(start, _)| start)
    }

    /// Its node, if it has just one.
    #[inline]
    pub fn only(&self) -> Option<NodeId> {
        if let [(start, end)] = self.0[..] { (end.wrapping_sub(start) == 1).then_some(start) } else { None }
    }

    /// Takes out this many of its highest nodes, or all that it has.
    pub fn split_off(&mut self, mut count: usize) -> Self {
        let mut highest = Self::default();
        while count > 0
            && let Some((start, end)) = self.0.pop()
        {
            let taken = (start..end).len().min(count);
            let middle = end - taken as NodeId;
            highest.0.push((middle, end));
            if start < middle {
                self.0.push((start, middle));
            }
            count -= taken;
        }
        highest.0.reverse();
        highest
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::hash::scramble;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let (mut own, mut plain) = (NodeSet::default(), BTreeSet::new());
        for step in 0..2000 {
            let (start, length) = ((scramble(step) % 60) as NodeId, (scramble(!step) % 4) as NodeId + 1);
            own.insert(start..start + length);
            plain.extend(start..start + length);
            assert!(own.is_well_formed(64) && own.ranges().flatten().eq(plain.iter().copied()));
            if step % 5 == 0 {
                let highest: BTreeSet<_> = (0..11).filter_map(|_| plain.pop_last()).collect();
                assert!(own.split_off(11).ranges().flatten().eq(highest));
                assert_eq!(own.count(), plain.len());
            }
        }
    }
}
