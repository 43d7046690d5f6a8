//! Other simulators as actors: FMUs, SystemC models and other programs.

mod archives;
mod fmu;
mod programs;
mod systemc;
mod tank;

use std::fs;
use std::process::Command;

use tryst::{Kinds, Loader, Model};

pub use self::tank::{library_path, pack};
use crate::support::{Desk, Ran, run_to_end, until};

fn trusted(loader: Loader) -> Model {
    loader.kinds(Kinds::builtin().trusting(true)).load().unwrap()
}

/// The command, with a folder for temporary files that only it uses.
fn in_private(desk: &Desk, line: &str) -> Command {
    fs::create_dir_all(desk.path("tmp")).unwrap();
    let mut command = desk.command(line);
    command.env("TMPDIR", desk.path("tmp")).env_remove("TRYST_TRUST");
    command
}

/// Runs the command, and insists that it leaves no actor's folder behind.
fn tidily(desk: &Desk, line: &str) -> Ran {
    let ran = run_to_end(&mut in_private(desk, line));
    await_no_folders(desk);
    ran
}

fn await_no_folders(desk: &Desk) {
    let is_actors = |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with("tryst-actor-");
    until("the actors' folders to go", || {
        (!desk.path("tmp").read_dir().unwrap().flatten().any(is_actors)).then_some(())
    });
}

/// An orphan that has died stays listed until it is reaped, which in a container may be never.
fn await_death(process: &str) {
    assert!(process.parse::<u32>().is_ok(), "{process:?} is no process");
    until("a process to die", || {
        let state = run_to_end(Command::new("ps").args(["-o", "stat=", "-p", process])).stdout;
        (state.trim().is_empty() || state.trim().starts_with('Z')).then_some(())
    });
}

#[track_caller]
fn build(compiler: &mut Command) {
    let ran = run_to_end(compiler);
    assert_eq!(ran.status, Some(0), "{compiler:?}: {}", ran.stderr);
}
