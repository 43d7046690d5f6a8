//! What a Python actor keeps in Rust, and which actor is running on this thread.
//!
//! The objects that Python sees hold only numbers, and find the rest here. So they can be kept or dropped on any thread.

use std::cell::{Cell, OnceCell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail, ensure};
use pyo3::prelude::*;
use rustc_hash::FxHashMap;
use tryst_common::model::ActorId;
use tryst_node::binding::{Exchange, Kernel, Pid, Serial, SharedKernel};
use tryst_node::{Notified, Random};

/// The value of a signal or the result of a task, once there is one.
pub type Ending = Arc<OnceLock<Py<PyAny>>>;

/// The number of an actor's main body among its tasks.
pub const MAIN: Serial = 0;

thread_local! {
    static RUNNING: RefCell<Option<Rc<State>>> = const { RefCell::new(None) };
}

/// The functions that an actor has asked to have called.
#[derive(Clone, Copy)]
pub enum Handler {
    Prefire,
    Fire,
    Postfire,
    Finish,
}

pub struct State {
    shared_kernel: SharedKernel,
    pub pid: Pid,
    pub actor: ActorId,
    /// The `Actor` that its code is given.
    pub handle: OnceCell<Py<PyAny>>,
    /// Whether it has had a task, a signal or a resource, so that the kernel must pick what runs.
    pub has_tasks: Cell<bool>,
    /// The coroutine of each unfinished task, and where its result goes.
    pub tasks: RefCell<FxHashMap<Serial, (Py<PyAny>, Ending)>>,
    pub running_task: Cell<Serial>,
    /// The coroutine is yielding because it waits in the kernel, and not for something foreign.
    pub is_suspending: Cell<bool>,
    /// It is false once the actor has ended.
    pub can_wait: Cell<bool>,
    /// A mistake, with its line, that came to light where no exception could be raised.
    pub failure: RefCell<Option<String>>,
    /// Its random streams, the first of which is its own, and the positions of the named ones.
    pub streams: RefCell<(Vec<Random>, FxHashMap<String, usize>)>,
    pub params: OnceCell<Py<PyAny>>,
    pub handlers: RefCell<[Option<Py<PyAny>>; 4]>,
    /// Within a firing: its inputs and outputs, and its partner.
    pub exchange: RefCell<Option<Box<Exchange>>>,
    pub partner: RefCell<Option<Box<Notified>>>,
    /// A modal model may wait inside its firings.
    pub is_modal: Cell<bool>,
}

impl State {
    pub fn new(shared_kernel: SharedKernel, pid: Pid) -> Rc<Self> {
        let actor = shared_kernel.borrow().actor_of(pid);
        Rc::new(Self {
            shared_kernel,
            pid,
            actor,
            handle: OnceCell::new(),
            has_tasks: Cell::new(false),
            tasks: RefCell::default(),
            running_task: Cell::new(MAIN),
            is_suspending: Cell::new(false),
            can_wait: Cell::new(true),
            failure: RefCell::default(),
            streams: RefCell::default(),
            params: OnceCell::new(),
            handlers: RefCell::default(),
            exchange: RefCell::default(),
            partner: RefCell::default(),
            is_modal: Cell::new(false),
        })
    }

    pub fn shared_kernel(&self) -> &SharedKernel {
        &self.shared_kernel
    }

    /// Never keep it while Python runs. Even making an object can start the collector, and so any code.
    #[inline]
    pub fn kernel(&self) -> RefMut<'_, Kernel> {
        self.shared_kernel.borrow_mut()
    }

    /// For a call that may give the actor its first task, signal or resource.
    pub fn with_tasks<T>(&self, act: impl FnOnce(&mut Kernel, Pid) -> T) -> T {
        let mut kernel = self.kernel();
        let result = act(&mut kernel, self.pid);
        self.has_tasks.set(true);
        kernel.take_over_tasks(self.pid);
        result
    }

    pub fn handler(&self, py: Python, which: Handler) -> Option<Py<PyAny>> {
        self.handlers.borrow()[which as usize].as_ref().map(|handler| handler.clone_ref(py))
    }

    /// Makes this the running actor while `work` is done.
    #[inline]
    pub fn run<T>(self: &Rc<Self>, work: impl FnOnce() -> T) -> T {
        let outer = RUNNING.replace(Some(self.clone()));
        let result = work();
        RUNNING.set(outer);
        result
    }

    /// Keeps the first such mistake. The actor fails with it as soon as it waits or returns.
    #[cold]
    pub fn fail_later(&self, py: Python, problem: &str) {
        if self.can_wait.get() && self.failure.borrow().is_none() {
            let line = here(py).map(|line| line + ": ").unwrap_or_default();
            self.failure.replace(Some(format!("{line}{problem}")));
        }
    }
}

#[inline]
pub fn if_running<T>(act: impl FnOnce(&State) -> T) -> Option<T> {
    RUNNING.with_borrow(|running| running.as_deref().map(act))
}

/// Gives `act` the state of `owner`, which must be the running actor.
#[inline]
pub fn running<T>(owner: ActorId, act: impl FnOnce(&State) -> Result<T>) -> Result<T> {
    let checked = |state: &State| {
        ensure!(
            state.actor == owner,
            "this belongs to another actor; actors can share nothing but channels and the resources in `uses`"
        );
        act(state)
    };
    match if_running(checked) {
        Some(result) => result,
        None => bail!("only an actor's own code can use it, and only from the thread that runs the model"),
    }
}

/// The module with the part of the binding that is written in Python.
pub fn support(py: Python) -> PyResult<Bound<PyModule>> {
    py.import("tryst._hosting")
}

/// The file and the line of the user's code that is running.
pub fn here(py: Python) -> Option<String> {
    support(py).and_then(|support| support.call_method0("here")?.extract()).ok().flatten()
}

#[pyfunction]
pub fn running_actor(py: Python) -> Option<Py<PyAny>> {
    if_running(|state| Some(state.handle.get()?.clone_ref(py))).flatten()
}

#[pyfunction]
pub fn fail_running_actor(py: Python, problem: &str) {
    if_running(|state| state.fail_later(py, problem));
}
