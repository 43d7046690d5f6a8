//! Has each run of a sweep made by a process of its own, so that a crash costs only that run.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value as Json;
use tryst_runtime::key::Key;
use tryst_runtime::program;

use super::journal::Entry;
use super::points::{Files, Point};
use super::replication::{Stage, Task};

/// How often a thread that waits for a run checks whether the sweep is stopping.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A point's checkpoint at the end of its warm-up, or why there is none. `None` until it has been made.
type WarmUp = Mutex<Option<Result<Arc<Vec<u8>>, String>>>;

/// Several threads may use one.
pub struct Runner<'a> {
    files: &'a Files,
    warm_seed: Option<u64>,
    jobs: usize,
    /// The cap on each run's memory, in bytes, if it is not the default.
    script_memory: Option<usize>,
    is_trusted: bool,
    /// The warm-ups of the last few points, by their keys. Runs come point by point.
    warm_ups: Mutex<VecDeque<(String, Arc<WarmUp>)>>,
    /// Their checkpoints pass only through pipes, so any key will do.
    key: Key,
}

impl<'a> Runner<'a> {
    pub fn new(
        files: &'a Files,
        warm_seed: Option<u64>,
        jobs: usize,
        script_memory: Option<usize>,
        is_trusted: bool,
    ) -> Result<Self> {
        Ok(Self {
            files,
            warm_seed,
            jobs,
            script_memory,
            is_trusted,
            warm_ups: Mutex::default(),
            key: Key::random()?,
        })
    }

    /// Runs `point` with `seed`, and ends the run early if the sweep `is_stopping`.
    pub fn replicate(&self, point: &Point, seed: u64, is_stopping: &impl Fn() -> bool) -> Result<Entry> {
        let printed = match self.warm_seed {
            None => self.ask(point, seed, Stage::Whole, &[], is_stopping)?,
            Some(warm_seed) => match self.warm_up(point, warm_seed, is_stopping)? {
                Ok(checkpoint) => self.ask(
                    point,
                    warm_seed,
                    Stage::Branch { seed, length: checkpoint.len() },
                    &checkpoint,
                    is_stopping,
                )?,
                Err(error) => Err(error),
            },
        };
        let outcome = printed.and_then(|printed| {
            serde_json::from_slice::<Json>(&printed)
                .map_err(|error| format!("its summary is damaged: {error}"))
        });
        Ok(Entry { point: point.key.clone().unwrap_or_default(), seed, outcome })
    }

    fn warm_up(
        &self,
        point: &Point,
        seed: u64,
        is_stopping: &impl Fn() -> bool,
    ) -> Result<Result<Arc<Vec<u8>>, String>> {
        let key = point.key.clone().unwrap_or_default();
        let mut all = self.warm_ups.lock().unwrap_or_else(PoisonError::into_inner);
        let own = all.iter().find(|(other, _)| *other == key).map(|(_, own)| own.clone()).unwrap_or_default();
        all.retain(|(other, _)| *other != key);
        all.push_front((key, own.clone()));
        all.truncate(self.jobs + 1);
        drop(all);
        let mut made = own.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(made) = &*made {
            return Ok(made.clone());
        }
        let checkpoint = self.ask(point, seed, Stage::WarmUp(self.key), &[], is_stopping)?;
        Ok(made.insert(checkpoint.map(Arc::new)).clone())
    }

    /// Has a process do one task. Gives what that has printed, or its error.
    fn ask(
        &self,
        point: &Point,
        seed: u64,
        stage: Stage,
        checkpoint: &[u8],
        is_stopping: &impl Fn() -> bool,
    ) -> Result<Result<Vec<u8>, String>> {
        let mut source = point.source.clone();
        source.seed = Some(seed);
        for (name, text) in &mut source.files {
            text.clone_from(self.files.get(name).context("the sweep lacks one of its files")?);
        }
        let mut task = serde_json::to_vec(&Task {
            source,
            script_memory: self.script_memory,
            is_trusted: self.is_trusted,
            stage,
        })?;
        task.push(b'\n');

        let messages = tempfile::tempfile()?;
        let mut command = program::command()?;
        command.arg("replicate").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(messages.try_clone()?);
        let mut child = command.spawn().context("cannot start a run")?;
        // The process exits when this closes. If it has died already, its status says why.
        let mut input = child.stdin.take().expect("its input is piped");
        input.write_all(&task).and_then(|()| input.write_all(checkpoint)).ok();
        let printed = read_output(&mut child, is_stopping);
        let status = child.wait()?;
        Ok(match status.success() {
            true => Ok(printed?),
            false => Err(last_error(messages)?.unwrap_or_else(|| format!("it ended with {status}"))),
        })
    }
}

/// Reads all that the child prints, and kills it if the sweep stops meanwhile.
fn read_output(child: &mut Child, is_stopping: &impl Fn() -> bool) -> io::Result<Vec<u8>> {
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
    child.kill().ok();
    receiver.recv().map_err(io::Error::other)?
}

/// The last `error:` line in what a run wrote to standard error.
pub fn last_error(mut messages: File) -> io::Result<Option<String>> {
    messages.rewind()?;
    let lines = BufReader::new(messages).lines().map_while(Result::ok);
    Ok(lines.filter_map(|line| line.strip_prefix("error: ").map(str::to_owned)).last())
}
