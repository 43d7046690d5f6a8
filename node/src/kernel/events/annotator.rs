//! Puts the cost table's terms on events as they are proposed.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;
use tryst_common::mapping::{Cost, Name, Terms, check_term, overlay};
use tryst_common::model::{ActorId, ActorSpec, Model};
use tryst_common::value::{Key, Table, Value};

/// Evaluates the expressions in a cost table. No expression may leave anything for the next to find.
pub trait CostEvaluator {
    /// The value of an expression that sees the model's parameters and the names in `scope`.
    fn evaluate(&mut self, expression: &str, scope: &[(&str, Value)]) -> Result<Value>;
}

/// Makes an evaluator from the model's parameters.
pub type NewCostEvaluator = fn(&Table) -> Result<Box<dyn CostEvaluator>>;

/// Looks events up in the cost table, and evaluates the expressions that it finds there.
pub struct Annotator {
    /// Each row's position, by group, index and event.
    rows: FxHashMap<(u32, Option<u32>, Name), usize>,
    /// Made for the first expression, since most tables hold only numbers.
    evaluator: Option<Box<dyn CostEvaluator>>,
    new_evaluator: NewCostEvaluator,
}

impl Annotator {
    pub fn new(model: &Model, new_evaluator: NewCostEvaluator) -> Self {
        let keys = model.costs.iter().map(|cost| (cost.group, cost.index, cost.event.clone()));
        Self { rows: keys.zip(0..).collect(), evaluator: None, new_evaluator }
    }

    /// The actor's own row and its group's.
    fn rows(&self, actor: &ActorSpec, event: &Name) -> [Option<usize>; 2] {
        [Some(actor.index), None].map(|index| self.rows.get(&(actor.group, index, event.clone())).copied())
    }

    /// Whether the table has a row for this event.
    pub fn covers(&self, actor: &ActorSpec, event: &str) -> bool {
        !self.rows.is_empty() && self.rows(actor, &event.into()) != [None; 2]
    }

    /// The table's terms for an event. The actor's own row overrides its group's.
    #[inline]
    pub fn terms(&mut self, model: &Model, actor: ActorId, event: &Name, value: &Value) -> Result<Terms> {
        if self.rows.is_empty() {
            return Ok(None);
        }
        let spec = model.actor(actor);
        let [own, shared] = self.rows(spec, event);
        let mut evaluate = |row: Option<usize>| {
            let Some(cost) = row.map(|row| &model.costs[row]) else { return Ok(None) };
            self.evaluate(model, cost, spec.index, value).map_err(|error| {
                anyhow!("the cost of `{}.{event}` at {}: {error}", model.name(actor), cost.declared)
            })
        };
        Ok(overlay(&evaluate(own)?, &evaluate(shared)?))
    }

    /// An expression sees the event's `value`, that value's fields, `index` and the model's parameters.
    fn evaluate(&mut self, model: &Model, cost: &Cost, index: u32, value: &Value) -> Result<Terms> {
        if cost.terms.named().all(|(_, term)| term.as_str().is_none()) {
            return Ok(Some(cost.terms.clone()));
        }
        let evaluator = match &mut self.evaluator {
            Some(evaluator) => evaluator,
            none => none.insert((self.new_evaluator)(&model.params)?),
        };
        let fields = value
            .as_table()
            .into_iter()
            .flat_map(|table| table.named())
            .map(|(name, field)| (name, field.clone()));
        let scope: Vec<_> = fields.chain([("value", value.clone()), ("index", index.into())]).collect();
        let terms = cost.terms.named().map(|(name, term)| {
            let figure = match term.as_str() {
                Some(expression) => evaluator.evaluate(expression, &scope)?,
                None => term.clone(),
            };
            check_term(name, &figure).map_err(anyhow::Error::msg)?;
            Ok((Key::from(name), figure))
        });
        Ok(Some(Arc::new(terms.collect::<Result<_>>()?)))
    }
}
