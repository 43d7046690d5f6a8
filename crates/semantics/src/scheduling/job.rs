//! A job, and what it asks of its resource.

use anyhow::{Context, Result, ensure};
use tryst_common::mapping::{Name, Terms, term};
use tryst_common::model::{ActorId, Model};
use tryst_common::rounding::{Carry, Exact};
use tryst_common::scheduling::Rules;
use tryst_common::spans::Owner;
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::ProposedEvent;

/// How far a firing has come with its body, which is what its task does between `FIRE_BEGIN` and `FIRE_END`.
/// The firing's cost is spent after the body.
#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    /// The task is running, or waits for something other than a core.
    UnderWay,
    /// The task has proposed an event, which must wait until the job has a core again.
    NeedsCore,
    /// The task has proposed `FIRE_END`, or the job is not a firing.
    Ended,
}

pub struct Job {
    pub owner: Owner,
    /// The event that asked for the job.
    pub event: Name,
    /// The event with which the task waits for the job's end, if it does wait.
    pub ending: Option<Name>,
    pub body: Body,
    /// How long the job takes on a core.
    pub work: Exact,
    /// When it was proposed to the resource.
    pub arrived: Ticks,
    /// At first the carry of its task. Once the job has a core, the carry at which its work begins; and once
    /// it has ended, the carry at its end.
    pub carry: Carry,
    /// When its response time begins. That is before it arrived, if it had to wait for its task's last job.
    pub released: Ticks,
    /// The time by which it should end, in ticks. It may be before time 0.
    pub deadline: Option<i128>,
    pub priority: f64,
    /// The slot in which it may run. It is 0 if the resource has no slots.
    pub slot: usize,
    pub energy: f64,
    /// When its task gives up waiting, if the job has not started by then.
    pub expires: Option<Ticks>,
    /// Its actor has other tasks, and so cancels the job and asks for it anew whenever one of them has run.
    pub is_among_tasks: bool,
    /// The same job waits at another resource too. Only that one counts it and draws it in the timeline.
    pub is_duplicate: bool,
}

impl Job {
    /// The job that an event asks of a resource with these `rules`. `terms` are the event's own, with the
    /// `attributes` of its line laid over them.
    pub fn new(
        model: &Model,
        rules: &Rules,
        actor: ActorId,
        event: &ProposedEvent,
        terms: &Terms,
        attributes: &Terms,
    ) -> Result<Self> {
        let figure = |name| term(terms, name);
        let lacks = |name| {
            format!(
                "`{}` has no `{name}`; add one to its mapping line or to the cost table",
                model.name(actor)
            )
        };
        ensure!(!rules.is_processor() || figure("time").is_some(), lacks("time"));
        let own_size = match &event.value {
            Value::Text(bytes) => Some(bytes.len() as f64),
            value => value.get("size").and_then(Value::as_float),
        };
        let default_size = if figure("time").is_some() { 0.0 } else { own_size.unwrap_or(1.0) };
        let size = figure("size").unwrap_or(default_size);
        let computing = figure("time").unwrap_or(0.0) / rules.speed.unwrap_or(1.0);
        let carrying = rules.bandwidth.map_or(0.0, |rate| size / rate);
        let work = model.resolution.exact(rules.latency + (computing + carrying), event.not_before);
        let slot =
            if rules.slots.is_empty() { 0.0 } else { figure("slot").with_context(|| lacks("slot"))? };

        let arrived = event.not_before;
        let released = event.job.released.unwrap_or(arrived);
        let deadline = |left: f64| {
            // A line states a deadline from the job's release. An event's own term says how much is left of it now.
            let counted_from = if term(attributes, "deadline").is_some() { released } else { arrived };
            let mut carry = event.job.carry;
            let ticks = i128::from(carry.round(model.resolution.exact(left.abs(), arrived)?));
            anyhow::Ok(i128::from(counted_from) + if left < 0.0 { -ticks } else { ticks })
        };
        Ok(Self {
            owner: Owner { actor, task: event.job.task },
            event: event.name.clone(),
            ending: None,
            body: Body::Ended,
            work: work.with_context(|| format!("the job of `{}`", model.name(actor)))?,
            arrived,
            carry: event.job.carry,
            released,
            deadline: figure("deadline").map(deadline).transpose()?,
            priority: figure("priority").unwrap_or(0.0),
            slot: if slot.fract() == 0.0 { slot as usize } else { usize::MAX },
            energy: figure("energy").unwrap_or(0.0) + size * rules.energy_per_unit,
            expires: event.job.expires,
            is_among_tasks: event.job.is_among_tasks,
            is_duplicate: false,
        })
    }
}
