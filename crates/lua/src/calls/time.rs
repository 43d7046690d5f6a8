//! The calls that read model time, let it pass, or end the run.

use std::ffi::c_int;

use anyhow::Result;
use tryst_node::binding::{Kernel, Pid};

use super::operation::{Operation, Suspension};
use crate::runtime::script::running;
use crate::vm::stack::Stack;

pub struct Delay;

impl Operation for Delay {
    const NAME: &str = "delay";
    const KEEPS_ARGUMENTS: bool = false;

    #[inline(always)]
    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        kernel.delay(pid, stack.number(1, "a delay")?)
    }
}

pub struct WaitForDeadlock;

impl Operation for WaitForDeadlock {
    const NAME: &str = "wait_for_deadlock";

    fn begin(_: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        kernel.wait_for_deadlock(pid)
    }
}

pub struct Stop;

impl Operation for Stop {
    const NAME: &str = "stop";
    const SUSPENSION: Suspension = Suspension::Forever;

    fn begin(_: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        kernel.stop(pid)
    }
}

pub fn now(stack: Stack) -> Result<c_int> {
    let (kernel, _) = running(stack).kernel();
    stack.push_float(kernel.now());
    Ok(1)
}

/// In a firing on a Ptides platform, the timestamp of the inputs. Elsewhere it is the model time.
pub fn timestamp(stack: Stack) -> Result<c_int> {
    let exchange = running(stack).exchange.borrow();
    let Some(time) = exchange.as_ref().and_then(|exchange| exchange.timestamp()) else { return now(stack) };
    stack.push_float(time);
    Ok(1)
}

pub fn remaining(stack: Stack) -> Result<c_int> {
    let (kernel, pid) = running(stack).kernel();
    stack.push_float(kernel.remaining(pid));
    Ok(1)
}

pub fn idle(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = running(stack).kernel();
    kernel.idle(pid);
    Ok(0)
}
