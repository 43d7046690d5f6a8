//! Checks the contents of what nodes send, before the director acts on it.
//!
//! Decoding shows only that a message has the right types. These checks cover what the ladder, the
//! schedulers and the outcome take for granted: that ids are in range, that time does not jump, and that
//! sizes are bounded. They cannot tell a wrong value from a right one.

use std::ops::RangeInclusive;

use tryst_common::model::{ActorId, ChannelKind, Model};
use tryst_common::results::{Closing, End, OutputItem};
use tryst_common::time::{END_OF_TIME, Ticks};
use tryst_common::waits::{Cause, Waits};
use tryst_common::wire::{Change, LadderInput, Proposed, Report};

/// The error says what is wrong with the message.
pub type Checked = Result<(), &'static str>;

#[inline]
pub fn require(holds: bool, problem: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(problem) }
}

#[inline]
fn actors(model: &Model, ids: impl IntoIterator<Item = ActorId>) -> Checked {
    let exist = ids.into_iter().all(|actor| (actor as usize) < model.actors.len());
    require(exist, "it names an actor that does not exist")
}

#[inline]
pub fn output(model: &Model, items: &[OutputItem]) -> Checked {
    actors(model, items.iter().map(|item| item.actor))
}

/// `times` are the model times that a node can be at under the last command.
#[inline]
pub fn report(model: &Model, nodes: usize, times: &RangeInclusive<Ticks>, report: &Report) -> Checked {
    require(report.nodes.is_well_formed(nodes as u32), "it has a report from a node that does not exist")?;
    let instant = &report.status.instant;
    let is_possible = instant.is_reachable() && times.contains(&instant.time);
    require(is_possible, "it has a report from an instant that no node can be at")?;
    output(model, &report.output)?;
    report.status.ladder_input.as_deref().map_or(Ok(()), |input| ladder_input(model, input))
}

fn ladder_input(model: &Model, input: &LadderInput) -> Checked {
    // The partners that a contender names are only looked up among the other contenders.
    actors(model, input.contenders.iter().map(|contender| contender.chooser.id))?;
    for (actor, proposed) in &input.proposals {
        actors(model, [*actor])?;
        proposed.as_ref().map_or(Ok(()), proposal)?;
    }
    for queued in &input.changes {
        actors(model, [queued.actor])?;
        require(model.group_of(queued.actor).rewires, "it changes the topology for an actor that may not")?;
        if let Change::Connect { kind, .. } = queued.change {
            require(is_possible_channel(kind), "it asks for a channel that cannot exist")?;
        }
    }
    actors(model, input.firing.iter().copied())?;
    actors(model, input.holds.iter().map(|&(composite, _)| composite))?;
    actors(model, input.failure.as_ref().map(|failure| failure.actor))?;
    match input.end {
        None | Some(End::Stopped | End::Iterations) => Ok(()),
        Some(End::Error) => require(input.failure.is_some(), "it reports a failure without a cause"),
        Some(_) => Err("it reports an end that only the coordinator can declare"),
    }
}

fn is_possible_channel(kind: ChannelKind) -> bool {
    match kind {
        ChannelKind::Rendezvous => true,
        ChannelKind::Buffer { capacity } => capacity > 0,
        ChannelKind::Link { .. } => !kind.is_impossible_link(),
    }
}

fn proposal(proposed: &Proposed) -> Checked {
    for event in &proposed.events {
        let is_possible = event.not_before <= END_OF_TIME && event.job.carry.is_well_formed();
        require(is_possible, "it proposes an event at a time that cannot be")?;
    }
    let Some(rules) = &proposed.rules else { return Ok(()) };
    // A resource proposes `FIRE_BEGIN` and `FIRE_END`.
    require(proposed.events.len() == 2 && rules.is_well_formed(), "it describes a resource that cannot exist")
}

pub fn closing(model: &Model, closing: &Closing) -> Checked {
    require(closing.time <= END_OF_TIME, "it ends the run after the end of time")?;
    output(model, &closing.output)?;
    for (actor, _, statistic) in &closing.stats {
        actors(model, [*actor])?;
        require(statistic.is_well_formed(), "it has a statistic whose parts do not fit together")?;
    }
    actors(model, closing.warnings.iter().chain(&closing.finish_errors).map(|&(actor, _)| actor))?;
    actors(model, closing.unmapped.iter().map(|&(actor, _)| actor))?;
    actors(model, closing.seconds.iter().map(|&(actor, _)| actor))?;
    let channels_exist =
        closing.traffic.iter().all(|&(channel, _)| (channel as usize) < model.channels.len());
    require(channels_exist, "it names a channel that does not exist")?;
    waits(model, &closing.waits)
}

fn waits(model: &Model, all: &Waits) -> Checked {
    for wait in &all.waits {
        let partners = wait.conditions.iter().filter_map(|condition| match condition.cause {
            Cause::Ready(actor) | Cause::Actor(actor) | Cause::Rendezvous { partner: actor, .. } => {
                Some(actor)
            }
            Cause::Task(_) | Cause::Signal | Cause::Ticket(_) | Cause::Inside => None,
        });
        actors(model, partners.chain([wait.actor]))?;
    }
    actors(model, all.supplies.iter().filter_map(|supply| supply.server))
}
