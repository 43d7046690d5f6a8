//! The cap on a process's real memory, whatever takes it: scripts, channels, stores, statistics or Rust kinds.
//!
//! A thread reads what Linux counts. A little past the cap it has the executor abort the run, which names what
//! holds most. If the memory grows on, since the executor cannot have its thread back, it ends the process.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use tryst_common::model::Model;

use crate::interrupt::Interrupt;

/// What a process needs beside its model, for its own code and its messages.
const ALLOWANCE: usize = 32 << 20;
/// Even under a small cap, an aborted run gets the room to end in order.
const LEAST_CEILING: usize = 512 << 20;
/// In bytes a second, faster than one thread can fill fresh memory.
const FASTEST_GROWTH: f64 = 8e9;
const BETWEEN_READINGS: (f64, f64) = (0.002, 0.1);

/// The most that a process with this cap ever takes, in bytes.
pub fn memory_ceiling(cap: usize) -> usize {
    cap.saturating_add(cap / 10 + 2 * ALLOWANCE).max(LEAST_CEILING)
}

pub(crate) fn describe_excess(cap: usize, culprit: &str) -> String {
    let cap = cap >> 20;
    format!(
        "the run took more than {cap} MiB of memory {culprit}; raise `--script-memory`, or a node's `script_memory`"
    )
}

/// It watches until it is dropped. On a system without `/proc` it does nothing.
pub struct MemoryWatch {
    _stop_on_drop: Sender<()>,
}

impl MemoryWatch {
    /// `beside` is the bytes that the process may take for work other than its node's. `last_words` is
    /// told why the process is about to end.
    pub fn start(
        cap: usize,
        beside: usize,
        model: Arc<Model>,
        interrupt: Interrupt,
        last_words: impl FnOnce(String) + Send + 'static,
    ) -> Self {
        let (stop, stopped) = channel();
        let (limit, ceiling) =
            (cap.saturating_add(ALLOWANCE + beside), memory_ceiling(cap.saturating_add(beside)));
        std::thread::spawn(move || {
            let Ok(counts) = File::open("/proc/self/statm") else { return };
            while let Some(taken) = private_bytes(&counts) {
                // It may grow by the allowance before the next reading.
                if taken > ceiling - ALLOWANCE {
                    let actor = interrupt.last_resumed();
                    let culprit = match (actor as usize) < model.actors.len() {
                        true => format!("as `{}` ran", model.name(actor)),
                        false => "as an actor ran that was created during the run".to_owned(),
                    };
                    last_words(describe_excess(cap, &culprit));
                    // SAFETY: it only ends the process, and runs nothing that another thread could be using.
                    unsafe { libc::_exit(1) }
                } else if taken > limit {
                    interrupt.report_over_cap();
                }
                let seconds = limit.saturating_sub(taken) as f64 / FASTEST_GROWTH;
                let pause = Duration::from_secs_f64(seconds.clamp(BETWEEN_READINGS.0, BETWEEN_READINGS.1));
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        });
        Self { _stop_on_drop: stop }
    }
}

/// The resident pages, less those of files, which Linux can drop.
fn private_bytes(statm: &File) -> Option<usize> {
    let mut text = [0; 160];
    let length = statm.read_at(&mut text, 0).ok()?;
    let mut pages = str::from_utf8(&text[..length]).ok()?.split(' ').skip(1).map(str::parse::<usize>);
    let (resident, of_files) = (pages.next()?.ok()?, pages.next()?.ok()?);
    // SAFETY: `sysconf` has no preconditions.
    Some(resident.saturating_sub(of_files) * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize)
}
