//! What an open proposal waits for, as the run ends.

use rustc_hash::FxHashMap;
use tryst_common::mapping::{EventRef, FIRE_END, Name, Rule};
use tryst_common::model::{ActorId, Model};
use tryst_common::results::Closing;
use tryst_common::waits::{Cause, Need, Wait};

use super::Metro;
use super::mapping::{EventId, Line};

impl Metro {
    /// Adds what only the solvers know of these actors.
    pub fn complete(&self, model: &Model, closing: &mut Closing, is_own: impl Fn(ActorId) -> bool) {
        let mut locks = FxHashMap::<_, Vec<_>>::default();
        for (line, (holder, _)) in self.exclusion.holders() {
            locks
                .entry(holder)
                .or_default()
                .push(format!("the lock of {}", model.mapping[line as usize].declared));
        }
        for wait in &mut closing.waits.waits {
            if let Some(names) = wait.details.as_mut().and_then(|details| details.events.take()) {
                self.describe(model, wait, &names);
            }
            if let Some(held) = locks.get(&wait.actor) {
                wait.details().locks.clone_from(held);
            }
        }
        closing.unproposed.extend(self.board.mapping.never_proposed(model, is_own));
    }

    /// Adds the operation, the ways in which it could end, and the partners that it lacks.
    fn describe(&self, model: &Model, wait: &mut Wait, names: &[Name]) {
        // After an interrupt, the proposal or its notification may still be on its way.
        let Some(open) = self.board.open.get(&wait.actor) else { return wait.goes_on = true };
        let mut shown = Vec::new();
        for (event, id) in open.proposed.events.iter().zip(&open.ids) {
            if !names.is_empty() && !names.contains(&event.name) || open.is_resource && event.name == FIRE_END
            {
                continue;
            } else if names.is_empty() || !shown.contains(&&*event.name) {
                shown.push(&*event.name);
            }
            match id.filter(|&id| self.board.mapping.event(id).needs_partner()) {
                Some(id) => self.add_meetings(model, wait, id, event.with),
                None if event.mapped || event.with.is_some() => {}
                None => self.add_meeting(model, wait, *id, &[], 0),
            }
        }
        let joint = if wait.operation.is_empty() { "" } else { " or " };
        wait.operation += &format!("{joint}propose {}", shown.join(" or "));
    }

    fn add_meetings(&self, model: &Model, wait: &mut Wait, id: EventId, with: Option<ActorId>) {
        let mapping = &self.board.mapping;
        for &(partner, line) in &mapping.event(id).partners {
            if with.is_none_or(|wanted| wanted == mapping.event(partner).name.actor) {
                self.add_meeting(model, wait, Some(id), &[partner], line);
            }
        }
        for (party, line) in &mapping.event(id).parties {
            let others: Vec<_> = party.iter().copied().filter(|&member| member != id).collect();
            self.add_meeting(model, wait, Some(id), &others, *line);
        }
    }

    /// A meeting needs each of its other events to be proposed, and the locks of all its events to be free.
    fn add_meeting(
        &self,
        model: &Model,
        wait: &mut Wait,
        own: Option<EventId>,
        others: &[EventId],
        line: Line,
    ) {
        let (mapping, mut causes) = (&self.board.mapping, Vec::new());
        let Some(own) = own else { return wait.add_alternative([]) };
        let mut need = |partner: &EventRef, line: Line| {
            let [event, partner] = [&mapping.event(own).name, partner]
                .map(|name| format!("{}.{}", model.name(name.actor), name.event));
            wait.details().needs.push(Need::new(
                event,
                partner,
                model.mapping[line as usize].declared.to_string(),
            ));
        };
        for &other in others {
            let name = &mapping.event(other).name;
            let is_proposed = self.board.open.get(&name.actor).is_some_and(|open| {
                let mut events = open.ids.iter().zip(&open.proposed.events);
                events.any(|(id, event)| {
                    *id == Some(other)
                        && (others.len() > 1
                            || event.with.is_none_or(|wanted| wanted == mapping.event(own).name.actor))
                })
            });
            causes.push(if is_proposed { Cause::Ready(name.actor) } else { Cause::Actor(name.actor) });
            if !is_proposed {
                need(name, line);
            }
        }
        for &(line, position) in others.iter().chain([&own]).flat_map(|&id| &mapping.event(id).rules) {
            let constraint = &model.mapping[line as usize];
            if constraint.rule == Rule::Exclusive
                && position % 2 == 0
                && let Some((holder, began_at)) = self.exclusion.holder(line)
            {
                causes.push(Cause::Actor(holder));
                need(&constraint.events[began_at as usize + 1], line);
            }
        }
        wait.add_alternative(causes);
    }
}
