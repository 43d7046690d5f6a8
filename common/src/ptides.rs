//! A Ptides platform as the model describes it: devices, actors, and the model delays between them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::time::Ticks;

/// Least delays are kept for every pair, so a platform's size is bounded.
pub const MOST_VERTICES: usize = 400;

/// Its vertices are its inputs, then its outputs, then its actors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Platform {
    pub inputs: Vec<Device>,
    pub outputs: Vec<Device>,
    pub actors: Vec<Arc<str>>,
    pub edges: Vec<Edge>,
    /// How far the platform's clock is ahead of model time, and the most that any two clocks differ.
    pub clock_error: i64,
    pub clock_error_bound: Ticks,
}

/// A sensor or an actuator, or with `network` a receiver or a transmitter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    pub port: Arc<str>,
    pub network: bool,
    pub delay: Ticks,
    /// How long after its timestamp an event may pass through an input, or reach a transmitter.
    pub bound: Ticks,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edge {
    /// A vertex and its port.
    pub from: (usize, Arc<str>),
    pub to: (usize, Arc<str>),
    pub delay: Ticks,
}

impl Platform {
    pub fn first_actor(&self) -> usize {
        self.inputs.len() + self.outputs.len()
    }

    /// For each pair of vertices, the least model delay along a path from one to the other.
    pub fn least_delays(&self) -> Vec<Vec<Option<i128>>> {
        let count = self.first_actor() + self.actors.len();
        let mut least = vec![vec![None; count]; count];
        let shorten = |known: &mut Option<i128>, delay: i128| {
            *known = Some(known.map_or(delay, |known| known.min(delay)))
        };
        for edge in &self.edges {
            shorten(&mut least[edge.from.0][edge.to.0], edge.delay.into());
        }
        for (via, from) in (0..count).flat_map(|via| (0..count).map(move |from| (via, from))) {
            let Some(first) = least[from][via] else { continue };
            for (to, second) in least[via].clone().into_iter().enumerate() {
                second.into_iter().for_each(|second| shorten(&mut least[from][to], first + second));
            }
        }
        least
    }
}
