//! What the executor needs of a script language. The crates `tryst-lua` and `tryst-python` provide it.

use std::any::Any;
use std::task::Poll;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tryst_common::model::{PythonFunction, Script};
use tryst_common::saved::{Reader, Writer};

use crate::api::Actor;
use crate::api::process::{Coroutine, SharedKernel};
use crate::interrupt::Interrupt;
use crate::kernel::{NewCostEvaluator, Pid, Serial};

/// The language of a model's scripts and cost expressions.
#[derive(Clone, Copy)]
pub struct Language {
    /// Makes a node's interpreter. The last argument is the bytes that its scripts may take together.
    pub new_interpreter: fn(SharedKernel, Interrupt, usize) -> Box<dyn Interpreter>,
    /// Makes a node's evaluator of cost expressions.
    pub new_cost_evaluator: NewCostEvaluator,
    /// Makes an evaluator of the conditions in a model's properties.
    pub new_condition_evaluator: NewCostEvaluator,
}

/// Python, which only the program in the Python package has. Its actors can do anything that the user can.
#[derive(Clone, Copy)]
pub struct Python {
    /// Looks for mistakes in a file without running it, and with a name, for that function.
    pub check: fn(&Script, Option<&str>) -> Checked,
    /// Makes a node's starter of Python actors.
    pub new_starter: fn(SharedKernel) -> PythonStarter,
    /// Does a node's work while holding Python's lock, so that each actor need not take that.
    pub with_lock: fn(&mut dyn FnMut()),
}

/// The error is a line, or else 0, and what is wrong there.
type Checked = Result<(), (u32, String)>;

/// Makes the body of a process, without running any of it.
pub type PythonStarter = Box<dyn FnMut(Pid, &PythonFunction) -> Box<dyn ScriptBody>>;

/// The state that the scripts of one node share.
pub trait Interpreter {
    /// Makes the body of a process, without running any of it.
    fn start(&mut self, pid: Pid, script: &Script) -> Result<Box<dyn ScriptBody>>;
    /// Writes all that one of its scripts holds, between two model times.
    fn save(&mut self, body: &dyn ScriptBody, script: &Script, writer: &mut Writer) -> Result<()>;

    /// Sums up one of its scripts, so that the explorer can tell whether it has been in that state before.
    fn fingerprint(&mut self, body: &dyn ScriptBody, script: &Script) -> Result<ScriptPrint>;

    /// Makes the body of a process from what [`Self::save`] has written.
    fn restore(&mut self, pid: Pid, script: &Script, reader: &mut Reader) -> Result<Box<dyn ScriptBody>>;

    /// Whether the scripts have passed their cap on memory.
    fn is_over_cap(&self) -> bool;
    /// The bytes that each process's script holds.
    fn weights(&self) -> Vec<(Pid, usize)>;
}

/// All of a script's state that bears on what it will do.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScriptPrint {
    /// A hash of all but the serials.
    pub hash: u128,
    /// The serials of tasks, signals and tickets that it holds, in an order that `hash` fixes.
    pub serials: Vec<Serial>,
}

/// The body of a process that is a script.
pub trait ScriptBody: Any {
    /// Runs it until it waits in the kernel, returns or fails.
    fn resume(&mut self) -> Poll<Result<()>>;
    /// The line at which a task waits, and whether the task would catch an error there.
    fn whereabouts(&self, task: Serial) -> (Option<String>, bool);
    /// Whether it has defined a function to call at the end of the run.
    fn has_finish(&self) -> bool;
    /// Calls that function, if there is one.
    fn finish(&mut self) -> Result<()>;
    /// Runs the handlers of the variables that are still open.
    fn close_variables(&mut self) -> Result<()>;
    /// For a restored script that was a firing actor: gives the body that goes on with its firings.
    fn into_firing(self: Box<Self>, actor: Actor) -> Returned;

    /// Says how the process goes on, now that the script has returned.
    fn into_returned(self: Box<Self>, actor: &dyn Fn() -> Actor) -> Returned;
}

/// A script whose main body has returned.
pub struct Returned {
    /// The executor keeps it, to ask where it waits and to call its `finish`.
    pub script: Box<dyn ScriptBody>,
    /// The process's next body, if the script has made itself a firing actor.
    pub firings: Option<Coroutine>,
}

/// A script's error. It names its own line, so the executor adds none.
#[derive(Debug)]
pub struct ScriptError(pub String);

impl std::fmt::Display for ScriptError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for ScriptError {}
