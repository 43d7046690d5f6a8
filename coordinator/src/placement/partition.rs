//! Shares actors out evenly, and cuts as few and as loose bonds as it can.
//!
//! It merges actors into units along ever looser bonds, for as long as the units can still be
//! balanced. Then it grows each node's share along the heaviest edges, and trades units at the borders.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use petgraph::unionfind::UnionFind;
use tryst_common::model::{Model, NodeId};

use super::Profile;
use super::bonds::{Bond, Cause, Slack, bonds};

/// How far above an even share a node may be loaded: to spare nodes from keeping in step, and to lengthen the lookahead.
const FOR_ISLANDS: f64 = 1.6;
const FOR_LOOKAHEAD: f64 = 1.1;
/// And to cut fewer bonds.
const FOR_TRAFFIC: f64 = 1.01;
const TRADING_PASSES: usize = 8;

struct Units {
    /// Each actor's.
    of: Vec<u32>,
    weights: Vec<f64>,
    pins: Vec<Option<NodeId>>,
}

pub fn partition(model: &Model, nodes: u32, profile: Option<&Profile>) -> Vec<NodeId> {
    let weights = profile.map_or_else(|| vec![1.0; model.actors.len()], |profile| profile.weights(model));
    let units = coarsen(model, nodes, &weights);
    let graph = Graph::new(model, &units, profile.map(|profile| profile.traffic(model)));
    let mut shares = Shares {
        homes: vec![None; units.weights.len()],
        loads: vec![0.0; nodes as usize],
        units: &units,
        graph,
    };
    shares.grow();
    (0..TRADING_PASSES).any(|_| !shares.trade());
    units.of.iter().map(|&unit| shares.homes[unit as usize].unwrap_or(0)).collect()
}

/// Latencies within a factor of two count alike.
fn class(bond: &Bond) -> Slack {
    if let Slack::Link(latency) = bond.slack { Slack::Link(latency.ilog2().into()) } else { bond.slack }
}

fn coarsen(model: &Model, nodes: u32, weights: &[f64]) -> Units {
    let mut merged = UnionFind::new(weights.len());
    let mut units = Units::new(model, nodes, weights, &merged).expect("an actor has one pin");
    let finest = units.heaviest_load(nodes);
    for slack in bonds(model).map(|bond| class(&bond)).fold(BTreeSet::new(), |mut classes, class| {
        classes.insert(class);
        classes
    }) {
        bonds(model)
            .filter(|bond| class(bond) == slack)
            .for_each(|bond| _ = merged.union(bond.actors[0], bond.actors[1]));
        let tolerance = if slack > Slack::Buffer { FOR_LOOKAHEAD } else { FOR_ISLANDS };
        match Units::new(model, nodes, weights, &merged) {
            Some(coarser) if coarser.heaviest_load(nodes) <= tolerance * finest => units = coarser,
            _ => break,
        }
    }
    units
}

/// Floats that are not negative sort as their bits do.
fn rank(weight: f64) -> u64 {
    weight.to_bits()
}

impl Units {
    /// `None` if one would be pinned to two nodes.
    fn new(model: &Model, nodes: u32, weights: &[f64], merged: &UnionFind<u32>) -> Option<Self> {
        let (mut units, mut numbers) =
            (Self { of: Vec::new(), weights: Vec::new(), pins: Vec::new() }, vec![None; weights.len()]);
        for (actor, weight) in (0..).zip(weights) {
            let unit = *numbers[merged.find(actor) as usize].get_or_insert_with(|| {
                units.weights.push(0.0);
                units.pins.push(None);
                units.pins.len() as u32 - 1
            });
            units.of.push(unit);
            units.weights[unit as usize] += weight;
            if let Some(pin) = model.traits_of(actor).pin.map(|pin| pin % nodes)
                && *units.pins[unit as usize].get_or_insert(pin) != pin
            {
                return None;
            }
        }
        Some(units)
    }

    /// Those without a pin, from the heaviest.
    fn free(&self) -> Vec<usize> {
        let mut free: Vec<_> = (0..self.pins.len()).filter(|&unit| self.pins[unit].is_none()).collect();
        free.sort_by_key(|&unit| Reverse(rank(self.weights[unit])));
        free
    }

    /// With each in turn put on the lightest node.
    fn heaviest_load(&self, nodes: u32) -> f64 {
        let mut loads = vec![0.0; nodes as usize];
        self.pins
            .iter()
            .zip(&self.weights)
            .for_each(|(pin, weight)| pin.iter().for_each(|&node| loads[node as usize] += weight));
        let mut loads: BinaryHeap<_> = loads.into_iter().map(|load| Reverse(rank(load))).collect();
        for unit in self.free() {
            loads
                .peek_mut()
                .into_iter()
                .for_each(|mut lightest| lightest.0 = rank(f64::from_bits(lightest.0) + self.weights[unit]));
        }
        loads.into_iter().map(|load| f64::from_bits(load.0)).fold(0.0, f64::max)
    }
}

/// Each unit's neighbours, with the cost of parting from each.
struct Graph {
    starts: Vec<usize>,
    edges: Vec<(u32, f32)>,
}

