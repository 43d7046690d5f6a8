//! A run on worker processes that this one starts, each a copy of the same binary.
//!
//! A worker's standard input is its lifeline. A byte on it is an interrupt, and its end, which
//! comes however the parent ends, makes the worker exit.

use std::io::{self, Read};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tryst_common::model::NodeId;
use tryst_common::transport::Mailbox;
use tryst_common::wire::{Address, Message, Setup};
use tryst_coordinator::{Director, Observer, Outcome};
use tryst_node::{Interrupt, Kinds};

use crate::Model;

/// When a connection breaks, how long a worker's death gets to show as the cause.
const GRACE: Duration = Duration::from_secs(1);
const INTERRUPT_CHECK: Duration = Duration::from_millis(25);

pub enum Finish {
    Whole(Outcome),
    /// The workers failed, not the model.
    Broken(Outcome),
}

enum Fault {
    Output(io::Error),
    Cluster(anyhow::Error),
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        Self::Cluster(error)
    }
}

fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

pub fn run(
    model: &Model,
    setup: Setup,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> io::Result<Finish> {
    let mut director = model.director(setup.clone());
    match runtime()?.block_on(supervise(&mut director, &setup, interrupt, observer)) {
        Ok(()) => director.finish(observer).map(Finish::Whole),
        Err(Fault::Cluster(error)) => Ok(Finish::Broken(director.abandon(format!("{error:#}")))),
        Err(Fault::Output(error)) => Err(error),
    }
}

async fn supervise(
    director: &mut Director,
    setup: &Setup,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<(), Fault> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("tryst-").permissions(private).tempdir();
    let folder = folder.context("cannot make a folder for the workers' sockets; check TMPDIR")?;
    let mut mailbox = Mailbox::bind(folder.path(), Address::Coordinator).await.context("check TMPDIR")?;
    let (mut deaths, mut lifelines) = (JoinSet::new(), Vec::new());
    for id in 0..setup.nodes {
        lifelines.push(start_worker(folder.path(), id, &mut deaths)?);
    }
    let ended = tokio::select! {
        biased;
        ended = direct(director, setup, &mut mailbox, &mut lifelines, interrupt, observer) => match ended {
            Err(Fault::Cluster(error)) => {
                let death = timeout(GRACE, deaths.join_next()).await.ok().flatten().and_then(Result::ok);
                Err(death.unwrap_or(error).into())
            }
            ended => ended,
        },
        Some(Ok(death)) = deaths.join_next() => Err(death.into()),
    };
    drop(lifelines);
    // Those that outlast this are killed as their tasks are dropped.
    timeout(GRACE, deaths.join_all()).await.ok();
    ended
}

fn start_worker(folder: &Path, id: NodeId, deaths: &mut JoinSet<anyhow::Error>) -> Result<ChildStdin> {
    let name = Address::Node(id);
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("worker").arg(folder).arg(id.to_string()).stdin(Stdio::piped()).stdout(io::stderr());
    // In a group of its own, so that Ctrl-C reaches only the parent, which ends the run in order.
    let mut child = command
        .process_group(0)
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot start {name}"))?;
    let lifeline = child.stdin.take().context("a worker has no standard input")?;
    deaths.spawn(async move {
        match child.wait().await {
            Ok(status) => anyhow::anyhow!("worker {name} died ({status})"),
            Err(error) => anyhow::anyhow!("worker {name} is lost ({error})"),
        }
    });
    Ok(lifeline)
}

async fn direct(
    director: &mut Director,
    setup: &Setup,
    mailbox: &mut Mailbox,
    lifelines: &mut [ChildStdin],
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<(), Fault> {
    // Every worker listens before any is told to begin.
    for _hello in 0..setup.nodes {
        mailbox.recv().await?;
    }
    for id in 0..setup.nodes {
        mailbox.send(Address::Node(id), &Message::Setup(setup.clone())).await?;
    }
    let mut passed_on = false;
    let mut raised = std::pin::pin!(async {
        while !interrupt.is_raised() {
            sleep(INTERRUPT_CHECK).await;
        }
    });
    while !director.is_over() {
        while let Some((node, message)) = director.poll_message() {
            mailbox.send(Address::Node(node), &message).await?;
        }
        tokio::select! {
            biased;
            () = &mut raised, if !passed_on => {
                passed_on = true;
                director.interrupt();
                for lifeline in &mut *lifelines {
                    lifeline.write_all(b"!").await.context("cannot interrupt a worker")?;
                }
            }
            received = mailbox.recv() => {
                let (from, message) = received?;
                director.handle(from, message, observer).map_err(Fault::Output)?;
            }
        }
    }
    Ok(())
}

/// A worker's whole life. It returns only with an error.
pub fn serve(folder: &Path, id: NodeId, kinds: &Kinds) -> Result<()> {
    let interrupt = Interrupt::default();
    let (raiser, sockets) = (interrupt.clone(), folder.to_owned());
    thread::spawn(move || {
        while io::stdin().read_exact(&mut [0]).is_ok() {
            raiser.raise();
        }
        // A parent that was killed could not clear up.
        for own in [Address::Node(id), Address::Coordinator] {
            fs::remove_file(sockets.join(own.to_string())).ok();
        }
        fs::remove_dir(sockets).ok();
        // SAFETY: it only ends the process, and runs nothing that the other thread could be using.
        unsafe { libc::_exit(0) }
    });
    let served = runtime()?.block_on(async {
        tryst_node::worker::serve(Mailbox::bind(folder, Address::Node(id)).await?, id, kinds, interrupt).await
    });
    // If a peer has died, that one must be the first that the parent hears of.
    thread::sleep(GRACE / 2);
    served
}
