//! The state that a script's calls reach: a [`Runtime`] for the node, and a [`script::ScriptState`] for each actor.

pub mod nesting;
#[allow(unsafe_code)]
pub mod preemption;
#[allow(unsafe_code)]
pub mod script;
pub mod streams;

use std::cell::Cell;
use std::rc::Rc;

use tryst_node::Interrupt;
use tryst_node::binding::{SharedKernel, Subscription};

use self::nesting::Nesting;
use crate::vm::state::Vm;
use crate::vm::thread::Thread;

/// What all the scripts of a node share.
pub struct Runtime {
    pub vm: Rc<Vm>,
    pub kernel: SharedKernel,
    pub interrupt: Subscription,
    pub nesting: Nesting,
    /// The yield under way suspends the whole actor, so it must pass through the script's own coroutines.
    pub is_suspending: Cell<bool>,
    /// How many callers of the running coroutine cannot yield. Rust is one while it ends an actor.
    pub unyielding_callers: Cell<u32>,
}

impl Runtime {
    pub fn new(kernel: SharedKernel, interrupt: Interrupt, memory: usize) -> Self {
        preemption::install();
        let vm = Rc::new(Vm::new(memory));
        vm.heap().time_unit.set(kernel.borrow().model().unit());
        Self {
            vm,
            kernel,
            interrupt: Subscription::new(interrupt),
            nesting: Nesting::default(),
            is_suspending: Cell::new(false),
            unyielding_callers: Cell::new(0),
        }
    }

    /// Whether the running script must stop for good, whatever errors it catches.
    #[inline]
    pub fn must_abort(&self) -> bool {
        self.interrupt.is_raised() || self.vm.heap().is_over_cap() || self.nesting.has_overflowed.get()
    }

    /// Whether a yield from the running thread would get all the way out to the executor.
    #[inline]
    pub fn can_suspend(&self, thread: Thread) -> bool {
        self.unyielding_callers.get() == 0 && thread.is_yieldable()
    }
}
