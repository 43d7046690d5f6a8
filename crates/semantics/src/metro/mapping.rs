//! The mapping's constraints, indexed by event.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tryst_common::mapping::{Constraint, END_SUFFIX, EventRef, FIRE_BEGIN, FIRE_END, Name, Role, Rule};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, Model};
use tryst_common::saved::{Pieces, Subject};
use tryst_common::sparse::SparseTable;
use tryst_common::terms::Terms;
use tryst_common::wire::ProposedEvent;

/// How many of an actor's event names are kept, to suggest the one that was meant.
const REMEMBERED_NAMES: usize = 64;
/// An event with more partners than this is a *hub*. It finds the partners that wait in its queues, without
/// asking each.
pub const MOST_PLAIN_PARTNERS: usize = 8;

/// An event that the mapping names, as its position in [`Mapping::events`].
pub type EventId = u32;
/// A line of the mapping, as the position of its constraint in [`Model::mapping`].
pub type ConstraintId = u32;

/// An event that another can meet, and the line that joins the two.
type Partner = (EventId, ConstraintId);

/// All that the mapping says of one event.
pub struct MappedEvent {
    pub name: EventRef,
    /// Its partners on lines of two events, in the order of those lines.
    pub partners: Vec<(EventId, ConstraintId)>,
    /// The lines on which it meets several others at once, each with all its events.
    pub multiway_lines: Vec<(Arc<[EventId]>, ConstraintId)>,
    /// The `exclusive:` and `priority:` lines that name it, each with its position there.
    pub rules: SmallVec<[(ConstraintId, u32); 1]>,
    pub is_hub: bool,
    /// Those of its `partners` that are hubs.
    pub hub_partners: Vec<(EventId, ConstraintId)>,
    /// It shares a line with an actor outside its own actor's composite, which can thus hold it up.
    pub leads_outside: bool,
    /// It can meet a resource that has a scheduler.
    pub is_scheduled: bool,
    /// The actor that it last met.
    last_partner: Option<ActorId>,
    /// For a `FIRE_END` or an `e.end` that has been proposed: the event that it ends.
    beginning: Option<EventId>,
    pub was_proposed: bool,
    /// For an event that has been proposed: the `FIRE_END` or the `e.end` that ends it, if the mapping names that.
    pub ending: Option<EventId>,
}

/// A name that an actor has proposed.
#[derive(Serialize, Deserialize)]
struct Known {
    name: Name,
    role: Role,
    id: Option<EventId>,
}

/// What is looked up of a line for each of its meetings.
struct Line {
    first_actor: ActorId,
    attributes: Option<Box<Terms>>,
}

impl MappedEvent {
    /// Whether a line makes it meet other events, so that it cannot be notified alone.
    pub fn needs_partner(&self) -> bool {
        !self.partners.is_empty() || !self.multiway_lines.is_empty()
    }

    fn first_line(&self) -> Option<ConstraintId> {
        let pairs = self.partners.iter().map(|&(_, line)| line);
        let multiway = self.multiway_lines.iter().map(|&(_, line)| line);
        pairs.chain(multiway).chain(self.rules.iter().map(|&(line, _)| line)).min()
    }
}

#[derive(Default)]
pub struct Mapping {
    events: Vec<MappedEvent>,
    ids: FxHashMap<EventRef, EventId>,
    /// By event and actor: the event's partners among that actor's events.
    partners_in: FxHashMap<(EventId, ActorId), SmallVec<[Partner; 1]>>,
    /// For each actor that the mapping names: the first few names that it has proposed, with their ids.
    proposed: SparseTable<ActorId, Vec<Known>>,
    /// Whether there is any `exclusive:` or `priority:` line.
    pub has_rules: bool,
    pub has_hubs: bool,
    /// The model's lines that are indexed.
    lines: Vec<Line>,
}

