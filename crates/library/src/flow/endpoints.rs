//! Kinds where values begin and end.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use tryst_node::api::{Actor, Distribution, Kind, ParamError, Params, Value};

use super::FOREVER;
use super::durations::{Durations, delay_by};

/// When a source or a clock acts.
struct Schedule {
    count: u64,
    period: Option<Distribution>,
    /// The pause before the first turn, which by default is a period.
    start: Option<Distribution>,
}

impl Schedule {
    fn read(params: &Params) -> Result<Self> {
        let period = params.get::<Distribution>("period")?;
        Ok(Self {
            count: params.get("count")?.unwrap_or(FOREVER),
            start: params.get("start")?.or(period.clone()),
            period,
        })
    }

    fn pause_before(&self, turn: u64) -> Option<&Distribution> {
        if turn == 0 { &self.start } else { &self.period }.as_ref()
    }
}

#[derive(Clone, Copy)]
enum Stamp {
    /// The value's number, from 1.
    Number,
    Time,
}

/// What a source sends.
enum Payload {
    Stamp(Stamp),
    /// These values in turn, again and again.
    Cycle(Vec<Value>),
}

pub fn source() -> Kind {
    fn read(params: &Params) -> Result<(Schedule, Payload)> {
        let params = params.own();
        let mut schedule = Schedule::read(&params)?;
        let stamp = params.word("send", &[("number", Stamp::Number), ("time", Stamp::Time)])?;
        let payload = match (stamp, params.get::<Vec<Value>>("values")?) {
            (stamp, None) => Payload::Stamp(stamp.unwrap_or(Stamp::Number)),
            (None, Some(values)) if !values.is_empty() => {
                schedule.count = params.get("count")?.unwrap_or(values.len() as u64);
                Payload::Cycle(values)
            }
            (None, Some(_)) => bail!(ParamError::new("values", "the list is empty")),
            (Some(_), Some(_)) => bail!(ParamError::new("send", "give `send` or `values`, not both")),
        };
        Ok((schedule, payload))
    }

    let run = |mut actor: Actor, settings: Rc<(Schedule, Payload)>| async move {
        let (schedule, payload) = &*settings;
        let out = actor.port("out")?;
        // Boxed, so that a source without a period stays small.
        let mut periods = schedule.period.clone().map(Durations::new).map(Box::new);
        let mut position = 0;
        for turn in 0..schedule.count {
            let pause = match turn {
                0 => schedule.start.as_ref().map(|start| start.draw(actor.random())),
                _ => periods.as_mut().map(|periods| periods.next(&mut actor)),
            };
            if let Some(pause) = pause {
                actor.delay(pause).await?;
            }
            let value = match payload {
                Payload::Stamp(Stamp::Number) => Value::Int(turn as i64 + 1),
                Payload::Stamp(Stamp::Time) => actor.now().into(),
                Payload::Cycle(values) => {
                    position = if position == values.len() { 1 } else { position + 1 };
                    values[position - 1].clone()
                }
            };
            actor.send(out, value).await?;
        }
        Ok(())
    };

    let params = ["count", "period", "start", "send", "values"];
    Kind::configured_shared("source", read, run)
        .outputs(&["out"])
        .params(&params)
        .events(&[])
        .about("Waits a period and sends a number, the time or one of its values, again and again.")
}

pub fn clock() -> Kind {
    fn read(params: &Params) -> Result<Schedule> {
        params.own().require::<Distribution>("period")?;
        Schedule::read(&params.own())
    }

    let run = |mut actor: Actor, schedule: Rc<Schedule>| async move {
        let out = actor.optional_port("out");
        for turn in 0..schedule.count {
            if let Some(pause) = schedule.pause_before(turn) {
                delay_by(&mut actor, pause).await?;
            }
            if let Some(out) = out {
                actor.send(out, actor.now()).await?;
            }
        }
        Ok(())
    };

    Kind::configured_shared("clock", read, run)
        .outputs(&["out?"])
        .params(&["count", "period", "start"])
        .events(&[])
        .about("Sends the time after each period.")
}

/// What a sink's statistic is made of.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Value,
    Age,
}

struct Sink {
    count: u64,
    measure: Measure,
    /// The name of its statistic and its records, if not that of the actor.
    name: Option<String>,
    record: bool,
}

pub fn sink() -> Kind {
    fn read(params: &Params) -> Result<Sink> {
        let params = params.own();
        let measure = params.word("observe", &[("value", Measure::Value), ("age", Measure::Age)])?;
        Ok(Sink {
            count: params.get("count")?.unwrap_or(FOREVER),
            measure: measure.unwrap_or(Measure::Value),
            name: params.get("name")?,
            record: params.get("record")?.unwrap_or(false),
        })
    }

    async fn run(mut actor: Actor, sink: Sink) -> Result<()> {
        let input = actor.port("in")?;
        let name = sink.name.unwrap_or_else(|| actor.group().to_string());
        let samples = actor.samples_handle(&name);
        for _ in 0..sink.count {
            actor.idle();
            let value = actor.recv(input).await?;
            if sink.measure == Measure::Age {
                let born = value.get("time").unwrap_or(&value).as_float().with_context(|| {
                    format!("an age needs a time, or a table with a `time`, not {value}; give the source `send = \"time\"`")
                })?;
                let age = actor.now() - born;
                actor.add_sample(&samples, age)?;
            } else if let Some(number) = value.as_float() {
                actor.add_sample(&samples, number)?;
            }
            if sink.record {
                actor.record(&name, value).await?;
            }
        }
        Ok(())
    }

    Kind::configured("sink", read, run)
        .inputs(&["in"])
        .params(&["count", "observe", "name", "record"])
        .events(&[])
        .about("Takes values, and observes them or their age.")
}
