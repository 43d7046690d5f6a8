//! Opens a Lua state with the deterministic libraries, and compiles and calls code on its main thread.

use std::ffi::{CStr, CString, c_int};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use mlua_sys::*;

use super::heap::{self, Heap};
use super::internals::tryst_abort;
use super::native::Function;
use super::patches::FIRST_LINE;
use super::stack::Stack;
use super::{lazy, traversal};

/// The chunk name of tryst's own Lua code, whose lines mean nothing to a user.
const OWN_CHUNK: &CStr = c"=tryst";
/// How many instructions run between two checks of a call's limits.
const INSTRUCTIONS_PER_CHECK: c_int = 20;
/// The most instructions that [`Vm::call_with_limit`] runs.
pub const MOST_INSTRUCTIONS: c_int = 20_000_000;

/// A Lua state. Values stay on the stack of its main thread from one method to the next.
pub struct Vm {
    main: *mut lua_State,
    /// Lua points to it too, which a `Box` would not allow.
    heap: Rc<Heap>,
}

impl Vm {
    /// `memory` is the cap on the state's bytes.
    pub fn new(memory: usize) -> Self {
        let heap = Rc::new(Heap::new(memory));
        // SAFETY: the allocator gets its heap, which is dropped only after the state is closed. It refuses no small
        // block, so the state is not null.
        let main = unsafe { lua_newstate(heap::allocate, Rc::as_ptr(&heap).cast_mut().cast()) };
        let vm = Self { main, heap };
        let libraries: [(&str, lua_CFunction); 6] = [
            ("_G", luaopen_base),
            ("coroutine", luaopen_coroutine),
            ("math", luaopen_math),
            ("string", luaopen_string),
            ("table", luaopen_table),
            ("utf8", luaopen_utf8),
        ];
        for (name, open) in libraries {
            // SAFETY: a function that opens a library reads no argument and no upvalue.
            vm.with_stack(|stack| stack.push_closure(unsafe { Function::from_raw(open) }, 0));
            vm.call(0, Some(1)).expect("Lua's libraries open");
            vm.with_stack(|stack| {
                // SAFETY: of these libraries' functions only `math.random` and `math.randomseed` use upvalues, and
                // `libraries.lua` removes both without calling them.
                unsafe { number_functions(stack, 1) };
                stack.push_shared_globals();
                stack.insert(1);
                stack.raw_set_field(1, name);
                stack.set_top(0);
            });
        }
        vm.with_stack(traversal::install);
        vm.run_own(include_str!("libraries.lua"), 0, None);
        vm.with_stack(|stack| {
            while stack.top() > 0 {
                stack.number_bare_function();
            }
            // SAFETY: nothing above has replaced the functions that this wraps.
            unsafe { lazy::wrap_raw_functions(stack) };
        });
        vm
    }

    #[inline]
    pub fn heap(&self) -> &Heap {
        &self.heap
    }

    /// The bytes that each owner's objects take, garbage included.
    pub fn bytes_by_owner(&self) -> Vec<(u32, usize)> {
        // SAFETY: this is the `Vm` of the thread.
        unsafe { heap::bytes_by_owner(self.main) }
    }

    /// Lends the main thread's stack to `act`.
    #[inline]
    pub fn with_stack<T>(&self, act: impl FnOnce(Stack) -> T) -> T {
        // SAFETY: the main thread lives as long as the state. Safe code runs only while that thread is idle or inside
        // a Rust function, and never inside one of its hooks.
        unsafe { Stack::scope(self.main, act) }
    }

    /// Runs a part of tryst that is written in Lua, as [`Self::call`] would.
    pub fn run_own(&self, source: &str, arguments: c_int, results: Option<c_int>) {
        self.compile(source, OWN_CHUNK, 1).expect("tryst's own Lua compiles");
        self.with_stack(|stack| stack.insert(-arguments - 1));
        self.call(arguments, results).expect("tryst's own Lua runs");
    }

