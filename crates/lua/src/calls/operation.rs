//! What all calls that may wait have in common: they take fuel, begin in the kernel, yield, and finish once resumed.

use std::ffi::c_int;
use std::marker::PhantomData;

use anyhow::{Result, ensure};
use tryst_common::habits::GroupHabit;
use tryst_common::value::Value;
use tryst_node::binding::{Exchange, Kernel, Pid, WaitError, lost_ticket};

use crate::runtime::script::running;
use crate::vm::native::{Exit, Function, Native};
use crate::vm::stack::Stack;

/// Whether an operation suspends its caller.
#[derive(PartialEq)]
pub enum Suspension {
    /// It may wait.
    Possible,
    /// It never returns, which is allowed even in the firing of a blocking actor.
    Forever,
    /// It waits for nothing but fuel, and goes without that where it cannot wait.
    Never,
}

/// A call that takes fuel and may suspend the actor. Its stack is kept meanwhile.
pub trait Operation {
    /// The name of the Lua function.
    const NAME: &str;
    const SUSPENSION: Suspension = Suspension::Possible;
    /// Whether it looks at its arguments again once it has waited.
    const KEEPS_ARGUMENTS: bool = true;
    /// Which of its results is the number of a channel, if one is.
    const CHANNEL_RESULT: c_int = c_int::MAX;

    /// What an error calls it.
    fn describe() -> String {
        format!("`{}`", Self::NAME)
    }

    /// If it does something else inside a firing: does that, pushes the results and returns their number.
    fn in_firing(_: Stack, _: &mut Exchange, _: &Kernel, _: Pid) -> Option<Result<c_int>> {
        None
    }

    /// Reads the arguments, and starts the operation in the kernel.
    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()>;

    /// Pushes the results, and returns their number.
    fn finish(_: Stack, _: &mut Kernel, _: Pid) -> Result<c_int> {
        Ok(0)
    }
}

/// An operation's name, and the Lua function that performs it.
pub fn entry<O: Operation>() -> (&'static str, Function) {
    (O::NAME, Function::of::<Call<O>>())
}

struct Call<O>(PhantomData<O>);

impl<O: Operation> Native for Call<O> {
    #[inline(always)]
    fn call(stack: Stack, context: isize) -> Result<Exit> {
        match advance::<O>(stack, context)? {
            Progress::Finished(results) => Ok(Exit::Return(results)),
            Progress::Suspended(context) => Ok(suspend(stack, context)),
            Progress::Failed => raise(stack, take_wait_error(stack)),
        }
    }
}

/// The context of a call that is new, or that has waited for fuel.
pub const NOT_BEGUN: isize = 0;
/// The context of a call that has waited in the kernel.
const BEGUN: isize = 1;

/// How far an operation has got.
pub enum Progress {
    /// So many results are on the stack.
    Finished(c_int),
    /// The caller must [`suspend`], and advance again with this context.
    Suspended(isize),
    /// The wait was interrupted or refused, and [`take_wait_error`] says which.
    Failed,
}

/// Takes an operation as far as it can go without waiting.
#[inline(always)]
pub fn advance<O: Operation>(stack: Stack, context: isize) -> Result<Progress> {
    let script = running(stack);
    let (mut kernel, pid) = script.kernel();
    if context == NOT_BEGUN {
        if let Some(exchange) = &mut *script.exchange.borrow_mut() {
            if let Some(results) = O::in_firing(stack, exchange, &kernel, pid) {
                return results.map(Progress::Finished);
            } else if O::SUSPENSION == Suspension::Possible {
                exchange.check_resumable()?;
            }
        }
        // Whether a call would really wait depends on which actor ran first, so it is refused either way.
        let can_suspend = script.runtime.can_suspend(stack.thread());
        ensure!(
            can_suspend || O::SUSPENSION == Suspension::Never,
            "{} cannot wait inside a function that Lua's library calls (such as a sort's comparison), \
             nor once the actor has ended; call it before or after",
            O::describe()
        );
        if can_suspend && !kernel.take_fuel(pid) {
            kernel.wait_for_fuel(pid);
            return Ok(Progress::Suspended(NOT_BEGUN));
        }
        if kernel.is_steered() {
            watch_call(stack, &mut kernel, pid, O::CHANNEL_RESULT);
        }
        O::begin(stack, &mut kernel, pid)?;
        if !can_suspend {
            // The node cannot send its output until the script yields, so an endless loop would pile it up.
            stack.heap().check_cap(kernel.unsent_output());
        }
        if O::SUSPENSION != Suspension::Never && kernel.is_waiting(pid) {
            // They would tell apart states that go on alike.
            if !O::KEEPS_ARGUMENTS && kernel.is_steered() {
                stack.set_top(0);
            }
            return Ok(Progress::Suspended(BEGUN));
        }
    } else if kernel.has_wait_failed(pid) {
        return Ok(Progress::Failed);
    }
    O::finish(stack, &mut kernel, pid).map(Progress::Finished)
}

/// Tells the kernel what the explorer and its list of steps need to know of a call.
#[cold]
fn watch_call(stack: Stack, kernel: &mut Kernel, pid: Pid, channel_result: c_int) {
    if channel_result != c_int::MAX
        && stack.thread().wanted_results().is_none_or(|wanted| wanted >= channel_result)
    {
        kernel.note_group_habit(pid, GroupHabit::TellsChannelsApart);
    }
    note_line(stack, kernel, pid);
}

#[inline]
fn note_line(stack: Stack, kernel: &mut Kernel, pid: Pid) {
    if kernel.tells_steps() {
        kernel.note_line(pid, stack.thread().location());
    }
}

/// Lends the kernel to a call that never waits, but may be a step of its own.
#[inline]
pub fn with_line<T>(stack: Stack, act: impl FnOnce(&mut Kernel, Pid) -> T) -> T {
    let (mut kernel, pid) = running(stack).kernel();
    note_line(stack, &mut kernel, pid);
    act(&mut kernel, pid)
}

/// Yields all the way out to the executor.
#[inline(always)]
pub fn suspend(stack: Stack, context: isize) -> Exit {
    running(stack).runtime.is_suspending.set(true);
    Exit::Yield(context)
}

#[cold]
pub fn take_wait_error(stack: Stack) -> WaitError {
    let (mut kernel, pid) = running(stack).kernel();
    kernel.take_wait_error(pid)
}

/// An interrupt is raised as a table, so that `try` can tell it from an error.
#[cold]
pub fn raise(stack: Stack, wait_error: WaitError) -> Result<Exit> {
    match wait_error {
        WaitError::Refused(error) => Err(error),
        WaitError::Interrupted(interrupt) => {
            let ticket = lost_ticket(&interrupt).map_or(Value::Nil, |ticket| Value::Int(ticket as i64));
            stack.push(&Value::table([
                ("interrupted", true.into()),
                ("cause", interrupt.cause),
                ("ticket", ticket),
            ]))?;
            Ok(Exit::Raise)
        }
    }
}
