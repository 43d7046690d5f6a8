//! A node's side of Metro II: what the mapping and the cost table say of its events, and what each process
//! has still to do once its events are notified.

mod annotator;

use std::mem::take;

use anyhow::{Result, anyhow, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use tryst_common::mapping::{END_SUFFIX, EventRef, FIRE_BEGIN, FIRE_END, Name, Role, Rule};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Model, TASK_KINDS};
use tryst_common::saved::{Reader, Writer};
use tryst_common::terms::EventTerms;
use tryst_common::value::Value;
use tryst_common::wire::Notification;

use self::annotator::{Annotator, Rows};
pub use self::annotator::{CostEvaluator, NewCostEvaluator};
use super::channels::Request;
use super::ids::Pid;
use super::support::SparseTable;

/// How many of an actor's events are kept as [`KnownEvent`]s. The rest are looked up at each proposal.
const MOST_KNOWN: usize = 16;

/// What was found out about one of an actor's events when it was first proposed.
#[derive(Clone)]
pub struct KnownEvent {
    pub name: Name,
    pub role: Role,
    pub rows: Rows,
}

/// Whether a mapping file could name the event.
fn can_be_mapped(name: &str) -> bool {
    !name.is_empty()
        && !name.contains(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '#' | '"' | '='))
}

/// What a process has still to do once its events are notified, before it runs on.
#[derive(Default, Serialize, Deserialize)]
struct FollowUp {
    notifications: Vec<Notification>,
    /// The `.end` events that it must propose, the next last.
    ends: Vec<Name>,
    /// It proposes one of those, whose notification its own code never sees.
    is_ending: bool,
    /// The send that its event stands for.
    send: Option<Request>,
    /// The ladder has taken its `FIRE_END` as proposed.
    is_whole_job: bool,
    /// Whether its `FIRE_END` has no cost, once that has been looked up.
    is_end_free: Option<bool>,
}

/// What a process does after a notification and its cost.
pub enum NextStep {
    /// It proposes this `.end` event.
    ProposeEnd(Name),
    /// It makes the send that its event stood for.
    Send(Request),
    /// It runs on.
    Resume,
}

/// The events of one node's actors.
pub struct Events {
    annotator: Annotator,
    /// This node's events that some line of the mapping names.
    constrained: FxHashSet<EventRef>,
    /// For each event whose `.end` some line names: the name of that end.
    ends: FxHashMap<EventRef, Name>,
    /// The actors that have such an event.
    actors_with_ends: SparseTable<ActorId, ()>,
    known: SparseTable<Pid, Vec<KnownEvent>>,
    /// For each event that can meet a resource with a scheduler: the first such resource, and the position
    /// of that line in the mapping.
    scheduled: FxHashMap<EventRef, (ActorId, usize)>,
    /// The events whose `time` no resource took, by group, each with the first actor that proposed it.
    unmapped: FxHashMap<(u32, Name), ActorId>,
    /// Every actor, by its full name. It is filled on first use.
    actors: FxHashMap<Name, ActorId>,
    /// A buffer for a partner's name, kept for its room.
    name: String,
    follow_ups: SparseTable<Pid, FollowUp>,
}

impl Events {
    pub fn new(model: &Model, new_evaluator: NewCostEvaluator, is_own: impl Fn(ActorId) -> bool) -> Self {
        let mut events = Self {
            annotator: Annotator::new(model, new_evaluator),
            constrained: FxHashSet::default(),
            ends: FxHashMap::default(),
            actors_with_ends: SparseTable::default(),
            known: SparseTable::default(),
            scheduled: FxHashMap::default(),
            unmapped: FxHashMap::default(),
            actors: FxHashMap::default(),
            name: String::new(),
            follow_ups: SparseTable::default(),
        };
        events.learn_mapping(model, 0, is_own);
        events
    }

    /// The model has gained an actor, and the lines of its mapping from `first_line` on.
    pub fn learn_actor(
        &mut self,
        model: &Model,
        actor: ActorId,
        first_line: usize,
        is_own: impl Fn(ActorId) -> bool,
    ) {
        if !self.actors.is_empty() {
            self.actors.insert(model.name(actor).into(), actor);
        }
        self.learn_mapping(model, first_line, is_own);
    }

    fn learn_mapping(&mut self, model: &Model, first_line: usize, is_own: impl Fn(ActorId) -> bool) {
        for (position, line) in model.mapping.iter().enumerate().skip(first_line) {
            let resource =
                line.events.iter().map(|event| event.actor).find(|&actor| model.group_of(actor).schedules);
            let resource = resource.filter(|_| line.rule == Rule::Together);
            for name in line.events.iter().filter(|name| is_own(name.actor)) {
                self.constrained.insert(name.clone());
                if let Some(beginning) = name.event.strip_suffix(END_SUFFIX) {
                    self.actors_with_ends.entry(name.actor);
                    self.ends
                        .insert(EventRef { actor: name.actor, event: beginning.into() }, name.event.clone());
                }
                if let Some(resource) = resource.filter(|&resource| resource != name.actor) {
                    self.scheduled.entry(name.clone()).or_insert((resource, position));
                }
            }
        }
    }

