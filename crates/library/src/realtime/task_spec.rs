//! Reads the parameters of a `task`.

use anyhow::{Result, ensure};
use tryst_node::api::{AFFINITY, ParamError, Params, Value};

use super::activation::Activation;
use super::body::{Action, BodyReader, BodyStep};
use super::cost::{Case, Cost};

/// When a task's reads and writes of labels take effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Communication {
    /// At their steps.
    Direct,
    /// Reads as the job starts, and writes as it ends.
    Implicit,
    /// Reads as the period begins, and writes as it ends.
    LogicalTime,
}

impl Communication {
    /// A key that sorts a job's actions into the order in which it takes them.
    pub fn phase(self, action: &Action) -> u8 {
        match action {
            Action::Access { is_write: false, .. } if self != Self::Direct => 0,
            Action::Access { is_write: true, .. } if self != Self::Direct => 2,
            _ => 1,
        }
    }
}

/// The parameters of a `task`.
pub struct TaskSpec {
    /// When its jobs are released.
    pub activation: Activation,
    /// Higher is more urgent.
    pub priority: Option<f64>,
    /// The cores that it may use, as a number or a list; nil for all.
    pub affinity: Value,
    /// The priority with which a job defends its core, until it yields or waits.
    pub threshold: Option<f64>,
    /// Whether a job is given up at its deadline.
    pub aborts: bool,
    /// When its reads and writes take effect.
    pub communication: Communication,
    /// What each job does.
    pub body: Vec<BodyStep>,
    pub(super) records: bool,
}

impl TaskSpec {
    /// Reads an actor's own parameters.
    pub fn read(params: &Params) -> Result<Self> {
        let activation = Activation::read(params)?;
        let flag = |name| params.get::<bool>(name).map(Option::unwrap_or_default);
        let aborts = flag("abort")?;
        ensure!(!aborts || activation.deadline.is_some(), ParamError::new("abort", "it needs a `deadline`"));
        let modes = [
            ("direct", Communication::Direct),
            ("implicit", Communication::Implicit),
            ("let", Communication::LogicalTime),
        ];
        let communication = params.word("communication", &modes)?.unwrap_or(Communication::Direct);
        let is_regular =
            activation.period.is_some() && activation.gap.is_none() && activation.jitter.is_none();
        ensure!(
            is_regular || communication != Communication::LogicalTime,
            ParamError::new("communication", "\"let\" needs a `period` without jitter")
        );
        Ok(Self {
            activation,
            priority: params.get("priority")?,
            affinity: params.get(AFFINITY)?.unwrap_or_default(),
            threshold: params.get("threshold")?.or(flag("cooperative")?.then_some(f64::MAX)),
            aborts,
            communication,
            body: read_body(params)?,
            records: flag("record")?,
        })
    }
}

fn read_body(params: &Params) -> Result<Vec<BodyStep>> {
    let case = params.word("costs", &Case::NAMES)?.unwrap_or(Case::Random);
    let cost = Cost::read(params, "cost", case)?;
    let Some(steps) = params.get::<Vec<Value>>("steps")? else {
        return Ok(if cost.is_empty() { Vec::new() } else { vec![BodyStep::Do(Action::Compute(cost))] });
    };
    ensure!(cost.is_empty(), ParamError::new("steps", "give either these or a `cost`"));
    let reader = BodyReader { case, has_stalls: params.get("stalls")?.unwrap_or(true) };
    Ok(reader.read_list(&steps, &[]).map_err(|error| ParamError::new("steps", format!("{error:#}")))?)
}
