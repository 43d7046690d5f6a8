//! The first two solvers of the chain: the mapping, which finds the meetings that could take place, and
//! time, which drops those that are not due.

use std::mem::take;

use smallvec::{SmallVec, smallvec};
use tryst_common::choice::Policy;
use tryst_common::mapping::Matching;
use tryst_common::model::{ActorId, Model};

use super::mapping::{ConstraintId, EventId, MappedEvent};
use super::pool::{Candidate, Pool};
use super::proposal::Place;

/// The meetings that involve a fresh proposal and are due, sorted. Afterwards no proposal is fresh.
pub fn find_meetings(model: &Model, pool: &mut Pool) -> Vec<Candidate> {
    let mut fresh = take(&mut pool.fresh);
    fresh.sort_unstable();
    fresh.dedup();
    fresh.retain(|&actor| pool.enqueue_if_due(model, actor));
    pool.searches += 1;
    let mut candidates = Vec::with_capacity(fresh.len().max(4));
    for actor in fresh.drain(..) {
        let open = &pool.open[actor];
        for position in 0..open.ids.len() as u32 {
            list_meetings(model, pool, Place { actor, position }, &mut candidates);
        }
        open.listed_in.set(pool.searches);
    }
    // The list goes back empty, to keep its allocation.
    pool.fresh = fresh;
    candidates.sort_unstable();
    candidates.dedup();
    // The pool makes a proposal fresh again when its event falls due.
    candidates.retain(|candidate| candidate.members.iter().all(|&place| pool.is_due(place)));
    candidates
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

/// Adds the meetings of one proposed event.
fn list_meetings(model: &Model, pool: &Pool, own: Place, candidates: &mut Vec<Candidate>) {
    let event = pool.event(own);
    let open = &pool.open[own.actor];
    let id = open.ids[own.position as usize].filter(|&id| pool.mapping.event(id).needs_partner());
    let Some(id) = id else {
        if !event.mapped && event.with.is_none() {
            candidates.push(Candidate { line: None, members: smallvec![own] });
        }
        return;
    };
    let mut pair_with = |other: Place, line: ConstraintId| {
        if accepts(pool, other, own.actor) {
            let is_first = model.mapping[line as usize].events[0].actor == own.actor;
            let members = SmallVec::from_buf(if is_first { [own, other] } else { [other, own] });
            candidates.push(Candidate { line: Some(line), members });
        }
    };
    let mapped = pool.mapping.event(id);
    let partners_to_ask = match event.with {
        Some(actor) => pool.mapping.partners_in(id, actor),
        None if mapped.is_hub => {
            let serves_in_queue_order = model.matching == Matching::Fair
                && open.proposed.policy == Policy::Fair
                && !open.is_resource
                && !pool.has_user_solvers
                && model.schedule.is_none();
            let heads = pool.hub_queues.heads(id, !serves_in_queue_order, open.is_resource);
            heads.for_each(|(other, line)| pair_with(other, line));
            // Other hubs join no queue.
            &mapped.hub_partners
        }
        None => &mapped.partners,
    };
    for &(partner, line) in partners_to_ask {
        let MappedEvent { name, is_hub, .. } = pool.mapping.event(partner);
        // A partner that this search has been through has listed the pair already, unless it is a hub.
        if pool.open.get(name.actor).is_some_and(|other| *is_hub || other.listed_in.get() != pool.searches) {
            places(pool, partner).for_each(|other| pair_with(other, line));
        }
    }
    for (events, line) in &mapped.multiway_lines {
        if let Some(members) = multiway_members(pool, events) {
            candidates.push(Candidate { line: Some(*line), members });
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
