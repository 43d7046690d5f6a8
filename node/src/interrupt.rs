//! Reaching a running node from another thread, even in the middle of a script's endless loop.
//!
//! The executor looks at a few flags between processes. A thread that runs scripts also gets a signal when a
//! flag is set, so that a script can be made to look.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tryst_common::model::ActorId;

/// The signal that tells a thread with a [`Subscription`] to look at its flags. It is ignored by default, and
/// little else uses it.
pub const SIGNAL: libc::c_int = libc::SIGURG;

/// The run is to end.
const RAISED: u8 = 1;
/// The node is to return from its work once, and then go on.
const NUDGED: u8 = 2;
/// The process has passed its cap on memory.
const OVER_CAP: u8 = 4;

/// Ends a run early, with the output so far. Clones share one flag, and any thread may raise it.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Shared>);

/// A node writes to this all the time, so it shares no cache line with that of another thread.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Shared {
    flags: AtomicU8,
    /// The `pthread_t` of each thread that has a [`Subscription`].
    script_threads: Mutex<Vec<usize>>,
    /// One more than the id of the actor whose script is running, or 0 if none is.
    running_script: AtomicU32,
    last_resumed: AtomicU32,
}

impl Interrupt {
    /// Asks the run to end.
    pub fn raise(&self) {
        self.set(RAISED);
    }

    /// Whether [`Self::raise`] has been called.
    #[inline]
    pub fn is_raised(&self) -> bool {
        self.flags() & RAISED != 0
    }

    /// Whether the node must return from its work, for any reason.
    #[inline]
    pub(crate) fn must_yield(&self) -> bool {
        self.flags() != 0
    }

    pub(crate) fn clear_nudge(&self) {
        self.0.flags.fetch_and(!NUDGED, Ordering::Relaxed);
    }

    /// Has the node abort the run as soon as it returns from the process that it is running.
    pub(crate) fn report_over_cap(&self) {
        self.set(OVER_CAP);
    }

    pub(crate) fn is_over_cap(&self) -> bool {
        self.flags() & OVER_CAP != 0
    }

    /// Remembers which actor runs, to name it if the process passes its cap on memory.
    #[inline]
    pub(crate) fn note_resumed(&self, actor: ActorId) {
        self.0.last_resumed.store(actor, Ordering::Relaxed);
    }

    pub(crate) fn last_resumed(&self) -> ActorId {
        self.0.last_resumed.load(Ordering::Relaxed)
    }

    #[inline]
    fn flags(&self) -> u8 {
        self.0.flags.load(Ordering::Relaxed)
    }

    #[allow(unsafe_code)]
    fn set(&self, flag: u8) {
        self.0.flags.fetch_or(flag, Ordering::SeqCst);
        for &thread in self.script_threads().iter() {
            // SAFETY: the thread is alive. Before it ends, the destructor of its `SUBSCRIBED` takes it off this
            // list under the lock that is held here, even if it has leaked its `Subscription`.
            unsafe { libc::pthread_kill(thread as libc::pthread_t, SIGNAL) };
        }
    }

    fn script_threads(&self) -> MutexGuard<'_, Vec<usize>> {
        self.0.script_threads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lets a runtime watch a node from another thread, and get the node's thread back, without changing the run.
#[derive(Clone, Debug)]
pub struct Watchdog(Interrupt);

impl Watchdog {
    /// Watches the nodes that were given this interrupt.
    pub fn new(interrupt: &Interrupt) -> Self {
        Self(interrupt.clone())
    }

    /// Makes [`Node::work`](crate::Node::work) return soon, even from inside a script.
    pub fn nudge(&self) {
        self.0.set(NUDGED);
    }

    /// The actor whose script is running at this moment.
    pub fn running_script(&self) -> Option<ActorId> {
        self.0.0.running_script.load(Ordering::Relaxed).checked_sub(1)
    }

    /// The actor that is running, or that ran last.
    pub fn last_resumed(&self) -> ActorId {
        self.0.last_resumed()
    }

    /// Whether the run has been asked to end.
    pub fn is_raised(&self) -> bool {
        self.0.is_raised()
    }
}

/// A script interpreter's view of an [`Interrupt`]. While it lives, the thread that made it gets [`SIGNAL`]
/// whenever the node must yield.
pub struct Subscription {
    interrupt: Interrupt,
    /// A subscription belongs to its thread, so it is not `Send`.
    thread_bound: PhantomData<*const ()>,
}

/// The place of one thread in one interrupt's `script_threads`.
struct Listing {
    interrupt: Interrupt,
    thread: usize,
}

thread_local! {
    /// One for each of this thread's subscriptions. They are kept here so that none outlives the thread.
    static SUBSCRIBED: RefCell<Vec<Listing>> = const { RefCell::new(Vec::new()) };
}

impl Subscription {
    /// Subscribes the calling thread.
    #[allow(unsafe_code)]
    pub fn new(interrupt: Interrupt) -> Self {
        // SAFETY: `pthread_self` has no preconditions.
        let thread = unsafe { libc::pthread_self() } as usize;
        SUBSCRIBED
            .with_borrow_mut(|listings| listings.push(Listing { interrupt: interrupt.clone(), thread }));
        interrupt.script_threads().push(thread);
        Self { interrupt, thread_bound: PhantomData }
    }

    /// Whether the run has been asked to end.
    #[inline]
    pub fn is_raised(&self) -> bool {
        self.interrupt.is_raised()
    }

    /// Whether the running script must give the thread back, to end the run or only for a moment.
    #[inline]
    pub fn must_yield(&self) -> bool {
        self.interrupt.must_yield()
    }

    /// Says whose script is running, for [`Watchdog::running_script`].
    #[inline]
    pub fn note_script(&self, actor: Option<ActorId>) {
        self.interrupt.0.running_script.store(actor.map_or(0, |actor| actor + 1), Ordering::Relaxed);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // It fails only if the thread is ending, and has dropped its listings already.
        let _ = SUBSCRIBED.try_with(|listings| {
            let mut listings = listings.borrow_mut();
            if let Some(own) =
                listings.iter().position(|listing| Arc::ptr_eq(&listing.interrupt.0, &self.interrupt.0))
            {
                listings.swap_remove(own);
            }
        });
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut threads = self.interrupt.script_threads();
        if let Some(position) = threads.iter().position(|&thread| thread == self.thread) {
            threads.swap_remove(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_listed_only_while_it_and_its_subscription_live() {
        let interrupt = Interrupt::default();
        let subscription = Subscription::new(interrupt.clone());
        let other = interrupt.clone();
        std::thread::spawn(move || std::mem::forget(Subscription::new(other))).join().unwrap();
        assert_eq!(interrupt.script_threads().len(), 1);
        drop(subscription);
        assert!(interrupt.script_threads().is_empty());
    }
}
