//! A script's own coroutines. A wait inside one suspends the whole process, unseen by the script.

use std::ffi::c_int;

use anyhow::anyhow;
use mlua_sys::*;

use super::process::Runtime;
use super::stack::Stack;

/// `coroutine.resume`.
pub unsafe extern "C-unwind" fn resume(caller: *mut lua_State) -> c_int {
    luaL_checktype(caller, 1, LUA_TTHREAD);
    let (thread, arguments) = (lua_tothread(caller, 1), lua_gettop(caller) - 1);
    if lua_checkstack(thread, arguments) == 0 {
        Stack(caller).raise(anyhow!("too many arguments to resume"));
    }
    lua_xmove(caller, thread, arguments);
    run(caller, LUA_OK, arguments as isize)
}

unsafe extern "C-unwind" fn run(caller: *mut lua_State, _: c_int, arguments: isize) -> c_int {
    let (runtime, thread) = (Runtime::of(Stack(caller)), lua_tothread(caller, 1));
    let (sealed, mut results) = (runtime.sealed.get(), 0);
    runtime.sealed.set(sealed + u32::from(lua_isyieldable(caller) == 0));
    runtime.preemption.enter(thread);
    let status = lua_resume(thread, caller, arguments as c_int, &mut results);
    runtime.preemption.enter(caller);
    runtime.sealed.set(sealed);
    if runtime.must_break() {
        super::preemption::hook_running();
    }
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

/// `coroutine.yield`.
pub unsafe extern "C-unwind" fn yield_values(thread: *mut lua_State) -> c_int {
    if thread == *Runtime::of(Stack(thread)).running().thread {
        Stack(thread)
            .raise(anyhow!("attempt to yield from outside a coroutine; to let time pass, call `delay`"));
    }
    lua_yield(thread, lua_gettop(thread))
}
