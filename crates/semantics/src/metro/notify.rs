//! The last step of an iteration: it turns the meetings that take place into decisions for the nodes.

use std::mem::take;

use tryst_common::mapping::RETRY;
use tryst_common::model::{ActorId, Model};
use tryst_common::value::Value;
use tryst_common::wire::{Decision, Notification};

use super::jobs::Handover;
use super::pool::Candidate;
use super::proposal::Place;
use super::solver::Meeting;
use super::{Metro, Status};

/// An event that is to be notified.
#[derive(Clone, Copy)]
struct Member<'a> {
    place: Place,
    /// Its meeting, and its position there.
    candidate: &'a Candidate,
    position: usize,
    /// The greatest Lamport stamp in the meeting.
    stamp: u64,
    /// Whether some event in the meeting serves, so that no member spends its own cost.
    is_served: bool,
    /// What a scheduler has for the task, if the meeting begins or ends a job.
    handover: Option<Handover>,
}

impl Metro {
    /// Notifies the events of these meetings, and closes their proposals. Says whether there were any.
    pub(super) fn notify(
        &mut self,
        model: &Model,
        taken: &[Candidate],
        decide: &mut impl FnMut(ActorId, Decision),
    ) -> bool {
        let members = self.members_in_order(taken);
        if !self.unshown.is_empty() {
            self.show_new_proposals(&members);
        }
        if members.is_empty() {
            return false;
        }
        self.iterations += 1;
        let by_actor = || members.chunk_by(|a, b| a.place.actor == b.place.actor);
        for own in by_actor() {
            let actor = own[0].place.actor;
            let mut events = Vec::with_capacity(own.len());
            let mut stamp = 0;
            for member in own {
                let meeting = Meeting { model, pool: &self.pool, candidate: member.candidate };
                let notification = notification(meeting, member);
                if let Some(id) = self.pool.open[actor].ids[member.place.position as usize] {
                    self.pool.mapping.note_meeting(id, notification.partner);
                }
                self.transitions.push((self.iterations, actor, notification.event.clone(), Status::Notified));
                stamp = stamp.max(member.stamp);
                events.push(notification);
            }
            if self.pool.open[actor].is_resource {
                self.jobs.report(actor, decide);
            } else {
                decide(actor, Decision::Notify { actor, stamp, events });
            }
        }
        // Only now can proposals go, since each notification reads its partner's.
        for place in by_actor().map(|own| own[0].place) {
            if !self.pool.open[place.actor].is_resource {
                self.jobs.withdraw(&mut self.pool, place.actor, Some(place));
                self.pool.withdraw(model, place.actor);
            }
        }
        self.pool.release_held_back();
        self.priority.release();
        self.exclusion.wake(&mut self.pool);
        true
    }

    /// The events of these meetings, by actor and then as each actor proposed them.
    fn members_in_order<'a>(&mut self, taken: &'a [Candidate]) -> Vec<Member<'a>> {
        let pool = &self.pool;
        let mut members = Vec::with_capacity(2 * taken.len());
        for candidate in taken {
            let places = &candidate.members[..];
            let stamp = places.iter().map(|place| pool.open[place.actor].proposed.stamp).max().unwrap_or(0);
            let is_served = places.iter().any(|&place| pool.event(place).serves);
            let handover = self.jobs.hand_over(pool, candidate);
            let member =
                |(position, &place)| Member { place, candidate, position, stamp, is_served, handover };
            members.extend(places.iter().enumerate().map(member));
        }
        members.sort_unstable_by_key(|member| member.place);
        members
    }

    /// For `print_debug`: lists each new event as proposed, and then as waiting unless it is `notified`.
    fn show_new_proposals(&mut self, notified: &[Member]) {
        let is_notified = |place| notified.binary_search_by_key(&place, |member| member.place).is_ok();
        let mut actors = take(&mut self.unshown);
        actors.sort_unstable();
        for status in [Status::Proposed, Status::Waiting] {
            for &actor in &actors {
                let Some(open) = self.pool.open.get(actor) else { continue };
                for (position, event) in (0..).zip(&open.proposed.events) {
                    let has_status = status == Status::Proposed || !is_notified(Place { actor, position });
                    if has_status && event.name != RETRY {
                        self.transitions.push((self.iterations + 1, actor, event.name.clone(), status));
                    }
                }
            }
        }
    }
}

/// What one event of a meeting is told. The first event's partner is the second, and every other's is the
/// first. Each gets its partner's value, except that the first of more than two gets all the others' as a list.
fn notification(meeting: Meeting, member: &Member) -> Notification {
    let Meeting { pool, candidate, .. } = meeting;
    let places = &candidate.members[..];
    let value_at = |&place: &Place| pool.event(place).value.clone();
    let partner = Some(usize::from(member.position == 0)).filter(|&partner| partner < places.len());
    let meets_resource = || partner.is_some_and(|partner| pool.open[places[partner].actor].is_resource);
    let handover = member.handover.filter(|_| meets_resource());
    let value = match partner {
        _ if let Some(account) = handover.and_then(|handover| handover.account) => {
            Value::list([account.preemptions.into(), account.migrations.into(), account.blocked as i64])
        }
        None => Value::Nil,
        Some(_) if member.position == 0 && places.len() > 2 => Value::list(places[1..].iter().map(value_at)),
        Some(partner) => value_at(&places[partner]),
    };
    Notification {
        event: pool.event(member.place).name.clone(),
        position: member.place.position,
        partner: partner.map(|partner| places[partner].actor),
        task: handover.and_then(|handover| handover.ended_task),
        carry: handover.map(|handover| handover.carry),
        value,
        partners_terms: partner.and_then(|partner| meeting.terms(partner)),
        charge: if member.is_served { None } else { meeting.terms(member.position) },
    }
}
