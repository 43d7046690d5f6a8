//! A copy of this binary that plays one part in one attempt at a run. Whatever befalls it leaves its
//! parent whole.
//!
//! Its standard input is a socket, its lifeline. The parent sends a job, and later perhaps a byte to
//! interrupt it. Its end, which comes however the parent ends, makes the child exit. The child's beats
//! come from a thread of their own, so a busy child is never taken for a frozen one.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use bincode::config::standard;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;
use tryst_common::wire::{Address, VERSION};
use tryst_node::Interrupt;

use crate::meters::{Meter, Readings};
use crate::monitor::BusyClock;
use crate::transport::{Post, socket_path};

const BEAT: Duration = Duration::from_millis(100);
/// When a connection breaks, how long the death that caused it gets to show first.
pub const GRACE: Duration = Duration::from_secs(1);

/// Why an attempt cannot go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub why: String,
    /// Somebody asked for it with SIGTERM, so it uses up no retry.
    pub is_asked_for: bool,
}

impl Fault {
    pub fn new(why: impl std::fmt::Display) -> Self {
        Self { why: format!("{why:#}"), is_asked_for: false }
    }

    /// A worker has nothing to say, so whatever ends the listening is a fault.
    pub fn of_worker<T>(heard: Result<T, Self>) -> Self {
        heard.err().unwrap_or_else(|| Self::new("a worker spoke out of turn"))
    }
}

#[derive(Serialize, Deserialize)]
enum Word<T> {
    Beat(Box<Readings>),
    Says(T),
    Failed(String),
}

/// Dropping it kills the process.
pub struct Child {
    name: String,
    process: tokio::process::Child,
    lifeline: tokio::net::UnixStream,
    job: Vec<u8>,
    patience: Duration,
    is_interrupted: bool,
}

impl Child {
    /// It counts as frozen after `patience` without a beat.
    pub fn start(post: &Post, job: &impl Serialize, patience: Duration) -> Result<Self> {
        let (name, arguments) = match post.own {
            Address::Coordinator => ("the director".to_owned(), format!("director {}", post.epoch)),
            Address::Node(id) => (format!("worker {}", post.own), format!("worker {} {id}", post.epoch)),
        };
        // An upgrade may have replaced the file. Linux keeps the one that is running.
        let program =
            Some(std::env::current_exe()?).filter(|path| path.exists()).unwrap_or("/proc/self/exe".into());
        let (own, theirs) = UnixStream::pair()?;
        own.set_nonblocking(true)?;
        let mut command = Command::new(program);
        command.args(arguments.split(' ')).stdin(OwnedFd::from(theirs)).stdout(io::stderr());
        // In a group of its own, so that Ctrl-C reaches only the parent, which ends the run in order.
        let process = command
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        let job = bincode::serde::encode_to_vec((VERSION, post, job), standard())?;
        Ok(Self { name, process, lifeline: own.try_into()?, job, patience, is_interrupted: false })
    }

    /// The next thing that it says. `on_beat` says whether to interrupt it. Do not call this again after cancelling it.
    pub async fn listen<T: DeserializeOwned>(
        &mut self,
        mut on_beat: impl FnMut(Readings) -> bool,
    ) -> Result<T, Fault> {
        loop {
            match patiently(self.patience, self.next_word()).await {
                Some(Ok(Word::Beat(readings))) => {
                    if on_beat(*readings) && !std::mem::replace(&mut self.is_interrupted, true) {
                        self.lifeline.write_all(b"!").await.ok();
                    }
                }
                Some(Ok(Word::Says(said))) => return Ok(said),
                Some(Ok(Word::Failed(why))) => {
                    return Err(Fault::new(format!("{} failed: {why}", self.name)));
                }
                Some(Err(error)) => {
                    let Ok(Ok(status)) = timeout(GRACE, self.process.wait()).await else {
                        return Err(Fault::new(error.context(format!("{} is lost", self.name))));
                    };
                    let why = format!("{} died ({status})", self.name);
                    return Err(Fault { why, is_asked_for: status.signal() == Some(libc::SIGTERM) });
                }
                None => {
                    return Err(Fault::new(format!("{} has been frozen for {:?}", self.name, self.patience)));
                }
            }
        }
    }

