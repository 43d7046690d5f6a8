//! Something about each node, in a tree that also has its summary for all nodes below each branch. Setting it for a
//! range of nodes, and finding the ranges that have it, take time by the logarithm of the number of nodes.

use std::ops::Range;

use tryst_common::model::NodeId;
use tryst_common::node_set::NodeSet;
use tryst_common::rungs::Pending;

/// What can stand for several nodes as well as for one.
pub trait Summary: Copy {
    /// The summary of no node.
    fn none() -> Self;

    fn join(self, other: Self) -> Self;
}

impl Summary for Pending {
    #[inline]
    fn none() -> Self {
        Self::default()
    }

    #[inline]
    fn join(self, other: Self) -> Self {
        Pending::join(self, other)
    }
}

#[derive(Clone, Copy)]
struct Branch<T> {
    summary: T,
    /// Every node below it has the summary as its own, whatever the lower branches say.
    is_uniform: bool,
}

/// The root is at position 1, and the halves of the branch at `p` are at `2p` and `2p + 1`.
pub struct NodeTree<T> {
    nodes: u32,
    branches: Vec<Branch<T>>,
}

fn halves(position: usize, nodes: Range<NodeId>) -> [(usize, Range<NodeId>); 2] {
    let middle = nodes.start.midpoint(nodes.end);
    [(2 * position, nodes.start..middle), (2 * position + 1, middle..nodes.end)]
}

impl<T: Summary> NodeTree<T> {
    pub fn new(nodes: u32, summary: T) -> Self {
        let branch = Branch { summary, is_uniform: true };
        Self { nodes, branches: vec![branch; 2 * nodes.next_power_of_two() as usize] }
    }

    /// The summary of all nodes.
    #[inline]
    pub fn all(&self) -> T {
        self.branches[1].summary
    }

    /// Gives each of these nodes the same summary.
    #[inline]
    pub fn set(&mut self, nodes: &NodeSet, summary: T) {
        for range in nodes.ranges() {
            self.set_below(1, 0..self.nodes, &range, summary);
        }
    }

    fn set_below(&mut self, position: usize, below: Range<NodeId>, range: &Range<NodeId>, summary: T) {
        if range.start <= below.start && below.end <= range.end {
            self.branches[position] = Branch { summary, is_uniform: true };
        } else if range.start < below.end && below.start < range.end {
            let old = self.branches[position];
            for (half, below) in halves(position, below) {
                if old.is_uniform {
                    self.branches[half] = old;
                }
                self.set_below(half, below, range, summary);
            }
            self.join_halves(position);
        }
    }

    fn join_halves(&mut self, position: usize) {
        let summary = self.branches[2 * position].summary.join(self.branches[2 * position + 1].summary);
        self.branches[position] = Branch { summary, is_uniform: false };
    }

    /// Changes what each node has.
    pub fn update(&mut self, change: &impl Fn(T) -> T) {
        self.update_below(1, change);
    }

    fn update_below(&mut self, position: usize, change: &impl Fn(T) -> T) {
        let branch = &mut self.branches[position];
        if branch.is_uniform {
            branch.summary = change(branch.summary);
        } else {
            self.update_below(2 * position, change);
            self.update_below(2 * position + 1, change);
            self.join_halves(position);
        }
    }

    /// The nodes for which `is_wanted` holds. It must hold for a summary if it does for any node in that.
    #[inline]
    pub fn select(&self, is_wanted: impl Fn(&T) -> bool) -> NodeSet {
        let mut found = NodeSet::default();
        self.select_below(1, 0..self.nodes, &is_wanted, &mut found);
        found
    }

    fn select_below(
        &self,
        position: usize,
        below: Range<NodeId>,
        is_wanted: &impl Fn(&T) -> bool,
        found: &mut NodeSet,
    ) {
        match &self.branches[position] {
            Branch { summary, .. } if !is_wanted(summary) => {}
            Branch { is_uniform: true, .. } => found.insert(below),
            _ => {
                for (half, below) in halves(position, below) {
                    self.select_below(half, below, is_wanted, found);
                }
            }
        }
    }

    /// The summary of all nodes but one.
    #[inline]
    pub fn all_but(&self, node: NodeId) -> T {
        let (mut position, mut below, mut others) = (1, 0..self.nodes, T::none());
        while below.len() > 1 {
            if self.branches[position].is_uniform {
                return others.join(self.branches[position].summary);
            }
            let [lower, upper] = halves(position, below);
            let (own, (other, _)) = if lower.1.contains(&node) { (lower, upper) } else { (upper, lower) };
            others = others.join(self.branches[other].summary);
            (position, below) = own;
        }
        others
    }
}

#[cfg(test)]
mod tests {
    use tryst_common::hash::scramble;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_list() {
        const NODES: u32 = 13;
        let mut tree = NodeTree::new(NODES, Pending::default());
        let mut list = [Pending::default(); NODES as usize];
        for step in 0..2000 {
            let [a, b, time, node] = [0, 1, 2, 3].map(|draw| (scramble(4 * step + draw) % 13) as NodeId);
            let pending = Pending { wake: Some(time.into()), ..Pending::default() };
            let mut nodes = NodeSet::default();
            nodes.insert(a.min(b)..a.max(b) + 1);
            tree.set(&nodes, pending);
            list[a.min(b) as usize..=a.max(b) as usize].fill(pending);

            let is_early = |pending: &Pending| pending.wake.is_some_and(|wake| wake < 5);
            let early = (0..NODES).filter(|&node| is_early(&list[node as usize]));
            assert!(tree.select(is_early).ranges().flatten().eq(early));
            let others = (0..).zip(list).filter(|&(other, _)| other != node).map(|(_, pending)| pending);
            assert_eq!(tree.all_but(node), others.fold(Pending::default(), Pending::join));
        }
    }
}
