//! One open proposal, and the keys by which its events are named and ordered.

use std::cell::Cell;
use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::choice::Chooser;
use tryst_common::mapping::priority_rank;
use tryst_common::model::ActorId;
use tryst_common::terms::Term;
use tryst_common::time::InstantKey;
use tryst_common::wire::Proposed;

use super::mapping::{ConstraintId, EventId, Mapping};

/// Names a proposed event by where it is. An actor has at most one open proposal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub actor: ActorId,
    /// The event's position in the actor's proposal.
    pub position: u32,
}

impl Place {
    /// Both numbers in one, for hashing.
    pub fn as_word(self) -> u64 {
        u64::from(self.actor) << 32 | u64::from(self.position)
    }
}

/// A priority, as a key that sorts the highest first.
pub type Urgency = Reverse<i128>;

/// The priority that a line states, or else the one that `own` gives, or else 0.
#[inline]
pub fn urgency(mapping: &Mapping, line: Option<ConstraintId>, own: impl FnOnce() -> Option<f64>) -> Urgency {
    let stated = mapping.attributes(line).and_then(|attributes| attributes.get(Term::Priority));
    Reverse(priority_rank(stated.or_else(own).unwrap_or(0.0)))
}

/// A proposal that has been neither notified nor withdrawn.
pub struct OpenProposal {
    pub proposed: Proposed,
    /// It comes from a resource with a scheduler, and stays open when its events are notified.
    pub is_resource: bool,
    /// The id of each of its events, for those that the mapping names.
    pub ids: SmallVec<[Option<EventId>; 2]>,
    /// The number of the last search that has listed all its meetings, so that no partner lists them again.
    pub listed_in: Cell<u64>,
    /// The number of the last check for competing meetings that has come across it.
    pub seen_in: Cell<u64>,
    /// While meetings are being picked: how many of them it is in.
    pub meeting_count: Cell<u32>,
}

impl OpenProposal {
    #[inline]
    pub fn new(proposed: Proposed, ids: SmallVec<[Option<EventId>; 2]>) -> Self {
        let is_resource = proposed.rules.is_some();
        Self {
            proposed,
            is_resource,
            ids,
            listed_in: Cell::new(0),
            seen_in: Cell::new(0),
            meeting_count: Cell::new(0),
        }
    }

    /// Who chooses for one of its events: the whole proposal, or with `several` the event itself.
    pub fn chooser(&self, place: Place) -> Chooser<Place> {
        let Proposed { since, tie, policy, several, .. } = self.proposed;
        let id = if several { place } else { Place { position: 0, ..place } };
        Chooser { id, since, tie, policy }
    }

    /// Since when the event at this position has been ready, and its tie.
    pub fn readiness(&self, position: u32) -> (InstantKey, u64) {
        let due = InstantKey::at(self.proposed.events[position as usize].not_before);
        (self.proposed.since.max(due), self.proposed.tie.wrapping_add(position.into()))
    }
}
