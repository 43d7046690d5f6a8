//! Shares actors out evenly, and cuts as few and as loose couplings as it can.
//!
//! It merges the actors that are tightly coupled into units, and then those units along ever longer links, for as
//! long as they can still be balanced. Then it grows each node's share along the heaviest edges, and trades units at the borders.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use petgraph::unionfind::UnionFind;
use tryst_common::model::{Model, NodeId};

use super::couplings::{Cause, Coupling, Slack, couplings, global_obstacle};
use super::profile::Profile;

/// A model with more actors may need the memory of several nodes, so it is spread even if that is slower.
pub const MOST_ACTORS_OF_A_NODE: usize = 2_000_000;
/// In such a model: how many times its even share a node may be loaded, if that spares the nodes from keeping in
/// step.
const OVERLOAD_FOR_ISLANDS: f64 = 1.6;
/// The same, if it only lengthens the lookahead.
const OVERLOAD_FOR_LOOKAHEAD: f64 = 1.1;
/// The same, if it only lessens the traffic between nodes.
const OVERLOAD_FOR_TRAFFIC: f64 = 1.01;
const TRADING_PASSES: usize = 8;

/// Sets of actors that stay together on one node.
struct Units {
    /// Each actor's unit.
    of_actor: Vec<u32>,
    /// The work of each unit.
    weights: Vec<f64>,
    /// The node that each unit must be on, if one of its actors has a pin.
    pins: Vec<Option<NodeId>>,
}

/// Gives each actor's node.
pub fn partition(model: &Model, nodes: u32, profile: Option<&Profile>) -> Vec<NodeId> {
    let has_pins = model.settings.iter().any(|settings| settings.pin.is_some());
    if global_obstacle(model).is_some() && !has_pins && model.actors.len() <= MOST_ACTORS_OF_A_NODE {
        return vec![0; model.actors.len()];
    }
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
    for _ in 0..TRADING_PASSES {
        if !shares.trade() {
            break;
        }
    }
    units.of_actor.iter().map(|&unit| shares.homes[unit as usize].unwrap_or(0)).collect()
}

/// The slack by which a coupling is sorted for merging. Latencies within a factor of two count alike.
fn class(coupling: &Coupling) -> Slack {
    if let Slack::Link(latency) = coupling.slack {
        Slack::Link(latency.ilog2().into())
    } else {
        coupling.slack
    }
}

/// Merges actors along each class of coupling in turn, from the tightest, and stops before the units could no
/// longer be balanced. Only pins and size part actors that would have to keep in step.
fn coarsen(model: &Model, nodes: u32, weights: &[f64]) -> Units {
    let mut merged = UnionFind::new(weights.len());
    let mut units = Units::new(model, nodes, weights, &merged).expect("an actor has one pin");
    let mut best_load = units.heaviest_load(nodes);
    // Collecting into a set would first list every coupling, and there may be millions.
    let mut classes = BTreeSet::new();
    classes.extend(couplings(model).map(|coupling| class(&coupling)));
    for slack in classes {
        for coupling in couplings(model).filter(|coupling| class(coupling) == slack) {
            merged.union(coupling.actors[0], coupling.actors[1]);
        }
        let overload = if slack > Slack::Buffer { OVERLOAD_FOR_LOOKAHEAD } else { OVERLOAD_FOR_ISLANDS };
        match Units::new(model, nodes, weights, &merged) {
            Some(coarser) if slack <= Slack::Buffer && weights.len() <= MOST_ACTORS_OF_A_NODE => {
                best_load = coarser.heaviest_load(nodes);
                units = coarser;
            }
            Some(coarser) if coarser.heaviest_load(nodes) <= overload * best_load => units = coarser,
            _ => break,
        }
    }
    units
}

/// An integer that sorts as a weight does. Floats that are not negative sort as their bits.
fn sort_key(weight: f64) -> u64 {
    weight.to_bits()
}

