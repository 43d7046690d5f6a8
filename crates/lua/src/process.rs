//! Starting, resuming and unwinding a script.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::rc::Rc;
use std::task::Poll;

use anyhow::Result;
use mlua_sys::*;
use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, Script};
use tryst_node::kernel::{Notified, Pid, Serial};
use tryst_node::{Exchange, Interrupt, ScriptError, SharedKernel};

use super::failure;
use super::heap::{first_serial_of, weigh_processes};
use super::patches::size_new_stack;
use super::random::Streams;
use super::runtime::{GLOBALS_METATABLE, Runtime};
use super::stack::Stack;
use super::tasks::Tasks;

pub struct Scripts {
    runtime: Rc<Runtime>,
    /// Places in Lua's registry, by script and, to spare hashing a script for each actor, by group.
    compiled: FxHashMap<Script, c_int>,
    of_group: FxHashMap<u32, c_int>,
}

impl Scripts {
    pub fn new(kernel: SharedKernel, interrupt: Interrupt, memory: usize) -> Self {
        let runtime = Runtime::new(kernel, interrupt, memory);
        Self { runtime, compiled: FxHashMap::default(), of_group: FxHashMap::default() }
    }

    pub fn is_over_cap(&self) -> bool {
        self.runtime.vm.heap.is_over_cap.get()
    }

    /// The bytes that each process's script holds.
    pub fn weights(&self) -> Vec<(Pid, usize)> {
        // SAFETY: no thread is running.
        unsafe { weigh_processes(*self.runtime.vm.main) }
    }

    pub fn start(&mut self, pid: Pid, script: &Script) -> Result<ScriptProcess> {
        let Runtime { vm, kernel, .. } = &*self.runtime;
        let (kernel, lua) = (kernel.borrow(), *vm.main);
        let group = kernel.model().actor(kernel.actor_of(pid)).group;
        // SAFETY: the registry keeps the thread and its globals, and the main stack is left as it was.
        unsafe {
            if let Entry::Vacant(place) = self.of_group.entry(group) {
                if let Entry::Vacant(place) = self.compiled.entry(script.clone()) {
                    self.runtime.load(script)?;
                    place.insert(luaL_ref(lua, LUA_REGISTRYINDEX));
                }
                place.insert(self.compiled[script]);
            }
            vm.heap.serial.set(first_serial_of(pid));
            let thread = Stack(lua_newthread(lua));
            size_new_stack(*thread);
            let anchor = luaL_ref(lua, LUA_REGISTRYINDEX);
            lua_rawgeti(*thread, LUA_REGISTRYINDEX, self.of_group[&group].into());
            lua_newtable(lua);
            lua_pushvalue(lua, GLOBALS_METATABLE);
            lua_setmetatable(lua, -2);
            Ok(ScriptProcess {
                runtime: self.runtime.clone(),
                pid,
                actor: kernel.actor_of(pid),
                thread,
                anchor,
                tasks: RefCell::default(),
                globals: luaL_ref(lua, LUA_REGISTRYINDEX),
                serial: vm.heap.serial.get(),
                arguments: 0,
                claimed_globals: Cell::new(0),
                exchange: RefCell::default(),
                is_modal: Cell::new(false),
                streams: RefCell::default(),
            })
        }
    }
}

pub struct ScriptProcess {
    pub(super) runtime: Rc<Runtime>,
    pub(super) pid: Pid,
    actor: ActorId,
    /// While a task runs, that task's.
    pub(super) thread: Stack,
    pub(super) tasks: RefCell<Option<Box<Tasks>>>,
    /// Where Lua's registry keeps the thread and the globals.
    anchor: c_int,
    pub(super) globals: c_int,
    /// A bit for each built-in global that has had its first use.
    pub(super) claimed_globals: Cell<u128>,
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
        runtime.preemption.enter_actor(self.actor, *self.thread);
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
        // SAFETY: the thread is new, with its function and arguments, or it is suspended.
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

    /// The line at which a task waits, and whether it would catch an error there.
    pub fn whereabouts(&self, task: Serial) -> (Option<String>, bool) {
        let thread = self.thread_of(task);
        // SAFETY: the thread is not running.
        unsafe { (thread.location(), thread.is_in_protected_call(self.runtime.vm.main)) }
    }

    /// The line at which the script has failed.
    fn location(&self) -> Option<String> {
        // SAFETY: the thread is not running.
        unsafe {
            self.thread
                .location()
                .or_else(|| self.task_threads().into_iter().find_map(|task| task.location()))
        }
    }

    /// At an orderly end: calls the script's `finish`.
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
        self.thread = main;
        self.runtime.sealed.set(0);
        reported
    }

    /// After [`Self::finish`]: unwinds each task, and then the body.
    pub fn close_variables(&mut self) -> Result<()> {
        // Every thread is unwound, even after one has failed.
        let mut first = Ok(());
        for thread in self.task_threads().into_iter().chain([self.thread]) {
            self.thread = thread;
            first = first.and(self.unwind());
        }
        first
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
        // A thread that has failed has no free slot, so the copy is made on the main stack.
        lua_xmove(*self.thread, *main, 1);
        lua_xpush(*main, *self.thread, -1);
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
