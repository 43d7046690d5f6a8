//! Starting, resuming and unwinding a script.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::rc::Rc;
use std::task::Poll;

use anyhow::Result;
use mlua_sys::*;
use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::model::Script;

use super::failure::ScriptError;
use super::heap::FIRST_OWN_SERIAL;
use super::nesting::Nesting;
use super::preemption::{Preemption, hook_running};
use super::random::Streams;
use super::stack::{Stack, native};
use super::tasks::{self, Tasks};
use super::vm::{Vm, number_functions};
use super::{calls, coroutines, failure, random};
use crate::api::Exchange;
use crate::executor::SharedKernel;
use crate::interrupt::Interrupt;
use crate::kernel::{Kernel, Notified, Pid};

/// What the scripts of a node share. Every Lua thread points to it.
pub struct Runtime {
    pub vm: Vm,
    pub kernel: SharedKernel,
    running: Cell<*const ScriptProcess>,
    pub preemption: Preemption,
    pub nesting: Nesting,
    /// The yield under way is a wait, so it passes through the script's own coroutines.
    pub suspending: Cell<bool>,
    /// How many of the callers of the running coroutine cannot be suspended.
    pub sealed: Cell<u32>,
}

impl Runtime {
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

pub struct Scripts {
    runtime: Rc<Runtime>,
    /// Places in Lua's registry, by script and, to spare hashing a script for each actor, by group.
    compiled: FxHashMap<Script, c_int>,
    of_group: FxHashMap<u32, c_int>,
}

/// The main stack holds the metatable of all actors' globals.
const GLOBALS_METATABLE: c_int = 1;

impl Scripts {
    pub fn new(kernel: SharedKernel, interrupt: Interrupt, memory: usize) -> Self {
        let runtime = Rc::new(Runtime {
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
                ("random", native!(random::math_random)),
                ("randomseed", native!(random::reseed)),
                ("identity", native!(calls::identity)),
                ("globals", native!(push_running_globals)),
                ("make_resumable", native!(make_resumable)),
                ("hint", native!(hint)),
                ("fail", native!(fail)),
            ];
            push_library(lua, &[&internal[..], &tasks::natives()].concat());
            lua_newtable(*lua);
            for (name, script) in &runtime.kernel.borrow().model().modules {
                lua.push_bytes(name);
                let loaded = runtime.vm.load(&script.source, &script.start.file, script.start.line);
                loaded.expect("the modules were checked when the model was loaded");
                lua_rawset(*lua, -3);
            }
            lua_setfield(*lua, 2, c"modules".as_ptr());
            lua_pushvalue(*lua, 1);
            lua_pushvalue(*lua, 2);
            runtime.vm.run_own(include_str!("tasks.lua"), 2, 0);
            lua_pushvalue(*lua, 2);
            lua_getfield(*lua, 1, c"propose".as_ptr());
            runtime.vm.run_own(include_str!("modal.lua"), 2, 1);
            lua_setfield(*lua, 1, c"modal".as_ptr());
            runtime.vm.run_own(include_str!("globals.lua"), 2, 1);
        }
        Self { runtime, compiled: FxHashMap::default(), of_group: FxHashMap::default() }
    }

    pub fn is_over_cap(&self) -> bool {
        self.runtime.vm.heap.is_over_cap.get()
    }

