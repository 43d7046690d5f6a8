//! Outside code as a child process.
//!
//! The child's standard input is a socket, on which it both reads and writes. It leads a process group of its own. A
//! second process, its guard, kills that group and removes the child's folder once a pipe from tryst closes. So nothing
//! is left behind, even if tryst itself is killed.

mod folder;
mod output;

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};
use tryst_node::Interrupt;
use tryst_node::api::{Actor, ParamError, Params};

pub use self::folder::Folder;
use self::output::Output;

/// The longest that one attempt at an exchange may block, so that Ctrl-C and the child's death are soon noticed.
pub const SLICE: Duration = Duration::from_millis(50);
/// How long a child has to exit by itself, once it has closed its socket or been told to end.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);
const SHORT_PAUSE: Duration = Duration::from_millis(1);
const GUARD: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2""#;

/// The parameters that every kind with a child has.
#[derive(Clone, Copy)]
pub struct Watch {
    /// How much wall time the child may take over one answer.
    timeout: Duration,
    /// Whether what it prints goes to standard error.
    echoes: bool,
}

impl Watch {
    /// The parameters' names.
    pub const PARAMS: [&str; 2] = ["timeout", "echo"];

    /// Reads them from an actor's own parameters.
    pub fn read(params: &Params) -> Result<Self> {
        let seconds = params.own().get("timeout")?.unwrap_or(60.0);
        ensure!(seconds > 0.0, ParamError::new("timeout", "it must be a number of seconds above 0, or inf"));
        let timeout = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Ok(Self { timeout, echoes: params.own().get("echo")?.unwrap_or(false) })
    }
}

/// The run is ending early, so the child was not waited for.
#[derive(Debug)]
struct RunInterrupted;

impl Display for RunInterrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the run was interrupted")
    }
}

impl std::error::Error for RunInterrupted {}

/// Runs the body of an actor that has a child. If the run is interrupted, the actor has not failed, and just waits.
pub async fn unless_interrupted(body: impl Future<Output = Result<()>>) -> Result<()> {
    match body.await {
        Err(error) if error.is::<RunInterrupted>() => std::future::pending().await,
        ended => ended,
    }
}

/// A running program. Dropping it kills the program and all that it has started.
pub struct Child {
    /// What messages call it, such as "the FMU".
    name: String,
    process: process::Child,
    /// Whether it has been seen to have exited. What it has started may still hold the socket open.
    has_exited: bool,
    guard: process::Child,
    socket: UnixStream,
    output: Output,
    timeout: Duration,
    interrupt: Interrupt,
    folder: Folder,
}

impl Child {
    /// Starts the program for an actor. `name` is what messages call it.
    pub fn start(
        name: String,
        mut command: Command,
        folder: Folder,
        watch: Watch,
        actor: &Actor,
    ) -> Result<Self> {
        let (socket, childs_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(SLICE))?;
        socket.set_write_timeout(Some(SLICE))?;
        let (printed, printer) = io::pipe()?;
        let output = Output::follow(printed, watch.echoes)?;
        command
            .stdin(OwnedFd::from(childs_end))
            .stdout(printer.try_clone()?)
            .stderr(printer)
            .process_group(0);
        let is_copy = Path::new(command.get_program()).starts_with(folder.path());
        let mut process = spawn(&mut command).map_err(|error| {
            let hint = match error.kind() {
                ErrorKind::PermissionDenied if is_copy => "; set TMPDIR to a folder whose files may be run",
                ErrorKind::NotFound if is_copy => "; its interpreter or loader is not on this machine",
                ErrorKind::NotFound => "; for a file beside the model, begin its name with `./`",
                _ => "",
            };
            anyhow!("cannot start {name}: {error}{hint}")
        })?;
        let guard = Command::new("/bin/sh")
            .args(["-c", GUARD, "tryst-guard", &process.id().to_string()])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        let guard = guard.inspect_err(|_| drop(process.kill())).context("cannot start `/bin/sh`")?;
        let interrupt = actor.run_interrupt();
        let Watch { timeout, .. } = watch;
        Ok(Self { name, process, has_exited: false, guard, socket, output, timeout, interrupt, folder })
    }

