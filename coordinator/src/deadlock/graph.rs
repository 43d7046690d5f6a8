//! A graph of who waits for whom. A node can go on once enough of those that it points to can: one for
//! a choice, all for a multiway step, and for a resource those that hold enough slots.

use std::collections::VecDeque;

use petgraph::Direction;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::{FxHashMap, FxHashSet};

/// `None` stands for a condition that is met, or for someone who is known to go on.
pub type Node = Option<NodeIndex>;

struct Edge {
    weight: u64,
    /// Without blame, the other could end the wait but is not known to owe that. No circle has such an edge.
    blames: bool,
}

/// Its first nodes are the waits. Each node has the weight that it still needs.
pub struct WaitGraph {
    graph: DiGraph<u64, Edge>,
    waits: usize,
}

impl WaitGraph {
    pub fn new(waits: usize) -> Self {
        let mut graph = DiGraph::with_capacity(waits, waits);
        (0..waits).for_each(|_| _ = graph.add_node(1));
        Self { graph, waits }
    }

    /// A node that needs so much weight.
    pub fn add(&mut self, need: u64) -> NodeIndex {
        self.graph.add_node(need)
    }

    /// `to` gives `from` this weight if it can go on.
    pub fn count_on(&mut self, from: NodeIndex, to: Node, weight: u64) {
        match to {
            Some(to) => _ = self.graph.add_edge(from, to, Edge { weight, blames: true }),
            None => self.graph[from] = self.graph[from].saturating_sub(weight),
        }
    }

    /// Makes `from` need `to` as well as what it needs already.
    pub fn require(&mut self, from: NodeIndex, to: Node) {
        self.graph[from] += 1;
        self.count_on(from, to, 1);
    }

    pub fn any(&mut self, parts: &[Node]) -> Node {
        if let [only] = *parts {
            return only;
        }
        let parts = parts.iter().copied().collect::<Option<Vec<_>>>()?;
        let node = self.add(1);
        parts.into_iter().for_each(|part| self.count_on(node, Some(part), 1));
        Some(node)
    }

    pub fn all(&mut self, parts: &[Node]) -> Node {
        let mut unmet = parts.iter().flatten();
        let first = *unmet.next()?;
        if unmet.next().is_none() {
            return Some(first);
        }
        let node = self.add(0);
        parts.iter().for_each(|&part| self.require(node, part));
        Some(node)
    }

    pub fn without_blame(&mut self, to: Node) -> Node {
        let (to, node) = (to?, self.add(1));
        self.graph.add_edge(node, to, Edge { weight: 1, blames: false });
        Some(node)
    }

    /// Passes on, from the nodes that can go on, that those who wait for them can too.
    pub fn free_those_that_can_go_on(&mut self) {
        let mut free: Vec<_> = self.graph.node_indices().filter(|&node| self.graph[node] == 0).collect();
        while let Some(node) = free.pop() {
            let mut waiters = self.graph.neighbors_directed(node, Direction::Incoming).detach();
            while let Some((edge, waiter)) = waiters.next(&self.graph) {
                if self.graph[waiter] > 0 {
                    self.graph[waiter] = self.graph[waiter].saturating_sub(self.graph[edge].weight);
                    free.extend((self.graph[waiter] == 0).then_some(waiter));
                }
            }
        }
    }

    pub fn is_stuck(&self, wait: usize) -> bool {
        self.graph[NodeIndex::new(wait)] > 0
    }

    /// Keeps only the blame that stuck nodes put on each other. Gives the groups of waits in which each
    /// waits for all the others, through a chain; a wait that is alone in its group waits for itself.
    pub fn knots(&mut self) -> Vec<Vec<usize>> {
        self.graph.retain_edges(|graph, edge| {
            graph[edge].blames
                && graph.edge_endpoints(edge).is_some_and(|(from, to)| graph[from] > 0 && graph[to] > 0)
        });
        let is_circle = |part: &Vec<NodeIndex>| part.len() > 1 || self.graph.contains_edge(part[0], part[0]);
        let waits = |part: Vec<NodeIndex>| {
            part.into_iter().map(NodeIndex::index).filter(|&node| node < self.waits).collect()
        };
        kosaraju_scc(&self.graph).into_iter().filter(is_circle).map(waits).collect()
    }

    /// The waits of a shortest circle through `start` and some other wait, from `start` on; without one, `start` alone.
    pub fn circle_through(&self, start: usize) -> Vec<usize> {
        let (start, is_wait) = (NodeIndex::new(start), |node: NodeIndex| node.index() < self.waits);
        let (mut closing, mut stack) = (FxHashSet::default(), vec![start]);
        while let Some(node) = stack.pop() {
            let waiters = self.graph.neighbors_directed(node, Direction::Incoming);
            stack.extend(waiters.filter(|&waiter| closing.insert(waiter) && !is_wait(waiter)));
        }
        let (mut reached_from, mut frontier) =
            (FxHashMap::from_iter([(start, start)]), VecDeque::from([start]));
        while let Some(node) = frontier.pop_front() {
            if node != start && is_wait(node) && closing.contains(&node) {
                let backwards =
                    std::iter::successors(Some(node), |&at| (at != start).then(|| reached_from[&at]));
                let mut circle: Vec<_> = backwards.filter(|&at| is_wait(at)).map(NodeIndex::index).collect();
                circle.reverse();
                return circle;
            }
            let mut nexts: Vec<_> = self.graph.edges(node).map(|edge| edge.target()).collect();
            nexts.sort_unstable();
            for next in nexts {
                reached_from.entry(next).or_insert_with(|| {
                    frontier.push_back(next);
                    node
                });
            }
        }
        vec![start.index()]
    }
}
