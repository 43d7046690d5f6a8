//! Solves the balance equations of dataflow: how often each actor fires before all buffers are as they were.

use num_integer::{gcd, lcm};

/// The most firings that an iteration may have.
pub const MOST_FIRINGS: u128 = 10_000_000;

/// A channel between two actors, which are numbered from 0. Each end has a rate for each of its phases.
pub struct Edge<'a> {
    pub actors: [usize; 2],
    pub rates: [&'a [u64]; 2],
}

/// Why a graph has no iteration. Each names an edge by its position.
pub enum Imbalance {
    /// The rates along two paths disagree, so a buffer would run dry or grow for ever.
    Inconsistent(usize),
    TooManyFirings(usize),
}

/// Actors that edges join, each with its firings in an iteration.
pub type Component = Vec<(usize, u64)>;

pub fn solve(actors: usize, edges: &[Edge]) -> Result<Vec<Component>, Imbalance> {
    let mut incident = vec![Vec::new(); actors];
    // After so many firings, an actor has been through all its phases at every port.
    let mut cycles = vec![1u128; actors];
    for (position, edge) in edges.iter().enumerate() {
        for (side, actor) in edge.actors.into_iter().enumerate() {
            incident[actor].push((position, side));
            cycles[actor] = lcm(cycles[actor], edge.rates[side].len() as u128);
            if cycles[actor] > MOST_FIRINGS {
                return Err(Imbalance::TooManyFirings(position));
            }
        }
    }
    let mut solver = Solver { edges, cycles, counts: vec![0; actors] };
    let mut components = Vec::new();
    for root in 0..actors {
        if solver.counts[root] == 0 {
            components.push(solver.solve_from(root, &incident)?);
        }
    }
    Ok(components)
}

struct Solver<'a> {
    edges: &'a [Edge<'a>],
    cycles: Vec<u128>,
    /// How many of its cycles each actor makes in an iteration, or 0 if it has not been reached.
    counts: Vec<u128>,
}

impl Solver<'_> {
    /// The tokens that one end of an edge moves in a cycle of its actor.
    fn tokens(&self, edge: &Edge, side: usize) -> u128 {
        let rates = edge.rates[side];
        rates.iter().map(|&rate| u128::from(rate)).sum::<u128>()
            * (self.cycles[edge.actors[side]] / rates.len() as u128)
    }

    fn solve_from(&mut self, root: usize, incident: &[Vec<(usize, usize)>]) -> Result<Component, Imbalance> {
        self.counts[root] = 1;
        let mut members = vec![root];
        let mut firings = self.cycles[root];
        let mut visited = 0;
        while let Some(&actor) = members.get(visited) {
            visited += 1;
            for &(position, side) in &incident[actor] {
                let edge = &self.edges[position];
                let other = edge.actors[1 - side];
                let moved = self.counts[actor] * self.tokens(edge, side);
                let theirs = self.tokens(edge, 1 - side);
                if self.counts[other] != 0 {
                    if self.counts[other] * theirs != moved {
                        return Err(Imbalance::Inconsistent(position));
                    }
                    continue;
                }
                // The counts so far grow by the least factor that makes the new one whole.
                let common = gcd(moved, theirs);
                let (factor, count) = (theirs / common, moved / common);
                firings =
                    firings.saturating_mul(factor).saturating_add(count.saturating_mul(self.cycles[other]));
                if firings > MOST_FIRINGS {
                    return Err(Imbalance::TooManyFirings(position));
                }
                if factor > 1 {
                    members.iter().for_each(|&member| self.counts[member] *= factor);
                }
                self.counts[other] = count;
                members.push(other);
            }
        }
        members.sort_unstable();
        Ok(members
            .into_iter()
            .map(|actor| (actor, (self.counts[actor] * self.cycles[actor]) as u64))
            .collect())
    }
}
