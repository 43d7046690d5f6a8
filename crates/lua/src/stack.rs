//! Reading a Lua stack, and calling Rust from Lua.

use std::ffi::{CStr, c_int};
use std::ops::Deref;

use anyhow::{Error, Result, anyhow, ensure};
use mlua_sys::*;

/// The chunk name of tryst's own Lua, whose lines mean nothing to a user.
pub const OWN_CHUNK: &CStr = c"=tryst";

/// A Lua thread's stack. No method here raises a Lua error.
#[derive(Clone, Copy)]
pub struct Stack(pub *mut lua_State);

impl Deref for Stack {
    type Target = *mut lua_State;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Stack {
    #[inline]
    pub unsafe fn make_room(self, slots: c_int) -> Result<()> {
        ensure!(lua_checkstack(*self, slots) != 0, "stack overflow");
        Ok(())
    }

    /// Valid for as long as Lua can reach the string.
    pub unsafe fn bytes<'a>(self, index: c_int) -> Option<&'a [u8]> {
        let mut length = 0;
        let start =
            (lua_type(*self, index) == LUA_TSTRING).then(|| lua_tolstring(*self, index, &mut length))?;
        Some(std::slice::from_raw_parts(start.cast(), length))
    }

    #[inline]
    pub unsafe fn text<'a>(self, index: c_int, what: &str) -> Result<&'a str> {
        let text = self.bytes(index).and_then(|bytes| str::from_utf8(bytes).ok());
        text.ok_or_else(|| self.mistyped(index, what, "a string"))
    }

    #[inline]
    pub unsafe fn number(self, index: c_int, what: &str) -> Result<f64> {
        let number = (lua_type(*self, index) == LUA_TNUMBER).then(|| lua_tonumber(*self, index));
        let with_unit = || tryst_common::time::seconds(str::from_utf8(self.bytes(index)?).ok()?);
        number.or_else(with_unit).ok_or_else(|| self.mistyped(index, what, "a number"))
    }

    pub unsafe fn number_or(self, index: c_int, what: &str, default: f64) -> Result<f64> {
        if self.is_absent(index) { Ok(default) } else { self.number(index, what) }
    }

    pub unsafe fn integer(self, index: c_int, what: &str) -> Result<i64> {
        let mut exact = 0;
        let integer = lua_tointegerx(*self, index, &mut exact);
        if exact != 0 { Ok(integer) } else { Err(self.mistyped(index, what, "a whole number")) }
    }

    pub unsafe fn is_absent(self, index: c_int) -> bool {
        lua_type(*self, index) <= LUA_TNIL
    }

    pub unsafe fn is_table(self, index: c_int) -> bool {
        lua_type(*self, index) == LUA_TTABLE
    }

    pub unsafe fn type_name(self, index: c_int) -> &'static str {
        CStr::from_ptr(luaL_typename(*self, index)).to_str().unwrap_or_default()
    }

    #[cold]
    pub unsafe fn mistyped(self, index: c_int, what: &str, wanted: &str) -> Error {
        match lua_type(*self, index) {
            LUA_TNONE | LUA_TNIL => anyhow!("{what} must be {wanted}, not nil"),
            LUA_TNUMBER => anyhow!("{what} must be {wanted}, not {}", lua_tonumber(*self, index)),
            _ => anyhow!("{what} must be {wanted}, not a {}", self.type_name(index)),
        }
    }

    /// The keys of a table that are strings, sorted. `table` counts from the bottom of the stack.
    pub unsafe fn names<'a>(self, table: c_int) -> Vec<&'a str> {
        let mut names = Vec::new();
        lua_pushnil(*self);
        while lua_next(*self, table) != 0 {
            names.extend(self.bytes(-2).and_then(|name| str::from_utf8(name).ok()));
            lua_pop(*self, 1);
        }
        names.sort_unstable();
        names
    }

    pub unsafe fn push_bytes(self, bytes: impl AsRef<[u8]>) {
        lua_pushlstring(*self, bytes.as_ref().as_ptr().cast(), bytes.as_ref().len());
    }

    /// Whether what is on top could use any, if it were called.
    pub unsafe fn takes_arguments(self) -> bool {
        let mut function = std::mem::zeroed::<lua_Debug>();
        if lua_type(*self, -1) != LUA_TFUNCTION {
            return true;
        }
        lua_pushvalue(*self, -1);
        lua_getinfo(*self, c">u".as_ptr(), &mut function);
        function.nparams > 0 || function.isvararg != 0
    }

    /// The file and line of the innermost call that is in a user's script.
    pub unsafe fn location(self) -> Option<String> {
        let mut frame = std::mem::zeroed::<lua_Debug>();
        (0..)
            .map_while(|level| {
                (lua_getstack(*self, level, &mut frame) != 0).then(|| {
                    lua_getinfo(*self, c"Sl".as_ptr(), &mut frame);
                    let file = CStr::from_ptr(frame.source).to_str().ok()?.strip_prefix('@')?;
                    Some(format!("{file}:{}", frame.currentline))
                })
            })
            .find_map(|location| location)
    }

    /// Whether one of the calls under way on a suspended thread catches errors. `main` has the shared globals.
    pub unsafe fn is_in_protected_call(self, main: Self) -> bool {
        let [pcall, xpcall] = [c"pcall", c"xpcall"].map(|name| {
            lua_getglobal(*main, name.as_ptr());
            let function = lua_tocfunction(*main, -1);
            lua_pop(*main, 1);
            function.map(|function| function as usize)
        });
        let catchers = [pcall, xpcall, Some(super::coroutines::resume as lua_CFunction as usize)];
        let (mut frame, mut level) = (std::mem::zeroed::<lua_Debug>(), 0);
        while lua_getstack(*self, level, &mut frame) != 0 && lua_checkstack(*self, 1) != 0 {
            lua_getinfo(*self, c"f".as_ptr(), &mut frame);
            let function = lua_tocfunction(*self, -1);
            lua_pop(*self, 1);
            // Finding a level takes as many steps, so a deep stack is taken to have one.
            if level == 1000 || function.is_some_and(|function| catchers.contains(&Some(function as usize))) {
                return true;
            }
            level += 1;
        }
        false
    }

    /// Raises a Lua error. That jumps over the callers' frames, so they must own nothing.
    pub unsafe fn raise(self, error: Error) -> ! {
        let message = self.location().map_or_else(|| error.to_string(), |at| format!("{at}: {error}"));
        self.push_bytes(message);
        drop(error);
        lua_error(*self)
    }
}

/// Makes a Lua function of a `fn(Stack) -> Result<c_int>`, which returns its number of results.
macro_rules! native {
    ($function:expr) => {{
        unsafe extern "C-unwind" fn call(state: *mut mlua_sys::lua_State) -> std::ffi::c_int {
            let stack = $crate::stack::Stack(state);
            let function: unsafe fn($crate::stack::Stack) -> anyhow::Result<std::ffi::c_int> = $function;
            match function(stack) {
                Ok(results) => results,
                Err(error) => stack.raise(error),
            }
        }
        call as mlua_sys::lua_CFunction
    }};
}
pub(super) use native;