impl Graph {
    fn new(model: &Model, units: &Units, traffic: Option<Vec<f64>>) -> Self {
        let busiest = traffic.iter().flatten().copied().fold(1.0, f64::max);
        let cost = |bond: Bond| {
            let traffic = if let (Cause::Channel(position), Some(traffic)) = (bond.cause, &traffic) {
                traffic[position]
            } else {
                busiest
            };
            (traffic
                * match bond.slack {
                    Slack::None => 64.0,
                    Slack::Buffer => 8.0,
                    Slack::Link(_) => 1.0,
                }) as f32
        };
        let between = bonds(model)
            .map(|bond| (bond.actors.map(|actor| units.of[actor as usize]), bond))
            .filter(|([a, b], _)| a != b);
        let mut starts = vec![0; units.weights.len() + 1];
        between.clone().flat_map(|(ends, _)| ends).for_each(|unit| starts[unit as usize] += 1);
        (1..starts.len()).for_each(|unit| starts[unit] += starts[unit - 1]);
        let mut edges = vec![(0, 0.0); starts[units.weights.len()]];
        for ([a, b], bond) in between {
            for (own, other) in [(a, b), (b, a)] {
                starts[own as usize] -= 1;
                edges[starts[own as usize]] = (other, cost(bond));
            }
        }
        Self { starts, edges }
    }

    fn neighbours(&self, unit: usize) -> impl Iterator<Item = (usize, f64)> {
        self.edges[self.starts[unit]..self.starts[unit + 1]]
            .iter()
            .map(|&(other, cost)| (other as usize, cost.into()))
    }
}

struct Shares<'a> {
    units: &'a Units,
    graph: Graph,
    homes: Vec<Option<NodeId>>,
    loads: Vec<f64>,
}

impl Shares<'_> {
    fn assign(&mut self, unit: usize, node: NodeId) {
        self.homes[unit]
            .replace(node)
            .into_iter()
            .for_each(|left| self.loads[left as usize] -= self.units.weights[unit]);
        self.loads[node as usize] += self.units.weights[unit];
    }

    fn grow(&mut self) {
        let (units, nodes) = (self.units, self.loads.len() as NodeId);
        let mut pinned = vec![Vec::new(); nodes as usize];
        for (unit, node) in units.pins.iter().enumerate().filter_map(|(unit, pin)| Some((unit, (*pin)?))) {
            self.assign(unit, node);
            pinned[node as usize].push(unit);
        }
        let (mut seeds, mut left) = (units.free(), units.weights.iter().sum::<f64>());
        let mut pulls = vec![(nodes, 0.0); units.weights.len()];
        for (node, mut taken) in (0..nodes).zip(pinned) {
            let (target, mut border, mut next_seed) = (left / f64::from(nodes - node), BinaryHeap::new(), 0);
            for turn in 0u64.. {
                for (other, cost) in taken
                    .drain(..)
                    .flat_map(|unit| self.graph.neighbours(unit))
                    .filter(|(other, _)| self.homes[*other].is_none())
                {
                    pulls[other] = (node, cost + if pulls[other].0 == node { pulls[other].1 } else { 0.0 });
                    // Of equals the oldest comes first, which keeps a share round.
                    border.push((rank(pulls[other].1), Reverse(turn), other));
                }
                let load = self.loads[node as usize];
                let fits = |&unit: &usize| {
                    self.homes[unit].is_none()
                        && (load == 0.0 || node + 1 == nodes || load + units.weights[unit] / 2.0 <= target)
                };
                let near = std::iter::from_fn(|| border.pop()).map(|(.., unit)| unit).find(fits);
                let far = || {
                    std::iter::from_fn(|| seeds.get(next_seed).inspect(|_| next_seed += 1).copied())
                        .find(fits)
                };
                let Some(unit) = near.or_else(far) else { break };
                self.assign(unit, node);
                taken.push(unit);
            }
            left -= self.loads[node as usize];
            seeds.retain(|&unit| self.homes[unit].is_none());
        }
    }

    /// Moves each unit to the node that it has most to do with, if that has room. Says whether any moved.
    fn trade(&mut self) -> bool {
        let even = self.loads.iter().sum::<f64>() / self.loads.len() as f64;
        let (mut pulls, mut has_moved) = (vec![0.0; self.loads.len()], false);
        for unit in (0..self.homes.len()).filter(|&unit| self.units.pins[unit].is_none()) {
            let (own, weight) = (self.homes[unit].unwrap_or(0) as usize, self.units.weights[unit]);
            let near = || {
                self.graph
                    .neighbours(unit)
                    .map(|(other, cost)| (self.homes[other].unwrap_or(0) as usize, cost))
            };
            near().for_each(|(node, cost)| pulls[node] += cost);
            let has_room =
                |node: usize| self.loads[node] + weight <= (FOR_TRAFFIC * even).max(self.loads[own]);
            let best = near()
                .map(|(node, _)| node)
                .filter(|&node| pulls[node] > pulls[own] && has_room(node))
                .max_by_key(|&node| rank(pulls[node]));
            near().for_each(|(node, _)| pulls[node] = 0.0);
            best.into_iter().for_each(|node| self.assign(unit, node as NodeId));
            has_moved |= best.is_some();
        }
        has_moved
    }
}
