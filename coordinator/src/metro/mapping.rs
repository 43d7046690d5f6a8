//! The mapping's constraints, indexed by event.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::mistake;
use tryst_common::model::{ActorId, EventRef, Model};

/// How many of an actor's unmapped event names are kept, to suggest the one that was meant.
const REMEMBERED: usize = 64;

/// A position in [`Mapping::events`].
pub type EventId = u32;

pub struct MappedEvent {
    pub name: EventRef,
    /// Each partner with the constraint that names it, in the mapping's order.
    pub partners: Vec<(EventId, u32)>,
    was_proposed: bool,
}

#[derive(Default)]
pub struct Mapping {
    pub events: Vec<MappedEvent>,
    ids: FxHashMap<EventRef, EventId>,
    /// Each event with each actor that has a partner for it.
    reaches: FxHashSet<(EventId, ActorId)>,
    /// Names proposed by each actor that the mapping mentions.
    proposed: FxHashMap<ActorId, Vec<Arc<str>>>,
}

impl Mapping {
    pub fn new(model: &Model) -> Self {
        let (mut mapping, mut pairs) = (Self::default(), FxHashSet::default());
        for (line, constraint) in (0..).zip(&model.mapping) {
            let [a, b] = constraint.events.each_ref().map(|event| mapping.intern(event));
            for (event, partner) in [(a, b), (b, a)].into_iter().filter(|&pair| pairs.insert(pair)) {
                mapping.events[event as usize].partners.push((partner, line));
                mapping.reaches.insert((event, mapping.events[partner as usize].name.actor));
            }
        }
        mapping
    }

    fn intern(&mut self, name: &EventRef) -> EventId {
        *self.ids.entry(name.clone()).or_insert_with(|| {
            self.proposed.entry(name.actor).or_default();
            self.events.push(MappedEvent { name: name.clone(), partners: Vec::new(), was_proposed: false });
            self.events.len() as EventId - 1
        })
    }

    pub fn event(&self, id: EventId) -> &MappedEvent {
        &self.events[id as usize]
    }

    /// Notes that an event is proposed, and finds it if it is in a constraint.
    pub fn propose(&mut self, actor: ActorId, event: &Arc<str>) -> Option<EventId> {
        let names = self.proposed.get_mut(&actor)?;
        if names.len() < REMEMBERED && !names.contains(event) {
            names.push(event.clone());
        }
        let id = *self.ids.get(&EventRef { actor, event: event.clone() })?;
        self.events[id as usize].was_proposed = true;
        Some(id)
    }

    pub fn reaches(&self, event: EventId, actor: ActorId) -> bool {
        self.reaches.contains(&(event, actor))
    }

    /// A script's events cannot be checked before the run, so a slip in one shows only now.
    pub fn never_proposed<'a>(&'a self, model: &'a Model) -> impl Iterator<Item = String> + 'a {
        self.events.iter().filter(|event| !event.was_proposed).map(
            |MappedEvent { name, partners, .. }| {
                let (actor, declared) =
                    (&model.actor(name.actor).name, &model.mapping[partners[0].1 as usize].declared);
                let proposed = self.proposed[&name.actor].iter().map(|event| &**event);
                let hint = match (mistake::nearest(&name.event, proposed.clone()), mistake::list(proposed)) {
                    (Some(near), _) => format!("did you mean `{actor}.{near}`?"),
                    (None, none) if none.is_empty() => format!("`{actor}` proposed nothing"),
                    (None, some) => format!("`{actor}` proposed {some}"),
                };
                format!("{declared}: `{actor}.{}` was never proposed; {hint}", name.event)
            },
        )
    }
}
