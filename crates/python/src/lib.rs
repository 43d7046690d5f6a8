//! `tryst._native`, the half of the Python package that is written in Rust. The other half is in `../tryst`.
//!
//! | module | holds |
//! |---|---|
//! | `command` | the whole `tryst` command, with Python actors added |
//! | `columns`, `json` | a reader that turns a run's output into columns for pandas |
//! | `body`, `process`, `firing` | a Python actor as the executor sees it, and the running of its coroutines |
//! | `state` | what a running actor has, and which actor that is |
//! | `actor`, `tasks`, `resources`, `random` | the classes that an actor's code sees |
//! | `operation` | what an actor can wait for |
//! | `wait` | the object that it awaits |
//! | `values` | values, between Python and the kernel |
//!
//! An actor's calls only read arguments and return results. What they do is in the kernel, which Lua binds too.

#![deny(unsafe_code)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod actor;
mod body;

mod columns;
mod command;
mod firing;
mod json;
mod operation;

mod process;
mod random;
mod resources;
mod state;
mod tasks;
mod values;
#[allow(unsafe_code)]
mod wait;

use pyo3::prelude::*;
use tryst_common::time_unit::TimeUnit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Half the width of the 95% interval of a mean of `count` figures, in units of its standard error.
#[pyfunction]
fn students_t(count: u64) -> f64 {
    distrs::StudentsT::ppf(0.975, count as f64 - 1.0)
}

/// Such as "did you mean `rate`?".
#[pyfunction]
fn hint(name: &str, known: Vec<String>) -> String {
    tryst_common::mistake::hint(name, known.iter().map(String::as_str))
}

/// Reads a time such as `15min` in the unit with this symbol, or in seconds if that is empty.
#[pyfunction]
fn read_time(text: &str, unit: &str) -> Option<f64> {
    TimeUnit::named(unit).unwrap_or_default().read(text)
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        actor::Actor,
        columns::read_columns,
        command::main,
        firing::{next_modal_step, transition_event, unknown_state},
        hint,
        operation::Hold,
        random::{Stream, own_stream, reseed},
        read_time,
        resources::Resource,
        state::{fail_running_actor, running_actor},
        students_t,
        tasks::{Signal, Task},
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
