//! The threads on which one process runs nodes.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::{io, thread};

use anyhow::{Result, anyhow};
use tryst_common::model::NodeId;
use tryst_common::wire::Message;
use tryst_node::{Interrupt, Registry, Watchdog};

use crate::mailbox::Mailbox;
use crate::worker_loop::{REPORT_INTERVAL, Settings, Worker};

/// How many processes a node resumes between two looks at its mailbox. A look is cheap, and others wait for it.
const SLICE: usize = 1024;
/// The size of each node's stack, which is what Linux gives a program's first thread.
pub const STACK_BYTES: usize = 8 << 20;

/// Dropping it ends its threads, even those that are in the middle of a script.
pub struct Crew {
    kinds: Registry,
    script_memory: usize,
    /// One for each node.
    pub interrupts: Vec<Interrupt>,
    is_over: Arc<AtomicBool>,
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
        self.interrupts.iter().for_each(Interrupt::raise);
    }
}

impl Crew {
    /// A crew for this many nodes. It starts a thread that passes the run's `interrupt` on to them, and that suspends
    /// any long script now and then, so that its node's loop gets its turn.
    pub fn new(nodes: u32, kinds: &Registry, script_memory: usize, interrupt: Interrupt) -> io::Result<Self> {
        let interrupts: Vec<_> = (0..nodes).map(|_| Interrupt::default()).collect();
        let crew = Self {
            kinds: kinds.clone(),
            script_memory,
            interrupts: interrupts.clone(),
            is_over: Arc::default(),
        };
        let is_over = crew.is_over.clone();
        thread::Builder::new().spawn(move || {
            while !is_over.load(Ordering::SeqCst) {
                thread::sleep(REPORT_INTERVAL);
                for node in &interrupts {
                    if interrupt.is_raised() { node.raise() } else { Watchdog::new(node).nudge() }
                }
            }
        })?;
        Ok(crew)
    }

    /// The loop of the node `id`, which is the crew's node at this position. It ends only with an error.
    pub fn node(
        &self,
        position: usize,
        id: NodeId,
        mailbox: Mailbox,
    ) -> impl Future<Output = Result<()>> + use<> {
        serve(self.kinds.clone(), self.script_memory, self.interrupts[position].clone(), id, mailbox)
    }

    /// Runs that loop on a thread of its own.
    pub fn start_node(&self, position: usize, id: NodeId, mailbox: Mailbox) -> io::Result<()> {
        let (kinds, script_memory, interrupt) =
            (self.kinds.clone(), self.script_memory, self.interrupts[position].clone());
        let (bell, tell_director, is_over) =
            (mailbox.bell(), mailbox.line_to_director(), self.is_over.clone());
        let work = move || {
            let ended =
                poll_fn(|_| if is_over.load(Ordering::SeqCst) { Poll::Ready(Ok(())) } else { Poll::Pending });
            let serving = either(ended, serve(kinds, script_memory, interrupt, id, mailbox));
            let served = catch_unwind(AssertUnwindSafe(|| bell.block_on(serving)));
            if let Err(error) = served.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
                tell_director(Message::Abort(format!("the thread of node {id} failed: {error:#}")));
            }
        };
        thread::Builder::new().name(format!("node-{id}")).stack_size(STACK_BYTES).spawn(work).map(drop)
    }
}

async fn serve(
    kinds: Registry,
    script_memory: usize,
    interrupt: Interrupt,
    id: NodeId,
    mailbox: Mailbox,
) -> Result<()> {
    Worker::join(mailbox, 1)
        .await?
        .serve(Settings { id, kinds: &kinds, interrupt, script_memory, slice: SLICE })
        .await
}

/// Polls two futures in turn, and gives the output of the one that ends first.
pub async fn either<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    let (mut first, mut second) = (pin!(first), pin!(second));
    poll_fn(|context| match first.as_mut().poll(context) {
        Poll::Pending => second.as_mut().poll(context),
        ready => ready,
    })
    .await
}
