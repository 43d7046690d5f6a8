//! Who waits for each hub, so that an iteration's cost does not grow with a queue's length.
//!
//! Plain waiters that have the same partners differ only in their order, and no more of them can be
//! notified than they have partners. So the first few of each such class stand for it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::mapping::{Rule, term};
use tryst_common::model::{ActorId, Model};
use tryst_common::time::InstantKey;

use super::board::{Open, Place, Urgency, urgency};
use super::mapping::{EventId, FEW, Line, MappedEvent, Mapping};

/// What its members have in common. `None` is for the waiters that no other can stand for.
type Class = Option<Likeness>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Likeness {
    partners: SmallVec<[EventId; 4]>,
    /// The actor that they insist on.
    with: Option<ActorId>,
    /// The `priority:` line that they are on. It alone decides among them.
    ranked_by: Option<Line>,
}

type Turn = (Urgency, InstantKey, u64, Place, Line);

pub struct Seat {
    hub: EventId,
    class: Class,
    turn: Turn,
}

impl Seat {
    pub fn is_ranked(&self) -> bool {
        self.class.as_ref().is_some_and(|class| class.ranked_by.is_some())
    }
}

#[derive(Default)]
pub struct Crowds(FxHashMap<EventId, FxHashMap<Class, BTreeSet<Turn>>>);

impl Crowds {
    pub fn join(&mut self, model: &Model, mapping: &Mapping, actor: ActorId, open: &Open) -> Vec<Seat> {
        let (mut seats, proposed) = (Vec::new(), &open.proposed);
        for ((position, event), id) in (0..).zip(&proposed.events).zip(&open.ids) {
            let Some(mapped) = id
                .map(|id| mapping.event(id))
                .filter(|mapped| !mapped.is_hub && !mapped.hub_partners.is_empty())
            else {
                continue;
            };
            let urgency_on = |line| urgency(model, Some(line), || term(&event.terms, "priority"));
            let own = urgency_on(mapped.partners[0].1);
            let rank = rank_of(model, mapping, mapped);
            let is_plain = proposed.events.len() == 1
                && event.not_before <= proposed.since.time
                && mapped.parties.is_empty()
                && (mapped.rules.is_empty() || rank.is_some())
                && event.job.firing_priority.is_none()
                && mapped.partners.iter().all(|&(_, line)| urgency_on(line) == own);
            let class = is_plain.then(|| Likeness {
                partners: mapped.partners.iter().map(|&(partner, _)| partner).collect(),
                with: event.with,
                ranked_by: rank.map(|(line, _)| line),
            });
            let order = rank.map_or(own, |(_, position)| Reverse(-i128::from(position)));
            for &(hub, line) in &mapped.hub_partners {
                if event.with.is_none_or(|wanted| wanted == mapping.event(hub).name.actor) {
                    let turn = (order, proposed.since, proposed.tie, (actor, position), line);
                    self.0.entry(hub).or_default().entry(class.clone()).or_default().insert(turn);
                    seats.push(Seat { hub, class: class.clone(), turn });
                }
            }
        }
        seats
    }

    pub fn leave(&mut self, Seat { hub, class, turn }: Seat) {
        let Some(classes) = self.0.get_mut(&hub) else { return };
        if classes.get_mut(&class).is_some_and(|turns| turns.remove(&turn) && turns.is_empty()) {
            classes.remove(&class);
            // Going through a table costs its capacity.
            if classes.capacity() > 8 * classes.len() + 32 {
                classes.shrink_to_fit();
            }
        }
    }

    /// The waiters that could meet a hub in this iteration, or with `everyone` all that are not outranked.
    /// A resource's scheduler sees even those.
    pub fn front(
        &self,
        hub: EventId,
        everyone: bool,
        is_resource: bool,
    ) -> impl Iterator<Item = (Place, Line)> {
        let classes = self.0.get(&hub).into_iter().flatten();
        let turns = classes.flat_map(move |(class, turns)| {
            turns.iter().take(match class {
                // The second is outranked, which has the hub come up again for the rest.
                Some(Likeness { ranked_by: Some(_), .. }) if !is_resource => 2,
                Some(_) if !everyone => FEW + 1,
                _ => usize::MAX,
            })
        });
        turns.map(|&(.., place, line)| (place, line))
    }
}

/// The line and the event's position there, if one `priority:` line is all the rules that its meetings are under.
fn rank_of(model: &Model, mapping: &Mapping, event: &MappedEvent) -> Option<(Line, u32)> {
    let [(line, position)] = event.rules[..] else { return None };
    let are_partners_free =
        event.partners.iter().all(|&(partner, _)| mapping.event(partner).rules.is_empty());
    (model.mapping[line as usize].rule == Rule::Priority && are_partners_free).then_some((line, position))
}
