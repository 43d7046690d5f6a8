//! Turns SIGINT and SIGTERM into an orderly end of a run: by a checkpoint if it can take one, and else by an interrupt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tryst_node::Interrupt;

use super::status::Status;
use super::terminal::note;

/// How long an interrupted run has to end in order. After that the process exits, since Rust code
/// that never awaits cannot be stopped in any other way.
const TIME_TO_STOP: Duration = Duration::from_millis(800);
/// A run has a hundredth of the time that it has taken to come to a checkpoint, within these limits.
const TIME_TO_HALT: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(20)];
/// After this time the user is told what the process is waiting for.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What a run's checkpoints and the signals tell each other.
#[derive(Default)]
pub struct LastCheckpoint {
    /// The run has a folder, and has begun.
    pub is_possible: AtomicBool,
    /// A signal has come.
    pub is_wanted: AtomicBool,
    /// The run has halted for it.
    pub has_begun: AtomicBool,
    pub is_written: AtomicBool,
}

/// Starts the thread that waits for signals.
pub fn watch(interrupt: Interrupt) -> io::Result<Arc<LastCheckpoint>> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let (last, started) = (Arc::<LastCheckpoint>::default(), Instant::now());
    let shared = last.clone();
    thread::Builder::new().spawn(move || {
        signals.forever().next();
        if last.is_possible.load(Ordering::Relaxed) {
            wait_for(&last, &mut signals, (started.elapsed() / 100).clamp(TIME_TO_HALT[0], TIME_TO_HALT[1]));
        }
        interrupt.raise();
        thread::sleep(TIME_TO_STOP);
        // The output has been flushed meanwhile. Exit handlers could wait for the thread that is stuck.
        signal_hook::low_level::exit(Status::Interrupted as i32)
    })?;
    Ok(shared)
}

/// Returns once the checkpoint is written, the run has not halted in time, or another signal has come.
fn wait_for(last: &LastCheckpoint, signals: &mut Signals, time_to_halt: Duration) {
    last.is_wanted.store(true, Ordering::Relaxed);
    let (asked, mut has_told) = (Instant::now(), false);
    while !last.is_written.load(Ordering::Relaxed)
        && (last.has_begun.load(Ordering::Relaxed) || asked.elapsed() < time_to_halt)
        && signals.pending().next().is_none()
    {
        if asked.elapsed() >= PATIENCE && !std::mem::replace(&mut has_told, true) {
            note("saving a checkpoint; press Ctrl-C again to stop without it");
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// A flag that the first signal sets, so that a sweep or a search stops in order. A second finds it set, and ends the process.
pub fn flag() -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(
            signal,
            Status::Interrupted as i32,
            is_interrupted.clone(),
        )?;
        signal_hook::flag::register(signal, is_interrupted.clone())?;
    }
    Ok(is_interrupted)
}
