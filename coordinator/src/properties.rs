//! Checks a model's properties as its output goes by, and gives the verdict on each.
//!
//! Output is in the order of instants, and each instant ends in a quiescence. So the monitor sees the same on any
//! number of nodes, however far islands run apart.

use anyhow::Result;
use serde::Serialize;
use tryst_common::model::Model;
use tryst_common::results::{End, OutputItem};
use tryst_common::rungs::Instant;
use tryst_common::saved::{Reader, Writer};
use tryst_common::time::Ticks;
use tryst_semantics::monitor::{Evaluate, Monitor, Standing, describe_demand};

/// Whether one of the model's `[properties]` held in a run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PropertyVerdict {
    /// The property's name.
    pub name: String,
    /// Whether it held, as far as the run went.
    pub holds: bool,
    /// When it was broken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// How it was broken, or what was still awaited as the run ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

/// The verdict on each property, for a run that has ended at the time `last`.
pub fn verdicts(model: &Model, mut monitor: Monitor, end: End, last: Ticks) -> Vec<PropertyVerdict> {
    monitor.close(model, end, last);
    let verdicts = model.properties.iter().zip(monitor.standings()).map(|(property, standing)| {
        let (time, why) = match standing {
            Standing::Holds => (None, None),
            &Standing::Awaited(since) => {
                (None, Some(describe_demand(model, property, since, "before the run was stopped")))
            }
            Standing::Broken(time, why) => (Some(*time), Some(why.clone())),
        };
        let time = time.map(|time| model.resolution.time(time));
        PropertyVerdict { name: property.name.clone(), holds: time.is_none(), time, why }
    });
    verdicts.collect()
}

/// A monitor that is fed with items of output.
pub struct Checker {
    pub monitor: Monitor,
    evaluate: Box<Evaluate>,
    /// The instant of the values that have been published since the last check.
    unchecked: Option<Instant>,
}

impl Checker {
    /// `saved` is what [`Self::save`] gave, if the run goes on from a checkpoint.
    pub fn new(model: &Model, evaluate: Box<Evaluate>, saved: Option<&[u8]>) -> Result<Self> {
        let monitor = saved.map_or_else(|| Ok(Monitor::new(model)), |saved| Reader(saved).get())?;
        Ok(Self { monitor, evaluate, unchecked: None })
    }

    pub fn take(&mut self, model: &Model, item: &OutputItem) {
        if self.unchecked != Some(item.instant) {
            self.check(model);
        }
        self.monitor.publish(item.actor, &item.name, &item.value);
        self.unchecked = Some(item.instant);
    }

    /// Call this only when it has had all the items of each instant that it has had any of.
    pub fn check(&mut self, model: &Model) {
        if let Some(instant) = self.unchecked.take() {
            self.monitor.check(model, instant.time, &mut *self.evaluate);
        }
    }

    pub fn save(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        Writer(&mut bytes).put(&self.monitor).expect("a monitor is plain data");
        bytes
    }
}
