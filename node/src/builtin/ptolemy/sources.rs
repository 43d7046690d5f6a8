//! Kinds that make a value in each firing, after one from each channel of `trigger`.

use anyhow::{Result, ensure};
use tryst_common::value::Value;

use super::{firing, no_settings};
use crate::api::Firings;
use crate::builtin::FOREVER;
use crate::expression::{Operator, has_float, to_floats};
use crate::{Kind, ParamError, Params};

pub fn kinds() -> Vec<Kind> {
    let source = |kind: Kind| kind.inputs(&["trigger?"]).outputs(&["out?"]);
    vec![
        source(firing("ramp", Ramp::read, ramp))
            .inputs(&["init?", "step?"])
            .params(&["init", "step", "limit"])
            .about("Sends a value that grows by a step."),
        source(firing("const", Cycle::of_one, cycle))
            .params(&["value", "limit"])
            .about("Sends one value, again and again."),
        source(firing("sequence", Cycle::of_many, cycle))
            .params(&["values", "then"])
            .about("Sends the values of a list."),
        source(firing("uniform", bounds, uniform))
            .params(&["low", "high"])
            .about("Sends random numbers between two bounds."),
        source(firing("sample_delay", initial_values, sample_delay))
            .inputs(&["in"])
            .params(&["initial"])
            .about("Sends its initial values, and then its input."),
        firing("absent", no_settings, |_, ()| async { Ok(()) })
            .outputs(&["out?"])
            .params(&[])
            .about("Sends nothing."),
    ]
}

fn limit(params: &Params) -> Result<u64> {
    Ok(params.get::<i64>("limit")?.filter(|&limit| limit > 0).map_or(FOREVER, i64::unsigned_abs))
}

fn turns(firings: &Firings, limit: u64) -> std::ops::Range<u64> {
    0..if firings.is_futile() { 0 } else { limit }
}

struct Ramp {
    init: Value,
    step: Value,
    limit: u64,
}

impl Ramp {
    fn read(params: &Params) -> Result<Self> {
        let (init, step) = (params.get("init")?.unwrap_or(0.into()), params.get("step")?.unwrap_or(1.into()));
        let next = Operator::ADD.apply(&init, &step).map_err(|error| ParamError::new("step", error))?;
        Ok(Self { init: if has_float(&next) { to_floats(&init) } else { init }, step, limit: limit(params)? })
    }
}

async fn ramp(mut firings: Firings, Ramp { init: mut value, mut step, limit }: Ramp) -> Result<()> {
    for _ in turns(&firings, limit) {
        value = firings.take_each("init").await?.pop().unwrap_or(value);
        firings.take_each("trigger").await?;
        firings.fire().await?;
        firings.send("out", value.clone()).await?;
        if firings.actor.width("step") > 0 {
            firings.actor.idle();
            step = firings.actor.recv("step").await?;
        }
        value = Operator::ADD.apply(&value, &step)?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Then {
    Finish,
    Repeat,
    Hold,
}

struct Cycle {
    values: Vec<Value>,
    then: Then,
    limit: u64,
}

impl Cycle {
    fn of_one(params: &Params) -> Result<Self> {
        Ok(Self {
            values: vec![params.get("value")?.unwrap_or(1.into())],
            then: Then::Hold,
            limit: limit(params)?,
        })
    }

    fn of_many(params: &Params) -> Result<Self> {
        let values = params.require::<Vec<Value>>("values")?;
        ensure!(!values.is_empty(), ParamError::new("values", "the list is empty"));
        let words = [("finish", Then::Finish), ("repeat", Then::Repeat), ("hold", Then::Hold)];
        let then = params.word("then", &words)?.unwrap_or(Then::Finish);
        Ok(Self { limit: if then == Then::Finish { values.len() as u64 } else { FOREVER }, values, then })
    }
}

async fn cycle(mut firings: Firings, Cycle { values, then, limit }: Cycle) -> Result<()> {
    let count = values.len() as u64;
    for turn in turns(&firings, limit) {
        firings.take_each("trigger").await?;
        firings.fire().await?;
        let position = if then == Then::Repeat { turn % count } else { turn.min(count - 1) };
        firings.send("out", values[position as usize].clone()).await?;
    }
    Ok(())
}

fn bounds(params: &Params) -> Result<(f64, f64)> {
    let (low, high): (f64, f64) = (params.get("low")?.unwrap_or(0.0), params.get("high")?.unwrap_or(1.0));
    ensure!(
        low <= high && (high - low).is_finite(),
        ParamError::new("high", "it must be finite, and not below `low`")
    );
    Ok((low, high))
}

async fn uniform(mut firings: Firings, (low, high): (f64, f64)) -> Result<()> {
    for _ in turns(&firings, FOREVER) {
        firings.take_each("trigger").await?;
        firings.fire().await?;
        let draw = firings.actor.random().uniform(low, high);
        firings.send("out", draw).await?;
    }
    Ok(())
}

fn initial_values(params: &Params) -> Result<Vec<Value>> {
    Ok(params.get("initial")?.unwrap_or_else(|| vec![0.into()]))
}

async fn sample_delay(mut firings: Firings, initial: Vec<Value>) -> Result<()> {
    let mut initial = initial.into_iter();
    loop {
        firings.take_each("trigger").await?;
        let value = match initial.next() {
            Some(value) => value,
            None => firings.take("in").await?,
        };
        firings.fire().await?;
        firings.send("out", value).await?;
    }
}