    /// Pushes a user's code as a function. `globals` is a Lua expression, which gives the globals at each call.
    pub fn load(&self, source: &str, globals: &str, file: &str, first_line: u32) -> Result<()> {
        let name = CString::new(format!("@{file}"))?;
        self.compile(&format!("local _ENV = {globals}; {source}"), &name, first_line)
    }

    fn compile(&self, source: &str, name: &CStr, first_line: u32) -> Result<()> {
        self.heap.assert_no_stack();
        self.with_stack(|stack| stack.reserve(1));
        FIRST_LINE.set(first_line);
        // SAFETY: a slot is free, and Lua catches its own errors. Mode "t" refuses bytecode, which Lua would trust.
        let status = unsafe {
            luaL_loadbufferx(self.main, source.as_ptr().cast(), source.len(), name.as_ptr(), c"t".as_ptr())
        };
        self.check(status)
    }

    /// Replaces a function and the arguments above it with so many results, or with all of them for `None`.
    pub fn call(&self, arguments: c_int, results: Option<c_int>) -> Result<()> {
        self.heap.assert_no_stack();
        self.with_stack(|stack| {
            assert!((0..stack.top()).contains(&arguments));
            stack.reserve(u8::try_from(results.unwrap_or(0)).expect("few results are wanted").into());
        });
        // SAFETY: the function and its arguments are on top, the results have room, and Lua catches its own errors.
        let status = unsafe { lua_pcall(self.main, arguments, results.unwrap_or(LUA_MULTRET), 0) };
        self.check(status)
    }

    /// Calls for all results, but stops at the cap on memory. It gives `None` after [`MOST_INSTRUCTIONS`].
    pub fn call_with_limit(&self, arguments: c_int) -> Option<Result<()>> {
        self.heap.instructions.set(0);
        // SAFETY: the hook needs only a thread of a `Vm`.
        unsafe { lua_sethook(self.main, Some(check_limits), LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK) };
        let called = self.call(arguments, None);
        (self.heap.instructions.get() < MOST_INSTRUCTIONS).then_some(called)
    }

    /// After a failure, pops the error.
    fn check(&self, status: c_int) -> Result<()> {
        if status == LUA_OK {
            return Ok(());
        }
        self.with_stack(|stack| {
            let message = stack.as_bytes(-1).unwrap_or(b"error");
            stack.pop(1);
            Err(anyhow!("{}", String::from_utf8_lossy(message)))
        })
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: whatever points into the state borrows or shares this `Vm`, so nothing does any more.
        unsafe { lua_close(self.main) };
    }
}

/// Replaces each C function in a table with one that has a serial number.
///
/// # Safety
/// The functions lose their upvalues, so one that uses any must never be called.
unsafe fn number_functions(stack: Stack, table: c_int) {
    let mut entries = stack.entries(table);
    while entries.push_next() {
        // SAFETY: an entry's value is on top.
        let Some(code) = (unsafe { lua_tocfunction(stack.lua(), -1) }) else {
            stack.pop(2);
            continue;
        };
        stack.pop(1);
        // SAFETY: the caller vouches that the function needs no upvalue.
        stack.push_numbered(unsafe { Function::from_raw(code) });
        stack.raw_set(table);
    }
}

/// The hook of [`Vm::call_with_limit`].
///
/// # Safety
/// Only a thread of a `Vm` may call this, as a hook.
unsafe extern "C-unwind" fn check_limits(lua: *mut lua_State, _: *mut lua_Debug) {
    // SAFETY: the thread is running, so its `Vm` is alive.
    let heap = unsafe { Heap::of(lua) };
    heap.instructions.update(|count| count + INSTRUCTIONS_PER_CHECK);
    if heap.instructions.get() >= MOST_INSTRUCTIONS || heap.is_over_cap() {
        // SAFETY: a hook may raise an error, and this frame owns nothing.
        unsafe { tryst_abort(lua) };
    }
}
