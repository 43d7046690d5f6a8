//! The calls that make a script a process.

use std::ffi::c_int;

use anyhow::{Result, ensure};
use mlua_sys::*;
use tryst_common::value::Value;
use tryst_node::Exchange;
use tryst_node::kernel::{Kernel, Pid, Trouble};

use super::parameters;
use super::requests::{Choose, Propose};
use super::runtime::Runtime;
use super::stack::{Stack, native};
use super::topology::{Connect, Create, Disconnect, Remove};

pub fn all() -> [(&'static str, lua_CFunction); 22] {
    [
        entry::<Send>(),
        entry::<Recv>(),
        entry::<Choose>(),
        entry::<Propose>(),
        entry::<Delay>(),
        entry::<WaitForDeadlock>(),
        entry::<Stop>(),
        entry::<Record>(),
        entry::<Create>(),
        entry::<Remove>(),
        entry::<Connect>(),
        entry::<Disconnect>(),
        ("timestamp", native!(timestamp)),
        ("spend", native!(spend)),
        ("now", native!(now)),
        ("remaining", native!(remaining)),
        ("idle", native!(idle)),
        ("available", native!(available)),
        ("width", native!(width)),
        ("observe", native!(observe)),
        ("observe_open", native!(observe_open)),
        ("level", native!(level)),
    ]
}

#[derive(PartialEq)]
pub enum Nature {
    Waiting,
    /// It suspends the process for good, which even a blocking firing may do.
    Final,
    Immediate,
}

/// A call that takes fuel and may suspend the process. Its arguments stay on the stack meanwhile.
pub trait Operation {
    const NAME: &str;
    const NATURE: Nature = Nature::Waiting;

    fn describe() -> String {
        format!("`{}`", Self::NAME)
    }

    /// What it does in a firing, if that is not the usual: pushes the results and returns their number.
    unsafe fn in_firing(_: Stack, _: &mut Exchange, _: &Kernel, _: Pid) -> Option<Result<c_int>> {
        None
    }

    unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()>;

    /// Pushes the results, and returns their number.
    unsafe fn finish(_: Stack, _: &mut Kernel, _: Pid) -> Result<c_int> {
        Ok(0)
    }
}

enum Progress {
    Finished(c_int),
    Suspended {
        begun: bool,
    },
    /// What to raise is on the stack.
    Interrupted,
}

pub fn entry<O: Operation>() -> (&'static str, lua_CFunction) {
    unsafe extern "C-unwind" fn call<O: Operation>(thread: *mut lua_State) -> c_int {
        proceed::<O>(thread, LUA_OK, 0)
    }
    (O::NAME, call::<O>)
}

unsafe extern "C-unwind" fn proceed<O: Operation>(thread: *mut lua_State, _: c_int, begun: isize) -> c_int {
    match advance::<O>(Stack(thread), begun != 0) {
        Ok(Progress::Finished(results)) => results,
        Ok(Progress::Suspended { begun }) => {
            Runtime::of(Stack(thread)).suspending.set(true);
            lua_yieldk(thread, 0, begun.into(), Some(proceed::<O>))
        }
        Ok(Progress::Interrupted) => lua_error(thread),
        Err(error) => Stack(thread).raise(error),
    }
}

#[inline]
unsafe fn advance<O: Operation>(stack: Stack, begun: bool) -> Result<Progress> {
    let runtime = Runtime::of(stack);
    let (mut kernel, pid) = runtime.kernel();
    if !begun {
        if let Some(exchange) = &mut *runtime.running().exchange.borrow_mut() {
            if let Some(results) = O::in_firing(stack, exchange, &kernel, pid) {
                return results.map(Progress::Finished);
            } else if O::NATURE == Nature::Waiting {
                exchange.check_resumable()?;
            }
        }
        // Whether a call would wait depends on who ran first, so it is refused either way.
        let can_suspend = runtime.can_suspend(stack);
        ensure!(
            can_suspend || O::NATURE == Nature::Immediate,
            "{} cannot wait inside a function that Lua's library calls (such as a sort's comparison), \
             nor once the actor has ended; call it before or after",
            O::describe()
        );
        if can_suspend && !kernel.take_fuel(pid) {
            kernel.wait_for_fuel(pid);
            return Ok(Progress::Suspended { begun: false });
        }
        O::begin(stack, &mut kernel, pid)?;
        if !can_suspend {
            // Its output cannot leave meanwhile.
            runtime.vm.heap.check(kernel.unsent_output());
        }
        if O::NATURE != Nature::Immediate && kernel.is_waiting(pid) {
            return Ok(Progress::Suspended { begun: true });
        }
    } else if kernel.is_troubled(pid) {
        return match kernel.take_trouble(pid) {
            Trouble::Interrupted(interrupt) => {
                super::tasks::push_interrupt(stack, interrupt).map(|()| Progress::Interrupted)
            }
            Trouble::Refused(error) => Err(error),
        };
    }
    O::finish(stack, &mut kernel, pid).map(Progress::Finished)
}

const PORT: &str = "a port's name";

struct Send;

impl Operation for Send {
    const NAME: &str = "send";

    unsafe fn in_firing(
        stack: Stack,
        exchange: &mut Exchange,
        kernel: &Kernel,
        pid: Pid,
    ) -> Option<Result<c_int>> {
        Some(
            stack
                .text(1, PORT)
                .and_then(|port| exchange.output(kernel, pid, port, stack.value(2)?))
                .map(|()| 0),
        )
    }

    #[inline]
    unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        ensure!(
            lua_gettop(*stack) <= 2,
            "`send` takes a port and one value; put several in a table. A call such as `recv` returns more than \
             one, so put parentheses round it: send(\"out\", (recv(\"in\")))"
        );
        kernel.send(pid, stack.text(1, PORT)?.into(), stack.value(2)?.into())
    }
}

