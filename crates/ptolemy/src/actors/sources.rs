//! Kinds that make a value in each firing, after taking one from each channel of `trigger`. The delays are
//! here too.

use anyhow::{Result, ensure};
use tryst_node::api::{Kind, ParamError, Params, Value};

use super::firing::{NO_LIMIT, TypedFirings, firing_kind, no_settings};
use super::java_random::JavaRandom;
use crate::expression::{Operator, Token, Type, has_float, to_floats};

pub fn kinds() -> Vec<Kind> {
    let source = |kind: Kind| kind.inputs(&["trigger?"]).outputs(&["out?"]);
    vec![
        source(firing_kind("ramp", Ramp::read, ramp))
            .inputs(&["init?", "step?"])
            .params(&["init", "step", "limit"])
            .about("Sends a value that grows by a step."),
        source(firing_kind("const", Cycle::of_one, cycle))
            .params(&["value", "limit"])
            .about("Sends one value, again and again."),
        source(firing_kind("sequence", Cycle::of_many, cycle))
            .params(&["values", "then"])
            .about("Sends the values of a list."),
        source(firing_kind("uniform", Uniform::read, uniform))
            .params(&["low", "high", "java_seed"])
            .about("Sends random numbers between two bounds."),
        source(firing_kind("sample_delay", initial_values, sample_delay))
            .inputs(&["in"])
            .params(&["initial"])
            .about("Sends its initial values, and then its input."),
        firing_kind("pre", initial_values, pre)
            .inputs(&["in"])
            .outputs(&["out?"])
            .params(&["initial"])
            .about("Answers each value with the one before."),
        source(firing_kind("absent", no_settings, absent)).about("Sends nothing."),
    ]
}

/// Reads the most firings that a source makes. As in Ptolemy II, 0 or less means no limit.
fn limit(params: &Params) -> Result<u64> {
    Ok(params.get::<i64>("limit")?.filter(|&limit| limit > 0).map_or(NO_LIMIT, i64::unsigned_abs))
}

/// How many values a source makes. It makes none if nothing could notice them.
fn turns(firings: &TypedFirings, limit: u64) -> u64 {
    if firings.is_futile() { 0 } else { limit }
}

/// Takes the triggers and fires. Returns whether the source is to send, which it is unless all its triggers
/// are absent.
async fn is_triggered(firings: &mut TypedFirings) -> Result<bool> {
    let is_triggered = !firings.take_each("trigger").await?.is_empty() || firings.width("trigger")? == 0;
    firings.fire().await?;
    Ok(is_triggered)
}

/// Makes the output absent for one tick. A ramp's `step` also brings a value in that tick, which is dropped.
async fn pass_tick(firings: &mut TypedFirings) -> Result<()> {
    firings.send("out", Value::Nil).await?;
    firings.take_each("step").await?;
    Ok(())
}

/// Under SR, a source that has finished must still answer each trigger, or its receivers would wait for ever.
/// This answers one, and says whether there can be more.
async fn stay_absent(firings: &mut TypedFirings) -> Result<bool> {
    let must_answer = firings.has_absence && firings.width("trigger")? > 0;
    if must_answer {
        is_triggered(firings).await?;
        pass_tick(firings).await?;
    }
    Ok(must_answer)
}

async fn absent(mut firings: TypedFirings, (): ()) -> Result<()> {
    firings.repeat((), async |firings, ()| stay_absent(firings).await).await
}

struct Ramp {
    init: Value,
    step: Value,
    limit: u64,
}

impl Ramp {
    fn read(params: &Params) -> Result<Self> {
        let init = params.get("init")?.unwrap_or(0.into());
        let step = params.get("step")?.unwrap_or(1.into());
        let [first, second] = [&init, &step].map(|value: &Value| Token::new(value.clone(), &Type::Any));
        let next = Operator::ADD.apply(&first, &second).map_err(|error| ParamError::new("step", error))?;
        // If the second value is a float, so must the first be. With `types`, the output's type sees to that.
        let is_widened = has_float(&next.value) && params.get::<Value>("types")?.is_none();
        Ok(Self { init: if is_widened { to_floats(&init) } else { init }, step, limit: limit(params)? })
    }
}

