//! Kinds that pass values on: fewer or more of them, in another order, or later.

use std::cmp::Ordering;

use anyhow::{Result, bail, ensure};
use tryst_node::api::{Actor, FromValue, Kind, ParamError, Params, Value};

use super::firing::{TypedFirings, at_least_one, firing_kind, no_settings};
use crate::expression::order;

pub fn kinds() -> Vec<Kind> {
    let filter = |kind: Kind| kind.inputs(&["in"]).outputs(&["out?"]);
    vec![
        filter(firing_kind("down_sample", sampling, down_sample))
            .params(&["factor", "phase"])
            .about("Passes on one of every so many values."),
        filter(firing_kind("repeat", |params| at_least_one(params, "times", 2), repeat))
            .params(&["times"])
            .about("Sends each value several times."),
        filter(firing_kind("commutator", no_settings, commutator))
            .params(&[])
            .about("Passes on a value from each channel of its input in turn."),
        filter(firing_kind("distributor", |params| params.get("lanes"), distributor))
            .params(&["lanes"])
            .about("Sends a value on each channel of its output in turn."),
        firing_kind("sleep", |params| Ok((params.get("ms")?.unwrap_or(0.0), params.get("lanes")?)), sleep)
            .inputs(&["in?", "ms?"])
            .outputs(&["out?"])
            .params(&["ms", "lanes"])
            .about("Passes on a value from each channel of its input, so many milliseconds later."),
        firing_kind("ordered_merge", Duplicates::read, ordered_merge)
            .inputs(&["a", "b"])
            .outputs(&["out?", "from_a?"])
            .params(&["duplicates"])
            .about("Merges two rising streams into one."),
    ]
}

/// Reads `factor` and `phase`. Phase 0 keeps the newest of each `factor` values.
fn sampling(params: &Params) -> Result<(u64, u64)> {
    let factor = at_least_one(params, "factor", 2)?;
    let phase = params.get("phase")?.unwrap_or(0);
    ensure!(phase < factor, ParamError::new("phase", "it must be below `factor`"));
    Ok((factor, phase))
}

async fn down_sample(mut firings: TypedFirings, (factor, phase): (u64, u64)) -> Result<()> {
    firings
        .repeat((factor, Value::Nil), async |firings, (age, kept)| {
            let value = firings.take("in").await?;
            *age -= 1;
            if *age == phase {
                *kept = value;
            }
            if *age == 0 {
                *age = factor;
                firings.fire().await?;
                firings.send("out", std::mem::take(kept)).await?;
            }
            Ok(true)
        })
        .await
}

async fn repeat(mut firings: TypedFirings, times: u64) -> Result<()> {
    let times = if firings.actor.width("out") > 0 { times } else { 0 };
    firings
        .for_ever(async |firings| {
            let value = firings.take("in").await?;
            firings.fire().await?;
            for _ in 0..times {
                firings.send("out", value.clone()).await?;
            }
            Ok(())
        })
        .await
}

async fn commutator(mut firings: TypedFirings, (): ()) -> Result<()> {
    let width = firings.actor.width("in");
    if width == 0 {
        return Ok(());
    }
    firings
        .repeat(0, async |firings, channel| {
            let value = firings.take_from("in", *channel).await?;
            firings.fire().await?;
            firings.send("out", value).await?;
            *channel = (*channel + 1) % width;
            Ok(true)
        })
        .await
}

/// The channels of `out`, in groups that get the same values. One channel in Ptolemy II may fork to several
/// receivers, and is then a group of channels in tryst.
struct ChannelGroups(Vec<Vec<usize>>);

impl ChannelGroups {
    /// `numbers` is the parameter `lanes`, which gives each channel's group. Without it each channel is a
    /// group of its own.
    fn new(actor: &Actor, numbers: Option<Vec<u64>>) -> Result<Self> {
        let width = actor.width("out");
        let numbers = numbers.unwrap_or_else(|| (0..width as u64).collect());
        if numbers.len() != width || numbers.iter().any(|&group| group >= width as u64) {
            let problem =
                format!("it needs a number below {width} for each of the {width} channels of `out`");
            bail!(ParamError::new("lanes", problem));
        }
        let mut groups = vec![Vec::new(); numbers.iter().max().map_or(0, |&last| last as usize + 1)];
        for (channel, group) in numbers.into_iter().enumerate() {
            groups[group as usize].push(channel);
        }
        Ok(Self(groups))
    }

