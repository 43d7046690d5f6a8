//! The last step of an iteration: it turns the meetings that take place into decisions for the nodes.

use std::mem::take;

use tryst_common::mapping::Role;
use tryst_common::model::{ActorId, Model};
use tryst_common::terms::Term;
use tryst_common::value::Value;
use tryst_common::wire::{Charge, Decision, Notification, ProposedEvent};

use super::jobs::Handover;
use super::pool::Candidate;
use super::proposal::Place;
use super::solver::Meeting;
use super::{Metro, Status};

/// An event that is to be notified.
#[derive(Clone, Copy)]
pub(super) struct Member {
    place: Place,
    /// The position of its meeting among those that take place, and its own position in that meeting.
    meeting: u32,
    position: u32,
}

/// What the members of one meeting share.
pub(super) struct Shared {
    /// The greatest Lamport stamp in the meeting.
    stamp: u64,
    /// Whether some event in the meeting serves, so that no member spends its own cost.
    is_served: bool,
    /// What a scheduler has for the task, if the meeting begins or ends a job.
    handover: Option<Handover>,
}

impl Metro {
    /// Notifies the events of these meetings, and closes their proposals.
    #[inline]
    pub(super) fn notify(
        &mut self,
        model: &Model,
        taken: &[Candidate],
        decide: &mut impl FnMut(ActorId, Decision),
    ) {
        self.list_members(taken);
        if !self.unshown.is_empty() {
            self.show_new_proposals();
        }
        let Self { pool, jobs, members, shared, .. } = self;
        let by_actor = || members.chunk_by(|a, b| a.place.actor == b.place.actor);
        for own in by_actor() {
            let actor = own[0].place.actor;
            let is_resource = pool.open[actor].is_resource;
            let mut events = Vec::with_capacity(if is_resource { 0 } else { own.len() });
            let mut stamp = 0;
            for member in own {
                let (candidate, shared) = (&taken[member.meeting as usize], &shared[member.meeting as usize]);
                let open = &pool.open[actor];
                let event = &open.proposed.events[member.place.position as usize];
                self.events += u64::from(event.role != Role::Retry);
                if self.lists_events {
                    self.transitions.push((self.iterations + 1, actor, event.name.clone(), Status::Notified));
                }
                if is_resource {
                    continue;
                }
                let notification = notification(Meeting { model, pool, candidate }, member, event, shared);
                if let Some(id) = open.ids[member.place.position as usize] {
                    pool.mapping.note_meeting(id, notification.partner);
                }
                stamp = stamp.max(shared.stamp);
                events.push(notification);
            }
            if is_resource {
                jobs.report(actor, decide);
            } else {
                decide(actor, Decision::Notify { actor, stamp, events });
            }
        }
        // Only now can proposals go, since each notification reads its partner's.
        for place in by_actor().map(|own| own[0].place) {
            if !pool.open[place.actor].is_resource {
                jobs.withdraw(pool, place.actor, Some(place));
                pool.withdraw(model, place.actor);
            }
        }
    }

    /// Lists the events of these meetings, by actor and then as each actor proposed them.
    #[inline]
    fn list_members(&mut self, taken: &[Candidate]) {
        self.members.clear();
        self.shared.clear();
        for (meeting, candidate) in taken.iter().enumerate() {
            let (mut stamp, mut is_served) = (0, false);
            for (position, &place) in candidate.members.iter().enumerate() {
                let proposed = &self.pool.open[place.actor].proposed;
                stamp = stamp.max(proposed.stamp);
                is_served |= proposed.events[place.position as usize].serves;
                self.members.push(Member { place, meeting: meeting as u32, position: position as u32 });
            }
            self.shared.push(Shared {
                stamp,
                is_served,
                handover: self.jobs.hand_over(&self.pool, candidate),
            });
        }
        self.members.sort_unstable_by_key(|member| member.place.as_word());
    }

    /// For `print_debug`: lists each new event as proposed, and then as waiting unless it is notified.
    fn show_new_proposals(&mut self) {
        let is_notified = |place| self.members.binary_search_by_key(&place, |member| member.place).is_ok();
        let mut actors = take(&mut self.unshown);
        actors.sort_unstable();
        for status in [Status::Proposed, Status::Waiting] {
            for &actor in &actors {
                let Some(open) = self.pool.open.get(actor) else { continue };
                for (position, event) in (0..).zip(&open.proposed.events) {
                    let has_status = status == Status::Proposed || !is_notified(Place { actor, position });
                    if has_status && event.role != Role::Retry {
                        self.transitions.push((self.iterations + 1, actor, event.name.clone(), status));
                    }
                }
            }
        }
    }
}

/// What one event of a meeting is told. The first event's partner is the second, and every other's is the
/// first. Each gets its partner's value, except that the first of more than two gets all the others' as a list.
#[inline(always)]
fn notification(meeting: Meeting, member: &Member, event: &ProposedEvent, shared: &Shared) -> Notification {
    let Meeting { pool, candidate, .. } = meeting;
    let places = &candidate.members[..];
    let value_at = |&place: &Place| pool.event(place).value.clone();
    let partner = Some(usize::from(member.position == 0)).filter(|&partner| partner < places.len());
    let meets_resource = || partner.is_some_and(|partner| pool.open[places[partner].actor].is_resource);
    let handover = shared.handover.filter(|_| meets_resource());
    let value = match partner {
        _ if let Some(account) = handover.and_then(|handover| handover.account) => {
            Value::list([account.preemptions.into(), account.migrations.into(), account.blocked as i64])
        }
        None => Value::Nil,
        Some(_) if member.position == 0 && places.len() > 2 => Value::list(places[1..].iter().map(value_at)),
        Some(partner) => value_at(&places[partner]),
    };
    let charge = || {
        let terms = meeting.terms(member.position as usize);
        Charge { time: terms.get(Term::Time), energy: terms.get(Term::Energy) }
    };
    Notification {
        event: event.name.clone(),
        position: member.place.position,
        partner: partner.map(|partner| places[partner].actor),
        task: handover.and_then(|handover| handover.ended_task),
        carry: handover.map(|handover| handover.carry),
        value,
        partners_terms: partner.and_then(|partner| meeting.terms(partner).merged()),
        charge: if shared.is_served { Charge::default() } else { charge() },
    }
}
