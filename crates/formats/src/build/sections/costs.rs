//! Reads the cost table that `costs` names, and attaches each row to the actors that it covers.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::mapping::{Cost, FIRE_BEGIN, Name, check_term};
use tryst_common::value::{Key, Table};

use crate::build::builder::Builder;
use crate::build::events::Target;
use crate::build::hierarchy::LevelId;
use crate::costs::{self, CostRow};
use crate::document::Item;
use crate::source::{Loaded, Mistake};

impl Builder<'_> {
    pub fn add_costs(&mut self, level: LevelId, path: &Item) -> Loaded<()> {
        let rows = costs::read(&self.read(level, path)?, self.model.time_unit)?;
        let mut lines = FxHashMap::default();
        for row in &rows {
            let refuse = |problem| Mistake::at(&row.at, problem);
            let target = self.target(level, &row.name).map_err(refuse)?;
            let terms = Arc::new(self.checked_terms(row).map_err(refuse)?);
            let event = Name::from(target.event.unwrap_or(FIRE_BEGIN));
            for (group, index) in self.cost_owners(&target) {
                if let Some(line) = lines.insert((group, index, event.clone()), row.at.line) {
                    return Err(refuse(format!("line {line} gives this event's cost already; keep one")));
                }
                self.model.costs.push(Cost {
                    group,
                    index,
                    event: event.clone(),
                    terms: terms.clone(),
                    declared: row.at.clone(),
                });
            }
        }
        Ok(())
    }

    /// The group and index of each actor in a target. A group that is covered whole has one entry, with no
    /// index.
    fn cost_owners(&self, target: &Target) -> Vec<(u32, Option<u32>)> {
        if !target.groups.is_empty() {
            return target.groups.iter().map(|&group| (group, None)).collect();
        }
        let actors = target.actors.iter().map(|&actor| self.model.actor(actor));
        actors.map(|actor| (actor.group, Some(actor.index))).collect()
    }

    /// Checks a row's terms. An expression stays a string, since the run evaluates it anew for each event.
    fn checked_terms(&mut self, row: &CostRow) -> Result<Table, String> {
        let terms = row.terms.iter().map(|(name, value)| {
            let Some(text) = value.as_str() else {
                check_term(name, value)?;
                return Ok((Key::from(&**name), value.clone()));
            };
            let expression = text.strip_prefix('=').unwrap_or(text);
            self.scope.evaluator.check_cost(expression).map_err(|error| error.to_string())?;
            Ok((Key::from(&**name), expression.into()))
        });
        terms.collect()
    }
}
