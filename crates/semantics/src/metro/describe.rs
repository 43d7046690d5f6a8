//! Describes what each open proposal waits for when the run ends, for the judgement on deadlock.

use rustc_hash::FxHashMap;
use tryst_common::mapping::{EventRef, FIRE_END, Name, Rule};
use tryst_common::model::{ActorId, Model};
use tryst_common::results::Closing;
use tryst_common::waits::{Cause, Need, Wait};

use super::Metro;
use super::exclusion::takes_lock;
use super::mapping::{ConstraintId, EventId};

impl Metro {
    /// Adds to a node's last message what only the solvers know: the conditions of proposals, the locks
    /// that are held, and which mapped events were never proposed by the actors for which `is_own` holds.
    pub fn complete(&self, model: &Model, closing: &mut Closing, is_own: impl Fn(ActorId) -> bool) {
        let mut locks = FxHashMap::<_, Vec<_>>::default();
        for (line, holder) in self.exclusion.holders() {
            let name = format!("the lock of {}", model.mapping[line as usize].declared);
            locks.entry(holder.actor).or_default().push(name);
        }
        for wait in &mut closing.waits.waits {
            if let Some(names) = wait.details.as_mut().and_then(|details| details.events.take()) {
                self.describe(model, wait, &names);
            }
            if let Some(held) = locks.get(&wait.actor) {
                wait.details().locks.clone_from(held);
            }
        }
        closing.unproposed.extend(self.pool.mapping.never_proposed(model, is_own));
    }

    /// Adds to a task's wait the proposal in words, the ways in which it could end, and the partners that
    /// it lacks. `names` are the task's own among the events that its actor proposes; with none, all are.
    fn describe(&self, model: &Model, wait: &mut Wait, names: &[Name]) {
        let Some(open) = self.pool.open.get(wait.actor) else {
            // After an interrupt, the proposal or its notification may still be on its way.
            wait.goes_on = true;
            return;
        };
        let mut shown = Vec::new();
        for (event, &id) in open.proposed.events.iter().zip(&open.ids) {
            let is_of_another_task = !names.is_empty() && !names.contains(&event.name);
            if is_of_another_task || open.is_resource && event.name == FIRE_END {
                continue;
            }
            if names.is_empty() || !shown.contains(&&*event.name) {
                shown.push(&*event.name);
            }
            match id {
                Some(id) if self.pool.mapping.event(id).needs_partner() => {
                    self.add_meetings(model, wait, id, event.with)
                }
                // It needs a partner and no line gives it one, so it can never be notified.
                _ if event.mapped || event.with.is_some() => {}
                Some(id) => self.add_meeting(model, wait, id, None),
                None => wait.add_alternative([]),
            }
        }
        let separator = if wait.operation.is_empty() { "" } else { " or " };
        wait.operation += &format!("{separator}propose {}", shown.join(" or "));
    }

    /// Adds an alternative for each line on which an event could meet others.
    fn add_meetings(&self, model: &Model, wait: &mut Wait, id: EventId, with: Option<ActorId>) {
        let mapping = &self.pool.mapping;
        for &(partner, line) in &mapping.event(id).partners {
            if with.is_none_or(|wanted| wanted == mapping.event(partner).name.actor) {
                self.add_meeting(model, wait, id, Some((&[partner], line)));
            }
        }
        for (events, line) in &mapping.event(id).multiway_lines {
            let others: Vec<_> = events.iter().copied().filter(|&member| member != id).collect();
            self.add_meeting(model, wait, id, Some((&others, *line)));
        }
    }

    /// Adds the alternative in which `own` meets these partners on their line, or is notified alone. It
    /// needs each partner to be proposed, and every lock that any of the events takes to be free.
    fn add_meeting(
        &self,
        model: &Model,
        wait: &mut Wait,
        own: EventId,
        partners: Option<(&[EventId], ConstraintId)>,
    ) {
        let mapping = &self.pool.mapping;
        let own_name = &mapping.event(own).name;
        let full_name = |name: &EventRef| format!("{}.{}", model.name(name.actor), name.event);
        let mut add_need = |partner: &EventRef, line: ConstraintId| {
            let declared = model.mapping[line as usize].declared.to_string();
            wait.details().needs.push(Need::new(full_name(own_name), full_name(partner), declared));
        };
        let (others, line) = partners.unwrap_or_default();
        let mut causes = Vec::new();
        for &other in others {
            let name = &mapping.event(other).name;
            let accepts_own =
                |with: Option<_>| others.len() > 1 || with.is_none_or(|wanted| wanted == own_name.actor);
            let is_proposed = self.pool.open.get(name.actor).is_some_and(|open| {
                let mut events = open.ids.iter().zip(&open.proposed.events);
                events.any(|(&id, event)| id == Some(other) && accepts_own(event.with))
            });
            if is_proposed {
                causes.push(Cause::Ready(name.actor));
            } else {
                causes.push(Cause::Actor(name.actor));
                add_need(name, line);
            }
        }
        for &(line, position) in others.iter().chain([&own]).flat_map(|&id| &mapping.event(id).rules) {
            let constraint = &model.mapping[line as usize];
            if constraint.rule == Rule::Exclusive
                && takes_lock(position)
                && let Some(holder) = self.exclusion.holder(line)
            {
                causes.push(Cause::Actor(holder.actor));
                add_need(&constraint.events[holder.took_at as usize + 1], line);
            }
        }
        wait.add_alternative(causes);
    }
}
