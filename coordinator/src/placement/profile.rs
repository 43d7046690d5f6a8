//! Where an earlier run spent its time. It goes by names, so it outlasts changes to the model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tryst_common::model::{ActorId, ChannelSpec, Model};
use tryst_common::results::Closing;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub format: u32,
    /// Of wall time, by actor.
    pub seconds: BTreeMap<String, f64>,
    /// By the channel's two ends.
    pub transfers: BTreeMap<String, u64>,
}

fn label(model: &Model, channel: &ChannelSpec) -> String {
    format!("{} {}", model.describe_port(channel.from), model.describe_port(channel.to))
}

impl Profile {
    pub const FORMAT: u32 = 1;

    pub(crate) fn of(model: &Model, closing: &Closing) -> Option<Self> {
        let mut transfers = BTreeMap::new();
        for &(channel, count) in &closing.traffic {
            *transfers.entry(label(model, &model.channels[channel as usize])).or_default() += count;
        }
        let seconds: BTreeMap<_, _> =
            closing.seconds.iter().map(|&(actor, seconds)| (model.name(actor), seconds)).collect();
        (!seconds.is_empty()).then_some(Self { format: Self::FORMAT, seconds, transfers })
    }

    /// An actor that it does not know has the mean.
    pub(super) fn weights(&self, model: &Model) -> Vec<f64> {
        let usable = |seconds: &f64| seconds.clamp(1e-9, 1e9);
        let mean =
            usable(&(self.seconds.values().map(usable).sum::<f64>() / self.seconds.len().max(1) as f64));
        (0..model.actors.len() as ActorId)
            .map(|actor| self.seconds.get(&model.name(actor)).map_or(mean, usable))
            .collect()
    }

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
