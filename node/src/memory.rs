//! The cap on a process's real memory, whatever takes it: scripts, channels, stores, statistics or Rust kinds.
//!
//! A thread reads what Linux counts. A little past the cap it has the executor abort the run, which names what
//! holds most. If an actor never returns to the executor and the memory grows on, the thread ends the process.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use tryst_common::model::Model;

use crate::interrupt::Interrupt;

/// The bytes that a process needs beside its model, for its own code and its messages.
const ALLOWANCE: usize = 32 << 20;
/// Even under a small cap, an aborted run gets this many bytes, to end in order.
const LEAST_CEILING: usize = 512 << 20;
/// More bytes a second than one thread can fill. It tells how soon the cap could be reached.
const FASTEST_GROWTH: f64 = 8e9;
/// The bounds on the seconds between two readings.
const SHORTEST_PAUSE: f64 = 0.002;
const LONGEST_PAUSE: f64 = 0.1;

/// The most bytes that a process with this cap ever takes.
pub fn memory_ceiling(cap: usize) -> usize {
    cap.saturating_add(cap / 10 + 2 * ALLOWANCE).max(LEAST_CEILING)
}

/// The message of a run that has passed its cap. `culprit` says when, or for what.
pub(crate) fn describe_excess(cap: usize, culprit: &str) -> String {
    let cap = cap >> 20;
    format!(
        "the run took more than {cap} MiB of memory {culprit}; raise `--script-memory`, or a node's `script_memory`"
    )
}

/// Holds the process to a cap on memory, until it is dropped. On a system without `/proc` it does nothing.
pub struct MemoryWatch {
    _stop_on_drop: Sender<()>,
}

impl MemoryWatch {
    /// Starts the watching thread. The nodes with these `interrupts` may take `cap` bytes, and the process's other work `beside` more.
    /// If the process has to be ended, `before_exit` is first called with the reason.
    pub fn start(
        cap: usize,
        beside: usize,
        model: Arc<Model>,
        interrupts: Vec<Interrupt>,
        before_exit: impl FnOnce(String) + Send + 'static,
    ) -> Self {
        let (stop, stopped) = channel();
        let abort_above = cap.saturating_add(ALLOWANCE + beside);
        // The memory may grow by the allowance before the next reading.
        let exit_above = memory_ceiling(cap.saturating_add(beside)) - ALLOWANCE;
        std::thread::spawn(move || {
            let Ok(statm) = File::open("/proc/self/statm") else { return };
            while let Some(taken) = private_bytes(&statm) {
                if taken > exit_above {
                    let actor = interrupts.first().map_or(0, Interrupt::last_resumed);
                    let culprit = if (actor as usize) < model.actors.len() {
                        format!("as `{}` ran", model.name(actor))
                    } else {
                        "as an actor ran that was created during the run".to_owned()
                    };
                    before_exit(describe_excess(cap, &culprit));
                    // Exit handlers must not run while the node's thread does.
                    signal_hook::low_level::exit(1);
                } else if taken > abort_above {
                    interrupts.iter().for_each(Interrupt::report_over_cap);
                }
                let seconds = abort_above.saturating_sub(taken) as f64 / FASTEST_GROWTH;
                let pause = Duration::from_secs_f64(seconds.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        Self { _stop_on_drop: stop }
    }
}

/// The bytes that count against this process's cap now, if the system tells.
pub fn memory_in_use() -> Option<usize> {
    private_bytes(&File::open("/proc/self/statm").ok()?)
}

/// The process's resident bytes, less those of files, which Linux can drop.
fn private_bytes(statm: &File) -> Option<usize> {
    let mut text = [0; 160];
    let length = statm.read_at(&mut text, 0).ok()?;
    let mut pages = str::from_utf8(&text[..length]).ok()?.split(' ').skip(1).map(str::parse::<usize>);
    let resident = pages.next()?.ok()?;
    let of_files = pages.next()?.ok()?;
    Some(resident.saturating_sub(of_files) * rustix::param::page_size())
}
