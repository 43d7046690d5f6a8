//! The mapping's constraints, indexed by event.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tryst_common::mapping::{Constraint, END_SUFFIX, EventRef, FIRE_BEGIN, FIRE_END, Name, Rule};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, Model};

/// How many of an actor's event names are kept, to suggest the one that was meant.
const REMEMBERED: usize = 64;
/// An event with more partners than this is a hub: it finds those that wait without asking each.
pub const FEW: usize = 8;

/// A position in [`Mapping::events`].
pub type EventId = u32;
/// A position in the model's mapping.
pub type Line = u32;

type Partner = (EventId, Line);

pub struct MappedEvent {
    pub name: EventRef,
    /// From the lines of two events, in their order.
    pub partners: Vec<(EventId, Line)>,
    /// The lines that it shares with several others at once, each with its events.
    pub parties: Vec<(Arc<[EventId]>, Line)>,
    /// The other lines that name it, each with its position there.
    pub rules: SmallVec<[(Line, u32); 1]>,
    pub is_hub: bool,
    pub hub_partners: Vec<(EventId, Line)>,
    /// Someone outside its actor's composite can hold it up.
    pub leads_outside: bool,
    /// It can meet a resource that has a scheduler.
    pub is_scheduled: bool,
    /// The actor that it last met.
    pub last_partner: Option<ActorId>,
    /// If it ends something, and once it has been proposed: the event that begins that.
    beginning: Option<EventId>,
    was_proposed: bool,
}

impl MappedEvent {
    pub fn needs_partner(&self) -> bool {
        !self.partners.is_empty() || !self.parties.is_empty()
    }
}

#[derive(Default)]
pub struct Mapping {
    pub events: Vec<MappedEvent>,
    ids: FxHashMap<EventRef, EventId>,
    /// An event's partners among one actor's events.
    partners_in: FxHashMap<(EventId, ActorId), SmallVec<[Partner; 1]>>,
    /// Names proposed by each actor that the mapping mentions.
    proposed: FxHashMap<ActorId, Vec<(Name, Option<EventId>)>>,
    /// Some line is an exclusion or a priority.
    pub has_rules: bool,
    known_lines: usize,
}

impl Mapping {
    pub fn new(model: &Model) -> Self {
        let mut mapping = Self::default();
        mapping.add_lines(model);
        // Those that created actors can join must be hubs from the start.
        for line in model.open_lines.iter().filter(|_| model.groups.iter().any(|group| group.rewires)) {
            let hub = mapping.intern(&line.constraint.events[1 - line.position]);
            mapping.events[hub as usize].is_hub = true;
        }
        mapping.events.iter_mut().for_each(|event| event.is_hub |= event.partners.len() > FEW);
        mapping.list_hub_partners(0);
        mapping
    }

    /// Takes in the lines that have come with created actors.
    pub fn extend(&mut self, model: &Model) {
        let known = self.events.len();
        self.add_lines(model);
        self.list_hub_partners(known);
    }

    fn list_hub_partners(&mut self, first: usize) {
        for id in first..self.events.len() {
            let hubs = self.events[id].partners.iter().filter(|(partner, _)| self.event(*partner).is_hub);
            self.events[id].hub_partners = hubs.copied().collect();
        }
    }

    fn add_lines(&mut self, model: &Model) {
        for (line, constraint) in (0..).zip(&model.mapping).skip(self.known_lines) {
            self.add_line(model, line, constraint);
        }
        self.known_lines = model.mapping.len();
    }

    fn add_line(&mut self, model: &Model, line: Line, Constraint { rule, events, .. }: &Constraint) {
        let ids: Arc<[EventId]> = events.iter().map(|event| self.intern(event)).collect();
        let csp_composite = |event: &EventRef| model.group_of(event.actor).csp_composite;
        let crosses = events.iter().any(|event| csp_composite(event) != csp_composite(&events[0]));
        let schedules = |event: &EventRef| model.group_of(event.actor).schedules;
        let has_scheduler = *rule == Rule::Together && events.iter().any(schedules);
        self.has_rules |= *rule != Rule::Together;
        for (position, &id) in ids.iter().enumerate() {
            let event = &mut self.events[id as usize];
            event.leads_outside |= crosses;
            event.is_scheduled |= has_scheduler && !schedules(&events[position]);
            match (rule, ids.len()) {
                (Rule::Together, 2) => {
                    let partner = ids[1 - position];
                    let known = self.partners_in.entry((id, events[1 - position].actor)).or_default();
                    if known.iter().all(|&(other, _)| other != partner) {
                        known.push((partner, line));
                        event.partners.push((partner, line));
                    }
                }
                (Rule::Together, _) => event.parties.push((ids.clone(), line)),
                _ => event.rules.push((line, position as u32)),
            }
        }
    }

