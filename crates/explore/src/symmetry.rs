//! Finds the actors of a `count` that are interchangeable. States that differ only in which of them is where are one.

use std::ops::Range;

use tryst_common::habits::{GroupHabit, Habit, Habits};
use tryst_common::model::{ActorId, ChannelKind, Model, PortId, PortRef};

/// One of an actor's channels, as that actor sees it: its own port, the far end, and the kind.
type Wire = (PortId, PortRef, ChannelKind);

/// Gives the actors of each group whose members have the same parameters and the same channels to the same ports, do
/// not know who they are, and are not told apart by their neighbours.
pub fn interchangeable(model: &Model, habits: Habits) -> Vec<Range<ActorId>> {
    let is_ruled_out = habits.has(Habit::HasPrecedence) || habits.has(Habit::DrawsRandomly);
    if is_ruled_out || model.groups.iter().any(|group| group.rewires) {
        return Vec::new();
    }
    let mut wires: Vec<Vec<Wire>> = vec![Vec::new(); model.actors.len()];
    for channel in &model.channels {
        for (own, far) in [(channel.from, channel.to), (channel.to, channel.from)] {
            wires[own.actor as usize].push((own.port, far, channel.kind));
        }
    }
    // The sort is stable, and so keeps each port's channels in the order of their numbers.
    wires.iter_mut().for_each(|own| own.sort_by_key(|&(port, ..)| port));

    let mut found: Vec<Range<ActorId>> = Vec::new();
    let mut first = 0;
    for members in model.actors.chunk_by(|one, other| one.group == other.group) {
        let actors = first..first + members.len() as ActorId;
        first = actors.end;
        let own = &wires[actors.start as usize];
        let is_alike = |actor: ActorId| {
            wires[actor as usize] == *own
                && model.settings_of(actor).params == model.settings_of(actors.start).params
        };
        let is_blind = |(_, far, _): &Wire| {
            !habits.group_has(model.actor(far.actor).group, GroupHabit::TellsChannelsApart)
                && !found.iter().chain([&actors]).any(|range| range.contains(&far.actor))
        };
        if members.len() > 1
            && !habits.group_has(members[0].group, GroupHabit::HasIdentity)
            && actors.clone().all(is_alike)
            && own.iter().all(is_blind)
        {
            found.push(actors);
        }
    }
    found
}
