//! Lua for tryst: scripts as the bodies of actors, and the expressions in a model file.
//!
//! [`LUA`] gives a node both, and a loader uses an [`Evaluator`] directly. All the scripts of a node share one
//! Lua state, each as a coroutine with its own globals. Nothing that a script can observe depends on which
//! other scripts share that state, on addresses, or on the machine.
//!
//! | module | job |
//! |---|---|
//! | `process` | starts, resumes and ends a script for the executor. **Start reading here** |
//! | `calls` | the functions that scripts call, such as `send` and `delay`. `calls::operation` shows how one waits |
//! | `runtime` | the state that those functions reach, and the preemption of a script that never waits |
//! | `evaluator` | expressions |
//! | `vm` | Lua itself, made deterministic and put behind a safe interface |
//!
//! The binding copies no behaviour: it reads arguments, asks the kernel or a state machine of `tryst-node`, and
//! pushes the results. Unsafe code is denied outside `vm`, but for four small modules that are marked.
//! `scripts/valgrind.sh` runs the tests under a memory checker.
#![deny(unsafe_code)]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod calls;
mod evaluator;
mod process;
mod runtime;
#[allow(unsafe_code)]
mod vm;

use tryst_node::binding::Language;

pub use crate::evaluator::{CONDITION_FUNCTIONS, Evaluator};
use crate::process::interpreter::Scripts;

/// Lua, as the language of a node's scripts and cost expressions.
pub const LUA: Language = Language {
    new_interpreter: |kernel, interrupt, memory| Box::new(Scripts::new(kernel, interrupt, memory)),
    new_cost_evaluator: |model| Ok(Box::new(Evaluator::stateless(model)?)),
    new_condition_evaluator: |model| Ok(Box::new(Evaluator::for_conditions(model)?)),
};
