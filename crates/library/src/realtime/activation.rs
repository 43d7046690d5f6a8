//! The parameters that say when a task or a frame is released.

use anyhow::{Result, ensure};
use tryst_node::api::{Distribution, ParamError, Params, Value};

use crate::numbers::{non_negative, positive};

/// When jobs are released by time, and the rules for all jobs, however they are released.
#[derive(Clone)]
pub struct Activation {
    /// The least time between two releases, before jitter. Without one, only messages release jobs.
    pub period: Option<f64>,
    /// A random time that comes on top of each period, and so shifts all later releases.
    pub gap: Option<Distribution>,
    /// A random time by which one release is late.
    pub jitter: Option<Distribution>,
    /// The time of the first release.
    pub offset: f64,
    /// How many jobs are released by time.
    pub count: u64,
    /// How long after its release a job should have ended.
    pub deadline: Option<f64>,
    /// The most jobs that may be unfinished. A release beyond that is lost.
    pub max_pending: Option<u64>,
}

impl Activation {
    pub(super) const PARAMS: [&str; 8] =
        ["period", "min_gap", "gap", "jitter", "offset", "count", "deadline", "max_pending"];

    /// Reads the parameters of a `task`, a `frame`, a `periodic` or a `sporadic`.
    pub fn read(params: &Params) -> Result<Self> {
        let (period, min_gap) = (positive(params, "period")?, positive(params, "min_gap")?);
        ensure!(
            period.is_none() || min_gap.is_none(),
            ParamError::new("min_gap", "give either it or a `period`")
        );
        let gap = params.get("gap")?;
        ensure!(gap.is_none() || min_gap.is_some(), ParamError::new("gap", "it goes with `min_gap`"));
        let period = period.or(min_gap);
        for name in ["jitter", "offset", "count"] {
            let is_given = params.get::<Value>(name)?.is_some();
            ensure!(
                period.is_some() || !is_given,
                ParamError::new(name, "it goes with a `period` or a `min_gap`")
            );
        }
        let jitter = params.get("jitter")?.map(|jitter| match jitter {
            Distribution::Constant(high) => Distribution::Uniform { low: 0.0, high },
            other => other,
        });
        let max_pending = params.get("max_pending")?;
        ensure!(max_pending != Some(0), ParamError::new("max_pending", "it must be 1 or more"));
        Ok(Self {
            period,
            gap,
            jitter,
            offset: non_negative(params, "offset")?.unwrap_or(0.0),
            count: params.get("count")?.unwrap_or(u64::MAX),
            deadline: non_negative(params, "deadline")?.or(period),
            max_pending,
        })
    }
}
