//! The first two solvers of the chain: the mapping, which finds the meetings that could take place, and
//! time, which drops those that are not due.

use std::mem::take;

use smallvec::{SmallVec, smallvec};
use tryst_common::choice::Policy;
use tryst_common::mapping::Matching;
use tryst_common::model::{ActorId, Model};

use super::mapping::{ConstraintId, EventId, MappedEvent};
use super::pool::{Candidate, Pool};
use super::proposal::{OpenProposal, Place};

/// Lists the meetings that involve a fresh proposal and are due, sorted, in `candidates`, which must be empty.
/// Afterwards no proposal is fresh.
#[inline]
pub fn find_meetings(model: &Model, pool: &mut Pool, candidates: &mut Vec<Candidate>) {
    let mut fresh = take(&mut pool.fresh);
    if fresh.len() > 1 {
        fresh.sort_unstable();
        fresh.dedup();
    }
    fresh.retain(|&actor| pool.enqueue_if_due(model, actor));
    pool.searches += 1;
    for &actor in &fresh {
        let open = &pool.open[actor];
        for position in 0..open.ids.len() as u32 {
            list_meetings(model, pool, open, Place { actor, position }, candidates);
        }
        open.listed_in.set(pool.searches);
    }
    // The list goes back empty, to keep its allocation.
    fresh.clear();
    pool.fresh = fresh;
    if !candidates.is_sorted_by(|a, b| a.line < b.line) {
        candidates.sort_unstable();
        candidates.dedup();
    }
}

/// The places at which a mapped event is proposed now.
fn places(pool: &Pool, id: EventId) -> impl Iterator<Item = Place> {
    let actor = pool.mapping.event(id).name.actor;
    let ids = (0..).zip(pool.open.get(actor).map_or(&[][..], |open| &open.ids));
    ids.filter(move |(_, own)| **own == Some(id)).map(move |(position, _)| Place { actor, position })
}

/// Whether a proposed event is willing to meet this actor.
fn accepts(pool: &Pool, place: Place, partner: ActorId) -> bool {
    pool.event(place).with.is_none_or(|wanted| wanted == partner)
}

/// Adds the meetings of one event of the proposal `open` that are due. The pool makes a proposal fresh again when
/// one of its events falls due.
#[inline]
fn list_meetings(
    model: &Model,
    pool: &Pool,
    open: &OpenProposal,
    own: Place,
    candidates: &mut Vec<Candidate>,
) {
    let event = &open.proposed.events[own.position as usize];
    let is_due = event.not_before <= pool.now;
    let id = open.ids[own.position as usize].filter(|&id| pool.mapping.event(id).needs_partner());
    let Some(id) = id else {
        if is_due && !event.mapped && event.with.is_none() {
            candidates.push(Candidate::new(None, smallvec![own], |_| open.is_resource));
        }
        return;
    };
    let mut pair_with = |other: Place, partner: &OpenProposal, line: ConstraintId| {
        let theirs = &partner.proposed.events[other.position as usize];
        if is_due && theirs.not_before <= pool.now && theirs.with.is_none_or(|wanted| wanted == own.actor) {
            let is_first = pool.mapping.first_actor(line) == own.actor;
            let members = SmallVec::from_buf(if is_first { [own, other] } else { [other, own] });
            let is_resource = |place| if place == own { open.is_resource } else { partner.is_resource };
            candidates.push(Candidate::new(Some(line), members, is_resource));
        }
    };
    let mapped = pool.mapping.event(id);
    let partners_to_ask = match event.with {
        Some(actor) => pool.mapping.partners_in(id, actor),
        None if mapped.is_hub => {
            let serves_in_queue_order = model.matching == Matching::Fair
                && open.proposed.policy == Policy::Fair
                && !pool.has_user_solvers
                && model.schedule.is_none();
            let heads = pool.hub_queues.heads(id, !serves_in_queue_order);
            heads.for_each(|(other, line)| pair_with(other, &pool.open[other.actor], line));
            // Other hubs join no queue.
            &mapped.hub_partners
        }
        None => &mapped.partners,
    };
    for &(partner, line) in partners_to_ask {
        let MappedEvent { name, is_hub, .. } = pool.mapping.event(partner);
        let Some(other) = pool.open.get(name.actor) else { continue };
        // A partner that this search has been through has listed the pair already, unless it is a hub.
        if !is_hub && other.listed_in.get() == pool.searches {
            continue;
        }
        for (position, &id) in other.ids.iter().enumerate() {
            if id == Some(partner) {
                pair_with(Place { actor: name.actor, position: position as u32 }, other, line);
            }
        }
    }
    for (events, line) in &mapped.multiway_lines {
        if let Some(members) = multiway_members(pool, events) {
            candidates.push(Candidate::new(Some(*line), members, |place| pool.open[place.actor].is_resource));
        }
    }
}

/// Where each event of a multiway line is proposed, if all of them are due and willing to meet.
fn multiway_members(pool: &Pool, events: &[EventId]) -> Option<SmallVec<[Place; 2]>> {
    let is_willing = |place| events.iter().any(|&id| accepts(pool, place, pool.mapping.event(id).name.actor));
    let find = |&id: &EventId| places(pool, id).find(|&place| pool.is_due(place) && is_willing(place));
    // The last is the likeliest to be missing, so the search starts there.
    let mut members: SmallVec<_> = events.iter().rev().map(find).collect::<Option<_>>()?;
    members.reverse();
    Some(members)
}
