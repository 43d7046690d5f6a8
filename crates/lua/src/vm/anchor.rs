//! Lua values and threads that Rust keeps from the collector between calls.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;

use mlua_sys::*;

use super::internals::{ThreadHead, luaD_reallocstack};
use super::running::{request_hook, switch_to};
use super::stack::Stack;
use super::state::Vm;
use super::thread::Thread;

/// Keeps a value in Lua's registry until it is dropped.
pub struct Anchor {
    vm: Rc<Vm>,
    key: c_int,
}

impl Anchor {
    /// Pops the value to keep.
    pub fn new(vm: &Rc<Vm>, stack: Stack) -> Self {
        assert_belongs(vm, stack);
        stack.assert_filled(-1);
        stack.reserve(1);
        // SAFETY: the value is on top, and the slot that `luaL_ref` works in is free.
        let key = unsafe { luaL_ref(stack.lua(), LUA_REGISTRYINDEX) };
        Self { vm: vm.clone(), key }
    }

    /// Pushes the value.
    #[inline]
    pub fn push(&self, stack: Stack) {
        stack.reserve(1);
        // SAFETY: a slot is free, and the registry is a table.
        unsafe { lua_rawgeti(stack.lua(), LUA_REGISTRYINDEX, self.key.into()) };
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        self.vm.with_stack(|stack| {
            stack.reserve(1);
            // SAFETY: the key is this anchor's alone, and the slot that `luaL_unref` works in is free.
            unsafe { luaL_unref(stack.lua(), LUA_REGISTRYINDEX, self.key) };
        });
    }
}

fn assert_belongs(vm: &Vm, stack: Stack) {
    assert!(std::ptr::eq(vm.heap(), stack.heap()), "the stack belongs to another Lua state");
}

/// What to do with a thread.
#[derive(Clone, Copy)]
pub enum Action {
    /// Goes on from a yield. An idle thread calls its lowest value, with the others as arguments.
    Resume,
    /// Abandons the calls under way, and runs the `__close` handlers of their variables.
    Close,
}

/// How a thread came back.
#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Returned,
    Yielded,
    /// The error is on top of the thread's stack.
    Failed,
}

/// A thread that Rust runs.
pub struct OwnedThread {
    lua: *mut lua_State,
    anchor: Anchor,
}

impl OwnedThread {
    /// Moves so many values from the top of the stack to a new thread: a function and its arguments. It gives
    /// `None` if they are too many.
    pub fn new(vm: &Rc<Vm>, stack: Stack, values: c_int) -> Option<Self> {
        assert!((0..=stack.top()).contains(&values));
        stack.reserve(1);
        // SAFETY: a slot is free.
        let lua = unsafe { lua_newthread(stack.lua()) };
        let thread = Self { lua, anchor: Anchor::new(vm, stack) };
        // SAFETY: both threads belong to one state. The values are there, and are moved only if they have room.
        unsafe {
            if lua_checkstack(lua, values) == 0 {
                return None;
            }
            lua_xmove(stack.lua(), lua, values);
        }
        Some(thread)
    }

    /// Pops a thread to keep.
    pub fn of_top(vm: &Rc<Vm>, stack: Stack) -> Self {
        assert_eq!(stack.type_at(-1), LUA_TTHREAD);
        // SAFETY: a thread is on top.
        let lua = unsafe { lua_tothread(stack.lua(), -1) };
        Self { lua, anchor: Anchor::new(vm, stack) }
    }

    /// Pushes the thread.
    pub fn push(&self, stack: Stack) {
        self.anchor.push(stack);
    }

    /// Like [`Self::new`], for a function without arguments and with a stack that fills 1 KiB. Lua's 40 slots are
    /// too few for a script's first use of a global, and Lua would double them.
    pub fn for_script(vm: &Rc<Vm>, stack: Stack) -> Self {
        let thread = Self::new(vm, stack, 1).expect("a new thread has room for a function");
        // SAFETY: the thread is new, so this enlarges its stack. The last argument forbids an error.
        unsafe { luaD_reallocstack(thread.lua, 58, 0) };
        thread
    }

    #[inline]
    pub fn view(&self) -> Thread<'_> {
        // SAFETY: the anchor keeps the thread alive.
        unsafe { Thread::new(self.lua) }
    }

    /// Whether it has no call under way.
    #[inline]
    fn is_idle(&self) -> bool {
        let thread = self.lua.cast::<ThreadHead>();
        // SAFETY: the anchor keeps the thread alive, and a thread always has an innermost frame.
        unsafe { c_int::from((*thread).status) == LUA_OK && (*(*thread).frame).caller.is_null() }
    }

    /// Lends the thread's stack to `act`, unless the thread has a call under way.
    #[inline]
    pub fn with_stack<T>(&self, act: impl FnOnce(Stack) -> T) -> Option<T> {
        // SAFETY: the anchor keeps the thread and its `Vm` alive, and the thread is idle.
        self.is_idle().then(|| unsafe { Stack::scope(self.lua, act) })
    }

    /// Runs the thread. If `wants_hook` says so once it counts as running, the hook comes before any instruction.
    #[inline(always)]
    pub fn run(&self, action: Action, wants_hook: impl FnOnce() -> bool) -> Status {
        struct SwitchBack;

        impl Drop for SwitchBack {
            #[inline(always)]
            fn drop(&mut self) {
                // SAFETY: null names no thread.
                unsafe { switch_to(null_mut()) };
            }
        }

        self.anchor.vm.heap().assert_no_stack();
        let _switch_back = SwitchBack;
        // SAFETY: the anchor keeps the thread alive until `_switch_back` is dropped.
        unsafe { switch_to(self.lua) };
        if wants_hook() {
            request_hook();
        }
        let status = match action {
            // SAFETY: an idle thread has as many arguments as are counted here. Lua catches its own errors, and refuses
            // to resume a thread that is dead.
            Action::Resume => unsafe {
                let arguments = if self.is_idle() { (lua_gettop(self.lua) - 1).max(0) } else { 0 };
                lua_resume(self.lua, null_mut(), arguments, &mut 0)
            },
            // SAFETY: the thread is not running, or its Rust function would hold a `Stack`. Lua catches its own errors.
            Action::Close => unsafe { lua_resetthread(self.lua) },
        };
        match status {
            LUA_YIELD => Status::Yielded,
            LUA_OK => Status::Returned,
            _ => Status::Failed,
        }
    }

    /// Makes a message the error of a thread that will not be resumed again. A full stack keeps the error that it has.
    pub fn replace_error(&self, message: &str) {
        self.anchor.vm.with_stack(|main| {
            // SAFETY: the anchor keeps the thread alive.
            if unsafe { lua_checkstack(self.lua, 2) } != 0 {
                main.push_bytes(message);
                // SAFETY: both threads belong to one state, the message is on top, and it has room.
                unsafe { lua_xmove(main.lua(), self.lua, 1) };
            }
        });
    }

    /// Pushes a copy of the error of a thread that has failed. The thread keeps it for its `__close` handlers.
    pub fn push_error(&self, stack: Stack) {
        assert_belongs(&self.anchor.vm, stack);
        stack.reserve(2);
        // SAFETY: the anchor keeps the thread alive.
        if unsafe { lua_gettop(self.lua) } == 0 {
            return stack.push_nil();
        }
        // SAFETY: both threads belong to one state, and `stack` has two free slots. A failed thread has none, so the
        // error moves out and its copy moves back into the same slot.
        unsafe {
            lua_xmove(self.lua, stack.lua(), 1);
            lua_xpush(stack.lua(), self.lua, -1);
        }
    }
}
