//! `send`, `recv`, and the questions about a port.

use std::ffi::c_int;

use anyhow::{Result, ensure};
use tryst_common::value::Value;
use tryst_node::binding::{Exchange, Kernel, Pid};

use super::operation::Operation;
use crate::runtime::script::running;
use crate::vm::stack::Stack;

const PORT: &str = "a port's name";

pub struct Send;

impl Operation for Send {
    const NAME: &str = "send";
    const KEEPS_ARGUMENTS: bool = false;

    /// Queues the value until the firing has ended.
    fn in_firing(stack: Stack, exchange: &mut Exchange, kernel: &Kernel, pid: Pid) -> Option<Result<c_int>> {
        let queued = stack.text(1, PORT).and_then(|port| exchange.output(kernel, pid, port, stack.value(2)?));
        Some(queued.map(|()| 0))
    }

    #[inline(always)]
    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        ensure!(
            stack.top() <= 2,
            "`send` takes a port and one value; put several in a table. A call such as `recv` returns more than \
             one, so put parentheses round it: send(\"out\", (recv(\"in\")))"
        );
        kernel.send(pid, stack.text(1, PORT)?.into(), stack.value(2)?.into())
    }
}

pub struct Recv;

impl Operation for Recv {
    const NAME: &str = "recv";
    const KEEPS_ARGUMENTS: bool = false;
    const CHANNEL_RESULT: c_int = 2;

    /// Gives the value that was taken before the firing began.
    fn in_firing(stack: Stack, exchange: &mut Exchange, _: &Kernel, _: Pid) -> Option<Result<c_int>> {
        let input = stack.text(1, PORT).and_then(|port| exchange.input(port));
        Some(input.and_then(|(value, channel)| push_received(stack, value, channel)))
    }

    #[inline(always)]
    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        ensure!(stack.is_absent(2), "`recv` takes only a port; for a timeout or several ports, use `choose`");
        kernel.recv(pid, stack.text(1, PORT)?.into())
    }

    #[inline]
    fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        let (value, channel) = kernel.take_received(pid);
        push_received(stack, &value, channel)
    }
}

#[inline]
fn push_received(stack: Stack, value: &Value, channel: usize) -> Result<c_int> {
    stack.push(value)?;
    stack.push_integer(channel as i64);
    Ok(2)
}

pub fn available(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = running(stack).kernel();
    stack.push_integer(kernel.available(pid, stack.text(1, PORT)?.into())? as i64);
    Ok(1)
}

pub fn width(stack: Stack) -> Result<c_int> {
    let (kernel, pid) = running(stack).kernel();
    stack.push_integer(kernel.width(pid, stack.text(1, PORT)?) as i64);
    Ok(1)
}