    fn intern(&mut self, name: &EventRef) -> EventId {
        *self.ids.entry(name.clone()).or_insert_with(|| {
            self.proposed.entry(name.actor).or_default();
            self.events.push(MappedEvent {
                name: name.clone(),
                partners: Vec::new(),
                parties: Vec::new(),
                rules: SmallVec::new(),
                is_hub: false,
                hub_partners: Vec::new(),
                leads_outside: false,
                is_scheduled: false,
                last_partner: None,
                beginning: None,
                was_proposed: false,
            });
            self.events.len() as EventId - 1
        })
    }

    pub fn event(&self, id: EventId) -> &MappedEvent {
        &self.events[id as usize]
    }

    /// Notes that an event is proposed, and finds it if it is in a constraint.
    pub fn propose(&mut self, actor: ActorId, event: &Name) -> Option<EventId> {
        let names = self.proposed.get_mut(&actor)?;
        let known = names.iter().find(|(name, _)| name == event);
        if let Some(&(_, id @ Some(_))) = known {
            return id;
        }
        let find = |event: &str| self.ids.get(&EventRef { actor, event: event.into() }).copied();
        let id = find(event);
        if known.is_none() && names.len() < REMEMBERED {
            names.push((event.clone(), id));
        }
        let beginning = if **event == *FIRE_END { Some(FIRE_BEGIN) } else { event.strip_suffix(END_SUFFIX) };
        let mapped = &mut self.events[id? as usize];
        (mapped.was_proposed, mapped.beginning) = (true, beginning.and_then(find));
        id
    }

    #[inline]
    pub fn partners_in(&self, event: EventId, actor: ActorId) -> &[(EventId, Line)] {
        match &self.event(event).partners[..] {
            only @ [(partner, _)] if self.event(*partner).name.actor == actor => only,
            _ => self.partners_in.get(&(event, actor)).map_or(&[], |partners| partners),
        }
    }

    /// For an event that ends something: the actor that its beginning met, if a line lets it go back there.
    pub fn began_with(&self, id: EventId) -> Option<ActorId> {
        let partner = self.event(self.event(id).beginning?).last_partner;
        partner.filter(|&partner| !self.partners_in(id, partner).is_empty())
    }

    /// A script's events cannot be checked before the run, so a slip in one shows only now.
    pub fn never_proposed(
        &self,
        model: &Model,
        is_own: impl Fn(ActorId) -> bool,
    ) -> impl Iterator<Item = (EventId, String)> {
        (0..)
            .zip(&self.events)
            .filter(move |(_, event)| !event.was_proposed && is_own(event.name.actor))
            .filter_map(|(id, MappedEvent { name, partners, parties, rules, .. })| {
                let group = model.group_of(name.actor);
                let is_checked = !matches!(group.behaviour, Behaviour::Script(_)) && group.ports.is_some();
                let lines = partners
                    .iter()
                    .map(|pair| pair.1)
                    .chain(parties.iter().map(|party| party.1))
                    .chain(rules.iter().map(|rule| rule.0));
                let line = lines.min().filter(|_| !is_checked && !name.event.ends_with(END_SUFFIX))?;
                let (actor, proposed) =
                    (model.name(name.actor), self.proposed[&name.actor].iter().map(|(event, _)| &**event));
                let hint = match (mistake::nearest(&name.event, proposed.clone()), mistake::list(proposed)) {
                    (Some(near), _) => format!("did you mean `{actor}.{near}`?"),
                    (None, none) if none.is_empty() => format!("`{actor}` proposed nothing"),
                    (None, some) => format!("`{actor}` proposed {some}"),
                };
                Some((
                    id,
                    format!(
                        "{}: `{actor}.{}` was never proposed; {hint}",
                        model.mapping[line as usize].declared, name.event
                    ),
                ))
            })
    }
}