    /// Sends a value on all the channels of a group. Each receiver gets its copy as soon as it is ready, in
    /// any order.
    async fn send(&self, actor: &mut Actor, group: usize, value: Value) -> Result<()> {
        let Some(channels) = self.0.get(group) else { return Ok(()) };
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

async fn distributor(mut firings: TypedFirings, numbers: Option<Vec<u64>>) -> Result<()> {
    let groups = ChannelGroups::new(&firings.actor, numbers)?;
    firings
        .repeat(0, async |firings, group| {
            let value = firings.take("in").await?;
            firings.fire().await?;
            firings.step(async |actor| groups.send(actor, *group, value).await).await?;
            *group = (*group + 1) % groups.0.len().max(1);
            Ok(true)
        })
        .await
}

async fn sleep(mut firings: TypedFirings, (milliseconds, numbers): (f64, Option<Vec<u64>>)) -> Result<()> {
    let groups = ChannelGroups::new(&firings.actor, numbers)?;
    let has_no_input = |firings: &TypedFirings| firings.actor.width("in") + firings.actor.width("ms") == 0;
    firings
        .repeat_until(has_no_input, milliseconds, async |firings, milliseconds| {
            if let Some(given) = firings.take_each("ms").await?.last() {
                *milliseconds = f64::from_value(given)?;
            }
            let values = firings.take_each("in").await?;
            firings.begin().await?;
            firings.step(async |actor| actor.delay(*milliseconds / 1000.0).await).await?;
            firings.end().await?;
            for (group, value) in values.into_iter().enumerate() {
                firings.step(async |actor| groups.send(actor, group, value).await).await?;
            }

            Ok(true)
        })
        .await
}

/// What an `ordered_merge` does with a value that equals the one before.
#[derive(Clone, Copy, PartialEq)]
enum Duplicates {
    Kept,
    Dropped,
    /// Drops a duplicate only as Ptolemy II does, which is when it holds another value to compare it with.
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

/// Each firing takes one value, sends the lesser of that and the held one, and holds the other. The next
/// value comes from the input whose value was sent.
async fn ordered_merge(mut firings: TypedFirings, duplicates: Duplicates) -> Result<()> {
    // `held` is the value that waits for its turn, and whether that came from `a`.
    let start: (Option<(Value, bool)>, Option<Value>, bool) = (None, None, true);
    firings
        .repeat(start, async |firings, (held, last_sent, reads_a)| {
            let new = firings.take(if *reads_a { "a" } else { "b" }).await?;
            firings.fire().await?;
            let Some((old, is_old_from_a)) = held.take() else {
                // Ptolemy II says that a value came from `a` whenever it held none before.
                *held = Some((new, *reads_a || duplicates == Duplicates::AsPtolemy));
                *reads_a = !*reads_a;
                return Ok(true);
            };
            let repeats_last = |value: &Value| {
                last_sent.as_ref().is_some_and(|last| order(last, value).is_ok_and(Ordering::is_eq))
            };
            let (least, is_from_a) = match order(&new, &old)? {
                Ordering::Equal if duplicates != Duplicates::Kept => (old, is_old_from_a),
                _ if duplicates == Duplicates::AsPtolemy && repeats_last(&new) => {
                    *held = Some((old, is_old_from_a));
                    return Ok(true);
                }
                Ordering::Less => {
                    *held = Some((old, is_old_from_a));
                    (new, *reads_a)
                }
                _ => {
                    *held = Some((new, *reads_a));
                    *reads_a = !*reads_a;
                    (old, is_old_from_a)
                }
            };
            if duplicates != Duplicates::Dropped || !repeats_last(&least) {
                firings.send("out", least.clone()).await?;
                firings.send("from_a", is_from_a).await?;
            }
            *last_sent = Some(least);

            Ok(true)
        })
        .await
}
