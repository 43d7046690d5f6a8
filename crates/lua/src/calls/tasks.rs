//! The Rust half of tasks, signals and interrupts. `tasks.lua` makes the objects that scripts see.

use std::ffi::c_int;
use std::rc::Rc;

use anyhow::{Context, Result};
use tryst_node::Choice;
use tryst_node::binding::{Kernel, Pid, Serial, add_signal};

use super::fields::{BRANCH, Fields, is_open, read_handle, spread};
use super::operation::with_line;
use crate::runtime::script::{Tasks, running};
use crate::vm::anchor::OwnedThread;
use crate::vm::stack::Stack;

/// For a call that may give the actor its first task, signal or resource. It tells the kernel that the script's
/// process switches between the tasks, so that the executor does not.
pub fn with_tasks<T>(stack: Stack, act: impl FnOnce(&mut Kernel, Pid, &mut Tasks) -> Result<T>) -> Result<T> {
    with_line(stack, |kernel, pid| {
        let result = act(kernel, pid, &mut running(stack).use_tasks());
        kernel.take_over_tasks(pid);
        result
    })
}

/// The serial number of a task or a signal.
fn read_serial(stack: Stack, handle: c_int) -> Result<Serial> {
    Ok(read_handle(stack, handle, c"serial", "a task or a signal")? as Serial)
}

/// A serial number that the kernel gave the script earlier, or `None` for nil.
pub fn read_ticket(stack: Stack, slot: c_int) -> Result<Option<Serial>> {
    stack.optional(slot, || Ok(stack.integer(slot, "a ticket")? as Serial))
}

/// Takes a function and its arguments, and returns the new task's serial number.
pub fn spawn(stack: Stack) -> Result<c_int> {
    let thread = OwnedThread::new(&running(stack).runtime.vm, stack, stack.top());
    let thread = Rc::new(thread.context("too many arguments for a task")?);
    with_tasks(stack, |kernel, pid, tasks| {
        let task = kernel.spawn(pid)?;
        tasks.threads.insert(task, thread);
        stack.push_integer(task as i64);
        Ok(1)
    })
}

/// Returns the new signal's serial number.
pub fn new_signal(stack: Stack) -> Result<c_int> {
    with_tasks(stack, |kernel, pid, _| {
        stack.push_integer(kernel.new_signal(pid) as i64);
        Ok(1)
    })
}

/// Takes a signal.
pub fn set_signal(stack: Stack) -> Result<c_int> {
    with_tasks(stack, |kernel, pid, _| {
        kernel.set_signal(pid, read_serial(stack, 1)?);
        Ok(0)
    })
}

/// Takes a task and a cause.
pub fn interrupt(stack: Stack) -> Result<c_int> {
    with_tasks(stack, |kernel, pid, _| {
        kernel.interrupt_task(pid, read_serial(stack, 1)?, stack.value(2)?)?;
        Ok(0)
    })
}

/// Takes whether the running task puts off interrupts from now on. If it did so before, this returns what
/// [`restore_shield`] needs to go back to that.
pub fn shield(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = running(stack).kernel();
    let Some(earlier) = kernel.shield(pid, stack.is_true(1)) else { return Ok(0) };
    stack.push_integer(earlier as i64);
    Ok(1)
}

/// Takes what [`shield`] returned.
pub fn restore_shield(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = running(stack).kernel();
    kernel.restore_shield(pid, read_ticket(stack, 1)?);
    Ok(0)
}

/// Adds the `{ wait = ... }` in the slot [`BRANCH`] to a choice.
pub fn add_branch<'a>(stack: Stack, choice: Choice<'a>) -> Result<Choice<'a>> {
    let Fields { slots: [handle, when], .. } = spread(stack, BRANCH, "a branch", ["wait", "when"])?;
    let signal = read_serial(stack, handle)?;
    running(stack).use_tasks();
    stack.raw_get_field(handle, c"done");
    Ok(add_signal(choice, signal, stack.is_true(-1)).when(is_open(stack, when)))
}