    /// Writes bytes to the child's socket.
    pub fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.wait_for(|child| {
            match child.socket.write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(error) if is_passing(&error) => {}
                Err(_) => return Err(child.death()),
            }
            Ok(bytes.is_empty().then_some(()))
        })
    }

    /// Writes a few last bytes, if the child is still there, and closes the socket for writing.
    pub fn send_last(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).ok();
        self.socket.shutdown(Shutdown::Write).ok();
    }

    /// Waits for bytes from the child's socket, and adds them to `bytes`. Gives `false` if the child has closed it, or
    /// has exited.
    pub fn receive(&mut self, bytes: &mut Vec<u8>) -> Result<bool> {
        let mut chunk = [0; 4096];
        let count = self.wait_for(|child| match child.socket.read(&mut chunk) {
            Err(error) if is_passing(&error) => Ok(child.has_exited.then_some(0)),
            read => Ok(Some(read.unwrap_or(0))),
        })?;
        bytes.extend_from_slice(&chunk[..count]);
        Ok(count > 0)
    }

    /// Calls `attempt`, which may block for a [`SLICE`], until it gives something. It fails if the child dies or
    /// stalls meanwhile, or if the run is interrupted.
    pub fn wait_for<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<T> {
        let mut waited = Duration::ZERO;
        loop {
            let began = Instant::now();
            if let Some(done) = attempt(self)? {
                return Ok(done);
            }
            if self.has_exited {
                return Err(self.death());
            }
            // It gets one more attempt, since it may have answered just before it exited.
            self.has_exited = self.process.try_wait()?.is_some();
            if self.interrupt.is_raised() {
                self.kill();
                return Err(RunInterrupted.into());
            }
            // If tryst itself was stopped for a while, as by Ctrl-Z, that is not the child's fault.
            waited += began.elapsed().min(2 * SLICE);
            if waited >= self.timeout {
                let seconds = self.timeout.as_secs_f64();
                let problem =
                    format!("has not answered for {seconds} s; if it needs longer, raise `timeout`");
                return Err(self.failure(problem));
            }
        }
    }

    /// Gives the child a moment to exit by itself, and gives its status if it does.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let began = Instant::now();
        loop {
            match self.process.try_wait() {
                Ok(None) if began.elapsed() < TIME_TO_EXIT => sleep(SHORT_PAUSE),
                waited => return waited.ok().flatten(),
            }
        }
    }

    /// The error for a child that has gone, or has closed its socket, when it should not have.
    pub fn death(&mut self) -> Error {
        match self.exit_status() {
            Some(status) => self.failure(format_args!("has died ({status})")),
            None => self.failure("has closed its standard input"),
        }
    }

    /// Kills the child. Gives an error that has its name, then `problem`, and then its last output.
    pub fn failure(&mut self, problem: impl Display) -> Error {
        self.kill();
        let lines = self.output.last_lines();
        let heading = if lines.is_empty() { "" } else { ". Its last output:" };
        let message = format!("{} {problem}{heading}", self.name);
        let message = lines.iter().fold(message, |message, line| format!("{message}\n    {line}"));
        // The folder's name is random, and the same run must give the same message.
        anyhow!(message.replace(&format!("{}/", self.folder.path().display()), ""))
    }

    /// Whether it has been killed, after a failure or an interrupt.
    pub fn is_killed(&self) -> bool {
        self.guard.stdin.is_none()
    }

    fn kill(&mut self) {
        // Waiting for the guard first closes the pipe that it reads.
        self.guard.wait().ok();
        self.process.kill().ok();
        self.process.wait().ok();
        self.output.finish();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_killed() {
            self.kill();
        }
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

/// A program that was just written cannot start while a process that another thread is starting still has it open.
fn spawn(command: &mut Command) -> io::Result<process::Child> {
    let began = Instant::now();
    loop {
        match command.spawn() {
            Err(error) if error.kind() == ErrorKind::ExecutableFileBusy && began.elapsed() < TIME_TO_EXIT => {
                sleep(SHORT_PAUSE)
            }
            spawned => return spawned,
        }
    }
}
