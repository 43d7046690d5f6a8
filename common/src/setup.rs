//! A model as it is placed on nodes, and one node's share of that.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::edit::Edit;
use crate::model::{ActorId, ActorSettings, ActorSpec, ChannelId, ChannelSpec, Model, NodeId};
use crate::results::End;
use crate::rungs::Instant;
use crate::saved::{SavedRun, SavedShare};
use crate::time::Ticks;

/// What the director and the nodes of a run start from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The model.
    pub model: Arc<Model>,
    /// How many nodes run it.
    pub nodes: u32,
    /// How many workers those are in. If there are more nodes, worker `n % workers` runs node `n` on a thread.
    pub workers: u32,
    /// The node that runs each actor.
    pub placement: Arc<Vec<NodeId>>,
    /// How the nodes run apart, if they are islands. If not, they keep in step at every instant.
    pub islands: Option<Islands>,
    /// Whether to measure the wall time that each actor takes.
    pub profiles: bool,
    /// Whether to measure the wall time that solvers take, for monitoring. That slows them.
    pub times_solvers: bool,
    /// Only in a node's [share](Self::share), which lacks some channels: the id that each of its channels has
    /// in the whole model, followed by the first id that is unused.
    pub channel_ids: Option<Vec<ChannelId>>,
    /// The state from which the run goes on, unless it starts at time 0.
    pub saved: Option<Arc<SavedRun>>,
    /// The run halts for a checkpoint once all work up to this time is done.
    pub pause_after: Option<Ticks>,
}

/// A time on the scale that all islands share: an island's own model time, plus its lag.
pub type SharedTime = u128;

/// How far islands can run apart.
///
/// An island that gets values over a short link runs behind the one that sends them, by its *lag*. On the shared
/// scale that makes the link longer, so that none takes less than the lookahead.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Islands {
    /// The least shared time in which one island can act on another.
    pub lookahead: Ticks,
    /// Each island's lag. It is empty if none has any.
    pub lags: Arc<[Ticks]>,
    /// Whether every island stays behind those that may call `stop()`, and so cannot pass the instant of that.
    pub follows_stops: bool,
    /// How and when the run ends, if an earlier pass over it has found that.
    pub known_end: Option<(End, Instant)>,
    /// Whether islands put each notified event into their output. If not, they only count them.
    pub lists_events: bool,
}

impl Islands {
    /// How far an island runs behind the shared scale.
    #[inline]
    pub fn lag(&self, node: NodeId) -> SharedTime {
        self.lags.get(node as usize).copied().unwrap_or(0).into()
    }

    /// An island's time on the shared scale.
    #[inline]
    pub fn shared_time(&self, node: NodeId, time: Ticks) -> SharedTime {
        SharedTime::from(time) + self.lag(node)
    }

    /// A shared time as an island's own, or the nearest that there is.
    #[inline]
    pub fn own_time(&self, node: NodeId, time: SharedTime) -> Ticks {
        time.saturating_sub(self.lag(node)).try_into().unwrap_or(Ticks::MAX)
    }
}

/// Whether all these actors' homes are the same.
pub fn is_on_one_node(homes: &[NodeId]) -> bool {
    homes.iter().all(|&home| home == homes[0])
}

impl Setup {
    /// Says whether the run's observer takes notified events. Islands are faster if they need not list them.
    pub fn list_events(&mut self, is_wanted: bool) {
        if let Some(islands) = &mut self.islands {
            islands.lists_events = is_wanted || self.model.print_trace;
        }
    }

    /// Whether the actors are on more than one node.
    pub fn is_spread(&self) -> bool {
        self.nodes > 1 && !is_on_one_node(&self.placement)
    }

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
            python_modules: whole.python_modules.clone(),
            details: whole.details.clone(),
            trace: whole.trace.clone(),
            schedule: whole.schedule.clone(),
            costs: whole.costs.clone(),
            warnings: Default::default(),
            about: String::new(),
            properties: whole.properties.clone(),
            link_flaws: whole.link_flaws.clone(),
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
        let saved = self.saved.as_ref().map(|saved| Arc::new(self.share_saved(saved, node)));
        Self { model: Arc::new(model), channel_ids: Some(ids), saved, ..self.clone() }
    }

    fn share_saved(&self, saved: &SavedRun, node: NodeId) -> SavedRun {
        let mut homes = self.placement.to_vec();
        for edit in self.edits_of(saved) {
            if let Edit::Create { home, .. } = edit {
                homes.push(home);
            }
        }
        let pieces = saved.share.pieces.of_actors(|actor| homes.get(actor as usize) == Some(&node));
        let share = SavedShare { pieces, totals: saved.share.totals.clone(), tally: saved.share.tally };
        SavedRun { edits: saved.edits.clone(), monitor: Vec::new(), share, ..*saved }
    }

    /// The topology changes of a saved run, with each created actor on the node that it has in this setup.
    pub fn edits_of(&self, saved: &SavedRun) -> impl Iterator<Item = Edit> {
        let mut actors = self.model.actors.len() as ActorId;
        saved.edits.iter().cloned().map(move |mut edit| {
            if let Edit::Create { group, home, .. } = &mut edit {
                *home = self.model.home_of_created(*group, actors, self.nodes);
                actors += 1;
            }
            edit
        })
    }
}
