//! Stopping a run from another thread, even in the middle of a script's endless loop.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tryst_common::model::ActorId;

/// Reaches a thread that is running Lua. Its default is to be ignored, and little else uses it.
pub const SIGNAL: libc::c_int = libc::SIGURG;

const RAISED: u8 = 1;
const NUDGED: u8 = 2;
const OVER_CAP: u8 = 4;

/// Ends a run early, with the output so far. Clones share one flag.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    flags: AtomicU8,
    script_threads: Mutex<Vec<usize>>,
    /// One more than the actor whose script runs, or 0.
    script: AtomicU32,
    /// The actor that was last resumed.
    resumed: AtomicU32,
}

impl Interrupt {
    pub fn raise(&self) {
        self.set(RAISED);
    }

    /// Makes the node hand its thread back soon, even from inside a script. The run goes on unchanged.
    #[doc(hidden)]
    pub fn nudge(&self) {
        self.set(NUDGED);
    }

    #[doc(hidden)]
    pub fn running_script(&self) -> Option<ActorId> {
        self.0.script.load(Ordering::Relaxed).checked_sub(1)
    }

    #[inline]
    pub fn note_script(&self, actor: Option<ActorId>) {
        self.0.script.store(actor.map_or(0, |actor| actor + 1), Ordering::Relaxed);
    }

    #[inline]
    pub fn note_resumed(&self, actor: ActorId) {
        self.0.resumed.store(actor, Ordering::Relaxed);
    }

    pub fn last_resumed(&self) -> ActorId {
        self.0.resumed.load(Ordering::Relaxed)
    }

    /// Has the node abort the run as soon as it has its thread back.
    pub fn report_over_cap(&self) {
        self.set(OVER_CAP);
    }

    pub fn is_over_cap(&self) -> bool {
        self.0.flags.load(Ordering::Relaxed) & OVER_CAP != 0
    }

    #[inline]
    pub fn is_set(&self) -> bool {
        self.0.flags.load(Ordering::Relaxed) != 0
    }

    pub fn forget_nudge(&self) {
        self.0.flags.fetch_and(!NUDGED, Ordering::Relaxed);
    }

    fn set(&self, flag: u8) {
        self.0.flags.fetch_or(flag, Ordering::SeqCst);
        for &thread in self.script_threads().iter() {
            // SAFETY: a thread takes itself off the list, under this lock, before it ends.
            unsafe { libc::pthread_kill(thread as libc::pthread_t, SIGNAL) };
        }
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.flags.load(Ordering::Relaxed) & RAISED != 0
    }

    fn script_threads(&self) -> MutexGuard<'_, Vec<usize>> {
        self.0.script_threads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has [`SIGNAL`] sent to the calling thread on an interrupt, while the subscription lives.
    pub fn subscribe(self) -> Subscription {
        // SAFETY: `pthread_self` has no preconditions.
        let thread = unsafe { libc::pthread_self() } as usize;
        self.script_threads().push(thread);
        Subscription { interrupt: self, thread }
    }
}

pub struct Subscription {
    pub interrupt: Interrupt,
    thread: usize,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut threads = self.interrupt.script_threads();
        if let Some(position) = threads.iter().position(|&thread| thread == self.thread) {
            threads.swap_remove(position);
        }
    }
}