impl Units {
    /// The units that `merged` has, or `None` if one of them would be pinned to two nodes.
    fn new(model: &Model, nodes: u32, weights: &[f64], merged: &UnionFind<u32>) -> Option<Self> {
        let mut units = Self { of_actor: Vec::new(), weights: Vec::new(), pins: Vec::new() };
        // The number of each unit, under the actor that stands for it in `merged`.
        let mut numbers = vec![None; weights.len()];
        for (actor, weight) in (0..).zip(weights) {
            let unit = *numbers[merged.find(actor) as usize].get_or_insert_with(|| {
                units.weights.push(0.0);
                units.pins.push(None);
                units.pins.len() as u32 - 1
            });
            units.of_actor.push(unit);
            units.weights[unit as usize] += weight;
            if let Some(pin) = model.settings_of(actor).pin.map(|pin| pin % nodes)
                && *units.pins[unit as usize].get_or_insert(pin) != pin
            {
                return None;
            }
        }
        Some(units)
    }

    /// The units without a pin, the heaviest first.
    fn free(&self) -> Vec<usize> {
        let mut free: Vec<_> = (0..self.pins.len()).filter(|&unit| self.pins[unit].is_none()).collect();
        free.sort_by_key(|&unit| Reverse(sort_key(self.weights[unit])));
        free
    }

    /// The load of the busiest node, if each unit without a pin is put on the lightest node in turn.
    fn heaviest_load(&self, nodes: u32) -> f64 {
        let mut loads = vec![0.0; nodes as usize];
        for (pin, weight) in self.pins.iter().zip(&self.weights) {
            if let Some(node) = *pin {
                loads[node as usize] += weight;
            }
        }
        let mut loads: BinaryHeap<_> = loads.into_iter().map(|load| Reverse(sort_key(load))).collect();
        for unit in self.free() {
            if let Some(mut lightest) = loads.peek_mut() {
                lightest.0 = sort_key(f64::from_bits(lightest.0) + self.weights[unit]);
            }
        }
        loads.into_iter().map(|load| f64::from_bits(load.0)).fold(0.0, f64::max)
    }
}

/// Each unit's neighbours, with the cost of parting from each.
struct Graph {
    /// Where each unit's neighbours begin in `edges`, and then the length of `edges`.
    starts: Vec<usize>,
    edges: Vec<(u32, f32)>,
}