async fn ramp(mut firings: TypedFirings, Ramp { init, step, limit }: Ramp) -> Result<()> {
    let output = firings.types.of("out").cloned().unwrap_or_default();
    let first = firings.types.token("init", 0, init).convert(&output);
    let step = firings.types.token("step", 0, step);
    firings
        .repeat(
            (turns(&firings, limit), first, step, false),
            async |firings, (left, state, step, awaits_trigger)| {
                if *left == 0 {
                    return stay_absent(firings).await;
                }
                if !*awaits_trigger && let Some(init) = firings.take_present("init").await?.pop() {
                    *state = init.convert(&output);
                }
                *awaits_trigger = !is_triggered(firings).await?;
                if *awaits_trigger {
                    return pass_tick(firings).await.map(|()| true);
                }
                firings.send("out", state.value.clone()).await?;
                if firings.width("step")? > 0 {
                    let value = firings
                        .step(async |actor| {
                            actor.idle();
                            actor.recv("step").await
                        })
                        .await?;
                    if !firings.is_absent(&value) {
                        *step = firings.types.token("step", 0, value);
                    }
                }
                *state = Operator::ADD.apply(state, step)?;
                *left -= 1;
                Ok(true)
            },
        )
        .await
}

/// What a source does after the last of its values.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    Finish,
    Repeat,
    Hold,
}

/// The settings of a `const` or a `sequence`.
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
        Ok(Self { limit: if then == Then::Finish { values.len() as u64 } else { NO_LIMIT }, values, then })
    }
}

async fn cycle(mut firings: TypedFirings, Cycle { values, then, limit }: Cycle) -> Result<()> {
    let count = values.len() as u64;
    let turns = turns(&firings, limit);
    firings
        .repeat(0, async |firings, turn| {
            if *turn == turns {
                return stay_absent(firings).await;
            }
            if is_triggered(firings).await? {
                let position = if then == Then::Repeat { *turn % count } else { (*turn).min(count - 1) };
                firings.send("out", values[position as usize].clone()).await?;
                *turn += 1;
            } else {
                pass_tick(firings).await?;
            }
            Ok(true)
        })
        .await
}

struct Uniform {
    low: f64,
    high: f64,
    java_seed: Option<i64>,
}

impl Uniform {
    fn read(params: &Params) -> Result<Self> {
        let low: f64 = params.get("low")?.unwrap_or(0.0);
        let high: f64 = params.get("high")?.unwrap_or(1.0);
        ensure!(
            low <= high && (high - low).is_finite(),
            ParamError::new("high", "it must be finite, and not below `low`")
        );
        Ok(Self { low, high, java_seed: params.get("java_seed")? })
    }
}

async fn uniform(mut firings: TypedFirings, Uniform { low, high, java_seed }: Uniform) -> Result<()> {
    if firings.is_futile() {
        return Ok(());
    }
    firings
        .repeat(java_seed.map(JavaRandom::new), async |firings, java| {
            if !is_triggered(firings).await? {
                return pass_tick(firings).await.map(|()| true);
            }
            let number = match java {
                Some(java) => java.fraction() * (high - low) + low,
                None => firings.step(async |actor| Ok(actor.random().uniform(low, high))).await?,
            };
            firings.send("out", number).await?;
            Ok(true)
        })
        .await
}

fn initial_values(params: &Params) -> Result<Vec<Value>> {
    Ok(params.get("initial")?.unwrap_or_else(|| vec![0.into()]))
}

async fn sample_delay(mut firings: TypedFirings, initial: Vec<Value>) -> Result<()> {
    // Under SR, a delay that has no initial value is absent in the first tick.
    let starts_absent = firings.has_absence && initial.is_empty();
    let initial = if starts_absent { vec![Value::Nil] } else { initial };
    firings
        .repeat(0, async |firings, sent: &mut usize| {
            firings.take_each("trigger").await?;
            let value = match initial.get(*sent) {
                Some(value) => value.clone(),
                None => firings.take("in").await?,
            };
            firings.fire().await?;
            firings.send("out", value).await?;
            *sent += 1;
            Ok(true)
        })
        .await
}

async fn pre(mut firings: TypedFirings, mut initial: Vec<Value>) -> Result<()> {
    firings
        .repeat(initial.pop().unwrap_or_default(), async |firings, previous| {
            let mut value = firings.take("in").await?;
            firings.fire().await?;
            if !firings.is_absent(&value) {
                std::mem::swap(&mut value, previous);
            }
            firings.send("out", value).await?;

            Ok(true)
        })
        .await
}
