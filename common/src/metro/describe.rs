//! What an open proposal waits for, in words.

use crate::mapping::{EventRef, Rule};
use crate::model::{ActorId, Model};

use super::Metro;
use crate::results::{Closing, Need};

impl Metro {
    /// Adds what only the solvers know of these actors.
    pub fn complete(&self, model: &Model, closing: &mut Closing, is_own: impl Fn(ActorId) -> bool) {
        for wait in &mut closing.waits {
            if let Some((operation, on, needs)) = self.describe(model, wait.actor) {
                wait.operation += if wait.operation.is_empty() { "" } else { " or " };
                wait.operation += &operation;
                wait.on.extend(on);
                wait.needs = needs;
            }
        }
        closing.unproposed.extend(self.board.mapping.never_proposed(model, is_own));
    }

    /// The operation, the actors that could end it, and the partners that it lacks.
    fn describe(&self, model: &Model, actor: ActorId) -> Option<(String, Vec<ActorId>, Vec<Need>)> {
        let (open, mapping) = (self.board.open.get(&actor)?, &self.board.mapping);
        let (mut on, mut needs) = (Vec::new(), Vec::new());
        let is_proposed = |id| {
            self.board
                .open
                .get(&mapping.event(id).name.actor)
                .is_some_and(|other| other.ids.contains(&Some(id)))
        };
        for (event, mapped) in open
            .proposed
            .events
            .iter()
            .zip(&open.ids)
            .filter_map(|(event, id)| Some((event, mapping.event((*id)?))))
        {
            let pairs = mapped.partners.iter().map(|&(partner, line)| (&mapping.event(partner).name, line));
            let pairs = pairs.filter(|(partner, _)| event.with.is_none_or(|wanted| wanted == partner.actor));
            let parties = mapped.parties.iter().flat_map(|(party, line)| {
                party
                    .iter()
                    .filter(|&&member| !is_proposed(member))
                    .map(|&member| (&mapping.event(member).name, *line))
            });
            let locks = mapped.rules.iter().filter_map(|&(line, position)| {
                let constraint = &model.mapping[line as usize];
                let (_, began_at) = self
                    .exclusion
                    .holder(line)
                    .filter(|_| constraint.rule == Rule::Exclusive && position % 2 == 0)?;
                Some((&constraint.events[began_at as usize + 1], line))
            });
            let full_name = |name: &EventRef| format!("{}.{}", model.name(name.actor), name.event);
            for (partner, line) in pairs.chain(parties).chain(locks) {
                on.push(partner.actor);
                let line = model.mapping[line as usize].declared.to_string();
                needs.push(Need { event: full_name(&mapped.name), partner: full_name(partner), line });
            }
        }
        let names: Vec<_> = open.proposed.events.iter().map(|event| &*event.name).collect();
        Some((format!("propose {}", names.join(" or ")), on, needs))
    }
}
