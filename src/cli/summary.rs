//! The summary as JSON.

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use tryst_coordinator::{End, Outcome};

use super::args::RunArgs;
use crate::Model;

/// The version of a result folder's format.
const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Summary<'a> {
    #[serde(flatten)]
    result: Body<'a>,
    run: Run<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    Whole(&'a Outcome),
    Failed { end: End, error: &'a str, time: f64, digest: &'a str },
}

#[derive(Serialize)]
struct Run<'a> {
    format: u32,
    version: &'static str,
    model: &'a str,
    seed: u64,
    nodes: u32,
    /// `None` in one process.
    placement: Option<String>,
    wall_seconds: f64,
    remote_transfers: u64,
}

impl<'a> Summary<'a> {
    pub fn new(outcome: &'a Outcome, model: &'a Model, args: &RunArgs, wall: Duration) -> Self {
        let result = match outcome {
            Outcome { end, error: Some(error), time, digest, .. } => {
                Body::Failed { end: *end, error, time: *time, digest }
            }
            _ => Body::Whole(outcome),
        };
        let run = Run {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            model: &model.spec.name,
            seed: model.spec.seed,
            nodes: args.nodes.unwrap_or(1),
            placement: args.nodes.map(|_| args.placement.to_string()),
            wall_seconds: wall.as_secs_f64(),
            remote_transfers: outcome.remote_transfers,
        };
        Self { result, run }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }
}
