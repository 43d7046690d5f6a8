//! A graph of who waits for whom.
//!
//! Each vertex needs a certain weight from those that it points to, and can go on once those that can go on
//! give it enough. So one form covers a choice, which needs any of its partners; a multiway step, which needs
//! all; and a resource, which needs the holders of enough slots.

use std::collections::VecDeque;

use petgraph::Direction;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::{FxHashMap, FxHashSet};

/// Something that may or may not go on. `None` stands for what is known to: a condition that is met, or an
/// actor that is running.
pub type Vertex = Option<NodeIndex>;

struct Edge {
    weight: u64,
    /// Whether the wait counts on the other to end it. If not, the other could end it, but nothing shows that
    /// it is meant to. A circle has only edges that blame.
    blames: bool,
}

/// The graph. The weight of a vertex is what it still needs.
pub struct WaitGraph {
    graph: DiGraph<u64, Edge>,
    /// How many waits there are. They are the first vertices, in order; the rest join them up.
    waits: usize,
}

impl WaitGraph {
    pub fn new(waits: usize) -> Self {
        let mut graph = DiGraph::with_capacity(waits, waits);
        for _ in 0..waits {
            graph.add_node(1);
        }
        Self { graph, waits }
    }

    /// Adds a vertex that needs this much weight.
    pub fn add(&mut self, need: u64) -> NodeIndex {
        self.graph.add_node(need)
    }

    /// Has `to` give `from` this weight, if `to` can go on.
    pub fn count_on(&mut self, from: NodeIndex, to: Vertex, weight: u64) {
        match to {
            Some(to) => _ = self.graph.add_edge(from, to, Edge { weight, blames: true }),
            None => self.graph[from] = self.graph[from].saturating_sub(weight),
        }
    }

    /// Makes `from` need `to` as well as what it needs already.
    pub fn require(&mut self, from: NodeIndex, to: Vertex) {
        self.graph[from] += 1;
        self.count_on(from, to, 1);
    }

    /// A vertex that can go on if any of the parts can.
    pub fn any(&mut self, parts: &[Vertex]) -> Vertex {
        if let [only] = *parts {
            return only;
        }
        let parts = parts.iter().copied().collect::<Option<Vec<_>>>()?;
        let vertex = self.add(1);
        for part in parts {
            self.count_on(vertex, Some(part), 1);
        }
        Some(vertex)
    }

    /// A vertex that can go on if all the parts can.
    pub fn all(&mut self, parts: &[Vertex]) -> Vertex {
        let mut unmet = parts.iter().flatten();
        let first = *unmet.next()?;
        if unmet.next().is_none() {
            return Some(first);
        }
        let vertex = self.add(0);
        for &part in parts {
            self.require(vertex, part);
        }
        Some(vertex)
    }

    /// A vertex that can go on if `to` can, but through which no circle leads.
    pub fn without_blame(&mut self, to: Vertex) -> Vertex {
        let to = to?;
        let vertex = self.add(1);
        self.graph.add_edge(vertex, to, Edge { weight: 1, blames: false });
        Some(vertex)
    }

    /// Passes weight on from each vertex that can go on, until nothing changes. What then still needs any is
    /// stuck.
    pub fn free_those_that_can_go_on(&mut self) {
        let mut free: Vec<_> = self.graph.node_indices().filter(|&vertex| self.graph[vertex] == 0).collect();
        while let Some(vertex) = free.pop() {
            let mut waiters = self.graph.neighbors_directed(vertex, Direction::Incoming).detach();
            while let Some((edge, waiter)) = waiters.next(&self.graph) {
                if self.graph[waiter] > 0 {
                    self.graph[waiter] = self.graph[waiter].saturating_sub(self.graph[edge].weight);
                    if self.graph[waiter] == 0 {
                        free.push(waiter);
                    }
                }
            }
        }
    }

    pub fn is_stuck(&self, wait: usize) -> bool {
        self.graph[NodeIndex::new(wait)] > 0
    }

    /// The groups of stuck waits in which each waits for all the others, directly or through others; a wait
    /// that is alone in its group waits for itself.
    ///
    /// This drops every edge but those with which one stuck vertex blames another.
    pub fn circular_groups(&mut self) -> Vec<Vec<usize>> {
        self.graph.retain_edges(|graph, edge| {
            graph[edge].blames
                && graph.edge_endpoints(edge).is_some_and(|(from, to)| graph[from] > 0 && graph[to] > 0)
        });
        let is_circle = |part: &Vec<NodeIndex>| part.len() > 1 || self.graph.contains_edge(part[0], part[0]);
        let waits = |part: Vec<NodeIndex>| {
            part.into_iter().map(NodeIndex::index).filter(|&vertex| vertex < self.waits).collect()
        };
        kosaraju_scc(&self.graph).into_iter().filter(is_circle).map(waits).collect()
    }

    /// The waits of a shortest circle through `start` and at least one other wait, beginning with `start`. If
    /// there is no such circle, it gives `start` alone.
    pub fn circle_through(&self, start: usize) -> Vec<usize> {
        let start = NodeIndex::new(start);
        let is_wait = |vertex: NodeIndex| vertex.index() < self.waits;
        // First find what could close a circle: all that lead to `start` with no other wait between.
        let mut closing = FxHashSet::default();
        let mut stack = vec![start];
        while let Some(vertex) = stack.pop() {
            let waiters = self.graph.neighbors_directed(vertex, Direction::Incoming);
            stack.extend(waiters.filter(|&waiter| closing.insert(waiter) && !is_wait(waiter)));
        }
        // Then search from `start`, breadth first, for the nearest wait among those.
        let mut reached_from = FxHashMap::from_iter([(start, start)]);
        let mut frontier = VecDeque::from([start]);
        while let Some(vertex) = frontier.pop_front() {
            if vertex != start && is_wait(vertex) && closing.contains(&vertex) {
                let backwards =
                    std::iter::successors(Some(vertex), |&at| (at != start).then(|| reached_from[&at]));
                let mut circle: Vec<_> = backwards.filter(|&at| is_wait(at)).map(NodeIndex::index).collect();
                circle.reverse();
                return circle;
            }
            let mut nexts: Vec<_> = self.graph.edges(vertex).map(|edge| edge.target()).collect();
            nexts.sort_unstable();
            for next in nexts {
                reached_from.entry(next).or_insert_with(|| {
                    frontier.push_back(next);
                    vertex
                });
            }
        }
        vec![start.index()]
    }
}
