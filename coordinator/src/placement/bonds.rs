//! What ties actors together, and what it costs to put them on different nodes.

use tryst_common::model::{ActorId, ChannelKind, Model, NodeId};
use tryst_common::time::Ticks;

#[derive(Clone, Copy)]
pub enum Cause {
    /// Positions in the model's channels and mapping.
    Channel(usize),
    Line(usize),
    /// The second actor is inside the first, a composite with a director.
    CspComposite,
}

#[derive(Clone, Copy)]
pub struct Bond {
    pub actors: [ActorId; 2],
    pub cause: Cause,
    pub slack: Slack,
}

/// How loosely a bond holds, from the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slack {
    None,
    Buffer,
    Link(Ticks),
}

pub fn bonds(model: &Model) -> impl Iterator<Item = Bond> + Clone {
    let channels = model.channels.iter().enumerate().map(|(position, channel)| Bond {
        actors: [channel.from.actor, channel.to.actor],
        cause: Cause::Channel(position),
        slack: match channel.kind {
            ChannelKind::Rendezvous => Slack::None,
            ChannelKind::Buffer { .. } => Slack::Buffer,
            ChannelKind::Link { latency } => Slack::Link(latency.exact().least_ticks()),
        },
    });
    let tight = |actors, cause| Bond { actors, cause, slack: Slack::None };
    let lines = model.mapping.iter().enumerate().flat_map(move |(position, line)| {
        line.events.windows(2).map(move |pair| tight([pair[0].actor, pair[1].actor], Cause::Line(position)))
    });
    let actors = 0..model.actors.len() as ActorId;
    let insides = actors.filter_map(move |actor| {
        Some(tight([model.group_of(actor).csp_composite?, actor], Cause::CspComposite))
    });
    channels.chain(lines).chain(insides)
}

/// The tightest of the bonds between nodes.
pub fn tightest_cut(model: &Model, homes: &[NodeId]) -> Option<Bond> {
    bonds(model)
        .filter(|bond| homes[bond.actors[0] as usize] != homes[bond.actors[1] as usize])
        .min_by_key(|bond| bond.slack)
}

/// What can act on the whole run at any instant, in words, and how to be rid of it. With only one node
/// in use, less stands in the way of that node's being an island.
pub fn global_obstacle(model: &Model, is_spread: bool) -> Option<String> {
    let flagged = model.groups.iter().find_map(|group| {
        let flag = if group.rewires { "rewires" } else { (group.stops && is_spread).then_some("stops")? };
        let cure = if group.rewires {
            "declare the whole topology instead"
        } else {
            "end the run with `stop_time` instead"
        };
        Some(format!("`{}` has `{flag} = true` ({}); {cure}", group.name, group.declared))
    });
    let limit = (model.iterations.is_some() && is_spread)
        .then_some("the model limits `iterations`; end the run with `stop_time` instead");
    let steered = model.schedule.as_ref().map(|_| "a schedule orders all its choices");
    flagged.or(limit
        .or(steered)
        .or(model.print_debug.then_some("`print_debug` is on; turn it off"))
        .map(str::to_owned))
}
