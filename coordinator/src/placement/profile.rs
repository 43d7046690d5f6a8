//! Measurements of an earlier run, by which a later one is placed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tryst_common::model::{ActorId, ChannelSpec, Model};
use tryst_common::results::Closing;

/// Where a run spent its time. It refers to actors and channels by name, so it stays of use when the model
/// changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The version of this format.
    pub format: u32,
    /// The wall time that each actor took, by its name.
    pub seconds: BTreeMap<String, f64>,
    /// How many values each channel carried, by the names of its two ends.
    pub transfers: BTreeMap<String, u64>,
}

fn label(model: &Model, channel: &ChannelSpec) -> String {
    format!("{} {}", model.describe_port(channel.from), model.describe_port(channel.to))
}

impl Profile {
    /// The version of the format that this build writes.
    pub const FORMAT: u32 = 1;

    /// The profile in the nodes' last messages, if the run was profiled.
    pub(crate) fn of(model: &Model, closing: &Closing) -> Option<Self> {
        let mut transfers = BTreeMap::new();
        for &(channel, count) in &closing.traffic {
            let sum: &mut u64 = transfers.entry(label(model, &model.channels[channel as usize])).or_default();
            *sum = sum.saturating_add(count);
        }
        let seconds: BTreeMap<_, _> =
            closing.seconds.iter().map(|&(actor, seconds)| (model.name(actor), seconds)).collect();
        (!seconds.is_empty()).then_some(Self { format: Self::FORMAT, seconds, transfers })
    }

    /// The work of each actor of a model. One that the profile does not know gets the mean.
    pub(super) fn weights(&self, model: &Model) -> Vec<f64> {
        let usable = |seconds: &f64| seconds.clamp(1e-9, 1e9);
        let mean =
            usable(&(self.seconds.values().map(usable).sum::<f64>() / self.seconds.len().max(1) as f64));
        (0..model.actors.len() as ActorId)
            .map(|actor| self.seconds.get(&model.name(actor)).map_or(mean, usable))
            .collect()
    }

    /// The traffic on each channel of a model. It is at least 1, so that no channel is free to cut.
    pub(super) fn traffic(&self, model: &Model) -> Vec<f64> {
        model
            .channels
            .iter()
            .map(|channel| {
                self.transfers.get(&label(model, channel)).map_or(0.0, |&count| count as f64) + 1.0
            })
            .collect()
    }
}