impl Mapping {
    pub fn new(model: &Model) -> Self {
        let mut mapping = Self::default();
        mapping.add_lines(model);
        // An event cannot become a hub later, so any that created actors could meet is one from the start.
        if model.groups.iter().any(|group| group.rewires) {
            for line in &model.group_constraints {
                let hub = mapping.intern(&line.constraint.events[1 - line.position]);
                mapping.events[hub as usize].is_hub = true;
            }
        }
        for event in &mut mapping.events {
            // A resource is searched from only as it starts. Its scheduler has the queue of those that wait.
            let has_scheduler = model.group_of(event.name.actor).schedules;
            event.is_hub = !has_scheduler && (event.is_hub || event.partners.len() > MOST_PLAIN_PARTNERS);
        }
        mapping.has_hubs = mapping.events.iter().any(|event| event.is_hub);
        mapping.list_hub_partners(0);
        mapping
    }

    /// Takes in the lines that have come with created actors.
    pub fn extend(&mut self, model: &Model) {
        let known = self.events.len();
        self.add_lines(model);
        self.list_hub_partners(known);
    }

    /// Fills in `hub_partners` for the events from the id `first` on.
    fn list_hub_partners(&mut self, first: usize) {
        for id in first..self.events.len() {
            let hubs = self.events[id].partners.iter().filter(|(partner, _)| self.event(*partner).is_hub);
            self.events[id].hub_partners = hubs.copied().collect();
        }
    }

    fn add_lines(&mut self, model: &Model) {
        for (line, constraint) in (0..).zip(&model.mapping).skip(self.lines.len()) {
            self.add_line(model, line, constraint);
            let attributes = constraint.terms.as_ref().map(|table| Box::new(Terms::of_table(table)));
            let first_actor = constraint.events.first().map_or(0, |event| event.actor);
            self.lines.push(Line { first_actor, attributes });
        }
    }

