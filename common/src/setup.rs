//! A model as it is placed on nodes, and one node's share of that.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{ActorId, ActorSettings, ActorSpec, ChannelId, ChannelSpec, Model, NodeId};
use crate::time::Ticks;

/// What the director and the nodes of a run start from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The model.
    pub model: Arc<Model>,
    /// How many nodes run it.
    pub nodes: u32,
    /// The node that runs each actor.
    pub placement: Arc<Vec<NodeId>>,
    /// If the nodes are islands: the least latency of the links between them. If not, they keep in step at
    /// every instant.
    pub lookahead: Option<Ticks>,
    /// Whether to measure the wall time that each actor takes.
    pub profiles: bool,
    /// Only in a node's [share](Self::share), which lacks some channels: the id that each of its channels has
    /// in the whole model, followed by the first id that is unused.
    pub channel_ids: Option<Vec<ChannelId>>,
}

impl Setup {
    /// The node that runs an actor.
    pub fn home(&self, actor: ActorId) -> NodeId {
        self.placement[actor as usize]
    }

    /// The part of the setup that one node needs. It lacks the channels that have no end on that node, and
    /// the parameters of other nodes' actors.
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
            settings: vec![ActorSettings::default()],
            name: whole.name.clone(),
            params: whole.params.clone(),
            groups: whole.groups.clone(),
            port_names: whole.port_names.clone(),
            mapping: whole.mapping.clone(),
            group_constraints: whole.group_constraints.clone(),
            modules: whole.modules.clone(),
            details: whole.details.clone(),
            trace: whole.trace.clone(),
            schedule: whole.schedule.clone(),
            costs: whole.costs.clone(),
            warnings: Default::default(),
            about: String::new(),
            unit: String::new(),
            requirements: Vec::new(),
            tasks: Vec::new(),
            chains: Vec::new(),
            ..*whole
        };
        for (actor, spec) in (0..).zip(&whole.actors) {
            if self.home(actor) == node {
                model.add_actor(spec.group, spec.index, &whole.settings_of(actor).params, None);
            } else {
                model.actors.push(ActorSpec { settings: 0, ..*spec });
            }
        }
        Self { model: Arc::new(model), channel_ids: Some(ids), ..self.clone() }
    }
}
