//! The program that this process runs: how to start another copy of it, and how to tell its build from others.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

/// Linux keeps the running program here, even if an upgrade has replaced its file.
const RUNNING_PROGRAM: &str = "/proc/self/exe";

static HOST: OnceLock<Host> = OnceLock::new();

/// Another program, such as Python, that has loaded tryst as a library.
pub struct Host {
    /// Its executable.
    pub executable: PathBuf,
    /// The arguments with which it runs the `tryst` command.
    pub arguments: Vec<OsString>,
    /// The file of the library.
    pub library: File,
}

/// Says that this process is hosted. Call it before anything else here.
pub fn set_host(host: Host) {
    HOST.get_or_init(|| host);
}

/// A command that starts this program again. It lacks only the subcommand.
pub fn command() -> io::Result<Command> {
    if let Some(host) = HOST.get() {
        let mut command = Command::new(&host.executable);
        command.args(&host.arguments);
        return Ok(command);
    }
    let program = std::env::current_exe()?;
    Ok(Command::new(if program.exists() { program } else { RUNNING_PROGRAM.into() }))
}

/// A hash of tryst's code, unless that cannot be read. Rust kinds and solvers are compiled into it, and no version number
/// shows when they change.
pub fn build() -> Option<blake3::Hash> {
    static BUILD: LazyLock<Option<blake3::Hash>> = LazyLock::new(|| {
        let code = match HOST.get() {
            Some(host) => host.library.try_clone(),
            None => File::open(RUNNING_PROGRAM).or_else(|_| File::open(std::env::current_exe()?)),
        };
        Some(blake3::Hasher::new().update_reader(code.ok()?).ok()?.finalize())
    });
    *BUILD
}
