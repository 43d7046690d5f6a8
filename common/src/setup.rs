//! A model as it is placed on nodes, and one node's share of that.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{ActorId, ChannelId, ChannelSpec, Model, NodeId, Traits};
use crate::time::Ticks;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub model: Arc<Model>,
    pub nodes: u32,
    /// Each actor's node.
    pub placement: Arc<Vec<NodeId>>,
    /// If the nodes are islands: the least latency between them.
    pub lookahead: Option<Ticks>,
    /// Whether to measure each actor's work.
    pub profiles: bool,
    /// In a share: the id of each of the model's channels, and then the first that is unused.
    pub channel_ids: Option<Vec<ChannelId>>,
}

impl Setup {
    pub fn home(&self, actor: ActorId) -> NodeId {
        self.placement[actor as usize]
    }

    /// It lacks the channels and the parameters that are only other nodes' business.
    pub fn share(&self, node: NodeId) -> Self {
        let whole = &*self.model;
        let is_own = |channel: &ChannelSpec| {
            self.home(channel.from.actor) == node || self.home(channel.to.actor) == node
        };
        let (mut ids, channels): (Vec<_>, _) =
            (0..).zip(whole.channels.iter().copied()).filter(|(_, channel)| is_own(channel)).unzip();
        ids.push(whole.channels.len() as ChannelId);
        let mut model = Model {
            channels,
            actors: Vec::with_capacity(whole.actors.len()),
            traits: vec![Traits::default()],
            name: whole.name.clone(),
            params: whole.params.clone(),
            groups: whole.groups.clone(),
            port_names: whole.port_names.clone(),
            mapping: whole.mapping.clone(),
            open_lines: whole.open_lines.clone(),
            modules: whole.modules.clone(),
            details: whole.details.clone(),
            trace: whole.trace.clone(),
            schedule: whole.schedule.clone(),
            costs: whole.costs.clone(),
            warnings: Default::default(),
            ..*whole
        };
        for (actor, spec) in (0..).zip(&whole.actors) {
            match self.home(actor) == node {
                true => model.add_actor(spec.group, spec.index, &whole.traits_of(actor).params, None),
                false => model.actors.push(crate::model::ActorSpec { traits: 0, ..*spec }),
            }
        }
        Self { model: Arc::new(model), channel_ids: Some(ids), ..self.clone() }
    }
}
