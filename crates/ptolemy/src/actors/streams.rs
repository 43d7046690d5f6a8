//! Registry that pass values on: fewer or more of them, in another order, or later.

use std::cmp::Ordering;

use anyhow::{Result, ensure};
use tryst_common::value::Value;
use tryst_node::{Actor, FromValue, Kind, ParamError, Params};

use super::typed::TypedFirings;
use super::{at_least_one, firing, no_settings};
use crate::expression::order;

pub fn kinds() -> Vec<Kind> {
    let filter = |kind: Kind| kind.inputs(&["in"]).outputs(&["out?"]);
    vec![
        filter(firing("down_sample", sampling, down_sample))
            .params(&["factor", "phase"])
            .about("Passes on one of every so many values."),
        filter(firing("repeat", |params| at_least_one(params, "times", 2), repeat))
            .params(&["times"])
            .about("Sends each value several times."),
        filter(firing("commutator", no_settings, commutator))
            .params(&[])
            .about("Passes on a value from each channel of its input in turn."),
        filter(firing("distributor", |params| params.get("lanes"), distributor))
            .params(&["lanes"])
            .about("Sends a value on each channel of its output in turn."),
        firing("sleep", |params| Ok((params.get("ms")?.unwrap_or(0.0), params.get("lanes")?)), sleep)
            .inputs(&["in?", "ms?"])
            .outputs(&["out?"])
            .params(&["ms", "lanes"])
            .about("Passes on a value from each channel of its input, so many milliseconds later."),
        firing("ordered_merge", Duplicates::read, ordered_merge)
            .inputs(&["a", "b"])
            .outputs(&["out?", "from_a?"])
            .params(&["duplicates"])
            .about("Merges two rising streams into one."),
    ]
}

fn sampling(params: &Params) -> Result<(u64, u64)> {
    let (factor, phase) = (at_least_one(params, "factor", 2)?, params.get("phase")?.unwrap_or(0));
    ensure!(phase < factor, ParamError::new("phase", "it must be below `factor`"));
    Ok((factor, phase))
}

async fn down_sample(mut firings: TypedFirings, (factor, phase): (u64, u64)) -> Result<()> {
    loop {
        let mut kept = Value::Nil;
        for age in (0..factor).rev() {
            let value = firings.take("in").await?;
            if age == phase {
                kept = value;
            }
        }
        firings.fire().await?;
        firings.send("out", kept).await?;
    }
}

async fn repeat(mut firings: TypedFirings, times: u64) -> Result<()> {
    let times = if firings.actor.width("out") > 0 { times } else { 0 };
    loop {
        let value = firings.take("in").await?;
        firings.fire().await?;
        for _ in 0..times {
            firings.send("out", value.clone()).await?;
        }
    }
}

async fn commutator(mut firings: TypedFirings, (): ()) -> Result<()> {
    for lane in (0..firings.actor.width("in")).cycle() {
        let value = firings.take_lane("in", lane).await?;
        firings.fire().await?;
        firings.send("out", value).await?;
    }
    Ok(())
}

/// The channels of `out` that make up each lane.
struct Lanes(Vec<Vec<usize>>);

impl Lanes {
    /// `numbers` gives each channel's lane. Without it each channel is one.
    fn new(actor: &Actor, numbers: Option<Vec<u64>>) -> Result<Self> {
        let width = actor.width("out");
        let numbers = numbers.unwrap_or_else(|| (0..width as u64).collect());
        ensure!(
            numbers.len() == width && numbers.iter().all(|&lane| lane < width as u64),
            ParamError::new(
                "lanes",
                format!("it needs a number below {width} for each of the {width} channels of `out`")
            )
        );
        let mut lanes = vec![Vec::new(); numbers.iter().max().map_or(0, |&last| last as usize + 1)];
        numbers.into_iter().enumerate().for_each(|(channel, lane)| lanes[lane as usize].push(channel));
        Ok(Self(lanes))
    }

