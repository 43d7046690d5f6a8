//! A script's own coroutines. A wait inside one suspends the whole actor, and the script does not see that.
//!
//! These functions run Lua code or raise Lua's own errors, which cannot be done under a `Stack`. So they use the
//! C interface directly. None of their frames owns anything, so an error or a yield may jump over them.

use std::ffi::c_int;

use anyhow::anyhow;
use mlua_sys::*;

use crate::runtime::Runtime;
use crate::runtime::nesting::MOST_COROUTINES;
use crate::runtime::script::with_running;
use crate::vm::native::Function;
use crate::vm::running::{request_hook, switch_to};
use crate::vm::stack::Stack;
use crate::vm::thread::Thread;

unsafe extern "C-unwind" {
    /// `mlua_sys` declares it only if it builds Lua itself.
    fn lua_closethread(thread: *mut lua_State, caller: *mut lua_State) -> c_int;
}

/// `coroutine.resume`.
// SAFETY: it checks that its first argument is a thread, and uses no upvalue.
pub const RESUME: Function = unsafe { Function::from_raw(resume) };
/// `coroutine.yield`.
// SAFETY: it passes on any arguments, and uses no upvalue.
pub const YIELD: Function = unsafe { Function::from_raw(yield_values) };
/// Closes a coroutine. `globals.lua` makes `coroutine.close` of it.
// SAFETY: it checks that its first argument is a thread that is not active, and uses no upvalue.
pub const CLOSE: Function = unsafe { Function::from_raw(close) };
/// Says whether a value is a coroutine that waits in the kernel.
// SAFETY: it checks whether its first argument is a thread, and uses no upvalue.
pub const IS_WAITING: Function = unsafe { Function::from_raw(push_is_waiting) };
/// `coroutine.running`.
// SAFETY: it uses no argument and no upvalue.
pub const RUNNING: Function = unsafe { Function::from_raw(running) };
/// `coroutine.isyieldable`.
// SAFETY: it checks that its first argument is a thread, and uses no upvalue.
pub const IS_YIELDABLE: Function = unsafe { Function::from_raw(is_yieldable) };

/// It panics unless a script is running.
fn with_runtime<T>(act: impl FnOnce(&Runtime) -> T) -> T {
    with_running(|script| act(&script.runtime)).expect("only scripts have coroutines")
}

/// Whether a wait has suspended the thread, and not `coroutine.yield`. Only the kernel may end a wait.
fn is_waiting(thread: Thread) -> bool {
    thread.has_yielded() && thread.code_at(0).is_some_and(|code| code != YIELD.code())
}

/// To a script, the thread of its body or of a task is what Lua calls the main one.
fn is_main(thread: Thread) -> bool {
    with_running(|script| script.task_thread.get()) == Some(thread.id())
}

/// Calls `run` with `thread` noted as the running one, so that preemption reaches it and then the caller again.
///
/// # Safety
/// `caller` must be the running thread and have `thread` on its stack. `run` must return, and not jump.
unsafe fn switched(caller: *mut lua_State, thread: *mut lua_State, run: impl FnOnce() -> c_int) -> c_int {
    with_runtime(|runtime| {
        // SAFETY: the caller's stack keeps the thread alive until the switch back.
        unsafe { switch_to(thread) };
        if runtime.interrupt.must_yield() {
            request_hook();
        }
        let status = run();
        // SAFETY: the caller was the running thread before, and whoever made it so keeps it alive.
        unsafe { switch_to(caller) };
        if runtime.interrupt.must_yield() || runtime.must_abort() {
            request_hook();
        }
        status
    })
}

/// # Safety
/// Only a thread of a `Vm` may call this, as a C function.
unsafe extern "C-unwind" fn resume(caller: *mut lua_State) -> c_int {
    // SAFETY: Lua raises an error unless slot 1 holds a thread, which that slot then keeps alive. The arguments are
    // moved only if the thread has room, and a refusal takes two of the 20 free slots.
    unsafe {
        luaL_checktype(caller, 1, LUA_TTHREAD);
        let thread = lua_tothread(caller, 1);
        let arguments = lua_gettop(caller) - 1;
        let refusal = if is_waiting(Thread::new(thread)) {
            c"cannot resume a coroutine that waits in another task"
        } else if with_runtime(|runtime| runtime.nesting.coroutines.get()) == MOST_COROUTINES {
            c"coroutines nest too deeply; does one start itself?"
        } else if lua_checkstack(thread, arguments) == 0 {
            c"too many arguments to resume"
        } else {
            lua_xmove(caller, thread, arguments);
            return run_coroutine(caller, LUA_OK, arguments as isize);
        };
        lua_pushboolean(caller, 0);
        lua_pushstring(caller, refusal.as_ptr());
    }
    2
}

