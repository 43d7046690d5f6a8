//! The pool of open proposals, which knows which of them need looking at.
//!
//! An iteration leaves no meeting that could still take place. So each meeting in the next one involves
//! a *fresh* proposal: one that is new, has fallen due, or was held back by a solver. Searching from
//! those alone keeps an iteration's cost independent of how many proposals wait.

use std::cell::Cell;
use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::mapping::{Matching, Role};
use tryst_common::model::{ActorId, Model};
use tryst_common::rungs::earliest;
use tryst_common::saved::{Pieces, Subject};
use tryst_common::terms::{Term, figure};
use tryst_common::time::{InstantKey, Ticks};
use tryst_common::wire::{Proposed, ProposedEvent};

use super::hub_queues::{HubQueues, QueueEntry};
use super::mapping::{ConstraintId, MappedEvent, Mapping};
use super::proposal::{OpenProposal, Place, Urgency, urgency};

/// A meeting that could take place: proposed events that would be notified together.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Candidate {
    /// The line that joins the events, or `None` for one event that needs no partner.
    pub line: Option<ConstraintId>,
    /// The events, in the order of the line.
    pub members: SmallVec<[Place; 2]>,
    /// Its first event that is not a resource's.
    pub client: Option<Place>,
    /// The first resource that takes part with its `FIRE_BEGIN`, and the first that does with its `FIRE_END`.
    pub resources: [Option<ActorId>; 2],
}

impl Clone for Candidate {
    /// A derived clone would copy the members one by one.
    #[inline]
    fn clone(&self) -> Self {
        Self { members: SmallVec::from_slice(&self.members), ..*self }
    }
}

impl Candidate {
    #[inline]
    pub fn new(
        line: Option<ConstraintId>,
        members: SmallVec<[Place; 2]>,
        is_resource: impl Fn(Place) -> bool,
    ) -> Self {
        let (mut client, mut resources) = (None, [None; 2]);
        for &place in members.iter().rev() {
            match resources.get_mut(place.position as usize) {
                Some(first) if is_resource(place) => *first = Some(place.actor),
                _ => client = Some(place),
            }
        }
        Self { line, members, client, resources }
    }

    /// The actor of the first event. Making its proposal fresh brings the meeting up again.
    pub fn first_actor(&self) -> ActorId {
        self.members[0].actor
    }
}

/// Each actor's open proposal, if it has one.
#[derive(Default)]
pub struct OpenProposals(Vec<Option<Box<Pooled>>>);

/// An open proposal, with the pool's own notes on it.
struct Pooled {
    proposal: OpenProposal,
    /// Its entries in the queues of hubs. `None` until it is first due.
    queue_entries: Option<Vec<QueueEntry>>,
    /// Whether it counts as a hold on its actor's composite, whose firing it then keeps from ending.
    is_holding: bool,
}

impl OpenProposals {
    #[inline]
    pub fn get(&self, actor: ActorId) -> Option<&OpenProposal> {
        Some(&self.0.get(actor as usize)?.as_deref()?.proposal)
    }

    #[inline]
    fn pooled_mut(&mut self, actor: ActorId) -> Option<&mut Pooled> {
        self.0.get_mut(actor as usize)?.as_deref_mut()
    }

    #[inline]
    fn slot(&mut self, actor: ActorId) -> &mut Option<Box<Pooled>> {
        if self.0.len() <= actor as usize {
            self.0.resize_with(actor as usize + 1, || None);
        }
        &mut self.0[actor as usize]
    }
}

impl std::ops::Index<ActorId> for OpenProposals {
    type Output = OpenProposal;

    #[inline]
    fn index(&self, actor: ActorId) -> &OpenProposal {
        self.get(actor).expect("only open proposals meet")
    }
}

#[derive(Default)]
pub struct Pool {
    pub mapping: Mapping,
    pub open: OpenProposals,
    pub hub_queues: HubQueues,
    /// Counts the searches for meetings.
    pub searches: u64,
    /// Counts the checks for meetings that compete.
    pub contest_checks: Cell<u64>,
    /// The actors whose proposals the next search starts from.
    pub fresh: Vec<ActorId>,
    /// The actors whose proposals become fresh after the next iteration, or when time advances.
    pub held_back: Vec<ActorId>,
    /// When a user's solver wants to see the meetings again that it has held back.
    pub alarm: Option<Ticks>,
    /// When each event that is not due yet falls due, with its actor.
    timed: BTreeSet<(Ticks, ActorId)>,
    pub now: Ticks,
    /// A user's solver may hold back any meeting, so it must be shown every one. That rules out the
    /// shortcuts in which one proposal stands for others.
    pub has_user_solvers: bool,
    has_csp_composites: bool,
    /// Every actor's name, if there are user's solvers to show it to.
    pub names: Vec<String>,
    /// By composite: changes in the number of its holds, which the ladder has yet to take.
    pub hold_changes: Vec<(ActorId, i64)>,
}

