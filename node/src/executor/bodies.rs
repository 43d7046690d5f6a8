//! The code of a node's processes: a future for each Rust actor, and an interpreter's state for each script.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Poll};

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;

use crate::api::process::Coroutine;
use crate::kernel::Pid;
use crate::script::ScriptBody;

/// The lists are indexed by [`Pid`]. One list of an enum would take a word more for each of millions of actors.
#[derive(Default)]
pub(super) struct Bodies {
    /// `None` for a script, and for a process that has ended.
    pub coroutines: Vec<Option<Coroutine>>,
    /// It reaches only as far as the last script, so a model without scripts pays nothing for it.
    scripts: Vec<Option<Box<dyn ScriptBody>>>,
    /// The scripts whose main bodies have returned, but that go on as firing actors or have a `finish`.
    pub returned_scripts: FxHashMap<Pid, Box<dyn ScriptBody>>,
}

impl Bodies {
    /// The number of processes that have been given a body.
    pub fn count(&self) -> Pid {
        self.coroutines.len() as Pid
    }

    /// Gives a process a script whose main body is running.
    pub fn set_script(&mut self, pid: Pid, script: Box<dyn ScriptBody>) {
        self.scripts.resize_with(self.scripts.len().max(pid as usize + 1), || None);
        self.scripts[pid as usize] = Some(script);
    }

    /// A process's script, if its main body is running.
    pub fn running_script(&self, pid: Pid) -> Option<&dyn ScriptBody> {
        self.scripts.get(pid as usize)?.as_deref()
    }

    /// Runs a process until it waits or ends. Gives `None` if it has no body any more.
    #[inline(always)]
    pub fn resume(&mut self, pid: Pid, context: &mut Context) -> Option<Poll<Result<()>>> {
        let Some(coroutine) = &mut self.coroutines[pid as usize] else {
            return Some(self.scripts.get_mut(pid as usize)?.as_mut()?.resume());
        };
        Some(catch_panic(|| coroutine.as_mut().poll(context)).unwrap_or_else(|error| Poll::Ready(Err(error))))
    }

    /// A process's script, whether its main body has returned or not.
    pub fn script(&mut self, pid: Pid) -> Option<&mut Box<dyn ScriptBody>> {
        match self.scripts.get_mut(pid as usize) {
            Some(Some(running)) => Some(running),
            _ => self.returned_scripts.get_mut(&pid),
        }
    }

    /// Takes out a script whose main body has been running.
    pub fn take_running_script(&mut self, pid: Pid) -> Option<Box<dyn ScriptBody>> {
        self.scripts.get_mut(pid as usize)?.take()
    }

    /// Takes out all of a process's code, for the caller to drop.
    pub fn remove(&mut self, pid: Pid) -> impl Sized + use<> {
        (
            self.coroutines[pid as usize].take(),
            self.take_running_script(pid),
            self.returned_scripts.remove(&pid),
        )
    }
}

/// Runs a user's code, and turns a panic into an error of its actor.
#[inline(always)]
pub(super) fn catch_panic<T>(act: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(act)).map_err(describe_panic)
}

#[cold]
fn describe_panic(payload: Box<dyn Any + Send>) -> anyhow::Error {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    anyhow!("it panicked: {}", text.unwrap_or("no message"))
}
