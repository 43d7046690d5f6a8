//! What the command line adds to a model without changing its design: a schedule to follow, and what to
//! trace.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Model, TraceScope};
use tryst_common::schedule::Schedule;
use tryst_common::time::Ticks;
use tryst_common::time_unit::TimeUnit;

/// The options of a run that no model file can set.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// An order of steps that `tryst explore` has printed, for the run to follow.
    pub schedule: Option<Schedule>,
    /// What to trace, if the run is traced.
    pub trace: Option<TraceOptions>,
}

/// What the user asked to trace, in names and model time.
#[derive(Clone, Serialize, Deserialize)]
pub struct TraceOptions {
    /// The names of actors, groups or composites. An empty list means every actor.
    pub actors: Vec<String>,
    /// The model time at which tracing starts.
    pub from: Option<GivenTime>,
    /// The model time at which tracing ends.
    pub until: Option<GivenTime>,
    /// Whether the run also records a timeline of each actor's states.
    pub has_timeline: bool,
}

/// A time that the command line gives before the model, and so its unit, is known.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged)]
pub enum GivenTime {
    /// A bare number, which is in the model's unit.
    Plain(f64),
    /// A time that was written with a unit.
    WithUnit {
        /// Its length.
        seconds: f64,
    },
}

impl GivenTime {
    /// The time in the model's unit.
    pub fn in_model(self, model: &Model) -> f64 {
        match self {
            Self::Plain(time) => time,
            Self::WithUnit { seconds } => model.unit().convert(seconds, TimeUnit::SECOND),
        }
    }
}

impl FromStr for GivenTime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.parse().ok().filter(|time| (0.0..f64::INFINITY).contains(time)).map(Self::Plain);
        let with_unit = || TimeUnit::SECOND.read(text).map(|seconds| Self::WithUnit { seconds });
        plain.or_else(with_unit).ok_or("expected a time, as in 40 or 2.5ms")
    }
}

impl RunOptions {
    pub(crate) fn apply_to(&self, model: &mut Model) -> Result<(), String> {
        if let Some(trace) = &self.trace {
            model.trace = Some(trace.resolve(model)?);
        }
        model.schedule = self.schedule.clone();
        model.seed = self.schedule.as_ref().and_then(|schedule| schedule.seed).unwrap_or(model.seed);
        Ok(())
    }
}

impl TraceOptions {
    /// Checks the names against the model, and converts the times to ticks.
    fn resolve(&self, model: &Model) -> Result<TraceScope, String> {
        for pattern in &self.actors {
            let mut names = (0..model.actors.len() as ActorId).map(|actor| model.name(actor));
            if !names.any(|name| TraceScope::covers(pattern, &name)) {
                let hint = mistake::hint(pattern, model.groups.iter().map(|group| &*group.name));
                return Err(format!("cannot trace `{pattern}`, which is no actor; {hint}"));
            }
        }
        let ticks = |time: GivenTime| {
            model.resolution.ticks(time.in_model(model), 0).map_err(|error| error.to_string())
        };
        let from = self.from.map_or(Ok(0), ticks)?;
        let until = self.until.map_or(Ok(Ticks::MAX), ticks)?;
        if from > until {
            return Err("the trace would end before it starts; swap its two times".to_owned());
        }
        Ok(TraceScope { actors: self.actors.clone(), from, until, has_timeline: self.has_timeline })
    }
}
