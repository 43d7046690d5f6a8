//! Puts the cost table's terms on events as they are proposed.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;
use tryst_common::mapping::{Cost, Name, check_term};
use tryst_common::model::{ActorId, ActorSpec, Model};
use tryst_common::terms::{EventTerms, Terms};
use tryst_common::value::{Key, Value};

/// Evaluates the expressions in a cost table. No expression may leave anything for the next to find.
pub trait CostEvaluator {
    /// The value of an expression that sees the model's parameters and the names in `scope`.
    fn evaluate(&mut self, expression: &str, scope: &[(&str, Value)]) -> Result<Value>;
}

/// Makes an evaluator from the model's parameters and unit of time.
pub type NewCostEvaluator = fn(&Model) -> Result<Box<dyn CostEvaluator>>;

/// The positions of an event's rows in the cost table: its actor's own, and its group's.
pub type Rows = [Option<u32>; 2];

/// A row of the cost table, split into what is known and what must be evaluated for each event.
struct Row {
    fixed: Terms,
    /// Each term's name, with its expression.
    expressions: Vec<(String, String)>,
}

impl Row {
    fn new(cost: &Cost) -> Self {
        let fixed = cost.terms.named().filter(|(_, term)| term.as_str().is_none());
        let fixed = fixed.map(|(name, term)| (Key::from(name), term.clone()));
        let expression = |(name, term): (&str, &Value)| Some((name.to_owned(), term.as_str()?.to_owned()));
        Self {
            fixed: Terms::of_table(&Arc::new(fixed.collect())),
            expressions: cost.terms.named().filter_map(expression).collect(),
        }
    }
}

/// Looks events up in the cost table, and evaluates the expressions that it finds there.
pub struct Annotator {
    /// Each row's position, by group, index and event.
    positions: FxHashMap<(u32, Option<u32>, Name), u32>,
    rows: Vec<Row>,
    /// Made for the first expression, since most tables hold only numbers.
    evaluator: Option<Box<dyn CostEvaluator>>,
    new_evaluator: NewCostEvaluator,
}

impl Annotator {
    pub fn new(model: &Model, new_evaluator: NewCostEvaluator) -> Self {
        let keys = model.costs.iter().map(|cost| (cost.group, cost.index, cost.event.clone()));
        let rows = model.costs.iter().map(Row::new).collect();
        Self { positions: keys.zip(0..).collect(), rows, evaluator: None, new_evaluator }
    }

    pub fn rows(&self, actor: &ActorSpec, event: &Name) -> Rows {
        [Some(actor.index), None]
            .map(|index| self.positions.get(&(actor.group, index, event.clone())).copied())
    }

    /// Whether the table has a row for this event.
    pub fn covers(&self, actor: &ActorSpec, event: &str) -> bool {
        !self.rows.is_empty() && self.rows(actor, &event.into()) != [None; 2]
    }

    /// The terms of an event's rows, laid over its `own`. The actor's own row overrides its group's.
    #[inline(never)]
    pub fn terms(
        &mut self,
        model: &Model,
        actor: ActorId,
        rows: Rows,
        value: &Value,
        own: EventTerms,
    ) -> Result<EventTerms> {
        let mut found: EventTerms = None;
        for row in rows.into_iter().flatten() {
            let terms =
                self.evaluate(model, row as usize, model.actor(actor).index, value).map_err(|error| {
                    let Cost { event, declared, .. } = &model.costs[row as usize];
                    anyhow!("the cost of `{}.{event}` at {declared}: {error}", model.name(actor))
                })?;
            found = Some(Box::new(match found {
                Some(first) => first.over(&terms),
                None => terms,
            }));
        }
        if let Some((found, own)) = found.as_mut().zip(own.as_ref()) {
            **found = found.over(own);
        }
        Ok(found.or(own))
    }

    /// An expression sees the event's `value`, that value's fields, `index` and the model's parameters.
    fn evaluate(&mut self, model: &Model, row: usize, index: u32, value: &Value) -> Result<Terms> {
        let Row { fixed, expressions } = &self.rows[row];
        let mut terms = fixed.clone();
        if expressions.is_empty() {
            return Ok(terms);
        }
        let evaluator = match &mut self.evaluator {
            Some(evaluator) => evaluator,
            none => none.insert((self.new_evaluator)(model)?),
        };
        let fields = value
            .as_table()
            .into_iter()
            .flat_map(|table| table.named())
            .map(|(name, field)| (name, field.clone()));
        let scope: Vec<_> = fields.chain([("value", value.clone()), ("index", index.into())]).collect();
        for (name, expression) in expressions {
            let figure = evaluator.evaluate(expression, &scope)?;
            check_term(name, &figure).map_err(anyhow::Error::msg)?;
            terms.insert(name, figure);
        }
        Ok(terms)
    }
}
