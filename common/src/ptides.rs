//! A Ptides platform as the model describes it: devices, actors, and the model delays between them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::time::Ticks;

/// The most inputs, outputs and actors that a platform may have together. A least delay is kept for every
/// pair of them.
pub const MOST_VERTICES: usize = 400;

/// A Ptides platform, as a graph. Its vertices are numbered through its inputs, then its outputs, then its
/// actors.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Platform {
    /// Its sensors and network receivers.
    pub inputs: Vec<Device>,
    /// Its actuators and network transmitters.
    pub outputs: Vec<Device>,
    /// The names of the actors inside it.
    pub actors: Vec<Arc<str>>,
    /// The connections between its vertices.
    pub edges: Vec<Edge>,
    /// How far the platform's clock is ahead of model time, in ticks.
    pub clock_error: i64,
    /// The most by which the clocks of any two platforms differ.
    pub clock_error_bound: Ticks,
}

/// An input or an output of a platform.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    /// The platform's port that it stands behind.
    pub port: Arc<str>,
    /// It is a receiver or a transmitter, and not a sensor or an actuator.
    pub network: bool,
    /// How long an event takes to pass through it.
    pub delay: Ticks,
    /// How long after its timestamp an event may pass through an input, or reach a transmitter.
    pub bound: Ticks,
}

/// A connection inside a platform.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edge {
    /// The vertex that sends, and its port.
    pub from: (usize, Arc<str>),
    /// The vertex that receives, and its port.
    pub to: (usize, Arc<str>),
    /// The model delay, which is added to each event's timestamp.
    pub delay: Ticks,
}

impl Platform {
    /// The number of the first vertex that is an actor.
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
                if let Some(second) = second {
                    shorten(&mut least[from][to], first + second);
                }
            }
        }
        least
    }
}
