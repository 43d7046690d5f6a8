//! A job, and what it asks of its resource.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tryst_common::can::CanFrame;
use tryst_common::mapping::{AFFINITY, Name};
use tryst_common::model::{ActorId, Model};
use tryst_common::rounding::{Carry, Exact};
use tryst_common::scheduling::{Rules, Step};
use tryst_common::spans::Owner;
use tryst_common::terms::{Layers, Term};
use tryst_common::time::Ticks;
use tryst_common::value::Value;
use tryst_common::wire::ProposedEvent;

/// How far a firing has come with its body, which is what its task does between `FIRE_BEGIN` and `FIRE_END`.
/// The firing's cost is spent after the body.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// The task is running, or waits for something other than a core.
    UnderWay,
    /// The task has proposed an event, which must wait until the job has a core again.
    NeedsCore,
    /// The task waits for a step that takes time on a core.
    Working,
    /// The task waits until the scheduler, having seen all that arrives now, leaves the job on a core.
    Yielding,
    /// A step is done, and the task has yet to be told.
    StepDone,
    /// The task has proposed `FIRE_END`, or the job is not a firing.
    Ended,
}

impl Body {
    /// Whether the job's work goes on while it has a core.
    pub fn is_at_work(self) -> bool {
        matches!(self, Self::Working | Self::Ended)
    }
}

/// What has delayed a job.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Account {
    /// How often it lost its core, and had to wait for one.
    pub preemptions: u32,
    /// How often it went on on another core than its last.
    pub migrations: u32,
    /// How long it was ready while a less urgent job had a core that it could have used.
    pub blocked: Ticks,
}

/// What only a job that is carried out in steps has.
#[derive(Default, Serialize, Deserialize)]
pub struct Steps {
    /// The step that is under way, and when it was proposed. An actor with several tasks proposes it many times.
    pub current: Option<(Step, Ticks)>,
    pub is_spinning: bool,
    pub is_aborted: bool,
    /// It has lost its core to another job, and has not had one since.
    pub is_preempted: bool,
    pub last_core: Option<usize>,
    pub account: Account,
}

/// Reads the term that lists a job's cores, or names one.
fn affinity_of(terms: Layers, cores: u32) -> Result<Option<Box<[u32]>>> {
    let Some(given) = terms.other(AFFINITY) else { return Ok(None) };
    let listed = given.as_table().map_or(std::slice::from_ref(given), |table| table.list());
    let core = |number: &Value| u32::try_from(number.as_int()?).ok().filter(|&number| number < cores);
    let allowed = listed.iter().map(core).collect::<Option<Box<[_]>>>().filter(|allowed| !allowed.is_empty());
    let rule = || format!("`{AFFINITY}` must list cores from 0 to {}, not {given}", cores - 1);
    allowed.with_context(rule).map(Some)
}

/// The event with which a task waits for the end of its job.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// `FIRE_END`: the job is a firing.
    OfFiring,
    /// The `.end` that has this id in the mapping.
    OfEvent(u32),
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub owner: Owner,
    /// The event that asked for the job.
    pub event: Name,
    /// The event with which the task waits for the job's end, if it does wait.
    pub ending: Option<Ending>,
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
    /// It has gone past the solvers, as a whole job.
    pub is_whole: bool,
    /// Its task keeps figures on its own jobs.
    pub reports_itself: bool,
    /// The only cores that it may use.
    pub affinity: Option<Box<[u32]>>,
    /// The priority that it has from when it gets a core until it yields or waits.
    pub threshold: Option<f64>,
    pub steps: Option<Box<Steps>>,
}

impl Job {
    /// The job that an event asks of a resource with these `rules`.
    pub fn new(
        model: &Model,
        rules: &Rules,
        actor: ActorId,
        event: &ProposedEvent,
        terms: Layers,
    ) -> Result<Box<Self>> {
        let figure = |term| terms.get(term);
        let lacks = |name| {
            format!(
                "`{}` has no `{name}`; add one to its mapping line or to the cost table",
                model.name(actor)
            )
        };
        ensure!(!rules.is_processor() || figure(Term::Time).is_some(), lacks("time"));
        let own_size = || match &event.value {
            Value::Text(bytes) => Some(bytes.len() as f64),
            value => value.get("size").and_then(Value::as_float),
        };
        let default_size = || if figure(Term::Time).is_some() { 0.0 } else { own_size().unwrap_or(1.0) };
        let size = figure(Term::Size).unwrap_or_else(default_size);
        let computing = figure(Term::Time).unwrap_or(0.0) / rules.speed.unwrap_or(1.0);
        let of_job = || format!("the job of `{}`", model.name(actor));
        let (carrying, priority) = match rules.can {
            Some(bus) => {
                let frame = CanFrame::new(terms, size).with_context(of_job)?;
                (bus.duration(frame), frame.priority())
            }
            None => (rules.bandwidth.map_or(0.0, |rate| size / rate), figure(Term::Priority).unwrap_or(0.0)),
        };
        let work = model.resolution.exact(rules.latency + (computing + carrying), event.not_before);
        let slot =
            if rules.slots.is_empty() { 0.0 } else { figure(Term::Slot).with_context(|| lacks("slot"))? };

        let arrived = event.not_before;
        let released = event.job.released.unwrap_or(arrived);
        let deadline = |left: f64| {
            // A line states a deadline from the job's release. An event's own term says how much is left of it now.
            let is_on_line = terms.line.is_some_and(|line| line.get(Term::Deadline).is_some());
            let counted_from = if is_on_line { released } else { arrived };
            let mut carry = event.job.carry;
            let ticks = i128::from(carry.round(model.resolution.exact(left.abs(), arrived)?));
            anyhow::Ok(i128::from(counted_from) + if left < 0.0 { -ticks } else { ticks })
        };
        Ok(Box::new(Self {
            owner: Owner { actor, task: event.job.task },
            event: event.name.clone(),
            ending: None,
            body: Body::Ended,
            work: work.with_context(of_job)?,
            arrived,
            carry: event.job.carry,
            released,
            deadline: figure(Term::Deadline).map(deadline).transpose()?,
            priority,
            slot: if slot as usize as f64 == slot { slot as usize } else { usize::MAX },
            energy: figure(Term::Energy).unwrap_or(0.0) + size * rules.energy_per_unit,
            expires: event.job.expires,
            is_among_tasks: event.job.is_among_tasks,
            is_duplicate: false,
            is_whole: false,
            reports_itself: event.job.released.is_some(),
            affinity: affinity_of(terms, rules.cores).with_context(of_job)?,
            threshold: figure(Term::Threshold),
            steps: event.job.is_stepped.then(Box::default),
        }))
    }

    pub fn may_use(&self, core: usize) -> bool {
        self.affinity.as_ref().is_none_or(|cores| cores.contains(&(core as u32)))
    }

    /// Whether its task has given it up, so that it needs no core to end.
    pub fn is_aborted(&self) -> bool {
        self.steps.as_ref().is_some_and(|steps| steps.is_aborted)
    }
}
