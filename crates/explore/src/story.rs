//! The steps of a counterexample, for people to read.

use std::collections::VecDeque;
use std::io;

use anyhow::Result;
use tryst_common::model::TraceScope;
use tryst_common::schedule::Schedule;
use tryst_common::steps::{self, STEP, Step, Told};
use tryst_common::time::Ticks;
use tryst_coordinator::{Observer, Record};
use tryst_runtime::model::ModelInternals;
use tryst_runtime::{Model, Simulation};

/// How many of a run's last steps are kept.
const MOST_KEPT: usize = 2000;

/// The last steps of a run.
pub struct Story {
    /// How many came before these.
    pub left_out: usize,
    pub steps: Vec<Step>,
}

struct Listener {
    /// Later steps have no bearing on the fault.
    last_time: f64,
    kept: VecDeque<Told>,
    left_out: usize,
}

impl Observer for Listener {
    fn activity(&mut self, Record { time, actor, name, value, .. }: Record) -> io::Result<()> {
        if name != STEP || time > self.last_time {
            return Ok(());
        }
        let text = |field| value.get(field).and_then(|text| text.as_str()).unwrap_or_default().to_owned();
        self.kept.push_back(Told {
            time,
            actor: actor.to_owned(),
            task: value.get("task").and_then(|task| task.as_int()).unwrap_or(0) as u64,
            what: text("what"),
            line: text("line"),
            state: text("state"),
            peer: text("on"),
            message: text("name"),
        });
        if self.kept.len() > MOST_KEPT {
            self.left_out += usize::from(self.kept.pop_front().is_some_and(|told| told.state != "met"));
        }
        Ok(())
    }

    fn wants_events(&self) -> bool {
        false
    }
}

/// Makes a run under a schedule just as `tryst run` would, and gives its steps up to a time.
pub fn tell(model: &Model, schedule: &Schedule, last_time: f64) -> Result<Story> {
    let mut model = model.clone();
    let spec = model.spec_mut();
    spec.seed = schedule.seed.unwrap_or(spec.seed);
    spec.schedule = Some(schedule.clone());
    spec.trace = Some(TraceScope { actors: Vec::new(), from: 0, until: Ticks::MAX, has_timeline: true });
    let mut listener = Listener { last_time, kept: VecDeque::new(), left_out: 0 };
    Simulation::new(&model)?.run(&mut listener)?;
    Ok(Story { left_out: listener.left_out, steps: steps::join(listener.kept) })
}
