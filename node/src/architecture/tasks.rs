//! Tasks that release jobs. A job that is released before the last has ended waits for it.

use anyhow::{Context, Result};
use tryst_common::mapping::{FIRE_BEGIN, FIRE_END};
use tryst_common::value::Value;

use super::{amount, positive};
use crate::{Actor, Distribution, Kind, ParamError, Params, Proposal};

struct Task {
    /// Releases are this far apart, and a sporadic task's a random `gap` more.
    period: f64,
    gap: Option<Distribution>,
    offset: f64,
    cost: Option<Distribution>,
    deadline: f64,
    priority: Option<f64>,
    count: u64,
    record: bool,
}

impl Task {
    fn read(params: &Params, period: &str) -> Result<Self> {
        let period = positive(params, period)?
            .context(ParamError::new(period, "it is missing; add it to the actor's `params`"))?;
        Ok(Self {
            period,
            gap: params.get("gap")?,
            offset: amount(params, "offset")?.unwrap_or(0.0),
            cost: params.get("cost")?,
            deadline: amount(params, "deadline")?.unwrap_or(period),
            priority: params.get("priority")?,
            count: params.get("count")?.unwrap_or(u64::MAX),
            record: params.get("record")?.unwrap_or(false),
        })
    }
}

async fn release(mut actor: Actor, task: Task) -> Result<()> {
    let [response, missed] = ["response", "missed"].map(|figure| format!("{}.{figure}", actor.name()));
    let (period, deadline) = (actor.signed_ticks(task.period)?.max(1), actor.signed_ticks(task.deadline)?);
    let mut released = actor.signed_ticks(task.offset)?;
    let since = |actor: &Actor, released| i128::from(actor.ticks_now()) - released;
    for _ in 0..task.count {
        let gap = task.gap.as_ref().map_or(0.0, |gap| gap.draw(actor.random()));
        released += actor.signed_ticks(gap)?;
        actor.delay(actor.duration(-since(&actor, released).min(0))).await?;
        let cost = task.cost.as_ref().map(|cost| cost.draw(actor.random()));
        let terms = [
            ("time", cost),
            ("priority", task.priority),
            ("deadline", Some(actor.duration(deadline - since(&actor, released)))),
        ];
        let terms = Value::table(terms.into_iter().filter_map(|(name, figure)| Some((name, figure?))));
        actor.propose(Proposal::from(FIRE_BEGIN).terms(terms)).await?;
        actor.propose(FIRE_END).await?;
        let taken = since(&actor, released);
        actor.observe(&response, actor.duration(taken))?;
        actor.observe(&missed, f64::from(u8::from(taken > deadline)))?;
        if task.record {
            actor.record("response", actor.duration(taken)).await?;
        }
        if actor.width("out") > 0 {
            actor.send("out", actor.duration(released)).await?;
        }
        released += period;
    }
    Ok(())
}

fn kind(name: &str, period: &'static str) -> Kind {
    let kind = Kind::configured(name, move |params| Task::read(&params.own(), period), release);
    let params = [period, "offset", "cost", "deadline", "priority", "count", "record"];
    kind.outputs(&["out?"]).params(&params).events(&[FIRE_BEGIN, FIRE_END])
}

pub fn periodic() -> Kind {
    kind("periodic", "period").about("A task that releases a job every period.")
}

pub fn sporadic() -> Kind {
    kind("sporadic", "min_gap").params(&["gap"]).about("A task that releases jobs at least a gap apart.")
}
