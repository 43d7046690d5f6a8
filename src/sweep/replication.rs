//! Makes one run of a sweep, as a `tryst run` process of its own, so that a crash costs only that run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;
use tryst_common::hash;

use super::Sweep;
use super::journal::Entry;
use super::points::Point;

/// The keys of a summary that a sweep keeps.
const KEPT_KEYS: [&str; 10] = [
    "requirements",
    "missed_deadlines",
    "end",
    "deadlock",
    "time",
    "digest",
    "counts",
    "stats",
    "cycle",
    "warnings",
];
/// The exit status of a run that did not meet a requirement.
const UNMET: i32 = 3;
/// The exit status of a run whose workers or cluster failed.
const CLUSTER_FAILED: i32 = 4;
/// How often a thread that waits for a run checks whether the sweep is stopping.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The cluster is out of reach or has refused a run. That is no fault of the point, and ends the sweep.
#[derive(Debug)]
pub struct ClusterFailure(String);

impl std::fmt::Display for ClusterFailure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for ClusterFailure {}

impl Sweep {
    /// Runs `point` with `seed`, and interrupts the run if the sweep `is_stopping`. The sweep's `folder` is
    /// part of the name by which a later sweep finds this run on a cluster.
    pub(super) fn replicate(
        &self,
        point: &Point,
        seed: u64,
        folder: &Path,
        is_stopping: impl Fn() -> bool,
    ) -> Result<Entry> {
        let key = point.key.clone().unwrap_or_default();
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["run", "--json", "--seed", &seed.to_string()]);
        if let Some(config) = &self.cluster {
            let folder_hash = hash::named(0, folder.canonicalize()?.as_os_str().as_bytes());
            command.arg("--cluster").arg(config).arg(format!("--for-sweep={folder_hash:016x}/{key}/{seed}"));
        } else if !point.arguments.iter().any(|word| word.as_bytes().starts_with(b"--nodes")) {
            // The sweep keeps the cores busy with other runs.
            command.arg("--threads=1");
        }
        let messages = tempfile::tempfile()?;
        command.args(&point.arguments).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.stderr(messages.try_clone()?).spawn().context("cannot start a run")?;
        let printed = read_output(&mut child, is_stopping);
        let status = child.wait()?;
        let outcome = match serde_json::from_slice::<Json>(&printed?) {
            Ok(Json::Object(mut summary)) if matches!(status.code(), Some(0 | UNMET)) => {
                summary.retain(|key, _| KEPT_KEYS.contains(&&**key));
                Ok(Json::Object(summary))
            }
            summary => {
                let error = last_error(messages)?.unwrap_or_else(|| format!("it ended with {status}"));
                // A run that has used up its retries has the same status, but also a summary.
                if self.cluster.is_some() && status.code() == Some(CLUSTER_FAILED) && summary.is_err() {
                    return Err(ClusterFailure(error).into());
                }
                Err(error)
            }
        };
        Ok(Entry { point: key, seed, outcome })
    }
}

/// Reads all that the child prints. If the sweep stops meanwhile, this sends the child SIGTERM, since the
/// user's signal may have reached only the sweep.
fn read_output(child: &mut Child, is_stopping: impl Fn() -> bool) -> io::Result<Vec<u8>> {
    let mut pipe = child.stdout.take().expect("its output is piped");
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut printed = Vec::new();
        sender.send(pipe.read_to_end(&mut printed).map(|_| printed)).ok();
    });
    while !is_stopping() {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return received.map_err(io::Error::other)?,
        }
    }
    // The child has not been waited for, so its id cannot have passed to another process.
    kill_process(Pid::from_child(child), Signal::TERM).ok();
    receiver.recv().map_err(io::Error::other)?
}

/// The last `error:` line in what a run wrote to standard error.
fn last_error(mut messages: File) -> io::Result<Option<String>> {
    messages.rewind()?;
    let lines = BufReader::new(messages).lines().map_while(Result::ok);
    Ok(lines.filter_map(|line| line.strip_prefix("error: ").map(str::to_owned)).last())
}
