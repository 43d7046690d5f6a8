//! Stops a running script between two instructions: for good when the run must end, or for a moment when the node
//! needs its thread back.
//!
//! A permanent hook would slow every instruction. So a signal handler sets one only when it is needed, as Lua's own
//! interpreter does.

use std::ffi::c_uint;
use std::sync::Once;

use mlua_sys::{LUA_MASKCOUNT, lua_Debug, lua_State, lua_sethook, lua_yield};
use tryst_node::binding::SIGNAL;

use super::script::{ScriptState, with_running};
use crate::vm::running::{install_hook, request_hook, tryst_abort};
use crate::vm::thread::Thread;

/// Installs the hook and the signal handler, once for the process.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: `preempt` uses neither a stack slot nor its second argument.
        unsafe { install_hook(preempt) };
        // SAFETY: the handler neither locks nor allocates. It reads two atomics and sets a hook, which Lua allows.
        let installed = unsafe { signal_hook::low_level::register(SIGNAL, request_hook) };
        installed.expect("any program may handle this signal");
    });
}

fn must_abort() -> bool {
    with_running(|script| script.runtime.must_abort()) == Some(true)
}

/// If the script should yield now and can, tells the kernel so and returns true.
fn prepare_to_yield(script: &ScriptState, thread: Thread) -> bool {
    let runtime = &script.runtime;
    let should_yield = runtime.nesting.should_yield.take() || runtime.interrupt.must_yield();
    // If it cannot yield here, the next signal tries again.
    if !should_yield || !runtime.can_suspend(thread) {
        return false;
    }
    runtime.kernel.borrow_mut().set_aside(script.pid);
    runtime.is_suspending.set(true);
    true
}

/// # Safety
/// Only Lua may call this, as a hook.
unsafe extern "C-unwind" fn preempt(lua: *mut lua_State, _: *mut lua_Debug) {
    if must_abort() {
        // SAFETY: a hook may replace itself and raise an error, and this frame owns nothing.
        unsafe {
            // The error may be caught far down the stack, and `lua_sethook` marks every frame.
            lua_sethook(lua, Some(keep_aborting), LUA_MASKCOUNT, 1);
            tryst_abort(lua);
        }
    }
    // SAFETY: a hook may remove itself, and its thread is alive while it runs.
    let thread = unsafe {
        lua_sethook(lua, None, 0, 0);
        Thread::new(lua)
    };
    if with_running(|script| prepare_to_yield(script, thread)) == Some(true) {
        // SAFETY: a count hook may end by yielding no values. The call returns, and Lua yields afterwards.
        unsafe { lua_yield(lua, 0) };
    }
}

/// Fails every instruction, so that `pcall` only postpones the end.
///
/// # Safety
/// Only Lua may call this, as a hook.
unsafe extern "C-unwind" fn keep_aborting(lua: *mut lua_State, event: *mut lua_Debug) {
    if must_abort() {
        // SAFETY: a hook may raise an error, and this frame owns nothing.
        unsafe { tryst_abort(lua) };
    }
    // SAFETY: this is a hook too.
    unsafe { preempt(lua, event) };
}

/// Called by `patches.h` when C calls nest deeply. Outside a script it does nothing, as an expression never yields.
#[unsafe(no_mangle)]
extern "C" fn tryst_nest(depth: c_uint, limit: c_uint) {
    with_running(|script| script.runtime.nesting.note_depth(depth, limit));
}
