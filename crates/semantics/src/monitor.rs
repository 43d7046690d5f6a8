//! Follows a model's properties through a run, as its actors publish values.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tryst_common::fingerprint::Fingerprint;
use tryst_common::mapping::Name;
use tryst_common::model::{ActorId, Model};
use tryst_common::property::{Claim, Property};
use tryst_common::results::End;
use tryst_common::time::Ticks;
use tryst_common::value::{Key, Value};

/// Gives the value of an expression, in which some names stand for values.
pub type Evaluate = dyn FnMut(&str, &[(&str, Value)]) -> Result<Value>;

/// What has been published, and how each property stands.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Monitor {
    /// Most steps publish nothing, so the explorer's states share this.
    published: Arc<BTreeMap<Name, BTreeMap<ActorId, Value>>>,
    has_news: bool,
    /// By property.
    standings: Vec<Standing>,
}

/// How a property stands.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    /// It has held so far, and nothing is awaited.
    Holds,
    /// Its `when` has held at this time, and its `then` has not since.
    Awaited(Ticks),
    /// It was broken at this time, or a condition could not be evaluated, for this reason.
    Broken(Ticks, String),
}

impl Monitor {
    /// A monitor at the start of a run.
    pub fn new(model: &Model) -> Self {
        Self { standings: vec![Standing::Holds; model.properties.len()], ..Self::default() }
    }

    /// How each of the model's properties stands.
    pub fn standings(&self) -> &[Standing] {
        &self.standings
    }

    /// Whether any property is broken.
    pub fn has_broken(&self) -> bool {
        self.standings.iter().any(|standing| matches!(standing, Standing::Broken(..)))
    }

    /// A bit for each property whose `then` is awaited.
    pub fn awaited(&self) -> u64 {
        let bit = |(position, standing)| u64::from(matches!(standing, &Standing::Awaited(_))) << position;
        self.standings.iter().enumerate().map(bit).sum()
    }

    /// Takes in a value that an actor publishes. Nil takes back the one before.
    pub fn publish(&mut self, actor: ActorId, name: &Name, value: &Value) {
        let published = Arc::make_mut(&mut self.published);
        let by_actor = published.entry(name.clone()).or_default();
        if value.is_nil() {
            by_actor.remove(&actor);
        } else {
            by_actor.insert(actor, value.clone());
        }
        if by_actor.is_empty() {
            published.remove(name);
        }
        self.has_news = true;
    }

    /// Judges the properties at a quiescence.
    pub fn check(&mut self, model: &Model, now: Ticks, evaluate: &mut Evaluate) {
        self.expire_before(model, now);
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        for (position, property) in model.properties.iter().enumerate() {
            if let Standing::Holds | Standing::Awaited(_) = self.standings[position] {
                let judged = self.judge(model, property, &self.standings[position], now, evaluate);
                self.standings[position] = judged.unwrap_or_else(|error| {
                    Standing::Broken(now, format!("{}: {error:#}", property.declared))
                });
            }
        }
    }

    fn judge(
        &self,
        model: &Model,
        property: &Property,
        before: &Standing,
        now: Ticks,
        evaluate: &mut Evaluate,
    ) -> Result<Standing> {
        let table = |name: &str| {
            let by_actor = self.published.get(name).into_iter().flatten();
            Value::table(by_actor.map(|(&actor, value)| (Key::from(&*model.name(actor)), value.clone())))
        };
        let scope: Vec<_> = property.reads.iter().map(|name| (name.as_str(), table(name))).collect();
        let mut holds = |condition: &str| match evaluate(condition, &scope)? {
            Value::Nil => Ok(false),
            Value::Bool(truth) => Ok(truth),
            other => bail!("`{condition:.100}` must be true or false, but is {:.100}", other.to_string()),
        };
        Ok(match &property.claim {
            Claim::Always(condition) if holds(condition)? => Standing::Holds,
            Claim::Always(condition) => {
                let values = scope.iter().map(|(name, value)| format!("{name} = {:.300}", value.to_string()));
                Standing::Broken(
                    now,
                    format!("`{condition}` is false, with {}", Vec::from_iter(values).join(" and ")),
                )
            }
            Claim::LeadsTo { then, .. } if holds(then)? => Standing::Holds,
            Claim::LeadsTo { when, .. } if *before == Standing::Holds && holds(when)? => {
                Standing::Awaited(now)
            }
            Claim::LeadsTo { .. } => before.clone(),
        })
    }

    /// Breaks the properties whose time was up before this one.
    fn expire_before(&mut self, model: &Model, time: Ticks) {
        for (standing, property) in self.standings.iter_mut().zip(&model.properties) {
            if let (&mut Standing::Awaited(since), &Claim::LeadsTo { within: Some(within), .. }) =
                (&mut *standing, &property.claim)
                && since.saturating_add(within) < time
            {
                let limit = format!("within {}", model.resolution.time(within));
                *standing = Standing::Broken(since + within, describe_demand(model, property, since, &limit));
            }
        }
    }

    /// Judges what is still awaited as the run ends at the time `last`.
    pub fn close(&mut self, model: &Model, end: End, last: Ticks) {
        // At the stop time all of that time's work is done.
        self.expire_before(model, last.saturating_add((end == End::StopTime).into()));
        if !matches!(end, End::Finished | End::Deadlock) {
            return;
        }
        for (standing, property) in self.standings.iter_mut().zip(&model.properties) {
            if let Standing::Awaited(since) = *standing {
                *standing =
                    Standing::Broken(last, describe_demand(model, property, since, "before the run ended"));
            }
        }
    }

    /// Adds all that bears on the verdicts to come.
    pub fn fingerprint(&self, model: &Model, now: Ticks, print: &mut Fingerprint) {
        print.size(self.published.len());
        for (name, by_actor) in self.published.iter() {
            print.text(name.as_bytes());
            print.size(by_actor.len());
            for (&actor, value) in by_actor {
                print.number(actor);
                print.value(value);
            }
        }
        for (standing, property) in self.standings.iter().zip(&model.properties) {
            print.optional(match (standing, &property.claim) {
                (Standing::Awaited(since), Claim::LeadsTo { within: Some(_), .. }) => Some(now - since),
                (Standing::Awaited(_), _) => Some(0),
                _ => None,
            });
        }
    }
}

/// Says that a property's `then` has not followed its `when`. `limit` says by when it should have.
pub fn describe_demand(model: &Model, property: &Property, since: Ticks, limit: &str) -> String {
    let Claim::LeadsTo { when, then, .. } = &property.claim else { return String::new() };
    format!("`{when}` held at time {}, and `{then}` did not follow {limit}", model.resolution.time(since))
}
