//! The link from an actor's code to its process in the kernel.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::pin::Pin;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::interrupt::Interrupt;
use crate::kernel::{Kernel, Pid, Serial};

/// The body of a process or a task that is written in Rust.
pub type Coroutine = Pin<Box<dyn Future<Output = Result<()>>>>;

/// What [`Actor::on_finish`](super::Actor::on_finish) leaves for the executor to call.
pub(crate) type FinishHandler = Box<dyn FnOnce(ProcessHandle) -> Result<()>>;

/// A node's kernel, which its executor and all its processes share.
pub type SharedKernel = Rc<KernelCell>;

/// The cell that holds a node's kernel. Never keep it borrowed while an actor's code runs.
///
/// Code that Rust actors hand to the executor is kept beside the kernel and not in it, since dropping
/// that code can run destructors that use the kernel.
pub struct KernelCell {
    kernel: RefCell<Kernel>,
    /// The bodies of the tasks that each process has spawned, until it first switches tasks again.
    pub(crate) new_tasks: RefCell<FxHashMap<Pid, Vec<(Serial, Coroutine)>>>,
    pub(crate) finish_handlers: RefCell<FxHashMap<Pid, FinishHandler>>,
    /// By task: the states of the process that is being saved or restored.
    pub(crate) states: RefCell<FxHashMap<u32, Vec<u8>>>,
    /// How many guards from `Actor::unsaved` exist.
    pub(crate) unsaved: Cell<usize>,
    pub(crate) interrupt: Interrupt,
}

impl KernelCell {
    pub(crate) fn new(kernel: Kernel, interrupt: Interrupt) -> SharedKernel {
        Rc::new(Self {
            kernel: RefCell::new(kernel),
            new_tasks: RefCell::default(),
            finish_handlers: RefCell::default(),
            states: RefCell::default(),
            unsaved: Cell::new(0),
            interrupt,
        })
    }
}

impl Deref for KernelCell {
    type Target = RefCell<Kernel>;

    #[inline(always)]
    fn deref(&self) -> &RefCell<Kernel> {
        &self.kernel
    }
}

/// Names one task of one process, and reaches the kernel that runs it.
#[derive(Clone)]
pub(crate) struct ProcessHandle {
    pub kernel: SharedKernel,
    pub pid: Pid,
    /// Gives each task a random stream of its own. It is 0 for the actor's main body.
    pub task: u32,
}

impl ProcessHandle {
    pub fn new(kernel: SharedKernel, pid: Pid) -> Self {
        Self { kernel, pid, task: 0 }
    }

    /// Borrows the kernel for one call. It panics if `act` uses an [`Actor`](super::Actor).
    #[inline(always)]
    pub fn with_kernel<T>(&self, act: impl FnOnce(&mut Kernel, Pid) -> T) -> T {
        let pid = self.pid;
        act(&mut self.kernel.borrow_mut(), pid)
    }
}
