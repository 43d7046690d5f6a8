//! A task's part in cause-effect chains.
//!
//! The first task of a chain *samples* the world as each job starts. Every value that a task writes or sends
//! carries the time of the newest sample that has reached it. The last task measures how old that is.

use anyhow::Result;
use tryst_node::api::{Actor, OpenAges, Params, RunEnd, SamplesHandle, Value};

/// One stage of one chain.
struct Stage {
    /// The field that has the sample's time in values from the stage before. The first stage has none.
    incoming: Option<String>,
    outgoing: String,
    /// The only label whose values count.
    through: Option<String>,
    /// Only at the last stage.
    meter: Option<Meter>,
}

struct Meter {
    ages: SamplesHandle,
    reactions: SamplesHandle,
    /// The time of the sample behind the last output.
    last_sample: Option<i64>,
}

/// For each of a task's stages: the time of the newest sample that it has, in ticks.
pub type Samples = Vec<Option<i64>>;

pub struct Chains {
    stages: Vec<Stage>,
    pub samples: Samples,
}

impl Chains {
    /// Reads the parameter that the loader makes from `[chains]`.
    pub fn of(actor: &Actor) -> Result<Self> {
        let mut stages = Vec::new();
        for entry in actor.params().own().get::<Vec<Value>>("chains")?.unwrap_or_default() {
            let entry = Params::of_table(&entry, &["name", "stage", "is_last", "through"])?;
            let (name, stage): (String, u64) = (entry.require("name")?, entry.require("stage")?);
            let meter = entry.require::<bool>("is_last")?.then(|| Meter {
                ages: actor.samples_handle(&format!("{name}.age")),
                reactions: actor.samples_handle(&format!("{name}.reaction")),
                last_sample: None,
            });
            stages.push(Stage {
                incoming: stage.checked_sub(1).map(|before| format!("{name}:{before}")),
                outgoing: format!("{name}:{stage}"),
                through: entry.get("through")?,
                meter,
            });
        }
        Ok(Self { samples: vec![None; stages.len()], stages })
    }

    /// All of it that changes: its samples, and the sample behind the last output of each stage.
    pub fn state(&self) -> [Samples; 2] {
        let last = self.stages.iter().map(|stage| stage.meter.as_ref()?.last_sample);
        [self.samples.clone(), last.collect()]
    }

    pub fn restore(&mut self, [samples, last]: [Samples; 2]) {
        self.samples = samples;
        for (stage, last_sample) in self.stages.iter_mut().zip(last) {
            if let Some(meter) = &mut stage.meter {
                meter.last_sample = last_sample;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    /// Takes a sample for the chains that begin here.
    pub fn sample(&mut self, tick: u64) {
        for (stage, sample) in self.stages.iter().zip(&mut self.samples) {
            if stage.incoming.is_none() {
                *sample = Some(tick as i64);
            }
        }
    }

    /// Takes in a value that was read from this label, or that came as a message.
    pub fn take(&mut self, value: &Value, label: Option<&str>) {
        for (stage, sample) in self.stages.iter().zip(&mut self.samples) {
            if stage.through.is_none() || stage.through.as_deref() == label {
                let carried = stage.incoming.as_ref().and_then(|field| value.get(field)?.as_int());
                *sample = carried.max(*sample);
            }
        }
    }

    /// The value that a job writes and sends, if it was `released` then and has these samples.
    pub fn value(&self, released: f64, samples: &Samples) -> Value {
        let carried = self
            .stages
            .iter()
            .zip(samples)
            .filter_map(|(stage, sample)| Some((&*stage.outgoing, (*sample)?.into())));
        Value::table(carried.chain([("released", Value::from(released))]))
    }

    /// Measures the chains that end here, at an output that rests on these samples.
    pub fn measure(&mut self, actor: &mut Actor, samples: &Samples) -> Result<()> {
        let now = actor.tick() as i64;
        for (stage, &sample) in self.stages.iter_mut().zip(samples) {
            let (Some(meter), Some(sample)) = (&mut stage.meter, sample) else { continue };
            actor.add_sample(&meter.ages, actor.to_duration(now - sample))?;
            // Whatever happened just after the older sample shows only now.
            if let Some(older) = meter.last_sample.replace(sample).filter(|&older| older < sample) {
                actor.add_sample(&meter.reactions, actor.to_duration(now - older))?;
            }
        }
        Ok(())
    }

    /// As the run ends: counts the time for which nothing new has come through. `is_late` says that the task has
    /// an unfinished job past its deadline, so that its last output has been in use for too long.
    pub fn close(&self, actor: &Actor, end: &RunEnd, is_late: bool) {
        let has_run_out = end.missed_before() == u64::MAX;
        for meter in self.stages.iter().filter_map(|stage| stage.meter.as_ref()) {
            let age = OpenAges::aged(actor.to_duration(end.tick() as i64 - meter.last_sample.unwrap_or(0)));
            let is_stuck = is_late || meter.last_sample.is_none();
            for (samples, is_open) in [(&meter.ages, is_stuck), (&meter.reactions, is_stuck || !has_run_out)]
            {
                end.always_report(samples);
                if is_open {
                    end.add_open(samples, age);
                }
            }
        }
    }
}
