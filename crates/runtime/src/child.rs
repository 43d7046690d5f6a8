//! A director or a worker as a child process, so that its crash leaves its parent whole.
//!
//! The child is a copy of this binary, and its standard input is a socket to the parent. The parent sends
//! a job there, and later perhaps one byte to interrupt it. When that socket closes, as it does however the
//! parent ends, the child exits. The child sends heartbeats from a thread of their own, so that a busy
//! child is never taken for a frozen one.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use bincode::config::standard;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use signal_hook::consts::SIGTERM;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;
use tryst_common::wire::{Address, VERSION};
use tryst_node::Interrupt;

use crate::meters::{Meter, Readings};
use crate::monitor::BusyClock;
use crate::program;
use crate::sockets::{SocketConfig, socket_path};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
/// How long a broken connection goes unreported. A process's death is the usual cause, and makes a better message.
pub const GRACE: Duration = Duration::from_secs(1);

/// Why an attempt cannot go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// The reason, for the user.
    pub why: String,
    /// Whether somebody asked for it with SIGTERM. Such a fault uses up no retry.
    pub is_asked_for: bool,
}

impl Fault {
    /// A fault that nobody asked for.
    pub fn new(why: impl std::fmt::Display) -> Self {
        Self { why: format!("{why:#}"), is_asked_for: false }
    }

    /// The fault behind a result of [`Child::listen`] on a worker, which never sends a message.
    pub fn of_worker<T>(listened: Result<T, Self>) -> Self {
        listened.err().unwrap_or_else(|| Self::new("a worker spoke out of turn"))
    }
}

/// What a child sends its parent.
#[derive(Serialize, Deserialize)]
enum ToParent<T> {
    Heartbeat(Box<Readings>),
    Message(T),
    Failure(String),
}

/// The parent's handle on a child. Dropping it kills the process.
pub struct Child {
    name: String,
    process: tokio::process::Child,
    socket: tokio::net::UnixStream,
    /// The encoded job, until it has been sent.
    job: Vec<u8>,
    heartbeat_timeout: Duration,
    is_interrupted: bool,
}

impl Child {
    /// Starts a child, which gets its job at the first [`Self::listen`]. It counts as frozen after
    /// `heartbeat_timeout` without a heartbeat.
    pub fn start(
        subcommand: &str,
        config: &SocketConfig,
        job: &impl Serialize,
        heartbeat_timeout: Duration,
    ) -> Result<Self> {
        let (name, arguments) = match config.own {
            Address::Coordinator => ("the director".to_owned(), format!("{subcommand} {}", config.epoch)),
            Address::Node(id) => {
                (format!("worker {}", config.own), format!("{subcommand} {} {id}", config.epoch))
            }
        };
        let (own_end, childs_end) = UnixStream::pair()?;
        own_end.set_nonblocking(true)?;
        let process = Command::from(program::command()?)
            .args(arguments.split(' '))
            .stdin(OwnedFd::from(childs_end))
            .stdout(io::stderr())
            // In a group of its own, so that Ctrl-C reaches only the parent, which ends the run in order.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        let job = bincode::serde::encode_to_vec((VERSION, config, job), standard())?;
        Ok(Self { name, process, socket: own_end.try_into()?, job, heartbeat_timeout, is_interrupted: false })
    }

    /// Waits for the child's next message. `on_heartbeat` returns whether to interrupt the child.
    ///
    /// Dropping the future may lose part of a message, so do not listen again after that.
    pub async fn listen<T: DeserializeOwned>(
        &mut self,
        mut on_heartbeat: impl FnMut(Readings) -> bool,
    ) -> Result<T, Fault> {
        loop {
            match timeout_in_steps(self.heartbeat_timeout, self.read()).await {
                Some(Ok(ToParent::Heartbeat(readings))) => {
                    if on_heartbeat(*readings) && !self.is_interrupted {
                        self.is_interrupted = true;
                        self.socket.write_all(b"!").await.ok();
                    }
                }
                Some(Ok(ToParent::Message(message))) => return Ok(message),
                Some(Ok(ToParent::Failure(why))) => {
                    return Err(Fault::new(format!("{} failed: {why}", self.name)));
                }
                Some(Err(error)) => return Err(self.explain(error).await),
                None => {
                    let why = format!("{} has been frozen for {:?}", self.name, self.heartbeat_timeout);
                    return Err(Fault::new(why));
                }
            }
        }
    }

    async fn read<T: DeserializeOwned>(&mut self) -> Result<ToParent<T>> {
        self.socket.write_all(&std::mem::take(&mut self.job)).await?;
        let mut bytes = vec![0; self.socket.read_u32().await? as usize];
        self.socket.read_exact(&mut bytes).await?;
        Ok(bincode::serde::decode_from_slice(&bytes, standard())?.0)
    }

