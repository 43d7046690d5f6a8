//! Records which Lua thread is running, so that a signal handler or the allocator can stop it with a hook.

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering, compiler_fence};

use mlua_sys::{lua_Hook, lua_State};

pub use super::internals::tryst_abort;
use super::internals::tryst_hook_soon;

thread_local! {
    /// Null or a live thread. It is atomic because a signal handler reads it.
    static RUNNING: AtomicPtr<lua_State> = const { AtomicPtr::new(null_mut()) };
}

static HOOK: OnceLock<lua_Hook> = OnceLock::new();

/// Chooses the hook that [`request_hook`] sets. Only the first call counts.
///
/// # Safety
/// `hook` must be sound before any instruction of any thread. It gets no free stack slot, and a null `lua_Debug`.
pub unsafe fn install_hook(hook: lua_Hook) {
    HOOK.get_or_init(|| hook);
}

/// Notes that `thread` runs from now on, or with null that none does.
///
/// A request made just before this reaches the wrong thread, so look at the reasons for one again afterwards.
///
/// # Safety
/// The thread must stay alive until the next call of this function on this operating-system thread.
#[inline]
pub unsafe fn switch_to(thread: *mut lua_State) {
    RUNNING.with(|running| running.store(thread, Ordering::Relaxed));
    compiler_fence(Ordering::SeqCst);
}

/// Has the hook called before the running thread's next instruction. A signal handler may call this.
pub fn request_hook() {
    let thread = RUNNING.with(|running| running.load(Ordering::Relaxed));
    if let Some(&hook) = HOOK.get()
        && !thread.is_null()
    {
        // SAFETY: the caller of `switch_to` keeps the thread alive, and that of `install_hook` vouches for the hook.
        unsafe { tryst_hook_soon(thread, hook) };
    }
}