    /// Whether the mapping or the cost table names the event.
    #[inline]
    pub fn is_mapped(&self, model: &Model, actor: ActorId, event: &str) -> bool {
        let is_constrained = !self.constrained.is_empty()
            && self.constrained.contains(&EventRef { actor, event: event.into() });
        is_constrained || self.annotator.covers(model.actor(actor), event)
    }

    /// Checks the name of an event that a process proposes, and finds its rows in the cost table.
    #[inline(always)]
    pub fn look_up(&mut self, model: &Model, pid: Pid, actor: ActorId, name: &str) -> Result<KnownEvent> {
        match self.known.entry(pid).iter().find(|known| known.name == name) {
            Some(known) => Ok(known.clone()),
            None => self.look_up_new(model, pid, actor, name),
        }
    }

    #[inline(never)]
    fn look_up_new(&mut self, model: &Model, pid: Pid, actor: ActorId, name: &str) -> Result<KnownEvent> {
        ensure!(
            can_be_mapped(name),
            "{name:?} cannot name an event in a mapping file; use letters, digits and `_`"
        );
        let name = Name::new(name);
        let event =
            KnownEvent { role: Role::of(&name), rows: self.annotator.rows(model.actor(actor), &name), name };
        let known = self.known.entry(pid);
        if known.len() < MOST_KNOWN {
            known.reserve_exact(1);
            known.push(event.clone());
        }
        Ok(event)
    }

    /// The terms of an event's rows in the cost table, laid over its `own`.
    #[inline]
    pub fn with_costs(
        &mut self,
        model: &Model,
        actor: ActorId,
        rows: Rows,
        value: &Value,
        own: EventTerms,
    ) -> Result<EventTerms> {
        if rows == [None; 2] { Ok(own) } else { self.annotator.terms(model, actor, rows, value, own) }
    }

    /// The event that an actor waits for once this one is notified, if the mapping names one.
    #[inline]
    pub fn end_of(&self, actor: ActorId, event: &Name) -> Option<&Name> {
        self.actors_with_ends.get(actor)?;
        self.ends.get(&EventRef { actor, event: event.clone() })
    }

    /// The first resource with a scheduler that an event can meet, and the position of that line in the mapping.
    pub fn resource_of(&self, actor: ActorId, event: &str) -> Option<(ActorId, usize)> {
        if self.scheduled.is_empty() {
            return None;
        }
        self.scheduled.get(&EventRef { actor, event: Name::new(event) }).copied()
    }

    /// The actor that `asker` means by a name: a neighbour in its composite, or else the one with that full name.
    pub fn actor_named(&mut self, model: &Model, asker: ActorId, name: &str) -> Result<ActorId> {
        if self.actors.is_empty() {
            let all = 0..model.actors.len() as ActorId;
            self.actors.extend(all.map(|actor| (model.name(actor).into(), actor)));
        }
        let group = model.group_of(asker);
        if group.name.contains('.')
            && let Some(&neighbour) = self.actors.get(&*group.neighbour(name))
        {
            return Ok(neighbour);
        }
        self.actors.get(name).copied().ok_or_else(|| {
            let mut known: Vec<_> = self.actors.iter().map(|(name, &actor)| (actor, &**name)).collect();
            known.sort_unstable();
            anyhow!(
                "no actor is named `{name}`; {}",
                mistake::hint(name, known.into_iter().map(|(_, name)| name))
            )
        })
    }

    /// An actor's full name.
    #[inline]
    pub fn name_of(&mut self, model: &Model, actor: ActorId) -> Name {
        model.name_in(actor, &mut self.name).into()
    }

    /// An actor spends an event's `time` itself, since no resource took it. That is noted for a warning,
    /// unless the loader could see the cost and so has warned already.
    #[inline(never)]
    pub fn note_unmapped(&mut self, model: &Model, actor: ActorId, event: &Name) {
        let spec = model.actor(actor);
        let is_known = self.annotator.covers(spec, event) || model.group_of(actor).is_of_kind(&TASK_KINDS);
        if !is_known && self.resource_of(actor, FIRE_BEGIN).is_none() {
            let first = self.unmapped.entry((spec.group, event.clone())).or_insert(actor);
            *first = actor.min(*first);
        }
    }

    pub fn unmapped(&self) -> impl Iterator<Item = (ActorId, &Name)> {
        self.unmapped.iter().map(|((_, event), &actor)| (actor, event))
    }

    pub fn save(&self, pid: Pid, writer: &mut Writer) -> Result<()> {
        writer.put(&self.follow_ups.get(pid))
    }

