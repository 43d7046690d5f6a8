//! Lets Lua call Rust functions, and lets those raise errors and yield without a jump over their own frames.

use std::ffi::c_int;

use anyhow::{Error, Result};
use mlua_sys::*;

use super::stack::Stack;

/// How a Rust function hands control back to Lua.
pub enum Exit {
    /// Returns so many values from the top of the stack.
    Return(c_int),
    /// Raises the top value as an error.
    Raise,
    /// Yields no values. Once resumed, the function is called again with its stack as it was and with this context.
    Yield(isize),
}

/// A Rust function that Lua can call. The [`native`] macro makes one that never yields.
pub trait Native {
    /// The stack holds the arguments, and `context` is 0 at first. An error is raised with the script's line.
    fn call(stack: Stack, context: isize) -> Result<Exit>;
}

/// A C function that is sound with any arguments and any upvalues.
#[derive(Clone, Copy)]
pub struct Function(lua_CFunction);

impl Function {
    pub fn of<N: Native>() -> Self {
        Self(start::<N>)
    }

    /// # Safety
    /// `code` must be sound whenever a thread of a `Vm` calls it, with any arguments and any upvalues.
    pub const unsafe fn from_raw(code: lua_CFunction) -> Self {
        Self(code)
    }

    /// The address by which a call of it can be recognised.
    pub fn code(self) -> usize {
        self.0 as usize
    }
}

/// Makes a [`Function`] of a `fn(Stack) -> Result<c_int>`, which pushes its results and returns their number.
macro_rules! native {
    ($function:expr) => {{
        struct Plain;

        impl $crate::vm::native::Native for Plain {
            #[inline(always)]
            fn call(stack: $crate::vm::stack::Stack, _: isize) -> anyhow::Result<$crate::vm::native::Exit> {
                $function(stack).map($crate::vm::native::Exit::Return)
            }
        }

        $crate::vm::native::Function::of::<Plain>()
    }};
}
pub(crate) use native;

/// # Safety
/// Only a thread of a `Vm` may call this, as a C function.
unsafe extern "C-unwind" fn start<N: Native>(lua: *mut lua_State) -> c_int {
    // SAFETY: the caller is such a thread.
    unsafe { proceed::<N>(lua, LUA_OK, 0) }
}

/// # Safety
/// Only a thread of a `Vm` may call this, as a C function or as the continuation of one.
unsafe extern "C-unwind" fn proceed<N: Native>(lua: *mut lua_State, _: c_int, context: isize) -> c_int {
    // SAFETY: the thread is running this C function, and an `Exit` refers to no object.
    let exit = unsafe {
        Stack::scope(
            lua,
            #[inline(always)]
            |stack| checked_call::<N>(stack, context),
        )
    };
    match exit {
        Exit::Return(results) => results,
        // SAFETY: the error is on top, and the frames that the jump skips own nothing.
        Exit::Raise => unsafe { lua_error(lua) },
        // SAFETY: the frames that the jump skips own nothing. Where it cannot yield, Lua raises an error.
        Exit::Yield(context) => unsafe { lua_yieldk(lua, 0, context, Some(proceed::<N>)) },
    }
}

/// Calls the function, and makes sure that the stack has the values that its exit needs.
#[inline(always)]
fn checked_call<N: Native>(stack: Stack, context: isize) -> Exit {
    let exit = N::call(stack, context).unwrap_or_else(|error| {
        stack.push_error(error);
        Exit::Raise
    });
    match exit {
        Exit::Return(results) => assert!((0..=stack.top()).contains(&results)),
        Exit::Raise => stack.assert_filled(-1),
        Exit::Yield(_) => {}
    }
    exit
}

impl Stack<'_> {
    /// Pushes an error's message, after the script's file and line.
    #[cold]
    pub fn push_error(self, error: Error) {
        match self.thread().location() {
            Some(location) => self.push_bytes(format!("{location}: {error}")),
            None => self.push_bytes(error.to_string()),
        }
    }

    /// Pops so many values, and pushes a function that has them as its upvalues.
    pub fn push_closure(self, function: Function, upvalues: u8) {
        assert!(c_int::from(upvalues) <= self.top());
        self.reserve(1);
        // SAFETY: the upvalues are on top, a slot is free, and a `Function` is sound with any upvalues.
        unsafe { lua_pushcclosure(self.lua(), function.0, upvalues.into()) };
    }

    /// Pushes a function that scripts may get hold of. An unused upvalue gives it a block, and so a serial number.
    pub fn push_numbered(self, function: Function) {
        self.push_nil();
        self.push_closure(function, 1);
    }

    /// Pushes an upvalue of the running function, or nil if it has none of that number. They count from 1.
    pub fn push_upvalue(self, number: u8) {
        assert!(number > 0);
        self.reserve(1);
        // SAFETY: a slot is free, and Lua reads an upvalue that is not there as nil.
        unsafe { lua_pushvalue(self.lua(), lua_upvalueindex(number.into())) };
    }

    /// The running function's first upvalue as an integer, or 0 if it is none.
    #[inline]
    pub fn integer_upvalue(self) -> i64 {
        // SAFETY: Lua reads an upvalue that is not there as nil.
        unsafe { lua_tointeger(self.lua(), lua_upvalueindex(1)) }
    }

    /// Pops a value, and makes it the `_ENV` of the chunk below it.
    pub fn set_environment(self) {
        assert!(self.is_function(-2) && self.as_code(-2).is_none());
        // SAFETY: the function is a Lua function, whose code is sound with any value in an upvalue.
        let name = unsafe { lua_setupvalue(self.lua(), -2, 1) };
        assert!(!name.is_null(), "every chunk has the upvalue `_ENV`");
    }
}
