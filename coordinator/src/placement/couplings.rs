//! What couples actors to each other, and so makes it costly to put them on different nodes.

use tryst_common::model::{ActorId, ChannelKind, Group, Model, NodeId};
use tryst_common::time::Ticks;

/// A part of the model through which one actor acts on another.
#[derive(Clone, Copy)]
pub struct Coupling {
    pub actors: [ActorId; 2],
    pub cause: Cause,
    pub slack: Slack,
}

#[derive(Clone, Copy)]
pub enum Cause {
    /// The channel at this position in the model.
    Channel(usize),
    /// The constraint at this position in the model's mapping.
    Constraint(usize),
    /// The second actor is inside the first, which is a composite with a director.
    CspComposite,
}

/// How far apart a coupling lets its actors run. The tightest sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slack {
    /// Each waits for the other.
    None,
    /// Values stream without a wait for each, but the nodes still share every instant.
    Buffer,
    /// The nodes can be this far apart in time.
    Link(Ticks),
}

pub fn couplings(model: &Model) -> impl Iterator<Item = Coupling> + Clone {
    let channels = model.channels.iter().enumerate().map(|(position, channel)| Coupling {
        actors: [channel.from.actor, channel.to.actor],
        cause: Cause::Channel(position),
        slack: match channel.kind {
            ChannelKind::Rendezvous => Slack::None,
            ChannelKind::Buffer { .. } => Slack::Buffer,
            ChannelKind::Link { latency, .. } => Slack::Link(latency.exact().least_ticks()),
        },
    });
    let tight = |actors, cause| Coupling { actors, cause, slack: Slack::None };
    let constraints = model.mapping.iter().enumerate().flat_map(move |(position, constraint)| {
        let pairs = constraint.events.windows(2);
        pairs.map(move |pair| tight([pair[0].actor, pair[1].actor], Cause::Constraint(position)))
    });
    let actors = 0..model.actors.len() as ActorId;
    let insides = actors.filter_map(move |actor| {
        Some(tight([model.group_of(actor).csp_composite?, actor], Cause::CspComposite))
    });
    channels.chain(constraints).chain(insides)
}

/// The tightest coupling between actors on different nodes, if there is any. `homes` has each actor's node.
pub fn tightest_cut(model: &Model, homes: &[NodeId]) -> Option<Coupling> {
    couplings(model)
        .filter(|coupling| homes[coupling.actors[0] as usize] != homes[coupling.actors[1] as usize])
        .min_by_key(|coupling| coupling.slack)
}

/// Says in words what can act on the whole run at any instant, and how to be rid of it. While there is such
/// a thing, nodes cannot be islands.
pub fn global_obstacle(model: &Model) -> Option<String> {
    if let Some(Group { name, declared, .. }) = model.groups.iter().find(|group| group.rewires) {
        return Some(format!(
            "`{name}` has `rewires = true` ({declared}); declare the whole topology instead"
        ));
    }
    let obstacle = if model.schedule.is_some() {
        "a schedule orders all its choices"
    } else if model.print_debug {
        "`print_debug` is on; turn it off"
    } else {
        return None;
    };
    Some(obstacle.to_owned())
}