    async fn next_word<T: DeserializeOwned>(&mut self) -> Result<Word<T>> {
        self.lifeline.write_all(&std::mem::take(&mut self.job)).await?;
        let mut bytes = vec![0; self.lifeline.read_u32().await? as usize];
        self.lifeline.read_exact(&mut bytes).await?;
        Ok(bincode::serde::decode_from_slice(&bytes, standard())?.0)
    }

    pub async fn end(mut self) {
        timeout(GRACE, self.process.kill()).await.ok();
    }
}

/// A timeout in ten steps, so that a stop of this process itself counts as only one.
async fn patiently<T>(patience: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = std::pin::pin!(work);
    for _ in 0..10 {
        if let Ok(done) = timeout(patience / 10, &mut work).await {
            return Some(done);
        }
    }
    None
}

/// The child's end of the lifeline.
#[derive(Clone)]
pub struct Parent {
    lifeline: Arc<Mutex<UnixStream>>,
    pub interrupt: Interrupt,
    pub meter: Meter,
}

impl Parent {
    /// A child's whole life. It returns only if there is no parent.
    pub fn serve<Job: DeserializeOwned>(work: impl FnOnce(&Parent, Post, Job) -> Result<()>) -> Result<()> {
        let lifeline = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        lifeline.local_addr().context("this command is only for tryst itself to start")?;
        let mut orders = io::BufReader::new(lifeline.try_clone()?);
        let version: String = bincode::serde::decode_from_std_read(&mut orders, standard())?;
        ensure!(version == VERSION, "this is tryst {VERSION}, but its parent is {version}; restart that");
        let (post, job): (Post, Job) = bincode::serde::decode_from_std_read(&mut orders, standard())?;
        // If memory runs out, Linux should pick this process before its parent.
        fs::write("/proc/self/oom_score_adj", "1000").ok();

        let parent = Self {
            lifeline: Arc::new(Mutex::new(lifeline)),
            interrupt: Interrupt::default(),
            meter: Meter::default(),
        };
        let (beating, folder, own) = (parent.clone(), post.folder.clone(), post.own);
        let interrupt = parent.interrupt.clone();
        thread::spawn(move || beating.beat());
        let watcher = thread::spawn(move || {
            while orders.read_exact(&mut [0]).is_ok() {
                interrupt.raise();
            }
            // A parent that was killed could not clear up.
            for socket in [own, Address::Coordinator] {
                fs::remove_file(socket_path(&folder, socket)).ok();
            }
            fs::remove_dir(folder).ok();
            // SAFETY: it only ends the process, and runs nothing that another thread could be using.
            unsafe { libc::_exit(0) }
        });
        if let Err(error) = work(&parent, post, job) {
            thread::sleep(GRACE);
            parent.fail(format!("{error:#}"))?;
        }
        watcher.join().ok();
        Ok(())
    }

    fn beat(&self) -> io::Result<()> {
        let mut clock = BusyClock::default();
        loop {
            self.tell(&Word::<()>::Beat(Box::new(Readings {
                busy_seconds: clock.lap(),
                ..self.meter.take()
            })))?;
            thread::sleep(BEAT);
        }
    }

    /// Blocks while the parent is not listening.
    pub fn say(&self, said: impl Serialize) -> io::Result<()> {
        self.tell(&Word::Says(said))
    }

    pub fn fail(&self, why: String) -> io::Result<()> {
        self.tell(&Word::<()>::Failed(why))
    }

    fn tell(&self, word: &Word<impl Serialize>) -> io::Result<()> {
        let bytes = bincode::serde::encode_to_vec(word, standard()).map_err(io::Error::other)?;
        let length = u32::try_from(bytes.len()).map_err(io::Error::other)?;
        self.lifeline
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write_all(&[&length.to_be_bytes(), &*bytes].concat())
    }
}
