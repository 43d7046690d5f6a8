//! The Lua state that a node's scripts share, with tryst's calls in it.

use std::cell::{Cell, RefMut};
use std::ffi::c_int;
use std::rc::Rc;

use anyhow::Result;
use mlua_sys::*;
use tryst_common::mistake;
use tryst_common::model::Script;
use tryst_node::kernel::{Kernel, Pid};
use tryst_node::{Interrupt, SharedKernel};

use super::nesting::Nesting;
use super::preemption::{Preemption, hook_running};
use super::process::ScriptProcess;
use super::stack::{Stack, native};
use super::vm::{Vm, number_functions};
use super::{calls, coroutines, parameters, random, tasks};

/// The main stack holds the function that gives the running actor's globals, and the metatable of all actors' globals.
const ENVIRONMENT: c_int = 1;
pub const GLOBALS_METATABLE: c_int = 2;

/// Every Lua thread points to it.
pub struct Runtime {
    pub vm: Vm,
    pub kernel: SharedKernel,
    pub running: Cell<*const ScriptProcess>,
    pub preemption: Preemption,
    pub nesting: Nesting,
    /// The yield under way is a wait, so it passes through the script's own coroutines.
    pub suspending: Cell<bool>,
    /// How many of the callers of the running coroutine cannot be suspended.
    pub sealed: Cell<u32>,
}

impl Runtime {
    pub fn new(kernel: SharedKernel, interrupt: Interrupt, memory: usize) -> Rc<Self> {
        let runtime = Rc::new(Self {
            vm: Vm::new(memory),
            kernel,
            running: Cell::new(std::ptr::null()),
            preemption: Preemption::new(interrupt),
            nesting: Nesting::default(),
            suspending: Cell::new(false),
            sealed: Cell::new(0),
        });
        let lua = runtime.vm.main;
        // SAFETY: new threads copy the pointer, and each process keeps the runtime alive.
        unsafe {
            *lua_getextraspace(*lua).cast() = Rc::as_ptr(&runtime);
            push_library(lua, &calls::all());
            random::push_stream(lua, 0);
            lua_setfield(*lua, -2, c"rand".as_ptr());
            let internal = [
                ("resume", coroutines::resume as lua_CFunction),
                ("yield", coroutines::yield_values),
                ("close", coroutines::close),
                ("is_waiting", coroutines::push_is_waiting),
                ("running", coroutines::running),
                ("is_yieldable", coroutines::is_yieldable),
                ("random", native!(random::math_random)),
                ("randomseed", native!(random::reseed)),
                ("identity", native!(calls::identity)),
                ("globals", native!(push_running_globals)),
                ("claim_global", native!(claim_global)),
                ("make_resumable", native!(make_resumable)),
                ("hint", native!(hint)),
                ("fail", native!(fail)),
            ];
            push_library(lua, &[&internal[..], &tasks::natives()].concat());
            parameters::install(lua);
            lua_pushvalue(*lua, 1);
            lua_pushvalue(*lua, 2);
            runtime.vm.run_own(include_str!("tasks.lua"), 2, 0);
            lua_pushvalue(*lua, 2);
            lua_getfield(*lua, 1, c"propose".as_ptr());
            runtime.vm.run_own(include_str!("modal.lua"), 2, 1);
            lua_setfield(*lua, 1, c"modal".as_ptr());
            runtime.vm.run_own(include_str!("globals.lua"), 2, 3);
            for (name, script) in &runtime.kernel.borrow().model().modules {
                lua.push_bytes(name);
                runtime.load(script).expect("the modules were checked when the model was loaded");
                lua.push_bytes(&*script.start.file);
                lua_pushvalue(*lua, -4);
                lua_insert(*lua, -4);
                runtime.vm.call(3, 0).expect("tryst's own Lua is sound");
            }
            lua_settop(*lua, GLOBALS_METATABLE);
        }
        runtime
    }

    /// Pushes a script as a function that all actors share, and that finds the globals of the one that calls it.
    pub unsafe fn load(&self, script: &Script) -> Result<()> {
        let globals = format!("_ENV({})", script.source.contains("_ENV"));
        self.vm.load(&script.source, &globals, &script.start.file, script.start.line)?;
        lua_pushvalue(*self.vm.main, ENVIRONMENT);
        lua_setupvalue(*self.vm.main, -2, 1);
        Ok(())
    }

    #[inline]
    pub unsafe fn of<'a>(stack: Stack) -> &'a Self {
        &**lua_getextraspace(*stack).cast::<*const Self>()
    }

    #[inline]
    pub unsafe fn running(&self) -> &ScriptProcess {
        &*self.running.get()
    }

    #[inline]
    pub unsafe fn kernel(&self) -> (RefMut<'_, Kernel>, Pid) {
        (self.kernel.borrow_mut(), self.running().pid)
    }

    #[inline]
    pub fn must_break(&self) -> bool {
        self.preemption.is_due() || self.vm.heap.is_over_cap.get() || self.nesting.has_overflowed.get()
    }

    /// A coroutine has handed back to its caller, which a break must now reach.
    #[inline]
    pub unsafe fn return_to(&self, caller: *mut lua_State) {
        self.preemption.enter(caller);
        if self.must_break() {
            hook_running();
        }
    }

    #[inline]
    pub unsafe fn can_suspend(&self, stack: Stack) -> bool {
        self.sealed.get() == 0 && lua_isyieldable(*stack) != 0
    }
}

unsafe fn push_library(lua: Stack, functions: &[(&str, lua_CFunction)]) {
    lua_newtable(*lua);
    for &(name, function) in functions {
        lua.push_bytes(name);
        lua_pushcfunction(*lua, function);
        lua_rawset(*lua, -3);
    }
    number_functions(lua);
}

unsafe fn push_running_globals(stack: Stack) -> Result<c_int> {
    lua_rawgeti(*stack, LUA_REGISTRYINDEX, Runtime::of(stack).running().globals.into());
    Ok(1)
}

/// Takes the number of a built-in global, and says whether the running actor has neither read nor assigned it before.
unsafe fn claim_global(stack: Stack) -> Result<c_int> {
    let (bit, claimed) =
        (1 << stack.integer(1, "a global's number")?, &Runtime::of(stack).running().claimed_globals);
    lua_pushboolean(*stack, c_int::from(claimed.replace(claimed.get() | bit) & bit == 0));
    Ok(1)
}

unsafe fn make_resumable(stack: Stack) -> Result<c_int> {
    Runtime::of(stack).running().is_modal.set(true);
    Ok(0)
}

/// Raises an error at the user's line.
unsafe fn fail(stack: Stack) -> Result<c_int> {
    anyhow::bail!("{}", stack.text(1, "a message")?)
}

/// Takes an unknown name, and a table whose keys are the known ones.
unsafe fn hint(stack: Stack) -> Result<c_int> {
    stack.push_bytes(mistake::hint(stack.text(1, "a name")?, stack.names(2)));
    Ok(1)
}
