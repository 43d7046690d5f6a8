//! Breaks into a running script when the run is interrupted, or the node is nudged. A standing hook would slow every
//! instruction, so a signal handler sets one at that moment, as Lua's own interpreter does.

use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

use mlua_sys::*;
use tryst_common::model::ActorId;
use tryst_node::{Interrupt, SIGNAL, Subscription};

use super::internals::{tryst_break, tryst_hook_soon};
use super::runtime::Runtime;
use super::stack::Stack;

thread_local! {
    static RUNNING: AtomicPtr<lua_State> = const { AtomicPtr::new(null_mut()) };
}

pub struct Preemption(Subscription);

impl Preemption {
    pub fn new(interrupt: Interrupt) -> Self {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            // SAFETY: the handler only reads an atomic and sets a hook, as Lua allows a handler to.
            let installed = unsafe { signal_hook::low_level::register(SIGNAL, || hook_running()) };
            installed.expect("any program may handle this signal");
        });
        Self(interrupt.subscribe())
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.0.interrupt.is_raised()
    }

    #[inline]
    fn is_wanted(&self) -> bool {
        self.0.interrupt.is_set()
    }

    #[inline]
    pub unsafe fn enter_actor(&self, actor: ActorId, thread: *mut lua_State) {
        self.0.interrupt.note_script(Some(actor));
        self.enter(thread);
    }

    /// This Lua thread runs from now on.
    #[inline]
    pub unsafe fn enter(&self, thread: *mut lua_State) {
        RUNNING.with(|running| running.store(thread, Ordering::Relaxed));
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        if self.is_wanted() {
            hook_running();
        }
    }

    #[inline]
    pub fn leave(&self) {
        self.0.interrupt.note_script(None);
        RUNNING.with(|running| running.store(null_mut(), Ordering::Relaxed));
    }
}

pub fn running_thread() -> Option<Stack> {
    Some(Stack(RUNNING.with(|running| running.load(Ordering::Relaxed)))).filter(|thread| !thread.is_null())
}

pub unsafe fn hook_running() {
    if let Some(thread) = running_thread() {
        tryst_hook_soon(*thread, break_in);
    }
}

/// Fails every instruction, so `pcall` only postpones the end.
unsafe extern "C-unwind" fn keep_failing(thread: *mut lua_State, frame: *mut lua_Debug) {
    if Runtime::of(Stack(thread)).must_break() {
        tryst_break(thread);
    }
    break_in(thread, frame);
}

unsafe extern "C-unwind" fn break_in(thread: *mut lua_State, _: *mut lua_Debug) {
    let stack = Stack(thread);
    let runtime = Runtime::of(stack);
    if runtime.must_break() {
        // The error may be caught far down the stack, so now every frame must be marked.
        lua_sethook(thread, Some(keep_failing), LUA_MASKCOUNT, 1);
        tryst_break(thread);
    }
    // Where it cannot be suspended, the next nudge tries again.
    lua_sethook(thread, None, 0, 0);
    if (runtime.nesting.should_yield.take() || runtime.preemption.is_wanted()) && runtime.can_suspend(stack) {
        let (mut kernel, pid) = runtime.kernel();
        kernel.set_aside(pid);
        runtime.suspending.set(true);
        // In a hook this returns, and Lua yields afterwards.
        lua_yield(thread, 0);
    }
}