/// The rest of [`resume`]. If the coroutine waits in the kernel, the caller yields too, and comes back here.
///
/// # Safety
/// The caller must be inside `resume`, with the coroutine in slot 1 and so many arguments on the coroutine's stack.
unsafe extern "C-unwind" fn run_coroutine(caller: *mut lua_State, _: c_int, arguments: isize) -> c_int {
    // SAFETY: the caller is running, and slot 1 holds a thread.
    let (thread, can_yield) = unsafe { (lua_tothread(caller, 1), Thread::new(caller).is_yieldable()) };
    let unyielding = u32::from(!can_yield);
    with_runtime(|runtime| {
        runtime.unyielding_callers.update(|count| count + unyielding);
        runtime.nesting.coroutines.update(|count| count + 1);
    });
    let mut results = 0;
    // SAFETY: the thread has its arguments. Lua refuses one that is active or dead, and catches its errors.
    let status =
        unsafe { switched(caller, thread, || lua_resume(thread, caller, arguments as c_int, &mut results)) };
    let is_suspending = with_runtime(|runtime| {
        runtime.unyielding_callers.update(|count| count - unyielding);
        runtime.nesting.coroutines.update(|count| count - 1);
        runtime.is_suspending.get()
    });
    if status == LUA_YIELD && is_suspending {
        // SAFETY: the continuation finds slot 1 as it is now, and a context of 0 arguments.
        return unsafe { lua_yieldk(caller, 0, 0, Some(run_coroutine)) };
    }
    let has_succeeded = status == LUA_OK || status == LUA_YIELD;
    let results = if has_succeeded { results } else { 1 };
    // SAFETY: the thread has so many results, or its one error, on top. Lua raises an error unless they have room.
    unsafe {
        luaL_checkstack(caller, results + 1, c"too many results to resume".as_ptr());
        lua_xmove(thread, caller, results);
        lua_pushboolean(caller, has_succeeded.into());
        lua_insert(caller, -results - 1);
    }
    results + 1
}

/// Unlike Lua's own, this lets preemption reach the coroutine's `__close` handlers.
///
/// # Safety
/// Only a thread of a `Vm` may call this, as a C function.
unsafe extern "C-unwind" fn close(caller: *mut lua_State) -> c_int {
    // SAFETY: Lua raises an error unless slot 1 holds a thread. A thread with a call under way that has not yielded
    // or failed is active, and is refused. `lua_closethread` catches errors and leaves one on top, and the results
    // take two of the 20 free slots.
    unsafe {
        luaL_checktype(caller, 1, LUA_TTHREAD);
        let thread = lua_tothread(caller, 1);
        if Thread::new(thread).is_active() {
            luaL_error(caller, c"cannot close a coroutine that is active".as_ptr());
        }
        let status = switched(caller, thread, || lua_closethread(thread, caller));
        lua_pushboolean(caller, (status == LUA_OK).into());
        if status == LUA_OK {
            return 1;
        }
        lua_xmove(thread, caller, 1);
    }
    2
}

/// [`is_waiting`] knows it by its address, so it must not be copied by inlining.
///
/// # Safety
/// Only a thread of a `Vm` may call this, as a C function.
#[inline(never)]
unsafe extern "C-unwind" fn yield_values(lua: *mut lua_State) -> c_int {
    const OUTSIDE: &str = "attempt to yield from outside a coroutine; to let time pass, call `delay`";
    // SAFETY: the thread is running this C function. It raises the error just pushed, or yields the values it has.
    unsafe {
        if is_main(Thread::new(lua)) {
            Stack::scope(lua, |stack| stack.push_error(anyhow!(OUTSIDE)));
            lua_error(lua);
        }
        lua_yield(lua, lua_gettop(lua))
    }
}

/// # Safety
/// Only a thread of a `Vm` may call this, as a C function.
unsafe extern "C-unwind" fn push_is_waiting(caller: *mut lua_State) -> c_int {
    // SAFETY: the pointer is null unless slot 1 holds a thread, and the result takes one of the 20 free slots.
    unsafe {
        let thread = lua_tothread(caller, 1);
        lua_pushboolean(caller, (!thread.is_null() && is_waiting(Thread::new(thread))).into());
    }
    1
}

/// # Safety
/// Only a thread of a `Vm` may call this, as a C function.
unsafe extern "C-unwind" fn running(lua: *mut lua_State) -> c_int {
    // SAFETY: the thread is running, and the results take two of the 20 free slots.
    unsafe {
        lua_pushthread(lua);
        lua_pushboolean(lua, is_main(Thread::new(lua)).into());
    }
    2
}

/// # Safety
/// Only a thread of a `Vm` may call this, as a C function.
unsafe extern "C-unwind" fn is_yieldable(caller: *mut lua_State) -> c_int {
    // SAFETY: Lua raises an error unless slot 1 holds a thread, and at most two of the 20 free slots are used.
    unsafe {
        if lua_gettop(caller) == 0 {
            lua_pushthread(caller);
        }
        luaL_checktype(caller, 1, LUA_TTHREAD);
        let thread = Thread::new(lua_tothread(caller, 1));
        lua_pushboolean(caller, (!is_main(thread) && thread.is_yieldable()).into());
    }
    1
}