impl Graph {
    fn new(model: &Model, units: &Units, traffic: Option<Vec<f64>>) -> Self {
        let busiest = traffic.iter().flatten().copied().fold(1.0, f64::max);
        let cost = |coupling: Coupling| {
            let traffic = if let (Cause::Channel(position), Some(traffic)) = (coupling.cause, &traffic) {
                traffic[position]
            } else {
                busiest
            };
            let cost_of_a_value = match coupling.slack {
                Slack::None => 64.0,
                Slack::Buffer => 8.0,
                Slack::Link(_) => 1.0,
            };
            (traffic * cost_of_a_value) as f32
        };
        let between = couplings(model)
            .map(|coupling| (coupling.actors.map(|actor| units.of_actor[actor as usize]), coupling))
            .filter(|([a, b], _)| a != b);
        let mut starts = vec![0; units.weights.len() + 1];
        // Each entry first becomes the end of its unit's edges, and moves to their start as they are filled in.
        for unit in between.clone().flat_map(|(ends, _)| ends) {
            starts[unit as usize] += 1;
        }
        for unit in 1..starts.len() {
            starts[unit] += starts[unit - 1];
        }
        let mut edges = vec![(0, 0.0); starts[units.weights.len()]];
        for ([a, b], coupling) in between {
            for (own, other) in [(a, b), (b, a)] {
                starts[own as usize] -= 1;
                edges[starts[own as usize]] = (other, cost(coupling));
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

/// The units as they are being shared out among the nodes.
struct Shares<'a> {
    units: &'a Units,
    graph: Graph,
    /// Each unit's node, once it has one.
    homes: Vec<Option<NodeId>>,
    /// The weight on each node.
    loads: Vec<f64>,
}

impl Shares<'_> {
    fn assign(&mut self, unit: usize, node: NodeId) {
        if let Some(old) = self.homes[unit].replace(node) {
            self.loads[old as usize] -= self.units.weights[unit];
        }
        self.loads[node as usize] += self.units.weights[unit];
    }

    /// Fills one node after another. A share grows by the unit that is most coupled to it, and starts anew
    /// from the heaviest unit that is left when no neighbour fits.
    fn grow(&mut self) {
        let units = self.units;
        let nodes = self.loads.len() as NodeId;
        let mut pinned = vec![Vec::new(); nodes as usize];
        for (unit, &pin) in units.pins.iter().enumerate() {
            if let Some(node) = pin {
                self.assign(unit, node);
                pinned[node as usize].push(unit);
            }
        }
        let mut seeds = units.free();
        let mut weight_left: f64 = units.weights.iter().sum();
        // For each unit: the last node whose share it has bordered, and the cost of parting it from that share.
        let mut pulls = vec![(nodes, 0.0); units.weights.len()];
        for (node, mut just_taken) in (0..nodes).zip(pinned) {
            let target = weight_left / f64::from(nodes - node);
            let mut border = BinaryHeap::new();
            let mut untried_seeds = seeds.iter().copied();
            for turn in 0u64.. {
                for (other, cost) in just_taken.drain(..).flat_map(|unit| self.graph.neighbours(unit)) {
                    if self.homes[other].is_none() {
                        let so_far = if pulls[other].0 == node { pulls[other].1 } else { 0.0 };
                        pulls[other] = (node, cost + so_far);
                        // Among equal pulls the oldest comes first, which keeps a share compact.
                        border.push((sort_key(cost + so_far), Reverse(turn), other));
                    }
                }
                let load = self.loads[node as usize];
                let fits = |&unit: &usize| {
                    self.homes[unit].is_none()
                        && (load == 0.0 || node + 1 == nodes || load + units.weights[unit] / 2.0 <= target)
                };
                let neighbour = std::iter::from_fn(|| border.pop()).map(|(.., unit)| unit).find(fits);
                let Some(unit) = neighbour.or_else(|| untried_seeds.find(fits)) else { break };
                self.assign(unit, node);
                just_taken.push(unit);
            }
            weight_left -= self.loads[node as usize];
            seeds.retain(|&unit| self.homes[unit].is_none());
        }
    }

    /// Moves each unit to the node that it is most coupled to, if that has room. Says whether any unit moved.
    fn trade(&mut self) -> bool {
        let even = self.loads.iter().sum::<f64>() / self.loads.len() as f64;
        // For the unit at hand: the cost of parting it from each node. It is all zeros between units.
        let mut pulls = vec![0.0; self.loads.len()];
        let mut has_moved = false;
        for unit in (0..self.homes.len()).filter(|&unit| self.units.pins[unit].is_none()) {
            let own = self.homes[unit].unwrap_or(0) as usize;
            let weight = self.units.weights[unit];
            let near = || {
                self.graph
                    .neighbours(unit)
                    .map(|(other, cost)| (self.homes[other].unwrap_or(0) as usize, cost))
            };
            near().for_each(|(node, cost)| pulls[node] += cost);
            let has_room =
                |node: usize| self.loads[node] + weight <= (OVERLOAD_FOR_TRAFFIC * even).max(self.loads[own]);
            let best = near()
                .map(|(node, _)| node)
                .filter(|&node| pulls[node] > pulls[own] && has_room(node))
                .max_by_key(|&node| sort_key(pulls[node]));
            near().for_each(|(node, _)| pulls[node] = 0.0);
            if let Some(node) = best {
                self.assign(unit, node as NodeId);
                has_moved = true;
            }
        }
        has_moved
    }
}