impl Pool {
    pub fn new(model: &Model, has_user_solvers: bool) -> Self {
        let has_csp_composites = model.groups.iter().any(|group| group.csp_composite.is_some());
        let mapping = Mapping::new(model);
        let mut pool = Self { mapping, has_user_solvers, has_csp_composites, ..Self::default() };
        pool.learn_names(model);
        pool
    }

    /// Adds to [`Self::names`] the actors that it lacks.
    pub fn learn_names(&mut self, model: &Model) {
        if self.has_user_solvers {
            let unnamed = self.names.len()..model.actors.len();
            self.names.extend(unnamed.map(|actor| model.name(actor as ActorId)));
        }
    }

    #[inline]
    pub fn event(&self, place: Place) -> &ProposedEvent {
        &self.open[place.actor].proposed.events[place.position as usize]
    }

    /// What the mapping says of a proposed event, if it names it.
    #[inline]
    pub fn mapped(&self, place: Place) -> Option<&MappedEvent> {
        self.open[place.actor].ids[place.position as usize].map(|id| self.mapping.event(id))
    }

    #[inline]
    pub fn is_due(&self, place: Place) -> bool {
        self.event(place).not_before <= self.now
    }

    /// Since when a proposed event has been ready, and its tie.
    #[inline]
    pub fn readiness(&self, place: Place) -> (InstantKey, u64) {
        self.open[place.actor].readiness(place.position)
    }

    /// A meeting has the priority of its line, or else the highest of its events. An event that meets no
    /// other, such as a lock's, falls back on the priority of the firing that it is in.
    pub fn urgency(&self, candidate: &Candidate) -> Urgency {
        let priority_of = |&place: &Place| {
            let event = self.event(place);
            figure(&event.terms, Term::Priority)
                .or(event.job.firing_priority.filter(|_| candidate.line.is_none()))
        };
        urgency(&self.mapping, candidate.line, || {
            candidate.members.iter().filter_map(priority_of).reduce(f64::max)
        })
    }

    /// Whether the candidate is a proposal's only event, and one `exclusive:` or `priority:` line is all
    /// that can hold it back. Of the proposals that wait so for the same line, only the first need be
    /// looked at again.
    pub fn waits_only_for_rule(&self, model: &Model, candidate: &Candidate) -> bool {
        let place = candidate.members[0];
        candidate.line.is_none()
            && self.open[place.actor].proposed.events.len() == 1
            && self.mapped(place).is_some_and(|event| event.rules.len() == 1)
            // An event in a firing may also have to wait for a core, and must not hold up the rest.
            && self.event(place).job.firing_priority.is_none()
            && !self.has_user_solvers
            && model.schedule.is_none()
    }

    /// Whether the proposal that an actor made at that instant, with that tie, is still open.
    pub fn is_still_open(&self, actor: ActorId, since: InstantKey, tie: u64) -> bool {
        self.open.get(actor).is_some_and(|open| open.proposed.since == since && open.proposed.tie == tie)
    }

    /// Whether an actor's proposal is in a hub's queue that a `priority:` line orders.
    pub fn is_in_ranked_queue(&self, actor: ActorId) -> bool {
        let entries = self.open.0[actor as usize].iter().flat_map(|pooled| &pooled.queue_entries);
        entries.flatten().any(QueueEntry::is_ranked)
    }

    /// Opens a proposal. The actor must have no other.
    #[inline]
    pub fn propose(&mut self, model: &Model, actor: ActorId, mut proposed: Proposed) {
        let mut ids = SmallVec::new();
        for event in &mut proposed.events {
            let id = self.mapping.propose(actor, event);
            // A task offers its job's end to the actor that the beginning met, which may have no line for it.
            if let Some((id, partner)) = id.zip(event.with)
                && event.role == Role::Ending
                && self.mapping.partners_in(id, partner).is_empty()
            {
                event.with = None;
            }
            if model.matching == Matching::Fair && proposed.rules.is_none() {
                event.with = event.with.or_else(|| self.mapping.began_with(id?));
            }
            if event.not_before > self.now {
                self.timed.insert((event.not_before, actor));
            }
            ids.push(id);
        }
        let proposal = OpenProposal::new(proposed, ids);
        *self.open.slot(actor) = Some(Box::new(Pooled { proposal, queue_entries: None, is_holding: false }));
        if self.has_csp_composites {
            self.review_hold(model, actor);
        }
        self.fresh.push(actor);
    }

