//! The `tryst` command, inside a Python process that exists only to run it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;
use tryst::Kinds;
use tryst_common::model::Script;
use tryst_node::binding;
use tryst_runtime::program::{Host, set_host};

use crate::body;

/// The Python package sets this variable for a command that must not outlive it.
const ENDS_WITH_PARENT: &str = "TRYST_ENDS_WITH_PARENT";

const PYTHON: binding::Python =
    binding::Python { check, new_starter: body::new_starter, with_lock: |work| Python::attach(|_| work()) };

/// Runs the command with these `arguments`, and returns its exit status. `launcher` is the executable and the arguments
/// that start another copy of it, and `library` is this module's file.
#[pyfunction]
pub fn main(
    py: Python,
    arguments: Vec<OsString>,
    launcher: (PathBuf, Vec<OsString>),
    library: PathBuf,
) -> PyResult<u8> {
    set_host(Host { executable: launcher.0, arguments: launcher.1, library: File::open(library)? });
    take_over_signals(std::env::var_os(ENDS_WITH_PARENT).is_some_and(|parent| parent == *parent_id()));
    let status = py.detach(|| tryst::main_in_host(arguments, Kinds::builtin().with_python(PYTHON)));
    // Only a program whose `main` is in Rust does this as it exits.
    std::io::stdout().flush().ok();
    Ok(status)
}

fn parent_id() -> String {
    std::os::unix::process::parent_id().to_string()
}

/// Python's handler of Ctrl-C would raise an exception in whichever actor runs, where tryst ends the run in order.
#[allow(unsafe_code)]
fn take_over_signals(ends_with_parent: bool) {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
    if ends_with_parent {
        #[cfg(target_os = "linux")]
        // SAFETY: this option takes only a signal's number.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong)
        };
    }
}

fn check(script: &Script, function: Option<&str>) -> Result<(), (u32, String)> {
    let found = Python::attach(|py| {
        let arguments = (&*script.source, &*script.start.file, function);
        py.import("tryst._check")?.call_method1("find_mistake", arguments)?.extract::<Option<(u32, String)>>()
    });
    found.unwrap_or_else(|error| Some((0, error.to_string()))).map_or(Ok(()), Err)
}
