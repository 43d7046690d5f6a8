//! A script's own coroutines. A wait inside one suspends the whole process, unseen by the script.

use std::ffi::c_int;

use anyhow::anyhow;
use mlua_sys::*;

use super::nesting::MOST_COROUTINES;
use super::runtime::Runtime;
use super::stack::Stack;

unsafe extern "C-unwind" {
    /// `mlua_sys` declares it only if it builds Lua itself.
    fn lua_closethread(thread: *mut lua_State, caller: *mut lua_State) -> c_int;
}

/// `coroutine.resume`.
pub unsafe extern "C-unwind" fn resume(caller: *mut lua_State) -> c_int {
    luaL_checktype(caller, 1, LUA_TTHREAD);
    let (thread, arguments) = (lua_tothread(caller, 1), lua_gettop(caller) - 1);
    let refusal = if is_waiting(thread) {
        c"cannot resume a coroutine that waits in another task"
    } else if Runtime::of(Stack(caller)).nesting.coroutines.get() == MOST_COROUTINES {
        c"coroutines nest too deeply; does one start itself?"
    } else if lua_checkstack(thread, arguments) == 0 {
        c"too many arguments to resume"
    } else {
        lua_xmove(caller, thread, arguments);
        return run(caller, LUA_OK, arguments as isize);
    };
    lua_pushboolean(caller, 0);
    lua_pushstring(caller, refusal.as_ptr());
    2
}

/// Whether a wait has suspended it, and not `coroutine.yield`. Only the kernel may end that.
unsafe fn is_waiting(thread: *mut lua_State) -> bool {
    let mut frame = std::mem::zeroed::<lua_Debug>();
    lua_status(thread) == LUA_YIELD
        && lua_getstack(thread, 0, &mut frame) != 0
        && lua_checkstack(thread, 1) != 0
        && {
            lua_getinfo(thread, c"f".as_ptr(), &mut frame);
            let function = lua_tocfunction(thread, -1);
            lua_pop(thread, 1);
            function.is_none_or(|function| !std::ptr::fn_addr_eq(function, yield_values as lua_CFunction))
        }
}

pub unsafe extern "C-unwind" fn push_is_waiting(caller: *mut lua_State) -> c_int {
    let thread = lua_tothread(caller, 1);
    lua_pushboolean(caller, c_int::from(!thread.is_null() && is_waiting(thread)));
    1
}

unsafe extern "C-unwind" fn run(caller: *mut lua_State, _: c_int, arguments: isize) -> c_int {
    let (runtime, thread) = (Runtime::of(Stack(caller)), lua_tothread(caller, 1));
    let (sealed, mut results) = (runtime.sealed.get(), 0);
    runtime.sealed.set(sealed + u32::from(lua_isyieldable(caller) == 0));
    runtime.nesting.coroutines.update(|count| count + 1);
    runtime.preemption.enter(thread);
    let status = lua_resume(thread, caller, arguments as c_int, &mut results);
    runtime.return_to(caller);
    runtime.nesting.coroutines.update(|count| count - 1);
    runtime.sealed.set(sealed);
    if status == LUA_YIELD && runtime.suspending.get() {
        return lua_yieldk(caller, 0, 0, Some(run));
    }
    let succeeded = status == LUA_OK || status == LUA_YIELD;
    let results = if succeeded { results } else { 1 };
    luaL_checkstack(caller, results + 1, c"too many results to resume".as_ptr());
    lua_xmove(thread, caller, results);
    lua_pushboolean(caller, c_int::from(succeeded));
    lua_insert(caller, -results - 1);
    results + 1
}

/// `coroutine.close`, for one that is suspended or dead. Its `__close` handlers can be broken into.
pub unsafe extern "C-unwind" fn close(caller: *mut lua_State) -> c_int {
    let (runtime, thread) = (Runtime::of(Stack(caller)), lua_tothread(caller, 1));
    runtime.preemption.enter(thread);
    let status = lua_closethread(thread, caller);
    runtime.return_to(caller);
    lua_pushboolean(caller, c_int::from(status == LUA_OK));
    if status == LUA_OK {
        return 1;
    }
    lua_xmove(thread, caller, 1);
    2
}

/// `coroutine.yield`. It is known by its address, so there must be one copy.
#[inline(never)]
pub unsafe extern "C-unwind" fn yield_values(thread: *mut lua_State) -> c_int {
    if is_main(thread) {
        Stack(thread)
            .raise(anyhow!("attempt to yield from outside a coroutine; to let time pass, call `delay`"));
    }
    lua_yield(thread, lua_gettop(thread))
}

/// To a script, the thread of its body or of a task is what Lua calls the main one.
unsafe fn is_main(thread: *mut lua_State) -> bool {
    thread == *Runtime::of(Stack(thread)).running().thread
}

/// `coroutine.running`.
pub unsafe extern "C-unwind" fn running(thread: *mut lua_State) -> c_int {
    lua_pushthread(thread);
    lua_pushboolean(thread, c_int::from(is_main(thread)));
    2
}

/// `coroutine.isyieldable`.
pub unsafe extern "C-unwind" fn is_yieldable(caller: *mut lua_State) -> c_int {
    if lua_gettop(caller) == 0 {
        lua_pushthread(caller);
    }
    luaL_checktype(caller, 1, LUA_TTHREAD);
    let thread = lua_tothread(caller, 1);
    lua_pushboolean(caller, c_int::from(!is_main(thread) && lua_isyieldable(thread) != 0));
    1
}