    /// Removes an actor's proposal, if it has one.
    pub fn withdraw(&mut self, model: &Model, actor: ActorId) {
        let Some(mut pooled) = self.open.slot(actor).take() else { return };
        for event in pooled.proposal.proposed.events.iter().filter(|event| event.not_before > self.now) {
            self.timed.remove(&(event.not_before, actor));
        }
        while let Some(entry) = pooled.queue_entries.as_mut().and_then(Vec::pop) {
            self.hub_queues.remove(entry);
        }
        if pooled.is_holding
            && let Some(composite) = model.group_of(actor).csp_composite
        {
            self.hold_changes.push((composite, -1));
        }
    }

    /// Says whether an actor proposes an event that is due. The first time that it does, its proposal
    /// joins the queues of the hubs that it could meet.
    #[inline]
    pub fn enqueue_if_due(&mut self, model: &Model, actor: ActorId) -> bool {
        let Some(Pooled { proposal, queue_entries, .. }) = self.open.pooled_mut(actor) else { return false };
        let is_due = proposal.proposed.events.iter().any(|event| event.not_before <= self.now);
        if is_due && self.mapping.has_hubs && queue_entries.is_none() {
            *queue_entries = Some(self.hub_queues.add(model, &self.mapping, actor, proposal));
        }
        is_due
    }

    /// Works out anew whether a proposal keeps its composite's firing from ending. It does while it waits
    /// for time, for a scheduler, or for work outside the composite, since none of those is a real deadlock.
    fn review_hold(&mut self, model: &Model, actor: ActorId) {
        let Some(composite) = model.group_of(actor).csp_composite else { return };
        let Some(pooled) = self.open.pooled_mut(actor) else { return };
        let OpenProposal { proposed, ids, .. } = &pooled.proposal;
        let is_timed =
            proposed.events.iter().any(|event| event.not_before > self.now || event.job.step.is_some());
        let mut mapped = ids.iter().flatten().map(|&id| self.mapping.event(id));
        let is_holding =
            is_timed || mapped.any(|event| event.is_scheduled || event.leads_outside && !proposed.idle);
        self.hold_changes.push((composite, i64::from(is_holding) - i64::from(pooled.is_holding)));
        pooled.is_holding = is_holding;
    }

    /// When the next timed event or alarm falls due.
    #[inline]
    pub fn wake(&self) -> Option<Ticks> {
        earliest(self.timed.first().map(|&(time, _)| time), self.alarm)
    }

    /// Moves time on, which makes fresh the proposals that fall due and those that were held back.
    #[inline]
    pub fn advance(&mut self, model: &Model, now: Ticks) {
        self.now = now;
        while let Some(&(time, actor)) = self.timed.first()
            && time <= now
        {
            self.timed.pop_first();
            self.fresh.push(actor);
            self.review_hold(model, actor);
        }
        self.release_held_back();
    }

    #[inline]
    pub fn release_held_back(&mut self) {
        self.alarm = None;
        if !self.held_back.is_empty() {
            self.fresh.append(&mut self.held_back);
        }
    }
}

/// Checkpoints. Between two model times no proposal is fresh.
impl Pool {
    pub fn save(&self, pieces: &mut Pieces) -> Result<()> {
        self.mapping.save(pieces)?;
        for (actor, pooled) in (0..).zip(&self.open.0) {
            if let Some(Pooled { proposal, queue_entries, .. }) = pooled.as_deref() {
                pieces.add(
                    Subject::Proposal,
                    actor,
                    &(&proposal.proposed, &proposal.ids, queue_entries.is_some()),
                )?;
            }
        }
        self.held_back.iter().try_for_each(|&actor| pieces.add(Subject::HeldBack, actor, &()))
    }

    pub fn restore(&mut self, model: &Model, pieces: &Pieces, now: Ticks) -> Result<()> {
        self.now = now;
        self.mapping.restore(pieces)?;
        pieces.each(Subject::Proposal, |actor, (proposed, ids, is_queued): (Proposed, _, bool)| {
            let coming = proposed.events.iter().map(|event| event.not_before).filter(|&time| time > now);
            self.timed.extend(coming.map(|time| (time, actor)));
            let proposal = OpenProposal::new(proposed, ids);
            let queue_entries =
                is_queued.then(|| self.hub_queues.add(model, &self.mapping, actor, &proposal));
            *self.open.slot(actor) = Some(Box::new(Pooled { proposal, queue_entries, is_holding: false }));
            self.review_hold(model, actor);
        })?;
        pieces.each(Subject::HeldBack, |actor, ()| self.held_back.push(actor))
    }
}
