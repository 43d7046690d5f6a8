//! Writes a run's summary as JSON: the outcome, and how the run was carried out.

use serde::Serialize;
use tryst_common::results::End;

use crate::outcome::Outcome;

/// The version of the result folder, which its summary states.
pub const FORMAT: u32 = 1;

/// What `--json` prints, and what a result folder keeps as its summary.
#[derive(Serialize)]
pub struct Summary<'a> {
    #[serde(flatten)]
    result: Body<'a>,
    run: Run,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    Whole(&'a Outcome),
    Short { end: End, error: &'a str, time: f64, digest: String },
}

/// The part of a summary that may differ between runs with the same result.
#[derive(Serialize)]
struct Run {
    format: u32,
    version: &'static str,
    #[serde(flatten)]
    facts: Facts,
    remote_transfers: u64,
}

impl Run {
    fn new(facts: Facts, remote_transfers: u64) -> Self {
        Self { format: FORMAT, version: env!("CARGO_PKG_VERSION"), facts, remote_transfers }
    }
}

/// How a run was carried out.
#[derive(Serialize)]
pub struct Facts {
    /// The run's number, if it was on a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    /// The model's name.
    pub model: String,
    /// The seed.
    pub seed: u64,
    /// How many nodes ran it.
    pub nodes: u32,
    /// How many threads ran it on each node, if more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<u32>,
    /// How actors were placed on nodes or threads; `None` on one thread.
    pub placement: Option<String>,
    /// On several nodes: what limits their speed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallel: Option<String>,
    /// How long the run took.
    pub wall_seconds: f64,
    /// How often it was started again after a fault.
    pub recoveries: u32,
}

impl<'a> Summary<'a> {
    /// The summary of an outcome. That of a failed run is [short](Self::short).
    pub fn new(outcome: &'a Outcome, facts: Facts) -> Self {
        let result = match &outcome.error {
            Some(error) => {
                Body::Short { end: outcome.end, error, time: outcome.time, digest: outcome.digest.clone() }
            }
            None => Body::Whole(outcome),
        };
        Self { result, run: Run::new(facts, outcome.remote_transfers) }
    }

    /// The summary of a run that has no figures, only an error.
    pub fn short(end: End, error: &'a str, time: f64, digest: String, facts: Facts) -> Self {
        Self { result: Body::Short { end, error, time, digest }, run: Run::new(facts, 0) }
    }

    /// The summary as indented JSON, with a newline at the end.
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a summary is plain data") + "\n"
    }
}