    pub fn start(&mut self, pid: Pid, script: &Script) -> Result<ScriptProcess> {
        let Runtime { vm, kernel, .. } = &*self.runtime;
        let (kernel, lua) = (kernel.borrow(), *vm.main);
        let group = kernel.model().actor(kernel.actor_of(pid)).group;
        // SAFETY: the registry keeps the thread and its globals, and the main stack is left as it was.
        unsafe {
            if let Entry::Vacant(place) = self.of_group.entry(group) {
                if let Entry::Vacant(place) = self.compiled.entry(script.clone()) {
                    vm.load(&script.source, &script.start.file, script.start.line)?;
                    place.insert(luaL_ref(lua, LUA_REGISTRYINDEX));
                }
                place.insert(self.compiled[script]);
            }
            vm.heap.serial.set(FIRST_OWN_SERIAL);
            let thread = Stack(lua_newthread(lua));
            let anchor = luaL_ref(lua, LUA_REGISTRYINDEX);
            lua_rawgeti(*thread, LUA_REGISTRYINDEX, self.of_group[&group].into());
            lua_newtable(lua);
            lua_pushvalue(lua, GLOBALS_METATABLE);
            lua_setmetatable(lua, -2);
            lua_xpush(lua, *thread, -1);
            Ok(ScriptProcess {
                runtime: self.runtime.clone(),
                pid,
                thread,
                anchor,
                tasks: RefCell::default(),
                globals: luaL_ref(lua, LUA_REGISTRYINDEX),
                serial: vm.heap.serial.get(),
                arguments: 1,
                exchange: RefCell::default(),
                is_modal: Cell::new(false),
                streams: RefCell::default(),
            })
        }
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

pub struct ScriptProcess {
    pub(super) runtime: Rc<Runtime>,
    pub(super) pid: Pid,
    /// While a task runs, that task's.
    pub(super) thread: Stack,
    pub(super) tasks: RefCell<Option<Box<Tasks>>>,
    /// Where Lua's registry keeps the thread and the globals.
    anchor: c_int,
    globals: c_int,
    serial: u64,
    /// How many are on the stack for a function that has yet to start.
    pub(super) arguments: c_int,
    /// Set while `prefire`, `fire` or `postfire` runs.
    pub(super) exchange: RefCell<Option<Box<Exchange>>>,
    pub(super) is_modal: Cell<bool>,
    pub(super) streams: RefCell<Streams>,
}

impl ScriptProcess {
    /// Gives the result of `run`, which is a status, unless an interrupt or the cap on memory cut it short.
    #[inline]
    unsafe fn as_running(&mut self, run: impl FnOnce(Stack) -> c_int) -> Option<c_int> {
        let runtime = &*self.runtime;
        runtime.running.set(self);
        runtime.vm.heap.serial.set(self.serial);
        runtime.preemption.enter(*self.thread);
        let status = run(self.thread);
        runtime.preemption.leave();
        runtime.suspending.set(false);
        self.serial = runtime.vm.heap.serial.get();
        if runtime.must_break() { self.overflow() } else { Some(status) }
    }

    /// Makes an overflow of the C stack the script's error, whatever it has raised since.
    #[cold]
    unsafe fn overflow(&self) -> Option<c_int> {
        self.runtime.nesting.has_overflowed.take().then(|| {
            lua_checkstack(*self.thread, 2);
            self.thread.push_bytes(
                "calls nest too deeply inside a function that Lua's library calls; does one call itself?",
            );
            LUA_ERRRUN
        })
    }

    #[inline]
    pub fn resume(&mut self) -> Poll<Result<()>> {
        let step = self.tasks.get_mut().is_none().then(|| self.resume_thread());
        match step {
            Some(step) if self.tasks.get_mut().is_none() => step,
            _ => self.run_tasks(step),
        }
    }

    #[inline]
    pub(super) fn resume_thread(&mut self) -> Poll<Result<()>> {
        let arguments = std::mem::take(&mut self.arguments);
        // SAFETY: the thread is new, with its function and argument, or it is suspended.
        unsafe {
            match self.as_running(|thread| lua_resume(*thread, null_mut(), arguments, &mut 0)) {
                None | Some(LUA_YIELD) => Poll::Pending,
                Some(LUA_OK) => Poll::Ready(Ok(())),
                Some(_) => {
                    let error = self.failure();
                    // The first error is the one to report.
                    self.unwind().ok();
                    Poll::Ready(Err(error))
                }
            }
        }
    }

    /// Pushes one of the actor's globals onto its thread, and says whether it is set.
    unsafe fn push_global(&self, name: &CStr) -> bool {
        lua_settop(*self.thread, 0);
        lua_rawgeti(*self.thread, LUA_REGISTRYINDEX, self.globals.into());
        lua_pushstring(*self.thread, name.as_ptr());
        let is_set = lua_rawget(*self.thread, 1) != LUA_TNIL;
        lua_remove(*self.thread, 1);
        is_set
    }

    /// Call this, and the two below, only once the script's last function has returned.
    pub fn defines(&self, function: &CStr) -> bool {
        // SAFETY: the thread is not running.
        unsafe { self.push_global(function) && lua_type(*self.thread, -1) == LUA_TFUNCTION }
    }

    /// Makes a global function the next that [`Self::resume`] runs, and says whether there is one.
    /// Its arguments, if it takes any, are the value, name and terms of the partner that was `met`.
    pub(super) fn prepare_call(&mut self, function: &CStr, met: Option<&Notified>) -> Result<bool> {
        self.arguments = 0;
        // SAFETY: the thread is not running. What the arguments allocate is numbered as the actor's own.
        unsafe {
            let is_defined = self.push_global(function);
            if let Some(Notified { value, partner: Some(partner), terms, .. }) = met
                && self.thread.takes_arguments()
            {
                self.runtime.vm.heap.serial.set(self.serial);
                self.thread.push(value)?;
                self.thread.push_bytes(partner.as_bytes());
                self.thread.push(terms)?;
                (self.arguments, self.serial) = (3, self.runtime.vm.heap.serial.get());
            }
            Ok(is_defined)
        }
    }

    pub(super) fn returned_false(&self) -> bool {
        // SAFETY: the thread's stack holds only the results.
        unsafe { lua_type(*self.thread, 1) == LUA_TBOOLEAN && lua_toboolean(*self.thread, 1) == 0 }
    }

    /// The line at which the script waits.
    pub fn location(&self) -> Option<String> {
        // SAFETY: the thread is not running.
        unsafe {
            self.thread
                .location()
                .or_else(|| self.task_threads().into_iter().find_map(|task| task.location()))
        }
    }

    /// At an orderly end: calls the script's `finish`, and then unwinds each task.
    pub fn finish(&mut self) -> Result<()> {
        let (main, lua) = (self.thread, *self.runtime.vm.main);
        self.runtime.sealed.set(1);
        // SAFETY: no thread is running. The main stack keeps the new one, and is left as it was.
        let reported = unsafe {
            lua_rawgeti(lua, LUA_REGISTRYINDEX, self.globals.into());
            lua_pushstring(lua, c"finish".as_ptr());
            let mut reported = Ok(());
            if lua_rawget(lua, -2) == LUA_TFUNCTION {
                self.runtime.vm.heap.serial.set(self.serial);
                self.thread = Stack(lua_newthread(lua));
                self.serial = self.runtime.vm.heap.serial.get();
                lua_xpush(lua, *self.thread, -2);
                if self
                    .as_running(|thread| lua_resume(*thread, null_mut(), 0, &mut 0))
                    .is_some_and(|status| status != LUA_OK)
                {
                    reported = Err(self.failure());
                }
            }
            lua_settop(lua, GLOBALS_METATABLE);
            reported
        };
        self.task_threads().into_iter().chain([main]).fold(reported, |first, thread| {
            self.thread = thread;
            first.and(self.unwind())
        })
    }

    /// Runs the `__close` handlers of the script's variables.
    fn unwind(&mut self) -> Result<()> {
        self.runtime.sealed.set(1);
        // SAFETY: the thread is not running.
        let status = unsafe { self.as_running(|thread| lua_resetthread(*thread)) };
        self.runtime.sealed.set(0);
        // SAFETY: after a failure the error is on top of the thread's stack.
        if status.is_none_or(|status| status == LUA_OK) { Ok(()) } else { Err(unsafe { self.failure() }) }
    }

    #[cold]
    unsafe fn failure(&self) -> anyhow::Error {
        let (main, kernel) = (self.runtime.vm.main, self.runtime.kernel.borrow());
        let (model, actor) = (kernel.model(), kernel.actor_of(self.pid));
        lua_xpush(*self.thread, *main, -1);
        let location = self.location().unwrap_or_else(|| model.group_of(actor).declared.to_string());
        let message = failure::describe(main, &location);
        lua_pushglobaltable(*main);
        lua_rawgeti(*main, LUA_REGISTRYINDEX, self.globals.into());
        let top = lua_gettop(*main);
        let globals = [main.names(top), main.names(top - 1), vec!["params", "index", "name"]].concat();
        let params = model
            .traits_of(actor)
            .params
            .named()
            .chain(model.group_of(actor).shared.named())
            .map(|(name, _)| name);
        let hint = failure::hint(&message, globals, params.collect());
        lua_settop(*main, GLOBALS_METATABLE);
        ScriptError(message + &hint.map(|hint| format!("; {hint}")).unwrap_or_default()).into()
    }
}

impl Drop for ScriptProcess {
    fn drop(&mut self) {
        let tasks = self.tasks.get_mut().take().into_iter().flat_map(|tasks| tasks.into_anchors());
        for reference in tasks.chain([self.anchor, self.globals]) {
            // SAFETY: the runtime is alive, and the references are this process's own.
            unsafe { luaL_unref(*self.runtime.vm.main, LUA_REGISTRYINDEX, reference) };
        }
    }
}