    /// Each channel of the lane gets its copy as soon as it reads.
    async fn send(&self, actor: &mut Actor, lane: usize, value: Value) -> Result<()> {
        let Some(channels) = self.0.get(lane) else { return Ok(()) };
        let out = actor.port("out")?;
        match channels[..] {
            _ if self.0.len() == 1 => actor.send(out, value).await,
            [only] => actor.send(out.channel(only), value).await,
            _ => {
                let copy = |&channel| {
                    let value = value.clone();
                    actor.spawn(async move |mut task: Actor| task.send(out.channel(channel), value).await)
                };
                let copies = channels.iter().map(copy).collect::<Result<Vec<_>>>()?;
                actor.join_all(&copies).await.map(drop)
            }
        }
    }
}

async fn distributor(mut firings: TypedFirings, lanes: Option<Vec<u64>>) -> Result<()> {
    let lanes = Lanes::new(&firings.actor, lanes)?;
    for lane in (0..lanes.0.len().max(1)).cycle() {
        let value = firings.take("in").await?;
        firings.fire().await?;
        lanes.send(&mut firings.actor, lane, value).await?;
    }
    Ok(())
}

async fn sleep(mut firings: TypedFirings, (mut milliseconds, lanes): (f64, Option<Vec<u64>>)) -> Result<()> {
    let lanes = Lanes::new(&firings.actor, lanes)?;
    while firings.actor.width("in") + firings.actor.width("ms") > 0 {
        milliseconds = firings.take_each("ms").await?.last().map_or(Ok(milliseconds), f64::from_value)?;
        let values = firings.take_each("in").await?;
        firings.begin().await?;
        firings.actor.delay(milliseconds / 1000.0).await?;
        firings.end().await?;
        for (lane, value) in values.into_iter().enumerate() {
            lanes.send(&mut firings.actor, lane, value).await?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Duplicates {
    Kept,
    Dropped,
    /// Ptolemy II drops one only when it holds another value to compare it with.
    AsPtolemy,
}

impl Duplicates {
    fn read(params: &Params) -> Result<Self> {
        if params.get::<Value>("duplicates")?.is_some_and(|word| word.as_str() == Some("ptolemy")) {
            return Ok(Self::AsPtolemy);
        }
        Ok(if params.get("duplicates")?.unwrap_or(true) { Self::Kept } else { Self::Dropped })
    }
}

async fn ordered_merge(mut firings: TypedFirings, duplicates: Duplicates) -> Result<()> {
    let (mut held, mut last, mut reads_a) = (None, None, true);
    loop {
        let new = firings.take(if reads_a { "a" } else { "b" }).await?;
        firings.fire().await?;
        let Some((old, is_old_from_a)) = held.take() else {
            // Ptolemy II says that a value came from `a` whenever it held none before.
            (held, reads_a) = (Some((new, reads_a || duplicates == Duplicates::AsPtolemy)), !reads_a);
            continue;
        };
        let is_last =
            |value: &Value| last.as_ref().is_some_and(|last| order(last, value).is_ok_and(Ordering::is_eq));
        let (least, is_from_a) = match order(&new, &old)? {
            Ordering::Equal if duplicates != Duplicates::Kept => (old, is_old_from_a),
            _ if duplicates == Duplicates::AsPtolemy && is_last(&new) => {
                held = Some((old, is_old_from_a));
                continue;
            }
            Ordering::Less => {
                held = Some((old, is_old_from_a));
                (new, reads_a)
            }
            _ => {
                (held, reads_a) = (Some((new, reads_a)), !reads_a);
                (old, is_old_from_a)
            }
        };
        if duplicates != Duplicates::Dropped || !is_last(&least) {
            firings.send("out", least.clone()).await?;
            firings.send("from_a", is_from_a).await?;
        }
        last = Some(least);
    }
}
