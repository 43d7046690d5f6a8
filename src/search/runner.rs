//! Keeps the processes that make a search's runs. A crash costs only the design that caused it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use tryst_runtime::program;
use tryst_search::Order;

use super::Brief;
use super::trials::{Opening, Reply};
use crate::sweep::journal::Entry;
use crate::sweep::runner::{POLL_INTERVAL, last_error};

/// A process is replaced after so many runs, since what a user's kind leaks would count against the cap on memory.
const MOST_RUNS: u32 = 500;

/// Several threads may use one.
pub struct Runner<'a> {
    brief: &'a Brief,
    /// The first line for each process.
    opening: String,
    idle: Mutex<Vec<Process>>,
}

impl<'a> Runner<'a> {
    pub fn new(brief: &'a Brief, script_memory: Option<usize>, is_trusted: bool) -> Result<Self> {
        let opening = serde_json::to_string(&Opening { brief: brief.clone(), script_memory, is_trusted })?;
        Ok(Self { brief, opening, idle: Mutex::default() })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Process>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes one run, and ends it early if the search `is_stopping`.
    pub fn make(&self, order: &Order, is_stopping: &dyn Fn() -> bool) -> Result<Entry> {
        let idle = self.idle().pop();
        let mut process = idle.map_or_else(|| Process::start(&self.opening), Ok)?;
        process.send(&serde_json::to_string(order)?);
        let outcome = match process.receive(is_stopping).map(|line| serde_json::from_str(&line)) {
            Some(Ok(Reply { trial, is_last })) => {
                process.runs += 1;
                if !is_last && process.runs < MOST_RUNS {
                    self.idle().push(process);
                }
                trial.map(|trial| serde_json::to_value(trial).expect("it is plain data"))
            }
            Some(Err(error)) => Err(format!("its summary is damaged: {error}")),
            None => {
                let status = process.child.wait()?;
                Err(last_error(process.messages.try_clone()?)?
                    .unwrap_or_else(|| format!("it ended with {status}")))
            }
        };
        Ok(Entry { point: self.brief.key_of(order), seed: order.seed, outcome })
    }
}

struct Process {
    child: Child,
    input: ChildStdin,
    lines: Receiver<String>,
    /// Its standard error.
    messages: File,
    runs: u32,
}

impl Process {
    fn start(opening: &str) -> Result<Self> {
        let messages = tempfile::tempfile()?;
        let mut command = program::command()?;
        command.arg("trials").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(messages.try_clone()?);
        let mut child = command.spawn().context("cannot start a run")?;
        let input = child.stdin.take().expect("its input is piped");
        let output = BufReader::new(child.stdout.take().expect("its output is piped"));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut process = Self { child, input, lines, messages, runs: 0 };
        process.send(opening);
        Ok(process)
    }

    /// If the process has died, its status says why.
    fn send(&mut self, line: &str) {
        self.input.write_all(format!("{line}\n").as_bytes()).ok();
    }

    /// Gives `None` if the process has ended. It is killed if the search stops meanwhile.
    fn receive(&mut self, is_stopping: &dyn Fn() -> bool) -> Option<String> {
        while !is_stopping() {
            match self.lines.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => {}
                received => return received.ok(),
            }
        }
        self.child.kill().ok();
        None
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
