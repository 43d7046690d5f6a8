//! Kinds where values begin and end.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tryst_node::api::{Actor, Distribution, Kind, ParamError, Params, Port, SamplesHandle, Value};

use super::FOREVER;
use super::durations::Durations;
use super::rates::Rates;
use super::stage::Stage;

/// When a source or a clock acts.
struct Schedule {
    count: u64,
    period: Option<Distribution>,
    /// The pause before the first turn, which by default is a period.
    start: Option<Distribution>,
    /// For a source whose values come at random, in place of `period` and `start`.
    rates: Option<Rates>,
}

impl Schedule {
    fn read(params: &Params) -> Result<Self> {
        let period = params.get::<Distribution>("period")?;
        Ok(Self {
            count: params.get("count")?.unwrap_or(FOREVER),
            start: params.get("start")?.or(period.clone()),
            period,
            rates: None,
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

impl Payload {
    /// The value of a turn, which is counted from 0.
    #[inline]
    fn of_turn(&self, turn: u64, time: impl FnOnce() -> f64) -> Value {
        match self {
            Self::Stamp(Stamp::Number) => Value::Int(turn as i64 + 1),
            Self::Stamp(Stamp::Time) => time().into(),
            Self::Cycle(values) => values[(turn % values.len() as u64) as usize].clone(),
        }
    }
}

/// How far a source or a clock has come.
#[derive(Default, Serialize, Deserialize)]
struct Turns {
    done: u64,
    stage: Stage,
    /// Only a source with a period has these, so the others stay small.
    periods: Option<Box<Durations>>,
}

impl Turns {
    async fn send_values(
        &mut self,
        actor: &mut Actor,
        (schedule, payload): &(Schedule, Payload),
        out: Port,
    ) -> Result<()> {
        while self.done < schedule.count {
            let mut duration = 0.0;
            if self.stage == Stage::Receiving {
                self.stage = Stage::Sending;
                if let Some(pause) = schedule.pause_before(self.done) {
                    self.stage = Stage::Delayed;
                    duration = match self.done {
                        0 => pause.draw(actor.random()),
                        _ => self.periods.get_or_insert_default().next(actor, pause),
                    };
                }
            }
            if self.stage == Stage::Delayed {
                actor.delay(duration).await?;
                self.stage = Stage::Sending;
            }
            let value = payload.of_turn(self.done, || actor.now());
            actor.send(out, value).await?;
            self.stage = Stage::Receiving;
            self.done += 1;
        }
        Ok(())
    }

    async fn tick(&mut self, actor: &mut Actor, schedule: &Schedule, out: Option<Port>) -> Result<()> {
        while self.done < schedule.count {
            let mut duration = 0.0;
            if self.stage == Stage::Receiving {
                duration = schedule.pause_before(self.done).map_or(0.0, |pause| pause.draw(actor.random()));
                self.stage = Stage::Delayed;
            }
            if self.stage == Stage::Delayed {
                actor.delay(duration).await?;
                self.stage = Stage::Sending;
            }
            if let Some(out) = out {
                actor.send(out, actor.now()).await?;
            }
            self.stage = Stage::Receiving;
            self.done += 1;
        }
        Ok(())
    }
}

pub fn source() -> Kind {
    fn read(params: &Params) -> Result<(Schedule, Payload)> {
        let params = params.own();
        let mut schedule = Schedule::read(&params)?;
        schedule.rates = Rates::read(&params)?;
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
        let out = actor.port("out")?;
        if let (Schedule { rates: Some(rates), count, .. }, payload) = &*settings {
            let value_of = |turn, time| payload.of_turn(turn, || time);
            // The box keeps the future of every other source small.
            return Box::pin(rates.send_arrivals(&mut actor, out, *count, value_of)).await;
        }
        let mut state: Turns = actor.restored()?.unwrap_or_default();
        state.periods.iter_mut().for_each(|periods| periods.drop_if_shared(&actor));
        while let Err(error) = state.send_values(&mut actor, &settings, out).await {
            actor.save(error, &state)?;
        }
        Ok(())
    };

    let params =
        ["count", "period", "start", "send", "values", "rates", "per", "repeat_every", "phase", "column"];
    Kind::configured_shared("source", read, run)
        .outputs(&["out"])
        .params(&params)
        .events(&[])
        .saves_state()
        .about("Waits a period and sends a number, the time or one of its values, again and again.")
}

pub fn clock() -> Kind {
    fn read(params: &Params) -> Result<Schedule> {
        params.own().require::<Distribution>("period")?;
        Schedule::read(&params.own())
    }

    let run = |mut actor: Actor, schedule: Rc<Schedule>| async move {
        let out = actor.optional_port("out");
        let mut state: Turns = actor.restored()?.unwrap_or_default();
        while let Err(error) = state.tick(&mut actor, &schedule, out).await {
            actor.save(error, &state)?;
        }
        Ok(())
    };

    Kind::configured_shared("clock", read, run)
        .outputs(&["out?"])
        .params(&["count", "period", "start"])
        .events(&[])
        .saves_state()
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

impl Sink {
    async fn take_values(
        &self,
        actor: &mut Actor,
        taken: &mut u64,
        input: Port,
        (name, samples): (&str, &SamplesHandle),
    ) -> Result<()> {
        while *taken < self.count {
            actor.idle();
            let value = actor.recv(input).await?;
            // A count that has no limit would keep a loop from ever coming back to a state.
            *taken += u64::from(self.count != FOREVER);
            if self.measure == Measure::Age {
                let born = value.get("time").unwrap_or(&value).as_float().with_context(|| {
                    format!("an age needs a time, or a table with a `time`, not {value}; give the source `send = \"time\"`")
                })?;
                let age = actor.now() - born;
                actor.add_sample(samples, age)?;
            } else if let Some(number) = value.as_float() {
                actor.add_sample(samples, number)?;
            }
            if self.record {
                actor.record(name, value).await?;
            }
        }
        Ok(())
    }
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
        let name = sink.name.clone().unwrap_or_else(|| actor.group().to_string());
        let samples = actor.samples_handle(&name);
        if sink.count == FOREVER {
            actor.absorb();
        }
        let mut taken = actor.restored()?.unwrap_or(0);
        while let Err(error) = sink.take_values(&mut actor, &mut taken, input, (&name, &samples)).await {
            actor.save(error, &taken)?;
        }
        Ok(())
    }

    Kind::configured("sink", read, run)
        .inputs(&["in"])
        .params(&["count", "observe", "name", "record"])
        .events(&[])
        .saves_state()
        .about("Takes values, and observes them or their age.")
}