    fn add_line(&mut self, model: &Model, line: ConstraintId, Constraint { rule, events, .. }: &Constraint) {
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
                (Rule::Together, _) => event.multiway_lines.push((ids.clone(), line)),
                _ => event.rules.push((line, position as u32)),
            }
        }
    }

    fn intern(&mut self, name: &EventRef) -> EventId {
        *self.ids.entry(name.clone()).or_insert_with(|| {
            // What was found for the actor's names may no longer hold, so they are looked up anew.
            self.proposed.entry(name.actor).retain(|known| known.id.is_none() && known.name != name.event);
            self.events.push(MappedEvent {
                name: name.clone(),
                partners: Vec::new(),
                multiway_lines: Vec::new(),
                rules: SmallVec::new(),
                is_hub: false,
                hub_partners: Vec::new(),
                leads_outside: false,
                is_scheduled: false,
                last_partner: None,
                beginning: None,
                was_proposed: false,
                ending: None,
            });
            self.events.len() as EventId - 1
        })
    }

    #[inline]
    pub fn event(&self, id: EventId) -> &MappedEvent {
        &self.events[id as usize]
    }

    /// The actor whose event a line names first.
    #[inline]
    pub fn first_actor(&self, line: ConstraintId) -> ActorId {
        self.lines[line as usize].first_actor
    }

    /// The attributes that are written on a line.
    #[inline]
    pub fn attributes(&self, line: Option<ConstraintId>) -> Option<&Terms> {
        self.lines[line? as usize].attributes.as_deref()
    }

    /// Notes that an actor proposes an event, and gives its id if the mapping names it.
    #[inline]
    pub fn propose(&mut self, actor: ActorId, event: &ProposedEvent) -> Option<EventId> {
        let is_named_by_role = matches!(event.role, Role::FireBegin | Role::FireEnd);
        let is_it =
            |known: &&Known| known.role == event.role && (is_named_by_role || known.name == event.name);
        match self.proposed.get(actor)?.iter().find(is_it) {
            Some(known) => known.id,
            None => self.propose_new(actor, &event.name),
        }
    }

    #[inline(never)]
    fn propose_new(&mut self, actor: ActorId, event: &Name) -> Option<EventId> {
        let find = |event: &str| self.ids.get(&EventRef { actor, event: event.into() }).copied();
        let id = find(event);
        let names = self.proposed.entry(actor);
        if names.len() < REMEMBERED_NAMES {
            names.push(Known { name: event.clone(), role: Role::of(event), id });
        }
        let beginning = if event == FIRE_END { Some(FIRE_BEGIN) } else { event.strip_suffix(END_SUFFIX) };
        let mapped = &mut self.events[id? as usize];
        mapped.was_proposed = true;
        mapped.beginning = beginning.and_then(find);
        mapped.ending =
            if event == FIRE_BEGIN { find(FIRE_END) } else { find(&format!("{event}{END_SUFFIX}")) };
        id
    }

    /// Notes that an event has been notified, and whom it met.
    pub fn note_meeting(&mut self, id: EventId, partner: Option<ActorId>) {
        self.events[id as usize].last_partner = partner;
    }

    /// An event's partners among the events of one actor.
    #[inline]
    pub fn partners_in(&self, event: EventId, actor: ActorId) -> &[(EventId, ConstraintId)] {
        match &self.event(event).partners[..] {
            only @ [(partner, _)] if self.event(*partner).name.actor == actor => only,
            _ => self.partners_in.get(&(event, actor)).map_or(&[], |partners| partners),
        }
    }

    /// For an event that ends another: the actor which that other last met, if a line lets this one meet it
    /// too.
    #[inline]
    pub fn began_with(&self, id: EventId) -> Option<ActorId> {
        let partner = self.event(self.event(id).beginning?).last_partner;
        partner.filter(|&partner| !self.partners_in(id, partner).is_empty())
    }

    /// A warning for each mapped event that was never proposed, among the actors for which `is_own` holds.
    /// A script's events cannot be checked before the run, so a misspelt one shows only now.
    pub fn never_proposed(
        &self,
        model: &Model,
        is_own: impl Fn(ActorId) -> bool,
    ) -> impl Iterator<Item = (EventId, String)> {
        let unproposed =
            (0..).zip(&self.events).filter(move |(_, event)| !event.was_proposed && is_own(event.name.actor));
        unproposed.filter_map(|(id, event)| Some((id, self.warning_for(model, event)?)))
    }

    fn warning_for(&self, model: &Model, event: &MappedEvent) -> Option<String> {
        let name = &event.name;
        let group = model.group_of(name.actor);
        let was_checked_by_loader =
            !matches!(group.behaviour, Behaviour::Script(_) | Behaviour::Python(_)) && group.ports.is_some();
        if was_checked_by_loader || name.event.ends_with(END_SUFFIX) {
            return None;
        }
        let declared = &model.mapping[event.first_line()? as usize].declared;
        let actor = model.name(name.actor);
        let proposed = self.proposed[name.actor].iter().map(|known| &*known.name);
        let hint = match (mistake::nearest(&name.event, proposed.clone()), mistake::list(proposed)) {
            (Some(near), _) => format!("did you mean `{actor}.{near}`?"),
            (None, none) if none.is_empty() => format!("`{actor}` proposed nothing"),
            (None, some) => format!("`{actor}` proposed {some}"),
        };
        Some(format!("{declared}: `{actor}.{}` was never proposed; {hint}", name.event))
    }
}

/// Checkpoints, which hold what the mapping has learnt from proposals and meetings.
impl Mapping {
    pub fn save(&self, pieces: &mut Pieces) -> Result<()> {
        for (id, event) in self.events.iter().enumerate().filter(|(_, event)| event.was_proposed) {
            let learnt = (id, event.last_partner, event.beginning, event.ending);
            pieces.add(Subject::MappedEvent, event.name.actor, &learnt)?;
        }
        let mut proposers = self.proposed.iter().filter(|(_, names)| !names.is_empty());
        proposers.try_for_each(|(actor, names)| pieces.add(Subject::ProposedNames, actor, names))
    }

    pub fn restore(&mut self, pieces: &Pieces) -> Result<()> {
        pieces.each(Subject::MappedEvent, |_, (id, last_partner, beginning, ending): (usize, _, _, _)| {
            let event = &mut self.events[id];
            event.was_proposed = true;
            event.last_partner = last_partner;
            event.beginning = beginning;
            event.ending = ending;
        })?;
        pieces.each(Subject::ProposedNames, |actor, names| *self.proposed.entry(actor) = names)
    }
}