    pub fn restore(&mut self, pid: Pid, reader: &mut Reader) -> Result<()> {
        if let Some(follow_up) = reader.get()? {
            self.follow_ups.insert(pid, follow_up);
        }
        Ok(())
    }

    pub fn take_unmapped(&mut self) -> Vec<(ActorId, Name)> {
        self.unmapped.drain().map(|((_, event), actor)| (actor, event)).collect()
    }

    /// Whether nothing but its notification follows from a process's `FIRE_BEGIN` and `FIRE_END`.
    #[inline]
    pub fn has_plain_end(&mut self, model: &Model, pid: Pid, actor: ActorId) -> bool {
        let is_free = || !self.annotator.covers(model.actor(actor), FIRE_END);
        self.actors_with_ends.get(actor).is_none()
            && *self.follow_ups.entry(pid).is_end_free.get_or_insert_with(is_free)
    }

    #[inline]
    pub fn note_whole_job(&mut self, pid: Pid) {
        self.follow_ups.entry(pid).is_whole_job = true;
    }

    #[inline]
    pub fn take_whole_job(&mut self, pid: Pid) -> bool {
        take(&mut self.follow_ups.entry(pid).is_whole_job)
    }

    /// The event that a process has just proposed stands for this send.
    pub fn plan_send(&mut self, pid: Pid, request: Request) {
        self.follow_ups.entry(pid).send = Some(request);
    }

    /// Keeps a process's notifications until it runs, and plans the `.end` of each that has one.
    #[inline]
    pub fn plan_follow_up(&mut self, pid: Pid, actor: ActorId, notifications: Vec<Notification>) {
        let follow_up = self.follow_ups.entry(pid);
        if take(&mut follow_up.is_ending) {
            return;
        }
        if self.actors_with_ends.get(actor).is_some() {
            let end =
                |notified: &Notification| self.ends.get(&EventRef { actor, event: notified.event.clone() });
            follow_up.ends.extend(notifications.iter().rev().filter_map(end).cloned());
        }
        follow_up.notifications = notifications;
    }

    #[inline]
    pub fn next_step(&mut self, pid: Pid) -> NextStep {
        let follow_up = self.follow_ups.entry(pid);
        if let Some(end) = follow_up.ends.pop() {
            follow_up.is_ending = true;
            NextStep::ProposeEnd(end)
        } else if let Some(request) = follow_up.send.take() {
            follow_up.notifications.clear();
            NextStep::Send(request)
        } else {
            NextStep::Resume
        }
    }

    /// Keeps a process's notifications until it runs, and plans nothing.
    #[inline]
    pub fn set_notifications(&mut self, pid: Pid, notifications: Vec<Notification>) {
        self.follow_ups.entry(pid).notifications = notifications;
    }

    #[inline]
    pub fn take_notifications(&mut self, pid: Pid) -> Vec<Notification> {
        self.follow_ups.get_mut(pid).map(|follow_up| take(&mut follow_up.notifications)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use tryst_common::model::{Behaviour, Group};

    use super::*;
    use crate::kernel::ids::PortIndex;

    fn events_of(model: &Model) -> Events {
        Events::new(model, |_| Err(anyhow!("these models have no cost table")), |_| true)
    }

    fn notified(event: &str) -> Vec<Notification> {
        let (partner, task, carry, partners_terms, charge) = Default::default();
        vec![Notification {
            event: event.into(),
            position: 0,
            partner,
            task,
            carry,
            value: Value::Nil,
            partners_terms,
            charge,
        }]
    }

    #[test]
    fn a_neighbour_in_the_same_composite_hides_an_actor_outside() {
        let mut model = Model::default();
        for (group, name) in (0..).zip(["cpu", "box.cpu", "box.task"]) {
            model.groups.push(Group::new(name, Behaviour::Kind("sink".into()), Default::default()));
            model.add_actor(group, 0, &Default::default(), None);
        }
        let mut events = events_of(&model);
        assert_eq!([0, 2].map(|asker| events.actor_named(&model, asker, "cpu").ok()), [Some(0), Some(1)]);
        assert!(events.actor_named(&model, 0, "task").is_err());
    }

    #[test]
    fn a_mapped_send_waits_for_the_end_of_its_event() {
        let mut events = events_of(&Model::default());
        events.ends.insert(EventRef { actor: 0, event: "out".into() }, "out.end".into());
        events.actors_with_ends.entry(0);
        events.plan_send(0, Request::new(PortIndex(0), None, Value::Nil));
        events.plan_follow_up(0, 0, notified("out"));
        assert!(matches!(events.next_step(0), NextStep::ProposeEnd(end) if end == "out.end"));
        events.plan_follow_up(0, 0, notified("out.end"));
        assert!(matches!(events.next_step(0), NextStep::Send(_)));
        assert!(events.take_notifications(0).is_empty());
    }
}