struct Recv;

impl Operation for Recv {
    const NAME: &str = "recv";

    unsafe fn in_firing(stack: Stack, exchange: &mut Exchange, _: &Kernel, _: Pid) -> Option<Result<c_int>> {
        Some(
            stack
                .text(1, PORT)
                .and_then(|port| exchange.input(port))
                .and_then(|(value, channel)| push_received(stack, value, channel)),
        )
    }

    #[inline]
    unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        ensure!(stack.is_absent(2), "`recv` takes only a port; for a timeout or several ports, use `choose`");
        kernel.recv(pid, stack.text(1, PORT)?.into())
    }

    #[inline]
    unsafe fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        let (value, channel) = kernel.take_received(pid);
        push_received(stack, &value, channel)
    }
}

#[inline]
unsafe fn push_received(stack: Stack, value: &Value, channel: usize) -> Result<c_int> {
    stack.push(value)?;
    lua_pushinteger(*stack, channel as i64);
    Ok(2)
}

struct Delay;

impl Operation for Delay {
    const NAME: &str = "delay";

    #[inline]
    unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        kernel.delay(pid, stack.number(1, "a delay")?)
    }
}

struct WaitForDeadlock;

impl Operation for WaitForDeadlock {
    const NAME: &str = "wait_for_deadlock";

    unsafe fn begin(_: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        kernel.wait_for_deadlock(pid)
    }
}

struct Stop;

impl Operation for Stop {
    const NAME: &str = "stop";
    const NATURE: Nature = Nature::Final;

    unsafe fn begin(_: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        kernel.stop(pid)
    }
}

struct Record;

impl Operation for Record {
    const NAME: &str = "record";
    const NATURE: Nature = Nature::Immediate;

    unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        kernel.record(pid, stack.text(1, "a record's name")?, stack.value(2)?)
    }
}

unsafe fn now(stack: Stack) -> Result<c_int> {
    lua_pushnumber(*stack, Runtime::of(stack).kernel().0.now());
    Ok(1)
}

unsafe fn timestamp(stack: Stack) -> Result<c_int> {
    let stamped =
        Runtime::of(stack).running().exchange.borrow().as_ref().and_then(|exchange| exchange.timestamp);
    stamped.map_or_else(|| now(stack), |time| stack.push(&time.into()).map(|()| 1))
}

unsafe fn spend(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = Runtime::of(stack).kernel();
    kernel.spend(pid, stack.text(1, "a statistic's name")?, stack.number(2, "an amount")?).map(|()| 0)
}

unsafe fn remaining(stack: Stack) -> Result<c_int> {
    let (kernel, pid) = Runtime::of(stack).kernel();
    lua_pushnumber(*stack, kernel.remaining(pid));
    Ok(1)
}

unsafe fn idle(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = Runtime::of(stack).kernel();
    kernel.idle(pid);
    Ok(0)
}

unsafe fn available(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = Runtime::of(stack).kernel();
    lua_pushinteger(*stack, kernel.available(pid, stack.text(1, PORT)?.into())? as i64);
    Ok(1)
}

unsafe fn width(stack: Stack) -> Result<c_int> {
    let (kernel, pid) = Runtime::of(stack).kernel();
    lua_pushinteger(*stack, kernel.width(pid, stack.text(1, PORT)?) as i64);
    Ok(1)
}

unsafe fn observe(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = Runtime::of(stack).kernel();
    kernel.observe(pid, stack.text(1, "a statistic's name")?, stack.number(2, "a sample")?).map(|()| 0)
}

unsafe fn observe_open(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = Runtime::of(stack).kernel();
    kernel.observe_open(pid, stack.text(1, "a statistic's name")?, stack.number(2, "an age")?).map(|()| 0)
}

unsafe fn level(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = Runtime::of(stack).kernel();
    kernel.level(pid, stack.text(1, "a statistic's name")?, stack.number(2, "a level")?).map(|()| 0)
}

/// The running actor's `name`, `index` or `params`.
pub unsafe fn identity(stack: Stack) -> Result<c_int> {
    let (kernel, pid) = Runtime::of(stack).kernel();
    let (model, actor) = (kernel.model(), kernel.model().actor(kernel.actor_of(pid)));
    let value = match stack.text(1, "a name")? {
        "name" => model.name(kernel.actor_of(pid)).into(),
        "index" => actor.index.into(),
        _ => {
            let own = &model.traits[actor.traits as usize].params;
            return parameters::push(stack, own, &model.groups[actor.group as usize].shared).map(|()| 1);
        }
    };
    stack.push(&value).map(|()| 1)
}
