//! Looks at the calls under way on a Lua thread, whether it is running, suspended or dead.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;

use mlua_sys::*;

/// Finding a level of calls takes as many steps as it is deep, so a search of all levels stops here.
const MOST_LEVELS: c_int = 1000;

/// Tells one live thread from another.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ThreadId(usize);

/// A thread that stays alive for `'a`.
#[derive(Clone, Copy)]
pub struct Thread<'a> {
    lua: *mut lua_State,
    alive: PhantomData<&'a ()>,
}

impl Thread<'_> {
    /// # Safety
    /// The thread must stay alive for the result's lifetime.
    #[inline]
    pub unsafe fn new(lua: *mut lua_State) -> Self {
        Self { lua, alive: PhantomData }
    }

    #[inline]
    pub fn id(self) -> ThreadId {
        ThreadId(self.lua.addr())
    }

    #[inline]
    pub fn is_yieldable(self) -> bool {
        // SAFETY: the thread is alive.
        unsafe { lua_isyieldable(self.lua) != 0 }
    }

    /// How many results the caller of the running function takes, or `None` if it takes all.
    pub fn wanted_results(self) -> Option<c_int> {
        // SAFETY: the thread is alive.
        Some(unsafe { super::internals::tryst_wanted_results(self.lua) }).filter(|&wanted| wanted >= 0)
    }

    pub fn has_yielded(self) -> bool {
        // SAFETY: the thread is alive.
        unsafe { lua_status(self.lua) == LUA_YIELD }
    }

    /// Whether it is running, or has resumed the thread that is.
    pub fn is_active(self) -> bool {
        // SAFETY: the thread is alive.
        let status = unsafe { lua_status(self.lua) };
        status == LUA_OK && self.call_at(0).is_some()
    }

    /// The call at a level, of which 0 is the innermost. The result is good until the thread runs again.
    fn call_at(self, level: c_int) -> Option<lua_Debug> {
        // SAFETY: `lua_Debug` holds only numbers and raw pointers, for which zero is valid.
        let mut call = unsafe { std::mem::zeroed() };
        // SAFETY: the thread is alive, and Lua checks the level.
        (unsafe { lua_getstack(self.lua, level, &mut call) } != 0).then_some(call)
    }

    /// The file and line of the innermost call that is in a user's script.
    pub fn location(self) -> Option<String> {
        (0..).map_while(|level| self.call_at(level)).find_map(|mut call| {
            // SAFETY: the call is under way. "Sl" pushes nothing, and points `source` to a C string of that call's
            // function.
            let source = unsafe {
                lua_getinfo(self.lua, c"Sl".as_ptr(), &mut call);
                CStr::from_ptr(call.source)
            };
            let file = source.to_str().ok()?.strip_prefix('@')?;
            Some(format!("{file}:{}", call.currentline))
        })
    }

    /// The address of the code of the call at a level, or 0 if it is a Lua function. It is `None` if there is no
    /// such level, or if the stack is too full to ask.
    pub fn code_at(self, level: c_int) -> Option<usize> {
        let mut call = self.call_at(level)?;
        // SAFETY: the call is under way. "f" pushes its function into the slot just reserved, and that is popped.
        unsafe {
            if lua_checkstack(self.lua, 1) == 0 {
                return None;
            }
            lua_getinfo(self.lua, c"f".as_ptr(), &mut call);
            let code = lua_tocfunction(self.lua, -1);
            lua_pop(self.lua, 1);
            Some(code.map_or(0, |code| code as usize))
        }
    }

    /// Whether a call of one of these C functions is under way. A very deep stack is taken to have one.
    pub fn may_be_inside(self, codes: &[usize]) -> bool {
        let mut calls = (0..).map_while(|level| Some((level, self.code_at(level)?)));
        calls.any(|(level, code)| level == MOST_LEVELS || codes.contains(&code))
    }
}
