//! A Lua state with the libraries that can neither reach outside it nor vary from run to run.

use std::ffi::{CStr, CString, c_int};

use anyhow::{Result, anyhow};
use mlua_sys::*;

use super::heap::Heap;
use super::patches::FIRST_LINE;
use super::stack::{OWN_CHUNK, Stack, native};
use super::{heap, order};

pub struct Vm {
    pub main: Stack,
    pub heap: Box<Heap>,
}

impl Vm {
    /// Lua's globals hold the libraries. Users' code never sees that table, only copies.
    pub fn new(memory: usize) -> Self {
        let heap = Box::new(Heap::new(memory));
        // SAFETY: the heap outlives the state, and nothing below can raise an error.
        unsafe {
            let vm = Self {
                main: Stack(lua_newstate(heap::allocate, (&raw const *heap).cast_mut().cast())),
                heap,
            };
            let lua = *vm.main;
            let libraries: [(&CStr, lua_CFunction); 6] = [
                (c"_G", luaopen_base),
                (c"coroutine", luaopen_coroutine),
                (c"math", luaopen_math),
                (c"string", luaopen_string),
                (c"table", luaopen_table),
                (c"utf8", luaopen_utf8),
            ];
            for (name, open) in libraries {
                lua_pushcfunction(lua, open);
                lua_call(lua, 0, 1);
                number_functions(vm.main);
                lua_setglobal(lua, name.as_ptr());
            }
            lua_pushnil(lua);
            lua_pushcclosure(lua, native!(order::next), 1);
            lua_pushvalue(lua, -1);
            lua_setglobal(lua, c"next".as_ptr());
            lua_pushcclosure(lua, order::pairs, 1);
            lua_setglobal(lua, c"pairs".as_ptr());
            vm.run_own(include_str!("libraries.lua"), 0, LUA_MULTRET);
            (0..lua_gettop(lua)).for_each(|_| heap::number_bare_function(lua));
            vm
        }
    }

    /// Runs a part of tryst that is written in Lua, on the arguments that are on the stack.
    pub unsafe fn run_own(&self, source: &str, arguments: c_int, results: c_int) {
        let outcome = self.compile(source, OWN_CHUNK, 1).and_then(|()| {
            lua_insert(*self.main, -arguments - 1);
            self.call(arguments, results)
        });
        outcome.expect("tryst's own Lua is sound");
    }

    /// Pushes a user's code as a function. `globals` is the Lua expression that gives its globals at each call.
    pub unsafe fn load(&self, source: &str, globals: &str, file: &str, line: u32) -> Result<()> {
        self.compile(&format!("local _ENV = {globals}; {source}"), &CString::new(format!("@{file}"))?, line)
    }

    unsafe fn compile(&self, source: &str, name: &CStr, line: u32) -> Result<()> {
        FIRST_LINE.set(line);
        self.check(luaL_loadbufferx(
            *self.main,
            source.as_ptr().cast(),
            source.len(),
            name.as_ptr(),
            c"t".as_ptr(),
        ))
    }

    pub unsafe fn call(&self, arguments: c_int, results: c_int) -> Result<()> {
        self.check(lua_pcall(*self.main, arguments, results, 0))
    }

    unsafe fn check(&self, status: c_int) -> Result<()> {
        if status == LUA_OK {
            return Ok(());
        }
        let error = anyhow!("{}", String::from_utf8_lossy(self.main.bytes(-1).unwrap_or(b"error")));
        lua_pop(*self.main, 1);
        Err(error)
    }
}

/// Gives each function of the table on top an upvalue, so that it is allocated and has a serial number.
pub unsafe fn number_functions(stack: Stack) {
    lua_pushnil(*stack);
    while lua_next(*stack, -2) != 0 {
        if let Some(function) = lua_tocfunction(*stack, -1) {
            lua_pushvalue(*stack, -2);
            lua_pushnil(*stack);
            lua_pushcclosure(*stack, function, 1);
            lua_rawset(*stack, -5);
        }
        lua_pop(*stack, 1);
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: every thread of this state keeps the `Vm` alive.
        unsafe { lua_close(*self.main) };
    }
}