    /// Turns an error on the socket into a fault, with the child's exit status if it has died.
    async fn explain(&mut self, error: anyhow::Error) -> Fault {
        match timeout(GRACE, self.process.wait()).await {
            Ok(Ok(status)) => Fault {
                why: format!("{} died ({status})", self.name),
                is_asked_for: status.signal() == Some(SIGTERM),
            },
            _ => Fault::new(error.context(format!("{} is lost", self.name))),
        }
    }

    /// Kills the process, and waits briefly for it to be gone.
    pub(crate) async fn kill(mut self) {
        timeout(GRACE, self.process.kill()).await.ok();
    }
}

/// A timeout in ten steps. If this process is itself stopped for a while, as by Ctrl-Z, only one step is lost.
async fn timeout_in_steps<T>(duration: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = std::pin::pin!(work);
    for _ in 0..10 {
        if let Ok(done) = timeout(duration / 10, &mut work).await {
            return Some(done);
        }
    }
    None
}

/// A child's handle on its parent.
#[derive(Clone)]
pub struct Parent {
    socket: Arc<Mutex<UnixStream>>,
    /// Is raised when the parent interrupts this child.
    pub interrupt: Interrupt,
    /// Each heartbeat takes these readings to the parent.
    pub meter: Meter,
}

impl Parent {
    /// The main function of a child: it reads its job, does `work`, and waits for the parent to end it.
    ///
    /// It returns only with an error, such as that tryst did not start this process.
    pub fn serve<Job: DeserializeOwned>(
        work: impl FnOnce(&Parent, SocketConfig, Job) -> Result<()>,
    ) -> Result<()> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.local_addr().context("this command is only for tryst itself to start")?;
        let mut input = io::BufReader::new(socket.try_clone()?);
        let version: String = bincode::serde::decode_from_std_read(&mut input, standard())?;
        ensure!(version == VERSION, "this is tryst {VERSION}, but its parent is {version}; restart that");
        let (config, job): (SocketConfig, Job) =
            bincode::serde::decode_from_std_read(&mut input, standard())?;
        // If memory runs out, Linux should pick this process before its parent.
        fs::write("/proc/self/oom_score_adj", "1000").ok();

        let parent = Self {
            socket: Arc::new(Mutex::new(socket)),
            interrupt: Interrupt::default(),
            meter: Meter::default(),
        };
        thread::spawn({
            let parent = parent.clone();
            move || parent.send_heartbeats()
        });
        let follower = thread::spawn({
            let interrupt = parent.interrupt.clone();
            let folder = config.folder.clone();
            move || exit_with_parent(input, &interrupt, &folder, config.own)
        });
        if let Err(error) = work(&parent, config, job) {
            thread::sleep(GRACE);
            parent.report_failure(format!("{error:#}"))?;
        }
        follower.join().ok();
        Ok(())
    }

    /// Sends a message, which [`Child::listen`] returns. This blocks while the parent is not listening.
    pub fn send(&self, message: impl Serialize) -> io::Result<()> {
        self.write(&ToParent::Message(message))
    }

    /// Makes [`Child::listen`] return a fault.
    pub(crate) fn report_failure(&self, why: String) -> io::Result<()> {
        self.write(&ToParent::<()>::Failure(why))
    }

    fn send_heartbeats(&self) -> io::Result<()> {
        let mut clock = BusyClock::default();
        loop {
            let readings = Readings { busy_seconds: clock.lap(), ..self.meter.take() };
            self.write(&ToParent::<()>::Heartbeat(Box::new(readings)))?;
            thread::sleep(HEARTBEAT_INTERVAL);
        }
    }

    fn write(&self, message: &ToParent<impl Serialize>) -> io::Result<()> {
        let bytes = bincode::serde::encode_to_vec(message, standard()).map_err(io::Error::other)?;
        let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        let mut socket = self.socket.lock().unwrap_or_else(PoisonError::into_inner);
        socket.write_all(&[&length.to_be_bytes(), &*bytes].concat())
    }
}

/// Raises the interrupt for each byte from the parent, and ends the process once the parent has gone.
fn exit_with_parent(mut input: impl Read, interrupt: &Interrupt, folder: &Path, own: Address) {
    while input.read_exact(&mut [0]).is_ok() {
        interrupt.raise();
    }
    // A parent that was killed could not remove the sockets.
    for socket in [own, Address::Coordinator] {
        fs::remove_file(socket_path(folder, socket)).ok();
    }
    fs::remove_dir(folder).ok();
    // Unlike `std::process::exit`, this runs no exit handlers, which could race with the other threads.
    signal_hook::low_level::exit(0)
}
