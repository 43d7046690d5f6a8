//! What the command line adds to a model: a schedule, and what to trace.

use serde::{Deserialize, Serialize};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Model, TraceScope};
use tryst_common::schedule::Schedule;
use tryst_common::time::Ticks;

/// How a model is to be run and looked at.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manner {
    pub schedule: Option<Schedule>,
    pub trace: Option<Trace>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Trace {
    pub actors: Vec<String>,
    pub from: Option<f64>,
    pub until: Option<f64>,
    pub has_timeline: bool,
}

impl Trace {
    pub fn scope(&self, model: &Model) -> Result<TraceScope, String> {
        let names = || (0..model.actors.len() as ActorId).map(|actor| model.name(actor));
        if let Some(unknown) =
            self.actors.iter().find(|pattern| !names().any(|name| TraceScope::covers(pattern, &name)))
        {
            let hint = mistake::hint(unknown, model.groups.iter().map(|group| &*group.name));
            return Err(format!("cannot trace `{unknown}`, which is no actor; {hint}"));
        }
        let ticks = |time: Option<f64>, default| {
            time.map_or(Ok(default), |time| model.resolution.ticks(time, 0))
                .map_err(|error| error.to_string())
        };
        let (from, until) = (ticks(self.from, 0)?, ticks(self.until, Ticks::MAX)?);
        if from > until {
            return Err("the trace would end before it starts; swap its two times".to_owned());
        }
        Ok(TraceScope { actors: self.actors.clone(), from, until, has_timeline: self.has_timeline })
    }
}
