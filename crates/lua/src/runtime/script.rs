//! One actor's state, and the way by which its script's calls find that state.

use std::cell::{Cell, RefCell, RefMut};
use std::ptr::null;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use slab::Slab;
use tryst_common::model::ActorId;
use tryst_node::binding::{Exchange, Kernel, Occupation, Pid, Search, Serial};

use super::Runtime;
use super::streams::Streams;
use crate::vm::anchor::{Action, Anchor, OwnedThread, Status};
use crate::vm::stack::Stack;
use crate::vm::thread::ThreadId;

thread_local! {
    /// The receiver of the call of [`ScriptState::run`] that is under way, or else null.
    static RUNNING: Cell<*const ScriptState> = const { Cell::new(null()) };
}

/// What an actor's script has beside its main thread.
pub struct ScriptState {
    pub runtime: Rc<Runtime>,
    pub pid: Pid,
    pub actor: ActorId,
    pub globals: Anchor,
    /// A bit for each built-in global that the script has read or assigned.
    pub used_globals: Cell<u128>,
    /// The serial number that the actor's next object gets.
    pub next_serial: Cell<u64>,
    /// The thread of the body or task that runs, as opposed to a coroutine of the script's.
    pub task_thread: Cell<ThreadId>,
    /// `None` until the script first uses a task, a signal or a resource.
    pub tasks: RefCell<Option<Box<Tasks>>>,
    /// The firing's inputs and outputs, while `prefire`, `fire` or `postfire` runs.
    pub exchange: RefCell<Option<Box<Exchange>>>,
    pub is_modal: Cell<bool>,
    pub streams: RefCell<Streams>,
}

/// An actor's tasks, and their calls on resources that are under way.
#[derive(Default)]
pub struct Tasks {
    pub threads: FxHashMap<Serial, Rc<OwnedThread>>,
    pub occupations: Slab<Occupation>,
    pub searches: Slab<Search>,
}

impl ScriptState {
    /// The numbering of the actor's objects goes on from where the heap's is now.
    pub fn new(runtime: Rc<Runtime>, pid: Pid, actor: ActorId, globals: Anchor) -> Self {
        Self {
            next_serial: runtime.vm.heap().next_serial.clone(),
            runtime,
            pid,
            actor,
            globals,
            used_globals: Cell::new(0),
            task_thread: Cell::default(),
            tasks: RefCell::default(),
            exchange: RefCell::default(),
            is_modal: Cell::new(false),
            streams: RefCell::default(),
        }
    }

    /// Numbers the objects that `make` creates as this actor's own.
    #[inline(always)]
    pub fn numbering<T>(&self, make: impl FnOnce() -> T) -> T {
        let heap = self.runtime.vm.heap();
        heap.next_serial.set(self.next_serial.get());
        let made = make();
        self.next_serial.set(heap.next_serial.get());
        made
    }

    /// Runs one of the actor's threads, whose calls find this state through [`running`].
    #[inline(always)]
    pub fn run(&self, thread: &OwnedThread, action: Action) -> Status {
        struct ClearRunning;

        impl Drop for ClearRunning {
            #[inline(always)]
            fn drop(&mut self) {
                RUNNING.set(null());
            }
        }

        let runtime = &*self.runtime;
        let _clear_running = ClearRunning;
        RUNNING.set(self);
        self.task_thread.set(thread.view().id());
        runtime.interrupt.note_script(Some(self.actor));
        let status = self.numbering(|| thread.run(action, || runtime.interrupt.must_yield()));
        runtime.interrupt.note_script(None);
        runtime.is_suspending.set(false);
        status
    }

    #[inline]
    pub fn kernel(&self) -> (RefMut<'_, Kernel>, Pid) {
        (self.runtime.kernel.borrow_mut(), self.pid)
    }

    /// Once this has been called, the script's process switches between its tasks itself.
    #[inline]
    pub fn use_tasks(&self) -> RefMut<'_, Tasks> {
        RefMut::map(self.tasks.borrow_mut(), |tasks| &mut **tasks.get_or_insert_default())
    }
}

/// The state of the script that has called a Rust function with this stack.
#[inline(always)]
pub fn running<'a>(_: Stack<'a>) -> &'a ScriptState {
    // SAFETY: a pointer that is not null comes from a `run` further up this thread's call stack. That `run` passes on
    // no `Stack`, so this one's scope began after it, and ends before it returns.
    unsafe { RUNNING.get().as_ref() }.expect("only scripts reach this function")
}

/// Calls `act` with the state of the running script, if there is one.
pub fn with_running<T>(act: impl FnOnce(&ScriptState) -> T) -> Option<T> {
    // SAFETY: a pointer that is not null comes from a `run` further up this thread's call stack, which outlasts `act`.
    unsafe { RUNNING.get().as_ref() }.map(act)
}
