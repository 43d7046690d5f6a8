//! The summary as JSON.

use serde::Serialize;

use crate::{End, Outcome};

/// The version of the result folder, which its summary states.
pub const FORMAT: u32 = 1;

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

#[derive(Serialize)]
struct Run {
    format: u32,
    version: &'static str,
    #[serde(flatten)]
    facts: Facts,
    remote_transfers: u64,
}

/// How a run was carried out.
#[derive(Serialize)]
pub struct Facts {
    /// On a cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    pub model: String,
    pub seed: u64,
    pub nodes: u32,
    /// `None` in one process.
    pub placement: Option<String>,
    /// On several nodes: what limits their speed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallel: Option<String>,
    pub wall_seconds: f64,
    pub recoveries: u32,
}

impl<'a> Summary<'a> {
    pub fn new(outcome: &'a Outcome, facts: Facts) -> Self {
        let error = outcome.error.as_deref();
        let mut summary =
            Self::short(outcome.end, error.unwrap_or_default(), outcome.time, outcome.digest.clone(), facts);
        summary.run.remote_transfers = outcome.remote_transfers;
        if error.is_some() { summary } else { Self { result: Body::Whole(outcome), ..summary } }
    }

    pub fn short(end: End, error: &'a str, time: f64, digest: String, facts: Facts) -> Self {
        let run = Run { format: FORMAT, version: env!("CARGO_PKG_VERSION"), facts, remote_transfers: 0 };
        Self { result: Body::Short { end, error, time, digest }, run }
    }

    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a summary is plain data") + "\n"
    }
}
