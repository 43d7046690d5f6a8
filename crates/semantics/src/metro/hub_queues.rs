//! Queues of the events that wait for each hub, so that an iteration's cost does not grow with their number.
//!
//! A *hub* is an event with many partners, such as the `FIRE_BEGIN` of a script that serves a thousand
//! clients. Simple waiting events that have the same partners differ only in their order, and no more of them
//! can be notified at once than they have partners. So a hub has a queue for each such class of events, and
//! a search looks only at the head of each.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::mapping::Rule;
use tryst_common::model::{ActorId, Model};
use tryst_common::terms::{Term, figure};
use tryst_common::time::InstantKey;

use super::mapping::{ConstraintId, EventId, MOST_PLAIN_PARTNERS, MappedEvent, Mapping};
use super::proposal::{OpenProposal, Place, Urgency, urgency};

/// What the events in one queue have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Class {
    partners: SmallVec<[EventId; 4]>,
    /// The actor that they insist on meeting.
    with: Option<ActorId>,
    /// The `priority:` line that they are all on. It alone decides their order.
    ranked_by: Option<ConstraintId>,
}

/// An event in a queue. The fields are in the order that they sort by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Waiter {
    urgency: Urgency,
    since: InstantKey,
    tie: u64,
    place: Place,
    /// The line that joins it to the hub.
    line: ConstraintId,
}

/// All that is needed to take an event out of a queue again.
pub struct QueueEntry {
    hub: EventId,
    class: Option<Class>,
    waiter: Waiter,
}

impl QueueEntry {
    /// Whether a `priority:` line orders its queue.
    pub fn is_ranked(&self) -> bool {
        self.class.as_ref().is_some_and(|class| class.ranked_by.is_some())
    }
}

/// The queues, by hub and by class. The events for which no other can stand have the class `None`.
#[derive(Default)]
pub struct HubQueues(FxHashMap<EventId, FxHashMap<Option<Class>, BTreeSet<Waiter>>>);

impl HubQueues {
    /// Queues each event of a proposal at every hub that it could meet.
    pub fn add(
        &mut self,
        model: &Model,
        mapping: &Mapping,
        actor: ActorId,
        open: &OpenProposal,
    ) -> Vec<QueueEntry> {
        let proposed = &open.proposed;
        let mut entries = Vec::new();
        for ((position, event), id) in (0..).zip(&proposed.events).zip(&open.ids) {
            let Some(mapped) = id.map(|id| mapping.event(id)) else { continue };
            if mapped.is_hub || mapped.hub_partners.is_empty() {
                continue;
            }
            let urgency_on = |line| urgency(mapping, Some(line), || figure(&event.terms, Term::Priority));
            let first_urgency = urgency_on(mapped.partners[0].1);
            let rank = rank_of(model, mapping, mapped);
            let is_simple = proposed.events.len() == 1
                && event.not_before <= proposed.since.time
                && mapped.multiway_lines.is_empty()
                && (mapped.rules.is_empty() || rank.is_some())
                && event.job.firing_priority.is_none()
                && mapped.partners.iter().all(|&(_, line)| urgency_on(line) == first_urgency);
            let class = is_simple.then(|| Class {
                partners: mapped.partners.iter().map(|&(partner, _)| partner).collect(),
                with: event.with,
                ranked_by: rank.map(|(line, _)| line),
            });
            let urgency = rank.map_or(first_urgency, |(_, position)| Reverse(-i128::from(position)));
            for &(hub, line) in &mapped.hub_partners {
                if event.with.is_none_or(|wanted| wanted == mapping.event(hub).name.actor) {
                    let place = Place { actor, position };
                    let waiter = Waiter { urgency, since: proposed.since, tie: proposed.tie, place, line };
                    self.0.entry(hub).or_default().entry(class.clone()).or_default().insert(waiter);
                    entries.push(QueueEntry { hub, class: class.clone(), waiter });
                }
            }
        }
        entries
    }

    pub fn remove(&mut self, QueueEntry { hub, class, waiter }: QueueEntry) {
        let Some(queues) = self.0.get_mut(&hub) else { return };
        let Some(queue) = queues.get_mut(&class) else { return };
        if queue.remove(&waiter) && queue.is_empty() {
            queues.remove(&class);
            // Going through a hash table costs its capacity, not its length.
            if queues.capacity() > 8 * queues.len() + 32 {
                queues.shrink_to_fit();
            }
        }
    }

    /// The events that could meet a hub in this iteration, each with the line that joins the two.
    ///
    /// With `whole_queues` it gives every event, except those that a `priority:` line puts behind others.
    pub fn heads(&self, hub: EventId, whole_queues: bool) -> impl Iterator<Item = (Place, ConstraintId)> {
        let queues = self.0.get(&hub).into_iter().flatten();
        let waiters = queues.flat_map(move |(class, queue)| {
            queue.iter().take(match class {
                // The priority solver holds the second back, which makes the hub fresh again for the rest.
                Some(Class { ranked_by: Some(_), .. }) => 2,
                Some(_) if !whole_queues => MOST_PLAIN_PARTNERS + 1,
                _ => usize::MAX,
            })
        });
        waiters.map(|waiter| (waiter.place, waiter.line))
    }
}

/// If one `priority:` line is the only rule on an event's meetings: that line, and the event's position there.
fn rank_of(model: &Model, mapping: &Mapping, event: &MappedEvent) -> Option<(ConstraintId, u32)> {
    let [(line, position)] = event.rules[..] else { return None };
    let are_partners_free =
        event.partners.iter().all(|&(partner, _)| mapping.event(partner).rules.is_empty());
    (model.mapping[line as usize].rule == Rule::Priority && are_partners_free).then_some((line, position))
}
