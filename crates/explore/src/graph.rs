//! The states that a search has found, and the passages between them.

use std::collections::VecDeque;
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::expansion::Passage;
use crate::trail::Trail;

/// A state's position in the order found. The start of a run is 0.
pub type StateId = u32;
/// Where an edge leads that ends the run.
pub const END: StateId = StateId::MAX;

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: StateId,
    passage: u32,
}

#[derive(Clone, Default)]
pub struct Vertex {
    /// The state from which it was first reached, and the position of that passage.
    parent: (StateId, u32),
    edges: Range<u32>,
    /// A bit for each property whose `then` is awaited.
    pub awaited: u64,
    pub awaits_time: bool,
    /// Some of its steps have been left out.
    pub is_reduced: bool,
}

pub struct Graph {
    pub vertices: Vec<Vertex>,
    edges: Vec<Edge>,
    /// Few passages differ, so each is kept once.
    passages: IndexSet<Passage, FxBuildHasher>,
    /// Whether any edge leads to a state that was found no later than its own. Without one there is no loop.
    pub has_back_edge: bool,
}

impl Default for Graph {
    fn default() -> Self {
        Self {
            vertices: vec![Vertex::default()],
            edges: Vec::new(),
            passages: IndexSet::default(),
            has_back_edge: false,
        }
    }
}

impl Graph {
    /// Drops a state's edges. The next that are added are its own.
    pub fn begin_edges(&mut self, from: StateId, is_reduced: bool) {
        let vertex = &mut self.vertices[from as usize];
        vertex.edges = self.edges.len() as u32..self.edges.len() as u32;
        vertex.is_reduced = is_reduced;
    }

    pub fn add_edge(&mut self, from: StateId, passage: Passage, to: StateId) -> Edge {
        let edge = Edge { to, passage: self.passages.insert_full(passage).0 as u32 };
        self.edges.push(edge);
        self.vertices[from as usize].edges.end += 1;
        self.has_back_edge |= to <= from;
        edge
    }

    /// Adds a new state, with the edge that leads to it.
    pub fn add_state(&mut self, from: StateId, passage: Passage, awaited: u64, awaits_time: bool) -> StateId {
        let Edge { to, passage } = self.add_edge(from, passage, self.vertices.len() as StateId);
        self.vertices.push(Vertex { parent: (from, passage), awaited, awaits_time, ..Vertex::default() });
        to
    }

    pub fn vertex(&self, state: StateId) -> &Vertex {
        &self.vertices[state as usize]
    }

    pub fn edges(&self, state: StateId) -> &[Edge] {
        let Range { start, end } = self.vertex(state).edges;
        &self.edges[start as usize..end as usize]
    }

    pub fn passage(&self, edge: Edge) -> &Passage {
        &self.passages[edge.passage as usize]
    }

    /// The way from time 0 by which a state was first reached, and how many faults happen on it.
    pub fn way_to(&self, mut state: StateId) -> (Trail, u64) {
        let mut passages = Vec::new();
        while state != 0 {
            let (parent, passage) = self.vertex(state).parent;
            passages.push(&self.passages[passage as usize]);
            state = parent;
        }
        let mut trail = Trail::default();
        passages.iter().rev().for_each(|passage| trail.extend(&passage.trail));
        (trail, passages.iter().map(|passage| passage.faults).sum())
    }

    /// The sets of states that can all reach one another by the edges that `may_follow` admits, and that have a loop.
    /// Each set is in order, and they come in the order of their first states. This is Tarjan's algorithm.
    pub fn components(&self, may_follow: impl Fn(Edge) -> bool) -> Vec<Vec<StateId>> {
        const DONE: u32 = u32::MAX;
        // By state: 0 until it is visited, then the least number that it is known to reach, and then `DONE`.
        let mut lowest = vec![0u32; self.vertices.len()];
        let (mut found, mut open, mut visited) = (Vec::new(), Vec::new(), 0);
        // The states on the way down, each with its own number and the position of its next edge.
        let mut way: Vec<(StateId, u32, usize)> = Vec::new();
        for root in 0..self.vertices.len() as StateId {
            let mut next = (lowest[root as usize] == 0).then_some(root);
            while next.is_some() || !way.is_empty() {
                if let Some(state) = next.take() {
                    visited += 1;
                    lowest[state as usize] = visited;
                    open.push(state);
                    way.push((state, visited, 0));
                }
                let (state, number, position) = way.last_mut().expect("a state is being visited");
                let (state, number) = (*state, *number);
                if let Some(&edge) = self.edges(state).get(*position) {
                    if edge.to != END && may_follow(edge) {
                        if lowest[edge.to as usize] == 0 {
                            // The edge is looked at again once that state has been visited.
                            next = Some(edge.to);
                            continue;
                        }
                        lowest[state as usize] = lowest[state as usize].min(lowest[edge.to as usize]);
                    }
                    *position += 1;
                    continue;
                }
                way.pop();
                if lowest[state as usize] == number {
                    let first = open.iter().rposition(|&other| other == state).expect("it is open");
                    open[first..].iter().for_each(|&member| lowest[member as usize] = DONE);
                    if first + 1 < open.len()
                        || self.edges(state).iter().any(|&edge| edge.to == state && may_follow(edge))
                    {
                        found.push(open[first..].to_vec());
                    }
                    open.truncate(first);
                }
            }
        }
        found.iter_mut().for_each(|component| component.sort_unstable());
        found.sort_unstable_by_key(|component| component[0]);
        found
    }

    /// The shortest way from a state, by edges that `may_follow` admits, whose last edge `is_goal`.
    pub fn shortest_way(
        &self,
        from: StateId,
        may_follow: impl Fn(Edge) -> bool,
        is_goal: impl Fn(Edge) -> bool,
    ) -> Vec<Edge> {
        let mut reached_by = FxHashMap::<StateId, (StateId, Edge)>::default();
        let mut unvisited = VecDeque::from([from]);
        while let Some(mut state) = unvisited.pop_front() {
            for &edge in self.edges(state).iter().filter(|&&edge| may_follow(edge)) {
                if is_goal(edge) {
                    let mut way = vec![edge];
                    while state != from {
                        let (earlier, edge) = reached_by[&state];
                        way.push(edge);
                        state = earlier;
                    }
                    way.reverse();
                    return way;
                }
                if edge.to != from && !reached_by.contains_key(&edge.to) {
                    reached_by.insert(edge.to, (state, edge));
                    unvisited.push_back(edge.to);
                }
            }
        }
        Vec::new()
    }
}
