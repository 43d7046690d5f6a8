//! The time that a step takes, which may be random and may depend on the processor.

use anyhow::{Context, Result, ensure};
use tryst_node::api::{Actor, Distribution, FromValue, Params, Value};

/// Which of a random cost's values a task takes.
#[derive(Clone, Copy)]
pub(crate) enum Case {
    Worst,
    Best,
    Random,
}

impl Case {
    pub const NAMES: [(&str, Self); 3] =
        [("worst", Self::Worst), ("best", Self::Best), ("random", Self::Random)];

    fn apply(self, cost: Distribution) -> Result<Distribution> {
        let [best, worst] = cost.range();
        let fixed = match self {
            Self::Random => return Ok(cost),
            Self::Best => best,
            Self::Worst => worst,
        };
        ensure!(
            fixed.is_finite(),
            "this distribution has no worst case; use one with limits, such as `bounded`"
        );
        Ok(Distribution::Constant(fixed))
    }
}

/// A duration for each processor that is named, and perhaps one for all others.
#[derive(Clone, Default)]
pub struct Cost {
    otherwise: Option<Distribution>,
    by_processor: Vec<(String, Distribution)>,
}

impl Cost {
    /// Reads the duration with the name `key`, and the table `on` beside it.
    pub(crate) fn read(params: &Params, key: &str, case: Case) -> Result<Self> {
        let otherwise = params.get(key)?.map(|cost| case.apply(cost)).transpose()?;
        let mut by_processor = Vec::new();
        if let Some(on) = params.get::<Value>("on")? {
            let on = on.as_table().filter(|table| table.list().is_empty());
            for (name, cost) in on.context("`on` must be a table such as { big = 1, little = 3 }")?.named() {
                let cost = Distribution::from_value(cost).and_then(|cost| case.apply(cost));
                by_processor.push((name.to_owned(), cost.with_context(|| format!("`on.{name}`"))?));
            }
        }
        Ok(Self { otherwise, by_processor })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.otherwise.is_none() && self.by_processor.is_empty()
    }

    /// The processors that have a duration of their own.
    pub(crate) fn processors(&self) -> impl Iterator<Item = &str> {
        self.by_processor.iter().map(|(name, _)| name.as_str())
    }

    /// The duration on the processor with this name. It is an error if there is none.
    pub fn on(&self, processor: Option<&str>) -> Result<&Distribution> {
        let own = self.by_processor.iter().find(|(name, _)| Some(name.as_str()) == processor);
        own.map(|(_, cost)| cost).or(self.otherwise.as_ref()).with_context(|| match processor {
            Some(name) => format!("a step has no cost on `{name}`; add one to its `on`"),
            None => "a step has costs only `on` processors, and the task is mapped to none".to_owned(),
        })
    }

    pub(crate) fn draw(&self, processor: Option<&str>, actor: &mut Actor) -> Result<f64> {
        actor.vary(self.on(processor)?)
    }
}
